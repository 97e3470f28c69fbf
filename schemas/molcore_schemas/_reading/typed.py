"""Parquet files, Excel workbooks and data frames. Their values are written out as text, so that
one parser and one set of checks serve every source. Numbers get the decimal mark that the parser
will expect."""

from __future__ import annotations

import datetime
import warnings
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from molcore.internal import listed
from molcore_schemas._problems import DataError, Problem
from molcore_schemas._reading.table import (
    HEADER_WITHIN,
    TextTable,
    check_header,
    columns_of,
    holds,
)
from molcore_schemas._spec.model import ReadOptions


def read_frame(
    name: str, frame: pd.DataFrame, columns: Sequence[str], options: ReadOptions, first: int = 0
) -> TextTable:
    if any(level is not None and level not in frame.columns for level in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    header = [str(column) for column in frame.columns]
    check_header(name, header, None, columns)
    cells = [_column_text(frame.iloc[:, i], options._decimal or ".") for i in range(len(header))]
    lines, separator = np.arange(len(frame)) + first, frame.attrs.get("separator")
    return TextTable(name, header, cells, lines, unit="row", separator=separator)


def read_parquet(path: Path, columns: Sequence[str], options: ReadOptions) -> TextTable:
    try:
        frame = pd.read_parquet(path, dtype_backend="pyarrow")
    except (pa.ArrowException, ValueError) as error:
        raise _unreadable(path, "Parquet", error) from None
    return read_frame(path.name, frame, columns, options, first=1)


def read_workbook(path: Path, columns: Sequence[str], options: ReadOptions) -> TextTable:
    """With no `columns`, the header is the first of the fullest rows."""
    sheets, sheet = _sheets(path, options._decimal or "."), options.sheet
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


def _sheets(path: Path, decimal: str) -> dict[str, list[list[str]]]:
    """A formula that was never calculated stays a formula, so that it is not taken as empty."""
    from openpyxl.cell.read_only import EmptyCell

    sheets, unsure = {}, []
    try:
        for name, rows in _cells(path, data_only=True):
            sheets[name] = [[cell_text(cell.value, decimal) for cell in row] for row in rows]
            unsure += [
                (name, r, c)
                for r, row in enumerate(rows)
                for c, cell in enumerate(row)
                if cell.value is None and cell.data_type == "n" and not isinstance(cell, EmptyCell)
            ]
        formulas = dict(_cells(path, data_only=False)) if unsure else {}
        for name, r, c in unsure:
            sheets[name][r][c] = cell_text(formulas[name][r][c].value, decimal)
    except OSError:
        raise
    except Exception as error:  # a damaged workbook fails anywhere in zipfile or the XML parser
        raise _unreadable(path, "xlsx", error) from None
    return sheets


def _cells(path: Path, *, data_only: bool) -> list[tuple[str, list[Any]]]:
    import openpyxl

    with warnings.catch_warnings(action="ignore"), path.open("rb") as stream:
        book = openpyxl.load_workbook(stream, read_only=True, data_only=data_only)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs store a wrong size
        return [(sheet.title, list(sheet.rows)) for sheet in book.worksheets]


def _unreadable(path: Path, kind: str, error: Exception) -> DataError:
    fault = f"it is not a readable {kind} file ({str(error)[:100]})"
    return DataError([Problem(path.name, fault, "Export it again, or give it its true ending.")])


def cell_text(value: Any, decimal: str) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, float | np.floating | Decimal):
        whole = abs(float(value)) < 2**53 and value == int(value)
        return str(int(value)) if whole else str(value).replace(".", decimal)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value).encode(errors="replace").decode()


def _column_text(column: pd.Series, decimal: str) -> Any:
    is_text = column.dtype != object and pd.api.types.is_string_dtype(column)
    if is_text or column.dtype.kind in "iuf":
        with suppress(pa.ArrowException):  # Arrow lacks some types, such as sparse ones
            return pc.fill_null(_quickly_as_text(pa.array(column, from_pandas=True), decimal), "")
    try:
        return pa.array([cell_text(value, decimal) for value in column.tolist()], pa.string())
    except (OverflowError, ValueError):  # a date that Python cannot hold
        return pc.fill_null(pc.cast(pa.array(column), pa.string()), "")


def _quickly_as_text(values: Any, decimal: str) -> Any:
    if not pa.types.is_floating(values.type):
        return pc.cast(values, pa.string())
    values = pc.if_else(pc.is_nan(values), None, values)
    whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**53))
    if pc.all(whole).as_py():
        values = pc.cast(values, pa.int64())
    return pc.replace_substring(pc.cast(values, pa.string()), ".", decimal)
