"""What a table's numeric columns show together: their decimal mark, and rows of units or totals."""

from __future__ import annotations

import re

import numpy as np
import pyarrow.compute as pc

from molcore_schemas._checking.parsed import ParsedTable
from molcore_schemas._columns.base import Fault
from molcore_schemas._columns.number import GROUPED, decimal_marks
from molcore_schemas._reading.cells import Cells, mask_of, matching, may_hold
from molcore_schemas._text import name_key

_TOTAL = re.compile(
    r"(?i)(grand |sub-? ?)?(totals?|sum|summe|gesamt|(?P<also_a_value>mean|average))\s*:?"
)
FOOTER_ROWS = 4


def settle_decimal_mark(own: ParsedTable, numeric: list[str]) -> None:
    """The mark that the file's numbers prove. 1,234 alone proves nothing, so it is reported."""
    columns = {column: cells for column in numeric if (cells := own.raw(column)).is_text}
    commas_possible = own.table.separator == ";" or any(
        may_hold(c.array, ",") for c in columns.values()
    )
    if own.settings.read._decimal or not commas_possible:
        return
    samples = [own.cells(column).sample() for column in columns]
    (points, grouped_points), (commas, _) = (
        np.sum([(0, 0), *(decimal_marks(sample, mark) for sample in samples)], axis=0)
        for mark in ".,"
    )
    if commas > points:
        own.format = own.format._replace(decimal=",")
    elif grouped_points and not points and own.table.separator == ";":
        fault = "the point could be a decimal mark or a thousands separator"
        remedy = 'Set read.decimal: "." or read.thousands: "." to say which.'
        for column in columns:
            pattern = r"\D*" + GROUPED.format(mark=r"\.") + r"\D*"
            own.report(
                matching(own.cells(column).text, pattern), column, fault, remedy, "number-format"
            )


def settle_blanks(own: ParsedTable, numeric: list[str]) -> None:
    """A word that stands in place of numbers means no value among categories too."""
    samples = (own.raw(c).sample(size=500) for c in numeric if own.raw(c).is_text)
    words = (s.filter(pc.ascii_is_alpha(s)).unique().to_pylist() for s in samples)
    own.format = own.format._replace(blanks=frozenset(w.lower() for some in words for w in some))


def report_units(own: ParsedTable, results: dict[str, tuple[np.ndarray, list[Fault]]]) -> None:
    """A first row with words in its numeric columns, and no number."""
    worded = [
        column
        for column, (_, faults) in results.items()
        if any(fault.rows[0] for fault in faults)
        and re.search(r"[^\d\s.,'+-]", own.raw(column).text[0].as_py())
    ]
    if worded and len(own) > 1 and all(np.isnan(values[0]) for values, _ in results.values()):
        unnamed = not own.raw(own.layout.required[0]).text[0].as_py()
        if unnamed or len(worded) > 1:
            remedy = f"{_how_to_skip(own, [int(own.table.lines[0])])}."
            _report_row(own, 0, worded[0], "the row seems to hold units, not data", remedy)


def report_totals(own: ParsedTable, numeric: list[str]) -> None:
    """A row near the end of a sheet that is called a total, or that holds the sums of the rest."""
    spec, table = own.spec, own.table
    values = {name_key(column) for column in (*spec.feature_names, *spec._grade_columns)}
    for row in range(max(2, len(table) - FOOTER_ROWS), len(table)):
        texts = (Cells(array.slice(row, 1)).text[0].as_py() for array in table.arrays)
        at, text = next(((i, text) for i, text in enumerate(texts) if text), (0, ""))
        name, word = table.header[at], _TOTAL.fullmatch(text)
        called = word and not (word["also_a_value"] and name_key(name) in values)
        called = called and mask_of(pc.equal(Cells(table.arrays[at]).text, text)).sum() == 1
        if called or _holds_sums([own.values[column] for column in numeric], row):
            ends = list(range(row - len(table), 0))
            remedy = f"{_how_to_skip(own, ends)}, which counts rows from the end."
            column = name if name.strip() and table.header.count(name) == 1 else None
            _report_row(own, row, column, "the row seems to hold totals, not a case", remedy)


def _report_row(own: ParsedTable, row: int, column: str | None, fault: str, remedy: str) -> None:
    """It is the cause of the row's other problems, so it takes their place."""
    rows, line = np.arange(len(own)) == row, [own.table.lines[row]]
    own.problems = [problem for problem in own.problems if problem.lines != line]
    own.problems.append(own.table.problem(np.array([row]), column, fault, remedy, "not-data"))
    own.faulty |= rows
    own.explain(rows)


def _how_to_skip(own: ParsedTable, lines: list[int]) -> str:
    listed = own.spec.listed_files
    several = len(listed) > 1 or any("*" in entry for entry in listed)
    setting = f"{{{own.table.file}: {lines}}}" if several else lines
    return f"If so, remove it, or set read.skip_lines: {setting}"


def _holds_sums(numeric: list[np.ndarray], row: int) -> bool:
    n_sums = 0
    for values in numeric:
        above = values[:row]
        if np.isfinite(values[row]) and np.count_nonzero(np.abs(above[-10_000:]) > 0) > 4:
            with np.errstate(all="ignore"):
                if not np.isclose(values[row], np.nansum(above), rtol=1e-6):
                    return False
            n_sums += 1
    return n_sums > 1
