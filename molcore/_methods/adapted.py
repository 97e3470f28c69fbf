"""Gives a plain estimator the whole contract of ours, and checks what it returns."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import clone

from molcore._assessment import Capabilities, ViewGrades
from molcore._data.cases import Cases
from molcore._data.derived import single_findings
from molcore._data.knowledge import Knowledge
from molcore._data.scale import UNKNOWN, to_grades, to_ranks
from molcore._data.segments import Segments, shares_within_cases
from molcore._errors import MolError
from molcore._methods.base import CaseEstimator, Predictions
from molcore._storage import stored
from molcore.metrics import Loss


def adapt(estimator: Any, **settings: Any) -> CaseEstimator:
    """`estimator` with those of the settings that it has parameters for, wrapped if need be."""
    known = estimator.get_params(deep=False)
    estimator.set_params(**{name: value for name, value in settings.items() if name in known})
    return estimator if isinstance(estimator, CaseEstimator) else Adapted(estimator, **settings)


@stored("adapted", without=("estimator",))
class Adapted(CaseEstimator):
    """Wraps an estimator that has at least `fit(cases, y)`, `classes_` and `predict_proba`."""

    def __init__(
        self,
        estimator: Any = None,
        *,
        scale: Any = None,
        loss: str | Loss = "mae",
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.scale = scale
        self.loss = loss
        self.random_state = random_state

    @property
    def capabilities(self) -> Capabilities:
        return getattr(getattr(self, "estimator_", self.estimator), "capabilities", Capabilities())

    def information_gain(self, cases: Cases) -> np.ndarray:
        return np.asarray(self.estimator_.information_gain(cases), dtype=float)

    def _fit(self, cases: Cases, knowledge: Knowledge, rng: np.random.Generator) -> None:
        units = knowledge.whole if self.capabilities.bounds else knowledge.exact_cases(self._name)
        extra = {}
        if self.capabilities.bounds:
            extra = {"at_least": self.classes_[units.low], "at_most": self.classes_[units.high]}
        if np.ptp(units.weight) > 0:
            if not self.capabilities.weights:
                raise MolError(f"{self._name} does not declare that it takes weights.")
            extra["sample_weight"] = units.weight
        y = to_grades(np.where(units.exact, units.low, UNKNOWN), self.classes_)
        self.estimator_ = clone(self.estimator)
        self.estimator_.fit(cases[units.positions(cases)], y, **extra)

    def _assess_chunk(self, cases: Cases, with_findings: bool) -> Predictions:
        proba = np.zeros((len(cases), len(self.classes_)))
        filled = cases.counts().any(axis=1)
        proba[filled] = self._proba(cases[filled])
        ranks = self._least_expected_loss(proba)
        declared = with_findings and self.capabilities.findings
        return Predictions(ranks, proba, self._grade_findings(cases, ranks) if declared else {})

    def _grade_findings(self, cases: Cases, ranks: np.ndarray) -> dict[str, ViewGrades]:
        """A finding's share in its case's grade follows its chance of reaching that grade alone."""
        ends = np.cumsum(cases.counts().sum(axis=0))[:-1]
        proba = dict(
            zip(cases.views, np.split(self._proba(single_findings(cases)[0]), ends), strict=True)
        )
        segments, log_weight = {view: Segments(cases.case_index(view)) for view in cases.views}, {}
        for view, own in proba.items():
            reaching = np.arange(own.shape[1]) >= np.maximum(ranks, 1)[segments[view].owner, None]
            log_weight[view] = np.log((own * reaching).sum(axis=1) + 1e-12)
        shares = shares_within_cases(log_weight, segments, len(cases))
        return {
            view: ViewGrades(
                np.minimum(self._least_expected_loss(own), ranks[segments[view].owner]),
                own,
                shares[view],
            )
            for view, own in proba.items()
        }

    def _proba(self, cases: Cases) -> np.ndarray:
        """Its columns may be in any order, and may leave out grades that training lacked."""
        proba = np.zeros((len(cases), len(self.classes_)))
        if not len(cases):
            return proba
        columns = to_ranks(self.estimator_.classes_, self.classes_, f"classes_ of {self._name}")
        given = np.asarray(self.estimator_.predict_proba(cases), dtype=float)
        shaped = given.shape == (len(cases), len(set(columns) - {UNKNOWN}))
        if not (shaped and (given > -1e-9).all() and np.allclose(given.sum(axis=1), 1, atol=1e-4)):
            raise MolError(
                f"predict_proba of {self._name} must give each case a row of probabilities that "
                "sum to 1, with a column for each of classes_."
            )
        proba[:, columns] = np.maximum(given, 0.0)
        return proba

    @property
    def _name(self) -> str:
        return type(self.estimator).__name__
