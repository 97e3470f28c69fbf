"""Findings as numbers, with what is sparse kept sparse."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from molcore._data.segments import gather
from molcore._stored import stored


@stored("compaction")
@dataclass(frozen=True)
class Compaction:
    """How marks and vectors become a few dense columns, for models that take one plain matrix.

    Attributes
    ----------
    marks, vectors : the matrices that each is multiplied by.
    order : of the columns, if it is not numbers, marks, vectors.
    """

    marks: Any
    vectors: np.ndarray
    order: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Encoded:
    """A row per finding, in three parts. It is indexed by rows, and `np.asarray` makes it dense.

    Attributes
    ----------
    numbers : ndarray
        Standardised values, each with a meaning of its own. NaN where a cell is empty.
    marks : csr_array, or None if there are none
        Indicators of categories and tags, and weights of words.
    vectors : ndarray
        Centred embeddings, whose columns mean something only together.
    blocks : tuple of int
        The widths of the runs of marks that belong together, such as one column's categories.
    """

    numbers: np.ndarray
    marks: Any
    vectors: np.ndarray
    blocks: tuple[int, ...] = ()
    compaction: Compaction | None = None

    @classmethod
    def of(
        cls,
        numbers: Any = None,
        marks: Any = None,
        vectors: Any = None,
        blocks: tuple[int, ...] = (),
    ) -> Encoded:
        none = _no_columns(next(p for p in (numbers, marks, vectors) if p is not None).shape[0])
        marks = marks if marks is not None and marks.shape[1] else None
        return cls(
            none if numbers is None else numbers,
            marks,
            none if vectors is None else vectors,
            () if marks is None else blocks or (marks.shape[1],),
        )

    @classmethod
    def side_by_side(cls, parts: Sequence[Encoded], n_rows: int, dtype: type) -> Encoded:
        numbers: np.ndarray = np.concatenate(
            [_no_columns(n_rows), *(p.numbers for p in parts)], 1, dtype=dtype
        )
        vectors = np.concatenate(
            [_no_columns(n_rows), *(p.vectors for p in parts)], 1, dtype=np.float32
        )
        marks = [part.marks for part in parts if part.marks is not None]
        joined = sparse.hstack(marks, format="csr") if len(marks) > 1 else next(iter(marks), None)
        return cls(numbers, joined, vectors, tuple(width for p in parts for width in p.blocks))

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    def __getitem__(self, rows: Any) -> Encoded:
        marks = None if self.marks is None else self.marks[rows]
        return replace(self, numbers=self.numbers[rows], marks=marks, vectors=self.vectors[rows])

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        """Nothing is missing: an empty number is its mean. There is at least one column."""
        parts, how = [np.where(np.isnan(self.numbers), 0, self.numbers)], self.compaction
        if how and self.marks is not None:
            parts.append((self.marks @ how.marks).toarray())
        if how and self.vectors.shape[1]:
            parts.append(self.vectors @ how.vectors)
        dense = np.concatenate(parts, 1, dtype=dtype or self.numbers.dtype)
        if how and how.order is not None:
            dense = dense[:, how.order]
        return dense if dense.shape[1] else np.zeros((len(self), 1), dense.dtype)


def as_encoded(X: Any) -> Encoded:
    """A plugin's scorer may hand one of ours the plain matrix that it was given."""
    return X if isinstance(X, Encoded) else Encoded.of(numbers=np.asarray(X))


def mark_rows(
    rows: Sequence[Mapping[int, float]], width: int, chosen: np.ndarray | None = None
) -> sparse.csr_array:
    """A sparse matrix from each row's weights by column; of the `chosen` rows, if given."""
    sizes = np.fromiter(map(len, rows), np.int32, len(rows))
    columns = np.fromiter((column for row in rows for column in row), np.int32)
    weights = np.fromiter((weight for row in rows for weight in row.values()), np.float32)
    if chosen is not None:
        cells = gather(np.repeat(np.arange(len(rows)), sizes), chosen % len(rows))[0]
        sizes, columns, weights = sizes[chosen], columns[cells], weights[cells]
    starts = np.zeros(len(sizes) + 1, dtype=np.int32)
    np.cumsum(sizes, out=starts[1:])
    return sparse.csr_array((weights, columns, starts), shape=(len(sizes), width))


def _no_columns(n_rows: int) -> np.ndarray:
    return np.empty((n_rows, 0), dtype=np.float32)
