"""Sums, means and medians over the other findings of each finding's case."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import sparse


class Others:
    """For each finding of one view, the other findings of its case in one view.

    Every method takes values with a row for each finding of the second view, and returns a row for
    each finding of the first. No result depends on other cases, or on the order within a case.

    Parameters
    ----------
    owner : the case of each finding of the first view, sorted.
    other_owner : the same for the second view, or None if that is the first view again.
    """

    def __init__(self, owner: np.ndarray, other_owner: np.ndarray | None = None) -> None:
        self._owner = owner
        self.are_of_same_view = other_owner is None
        self._other_owner = owner if other_owner is None else other_owner

    @cached_property
    def count(self) -> np.ndarray:
        """How many others each finding has."""
        return self._total(np.ones((len(self._other_owner), 1)))[:, 0]

    def mean(self, values: np.ndarray) -> np.ndarray:
        """The mean of the others' filled cells in each column; NaN where there are none."""
        is_filled = ~np.isnan(values)
        n_filled = self._total(is_filled.astype(float))
        total = self._total(np.where(is_filled, values, 0).astype(float))
        return total / np.where(n_filled > 0, n_filled, np.nan)

    def have(self, indicators: sparse.csr_array) -> sparse.csr_array:
        """1 for each indicator that any of the others has."""
        n_holders = self._total((indicators != 0).astype(np.float32))
        present = sparse.csr_array(n_holders > 0, dtype=np.float32)
        present.sort_indices()
        return present

    def n_beside(self, indicators: sparse.csr_array) -> np.ndarray:
        """The sum of each column of `have`, without the memory that its rows would take."""
        n_holders = sparse.coo_array(self._summing @ (indicators != 0).astype(np.float32))
        n_told = np.bincount(self._owner)[n_holders.row]
        if self.are_of_same_view:
            n_told -= n_holders.data == 1
        return np.bincount(n_holders.col, n_told, minlength=indicators.shape[1])

    def median(self, values: np.ndarray) -> np.ndarray:
        """As `mean`, for the median. The two views must be the same."""
        if not len(values):
            return values
        first_row = np.searchsorted(self._owner, self._owner)[:, None]

        # Each column is sorted within each case, with the empty cells last.
        by_value = np.argsort(values, axis=0)
        by_case = np.argsort(self._owner[by_value], axis=0, kind="stable")
        order = np.take_along_axis(by_value, by_case, axis=0)
        ordered = np.take_along_axis(values, order, axis=0)
        place = np.empty_like(order)
        np.put_along_axis(place, order, np.arange(len(values))[:, None] - first_row, axis=0)

        def smallest(nth: np.ndarray) -> np.ndarray:
            """The nth smallest of the others, counted from 0, so it steps over the finding."""
            rows = first_row + nth + (nth >= place)
            return np.take_along_axis(ordered, rows.clip(0, len(values) - 1), axis=0)

        n_filled = self._total((~np.isnan(values)).astype(float)).astype(int)
        middle = (smallest((n_filled - 1) // 2) + smallest(n_filled // 2)) / 2
        return np.where(n_filled > 0, middle, np.nan)

    def _total(self, values: np.ndarray | sparse.csr_array) -> np.ndarray | sparse.csr_array:
        of_whole_case = (self._summing @ values)[self._owner]
        return of_whole_case - values if self.are_of_same_view else of_whole_case

    @cached_property
    def _summing(self) -> sparse.csr_array:
        """The matrix that sums the second view's findings, with a row for each case."""
        n_cases = int(self._owner.max(initial=-1)) + 1
        starts = np.searchsorted(self._other_owner, np.arange(n_cases + 1))
        cells = (np.ones(starts[-1], np.float32), np.arange(starts[-1]), starts)
        return sparse.csr_array(cells, shape=(n_cases, len(self._other_owner)))
