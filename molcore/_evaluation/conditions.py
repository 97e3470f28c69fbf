"""The conditions that mark out a kind of case, and how a person would say them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from molcore._data.cases import Cases
from molcore._nouns import singular
from molcore.inspection._values import label_of, parts_of, values_by_case, views_with

# Each pair has the words for a test that is passed, and for one that is not.
OF_THE_CASE = {
    "is": ("{name} is {value}", "{name} is anything but {value}"),
    "includes": ("{name} includes {value}", "{name} does not include {value}"),
    ">=": ("{name} is {value}", "{name} is {opposite} or empty"),
    "<": ("{name} is {value}", "{name} is {opposite}, or empty"),
    "empty": ("{name} is empty", "{name} is filled in"),
}
OF_FINDINGS = {
    "is": ("at least one {noun} has the {name} {value}", "no {noun} has the {name} {value}"),
    "includes": (
        "at least one {noun} has {value} among its {name}",
        "no {noun} has {value} among its {name}",
    ),
    ">=": ("at least one {noun}'s {name} is {value}", "no {noun}'s {name} is {value}"),
    "<": ("at least one {noun}'s {name} is {value}", "no {noun}'s {name} is {value}"),
    "empty": ("at least one {noun} has no {name}", "every {noun} has its {name} filled in"),
}
OF_A_VIEW = ("there is at least one {noun}", "there is no {noun}")
OF_NO_HISTORY = ("there is no {name}", "the {name} is known")


@dataclass(frozen=True)
class Condition:
    """That some finding of a case passes a test or, with `none`, that no finding does.

    Attributes
    ----------
    subject, test : a column with "is", "includes", ">=", "<" or "empty"; or a view with "has".
    values : the edge of a range, or the values or tags of which any will do.
    of_case : whether the column has one value for each case. It is then empty in a case that lacks
        its view, as it is in the user's table.
    """

    subject: Hashable
    test: str
    values: tuple[Any, ...] = ()
    of_case: bool = False
    none: bool = False

    def holds(self, cases: Cases, cells: pd.Series | None = None) -> np.ndarray:
        """A mask of the cases. `cells` are those of `single_values`, if they are at hand."""
        found = np.zeros(len(cases), bool)
        if self.test == "has":
            found[cases.case_index(str(self.subject))] = True
            return found != self.none
        cells = single_values(cases, self.subject) if cells is None else cells
        if self.test == "empty" and self.of_case:
            found[cells.dropna().index] = True
            return found == self.none
        found[cells.index[self._passes(cells).to_numpy(bool)]] = True
        return found != self.none

    def _passes(self, cells: pd.Series) -> pd.Series:
        if self.test == "empty":
            return cells.isna()
        if self.test in ("is", "includes"):
            return cells.isin(self.values)
        (edge,) = self.values
        return cells >= edge if self.test == ">=" else cells < edge

    def words(self, cases: Cases) -> str:
        if self.test == "has":
            return OF_A_VIEW[self.none].format(noun=_noun(cases, [str(self.subject)]))
        forms = (OF_THE_CASE if self.of_case else OF_FINDINGS)[self.test]
        if self.test == "empty" and cases.types.get(self.subject) == "history":
            forms = OF_NO_HISTORY
        value = " or ".join(f'"{label_of(value)}"' for value in self.values)
        opposite = ""
        if self.test in (">=", "<"):
            below, above = _sides(*self.values)
            value, opposite = (below, above) if self.test == "<" else (above, below)
        return forms[self.none].format(
            name=cases.plain_names.get(self.subject, self.subject),
            noun=_noun(cases, views_with(cases, self.subject)),
            value=value,
            opposite=opposite,
        )


def in_words(conditions: Sequence[Condition], cases: Cases) -> str:
    """All the conditions in one clause. Values that a column must not have are named together."""
    joined: dict[Condition, Condition] = {}
    for condition in conditions:
        key = condition
        if condition.none and condition.test in ("is", "includes"):
            key = replace(condition, values=())
        earlier = joined[key].values if key in joined else ()
        joined[key] = replace(condition, values=earlier + condition.values)
    *others, last = (condition.words(cases) for condition in joined.values())
    return f"{', '.join(others)}, and {last}" if others else last


def whole_values(cases: Cases, column: Hashable) -> pd.Series:
    """The column's cells, indexed by their case. Tags are tuples, however they were given."""
    cells = values_by_case(cases, column)
    if cases.types.get(column) != "tags":
        return cells
    return cells.astype(object).map(lambda cell: tuple(parts_of(cell, "tags")) or None)


def single_values(cases: Cases, column: Hashable) -> pd.Series:
    """The column's cells, indexed by their case. Each of a cell's tags stands alone."""
    cells = whole_values(cases, column)
    return cells.explode() if cells.dtype == object else cells


def _sides(edge: Any) -> tuple[str, str]:
    """What lies below an edge, and what lies at it or above."""
    label = label_of(edge)
    if isinstance(edge, pd.Timestamp | pd.Timedelta):
        return f"before {label}", f"{label} or later"
    return f"under {label}", f"{label} or more"


def _noun(cases: Cases, views: Sequence[str]) -> str:
    """What a finding of any of these views is called."""
    noun = singular(views[0]) if len(views) == 1 else "finding"
    return f"earlier {noun}" if set(views) <= set(cases.in_reach) else noun
