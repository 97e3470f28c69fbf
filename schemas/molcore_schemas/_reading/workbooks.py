"""Excel workbooks, as people make them: merged cells, two header rows and formulas."""

from __future__ import annotations

import re
import warnings
import zipfile
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from molcore.errors import listed
from molcore.internal import cell_text
from molcore_schemas._problems import failure
from molcore_schemas._reading.options import ReadOptions
from molcore_schemas._reading.table import HEADER_WITHIN, Table, Wanted, columns_of
from molcore_schemas._reading.typed import not_readable

_ESCAPE = re.compile(r"_x(00[01][0-9A-F])_")


@dataclass
class _Sheet:
    """`merges` are (first row, last row, first column, last column), counted from 0, and
    `uncalculated` the (row, column) of each formula that has no value."""

    rows: list[list[str]]
    merges: list[tuple[int, int, int, int]]
    visible: bool
    uncalculated: list[tuple[int, int]] = field(default_factory=list)


def read_workbook(path: Path, wanted: Wanted, options: ReadOptions) -> Table:
    """The sheet that holds the columns. If none are wanted, the one with the widest header.

    A hidden sheet is often an old copy, so it is read only if `read.sheet` names it.
    """
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions that we ignore
            sheets, epoch = _sheets(path, options.decimal_mark or ".")
    except OSError:
        raise
    except Exception as error:  # a damaged workbook fails anywhere in zipfile or the XML parser
        raise not_readable(path.name, "xlsx", error) from None
    if not sheets:
        remedy = 'Save it as "Excel Workbook", and not as "Strict Open XML Spreadsheet".'
        raise failure("unreadable-file", path.name, "no sheet can be found in it", remedy)
    if options.sheet is not None and options.sheet not in sheets:
        remedy = f"Set read.sheet to one of {listed(sheets, 20)}."
        raise failure("ambiguous-sheet", path.name, f"it has no sheet {options.sheet!r}", remedy)
    names = [options.sheet] if options.sheet else [n for n in sheets if sheets[n].visible]
    found = {name: _header(sheets[name], wanted) for name in names or sheets}
    name = max(found, key=lambda candidate: found[candidate][0])
    score, at, header = found[name]
    rivals = [other for other in found if found[other][0] == score]
    hidden = [other for other in sheets if not sheets[other].visible]
    hint = f" A hidden sheet, such as {listed(hidden, 1)}, needs read.sheet." * bool(hidden)
    wanted.check(path.name, header, at + 1, hint)
    if wanted.all and len(rivals) > 1:
        fault = f"the sheets {listed(rivals)} all hold the columns"
        raise failure("ambiguous-sheet", path.name, fault, "Set read.sheet to the right one.")
    body, uncalculated = sheets[name].rows[at + 1 :], dict[int, list[int]]()
    for row, column in sheets[name].uncalculated:
        uncalculated.setdefault(column, []).append(row + 1)
    return Table(
        path.name,
        header,
        columns_of(body, len(header)),
        np.arange(len(body)) + at + 2,
        wanted,
        header_line=at + 1,
        unit="row",
        epoch=epoch,
        uncalculated=uncalculated,
    )


def _header(sheet: _Sheet, wanted: Wanted) -> tuple[float, int, list[str]]:
    """How well the best header fits, the last row that it takes, and its names."""
    head = sheet.rows[:HEADER_WITHIN]
    if not wanted.all:
        # A header has most of its cells filled, where a title has one or two.
        filled = [sum(map(bool, row)) for row in head]
        at = next(i for i, n in enumerate(filled) if n >= 0.7 * max(filled))
        at += at < len(head) - 1 and any(top == at for top, *_ in sheet.merges)  # two rows
        header = _joined(head[at - 1], head[at], wanted) if at else head[0]
        return len(set(header) - {""}), at, header
    options = [(wanted.fit(row), at, row) for at, row in enumerate(head)]
    best = max(options, key=lambda option: option[0])
    for at in range(1, len(head)):
        # A header cell that is merged downwards shows that this row is not yet data.
        tall = any(
            top < at == bottom and wanted.key(head[at][left]) in wanted.keys
            for top, bottom, left, _ in sheet.merges
        )
        header = _joined(head[at - 1], head[at], wanted, tall)
        score = wanted.fit(header)
        if score > best[0] or (score == best[0] and tall and at == best[1] + 1):
            best = score, at, header
    return best


