"""An ordinary value of each column that may be shown, from which a made-up case can be built."""

from __future__ import annotations

import numpy as np
import pandas as pd

from molcore._data.cases import Cases
from molcore._data.splits import group_codes
from molcore._monitoring.measures import Fitted
from molcore._privacy import common_range, common_values
from molcore._statistics import spread_over
from molcore.columns import ColumnType
from molcore.columns._category import Category
from molcore.columns._number import Number
from molcore.columns._reading import Array
from molcore.columns._tags import Tags
from molcore.columns._text import Text

MOST_FINDINGS = 1_000
N_WORDS = 3
SHORTEST_TELLING_WORD = 5

Example = float | str | list[str]


def ordinary_values(model: Fitted, cases: Cases) -> dict[str, dict[str, Example]]:
    """By view and column: a middling number, or the commonest category, tag or words.

    A column is left out if it has no such value, or none that passes the gate for privacy.
    """
    groups = group_codes(cases.groups, len(cases))
    examples: dict[str, dict[str, Example]] = {}
    for view, encoder in model.encoders_.items():
        owners = cases.case_index(view)
        rows = spread_over(np.arange(len(owners)), MOST_FINDINGS)
        table = cases.features(view).take(rows)
        examples[view] = {}
        for column, kind in encoder.types.items():
            if isinstance(kind, Number | Category | Tags | Text):
                example = _ordinary(kind, table.array(column), owners[rows], groups)
                if example is not None:
                    examples[view][str(column)] = example
    return examples


def _ordinary(
    kind: ColumnType, column: Array, owners: np.ndarray, groups: np.ndarray
) -> Example | None:
    """`owners` has each cell's case, and `groups` each case's group."""
    values = kind.values_of(column)
    cells = pd.Series(kind.for_encoder(values), owners)[~kind.is_empty(values)]
    if isinstance(kind, Number):
        return _middling(cells, groups)
    items = cells if isinstance(kind, Category) else cells.map(kind.parts).explode()
    common = [str(item) for item in common_values(items, groups).index]
    if not common:
        return None
    if isinstance(kind, Text):
        long_first = sorted(common, key=lambda word: len(word) < SHORTEST_TELLING_WORD)
        return " ".join(long_first[:N_WORDS])
    return common[:1] if isinstance(kind, Tags) else common[0]


def _middling(numbers: pd.Series, groups: np.ndarray) -> float | None:
    """The median, with as few digits as keep it among the numbers that may be shown."""
    shown = common_range(numbers, groups)
    if shown is None:
        return None
    lower, median, upper = np.quantile(numbers.clip(*shown), [0.3, 0.5, 0.7], method="nearest")
    rounded = (float(f"{median:.{digits}g}") for digits in range(1, 18))
    return next(number for number in rounded if lower <= number <= upper)
