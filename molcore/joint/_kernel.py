"""The kernel scorer: z_ik = w . phi(x_i) - theta_k, with phi chosen per view by evidence."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from molcore._kernels import Basis, Inputs, Polynomial, candidate_bases
from molcore._storage import stored
from molcore.joint._laplace import (
    Posterior,
    ViewState,
    absorb,
    fit_posterior,
    symmetric,
)
from molcore.joint._problem import JointProblem
from molcore.joint._scorer import (
    Attempt,
    Recipe,
    ScorerFit,
    SearchingScorer,
    ViewModels,
    fit_alone,
    logits_of,
    walk_dependences,
)

logger = logging.getLogger(__name__)

SELECTION_CASES = 3_000
WIDE = 60
CHUNK_FINDINGS = 60_000
CLOSE = 15.0
"""A basis within this many nats of the best gets a second trial, against better fellow views."""


class KernelScorer(SearchingScorer):
    """Smooth scores, with the kernel and penalty of each view chosen by Laplace evidence.

    The candidates are linear, polynomials of degree 2 to 4, a sparse polynomial, and RBF
    kernels of three widths. No cross-validation is needed.

    Parameters
    ----------
    n_landmarks : int
        The size of the Nystroem approximation. Views of over 60 features get up to four times
        as many, divided by the number of views.
    """

    def __init__(self, n_landmarks: int = 150) -> None:
        self.n_landmarks = n_landmarks

    def _search(self, problem: JointProblem, rng: np.random.Generator, choose: bool) -> ScorerFit:
        tuned = TunedKernel(self, problem, rng, choose)
        return fit_alone(tuned, problem._at(tuned.dependence))

    def _landmarks(self, X: np.ndarray, problem: JointProblem) -> int:
        """Distances in many dimensions need more landmarks to resolve."""
        ample = 4 * self.n_landmarks // len(problem.features) if X.shape[1] > WIDE else 0
        return max(self.n_landmarks, ample)

    def _select(
        self,
        problem: JointProblem,
        inputs: dict[str, Inputs],
        rng: np.random.Generator,
        choose: bool,
        names: dict[str, str],
    ) -> tuple[float, Posterior]:
        candidates = {}
        for view, X in problem.features.items():
            owner, n_landmarks = problem._units.owner[view], self._landmarks(X, problem)
            bases = candidate_bases(_or_zeros(X), owner, inputs[view].radius, n_landmarks, rng)
            candidates[view] = [basis for basis in bases if basis.name == names.get(view)] or bases
        theta = -problem.initial_logits()
        states = {
            v: ViewState.start(candidates[v][0], X, theta) for v, X in problem.features.items()
        }
        posterior = fit_posterior(problem, states, tolerance=1.0)
        for second_pass in (False, True):
            states = dict(posterior.states)
            for view in states:
                if len(problem.features[view]):
                    fixed = {
                        v: s.logits(problem.features[v]) for v, s in states.items() if v != view
                    }
                    states[view], candidates[view] = _best_basis(
                        problem._holding(fixed), view, states[view], candidates[view]
                    )
            posterior = fit_posterior(problem, states, tolerance=0.3)
            if choose and not second_pass:
                a, posterior = _best_dependence(problem, posterior)
                problem = problem._at(a)
            if len(states) == 1 and problem.dependence == 1:
                break
        return problem.dependence, posterior


def _best_basis(
    problem: JointProblem, view: str, current: ViewState, bases: list[Basis]
) -> tuple[ViewState, list[Basis]]:
    """The view's state of highest evidence while the others are held, and the close ones."""
    X, theta = problem.features[view], -problem.initial_logits()
    trials: list[Posterior] = []

    def attempt(state: ViewState, handicap: float) -> Posterior:
        rival = max((trial.evidence for trial in trials), default=-np.inf) - handicap
        trials.append(fit_posterior(problem, {view: state}, tolerance=0.5, rival=rival))
        return trials[-1]

    attempt(current, 0.0)
    dense = []
    for basis in bases:
        if basis is current.basis:
            dense.append(trials[0])
        else:
            dense.append(attempt(ViewState.start(basis, X, theta), CLOSE))
    polynomials = [t for t in dense if isinstance(t.states[view].basis, Polynomial)]
    if polynomials:
        state = max(polynomials, key=lambda trial: trial.evidence).states[view]
        attempt(replace(state, sparse=True), CLOSE)
    bar = max(trial.evidence for trial in dense) - CLOSE
    close = [trial.states[view].basis for trial in dense if trial.evidence >= bar]
    return max(trials, key=lambda trial: trial.evidence).states[view], close


