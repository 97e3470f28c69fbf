"""Fits one view's base classifier again and again, with other labels or weights each time."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.special import expit, logit
from sklearn.base import clone

from molcore._data.scale import in_order
from molcore.ordinal._base import (
    Margins,
    OrdinalClassifier,
    ThresholdClassifier,
    solve_thresholds,
    threshold_examples,
)
from molcore.ordinal._frank_hall import fit_weighted


class ViewGrader(Protocol):
    @property
    def gives_log_odds(self) -> bool: ...

    def __call__(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Ranks, and non-increasing margins of shape (n, K-1)."""


@dataclass(frozen=True)
class ThresholdGrader:
    """The rank is the number of thresholds passed."""

    margins: Margins
    gives_log_odds: bool

    def __call__(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        margins = in_order(self.margins(X))
        return (margins > 0).sum(axis=1), margins


@dataclass(frozen=True)
class ClassifierGrader:
    """Any classifier that was fitted on ranks; without one, the constant `rank`."""

    n_grades: int
    classifier: Any = None
    rank: int = 0

    @property
    def gives_log_odds(self) -> bool:
        return hasattr(self.classifier, "predict_proba")

    def __call__(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.classifier is None:
            ranks = np.full(len(X), self.rank)
        else:
            ranks = np.asarray(self.classifier.predict(X)).astype(np.int64).ravel()
        k = np.arange(self.n_grades - 1)
        if not self.gives_log_odds:
            return ranks, ranks[:, None] - k - 0.5
        above = self.classifier.predict_proba(X) @ (self.classifier.classes_[:, None] > k)
        return ranks, in_order(logit(np.clip(above, 1e-9, 1 - 1e-9)))


@dataclass(frozen=True)
class ViewFit:
    """A fitted grader, and what it makes of the view's training findings."""

    grader: ViewGrader
    ranks: np.ndarray
    margins: np.ndarray

    @property
    def severity(self) -> np.ndarray:
        """Orders findings of equal rank."""
        return expit(self.margins).sum(axis=1)


class Refitter:
    def __init__(self, base: Any, X: np.ndarray, n_grades: int, seed: int) -> None:
        self._base, self._X, self._n_grades = _prepared(base, seed), X, n_grades
        if isinstance(self._base, ThresholdClassifier):
            self._solver = self._base._solver(X)

    def fit(self, ranks: np.ndarray, weight: np.ndarray) -> ViewFit:
        """Fit on the findings that have weight; there must be one."""
        if isinstance(self._base, ThresholdClassifier):
            return self.fit_thresholds(*threshold_examples(ranks, weight, self._n_grades))
        seen = np.unique(ranks[weight > 0])
        if len(seen) == 1:
            grader = ClassifierGrader(self._n_grades, rank=int(seen[0]))
        else:
            fitted = fit_weighted(self._base, self._X, ranks, weight)
            grader = ClassifierGrader(self._n_grades, fitted)
        return ViewFit(grader, *grader(self._X))

    def fit_thresholds(self, above: np.ndarray, weight: np.ndarray) -> ViewFit:
        margins, on_rows = solve_thresholds(self._solver, above, weight)
        grader = ThresholdGrader(margins, self._base._gives_log_odds())
        return ViewFit(grader, (on_rows > 0).sum(axis=1), in_order(on_rows))


def _prepared(base: Any, seed: int) -> Any:
    """A seeded clone that learns ranks, whatever scale it was given."""
    base = clone(base)
    params = base.get_params()
    unseeded = [p for p in params if p.split("__")[-1] == "random_state" and params[p] is None]
    base.set_params(**dict.fromkeys(unseeded, seed))
    if isinstance(base, OrdinalClassifier):
        base.set_params(scale=None)
    return base
