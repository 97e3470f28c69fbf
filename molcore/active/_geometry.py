"""Cases as points, and distances between sets of them without an all-pairs matrix."""

from collections.abc import Iterator

import numpy as np

from molcore._data.cases import Cases
from molcore._data.segments import Segments
from molcore._encoding.view import ViewEncoder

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