def _best_dependence(problem: JointProblem, start: Posterior) -> tuple[float, Posterior]:
    found = [start]

    def attempt(a: float) -> tuple[float, Posterior]:
        if a != problem.dependence:
            found.append(fit_posterior(problem._at(a), found[-1].states, tolerance=0.3))
        return -found[-1].evidence, found[-1]

    return walk_dependences(attempt, margin=2.0)


@stored("kernel-model")
@dataclass(frozen=True)
class KernelModel:
    """One view's smooth score. `covariance` says how unsure its weights and thresholds are."""

    inputs: Inputs
    state: ViewState
    covariance: np.ndarray

    def logits(self, X: Any) -> np.ndarray:
        return self.state.logits(self.inputs(X))

    def variance(self, X: Any) -> np.ndarray:
        phi, m = self.state.phi(self.inputs(X)), len(self.state.w)
        spread = phi @ self.covariance[:m]
        of_score = np.einsum("ij,ij->i", spread[:, :m], phi)[:, None]
        return of_score - 2 * spread[:, m:] + self.covariance.diagonal()[m:]

    def gradients(self, X: Any, k: int, width: int) -> np.ndarray:
        """Of logit k, in parameters of unit prior variance. There are few, whatever `width` is."""
        state = self.state
        of_theta = np.zeros((len(X), len(state.theta)))
        of_theta[:, k] = -(state.theta_alpha**-0.5)
        return np.hstack([state.phi(self.inputs(X)) / np.sqrt(state.alpha), of_theta])

    def __str__(self) -> str:
        return f"kernel: {'sparse ' * self.state.sparse}{self.state.basis.name}"


class TunedKernel:
    """The kernels, penalties and dependence that a sample chose, ready for fits to more cases.

    `names` has the basis of each view for which that is already chosen.
    """

    def __init__(
        self,
        scorer: KernelScorer,
        problem: JointProblem,
        rng: np.random.Generator,
        choose: bool = False,
        names: dict[str, str] | None = None,
    ) -> None:
        logger.info("  fitting kernels" if names else "  choosing a kernel for each view")
        self._scorer, self._rng = scorer, rng
        self._per_chunk = max(50, int(CHUNK_FINDINGS / problem._units.sizes.mean()))
        first = problem._sample(self._per_chunk, rng)
        self._inputs = {
            v: Inputs.learn(_or_zeros(np.asarray(X))) for v, X in first.features.items()
        }
        small = _tamed(first._sample(SELECTION_CASES, rng), self._inputs)
        self.dependence, self._chosen = scorer._select(
            small, self._inputs, rng, choose, names or {}
        )
        self.losses: list[float] = []
        self.converged = True

    def recipe(self) -> Recipe:
        names = {view: state.basis.name for view, state in self._chosen.states.items()}
        return partial(TunedKernel, self._scorer, names=names)

    def attempt(self, train: JointProblem, test: JointProblem, bar: float) -> Attempt:
        train = _tamed(train._sample(2 * SELECTION_CASES, np.random.default_rng(0)), self._inputs)
        posterior = fit_posterior(train, self._chosen.states, adapt=False, tolerance=0.5)
        models = _models(posterior, self._inputs)
        logits = logits_of(models, test.features, test.n_thresholds)
        return Attempt(models, {view: z.astype(np.float32) for view, z in logits.items()})

    def finish(self, problem: JointProblem, attempts: list[Attempt]) -> ViewModels:
        """Large data is read once, a chunk at a time."""
        n_chunks = -(-len(problem) // self._per_chunk)
        parts = np.array_split(self._rng.permutation(len(problem)), n_chunks)
        chunks = (_tamed(problem._take(np.sort(part)), self._inputs) for part in parts)
        posterior = fit_posterior(next(chunks), self._chosen.states, tolerance=0.02)
        for chunk in chunks:
            posterior = absorb(posterior, chunk)
        self.losses = [loss / len(parts[0]) for loss in posterior.losses]
        self.converged = posterior.converged
        return _models(posterior, self._inputs)


def _models(posterior: Posterior, inputs: dict[str, Inputs]) -> ViewModels:
    covariance, start, models = np.linalg.inv(symmetric(posterior.precision)), 0, {}
    for view, state in posterior.states.items():
        block = slice(start, start + len(state.w) + len(state.theta))
        models[view] = KernelModel(inputs[view], state, covariance[block, block].copy())
        start = block.stop
    return models


def _tamed(problem: JointProblem, inputs: dict[str, Inputs]) -> JointProblem:
    return replace(problem, features={v: inputs[v](X) for v, X in problem.features.items()})


def _or_zeros(X: np.ndarray) -> np.ndarray:
    return X if len(X) else np.zeros((1, X.shape[1]))
