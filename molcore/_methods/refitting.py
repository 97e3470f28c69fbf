"""Fits one view's base classifier again and again, with other labels or weights each time."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from molcore._data.scale import in_order
from molcore._storage import stored
from molcore.ordinal._base import (
    Margins,
    OrdinalClassifier,
    ThresholdClassifier,
    solve_thresholds,
    threshold_examples,
)
from molcore.ordinal._frank_hall import fit_weighted, last_step, leading_steps


class ViewGrader(Protocol):
    @property
    def gives_log_odds(self) -> bool: ...

    def __call__(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Ranks, and non-increasing margins of shape (n, K-1)."""


@stored("threshold-grader")
@dataclass(frozen=True)
class ThresholdGrader:
    """The rank is the number of thresholds passed."""

    margins: Margins
    gives_log_odds: bool

    def __call__(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        margins = in_order(self.margins(X))
        return (margins > 0).sum(axis=1), margins


@stored("classifier-grader")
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


@stored("after-steps")
@dataclass(frozen=True)
class AfterSteps:
    """Margins of the rows as the leading steps of a Pipeline transform them."""

    steps: Any
    margins: Margins

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self.margins(self.steps.transform(X))


class Refitter:
    def __init__(self, base: Any, X: np.ndarray, n_grades: int, seed: int) -> None:
        self._base, self._X, self._n_grades = seeded(base, seed), X, n_grades
        self._last = last_step(self._base)
        if isinstance(self._last, OrdinalClassifier):  # it learns ranks, whatever its own scale
            self._last.set_params(scale=None)

    def fit(self, ranks: np.ndarray, weight: np.ndarray) -> ViewFit:
        """Fit on the findings that have weight; there must be one."""
        if isinstance(self._last, ThresholdClassifier):
            if not hasattr(self, "_solver"):
                self._prepare_solver(ranks, weight > 0)
            return self.fit_thresholds(*threshold_examples(ranks, weight, self._n_grades))
        seen = np.unique(ranks[weight > 0])
        if len(seen) == 1:
            grader = ClassifierGrader(self._n_grades, rank=int(seen[0]))
        else:
            fitted = fit_weighted(self._base, self._X, ranks, weight)
            grader = ClassifierGrader(self._n_grades, fitted)
        return ViewFit(grader, *grader(self._X))

    def fit_thresholds(self, above: np.ndarray, weight: np.ndarray) -> ViewFit:
        """Fit on binary examples for each threshold. `fit` must have come first."""
        padded, on_rows = solve_thresholds(self._solver, above, weight)
        margins = padded if self._steps is None else AfterSteps(self._steps, padded)
        grader = ThresholdGrader(margins, self._last._gives_log_odds())
        return ViewFit(grader, (on_rows > 0).sum(axis=1), in_order(on_rows))

    def _prepare_solver(self, ranks: np.ndarray, used: np.ndarray) -> None:
        """A Pipeline's leading steps are fitted once, as the solver keeps its rows."""
        X, self._steps = self._X, None
        if steps := leading_steps(self._base):
            self._steps = make_pipeline(*steps).fit(X[used], ranks[used])
            X = self._steps.transform(X)
        self._solver = self._last._solver(X)


def seeded(base: Any, seed: int) -> Any:
    """A clone in which every `random_state` that was left at None is `seed`."""
    base = clone(base)
    params = base.get_params()
    unseeded = [p for p in params if p.split("__")[-1] == "random_state" and params[p] is None]
    return base.set_params(**dict.fromkeys(unseeded, seed))
