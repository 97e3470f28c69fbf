"""The kernel scorer: z_ik = w . phi(x_i) - theta_k, with phi chosen per view by evidence."""

from __future__ import annotations

import logging
import math
from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import expit

from molcore._kernels import Basis, Kernel, Linear, Nystroem, Polynomial, distinct_rows
from molcore._statistics import spread_over
from molcore._storage import stored
from molcore.columns._encoded import Encoded, as_encoded
from molcore.joint._assumptions import Assumptions, mean_dependence
from molcore.joint._candidates import Attempt, Candidate, Recipe
from molcore.joint._curves import Number, signs_of
from molcore.joint._laplace import (
    FINE,
    Posterior,
    ViewState,
    absorb,
    fit_posterior,
    symmetric,
    widened,
)
from molcore.joint._problem import Problem
from molcore.joint._scorer import Features, ScorerFit, SearchingScorer, ViewModels

logger = logging.getLogger(__name__)

SELECTION_CASES, SELECTION_FINDINGS = 3_000, 10_000
"""The most that the sample has on which the bases are chosen."""
FEWEST_TO_SELECT = 500
CHUNK_FINDINGS = 60_000
WIDE = 60
"""A view with more features than this gets more landmarks."""
CLOSE = 15.0
"""A basis within this many nats of the best gets a second trial, against better fellow views."""

DEGREES = (2, 3, 4)
MOST_TERMS = 220
"""A polynomial with more terms than this is approximated through its kernel."""
MOST_COLUMNS_FOR_HIGH_DEGREES = 20
RBF_GAMMAS = (0.25, 1.0, 2.0, 4.0)
"""In units of 1 / (mean squared distance between findings)."""
HEAVY_TAIL = 8.0
"""A column whose kurtosis exceeds this is compressed by asinh."""
REACH = 1.2
"""Values are clipped at this many times the training range's radius."""
THIN_FINDINGS, THIN_SHARE = 5, 0.005
"""A thin tail has so many findings, or this share of them."""
TURN_FINDINGS, TURN_STEPS = 12, 16
LEAST_TURN = 0.02
"""Of an expected rank. A turn is looked for in so many findings, at so many values of a number."""


class KernelScorer(SearchingScorer):
    """Smooth scores, with the kernel and penalty of each view chosen by Laplace evidence.

    The candidates are linear, polynomials of degree 2 to 4, a sparse polynomial, and RBF
    kernels of four widths. No cross-validation is needed.

    Parameters
    ----------
    n_landmarks : int
        The size of the Nystroem approximation. Views of over 60 features get up to four times
        as many, divided by the number of views.
    """

    def __init__(self, n_landmarks: int = 150) -> None:
        self.n_landmarks = n_landmarks

    def search(
        self, problem: Problem, rng: np.random.Generator, *, choose_dependence: bool
    ) -> ScorerFit:
        tuned = TunedKernel(self, problem, rng, choose_dependence=choose_dependence)
        return tuned.fit_alone(problem.with_dependence(tuned.dependence))


@stored("kernel-inputs")
@dataclass(frozen=True)
class Inputs:
    """Rescales a view's columns: heavy tails are compressed, and values far outside the training
    range are pulled back to just outside it, so that polynomials do not explode."""

    heavy: np.ndarray
    median: np.ndarray
    spread: np.ndarray
    centre: np.ndarray
    radius: np.ndarray

    @classmethod
    def learn(cls, X: np.ndarray, clipped: Collection[int] = ()) -> Inputs:
        """The `clipped` columns are held back from their thin tails, where a kernel may turn."""
        X = X.astype(np.float64)
        deviation = X - X.mean(axis=0)
        kurtosis = (deviation**4).mean(axis=0) / np.maximum(X.var(axis=0), 1e-30) ** 2
        low, median, high = np.quantile(X, [0.1, 0.5, 0.9], axis=0)
        heavy = np.flatnonzero((kurtosis > HEAVY_TAIL) & (high > low) & ~_is_two_valued(X))
        compressing = cls(
            heavy=heavy,
            median=median[heavy],
            spread=(high - low)[heavy] / 2.5,
            centre=np.zeros(X.shape[1]),
            radius=np.full(X.shape[1], np.inf),
        )
        X = compressing(X)
        least, most = X.min(axis=0), X.max(axis=0)
        reach = np.ones(X.shape[1])
        for column in clipped:
            low, high = _without_thin_tails(X[:, column])
            if low < high:
                least[column], most[column], reach[column] = low, high, REACH
        return replace(compressing, centre=(least + most) / 2, radius=(most - least) / 2 / reach)

    def __call__(self, features: Features) -> np.ndarray:
        X = np.array(features, dtype=np.float64)
        X[:, self.heavy] = np.arcsinh((X[:, self.heavy] - self.median) / self.spread)
        X -= self.centre
        return np.clip(X, -REACH * self.radius, REACH * self.radius, out=X)


