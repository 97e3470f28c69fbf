"""The sparse linear scorer: a weight for every category, word, embedding and ramp of a number.

It fits z_ik = x_i . (w + OWN v_k) + b_k under a ridge penalty, without forming any dense square.
Each step of Fisher scoring is solved by conjugate gradients, which need only products with the
design. The parameters are one matrix. View after view, it has a row per term and then one for b.
Its first column is w, which all thresholds share, and the others are the v_k.

`fisher_scoring` knows the cases only through `Sums`, so they may lie in partitions.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from molcore._encoding.terms import Terms
from molcore._storage import stored
from molcore.columns._encoded import Encoded, as_encoded
from molcore.joint._problem import Logits, Problem
from molcore.joint._scorer import (
    DEPENDENCES,
    Attempt,
    Candidate,
    Features,
    Recipe,
    ScorerFit,
    SearchingScorer,
    ViewModels,
    walk_dependences,
)

logger = logging.getLogger(__name__)

TUNING_LOGITS = 120_000
FEWEST_TO_TUNE = 1_000
"""The penalties are chosen on a sample of so many logits, but of at least so many cases."""
MOST_FINDINGS = 1_000_000
UPDATES = 2
"""Of the penalties, before the dependence is chosen. One more follows."""
KINSHIP = 3.0
"""A family's penalty is drawn towards the common one, as if by this many well-known weights."""
OFFSET_PENALTY = 0.01

OWN = 0.7
"""How freely a threshold's weights may differ from those that all thresholds share."""
INNER_STEPS = 15
"""The most steps of conjugate gradients."""


class Effort(NamedTuple):
    """A fit ends after `most_steps`, or when a step gains under `tolerance` of the objective."""

    tolerance: float
    most_steps: int = 12


FINAL_EFFORT = Effort(tolerance=3e-4)
ROUGHLY = Effort(tolerance=1e-3, most_steps=6)
"""For a fit that only serves to choose."""


class SparseLinearScorer(SearchingScorer):
    """A linear score over indicators, words, embeddings and ramps of numbers.

    It suits text and columns with many categories, which stay sparse throughout. Each column gets
    a ridge penalty of its own from MacKay's update, so those that say nothing do little harm.
    """

    def search(
        self, problem: Problem, rng: np.random.Generator, *, choose_dependence: bool
    ) -> ScorerFit:
        tuned = TunedRidge(problem, rng, choose_dependence=choose_dependence)
        return tuned.fit_alone(problem.with_dependence(tuned.dependence))


