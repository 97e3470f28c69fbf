"""Findings as numbers, with what is sparse kept sparse."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy  # its modules load when first used, and validating data uses none

from molcore._storage import stored

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike
    from scipy.sparse import csr_array

PARTS = ("numbers", "indicators", "vectors")
"""Those of `Encoded`."""
PROJECTED_ROWS = 2_000
"""So many vectors at a time are held in double precision."""


class EncodedColumn(NamedTuple):
    """What one column of `Encoded` stands for, in the user's own terms.

    Parameters
    ----------
    value : the category, tag or word that it indicates, or the aspect that it measures, such as
        "season". It is empty for a number itself.
    unit : what kind of thing that is: "category", "tag", "word", "state" (such as being empty),
        "own" (the unit of the user's column), "days", "cycle" or "embedding".
    encode : for a number, the rising function from values in `unit` to this column.
    column : the user's column. The view's encoder fills it in.
    """

    value: str
    unit: str
    encode: Callable[[np.ndarray], np.ndarray] | None = None
    column: Hashable = None


@stored("compaction")
@dataclass(frozen=True)
class Compaction:
    """How indicators and vectors become a few dense columns, for models that take one plain matrix.

    Attributes
    ----------
    indicators, vectors : the matrices that each is multiplied by.
    order : of the columns, if it is not numbers, indicators, vectors.
    """

    indicators: csr_array
    vectors: np.ndarray
    order: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Encoded:
    """A row per finding, in three parts. It is indexed by rows, and `np.asarray` makes it dense.

    Attributes
    ----------
    numbers : ndarray
        Standardised values, each with a meaning of its own. NaN where a cell is empty.
    indicators : csr_array, or None if there are none
        Indicators of categories and tags, and weights of words.
    vectors : ndarray
        Centred embeddings, whose columns mean something only together.
    blocks : tuple of int
        The widths of the runs of indicators that belong together, such as one column's categories.
    measured : dict
        By its position, each number that rises with a column of the user's, and that column. The
        view's encoder fills it in.
    """

    numbers: np.ndarray
    indicators: csr_array
    vectors: np.ndarray
    blocks: tuple[int, ...] = ()
    compaction: Compaction | None = None
    measured: Mapping[int, Hashable] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        numbers: np.ndarray | None = None,
        indicators: csr_array | None = None,
        vectors: np.ndarray | None = None,
        blocks: tuple[int, ...] = (),
    ) -> Encoded:
        """From whichever of the parts a column has."""
        given = next(part for part in (numbers, indicators, vectors) if part is not None)
        nothing = _no_columns(given.shape[0])
        if indicators is None or not indicators.shape[1]:
            indicators, blocks = None, ()
        elif not blocks:
            blocks = (indicators.shape[1],)
        return cls(
            numbers=nothing if numbers is None else numbers,
            indicators=indicators,
            vectors=nothing if vectors is None else vectors,
            blocks=blocks,
        )

    @classmethod
    def side_by_side(cls, parts: Sequence[Encoded], n_rows: int, dtype: type) -> Encoded:
        """The columns of all parts, with numbers of this `dtype`."""
        nothing = _no_columns(n_rows)
        numbers = [nothing, *(part.numbers for part in parts)]
        vectors = [nothing, *(part.vectors for part in parts)]
        indicators = [part.indicators for part in parts if part.indicators is not None]
        if len(indicators) > 1:
            indicators = [scipy.sparse.hstack(indicators, format="csr")]
        measured: dict[int, Hashable] = {}
        start = 0
        for part in parts:
            measured |= {start + position: column for position, column in part.measured.items()}
            start += part.numbers.shape[1]
        return cls(
            numbers=np.concatenate(numbers, axis=1, dtype=dtype),
            indicators=indicators[0] if indicators else None,
            vectors=np.concatenate(vectors, axis=1, dtype=np.float32),
            blocks=tuple(width for part in parts for width in part.blocks),
            measured=measured,
        )

    @classmethod
    def stacked(cls, parts: Sequence[Encoded]) -> Encoded:
        """The rows of all parts, which have the same columns."""
        indicators = None
        if parts[0].indicators is not None:
            indicators = scipy.sparse.vstack([part.indicators for part in parts], format="csr")
        return replace(
            parts[0],
            numbers=np.concatenate([part.numbers for part in parts]),
            indicators=indicators,
            vectors=np.concatenate([part.vectors for part in parts]),
        )

    @property
    def widths(self) -> dict[str, int]:
        """The number of columns in each part."""
        widths = (self.numbers.shape[1], sum(self.blocks), self.vectors.shape[1])
        return dict(zip(PARTS, widths, strict=True))

    @property
    def nbytes(self) -> int:
        n_indicators = 0 if self.indicators is None else self.indicators.nnz
        return int(self.numbers.nbytes + self.vectors.nbytes + 8 * n_indicators)

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def shape(self) -> tuple[int]:
        """(n_findings,)"""
        return (len(self),)

    def __getitem__(self, rows: np.ndarray | slice | list[int]) -> Encoded:
        indicators = None if self.indicators is None else self.indicators[rows]
        return replace(
            self, numbers=self.numbers[rows], indicators=indicators, vectors=self.vectors[rows]
        )

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        """One dense matrix of at least one column, in which an empty number is its mean."""
        compaction = self.compaction
        parts = [np.where(np.isnan(self.numbers), 0, self.numbers)]
        if compaction and self.indicators is not None:
            parts.append((self.indicators @ compaction.indicators).toarray())
        if compaction and self.vectors.shape[1]:
            parts.append(projected(self.vectors, compaction.vectors))
        dense = np.concatenate(parts, axis=1, dtype=dtype or self.numbers.dtype)
        if compaction and compaction.order is not None:
            dense = dense[:, compaction.order]
        return dense if dense.shape[1] else np.zeros((len(self), 1), dense.dtype)


def as_encoded(X: Encoded | ArrayLike) -> Encoded:
    """`X` as `Encoded`. A plugin's scorer may hand one of ours a plain matrix."""
    return X if isinstance(X, Encoded) else Encoded.of(numbers=np.asarray(X))


def projected(vectors: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """`vectors @ directions`, worked out in double precision and rounded to single.

    In single precision a row's last digits depend on its place in the batch. Trees would split
    between copies of one text, and then grade it differently alone and in company.
    """
    directions = np.asarray(directions, dtype=np.float64)
    product = np.empty((len(vectors), directions.shape[1]), np.float32)
    for start in range(0, len(vectors), PROJECTED_ROWS):
        rows = slice(start, start + PROJECTED_ROWS)
        product[rows] = vectors[rows] @ directions
    return product


def indicator_rows(
    rows: Sequence[Mapping[int, float]], width: int, chosen: np.ndarray | None = None
) -> csr_array:
    """A sparse matrix from each row's weights by column; of the `chosen` rows, if given.

    If `chosen` has several rows for each, their weights are put together.
    """
    sizes = np.fromiter(map(len, rows), np.int32, len(rows))
    columns = np.fromiter(chain.from_iterable(rows), np.int32)
    weights = np.fromiter((weight for row in rows for weight in row.values()), np.float32)
    if chosen is not None:
        ends = sizes.cumsum(dtype=np.int32)[chosen]
        sizes = sizes[chosen]
        cells = np.repeat(ends.ravel() - sizes.cumsum(), sizes.ravel())
        cells += np.arange(len(cells))
        columns, weights = columns[cells], weights[cells]
        sizes = sizes.sum(axis=1) if sizes.ndim > 1 else sizes
    starts = np.zeros(len(sizes) + 1, dtype=np.int32)
    sizes.cumsum(out=starts[1:])
    return scipy.sparse.csr_array((weights, columns, starts), shape=(len(sizes), width))


def _no_columns(n_rows: int) -> np.ndarray:
    return np.empty((n_rows, 0), dtype=np.float32)
