"""What a type is given to read a column of a table, and what it can answer."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from molcore._spelling import Spellings, category_name, value_key, words_of
from molcore.columns._cells import Cells, without_last_zeros

if TYPE_CHECKING:
    from molcore.columns._base import ColumnType

USUAL_MISSING = (
    *("NA", "N/A", "N.A.", "#N/A", "#NA", "<NA>", "NaN", "-NaN", "NULL", "None", "nil", "missing"),
    *("\\N", "-", "--", "\u2013", "\u2014", "?", "."),
)

Convention: TypeAlias = dict[str, Any]
"""What all of training's files showed of how one column is written. It is stored as JSON."""

Array: TypeAlias = np.ndarray | pd.api.extensions.ExtensionArray
"""The values of one column, with no index."""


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


class Unreadable(Exception):
    """Raised for a cell that holds no value of its type. The reader adds the file and the line."""

    def __init__(self, fault: str, remedy: str, code: str = "bad-value") -> None:
        super().__init__(fault, remedy, code)


class Fault(NamedTuple):
    """The cells, as a mask in `rows`, that share one reason to be unreadable."""

    rows: np.ndarray
    fault: str
    remedy: str
    code: str = "bad-value"


class Rule(NamedTuple):
    """A check that every filled value of a column must pass.

    Parameters
    ----------
    check : the name of one of pandera's built-in checks, such as "isin".
    arguments : those of that check.
    fault, remedy : what to say of the values that fail.
    """

    check: str
    arguments: tuple[Any, ...]
    fault: str = "the value is not allowed"
    remedy: str = "Correct it."


class Change(NamedTuple):
    """How one file's values are written unlike another's, and the options that would mend it."""

    code: str
    evidence: str
    options: dict[str, object]


@dataclass(frozen=True)
class Sample:
    """The `texts` of some filled cells from all over the column `name`, to guess its type by."""

    name: str
    texts: list[str]
    format: TableFormat

    @property
    def words(self) -> set[str]:
        """The words of the column's name, in lower case."""
        return set(words_of(self.name))

    def share(self, holds: Callable[[str], object]) -> float:
        """The share of the cells of which `holds` is true."""
        counts = Counter(self.texts)
        return sum(n for text, n in counts.items() if holds(text)) / max(1, len(self.texts))


@dataclass(frozen=True)
class Proposal:
    """The keys that `mol init` writes for a column beside its type, and the line's comment."""

    options: dict[str, object] = field(default_factory=dict)
    note: str | None = None


def accepts_nothing(code: str) -> bool:
    return False


def all_at_hand(counts: Counter[str]) -> Counter[str]:
    return counts


@dataclass(eq=False)
class ColumnReader:
    """One column of one table, with all that the spec and training say of how to read it.

    The reading itself is done by the methods of its type, which are given this object.

    Attributes
    ----------
    kind : the column's type.
    column : its name in the spec.
    options : its keys in the spec, as an instance of the type's `Options`.
    markers : the texts that mean "no value".
    format : how its table is written.
    convention : what the type's `learn_convention` gave in training. It is empty before that.
    translate : the column's `map` as a function, if it has one.
    accepts : whether the spec accepts a problem's code for this column.
    in_whole_file : for a type that reads a cell by what other cells show. It is given the number
        of cells at hand that show each fact, and returns those of the whole file, of which a
        partition has only some rows. Count the cells that depend on those facts as a fact too.
    """

    kind: type[ColumnType]
    column: str
    options: Any = None
    markers: Sequence[str] = ()
    format: TableFormat = field(default_factory=TableFormat)
    convention: Convention = field(default_factory=dict)
    translate: Callable[[str], str] | None = None
    accepts: Callable[[str], bool] = accepts_nothing
    in_whole_file: Callable[[Counter[str]], Counter[str]] = all_at_hand

    def __post_init__(self) -> None:
        if self.options is None:
            self.options = self.kind.Options()

    def read(self, cells: Cells) -> tuple[Array, list[Fault]]:
        """The values, which are empty where a cell is faulty, and the faults."""
        if pa.types.is_decimal(cells.array.type) and self._padded_names:
            cells = cells.mapped(lambda text: self._padded_names.get(category_name(text), text))
        return self.kind.read_cells(cells, self)

    def translated(self, cells: Cells) -> Cells:
        """The cells after the column's `map`. In a list, the type maps each item instead."""
        if self.translate is None or self.kind.takes_lists:
            return cells
        return cells.mapped(self.translate)

    def conflict(self, cells: Cells, ranks: np.ndarray) -> str | None:
        """Evidence, from the rows' grades, that cells which are read as one value are not one."""
        return self.kind.spelling_conflict(cells, ranks, self)

    def with_date_order(self, order: str | None) -> ColumnReader:
        """This reader, for a table whose dates are "day-first" or "month-first"."""
        return replace(self, format=self.format._replace(dates=order))

    def is_blank(self, text: str) -> bool:
        """Whether the cell means no value."""
        return text.lower() in self.blanks

    # A server keeps its readers, so these are worked out once for all requests.

    @cached_property
    def blanks(self) -> set[str]:
        """The texts that mean no value, in lower case."""
        blanks = {"", *(marker.strip().lower() for marker in self.markers)}
        whole = [blank for blank in blanks if re.fullmatch(r"-?\d+", blank)]
        blanks |= {blank + end for blank in whole for end in (".0", ",0", ".00", ",00")}
        names = [*self.kind.declared_names(self.options), *self.convention.get("kept", ())]
        return blanks - {name.lower() for name in names if name}

    @cached_property
    def blank_numbers(self) -> list[float]:
        """The markers that are numbers. They match by value: -999 is also -999.000."""
        return [key for key in map(value_key, self.markers) if isinstance(key, float)]

    @cached_property
    def spellings(self) -> Spellings:
        """Of the names that the spec declares, and of those in the convention."""
        declared = map(category_name, self.kind.declared_names(self.options))
        return Spellings([*declared, *self.convention.get("names", ())])

    @cached_property
    def _padded_names(self) -> dict[str, str]:
        """The known names such as 1.50, by the text that a DECIMAL of their value has."""
        names = {*self.kind.declared_names(self.options), *self.convention.get("names", ())}
        numbers = sorted(name for name in names if re.fullmatch(r"-?\d+\.\d+", name))
        padded = {without_last_zeros(name): name for name in numbers}
        return {text: name for text, name in padded.items() if text not in names}

    @cached_property
    def rules(self) -> list[Rule]:
        """The checks that the values must pass."""
        return self.kind.value_rules(self)