class TunedRidge(Candidate):
    """The terms, penalties and dependence that suit a problem, ready for fits to its folds.

    A family is the terms that come from one column, and they share their penalties.

    Parameters
    ----------
    penalties : ndarray of shape (n_families, 2), if they are already chosen
        Those of each family's shared weights, and of its thresholds' weights. They are chosen
        afresh if these cases have other families, as when a column first has empty cells.
    """

    def __init__(
        self,
        problem: Problem,
        rng: np.random.Generator,
        *,
        choose_dependence: bool = False,
        penalties: np.ndarray | None = None,
        effort: Effort = ROUGHLY,
    ) -> None:
        super().__init__()
        self._effort = effort
        self._rng = rng
        self._n_thresholds = problem.n_thresholds
        encoded = {view: as_encoded(X) for view, X in problem.features.items()}
        self._terms = {view: Terms.learn(X) for view, X in encoded.items()}
        self._family, n_families = _families(self._terms, encoded)
        self.penalties = np.ones((n_families, 2))
        self.dependence = problem.dependence

        small = problem.sample_logits(TUNING_LOGITS, rng, fewest_cases=FEWEST_TO_TUNE)
        small = self._designed(small)
        if choose_dependence:
            small = small.with_dependence(DEPENDENCES[1])
        self._latest = self._ridge(small).starting_point()

        if penalties is not None and len(penalties) == n_families:
            logger.info("  fitting the sparse linear scorer")
            self.penalties = penalties
            self._latest = self._ridge(small).fit(self._latest, effort)
            return

        logger.info("  choosing penalties for the sparse linear scorer")
        for _ in range(UPDATES):
            self._update_penalties(small)
        if choose_dependence:
            self.dependence = self._best_dependence(small)
        self._update_penalties(small.with_dependence(self.dependence))

    def recipe(self) -> Recipe:
        return partial(TunedRidge, penalties=self.penalties, effort=self._effort)

    def attempt(self, train: Problem, test: Problem, bar: float = np.inf) -> Attempt:
        ridge = self._ridge(self._designed(train))
        # The latest fit is the quicker start, but many weights would remember the held-out cases.
        has_few_weights = len(self._latest) < len(train) / 10
        start = self._latest if has_few_weights else ridge.starting_point()
        parameters = ridge.fit(start, ROUGHLY)
        held_out = self._ridge(self._designed(test)).logits(parameters)
        return Attempt(self._models(ridge, parameters), held_out)

    def finish(self, problem: Problem, attempts: list[Attempt]) -> ViewModels:
        problem = problem.sample_logits(MOST_FINDINGS * problem.n_thresholds, self._rng)
        ridge = self._ridge(self._designed(problem))
        return self._models(ridge, ridge.fit(self._latest))

    def loosened(self, factor: float) -> TunedRidge:
        """The same, with penalties that are so many times weaker."""
        other = copy(self)
        other.penalties = self.penalties / factor
        return other

    def fit_path(self, train: Problem, factors: Sequence[float]) -> list[np.ndarray]:
        """The parameters when `loosened` by each factor. A fit starts from the one before."""
        train = self._designed(train)
        parameters = self._ridge(train).starting_point()
        path = []
        for factor in factors:
            ridge = Ridge(train, self._for_each_parameter(self.penalties / factor))
            parameters = ridge.fit(parameters, self._effort)
            path.append(parameters)
        return path

    def path_logits(self, path: list[np.ndarray], test: Problem) -> list[Logits]:
        """The logits on `test` under each of the parameters that `fit_path` gave."""
        ridge = self._ridge(self._designed(test))
        return [ridge.logits(parameters) for parameters in path]

    def _designed(self, problem: Problem) -> Problem:
        """The problem with a `Design` for each view."""
        return problem.map_features(lambda view, X: self._terms[view](as_encoded(X)))

    def _ridge(self, designed: Problem) -> Ridge:
        return Ridge(designed, self._for_each_parameter(self.penalties))

    def _for_each_parameter(self, penalties: np.ndarray) -> np.ndarray:
        """The families' penalties, in the shape of the parameters."""
        with_offsets = np.vstack([penalties, [OFFSET_PENALTY, OFFSET_PENALTY]])
        columns = np.append(0, np.ones(self._n_thresholds, dtype=int))
        return with_offsets[:, columns][self._family]

    def _update_penalties(self, designed: Problem) -> None:
        """MacKay's rule: the number of weights that the data fix, over the sum of their squares."""
        ridge = self._ridge(designed)
        self._latest = ridge.fit(self._latest, self._effort)
        determined = self._sums_by_family(ridge.determined(self._latest, self._rng)).clip(0)
        squares = self._sums_by_family(self._latest**2)
        common = (1 + determined.sum()) / (1 + squares.sum())
        self.penalties = (determined + KINSHIP) / (squares + KINSHIP / common)

    def _sums_by_family(self, per_parameter: np.ndarray) -> np.ndarray:
        """Shape (n_families, 2): over the shared weights, and over the thresholds' weights."""
        of_shared = np.bincount(self._family, per_parameter[:, 0])
        of_thresholds = np.bincount(self._family, per_parameter[:, 1:].sum(axis=1))
        return np.column_stack([of_shared[:-1], of_thresholds[:-1]])  # the last is the offsets'

    def _best_dependence(self, designed: Problem) -> float:
        """By the held-out ranked probability score: a few very large cases would set the log loss.

        Each value starts from the fits of the one before. The first starts from a rough fit too, or
        it would lose for having had fewer steps.
        """
        folds = list(designed.folds(3, self._rng))
        ridges = [self._ridge(train) for train, _ in folds]
        fits = [ridge.fit(ridge.starting_point(), ROUGHLY) for ridge in ridges]

        def attempt(dependence: float) -> tuple[float, None]:
            loss = 0.0
            for number, (train, test) in enumerate(folds):
                ridge = self._ridge(train.with_dependence(dependence))
                fits[number] = ridge.fit(fits[number], ROUGHLY)
                logits = self._ridge(test).logits(fits[number])
                loss += test.with_dependence(dependence).squared_error(logits)
            return loss, None

        return walk_dependences(attempt)[0]

    def _models(self, ridge: Ridge, parameters: np.ndarray) -> ViewModels:
        penalties = self._for_each_parameter(self.penalties)[:, :2]
        prior = (penalties**-0.5 * np.array([1, OWN])).astype(np.float32)
        variances = weight_variances(ridge.at(parameters).curvature, prior)
        weights = per_threshold(parameters)
        return {
            view: SparseLinearModel(self._terms[view], weights[rows], variances[rows], prior[rows])
            for view, rows in ridge.rows.items()
        }


