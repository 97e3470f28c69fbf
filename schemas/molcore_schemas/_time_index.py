"""Finds the run of a thing's cases that lie before a moment."""

from __future__ import annotations

import numpy as np
import pandas as pd


class TimeIndex:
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
