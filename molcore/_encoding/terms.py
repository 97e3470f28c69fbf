"""The terms of a linear model, and their matrix, which is multiplied but never written out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from scipy import sparse

from molcore._data.findings import Rows
from molcore._statistics import spread_over
from molcore._storage import stored
from molcore.columns._encoded import Encoded

RAMPS = 12
"""The usual number of ramps for each number."""
MOST_RAMPS = 1_200
"""For all numbers of a view together."""
FINE_RAMPS, FINE_FINDINGS = 48, 3_000
"""A view's only number gets finer ramps, if it has this many findings."""
RAMP_SCALE = 0.5
TREND_SCALE = 0.7
"""Before any data, the deviation of one ramp's own rise, and of the slope that ramps share."""
TREND_REACH = 2
"""Slopes are alike over about so many standard deviations of the number, as `_prior` measures."""
BEYOND = 2
"""A last ramp goes on for so many standard deviations past each end of the training range."""
FEWEST_KNOTS_TO_GO_ON = 8
VECTOR_SCALE = 4.0
SAMPLE = 20_000
AXES_SAMPLE = 2_000
"""The centres and the principal axes mainly speed the fit up, so a few findings suffice."""
FEW_CELLS = 150_000
FEW_COLUMNS, MANY_ENTRIES = 4, 10_000


def sparse_times(matrix: sparse.csr_array | sparse.csc_array, values: np.ndarray) -> np.ndarray:
    """`matrix @ values`. SciPy takes as long for two columns at once as for five one by one."""
    n_columns = values.shape[1]
    if n_columns > FEW_COLUMNS or matrix.nnz < max(MANY_ENTRIES, 2 * max(matrix.shape)):
        return np.asarray(matrix @ values)
    return np.stack([matrix @ column for column in values.T], axis=1)


@dataclass(frozen=True, eq=False)
class Product:
    """The matrix `rows @ table`. Both are sparse. The table is small, and may be more precise."""

    rows: sparse.csr_array
    table: sparse.csr_array

    def times(self, weights: np.ndarray) -> np.ndarray:
        return sparse_times(self.rows, (self.table @ weights).astype(weights.dtype))

    def transposed_times(self, values: np.ndarray) -> np.ndarray:
        rows, table = self._transposed
        return np.asarray(table @ sparse_times(rows, values))

    @cached_property
    def _transposed(self) -> tuple[sparse.csc_array, sparse.csc_array]:
        return self.rows.T, self.table.T


