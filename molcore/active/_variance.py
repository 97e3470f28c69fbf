"""How far the grade of each candidate would lower the model's doubt about the pool."""

from __future__ import annotations

import numpy as np

MOST_THRESHOLDS = 8
MOST_TARGETS = 1_000
"""Rows of the sensitivities that stand for the pool."""


class VarianceReduction:
    """How far each case's grade would lower the model's doubt about the pool, as cases are picked.

    G_j holds case j's sensitivities, a row per threshold, in weights whose posterior covariance C
    starts as the identity. With K_ij = G_i C G_j', grading j lowers the pool's weighted variance by

        trace((I + K_jj)^-1 S_j),   S_j = sum_i K_ji w_i K_ij = G_j C M C G_j',
        M = sum_i G_i' w_i G_i

    and takes U U' off C, where U = C G_j' (I + K_jj)^(-1/2). None of this depends on what the grade
    turns out to be. Only the small blocks K_jj and S_j are kept, and no matrix of all pairs.

    Parameters
    ----------
    G : ndarray of shape (n_cases, n_thresholds, n_weights)
    w : ndarray of shape (n_cases, n_thresholds)
        What the variance of each case counts for at each threshold; 0 for nothing.
    """

    def __init__(self, G: np.ndarray, w: np.ndarray) -> None:
        self._R = _targets(G, w)  # M = R' R
        G = _with_few_thresholds(G)
        self._G = G
        self._U = np.empty((G.shape[2], 0), G.dtype)  # C = I - U U'
        self._K = _outer(G, G)
        blocks = (_each_times(some, self._R.T) for some in np.array_split(G, len(G) // 500 + 1))
        self._S = np.concatenate([_outer(block, block) for block in blocks])

    def gains(self) -> np.ndarray:
        """For each case, given the picks so far."""
        solved = np.linalg.solve(self._K + np.eye(self._K.shape[1]), self._S)
        return np.maximum(np.trace(solved, axis1=1, axis2=2), 0.0)

    def note_pick(self, j: int) -> None:
        """Update every K_ii and S_i, as if case j had been graded."""
        values, vectors = np.linalg.eigh(self._K[j])
        inverse_root = vectors / np.sqrt(1 + np.maximum(values, 0.0))
        U = self._covariance_times(self._G[j].T) @ inverse_root.astype(self._G.dtype)
        MU = self._R.T @ (self._R @ U)
        both = _each_times(self._G, np.hstack([U, self._covariance_times(MU)])).astype(float)
        GU, GCMU = np.split(both, 2, axis=2)
        half = _outer(GCMU - GU @ (U.T @ MU) / 2, GU)
        self._K -= _outer(GU, GU)
        self._S -= half + half.transpose(0, 2, 1)
        self._U = np.hstack([self._U, U])

    def _covariance_times(self, X: np.ndarray) -> np.ndarray:
        return X - self._U @ (self._U.T @ X)


def _each_times(G: np.ndarray, X: np.ndarray) -> np.ndarray:
    """G_j X for each j, as one product of matrices."""
    n_cases, n_thresholds, n_weights = G.shape
    return (G.reshape(-1, n_weights) @ X).reshape(n_cases, n_thresholds, X.shape[1])


def _outer(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """A_j B_j' for each j."""
    return (A @ B.transpose(0, 2, 1)).astype(float)


def _targets(G: np.ndarray, w: np.ndarray) -> np.ndarray:
    """R, such that R' R is M. With many rows, each is kept with a chance that follows its size."""
    rows = G.reshape(-1, G.shape[2])
    weight = w.ravel().astype(float)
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
