"""Counts, means and medians over the other findings of each finding's case."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from molcore._data.findings import Segments, gather

AS_SEVERE = 0.6
"""A finding whose severity is higher by less than this counts as no worse."""


class Members(NamedTuple):
    """One view's findings: the case of each, sorted, and its severity on its own."""

    case: np.ndarray
    severity: np.ndarray


class Others:
    """For each finding of one view, the other findings of its case in one view.

    Every method takes values with a row for each finding of the second view, and returns a row for
    each finding of the first. No result depends on other cases, or on the order within a case.

    Parameters
    ----------
    told : the findings of the first view.
    source : those of the second, or None if that is the first view again.
    """

    def __init__(self, told: Members, source: Members | None = None) -> None:
        self.are_of_same_view = source is None
        self._told = told
        self._source = told if source is None else source
        self._starts = np.searchsorted(self._source.case, told.case)

    @cached_property
    def count(self) -> np.ndarray:
        """How many others each finding has."""
        ends = np.searchsorted(self._source.case, self._told.case, side="right")
        return ends - self._starts - self.are_of_same_view

    def mean(self, values: np.ndarray) -> np.ndarray:
        """The mean of the others' filled cells in each column; NaN where there are none."""
        return self._mean_until(self._starts + self.count + self.are_of_same_view, values)

    def mean_of_milder(self, values: np.ndarray) -> np.ndarray:
        """The same over the others that are no worse than the finding."""
        return self._mean_until(self._ends_of_milder, values)

    def median(self, values: np.ndarray) -> np.ndarray:
        """As `mean`, for the median. The two views must be the same."""
        if not len(values):
            return values
        first_row = self._starts[:, None]

        # Each column is sorted within each case, with the empty cells last.
        by_value = np.argsort(values, axis=0)
        by_case = np.argsort(self._told.case[by_value], axis=0, kind="stable")
        order = np.take_along_axis(by_value, by_case, axis=0)
        ordered = np.take_along_axis(values, order, axis=0)
        place = np.empty_like(order)
        np.put_along_axis(place, order, np.arange(len(values))[:, None] - first_row, axis=0)

        def smallest(nth: np.ndarray) -> np.ndarray:
            """The nth smallest of the others, counted from 0, so it steps over the finding."""
            rows = first_row + nth + (nth >= place)
            return np.take_along_axis(ordered, rows.clip(0, len(values) - 1), axis=0)

        n_filled = self._total_until(self._starts + self.count + 1, ~np.isnan(values))
        middle = (smallest((n_filled - 1) // 2) + smallest(n_filled // 2)) / 2
        return np.where(n_filled > 0, middle, np.nan)

    def milder_have(self, indicators: sparse.csr_array) -> sparse.csr_array:
        """1 for each indicator that some other finding has, if that is no worse than this one."""
        held = self._holdings(indicators)
        holding, finding = gather(held.case, self._told.case)
        holder = held.mildest[holding]
        if self.are_of_same_view:
            is_itself = holder == np.argsort(self._mildest_first)[finding]
            holder = np.where(is_itself, held.next_mildest[holding], holder)
        is_seen = holder < self._ends_of_milder[finding]
        columns = held.indicator[holding[is_seen]].astype(np.int32)
        starts = np.searchsorted(finding[is_seen], np.arange(len(self._starts) + 1))
        cells = (np.ones(len(columns), np.float32), columns, starts.astype(np.int32))
        return sparse.csr_array(cells, shape=(len(self._starts), indicators.shape[1]))

    def n_beside(self, indicators: sparse.csr_array) -> np.ndarray:
        """For each indicator, the number of findings that have it among their others."""
        held = self._holdings(indicators)
        case = self._told.case
        n_told = np.searchsorted(case, held.case, side="right") - np.searchsorted(case, held.case)
        if self.are_of_same_view:
            n_told -= held.next_mildest == indicators.shape[0]
        return np.bincount(held.indicator, n_told, minlength=indicators.shape[1])

    @cached_property
    def _mildest_first(self) -> np.ndarray:
        """The rows of the second view, sorted by severity within each case."""
        return np.lexsort((self._source.severity, self._source.case))

    @cached_property
    def _ends_of_milder(self) -> np.ndarray:
        """For each finding, where in that order those that are no worse than it end."""
        # NumPy orders complex numbers by their real parts, and then by their imaginary ones.
        keys = self._source.case + 1j * self._source.severity
        limits = self._told.case + 1j * (self._told.severity + AS_SEVERE)
        return np.searchsorted(keys[self._mildest_first], limits, side="right")

    def _mean_until(self, ends: np.ndarray, values: np.ndarray) -> np.ndarray:
        is_filled = ~np.isnan(values)
        n_filled = self._total_until(ends, is_filled)
        total = self._total_until(ends, np.where(is_filled, values, 0).astype(float))
        return np.asarray(total / np.where(n_filled > 0, n_filled, np.nan))

    def _total_until(self, ends: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The sum over each finding's others, from the mildest of its case up to its end."""
        so_far = np.cumsum(values[self._mildest_first], axis=0)
        so_far = np.vstack([np.zeros(values.shape[1], so_far.dtype), so_far])
        total = so_far[ends] - so_far[self._starts]
        return np.asarray(total - values if self.are_of_same_view else total)

    def _holdings(self, indicators: sparse.csr_array) -> _Holdings:
        n_findings, width = indicators.shape
        place, indicator = indicators[self._mildest_first].nonzero()
        keys = self._source.case[place].astype(np.int64) * width + indicator
        order = np.argsort(keys, kind="stable")
        holders = np.append(place[order], n_findings)
        runs = Segments(keys[order])
        has_second = np.diff(runs.starts, append=len(keys)) > 1
        next_mildest = np.where(has_second, holders[runs.starts + 1], n_findings)
        case, held = np.divmod(runs.owners, width)
        return _Holdings(case, held, holders[runs.starts], next_mildest)


class _Holdings(NamedTuple):
    """An entry for each case and each indicator that it has, sorted by both.

    Attributes
    ----------
    mildest, next_mildest : the places of its two mildest holders in the order of severity. A place
        beyond all findings stands for no holder.
    """

    case: np.ndarray
    indicator: np.ndarray
    mildest: np.ndarray
    next_mildest: np.ndarray
