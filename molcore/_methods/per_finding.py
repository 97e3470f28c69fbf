"""Estimators that grade every finding, and so can say which one set a case's grade."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit, logit

from molcore._assessment import Capabilities, ViewGrades, finding_columns
from molcore._data.cases import Cases
from molcore._data.knowledge import Knowledge, Units
from molcore._data.scale import grade_probabilities
from molcore._data.segments import Segments, shares_within_cases
from molcore._errors import MolError, did_you_mean, listed, warn
from molcore._methods.base import CaseEstimator, Predictions
from molcore.columns._encoded import Encoded


@dataclass(frozen=True)
class FindingScores:
    """Per view, the findings' ranks and their non-increasing logits of "above k"."""

    ranks: dict[str, np.ndarray]
    logits: dict[str, np.ndarray]
    segments: dict[str, Segments]
    n_cases: int
    pieces: dict[str, Any] = field(default_factory=dict)


class PerFindingEstimator(CaseEstimator):
    models_: dict[str, Any]

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(findings=True, bounds=True, weights=True, monotone=True)

    def explain(self, cases: Cases) -> pd.DataFrame:
        """`assess(cases).findings`, with each case's id in the one column `case`."""
        columns, position = finding_columns(self.assess(cases))
        columns["grade"] = self.classes_[columns["grade"].codes]
        return pd.DataFrame({"case": cases.ids.to_flat_index()[position], **columns})

    @abstractmethod
    def _grade_view(self, view: str, X: Encoded) -> tuple[np.ndarray, np.ndarray]:
        """Ranks, and non-increasing logits of shape (n_findings, K-1)."""

    def _pool(self, graded: FindingScores) -> tuple[np.ndarray, np.ndarray]:
        """The cases' ranks and probabilities: by default, those of their highest findings."""
        ranks = np.zeros(graded.n_cases, dtype=np.int64)
        logits = np.full((graded.n_cases, len(self.classes_) - 1), -np.inf)
        for view, segments in graded.segments.items():
            segments.merge_into(ranks, np.maximum, graded.ranks[view])
            segments.merge_into(logits, np.maximum, graded.logits[view])
        return ranks, grade_probabilities(expit(logits))

    def _responsibilities(self, graded: FindingScores, ranks: np.ndarray) -> dict[str, np.ndarray]:
        """The findings that have the case's grade share it, by how surely they reach it."""
        log_weight = {}
        for view, own in graded.ranks.items():
            sureness = log_expit(graded.logits[view][np.arange(len(own)), np.maximum(own - 1, 0)])
            deciding = own == ranks[graded.segments[view].owner]
            log_weight[view] = np.where(deciding, sureness, -np.inf)
        return shares_within_cases(log_weight, graded.segments, graded.n_cases)

    def _assess_chunk(self, cases: Cases, with_findings: bool) -> Predictions:
        graded = self._grade_findings(cases, self._features(cases))
        ranks, proba = self._pool(graded)
        if not with_findings:
            return Predictions(ranks, proba)
        return Predictions(
            ranks, proba, self._by_view(graded, ranks), self._by_piece(graded, ranks)
        )

    def _by_piece(self, graded: FindingScores, ranks: np.ndarray) -> dict[str, pd.DataFrame]:
        return {}

    def _by_view(self, graded: FindingScores, ranks: np.ndarray) -> dict[str, ViewGrades]:
        return {
            view: ViewGrades(
                graded.ranks[view], grade_probabilities(expit(graded.logits[view])), share
            )
            for view, share in self._responsibilities(graded, ranks).items()
        }

    def _grade_findings(self, cases: Cases, features: dict[str, Encoded]) -> FindingScores:
        ranks, logits = {}, {}
        for view, X in features.items():
            if view in self.models_ and len(X):
                ranks[view], logits[view] = self._grade_view(view, X)
                if np.isnan(logits[view]).any():
                    raise MolError(f"The model of view {view!r} gave scores that are not numbers.")
            else:
                ranks[view] = np.repeat(self._least_expected_loss(self.prior_[None]), len(X))
                logits[view] = np.tile(logit(1 - np.cumsum(self.prior_)[:-1]), (len(X), 1))
        segments = {view: Segments(cases.case_index(view)) for view in self.encoders_}
        return FindingScores(ranks, logits, segments, len(cases))

    def _check(self, cases: Cases) -> dict[str, np.ndarray]:
        doubts = super()._check(cases)
        for view in cases.views:
            if view not in self.models_ and len(owner := cases.case_index(view)):
                warn(
                    "untrained-view",
                    f"Training had no usable finding in the view {view!r}. Its findings get the "
                    "overall distribution of grades, whatever their features.",
                    about=view,
                )
                if "cuts_" in vars(self):  # models of formats 1 and 2 grade these cases as they did
                    doubts[f"untrained-view:{view}"] = np.bincount(owner, minlength=len(cases)) > 0
        return doubts

    def _matrices(self, cases: Cases, units: Units, knowledge: Knowledge) -> dict[str, np.ndarray]:
        """One dense matrix for each view that has findings in `units`."""
        return {
            v: np.asarray(X) for v, X in self._encode(cases, units, knowledge).items() if len(X)
        }

    def _per_view(self, base: Any) -> dict[str, Any]:
        """`base`, or its entry for each view."""
        if not isinstance(base, Mapping):
            return dict.fromkeys(self.encoders_, base)
        for view in base:
            if view not in self.encoders_:
                hint = did_you_mean(view, self.encoders_)
                raise MolError(f"base names the view {view!r}, which the cases lack.{hint}")
        if missing := [view for view in self.encoders_ if view not in base]:
            raise MolError(f"base has no entry for the views {listed(missing)}.")
        return {view: base[view] for view in self.encoders_}
