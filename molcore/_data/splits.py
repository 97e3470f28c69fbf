"""Seeded splits that keep each group on one side, or that test only on later cases."""

import numpy as np
import pandas as pd

from molcore._data.cases import Cases

Split = tuple[np.ndarray, np.ndarray]
"""The positions to train on, and those to test on."""
Folds = list[Split]


def group_codes(groups: np.ndarray | None, n_cases: int) -> np.ndarray:
    """Number each case's group. Without groups, each case is one of its own."""
    return np.arange(n_cases) if groups is None else pd.factorize(groups)[0]


def fold_codes(cases: Cases) -> np.ndarray:
    """Number what folds keep together: each case's moment, in order, or else its group."""
    if cases.times is None:
        return group_codes(cases.groups, len(cases))
    return pd.factorize(cases.times, sort=True)[0]


def case_folds(cases: Cases, n_folds: int, rng: np.random.Generator) -> Folds:
    """Make folds by the cases' times, if they have them, and else by their groups."""
    return group_folds(fold_codes(cases), n_folds, rng, in_time=cases.times is not None)


def group_folds(
    codes: np.ndarray, n_folds: int, rng: np.random.Generator, in_time: bool = False
) -> Folds:
    """Make up to `n_folds` folds that keep equal codes together; none if all codes are equal.

    With `in_time`, the codes are moments, and each fold tests on later cases than it trains on.
    """
    if in_time:
        return _forward_folds(codes, n_folds)
    from sklearn.model_selection import GroupKFold  # slow to import, and validating needs no folds

    n_folds = min(n_folds, len(pd.unique(codes)))
    if n_folds < 2:
        return []
    folds = GroupKFold(n_folds, shuffle=True, random_state=_seed(rng))
    return list(folds.split(codes, groups=codes))


def _forward_folds(moments: np.ndarray, n_folds: int) -> Folds:
    """Cut the later half of the cases into periods, and test each after all that came before.

    The latest period comes first.
    """
    first_cases = len(moments) * np.arange(n_folds, 2 * n_folds) // (2 * n_folds)
    starts = np.sort(moments)[first_cases].clip(moments.min() + 1)
    edges = np.unique([*starts, moments.max() + 1])
    period = np.searchsorted(edges, moments, side="right")
    return [
        (np.flatnonzero(period < tested), np.flatnonzero(period == tested))
        for tested in np.unique(period[period > 0])[::-1]
    ]


def group_split(codes: np.ndarray, test_share: float, rng: np.random.Generator) -> Split:
    """Set aside a share of the groups for testing. A single group is all for training."""
    from sklearn.model_selection import GroupShuffleSplit

    n_groups = len(pd.unique(codes))
    if n_groups < 2:
        return np.arange(len(codes)), np.arange(0)
    n_tested = int(np.clip(round(test_share * n_groups), 1, n_groups - 1))
    split = GroupShuffleSplit(n_splits=1, test_size=n_tested, random_state=_seed(rng))
    return next(split.split(codes, groups=codes))


def sample(n_rows: int, most: int, rng: np.random.Generator) -> np.ndarray:
    """Draw the positions of at most `most` rows, in their order."""
    if n_rows <= most:
        return np.arange(n_rows)
    return np.sort(rng.choice(n_rows, most, replace=False))


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31 - 1))
