"""A base classifier per view; a case gets the highest of its findings' grades."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_expit
from sklearn.base import is_regressor
from sklearn.svm import SVC

from molcore._assessment import Capabilities
from molcore._data.cases import Cases
from molcore._data.knowledge import Knowledge, Units
from molcore._errors import MolError
from molcore._methods.per_finding import PerFindingEstimator
from molcore._methods.refitting import Refitter, ViewFit
from molcore.columns._encoded import Encoded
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
