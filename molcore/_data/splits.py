"""Seeded splits that keep each group on one side."""

import numpy as np
import pandas as pd


def group_codes(groups: np.ndarray | None, n: int) -> np.ndarray:
    return np.arange(n) if groups is None else pd.factorize(groups)[0]


def group_folds(
    codes: np.ndarray, n_folds: int, rng: np.random.Generator
) -> list[tuple[np.ndarray, np.ndarray]]:
    """(train, test) positions of up to `n_folds` folds; none if there is only one group."""
    from sklearn.model_selection import GroupKFold  # slow to import, and validating needs no folds

    if (n_folds := min(n_folds, len(pd.unique(codes)))) < 2:
        return []
    folds = GroupKFold(n_folds, shuffle=True, random_state=int(rng.integers(2**31 - 1)))
    return list(folds.split(codes, groups=codes))


def group_split(
    codes: np.ndarray, test_share: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """(train, test) positions, by the share of groups. A single group is all for training."""
    from sklearn.model_selection import GroupShuffleSplit

    if (n_groups := len(pd.unique(codes))) < 2:
        return np.arange(len(codes)), np.arange(0)
    n_test = int(np.clip(round(test_share * n_groups), 1, n_groups - 1))
    split = GroupShuffleSplit(1, test_size=n_test, random_state=int(rng.integers(2**31 - 1)))
    return next(split.split(codes, groups=codes))


def sample(n: int, most: int, rng: np.random.Generator) -> np.ndarray:
    """Sorted positions of at most `most` of `n` rows."""
    return np.arange(n) if n <= most else np.sort(rng.choice(n, most, replace=False))
