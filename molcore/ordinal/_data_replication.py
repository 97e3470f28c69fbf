"""Data replication (Cardoso and Pinto da Costa, 2007): all thresholds in one binary SVM."""

from typing import Any

import numpy as np

from molcore._errors import MolError
from molcore._kernels import GramFactor, Kernel, distinct_rows
from molcore._storage import stored
from molcore.ordinal._base import Margins, ThresholdClassifier, ThresholdSolver, merge_examples
from molcore.ordinal._replica_svm import solve_replica_svm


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
