"""Fisher scoring under a Gaussian prior, with MacKay's updates of that prior."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.linalg import cho_solve, cholesky
from scipy.linalg.lapack import dtrtri

from molcore._storage import stored
from molcore.joint._bases import Basis, Polynomial
from molcore.joint._linear_system import LinearSystem
from molcore.joint._problem import JointLoss, JointProblem

MAX_STEPS = 40
PRIOR_SPREAD = 4.0
"""The variance of a view's score that is expected before any data, with one datum's weight."""
THETA_SPREAD = 25.0
RELEVANCE = 3.0
"""A sparse polynomial keeps a term whose squared z-score exceeds this."""


@stored("kernel-weights")
@dataclass(frozen=True)
class ViewState:
    """One view's parameters. Its features are phi(x) = (basis(x) - mean) / norm.

    `alpha` is the prior precision of w: one value throughout or, if `sparse`, one per term.
    `pruned` counts the terms that sparsity has removed.
    """

    basis: Basis
    mean: np.ndarray
    norm: float
    w: np.ndarray
    theta: np.ndarray
    alpha: np.ndarray
    theta_alpha: float = 1 / THETA_SPREAD
    sparse: bool = False
    pruned: int = 0

    @classmethod
    def start(cls, basis: Basis, X: np.ndarray, theta: np.ndarray) -> ViewState:
        raw = basis(X)
        mean = raw.mean(axis=0) if len(X) else np.zeros(raw.shape[1])
        norm = math.sqrt(((raw - mean) ** 2).sum() / max(len(X), 1))
        zeros = np.zeros(len(mean))
        return cls(basis, mean, norm if norm > 1e-9 else 1.0, zeros, theta, zeros + 0.1)

    def phi(self, X: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray((self.basis(X) - self.mean) / self.norm)

    def logits(self, X: np.ndarray) -> np.ndarray:
        w = self.w / self.norm
        return (self.basis(X) @ w - self.mean @ w)[:, None] - self.theta

    def choice_cost(self) -> float:
        """Minus the log prior of having kept just these terms."""
        return (
            math.log(math.comb(len(self.w) + self.pruned, self.pruned))
            + self.sparse * len(self.w) / 2
        )


States = dict[str, ViewState]


@dataclass(frozen=True)
class Posterior:
    """`precision` is the upper triangle of the Laplace approximation's precision matrix."""

    states: States
    evidence: float
    precision: np.ndarray
    losses: list[float] = field(default_factory=list)
    converged: bool = True


def fit_posterior(
    problem: JointProblem,
    states: States,
    *,
    adapt: bool = True,
    tolerance: float = 0.1,
    rival: float = -np.inf,
) -> Posterior:
    """The most probable parameters, from `states` on.

    Parameters
    ----------
    adapt : whether the prior follows the data by MacKay's rule.
    tolerance : stop once a step changes the log evidence by less than this.
    rival : give up once the log evidence is no longer on course to reach this.
    """
    system = _system(problem, states)
    x = _vector(states)
    at, losses, last = system.evaluate(x), [], -np.inf
    for step in range(MAX_STEPS + 1):
        alpha = np.concatenate(
            [np.append(s.alpha, np.full(len(s.theta), s.theta_alpha)) for s in states.values()]
        )
        precision = system.fisher(at) + np.diag(alpha)
        root = _cholesky(precision)
        slope = system.gradient(at) + alpha * x
        direction = -cho_solve((root, False), slope, check_finite=False)
        promised = -slope @ direction / 2
        evidence = (
            np.log(alpha).sum() / 2
            - np.log(root.diagonal()).sum()
            - at.loss
            - alpha @ x**2 / 2
            - sum(state.choice_cost() for state in states.values())
        )
        losses.append(at.loss)
        change, last = abs(evidence - last), evidence
        converged = promised < tolerance and (change < tolerance or not adapt)
        if converged or step == MAX_STEPS or evidence + 10 * (change + promised) < rival:
            break
        x, at = _line_search(system, x, at, direction, slope, np.zeros_like(x), np.diag(alpha))
        states = _with_vector(states, system, x)
        if adapt:
            variance = (dtrtri(root)[0] ** 2).sum(axis=1)
            states = _adapted(states, system, np.clip(1 - alpha * variance, 1e-12, 1.0))
            if len(_vector(states)) < len(x):
                system, x = _system(problem, states), _vector(states)
                at = system.evaluate(x)
    return Posterior(states, float(evidence), precision, losses, bool(converged))


