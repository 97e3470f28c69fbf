"""What a thing's earlier cases say: which they are, their grades, and their findings."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from molcore.internal import UNKNOWN, FeatureTable, spans

LAST_GRADES = ("last grade", "grade before last", "third last grade")
WORST = "worst grade"
MEAN = "mean grade"
COUNT = "earlier grades"
RECENT = {"mean of last 7 grades": 7, "mean of last 30 grades": 30}
SINCE = "since last grade"


class Lookup:
    """Finds the earlier cases of a thing. Nothing else decides what a case may read.

    Its entries are sorted by thing and then by moment, so that a history is a run of them.
    """

    def __init__(self, thing: np.ndarray, moment: np.ndarray) -> None:
        self.thing = thing
        self.moment = moment
        self._things = pd.Index(pd.unique(thing))
        self._moments = np.unique(moment)
        self._places = self._place(thing, moment)

    def __len__(self) -> int:
        return len(self.thing)

    def first(self, thing: np.ndarray) -> np.ndarray:
        """Where the entries of each thing begin."""
        return self.until(thing, -np.inf)

    def until(self, thing: np.ndarray, moment: np.ndarray | float) -> np.ndarray:
        """Where the entries of each thing end that lie strictly before its moment."""
        return np.searchsorted(self._places, self._place(thing, moment))

    @property
    def opens_moment(self) -> np.ndarray:
        """Marks the first of the entries that have the same thing and moment."""
        return np.diff(self._places, prepend=-1) > 0

    def _place(self, thing: np.ndarray, moment: np.ndarray | float) -> np.ndarray:
        """One number that sorts as the entries do. A thing with no entry lies before them all."""
        n_earlier = np.searchsorted(self._moments, moment)
        return np.asarray(self._things.get_indexer(thing) * (len(self._moments) + 1) + n_earlier)


def grade_features(
    cases: Lookup, ranks: np.ndarray, thing: np.ndarray, moment: np.ndarray
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Sum up the earlier grades of each `thing` at its `moment`. `ranks` are those of `cases`.

    Returns the features that are ranks, with UNKNOWN for none, and those that are numbers, with
    NaN. Cases of one moment have no order, so they count as one visit, with their worst grade.
    """
    starts = np.flatnonzero(cases.opens_moment)
    visits = Lookup(cases.thing[starts], cases.moment[starts])
    visit_ranks = np.maximum.reduceat(ranks, starts)
    until = visits.until(thing, moment)
    n_visits = until - visits.first(thing)
    running_total = np.append(0, visit_ranks.cumsum())

    def nth_last(values: np.ndarray, n: int, absent: float) -> np.ndarray:
        return np.append(values, absent)[np.where(n_visits >= n, until - n, -1)]

    def mean_of_last(n: np.ndarray) -> np.ndarray:
        total = running_total[until] - running_total[until - n]
        return np.asarray(total / np.where(n, n, np.nan))

    # Each thing's ranks are lifted above those before it, so that one running maximum serves all.
    lift = visits.first(visits.thing) * (visit_ranks.max(initial=0) + 1)
    worst_so_far = np.maximum.accumulate(visit_ranks + lift) - lift

    grades = {name: nth_last(visit_ranks, n, UNKNOWN) for n, name in enumerate(LAST_GRADES, 1)}
    grades[WORST] = nth_last(worst_so_far, 1, UNKNOWN)
    numbers = {name: mean_of_last(np.minimum(n_visits, n)) for name, n in RECENT.items()}
    numbers[MEAN] = mean_of_last(n_visits)
    numbers[COUNT] = n_visits.astype(float)
    numbers[SINCE] = moment - nth_last(visits.moment, 1, np.nan)
    return grades, numbers


@dataclass(frozen=True, eq=False)
class EarlierView:
    """One `earlier` view of the records, as some cases may read it.

    Attributes
    ----------
    features, case : the view's findings, and the position in `records` of each one's case.
    first, until : for each reading case, the run of `records` that is in its reach.
    """

    records: Lookup
    features: FeatureTable
    case: np.ndarray
    first: np.ndarray
    until: np.ndarray

    @property
    def in_reach(self) -> np.ndarray:
        """Which reading cases have some record in their reach."""
        return self.until > self.first

    def size(self, depth: int) -> int:
        """The number of findings, if each case reads at most `depth` earlier cases."""
        start, end = self._runs(depth)
        return int((end - start).sum())

    def findings(self, depth: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows in `features` of those findings, and the case that reads each."""
        places, readers = spans(*self._runs(depth))
        return self._order[places], readers

    def counts(self) -> tuple[np.ndarray, np.ndarray]:
        """The number of findings last time, and per case in reach."""
        n_findings = np.diff(self._starts).astype(float)
        mean = self._ratio_in_reach(n_findings, np.ones(len(n_findings)))
        return self._last_time(n_findings, np.add), mean

    def summary(self, column: str) -> tuple[np.ndarray, np.ndarray]:
        """For a column of numbers, its largest value last time, and its mean in reach."""
        values = np.asarray(self.features.array(column), dtype=float)
        n_records = len(self.records)
        largest = np.full(n_records, np.nan)
        np.fmax.at(largest, self.case, values)
        filled = ~np.isnan(values)
        totals = np.bincount(self.case[filled], weights=values[filled], minlength=n_records)
        counts = np.bincount(self.case[filled], minlength=n_records)
        return self._last_time(largest, np.fmax), self._ratio_in_reach(totals, counts)

    @cached_property
    def _order(self) -> np.ndarray:
        """The findings in the order of `records`."""
        return np.argsort(self.case, kind="stable")

    @cached_property
    def _starts(self) -> np.ndarray:
        """Where in that order the findings of each record begin, and where the last one's end."""
        return np.searchsorted(self.case[self._order], np.arange(len(self.records) + 1))

    def _runs(self, depth: int) -> tuple[np.ndarray, np.ndarray]:
        """Where in that order the findings begin and end that each case reads."""
        return self._starts[np.maximum(self.first, self.until - depth)], self._starts[self.until]

    def _last_time(self, values: np.ndarray, combine: np.ufunc) -> np.ndarray:
        """Combine the values of all records of the latest moment in reach."""
        opens = self.records.opens_moment
        by_moment = combine.reduceat(values, np.flatnonzero(opens))
        by_record = by_moment[opens.cumsum() - 1]
        return np.append(by_record, np.nan)[np.where(self.in_reach, self.until - 1, -1)]

    def _ratio_in_reach(self, totals: np.ndarray, counts: np.ndarray) -> np.ndarray:
        count = self._sum_in_reach(counts.astype(float))
        return np.asarray(self._sum_in_reach(totals) / np.where(count, count, np.nan))

    def _sum_in_reach(self, values: np.ndarray) -> np.ndarray:
        # Running totals start again with each thing, so no other thing's rounding reaches it.
        running = pd.Series(values).groupby(self.records.thing, sort=False).cumsum().to_numpy()
        readers = self.in_reach
        first = self.first[readers]
        last = self.until[readers] - 1
        sums = np.zeros(len(readers))
        sums[readers] = running[last] - running[first] + values[first]
        return sums
