"""Which files a spec reads, and how each falls into blocks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from molcore_schemas._checking.ids import composed, row_numbers, without_zeros
from molcore_schemas._checking.opening import SpecFiles, read_entry
from molcore_schemas._checking.parsed import Layout, ParsedTable
from molcore_schemas._hashing import mixed, row_hashes
from molcore_schemas._paths import location
from molcore_schemas._problems import DataError
from molcore_schemas._reading.cells import Cells, chained
from molcore_schemas._reading.options import Query
from molcore_schemas._reading.sources import blocks_of, is_parquet
from molcore_schemas._reading.table import Block, Table, Wanted, columns_of, named
from molcore_schemas._reading.typed import parquet_bytes
from molcore_schemas._spec.files import FileSpec
from molcore_schemas._spec.model import Spec


class Source(NamedTuple):
    """A file or query, as one layout reads it. `name` is what messages call it."""

    layout: Layout
    entry: str | Query
    name: str
    wanted: Wanted
    settings: FileSpec

    def blocks(self, size: int) -> list[Block | None]:
        if isinstance(self.entry, Query):
            return [None]
        return blocks_of(location(self.entry), self.wanted, self.settings.read, size)

    def read(self, block: Block | None) -> Table:
        return read_entry(self.entry, self.name, self.wanted, self.settings.read, block)


@dataclass(frozen=True, eq=False)
class Plan:
    """The sources of a spec. They are listed once, so a file that arrives meanwhile is not read.

    `trained` is the spec of the model that is to grade the cases. Without one, they are graded.
    """

    spec: Spec
    trained: Spec | None
    sources: list[Source] = field(default_factory=list)

    @classmethod
    def of(cls, spec: Spec, trained: Spec | None = None) -> Plan:
        def note(source: Source) -> Table:
            plan.sources.append(source)
            header = source.wanted.all
            return Table(source.name, header, columns_of([], len(header)), np.arange(0))

        if problems := _Files(plan := cls(spec, trained), note).problems:
            raise DataError(problems)
        return plan

    def opened(self, tables: list[Table]) -> tuple[SpecFiles, dict[ParsedTable, int]]:
        """As if each source held only its entry in `tables`. Also says which each has become."""
        places = {(own.layout.view, own.name): place for place, own in enumerate(self.sources)}
        files = _Files(self, lambda own: tables[places[own.layout.view, own.name]], self.sources)
        return files, {own: places[own.layout.view, own.table.file] for own in files.tables}


class _Files(SpecFiles):
    """Takes each table from `table_of`, and the files from `listed` once that is known."""

    def __init__(
        self, plan: Plan, table_of: Callable[[Source], Table], listed: list[Source] | None = None
    ) -> None:
        self._table_of, self._listed, spec = table_of, listed, plan.spec
        split = [spec.split.column] if spec.split and not plan.trained else []
        super().__init__(spec, not plan.trained, [*split, *spec.decide.needs], plan.trained)

    def _entries(self, layout: Layout) -> list[str | Query]:
        if self._listed is None:
            return super()._entries(layout)
        return [source.entry for source in self._listed if source.layout.view == layout.view]

    def _table(
        self, layout: Layout, entry: str | Query, wanted: Wanted, settings: FileSpec
    ) -> Table:
        return self._table_of(Source(layout, entry, self._names[entry], wanted, settings))


class Shard(NamedTuple):
    """Some rows of the source at a `place` in the plan, with their numbers among their table's."""

    place: int
    table: Table
    numbers: np.ndarray


def read_block(plan: Plan, place: int, block: Block | None) -> Shard:
    """With the wanted columns, and the first: it tells rows apart, and may say "Total"."""
    source = plan.sources[place]
    table = source.read(block)
    numbers = row_numbers([_parsed(plan, source, table)])
    header = named(table.header)
    kept = [i for i, c in enumerate(header) if not i or source.wanted.key(c) in source.wanted.keys]
    if table.damaged or table.uncalculated:  # they go by the places of all columns
        kept = list(range(len(header)))
    arrays = [table.arrays[i] for i in kept]
    return Shard(place, replace(table, header=[header[i] for i in kept], arrays=arrays), numbers)


