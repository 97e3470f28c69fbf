"""The orders of magnitude of a column's numbers, on which another unit is a plain shift."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from molcore._statistics import gain_of_any_mix

STEPS_A_DECADE = 20
LEAST_SHIFT = 4
"""A factor of 1.58. Numbers that differ by less are never taken to be in another unit."""
MOST_SHIFT = 6 * STEPS_A_DECADE
SHIFTS = np.arange(-MOST_SHIFT, MOST_SHIFT + 1)
FLOOR = 1e-4
"""The chance of a step in which training had no number."""
BLUR = (0.2, 0.6, 0.2)
"""Each number of training also counts in the neighbouring steps, for rounding and for chance."""
NEARLY = 0.9
"""Another unit need only explain so much of what any other mix of magnitudes would."""
MOST_SHIFTS = 6
LEAST_GAIN = 3.0
_NEGATIVE = 100_000
"""Added to the step of a negative number. No shift or float reaches so far."""
_PERIOD = 40_000
"""All steps, of either sign, leave different remainders when they are divided by this."""


def steps_of(numbers: np.ndarray) -> np.ndarray:
    """The step of each number, none of which may be zero or NaN."""
    steps = np.rint(np.log10(np.abs(numbers)) * STEPS_A_DECADE).astype(int)
    return steps + _NEGATIVE * (numbers < 0)


def has_magnitude(numbers: np.ndarray) -> np.ndarray:
    return np.abs(numbers) > 0


def factor_of(shift: int) -> float:
    return float(10 ** (shift / STEPS_A_DECADE))


class Factors(NamedTuple):
    """The `likeliest` shifts of some numbers, and what a sound explanation of them gains."""

    likeliest: list[int]
    gain_if_sound: float


@dataclass(frozen=True)
class Magnitudes:
    """How many of training's numbers other than zero lay in each step and slot.

    Attributes
    ----------
    counts : rows of step, slot and count.
    sizes : the number of all rows in each slot.
    """

    counts: Sequence[Sequence[float]]
    sizes: list[int]

    @staticmethod
    def count(numbers: np.ndarray, slots: np.ndarray) -> list[list[int]]:
        """The `counts` of these numbers, which lie in these slots."""
        sized = has_magnitude(numbers)
        width = slots.max(initial=0) + 1
        pairs, n = np.unique(steps_of(numbers[sized]) * width + slots[sized], return_counts=True)
        return np.column_stack([pairs // width, pairs % width, n]).tolist()

    def within_slots(self, steps: np.ndarray) -> np.ndarray:
        """P(step | slot), with a row for each of these steps."""
        return np.asarray(self._table.take(self._rows(steps), axis=0))

    def overall(self, steps: np.ndarray) -> np.ndarray:
        """P(step) among the numbers other than zero, for an array of any shape."""
        return np.asarray(self._shares.take(self._rows(steps)) + FLOOR)

    def factors(self, numbers: np.ndarray, shares: np.ndarray) -> Factors:
        """Try every factor on the numbers alone, in each of these shares of them.

        It is sound for them to be another mix of the usual magnitudes, or to have moved a little.
        """
        steps, counts = np.unique(steps_of(numbers[has_magnitude(numbers)]), return_counts=True)
        usual = self.overall(steps)
        ratios = self.overall(steps - SHIFTS[:, None]) / usual
        could_gain = np.flatnonzero(ratios @ counts > counts.sum())
        gains = np.zeros(len(SHIFTS))
        logs = np.log1p(np.multiply.outer(shares, ratios[could_gain] - 1))
        gains[could_gain] = (logs @ counts).max(axis=0)

        is_slight = np.abs(SHIFTS) < LEAST_SHIFT
        was_seen = usual > 2 * FLOOR
        of_any_mix = gain_of_any_mix(counts[was_seen], usual[was_seen], counts.sum())
        if_sound = max(NEARLY * of_any_mix, gains[is_slight].max())
        gains[is_slight] = 0
        best = np.argsort(-gains, kind="stable")[:MOST_SHIFTS]
        return Factors(SHIFTS[best[gains[best] > LEAST_GAIN]].tolist(), float(if_sound))

    def _rows(self, steps: np.ndarray) -> np.ndarray:
        """The rows of `_table`, whose last one is all zeros."""
        return self._row_of_step.take(steps, mode="wrap")

    @cached_property
    def _row_of_step(self) -> np.ndarray:
        rows = np.full(_PERIOD, len(self._steps), dtype=np.int16)
        rows[self._steps % _PERIOD] = np.arange(len(self._steps))
        return rows

    @cached_property
    def _steps(self) -> np.ndarray:
        steps = np.array(self.counts)[:, 0].astype(int)
        return np.unique([steps - 1, steps, steps + 1])

    @cached_property
    def _blurred(self) -> np.ndarray:
        steps, slots, counts = np.array(self.counts).T
        table = np.zeros((len(self._steps) + 1, len(self.sizes)))
        for offset, weight in enumerate(BLUR, start=-1):
            rows = self._rows(steps.astype(int) + offset)
            np.add.at(table, (rows, slots.astype(int)), weight * counts)
        return table

    @cached_property
    def _table(self) -> np.ndarray:
        return np.asarray(self._blurred / np.maximum(self.sizes, 1))

    @cached_property
    def _shares(self) -> np.ndarray:
        return np.asarray(self._blurred.sum(axis=1) / self._blurred.sum())
