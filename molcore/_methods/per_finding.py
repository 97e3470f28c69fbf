"""The base of estimators that grade every finding, and so can say which one set a case's grade."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit, logit

from molcore._assessment import Capabilities, ViewGrades
from molcore._data.cases import Cases
from molcore._data.findings import Segments, shares_within_cases
from molcore._data.knowledge import Knowledge, Units
from molcore._data.scale import grade_probabilities
from molcore._methods.base import CaseEstimator, Predictions
from molcore.columns._encoded import Encoded
from molcore.errors import MolError, did_you_mean, listed, warn

if TYPE_CHECKING:
    from molcore._methods.pieces import ScoredPieces

Base = TypeVar("Base")


@dataclass(frozen=True)
class FindingScores:
    """Per view, the findings' ranks, their non-increasing logits of "above k", and their cases."""

    features: dict[str, Encoded]
    ranks: dict[str, np.ndarray]
    logits: dict[str, np.ndarray]
    segments: dict[str, Segments]
    n_cases: int
    pieces: dict[str, ScoredPieces] = field(default_factory=dict)


class PerFindingEstimator(CaseEstimator):
    """A subclass writes `_fit_models` and `_grade_view`.

    Attributes
    ----------
    models_ : the model of each view that training had a usable finding in.
    doubted_views_ : the other views. A case with a finding in one of them cannot be trusted.
    """

    models_: dict[str, Any]
    doubted_views_: list[str]

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(findings=True, bounds=True, weights=True, monotone=True)

    @property
    def _trained_views(self) -> list[str]:
        return list(self.models_)

    @abstractmethod
    def _fit_models(self, cases: Cases, knowledge: Knowledge, rng: np.random.Generator) -> None:
        """Set `models_`."""

    @abstractmethod
    def _grade_view(self, view: str, X: Encoded) -> tuple[np.ndarray, np.ndarray]:
        """Ranks, and non-increasing logits of shape (n_findings, K-1)."""

    def _fit(self, cases: Cases, knowledge: Knowledge, rng: np.random.Generator) -> None:
        self._fit_models(cases, knowledge, rng)
        self.doubted_views_ = [view for view in self.encoders_ if view not in self._trained_views]

    def _assess_chunk(self, cases: Cases, with_findings: bool) -> Predictions:
        graded = self._grade_findings(cases, self._encode_all(cases))
        ranks, proba = self._pool(graded)
        if not with_findings:
            return Predictions(ranks, proba)
        by_view = self._by_view(graded, ranks)
        return Predictions(ranks, proba, by_view, self._by_piece(graded, ranks))

    def _grade_findings(self, cases: Cases, features: dict[str, Encoded]) -> FindingScores:
        ranks, logits = {}, {}
        for view, X in features.items():
            if view in self.models_ and len(X):
                ranks[view], logits[view] = self._grade_view(view, X)
                if np.isnan(logits[view]).any():
                    raise MolError(f"The model of view {view!r} gave scores that are not numbers.")
            else:
                ranks[view], logits[view] = self._grade_by_prior(len(X))
        segments = {view: Segments(cases.case_index(view)) for view in self.encoders_}
        return FindingScores(features, ranks, logits, segments, len(cases))

    def _grade_by_prior(self, n_findings: int) -> tuple[np.ndarray, np.ndarray]:
        """As `_grade_view`, from the distribution of grades in training alone."""
        rank = self._least_expected_loss(self.prior_[None])
        logits = logit(1 - np.cumsum(self.prior_)[:-1])
        return np.repeat(rank, n_findings), np.tile(logits, (n_findings, 1))

    def _pool(self, graded: FindingScores) -> tuple[np.ndarray, np.ndarray]:
        """The cases' ranks and probabilities: by default, those of their highest findings."""
        ranks = np.zeros(graded.n_cases, dtype=np.int64)
        logits = np.full((graded.n_cases, len(self.classes_) - 1), -np.inf)
        for view, segments in graded.segments.items():
            segments.merge_into(ranks, np.maximum, graded.ranks[view])
            segments.merge_into(logits, np.maximum, graded.logits[view])
        return ranks, grade_probabilities(expit(logits))

    def _responsibilities(
        self, graded: FindingScores, case_ranks: np.ndarray
    ) -> dict[str, np.ndarray]:
        """The findings that have the case's grade share it, by how surely they reach it."""
        log_weight = {}
        for view, ranks in graded.ranks.items():
            threshold_below = np.maximum(ranks - 1, 0)
            sureness = log_expit(graded.logits[view][np.arange(len(ranks)), threshold_below])
            is_deciding = ranks == case_ranks[graded.segments[view].owner]
            log_weight[view] = np.where(is_deciding, sureness, -np.inf)
        return shares_within_cases(log_weight, graded.segments, graded.n_cases)

    def _by_view(self, graded: FindingScores, case_ranks: np.ndarray) -> dict[str, ViewGrades]:
        by_view = {}
        for view, responsibility in self._responsibilities(graded, case_ranks).items():
            proba = grade_probabilities(expit(graded.logits[view]))
            by_view[view] = ViewGrades(graded.ranks[view], proba, responsibility)
        return by_view

    def _by_piece(self, graded: FindingScores, case_ranks: np.ndarray) -> dict[str, pd.DataFrame]:
        return {}

    def _doubts(self, cases: Cases) -> dict[str, np.ndarray]:
        doubts = super()._doubts(cases)
        for view in cases.views:
            owner = cases.case_index(view)
            if view in self._trained_views or not len(owner):
                continue
            warn(
                "untrained-view",
                f"Training had no usable finding in the view {view!r}. Its findings get the "
                "overall distribution of grades, whatever their features.",
                about=view,
            )
            if view in self.doubted_views_:
                doubts[f"untrained-view:{view}"] = np.bincount(owner, minlength=len(cases)) > 0
        return doubts

    def _dense_features(
        self, cases: Cases, units: Units, knowledge: Knowledge
    ) -> dict[str, np.ndarray]:
        """One dense matrix for each view that has findings in `units`."""
        features = self._encode_units(cases, units, knowledge)
        return {view: np.asarray(X) for view, X in features.items() if len(X)}


def per_view(base: Base | Mapping[str, Base], views: Collection[str]) -> dict[str, Base]:
    """The base of each view, from the parameter `base`: one for all, or a dict."""
    if not isinstance(base, Mapping):
        return dict.fromkeys(views, base)
    for view in base:
        if view not in views:
            hint = did_you_mean(view, views)
            raise MolError(f"base names the view {view!r}, which the cases lack.{hint}")
    missing = [view for view in views if view not in base]
    if missing:
        raise MolError(f"base has no entry for the views {listed(missing)}.")
    return {view: base[view] for view in views}
