"""Data replication (Cardoso and Pinto da Costa, 2007): all thresholds in one binary SVM."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from molcore._data.scale import Scale
from molcore._kernels import GramFactor, Kernel, distinct_rows
from molcore._storage import stored
from molcore.errors import MolError
from molcore.ordinal._base import Margins, ThresholdClassifier, ThresholdSolver, merge_examples

MAX_STEPS = 80
GAP = 1e-3
"""The solver stops when the duality gap is this share of the objective."""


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
        scale: Scale | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.h = h
        self.s = s
        self.scale = scale

    def threshold_solver(self, X: np.ndarray) -> ThresholdSolver:
        if not (self.C > 0 and self.h > 0 and (self.s is None or self.s >= 1)):
            raise MolError("C and h must be positive, and s at least 1.")
        return _ReplicaSolver(self, X)


class _Solved(NamedTuple):
    """A problem's thresholds and merged examples, and its solution."""

    thresholds: np.ndarray
    examples: np.ndarray
    margins: Margins
    on_rows: np.ndarray

    def solves(self, thresholds: np.ndarray, examples: np.ndarray) -> bool:
        return np.array_equal(self.thresholds, thresholds) and np.array_equal(
            self.examples, examples
        )


class _ReplicaSolver:
    """Factors the Gram matrix once, and solves again only if the examples have changed."""

    def __init__(self, settings: DataReplication, X: np.ndarray) -> None:
        rows, self._inverse = distinct_rows(X)
        kernel = Kernel.for_rows(
            rows, settings.kernel, settings.gamma, settings.degree, settings.coef0
        )
        # An error e in the kernel moves a margin by about C e.
        self._factor = GramFactor(kernel, rows, tolerance=0.02 / settings.C)
        self._settings = settings
        self._last: _Solved | None = None

    def __call__(
        self, above: np.ndarray, weight: np.ndarray, thresholds: np.ndarray
    ) -> tuple[Margins, np.ndarray]:
        if self._settings.s is not None:
            distance = np.arange(above.shape[1]) + 0.5 - above.sum(axis=1, keepdims=True)
            weight = np.where(np.abs(distance) < self._settings.s, weight, 0.0)
        n_rows = len(self._factor.features)
        examples = np.stack(
            [merge_examples(self._inverse, n_rows, above[:, q], weight[:, q]) for q in thresholds]
        )
        if self._last is None or not self._last.solves(thresholds, examples):
            self._last = self._solve(thresholds, examples)
        return self._last.margins, self._last.on_rows

    def _solve(self, thresholds: np.ndarray, examples: np.ndarray) -> _Solved:
        """`examples` has a weight for each threshold, side and distinct row."""
        L = self._factor.features
        q, side, row = np.nonzero(examples)
        replicas = _Replicas(L, row=row, q=q, sign=2.0 * side - 1, n_offsets=len(thresholds))
        cost = self._settings.C * examples[q, side, row]
        w, offsets = _solve_svm(replicas, cost, self._settings.h)
        on_rows = (L @ w)[self._inverse, None] + offsets
        return _Solved(thresholds, examples, self._factor.expansion(w[:, None], offsets), on_rows)


class _Replicas:
    """The matrix A whose row j maps the parameters (w, one offset per q) to a signed margin.

    Replicas of one row share its features, so their terms are summed before the matrix product: a
    step costs the same for any number of grades.
    """

    def __init__(
        self, L: np.ndarray, *, row: np.ndarray, q: np.ndarray, sign: np.ndarray, n_offsets: int
    ) -> None:
        used, self._row = np.unique(row, return_inverse=True)
        self._L = L[used]
        self._q = q
        self._sign = sign
        self.n_weights = L.shape[1]
        self.n_offsets = n_offsets

    def times(self, x: np.ndarray) -> np.ndarray:
        w, offsets = x[: self.n_weights], x[self.n_weights :]
        return self._sign * ((self._L @ w)[self._row] + offsets[self._q])

    def transposed_times(self, values: np.ndarray) -> np.ndarray:
        signed = self._sign * values
        per_weight = np.bincount(self._row, signed) @ self._L
        per_offset = np.bincount(self._q, signed, minlength=self.n_offsets)
        return np.concatenate([per_weight, per_offset])

    def weighted_square(self, theta: np.ndarray) -> np.ndarray:
        """The upper triangle of A' diag(theta) A."""
        n_rows, n_weights = self._L.shape
        cells = self._row * self.n_offsets + self._q
        by_row_and_offset = np.bincount(cells, theta, minlength=n_rows * self.n_offsets)
        by_row_and_offset = by_row_and_offset.reshape(n_rows, self.n_offsets)
        scaled = self._L * np.sqrt(np.bincount(self._row, theta))[:, None]
        square = np.diag(np.concatenate([np.zeros(n_weights), by_row_and_offset.sum(axis=0)]))
        square[:n_weights, :n_weights] = scaled.T @ scaled
        square[:n_weights, n_weights:] = self._L.T @ by_row_and_offset
        return square


