"""The matrix of a linear model, which is multiplied without ever being written out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse


@dataclass(frozen=True, eq=False)
class Product:
    """The matrix `rows @ table`. Both are sparse, and the table is small."""

    rows: Any
    table: Any

    def times(self, weights: np.ndarray) -> np.ndarray:
        return np.asarray(self.rows @ (self.table @ weights))

    def transposed_times(self, values: np.ndarray) -> np.ndarray:
        rows, table = self._transposed
        return np.asarray(table @ (rows @ values))

    @cached_property
    def _transposed(self) -> tuple[Any, Any]:
        return self.rows.T, self.table.T


@dataclass(frozen=True, eq=False)
class Design:
    """Its columns are those of the ramps, then the dense ones, then the indicators.

    Attributes
    ----------
    indicators : csr_array, or None if there are none
    ramps : the matrices whose sum gives the first columns. See `Terms`.
    """

    dense: np.ndarray
    indicators: Any = None
    ramps: Sequence[Product] = ()

    def __len__(self) -> int:
        return len(self.dense)

    def __getitem__(self, rows: Any) -> Design:
        indicators = None if self.indicators is None else self.indicators[rows]
        ramps = [Product(part.rows[rows], part.table) for part in self.ramps]
        return Design(self.dense[rows], indicators, ramps)

    @cached_property
    def _ends(self) -> list[int]:
        """Where each of the three runs of columns ends."""
        n_ramps = self.ramps[0].table.shape[1] if self.ramps else 0
        n_indicators = 0 if self.indicators is None else self.indicators.shape[1]
        return list(np.cumsum([n_ramps, self.dense.shape[1], n_indicators]).tolist())

    @property
    def width(self) -> int:
        return self._ends[-1]

    def times(self, weights: np.ndarray) -> np.ndarray:
        """`weights` has a row per column, and a last one that is added to every row."""
        first, second, _ = self._ends
        product = self.dense @ weights[first:second]
        for part in self.ramps:
            product += part.times(weights[:first])
        if self.indicators is not None:
            product += self.indicators @ weights[second:-1]
        product += weights[-1]
        return np.asarray(product)

    def transposed_times(self, values: np.ndarray) -> np.ndarray:
        """The transpose of `times`, in single precision."""
        values, (first, second, _) = values.astype(np.float32, copy=False), self._ends
        product = np.zeros((self.width + 1, values.shape[1]), np.float32)
        for part in self.ramps:
            product[:first] += part.transposed_times(values)
        product[first:second] = self.dense.T @ values
        if self.indicators is not None:
            product[second:-1] = self._transposed @ values
        product[-1] = np.ones(len(values), np.float32) @ values
        return product

    @cached_property
    def squared(self) -> Design:
        """Entry by entry. A ramp's is (foot + part * rise)^2, which has three summands."""
        ramps = []
        if self.ramps:
            foot, rise = self.ramps
            parts = rise.rows.data**2, rise.rows.indices, rise.rows.indptr  # `power` copies all
            ramps = [
                Product(foot.rows, foot.table.power(2)),
                Product(rise.rows, 2 * foot.table.multiply(rise.table)),
                Product(sparse.csr_array(parts, rise.rows.shape), rise.table.power(2)),
            ]
        indicators = None if self.indicators is None else self.indicators.power(2)
        return Design(self.dense**2, indicators, ramps)

    def written_out(self) -> Any:
        """As one sparse matrix, with a last column of ones."""
        ramps = [sum(part.rows @ part.table for part in self.ramps)] if self.ramps else []
        indicators = [] if self.indicators is None else [self.indicators]
        ones = np.ones((len(self), 1))
        return sparse.hstack([*ramps, sparse.csr_array(self.dense), *indicators, ones])

    @cached_property
    def _transposed(self) -> Any:
        return self.indicators.T