@stored("kernel-model")
@dataclass(frozen=True)
class KernelModel:
    """One view's smooth score. `covariance` says how unsure its weights and thresholds are."""

    inputs: Inputs
    state: ViewState
    covariance: np.ndarray

    def logits(self, X: Features) -> np.ndarray:
        return self.state.logits(self.inputs(X))

    def variance(self, X: Features) -> np.ndarray:
        """var(w . phi) - 2 cov(w . phi, theta_k) + var(theta_k)."""
        phi = self.state.phi(self.inputs(X))
        n_weights = len(self.state.w)
        with_parameters = phi @ self.covariance[:n_weights]
        of_score = np.einsum("ij,ij->i", with_parameters[:, :n_weights], phi)[:, None]
        of_thresholds = self.covariance.diagonal()[n_weights:]
        return of_score - 2 * with_parameters[:, n_weights:] + of_thresholds

    def gradients(self, X: Features, k: int, width: int) -> np.ndarray:
        """Of logit k, in parameters of unit prior variance. There are few, whatever `width` is."""
        state = self.state
        in_theta = np.zeros((len(X), len(state.theta)))
        in_theta[:, k] = -(state.theta_alpha**-0.5)
        return np.hstack([state.phi(self.inputs(X)) / np.sqrt(state.alpha), in_theta])

    def __str__(self) -> str:
        name = self.state.basis.name
        return f"kernel: sparse {name}" if self.state.sparse else f"kernel: {name}"


