"""Each column's type and convention: as training left them, or else as all its files show."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from molcore.errors import listed
from molcore_schemas._checking.parsed import ParsedTable
from molcore_schemas._columns import READERS, reader_of
from molcore_schemas._columns.base import CellReader, Convention, Sample
from molcore_schemas._columns.number import is_numeric, is_quantity
from molcore_schemas._paths import names
from molcore_schemas._problems import Problem
from molcore_schemas._reading.cells import Cells
from molcore_schemas._spec.model import Spec

_MANY_ROWS = 4_000
_FEW_CATEGORIES = 20


class Columns:
    """Gives the reader of each column of each table.

    Attributes
    ----------
    kinds : the type of each column that is read.
    conventions : what `CellReader.learn` gave for each. Those of `trained` columns are never
        learned again, so that new cases, and each partition of a table, are read alike.
    """

    def __init__(
        self, spec: Spec, kinds: Mapping[str, str], conventions: Mapping[str, Convention]
    ) -> None:
        self._spec, self.kinds, self.conventions = spec, dict(kinds), dict(conventions)
        self.trained = frozenset(kinds)
        self._readers: dict[tuple[Any, ...], CellReader] = {}

    def infer(self, column: str, tables: list[ParsedTable], kind: str | None = None) -> None:
        """Settle the type of a column that training did not have."""
        kind = kind or self._spec.column_spec(column).declared_type
        self.kinds[column] = kind or _kind_shown(column, tables)

    def learn(self, column: str, tables: list[ParsedTable]) -> None:
        """Settle the convention of a column that training did not have."""
        if tables:
            readers = [self._new_reader(table, column) for table in tables]
            files = [(r, r.translated(t.raw(column))) for r, t in zip(readers, tables, strict=True)]
            self.conventions[column] = readers[0].learn(files)

    def spellings(self, tables: list[ParsedTable]) -> dict[str, Counter[str]]:
        """For each column of categories or tags, how often each spelling of a name occurs."""
        found = {
            column: Counter[str]() for column, own in self.conventions.items() if "names" in own
        }
        for column, counts in found.items():
            for table in (own for own in tables if column in own.layout.features):
                unnamed = self.conventions[column] | {"names": ()}
                reader = replace(self._new_reader(table, column), convention=unnamed)
                counts.update(reader.names(reader.translated(table.raw(column))))
        return found

    def reader(self, table: ParsedTable, column: str) -> CellReader:
        if table.places is None:
            return self._new_reader(table, column)
        key = table.layout.view, column, table.format  # the next request will need it too
        if key not in self._readers:
            self._readers[key] = self._new_reader(table, column)
        return self._readers[key]

    def _new_reader(self, table: ParsedTable, column: str) -> CellReader:
        return reader_of(self.kinds[column])(
            *(column, table.settings.column(column), table.settings.markers(column)),
            *(
                table.format,
                self.conventions.get(column),
                partial(self._spec.accepts, column=column),
            ),
        )


def _kind_shown(column: str, tables: list[ParsedTable]) -> str:
    """A number, or else a category. As categories, dates, times and pictures would all be new."""
    if all(is_quantity(table.cells(column).array.type) for table in tables):
        return "number"
    samples = [pa.array([], pa.string())]
    for table in tables:
        blanks = {"", *(marker.lower() for marker in table.settings.markers(column))}
        samples.append(table.cells(column).sample(blanks, max(200, 2_000 // len(tables))))
    if is_numeric(sample := pa.concat_arrays(samples)):
        return "number"
    if len(pc.unique(sample)) > _FEW_CATEGORIES:
        texts = Sample(column, Cells(sample).spread(200).array.to_pylist(), tables[0].format)
        return next(
            (k for k in ("image", "date", "time") if READERS[k].recognise(texts)), "category"
        )
    return "category"


def hints(spec: Spec, tables: list[ParsedTable], kinds: Mapping[str, str]) -> Iterator[Problem]:
    """Warnings about keys of `map` that match no cell, and about categories that are prose."""
    for column, kind in kinds.items():
        own = [table for table in tables if column in table.layout.features]
        if own and kind == "category" and not spec.column_spec(column).declared_type:
            texts = Sample(column, own[0].raw(column).sample(size=300).to_pylist(), own[0].format)
            if other := next((k for k in ("tags", "text") if READERS[k].recognise(texts)), None):
                fault = f"it looks like the type {other}, but is read as a category"
                remedy = f"Set columns: {{{column}: {other}}}, or category to leave it so."
                yield Problem(own[0].table.file, fault, remedy, column, code="undeclared-type")
    for name, described in [("*", spec.columns), *((n, f.columns) for n, f in spec.files.items())]:
        for column, options in described.items():
            own = [t for t in tables if t.table.has(column) and names(name, t.path or "query")]
            if own and options.map and not options.codebook and kinds.get(column) != "tags":
                cells = (text for table in own for text in table.raw(column).distinct[1])
                passed_on = (v for f in spec.files.values() for v in f.column(column).map.values())
                found = {
                    options.key_for(text) for text in {*cells, *(passed_on if name == "*" else ())}
                }
                if unused := [key for key in options.map if key not in found]:
                    fault = f"no cell matches {listed(unused)} in its `map`"
                    yield Problem(own[0].table.file, fault, "", column, code="unused-key")


def each(function: Callable[[str], Any], columns: Collection[str], n_rows: int) -> dict[str, Any]:
    """`function` of each name. Arrow frees the interpreter's lock, so long columns use threads."""
    if n_rows < _MANY_ROWS:
        return {name: function(name) for name in columns}
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return dict(zip(columns, pool.map(function, columns), strict=True))
