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
    n_candidates : only the first so many cases can be picked. By default all can.
    """

    def __init__(self, G: np.ndarray, w: np.ndarray, n_candidates: int | None = None) -> None:
        R = _targets(G, w)
        G = _with_few_thresholds(G[:n_candidates])
        # The grade of a piece says nothing of the weights of whole findings.
        is_moved = G.any(axis=(0, 1))
        if not is_moved.all():
            G, R = G[:, :, is_moved], R[:, is_moved]
        self._R = R  # M = R' R
        # Each pick multiplies all of G by a few columns, which is twice as quick in this layout.
        self._G = np.ascontiguousarray(G.transpose(2, 1, 0))
        self._U = np.empty((G.shape[2], 0), G.dtype)  # C = I - U U'
        K = G @ G.transpose(0, 2, 1)
        blocks = (np.tensordot(some, R.T, 1) for some in np.array_split(G, len(G) // 500 + 1))
        S = np.concatenate([block @ block.transpose(0, 2, 1) for block in blocks])
        self._K, self._S = (each.transpose(1, 2, 0).astype(float, order="C") for each in (K, S))

    def gains(self) -> np.ndarray:
        """For each candidate, given the picks so far."""
        K, S = self._K.transpose(2, 0, 1), self._S.transpose(2, 0, 1)
        solved = np.linalg.solve(K + np.eye(K.shape[1]), S)
        return np.maximum(np.trace(solved, axis1=1, axis2=2), 0.0)

    def note_pick(self, j: int) -> None:
        """Update every K_ii and S_i, as if case j had been graded."""
        values, vectors = np.linalg.eigh(self._K[:, :, j])
        inverse_root = vectors / np.sqrt(1 + np.maximum(values, 0.0))
        U = self._covariance_times(self._G[:, :, j]) @ inverse_root.astype(self._G.dtype)
        MU = self._R.T @ (self._R @ U)
        both = _each_times(self._G, np.hstack([U, self._covariance_times(MU)])).astype(float)
        GU, GCMU = np.split(both, 2)
        half = _outer(GCMU - _each_times(GU, U.T @ MU) / 2, GU)
        self._K -= _outer(GU, GU)
        self._S -= half + half.transpose(1, 0, 2)
        self._U = np.hstack([self._U, U])

    def _covariance_times(self, X: np.ndarray) -> np.ndarray:
        return X - self._U @ (self._U.T @ X)


def _each_times(G: np.ndarray, X: np.ndarray) -> np.ndarray:
    """G_j X for each j, as one product. G_j is `G[:, :, j].T`, and the result is laid out alike."""
    return np.tensordot(X.T, G, 1)


def _outer(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """A_j B_j' for each j, with j as the last axis."""
    return np.asarray(np.einsum("wkj,wlj->klj", A, B))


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
