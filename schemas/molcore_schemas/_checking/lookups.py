"""Tables that add columns to cases or findings by a key, such as a register of businesses."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from molcore.columns import Cells, Sample, type_named
from molcore.errors import listed
from molcore.internal import guess_type, is_numeric, name_key, value_key
from molcore_schemas._checking.detectors import settle_blanks
from molcore_schemas._checking.keys import KeyIndex
from molcore_schemas._checking.layouts import Layout
from molcore_schemas._checking.listing import Listing, list_files
from molcore_schemas._checking.marks import settle_decimal_mark
from molcore_schemas._checking.parsed import AMBIGUOUS, NO_ROW, Join, ParsedTable
from molcore_schemas._paths import expand, is_address
from molcore_schemas._problems import DataError, Problem, failure
from molcore_schemas._reading.nesting import end_to_end
from molcore_schemas._reading.options import Query
from molcore_schemas._reading.table import Parts, Table
from molcore_schemas._reading.wanted import Wanted
from molcore_schemas._spec.columns import FileSpec
from molcore_schemas._spec.contradictions import column_names
from molcore_schemas._spec.model import LookupSpec, Spec

_FRESH_SECONDS = 300
_FEWEST_TO_MISS = 20
"""A lookup that has the key of none of this many rows seems to have other keys altogether."""


class Lookup:
    """One lookup, read and checked. Of its columns, only those `used` matter."""

    def __init__(self, spec: Spec, declared: LookupSpec, used: Sequence[str]) -> None:
        self._key = declared.key
        self.table = _read(spec, declared, used)
        self._columns = [name for name in used if self.table.table.has(name)]
        exact = any(spec.accepts("id-spelling", column) for column in self._key)
        self._dates = list(filter(self._holds_dates, self._key))
        self._index = KeyIndex(self._key_cells(self.table), exact)

        numeric = list(filter(self._holds_numbers, spec.feature_names))
        settle_decimal_mark(self.table, numeric)
        settle_blanks(self.table, numeric)
        problems = [*self.table.problems, *self._conflicts()]
        if problems:
            raise DataError(problems)

    def add_to(self, table: ParsedTable, lacking: Sequence[str]) -> None:
        """Give the table those of the `lacking` columns that the lookup has."""
        columns = [column for column in lacking if self.table.table.has(column)]
        rows = np.full(len(table), NO_ROW)
        if columns:
            rows = self._index.find(self._key_cells(table))
        table.join(Join(self.table, self._key, columns, rows))

    def _key_cells(self, table: ParsedTable) -> list[Cells]:
        """A table's cells in each column of the key. A listed finding may use those of its case."""
        found = []
        for column in self._key:
            holder = table if table.table.has(column) or table.owner is None else table.owner
            cells = _as_dates(holder, column) if column in self._dates else holder.cells(column)
            found.append(cells if holder is table else Cells(cells.text.take(table.owners)))
        return found

    def _holds_dates(self, column: str) -> bool:
        if declared := self.table.spec.column_spec(column).declared_type:
            return declared == "date"
        texts = self.table.cells(column).sample(size=200).to_pylist()
        return guess_type(Sample(column, texts, self.table.format), among=["date"]) is not None

    def _holds_numbers(self, column: str) -> bool:
        if column not in self._columns or column in self._key:
            return False
        if declared := self.table.spec.column_spec(column).declared_type:
            return type_named(declared).holds_numbers
        return is_numeric(self.table.cells(column).sample())

    def _conflicts(self) -> Iterator[Problem]:
        """A problem for each column in which the rows of one key differ."""
        first_rows = self._index.first_rows
        repeats = np.flatnonzero(first_rows != np.arange(len(first_rows)))
        for column in self._columns if len(repeats) else []:
            differs = self._values(column, repeats) != self._values(column, first_rows[repeats])
            if differs.any():
                rows = np.flatnonzero(np.isin(first_rows, first_rows[repeats[differs]]))
                rows = rows[np.argsort(first_rows[rows], kind="stable")]
                fault = f"rows with the same {listed(self._key)} differ in it"
                remedy = "Keep one row for each key, or add what tells them apart to the `key`."
                shown = [*self._key, column]
                yield self.table.table.problem(rows, column, fault, remedy, "repeated-key", shown)

    def _values(self, column: str, rows: np.ndarray) -> np.ndarray:
        """These rows' cells, so that two spellings of a value are equal."""
        cells = Cells(self.table.cells(column).array.take(rows))
        codes, texts = cells.distinct
        values = np.array([value_key(text) for text in texts], dtype=object)[codes]
        return np.where(cells.among(self.table.settings.markers(column)), "", values)


