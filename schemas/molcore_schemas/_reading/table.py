"""A table as its source gave it, with the place of each row there."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from molcore.columns import Cells
from molcore.errors import without_secrets
from molcore.internal import mask_of, name_key
from molcore_schemas._paths import shown_cell
from molcore_schemas._problems import DataError, Problem, Spot, failure
from molcore_schemas._reading.wanted import Wanted, named

HEADER_WITHIN = 100
"""The header must be among this many first rows."""
_LONGEST_SHOWN = 1_000


class Block(NamedTuple):
    """A stretch of a large file that can be read alone.

    Attributes
    ----------
    span : its bytes in a text file, or its row groups in a Parquet file.
    shift : what must be added to the numbers of its lines or rows, when it is read alone.
    head : in a text file, how many bytes reach to the end of the header, which is read with it.
    n_fields : in a text file, the number in a sound row, as the file's first rows show it.
    part, columns : in Parquet, the file among those of a folder, and the columns to read.
    """

    span: range
    shift: int
    head: int = 0
    n_fields: int | None = None
    part: str = ""
    columns: Sequence[str] = ()
    is_last: bool = False


class Parts(NamedTuple):
    """The files of a table that joins several. Its lines run on through all of them.

    Attributes
    ----------
    before : for each file, the last line of those before it.
    """

    files: np.ndarray
    before: np.ndarray

    @classmethod
    def of(cls, files: Sequence[tuple[str, np.ndarray]]) -> tuple[Parts, np.ndarray]:
        """From each file's name and the lines of its rows. Also returns the table's lines."""
        ends = np.cumsum([0, *(lines.max(initial=0) for _, lines in files)])
        running = [lines + before for (_, lines), before in zip(files, ends, strict=False)]
        return cls(np.array([name for name, _ in files], object), ends[:-1]), np.concatenate(
            running
        )


@dataclass(frozen=True)
class Table:
    """The cells of a file, a query, a frame or a list of objects.

    Attributes
    ----------
    file : what messages call it.
    arrays : an Arrow array for each column of `header`. One that is not wanted may have None.
    lines : the number of each row in its source, which calls a row a `unit`.
    damaged : the fields of each line that has the wrong number of them.
    n_blank_inside : how many blank rows were left out before the last filled one.
    epoch : in a workbook, the day from which dates are counted.
    instants : whether its times have no clock of their own, as in a database.
    uncalculated : in a workbook, for each column, the lines whose formula has no value.
    sheets : in a workbook, the names of all that are visible.
    title : the last row above its header that is not blank.
    is_whole : whether it would be the same if other columns had been wanted.
    parts : its files, if it has several.
    listed_in, places : for records that were listed in others, the field of that list, and each
        row's place in it. Their `lines` are those of their owners.
    """

    file: str
    header: list[str]
    arrays: list[pa.Array]
    lines: np.ndarray
    wanted: Wanted = field(default_factory=Wanted)
    header_line: int | None = None
    unit: str = "line"
    separator: str | None = None
    damaged: dict[int, list[str]] = field(default_factory=dict)
    n_blank_inside: int = 0
    epoch: datetime | None = None
    instants: bool = False
    uncalculated: dict[int, list[int]] = field(default_factory=dict)
    sheets: Sequence[str] = ()
    title: Sequence[str] = ()
    is_whole: bool = True
    parts: Parts | None = None
    listed_in: str | None = None
    places: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(named(self.header)):
            if self.arrays[position] is not None:
                positions.setdefault(self.wanted.key(name), []).append(position)
        return positions

    def has(self, column: str) -> bool:
        return name_key(column) in self._positions

    def position(self, column: str) -> int | None:
        """Where `column` is in the header. Its exact spelling wins over a variant or an alias."""
        found = self._positions.get(name_key(column), [])
        if len(found) > 1:
            found = [position for position in found if self.header[position] == column] or found
        if len(found) > 1:
            problem = Problem(
                self.file,
                fault=f"the header has it {len(found)} times",
                remedy="Rename or remove all but one of them.",
                column=column,
                lines=[self.header_line] if self.header_line else [],
                code="repeated-column",
                unit=self.unit,
            )
            raise DataError([problem])
        return found[0] if found else None

    def column(self, name: str) -> pa.Array | None:
        """Its cells as Arrow strings without surrounding space, or None if the table lacks it."""
        position = self.position(name)
        return None if position is None else Cells(self.arrays[position]).text

    def keep(self, mask: np.ndarray) -> Table:
        """The table with only the rows of this mask."""
        if mask.all():
            return self
        arrays = [None if array is None else array.filter(mask) for array in self.arrays]
        places = None if self.places is None else self.places[mask]
        return replace(self, arrays=arrays, lines=self.lines[mask], places=places)

    def with_columns(self, columns: Mapping[str, pa.Array]) -> Table:
        """The table with these further columns."""
        if not columns:
            return self
        header = [*self.header, *columns]
        return replace(self, header=header, arrays=[*self.arrays, *columns.values()])

    def shifted(self, by: int) -> Table:
        """The table with this added to the numbers of its lines."""
        if not by:
            return self
        damaged = {line + by: fields for line, fields in self.damaged.items()}
        return replace(self, lines=self.lines + by, damaged=damaged)

    def without_blank_rows(self) -> Table:
        blank = np.arange(len(self))
        for array in self.arrays:  # each is looked at only in the rows that are blank so far
            if not len(blank):
                break
            blank = blank[_is_empty(array if len(blank) == len(self) else array.take(blank))]
        if not len(blank):
            return self
        is_filled = ~np.isin(np.arange(len(self)), blank)
        n_inside = np.count_nonzero(blank < np.flatnonzero(is_filled).max(initial=0))
        return replace(self.keep(is_filled), n_blank_inside=int(n_inside))

    def without_lines(self, lines: Sequence[int]) -> Table:
        """Leave out these lines. Negative numbers count the filled rows, from the end."""
        if not lines:
            return self
        every = sorted([*self.lines.tolist(), *self.damaged])
        gone = {every[line] if -len(every) <= line < 0 else line for line in lines}
        damaged = {line: fields for line, fields in self.damaged.items() if line not in gone}
        is_gone = np.isin(self.lines, [line for line in gone if 0 < line < 2**62])
        return replace(self.keep(~is_gone), damaged=damaged)

    def damage(self) -> list[Problem]:
        """The problem of its damaged rows, if it has any."""
        if not self.damaged:
            return []
        lines = list(self.damaged)
        if self.header_line is None:
            remedy = "Mend it. invalid_rows: skip leaves out such lines."
            texts = [without_secrets(text)[:_LONGEST_SHOWN] for text, *_ in self.damaged.values()]
            fault = "the line is not valid JSON"
            return [Problem(self.file, fault, remedy, None, lines, texts, code="damaged-row")]
        fault = f"the row does not have the header's {len(self.header)} fields"
        remedy = (
            "Mend the line, or set read.quote if cells are quoted with another character. "
            "read.skip_lines leaves out given lines, and invalid_rows: skip all faulty ones."
        )
        values = [
            f"{len(row)} fields: {','.join(row[:4])[:40]}..." for row in self.damaged.values()
        ]
        return [Problem(self.file, fault, remedy, lines=lines, values=values, code="damaged-row")]

    def problem(
        self,
        rows: np.ndarray,
        column: str | None,
        fault: str,
        remedy: str,
        code: str = "bad-value",
        shown: Sequence[str] = (),
    ) -> Problem:
        """A fault in the rows at these positions, with their cells in `column` or in `shown`."""
        positions = map(self.position, shown or filter(None, [column]))
        texts = [
            Cells(self.arrays[position].take(rows)).text.to_pylist()
            for position in positions
            if position is not None
        ]
        values = [
            ", ".join(map(shown_cell, cells))[:_LONGEST_SHOWN] for cells in zip(*texts, strict=True)
        ]
        lines = self.lines[rows].tolist()
        spots = self._spots(rows)
        return Problem(
            self.file, fault, remedy, column, lines, values, code=code, unit=self.unit, spots=spots
        )

    def place(self, row: int) -> str:
        """The words by which a message names a row."""
        return self.problem(np.array([row]), None, "", "").place

    def origins(self) -> tuple[pd.Categorical, np.ndarray]:
        """The file of each row, and its line there."""
        if self.parts is None:
            return pd.Categorical([self.file]).repeat(len(self)), self.lines
        part = np.searchsorted(self.parts.before, self.lines) - 1
        return pd.Categorical(self.parts.files)[part], self.lines - self.parts.before[part]

    def _spots(self, rows: np.ndarray) -> list[Spot]:
        """Where these rows are, if their lines do not say it all."""
        if self.parts is None and self.places is None:
            return []
        files, lines = self.origins()
        within = [""] * len(rows)
        if self.places is not None:
            within = [f"{self.listed_in}[{place}]" for place in self.places[rows]]
        return list(map(Spot, files[rows], lines[rows].tolist(), within))


def _is_empty(array: pa.Array) -> np.ndarray:
    if array.type == pa.string():
        return mask_of(pc.equal(Cells(array).text, ""))
    return mask_of(array.is_null(nan_is_null=True))


def columns_of(rows: list[list[str]], width: int) -> list[pa.Array]:
    """Turn rows of `width` texts into columns."""
    if not rows:
        return [pa.array([], pa.string())] * width
    return [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]


def not_readable(file: str, kind: str, error: Exception) -> DataError:
    """The error for a file that is not what its ending says."""
    fault = f"it is not a readable {kind} file ({str(error)[:100]})"
    return failure("unreadable-file", file, fault, "Export it again, or give it its true ending.")
