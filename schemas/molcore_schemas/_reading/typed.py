"""Data frames, Parquet files and folders of them."""

from __future__ import annotations

from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from molcore.internal import listed
from molcore_schemas._paths import expand
from molcore_schemas._problems import DataError, Problem
from molcore_schemas._reading.arrays import chained
from molcore_schemas._reading.headers import Wanted
from molcore_schemas._reading.table import TextTable
from molcore_schemas._reading.values import column_text
from molcore_schemas._spec.files import ReadOptions

_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read_frame(
    name: str, frame: pd.DataFrame, wanted: Wanted, options: ReadOptions, first: int = 0
) -> TextTable:
    """The frame's rows are numbered from `first`. A named index counts among its columns."""
    if any(level is not None and level not in frame.columns for level in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    header = [str(column) for column in frame.columns]
    wanted.check(name, header, None)
    cells = [column_text(frame.iloc[:, i], options._decimal or ".") for i in range(len(header))]
    lines, separator = np.arange(len(frame)) + first, frame.attrs.get("separator")
    return TextTable(name, header, cells, lines, wanted, unit="row", separator=separator)


def read_parquet(path: Path, wanted: Wanted, options: ReadOptions) -> TextTable:
    return read_frame(path.name, _frame(path), wanted, options, first=1)


def read_parquet_folder(folder: Path, wanted: Wanted, options: ReadOptions) -> TextTable:
    """All the parts as one table. A subfolder such as year=2020 adds a column.

    Arrow's own reader would take the first part's columns for all, and turn the partition 007
    into 7, so the parts are read one by one.
    """
    tables = []
    for path in map(Path, expand(str(folder / "**" / "*"))):
        steps = path.relative_to(folder).parts
        if path.is_dir() or any(step.startswith(("_", ".")) and "=" not in step for step in steps):
            continue
        pairs = (unquote(step).partition("=") for step in steps[:-1] if "=" in step)
        partitions = {key: value.replace(_NO_PARTITION, "") for key, _, value in pairs}
        frame = _frame(path, name := "/".join([folder.name, *steps]))
        frame = frame.assign(**{k: v for k, v in partitions.items() if k not in frame})
        tables.append(read_frame(name, frame, wanted, options))
    if not tables:
        remedy = 'For text files or workbooks in a folder, give a glob such as "exports/*.csv".'
        raise DataError([Problem(folder.name, "the folder holds no Parquet file", remedy)])
    header = tables[0].header
    for table in tables:
        if odd := sorted(set(header) ^ set(table.header)):
            fault = f"it and {tables[0].file} differ in the columns {listed(odd)}"
            remedy = 'List the parts with a glob, such as "folder/*.parquet", to read each alone.'
            raise DataError([Problem(table.file, fault, remedy)])
    cells = [chained(t.cells[t.header.index(name)] for t in tables) for name in header]
    lines = np.arange(sum(map(len, tables))) + 1
    return TextTable(folder.name, header, cells, lines, wanted, unit="row")


def _frame(path: Path, name: str | None = None) -> pd.DataFrame:
    try:
        with path.open("rb") as stream:
            return pq.ParquetFile(stream).read().to_pandas(types_mapper=pd.ArrowDtype)
    except (pa.ArrowException, ValueError, TypeError) as error:
        raise not_readable(name or path.name, "Parquet", error) from None


def not_readable(file: str, kind: str, error: Exception) -> DataError:
    fault = f"it is not a readable {kind} file ({str(error)[:100]})"
    return DataError([Problem(file, fault, "Export it again, or give it its true ending.")])