def _as_dates(table: ParsedTable, column: str) -> Cells:
    """The cells with each date in one spelling, as two tables may write theirs differently."""
    reader = table.settings.reader(column, "date", format=table.written_in(column).format)
    dates, faults = table.read(reader)
    for rows, fault, remedy, code in faults:
        if code == "date-order":
            table.report(rows, column, fault, remedy, code)
    texts = pa.array(dates, from_pandas=True).cast(pa.string())
    return Cells(pc.coalesce(texts, table.cells(column).text))


class Lookups:
    """A spec's lookups. Each is read when it is first needed, and then kept.

    `extras` are the columns that are asked for beside those of the spec.
    """

    def __init__(self, spec: Spec, extras: Sequence[str] = ()) -> None:
        self._spec = spec
        self._used = list(dict.fromkeys([*column_names(spec), *extras]))
        self._read: dict[int, Lookup] = {}

    def __getitem__(self, number: int) -> Lookup:
        if number not in self._read:
            self._read[number] = Lookup(self._spec, self._spec.lookups[number], self._used)
        return self._read[number]

    def read_all(self) -> None:
        for number in range(len(self._spec.lookups)):
            _ = self[number]

    def join(
        self,
        tables: Sequence[ParsedTable],
        lacking: Callable[[ParsedTable], Sequence[str]],
        but: Collection[str] = (),
    ) -> None:
        """Give each table what it is `lacking`, from the first lookup that has it.

        A lookup serves the table of cases if that has its key, and otherwise those of findings.
        But findings that have a key of their own always go by that, for their own columns.
        Those whose key has a column of `but` are passed over.
        """
        for number, declared in enumerate(self._spec.lookups):
            if set(declared.key) & set(but):
                continue
            with_key = [table for table in tables if all(map(table.has_key, declared.key))]
            of_cases = [table for table in with_key if table.layout.view is None]
            own_key = [column for column in declared.key if column not in self._spec.case]
            for table in with_key if of_cases else []:
                if table.layout.view and any(map(table.table.has, own_key)):
                    needed = [*table.layout.required, *table.view_filter]
                    self._add(number, table, [name for name in lacking(table) if name in needed])
            for table in of_cases or with_key:
                self._add(number, table, lacking(table))

    def _add(self, number: int, table: ParsedTable, columns: Sequence[str]) -> None:
        if columns:
            self[number].add_to(table, columns)


class CurrentLookups:
    """The lookups of a model that stays loaded, which are read again when they may have changed.

    `spec` is the model's, and `declared` says where they are.
    """

    def __init__(self, spec: Spec, declared: Sequence[LookupSpec]) -> None:
        self._spec = spec.model_copy(update={"lookups": list(declared)})
        self._entries = [entry for lookup in declared for entry in lookup.data]
        self._kept: tuple[object, Lookups] = (None, Lookups(self._spec))

    def current(self) -> Lookups:
        stamp = list(map(_stamp, self._entries))
        if stamp != self._kept[0]:
            self._kept = (stamp, Lookups(self._spec))
        return self._kept[1]


def _stamp(entry: str | Query) -> object:
    """What changes when a local file does. Anything else is read again every few minutes."""
    if isinstance(entry, Query) or is_address(entry):
        return time.monotonic() // _FRESH_SECONDS
    files = [Path(path) for path in expand(entry)]
    return [(file, file.stat().st_mtime_ns, file.stat().st_size) for file in files if file.exists()]


