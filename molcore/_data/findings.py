"""One view's findings, held as arrays, and reductions over the findings of each case."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from molcore.columns._cells import widened
from molcore.columns._reading import Array
from molcore.limits import MAX_FINDINGS_PER_CASE, check_limit

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from molcore._data.cases import Cases

Rows: TypeAlias = np.ndarray | slice
"""Positions, a mask or a slice."""

MOST_ROWS_FOR_REDUCEAT = 500
"""With more rows, a sparse product sums them many times quicker than `np.add.reduceat` does."""


def array_of(column: pd.Series) -> Array:
    """The cells of a Series, as a NumPy array if that is what it holds."""
    if isinstance(column.dtype, np.dtype):
        # A view would be read-only, and for objects so would be pandas' later copies of it.
        return column.to_numpy(copy=column.dtype == object)
    return column.array


def series_of(cells: Array, index: pd.Index | None = None, name: Hashable = None) -> pd.Series:
    """A Series with the array's own dtype. pandas would infer another for objects."""
    return pd.Series(cells, index=index, dtype=cells.dtype, name=name, copy=False)


def concat_arrays(arrays: Sequence[Array]) -> Array:
    """Join the parts of one column, end to end. Categories stay categories."""
    first = arrays[0]
    if len(arrays) == 1:
        return first
    if isinstance(first, np.ndarray) and all(array.dtype == first.dtype for array in arrays):
        return np.concatenate(arrays)
    if _have_like_categories(arrays):
        return pd.api.types.union_categoricals(arrays, sort_categories=True)
    return array_of(pd.concat([series_of(widened(array)) for array in arrays]))


def _have_like_categories(arrays: Sequence[Array]) -> bool:
    """Whether all are unordered categories of one type, which can be sorted together."""
    categories = [
        array.categories
        for array in arrays
        if isinstance(array, pd.Categorical) and not array.ordered
    ]
    if len(categories) < len(arrays):
        return False
    kinds = {index.inferred_type for index in categories if len(index)}
    one_dtype = len({index.dtype for index in categories}) == 1
    return one_dtype and len(kinds) <= 1 and not kinds & {"mixed", "mixed-integer"}


class FeatureTable:
    """The features of some findings: an array for each column, and a label for each row.

    Building a data frame costs more than grading a case, so none is built until `frame` is asked
    for. From then on the frame holds the values, so that they are never in memory twice.

    Attributes
    ----------
    converted : None, or a place where encoders keep the columns that they have converted.
    """

    def __init__(
        self, columns: Mapping[Hashable, Array] | pd.DataFrame, labels: pd.Index | np.ndarray
    ) -> None:
        self._columns = columns
        self._labels = labels
        self.converted: dict[Hashable, Any] | None = None

    @classmethod
    def of(cls, table: FeatureTable | pd.DataFrame) -> FeatureTable:
        """Wrap a data frame. A `FeatureTable` stays as it is."""
        if isinstance(table, FeatureTable):
            return table
        return cls(table, table.index)

    @classmethod
    def concat(cls, tables: Sequence[FeatureTable]) -> FeatureTable:
        """Join tables end to end. A column that one of them lacks is empty there."""
        parts = [table.arrays() for table in tables]
        columns = {}
        for name in dict.fromkeys(name for part in parts for name in part):
            pieces = [
                part[name] if name in part else np.full(len(table), np.nan)
                for table, part in zip(tables, parts, strict=True)
            ]
            columns[name] = concat_arrays(pieces)
        labels = [table._labels for table in tables]
        if all(isinstance(part, np.ndarray) for part in labels):
            return cls(columns, np.concatenate(labels))
        return cls(columns, tables[0].labels.append([table.labels for table in tables[1:]]))

    def __len__(self) -> int:
        return len(self._labels)

    @property
    def labels(self) -> pd.Index:
        """Each finding's label in the table that it came from."""
        if isinstance(self._labels, np.ndarray):
            self._labels = pd.Index(self._labels)
        return self._labels

    def listed_labels(self) -> list[Hashable]:
        return list(self._labels.tolist())

    @property
    def names(self) -> list[Hashable]:
        """The names of the columns."""
        return list(self._columns)

    def array(self, name: Hashable) -> Array:
        """The cells of one column."""
        cells = self._columns[name]
        return array_of(cells) if isinstance(cells, pd.Series) else cells

    def series(self, name: Hashable) -> pd.Series:
        """One column of `frame`, without the copy that building that takes."""
        return series_of(self.array(name), self.labels, name)

    def arrays(self) -> dict[Hashable, Array]:
        """The cells of each column."""
        return {name: self.array(name) for name in self.names}

    @property
    def frame(self) -> pd.DataFrame:
        """The same as a data frame, indexed by the labels."""
        columns = self._columns
        if isinstance(columns, pd.DataFrame):
            return columns
        # Only as a Series do objects keep their dtype.
        cells = [series_of(array) if array.dtype == object else array for array in columns.values()]
        frame = pd.DataFrame(dict(enumerate(cells)), index=pd.RangeIndex(len(self)))
        frame.columns = pd.Index(list(columns), dtype=object, tupleize_cols=False)
        frame.index = self.labels
        self._columns = frame
        return frame

    def remembering(self) -> FeatureTable:
        """The same table, of which an encoder converts each column only once."""
        table = FeatureTable(self._columns, self._labels)
        table.converted = {}
        return table

    def take(self, rows: Rows) -> FeatureTable:
        """Select rows by position."""
        columns = self._columns
        if isinstance(columns, pd.DataFrame):
            return FeatureTable.of(columns.iloc[rows])
        chosen = {name: cells[rows] for name, cells in columns.items()}
        return FeatureTable(chosen, self._labels[rows])


