"""The terms of a linear model: ramps of numbers, embeddings and indicators."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from molcore._sampling import spread_over
from molcore._storage import stored
from molcore.columns._encoded import Encoded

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
        dense = np.hstack([self._turned(self._ramps(X.numbers)), VECTOR_SCALE * X.vectors])
        none = sparse.csr_array((len(X), 0), dtype=np.float32) if X.indicators is None else None
        return Design(dense, X.indicators if none is None else none)

    def families(self, X: Encoded) -> np.ndarray:
        """Each term's family: one number's ramps, the embeddings, or a block of indicators."""
        sizes = [X.vectors.shape[1], *X.blocks]
        return np.append(self.column, X.numbers.shape[1] + np.repeat(np.arange(len(sizes)), sizes))

    def _turned(self, ramps: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray((self._transposed_turn @ ramps.T).T)

    @cached_property
    def _transposed_turn(self) -> Any:
        return self.turn.T.tocsr()

    def _ramps(self, numbers: np.ndarray) -> np.ndarray:
        ramps = numbers.astype(np.float32).take(self.column, axis=1)
        ramps -= self.low
        ramps /= self.high - self.low
        ramps = ramps.clip(0, 1, out=ramps) - self.centre
        ramps[np.isnan(ramps)] = 0.0
        return ramps


@dataclass(frozen=True, eq=False)
class Design:
    """A matrix whose first columns are dense and whose others stay sparse."""

    dense: np.ndarray
    indicators: sparse.csr_array

    def __len__(self) -> int:
        return len(self.dense)

    def __getitem__(self, rows: Any) -> Design:
        return Design(self.dense[rows], self.indicators[rows])

    @property
    def width(self) -> int:
        return int(self.dense.shape[1] + self.indicators.shape[1])

    def times(self, weights: np.ndarray) -> np.ndarray:
        """`weights` has a row per column, and a last one that is added to every row."""
        split = self.dense.shape[1]
        product = self.dense @ weights[:split]
        if self.indicators.nnz:
            product += self.indicators @ weights[split:-1]
        product += weights[-1]
        return product

    def transposed_times(self, values: np.ndarray) -> np.ndarray:
        """The transpose of `times`, in single precision."""
        values, split = values.astype(np.float32, copy=False), self.dense.shape[1]
        product = np.zeros((self.width + 1, values.shape[1]), np.float32)
        product[:split], product[-1] = (
            self.dense.T @ values,
            np.ones(len(values), np.float32) @ values,
        )
        if self.indicators.nnz:
            product[split:-1] = self._transposed @ values
        return product

    @cached_property
    def squared(self) -> Design:
        return Design(self.dense**2, self.indicators.power(2))

    @cached_property
    def _transposed(self) -> Any:
        return self.indicators.T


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
