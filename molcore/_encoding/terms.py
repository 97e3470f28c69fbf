"""The matrix of a linear model, which is multiplied without ever being written out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from molcore._sampling import spread_over
from molcore._storage import stored
from molcore.columns._encoded import Encoded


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


RAMPS, MOST_RAMPS = 12, 1_200
FINE_RAMPS, FINE_FINDINGS = 48, 3_000
"""A view's only number gets finer ramps, if it has this many findings."""
RAMP_SCALE, VECTOR_SCALE = 0.5, 4.0
SAMPLE = 20_000


@stored("terms")
@dataclass(frozen=True, eq=False)
class Terms:
    """Turns encoded findings into the columns of a linear model: ramps, embeddings, indicators.

    Attributes
    ----------
    column, low, high, centre : ramp j rises from 0 at low[j] to 1 at high[j] in the number
        column[j], less centre[j]. It is 0 where the number is empty. Ramps join neighbouring
        quantiles, so a wild value counts for no more than the largest tame one.
    turn : turns each number's ramps to their principal axes. A ridge penalty does not notice, and
        conjugate gradients need far fewer steps.
    """

    column: np.ndarray
    low: np.ndarray
    high: np.ndarray
    centre: np.ndarray
    turn: Any

    @classmethod
    def learn(cls, X: Encoded) -> Terms:
        X = spread_over(X, SAMPLE)
        n_ramps = int(np.clip(MOST_RAMPS // max(X.numbers.shape[1], 1), 2, RAMPS))
        n_ramps = FINE_RAMPS if is_one_number(X) and len(X) >= FINE_FINDINGS else n_ramps
        knots = [_knots(values, n_ramps) for values in X.numbers.T]
        column = np.repeat(np.arange(len(knots)), [max(len(k) - 1, 0) for k in knots])
        low, high = (
            np.concatenate([[], *(k[end] for k in knots)]).astype(np.float32)
            for end in (slice(-1), slice(1, None))
        )
        risen = cls(column, low, high, np.zeros_like(low), None)._ramps(X.numbers)
        filled = np.maximum((~np.isnan(X.numbers)).sum(axis=0), 1)[column]
        terms = cls(column, low, high, (risen.sum(axis=0) / filled).astype(np.float32), None)
        own = np.split(terms._ramps(X.numbers), np.flatnonzero(np.diff(column)) + 1, axis=1)
        scale = RAMP_SCALE * min(1.0, RAMPS / n_ramps) ** 0.5
        axes = [scale * np.linalg.eigh(ramps.T @ ramps)[1] for ramps in own]
        return replace(terms, turn=sparse.csr_array(sparse.block_diag(axes), dtype=np.float32))

    def __call__(self, X: Encoded) -> Design:
        """A number lies on one of its ramps. Its terms are those at that ramp's foot, plus a part
        of the ramp's rise. So a design holds two entries for it, however many ramps there are."""
        places = np.empty((len(X), len(self._runs)), np.float32)
        for own, (column, knots) in zip(places.T, self._runs, strict=True):
            own[:] = np.interp(X.numbers[:, column].astype(np.float32), knots, range(len(knots)))
        filled = ~np.isnan(places)
        places[~filled] = 0
        first, count = self._spans
        ramp = np.minimum(places.astype(np.int32), count - 1)
        places -= ramp
        ramp += first
        starts = np.arange(len(X) + 1, dtype=np.int32) * np.int32(len(first))
        at_foot, risen = (
            sparse.csr_array((values.ravel(), ramp.ravel(), starts), (len(X), len(self.column)))
            for values in (filled.astype(np.float32), places)
        )
        ramps = [Product(at_foot, self._feet), Product(risen, self.turn)] if len(first) else []
        return Design(VECTOR_SCALE * X.vectors, X.indicators, ramps)

    def families(self, X: Encoded) -> np.ndarray:
        """Each term's family: one number's ramps, the embeddings, or a block of indicators."""
        sizes = [X.vectors.shape[1], *X.blocks]
        return np.append(self.column, X.numbers.shape[1] + np.repeat(np.arange(len(sizes)), sizes))

    @cached_property
    def _spans(self) -> np.ndarray:
        """Of each number that has ramps, the first of them and how many there are."""
        return np.array(np.unique(self.column, True, return_counts=True)[1:], np.int32)

    @cached_property
    def _runs(self) -> list[tuple[int, np.ndarray]]:
        """Each such number's column, and the ends of its ramps."""
        return [
            (self.column[first], np.append(self.low[first], self.high[first : first + count]))
            for first, count in self._spans.T
        ]

    @cached_property
    def _feet(self) -> sparse.csr_array:
        """A row per ramp: the terms where it begins to rise."""
        below = [np.tri(n, k=-1) - self.centre[first : first + n] for first, n in self._spans.T]
        feet = sparse.csr_array(sparse.block_diag(below) @ self.turn, dtype=np.float32)
        feet.sum_duplicates()  # or SciPy would reorder it later, and sums would round otherwise
        return feet

    def _ramps(self, numbers: np.ndarray) -> np.ndarray:
        ramps = numbers.astype(np.float32).take(self.column, axis=1)
        ramps -= self.low
        ramps /= self.high - self.low
        ramps = ramps.clip(0, 1, out=ramps) - self.centre
        ramps[np.isnan(ramps)] = 0.0
        return ramps


def is_one_number(X: Encoded) -> bool:
    return bool(X.numbers.shape[1] == 1 and len(X.blocks) == X.vectors.shape[1] == 0)


def _knots(values: np.ndarray, n_ramps: int) -> np.ndarray:
    """Quantiles, and two more in each tail, where the worst findings are."""
    if not len(values := values[~np.isnan(values)].astype(np.float32)):
        return values
    shares = np.linspace(0, 1, n_ramps + 1)
    tails = np.array([0.1, 0.4]) / n_ramps if n_ramps >= RAMPS else np.empty(0)
    shares = np.concatenate([shares, tails, 1 - tails])
    return np.unique(np.quantile(values, shares, method="nearest"))