class Home(NamedTuple):
    """The cases that some findings were taken out of, and the row of each finding there."""

    cases: Cases
    rows: np.ndarray

    def take(self, rows: np.ndarray) -> Home:
        return Home(self.cases, self.rows[rows])


@dataclass(frozen=True)
class Findings:
    """One view's findings, sorted by case.

    Attributes
    ----------
    case : for each finding, the position of its case.
    grades : for each finding, its grade where that is known.
    deciding : for each finding, None or the piece of it that an expert has marked.
    graded_pieces : for each finding, None or a tuple of those of its pieces that have a grade.
    parent, places : for pieces, the row of the finding that each was cut from, and where in that
        finding it lies.
    home : for findings that were taken out of their cases, where their context is.
    """

    features: FeatureTable
    case: np.ndarray
    grades: pd.Series | None = None
    deciding: np.ndarray | None = None
    graded_pieces: np.ndarray | None = None
    parent: np.ndarray | None = None
    places: np.ndarray | None = None
    home: Home | None = None

    @classmethod
    def sorted_by_case(
        cls, features: FeatureTable, case: np.ndarray, grades: pd.Series | None = None
    ) -> Findings:
        """Build findings from rows in any order. Refuses a case with too many."""
        most = int(np.bincount(case).max(initial=0))
        check_limit(most, MAX_FINDINGS_PER_CASE, "findings in one case", "Check the case columns.")
        findings = cls(features, case, grades)
        if (case[1:] >= case[:-1]).all():
            return findings
        order = np.argsort(case, kind="stable")
        return findings.take(order, case[order])

    @classmethod
    def concat(cls, parts: Sequence[Findings], first_cases: Sequence[int]) -> Findings:
        """Join the findings of several sets of cases, which begin at the positions `first_cases`.

        They are whole findings afterwards, with no `parent` or `places`.
        """
        features = FeatureTable.concat([part.features for part in parts])
        case = [part.case + first for part, first in zip(parts, first_cases, strict=True)]
        return cls(
            features,
            np.concatenate(case),
            grades=_joined_grades(parts, features),
            deciding=_joined_objects(parts, [part.deciding for part in parts]),
            graded_pieces=_joined_objects(parts, [part.graded_pieces for part in parts]),
            home=_joined_homes(parts),
        )

    @property
    def table(self) -> pd.DataFrame:
        """The features as a data frame."""
        return self.features.frame

    def take(self, rows: np.ndarray, case: np.ndarray) -> Findings:
        """Select the findings at `rows`, which then belong to the cases at `case`."""
        return Findings(
            self.features.take(rows),
            case,
            grades=None if self.grades is None else self.grades.iloc[rows],
            deciding=None if self.deciding is None else self.deciding[rows],
            graded_pieces=None if self.graded_pieces is None else self.graded_pieces[rows],
            parent=None if self.parent is None else self.parent[rows],
            places=None if self.places is None else self.places[rows],
            home=None if self.home is None else self.home.take(rows),
        )


def _joined_grades(parts: Sequence[Findings], features: FeatureTable) -> pd.Series | None:
    """The findings of a part that has no grades are ungraded."""
    some_grades = next((part.grades for part in parts if part.grades is not None), None)
    if some_grades is None:
        return None
    columns = [
        some_grades.iloc[:0].reindex(range(len(part.case))) if part.grades is None else part.grades
        for part in parts
    ]
    return series_of(concat_arrays([array_of(column) for column in columns]), features.labels)


