"""A base classifier per view; a case gets the highest of its findings' grades."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_expit
from sklearn.base import is_regressor
from sklearn.svm import SVC

from molcore._data.cases import Cases
from molcore._data.knowledge import Knowledge, Units
from molcore._data.scale import grade_probabilities
from molcore._errors import MolError
from molcore._methods.per_finding import Graded, PerFindingEstimator, shares_within_cases
from molcore._methods.refitting import Refitter, ViewFit
from molcore.metrics._loss import Loss
from molcore.ordinal import FrankHall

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
        for view, base in bases.items():
            self._check_base(view, base)
        units = knowledge.split.take(np.flatnonzero(self._usable(knowledge.split)))
        if not units.exact.any():
            raise MolError(f"{type(self).__name__} finds no grade that it can learn from here.")
        refitters = {
            view: Refitter(bases[view], X, len(self.classes_), int(rng.integers(2**31 - 1)))
            for view, X in self._encode(cases, units).items()
        }
        fits = self._fit_views(refitters, units, rng)
        self.models_ = {view: fit.grader for view, fit in fits.items()}
        self.slope_ = _calibrate(fits, units)

    def _grade_view(self, view: str, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        grader = self.models_[view]
        ranks, margins = grader(X)
        return ranks, margins if grader.gives_log_odds else self.slope_ * margins

    def _pool(self, graded: Graded) -> tuple[np.ndarray, np.ndarray]:
        ranks = np.zeros(graded.n_cases, dtype=np.int64)
        logits = np.full((graded.n_cases, len(self.classes_) - 1), -np.inf)
        for view, segments in graded.segments.items():
            segments.merge_into(ranks, np.maximum, graded.ranks[view])
            segments.merge_into(logits, np.maximum, graded.logits[view])
        return ranks, grade_probabilities(expit(logits))

    def _responsibilities(self, graded: Graded, ranks: np.ndarray) -> dict[str, np.ndarray]:
        """The findings that have the case's grade share it, by how surely they reach it."""
        log_weight = {}
        for view, own in graded.ranks.items():
            sureness = log_expit(graded.logits[view][np.arange(len(own)), np.maximum(own - 1, 0)])
            deciding = own == ranks[graded.segments[view].owner]
            log_weight[view] = np.where(deciding, sureness, -np.inf)
        return shares_within_cases(log_weight, graded.segments, graded.n_cases)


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
