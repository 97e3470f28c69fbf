"""What the ordinal classifiers share: a scale, and a margin for each threshold on it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from molcore._data.scale import in_order, resolve_scale, to_ranks
from molcore._sorted_classes import in_callers_order, refuse_renumbered_grades
from molcore._storage import stored

Margins = Callable[[np.ndarray], np.ndarray]
"""Rows -> shape (n, thresholds); positive means "above the threshold"."""

CERTAIN = 30.0
"""The margin of a threshold whose examples are all on one side."""


class OrdinalClassifier(ClassifierMixin, BaseEstimator, ABC):
    scale: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on X of shape (n_samples, n_features) and grades y of shape (n_samples,)."""
        refuse_renumbered_grades(self.scale)
        ordered = getattr(getattr(y, "dtype", None), "ordered", False)
        scale = list(y.dtype.categories) if ordered and self.scale is None else self.scale
        X, y = validate_data(self, X, y, dtype=np.float64)
        if scale is None:
            check_classification_targets(y)
            if len(pd.unique(y)) <= 2:  # two classes give the same model in either order
                scale = np.unique(y)
        self.classes_ = resolve_scale(scale, y)
        if y.dtype.kind == "U":
            self.classes_ = self.classes_.astype(str)
        weight = _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
        used = weight > 0
        self.margins_ = self._fit_margins(X[used], to_ranks(y, self.classes_)[used], weight[used])
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The most probable grade of each row."""
        ranks = self._proba(X).argmax(axis=1)
        return self.classes_[ranks]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Shape (n_samples, n_grades), in the order of `classes_`."""
        return in_callers_order(self._proba(X), self.classes_)

    def _proba(self, X: Any) -> np.ndarray:
        """Each margin is read as the log odds of two adjacent grades, so the most probable grade
        is the number of thresholds passed."""
        margins = self._ordered_margins(X)
        return softmax(np.cumsum(np.pad(margins, ((0, 0), (1, 0))), axis=1), axis=1)

    def _ordered_margins(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return in_order(self.margins_(validate_data(self, X, dtype=np.float64, reset=False)))

    @abstractmethod
    def _fit_margins(self, X: np.ndarray, ranks: np.ndarray, weight: np.ndarray) -> Margins: ...


class ThresholdSolver(Protocol):
    """Fits one set of rows again and again, and keeps what does not depend on the labels."""

    def __call__(
        self, above: np.ndarray, weight: np.ndarray, thresholds: np.ndarray
    ) -> tuple[Margins, np.ndarray]:
        """The margins of the given thresholds, as a function and on the solver's own rows."""


class ThresholdClassifier(OrdinalClassifier):
    """Learns from binary examples with a weight per row and threshold, as MOL.CD needs."""

    @abstractmethod
    def _solver(self, X: np.ndarray) -> ThresholdSolver: ...

    def _gives_log_odds(self) -> bool:
        return False

    def _fit_margins(self, X: np.ndarray, ranks: np.ndarray, weight: np.ndarray) -> Margins:
        examples = threshold_examples(ranks, weight, len(self.classes_))
        return solve_thresholds(self._solver(X), *examples)[0]


@stored("padded-margins")
@dataclass(frozen=True)
class PaddedMargins:
    """Learned margins at `thresholds`, and constant ones elsewhere."""

    constants: np.ndarray
    thresholds: np.ndarray
    learned: Margins | None

    def __call__(self, X: np.ndarray) -> np.ndarray:
        margins = np.tile(self.constants, (len(X), 1))
        if self.learned is not None:
            margins[:, self.thresholds] = self.learned(X)
        return margins


def threshold_examples(
    ranks: np.ndarray, weight: np.ndarray, n_grades: int
) -> tuple[np.ndarray, np.ndarray]:
    above = ranks[:, None] > np.arange(n_grades - 1)
    return above, np.repeat(weight[:, None], n_grades - 1, axis=1)


def solve_thresholds(
    solver: ThresholdSolver, above: np.ndarray, weight: np.ndarray
) -> tuple[PaddedMargins, np.ndarray]:
    """Solve the thresholds that have examples on both sides; the others are constant."""
    some_above, some_below = (((weight > 0) & side).any(axis=0) for side in (above, ~above))
    constants = np.where(some_above, CERTAIN, -CERTAIN)
    thresholds = np.flatnonzero(some_above & some_below)
    learned, on_rows = None, np.tile(constants, (len(above), 1))
    if len(thresholds):
        learned, on_rows[:, thresholds] = solver(above, weight, thresholds)
    return PaddedMargins(constants, thresholds, learned), on_rows


def merge_examples(
    inverse: np.ndarray, n_distinct: int, above: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """One threshold's total weight below and above, shape (2, n_distinct), over equal rows."""
    return np.bincount(inverse + n_distinct * above, weight, 2 * n_distinct).reshape(2, -1)
