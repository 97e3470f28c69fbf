"""Parquet files, and folders of them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from molcore.errors import listed
from molcore_schemas._paths import expand, holds, is_folder, is_on_the_web, location
from molcore_schemas._problems import failure
from molcore_schemas._reading.nesting import end_to_end, flattened, with_listed_fields
from molcore_schemas._reading.options import ReadOptions
from molcore_schemas._reading.table import Block, Table, not_readable
from molcore_schemas._reading.wanted import Wanted, named

_OTHER_FORMATS = (".csv", ".json", ".jsonl", ".yaml", ".yml", ".xlsx")
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# These formats leave replaced parts on the disk, and only their logs say which are current.
_TABLE_FORMATS = {"_delta_log": "Delta", "metadata/*.metadata.json": "Iceberg", ".hoodie": "Hudi"}


def read_parquet(
    path: Path, wanted: Wanted, options: ReadOptions, block: Block | None = None
) -> Table:
    """Read a file, or all the parts in a folder as one table, or one block of either."""
    if block:
        # The text of a signed address lacks its query, which `path` has.
        part = path if block.part == str(path) else location(block.part)
        tables = [_read_part(path, part, block)]
        header = list(block.columns)
    else:
        by_name = {_name(path, part): _read_part(path, part) for part in _parts(path)}
        tables = list(by_name.values())
        header = _shared_header(by_name, wanted)
    tables = [table if table.column_names == header else table.select(header) for table in tables]
    decimal = options.decimal_mark or "."
    arrays = [
        end_to_end([table.column(at) for table in tables], decimal) for at in range(len(header))
    ]
    lines = np.arange(sum(map(len, tables))) + 1
    return with_listed_fields(Table(path.name, header, arrays, lines, wanted, unit="row"))


def parquet_blocks(path: Path, wanted: Wanted, size: int) -> list[Block]:
    """Divide it into runs of row groups, of which the wanted columns and the first are read."""
    parts = _parts(path)
    no_rows = Block(span=range(0), shift=0)
    header = _shared_header(
        {_name(path, part): _read_part(path, part, no_rows) for part in parts}, wanted
    )
    if len(set(header)) < len(header) or header != named(header):  # names do not pick the columns
        return []
    columns = [name for at, name in enumerate(header) if at == 0 or wanted.reaches(name)]
    blocks = []
    n_rows_before = 0
    for part in parts:
        groups = _row_groups(part, columns)
        for span in _runs_of_size(groups, size):
            blocks.append(Block(span, n_rows_before, part=str(part), columns=columns))
            n_rows_before += sum(groups[at].n_rows for at in span)
    return blocks


def parquet_bytes(path: Path) -> int:
    """About how many bytes the table takes once it is read."""
    return sum(group.n_bytes for part in _parts(path) for group in _row_groups(part))


class _RowGroup(NamedTuple):
    n_rows: int
    n_bytes: int


def _row_groups(file: Path, columns: Collection[str] | None = None) -> list[_RowGroup]:
    """The size of each of a file's row groups, once these columns of it are read."""
    with file.open("rb") as stream:
        metadata = pq.read_metadata(stream)
    found = []
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        n_bytes = 0
        for chunk in map(group.column, range(group.num_columns)):
            if not columns or chunk.path_in_schema.partition(".list")[0] in columns:
                n_bytes += max(chunk.total_uncompressed_size, 8 * group.num_rows)
        found.append(_RowGroup(group.num_rows, n_bytes))
    return found


def _runs_of_size(groups: list[_RowGroup], size: int) -> list[range]:
    """Cut row groups into runs of at least `size` bytes, and a last one. There is always one."""
    runs = []
    start = 0
    n_bytes = 0
    for end, group in enumerate(groups[:-1], 1):
        n_bytes += group.n_bytes
        if n_bytes >= size:
            runs.append(range(start, end))
            start = end
            n_bytes = 0
    return [*runs, range(start, len(groups))]


