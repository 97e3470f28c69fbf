"""What the reader of every column type does: turn cells into values, and check them."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from molcore_schemas._fields import Section
from molcore_schemas._reading.cells import Cells
from molcore_schemas._reading.options import ReadOptions
from molcore_schemas._text import words_of

USUAL_MISSING = (
    *("NA", "N/A", "N.A.", "#N/A", "#NA", "<NA>", "NaN", "-NaN", "NULL", "None", "nil", "missing"),
    *("\\N", "-", "--", "\u2013", "\u2014", "?", "."),
)
Convention = dict[str, Any]
"""What all of training's files showed of how one column is written. It is stored as JSON."""


class TableFormat(NamedTuple):
    """How the table that cells came from is written.

    Attributes
    ----------
    decimal, thousands, dates, first_year, zone : as under the spec's `read`.
    folder : where its relative paths start. A request has none.
    epoch : the day from which a workbook counts dates.
    instants : whether its times have no clock of their own, as in a database.
    blanks : in lower case, what its numeric columns have in place of a number.
    """

    decimal: str = "."
    thousands: str | None = None
    dates: str | None = None
    first_year: int | None = None
    zone: str | None = None
    folder: Path | None = None
    epoch: datetime | None = None
    instants: bool = False
    blanks: frozenset[str] = frozenset()

    @classmethod
    def of(cls, read: ReadOptions, *more: Any) -> TableFormat:
        return cls(
            read._decimal or ".", read.thousands, read.dates, read.first_year, read.zone, *more
        )


class Unreadable(Exception):
    """A cell that holds no value of its type."""

    def __init__(self, fault: str, remedy: str, code: str = "bad-value") -> None:
        super().__init__(fault, remedy, code)


class Fault(NamedTuple):
    """The cells (a mask) that share one reason to be unreadable."""

    rows: np.ndarray
    fault: str
    remedy: str
    code: str = "bad-value"


class Rule(NamedTuple):
    """One of pandera's built-in checks with its arguments, and what to say where it fails.

    `holds` is a quick test that no value can fail. A call of pandera takes milliseconds, so it
    is spared where that is so.
    """

    check: str
    arguments: tuple[Any, ...]
    fault: str
    remedy: str
    holds: Callable[[Any], Any] = lambda values: False


class Change(NamedTuple):
    """How one file's values are written unlike another's, and the options that would mend it."""

    code: str
    evidence: str
    options: dict[str, Any]


@dataclass(frozen=True)
class Sample:
    """Some filled cells of a column, from all over it."""

    name: str
    texts: list[str]
    format: TableFormat

    @property
    def words(self) -> set[str]:
        return set(words_of(self.name))

    def share(self, holds: Callable[[str], Any]) -> float:
        """The share of the cells of which `holds` is true."""
        return sum(bool(holds(text)) for text in self.texts) / max(1, len(self.texts))


@dataclass(frozen=True)
class Proposal:
    """What `mol init` writes for a column beside its type, and a comment for the reader."""

    options: dict[str, Any] = field(default_factory=dict)
    note: str | None = None


@dataclass(eq=False)
class CellReader(ABC):
    """Reads one column of one table. A subclass needs `name`, `dtype` and `value`.

    Attributes
    ----------
    column : the column's name in the spec.
    options : its entry under `columns`, which has the keys of every type's `Options`.
    markers : the texts that mean "no value".
    convention : what `learn` gave in training. It is None for a model that was stored without
        one, and such a model's cells are read as they were when it was trained.
    accepts : whether the spec accepts a code for this column.
    """

    name: ClassVar[str]
    dtype: ClassVar[Any]
    # Whether the pandera schema converts a user's column to `dtype`. Not where that means guessing.
    coerce: ClassVar[bool] = False
    takes_lists: ClassVar[bool] = False

    column: str
    options: Any = None
    markers: Sequence[str] = ()
    format: TableFormat = field(default_factory=TableFormat)
    convention: Convention | None = None
    accepts: Callable[[str], bool] = lambda code: False

    class Options(Section):
        """The keys under `columns` that only this type takes. Giving one implies the type."""

    @abstractmethod
    def value(self, text: str) -> Any:
        """The value of one filled cell, or None if it means no value. Raises `Unreadable`."""

    def read(self, cells: Cells) -> tuple[Any, list[Fault]]:
        """The values, which are empty where a cell is faulty, and the faults."""
        codes, texts = cells.distinct
        values: list[Any] = [None] * len(texts)
        faulty: dict[tuple[Any, ...], list[int]] = {}
        for code, text in enumerate(texts):
            try:
                values[code] = None if text.lower() in self.blanks else self.value(text)
            except Unreadable as error:
                faulty.setdefault(error.args, []).append(code)
        faults = [Fault(np.isin(codes, found), *why) for why, found in faulty.items()]
        return self.array(values, codes), faults

    def array(self, values: list[Any], codes: np.ndarray) -> Any:
        """The column of a table of findings that has these `values` at the places `codes`."""
        if self.dtype is None:  # floats if the values are floats, and otherwise objects
            return pd.Series(values).to_numpy()[codes]
        if self.dtype == "object":
            return np.fromiter(values, dtype=object, count=len(values))[codes]
        return np.array(values, dtype=self.dtype)[codes]

    @classmethod
    def learn(cls, files: list[tuple[Self, Cells]]) -> Convention:
        """The convention that the column's cells in all files show. All are then read by it."""
        return {}

    def names(self, cells: Cells) -> Counter[str]:
        """How often each name occurs, for a type whose convention lists "names"."""
        return Counter()

    def learned(self, key: str, default: Any = None) -> Any:
        return (self.convention or {}).get(key, default)

    def was_value(self, text: str) -> bool:
        """Whether the convention shows that training read such a cell as a value."""
        return False

    @classmethod
    def recognise(cls, sample: Sample) -> Proposal | None:
        """What to draft if the column seems to have this type, and None otherwise."""
        return None

    @cached_property
    def rules(self) -> list[Rule]:
        """The checks that the values must pass."""
        return []

    def content(self, values: pd.Series) -> pd.Series:
        """What stands for the values in a digest."""
        return values

    def summary(self, values: pd.Series) -> str:
        """A few words on the values, of which some are filled, for `mol validate`."""
        return f"{values.nunique():,} different"

    def change(self, before: Any, after: Any) -> Change | None:
        """Evidence that the filled values of two files are not written alike."""
        return None

    def conflict(self, cells: Cells, ranks: np.ndarray) -> str | None:
        """Evidence, from the rows' grades, that cells which are read as one value are not one."""
        return None

    def translated(self, cells: Cells) -> Cells:
        """The cells after the column's `map`."""
        return cells.mapped(self.options.translate) if self.options.map else cells

    @cached_property
    def blanks(self) -> set[str]:
        """The texts that mean no value, in lower case."""
        blanks = {"", *(marker.strip().lower() for marker in self.markers)}
        whole = [blank for blank in blanks if re.fullmatch(r"-?\d+", blank)]
        return blanks | {blank + end for blank in whole for end in (".0", ",0", ".00", ",00")}
