"""The lines of a points table, and the tests that each column offers for them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, hstack

from molcore._storage import stored
from molcore.columns import ColumnType

FEWEST_FINDINGS = 10
"""A line never names a value that fewer findings have."""
MOST_ITEMS = 1_000
QUANTILES = np.r_[0.002, 0.005, 0.01, np.arange(1, 40) / 40, 0.985, 0.99, 0.995, 0.998]


@stored("points-line")
@dataclass(frozen=True)
class Line:
    """A finding of `view` gets the `points` if its cell in `column` passes the test.

    Parameters
    ----------
    test : ">=", "<", "in", "empty" or "always". An empty cell passes only the last two.
    value : the edge of ">=" and "<", or the list of "in". A time of day is in hours. A text or a
        list of tags passes "in" if it has any of the words or tags.
    """

    view: str
    column: Hashable
    test: str
    value: Any
    points: int

    def shown(self, kind: ColumnType | None) -> dict[str, Any]:
        """The fields as people write them, and the test as a sentence."""
        value, words = self.value, f"{self.column} is empty" if kind else "Every finding"
        if kind and self.test == "in":
            *others, last = (f'"{name}"' for name in value)
            verb = "is" if kind.display == "value" else "has"
            words = f"{self.column} {verb} {', '.join(others)}{' or ' * bool(others)}{last}"
        elif kind and self.test != "empty":
            is_time = kind.name == "time"
            value = kind.show(pd.Timedelta(hours=value)) if is_time else value
            forms = (
                ("{} or later", "before {}") if is_time else ("{:.14g} or more", "under {:.14g}")
            )
            words = f"{self.column} is {forms[self.test == '<'].format(value)}"
        return vars(self) | {"value": value, "words": words}

    def passes(self, cells: ViewColumn) -> np.ndarray:
        if self.test == "in":
            return np.asarray(cells.has[:, np.isin(cells.names, self.value)].sum(axis=1) > 0)
        if self.test == "empty":
            return cells.empty
        return cells.numbers >= self.value if self.test == ">=" else cells.numbers < self.value


@dataclass(frozen=True)
class ViewColumn:
    """One column of a view: its `numbers` if it has an order, or else the `names` in each cell."""

    empty: np.ndarray
    numbers: np.ndarray
    names: np.ndarray
    has: Any

    @classmethod
    def of(cls, kind: ColumnType, column: pd.Series) -> ViewColumn:
        values = kind.values(column)
        empty, numbers = kind.is_empty(values), np.full(len(column), np.nan)
        if kind.name in ("number", "time"):
            numbers, items = values, pd.Series([], dtype=object)
        elif kind.display == "value":
            items = pd.Series(kind.measures(values).get("", []))
        else:
            cells = pd.Series(column.to_numpy(object))[~empty]
            items = cells.map(kind.parts).explode()
        codes, names = pd.factorize(items := items.dropna())
        places = items.index.to_numpy(int), codes
        has = csr_array((np.ones(len(codes)), places), shape=(len(column), len(names)))
        return cls(empty, numbers, np.array([str(name) for name in names], dtype=object), has)


@dataclass(frozen=True, eq=False)
class Offer:
    """The items that lines can choose among: the stretches between `edges`, or the `names`.

    `has` says which items each finding has. The last item is the empty cell, and for a whole view,
    which has no `column`, it is being a finding of that view.
    """

    view: str
    column: Hashable
    has: Any
    edges: tuple[float, ...] = ()
    names: tuple[str, ...] = ()

    @classmethod
    def of(cls, view: str, column: Hashable, cells: ViewColumn) -> Offer:
        empty = csr_array(cells.empty[:, None] * 1.0)
        filled = np.flatnonzero(~np.isnan(cells.numbers))
        if edges := round_edges(cells.numbers[filled]):
            places = filled, np.searchsorted(edges, cells.numbers[filled], side="right")
            has = csr_array((np.ones(len(filled)), places), shape=(empty.shape[0], len(edges) + 1))
            return cls(view, column, hstack([has, empty], "csr"), edges=edges)
        counts = Counter(dict(enumerate(cells.has.sum(axis=0).tolist()))).most_common(MOST_ITEMS)
        common = [item for item, count in counts if count >= FEWEST_FINDINGS]
        has = hstack([cells.has[:, common], empty], "csr")
        return cls(view, column, has, names=tuple(cells.names[common]))

    def passing(self, items: np.ndarray) -> np.ndarray:
        """1 for each finding that has one of the items in this mask."""
        return np.minimum(self.has @ (items * 1.0), 1.0)

    def line(self, items: np.ndarray, points: int) -> Line:
        value: Any = None
        if items[-1]:
            test = "always" if self.column is None else "empty"
        elif not self.edges:
            test, value = "in", sorted(np.array(self.names)[items[:-1]].tolist())
        elif items[0]:
            test, value = "<", self.edges[items.sum() - 1]
        else:
            test, value = ">=", self.edges[items.argmax() - 1]
        return Line(self.view, self.column, test, value, points)


def round_edges(numbers: np.ndarray) -> tuple[float, ...]:
    """Near each of many quantiles a round number, and any such as 250 that lies between two."""
    if len(numbers) < 2 * FEWEST_FINDINGS:
        return ()
    at = np.unique(np.quantile(numbers, QUANTILES, method="nearest"))
    spans = zip(at[:-1], at[1:], np.append(at[2:], at[-1]), strict=False)
    few = len(np.unique(numbers)) <= len(QUANTILES) / 2  # then each value is worth an edge
    near = [_roundest(low, middle, middle if few else high) for low, middle, high in spans]
    between = (_roundest(low, high, high) for low, high in pairwise(at))
    edges = np.unique([*near, *(x for x in between if re.match(r"-?\d\.[05]0+e", f"{x:e}"))])
    below = np.searchsorted(np.sort(numbers), edges)
    return tuple(edges[np.minimum(below, len(numbers) - below) >= FEWEST_FINDINGS].tolist())


def _roundest(low: float, near: float, high: float) -> float:
    """Above `low` and at most `high`: the multiple of the largest step, nearest to `near`."""
    largest = int(np.log10(max(abs(low), abs(high)))) + 1
    for step in (m * 10.0**power for power in range(largest, largest - 16, -1) for m in (1, 0.5)):
        for multiple in (round(near / step), np.floor(near / step), np.ceil(near / step)):
            number = float(f"{multiple * step:.14g}")
            if low < number <= high:
                return number
    return near
