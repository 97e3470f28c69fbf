"""Data replication (Cardoso and Pinto da Costa, 2007): all thresholds in one binary SVM."""

from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from molcore._errors import MolError
from molcore._kernels import GramFactor, Kernel, distinct_rows
from molcore._storage import stored
from molcore.ordinal._base import Margins, ThresholdClassifier, ThresholdSolver, merge_examples


@stored("data-replication")
class DataReplication(ThresholdClassifier):
    """An ordinal SVM whose thresholds share one projection.

    Each row x is replicated as (x, q) for every threshold q, and one SVM learns "is the grade
    above q?" with the kernel k(x, x') + h^2 [q = q' > 0].

    Parameters
    ----------
    C : float
        The cost of a replica on the wrong side of its margin.
    kernel, gamma, degree, coef0
        As in scikit-learn's SVC; the kernel is "rbf", "linear" or "poly".
    h : float
        The length of the extension. Larger values let the thresholds spread more freely.
    s : int, optional
        Keep only replicas within `s` grades of their threshold. By default all are kept; with
        few, the thresholds can cross.
    scale : sequence, optional
        The grades from least to most severe. Text grades need it.
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 1.0,
        h: float = 1.0,
        s: int | None = None,
        scale: Any = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.h = h
        self.s = s
        self.scale = scale

    def _solver(self, X: np.ndarray) -> ThresholdSolver:
        if not (self.C > 0 and self.h > 0 and (self.s is None or self.s >= 1)):
            raise MolError("C and h must be positive, and s at least 1.")
        return _ReplicaSolver(self, X)


class _ReplicaSolver:
    def __init__(self, settings: DataReplication, X: np.ndarray) -> None:
        rows, self._inverse = distinct_rows(X)
        kernel = Kernel.for_rows(
            rows, settings.kernel, settings.gamma, settings.degree, settings.coef0
        )
        # An error e in the kernel moves a margin by about C e.
        self._factor, self._settings = GramFactor(kernel, rows, 0.02 / settings.C), settings
        self._last: tuple[np.ndarray, np.ndarray, tuple[Margins, np.ndarray]] | None = None

    def __call__(
        self, above: np.ndarray, weight: np.ndarray, thresholds: np.ndarray
    ) -> tuple[Margins, np.ndarray]:
        L, settings = self._factor.features, self._settings
        if settings.s is not None:
            distance = np.arange(above.shape[1]) + 0.5 - above.sum(axis=1, keepdims=True)
            weight = weight * (np.abs(distance) < settings.s)
        merged = np.stack(
            [merge_examples(self._inverse, len(L), above[:, q], weight[:, q]) for q in thresholds]
        )
        last = self._last
        if last and np.array_equal(last[0], thresholds) and np.array_equal(last[1], merged):
            return last[2]
        q, side, row = np.nonzero(merged)
        cost = settings.C * merged[q, side, row]
        w, offsets = solve_replica_svm(L, row, q, 2.0 * side - 1, cost, len(thresholds), settings.h)
        on_rows = (L @ w)[self._inverse, None] + offsets
        self._last = thresholds, merged, (self._factor.expansion(w[:, None], offsets), on_rows)
        return self._last[2]


MAX_STEPS = 80
GAP = 1e-3
"""Stop when the duality gap is this share of the objective."""


class _Replicas:
    """The matrix A whose row j maps the parameters (w, one offset per q) to a signed margin."""

    def __init__(
        self, L: np.ndarray, row: np.ndarray, q: np.ndarray, sign: np.ndarray, n_offsets: int
    ) -> None:
        used, row = np.unique(row, return_inverse=True)
        self.L, self.row, self.q, self.sign = L[used], row, q, sign
        self.cell, self.shape = row * n_offsets + q, (len(used), n_offsets)

    def _table(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.cell, values, self.shape[0] * self.shape[1]).reshape(self.shape)

    def times(self, x: np.ndarray) -> np.ndarray:
        rank = self.L.shape[1]
        return self.sign * ((self.L @ x[:rank])[self.row] + x[rank:][self.q])

    def transposed_times(self, values: np.ndarray) -> np.ndarray:
        signed = self.sign * values
        per_offset = np.bincount(self.q, signed, self.shape[1])
        return np.concatenate([np.bincount(self.row, signed) @ self.L, per_offset])

    def weighted_square(self, theta: np.ndarray) -> np.ndarray:
        """The upper triangle of A' diag(theta) A."""
        table, rank = self._table(theta), self.L.shape[1]
        scaled = self.L * np.sqrt(np.bincount(self.row, theta))[:, None]
        square = np.diag(np.concatenate([np.zeros(rank), table.sum(axis=0)]))
        square[:rank, :rank] = scaled.T @ scaled
        square[:rank, rank:] = self.L.T @ table
        return square


def solve_replica_svm(
    L: np.ndarray,
    row: np.ndarray,
    q: np.ndarray,
    sign: np.ndarray,
    cost: np.ndarray,
    n_offsets: int,
    h: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The weights w, and the offset b + h v[q] of each threshold."""
    A, rank = _Replicas(L, row, q, sign, n_offsets), L.shape[1]
    to_v = (np.eye(n_offsets)[1:] - np.eye(n_offsets)[0]) / h
    penalty = np.eye(rank + n_offsets)
    penalty[rank:, rank:] = to_v.T @ to_v + 1e-10 * np.eye(n_offsets)

    x = np.zeros(rank + n_offsets)
    dual = np.stack([0.1 * cost, 0.9 * cost])  # the multipliers of s and of xi
    slack = np.stack([np.full(len(cost), 9.0), np.full(len(cost), 10.0)])
    for _ in range(MAX_STEPS):
        residual = penalty @ x - A.transposed_times(dual[0])
        objective, gap = x @ penalty @ x / 2 + cost @ slack[1], np.vdot(dual, slack)
        if gap < GAP * objective and np.linalg.norm(residual) < 1e-3 * (1 + np.linalg.norm(x)):
            break
        try:
            step, d_dual, d_slack = _mehrotra_step(A, penalty, residual, dual, slack)
        except np.linalg.LinAlgError:  # rounding has caught up with the barrier
            break
        length = min(1.0, 0.99 * _room(dual, slack, d_dual, d_slack))
        x, dual, slack = x + length * step, dual + length * d_dual, slack + length * d_slack
    return x[:rank], x[rank:]


def _mehrotra_step(
    A: _Replicas, penalty: np.ndarray, residual: np.ndarray, dual: np.ndarray, slack: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    ratio = slack / dual
    theta = 1 / (ratio[0] + ratio[1])
    factor = cho_factor(penalty + A.weighted_square(theta), check_finite=False)

    def direction(pull: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        shortfall = theta * (pull[0] - pull[1])
        step = cho_solve(factor, A.transposed_times(shortfall) - residual, check_finite=False)
        d_alpha = shortfall - theta * A.times(step)
        d_dual = np.stack([d_alpha, -d_alpha])
        return step, d_dual, pull - ratio * d_dual

    _, d_dual, d_slack = direction(-slack)
    length, gap = min(1.0, _room(dual, slack, d_dual, d_slack)), np.vdot(dual, slack)
    centring = (np.vdot(dual + length * d_dual, slack + length * d_slack) / gap) ** 3
    return direction((centring * gap / dual.size - d_dual * d_slack) / dual - slack)


def _room(dual: np.ndarray, slack: np.ndarray, d_dual: np.ndarray, d_slack: np.ndarray) -> float:
    """The longest step that keeps every variable positive."""
    return 1 / max(-(d_dual / dual).min(), -(d_slack / slack).min(), 1e-12)
