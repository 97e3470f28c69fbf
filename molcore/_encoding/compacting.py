"""Chooses the dense columns that stand for a view's indicators and vectors."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from sklearn.utils.extmath import randomized_svd

from molcore._sampling import spread_over
from molcore.columns._encoded import Compaction, Encoded

OWN_COLUMNS = 64, 512
CELLS = 30_000_000
"""Frequent categories keep a column each while the matrix has fewer cells than this, within
OWN_COLUMNS. The others are told apart by CODE columns of random signs."""
CODE = 32
COMPONENTS = 32
SAMPLE, COMMON_WORDS = 4_000, 4_000


def compaction(columns: Sequence[Encoded]) -> Compaction:
    """`columns` has the training findings of each column of the view."""
    indicators = [_of_column(column) for column in columns if column.indicators is not None]
    vectors = [_directions(column.vectors) for column in columns if column.vectors.shape[1]]
    return Compaction(
        sparse.csr_array(sparse.block_diag(indicators) if indicators else (0, 0), dtype=np.float32),
        np.asarray(block_diag(*vectors), dtype=np.float32),
    )


def _of_column(column: Encoded) -> sparse.csr_array:
    """Its first block stands for it. The others, such as pairs of words, are for sparse models."""
    first = sparse.eye_array(column.indicators.shape[1], column.blocks[0], format="csr")
    return first @ _of_indicators(column.indicators[:, : column.blocks[0]])


def _of_indicators(indicators: sparse.csr_array) -> sparse.csr_array:
    n_rows, width = indicators.shape
    own = int(np.clip(CELLS // max(n_rows, 1), *OWN_COLUMNS))
    by_frequency = np.argsort(-np.bincount(indicators.indices, minlength=width), kind="stable")
    identity = sparse.eye_array(width, format="csc")
    if (indicators.data != 1).any() and width > COMPONENTS:  # weights of words, not categories
        common = identity[:, by_frequency[:COMMON_WORDS]]
        return common @ sparse.csr_array(_directions(spread_over(indicators, SAMPLE) @ common))
    if width <= own + CODE:
        return identity
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (width - own, CODE)) / np.sqrt(CODE)
    codes = identity[:, by_frequency[own:]] @ sparse.csr_array(signs)
    return sparse.hstack([identity[:, by_frequency[:own]], codes])


def _directions(X: np.ndarray | sparse.csr_array) -> np.ndarray:
    """The leading principal directions, scaled so that together they weigh as a few numbers do."""
    X = spread_over(X, SAMPLE)
    if X.shape[1] <= COMPONENTS or not X.shape[0]:
        return np.eye(X.shape[1], min(X.shape[1], COMPONENTS))
    _, lengths, directions = randomized_svd(
        X, min(COMPONENTS, X.shape[0]), n_iter=3, random_state=0
    )
    return directions.T * np.sqrt(4 * X.shape[0] / max((lengths**2).sum(), 1e-12))