def report_keys(table: ParsedTable, *, is_training: bool) -> None:
    """Count the rows whose key a lookup lacks, and report those that could be several of its.

    It is done before `where` picks rows, as it may leave some out for their empty cells.
    """
    for join in table.joins:
        if not join.columns:
            continue
        where = table.settings.where
        counted = table.matches({name: where[name] for name in where if name not in join.columns})
        name = join.lookup.table.file
        report = partial(table.report, column=join.key[0], shown=join.key)
        fault = f"it is another spelling of several keys of {name}"
        remedy = "Spell it as the lookup does."
        report((join.rows == AMBIGUOUS) & counted, fault=fault, remedy=remedy, code="ambiguous-id")

        is_absent = (join.rows == NO_ROW) & counted
        here = Counter(absent=int(is_absent.sum()), found=int((join.rows >= 0).sum()))
        counts = table.in_whole_file(f"the keys of {name}", here)
        if is_training and not counts["found"] and counts["absent"] >= _FEWEST_TO_MISS:
            fault = f"{name} has none of these keys"
            remedy = "Correct the lookup's `key`, or bring both to one spelling with `map`."
            report(is_absent, fault=fault, remedy=remedy, code="unmatched-keys")
        fault = f"{name} has no row for this key, so {listed(join.columns)} will be empty"
        report(is_absent, fault=fault, remedy="", code="absent-key")


def _read(spec: Spec, declared: LookupSpec, used: Sequence[str]) -> ParsedTable:
    """The rows of all the lookup's files, as one table."""

    def wanted(settings: FileSpec) -> Wanted:
        return Wanted(
            [*declared.key, *settings.where], used, settings.aliases, tags=spec.list_columns
        )

    layout = Layout(None, declared.key, {}, [], {}, {}, required=declared.key)
    listing = Listing(layout, declared.data, partial(spec.for_lookup, declared), wanted)
    files, problems = list_files(spec, [listing])
    tables = [file.opened(spec, file.read()) for file in files]
    remedy = "Mend the line, or leave it out with skip_lines under the lookup's `read`."
    for table in tables:
        problems += [replace(damage, remedy=remedy) for damage in table.table.damage()]
        table.keep(table.matches(table.settings.where))
    if problems:
        raise DataError(problems)
    first, *others = tables
    if not others:
        return first
    return files[0].opened(spec, _as_one(tables, used))


def _as_one(tables: list[ParsedTable], used: Sequence[str]) -> Table:
    """Join a lookup's files. Their cells are parsed together, so they must be written alike."""
    first = tables[0]
    by_key = {name_key(name): name for name in used if any(each.table.has(name) for each in tables)}
    columns = list(by_key.values())
    for each in tables:
        if lacking := [name for name in columns if not each.table.has(name)]:
            table = each.table
            raise DataError([table.wanted.lacks(table.file, table.header, None, lacking[0])])
        if _notation(each, columns) != _notation(first, columns):
            fault = f"its cells are written otherwise than those of {first.table.file}"
            remedy = "Save all files of the lookup alike, and give them the same settings."
            raise failure("invalid-spec", each.table.file, fault, remedy)
    parts, lines = Parts.of([(each.table.file, each.table.lines) for each in tables])
    arrays: list[pa.Array] = [
        end_to_end([each.raw(name).array for each in tables], first.format.decimal)
        for name in columns
    ]
    name = f"{first.table.file} and {len(tables) - 1:,} more"
    return replace(first.table, file=name, header=columns, arrays=arrays, lines=lines, parts=parts)


def _notation(table: ParsedTable, columns: Sequence[str]) -> list[object]:
    """All that bears on what the table's cells mean."""
    keys = [table.settings.column(name).model_dump(exclude={"aliases"}) for name in columns]
    return [table.format._replace(folder=None), table.settings.missing, keys]
