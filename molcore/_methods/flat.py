"""The rival that ignores the max rule."""

from typing import Any

import numpy as np

from molcore._assessment import Capabilities
from molcore._data.cases import Cases
from molcore._data.knowledge import Knowledge
from molcore._data.scale import grade_probabilities
from molcore._data.segments import Segments
from molcore._methods.base import CaseEstimator, Predictions
from molcore._methods.case_level import CaseLevelModel
from molcore._storage import stored
from molcore.metrics._loss import Loss


@stored("flat")
class FlatModel(CaseEstimator):
    """One row per case, with all views side by side. It cannot grade findings.

    Several findings of a view become their count, the least, mean and largest of each number,
    which categories and words any of them has, and their mean embedding. Boosted trees and a
    sparse linear model learn from that row, and are mixed as held-out groups prefer. The
    prediction is the grade of least expected loss.

    `scale`, `loss` and `random_state` are as in `JointMOL`.
    """

    def __init__(
        self, *, scale: Any = None, loss: str | Loss = "mae", random_state: Any = None
    ) -> None:
        self.scale = scale
        self.loss = loss
        self.random_state = random_state

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(weights=True)

    def summary(self) -> dict[str, Any]:
        return {"case-level model": str(self.model_)}

    def _fit(self, cases: Cases, knowledge: Knowledge, rng: np.random.Generator) -> None:
        units = knowledge.exact_cases("FlatModel")
        features = self._encode(cases, units, knowledge)
        self.model_, fit = CaseLevelModel.fit(features, units, rng, self._given.get("case-level"))
        self._choices["case-level"] = fit.again

    def _assess_chunk(self, cases: Cases, with_findings: bool) -> Predictions:
        features = self._features(cases)
        findings = {view: (X, Segments(cases.case_index(view))) for view, X in features.items()}
        proba = grade_probabilities(self.model_.above(findings, len(cases)))
        return Predictions(self._least_expected_loss(proba), proba)
