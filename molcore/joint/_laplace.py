"""The gradient and Fisher information of z_ik = w . phi(x_i) - theta_k, over all views.

The parameter vector is each view's w followed by its theta, view after view.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.linalg import cho_solve, cholesky
from scipy.linalg.lapack import dtrtri
from scipy.sparse import csr_array

from molcore._data.segments import Segments
from molcore._kernels import Basis, Polynomial
from molcore._storage import stored
from molcore.joint._problem import JointLoss, JointProblem, Logits


class LinearSystem:
    def __init__(self, problem: JointProblem, phi: dict[str, np.ndarray]) -> None:
        self.problem, self.phi = problem, phi
        self.w: dict[str, slice] = {}
        self.theta: dict[str, slice] = {}
        self.size = 0
        for view, features in phi.items():
            middle = self.size + features.shape[1]
            self.w[view] = slice(self.size, middle)
            self.size = middle + problem.n_thresholds
            self.theta[view] = slice(middle, self.size)

    def logits(self, x: np.ndarray) -> Logits:
        return {v: (phi @ x[self.w[v]])[:, None] - x[self.theta[v]] for v, phi in self.phi.items()}

    def evaluate(self, x: np.ndarray) -> JointLoss:
        return self.problem.evaluate(self.logits(x))

    def gradient(self, at: JointLoss) -> np.ndarray:
        parts = []
        for view, phi in self.phi.items():
            parts += [at.gradient[view].sum(axis=1) @ phi, -at.gradient[view].sum(axis=0)]
        return np.concatenate(parts)

    def fisher(self, at: JointLoss) -> np.ndarray:
        """Its upper triangle."""
        segments, root = self.problem._units.segments, at._fisher_root
        n_cases, F = len(self.problem), np.zeros((self.size, self.size))
        per_case = {view: np.zeros((n_cases, root[view].shape[1])) for view in self.phi}
        for view in self.phi:
            per_case[view][segments[view].owners] = segments[view].reduce(np.add, root[view])
        for v, u in itertools.product(self.phi, repeat=2):
            shared = root[v] * per_case[u][segments[v].owner]
            block = -self.phi[v].T @ shared
            F[self.w[v], self.theta[u]], F[self.theta[u], self.w[v]] = block, block.T
            F[self.theta[v], self.theta[u]] = np.diag(shared.sum(axis=0))
        for v, u in itertools.combinations_with_replacement(self.phi, 2):
            F[self.w[v], self.w[u]] = self._weights_block(v, u, root, per_case[u])
        return F

    def _weights_block(self, v: str, u: str, root: Logits, u_per_case: np.ndarray) -> np.ndarray:
        first, second = (self.problem._units.segments[view] for view in (v, u))
        phi_v, phi_u = self.phi[v], self.phi[u]
        if first.single and second.single:  # then thresholds can be summed before the product
            weight = np.einsum("ik,ik->i", root[v], u_per_case[first.owner])
            if v == u:
                scaled = phi_v * np.sqrt(weight)[:, None]
                return scaled.T @ scaled
            rows = np.flatnonzero(weight)
            partners = np.searchsorted(second.owner, first.owner[rows])
            return (phi_v[rows].T * weight[rows]) @ phi_u[partners]
        _, left, right = np.intersect1d(first.owners, second.owners, True, return_indices=True)
        block = np.zeros((phi_v.shape[1], phi_u.shape[1]))
        for k in range(root[v].shape[1]):
            sums = _summing(first, root[v][:, k])[left] @ phi_v
            block += sums.T @ (sums if v == u else _summing(second, root[u][:, k])[right] @ phi_u)
        return block


def _summing(segments: Segments, weight: np.ndarray) -> csr_array:
    """The matrix that takes each case's weighted sum of its findings."""
    n = len(weight)
    structure = weight, np.arange(n), np.append(segments.starts, n)
    return csr_array(structure, shape=(len(segments.starts), n))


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
