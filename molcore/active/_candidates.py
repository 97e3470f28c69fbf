"""The alternatives of the decision matrix, as a criterion sees them."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from molcore._data.cases import Cases
from molcore._data.reshaping import single_findings
from molcore._encoding.view import ViewEncoder
from molcore.active._geometry import embed, nearest_distance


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
    ) -> None:
        self.cases, self.model = cases, model
        self._encoders, self._graded = encoders, graded
        self._share = share  # a single finding's responsibility in its case; NaN for a whole case

    def __len__(self) -> int:
        return len(self.cases)

    @property
    def proba(self) -> np.ndarray:
        return self._assessed[0]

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
        to_pick = np.linalg.norm(self.points - self.points[index], axis=1)
        self.distance_to_known = np.minimum(self.distance_to_known, to_pick)

    def _take(self, rows: np.ndarray) -> Candidates:
        return Candidates(
            self.cases[rows], self.model, self._encoders, self._graded, self._share[rows]
        )

    @cached_property
    def _assessed(self) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities, and the chance that two draws by responsibility name two findings."""
        doubt = np.full(len(self), np.nan)
        proba = doubt[:, None]
        if self.model is not None:
            result = self.model.assess(self.cases)
            proba = result.proba
            if self.model.capabilities.findings:
                squares = (
                    np.bincount(self.cases.case_index(view), own.responsibility**2, len(self))
                    for view, own in result.by_view.items()
                )
                doubt = 1 - np.sum(list(squares), axis=0)
        return proba, np.where(np.isnan(self._share), doubt, 2 * self._share * (1 - self._share))

    @cached_property
    def _information(self) -> np.ndarray:
        if self.model is None or not self.model.capabilities.posterior:
            return np.full(len(self), np.nan)
        return np.asarray(self.model.information_gain(self.cases))
