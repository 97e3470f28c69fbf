"""The lines of a points table, and the tests that each column offers for them."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, hstack

from molcore._data.findings import FeatureTable, series_of
from molcore._privacy import common_range, common_values
from molcore._storage import stored
from molcore.columns import ColumnType
from molcore.columns._cells import widened
from molcore.columns._history import History

MOST_ITEMS = 1_000
QUANTILES = np.r_[0.002, 0.005, 0.01, np.arange(1, 40) / 40, 0.985, 0.99, 0.995, 0.998]

WORKED_OUT_DECIMALS = 9

HOUR = 3_600
CLOCK_STEPS = (6 * HOUR, HOUR, 1_800, 900, 300, 60, 1)
"""In seconds: the steps of round times of day."""

_VERY_ROUND = re.compile(r"-?\d\.[05]0+e")
"""In scientific notation: one digit, or one and a half."""


@stored("points-line")
@dataclass(frozen=True)
class Line:
    """A finding of `view` gets the `points` if its cell in `column` passes the test.

    Parameters
    ----------
    test : ">=", "<", "in", "empty" or "always". An empty cell passes only the last two.
    value : the edge of ">=" and "<", or the list of "in". A time of day is in hours. A text or a
        list of tags passes "in" if it has any of the words or tags. An earlier grade counts by
        its place on the scale.
    """

    view: str
    column: Hashable
    test: str
    value: Any
    points: int

    def shown(self, kind: ColumnType | None) -> dict[str, object]:
        """The fields as people write them, and the test in `words`. A whole view has no `kind`."""
        value = self.value
        if kind is None:
            words = "Every finding"
        elif self.test == "empty":
            words = f"{self.column} is empty"
        elif self.test == "in":
            verb = "is" if kind.display == "value" else "has"
            words = f"{self.column} {verb} {_any_of(value)}"
        elif kind.name == "time":
            # An edge between two seconds is shown as the later, which is the first to reach it.
            value = kind.show(pd.Timedelta(seconds=np.ceil(round(value * HOUR, 6))))
            side = f"before {value}" if self.test == "<" else f"{value} or later"
            words = f"{self.column} is {side}"
        elif isinstance(kind, History) and kind.grades:
            value = kind.grades[math.ceil(value)]
            worse = "" if value == kind.grades[-1] else " or worse"
            side = f'milder than "{value}"' if self.test == "<" else f'"{value}"{worse}'
            words = f"{self.column} is {side}"
        else:
            number = np.format_float_positional(value, trim="-")  # with every digit that is applied
            side = f"under {number}" if self.test == "<" else f"{number} or more"
            words = f"{self.column} is {side}"
        return {
            "view": self.view,
            "column": self.column,
            "test": self.test,
            "value": value,
            "points": self.points,
            "words": words,
        }

    def passes(self, cells: ViewColumn) -> np.ndarray:
        """A mask of the findings whose cell passes the test."""
        if self.test == "in":
            return np.asarray(cells.has @ np.isin(cells.names, self.value) > 0)
        if self.test == "empty":
            return cells.empty
        if self.test == ">=":
            return cells.numbers >= self.value
        return cells.numbers < self.value


def merged(lines: list[Line]) -> list[Line]:
    """Each test once, with the sum of its points. Stored tables of format 3 may repeat a test."""
    by_test: dict[tuple[object, ...], Line] = {}
    for line in lines:
        test = line.view, line.column, line.test, str(line.value)
        earlier_points = by_test[test].points if test in by_test else 0
        by_test[test] = replace(line, points=earlier_points + line.points)
    return [line for line in by_test.values() if line.points]


def _any_of(names: list[str]) -> str:
    *others, last = (f'"{name}"' for name in names)
    return f"{', '.join(others)} or {last}" if others else last


@dataclass(frozen=True)
class ViewColumn:
    """One column of a view, as lines test it.

    Attributes
    ----------
    empty : a mask of the empty cells.
    numbers : the cells, if the column has an order; else NaN.
    names : the categories, tags or words in it, if it has no order.
    has : which of `names` each cell has.
    are_hours : whether the numbers are times of day.
    """

    empty: np.ndarray
    numbers: np.ndarray
    names: np.ndarray
    has: csr_array
    are_hours: bool = False

    @classmethod
    def of(cls, kind: ColumnType, table: FeatureTable, name: Hashable) -> ViewColumn:
        column = table.array(name)
        if kind.name == "number":
            column = widened(column)
        values = kind.values_of(column, name)
        empty = kind.is_empty(values)
        if isinstance(kind, History):
            # The mean of 0.1, 0.2 and 0.3 must pass "0.2 or more", as it does on paper.
            values, empty = values.round(WORKED_OUT_DECIMALS), np.isnan(values)
        if kind.name in ("number", "time", "history"):
            no_names, has_none = np.empty(0, object), csr_array((len(column), 0))
            return cls(empty, values, no_names, has_none, are_hours=kind.name == "time")

        if kind.display == "value":
            items = pd.Series(kind.measures(values).get("", []))
        else:
            filled = pd.Series(series_of(column).to_numpy(object))[~empty]
            items = filled.map(kind.parts).explode()

        items = items.dropna()  # they are indexed by their finding's row
        codes, names = pd.factorize(items)
        cells = (items.index.to_numpy(int), codes)
        has = csr_array((np.ones(len(codes)), cells), shape=(len(column), len(names)))
        numbers = np.full(len(column), np.nan)
        return cls(empty, numbers, np.array([str(item) for item in names], dtype=object), has)


@dataclass(frozen=True, eq=False)
class Offer:
    """The items that a column's lines can choose among: stretches between `edges`, or `names`.

    `has` says which items each finding has. The last item is the empty cell, and for a whole view,
    which has no `column`, it is being a finding of that view.
    """

    view: str
    column: Hashable
    has: csr_array
    edges: tuple[float, ...] = ()
    names: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, view: str, column: Hashable, cells: ViewColumn, owners: np.ndarray, groups: np.ndarray
    ) -> Offer:
        """Offer only what may be shown, as reports print the table.

        `owners` has each finding's case, and `groups` each case's group.
        """
        empty = csr_array(cells.empty[:, None].astype(float))
        filled = np.flatnonzero(~np.isnan(cells.numbers))
        roundest = _roundest_time if cells.are_hours else _roundest
        edges = round_edges(pd.Series(cells.numbers, owners).dropna(), groups, roundest)
        if edges:
            stretch = np.searchsorted(edges, cells.numbers[filled], side="right")
            shape = (len(cells.empty), len(edges) + 1)
            has = csr_array((np.ones(len(filled)), (filled, stretch)), shape=shape)
            return cls(view, column, hstack([has, empty], format="csr"), edges=edges)

        findings, items = cells.has.nonzero()
        shown = common_values(pd.Series(items, owners[findings]), groups)
        common = shown.index[:MOST_ITEMS].to_numpy(int)
        has = hstack([cells.has[:, common], empty], format="csr")
        return cls(view, column, has, names=tuple(cells.names[common]))

    def passing(self, items: np.ndarray) -> np.ndarray:
        """1 for each finding that has one of the items in this mask, and 0 for the others."""
        return np.minimum(self.has @ items.astype(float), 1.0)

    def line(self, items: np.ndarray, points: int) -> Line:
        """The line that gives points to the items in this mask."""
        value: list[str] | float | None = None
        if items[-1]:
            test = "always" if self.column is None else "empty"
        elif self.edges:
            test = "<" if items[0] else ">="
            value = self.edges[cut_of(items) - 1]
        else:
            test = "in"
            value = sorted(np.array(self.names)[items[:-1]].tolist())
        return Line(self.view, self.column, test, value, points)


def cut_of(items: np.ndarray) -> int:
    """For a mask of the stretches on one side of an edge, how many stretches lie below that."""
    return int(items.sum() if items[0] else items.argmax())


def round_edges(
    by_case: pd.Series, groups: np.ndarray, roundest: Callable[[float, float, float], float]
) -> tuple[float, ...]:
    """Near each of many quantiles a round number, and any such as 250 that lies between two."""
    shown = common_range(by_case, groups)
    if shown is None:
        return ()
    lowest, highest = shown
    numbers = by_case.to_numpy()
    quantiles = np.unique(np.quantile(numbers, QUANTILES, method="nearest"))
    each_value_counts = len(np.unique(numbers)) <= len(QUANTILES) / 2
    found = []
    for place, (below, quantile) in enumerate(pairwise(quantiles)):
        above = quantiles[min(place + 2, len(quantiles) - 1)]
        found.append(roundest(below, quantile, quantile if each_value_counts else above))
        between = roundest(below, quantile, quantile)
        if _VERY_ROUND.match(f"{between:e}"):
            found.append(between)

    edges = np.unique(found)
    return tuple(edges[(lowest < edges) & (edges <= highest)].tolist())


def _roundest(low: float, near: float, high: float) -> float:
    """Above `low` and at most `high`: the multiple of the largest step, nearest to `near`."""
    largest_power = int(np.log10(max(abs(low), abs(high)))) + 1
    for power in range(largest_power, largest_power - 16, -1):
        for step in (10.0**power, 0.5 * 10.0**power):
            for multiple in _multiples(near / step):
                number = float(f"{multiple * step:.14g}")
                if low < number <= high:
                    return number
    return near


def _roundest_time(low: float, near: float, high: float) -> float:
    """As `_roundest`, for hours since midnight: 7:15 is round, and 7.2 hours is not."""
    for step in CLOCK_STEPS:
        for multiple in _multiples(near * HOUR / step):
            hours = float(multiple * step / HOUR)
            if low < hours <= high:
                return hours
    return near


def _multiples(quotient: float) -> tuple[float, float, float]:
    """The whole numbers on both sides, the nearer first."""
    return round(quotient), np.floor(quotient), np.ceil(quotient)
