"""What a table's numeric columns show together: their decimal mark, and rows of units or totals."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pyarrow.compute as pc

from molcore_schemas._checking.part import Part
from molcore_schemas._columns.base import Fault
from molcore_schemas._columns.number import GROUPED, decimal_marks
from molcore_schemas._reading.arrays import mask_of, matching, may_hold, spread_sample
from molcore_schemas._text import name_key

_TOTAL = re.compile(
    r"(?i)(grand |sub-? ?)?(totals?|sum|summe|gesamt|(?P<also_a_value>mean|average))\s*:?"
)
FOOTER_ROWS = 4


def decimal_mark(part: Part, columns: dict[str, Any]) -> str:
    """The mark that the file's numbers prove. 1,234 alone proves nothing, so it is reported."""
    if part.table.separator != ";" and not any(may_hold(cells, ",") for cells in columns.values()):
        return "."
    samples = [spread_sample(cells) for cells in columns.values()]
    (points, grouped_points), (commas, _) = (
        np.sum([(0, 0), *(decimal_marks(sample, mark) for sample in samples)], axis=0)
        for mark in ".,"
    )
    if commas > points:
        return ","
    if grouped_points and not points and part.table.separator == ";":
        for column, cells in columns.items():
            part.report(
                matching(cells, GROUPED.format(mark=r"\.")),
                column,
                "the point could be a decimal mark or a thousands separator",
                'Set read.decimal: "." or read.thousands: "." to say which.',
                skippable=False,
            )
    return "."


def report_units(part: Part, results: dict[str, tuple[np.ndarray, list[Fault]]]) -> None:
    """A first row with words in its numeric columns, and no number."""
    if len(part.table) < 2:
        return
    worded = [
        column
        for column, (_, faults) in results.items()
        if any(fault.rows[0] for fault in faults)
        and re.search(r"[^\d\s.,'+-]", part.table.column(column)[0].as_py())
    ]
    no_number = all(np.isnan(values[0]) for values, _ in results.values())
    unnamed = not part.table.column(part.source.required[0])[0].as_py()
    if no_number and len(worded) > (0 if unnamed else 1):
        remedy = f"{_how_to_skip(part, [int(part.table.lines[0])])}."
        part.report_no_data(0, worded[0], "the row seems to hold units, not data", remedy)


def report_totals(part: Part, numeric: dict[str, np.ndarray]) -> None:
    """A row near the end of a sheet that is called a total, or that holds the sums of the rest."""
    spec, table = part.spec, part.table
    values = {name_key(column) for column in (*spec.feature_names, *spec._grade_columns)}
    for row in range(max(2, len(table) - FOOTER_ROWS), len(table)) if part.folder else ():
        texts = (cells[row].as_py().strip() for cells in table.cells)
        at, text = next(((i, text) for i, text in enumerate(texts) if text), (0, ""))
        name, word = table.header[at], _TOTAL.fullmatch(text)
        called = word and not (word["also_a_value"] and name_key(name) in values)
        if (called and _occurs_once(table.cells[at], text)) or _holds_sums(numeric, row):
            ends = list(range(row - len(table), 0))
            remedy = f"{_how_to_skip(part, ends)}, which counts rows from the end."
            column = name if table.header.count(name) == 1 else None
            part.report_no_data(row, column, "the row seems to hold totals, not a case", remedy)


def _how_to_skip(part: Part, lines: list[int]) -> str:
    listed = part.spec.listed_files
    several = len(listed) > 1 or any("*" in entry for entry in listed)
    setting = f"{{{part.table.file}: {lines}}}" if several else lines
    return f"If so, remove it, or set read.skip_lines: {setting}"


def _occurs_once(cells: Any, text: str) -> bool:
    return bool(mask_of(pc.equal(pc.utf8_trim_whitespace(cells), text)).sum() == 1)


def _holds_sums(numeric: dict[str, np.ndarray], row: int) -> bool:
    n_sums = 0
    for values in numeric.values():
        above = values[:row]
        if np.isfinite(values[row]) and np.count_nonzero(np.abs(above) > 0) > 4:
            with np.errstate(all="ignore"):
                if not np.isclose(values[row], np.nansum(above), rtol=1e-6):
                    return False
            n_sums += 1
    return n_sums > 1
