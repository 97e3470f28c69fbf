"""Data frames, Parquet files and folders of them. Their columns keep their types."""

from __future__ import annotations

from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from molcore.errors import listed
from molcore_schemas._paths import expand
from molcore_schemas._problems import DataError, failure
from molcore_schemas._reading.cells import chained
from molcore_schemas._reading.headers import Wanted, named
from molcore_schemas._reading.options import ReadOptions
from molcore_schemas._reading.table import Table
from molcore_schemas._reading.values import column_of_series, plain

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
        column_of_series(column, options._decimal or ".") if key in wanted.keys else None
        for key, (_, column) in zip(map(wanted.key, named(header)), frame.items(), strict=True)
    ]
    lines, separator = np.arange(len(frame)), frame.attrs.get("separator")
    return Table(name, header, arrays, lines, wanted, unit="row", separator=separator)


def read_parquet(path: Path, wanted: Wanted, options: ReadOptions) -> Table:
    """A file, or all the parts in a folder as one table."""
    _refuse_versioned(path)
    parts = _parts(path) if path.is_dir() else {path.name: _read(path, path.name)}
    (first, header), *_ = ((name, part.column_names) for name, part in parts.items())
    for name, part in parts.items():
        wanted.check(name, part.column_names, None)
        if odd := sorted(set(header) ^ set(part.column_names)):
            fault = f"it and {first} differ in the columns {listed(odd)}"
            remedy = 'List the parts with a glob, such as "folder/*.parquet", to read each alone.'
            raise failure("missing-column", name, fault, remedy)
    tables = [t if t.column_names == header else t.select(header) for t in parts.values()]
    arrays = [
        chained([plain(table.column(i)) for table in tables], options._decimal or ".")
        for i in range(len(header))
    ]
    return Table(
        path.name, header, arrays, np.arange(sum(map(len, tables))) + 1, wanted, unit="row"
    )


def _refuse_versioned(path: Path) -> None:
    """The table's root is the path itself, or the folder above its file and its partitions."""
    above = (folder for folder in path.absolute().parents if "=" not in folder.name)
    for root in [path, next(above)] if path.is_dir() else [next(above)]:
        for sign, kind in _TABLE_FORMATS.items():
            if any(root.glob(sign)):
                fault = f"it belongs to a {kind} table, whose folder also holds replaced rows"
                remedy = "Export the table's current version to Parquet, or read it with a query."
                raise failure("unreadable-file", path.name, fault, remedy)


def _parts(folder: Path) -> dict[str, pa.Table]:
    """A subfolder such as year=2020 adds a column.

    Arrow's own reader would take the first part's columns for all, and turn the partition 007
    into 7, so the parts are read one by one.
    """
    parts = {}
    for path in map(Path, expand(str(folder / "**" / "*"))):
        steps = path.relative_to(folder).parts
        if path.is_dir() or any(step.startswith(("_", ".")) and "=" not in step for step in steps):
            continue
        part = _read(path, name := "/".join([folder.name, *steps]))
        for key, _, value in (unquote(step).partition("=") for step in steps[:-1] if "=" in step):
            if key not in part.column_names:
                text = value.replace(_NO_PARTITION, "")
                part = part.append_column(key, pa.repeat(text, len(part)))
        parts[name] = part
    if not parts:
        remedy = 'For text files or workbooks in a folder, give a glob such as "exports/*.csv".'
        raise failure("unreadable-file", folder.name, "the folder holds no Parquet file", remedy)
    return parts


def _read(path: Path, name: str) -> pa.Table:
    try:
        with path.open("rb") as stream:
            table = pq.ParquetFile(stream).read()
        # pandas stores an index that counts evenly as a description, and not as a column.
        for index in (table.schema.pandas_metadata or {}).get("index_columns", []):
            if isinstance(index, dict) and index["name"] not in (None, *table.column_names):
                numbers = np.arange(index["start"], index["stop"], index["step"])
                table = table.append_column(str(index["name"]), pa.array(numbers))
    except (pa.ArrowException, ValueError, TypeError) as error:
        raise not_readable(name, "Parquet", error) from None
    return table


def not_readable(file: str, kind: str, error: Exception) -> DataError:
    fault = f"it is not a readable {kind} file ({str(error)[:100]})"
    return failure("unreadable-file", file, fault, "Export it again, or give it its true ending.")
