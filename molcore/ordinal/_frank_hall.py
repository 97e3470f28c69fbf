"""Frank and Hall (2001): one binary classifier for each threshold."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.svm import SVC

from molcore._data.scale import Scale, grade_probabilities
from molcore._kernels import KINDS, Expansion, Kernel, distinct_rows
from molcore._storage import stored
from molcore.ordinal._base import Margins, ThresholdClassifier, ThresholdSolver, merge_examples
from molcore.ordinal._classifiers import binary_margin, fit_weighted

MARGIN_TO_LOG_ODDS = 2.0
"""Puts the edge of an SVM's margin at a probability of 0.88."""
MOST_ROWS = 8_000
"""Of a Gram matrix that is kept for all refits."""
NEAR = 2.0
"""An example whose signed margin was below this in the last solution may be a support vector."""


@stored("frank-hall")
class FrankHall(ThresholdClassifier):
    """An ordinal classifier made of K-1 binary ones, each asking "is the grade above k?".

    Parameters
    ----------
    estimator : binary classifier, default=SVC()
        Without `predict_proba`, its decision values are squashed into rough probabilities.
    scale : sequence, optional
        The grades from least to most severe. Text grades need it.

    Examples
    --------
    >>> X, y = [[0], [1], [4], [5], [8], [9]], ["low", "low", "mid", "mid", "high", "high"]
    >>> FrankHall(SVC(C=100), scale=["low", "mid", "high"]).fit(X, y).predict([[4.5]]).tolist()
    ['mid']
    """

    def __init__(
        self, estimator: BaseEstimator | None = None, *, scale: Scale | None = None
    ) -> None:
        self.estimator = estimator
        self.scale = scale

    def _proba(self, X: ArrayLike) -> np.ndarray:
        """The differences of P(grade > k), once put in order."""
        slope = 1.0 if self.gives_log_odds else MARGIN_TO_LOG_ODDS
        return grade_probabilities(expit(slope * self._ordered_margins(X)))

    @property
    def gives_log_odds(self) -> bool:
        return hasattr(self.estimator, "predict_proba")

    def threshold_solver(self, X: np.ndarray) -> ThresholdSolver:
        estimator = SVC() if self.estimator is None else self.estimator
        if SharedGramSolver.suits(estimator, X):
            return SharedGramSolver(estimator, X)
        return _Refits(estimator, X)


@stored("binary-margins")
@dataclass(frozen=True)
class _BinaryMargins:
    """A fitted binary classifier for each threshold."""

    estimators: list[BaseEstimator]

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return np.column_stack([binary_margin(estimator, X) for estimator in self.estimators])


class _ThresholdFit(NamedTuple):
    """One threshold's classifier, the weights that it had (negative below), and its margins."""

    estimator: BaseEstimator
    signed_weight: np.ndarray
    on_rows: np.ndarray


class _Refits:
    """The solver for any binary classifier. It refits only thresholds whose examples changed."""

    def __init__(self, estimator: BaseEstimator, X: np.ndarray) -> None:
        self._estimator = estimator
        self._X = X
        self._last: dict[int, _ThresholdFit] = {}

    def __call__(
        self, above: np.ndarray, weight: np.ndarray, thresholds: np.ndarray
    ) -> tuple[Margins, np.ndarray]:
        for k in thresholds:
            signed = np.where(above[:, k], weight[:, k], -weight[:, k])
            if k in self._last and np.array_equal(signed, self._last[k].signed_weight):
                continue
            fitted = fit_weighted(self._estimator, self._X, above[:, k].astype(int), weight[:, k])
            self._last[k] = _ThresholdFit(fitted, signed, binary_margin(fitted, self._X))
        fits = [self._last[k] for k in thresholds]
        margins = _BinaryMargins([fit.estimator for fit in fits])
        return margins, np.column_stack([fit.on_rows for fit in fits])


class SharedGramSolver:
    """The solver for an SVC. It gives the solutions of plain refits, to the SVC's tolerance.

    Equal rows are merged (also for gamma="scale"), and all thresholds and refits share one Gram
    matrix. A threshold's last solution is kept while it still meets the optimality conditions.
    Otherwise only the examples near its margin are solved, and any other that then violates the
    margin is added.
    """

    @staticmethod
    def suits(estimator: BaseEstimator, X: np.ndarray) -> bool:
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
        coef = np.column_stack([each.alpha[1] - each.alpha[0] for each in solutions])
        support = coef.any(axis=1)
        intercept = np.array([each.intercept for each in solutions])
        on_rows = np.column_stack([each.margin for each in solutions])[self._inverse]
        return Expansion(self._kernel, self._rows[support], coef[support], intercept), on_rows

    def _solve(self, weight: np.ndarray, last: _Solution | None) -> _Solution:
        """One threshold's solution, starting from the examples that mattered in the `last`."""
        violation = 1 - self._svc.tol
        examples = weight > 0
        active = examples
        if last is not None:
            mattered = (last.alpha > 0) | last.within(violation)
            if not (mattered & (weight != last.weight)).any():
                return last
            near = examples & last.within(NEAR)
            if near.any(axis=1).all():  # on both sides
                active = near
        while True:
            solution = self._fit(weight, active)
            if not (examples & ~active & solution.within(violation)).any():
                return solution
            active = active | (examples & solution.within(NEAR))

    def _fit(self, weight: np.ndarray, active: np.ndarray) -> _Solution:
        side, rows = np.nonzero(active)
        with config_context(assume_finite=True, skip_parameter_validation=bool(self._last)):
            gram = self._gram[rows].take(rows, axis=1)
            svc = self._svc.fit(gram, side, sample_weight=weight[active])
        support = rows[svc.support_]
        coef = svc.dual_coef_[0]
        alpha = np.zeros_like(weight)
        alpha[side[svc.support_], support] = np.abs(coef)
        intercept = float(svc.intercept_[0])
        return _Solution(weight, alpha, intercept, margin=coef @ self._gram[support] + intercept)


class _Solution(NamedTuple):
    """`weight` and the dual variables `alpha` have shape (2, n_rows): below, then above."""

    weight: np.ndarray
    alpha: np.ndarray
    intercept: float
    margin: np.ndarray

    def within(self, distance: float) -> np.ndarray:
        """Which examples have a signed margin of less than this."""
        return np.stack([-self.margin, self.margin]) < distance
