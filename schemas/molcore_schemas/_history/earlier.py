"""Finds the earlier cases of a thing. Nothing else decides what a case may read."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd


class Lookup:
    """Entries that are sorted by thing and then by moment, so that a history is a run of them."""

    def __init__(self, thing: np.ndarray, moment: np.ndarray) -> None:
        self.thing, self.moment = thing, moment
        self._things, self._moments = pd.Index(pd.unique(thing)), np.unique(moment)
        self._places = self._place(thing, moment)

    def __len__(self) -> int:
        return len(self.thing)

    def until(self, thing: np.ndarray, moment: np.ndarray | float) -> np.ndarray:
        """Where the entries of each thing end that lie strictly before its moment."""
        return np.searchsorted(self._places, self._place(thing, moment))

    def first(self, thing: np.ndarray) -> np.ndarray:
        """Where the entries of each thing begin."""
        return self.until(thing, -np.inf)

    @property
    def opens_moment(self) -> np.ndarray:
        """Marks the first of the entries that have the same thing and moment."""
        return np.diff(self._places, prepend=-1) > 0

    def _place(self, thing: np.ndarray, moment: np.ndarray | float) -> np.ndarray:
        """A thing with no entry lies before all of them."""
        earlier = np.searchsorted(self._moments, moment)
        return np.asarray(self._things.get_indexer(thing) * (len(self._moments) + 1) + earlier)


def spans(first: np.ndarray, until: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All positions of each run from `first` to `until`, and the run that each is in."""
    sizes = until - first
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return np.arange(len(owners)) + (first - sizes.cumsum() + sizes)[owners], owners


LAST_GRADES = ("last grade", "grade before last", "third last grade")
WORST, MEAN, COUNT = "worst grade", "mean grade", "earlier grades"
RECENT = {"mean of last 7 grades": 7, "mean of last 30 grades": 30}
SINCE = "since last grade"


def grade_features(
    cases: Lookup, ranks: np.ndarray, thing: np.ndarray, moment: np.ndarray
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Ranks, with -1 for none, and numbers, with NaN, for each `thing` at its `moment`.

    `ranks` are those of `cases`. Cases of one moment have no order, so they count as one, with
    the worst of their grades.
    """
    opens = np.flatnonzero(cases.opens_moment)
    visits, ranks = (
        Lookup(cases.thing[opens], cases.moment[opens]),
        np.maximum.reduceat(ranks, opens),
    )
    first, until = visits.first(thing), visits.until(thing, moment)
    count, totals = until - first, np.append(0, ranks.cumsum())

    def back(values: np.ndarray, n: int, none: float) -> np.ndarray:
        return np.append(values, none)[np.where(count >= n, until - n, -1)]

    def mean(n: np.ndarray) -> np.ndarray:
        return np.asarray((totals[until] - totals[until - n]) / np.where(n, n, np.nan))

    # Each thing's ranks are lifted above those before it, so that one running maximum serves all.
    lift = visits.first(visits.thing) * (ranks.max(initial=0) + 1)
    grades = {name: back(ranks, n, -1) for n, name in enumerate(LAST_GRADES, 1)}
    grades[WORST] = back(np.maximum.accumulate(ranks + lift) - lift, 1, -1)
    numbers = {name: mean(np.minimum(count, n)) for name, n in RECENT.items()}
    numbers |= {MEAN: mean(count), COUNT: count.astype(float)}
    return grades, numbers | {SINCE: moment - back(visits.moment, 1, np.nan)}


@dataclass(frozen=True, eq=False)
class EarlierView:
    """One view of the records, as some cases may read it.

    Attributes
    ----------
    table, case : the view's findings, and the position in `records` of each one's case.
    first, until : for each reading case, the run of `records` that is in its reach.
    """

    records: Lookup
    table: pd.DataFrame
    case: np.ndarray
    first: np.ndarray
    until: np.ndarray

    @cached_property
    def _by_case(self) -> tuple[np.ndarray, np.ndarray]:
        """The findings in the order of `records`, and where those of each record begin."""
        order = np.argsort(self.case, kind="stable")
        return order, np.searchsorted(self.case[order], np.arange(len(self.records) + 1))

    def _run(self, depth: int) -> tuple[np.ndarray, np.ndarray]:
        starts = self._by_case[1]
        return starts[np.maximum(self.first, self.until - depth)], starts[self.until]

    def size(self, depth: int) -> int:
        """The number of findings, if each case reads at most `depth` earlier cases."""
        first, until = self._run(depth)
        return int((until - first).sum())

    def findings(self, depth: int) -> tuple[np.ndarray, np.ndarray]:
        """Their rows in `table`, and the case that reads each."""
        places, readers = spans(*self._run(depth))
        return self._by_case[0][places], readers

    def counts(self) -> tuple[np.ndarray, np.ndarray]:
        """The number of findings last time, and per case in reach."""
        each = np.diff(self._by_case[1]).astype(float)
        return self._last_time(each, "sum"), self._ratio(each, np.ones(len(each)))

    def summary(self, column: str) -> tuple[np.ndarray, np.ndarray]:
        """A column of numbers: its largest value last time, and its mean in reach."""
        values, n = self.table[column].to_numpy(float), len(self.records)
        largest, filled = np.full(n, np.nan), ~np.isnan(values)
        np.fmax.at(largest, self.case, values)
        totals, counts = (np.bincount(self.case[filled], w, n) for w in (values[filled], None))
        return self._last_time(largest, "max"), self._ratio(totals, counts)

    def _last_time(self, values: np.ndarray, way: str) -> np.ndarray:
        """Over all cases of the latest moment in reach."""
        opens = self.records.opens_moment
        of_moment = {"sum": np.add, "max": np.fmax}[way].reduceat(values, np.flatnonzero(opens))
        latest = np.where(self.until > self.first, self.until - 1, -1)
        return np.append(of_moment[opens.cumsum() - 1], np.nan)[latest]

    def _ratio(self, totals: np.ndarray, counts: np.ndarray) -> np.ndarray:
        count = self._sum(counts.astype(float))
        return np.asarray(self._sum(totals) / np.where(count, count, np.nan))

    def _sum(self, values: np.ndarray) -> np.ndarray:
        """Running totals start again with each thing, so no other thing's rounding reaches it."""
        running = pd.Series(values).groupby(self.records.thing, sort=False).cumsum().to_numpy()
        some = self.until > self.first
        first, last = self.first[some], self.until[some] - 1
        found = np.zeros(len(some))
        found[some] = running[last] - running[first] + values[first]
        return found