def _shared_header(parts: dict[str, pa.Table], wanted: Wanted) -> list[str]:
    """The first part's columns, if all parts have the same."""
    first = next(iter(parts))
    header = parts[first].column_names
    for name, part in parts.items():
        wanted.without_fields_of(header).check(name, part.column_names, line=None)
        differing = sorted(set(header) ^ set(part.column_names))
        if differing:
            fault = f"it and {first} differ in the columns {listed(differing)}"
            remedy = 'List the parts with a glob, such as "folder/*.parquet", to read each alone.'
            raise failure("missing-column", name, fault, remedy)
    return header


def _refuse_versioned(path: Path) -> None:
    """Refuse a table whose folder also holds replaced rows.

    The table's root is the path itself, or the folder above its file and its partitions.
    """
    roots = [path] if is_folder(path) else []
    if not is_on_the_web(path):
        roots += [folder for folder in path.absolute().parents if "=" not in folder.name][:1]
    for root in roots:
        for sign, kind in _TABLE_FORMATS.items():
            if holds(root, sign):
                fault = f"it belongs to a {kind} table, whose folder also holds replaced rows"
                remedy = "Export the table's current version to Parquet, or read it with a query."
                raise failure("unreadable-file", path.name, fault, remedy)


def _parts(path: Path) -> list[Path]:
    """The file itself, or the files in the folder."""
    _refuse_versioned(path)
    if not is_folder(path):
        return [path]
    parts = [
        part
        for part in map(location, expand(str(path / "**" / "*")))
        if not part.is_dir() and not any(map(_is_hidden, _steps(path, part)))
    ]
    if not parts or parts[0].suffix.lower() in _OTHER_FORMATS:
        remedy = 'For text files or workbooks in a folder, give a glob such as "exports/*.csv".'
        raise failure("unreadable-file", path.name, "the folder holds no Parquet file", remedy)
    return parts


def _is_hidden(name: str) -> bool:
    """Whether it is a writer's own, such as _SUCCESS, and no partition, such as _year=2020."""
    return name.startswith(("_", ".")) and "=" not in name


def _steps(path: Path, part: Path) -> list[str]:
    """The names on the way from a folder down to one of its parts."""
    depth = len([step for step in path.parts if step])
    return [step for step in part.parts[depth:] if step]


def _name(path: Path, part: Path) -> str:
    return "/".join([path.name, *_steps(path, part)])


def _read_part(path: Path, part: Path, block: Block | None = None) -> pa.Table:
    """Read one of the `_parts` of `path`. A subfolder such as year=2020 adds a column.

    Arrow's own reader would take the first part's columns for all, and turn the partition 007
    into 7, so the parts are read one by one.
    """
    try:
        with part.open("rb") as stream:
            file = pq.ParquetFile(stream, coerce_int96_timestamp_unit="us")  # Spark's far dates
            table = (
                file.read_row_groups(block.span, block.columns or None) if block else file.read()
            )
        table = flattened(_with_range_index(table, file, block))
    except (pa.ArrowException, ValueError, TypeError) as error:
        raise not_readable(_name(path, part), "Parquet", error) from None
    for column, value in _partition_values(_steps(path, part)[:-1]).items():
        if column not in table.column_names:
            table = table.append_column(column, pa.repeat(value, len(table)))
    return table


def partition_of(path: Path) -> dict[str, str]:
    """The columns and values that a path's last folders name, as in year=2020/kind=x/1.csv."""
    steps = [step for step in path.parts if step]
    folders = steps if "=" in path.name and is_folder(path) else steps[:-1]
    return _partition_values(list(takewhile(lambda name: "=" in name, folders[::-1]))[::-1])


def _partition_values(folders: Sequence[str]) -> dict[str, str]:
    pairs = (unquote(folder).partition("=") for folder in folders if "=" in folder)
    return {column: value.replace(_NO_PARTITION, "") for column, _, value in pairs}


def _with_range_index(table: pa.Table, file: pq.ParquetFile, block: Block | None) -> pa.Table:
    """Add a named index that counts evenly. pandas stores a description of it, and no column."""
    for index in (file.schema_arrow.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"] not in (None, *table.column_names):
            numbers = np.arange(index["start"], index["stop"], index["step"])
            if block:
                first = sum(file.metadata.row_group(at).num_rows for at in range(block.span.start))
                numbers = numbers[first : first + len(table)]
            table = table.append_column(str(index["name"]), pa.array(numbers))
    return table
