"""What the ordinal classifiers share: a scale, and a margin for each threshold on it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from molcore._data.scale import Scale, in_order, resolve_scale, to_ranks
from molcore._sorted_classes import refuse_renumbered_grades, require_sorted
from molcore._storage import stored

Margins = Callable[[np.ndarray], np.ndarray]
"""From rows to an array of shape (n_rows, n_thresholds), in which positive means "above"."""

CERTAIN = 30.0
"""The margin of a threshold whose examples are all on one side."""


class OrdinalClassifier(ClassifierMixin, BaseEstimator, ABC):
    """The base of the ordinal classifiers. A subclass writes `_fit_margins`."""

    scale: Scale | None

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit on X of shape (n_samples, n_features) and grades y of shape (n_samples,)."""
        scale = self.scale
        dtype = getattr(y, "dtype", None)
        if scale is None and isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
            scale = list(dtype.categories)
        rows, grades = validate_data(self, X, y, dtype=np.float64)
        if scale is None:
            check_classification_targets(grades)
            if len(pd.unique(grades)) <= 2:  # two classes give the same model in either order
                scale = np.unique(grades)
        self.classes_ = resolve_scale(scale, grades)
        if grades.dtype.kind == "U":
            self.classes_ = self.classes_.astype(str)

        weight = _check_sample_weight(
            sample_weight, rows, dtype=np.float64, ensure_non_negative=True
        )
        refuse_renumbered_grades(self.classes_, grades)
        ranks = to_ranks(grades, self.classes_)
        used = weight > 0
        self.margins_ = self._fit_margins(rows[used], ranks[used], weight[used])
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The most probable grade of each row."""
        ranks = self._proba(X).argmax(axis=1)
        return self.classes_[ranks]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Shape (n_samples, n_grades), in the order of `classes_`, which must be sorted."""
        check_is_fitted(self)
        require_sorted(self.classes_)
        return self._proba(X)

    def _proba(self, X: ArrayLike) -> np.ndarray:
        """Reads each margin as the log odds of two adjacent grades.

        The most probable grade is then the number of thresholds passed.
        """
        steps = np.pad(self._ordered_margins(X), ((0, 0), (1, 0)))
        return softmax(np.cumsum(steps, axis=1), axis=1)

    def _ordered_margins(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return in_order(self.margins_(validate_data(self, X, dtype=np.float64, reset=False)))

    @abstractmethod
    def _fit_margins(self, X: np.ndarray, ranks: np.ndarray, weight: np.ndarray) -> Margins:
        """Learn from rows that all have weight."""


class ThresholdSolver(Protocol):
    """Fits one set of rows again and again, and keeps what does not depend on the labels."""

    def __call__(
        self, above: np.ndarray, weight: np.ndarray, thresholds: np.ndarray
    ) -> tuple[Margins, np.ndarray]:
        """The margins of the given thresholds, as a function and on the solver's own rows."""


class ThresholdClassifier(OrdinalClassifier):
    """Learns from binary examples with a weight per row and threshold, as MOL.CD needs."""

    @abstractmethod
    def threshold_solver(self, X: np.ndarray) -> ThresholdSolver:
        """What fits this classifier to the rows X, under whatever labels and weights."""

    @property
    def gives_log_odds(self) -> bool:
        """Whether its margins are log odds."""
        return False

    def _fit_margins(self, X: np.ndarray, ranks: np.ndarray, weight: np.ndarray) -> Margins:
        above, weight = threshold_examples(ranks, weight, len(self.classes_))
        margins, _ = solve_thresholds(self.threshold_solver(X), above, weight)
        return margins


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
    """For each row and threshold, whether the row is above it, and its weight."""
    above = ranks[:, None] > np.arange(n_grades - 1)
    return above, np.repeat(weight[:, None], n_grades - 1, axis=1)


def solve_thresholds(
    solver: ThresholdSolver, above: np.ndarray, weight: np.ndarray
) -> tuple[PaddedMargins, np.ndarray]:
    """Solve the thresholds that have examples on both sides; the others are constant."""
    some_above = (above & (weight > 0)).any(axis=0)
    some_below = (~above & (weight > 0)).any(axis=0)
    constants = np.where(some_above, CERTAIN, -CERTAIN)
    thresholds = np.flatnonzero(some_above & some_below)
    learned = None
    on_rows = np.tile(constants, (len(above), 1))
    if len(thresholds):
        learned, on_rows[:, thresholds] = solver(above, weight, thresholds)
    return PaddedMargins(constants, thresholds, learned), on_rows


def merge_examples(
    inverse: np.ndarray, n_distinct: int, above: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """One threshold's total weight below and above, shape (2, n_distinct), over equal rows."""
    cells = np.where(above, n_distinct + inverse, inverse)
    return np.bincount(cells, weight, minlength=2 * n_distinct).reshape(2, n_distinct)
