"""What one measure was like in training: its values, and how they went with the rest of a row."""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from molcore._monitoring.bins import Bins
from molcore._monitoring.magnitudes import Magnitudes, has_magnitude, steps_of
from molcore._monitoring.measures import CHARACTERS, ITSELF, TREND, Key, Measure, Measured
from molcore.columns._base import bulk_range

MOST_REPEATED = 40
"""The counts of so many of the commonest numbers are kept."""
PRIOR_ROWS = 10.0
"""A partner's slot with far fewer rows than this says nothing of the measure."""
UNKNOWN_SLOT = -1

Allowances = dict[str, list[list[float]]]
"""For each kind of mishap that is looked for, how far it got ahead in parts of sound records.

Each row has the size of the mishap, and then its lead for each case: in a part that was one
group, and in a part that had many.
"""


@dataclass(frozen=True, kw_only=True)
class Usual:
    """One entry of a stored profile. All fields are JSON values, and only four are needed.

    Attributes
    ----------
    key, bins, counts : what is measured, the labels of its `Bins`, and the rows in each slot.
    groups, between : how groups differ, as in a `Tally` for drift; 0 and None if it is not known.
    typical : for each slot but that of empty cells, a value of it, or None.
    limits : for numbers, the least and the largest, a few odd ones aside.
    magnitudes : for numbers, the `counts` of their `Magnitudes`.
    repeated : for numbers, the commonest ones with their counts. No other is more common.
    known : for categories, a hash of each.
    n_outside : about how many of as many new rows would have a value that these did not.
    partners : the measures that say most about this one. Each has its `key`, its `weight`, and a
        `table` that counts the rows by its slot and by this measure's.
    steady : whether it keeps each value for one stretch of the records, as their year does.
    allowances : a measure with none is watched for drift alone.
    """

    key: list[str]
    bins: list[Any]
    counts: list[int]
    groups: float = 0.0
    between: list[list[float]] | None = None
    typical: list[Any] = field(default_factory=list)
    limits: list[float] = field(default_factory=list)
    magnitudes: list[list[float]] = field(default_factory=list)
    repeated: list[list[float]] = field(default_factory=list)
    known: list[int] = field(default_factory=list)
    n_outside: float = 0.0
    partners: list[dict[str, Any]] = field(default_factory=list)
    steady: bool = False
    allowances: Allowances = field(default_factory=dict)

    @classmethod
    def of(cls, key: Key, measure: Measure, groups: np.ndarray) -> Usual:
        """The measure's own values, with no partner yet. `groups` has each case's group."""
        bins = Bins.of(measure)
        slots = bins.slots(measure)
        counts = np.bincount(slots, minlength=len(bins))
        details: dict[str, Any] = {}
        if key.view and key.aspect in (ITSELF, CHARACTERS) and counts[: bins.empty].any():
            if isinstance(measure.values, np.ndarray):
                details = _of_numbers(measure.values, slots, counts)
            else:
                details = _of_categories(measure, bins, groups)
            if not measure.is_cell:
                del details["typical"]
        return cls(key=list(key), bins=bins.labels, counts=counts.tolist(), **details)

    def as_json(self) -> dict[str, Any]:
        """The fields that say something."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: value for name, value in values.items() if value or name == "bins"}

    @cached_property
    def name(self) -> Key:
        return Key(*self.key)

    @cached_property
    def binned(self) -> Bins:
        return Bins(self.bins)

    @cached_property
    def sized(self) -> Magnitudes:
        return Magnitudes(self.magnitudes, self.counts)

    @cached_property
    def n_rows(self) -> int:
        return sum(self.counts)

    @cached_property
    def gap(self) -> int:
        """The slot of the rows that lack something: a value, a finding or a time of day."""
        return self.binned.slot_of_name("False") if self.name.is_flag else self.binned.empty

    @cached_property
    def shares(self) -> np.ndarray:
        """P(slot). None is quite zero."""
        counts = np.array(self.counts) + 0.5
        return np.asarray(counts / counts.sum())

    @cached_property
    def varies(self) -> bool:
        """Whether it had two different values."""
        return len(self.known) > 1 or len(set(self.limits)) > 1

    @cached_property
    def chance_of_twins(self) -> float:
        """About the chance that two rows have the same value, or both have none."""
        if not self.limits:
            return float(self.shares @ self.shares)
        shares = np.array([self.counts[-1], *self._repeats.values()]) / self.n_rows
        return float(shares @ shares + 1 / self.n_rows)

    def chances(self, n_rows: int, partners: Mapping[Key, np.ndarray]) -> np.ndarray:
        """P(slot | the rest of the row), from the slots of those partners that are given."""
        chances = np.tile(self.shares, (n_rows, 1))
        for key, odds in self._odds.items():
            if key in partners:
                chances *= odds.take(partners[key], axis=0)
        chances /= np.einsum("ij->i", chances)[:, None]
        return chances

    def outside(self, measure: Measure) -> np.ndarray:
        """The rows with a value where training had none."""
        if not isinstance(measure.values, np.ndarray):
            is_new = [name_hash(name) not in self._known for name in measure.names]
            return np.array([*is_new, False])[measure.codes]
        low, high = self.limits
        reach = max(high - low, abs(high) / 20)
        lowest = low - reach if low < 0 else max(low - reach, 0.0)
        return (measure.values < lowest) | (measure.values > high + reach)

    def share_of_number(self, number: float) -> float:
        """The share of rows that had just this number, or a bound on it."""
        rarest = self.repeated[-1][1] if len(self.repeated) == MOST_REPEATED else 1
        return self._repeats.get(number, rarest) / self.n_rows

    def count_like(self, measure: Measure) -> float:
        """How many rows had the one number, the magnitudes or the common categories of these."""
        if not isinstance(measure.values, np.ndarray):
            slots = np.unique(self.binned.slots(measure))
            return sum(self.counts[slot] for slot in slots if slot < self.binned.other)
        numbers = np.unique(measure.values[~np.isnan(measure.values)])
        if len(numbers) == 1:
            return self._repeats.get(numbers[0], 0)
        steps = set(steps_of(numbers[has_magnitude(numbers)]).tolist())
        return sum(count for step, _, count in self.magnitudes if step in steps)

    @cached_property
    def _repeats(self) -> dict[float, float]:
        return {entry[0]: entry[1] for entry in self.repeated}

    @cached_property
    def _known(self) -> frozenset[int]:
        return frozenset(self.known)

    @cached_property
    def _odds(self) -> dict[Key, np.ndarray]:
        """For each partner, the factor by which each of its slots multiplies each chance."""
        return {
            Key(*each["key"]): np.exp(each["weight"] * information(each["table"], self.shares))
            for each in self.partners
        }


def describe(batch: Measured) -> dict[Key, Usual]:
    """What each measure's values are like by themselves, which is all that drift needs."""
    return {
        key: Usual.of(key, measure, batch.groups)
        for key, measure in batch.measures.items()
        if len(measure.case) and key.aspect != TREND
    }