def absorb(posterior: Posterior, problem: JointProblem) -> Posterior:
    """The posterior after more cases, with the present one as their prior.

    Once the parameters are nearly right one step suffices, so a large table is read only once.
    """
    system, centre = _system(problem, posterior.states), _vector(posterior.states)
    prior = symmetric(posterior.precision)
    at = system.evaluate(centre)
    precision, slope = prior + system.fisher(at), system.gradient(at)
    direction = -cho_solve((_cholesky(precision), False), slope, check_finite=False)
    x, _ = _line_search(system, centre, at, direction, slope, centre, prior)
    return replace(posterior, states=_with_vector(posterior.states, system, x), precision=precision)


def symmetric(upper: np.ndarray) -> np.ndarray:
    return np.triu(upper) + np.triu(upper, 1).T


def _cholesky(upper: np.ndarray) -> np.ndarray:
    """The slight loading of the diagonal outweighs rounding in the Fisher matrix."""
    return cholesky(upper + np.diag(1e-11 * upper.diagonal()), check_finite=False)


def _system(problem: JointProblem, states: States) -> LinearSystem:
    return LinearSystem(problem, {v: state.phi(problem.features[v]) for v, state in states.items()})


def _vector(states: States) -> np.ndarray:
    return np.concatenate([np.append(state.w, state.theta) for state in states.values()])


def _with_vector(states: States, system: LinearSystem, x: np.ndarray) -> States:
    return {v: replace(s, w=x[system.w[v]], theta=x[system.theta[v]]) for v, s in states.items()}


def _line_search(
    system: LinearSystem,
    x: np.ndarray,
    at: JointLoss,
    direction: np.ndarray,
    slope: np.ndarray,
    centre: np.ndarray,
    prior: np.ndarray,
) -> tuple[np.ndarray, JointLoss]:
    def objective(point: np.ndarray, evaluation: JointLoss) -> float:
        return evaluation.loss + (point - centre) @ prior @ (point - centre) / 2

    start = objective(x, at)
    for length in 0.4 ** np.arange(16):
        point = x + length * direction
        evaluation = system.evaluate(point)
        if objective(point, evaluation) <= start + 0.1 * length * (slope @ direction):
            return point, evaluation
    return x, at


def _adapted(states: States, system: LinearSystem, gamma: np.ndarray) -> States:
    """MacKay's update. `gamma` says how far the data determine each parameter, from 0 to 1."""
    adapted = {}
    for view, state in states.items():
        known = gamma[system.w[view]]
        theta_alpha = (gamma[system.theta[view]].sum() + 1) / (
            state.theta @ state.theta + THETA_SPREAD
        )
        state = replace(state, theta_alpha=min(theta_alpha, 1 / THETA_SPREAD))
        if state.sparse:
            adapted[view] = _pruned(state, known)
        else:
            alpha = (known.sum() + 1) / (state.w @ state.w + PRIOR_SPREAD)
            adapted[view] = replace(state, alpha=np.full(len(known), alpha))
    return adapted


def _pruned(state: ViewState, known: np.ndarray) -> ViewState:
    assert isinstance(state.basis, Polynomial)
    alpha = np.minimum(RELEVANCE * known / np.maximum(state.w**2, 1e-30), 30 * state.alpha)
    kept = (known > 0.03) | (alpha < state.alpha)
    kept[known.argmax()] = True
    return replace(
        state,
        basis=state.basis.only(kept),
        mean=state.mean[kept],
        w=state.w[kept],
        alpha=np.minimum(alpha[kept], 1e8),
        pruned=state.pruned + int((~kept).sum()),
    )
