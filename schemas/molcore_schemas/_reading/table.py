"""A table as it was written: cells of text, and where each row came from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from molcore_schemas._problems import DataError, Problem
from molcore_schemas._reading.arrays import mask_of, trimmed
from molcore_schemas._reading.headers import Wanted
from molcore_schemas._text import name_key

_LONGEST_SHOWN = 1_000


@dataclass(frozen=True)
class TextTable:
    """`cells` has a string array per column of `header`, and `lines` the line of each row.

    `damaged` maps each line with the wrong number of fields to those fields. A workbook has an
    `epoch`, and for each position in the header the lines whose formula is `uncalculated`.
    """

    file: str
    header: list[str]
    cells: list[Any]
    lines: np.ndarray
    wanted: Wanted = field(default_factory=Wanted)
    header_line: int | None = None
    unit: str = "line"
    separator: str | None = None
    damaged: dict[int, list[str]] = field(default_factory=dict)
    n_blank_inside: int = 0
    epoch: datetime | None = None
    uncalculated: dict[int, list[int]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for i, name in enumerate(self.header):
            positions.setdefault(self.wanted.key(name), []).append(i)
        return positions

    def has(self, column: str) -> bool:
        return name_key(column) in self._positions

    def position(self, column: str) -> int | None:
        """Where `column` is in the header. Its exact spelling wins over a variant or an alias."""
        found = self._positions.get(name_key(column), [])
        found = [i for i in found if self.header[i] == column] or found
        if len(found) > 1:
            fault = f"the header has it {len(found)} times"
            lines = [self.header_line] if self.header_line else []
            remedy = "Rename or remove all but one of them."
            raise DataError([Problem(self.file, fault, remedy, column, lines, unit=self.unit)])
        return found[0] if found else None

    def column(self, name: str) -> Any:
        """Its cells without surrounding space, or None if the table lacks it."""
        position = self.position(name)
        return None if position is None else trimmed(self.cells[position])

    def keep(self, mask: np.ndarray) -> TextTable:
        if mask.all():
            return self
        return replace(self, cells=[c.filter(mask) for c in self.cells], lines=self.lines[mask])

    def without_blank_rows(self) -> TextTable:
        blank = np.arange(len(self))
        for column in self.cells:
            if len(blank):
                cells = trimmed(column if len(blank) == len(self) else column.take(blank))
                blank = blank[mask_of(pc.equal(cells, ""))]
        if not len(blank):
            return self
        filled = ~np.isin(np.arange(len(self)), blank)
        inside = np.count_nonzero(blank < np.flatnonzero(filled).max(initial=0))
        return replace(self.keep(filled), n_blank_inside=int(inside))

    def without_lines(self, lines: Sequence[int]) -> TextTable:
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
        self, rows: np.ndarray, column: str | None, fault: str, remedy: str, skippable: bool = True
    ) -> Problem:
        """A fault in the given rows, with their lines and what they hold in `column`."""
        position = None if column is None else self.position(column)
        values = [] if position is None else self.cells[position].take(rows).to_pylist()
        values = [value[:_LONGEST_SHOWN] for value in values]
        lines = self.lines[rows].tolist()
        code = "bad-value" if skippable else "invalid-input"
        return Problem(self.file, fault, remedy, column, lines, values, code=code, unit=self.unit)


def columns_of(rows: list[list[str]], width: int) -> list[Any]:
    if not rows:
        return [pa.array([], pa.string())] * width
    return [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]