def _joined(above: list[str], below: list[str], wanted: Wanted, tall: bool = False) -> list[str]:
    """One name for each column from two rows: the lower, the upper, or both, as is wanted.

    Unless the header is known to be `tall`, the upper row may be a title, and never wins alone.
    """
    repeats, header, group = Counter(below), [], ""
    for own, name in zip(above, below, strict=True):
        group = own or group
        both = f"{group} {name}".strip() if name and name != group else own
        options = [both, name, own if tall and above.count(own) == 1 else ""]
        usual = name if name and repeats[name] == 1 else both
        header.append(next((o for o in options if o and wanted.key(o) in wanted.keys), usual))
    return header


def _sheets(path: Path, decimal: str) -> tuple[dict[str, _Sheet], datetime]:
    """Every sheet, and the day from which the workbook counts dates."""
    with zipfile.ZipFile(path) as archive:
        parts = [archive.read(name) for name in archive.namelist() if name.endswith(".xml")]
    merged, formulas, stale = (
        any(re.search(pattern, part) for part in parts)
        for pattern in (rb"mergeCell ", rb"<(\w+:)?f[ >]", rb'fullCalcOnLoad="(1|true)"')
    )
    # The quick, read-only mode knows nothing of merged cells.
    values, layouts, epoch = _load(path, read_only=not merged, data_only=True)
    written = _load(path, read_only=True, data_only=False)[0] if formulas else {}
    sheets = {}
    for name, cells in values.items():
        width = max(map(len, cells), default=0)
        rows = [[_text(c.value, decimal) for c in r] + [""] * (width - len(r)) for r in cells]
        sheet = sheets[name] = _Sheet(rows or [[]], *layouts[name])
        sheet.uncalculated = _uncalculated(cells, written.get(name, []), stale)
        for row, column in sheet.uncalculated:
            formula = written[name][row][column].value
            rows[row][column] = str(getattr(formula, "text", formula))
        _fill_merged(sheet)
    return sheets, epoch


def _text(value: Any, decimal: str) -> str:
    """A workbook writes control characters as _x000D_, and openpyxl leaves them so."""
    if isinstance(value, timedelta):  # written with its days, so that it is no time of day
        value = pd.Timedelta(value)
    return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), cell_text(value, decimal))


def _load(path: Path, **mode: bool) -> tuple[dict[str, Any], dict[str, Any], datetime]:
    """Each sheet's cells; its merged areas, and whether it is visible; and the epoch."""
    import openpyxl

    cells, layouts = {}, {}
    with path.open("rb") as stream:
        book = openpyxl.load_workbook(stream, **mode)
        for sheet in book.worksheets:
            if book.read_only:
                sheet.reset_dimensions()  # some programs store a wrong size
            cells[sheet.title] = list(sheet.rows)
            merges = [
                (area.min_row - 1, area.max_row - 1, area.min_col - 1, area.max_col - 1)
                for area in ([] if book.read_only else sheet.merged_cells.ranges)
            ]
            layouts[sheet.title] = merges, sheet.sheet_state == "visible"
    return cells, layouts, book.epoch


def _uncalculated(values: list[Any], written: list[Any], stale: bool) -> list[tuple[int, int]]:
    """Formulas with no saved value. A `stale` workbook asks to be calculated when it is opened:
    where all of a column's formulas then hold 0, a library put it there in place of a value."""
    formulas = {
        (r, c): values[r][c]
        for r, row in enumerate(written)
        for c, cell in enumerate(row)
        if cell.data_type == "f"
    }
    calculated = {c for (_, c), cell in formulas.items() if cell.value not in (None, 0)}
    return [
        (r, c)
        for (r, c), cell in formulas.items()
        if (cell.value is None and cell.data_type == "n")
        or (stale and cell.value is not None and c not in calculated)
    ]


def _fill_merged(sheet: _Sheet) -> None:
    """Each cell of a merged area gets its value, but for a title or note across a whole row."""
    for top, bottom, left, right in sheet.merges:
        row = sheet.rows[top]
        value, alone = row[left], sum(map(bool, row)) == 1
        for covered in sheet.rows[top : bottom + 1] if left == right or not alone else ():
            covered[left : right + 1] = [value] * (right + 1 - left)