def weight_variances(curvature: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The posterior variance of each weight, taken alone. `prior` is as in `SparseLinearModel`."""
    return 1 / (curvature + 1 / (prior**2).sum(axis=1, keepdims=True))


def _families(terms: dict[str, Terms], encoded: dict[str, Encoded]) -> tuple[np.ndarray, int]:
    """The family of each row of the parameters, and how many there are. Offsets come after all."""
    offset = -1
    rows = []
    n_families = 0
    for view, X in encoded.items():
        in_view = terms[view].families(X)
        rows += [n_families + in_view, np.array([offset])]
        n_families += int(in_view.max(initial=-1)) + 1
    family = np.concatenate(rows)
    return np.where(family == offset, n_families, family), n_families


@stored("sparse-linear-model")
@dataclass(frozen=True, eq=False)
class SparseLinearModel:
    """One view's score. Each matrix has a row per term, and a last one for the offsets.

    Attributes
    ----------
    weights, variances : for each threshold, the weights and their variances.
    prior : the standard deviation, before any data, of the shared and of each threshold's weight.
    """

    terms: Terms
    weights: np.ndarray
    variances: np.ndarray
    prior: np.ndarray

    def logits(self, X: Features) -> np.ndarray:
        return self.terms(as_encoded(X)).times(self._float64_weights)

    def variance(self, X: Features) -> np.ndarray:
        return self.terms(as_encoded(X)).squared.times(self.variances)

    def gradients(self, X: Features, k: int, width: int) -> np.ndarray:
        """Of logit k, in weights of unit prior variance.

        The weights come in sets: the shared ones, and those of each threshold. If there are over
        twice `width` in all, they are hashed into `width` columns.
        """
        n_rows = len(self.prior)
        n_sets = self.variances.shape[1] + 1
        is_hashed = n_rows * n_sets > 2 * width
        sketch = sparse.csr_array((n_rows, width if is_hashed else n_rows * n_sets))
        for weight_set, deviation in ((0, self.prior[:, 0]), (k + 1, self.prior[:, 1])):
            rng = np.random.default_rng(weight_set)
            if is_hashed:  # an offset would drown the weights in its column, so it stands alone
                columns = np.append(rng.integers(n_sets, width, size=n_rows - 1), weight_set)
            else:
                columns = weight_set * n_rows + np.arange(n_rows)
            entries = deviation * rng.choice([-1, 1], n_rows)
            sketch += sparse.csr_array((entries, (np.arange(n_rows), columns)), sketch.shape)
        design = self.terms(as_encoded(X))
        return np.asarray((design.written_out() @ sketch).toarray())

    @property
    def usual_prior(self) -> float:
        """The standard deviation of a typical weight before any data, as for a new category."""
        of_terms = self.prior[:-1]
        return float(np.sqrt((of_terms**2).sum() / max(len(of_terms), 1)))

    @cached_property
    def _float64_weights(self) -> np.ndarray:
        """In single precision a finding's logits would depend, slightly, on its company."""
        return self.weights.astype(float)

    def __str__(self) -> str:
        return "sparse linear"


def per_threshold(parameters: np.ndarray) -> np.ndarray:
    """Each threshold's weights and offset, shape (n_rows, K-1)."""
    return parameters[:, :1] + OWN * parameters[:, 1:]


class Sums(Protocol):
    """The loss at some parameters, and its derivatives in them. Each is a sum over the cases."""

    @property
    def loss(self) -> float: ...

    @property
    def gradient(self) -> np.ndarray: ...

    @property
    def curvature(self) -> np.ndarray:
        """The Fisher information of each weight in `per_threshold`, finding by finding."""

    def fisher_times(self, change: np.ndarray) -> np.ndarray:
        """The Fisher information of the parameters, times a change in them."""


def fisher_scoring(
    sums_at: Callable[[np.ndarray], Sums], penalties: np.ndarray, x: np.ndarray, effort: Effort
) -> np.ndarray:
    """The parameters of least penalised loss, starting from `x`."""

    def objective(point: np.ndarray, sums: Sums) -> float:
        return sums.loss + float(np.vdot(penalties * point, point)) / 2

    at = sums_at(x)
    value = objective(x, at)
    for _ in range(effort.most_steps):
        slope = at.gradient + penalties * x
        direction = solve(at, penalties, -slope, tolerance=0.15)
        for halvings in range(10):
            length = 0.5**halvings
            point = x + length * direction
            at_point = sums_at(point)
            gain = value - objective(point, at_point)
            if gain > -0.1 * length * np.vdot(slope, direction):  # Armijo's rule
                break
        if not gain > 0:  # written so that NaN ends it too
            break
        x, at = point, at_point
        value -= gain
        if gain < effort.tolerance * value:
            break
    return x


class Ridge:
    """A problem whose features are a `Design` per view, and a penalty for each parameter."""

    def __init__(self, problem: Problem, penalties: np.ndarray) -> None:
        self.problem = problem
        self._penalties = penalties.astype(np.float32)

    @cached_property
    def rows(self) -> dict[str, slice]:
        """Each view's rows of the parameters."""
        rows = {}
        start = 0
        for view, design in self.problem.features.items():
            rows[view] = slice(start, start + design.width + 1)
            start = rows[view].stop
        return rows

    def starting_point(self) -> np.ndarray:
        """Weights of zero, and offsets that roughly fit the grades."""
        start = np.zeros_like(self._penalties)
        offset_rows = [rows.stop - 1 for rows in self.rows.values()]
        start[offset_rows, 1:] = self.problem.initial_logits() / OWN
        return start

    def logits(self, parameters: np.ndarray) -> Logits:
        weights = per_threshold(parameters)
        return {
            view: design.times(weights[self.rows[view]])
            for view, design in self.problem.features.items()
        }

    def at(self, parameters: np.ndarray) -> SumsInMemory:
        return SumsInMemory(self, parameters)

    def fit(self, start: np.ndarray, effort: Effort = FINAL_EFFORT) -> np.ndarray:
        return fisher_scoring(self.at, self._penalties, start, effort)

    def determined(self, parameters: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Random numbers whose sum over many parameters is close to how many of them the data fix.

        With F the Fisher information and H = F + penalties, that is a trace of H^-1 F. For b drawn
        with covariance F, it is the mean of b * H^-1 b.
        """
        at = self.at(parameters)
        b = at.fisher_draw(rng)
        return b * solve(at, self._penalties, b, tolerance=0.05)


class SumsInMemory:
    """The `Sums` over the cases of one `Ridge`."""

    def __init__(self, ridge: Ridge, parameters: np.ndarray) -> None:
        self._ridge = ridge
        self._designs = ridge.problem.features
        self._at = ridge.problem.evaluate(ridge.logits(parameters))
        self.loss = self._at.loss

    @cached_property
    def gradient(self) -> np.ndarray:
        return self._in_parameters(self._at.gradient)

    @cached_property
    def curvature(self) -> np.ndarray:
        by_view = [
            design.squared.transposed_times(self._at.curvature[view])
            for view, design in self._designs.items()
        ]
        return np.vstack(by_view)

    def fisher_times(self, change: np.ndarray) -> np.ndarray:
        return self._in_parameters(self._at.fisher_times(self._ridge.logits(change)))

    def fisher_draw(self, rng: np.random.Generator) -> np.ndarray:
        return self._in_parameters(self._at.fisher_draw(rng))

    def _in_parameters(self, in_logits: Logits) -> np.ndarray:
        """From derivatives in the logits to those in the parameters."""
        in_weights = np.vstack(
            [design.transposed_times(in_logits[view]) for view, design in self._designs.items()]
        )
        return np.column_stack([_row_sums(in_weights), OWN * in_weights])


def solve(at: Sums, penalties: np.ndarray, target: np.ndarray, tolerance: float) -> np.ndarray:
    """H^-1 target, where H is the Fisher information plus the penalties.

    The preconditioner solves each term's small block of H exactly, by eliminating its v_k.
    """
    curvature = at.curvature
    v_diagonal = OWN**2 * curvature + penalties[:, 1:]
    coupling = OWN * curvature / v_diagonal
    w_diagonal = penalties[:, 0] + _row_sums(curvature * penalties[:, 1:] / v_diagonal)

    def times(flat: np.ndarray) -> np.ndarray:
        x = flat.reshape(target.shape)
        return (at.fisher_times(x) + penalties * x).ravel()

    def precondition(flat: np.ndarray) -> np.ndarray:
        residual = flat.reshape(target.shape)
        w = (residual[:, 0] - _row_sums(coupling * residual[:, 1:])) / w_diagonal
        v = residual[:, 1:] / v_diagonal - coupling * w[:, None]
        return np.column_stack([w, v]).ravel()

    shape = (target.size, target.size)
    H = LinearOperator(shape, times, dtype=np.float32)
    M = LinearOperator(shape, precondition, dtype=np.float32)
    solution, _ = cg(H, target.ravel(), rtol=tolerance, maxiter=INNER_STEPS, M=M)
    return np.reshape(solution, target.shape)


def _row_sums(matrix: np.ndarray) -> np.ndarray:
    """Several times quicker than `sum(axis=1)` on a narrow matrix."""
    return matrix @ np.ones(matrix.shape[1], matrix.dtype)
