"""Calibrates the comparison: how far does each mishap get ahead in sound records?

Groups are held out, and parts of them are judged as new batches would be.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from molcore._monitoring.measures import Key, Measured
from molcore._monitoring.mishaps import Rows, fits
from molcore._monitoring.partners import joint_counts
from molcore._monitoring.reading import Reading
from molcore._monitoring.usual import UNKNOWN_SLOT, Allowances, Usual, describe
from molcore._statistics import spread_over

N_FOLDS = 3
N_STRETCHES = 12
"""The cases, in their order, are cut into so many stretches, which the folds take in turn."""
PART = 200
"""The most cases in a part that is tried."""
RUN = 100
"""So many neighbouring cases stand for one day's or one place's batch."""
FEWEST_IN_PART = 5
N_PARTS = 8
"""Of each kind, in each fold."""
ONE_GROUP = 0.2
"""A part shows how groups differ, rather than whole batches, if one group has this share of it."""
BY_CHANCE = 4.0
"""A mishap gets so far ahead in some part by chance alone."""
END = 6
"""The rows at either end of a partner are one in so many."""


class Part(NamedTuple):
    """The `positions` of some cases or rows, and whether they were picked by a value of theirs."""

    positions: np.ndarray
    is_picked: bool = False


def calibrated(
    usual: Mapping[Key, Usual], batch: Measured, orders: Sequence[np.ndarray], ranks: np.ndarray
) -> dict[Key, Usual]:
    """The entries, with allowances for the measures of the batch that they were made from.

    Parameters
    ----------
    orders : the positions of the cases in each order in which neighbours may be alike.
    ranks : each case's grade, or -1.
    """
    allowances = {key: deepcopy(entry.allowances) for key, entry in usual.items()}
    for held_out in _folds(batch.groups, orders[0]):
        reading = Reading(_refitted(usual, batch.among(~held_out)), batch.among(held_out))
        parts = _parts([order[held_out[order]] for order in orders], batch.groups, ranks)
        masks = [(np.bincount(cases, minlength=len(batch)) > 0, picked) for cases, picked in parts]
        for key in reading.keys:
            rows = reading.rows(key)
            of_cases = [Part(np.flatnonzero(mask[rows.measure.case]), how) for mask, how in masks]
            for positions, is_picked in [*of_cases, *_ends(reading, key)]:
                if len(positions) >= FEWEST_IN_PART:
                    _allow_for(rows.take(positions), is_picked, batch, allowances[key])
    return {key: replace(entry, allowances=allowances[key]) for key, entry in usual.items()}


def _folds(groups: np.ndarray, order: np.ndarray) -> Iterator[np.ndarray]:
    """A mask of each fold's cases. Groups stay whole, unless there are too few."""
    n_cases = len(groups)
    units = groups if len(np.unique(groups)) >= N_FOLDS else np.arange(n_cases)
    sizes = np.bincount(units)
    mean_place = np.bincount(units, np.argsort(order)) / np.maximum(sizes, 1)
    in_order = np.argsort(mean_place, kind="stable")
    n_before = np.cumsum(sizes[in_order]) - sizes[in_order]
    _, stretch = np.unique(n_before * N_STRETCHES // n_cases, return_inverse=True)
    fold = (stretch % N_FOLDS)[np.argsort(in_order)][units]
    for number in np.unique(fold):
        if (fold != number).any():
            yield fold == number


def _parts(orders: Sequence[np.ndarray], groups: np.ndarray, ranks: np.ndarray) -> Iterator[Part]:
    """Batches that a user might send: of all cases, of one grade, of neighbours, of one group."""
    cases = orders[0]
    yield Part(spread_over(cases, PART))
    for rank in spread_over(np.unique(ranks[cases])[::-1], N_PARTS):
        yield Part(spread_over(cases[ranks[cases] == rank], PART), is_picked=True)
    for order in orders:
        for start in spread_over(np.arange(0, len(cases), RUN), N_PARTS // len(orders)):
            yield Part(order[start : start + RUN])
    sizes = np.bincount(groups[cases])
    for group in np.argsort(-sizes, kind="stable")[:N_PARTS]:
        if sizes[group] >= FEWEST_IN_PART:
            yield Part(cases[groups[cases] == group][:PART])


def _ends(reading: Reading, key: Key) -> Iterator[Part]:
    """The rows of a measure that have the lowest, or the highest, values of one of its partners."""
    for partner in reading.usual[key].partners:
        slots = reading.beside(key, Key(*partner["key"]))
        known = np.flatnonzero(slots != UNKNOWN_SLOT)
        in_order = known[np.argsort(slots[known], kind="stable")]
        for end in (in_order, in_order[::-1]):
            yield Part(spread_over(end[: len(end) // END], PART), is_picked=True)


def _refitted(usual: Mapping[Key, Usual], batch: Measured) -> dict[Key, Usual]:
    """The same entries with the same partners, as these cases alone would have given them."""
    described = describe(batch)
    reading = Reading(described, batch)
    refitted = {}
    for key, entry in described.items():
        partners = [
            partner | {"table": joint_counts(reading, key, other)}
            for partner in usual[key].partners
            if (other := Key(*partner["key"])) in described
        ]
        refitted[key] = replace(
            entry, partners=partners, steady=usual[key].steady, allowances=usual[key].allowances
        )
    return refitted


def _allow_for(rows: Rows, is_picked: bool, batch: Measured, allowances: Allowances) -> None:
    """Raise a measure's allowances to what these sound rows show."""
    for fit in fits(rows):
        by_row = (fit.ahead - BY_CHANCE / rows.weight) / len(rows)
        # What only says that rows may have been picked is no false alarm where they were.
        if by_row <= 0 or (is_picked and not fit.mishap.can_be_proven):
            continue
        largest = np.bincount(batch.groups[rows.measure.case]).max() / len(rows)
        is_one_group = batch.has_groups and largest >= ONE_GROUP
        leads = [by_row / largest, 0] if is_one_group else [0, by_row]
        new = np.round([fit.mishap.size, *leads], 4)
        known = allowances[fit.mishap.kind]
        if not any((new <= other).all() for other in known):
            known[:] = [*(other for other in known if not (other <= new).all()), new.tolist()]
