"""Finds the earlier cases of a thing. Nothing else decides what a case may read."""

from __future__ import annotations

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
