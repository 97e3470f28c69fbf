"""Excel workbooks, as people make them: merged cells, two header rows and formulas."""

from __future__ import annotations

import re
import warnings
import zipfile
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from molcore.errors import listed
from molcore.internal import cell_text
from molcore_schemas._problems import failure
from molcore_schemas._reading.options import ReadOptions
from molcore_schemas._reading.table import HEADER_WITHIN, Table, columns_of, not_readable
from molcore_schemas._reading.wanted import Wanted

if TYPE_CHECKING:
    from openpyxl.cell import Cell

_ESCAPE = re.compile(r"_x(00[01][0-9A-F])_")
_MOSTLY_FILLED = 0.7
"""A header has at least this share of the fullest row's cells, where a title has one or two."""


class _Area(NamedTuple):
    """Merged cells. Rows and columns are counted from 0, and the last ones are included."""

    top: int
    bottom: int
    left: int
    right: int


class _Loaded(NamedTuple):
    """A sheet as openpyxl gives it."""

    cells: list[tuple[Cell, ...]]
    merges: list[_Area]
    visible: bool


@dataclass
class _Sheet:
    """A sheet's texts. `uncalculated` has the row and column of each formula with no value."""

    rows: list[list[str]]
    merges: list[_Area]
    visible: bool
    uncalculated: list[tuple[int, int]]


class _Header(NamedTuple):
    """Names for a sheet's columns, how well they fit, and the last row that they take."""

    fit: float
    last_row: int
    names: list[str]


def read_workbook(path: Path, wanted: Wanted, options: ReadOptions) -> Table:
    """Read the sheet that holds the columns. If none are wanted, the one with the widest header."""
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions that we ignore
            sheets, epoch = _sheets(path, options.decimal_mark or ".")
    except OSError:
        raise
    except Exception as error:  # a damaged workbook fails anywhere in zipfile or the XML parser
        raise not_readable(path.name, "xlsx", error) from None
    sheet, header = _choose_sheet(path.name, sheets, wanted, options.sheet)
    body = sheet.rows[header.last_row + 1 :]
    header_line = header.last_row + 1
    uncalculated: dict[int, list[int]] = {}
    for row, column in sheet.uncalculated:
        uncalculated.setdefault(column, []).append(row + 1)
    return Table(
        path.name,
        header.names,
        columns_of(body, len(header.names)),
        lines=header_line + 1 + np.arange(len(body)),
        wanted=wanted,
        header_line=header_line,
        unit="row",
        epoch=epoch,
        uncalculated=uncalculated,
        sheets=[name for name, each in sheets.items() if each.visible],
        title=next(filter(any, sheet.rows[: header.last_row][::-1]), []),
        is_whole=False,
    )


def _choose_sheet(
    file: str, sheets: dict[str, _Sheet], wanted: Wanted, named: str | None
) -> tuple[_Sheet, _Header]:
    """A hidden sheet is often an old copy, so it is chosen only if `read.sheet` has `named` it."""
    if not sheets:
        remedy = 'Save it as "Excel Workbook", and not as "Strict Open XML Spreadsheet".'
        raise failure("unreadable-file", file, "no sheet can be found in it", remedy)
    if named is not None and named not in sheets:
        remedy = f"Set read.sheet to one of {listed(sheets, 20)}."
        raise failure("ambiguous-sheet", file, f"it has no sheet {named!r}", remedy)
    visible = [name for name, sheet in sheets.items() if sheet.visible]
    hidden = [name for name in sheets if name not in visible]
    candidates = [named] if named else visible or hidden
    headers = {name: _find_header(sheets[name], wanted) for name in candidates}
    best = max(headers, key=lambda name: headers[name].fit)
    header = headers[best]
    hint = f" A hidden sheet, such as {listed(hidden, 1)}, needs read.sheet." if hidden else ""
    wanted.check(file, header.names, header.last_row + 1, hint)
    as_good = [name for name in headers if headers[name].fit == header.fit]
    if wanted.all and len(as_good) > 1:
        fault = f"the sheets {listed(as_good)} all hold the columns"
        raise failure("ambiguous-sheet", file, fault, "Set read.sheet to the right one.")
    return sheets[best], header


def _find_header(sheet: _Sheet, wanted: Wanted) -> _Header:
    """Find the row, or the two rows, that hold the most wanted columns."""
    head = sheet.rows[:HEADER_WITHIN]
    if not wanted.all:
        return _header_by_shape(head, sheet.merges)
    single_rows = [_Header(wanted.fit(row), at, row) for at, row in enumerate(head)]
    best = max(single_rows, key=lambda header: header.fit)
    for at in range(1, len(head)):
        # A header cell that is merged downwards shows that this row is not yet data.
        is_tall = any(
            area.top < at == area.bottom and wanted.key(head[at][area.left]) in wanted.keys
            for area in sheet.merges
        )
        names = _joined_names(head[at - 1], head[at], wanted, is_tall)
        fit = wanted.fit(names)
        if fit > best.fit or (fit == best.fit and is_tall and at == best.last_row + 1):
            best = _Header(fit, at, names)
    return best


