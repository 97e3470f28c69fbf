"""Reads many trees at once, at all thresholds, by the method that is known as QuickScorer.

A tree has a bit for each leaf, from left to right. A split that sends a row to the right clears the
bits of the leaves on its left, and the row ends in the first leaf whose bit is still set. So each
column clears bits by itself, in all trees together, and which ones is looked up by its value.

LightGBM would walk through every tree for every threshold, which takes several times as long.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

BITS = 16
ALL_SET = np.uint16(2**BITS - 1)
MOST_WORDS = 1_024
"""A table has the bits of so many words of leaves. Its size grows as the square of that."""
CACHED_WORDS = 400_000
"""Rows are read a few at a time, so that their words stay in the processor's cache."""


class Forest:
    """The sum of the trees in some of LightGBM's texts.

    Their columns are a finding's numbers, then `n_indicators` zeros or ones, then the threshold.
    """

    def __init__(self, texts: Sequence[str], n_indicators: int, n_thresholds: int) -> None:
        self._n_thresholds = n_thresholds
        self._groves: list[_Grove] = []
        if text := "".join(texts):
            n_numbers = int(_lines(text, "max_feature_idx")[0]) - n_indicators
            trees = _Trees.parse(text)
            at_once = max(1, MOST_WORDS // trees.n_words)
            for first in range(0, len(trees.values), at_once):
                some = _Trees(*(field[first : first + at_once] for field in trees))
                self._groves.append(_Grove(some, n_numbers, n_indicators, n_thresholds))

    def scores(self, numbers: np.ndarray, indicators: np.ndarray) -> np.ndarray:
        """Shape (n_findings, n_thresholds). `indicators` is as `listed_indicators` gives it."""
        columns = np.asarray(numbers, np.float32).T.astype(float, order="C")
        scores = np.zeros((len(numbers), self._n_thresholds))
        for grove in self._groves if len(numbers) else []:
            scores += grove.scores(columns, indicators)
        return scores


def listed_indicators(matrix: csr_array, places: np.ndarray) -> np.ndarray:
    """A column for each row of the matrix, with the `places` of its indicators, and then -1.

    An indicator whose place is -1 is left out. A column has at least one entry.
    """
    n_rows = matrix.shape[0]
    found = places[matrix.indices]
    is_read = (found >= 0) & (matrix.data != 0)
    rows = np.repeat(np.arange(n_rows), np.diff(matrix.indptr))[is_read]
    nth = np.arange(len(rows)) - np.searchsorted(rows, rows)
    listed = np.full((nth.max(initial=0) + 1, n_rows), -1)
    listed[nth, rows] = found[is_read]
    return listed


class _Trees(NamedTuple):
    """Each array has a row per tree, which is filled up to the size of the largest.

    Attributes
    ----------
    values : of the leaves, from left to right.
    column : that of each split, or -1 where the tree has no more.
    cut : larger values go to the right.
    nan_goes_right : for each split.
    first, end : the range of the leaves on each split's left.
    """

    values: np.ndarray
    column: np.ndarray
    cut: np.ndarray
    nan_goes_right: np.ndarray
    first: np.ndarray
    end: np.ndarray

    @classmethod
    def parse(cls, text: str) -> _Trees:
        n_leaves = np.array(_lines(text, "num_leaves"), dtype=int)[:, None]
        is_leaf = np.arange(n_leaves.max()) < n_leaves
        is_split = is_leaf[:, 1:]

        def field(name: str, where: np.ndarray, filling: float) -> np.ndarray:
            table = np.full(where.shape, filling)
            table[where] = np.array(" ".join(_lines(text, name)).split(), dtype=table.dtype)
            return table

        cut = field("threshold", is_split, 0.0)
        kind = field("decision_type", is_split, 0)
        if (kind & 0b101).any():
            raise ValueError("These trees split on categories, or take zero for an empty cell.")
        # A split that never met an empty cell takes one for zero.
        nan_goes_right = np.where(kind & 0b1000, (kind & 0b10) == 0, cut < 0)

        left, right = (field(f"{side}_child", is_split, 0) for side in ("left", "right"))
        first, end, places = _leaves_in_order(left, right, is_split)
        values = np.zeros(is_leaf.shape)
        values[is_leaf.nonzero()[0], places[is_leaf]] = field("leaf_value", is_leaf, 0.0)[is_leaf]
        return cls(values, field("split_feature", is_split, -1), cut, nan_goes_right, first, end)

    @property
    def n_words(self) -> int:
        """How many words hold the bits of one tree."""
        return -(-self.values.shape[1] // BITS)


def _lines(text: str, name: str) -> list[str]:
    return re.findall(f"\n{name}=(.*)", text)


def _leaves_in_order(
    left: np.ndarray, right: np.ndarray, is_split: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The range of the leaves on each split's left, and each leaf's place from the left.

    LightGBM numbers a split after its parent, and calls the leaves -1, -2 and so on. So one row
    holds a tree's splits from its start, and its leaves from its end.
    """
    n_trees, n_splits = is_split.shape
    nodes = []
    for split in range(n_splits):
        trees = np.flatnonzero(is_split[:, split])
        nodes.append((trees, split, left[trees, split], right[trees, split]))
    size = np.ones((n_trees, 2 * n_splits + 1), dtype=int)
    for trees, split, on_left, on_right in reversed(nodes):
        size[trees, split] = size[trees, on_left] + size[trees, on_right]
    first = np.zeros_like(size)
    for trees, split, on_left, on_right in nodes:
        first[trees, on_left] = first[trees, split]
        first[trees, on_right] = first[trees, split] + size[trees, on_left]
    end = np.take_along_axis(first, right, axis=1)
    return first[:, :n_splits], end, first[:, n_splits:][:, ::-1]


class _Grove:
    """Some trees, as a table of the bits that each value of each column leaves set.

    The table has a row for each indicator, and one for each stretch between the cuts of a number.
    Its last row clears nothing.
    """

    def __init__(self, trees: _Trees, n_numbers: int, n_indicators: int, n_thresholds: int) -> None:
        n_trees = len(trees.values)
        shape = (trees.n_words, n_trees)

        def bits_left(splits: np.ndarray, rows: np.ndarray | int, n_rows: int) -> np.ndarray:
            """The bits that are left in each row, once these splits have gone right in theirs."""
            bits = np.full((n_rows, *shape), ALL_SET)
            cells = rows * trees.n_words * n_trees + splits.nonzero()[0]
            for word in range(trees.n_words):
                first, end = (edge[splits] - word * BITS for edge in (trees.first, trees.end))
                cleared = (1 << end.clip(0, BITS)) - (1 << first.clip(0, BITS))
                np.bitwise_and.at(bits.ravel(), cells + word * n_trees, ~cleared.astype(np.uint16))
            return bits

        of_threshold = trees.column == n_numbers + n_indicators
        by_threshold = [
            bits_left(of_threshold & (trees.cut < k), 0, 1) for k in range(n_thresholds)
        ]
        self._leaves = _Leaves(trees.values, np.concatenate(by_threshold))

        of_indicator = (trees.column >= n_numbers) & ~of_threshold
        indicators, rows = np.unique(trees.column[of_indicator] - n_numbers, return_inverse=True)
        tables = [bits_left(of_indicator, rows, len(indicators))]
        self._row_of_indicator = np.full(n_indicators + 1, -1)
        self._row_of_indicator[indicators] = np.arange(len(indicators))

        self._cuts: dict[int, np.ndarray] = {}
        for column in np.intersect1d(trees.column, np.arange(n_numbers)).tolist():
            splits = trees.column == column
            cuts, passed = np.unique(trees.cut[splits], return_inverse=True)
            self._cuts[column] = np.append(cuts, np.inf)  # only NaN is sorted after that
            tables.append(np.bitwise_and.accumulate(bits_left(splits, passed + 1, len(cuts) + 1)))
            tables.append(bits_left(splits & trees.nan_goes_right, 0, 1))
        self._first_rows = np.cumsum([len(table) for table in tables])[:-1:2, None]
        self._table = np.concatenate([*tables, np.full((1, *shape), ALL_SET)])

    def scores(self, columns: np.ndarray, indicators: np.ndarray) -> np.ndarray:
        n_findings = columns.shape[1]
        stretches = [cuts.searchsorted(columns[column]) for column, cuts in self._cuts.items()]
        of_numbers = np.array(stretches, dtype=int).reshape(-1, n_findings) + self._first_rows
        rows, same = _distinct(np.concatenate([of_numbers, self._row_of_indicator[indicators]]))

        at_once = max(1, CACHED_WORDS // (self._table[0].size * (len(rows) + 4)))
        scores = []
        for first in range(0, rows.shape[1], at_once):
            some = rows[:, first : first + at_once]
            # Texts differ much in how many indicators they have.
            by_column = self._table.take(some[(some >= 0).any(axis=1)], axis=0)
            scores.append(self._leaves.sums(np.bitwise_and.reduce(by_column)))
        return np.concatenate(scores).take(same, axis=0)


class _Leaves:
    """Adds up the leaves. A tree is read once for each span of thresholds that it treats alike.

    `by_threshold` has the bits that each threshold leaves set, in the shape of a `_Grove`'s table.
    """

    def __init__(self, values: np.ndarray, by_threshold: np.ndarray) -> None:
        thresholds = np.arange(len(by_threshold))[:, None]
        differs = (by_threshold[1:] != by_threshold[:-1]).any(axis=1)
        tree, first = np.pad(differs, [(1, 0), (0, 0)], constant_values=True).T.nonzero()
        end = np.append(first[1:], 0)
        end[end == 0] = len(thresholds)
        order = np.lexsort([first, end])
        self._tree, first, end = tree[order], first[order], end[order]
        self._bits = np.ascontiguousarray(by_threshold[first, :, self._tree].T)
        self._values = values.ravel()
        self._first_leaves = self._tree * values.shape[1]
        self._spans = np.flatnonzero(np.diff(first, prepend=-1) | np.diff(end, prepend=-1))
        self._covers = 1.0 * ((first <= thresholds) & (thresholds < end))[:, self._spans]

    def sums(self, bits: np.ndarray) -> np.ndarray:
        """For each finding and threshold, from the bits that its columns have left set."""
        leaves = _first_set(bits.take(self._tree, axis=2) & self._bits) + self._first_leaves
        by_span = np.add.reduceat(self._values.take(leaves), self._spans, axis=1)
        # A matrix product would round a row by its place, and so break ties between findings.
        return np.asarray((by_span[:, None] * self._covers).sum(axis=2))


def _distinct(matrix: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """The different columns, and the place of each column among them. `np.unique` is far slower."""
    height = len(matrix)
    columns = matrix.T.astype(np.int32, order="C").view(f"V{4 * height}").ravel().tolist()
    places: dict[bytes, int] = {}
    same = [places.setdefault(column, len(places)) for column in columns]
    return np.frombuffer(b"".join(places), np.int32).reshape(-1, height).T, same


def _first_set(words: np.ndarray) -> np.ndarray:
    """The place of the first bit that is set. A tree's words lie along the last axis but one."""
    n_clear = np.bitwise_count((words - 1) & ~words)
    place = n_clear[..., -1, :]
    for word in reversed(range(words.shape[-2] - 1)):
        here = n_clear[..., word, :]
        place = here + (here == BITS) * place.astype(np.uint16)
    return np.asarray(place)
