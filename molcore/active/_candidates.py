"""The alternatives of the decision matrix, as a criterion sees them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from molcore._assessment import Assessment
from molcore._data.cases import Cases
from molcore._data.derived import single_findings
from molcore._data.scale import chances_above
from molcore._data.segments import Segments
from molcore._encoding.view import ViewEncoder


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


BLOCK = 2_000_000
OUTLIER = 3.0
"""Standardised features are clipped here, or diversity would chase outliers."""


def embed(cases: Cases, encoders: dict[str, ViewEncoder]) -> np.ndarray:
    """Per view, whether it is present and its findings' mean features, scaled to equal spread.

    Text and pictures count through the leading directions of what their encoders give.
    """
    blocks = []
    for view, encoder in encoders.items():
        block = np.zeros((len(cases), encoder.width + 1), dtype=np.float32)
        segments = Segments(cases.case_index(view))
        if len(segments.owner):
            X = np.clip(encoder.transform(cases.findings(view), np.float32), -OUTLIER, OUTLIER)
            mean = segments.reduce(np.add, X) / segments.reduce(np.add, np.ones((len(X), 1)))
            block[segments.owners, 1:] = mean / np.sqrt(max(1, len(encoder.columns)))
            block[segments.owners, 0] = 1.0
        blocks.append(block)
    return np.hstack(blocks)


def squared_distances(points: np.ndarray, others: np.ndarray) -> Iterator[np.ndarray]:
    """Blocks of rows of the matrix of squared distances."""
    step, norms = max(1, BLOCK // max(1, len(others))), np.einsum("ij,ij->i", others, others)
    for start in range(0, len(points), step):
        block = points[start : start + step]
        squares = np.einsum("ij,ij->i", block, block)[:, None] + norms - 2 * block @ others.T
        yield np.maximum(squares, 0.0, out=squares)


def nearest_distance(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """From each point to the nearest of `others`; infinite if there are none."""
    if not len(others) or not len(points):
        return np.full(len(points), np.inf)
    return np.sqrt(
        np.concatenate([block.min(axis=1) for block in squared_distances(points, others)])
    )


MOST_THRESHOLDS = 8
MOST_TARGETS = 1_000
"""Rows of G that stand for the pool."""


class VarianceReduction:
    """The gain of each case, kept up to date as cases are picked.

    Parameters
    ----------
    G : ndarray of shape (n_cases, n_thresholds, n_weights)
    w : ndarray of shape (n_cases, n_thresholds)
        What the variance of each case counts for at each threshold; 0 for nothing.
    """

    def __init__(self, G: np.ndarray, w: np.ndarray) -> None:
        self._R = _targets(G, w)  # M = R' R
        self._G = G = _with_few_thresholds(G)
        self._U = np.empty((G.shape[2], 0), G.dtype)  # C = I - U U'
        self._K = _outer(G, G)
        blocks = (self._times(self._R.T, rows) for rows in np.array_split(G, len(G) // 500 + 1))
        self._S = np.concatenate([_outer(block, block) for block in blocks])

    def gains(self) -> np.ndarray:
        """For each case, given the picks so far."""
        solved = np.linalg.solve(self._K + np.eye(self._K.shape[1]), self._S)
        return np.maximum(np.trace(solved, axis1=1, axis2=2), 0.0)

    def note_pick(self, j: int) -> None:
        values, vectors = np.linalg.eigh(self._K[j])
        root = vectors / np.sqrt(1 + np.maximum(values, 0.0))
        U = self._covariance_times(self._G[j].T) @ root.astype(self._G.dtype)
        MU = self._R.T @ (self._R @ U)
        both = self._times(np.hstack([U, self._covariance_times(MU)]), self._G).astype(float)
        A, E = np.split(both, 2, axis=2)
        half = _outer(E - A @ (U.T @ MU) / 2, A)
        self._K -= _outer(A, A)
        self._S -= half + half.transpose(0, 2, 1)
        self._U = np.hstack([self._U, U])

    def _covariance_times(self, X: np.ndarray) -> np.ndarray:
        return X - self._U @ (self._U.T @ X)

    @staticmethod
    def _times(X: np.ndarray, G: np.ndarray) -> np.ndarray:
        """G_j X for each j, as one product of matrices."""
        return (G.reshape(-1, G.shape[2]) @ X).reshape(*G.shape[:2], X.shape[1])


def _outer(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    return (A @ B.transpose(0, 2, 1)).astype(float)


def _targets(G: np.ndarray, w: np.ndarray) -> np.ndarray:
    """R, such that R' R is M. With many rows, each is kept with a chance that follows its size."""
    rows, weight = G.reshape(-1, G.shape[2]), w.ravel().astype(float)
    kept = np.flatnonzero(weight)
    size = weight * np.einsum("ij,ij->i", rows, rows)
    if len(kept) > MOST_TARGETS and size.any():
        step = size.sum() / MOST_TARGETS
        points = (np.arange(MOST_TARGETS) + 0.5) * step
        kept, times = np.unique(np.searchsorted(np.cumsum(size), points), return_counts=True)
        weight[kept] *= times * step / size[kept]
    return rows[kept] * np.sqrt(weight[kept, None]).astype(G.dtype)


def _with_few_thresholds(G: np.ndarray) -> np.ndarray:
    """Neighbouring thresholds of a long scale are nearly alike, so they are merged."""
    if G.shape[1] <= MOST_THRESHOLDS:
        return G
    parts = np.array_split(G, MOST_THRESHOLDS, axis=1)
    return np.stack([part.sum(axis=1) / part.shape[1] ** 0.5 for part in parts], axis=1)
