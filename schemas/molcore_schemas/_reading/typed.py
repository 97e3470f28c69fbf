"""Parquet files, Excel workbooks and data frames. Their values are written out as text, so that
one parser and one set of checks serve every source."""

from __future__ import annotations

import datetime
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from molcore._errors import listed
from molcore_schemas._problems import DataError, Problem
from molcore_schemas._reading.table import (
    HEADER_WITHIN,
    TextTable,
    check_header,
    columns_of,
    holds,
)


def read_frame(name: str, frame: pd.DataFrame, columns: Sequence[str], first: int = 0) -> TextTable:
    if any(level is not None and level not in frame.columns for level in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    header = [str(column) for column in frame.columns]
    check_header(name, header, None, columns)
    cells = [_column_text(frame.iloc[:, i]) for i in range(len(header))]
    return TextTable(name, header, cells, np.arange(len(frame)) + first, unit="row")


def read_parquet(path: Path, columns: Sequence[str]) -> TextTable:
    try:
        frame = pd.read_parquet(path, dtype_backend="pyarrow")
    except (pa.ArrowException, ValueError) as error:
        raise _unreadable(path, "Parquet", error) from None
    return read_frame(path.name, frame, columns, first=1)


def read_workbook(path: Path, columns: Sequence[str], sheet: str | None) -> TextTable:
    """With no `columns`, the header is the first of the fullest rows."""
    sheets = _sheets(path)
    if sheet is not None and sheet not in sheets:
        remedy = f"Set read.sheet to one of {listed(sheets, 20)}."
        raise DataError([Problem(path.name, f"it has no sheet {sheet!r}", remedy)])
    found = {}
    for name in sheets if sheet is None else [sheet]:
        head = sheets[name][:HEADER_WITHIN] or [[]]
        scores = [holds(row, columns) if columns else sum(map(bool, row)) for row in head]
        found[name] = max(scores), int(np.argmax(scores))
    name = max(found, key=lambda candidate: found[candidate][0])
    complete = [other for other, (score, _) in found.items() if columns and score == len(columns)]
    if len(complete) > 1:
        fault = f"the sheets {listed(complete)} all hold the columns"
        raise DataError([Problem(path.name, fault, "Set read.sheet to the one that is meant.")])
    at, rows = found[name][1], sheets[name] or [[]]
    width = max(map(len, rows))
    header, *body = (row + [""] * (width - len(row)) for row in rows[at:])
    check_header(path.name, header, at + 1, columns)
    lines = np.arange(len(body)) + at + 2
    return TextTable(path.name, header, columns_of(body, width), lines, at + 1, unit="row")


def _sheets(path: Path) -> dict[str, list[list[str]]]:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as stream:
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # some programs store a wrong size
            return {
                s.title: [[cell_text(v) for v in row] for row in s.values] for s in book.worksheets
            }
    except OSError:
        raise
    except Exception as error:  # a damaged workbook fails anywhere in zipfile or the XML parser
        raise _unreadable(path, "xlsx", error) from None


def _unreadable(path: Path, kind: str, error: Exception) -> DataError:
    fault = f"it is not a readable {kind} file ({str(error)[:100]})"
    return DataError([Problem(path.name, fault, "Export it again, or give it its true ending.")])


def cell_text(value: Any) -> str:
    if (
        value is None
        or value is pd.NA
        or value is pd.NaT
        or (np.isscalar(value) and value != value)
    ):
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value).encode(errors="replace").decode()


def _column_text(column: pd.Series) -> Any:
    if column.dtype.kind in "iuf" or (
        column.dtype != object and pd.api.types.is_string_dtype(column)
    ):
        values = pa.array(column, from_pandas=True)
        if pa.types.is_floating(values.type):
            values = pc.if_else(pc.is_nan(values), None, values)
            whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**53))
            if pc.all(whole).as_py():
                values = pc.cast(values, pa.int64())
        return pc.fill_null(pc.cast(values, pa.string()), "")
    return pa.array([cell_text(value) for value in column.tolist()], pa.string())
