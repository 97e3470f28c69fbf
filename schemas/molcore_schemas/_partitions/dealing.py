"""Reads a spec's files in blocks, and deals their rows to partitions by the cases' ids."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from molcore.columns import Cells
from molcore.internal import Array, chained
from molcore_schemas._checking.ids import (
    composed,
    number_rows,
    without_zeros,
)
from molcore_schemas._checking.listing import Entry, SpecFile
from molcore_schemas._checking.lookups import Lookups
from molcore_schemas._checking.opening import SpecFiles
from molcore_schemas._checking.parsed import ParsedTable, Source
from molcore_schemas._checking.proofs import Proofs
from molcore_schemas._hashing import mixed, row_hashes
from molcore_schemas._paths import location, within
from molcore_schemas._problems import DataError
from molcore_schemas._reading.nesting import end_to_end
from molcore_schemas._reading.parquet import parquet_bytes
from molcore_schemas._reading.sources import is_parquet
from molcore_schemas._reading.table import Block, Table, columns_of
from molcore_schemas._reading.wanted import named
from molcore_schemas._spec.model import Spec
from molcore_schemas._worksheets.answers import answers_file

PER_TEXT_BYTE, PER_ARROW_BYTE = 4, 3
"""What the reader needs at its peak, at the least, for each byte of text and of Arrow's columns."""
EXCERPT_BYTES = 16 << 20
EXCERPT_ROWS = 200, 100_000
"""The fewest and the most rows of a large file that the excerpt has."""


def least_memory(spec: Spec) -> int:
    """The bytes that it would take to read the spec's files whole. Queries count for nothing."""
    total = 0
    for path in map(location, spec.paths()):
        with suppress(OSError, DataError, pa.ArrowException):  # reading it reports these
            if is_parquet(path):
                total += PER_ARROW_BYTE * parquet_bytes(path)
            else:
                total += PER_TEXT_BYTE * path.stat().st_size
    return total


class Shard(NamedTuple):
    """Some rows of the source at a `place` in the plan, with their numbers among their table's."""

    place: int
    table: Table
    numbers: np.ndarray


@dataclass(frozen=True, eq=False)
class Plan:
    """The sources of a spec. They are listed once, so a file that arrives meanwhile is not read.

    `trained` is the spec of the model that is to grade the cases. Without one, they are graded.
    """

    spec: Spec
    trained: Spec | None
    sources: list[SpecFile]
    lookups: Lookups

    @classmethod
    def of(cls, spec: Spec, trained: Spec | None = None) -> Plan:
        """List the sources, and read only the lookups. A worker has another working folder."""
        sources = []

        def note(source: SpecFile) -> Table:
            members = [within(Path.cwd(), path) for path in source.members]
            sources.append(source._replace(entry=_absolute(source.entry), members=members))
            header = source.wanted.all
            return Table(source.name, header, columns_of([], len(header)), lines=np.arange(0))

        files = SpecFiles(spec, graded=trained is None, trained=trained, read=note)
        if files.problems:
            raise DataError(files.problems)
        with suppress(DataError):  # new cases may not need them
            files.lookups.read_all()
        return cls(spec, trained, sources, files.lookups)

    def opened(self, shards: Sequence[Shard], proofs: Proofs) -> SpecFiles:
        """Open the spec's files as if they held only the rows of one partition's shards."""
        by_place: dict[int, list[Shard]] = {}
        for shard in shards:
            by_place.setdefault(shard.place, []).append(shard)
        shards_of = {
            (source.layout.view, source.name): by_place[place]
            for place, source in enumerate(self.sources)
        }

        def read(source: SpecFile) -> Table:
            return _joined([shard.table for shard in shards_of[source.layout.view, source.name]])

        files = SpecFiles(
            self.spec,
            graded=self.trained is None,
            trained=self.trained,
            listed=self.sources,
            read=read,
            lookups=self.lookups,
        )
        for table in files.tables:
            table.proofs = proofs
            if table.owner is not None and table.owner.row_numbers is not None:
                table.row_numbers = table.owner.row_numbers[table.owners]
            else:
                of_table = shards_of[table.layout.view, table.table.file]
                table.row_numbers = np.concatenate([shard.numbers for shard in of_table])
        return files


def _absolute(entry: Entry) -> Entry:
    if isinstance(entry, str):
        return within(Path.cwd(), entry)
    return entry.replace(folder=within(Path.cwd(), entry.folder))


def read_block(plan: Plan, place: int, block: Block | None) -> Shard:
    """Read a block's wanted columns, and its first: that tells rows apart, and may say "Total"."""
    source = plan.sources[place]
    table = source.read(block)
    numbers = number_rows([_parsed(plan, source, table)])
    header = named(table.header)
    # Damaged rows and formulas go by the places of all columns.
    keeps_all = table.header_line and (table.damaged or table.uncalculated)
    kept = [
        at
        for at, name in enumerate(header)
        if keeps_all or at == 0 or source.wanted.key(name) in source.wanted.keys
    ]
    arrays = [table.arrays[at] for at in kept]
    return Shard(place, replace(table, header=[header[at] for at in kept], arrays=arrays), numbers)


