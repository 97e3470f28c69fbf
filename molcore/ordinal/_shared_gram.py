"""Frank and Hall over an SVC, without the work that its many refits would repeat."""

from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.svm import SVC

from molcore._kernels import KINDS, Expansion, Kernel, distinct_rows
from molcore.ordinal._base import Margins, merge_examples

MOST_ROWS = 8_000
NEAR = 2.0
"""An example whose signed margin was below this in the last solution may be a support vector."""


class SharedGramSolver:
    """Gives the solutions of plain refits, to the SVC's tolerance.

    Equal rows are merged (also for gamma="scale"), and all thresholds and refits share one Gram
    matrix. A threshold's last solution is kept while it still meets the optimality conditions.
    Otherwise only the examples near its margin are solved, and any other that then violates the
    margin is added.
    """

    @staticmethod
    def suits(estimator: Any, X: np.ndarray) -> bool:
        return (
            type(estimator) is SVC
            and estimator.kernel in KINDS
            and estimator.class_weight is None
            and not hasattr(estimator, "predict_proba")
            and len(X) <= MOST_ROWS
        )

    def __init__(self, svc: SVC, X: np.ndarray) -> None:
        self._rows, self._inverse = distinct_rows(X)
        self._kernel = Kernel.for_rows(self._rows, svc.kernel, svc.gamma, svc.degree, svc.coef0)
        self._gram = self._kernel.gram(self._rows)
        # libsvm draws nothing here, and seeding a new generator for each fit is slow.
        self._svc = clone(svc).set_params(kernel="precomputed", random_state=None)
        self._last: dict[int, _Solution] = {}

    def __call__(
        self, above: np.ndarray, weight: np.ndarray, thresholds: np.ndarray
    ) -> tuple[Margins, np.ndarray]:
        for k in thresholds:
            merged = merge_examples(self._inverse, len(self._rows), above[:, k], weight[:, k])
            self._last[k] = self._solve(merged, self._last.get(k))
        solutions = [self._last[k] for k in thresholds]
        coef = np.column_stack([s.alpha[1] - s.alpha[0] for s in solutions])
        support = coef.any(axis=1)
        intercept = np.array([s.intercept for s in solutions])
        on_rows = np.column_stack([s.margin for s in solutions])[self._inverse]
        return Expansion(self._kernel, self._rows[support], coef[support], intercept), on_rows

    def _solve(self, weight: np.ndarray, last: "_Solution | None") -> "_Solution":
        active = examples = weight > 0
        if last is not None:
            changed = weight != last.weight
            if not (changed & ((last.alpha > 0) | last.within(1 - self._svc.tol))).any():
                return last
            near = examples & last.within(NEAR)
            if near.any(axis=1).all():
                active = near
        while True:
            solution = self._fit(weight, active)
            if not (examples & ~active & solution.within(1 - self._svc.tol)).any():
                return solution
            active = active | (examples & solution.within(NEAR))

    def _fit(self, weight: np.ndarray, active: np.ndarray) -> "_Solution":
        side, rows = np.nonzero(active)
        with config_context(assume_finite=True, skip_parameter_validation=bool(self._last)):
            gram = self._gram[rows].take(rows, axis=1)
            svc = self._svc.fit(gram, side, sample_weight=weight[active])
        support, coef = rows[svc.support_], svc.dual_coef_[0]
        alpha = np.zeros_like(weight)
        alpha[side[svc.support_], support] = np.abs(coef)
        intercept = float(svc.intercept_[0])
        return _Solution(weight, alpha, intercept, coef @ self._gram[support] + intercept)


class _Solution:
    """`weight` and the dual variables `alpha` have shape (2, n_rows): below, then above."""

    def __init__(
        self, weight: np.ndarray, alpha: np.ndarray, intercept: float, margin: np.ndarray
    ) -> None:
        self.weight, self.alpha, self.intercept, self.margin = weight, alpha, intercept, margin

    def within(self, distance: float) -> np.ndarray:
        return np.stack([-self.margin, self.margin]) < distance
