"""Candidates as points, and the distances between them."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from molcore._data.cases import Cases
from molcore._data.findings import Segments
from molcore._encoding.view import ViewEncoder

BLOCK = 2_000_000
"""Distances computed at a time."""
OUTLIER = 3.0
"""Standardised features are clipped here, or diversity would chase outliers."""


def embed(cases: Cases, encoders: dict[str, ViewEncoder]) -> np.ndarray:
    """Cases as points: per view, whether it is present, and its findings' mean features.

    Each view is scaled to the same spread. Text and pictures count through the leading directions
    of what their encoders give.
    """
    blocks = []
    for view, encoder in encoders.items():
        block = np.zeros((len(cases), encoder.width + 1), dtype=np.float32)
        segments = Segments(cases.case_index(view))
        if len(segments.owner):
            X = as_points(encoder.transform(cases.features(view), np.float32), encoder)
            mean = segments.reduce(np.add, X) / segments.reduce(np.add, np.ones((len(X), 1)))
            block[segments.owners, 0] = 1.0
            block[segments.owners, 1:] = mean
        blocks.append(block)
    return np.hstack(blocks)


def as_points(X: np.ndarray, encoder: ViewEncoder) -> np.ndarray:
    """Findings as points, from the dense matrix that their encoder gives."""
    return np.clip(X, -OUTLIER, OUTLIER) / np.float32(max(1, len(encoder.columns)) ** 0.5)


def squared_distances(points: np.ndarray, others: np.ndarray) -> Iterator[np.ndarray]:
    """The matrix of squared distances, a block of rows at a time, as all of it may be vast."""
    n_rows = max(1, BLOCK // max(1, len(others)))
    norms_of_others = np.einsum("ij,ij->i", others, others)
    for start in range(0, len(points), n_rows):
        block = points[start : start + n_rows]
        norms = np.einsum("ij,ij->i", block, block)
        squares = norms[:, None] + norms_of_others - 2 * block @ others.T
        yield np.maximum(squares, 0.0, out=squares)


def nearest_distance(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """From each point to the nearest of `others`; infinite if there are none."""
    if not len(others) or not len(points):
        return np.full(len(points), np.inf)
    least = [block.min(axis=1) for block in squared_distances(points, others)]
    return np.sqrt(np.concatenate(least))
