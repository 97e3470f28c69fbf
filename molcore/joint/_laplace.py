"""Fits z_ik = w . phi(x_i) - theta_k by Fisher scoring, under a Gaussian prior that adapts.

The parameters are one vector `x`: each view's w followed by its theta, view after view. The prior
follows the data by MacKay's updates, and the Laplace approximation gives the evidence.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.linalg import cho_solve, cholesky
from scipy.linalg.lapack import dtrtri
from scipy.sparse import csr_array

from molcore._data.findings import Segments
from molcore._kernels import Basis, Nystroem, Polynomial
from molcore._storage import stored
from molcore.joint._loss import JointLoss
from molcore.joint._pooling import Logits
from molcore.joint._problem import Problem

MAX_STEPS = 40
FINE = 0.02
"""The tolerance of a final fit, in nats of evidence."""
PRIOR_SPREAD = 4.0
"""The variance of a view's score that is expected before any data, with one datum's weight."""
THETA_SPREAD = 25.0
"""The same for the thresholds."""
RELEVANCE = 3.0
"""A sparse polynomial keeps a term whose squared z-score exceeds this."""
WIDENING = 2.5
"""The factor by which `widened` raises the prior variance of the weights at each try."""
MOST_WIDENINGS = 5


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
        """The state before fitting: features standardised on X, and weights of zero."""
        raw = basis(X)
        mean = raw.mean(axis=0) if len(X) else np.zeros(raw.shape[1])
        norm = math.sqrt(((raw - mean) ** 2).sum() / max(len(X), 1))
        return cls(
            basis,
            mean,
            norm=norm if norm > 1e-9 else 1.0,
            w=np.zeros(len(mean)),
            theta=theta,
            alpha=np.full(len(mean), 0.1),
        )

    def phi(self, X: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray((self.basis(X) - self.mean) / self.norm)

    def logits(self, X: np.ndarray) -> np.ndarray:
        w = self.w / self.norm
        if isinstance(self.basis, Nystroem):  # whitening the weights spares whitening each row
            score = self.basis.expansion(w)(X)
        else:
            score = self.basis(X) @ w
        return (score - self.mean @ w)[:, None] - self.theta

    def choice_cost(self) -> float:
        """Minus the log prior of having kept just these terms."""
        cost = math.log(math.comb(len(self.w) + self.pruned, self.pruned))
        return cost + len(self.w) / 2 if self.sparse else cost


States = dict[str, ViewState]


@dataclass(frozen=True)
class Posterior:
    """A fit. `precision` is the upper triangle of the Laplace approximation's precision matrix."""

    states: States
    evidence: float
    precision: np.ndarray
    losses: list[float] = field(default_factory=list)
    converged: bool = True


