"""Finds the run of a thing's cases that lie before a moment."""

from __future__ import annotations

import numpy as np
import pandas as pd

from molcore.internal import SECONDS_A_DAY
from molcore_schemas._moments import Calendar, Moments, as_numbers

_SUMMER_TIME = 3_600


class TimeIndex:
    """Finds the earlier cases of a thing. Nothing else decides what a case may read.

    Its entries are sorted by thing and then by moment, so that a history is a run of them.
    """

    def __init__(self, thing: np.ndarray, moments: Moments) -> None:
        self.thing = thing
        self.moments = moments
        self.moment = moment = as_numbers(moments.end)
        self._things = pd.Index(pd.unique(thing))
        self._distinct = np.unique(moment)
        self._places = self._place(thing, moment)

    def __len__(self) -> int:
        return len(self.thing)

    def first(self, thing: np.ndarray) -> np.ndarray:
        """Where the entries of each thing begin."""
        return self.until(thing, -np.inf)

    def until(self, thing: np.ndarray, moment: np.ndarray | float) -> np.ndarray:
        """Where the entries of each thing end that lie strictly before its moment."""
        return np.searchsorted(self._places, self._place(thing, moment))

    def within(
        self, thing: np.ndarray, readers: Moments, limit: np.ndarray, local_limit: np.ndarray | None
    ) -> np.ndarray:
        """Where the entries begin that lie within the limits which `Moments.back` gives.

        A thing that has moved to another zone has no one clock, so it goes by instants.
        """
        first = self.until(thing, limit)
        if local_limit is None or not len(self):
            return first
        ends = self.moments.local_end
        offsets = as_numbers(ends) - self.moment
        of_readers = as_numbers(readers.local_start) - as_numbers(readers.start)
        if np.ptp(np.append(offsets, of_readers)) == 0:
            return first
        until = self.until(thing, as_numbers(readers.start))
        in_order = ends[np.lexsort((ends, self.thing))]
        by_clock = TimeIndex(self.thing, Calendar(is_dated=True).moments(in_order))
        first_by_clock = np.minimum(by_clock.until(thing, local_limit), until)

        # Each thing's offsets are lifted above those before it, so that one running maximum serves.
        lift = self.first(self.thing) * 2.0 * SECONDS_A_DAY
        has_moved = np.zeros(len(thing), dtype=bool)
        for sign in (1, -1):
            furthest = np.maximum.accumulate(sign * offsets + lift) - lift
            has_moved |= furthest[until - 1] - sign * of_readers > _SUMMER_TIME
        return np.where(has_moved, first, first_by_clock)

    @property
    def opens_moment(self) -> np.ndarray:
        """Marks the first of the entries that have the same thing and moment."""
        return np.diff(self._places, prepend=-1) > 0

    def _place(self, thing: np.ndarray, moment: np.ndarray | float) -> np.ndarray:
        """One number that sorts as the entries do. A thing with no entry lies before them all."""
        n_earlier = np.searchsorted(self._distinct, moment)
        return np.asarray(self._things.get_indexer(thing) * (len(self._distinct) + 1) + n_earlier)
