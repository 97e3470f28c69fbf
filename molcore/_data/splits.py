"""Seeded splits that keep each group on one side."""

from typing import Any

import numpy as np
import pandas as pd


def group_codes(groups: np.ndarray | None, n: int) -> np.ndarray:
    return np.arange(n) if groups is None else pd.factorize(groups)[0]


def _position(codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With groups laid end to end in random order, the midpoint of each row's group, in (0, 1)."""
    sizes = np.bincount(codes)
    order = rng.permutation(len(sizes))
    middle = np.empty(len(sizes))
    middle[order] = (np.cumsum(sizes[order]) - sizes[order] / 2) / len(codes)
    return middle[codes]


def group_folds(
    codes: np.ndarray, n_folds: int, rng: np.random.Generator
) -> list[tuple[np.ndarray, np.ndarray]]:
    """(train, test) positions of up to `n_folds` folds; none if there is only one group."""
    fold = (_position(codes, rng) * n_folds).astype(int)
    used = np.unique(fold)
    if len(used) < 2:
        return []
    return [(np.flatnonzero(fold != f), np.flatnonzero(fold == f)) for f in used]


def group_split(
    codes: np.ndarray, test_share: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """(train, test) positions. Neither is empty if there are two groups or more."""
    position = _position(codes, rng)
    test = (position <= max(test_share, position.min())) & (position < position.max())
    return np.flatnonzero(~test), np.flatnonzero(test)


def sample(n: int, most: int, rng: np.random.Generator) -> np.ndarray:
    """Sorted positions of at most `most` of `n` rows."""
    return np.arange(n) if n <= most else np.sort(rng.choice(n, most, replace=False))


def spread_over(rows: Any, most: int) -> Any:
    """At most `most` of the rows, evenly spaced: a sample that needs no seed."""
    n = rows.shape[0]
    return rows if n <= most else rows[np.arange(most) * n // most]
