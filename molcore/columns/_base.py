"""What a type of column must do and may do, and the table in which each is found by name."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar

import numpy as np
import pandas as pd

from molcore._registry import Offers
from molcore._spelling import usual_spellings
from molcore._storage import stored
from molcore.columns._cells import Cells
from molcore.columns._encoded import Encoded, EncodedColumn
from molcore.columns._reading import (
    Array,
    Change,
    ColumnReader,
    Convention,
    Fault,
    Proposal,
    Rule,
    Sample,
    Unreadable,
)
from molcore.errors import MolError, did_you_mean

ENOUGH_TO_JUDGE = 50
"""With fewer training findings than this, no value is surprising."""

FEWEST_TO_LEARN = 10
"""A model has learned little of a value that fewer findings had."""

Values = TypeVar("Values")
"""The form in which a type holds a column's cells, as its `values` gives them."""


class ColumnError(MolError):
    """Values that a type cannot take. The message follows the words "Column 'x' of view 'y'"."""

    code = "bad-value"


class Doubt(NamedTuple):
    """Values that are unlike those of training.

    Parameters
    ----------
    code : a stable name for this kind of doubt.
    message : follows the words "Column 'x' of view 'y'".
    rows : a mask of the findings that it concerns. They are marked as not to be trusted, unless
        training shows that such values are ordinary. None if there are none to mark.
    private : follows the message. Values of single cases belong here, and are never logged.
    """

    code: str
    message: str
    rows: np.ndarray | None = None
    private: str = ""


@dataclass(frozen=True)
class NoOptions:
    """The `Options` of a type that has no keys of its own in the spec."""