@dataclass(frozen=True, eq=False)
class Design:
    """The matrix of a linear model: the columns of the ramps, the dense ones, and the indicators.

    Attributes
    ----------
    indicators : None if there are none.
    ramps : the matrices whose sum gives the first columns. See `Terms`.
    """

    dense: np.ndarray
    indicators: sparse.csr_array | None = None
    ramps: Sequence[Product] = ()

    def __len__(self) -> int:
        return len(self.dense)

    def __getitem__(self, rows: Rows) -> Design:
        indicators = None if self.indicators is None else self.indicators[rows]
        ramps = [Product(part.rows[rows], part.table) for part in self.ramps]
        return Design(self.dense[rows], indicators, ramps)

    @cached_property
    def _ends(self) -> list[int]:
        """Where each of the three runs of columns ends."""
        n_ramps = self.ramps[0].table.shape[1] if self.ramps else 0
        n_indicators = 0 if self.indicators is None else self.indicators.shape[1]
        return list(accumulate([n_ramps, self.dense.shape[1], n_indicators]))

    @property
    def width(self) -> int:
        return self._ends[-1]

    @property
    def n_entries(self) -> int:
        """What a product with it costs."""
        n_indicators = 0 if self.indicators is None else self.indicators.nnz
        return int(self.dense.size + n_indicators + sum(part.rows.nnz for part in self.ramps))

    def times(self, weights: np.ndarray) -> np.ndarray:
        """Multiply by `weights`, which has a row per column, and a last one for the intercept."""
        ramps_end, dense_end, _ = self._ends
        product = np.tile(weights[-1], (len(self), 1))
        if self.dense.size:
            product += self.dense @ weights[ramps_end:dense_end]
        for part in self.ramps:
            product += part.times(weights[:ramps_end])
        if self.indicators is not None:
            product += sparse_times(self.indicators, weights[dense_end:-1])
        return product

    def transposed_times(self, values: np.ndarray) -> np.ndarray:
        """The transpose of `times`, in single precision."""
        values = values.astype(np.float32, copy=False)
        ramps_end, dense_end, _ = self._ends
        product = np.zeros((self.width + 1, values.shape[1]), np.float32)
        for part in self.ramps:
            product[:ramps_end] += part.transposed_times(values)
        product[ramps_end:dense_end] = self.dense.T @ values
        if self._transposed_indicators is not None:
            product[dense_end:-1] = sparse_times(self._transposed_indicators, values)
        product[-1] = np.ones(len(values), np.float32) @ values
        return product

    @cached_property
    def squared(self) -> Design:
        """The square of each entry. A ramp's is (foot + part * rise)^2, with three summands."""
        ramps = []
        if self.ramps:
            foot, rise = self.ramps
            ramps = [
                Product(foot.rows, _squares(foot.table)),
                Product(rise.rows, 2 * foot.table.multiply(rise.table)),
                Product(_squares(rise.rows), _squares(rise.table)),
            ]
        indicators = None if self.indicators is None else _squares(self.indicators)
        return Design(self.dense**2, indicators, ramps)

    @cached_property
    def for_fitting(self) -> Design:
        """The same matrix, with its ramps written out if they are few, which saves calls."""
        if not self.ramps or len(self) * self._ends[0] > FEW_CELLS:
            return self
        ramps = sum(part.rows @ part.table.toarray() for part in self.ramps)
        return Design(np.hstack([ramps, self.dense], dtype=np.float32), self.indicators)

    def written_out(self) -> sparse.csr_array:
        """The same as one sparse matrix, with a last column of ones."""
        blocks = []
        if self.ramps:
            blocks.append(sum(part.rows @ part.table for part in self.ramps))
        blocks.append(sparse.csr_array(self.dense))
        if self.indicators is not None:
            blocks.append(self.indicators)
        return sparse.hstack([*blocks, np.ones((len(self), 1))])

    @cached_property
    def _transposed_indicators(self) -> sparse.csc_array | None:
        return None if self.indicators is None else self.indicators.T


def _squares(matrix: sparse.csr_array) -> sparse.csr_array:
    """By hand, as `power` would sort and copy the indices too."""
    return sparse.csr_array((matrix.data**2, matrix.indices, matrix.indptr), matrix.shape)


class Ramps(NamedTuple):
    """The ramps of one number: which of the terms they are, and their parts of `Terms`."""

    span: slice
    knots: np.ndarray
    centre: np.ndarray
    turn: np.ndarray


