"""An `earlier` view: the findings of a thing's earlier cases, and figures that sum them up."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from molcore_schemas._history.lookup import Lookup, spans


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