class TunedKernel(Candidate):
    """The kernels, penalties and dependence that a sample chose, ready for fits to more cases.

    Parameters
    ----------
    basis_names : the basis of each view for which that is already chosen.
    clipped : the views and columns whose thin tails it is kept out of.
    """

    def __init__(
        self,
        scorer: KernelScorer,
        problem: Problem,
        rng: np.random.Generator,
        *,
        choose_dependence: bool = False,
        basis_names: dict[str, str] | None = None,
        clipped: Collection[tuple[str, Hashable]] = (),
    ) -> None:
        super().__init__()
        logger.info("  fitting kernels" if basis_names else "  choosing a kernel for each view")
        self._scorer = scorer
        self._rng = rng
        self._clipped = clipped
        self._cases_per_chunk = max(50, int(CHUNK_FINDINGS / problem.units.sizes.mean()))

        chunk = problem.sample(self._cases_per_chunk, rng)
        self._inputs = {}
        for view, X in chunk.features.items():
            measured = as_encoded(X).measured
            positions = [at for at, column in measured.items() if (view, column) in clipped]
            self._inputs[view] = Inputs.learn(_at_least_one_row(np.asarray(X)), positions)
        n_cases = min(SELECTION_CASES, self._cases_per_chunk * SELECTION_FINDINGS // CHUNK_FINDINGS)
        small = self._rescaled(chunk.sample(max(n_cases, FEWEST_TO_SELECT), rng))
        bases = self._bases_to_try(small, basis_names or {})
        self.dependence, self._chosen = _select(small, bases, choose_dependence)

    def recipe(self) -> Recipe:
        names = {view: state.basis.name for view, state in self._chosen.states.items()}
        return partial(TunedKernel, self._scorer, basis_names=names, clipped=self._clipped)

    def attempt(self, train: Problem, test: Problem, bar: float = np.inf) -> Attempt:
        train = self._rescaled(train.sample(2 * SELECTION_CASES, np.random.default_rng(0)))
        posterior = fit_posterior(train, self._chosen.states, adapt=False, tolerance=0.5)
        return Attempt.of(self._models(posterior), test)

    def finish(self, problem: Problem, attempts: list[Attempt]) -> ViewModels:
        """Large data is read once, a chunk at a time."""
        n_chunks = math.ceil(len(problem) / self._cases_per_chunk)
        parts = np.array_split(self._rng.permutation(len(problem)), n_chunks)
        chunks = (self._rescaled(problem.take(np.sort(part))) for part in parts)
        first = next(chunks)
        posterior = widened(first, fit_posterior(first, self._chosen.states, tolerance=FINE))
        for chunk in chunks:
            posterior = absorb(posterior, chunk)
        self.losses = [loss / len(parts[0]) for loss in posterior.losses]
        self.converged = posterior.converged
        return self._models(posterior)

    @property
    def is_linear(self) -> bool:
        return all(state.basis.name == Linear().name for state in self._chosen.states.values())

    def heeding(self, problem: Problem, with_trend: Collection[Number]) -> TunedKernel:
        """This kernel, unless it goes against a clear trend and keeping out of thin tails helps."""
        against = self._turning(problem, with_trend)
        if not against:
            return self
        clipped = [(view, problem.features[view].measured[at]) for view, at in against]
        problem = problem.with_dependence(self.dependence)
        other = TunedKernel(self._scorer, problem, self._rng, clipped=clipped)
        still_against = other._turning(problem, with_trend)
        better = self if set(against) <= set(still_against) else other
        better.turns = bool(still_against)
        return better

    def _turning(self, problem: Problem, numbers: Collection[Number]) -> list[Number]:
        """Those of the numbers in which it goes against their direction, for some findings."""
        models = self._models(self._chosen)
        signs = signs_of(problem.assumptions, problem.features)
        return [
            (view, at)
            for view, at in numbers
            if _largest_fall(models[view], problem.features[view], at, signs[view, at]) > LEAST_TURN
        ]

    def keeping(self, problem: Problem) -> Assumptions:
        if self.turns:
            return problem.assumptions.with_only_declared()
        learned = {view: dict(signs) for view, signs in problem.assumptions.learned.items()}
        directed = signs_of(problem.assumptions, problem.features)
        for view, position in self._turning(problem, directed):
            del learned[view][problem.features[view].measured[position]]
        return replace(problem.assumptions, learned=learned)

    def _rescaled(self, problem: Problem) -> Problem:
        return problem.map_features(lambda view, X: self._inputs[view](X))

    def _bases_to_try(self, problem: Problem, names: dict[str, str]) -> dict[str, list[Basis]]:
        """Each view's candidates, or only the one that `names` gives, if it is among them."""
        bases = {}
        for view, X in problem.features.items():
            n_landmarks = self._scorer.n_landmarks
            if X.shape[1] > WIDE:  # distances in many dimensions need more landmarks to resolve
                n_landmarks = max(n_landmarks, 4 * n_landmarks // len(problem.features))
            candidates = candidate_bases(
                _at_least_one_row(X),
                owner=problem.units.owner[view],
                radius=self._inputs[view].radius,
                n_landmarks=n_landmarks,
                rng=self._rng,
            )
            named = [basis for basis in candidates if basis.name == names.get(view)]
            bases[view] = named or candidates
        return bases

    def _models(self, posterior: Posterior) -> ViewModels:
        covariance = np.linalg.inv(symmetric(posterior.precision))
        models = {}
        start = 0
        for view, state in posterior.states.items():
            block = slice(start, start + len(state.w) + len(state.theta))
            models[view] = KernelModel(self._inputs[view], state, covariance[block, block].copy())
            start = block.stop
        return models


def _largest_fall(model: KernelModel, X: Encoded, position: int, sign: int) -> float:
    """How far a finding's expected rank can fall as one number moves in its direction."""
    values = X.numbers[:, position]
    beyond = np.nanstd(values)
    steps = np.linspace(np.nanmin(values) - beyond, np.nanmax(values) + beyond, TURN_STEPS)[::sign]
    some = np.asarray(spread_over(X, TURN_FINDINGS))
    moved = np.repeat(some, len(steps), axis=0)
    moved[:, position] = np.tile(steps, len(some))
    ranks = expit(model.logits(moved)).sum(axis=1).reshape(len(some), len(steps))
    return float((np.maximum.accumulate(ranks, axis=1) - ranks).max())


def _select(
    problem: Problem, bases: dict[str, list[Basis]], choose_dependence: bool
) -> tuple[float, Posterior]:
    """The dependence, and the fit with each view's best basis.

    Each view is tried with the others held. A second pass lets it meet their better fits.
    """
    theta = -problem.initial_logits()
    start = {
        view: ViewState.start(bases[view][0], X, theta) for view, X in problem.features.items()
    }
    posterior = fit_posterior(problem, start, tolerance=1.0)
    posterior, close_bases = _improve_each_view(problem, posterior, bases)
    if choose_dependence:
        dependence, posterior = _best_dependence(problem, posterior)
        problem = problem.with_dependence(dependence)
    if len(problem.features) > 1 or problem.dependence != 1:
        posterior, _ = _improve_each_view(problem, posterior, close_bases)
    return problem.dependence, posterior


def _improve_each_view(
    problem: Problem, posterior: Posterior, bases: dict[str, list[Basis]]
) -> tuple[Posterior, dict[str, list[Basis]]]:
    """The fit after one pass over the views, and each view's bases that came close to the best."""
    states = dict(posterior.states)
    close_bases = dict(bases)
    for view in states:
        if not len(problem.features[view]):
            continue
        others = {
            other: state.logits(problem.features[other])
            for other, state in states.items()
            if other != view
        }
        states[view], close_bases[view] = _best_basis(
            problem.holding(others), view, states[view], bases[view]
        )
    return fit_posterior(problem, states, tolerance=0.3), close_bases


def _best_basis(
    problem: Problem, view: str, current: ViewState, bases: list[Basis]
) -> tuple[ViewState, list[Basis]]:
    """The view's state of highest evidence while the others are held, and the close bases."""
    X = problem.features[view]
    theta = -problem.initial_logits()
    trials: list[Posterior] = []

    def attempt(state: ViewState) -> Posterior:
        best = max((trial.evidence for trial in trials), default=-np.inf)
        trials.append(fit_posterior(problem, {view: state}, tolerance=0.5, rival=best - CLOSE))
        return trials[-1]

    with_current = attempt(current)
    dense = [
        with_current if basis is current.basis else attempt(ViewState.start(basis, X, theta))
        for basis in bases
    ]
    polynomials = [trial for trial in dense if isinstance(trial.states[view].basis, Polynomial)]
    if polynomials:
        attempt(replace(_most_evident(polynomials).states[view], sparse=True))

    bar = _most_evident(dense).evidence - CLOSE
    close = [trial.states[view].basis for trial in dense if trial.evidence >= bar]
    return _most_evident(trials).states[view], close


def _most_evident(trials: list[Posterior]) -> Posterior:
    return max(trials, key=lambda trial: trial.evidence)


def _best_dependence(problem: Problem, start: Posterior) -> tuple[float, Posterior]:
    """A mean that is weighted by evidence. Each value starts from the fit of the one before."""
    fits = {problem.dependence: start}

    def evidence_at(dependence: float) -> float:
        if dependence not in fits:
            nearest = fits[min(fits, key=lambda tried: abs(math.log(tried / dependence)))]
            changed = problem.with_dependence(dependence)
            fits[dependence] = fit_posterior(changed, nearest.states, tolerance=0.3)
        return fits[dependence].evidence

    def plausible(evidences: list[float]) -> np.ndarray:
        return np.exp(np.array(evidences) - max(evidences))

    dependence = mean_dependence(evidence_at, plausible)
    evidence_at(dependence)
    return dependence, fits[dependence]


def candidate_bases(
    X: np.ndarray,
    *,
    owner: np.ndarray,
    radius: np.ndarray,
    n_landmarks: int,
    rng: np.random.Generator,
) -> list[Basis]:
    """Feature maps for the rescaled inputs X, the simplest first. `owner` is each row's case."""
    varying = np.flatnonzero(X.min(axis=0) < X.max(axis=0))
    if not len(varying):
        return [Linear()]
    landmarks = _draw_landmarks(X, owner, n_landmarks, rng)

    bases: list[Basis] = []
    if X.shape[1] <= max(MOST_TERMS, n_landmarks):
        bases.append(Linear())
    else:
        bases.append(Nystroem.on("linear", Kernel("linear", gamma=1), landmarks))

    two_valued = _is_two_valued(X)
    for degree in DEGREES:
        name = f"polynomial {degree}"
        n_terms = math.comb(len(varying) + degree, degree) - 1
        if n_terms <= MOST_TERMS:
            bases.append(Polynomial.of_degree(name, degree, varying, two_valued, radius))
        elif degree == DEGREES[0] or len(varying) <= MOST_COLUMNS_FOR_HIGH_DEGREES:
            kernel = Kernel("poly", gamma=1 / (X**2).mean(axis=0).sum(), degree=degree)
            bases.append(Nystroem.on(name, kernel, landmarks))

    mean_squared_distance = 2 * X.var(axis=0).sum()
    for gamma in RBF_GAMMAS:
        kernel = Kernel("rbf", gamma=gamma / mean_squared_distance)
        bases.append(Nystroem.on(f"rbf {gamma:g}", kernel, landmarks))
    return bases


def _draw_landmarks(
    X: np.ndarray, owner: np.ndarray, n_landmarks: int, rng: np.random.Generator
) -> np.ndarray:
    """Distinct rows. Each case weighs the same, so that a few large ones do not take them all."""
    rows, inverse = distinct_rows(X)
    weight = np.bincount(inverse, 1 / np.bincount(owner)[owner])
    size = min(len(rows), n_landmarks)
    return rows[rng.choice(len(rows), size, replace=False, p=weight / weight.sum())]


def _without_thin_tails(values: np.ndarray) -> tuple[float, float]:
    n_left_out = min(max(THIN_FINDINGS, int(THIN_SHARE * len(values))), len(values) // 10)
    ordered = np.sort(values)
    return ordered[n_left_out], ordered[-1 - n_left_out]


def _is_two_valued(X: np.ndarray) -> np.ndarray:
    return ((X.min(axis=0) == X) | (X.max(axis=0) == X)).all(axis=0)


def _at_least_one_row(X: np.ndarray) -> np.ndarray:
    return X if len(X) else np.zeros((1, X.shape[1]))