def size_of(shard: Shard) -> tuple[int, int]:
    """Its number of rows, and of bytes."""
    table = shard.table
    n_bytes = sum(max(array.nbytes, 8 * len(array)) for array in table.arrays)
    return len(table) + len(table.damaged), n_bytes


def dealt(plan: Plan, shard: Shard, rows_before: int, n_partitions: int) -> list[Shard]:
    """A shard for each partition. All spellings of an id go to the same one."""
    source, table, numbers = plan.sources[shard.place], shard.table, shard.numbers + rows_before
    width = len(table.header)
    fields = [(row + [""] * width)[:width] for row in table.damaged.values()]
    broken = replace(table, arrays=columns_of(fields, width), lines=np.array([*table.damaged], int))
    targets, of_broken = (
        (_hashes(_parsed(plan, source, own), rows) % np.uint64(n_partitions)).astype(np.uint16)
        for own, rows in ((table, numbers), (broken, broken.lines))
    )
    order, ends = np.argsort(targets, kind="stable"), np.bincount(targets, minlength=n_partitions)
    arrays, shards = [chained([array]).combine_chunks() for array in table.arrays], []
    for target, rows in enumerate(np.split(order, ends.cumsum()[:-1])):
        own = replace(
            table,
            arrays=[array.take(rows) for array in arrays],
            lines=table.lines[rows],
            damaged={n: table.damaged[n] for n in broken.lines[of_broken == target].tolist()},
        )
        shards.append(Shard(shard.place, own, numbers[rows]))
    return shards


def gathered(shards: Sequence[Shard]) -> list[Shard]:
    """One for each source, from those of all blocks in their order."""
    by_source: dict[int, list[Shard]] = {}
    for shard in shards:
        by_source.setdefault(shard.place, []).append(shard)
    return [
        Shard(place, _joined([s.table for s in own]), np.concatenate([s.numbers for s in own]))
        for place, own in by_source.items()
    ]


def _joined(tables: list[Table]) -> Table:
    """A block with damage has kept all its columns, which the others lack."""
    full = max(tables, key=lambda table: len(table.header))
    if len(tables) == 1:
        return full

    def column(table: Table, place: int) -> Any:
        if len(table.header) == len(full.header):
            return table.arrays[place]
        own = dict(zip(table.header, table.arrays, strict=True))
        return own.get(full.header[place], pa.repeat("", len(table)))

    return replace(
        full,
        arrays=[chained([column(t, i) for t in tables]) for i in range(len(full.header))],
        lines=np.concatenate([table.lines for table in tables]),
        damaged={line: row for table in tables for line, row in table.damaged.items()},
        n_blank_inside=sum(table.n_blank_inside for table in tables),
    )


def _parsed(plan: Plan, source: Source, table: Table) -> ParsedTable:
    return ParsedTable(plan.spec, source.layout, source.settings, table)


def _hashes(own: ParsedTable, numbers: np.ndarray) -> np.ndarray:
    """Of the id. Rows without one go by their cells, so that a file saved twice meets its copy."""
    if own.layout.case:
        texts = (composed(own.cells(column).text) for column in own.layout.case)
        return row_hashes([_texts(pc.utf8_lower(without_zeros(t))) for t in texts], len(own))
    hashes = row_hashes([_values(own.raw(column)) for column in own.layout.required], len(own))
    # Many alike rows would fill one partition, and pass there for copies.
    alike = len(pd.unique(hashes)) < 0.9 * len(hashes)
    return mixed(numbers.astype(np.uint64)) if alike else hashes


def _values(cells: Cells) -> Any:
    is_float = pa.types.is_floating(cells.array.type)
    return cells.array.to_numpy(zero_copy_only=False) if is_float else _texts(cells.text)


def _texts(array: Any) -> Any:
    return pd.array(array, "str")


# What the reader needs at its peak, at the least, for each byte of text and of Arrow's columns.
PER_TEXT_BYTE, PER_ARROW_BYTE = 4, 3


def least_memory(spec: Spec) -> int:
    """In bytes, from the files' sizes alone. Queries count for nothing."""
    total = 0
    for path in map(location, spec.paths()):
        with suppress(OSError, DataError, pa.ArrowException):  # reading it reports these
            if is_parquet(path):
                total += PER_ARROW_BYTE * parquet_bytes(path)
            else:
                total += PER_TEXT_BYTE * path.stat().st_size
    return total
