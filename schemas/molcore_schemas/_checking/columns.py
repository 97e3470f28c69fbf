"""Each column's type and convention: as training left them, or else as all its files show."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from molcore.columns import Cells, ColumnReader, Convention, Sample, TableFormat, type_named
from molcore.errors import listed
from molcore.internal import guess_type, is_numeric, is_quantity
from molcore_schemas._checking.parsed import ParsedTable
from molcore_schemas._checking.proofs import Proofs
from molcore_schemas._paths import names
from molcore_schemas._problems import Problem
from molcore_schemas._spec.columns import ColumnSpec
from molcore_schemas._spec.model import Spec

_FEW_CATEGORIES = 20
# Only built-in types are given to a column unasked, so that installing a plugin changes no model.
_NEVER_CATEGORIES = ("image", "date", "time")
"""As categories, their values would all be new. So a column that looks like one gets that type."""
_POOR_CATEGORIES = ("tags", "text")
"""A column that looks like one of these stays a category, with a warning."""


class Columns:
    """Gives the reader of each column of each table.

    Attributes
    ----------
    kinds : the type of each column that is read.
    conventions : what the type's `learn_convention` gave for each. Those of `trained` columns are
        never learned again, so that new cases, and each partition of a table, are read alike.
    """

    def __init__(
        self, spec: Spec, kinds: Mapping[str, str], conventions: Mapping[str, Convention]
    ) -> None:
        self.kinds = dict(kinds)
        self.conventions = dict(conventions)
        self.trained = frozenset(kinds)
        self._spec = spec
        self._readers: dict[tuple[str | None, str, TableFormat, Proofs | None], ColumnReader] = {}

    def infer(self, column: str, tables: list[ParsedTable], kind: str | None = None) -> None:
        """Settle the type of a column that training did not have."""
        kind = kind or self._spec.column_spec(column).declared_type
        self.kinds[column] = kind or _kind_shown(column, tables)

    def learn(self, column: str, tables: list[ParsedTable]) -> None:
        """Settle the convention of a column that training did not have."""
        files = []
        for table in tables:
            reader = self._new_reader(table, column)
            files.append((reader, reader.translated(table.raw(column))))
        if files:
            self.conventions[column] = type_named(self.kinds[column]).learn_convention(files)

    def numeric(self, table: ParsedTable) -> list[str]:
        """The features that hold numbers, and that are written in the table itself."""
        features = [name for name in table.layout.features if table.written_in(name) is table]
        return [column for column in features if type_named(self.kinds[column]).holds_numbers]

    def spellings(self, tables: list[ParsedTable]) -> dict[str, Counter[str]]:
        """For each column of categories or tags, how often each spelling of a name occurs."""
        found = {}
        for column, convention in self.conventions.items():
            if "names" not in convention:
                continue
            found[column] = counts = Counter[str]()
            without_names = convention | {"names": ()}
            for table in tables:
                if column in table.layout.features:
                    reader = replace(self._new_reader(table, column), convention=without_names)
                    cells = reader.translated(table.raw(column))
                    counts.update(reader.kind.count_names(cells, reader))
        return found

    def reader(self, table: ParsedTable, column: str) -> ColumnReader:
        """The reader of one of the table's columns. That of a request is kept for the next."""
        if table.in_file:
            return self._new_reader(table, column)
        key = table.layout.view, column, table.written_in(column).format, table.proofs
        if key not in self._readers:
            self._readers[key] = self._new_reader(table, column)
        return self._readers[key]

    def _new_reader(self, table: ParsedTable, column: str) -> ColumnReader:
        reader = table.settings.reader(
            column,
            self.kinds[column],
            format=table.written_in(column).format,
            convention=self.conventions.get(column),
            accepts=partial(self._spec.accepts, column=column),
        )
        if table.proofs is None:
            return reader
        return replace(reader, in_whole_file=partial(table.in_whole_file, f"column {column}"))


def _kind_shown(column: str, tables: list[ParsedTable]) -> str:
    """The type of a column that the spec does not declare: mostly a number or a category."""
    if all(is_quantity(table.cells(column).array.type) for table in tables):
        return "number"
    samples = [pa.array([], pa.string())]
    for table in tables:
        blanks = {"", *(marker.lower() for marker in table.settings.markers(column))}
        samples.append(table.cells(column).sample(blanks, size=max(200, 2_000 // len(tables))))
    sample = pa.concat_arrays(samples)
    if is_numeric(sample):
        return "number"
    if len(pc.unique(sample)) <= _FEW_CATEGORIES:
        return "category"
    texts = Cells(sample).spread(200).array.to_pylist()
    guess = guess_type(
        Sample(column, texts, tables[0].written_in(column).format), among=_NEVER_CATEGORIES
    )
    return guess[0] if guess else "category"


def hints(spec: Spec, tables: list[ParsedTable], kinds: Mapping[str, str]) -> Iterator[Problem]:
    """Warnings about categories that are prose or lists, and keys of `map` that match no cell."""
    for column, kind in kinds.items():
        if kind == "category" and not spec.column_spec(column).declared_type:
            yield from _undeclared_type(column, tables)
    described = [("*", spec.columns), *((name, file.columns) for name, file in spec.files.items())]
    for name, columns in described:
        files = [table for table in tables if names(name, table.path or "query")]
        for column, keys in columns.items():
            passed_on = _given_by_files(spec, column) if name == "*" else []
            yield from _unused_keys(column, keys, kinds.get(column), files, passed_on)


def _given_by_files(spec: Spec, column: str) -> list[str]:
    """What the maps of single files turn cells into. The spec's own `map` then applies to that."""
    return [text for file in spec.files.values() for text in file.column(column).map.values()]


def _undeclared_type(column: str, tables: list[ParsedTable]) -> Iterator[Problem]:
    table = next((table for table in tables if column in table.layout.features), None)
    if table is None:
        return
    sample = Sample(column, table.raw(column).sample(size=300).to_pylist(), table.format)
    if guess := guess_type(sample, among=_POOR_CATEGORIES):
        kind, _ = guess
        fault = f"it looks like the type {kind}, but is read as a category"
        remedy = f"Set columns: {{{column}: {kind}}}, or category to leave it so."
        yield Problem(table.table.file, fault, remedy, column, code="undeclared-type")


def _unused_keys(
    column: str, keys: ColumnSpec, kind: str | None, tables: list[ParsedTable], passed_on: list[str]
) -> Iterator[Problem]:
    if not keys.map or (kind and type_named(kind).takes_lists):
        return
    tables = [table for table in tables if table.table.has(column)]
    texts = {text for table in tables for text in table.raw(column).distinct[1]}
    used = {keys.key_for(text) for text in texts.union(passed_on)}
    unused = [key for key in keys.map if key not in used]
    if tables and unused and (len(unused) == len(keys.map) or not keys.codebook):
        fault = f"no cell matches {listed(unused)} in its `map`"
        yield Problem(tables[0].table.file, fault, "", column, code="unused-key")