def _joined_objects(
    parts: Sequence[Findings], arrays: Sequence[np.ndarray | None]
) -> np.ndarray | None:
    """The parts' arrays, end to end. A part that has none gets None for each finding."""
    if all(array is None for array in arrays):
        return None
    pairs = zip(parts, arrays, strict=True)
    filled = [np.full(len(part.case), None) if array is None else array for part, array in pairs]
    return np.concatenate(filled)


def _joined_homes(parts: Sequence[Findings]) -> Home | None:
    """None unless all parts were taken out of the same cases."""
    homes = [part.home for part in parts if part.home is not None]
    if len(homes) < len(parts) or any(home.cases is not homes[0].cases for home in homes):
        return None
    return Home(homes[0].cases, np.concatenate([home.rows for home in homes]))


def gather(owner: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the rows whose `owner` is among `chosen`, and their owners' positions in `chosen`.

    `owner` must be sorted.
    """
    start = np.searchsorted(owner, chosen, side="left")
    end = np.searchsorted(owner, chosen, side="right")
    return spans(start, end)


def spans(start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List all positions of each run from `start` to `end`, and the run that each is in."""
    sizes = end - start
    run = np.repeat(np.arange(len(sizes)), sizes)
    first_of_run = np.cumsum(sizes) - sizes
    return np.arange(len(run)) + np.repeat(start - first_of_run, sizes), run


class Segments:
    """The runs of equal values in a sorted array, such as the findings of each case.

    Attributes
    ----------
    owner : the array, with an entry for each row.
    starts, owners : the first row of each run, and its value.
    single : whether every run has one row.
    """

    def __init__(self, owner: np.ndarray) -> None:
        self.owner = owner
        previous = np.concatenate([[-1], owner[:-1]])
        self.starts = (owner != previous).nonzero()[0]
        self.owners = owner[self.starts]
        self.single = len(self.starts) == len(owner)
        self._cells_by_width = {1: owner}

    def reduce(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Combine the rows of each run into one."""
        if self.single:
            return values
        is_matrix = values.ndim == 2 and values.dtype.kind == "f"
        if operation is np.add and is_matrix and len(values) > MOST_ROWS_FOR_REDUCEAT:
            return self._summing @ values
        return operation.reduceat(values, self.starts, axis=0)

    def merge_into(self, total: np.ndarray, operation: np.ufunc, values: np.ndarray) -> None:
        """Combine each run with its owner's row of `total`, in place."""
        if self.single and len(self.owners) == len(total):
            operation(total, values, out=total)
        elif len(self.owners):
            cells = self._cells(values.size // len(values))
            operation.at(total.reshape(-1, copy=False), cells, values.ravel())

    def spread(self, per_owner: np.ndarray) -> np.ndarray:
        """Give each row a copy of its owner's row."""
        if self.single and len(self.owner) == len(per_owner):
            return per_owner
        return per_owner.take(self.owner, axis=0)

    def leaders(self, *keys: np.ndarray) -> np.ndarray:
        """Find the row with the highest keys in each run. The first key counts most."""
        if self.single:
            return self.starts
        descending = [-key for key in reversed(keys)]
        return np.lexsort([*descending, self.owner])[self.starts]

    def highest(self, key: np.ndarray, most: int) -> np.ndarray:
        """Find the `most` rows of highest key in each run, in the order of the rows."""
        place_in_run = np.arange(len(key)) - np.searchsorted(self.owner, self.owner)
        highest_first = np.lexsort((-key, self.owner))
        return np.sort(highest_first[place_in_run < most])

    def _cells(self, width: int) -> np.ndarray:
        """The owner's cell for each cell of rows so wide, as `ufunc.at` is quick only in 1-D."""
        if width not in self._cells_by_width:
            self._cells_by_width[width] = (width * self.owner[:, None] + np.arange(width)).ravel()
        return self._cells_by_width[width]

    @cached_property
    def _summing(self) -> csr_array:
        """The matrix whose product with any values sums each run."""
        from scipy.sparse import csr_array

        n_rows = len(self.owner)
        ones = np.ones(n_rows, np.float32)
        return csr_array((ones, np.arange(n_rows), np.append(self.starts, n_rows)))


def shares_within_cases(
    log_weight: dict[str, np.ndarray], segments: dict[str, Segments], n_cases: int
) -> dict[str, np.ndarray]:
    """Take the softmax of `log_weight` over the findings of each case, across all views."""
    total = np.full(n_cases, -np.inf)
    for view, values in log_weight.items():
        segments[view].merge_into(total, np.logaddexp, values)
    return {
        view: np.exp(values - total[segments[view].owner]) for view, values in log_weight.items()
    }
