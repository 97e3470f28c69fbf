"""Finding the header: it is the row that holds the columns that the spec asks for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from molcore.columns import Cells
from molcore.errors import did_you_mean, listed
from molcore.internal import mask_of, name_key
from molcore.limits import MAX_COLUMNS
from molcore_schemas._problems import DataError, Problem, failure
from molcore_schemas._text import restore, yaml_text

HEADER_WITHIN = 100


def named(header: Sequence[str]) -> list[str]:
    """A column whose header is blank is called by its place, as in "column 3"."""
    return [name if name.strip() else f"column {place}" for place, name in enumerate(header, 1)]


class Wanted:
    """The columns that a table must have, those that it may have, and their other headers."""

    def __init__(
        self,
        required: Sequence[str] = (),
        optional: Sequence[str] = (),
        aliases: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        self.required, self.all = list(required), list(dict.fromkeys([*required, *optional]))
        self.aliases = {name_key(a): name_key(c) for c, own in (aliases or {}).items() for a in own}
        self._required_keys = {name_key(column) for column in required}
        self.keys = {name_key(column) for column in self.all}

    def key(self, header: str) -> str:
        """The `name_key` of the column that a header stands for."""
        key = _header_key(header)
        return self.aliases.get(key, key)

    def fit(self, header: Sequence[str]) -> float:
        """How many of the required columns the header has. Optional ones only break a tie."""
        found = self.keys.intersection(map(self.key, named(header)))
        return len(found & self._required_keys) + len(found) / (len(self.keys) + 1)

    def check(self, file: str, header: list[str], line: int | None, hint: str = "") -> None:
        """Raises `DataError` unless the header has every required column."""
        if len(header) > 2 * MAX_COLUMNS:
            fault = f"it has {len(header):,} columns; the limit is {2 * MAX_COLUMNS:,}"
            raise failure("too-large", file, fault, "Export fewer columns.")
        keys = set(map(self.key, named(header)))
        if self.required and not keys & self.keys:
            fault = f"no header holds any of the columns {listed(self.required)}"
            close = did_you_mean(self.required[0], header)
            remedy = f"Correct the names in the spec, or list the file's under `aliases`.{close}"
            raise failure("missing-column", file, fault, remedy + hint)
        if missing := [column for column in self.required if name_key(column) not in keys]:
            raise DataError([self.lacks(file, header, line, column) for column in missing[:50]])

    def lacks(self, file: str, header: list[str], line: int | None, column: str) -> Problem:
        """The problem of a missing column, with the headers that may be its new name."""
        others = [name.strip() for name in named(header) if self.key(name) not in self.keys]
        close = [name for name in others if repr(name) in did_you_mean(column, others)]
        setting = yaml_text({column: {"aliases": close[:1] or ["..."]}})
        guess = did_you_mean(column, close)
        guess = guess or (f" The file's other columns are {listed(others, 8)}." if others else "")
        remedy = f"Add it, correct its name in the spec, or set columns: {setting}.{guess}"
        lines = [line] if line else []
        return Problem(file, "the column is missing", remedy, column, lines, code="missing-column")


@lru_cache(maxsize=1 << 16)
def _header_key(header: str) -> str:
    return name_key(restore(header))


_LONGEST_SHOWN = 1_000


class Block(NamedTuple):
    """A stretch of a large file that can be read alone.

    Attributes
    ----------
    span : its bytes in a text file, or its row groups in a Parquet file.
    shift : what must be added to the numbers of its lines or rows, when it is read alone.
    head : in a text file, how many bytes reach to the end of the header, which is read with it.
    part, columns : in Parquet, the file among those of a folder, and the columns to read.
    """

    span: range
    shift: int
    head: int = 0
    part: str = ""
    columns: Sequence[str] = ()
    is_last: bool = False


@dataclass(frozen=True)
class Table:
    """`arrays` has an Arrow array per column of `header`, and `lines` the line of each row.

    A column that is not wanted may have None. Only a database gives times with no clock of
    their own, which are `instants`.
    `damaged` maps each line with the wrong number of fields to those fields. A workbook has an
    `epoch`, and for each position in the header the lines whose formula is `uncalculated`.
    """

    file: str
    header: list[str]
    arrays: list[Any]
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

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for i, name in enumerate(named(self.header)):
            if self.arrays[i] is not None:
                positions.setdefault(self.wanted.key(name), []).append(i)
        return positions

    def has(self, column: str) -> bool:
        return name_key(column) in self._positions

    def position(self, column: str) -> int | None:
        """Where `column` is in the header. Its exact spelling wins over a variant or an alias."""
        found = self._positions.get(name_key(column), [])
        if len(found) > 1:
            found = [i for i in found if self.header[i] == column] or found
        if len(found) > 1:
            fault = f"the header has it {len(found)} times"
            place = column, [self.header_line] if self.header_line else []
            remedy, code = "Rename or remove all but one of them.", "repeated-column"
            raise DataError([Problem(self.file, fault, remedy, *place, code=code, unit=self.unit)])
        return found[0] if found else None

    def column(self, name: str) -> Any:
        """Its cells as Arrow strings without surrounding space, or None if the table lacks it."""
        position = self.position(name)
        return None if position is None else Cells(self.arrays[position]).text

    def keep(self, mask: np.ndarray) -> Table:
        if mask.all():
            return self
        return replace(
            self, arrays=[a and a.filter(mask) for a in self.arrays], lines=self.lines[mask]
        )

    def shifted(self, by: int) -> Table:
        damaged = {line + by: fields for line, fields in self.damaged.items()}
        return replace(self, lines=self.lines + by, damaged=damaged) if by else self

    def without_blank_rows(self) -> Table:
        blank = np.arange(len(self))
        for array in self.arrays:
            if len(blank):
                array = array if len(blank) == len(self) else array.take(blank)
                is_text = array.type == pa.string()
                empty = (
                    pc.equal(Cells(array).text, "") if is_text else array.is_null(nan_is_null=True)
                )
                blank = blank[mask_of(empty)]
        if not len(blank):
            return self
        filled = ~np.isin(np.arange(len(self)), blank)
        inside = np.count_nonzero(blank < np.flatnonzero(filled).max(initial=0))
        return replace(self.keep(filled), n_blank_inside=int(inside))

    def without_lines(self, lines: Sequence[int]) -> Table:
        """Negative numbers count the rows that are not blank, from the end."""
        if not lines:
            return self
        rows = sorted([*self.lines.tolist(), *self.damaged])
        gone = {rows[n] if -len(rows) <= n < 0 else n for n in lines}
        damaged = {line: fields for line, fields in self.damaged.items() if line not in gone}
        return replace(
            self.keep(~np.isin(self.lines, [n for n in gone if 0 < n < 2**62])), damaged=damaged
        )

    def damage(self) -> list[Problem]:
        if not self.damaged:
            return []
        fault = f"the row does not have the header's {len(self.header)} fields"
        remedy = (
            "Mend the line, or set read.quote if cells are quoted with another character. "
            "read.skip_lines leaves out given lines, and invalid_rows: skip all faulty ones."
        )
        values = [
            f"{len(row)} fields: {','.join(row[:4])[:40]}..." for row in self.damaged.values()
        ]
        return [
            Problem(self.file, fault, remedy, None, list(self.damaged), values, code="damaged-row")
        ]

    def problem(
        self, rows: np.ndarray, column: str | None, fault: str, remedy: str, code: str = "bad-value"
    ) -> Problem:
        """A fault in the given rows, with their lines and what they hold in `column`."""
        position = None if column is None else self.position(column)
        texts = [] if position is None else Cells(self.arrays[position].take(rows)).text.to_pylist()
        values, lines = [text[:_LONGEST_SHOWN] for text in texts], self.lines[rows].tolist()
        return Problem(self.file, fault, remedy, column, lines, values, code=code, unit=self.unit)


def columns_of(rows: list[list[str]], width: int) -> list[Any]:
    if not rows:
        return [pa.array([], pa.string())] * width
    return [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]
