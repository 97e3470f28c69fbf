"""The alternatives of the decision matrix, as a criterion sees them."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from molcore._assessment import Assessment
from molcore._data.cases import Cases
from molcore._data.grading import chances_above
from molcore._data.reshaping import single_findings
from molcore._encoding.view import ViewEncoder
from molcore.active._geometry import embed, nearest_distance
from molcore.active._variance import VarianceReduction


class Candidates:
    """What could be graded next: whole cases, single findings, or both. `suggest` builds it.

    Each attribute is computed when first read. Those that need a model are NaN without one.

    Attributes
    ----------
    cases : Cases
        One for each candidate. A single finding is a case that holds only that finding.
    model : the fitted estimator, or None
    proba : ndarray of shape (n, n_grades)
    points : ndarray of shape (n, n_dimensions)
        The candidates in a space of standardised features.
    distance_to_known : ndarray of shape (n,)
        From each point to the nearest that is graded or already picked; infinite if none is.
    """

    def __init__(
        self,
        cases: Cases,
        model: Any,
        encoders: dict[str, ViewEncoder],
        graded: Cases | None,
        share: np.ndarray,
        typical: np.ndarray | None = None,
    ) -> None:
        self.cases, self.model = cases, model
        self._encoders, self._graded = encoders, graded
        self._share = share  # a single finding's responsibility in its case; NaN for a whole case
        # Which candidates are a fair sample of the pool: not all, once it is cut to a shortlist.
        self._typical = np.ones(len(cases), dtype=bool) if typical is None else typical

    def __len__(self) -> int:
        return len(self.cases)

    @property
    def proba(self) -> np.ndarray:
        return np.full((len(self), 1), np.nan) if self.model is None else self._assessment.proba

    @cached_property
    def points(self) -> np.ndarray:
        return embed(self.cases, self._encoders)

    @cached_property
    def distance_to_known(self) -> np.ndarray:
        distance = np.full(len(self), np.inf)
        if self._graded is not None and len(self._graded):
            single = ~np.isnan(self._share)
            for which, known in (
                (~single, self._graded),
                (single, single_findings(self._graded)[0]),
            ):
                if which.any():
                    others = embed(known, self._encoders)
                    distance[which] = nearest_distance(self.points[which], others)
        return distance

    def _note_pick(self, index: int) -> None:
        """Update what has been read so far; `cached_property` keeps that in the instance."""
        if "distance_to_known" in vars(self):
            to_pick = np.linalg.norm(self.points - self.points[index], axis=1)
            self.distance_to_known = np.minimum(self.distance_to_known, to_pick)
        if "_variance" in vars(self):
            self._variance.note_pick(index)

    def _take(self, rows: np.ndarray, typical: np.ndarray) -> Candidates:
        return Candidates(
            self.cases[rows], self.model, self._encoders, self._graded, self._share[rows], typical
        )

    @property
    def _has_posterior(self) -> bool:
        return self.model is not None and self.model.capabilities.posterior

    @cached_property
    def _has_weights(self) -> bool:
        """Whether the posterior is over weights, which tie one case's logits to another's."""
        offered = self._has_posterior and hasattr(self.model, "sensitivities")
        return offered and self.model.sensitivities(self.cases[:1]) is not None

    @cached_property
    def _assessment(self) -> Assessment:
        return self.model.assess(self.cases)

    @cached_property
    def _variance(self) -> VarianceReduction:
        """Each case's variance counts as it does in the ranked probability score: by p (1 - p)."""
        above = chances_above(self.proba)
        w = above * (1 - above) * self._typical[:, None] / self._typical.sum()
        return VarianceReduction(self.model.sensitivities(self.cases, self._graded), w)
