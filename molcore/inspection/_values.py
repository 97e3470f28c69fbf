"""The values of a column as people speak of them: labels and round numbers."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from molcore._data.cases import Cases
from molcore._privacy import common_range
from molcore.columns import type_named

EMPTY = "(empty)"


def columns_of(cases: Cases) -> list[Hashable]:
    return list(dict.fromkeys(column for view in cases.views for column in cases.findings(view)))


def views_with(cases: Cases, column: Hashable) -> list[str]:
    return [view for view in cases.views if column in cases.findings(view)]


def values_by_case(cases: Cases, column: Hashable) -> pd.Series:
    """The column's cells in all views that have it, indexed by the position of their case."""
    parts = [
        cases.findings(view)[column].set_axis(cases.case_index(view))
        for view in views_with(cases, column)
    ]
    return pd.concat([part for part in parts if len(part)] or parts)


def is_ordered(values: pd.Series) -> bool:
    """Whether they are numbers, dates or times."""
    return values.dtype.kind in "iufmM"


def is_free(cases: Cases, column: Hashable) -> bool:
    """Whether the cells are texts or pictures, of which each is one case's own."""
    return column in cases.types and type_named(cases.types[column]).display != "value"


def parts_of(cell: Any, kind: str | None) -> list[str]:
    """The different words of a text, or the tags of a list. Other cells have none."""
    kind = "tags" if isinstance(cell, tuple) else kind
    return type_named(kind).parts(cell) if kind and pd.isna(cell) is not True else []


def without_part(cell: Any, kind: str | None, part: str) -> Any:
    return type_named(kind or "tags").without(cell, part)


def round_quantiles(values: pd.Series, shares: Any, groups: np.ndarray | None) -> list[Any]:
    """Different round values near these quantiles, rising: days, hours, or few digits.

    Given the cases' `groups`, they keep within the range that may be shown.
    """
    filled = values.dropna()
    if filled.empty:
        return []
    found = filled.quantile(shares, interpolation="nearest")
    if groups is not None:
        shown = common_range(filled, groups)
        if shown is None:
            return []
        found = found.clip(*shown)
    if values.dtype.kind in "mM":
        return list(found.dt.round("D" if values.dtype.kind == "M" else "h").unique())
    exact = found.unique().astype(float)
    gaps = np.diff(exact, prepend=-np.inf, append=np.inf)
    room = np.minimum(gaps[:-1], gaps[1:]) / 3 if len(exact) > 1 else np.abs(exact) / 100
    return list(dict.fromkeys(map(_rounded, exact, room)))


def label_of(value: Any) -> str:
    if isinstance(value, pd.Timestamp):
        return f"{value:%Y-%m-%d}"
    if isinstance(value, pd.Timedelta):
        return "{:02d}:{:02d}".format(*divmod(int(value.total_seconds()) // 60, 60))
    if pd.isna(value):
        return EMPTY
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _rounded(number: float, room: float) -> float:
    """The number of fewest digits within `room` of this one."""
    nearby = (float(f"{number:.{digits}g}") for digits in range(1, 18))
    return next(near for near in nearby if abs(near - number) <= room)