def fit_posterior(
    problem: Problem,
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
    system = LinearSystem.of(problem, states)
    x = _as_vector(states)
    at = system.evaluate(x)
    losses = []
    last_evidence = -np.inf
    for step in range(MAX_STEPS + 1):
        alpha = _prior_precisions(states)
        precision = system.fisher(at) + np.diag(alpha)
        root = _cholesky(precision)
        slope = system.gradient(at) + alpha * x
        direction = -cho_solve((root, False), slope, check_finite=False)
        evidence = (
            np.log(alpha).sum() / 2
            - np.log(root.diagonal()).sum()
            - at.loss
            - alpha @ x**2 / 2
            - sum(state.choice_cost() for state in states.values())
        )
        losses.append(at.loss)

        expected_gain = -slope @ direction / 2
        change = abs(evidence - last_evidence)
        last_evidence = evidence
        converged = expected_gain < tolerance and (change < tolerance or not adapt)
        is_hopeless = evidence + 10 * (change + expected_gain) < rival
        if converged or is_hopeless or step == MAX_STEPS:
            break

        prior = _Prior(centre=np.zeros_like(x), precision=np.diag(alpha))
        x, at = _line_search(system, prior, x, at, direction, slope)
        states = _with_vector(states, system, x)
        if adapt:
            variance = (dtrtri(root)[0] ** 2).sum(axis=1)
            states = _adapted(states, system, gamma=np.clip(1 - alpha * variance, 1e-12, 1.0))
            if len(_as_vector(states)) < len(x):  # terms were pruned
                system = LinearSystem.of(problem, states)
                x = _as_vector(states)
                at = system.evaluate(x)
    return Posterior(states, float(evidence), precision, losses, bool(converged))


def widened(problem: Problem, posterior: Posterior) -> Posterior:
    """The fit under a wider prior, as long as that raises the evidence.

    MacKay's rule takes the Fisher information as fixed. It falls as the weights grow, and steeply
    where few cases are all but separable, so there the rule stops short of the best prior.
    """
    for _ in range(MOST_WIDENINGS):
        states = {
            view: state if state.sparse else replace(state, alpha=state.alpha / WIDENING)
            for view, state in posterior.states.items()
        }
        wider = fit_posterior(
            problem, states, adapt=False, tolerance=FINE, rival=posterior.evidence
        )
        if wider.evidence <= posterior.evidence + FINE:
            break
        posterior = replace(wider, losses=posterior.losses + wider.losses)
    return posterior


def absorb(posterior: Posterior, problem: Problem) -> Posterior:
    """The posterior after more cases, with the present one as their prior.

    Once the parameters are nearly right one step suffices, so a large table is read only once.
    """
    system = LinearSystem.of(problem, posterior.states)
    prior = _Prior(centre=_as_vector(posterior.states), precision=symmetric(posterior.precision))
    at = system.evaluate(prior.centre)
    precision = prior.precision + system.fisher(at)
    slope = system.gradient(at)
    direction = -cho_solve((_cholesky(precision), False), slope, check_finite=False)
    x, _ = _line_search(system, prior, prior.centre, at, direction, slope)
    return replace(posterior, states=_with_vector(posterior.states, system, x), precision=precision)


def symmetric(upper: np.ndarray) -> np.ndarray:
    """The symmetric matrix that has this upper triangle."""
    return np.triu(upper) + np.triu(upper, 1).T


class LinearSystem:
    """The loss, its gradient and its Fisher information as functions of the parameters `x`.

    Attributes
    ----------
    phi : each view's features.
    w, theta : where each view's weights and thresholds lie in `x`.
    size : the length of `x`.
    """

    def __init__(self, problem: Problem, phi: dict[str, np.ndarray]) -> None:
        self.problem = problem
        self.phi = phi
        self.w: dict[str, slice] = {}
        self.theta: dict[str, slice] = {}
        self.size = 0
        for view, features in phi.items():
            middle = self.size + features.shape[1]
            self.w[view] = slice(self.size, middle)
            self.size = middle + problem.n_thresholds
            self.theta[view] = slice(middle, self.size)

    @classmethod
    def of(cls, problem: Problem, states: States) -> LinearSystem:
        phi = {view: state.phi(problem.features[view]) for view, state in states.items()}
        return cls(problem, phi)

    def logits(self, x: np.ndarray) -> Logits:
        return {
            view: (phi @ x[self.w[view]])[:, None] - x[self.theta[view]]
            for view, phi in self.phi.items()
        }

    def evaluate(self, x: np.ndarray) -> JointLoss:
        return self.problem.evaluate(self.logits(x))

    def gradient(self, at: JointLoss) -> np.ndarray:
        parts = []
        for view, phi in self.phi.items():
            parts.append(at.gradient[view].sum(axis=1) @ phi)
            parts.append(-at.gradient[view].sum(axis=0))
        return np.concatenate(parts)

    def fisher(self, at: JointLoss) -> np.ndarray:
        """The upper triangle of the Fisher information. `v` and `u` are views."""
        segments = self.problem.units.segments
        root = at.fisher_root
        per_case = {}
        for view in self.phi:
            per_case[view] = np.zeros((len(self.problem), root[view].shape[1]))
            per_case[view][segments[view].owners] = segments[view].reduce(np.add, root[view])

        F = np.zeros((self.size, self.size))
        for v, u in itertools.product(self.phi, repeat=2):
            shared = root[v] * per_case[u][segments[v].owner]
            block = -(self.phi[v].T @ shared)
            F[self.w[v], self.theta[u]] = block
            F[self.theta[u], self.w[v]] = block.T
            F[self.theta[v], self.theta[u]] = np.diag(shared.sum(axis=0))
        for v, u in itertools.combinations_with_replacement(self.phi, 2):
            if segments[v].single and segments[u].single:
                block = self._weights_block_of_singles(v, u, root[v], per_case[u])
            else:
                block = self._weights_block(v, u, root)
            F[self.w[v], self.w[u]] = block
        return F

    def _weights_block_of_singles(
        self, v: str, u: str, root_v: np.ndarray, per_case_u: np.ndarray
    ) -> np.ndarray:
        """With one finding a case in both views, the thresholds are summed before the product."""
        owner = self.problem.units.owner
        weight = np.einsum("ik,ik->i", root_v, per_case_u[owner[v]])
        if v == u:
            scaled = self.phi[v] * np.sqrt(weight)[:, None]
            return scaled.T @ scaled
        rows = np.flatnonzero(weight)
        partners = np.searchsorted(owner[u], owner[v][rows])
        return (self.phi[v][rows].T * weight[rows]) @ self.phi[u][partners]

    def _weights_block(self, v: str, u: str, root: Logits) -> np.ndarray:
        """The information between two views' weights, over the cases that have both."""
        segments = self.problem.units.segments
        _, cases_v, cases_u = np.intersect1d(
            segments[v].owners, segments[u].owners, assume_unique=True, return_indices=True
        )
        block = np.zeros((self.phi[v].shape[1], self.phi[u].shape[1]))
        for k in range(root[v].shape[1]):
            sums_v = _summing(segments[v], root[v][:, k])[cases_v] @ self.phi[v]
            if v == u:
                sums_u = sums_v
            else:
                sums_u = _summing(segments[u], root[u][:, k])[cases_u] @ self.phi[u]
            block += sums_v.T @ sums_u
        return block


def _summing(segments: Segments, weight: np.ndarray) -> csr_array:
    """The matrix that takes each case's weighted sum of its findings."""
    n_findings = len(weight)
    row_starts = np.append(segments.starts, n_findings)
    shape = (len(segments.starts), n_findings)
    return csr_array((weight, np.arange(n_findings), row_starts), shape=shape)


@dataclass(frozen=True)
class _Prior:
    centre: np.ndarray
    precision: np.ndarray

    def penalty(self, x: np.ndarray) -> float:
        return (x - self.centre) @ self.precision @ (x - self.centre) / 2


def _line_search(
    system: LinearSystem,
    prior: _Prior,
    x: np.ndarray,
    at: JointLoss,
    direction: np.ndarray,
    slope: np.ndarray,
) -> tuple[np.ndarray, JointLoss]:
    """The first of ever shorter steps that gains enough, by Armijo's rule; or else no step."""
    start = at.loss + prior.penalty(x)
    for length in 0.4 ** np.arange(16):
        point = x + length * direction
        at_point = system.evaluate(point)
        if at_point.loss + prior.penalty(point) <= start + 0.1 * length * (slope @ direction):
            return point, at_point
    return x, at


def _cholesky(upper: np.ndarray) -> np.ndarray:
    """The slight loading of the diagonal outweighs rounding in the Fisher matrix."""
    return cholesky(upper + np.diag(1e-11 * upper.diagonal()), check_finite=False)


def _as_vector(states: States) -> np.ndarray:
    return np.concatenate([np.append(state.w, state.theta) for state in states.values()])


def _with_vector(states: States, system: LinearSystem, x: np.ndarray) -> States:
    return {
        view: replace(state, w=x[system.w[view]], theta=x[system.theta[view]])
        for view, state in states.items()
    }


def _prior_precisions(states: States) -> np.ndarray:
    """For each parameter in `x`."""
    parts = []
    for state in states.values():
        parts += [state.alpha, np.full(len(state.theta), state.theta_alpha)]
    return np.concatenate(parts)


def _adapted(states: States, system: LinearSystem, gamma: np.ndarray) -> States:
    """MacKay's update. `gamma` says how far the data determine each parameter, from 0 to 1."""
    adapted = {}
    for view, state in states.items():
        determined_thresholds = gamma[system.theta[view]].sum()
        theta_alpha = (determined_thresholds + 1) / (state.theta @ state.theta + THETA_SPREAD)
        state = replace(state, theta_alpha=min(theta_alpha, 1 / THETA_SPREAD))

        determined = gamma[system.w[view]]
        if state.sparse:
            adapted[view] = _pruned(state, determined)
        else:
            alpha = (determined.sum() + 1) / (state.w @ state.w + PRIOR_SPREAD)
            adapted[view] = replace(state, alpha=np.full(len(determined), alpha))
    return adapted


def _pruned(state: ViewState, determined: np.ndarray) -> ViewState:
    """The sparse polynomial with a new precision for each term, less the terms that are dying."""
    assert isinstance(state.basis, Polynomial)
    alpha = np.minimum(RELEVANCE * determined / np.maximum(state.w**2, 1e-30), 30 * state.alpha)
    kept = (determined > 0.03) | (alpha < state.alpha)
    kept[determined.argmax()] = True
    return replace(
        state,
        basis=state.basis.only(kept),
        mean=state.mean[kept],
        w=state.w[kept],
        alpha=np.minimum(alpha[kept], 1e8),
        pruned=state.pruned + int((~kept).sum()),
    )
