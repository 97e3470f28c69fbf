"""What to grade while there is no model: some of each kind of case, and no outlier."""

from __future__ import annotations

import numpy as np

from molcore._data.splits import sample
from molcore.active._points import squared_distances

REFERENCE_POINTS = 1_000
"""The candidates that stand for the pool."""
NEIGHBOURS = 3
"""An outlier is further from so many others than two points usually are from each other."""
NARROWNESS = 2.0
"""Two points at the usual distance are alike by exp(-NARROWNESS)."""


class Coverage:
    """How far the graded and picked points lack ones like each candidate, pick by pick.

    That is the candidate's mean likeness to the pool, less its mean likeness to them, as in kernel
    herding. Each point of the pool counts by one over the root of its density, so that a small kind
    of case has its turn early.
    """

    def __init__(self, points: np.ndarray, known: np.ndarray) -> None:
        some = sample(len(points), REFERENCE_POINTS, np.random.default_rng(0))
        self._is_outlier = _is_outlier(points, some)
        turned = _as_directions(np.vstack([points, known]))
        self._points, known = turned[: len(points)], turned[len(points) :]
        self._width = 2 * float(self._points.var(axis=0).sum()) / NARROWNESS or 1.0

        pool = self._points[some[~self._is_outlier[some]]]
        weight = self._likeness(pool, pool, np.ones(len(pool))) ** -0.5
        self._to_pool = self._likeness(self._points, pool, weight / weight.sum())
        self._to_known = self._likeness(self._points, known, np.ones(len(known)))
        self._n_known = len(known)

    def gains(self) -> np.ndarray:
        """From -1 to 1. An outlier has the least."""
        lack = self._to_pool - self._to_known / (self._n_known + 1)
        return np.where(self._is_outlier, -1.0, lack)

    def note_pick(self, index: int) -> None:
        self._to_known += self._likeness(self._points, self._points[[index]], np.ones(1))
        self._n_known += 1

    def _likeness(self, points: np.ndarray, others: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The weighted sum of each point's likeness to the others."""
        blocks = squared_distances(points, others)
        return np.concatenate([np.exp(-block / self._width) @ weight for block in blocks])


def _is_outlier(points: np.ndarray, some: np.ndarray) -> np.ndarray:
    k = min(NEIGHBOURS, len(some) // 2)
    blocks = squared_distances(points, points[some])
    to_neighbours = np.concatenate([np.partition(block, k, axis=1)[:, k] for block in blocks])
    usual = 2 * points.var(axis=0).sum()
    return np.asarray(to_neighbours > max(usual, np.median(to_neighbours[some])))


def _as_directions(points: np.ndarray) -> np.ndarray:
    """Each point's direction from the mean, beside the log of its distance.

    In many dimensions a bland point near the mean, such as a short text, is near to all others.
    """
    centred = points - points.mean(axis=0)
    radius = np.linalg.norm(centred, axis=1, keepdims=True)
    usual = np.median(radius) or 1.0
    return np.hstack([centred / np.hypot(radius, usual / 2), np.log1p(radius / usual)])
