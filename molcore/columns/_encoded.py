"""Findings as numbers, with what is sparse kept sparse."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy  # its modules load when first used, and validating data uses none

from molcore._storage import stored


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


@stored("compaction", renamed={"marks": "indicators"})
@dataclass(frozen=True)
class Compaction:
    """How indicators and vectors become a few dense columns, for models that take one plain matrix.

    Attributes
    ----------
    indicators, vectors : the matrices that each is multiplied by.
    order : of the columns, if it is not numbers, indicators, vectors.
    """

    indicators: Any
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
    """

    numbers: np.ndarray
    indicators: Any
    vectors: np.ndarray
    blocks: tuple[int, ...] = ()
    compaction: Compaction | None = None

    @classmethod
    def of(
        cls,
        numbers: Any = None,
        indicators: Any = None,
        vectors: Any = None,
        blocks: tuple[int, ...] = (),
    ) -> Encoded:
        """From whichever of the parts a column has."""
        none = _no_columns(
            next(p for p in (numbers, indicators, vectors) if p is not None).shape[0]
        )
        indicators = indicators if indicators is not None and indicators.shape[1] else None
        return cls(
            none if numbers is None else numbers,
            indicators,
            none if vectors is None else vectors,
            () if indicators is None else blocks or (indicators.shape[1],),
        )

    @classmethod
    def side_by_side(cls, parts: Sequence[Encoded], n_rows: int, dtype: type) -> Encoded:
        """The columns of all parts, with numbers of this `dtype`."""
        numbers: np.ndarray = np.concatenate(
            [_no_columns(n_rows), *(p.numbers for p in parts)], 1, dtype=dtype
        )
        vectors = np.concatenate(
            [_no_columns(n_rows), *(p.vectors for p in parts)], 1, dtype=np.float32
        )
        indicators = [part.indicators for part in parts if part.indicators is not None]
        joined = (
            scipy.sparse.hstack(indicators, format="csr")
            if len(indicators) > 1
            else next(iter(indicators), None)
        )
        return cls(numbers, joined, vectors, tuple(width for p in parts for width in p.blocks))

    @classmethod
    def stacked(cls, parts: Sequence[Encoded]) -> Encoded:
        """The rows of all parts, which have the same columns."""
        first, indicators = parts[0], [part.indicators for part in parts]
        return replace(
            first,
            numbers=np.concatenate([part.numbers for part in parts]),
            indicators=None if first.indicators is None else scipy.sparse.vstack(indicators, "csr"),
            vectors=np.concatenate([part.vectors for part in parts]),
        )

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

    def __getitem__(self, rows: Any) -> Encoded:
        indicators = None if self.indicators is None else self.indicators[rows]
        return replace(
            self, numbers=self.numbers[rows], indicators=indicators, vectors=self.vectors[rows]
        )

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        """Nothing is missing: an empty number is its mean. There is at least one column."""
        parts, how = [np.where(np.isnan(self.numbers), 0, self.numbers)], self.compaction
        if how and self.indicators is not None:
            parts.append((self.indicators @ how.indicators).toarray())
        if how and self.vectors.shape[1]:
            parts.append(self.vectors @ how.vectors)
        dense = np.concatenate(parts, 1, dtype=dtype or self.numbers.dtype)
        if how and how.order is not None:
            dense = dense[:, how.order]
        return dense if dense.shape[1] else np.zeros((len(self), 1), dense.dtype)


def as_encoded(X: Any) -> Encoded:
    """A plugin's scorer may hand one of ours the plain matrix that it was given."""
    return X if isinstance(X, Encoded) else Encoded.of(numbers=np.asarray(X))


def indicator_rows(
    rows: Sequence[Mapping[int, float]], width: int, chosen: np.ndarray | None = None
) -> Any:
    """A sparse matrix from each row's weights by column; of the `chosen` rows, if given."""
    sizes = np.fromiter(map(len, rows), np.int32, len(rows))
    columns = np.fromiter((column for row in rows for column in row), np.int32)
    weights = np.fromiter((weight for row in rows for weight in row.values()), np.float32)
    if chosen is not None:
        ends, sizes = np.cumsum(sizes)[chosen], sizes[chosen]
        cells = np.arange(sizes.sum()) + np.repeat(ends - np.cumsum(sizes), sizes)
        columns, weights = columns[cells], weights[cells]
    starts = np.zeros(len(sizes) + 1, dtype=np.int32)
    np.cumsum(sizes, out=starts[1:])
    return scipy.sparse.csr_array((weights, columns, starts), shape=(len(sizes), width))


def _no_columns(n_rows: int) -> np.ndarray:
    return np.empty((n_rows, 0), dtype=np.float32)
