"""The alternatives of the decision matrix, as a criterion sees them."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from molcore._data.cases import Cases
from molcore._data.encoding import ViewEncoder
from molcore._methods.base import chunks
from molcore._methods.per_finding import Graded, PerFindingEstimator
from molcore.active._findings import single_findings
from molcore.active._geometry import embed, nearest_distance
from molcore.joint._estimator import JointMOL
from molcore.joint._likelihood import Pooled

UNTRAINED_VARIANCE = 25.0
"""Of the logits of a view that training had no finding in."""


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
        n_grades = 1 if self.model is None else len(self.model.classes_)
        proba, doubt = np.full((len(self), n_grades), np.nan), np.full(len(self), np.nan)
        for part, chunk in chunks(self.cases) if self.model is not None else ():
            if not isinstance(self.model, PerFindingEstimator):
                proba[part] = self.model._assess_chunk(chunk)[1]
                continue
            graded = self.model._grade_findings(chunk)
            ranks, proba[part] = self.model._pool(graded)
            shares = self.model._responsibilities(graded, ranks)
            doubt[part] = 1 - _per_case(graded, {view: share**2 for view, share in shares.items()})
        return proba, np.where(np.isnan(self._share), doubt, 2 * self._share * (1 - self._share))

    @cached_property
    def _information(self) -> np.ndarray:
        """Half the log of 1 + sum_ik F_ik s_ik^2: what a grade would tell the Laplace posterior.

        s_ik^2 is the variance of the logit z_ik and F_ik its Fisher information, taken at logits
        that are moderated by that variance, so that a confident guess far from data still counts.
        """
        model, gain = self.model, np.full(len(self), np.nan)
        if not _has_posterior(model):
            return gain
        for part, chunk in chunks(self.cases):
            graded, variance, logits = model._grade_findings(chunk), {}, {}
            for view, z in graded.logits.items():
                variance[view] = np.full(z.shape, UNTRAINED_VARIANCE)
                if view in model.models_ and len(z):
                    X = model.encoders_[view].transform(chunk.findings(view), np.float32)
                    variance[view] = np.maximum(model.models_[view].variance(X), 0.0)
                logits[view] = z / np.sqrt(1 + np.pi / 8 * variance[view])
            shape = len(chunk), len(model.classes_) - 1
            pooled = Pooled(logits, graded.segments, shape, model.dependence_)
            per_case, terms = pooled.T * pooled.T_over_expm1, {}
            for view, share in pooled.share.items():
                fisher = share**2 * per_case[graded.segments[view].owner]
                terms[view] = (fisher * variance[view]).sum(axis=1)
            gain[part] = np.log1p(_per_case(graded, terms)) / 2
        return gain


def _has_posterior(model: Any) -> bool:
    return isinstance(model, JointMOL) and all(
        hasattr(m, "variance") for m in model.models_.values()
    )


def _per_case(graded: Graded, values: dict[str, np.ndarray]) -> np.ndarray:
    parts = (np.bincount(graded.segments[v].owner, x, graded.n_cases) for v, x in values.items())
    return np.sum(list(parts), axis=0)
