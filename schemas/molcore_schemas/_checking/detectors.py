"""Signs that a table is not what it seems: its marks, and rows that are no data.

The reader has a spec, and refuses only on strong evidence. `mol init` has none, and writes a guess
that its user will check. Where the two therefore differ, their detectors stand side by side.
"""

from __future__ import annotations

import re

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from molcore.columns import Cells, Fault
from molcore.internal import (
    USUAL_MISSING,
    mask_of,
    name_key,
)
from molcore_schemas._checking.parsed import ParsedTable

FOOTER_ROWS = 4
_TOTAL = re.compile(
    r"(?i)(grand |sub-? ?)?(totals?|sum|summe|gesamt|(?P<also_a_value>mean|average))\s*:?"
)
# Numbers that can only be read with this thousands separator. 1,234 alone proves nothing.
_THOUSANDS = {
    ",": r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+|,\d{3})",
    ".": r"-?[1-9]\d{0,2}(\.\d{3})+,\d+",
    " ": "-?[1-9]\\d{0,2}([ \xa0\u202f]\\d{3})+[.,]\\d+",
    "'": r"-?[1-9]\d{0,2}('\d{3})+([.,]\d+)?",
}
_DIGITS_AND_MARKS = r"[-+\d.,]+"


# The marks in numbers.


def thousands_mark(cells: pd.DataFrame) -> str | None:
    """For `mol init`: the thousands separator that any of a table's first cells proves."""
    for mark, proof in _THOUSANDS.items():
        pattern = rf"[^\d.,]{{0,4}}{proof}[^\d.,]{{0,4}}"
        if any(column.head(2_000).str.fullmatch(pattern).any() for _, column in cells.items()):
            return mark
    return None


def settle_blanks(table: ParsedTable, numeric: list[str]) -> None:
    """Note the words that stand in place of numbers. They mean no value among categories too."""
    words: set[str] = set()
    for column in numeric:
        if table.raw(column).is_text:
            sample = table.raw(column).sample(size=500)
            words.update(sample.filter(pc.ascii_is_alpha(sample)).unique().to_pylist())
    table.format = table.format._replace(blanks=frozenset(map(str.lower, words)))


# Rows that are no data.


def report_units(table: ParsedTable, faults: dict[str, list[Fault]]) -> None:
    """Report a first row that has words, and no number, in the numeric columns of `faults`."""
    worded = [
        column
        for column, found in faults.items()
        if any(fault.rows[0] for fault in found)
        and re.search(r"[^\d\s.,'+-]", _first_cell(table, column))
    ]
    if not worded or len(table) < 2:
        return
    if not all(np.isnan(table.values[column][0]) for column in faults):
        return
    if len(worded) > 1 or not _first_cell(table, table.layout.required[0]):
        remedy = f"{_how_to_skip(table, [int(table.table.lines[0])])}."
        _report_row(table, 0, worded[0], "the row seems to hold units, not data", remedy)


def starts_with_units(cells: pd.DataFrame) -> bool:
    """For `mol init`: whether the first row has no digit, and words above columns of numbers."""
    head = cells.head(50)
    if len(head) < 5 or head.iloc[0].str.contains(r"\d(?:\W|$)").sum() > len(head.columns) / 10:
        return False
    above_numbers = []
    for _, column in head.items():
        first, below = column.iloc[0], column.iloc[1:]
        numeric = below[below != ""].str.fullmatch(_DIGITS_AND_MARKS).mean() > 0.9
        if numeric and first not in ("", *USUAL_MISSING):
            above_numbers.append(first)
    if not above_numbers:
        return False
    return not any(re.fullmatch(_DIGITS_AND_MARKS, text) for text in above_numbers)


def _first_cell(table: ParsedTable, column: str) -> str:
    return table.raw(column).text[0].as_py()


def report_totals(table: ParsedTable, numeric: list[str]) -> None:
    """Report a row near the end that is called a total, or that holds the sums of the rest."""
    header = table.table.header
    numbers = [table.values[column] for column in numeric]
    for row in range(max(2, len(table) - FOOTER_ROWS), len(table)):
        position, text = _first_filled(table, row)
        if _names_a_total(table, position, text) or _holds_sums(numbers, row):
            from_end = list(range(row - len(table), 0))
            remedy = f"{_how_to_skip(table, from_end)}, which counts rows from the end."
            name = header[position]
            column = name if name.strip() and header.count(name) == 1 else None
            _report_row(table, row, column, "the row seems to hold totals, not a case", remedy)


def _first_filled(table: ParsedTable, row: int) -> tuple[int, str]:
    """The position and the text of the row's first cell that is not empty."""
    for position, array in enumerate(table.table.arrays):
        if text := Cells(array.slice(row, 1)).text[0].as_py():
            return position, text
    return 0, ""


def _names_a_total(table: ParsedTable, position: int, text: str) -> bool:
    """Whether the text is a word such as Total, which stands only once in its column."""
    word = _TOTAL.fullmatch(text)
    if not word:
        return False
    with_values = map(name_key, [*table.spec.feature_names, *table.spec.grade_columns])
    if word["also_a_value"] and name_key(table.table.header[position]) in with_values:
        return False
    return bool(mask_of(pc.equal(Cells(table.table.arrays[position]).text, text)).sum() == 1)


def _holds_sums(numbers: list[np.ndarray], row: int) -> bool:
    """Whether the row has the sum of those above in several columns, and no other number."""
    n_sums = 0
    for values in numbers:
        above = values[:row]
        if not np.isfinite(values[row]) or np.count_nonzero(np.abs(above[-10_000:]) > 0) <= 4:
            continue
        with np.errstate(all="ignore"):
            if not np.isclose(values[row], np.nansum(above), rtol=1e-6):
                return False
        n_sums += 1
    return n_sums > 1


def _report_row(table: ParsedTable, row: int, column: str | None, fault: str, remedy: str) -> None:
    """Report that a row is no data. That is the cause of its other problems, so they go."""
    only_this_line = [table.table.lines[row]]
    table.problems = [problem for problem in table.problems if problem.lines != only_this_line]
    table.problems.append(table.table.problem(np.array([row]), column, fault, remedy, "not-data"))
    rows = np.arange(len(table)) == row
    table.faulty |= rows
    table.explain(rows)


def _how_to_skip(table: ParsedTable, lines: list[int]) -> str:
    files = table.spec.listed_files
    several = len(files) > 1 or any("*" in entry for entry in files)
    setting = f"{{{table.table.file}: {lines}}}" if several else lines
    return f"If so, remove it, or set read.skip_lines: {setting}"