def information(table: Sequence[Sequence[int]] | np.ndarray, shares: np.ndarray) -> np.ndarray:
    """log P(slot | a partner's slot) - log P(slot). A last row of zeros is for `UNKNOWN_SLOT`."""
    counts = np.vstack([table, np.zeros(len(shares))]) + PRIOR_ROWS * shares
    return np.asarray(np.log(counts / counts.sum(axis=1, keepdims=True) / shares))


def softmax(logs: np.ndarray) -> np.ndarray:
    """Each row's chances, from their logarithms less any constant. These are never extreme."""
    chances = np.exp(logs)
    return np.asarray(chances / chances.sum(axis=1, keepdims=True))


def name_hash(name: str) -> int:
    return zlib.crc32(name.encode(errors="replace"))


def _of_numbers(values: np.ndarray, slots: np.ndarray, counts: np.ndarray) -> dict[str, Any]:
    ordered = np.sort(values[~np.isnan(values)])
    distinct, repeats = np.unique(ordered, return_counts=True)
    commonest = np.argsort(-repeats, kind="stable")[:MOST_REPEATED]
    middles = np.cumsum(counts[:-1]) - (counts[:-1] + 1) // 2
    return {
        "typical": [
            float(ordered[i]) if n else None for i, n in zip(middles, counts, strict=False)
        ],
        "limits": list(bulk_range(ordered)),
        "magnitudes": Magnitudes.count(values, slots),
        "repeated": [[float(distinct[i]), int(repeats[i])] for i in commonest if repeats[i] > 1],
    }


def _of_categories(measure: Measure, bins: Bins, groups: np.ndarray) -> dict[str, Any]:
    filled = measure.codes >= 0
    codes = measure.codes[filled]
    group = groups[measure.case[filled]]
    # A category that only one group has would have been new without that group.
    some_group = np.empty(len(measure.names), dtype=group.dtype)
    some_group[codes] = group
    in_several = np.bincount(codes, weights=group != some_group[codes]) > 0
    return {
        "typical": [*bins.labels, None],
        "known": sorted(name_hash(measure.names[code]) for code in np.unique(codes)),
        "n_outside": int(np.count_nonzero(~in_several[codes])),
    }