def _header_by_shape(head: list[list[str]], merges: list[_Area]) -> _Header:
    """Take the first well-filled row for the header, and the next too if it has merged cells."""
    n_filled = [sum(map(bool, row)) for row in head]
    at = next(at for at, count in enumerate(n_filled) if count >= _MOSTLY_FILLED * max(n_filled))
    if at < len(head) - 1 and any(area.top == at for area in merges):
        at += 1
    names = _joined_names(head[at - 1], head[at], Wanted()) if at else head[0]
    return _Header(len(set(names) - {""}), at, names)


def _joined_names(
    above: list[str], below: list[str], wanted: Wanted, is_tall: bool = False
) -> list[str]:
    """Make one name for each column from two rows: the lower, the upper, or both, as is wanted.

    Unless the header is known to be tall, the upper row may be a title, and never wins alone.
    """
    n_below = Counter(below)
    names = []
    group = ""
    for upper, lower in zip(above, below, strict=True):
        group = upper or group
        both = f"{group} {lower}".strip() if lower and lower != group else upper
        options = [both, lower]
        if is_tall and above.count(upper) == 1:
            options.append(upper)
        matching = (name for name in options if name and wanted.key(name) in wanted.keys)
        names.append(next(matching, lower if lower and n_below[lower] == 1 else both))
    return names


def _sheets(path: Path, decimal: str) -> tuple[dict[str, _Sheet], datetime]:
    """Read every sheet, and the day from which the workbook counts dates."""
    with path.open("rb") as stream, zipfile.ZipFile(stream) as archive:
        parts = [archive.read(name) for name in archive.namelist() if name.endswith(".xml")]

    def has(pattern: bytes) -> bool:
        return any(re.search(pattern, part) for part in parts)

    # The quick, read-only mode knows nothing of merged cells.
    values, epoch = _load(path, read_only=not has(rb"mergeCell "), data_only=True)
    as_written: dict[str, _Loaded] = {}
    if has(rb"<(\w+:)?f[ >]"):  # a formula
        as_written, _ = _load(path, read_only=True, data_only=False)
    is_stale = has(rb'fullCalcOnLoad="(1|true)"')

    sheets = {}
    for name, (cells, merges, visible) in values.items():
        width = max(map(len, cells), default=0)
        rows = [
            [_text(cell.value, decimal) for cell in row] + [""] * (width - len(row))
            for row in cells
        ]
        written = as_written[name].cells if name in as_written else []
        uncalculated = _uncalculated(cells, written, is_stale)
        for row, column in uncalculated:
            formula = written[row][column].value
            rows[row][column] = str(getattr(formula, "text", formula))  # an array's is an object
        sheets[name] = _Sheet(rows or [[]], merges, visible, uncalculated)
        _fill_merged(sheets[name])
    return sheets, epoch


def _text(value: object, decimal: str) -> str:
    """A cell as text. A workbook writes control characters as _x000D_, which openpyxl leaves."""
    if isinstance(value, timedelta):  # written with its days, so that it is no time of day
        value = pd.Timedelta(value)
    return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), cell_text(value, decimal))


def _load(path: Path, *, read_only: bool, data_only: bool) -> tuple[dict[str, _Loaded], datetime]:
    import openpyxl

    sheets = {}
    with path.open("rb") as stream:
        book = openpyxl.load_workbook(stream, read_only=read_only, data_only=data_only)
        for sheet in book.worksheets:
            if read_only:
                sheet.reset_dimensions()  # some programs store a wrong size
            merges = [
                _Area(area.min_row - 1, area.max_row - 1, area.min_col - 1, area.max_col - 1)
                for area in ([] if read_only else sheet.merged_cells.ranges)
            ]
            sheets[sheet.title] = _Loaded(list(sheet.rows), merges, sheet.sheet_state == "visible")
    return sheets, book.epoch


def _uncalculated(
    values: list[tuple[Cell, ...]], written: list[tuple[Cell, ...]], is_stale: bool
) -> list[tuple[int, int]]:
    """Find the formulas with no saved value.

    A stale workbook asks to be calculated when it is opened. Where all of a column's formulas
    then hold 0, a library put it there in place of a value.
    """
    results = {
        (row, column): values[row][column]
        for row, cells in enumerate(written)
        for column, cell in enumerate(cells)
        if cell.data_type == "f"
    }
    calculated = {column for (_, column), cell in results.items() if cell.value not in (None, 0)}
    return [
        (row, column)
        for (row, column), cell in results.items()
        if (cell.value is None and cell.data_type == "n")
        or (is_stale and cell.value is not None and column not in calculated)
    ]


def _fill_merged(sheet: _Sheet) -> None:
    """Give each cell of a merged area its value, but for a title or note across a whole row."""
    for top, bottom, left, right in sheet.merges:
        value = sheet.rows[top][left]
        is_title = left < right and sum(map(bool, sheet.rows[top])) == 1
        if not is_title:
            for row in sheet.rows[top : bottom + 1]:
                row[left : right + 1] = [value] * (right + 1 - left)
