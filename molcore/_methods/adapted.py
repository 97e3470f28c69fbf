"""Gives a plain estimator the whole contract of ours, and checks what it returns."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

from molcore._assessment import Capabilities, ViewGrades
from molcore._data.cases import Cases
from molcore._data.derived import single_findings
from molcore._data.findings import Segments, shares_within_cases
from molcore._data.knowledge import Knowledge
from molcore._data.scale import UNKNOWN, Scale, to_grades, to_ranks
from molcore._methods.base import CaseEstimator, Predictions
from molcore._sorted_classes import read_by_name
from molcore._statistics import Seed
from molcore._storage import stored
from molcore.errors import MolError
from molcore.metrics import Loss


def adapt(estimator: BaseEstimator, **settings: Any) -> CaseEstimator:
    """`estimator` with those of the settings that it has parameters for, wrapped if need be."""
    parameters = estimator.get_params(deep=False)
    estimator.set_params(**{name: value for name, value in settings.items() if name in parameters})
    return estimator if isinstance(estimator, CaseEstimator) else Adapted(estimator, **settings)


@stored("adapted", without=("estimator",))
class Adapted(CaseEstimator):
    """Wraps an estimator that has at least `fit(cases, y)`, `classes_` and `predict_proba`."""

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        *,
        scale: Scale | None = None,
        loss: str | Loss = "mae",
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.scale = scale
        self.loss = loss
        self.random_state = random_state

    @property
    def capabilities(self) -> Capabilities:
        estimator = getattr(self, "estimator_", self.estimator)
        return getattr(estimator, "capabilities", Capabilities())

    def information_gain(self, cases: Cases) -> np.ndarray:
        return np.asarray(self.estimator_.information_gain(cases), dtype=float)

    def _fit(self, cases: Cases, knowledge: Knowledge, rng: np.random.Generator) -> None:
        arguments = {}
        if self.capabilities.bounds:
            units = knowledge.whole
            arguments["at_least"] = self.classes_[units.low]
            arguments["at_most"] = self.classes_[units.high]
        else:
            units = knowledge.exact_cases(self._name)
        if np.ptp(units.weight) > 0:
            if not self.capabilities.weights:
                raise MolError(f"{self._name} does not declare that it takes weights.")
            arguments["sample_weight"] = units.weight
        y = to_grades(np.where(units.exact, units.low, UNKNOWN), self.classes_)
        self.estimator_ = clone(self.estimator)
        self.estimator_.fit(cases[units.positions(cases)], y, **arguments)

    def _assess_chunk(self, cases: Cases, with_findings: bool) -> Predictions:
        proba = np.zeros((len(cases), len(self.classes_)))
        has_findings = cases.counts().any(axis=1)
        proba[has_findings] = self._proba(cases[has_findings])
        ranks = self._least_expected_loss(proba)
        if with_findings and self.capabilities.findings:
            return Predictions(ranks, proba, self._grade_findings(cases, ranks))
        return Predictions(ranks, proba)

    def _grade_findings(self, cases: Cases, case_ranks: np.ndarray) -> dict[str, ViewGrades]:
        """A finding's share in its case's grade follows its chance of reaching that grade alone."""
        alone, _ = single_findings(cases)
        view_ends = np.cumsum(cases.counts().sum(axis=0))[:-1]
        by_view = dict(zip(cases.views, np.split(self._proba(alone), view_ends), strict=True))
        segments = {view: Segments(cases.case_index(view)) for view in cases.views}

        log_weight = {}
        for view, proba in by_view.items():
            to_reach = np.maximum(case_ranks, 1)[segments[view].owner]
            reaches = np.arange(proba.shape[1]) >= to_reach[:, None]
            log_weight[view] = np.log(np.where(reaches, proba, 0.0).sum(axis=1) + 1e-12)
        shares = shares_within_cases(log_weight, segments, len(cases))

        grades = {}
        for view, proba in by_view.items():
            ranks = np.minimum(self._least_expected_loss(proba), case_ranks[segments[view].owner])
            grades[view] = ViewGrades(ranks, proba, shares[view])
        return grades

    def _proba(self, cases: Cases) -> np.ndarray:
        """The estimator's probabilities, with a column for each grade in the order of the scale.

        Its own columns may be in any order, and may leave out grades that training lacked.
        """
        proba = np.zeros((len(cases), len(self.classes_)))
        if not len(cases):
            return proba
        columns = to_ranks(self.estimator_.classes_, self.classes_, f"classes_ of {self._name}")
        with read_by_name():
            given = np.asarray(self.estimator_.predict_proba(cases), dtype=float)
        is_valid = (
            given.shape == (len(cases), len(set(columns) - {UNKNOWN}))
            and (given > -1e-9).all()
            and np.allclose(given.sum(axis=1), 1, atol=1e-4)
        )
        if not is_valid:
            raise MolError(
                f"predict_proba of {self._name} must give each case a row of probabilities that "
                "sum to 1, with a column for each of classes_."
            )
        proba[:, columns] = np.maximum(given, 0.0)
        return proba

    @property
    def _name(self) -> str:
        return type(self.estimator).__name__
