"""Fits z_ik = x_i . (w + OWN v_k) + b_k under a ridge penalty, without forming any dense square.

Each step of Fisher scoring is solved by conjugate gradients, which need only products with the
design. The parameters are one matrix. View after view, it has a row per term and then one for b.
Its first column is w, and the others are the v_k.

`fisher_scoring` knows the cases only through `Sums`, so they may lie in partitions (_passes.py).
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from molcore.joint._problem import JointProblem, Logits

OWN = 0.7
"""How freely a threshold's weights may differ from those that all thresholds share."""
INNER_STEPS = 15


def per_threshold(parameters: np.ndarray, own: float = OWN) -> np.ndarray:
    """Each threshold's weights and offset, shape (n_rows, K-1)."""
    return parameters[:, :1] + own * parameters[:, 1:]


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
    sums_at: Callable[[np.ndarray], Sums],
    penalties: np.ndarray,
    x: np.ndarray,
    tolerance: float,
    most_steps: int,
) -> np.ndarray:
    """From the parameters `x` on, until a step gains less than `tolerance` of the objective."""

    def objective(point: np.ndarray, sums: Sums) -> float:
        return sums.loss + float(np.vdot(penalties * point, point)) / 2

    value = objective(x, at := sums_at(x))
    for _ in range(most_steps):
        slope = at.gradient + penalties * x
        direction = solve(at, penalties, -slope, 0.15)
        for length in (0.5**halvings for halvings in range(10)):
            trial = sums_at(point := x + length * direction)
            gain = value - objective(point, trial)
            if gain > -0.1 * length * np.vdot(slope, direction):
                break
        if not gain > 0:
            break
        x, at, value = point, trial, value - gain
        if gain < tolerance * value:
            break
    return x


class Ridge:
    """A problem whose features are a `Design` per view, and a penalty for each parameter."""

    def __init__(self, problem: JointProblem, penalties: np.ndarray) -> None:
        self.problem, self._penalties = problem, penalties.astype(np.float32)

    @cached_property
    def rows(self) -> dict[str, slice]:
        """Each view's rows of the parameters."""
        ends = np.cumsum([X.width + 1 for X in self.problem.features.values()]).tolist()
        return dict(zip(self.problem.features, map(slice, [0, *ends], ends), strict=False))

    def starting_point(self) -> np.ndarray:
        start = np.zeros_like(self._penalties)
        start[[rows.stop - 1 for rows in self.rows.values()], 1:] = (
            self.problem.initial_logits() / OWN
        )
        return start

    def logits(self, parameters: np.ndarray) -> Logits:
        weights = per_threshold(parameters)
        return {v: X.times(weights[self.rows[v]]) for v, X in self.problem.features.items()}

    def at(self, parameters: np.ndarray) -> SumsInMemory:
        return SumsInMemory(self, parameters)

    def fit(self, x: np.ndarray, tolerance: float = 3e-4, most_steps: int = 12) -> np.ndarray:
        return fisher_scoring(self.at, self._penalties, x, tolerance, most_steps)

    def determined(self, parameters: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Random numbers whose sum over many parameters is close to how many of them the data fix.

        With F the Fisher information and H = F + penalties, that is a trace of H^-1 F. For b drawn
        with covariance F, it is the mean of b * H^-1 b.
        """
        at = self.at(parameters)
        b = at.fisher_draw(rng)
        return b * solve(at, self._penalties, b, 0.05)


class SumsInMemory:
    """The `Sums` over the cases of one `Ridge`."""

    def __init__(self, ridge: Ridge, parameters: np.ndarray) -> None:
        self._ridge, self._designs = ridge, ridge.problem.features
        self._at = ridge.problem.evaluate(ridge.logits(parameters))
        self.loss = self._at.loss

    @cached_property
    def gradient(self) -> np.ndarray:
        return self._pulled_back(self._at.gradient)

    @cached_property
    def curvature(self) -> np.ndarray:
        own = self._at.curvature
        return np.vstack([X.squared.transposed_times(own[v]) for v, X in self._designs.items()])

    def fisher_times(self, change: np.ndarray) -> np.ndarray:
        return self._pulled_back(self._at.fisher_times(self._ridge.logits(change)))

    def fisher_draw(self, rng: np.random.Generator) -> np.ndarray:
        return self._pulled_back(self._at.fisher_draw(rng))

    def _pulled_back(self, per_logit: Logits) -> np.ndarray:
        """From derivatives in the logits to those in the parameters."""
        own = np.vstack([X.transposed_times(per_logit[v]) for v, X in self._designs.items()])
        return np.column_stack([_row_sums(own), OWN * own])


def solve(at: Sums, penalties: np.ndarray, target: np.ndarray, tolerance: float) -> np.ndarray:
    """H^-1 target. Each term's own small block of H, solved exactly, is the preconditioner."""
    h = at.curvature
    own = OWN**2 * h + penalties[:, 1:]
    coupling, shared = OWN * h / own, penalties[:, 0] + _row_sums(h * penalties[:, 1:] / own)

    def times(flat: np.ndarray) -> np.ndarray:
        x = flat.reshape(target.shape)
        return (at.fisher_times(x) + penalties * x).ravel()

    def roughly_solve(flat: np.ndarray) -> np.ndarray:
        r = flat.reshape(target.shape)
        w = (r[:, 0] - _row_sums(coupling * r[:, 1:])) / shared
        return np.column_stack([w, r[:, 1:] / own - coupling * w[:, None]]).ravel()

    H, M = (LinearOperator((target.size,) * 2, f, dtype=np.float32) for f in (times, roughly_solve))
    solution = cg(H, target.ravel(), rtol=tolerance, maxiter=INNER_STEPS, M=M)[0]
    return np.reshape(solution, target.shape)


def _row_sums(matrix: np.ndarray) -> np.ndarray:
    """Several times quicker than `sum(axis=1)` on a narrow matrix."""
    return matrix @ np.ones(matrix.shape[1], matrix.dtype)