class ColumnType(ABC, Generic[Values]):
    """A type of column. An instance holds what training has taught about one column.

    A subclass is a dataclass whose fields are plain values, so that it can be stored. It needs
    `name`, `fit`, `values`, and either `encode` or a `default_encoder`. All else is optional.
    Tables are read before anything is fitted, so the methods for that belong to the class.

    Attributes
    ----------
    name : what a spec, or `types` in `Cases`, calls it.
    default_encoder : the encoder that stands in for `encode`, if any.
    display : how pages lay a cell out: as a "value", a "list", a "text" or a "picture".
    json_schema : of a cell in a request to the server.
    example : a made-up cell of a request.
    takes_floats : whether `values` leaves a column of finite or empty floats as it is.
    Options : a dataclass whose fields are the type's own keys under `columns` in a spec. Each needs
        a default. Its metadata may hold pydantic's constraints, such as {"gt": 0}, and
        `__post_init__` may raise ValueError. Giving such a key implies the type.
    parsed_dtype : pandas' name for the dtype that `read_cells` gives, which the table's schema
        then demands. With None, it is floats if the values are floats, and otherwise objects.
    coerce_frames : whether that schema converts a user's column to `parsed_dtype`.
    takes_lists : whether a cell holds several items. A request may then give a list, and
        `read_cell` applies the column's `map` to each item.
    holds_numbers : whether its cells are floats that are written with the table's decimal mark.
    """

    name: ClassVar[str]
    default_encoder: ClassVar[str | None] = None
    display: ClassVar[Literal["value", "list", "text", "picture"]] = "value"
    json_schema: ClassVar[dict[str, Any]] = {"type": ["string", "number", "boolean", "null"]}
    example: ClassVar[object] = "example"
    takes_floats: ClassVar[bool] = False
    Options: ClassVar[type] = NoOptions
    parsed_dtype: ClassVar[str | None] = None
    coerce_frames: ClassVar[bool] = False
    takes_lists: ClassVar[bool] = False
    holds_numbers: ClassVar[bool] = False

    # Recognising a column whose type is not declared.

    @classmethod
    def recognises(cls, column: pd.Series) -> bool:
        """Whether a column of no declared type is of this one."""
        return False

    @classmethod
    def guess_from(cls, sample: Sample) -> Proposal | None:
        """What `mol init` should draft if a file's column seems to have this type, or else None."""
        return None

    # Reading the cells of a file, a query, a data frame or a request.

    @classmethod
    def parse(cls, text: str) -> object:
        """The value of one cell of a file or request. Raises ValueError, with a hint."""
        return text

    @classmethod
    def read_cell(cls, text: str, reader: ColumnReader) -> object:
        """As `parse`, for a type that needs its options or the table's format.

        It returns None for a cell that means no value, and raises `Unreadable`.
        """
        try:
            return cls.parse(text)
        except ValueError as error:
            raise Unreadable(f"the value is not of the type {cls.name}", str(error)) from None

    @classmethod
    def read_cells(cls, cells: Cells, reader: ColumnReader) -> tuple[Array, list[Fault]]:
        """The values of a whole column, which are empty where a cell is faulty, and the faults.

        By default, each different text is handed to `read_cell` once.
        """
        codes, texts = cells.distinct
        values: list[object] = [None] * len(texts)
        faulty: dict[tuple[str, ...], list[int]] = {}
        for code, text in enumerate(texts):
            if text.lower() in reader.blanks:
                continue
            try:
                values[code] = cls.read_cell(text, reader)
            except Unreadable as error:
                faulty.setdefault(error.args, []).append(code)
        faults = [Fault(np.isin(codes, found), *why) for why, found in faulty.items()]
        return cls.to_array(values, codes), faults

    @classmethod
    def to_array(cls, values: Sequence[Any], codes: np.ndarray) -> Array:
        """The column, of `parsed_dtype`, whose cells are the `values` at the places `codes`."""
        if cls.parsed_dtype is None:
            return pd.Series(values).to_numpy()[codes]
        if cls.parsed_dtype == "object":
            return np.fromiter(values, dtype=object, count=len(values))[codes]
        if cls.parsed_dtype in ("str", "category"):
            return pd.array(values, dtype=cls.parsed_dtype)[codes]
        return np.array(values, dtype=cls.parsed_dtype)[codes]

    @classmethod
    def value_rules(cls, reader: ColumnReader) -> list[Rule]:
        """The checks that the values must pass. They become part of the table's pandera schema."""
        return []

    @classmethod
    def learn_convention(cls, files: Sequence[tuple[ColumnReader, Cells]]) -> Convention:
        """What the column's cells in all training files show of how it is written, as JSON values.

        It is stored with the model, and every later table is read by it. Under "names", it may list
        the usual spellings that `count_names` shows; under "kept", markers that are values here.
        """
        return {}

    @classmethod
    def declared_names(cls, options: Any) -> Sequence[str]:
        """The names that the spec lists for the column. None of them can mean no value."""
        return ()

    @classmethod
    def count_names(cls, cells: Cells, reader: ColumnReader) -> Counter[str]:
        """How often each name occurs, for a type whose convention lists "names"."""
        return Counter()

    @classmethod
    def usual_names(cls, counts: Counter[str], accepts: Callable[[str], bool]) -> list[str]:
        """The convention's "names", from the added `count_names` of all files or partitions."""
        return usual_spellings(counts)

    @classmethod
    def was_value(cls, text: str, reader: ColumnReader) -> bool:
        """Whether the convention shows that training read such a cell as a value."""
        return False

    @classmethod
    def changed_options(cls, trained: ColumnReader, options: Any) -> list[str]:
        """The keys by which `options` would read cells as other values than training did."""
        keys = [key.name for key in fields(options)]
        return [key for key in keys if getattr(options, key) != getattr(trained.options, key)]

    # Learning from the findings, and turning them into numbers.

    @classmethod
    @abstractmethod
    def fit(cls, column: pd.Series) -> Self:
        """Learn from the training findings."""

    @abstractmethod
    def values(self, column: pd.Series) -> Values:
        """The cells, in the form that the other methods take. Raises `ColumnError`."""

    def values_of(self, cells: Array, name: Hashable = None) -> Values:
        """`values` of a bare array. A type may spare the Series, which is slow for one request."""
        floats = isinstance(cells, np.ndarray) and cells.dtype == np.float64
        if self.takes_floats and floats and not np.count_nonzero(np.isinf(cells)):
            return cells  # type: ignore[return-value]
        return self.values(pd.Series(cells, dtype=cells.dtype, name=name, copy=False))

    def encode(self, values: Values) -> Encoded:
        """The numbers that models learn from, a row for each value."""
        raise NotImplementedError

    def encoded_columns(self) -> list[EncodedColumn]:
        """What each column of `encode` stands for: the numbers first, then the indicators."""
        return []

    def for_encoder(self, values: Values) -> np.ndarray:
        """The values as the 1-d array that a scikit-learn transformer gets."""
        return np.asarray(values)

    # Summing a column up, and comparing it with another.

    def is_empty(self, values: Values) -> np.ndarray:
        """A mask of the cells that have no value."""
        return np.asarray(pd.isna(values))

    def doubts(self, values: Values) -> Iterator[Doubt]:
        """How the values are unlike those of training, apart from being empty."""
        return iter(())

    def measures(self, values: Values) -> dict[str, Array]:
        """Plain numbers or categories that sum up each cell, to compare one batch with another.

        A key names the aspect that is measured, and is empty for the value itself.
        """
        return {}

    @classmethod
    def summarise(cls, column: pd.Series) -> str:
        """A few words for `mol validate` on a column that was read, and is not all empty."""
        return f"{column.nunique():,} different"

    @classmethod
    def for_digest(cls, column: pd.Series) -> pd.Series:
        """What stands for the values in a dataset's digest."""
        return column

    @classmethod
    def compare_files(cls, before: Array, after: Array) -> Change | None:
        """Evidence that two files do not write the column alike, from their filled values.

        Empty cells, and the values of floats and of categories, are compared anyway.
        """
        return None

    @classmethod
    def spelling_conflict(cls, cells: Cells, ranks: np.ndarray, reader: ColumnReader) -> str | None:
        """Evidence, from the rows' grades, that cells which are read as one value are not one."""
        return None

    # Showing a cell.

    @staticmethod
    def show(value: Any) -> str:
        """A filled cell, as text for people."""
        return str(value)

    @staticmethod
    def parts(value: object) -> list[str]:
        """The words or tags of a filled cell, each once. A single value has none."""
        return []

    @staticmethod
    def without(value: object, part: str) -> object:
        """The cell without one of its `parts`, to explain what that part does to a grade."""
        return value


