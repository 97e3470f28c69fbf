"""Fits one view's base classifier again and again, with other labels or weights each time."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_expit, logit
from sklearn.base import clone, is_regressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from molcore._assessment import Capabilities
from molcore._data.cases import Cases
from molcore._data.knowledge import Knowledge, Units
from molcore._data.scale import in_order
from molcore._errors import MolError
from molcore._methods.per_finding import PerFindingEstimator
from molcore._storage import stored
from molcore.columns._encoded import Encoded
from molcore.metrics import Loss
from molcore.ordinal import FrankHall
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


STEEPEST = 4.0
"""Bounds the slope from margins to log odds: training margins flatter a classifier."""


class MaxOfViews(PerFindingEstimator):
    def __init__(
        self,
        base: Any = None,
        *,
        scale: Any = None,
        loss: str | Loss = "mae",
        random_state: Any = None,
    ) -> None:
        self.base = base
        self.scale = scale
        self.loss = loss
        self.random_state = random_state

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(findings=True, weights=True, monotone=True)

    @abstractmethod
    def _fit_views(
        self, refitters: dict[str, Refitter], units: Units, rng: np.random.Generator
    ) -> dict[str, ViewFit]: ...

    def _usable(self, units: Units) -> np.ndarray:
        """Which units the method can learn from."""
        return units.exact

    def _check_base(self, view: str, base: Any) -> None:
        usable = all(hasattr(base, method) for method in ("fit", "predict", "get_params"))
        if not usable or (hasattr(base, "__sklearn_tags__") and is_regressor(base)):
            raise MolError(
                f"The base of view {view!r} must be a scikit-learn classifier, such as "
                f"FrankHall(SVC()), not {base!r}."
            )

    def _fit(self, cases: Cases, knowledge: Knowledge, rng: np.random.Generator) -> None:
        bases = self._per_view(FrankHall(SVC(C=10)) if self.base is None else self.base)
        check_bases(self, bases)
        units = knowledge.split.take(np.flatnonzero(self._usable(knowledge.split)))
        if not units.exact.any():
            raise MolError(f"{type(self).__name__} finds no grade that it can learn from here.")
        refitters = {
            view: Refitter(bases[view], X, len(self.classes_), int(rng.integers(2**31 - 1)))
            for view, X in self._matrices(cases, units, knowledge).items()
        }
        fits = self._fit_views(refitters, units, rng)
        self.models_ = {view: fit.grader for view, fit in fits.items()}
        self.slope_ = _calibrate(fits, units)

    def _grade_view(self, view: str, X: Encoded) -> tuple[np.ndarray, np.ndarray]:
        grader = self.models_[view]
        ranks, margins = grader(np.asarray(X))
        return ranks, margins if grader.gives_log_odds else self.slope_ * margins


def check_bases(method: Any, bases: dict[str, Any]) -> None:
    """Refuse a base that `method` cannot use. It needs no data, so flows can do it first."""
    for view, base in bases.items() if isinstance(method, MaxOfViews) else ():
        method._check_base(view, base)


def _calibrate(fits: dict[str, ViewFit], units: Units) -> float:
    """The slope that best turns the margins of training cases into log odds (Platt's scaling)."""
    top = np.full((len(units), units.n_grades - 1), -np.inf)
    for view, fit in fits.items():
        if not fit.grader.gives_log_odds:
            units.segments[view].merge_into(top, np.maximum, fit.margins)
    used = units.exact & np.isfinite(top[:, 0])
    if not used.any():
        return 1.0
    signed = np.where(units.low[:, None] > np.arange(top.shape[1]), top, -top)[used]
    weight = units.weight[used]
    best = minimize_scalar(
        lambda slope: -weight @ log_expit(slope * signed).sum(axis=1),
        bounds=(0.05, STEEPEST),
        options={"xatol": 0.05},
    )
    return float(best.x)
