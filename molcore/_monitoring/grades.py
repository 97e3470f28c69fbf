"""Whether a batch of recorded grades goes with its findings as other batches do.

`Agreement` asks a model. Before there is one, `trends` asks the number that the grades follow best.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from molcore._data.scale import UNKNOWN
from molcore._monitoring.measures import FEWEST_TO_COMPARE
from molcore._statistics import clump_size
from molcore.columns._reading import Array

STANDARD_ERRORS = 3.0


@dataclass(frozen=True)
class Agreement:
    """By how much the recorded rank rises with each step of the rank that a model expects.

    That slope is about 1 for sound grades, 0 for scrambled ones and -1 for reversed ones. Unlike a
    correlation, it stays 1 where most cases have one grade, or only hard cases were graded.
    """

    slope: float = 0.0
    error: float = np.inf

    @classmethod
    def of(cls, expected: np.ndarray, truth: np.ndarray, groups: np.ndarray) -> Agreement:
        """Fit the slope. Too few cases, or nothing that varies, give an infinite error."""
        if len(truth) < FEWEST_TO_COMPARE or np.ptp(expected) < 1e-9 or np.ptp(truth) == 0:
            return cls()
        x = expected - expected.mean()
        y = truth - truth.mean()
        slope = x @ y / (x @ x)
        residuals = y - slope * x
        # The larger of the plain and the robust error: with rare grades, either may be too small.
        variance = max(((x * residuals) ** 2).sum(), (x @ x) * residuals.var())
        return cls(slope, np.sqrt(variance * clump_size(x * residuals, groups)) / (x @ x))

    def exceeds(self, other: Agreement, errors: float = STANDARD_ERRORS) -> bool:
        """Whether this slope is above the other by so many standard errors."""
        return bool(self.slope - other.slope > errors * np.hypot(self.error, other.error))


CHANCE = Agreement(slope=0.0, error=0.0)
PERFECT = Agreement(slope=1.0, error=0.0)


def fault_of_batch(
    old: Agreement, new: Agreement, relearned: Agreement
) -> Literal["scrambled", "reversed"] | None:
    """What is wrong with a batch of grades, or None if it may be sound.

    `old` is the champion on older grades that it did not train on, and `new` is it on the batch.
    `relearned` is a challenger that trained on part of the batch, on the rest: if it agrees, the
    way of grading has changed, and that is no fault.
    """
    usual = old if old.exceeds(CHANCE) else PERFECT
    if new.slope >= usual.slope / 2 or not usual.exceeds(new):
        return None
    if CHANCE.exceeds(new) and new.slope < -usual.slope * 2 / 3:
        return "reversed"
    if usual is PERFECT and new.exceeds(CHANCE):  # the champion may only be too sure of itself
        return None
    learned = relearned.slope >= usual.slope / 2 and relearned.exceeds(CHANCE, errors=2.0)
    return None if learned else "scrambled"


class GradedRows(NamedTuple):
    """Some `rows` of a table whose features have these `values`, and the `ranks` of those rows."""

    values: Mapping[str, Array]
    rows: np.ndarray
    ranks: np.ndarray

    def thinned(self, size: int) -> GradedRows:
        step = 1 + len(self.rows) // size
        return GradedRows(self.values, self.rows[::step], self.ranks[::step])


class Trends(NamedTuple):
    """How the grades go with one number, in each of several blocks of rows.

    Attributes
    ----------
    directions : 1 where the grades rise with it, -1 where they fall, and 0 where neither is clear.
    means : the mean of its ranks, in standard deviations.
    """

    directions: np.ndarray
    means: np.ndarray


def trends(blocks: Sequence[GradedRows]) -> Trends:
    """The trends with the number that the grades follow best."""
    best = Trends(np.zeros(len(blocks)), np.zeros(len(blocks)))
    if len(blocks) < 2:
        return best
    blocks = [block.thinned(500) for block in blocks]
    strongest = 0.0
    for column, values in blocks[0].values.items():
        if values.dtype == float:
            strength, found = _trends_with(column, blocks)
            if strength > strongest:
                strongest, best = strength, found
    rising = best.means[best.directions > 0]
    falling = best.means[best.directions < 0]
    if len(rising) and len(falling) and abs(rising.mean() - falling.mean()) >= 0.7:
        # Over another range of the number, the grades may well turn around.
        return Trends(np.zeros(len(blocks)), best.means)
    return best


def _trends_with(column: str, blocks: Sequence[GradedRows]) -> tuple[float, Trends]:
    """How strongly the grades follow one numeric column in either direction, and the trends."""
    numbers = np.concatenate([block.values[column][block.rows] for block in blocks])
    # By their ranks, so that outliers do not count.
    numbers = np.where(np.isnan(numbers), np.nan, np.searchsorted(np.sort(numbers), numbers))
    deviation = 0 if np.isnan(numbers).all() else np.nanstd(numbers)
    ends = np.cumsum([len(block.rows) for block in blocks])
    correlations, sizes, means = np.zeros((3, len(blocks)))
    for i, x in enumerate(np.split(numbers, ends[:-1])):
        y = blocks[i].ranks[~np.isnan(x)]
        x = x[~np.isnan(x)]
        spread = x.std() * y.std() if len(y) >= FEWEST_TO_COMPARE else 0.0
        if spread:
            correlations[i] = (x * (y - y.mean())).mean() / spread
            sizes[i] = len(y)
            means[i] = x.mean() / deviation
    clear = np.abs(correlations) > np.maximum(0.15, 4 / np.sqrt(sizes + 1))
    directions = np.where(clear, np.sign(correlations), 0.0)
    return float(np.abs(correlations) @ np.sqrt(sizes)), Trends(directions, means)


def reversed_stretch(values: Mapping[str, Array], ranks: np.ndarray) -> tuple[int, int] | None:
    """About the first and the last row of a stretch in which the grades run the other way.

    A year of reversed grades may lie within a file or a query that has all years.
    """
    graded = np.flatnonzero(ranks != UNKNOWN)
    blocks = np.array_split(graded, np.clip(len(graded) // 100, 1, 8))
    directions = trends([GradedRows(values, rows, ranks[rows]) for rows in blocks]).directions
    if not directions.min() < 0 < directions.max():
        return None
    rarer = -1 if directions.sum() >= 0 else 1
    odd = np.flatnonzero(directions == rarer)
    return blocks[odd[0]][0], blocks[odd[-1]][-1]