def size_of(shard: Shard) -> tuple[int, int]:
    """Its number of rows, and of bytes."""
    table = shard.table
    n_bytes = sum(max(array.nbytes, 8 * len(array)) for array in table.arrays)
    return len(table) + len(table.damaged), n_bytes


def excerpt_shares(sizes: Sequence[tuple[int, int]]) -> list[float]:
    """The share of each source that is in the excerpt, from its numbers of rows and of bytes.

    Columns are settled and files compared on that excerpt, which has all of a small file.
    """
    shares = []
    for n_rows, n_bytes in sizes:
        affordable = n_rows * EXCERPT_BYTES / len(sizes) / max(n_bytes, 1)
        shares.append(float(np.clip(affordable, *EXCERPT_ROWS)) / max(n_rows, 1))
    return shares


def dealt(
    plan: Plan, shard: Shard, rows_before: int, n_partitions: int, excerpt_share: float
) -> list[Shard]:
    """Divide a block into a shard for each partition. All spellings of an id go to the same one.

    A last shard repeats that share of the cases, for the excerpt.
    """
    source = plan.sources[shard.place]
    table = shard.table
    numbers = shard.numbers + rows_before

    def partitions_of(hashes: np.ndarray) -> np.ndarray:
        return (hashes % np.uint64(n_partitions)).astype(np.uint16)

    hashes = _hashes(_parsed(plan, source, table), numbers)
    partition_of_row = partitions_of(hashes)
    in_excerpt = np.flatnonzero(mixed(hashes) / 2.0**64 < excerpt_share)
    damaged = _damaged_rows(table)
    partition_of_damaged = partitions_of(_hashes(_parsed(plan, source, damaged), damaged.lines))

    order = np.argsort(partition_of_row, kind="stable")
    ends = np.bincount(partition_of_row, minlength=n_partitions).cumsum()
    arrays = [chained([array]).combine_chunks() for array in table.arrays]
    shards = []
    for partition, rows in enumerate([*np.split(order, ends[:-1]), in_excerpt]):
        damaged_lines = damaged.lines[partition_of_damaged == partition].tolist()
        part = replace(
            table,
            arrays=[array.take(rows) for array in arrays],
            lines=table.lines[rows],
            damaged={line: table.damaged[line] for line in damaged_lines},
        )
        shards.append(Shard(shard.place, part, numbers[rows]))
    return shards


def _damaged_rows(table: Table) -> Table:
    """The table's damaged rows as a table, each padded or cut to the width of the header."""
    width = len(table.header)
    rows = [(fields + [""] * width)[:width] for fields in table.damaged.values()]
    return replace(table, arrays=columns_of(rows, width), lines=np.array([*table.damaged], int))


def _joined(tables: list[Table]) -> Table:
    """Join the shards of one source.

    A block with damage has kept columns that the others lack, and one of JSON may lack fields.
    """
    widest = max(tables, key=lambda table: len(table.header))
    if len(tables) == 1:
        return widest
    names = dict.fromkeys(name for table in tables for name in table.header)
    header = [*widest.header, *(name for name in names if name not in widest.header)]

    def column(table: Table, at: int) -> pa.Array:
        if table.header == header:
            return table.arrays[at]
        by_name = dict(zip(table.header, table.arrays, strict=True))
        return by_name.get(header[at], pa.nulls(len(table)))

    return replace(
        widest,
        header=header,
        arrays=[end_to_end([column(table, at) for table in tables]) for at in range(len(header))],
        lines=np.concatenate([table.lines for table in tables]),
        damaged={line: row for table in tables for line, row in table.damaged.items()},
        n_blank_inside=sum(table.n_blank_inside for table in tables),
    )


def _parsed(plan: Plan, source: SpecFile, table: Table) -> ParsedTable:
    return ParsedTable(plan.spec, source.layout, source.settings, table, source=Source.FILE)


def _hashes(table: ParsedTable, numbers: np.ndarray) -> np.ndarray:
    """Hash each row's id. Rows without one go by their cells, so that a copy meets its original."""
    if table.layout.case:
        ids = [without_zeros(composed(table.cells(column).text)) for column in table.layout.case]
        return row_hashes([pd.array(pc.utf8_lower(texts), "str") for texts in ids], len(table))
    cells = [_hashable(table.raw(column)) for column in table.layout.required]
    hashes = row_hashes(cells, len(table))
    # Many alike rows would fill one partition, and pass there for copies.
    many_are_alike = len(pd.unique(hashes)) < 0.9 * len(hashes)
    return mixed(numbers.astype(np.uint64)) if many_are_alike else hashes


def _hashable(cells: Cells) -> Array:
    if pa.types.is_floating(cells.array.type):
        return cells.array.to_numpy(zero_copy_only=False)
    return pd.array(cells.text, "str")


def unsupported(spec: Spec, graded: bool) -> list[str]:
    """Name what the spec has that cannot be read by partition."""
    found = []
    if spec.history:
        found.append("`history`")
    if graded and spec.worksheets:
        found.append("`worksheets`")
    if graded and answers_file(spec).exists():
        found.append(f"the answers in {answers_file(spec).name}")
    return found