def _solve_svm(A: _Replicas, cost: np.ndarray, h: float) -> tuple[np.ndarray, np.ndarray]:
    """The weights w, and the offset b + h v[q] of each threshold, that

        minimise   |w|^2 / 2 + |v|^2 / 2 + sum_j cost_j xi_j
        such that  sign_j (L[row_j] . w + b + h v[q_j]) + xi_j - 1 = s_j,   s, xi >= 0,   v[0] = 0

    It is a primal-dual interior-point method, whose number of steps barely depends on C. `slack`
    holds s and xi, and `dual` their multipliers.
    """
    n_weights, n_offsets = A.n_weights, A.n_offsets
    to_v = (np.eye(n_offsets)[1:] - np.eye(n_offsets)[0]) / h
    penalty = np.eye(n_weights + n_offsets)
    penalty[n_weights:, n_weights:] = to_v.T @ to_v + 1e-10 * np.eye(n_offsets)

    x = np.zeros(n_weights + n_offsets)
    dual = np.stack([0.1 * cost, 0.9 * cost])
    slack = np.stack([np.full(len(cost), 9.0), np.full(len(cost), 10.0)])
    for _ in range(MAX_STEPS):
        residual = penalty @ x - A.transposed_times(dual[0])
        objective = x @ penalty @ x / 2 + cost @ slack[1]
        is_stationary = np.linalg.norm(residual) < 1e-3 * (1 + np.linalg.norm(x))
        if is_stationary and np.vdot(dual, slack) < GAP * objective:
            break
        try:
            step = _mehrotra_step(A, penalty, residual, dual, slack)
        except np.linalg.LinAlgError:  # rounding has caught up with the barrier
            break
        length = min(1.0, 0.99 * step.room(dual, slack))
        x = x + length * step.x
        dual = dual + length * step.dual
        slack = slack + length * step.slack
    return x[:n_weights], x[n_weights:]


class _Step(NamedTuple):
    """A change in each of the solver's variables."""

    x: np.ndarray
    dual: np.ndarray
    slack: np.ndarray

    def room(self, dual: np.ndarray, slack: np.ndarray) -> float:
        """The longest step from here that keeps every variable positive."""
        return 1 / max(-(self.dual / dual).min(), -(self.slack / slack).min(), 1e-12)


def _mehrotra_step(
    A: _Replicas, penalty: np.ndarray, residual: np.ndarray, dual: np.ndarray, slack: np.ndarray
) -> _Step:
    """A predictor step says how far the gap can close, and a corrector step aims there."""
    ratio = slack / dual
    theta = 1 / (ratio[0] + ratio[1])
    factor = cho_factor(penalty + A.weighted_square(theta), check_finite=False)

    def newton_step(pull: np.ndarray) -> _Step:
        shortfall = theta * (pull[0] - pull[1])
        in_x = cho_solve(factor, A.transposed_times(shortfall) - residual, check_finite=False)
        in_alpha = shortfall - theta * A.times(in_x)
        in_dual = np.stack([in_alpha, -in_alpha])
        return _Step(in_x, in_dual, pull - ratio * in_dual)

    predictor = newton_step(-slack)
    length = min(1.0, predictor.room(dual, slack))
    gap = np.vdot(dual, slack)
    predicted_gap = np.vdot(dual + length * predictor.dual, slack + length * predictor.slack)
    target = (predicted_gap / gap) ** 3 * gap / dual.size
    return newton_step((target - predictor.dual * predictor.slack) / dual - slack)
