"""The base of the paper's methods: a classifier per view, and a case gets the highest grade."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_expit, logit
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import SVC

from molcore._assessment import Capabilities
from molcore._data.cases import Cases
from molcore._data.knowledge import Knowledge, Units
from molcore._data.scale import Scale, in_order
from molcore._methods.per_finding import PerFindingEstimator, per_view
from molcore._statistics import Seed
from molcore._storage import stored
from molcore.columns._encoded import Encoded
from molcore.errors import MolError
from molcore.metrics import Loss
from molcore.ordinal._base import (
    Margins,
    OrdinalClassifier,
    ThresholdClassifier,
    ThresholdSolver,
    solve_thresholds,
    threshold_examples,
)
from molcore.ordinal._classifiers import (
    can_classify,
    fit_weighted,
    last_step,
    leading_steps,
    seeded,
)
from molcore.ordinal._frank_hall import FrankHall

Bases: TypeAlias = BaseEstimator | Mapping[str, BaseEstimator]
"""A classifier for all views, or one for each."""

SLOPE_RANGE = (0.05, 4.0)
"""Bounds the slope from margins to log odds: training margins flatter a classifier."""


class MaxOfViews(PerFindingEstimator):
    """A subclass writes `_fit_views`.

    Attributes
    ----------
    slope_ : turns the margins of classifiers that give no probabilities into log odds.
    """

    def __init__(
        self,
        base: Bases | None = None,
        *,
        scale: Scale | None = None,
        loss: str | Loss = "mae",
        random_state: Seed = None,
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
    ) -> dict[str, ViewFit]:
        """The final fit of each view that can be learned."""

    def check_base(self, view: str, base: BaseEstimator) -> None:
        """Refuse a base that this method cannot use."""
        if not can_classify(base):
            raise MolError(
                f"The base of view {view!r} must be a scikit-learn classifier, such as "
                f"FrankHall(SVC()), not {base!r}."
            )

    def _usable(self, units: Units) -> np.ndarray:
        """A mask of the units that the method can learn from."""
        return units.exact

    def _fit_models(self, cases: Cases, knowledge: Knowledge, rng: np.random.Generator) -> None:
        base = FrankHall(SVC(C=10)) if self.base is None else self.base
        bases: dict[str, BaseEstimator] = per_view(base, self.encoders_)
        check_bases(self, bases)
        units = knowledge.split.take(np.flatnonzero(self._usable(knowledge.split)))
        if not units.exact.any():
            raise MolError(f"{type(self).__name__} finds no grade that it can learn from here.")
        refitters = {
            view: Refitter(seeded(bases[view], rng), X, n_grades=len(self.classes_))
            for view, X in self._dense_features(cases, units, knowledge).items()
        }
        fits = self._fit_views(refitters, units, rng)
        self.models_ = {view: fit.grader for view, fit in fits.items()}
        self.slope_ = _best_slope(fits, units)

    def _grade_view(self, view: str, X: Encoded) -> tuple[np.ndarray, np.ndarray]:
        grader = self.models_[view]
        ranks, margins = grader(np.asarray(X))
        logits = margins if grader.gives_log_odds else self.slope_ * margins
        return ranks, logits


def check_bases(method: object, bases: Mapping[str, BaseEstimator]) -> None:
    """Refuse a base that `method` cannot use. It needs no data, so flows can do it first."""
    if isinstance(method, MaxOfViews):
        for view, base in bases.items():
            method.check_base(view, base)


def _best_slope(fits: dict[str, ViewFit], units: Units) -> float:
    """The slope that best turns the margins of training cases into log odds (Platt's scaling)."""
    highest = np.full((len(units), units.n_grades - 1), -np.inf)
    for view, fit in fits.items():
        if not fit.grader.gives_log_odds:
            units.segments[view].merge_into(highest, np.maximum, fit.margins)
    used = units.exact & np.isfinite(highest[:, 0])
    if not used.any():
        return 1.0
    is_above = units.low[:, None] > np.arange(units.n_grades - 1)
    signed = np.where(is_above, highest, -highest)[used]
    weight = units.weight[used]
    best = minimize_scalar(
        lambda slope: -weight @ log_expit(slope * signed).sum(axis=1),
        bounds=SLOPE_RANGE,
        options={"xatol": 0.05},
    )
    return float(best.x)


class ViewGrader(Protocol):
    """One view's fitted classifier."""

    @property
    def gives_log_odds(self) -> bool:
        """Whether its margins are log odds already."""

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
    classifier: BaseEstimator | None = None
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
        if self.classifier is None or not self.gives_log_odds:
            return ranks, ranks[:, None] - k - 0.5
        above = self.classifier.predict_proba(X) @ (self.classifier.classes_[:, None] > k)
        return ranks, in_order(logit(np.clip(above, 1e-9, 1 - 1e-9)))


@stored("after-steps")
@dataclass(frozen=True)
class AfterSteps:
    """Margins of the rows as the leading steps of a Pipeline transform them."""

    steps: Pipeline
    margins: Margins

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self.margins(self.steps.transform(X))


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
    """Fits one view's base classifier again and again, with other labels or weights each time.

    It may change `base`, so that must be a clone.
    """

    def __init__(self, base: BaseEstimator, X: np.ndarray, n_grades: int) -> None:
        self._base = base
        self._X = X
        self._n_grades = n_grades
        self._classifier = last_step(base)
        if isinstance(self._classifier, OrdinalClassifier):  # it learns ranks, whatever its scale
            self._classifier.set_params(scale=None)
        self._steps: Pipeline | None = None
        self._solver: ThresholdSolver | None = None

    def fit(self, ranks: np.ndarray, weight: np.ndarray) -> ViewFit:
        """Fit on the findings that have weight; there must be one."""
        if isinstance(self._classifier, ThresholdClassifier):
            if self._solver is None:
                self._prepare_solver(ranks, used=weight > 0)
            return self.fit_thresholds(*threshold_examples(ranks, weight, self._n_grades))

        seen = np.unique(ranks[weight > 0])
        if len(seen) == 1:
            grader = ClassifierGrader(self._n_grades, rank=int(seen[0]))
        else:
            fitted = fit_weighted(self._base, self._X, ranks, weight)
            grader = ClassifierGrader(self._n_grades, fitted)
        return ViewFit(grader, *grader(self._X))

    def fit_thresholds(self, above: np.ndarray, weight: np.ndarray) -> ViewFit:
        """Fit on binary examples for each threshold."""
        assert self._solver is not None, "`fit` comes first"
        learned, on_rows = solve_thresholds(self._solver, above, weight)
        margins = learned if self._steps is None else AfterSteps(self._steps, learned)
        grader = ThresholdGrader(margins, self._classifier.gives_log_odds)
        return ViewFit(grader, ranks=(on_rows > 0).sum(axis=1), margins=in_order(on_rows))

    def _prepare_solver(self, ranks: np.ndarray, used: np.ndarray) -> None:
        """A Pipeline's leading steps are fitted once, as the solver keeps its rows."""
        X = self._X
        steps = leading_steps(self._base)
        if steps:
            self._steps = make_pipeline(*steps).fit(X[used], ranks[used])
            X = self._steps.transform(X)
        self._solver = self._classifier.threshold_solver(X)
