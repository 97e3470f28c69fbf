"""Seeded splits that keep each group on one side, or that test only on later cases."""

import numpy as np
import pandas as pd

from molcore._data.cases import Cases

Folds = list[tuple[np.ndarray, np.ndarray]]


def group_codes(groups: np.ndarray | None, n: int) -> np.ndarray:
    return np.arange(n) if groups is None else pd.factorize(groups)[0]


def fold_codes(cases: Cases) -> np.ndarray:
    """What folds keep together: each case's moment, numbered in order, or else its group."""
    if cases.times is None:
        return group_codes(cases.groups, len(cases))
    return pd.factorize(cases.times, sort=True)[0]


def case_folds(cases: Cases, n_folds: int, rng: np.random.Generator) -> Folds:
    return group_folds(fold_codes(cases), n_folds, rng, cases.times is not None)


def group_folds(
    codes: np.ndarray, n_folds: int, rng: np.random.Generator, in_time: bool = False
) -> Folds:
    """(train, test) positions of up to `n_folds` folds; none if there is only one group.

    If the codes are moments `in_time`, the later half of the cases is cut into periods, the latest
    first, and each is tested after training on all before it.
    """
    if in_time:
        starts = np.sort(codes)[len(codes) * np.arange(n_folds, 2 * n_folds) // (2 * n_folds)]
        edges = np.unique([*starts.clip(codes.min() + 1), codes.max() + 1])
        periods = np.searchsorted(edges, codes, side="right")
        latest_first = np.unique(periods[periods > 0])[::-1]
        return [(np.flatnonzero(periods < p), np.flatnonzero(periods == p)) for p in latest_first]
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