def most_odd(n_findings: int) -> int:
    """How many of so many training findings may be odd ones, which make nothing ordinary."""
    if n_findings < ENOUGH_TO_JUDGE:
        return 0
    few = min(max(n_findings // 500, 1), FEWEST_TO_LEARN)
    return max(few, n_findings // 1_000)


def is_rare(count: float, n_findings: int) -> bool:
    """Whether what so many training findings had is still a surprise in a new one."""
    return count <= most_odd(n_findings)


def bulk_range(numbers: np.ndarray) -> tuple[float, float]:
    """The least and the largest number, without a few odd ones that lie far from the rest."""
    ends = [most_odd(len(numbers)), -1 - most_odd(len(numbers))]
    low, high = np.partition(numbers, ends)[ends]
    with np.errstate(over="ignore"):
        near = numbers[(numbers >= low - (high - low)) & (numbers <= high + (high - low))]
    return float(near.min()), float(near.max())


def inferred(column: pd.Series) -> str:
    """pandas' name for what the filled cells hold, such as "floating" or "date"."""
    return str(pd.api.types.infer_dtype(column))


def objects(column: pd.Series) -> np.ndarray:
    """The cells as Python objects, with None where one is empty."""
    cells = column.to_numpy(dtype=object, na_value=None, copy=True)
    cells[[type(cell) is str and not cell for cell in cells]] = None
    return cells


Class = TypeVar("Class", bound=type[ColumnType])

column_types = Offers[type[ColumnType]]("column type")


def register(kind: Class) -> Class:
    """Make a `ColumnType` usable under its `name`: in `Cases`, in specs and in stored models."""
    column_types.add(kind.name, stored(kind.name)(kind))
    return kind


def type_named(name: object) -> type[ColumnType]:
    """The type of this name, be it built in or a plugin's."""
    kind = column_types.find(name) if isinstance(name, str) else None
    if kind is None:
        names = list(column_types.known)
        raise column_types.missing(
            f"There is no column type {name!r}.{did_you_mean(name, names)} "
            f"Use one of {', '.join(sorted(names))}."
        )
    return kind


def type_of(column: pd.Series, declared: Mapping[Hashable, str]) -> type[ColumnType]:
    """The type that is declared for the column, or else the one that its cells suggest."""
    if column.name in declared:
        return type_named(declared[column.name])
    kinds = list(column_types.known.values())
    return next(kind for kind in reversed(kinds) if kind.recognises(column))


def guess_type(sample: Sample, among: Iterable[str]) -> tuple[str, Proposal] | None:
    """The type that a file's column seems to have, if it is `among` these, and its proposal."""
    allowed = set(among)
    for name, kind in reversed(list(column_types.known.items())):
        if name in allowed and (proposal := kind.guess_from(sample)):
            return name, proposal
    return None
