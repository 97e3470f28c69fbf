"""One table on its way from cells to values: its columns, and what is noticed in it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path

import numpy as np
import pyarrow as pa

from molcore.columns import Cells, ColumnReader, Fault
from molcore.internal import Array, name_key
from molcore_schemas._checking.layouts import Layout
from molcore_schemas._checking.proofs import Proofs, Question
from molcore_schemas._fields import yaml_text
from molcore_schemas._problems import WARNINGS, Problem
from molcore_schemas._reading.table import Table
from molcore_schemas._spec.columns import FileSpec
from molcore_schemas._spec.model import Spec


class Source(Enum):
    """What a table was read from."""

    FILE = "a file or a query that the spec names"
    FRAME = "a data frame that is given to a model"
    REQUEST = "a list of objects that is given to a model, as JSON has them"


NO_ROW, AMBIGUOUS = -1, -2
"""What stands for the row of a key that a lookup lacks, or has in several other spellings."""


@dataclass(frozen=True, eq=False)
class Join:
    """The `columns` that a table has taken from a lookup, and the row there of each of its own."""

    lookup: ParsedTable
    key: Sequence[str]
    columns: Sequence[str]
    rows: np.ndarray


class ParsedTable:
    """A file, query, frame or list of objects, as one layout reads it.

    Attributes
    ----------
    source : which of those it is.
    settings : the spec's keys for reading, after what `files` says of this file.
    path : of its file, if it is one.
    scope : under `ids: per-file`, what its ids are counted within, such as "2017".
    filled_in : the optional columns that it lacked, and was given empty.
    owner, listed : for findings that were listed in their cases, the table of those; and there,
        the tables of such findings.
    joins : what it has taken from lookups.
    proofs : in a partition, what the rest of its file shows.
    problems, notes : the errors and the warnings that have been noticed so far.

    These arrays have an entry per row. The steps of reading fill them in.

    places : in a frame or a request, the row's place in the list or table that it came in.
    owners : its case's row in `owner`.
    row_numbers : in a partition, its number among the rows of all partitions.
    faulty : whether it has a problem.
    ids : for each id column, the number of its value.
    key : the number of all its id columns together. `id` is the same without the scope.
    groups : the number of its group, or UNKNOWN. None if the table has no groups.
    values : for each feature, its value.
    label_ranks : for each role in `layout.labels`, its rank.
    finding_ranks : for each view in `layout.grades`, the rank of its finding.
    present : for each view, whether it is a finding.
    case : the position of its case.
    """

    def __init__(
        self,
        spec: Spec,
        layout: Layout,
        settings: FileSpec,
        table: Table,
        *,
        source: Source,
        folder: Path | None = None,
        path: str = "",
        places: np.ndarray | None = None,
    ) -> None:
        self.spec = spec
        self.layout = layout
        self.settings = settings
        self.table = table
        self.source = source
        self.path = path
        self.scope = ""
        self.format = settings.table_format(folder, table.epoch, table.instants)
        self.filled_in: list[str] = []
        self.owner: ParsedTable | None = None
        self.listed: list[ParsedTable] = []
        self.joins: list[Join] = []
        self.proofs: Proofs | None = None
        self.problems: list[Problem] = []
        self.notes: list[Problem] = []

        self.places = places
        self.owners = np.empty(0, dtype=int)
        self.row_numbers: np.ndarray | None = None
        self.faulty = np.zeros(len(table), dtype=bool)
        self.ids: dict[str, np.ndarray] = {}
        self.key = self.id = self.case = np.empty(0, dtype=int)
        self.groups: np.ndarray | None = None
        self.values: dict[str, Array] = {}
        self.label_ranks: dict[str, np.ndarray] = {}
        self.finding_ranks: dict[str, np.ndarray] = {}
        self.present: dict[str, np.ndarray] = {}

        self._declared_decimal = self.format.decimal  # for typed numbers that become text
        self._cells: dict[str, Cells] = {}
        self._explained: dict[str | None, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.table)

    @property
    def in_file(self) -> bool:
        """Whether it is a file or a query, and not something that is given to a model."""
        return self.source is Source.FILE

    @property
    def is_listed(self) -> bool:
        """Whether its rows are findings that were listed in their cases."""
        return self.owner is not None

    @property
    def has_grades(self) -> bool:
        """Whether some column of grades is read from it."""
        return bool(self.layout.labels or self.layout.grades)

    def listing(self, layout: Layout, table: Table, owners: np.ndarray) -> ParsedTable:
        """The table of the findings that these cases list. `owners` has their cases' rows."""
        findings = ParsedTable(
            self.spec,
            layout,
            self.spec.for_file(layout.view, self.path),
            table,
            source=self.source,
            folder=self.format.folder,
            path=self.path,
        )
        findings.list_in(self, owners)
        return findings

    def list_in(self, owner: ParsedTable, owners: np.ndarray) -> None:
        """Make these the findings that the rows `owners` of a table of cases list."""
        self.owner = owner
        self.owners = owners
        owner.listed.append(self)

    def lacks(self, column: str) -> Problem:
        """The problem of a missing column. Its name may be misspelt here, or in a lookup."""
        table = self.table
        offered = [name for join in self.joins for name in join.lookup.table.header]
        where = f"{table.file}, in {table.listed_in}" if table.listed_in else table.file
        return table.wanted.lacks(where, [*table.header, *offered], table.header_line, column)

    def fill_in(self, columns: list[str]) -> None:
        """Give the table these columns, with no value in them."""
        self.filled_in += columns
        self.table = self.table.with_columns({name: pa.repeat("", len(self)) for name in columns})

    def join(self, join: Join) -> None:
        """Take columns from a lookup. Their cells are still read as that is written."""
        self.joins.append(join)
        rows = pa.array(join.rows, mask=join.rows < 0)
        lookup = join.lookup
        cells = {column: lookup.raw(column).array.take(rows) for column in join.columns}
        self.table = self.table.with_columns(cells)
        self.settings = self.settings.taking(join.columns, lookup.settings)

    def has_key(self, column: str) -> bool:
        """Whether it has the column, or the cases have that list its rows."""
        return self.table.has(column) or (self.owner is not None and self.owner.table.has(column))

    def _join_of(self, column: str | None) -> Join | None:
        for join in self.joins if column else ():
            if name_key(column) in map(name_key, join.columns):
                return join
        return None

    def written_in(self, column: str) -> ParsedTable:
        """The table in which the column's cells were written: this one, or a lookup."""
        join = self._join_of(column)
        return join.lookup if join else self

    def raw(self, column: str) -> Cells:
        """The column as it is written."""
        if column not in self._cells:
            array = self.table.arrays[self.table.position(column) or 0]
            self._cells[column] = Cells(array, self.written_in(column)._declared_decimal)
        return self._cells[column]

    def cells(self, column: str) -> Cells:
        """The column after its `map`."""
        options = self.settings.column(column)
        return self.raw(column).mapped(options.translate) if options.map else self.raw(column)

    def in_whole_file(self, about: str, here: Counter[str]) -> Counter[str]:
        """How many of the file's cells show each fact, given how many of this table's do."""
        if self.proofs is None:
            return here
        return self.proofs.in_whole_file(Question(self.layout.view, self.table.file, about), here)

    def read(self, reader: ColumnReader) -> tuple[Array, list[Fault]]:
        """Parse the reader's column. Also returns why some cells could not be parsed."""
        return reader.read(reader.translated(self.raw(reader.column)))

    @property
    def view_filter(self) -> dict[str, list[str]]:
        return self.spec.view_filter(self.layout.view)

    def matches(self, where: Mapping[str, list[str]]) -> np.ndarray:
        """The rows that have one of the values, in each of these columns that the table has."""
        mask = np.ones(len(self), dtype=bool)
        for column, values in where.items():
            if self.table.has(column):
                mask &= self.cells(column).among(values)
        return mask

    def keep(self, mask: np.ndarray) -> None:
        """Leave out the other rows, and the findings that they list. It is done before linking."""
        if mask.all():
            return
        for findings in self.listed:
            findings.keep(mask[findings.owners])
            findings.owners = mask.cumsum()[findings.owners] - 1

        def kept(array: np.ndarray | None) -> np.ndarray | None:
            return None if array is None else array[mask]

        def keep_in(arrays: dict) -> None:
            arrays.update({name: array[mask] for name, array in arrays.items()})

        self.table = self.table.keep(mask)
        self._cells = {}
        self.faulty = self.faulty[mask]
        if self.ids:
            self.key = self.key[mask]
            self.id = self.id[mask]
        if self.is_listed:
            self.owners = self.owners[mask]
        self.joins = [replace(join, rows=join.rows[mask]) for join in self.joins]
        self.places = kept(self.places)
        self.row_numbers = kept(self.row_numbers)
        self.groups = kept(self.groups)
        for arrays in (self.ids, self.values, self.label_ranks, self.finding_ranks, self.present):
            keep_in(arrays)
        keep_in(self._explained)

    def report(
        self,
        rows: np.ndarray,
        column: str | None,
        fault: str,
        remedy: str,
        code: str,
        shown: Sequence[str] = (),
    ) -> None:
        """Record what is noticed in the rows of a mask, unless it is accepted or explained.

        The cells of the columns `shown` are quoted, or else those of `column`.
        """
        if not rows.any() or self.spec.accepts(code, column):
            return
        for explained in {None, column} & set(self._explained):
            rows = rows & ~self._explained[explained]
        if not rows.any():
            return
        table, positions = self.table, np.flatnonzero(rows)
        join = None if shown else self._join_of(column)
        if join and (join.rows[rows] >= 0).all():  # the cells must be mended in the lookup
            table, positions = join.lookup.table, np.unique(join.rows[rows])
        problem = table.problem(positions, column, fault, remedy, code, shown)
        if code in WARNINGS:
            self.notes.append(problem)
        else:
            self.problems.append(problem)
            self.faulty |= rows

    def explain(self, rows: np.ndarray, column: str | None = None) -> None:
        """Say nothing more of these cells, or of the whole rows, as their cause is on record."""
        self._explained[column] = rows | self._explained.get(column, False)

    def note(self, code: str, text: str, remedy: str = "") -> None:
        """Record a warning about the whole table."""
        self.notes.append(Problem(self.table.file, text, remedy, code=code))

    def setting(self, column: str, options: Mapping[str, object]) -> str:
        """The line of a spec that gives the column these options in this file alone."""
        file = self.written_in(column).table.file
        return f"files: {yaml_text({file: {'columns': {column: options}}})}"


def by_layout(tables: Iterable[ParsedTable]) -> list[list[ParsedTable]]:
    """Group the files of the table of cases, and those of each view, in their order."""
    found: dict[str | None, list[ParsedTable]] = {}
    for table in tables:
        found.setdefault(table.layout.view, []).append(table)
    return list(found.values())


def holders(tables: Iterable[ParsedTable], column: str) -> list[ParsedTable]:
    """The tables that give a further column: those of the cases, if they have it."""
    with_column = [table for table in tables if table.table.has(column)]
    return [table for table in with_column if table.layout.view is None] or with_column
