"""The one gate that a value of the data passes before it is named in a report or a log.

A value may be shown only if many cases in several groups have it. One patient counts once, however
many findings or cases they have. Throughout, `groups` has a code for each case, and a series of
values is indexed by the position of each value's case.
"""

from typing import Any

import numpy as np
import pandas as pd

FEWEST_CASES = 10
FEWEST_GROUPS = 3
FIRST_FEW = 500
"""So many cases are mostly enough, and then the rest need not be counted."""


def _are_enough(n_cases: np.ndarray, n_groups: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Whether so many cases, in so many groups, point to no one. Of two groups, both will do."""
    fewest_groups = np.clip(groups.max(initial=0) + 1, 2, FEWEST_GROUPS)
    return np.asarray((n_cases >= FEWEST_CASES) & (n_groups >= fewest_groups))


def common_values(values: pd.Series, groups: np.ndarray) -> pd.Series:
    """The number of cases with each value that may be shown, the most common first."""
    codes, distinct = pd.factorize(values.to_numpy(object))
    holders = pd.DataFrame({"value": codes, "case": values.index.to_numpy(int)})
    holders = holders[codes >= 0].drop_duplicates()
    holding_groups = holders.assign(case=groups[holders["case"]]).drop_duplicates()
    n_cases = np.bincount(holders["value"], minlength=len(distinct))
    n_groups = np.bincount(holding_groups["value"], minlength=len(distinct))
    counts = pd.Series(n_cases, pd.Index(distinct, tupleize_cols=False))
    common = counts[_are_enough(n_cases, n_groups, groups)]
    return common.sort_values(ascending=False, kind="stable")


def is_common(cases: np.ndarray | pd.Index, groups: np.ndarray) -> bool:
    """Whether something that the cases at these positions share may be shown."""
    return _first_enough(np.asarray(cases, int), groups) is not None


def common_range(values: pd.Series, groups: np.ndarray) -> tuple[Any, Any] | None:
    """The lowest and highest number or date that may be shown, as enough cases lie beyond each.

    It is None if the cases are too few for any.
    """
    rising = values.dropna().sort_values(kind="stable")
    cases = rising.index.to_numpy(int)
    from_below, from_above = _first_enough(cases, groups), _first_enough(cases[::-1], groups)
    if from_below is None or from_above is None:
        return None
    lowest, highest = rising.iloc[[from_below, -1 - from_above]]
    return (lowest, highest) if lowest <= highest else None


def _first_enough(cases: np.ndarray, groups: np.ndarray) -> int | None:
    """The first place among these cases up to which they are enough, or None."""
    for some in (cases[:FIRST_FEW], cases):
        n_cases = np.cumsum(~pd.Index(some).duplicated())
        n_groups = np.cumsum(~pd.Index(groups[some]).duplicated())
        are_enough = _are_enough(n_cases, n_groups, groups)
        if are_enough.any():
            return int(are_enough.argmax())
    return None
