"""The few bins into which a measure's values are sorted, so that all types are compared alike."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from molcore._monitoring.measures import Measure

MOST_NAMES = 20
QUANTILES = np.array([0.02, *np.arange(1, 10) / 10, 0.98])
FEWEST_IN_BIN = 5


@dataclass(frozen=True)
class Bins:
    """For numbers each bin's upper edge, and for categories the commonest names.

    Two more slots follow the bins: one for higher or other values, and one for empty cells.
    """

    labels: list[float] | list[str]

    @classmethod
    def of(cls, measure: Measure) -> Bins:
        if isinstance(measure.values, np.ndarray):
            return cls(_edges(np.sort(measure.values[~np.isnan(measure.values)])))
        counts = np.bincount(measure.codes[measure.codes >= 0], minlength=len(measure.names))
        by_count = sorted(zip(-counts, measure.names, strict=True))[:MOST_NAMES]
        return cls([name for minus, name in by_count if -minus >= FEWEST_IN_BIN])

    def __len__(self) -> int:
        """The number of slots."""
        return len(self.labels) + 2

    @property
    def other(self) -> int:
        return len(self.labels)

    @property
    def empty(self) -> int:
        return len(self.labels) + 1

    def slots(self, measure: Measure) -> np.ndarray:
        """The slot of each row."""
        values = measure.values
        if isinstance(values, np.ndarray):
            return np.where(np.isnan(values), self.empty, np.searchsorted(self._edges, values))
        by_code = [*map(self.slot_of_name, measure.names), self.empty]
        return np.array(by_code)[measure.codes]

    def slot_of_name(self, name: str) -> int:
        return self._slots_by_name.get(name, self.other)

    @cached_property
    def _edges(self) -> np.ndarray:
        return np.array(self.labels, dtype=float)

    @cached_property
    def _slots_by_name(self) -> dict[object, int]:
        return {name: slot for slot, name in enumerate(self.labels)}


def _edges(ordered: np.ndarray) -> list[float]:
    """About the deciles and the two tails. A value that fills much of a bin gets its own."""
    n = len(ordered)
    if not n:
        return []
    places = (QUANTILES * n).astype(int)
    at_quantiles = ordered[places[(places >= FEWEST_IN_BIN) & (places < n - FEWEST_IN_BIN)]]
    first = np.searchsorted(ordered, at_quantiles, "left")
    repeats = np.searchsorted(ordered, at_quantiles, "right") - first
    next_lower = np.where(first > 0, ordered[first - 1], np.nextafter(ordered[0], -np.inf))
    is_frequent = repeats >= max(n / 25, FEWEST_IN_BIN)
    return np.union1d(at_quantiles, next_lower[is_frequent]).tolist()
