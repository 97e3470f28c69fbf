"""What every column type does: turn cells into values, check them, and recognise its columns."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from molcore_schemas._reading.arrays import byte_range, factorized, mask_of, rewritten
from molcore_schemas._reading.values import cell_text
from molcore_schemas._spec.fields import Section
from molcore_schemas._text import words_of


@dataclass(frozen=True)
class Origin:
    """What is known of the table that cells came from.

    `folder` is where its relative paths start; a request has none. `epoch` is the day from which
    a workbook counts dates. `dates` is "day-first" or "month-first".
    """

    decimal: str = "."
    thousands: str | None = None
    dates: str | None = None
    folder: Path | None = None
    epoch: datetime | None = None


class Unreadable(Exception):
    """A cell that holds no value of its type. If not `skippable`, the whole file may be misread."""

    def __init__(self, fault: str, remedy: str, skippable: bool = True) -> None:
        super().__init__(fault, remedy, skippable)


class Fault(NamedTuple):
    """The cells (a mask) that share one reason to be unreadable."""

    rows: np.ndarray
    fault: str
    remedy: str
    skippable: bool = True


class Rule(NamedTuple):
    """One of pandera's built-in checks with its arguments, and what to say where it fails."""

    check: str
    arguments: tuple[Any, ...]
    fault: str
    remedy: str


class Doubt(NamedTuple):
    """Something that is read, but may not be what was meant. `texts` are the cells that show it."""

    texts: list[str]
    fault: str
    remedy: str


@dataclass(frozen=True)
class Sample:
    """Some filled cells of a column, from all over it."""

    name: str
    texts: list[str]
    origin: Origin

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


class ColumnType(ABC):
    """Reads one column. A subclass needs `name`, `dtype` and `value`.

    Parameters
    ----------
    column : the column's name in the spec.
    options : its entry under `columns`, which has the keys of every type's `Options`.
    markers : the texts that mean "no value".
    """

    name: ClassVar[str]
    dtype: ClassVar[Any]
    # Whether the pandera schema converts a user's column to `dtype`. Not where that means guessing.
    coerce: ClassVar[bool] = False

    class Options(Section):
        """The keys under `columns` that only this type takes. Giving one implies the type."""

    def __init__(self, column: str, options: Any, markers: Sequence[str] = ()) -> None:
        self.column, self.options, self.markers = column, options, markers

    @abstractmethod
    def value(self, text: str, origin: Origin) -> Any:
        """The value of one filled cell, or None if it means no value. Raises `Unreadable`."""

    @classmethod
    def recognise(cls, sample: Sample) -> Proposal | None:
        """What to draft if the column seems to have this type, and None otherwise."""
        return None

    @cached_property
    def rules(self) -> list[Rule]:
        """The checks that the values must pass."""
        return []

    def array(self, values: list[Any]) -> Any:
        """Values, with None for empty cells, as a column of a table of findings."""
        return pd.array(values, dtype=self.dtype)

    def content(self, values: pd.Series) -> pd.Series:
        """What stands for the values in a digest."""
        return values

    def summary(self, values: pd.Series) -> str:
        """A few words on the filled values, for `mol validate`."""
        return f"{values.nunique():,} different"

    def doubts(self, cells: Any) -> Iterator[Doubt]:
        """What looks like a slip among the cells of all files together."""
        return iter(())

    def change(self, before: pd.Series, after: pd.Series) -> tuple[str, dict[str, Any]] | None:
        """How one file's values are written unlike another's, and the options that mend it."""
        return None

    def translate(self, text: str) -> str:
        """A cell after the column's `map`."""
        return str(self.options.translate(text))

    def blanked(self, cells: Any) -> Any:
        """The translated cells, null where they are empty or hold a marker in any letter case."""
        cells = rewritten(cells, self.translate) if self.options.map else cells
        blanks = pa.array(sorted(self._blanks))
        if byte_range(cells)[1] < ord("A"):  # as in numbers; only the shortest need a look-up
            longest = max(len(blank) for blank in self._blanks if max(blank, default="") < "A")
            empty = mask_of(pc.less_equal(pc.binary_length(cells), longest)).copy()
            empty[empty] = mask_of(pc.is_in(cells.filter(empty), blanks))
        else:
            lower = pc.ascii_lower if "".join(self.markers).isascii() else pc.utf8_lower
            empty = mask_of(pc.is_in(lower(cells), blanks))
        return pc.if_else(empty, None, cells) if empty.any() else cells

    @cached_property
    def _blanks(self) -> set[str]:
        blanks = {"", *(marker.strip().lower() for marker in self.markers)}
        whole = [blank for blank in blanks if re.fullmatch(r"-?\d+", blank)]
        return blanks | {blank + end for blank in whole for end in (".0", ",0", ".00", ",00")}

    def read(self, cells: Any, origin: Origin) -> tuple[Any, list[Fault]]:
        """The values of `blanked` cells, empty where a cell is faulty, and the faults."""
        codes, texts = factorized(cells)
        values: list[Any] = [None] * (len(texts) + 1)  # the last is that of the code -1
        faulty: dict[tuple[Any, ...], list[int]] = {}
        for code, text in enumerate(texts):
            try:
                values[code] = self.value(text, origin)
            except Unreadable as error:
                faulty.setdefault(error.args, []).append(code)
        faults = [Fault(np.isin(codes, found), *why) for why, found in faulty.items()]
        return self.array(values)[codes], faults

    def plain(self, given: Any, origin: Origin) -> Any:
        """The value of one field of a request, without Arrow or pandera. Raises `Unreadable`."""
        text = self.translate(cell_text(given, origin.decimal).strip())
        if text.startswith("#") or (not text.isascii() and text.lower() in self._blanks):
            raise Unreadable("it needs the checks of a whole table", "")
        return None if text.lower() in self._blanks else self.value(text, origin)


def objects(values: list[Any]) -> np.ndarray:
    """A 1-d array of the values as they are, be they tuples or bytes."""
    return np.fromiter(values, dtype=object, count=len(values))
