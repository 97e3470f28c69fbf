"""Data frames, Parquet files and folders of them. Their columns keep their types."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from molcore import MolError
from molcore.errors import did_you_mean, listed
from molcore.internal import chained, column_of, column_of_series, plain
from molcore_schemas._paths import expand, location
from molcore_schemas._problems import DataError, failure
from molcore_schemas._reading.options import ReadOptions
from molcore_schemas._reading.table import Block, Table, Wanted, named

_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# These formats leave replaced parts on the disk, and only their logs say which are current.
_TABLE_FORMATS = {"_delta_log": "Delta", "metadata/*.metadata.json": "Iceberg", ".hoodie": "Hudi"}


def read_frame(name: str, frame: pd.DataFrame, wanted: Wanted, options: ReadOptions) -> Table:
    """The frame's rows are numbered from 0. A named index counts among its columns."""
    if any(level is not None and level not in frame.columns for level in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    header = [str(column) for column in frame.columns]
    wanted.check(name, header, None)
    arrays = [
        column_of_series(column, options.decimal_mark or ".") if key in wanted.keys else None
        for key, (_, column) in zip(map(wanted.key, named(header)), frame.items(), strict=True)
    ]
    lines, separator = np.arange(len(frame)), frame.attrs.get("separator")
    return Table(name, header, arrays, lines, wanted, unit="row", separator=separator)


def read_parquet(
    path: Path, wanted: Wanted, options: ReadOptions, block: Block | None = None
) -> Table:
    """A file, or all the parts in a folder as one table."""
    if block:
        tables, header = [_read(path, location(block.part), block)], list(block.columns)
    else:
        parts = {_name(path, part): _read(path, part) for part in _parts(path)}
        header = _shared_header({name: part.column_names for name, part in parts.items()}, wanted)
        tables = list(parts.values())
    tables = [t if t.column_names == header else t.select(header) for t in tables]
    arrays = [
        chained([plain(table.column(i)) for table in tables], options.decimal_mark or ".")
        for i in range(len(header))
    ]
    return Table(
        path.name, header, arrays, np.arange(sum(map(len, tables))) + 1, wanted, unit="row"
    )


def parquet_blocks(path: Path, wanted: Wanted, size: int) -> list[Block]:
    """Runs of row groups, of which only the wanted columns and the first one are read."""
    parts = _parts(path)
    empty = {_name(path, part): _read(path, part, Block(range(0), 0)) for part in parts}
    header = _shared_header({name: part.column_names for name, part in empty.items()}, wanted)
    columns = [c for i, c in enumerate(header) if not i or wanted.key(c) in wanted.keys]
    if len(set(header)) < len(header) or header != named(header):  # names do not pick them
        return []
    blocks, shift = [], 0
    for part in parts:
        groups, start, n_bytes, n_rows = _row_groups(part, columns), 0, 0, 0
        for end, (rows, own_bytes) in enumerate(groups or [(0, 0)], 1):
            n_bytes, n_rows = n_bytes + own_bytes, n_rows + rows
            if n_bytes >= size or end >= len(groups):
                span = range(start, min(end, len(groups)))
                blocks.append(Block(span, shift, part=str(part), columns=columns))
                start, shift, n_bytes, n_rows = end, shift + n_rows, 0, 0
    return blocks


def parquet_bytes(path: Path) -> int:
    return sum(n_bytes for part in _parts(path) for _, n_bytes in _row_groups(part))


def _row_groups(file: Path, columns: Collection[str] | None = None) -> list[tuple[int, int]]:
    """The number of rows in each, and about how many bytes these columns take once read."""
    with file.open("rb") as stream:
        described = pq.read_metadata(stream)
    found = []
    for group in map(described.row_group, range(described.num_row_groups)):
        chunks = (group.column(i) for i in range(group.num_columns))
        read = (
            c for c in chunks if not columns or c.path_in_schema.partition(".list")[0] in columns
        )
        sizes = (chunk.total_uncompressed_size for chunk in read)
        found.append((group.num_rows, sum(max(size, 8 * group.num_rows) for size in sizes)))
    return found


def _shared_header(headers: dict[str, list[str]], wanted: Wanted) -> list[str]:
    (first, header), *_ = headers.items()
    for name, own in headers.items():
        wanted.check(name, own, None)
        if odd := sorted(set(header) ^ set(own)):
            fault = f"it and {first} differ in the columns {listed(odd)}"
            remedy = 'List the parts with a glob, such as "folder/*.parquet", to read each alone.'
            raise failure("missing-column", name, fault, remedy)
    return header


def _refuse_versioned(path: Path) -> None:
    """The table's root is the path itself, or the folder above its file and its partitions."""
    above = (folder for folder in path.absolute().parents if "=" not in folder.name)
    for root in [*[path] * path.is_dir(), *itertools.islice(above, 1)]:
        for sign, kind in _TABLE_FORMATS.items():
            if any(root.glob(sign)):
                fault = f"it belongs to a {kind} table, whose folder also holds replaced rows"
                remedy = "Export the table's current version to Parquet, or read it with a query."
                raise failure("unreadable-file", path.name, fault, remedy)


def _parts(path: Path) -> list[Path]:
    """The file itself, or the files in the folder."""
    _refuse_versioned(path)
    if not path.is_dir():
        return [path]
    parts = [
        part
        for part in map(location, expand(str(path / "**" / "*")))
        if not part.is_dir()
        and not any(step.startswith(("_", ".")) and "=" not in step for step in _steps(path, part))
    ]
    if not parts:
        remedy = 'For text files or workbooks in a folder, give a glob such as "exports/*.csv".'
        raise failure("unreadable-file", path.name, "the folder holds no Parquet file", remedy)
    return parts


def _steps(path: Path, part: Path) -> list[str]:
    return [step for step in part.parts[len(list(filter(None, path.parts))) :] if step]


def _name(path: Path, part: Path) -> str:
    return "/".join([path.name, *_steps(path, part)])


def _read(path: Path, part: Path, block: Block | None = None) -> pa.Table:
    """One of the `_parts` of `path`. A subfolder such as year=2020 adds a column.

    Arrow's own reader would take the first part's columns for all, and turn the partition 007
    into 7, so the parts are read one by one.
    """
    try:
        with part.open("rb") as stream:
            file, before = pq.ParquetFile(stream), 0
            table = (
                file.read_row_groups(block.span, block.columns or None) if block else file.read()
            )
        for group in range(block.span.start if block else 0):
            before += file.metadata.row_group(group).num_rows
        # pandas stores an index that counts evenly as a description, and not as a column.
        for index in (file.schema_arrow.pandas_metadata or {}).get("index_columns", []):
            if isinstance(index, dict) and index["name"] not in (None, *table.column_names):
                numbers = np.arange(index["start"], index["stop"], index["step"])
                numbers = numbers[before : before + len(table)] if block else numbers
                table = table.append_column(str(index["name"]), pa.array(numbers))
    except (pa.ArrowException, ValueError, TypeError) as error:
        raise not_readable(_name(path, part), "Parquet", error) from None
    for key, _, value in (unquote(s).partition("=") for s in _steps(path, part)[:-1] if "=" in s):
        if key not in table.column_names:
            table = table.append_column(
                key, pa.repeat(value.replace(_NO_PARTITION, ""), len(table))
            )
    return table


def not_readable(file: str, kind: str, error: Exception) -> DataError:
    fault = f"it is not a readable {kind} file ({str(error)[:100]})"
    return failure("unreadable-file", file, fault, "Export it again, or give it its true ending.")


_PLAIN = {str, int, float, bool, type(None)}


def read_records(
    name: str,
    rows: list[Mapping[Any, Any]],
    wanted: Wanted,
    options: ReadOptions,
    *,
    columns: list[str],
    added: Mapping[str, Any],
    list_columns: Collection[str],
) -> Table:
    """The `columns` that are not `added` as arrays must be in every object: one that was left
    out would pass for no finding. Only the columns of `lists` may hold several values."""
    arrays, decimal = dict(added), options.decimal_mark or "."
    for column in (column for column in columns if column not in added):
        try:
            values = [row[column] for row in rows]
        except KeyError:
            values = [_field(f"{name}[{i}]", row, column, wanted) for i, row in enumerate(rows)]
        for i, value in enumerate([] if set(map(type, values)) <= _PLAIN else values):
            if isinstance(value, list | Mapping) and (
                column not in list_columns or holds_objects(value, list)
            ):
                what = "a list of texts" if column in list_columns else "a single value"
                raise MolError(f"{name}[{i}]: the field {column!r} must be {what}.")
        arrays[column] = column_of(values, decimal)
    return Table(name, [*arrays], [*arrays.values()], np.arange(len(rows)), wanted, unit="row")


def holds_objects(value: Iterable[Any], *others: type) -> bool:
    return isinstance(value, Mapping) or any(isinstance(item, (Mapping, *others)) for item in value)


def _field(place: str, row: Mapping[Any, Any], column: str, wanted: Wanted) -> Any:
    """The column's exact spelling wins over a variant or an alias."""
    found = [column] * (column in row) or [
        f for f in row if wanted.key(str(f)) == wanted.key(column)
    ]
    if not found:
        hint = did_you_mean(column, [f for f in row if wanted.key(str(f)) not in wanted.keys])
        message = f"{place} lacks the field {column!r}. Give null if it is empty.{hint}"
        raise MolError(message, code="missing-column")
    if len(found) > 1:
        raise MolError(f"{place}: the field {column!r} must be a single value.")
    return row[found[0]]
