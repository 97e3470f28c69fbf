"""Learns what is usual from sound records."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from molcore._monitoring.allowances import calibrated
from molcore._monitoring.measures import CHARACTERS, ITSELF, TREND, Key, Measure, Measured
from molcore._monitoring.mishaps import KINDS, REPEATS, Emptied
from molcore._monitoring.partners import partners_of
from molcore._monitoring.reading import Reading
from molcore._monitoring.usual import Usual, describe

MOST_IN_DEPTH = 300
"""In a table with more measures than this, the rest are only checked for empty cells."""
LONG_STRETCH = 20


def learn(
    batch: Measured, ranks: np.ndarray, periods: np.ndarray | None = None
) -> dict[Key, Usual]:
    """What is usual for each measure of sound cases, with its partners and its allowances.

    Parameters
    ----------
    ranks : each case's grade, or -1. A batch of only the worst cases is ordinary.
    periods : when each case was recorded, if that is known.
    """
    orders = _orders(batch, periods)
    usual = sketch(batch, orders)
    in_depth = {key: batch.measures[key] for key in list(usual)[:MOST_IN_DEPTH]}
    return calibrated(usual, replace(batch, measures=in_depth), orders, ranks)


def sketch(batch: Measured, orders: Sequence[np.ndarray] = ()) -> dict[Key, Usual]:
    """What is usual, with no allowance for any mishap. That is quick, and too ready to suspect."""
    usual = describe(batch)
    in_depth = list(usual)[:MOST_IN_DEPTH]
    reading = Reading(usual, batch)
    sketched = {key: replace(each, allowances={Emptied.code: []}) for key, each in usual.items()}
    for key in in_depth:
        measure = batch.measures[key]
        sketched[key] = replace(
            usual[key],
            partners=partners_of(reading, key, in_depth),
            steady=key.aspect == ITSELF and any(_is_steady(measure, order) for order in orders),
            allowances={kind: [] for kind in (REPEATS if key.aspect == CHARACTERS else KINDS)},
        )
    return sketched


def _orders(batch: Measured, periods: np.ndarray | None) -> list[np.ndarray]:
    """The positions of the cases by time, if that is known, and as they were recorded."""
    as_recorded = np.arange(len(batch))
    days = next((each for key, each in batch.measures.items() if key.aspect == TREND), None)
    if periods is None and days is not None:
        periods = np.full(len(batch), np.nan)
        periods[days.case] = days.values
    return [as_recorded] if periods is None else [np.argsort(periods, kind="stable"), as_recorded]


def _is_steady(measure: Measure, order: np.ndarray) -> bool:
    place = np.argsort(order)[measure.case]
    values = measure.values if measure.is_numeric else measure.codes
    values = np.asarray(values)[np.argsort(place, kind="stable")]
    n_stretches = 1 + int(np.count_nonzero(values[1:] != values[:-1]))
    return n_stretches * LONG_STRETCH <= len(values) and n_stretches == len(np.unique(values))