@stored("terms")
@dataclass(frozen=True, eq=False)
class Terms:
    """Turns encoded findings into the columns of a linear model: ramps, embeddings, indicators.

    Attributes
    ----------
    column, low, high, centre : ramp j rises from 0 at low[j] to 1 at high[j] in the number
        column[j], less centre[j]. It is 0 where the number is empty. Ramps join neighbouring
        quantiles, and the outermost end a little past the training range, so a wild value
        counts for little more than the largest tame one.
    turn : takes a number's weights to the rises of its ramps. Under a ridge penalty these then
        have the covariance of `_prior`. The weights lie along the principal axes of the training
        findings, where conjugate gradients need far fewer steps.
    """

    column: np.ndarray
    low: np.ndarray
    high: np.ndarray
    centre: np.ndarray
    turn: sparse.csr_array

    @classmethod
    def learn(cls, X: Encoded) -> Terms:
        """Place the ramps of each number, centre them, and find their principal axes."""
        X = spread_over(X, SAMPLE)
        if is_one_number(X) and len(X) >= FINE_FINDINGS:
            n_ramps = FINE_RAMPS
        else:
            n_ramps = int(np.clip(MOST_RAMPS // max(X.numbers.shape[1], 1), 2, RAMPS))
        all_knots = [_knots(values, n_ramps) for values in X.numbers.T]
        column = np.repeat(np.arange(len(all_knots)), [len(knots[1:]) for knots in all_knots])
        low = np.concatenate([[], *(knots[:-1] for knots in all_knots)]).astype(np.float32)
        high = np.concatenate([[], *(knots[1:] for knots in all_knots)]).astype(np.float32)

        some = spread_over(X.numbers, AXES_SAMPLE)
        uncentred = _ramps(some, column, low, high, centre=np.zeros_like(low))
        n_filled = np.maximum((~np.isnan(some)).sum(axis=0), 1)[column]
        centre = (uncentred.sum(axis=0) / n_filled).astype(np.float32)

        centred = _ramps(some, column, low, high, centre)
        by_number = np.split(centred, np.flatnonzero(np.diff(column)) + 1, axis=1)
        scale = RAMP_SCALE * min(1.0, RAMPS / n_ramps) ** 0.5
        axes = [np.empty((0, 0))]
        for position, ramps in zip(np.unique(column), by_number, strict=False):
            prior = _prior(all_knots[position], X.numbers[:, position], scale)
            root = np.linalg.cholesky(prior)
            axes.append(root @ np.linalg.eigh(root.T @ (ramps.T @ ramps) @ root).eigenvectors)
        turn = sparse.csr_array(sparse.block_diag(axes), dtype=np.float32)
        return cls(column, low, high, centre, turn)

    def __call__(self, X: Encoded) -> Design:
        """Build the matrix of these findings.

        A number lies on one of its ramps. Its terms are those at that ramp's foot, plus a part of
        the ramp's rise. So a design holds two entries for it, however many ramps there are.
        """
        ramps = []
        if len(self.column):
            ramp, ones, parts = self._on_ramps(X)
            at_foot, risen = (_even_rows(each, ramp, len(self.column)) for each in (ones, parts))
            ramps = [Product(at_foot, self._feet), Product(risen, self.turn)]
        return Design(VECTOR_SCALE * X.vectors, X.indicators, ramps)

    def by_ramp(self, weights: np.ndarray) -> np.ndarray:
        """What these weights give at the foot of each ramp, and then over the rise of each."""
        of_ramps = weights[: len(self.column)]
        if not len(of_ramps):
            return of_ramps
        return np.vstack([self._feet @ of_ramps, self.turn @ of_ramps])

    def times(self, X: Encoded, weights: np.ndarray, by_ramp: np.ndarray) -> np.ndarray:
        """`self(X).times(weights)`, for weights whose `by_ramp` is known already."""
        n_ramps = len(self.column)
        product = Design(VECTOR_SCALE * X.vectors, X.indicators).times(weights[n_ramps:])
        if n_ramps:
            ramp, ones, parts = self._on_ramps(X)
            entries = np.concatenate([ones, parts], axis=1, dtype=by_ramp.dtype)
            columns = np.concatenate([ramp, ramp + n_ramps], axis=1)
            product += _even_rows(entries, columns, 2 * n_ramps) @ by_ramp
        return product

    def _on_ramps(self, X: Encoded) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each finding and number: its ramp, 1 unless it is empty, and its part of the rise."""
        # The whole part of a place counts the ramps below a number, and the rest is its part.
        places = np.empty((len(X), len(self._runs)), np.float32)
        for number, (column, knots) in enumerate(self._runs):
            values = X.numbers[:, column].astype(np.float32)
            places[:, number] = np.interp(values, knots, np.arange(len(knots), dtype=float))
        filled = ~np.isnan(places)
        places[~filled] = 0
        first_ramp, n_ramps = self._spans
        ramp = np.minimum(places.astype(np.int32), n_ramps - 1)
        places -= ramp
        ramp += first_ramp
        return ramp, filled.astype(np.float32), places

    def families(self, X: Encoded) -> np.ndarray:
        """Each term's family: one number's ramps, the embeddings, or a block of indicators."""
        sizes = [X.vectors.shape[1], *X.blocks]
        return np.append(self.column, X.numbers.shape[1] + np.repeat(np.arange(len(sizes)), sizes))

    @cached_property
    def by_number(self) -> dict[int, Ramps]:
        """The ramps of each number that has any, by its position."""
        spans = [slice(first, first + count) for first, count in self._spans.T.tolist()]
        return {
            int(position): Ramps(span, knots, self.centre[span], self.turn[span, span].toarray())
            for span, (position, knots) in zip(spans, self._runs, strict=True)
        }

    @cached_property
    def _spans(self) -> np.ndarray:
        """Of each number that has ramps, the first of them and how many there are."""
        _, first, count = np.unique(self.column, return_index=True, return_counts=True)
        return np.array([first, count], np.int32)

    @cached_property
    def _runs(self) -> list[tuple[int, np.ndarray]]:
        """Each such number's column, and the ends of its ramps."""
        return [
            (self.column[first], np.append(self.low[first], self.high[first : first + count]))
            for first, count in self._spans.T
        ]

    @cached_property
    def _feet(self) -> sparse.csr_array:
        """A row per ramp: the terms where it begins to rise.

        In single precision a curve would have tiny steps at its knots, against its direction too.
        """
        below = [np.tri(n, k=-1) - self.centre[first : first + n] for first, n in self._spans.T]
        feet = sparse.csr_array(sparse.block_diag(below) @ self.turn)
        feet.sum_duplicates()  # or SciPy would reorder it later, and sums would round otherwise
        return feet


def _even_rows(entries: np.ndarray, columns: np.ndarray, width: int) -> sparse.csr_array:
    """A sparse matrix whose rows have equally many `entries`, in these `columns`."""
    n_rows, in_a_row = entries.shape
    starts = np.arange(0, entries.size + 1, in_a_row, dtype=np.int32)
    return sparse.csr_array((entries.ravel(), columns.ravel(), starts), (n_rows, width))


def is_one_number(X: Encoded) -> bool:
    """Whether the findings have a single number, and nothing else."""
    return bool(X.numbers.shape[1] == 1 and not X.blocks and not X.vectors.shape[1])


def _ramps(
    numbers: np.ndarray, column: np.ndarray, low: np.ndarray, high: np.ndarray, centre: np.ndarray
) -> np.ndarray:
    """Write out the value of every ramp, as `Terms` defines them, for each finding."""
    ramps = numbers.astype(np.float32).take(column, axis=1)
    ramps -= low
    ramps /= high - low
    ramps = ramps.clip(0, 1, out=ramps) - centre
    ramps[np.isnan(ramps)] = 0.0
    return ramps


def _knots(values: np.ndarray, n_ramps: int) -> np.ndarray:
    """The ends of ramps: quantiles, and two more in each tail, where the worst findings are."""
    values = values[~np.isnan(values)].astype(np.float32)
    if not len(values):
        return values
    tails = np.array([0.1, 0.4]) / n_ramps if n_ramps >= RAMPS else np.empty(0)
    shares = np.concatenate([np.linspace(0, 1, n_ramps + 1), tails, 1 - tails])
    knots = np.unique(np.quantile(values, shares, method="nearest"))
    if len(knots) < FEWEST_KNOTS_TO_GO_ON:
        return knots
    beyond = BEYOND * values.std()
    return np.unique(np.r_[knots[0] - beyond, knots, knots[-1] + beyond].astype(np.float32))


def _prior(knots: np.ndarray, values: np.ndarray, scale: float) -> np.ndarray:
    """The covariance, before any data, of the rises of the ramps between these knots.

    Each has a part of its own, and a slope that it shares with its neighbours. So a ramp with few
    findings or none follows the trend before it. Far out, distances count by their logarithm.
    """
    of_its_own = scale**2 * np.eye(len(knots) - 1)
    if len(knots) == 2:
        return of_its_own
    places = np.arcsinh((knots - np.nanmedian(values)) / np.nanstd(values))
    lengths = np.diff(places)
    middles = places[:-1] + lengths / 2
    likeness = np.exp(-np.abs(middles[:, None] - middles) / TREND_REACH)
    return np.asarray(of_its_own + TREND_SCALE**2 * np.outer(lengths, lengths) * likeness)
