"""One table on its way from text to types, with the problems found in it so far."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from molcore_schemas._checking.layout import Source
from molcore_schemas._columns import TYPES
from molcore_schemas._columns.base import ColumnType, Origin
from molcore_schemas._problems import Problem
from molcore_schemas._reading.arrays import rewritten
from molcore_schemas._reading.table import TextTable
from molcore_schemas._spec.model import Spec
from molcore_schemas._text import value_key, yaml_text


@dataclass(eq=False)
class Part:
    """One file, query or frame, as one source reads it.

    Attributes
    ----------
    spec : the spec as it applies here, after what `files` says of this file.
    folder : where its relative paths start. None for a request.
    batch : under `ids: per-file`, what its ids are counted within, such as "2017".
    frame : the parsed columns, named by role (see `parsing`).
    faulty : marks the rows that have a problem.
    """

    source: Source
    spec: Spec
    table: TextTable
    folder: Path | None = None
    batch: str | None = None
    frame: pd.DataFrame = field(default_factory=pd.DataFrame)
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.faulty = np.zeros(len(self.table), dtype=bool)
        self.origin = origin_of(self.spec, self.folder, self.table.epoch)
        self._unreadable: dict[str | None, np.ndarray] = {}

    def has(self, column: str) -> bool:
        return self.table.has(column)

    def text(self, column: str) -> Any:
        """The column's cells after its `map`. In a column of grades, keys match as grades do."""
        cells, options = self.table.column(column), self.spec.column_spec(column)
        if not options.map:
            return cells
        if column not in self.spec._grade_columns:
            return rewritten(cells, options.translate)
        meaning = {value_key(key): text for key, text in options.map.items()}
        return rewritten(cells, lambda text: meaning.get(value_key(text), text))

    def keep(self, mask: np.ndarray) -> None:
        """Leave out the other rows."""
        if not mask.all():
            self.table, self.faulty = self.table.keep(mask), self.faulty[mask]
            self._unreadable = {column: rows[mask] for column, rows in self._unreadable.items()}
            if len(self.frame):
                self.frame = self.frame[mask].reset_index(drop=True)

    def report(
        self, rows: np.ndarray, column: str | None, fault: str, remedy: str, skippable: bool = True
    ) -> None:
        """Record a problem in some rows (a mask, or positions), unless its cause is on record."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        for explained in {None, column} & set(self._unreadable):
            rows = rows[~self._unreadable[explained][rows]]
        if len(rows):
            self.problems.append(self.table.problem(rows, column, fault, remedy, skippable))
            self.faulty[rows] = True

    def report_broken(self, rows: np.ndarray, column: str | None, *why: Any) -> None:
        """Like `report`, for cells that hold no value. Nothing more is said of those cells."""
        self.report(rows, column, *why)
        self._unreadable[column] = rows | self._unreadable.get(column, False)

    def report_no_data(self, row: int, column: str | None, fault: str, remedy: str) -> None:
        """Like `report`, for a row of units or totals. Nothing more is said of that row."""
        rows = np.arange(len(self.table)) == row
        self.report(rows, column, fault, remedy)
        self._unreadable[None] = rows | self._unreadable.get(None, False)

    def warn(self, rows: np.ndarray, column: str | None, fault: str, remedy: str) -> None:
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        if len(rows):
            self.notes.append(str(self.table.problem(rows, column, fault, remedy)))

    def setting(self, column: str, options: dict[str, Any]) -> str:
        """The line of a spec that gives the column these options in this file alone."""
        return f"files: {yaml_text({self.table.file: {'columns': {column: options}}})}"


def origin_of(spec: Spec, folder: Path | None = None, epoch: Any = None) -> Origin:
    read = spec.read
    return Origin(read._decimal or ".", read.thousands, read.dates, folder, epoch)


def column_type(spec: Spec, column: str, kind: str) -> ColumnType:
    """What reads `column` as the type `kind`, with the spec's options for it."""
    return TYPES[kind](column, spec.column_spec(column), spec._markers(column))


def stacked(parts: list[Part], role: str) -> pd.Series:
    """One parsed column of several parts, end to end."""
    pieces = [part.frame[role] for part in parts]
    if len(pieces) > 1 and pieces[0].dtype == "category":
        return pd.Series(pd.api.types.union_categoricals(pieces, sort_categories=True))
    return pd.concat(pieces, ignore_index=True) if len(pieces) > 1 else pieces[0]


def by_source(parts: Iterable[Part]) -> list[list[Part]]:
    """The parts of each table, in their order."""
    tables: dict[str | None, list[Part]] = {}
    for part in parts:
        tables.setdefault(part.source.view, []).append(part)
    return list(tables.values())
