"""A table's numeric columns: their decimal mark, and rows of units or totals among them."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pyarrow.compute as pc

from molcore_schemas._checking import cells as parse
from molcore_schemas._checking.parsed import Parsed
from molcore_schemas._reading.table import mask_of
from molcore_schemas._spec.model import Spec
from molcore_schemas._text import name_key, value_key

_TOTAL = re.compile(
    r"(?i)(grand |sub-? ?)?(totals?|sum|summe|gesamt|(?P<also_a_value>mean|average))\s*:?"
)
FOOTER_ROWS = 4


def parse_numbers(spec: Spec, parsed: Parsed, columns: dict[str, Any]) -> dict[str, np.ndarray]:
    read = parsed.source.read
    decimal = read._decimal or _decimal_mark(parsed, columns)
    results = parse.each_column(
        lambda c: parse.numbers(columns[c], decimal, read.thousands), columns
    )
    _report_units(spec, parsed, results)
    for column, (_, faulty) in results.items():
        if not faulty.any():
            continue
        marked = faulty & parse.matching(columns[column], r"[-+]?[0-9.,' \x{a0}\x{202f}]*[0-9]")
        parsed.report(
            marked,
            column,
            f"the number has a thousands separator, or a decimal mark other than {decimal!r}",
            "Set read.thousands and read.decimal to the marks that the file uses.",
            skippable=False,
        )
        parsed.report(
            faulty & ~marked,
            column,
            "the value is not a number",
            "Correct it; or list it under `missing` if it means no value; or set "
            f"columns: {{{column}: category}} if the column holds categories.",
        )
    for column, (values, _) in results.items():
        for sentinel in _sentinels(spec, column):
            values[values == sentinel] = np.nan
    return {column: values for column, (values, _) in results.items()}


def _sentinels(spec: Spec, column: str) -> list[float]:
    """Markers that are numbers match by value: -999 is also -999.000."""
    return [key for key in map(value_key, spec._markers(column)) if isinstance(key, float)]


def _decimal_mark(parsed: Parsed, columns: dict[str, Any]) -> str:
    """The mark that the file's numbers prove. 1,234 alone proves nothing, so it is reported."""
    samples = [parse.spread_sample(cells) for cells in columns.values()]
    (points, grouped_points), (commas, _) = (
        np.sum([(0, 0), *(parse.decimal_marks(sample, mark) for sample in samples)], axis=0)
        for mark in ".,"
    )
    if commas > points:
        return ","
    if grouped_points and not points and parsed.table.separator == ";":
        for column, cells in columns.items():
            parsed.report(
                parse.matching(cells, parse.GROUPED.format(mark=r"\.")),
                column,
                "the point could be a decimal mark or a thousands separator",
                'Set read.decimal: "." or read.thousands: "." to say which.',
                skippable=False,
            )
    return "."


def _report_units(
    spec: Spec, parsed: Parsed, results: dict[str, tuple[np.ndarray, np.ndarray]]
) -> None:
    """A first row with words in its numeric columns, and no number."""
    if len(parsed.table) < 2:
        return
    worded = [
        column
        for column, (_, faulty) in results.items()
        if faulty[0] and re.search(r"[^\d\s.,'+-]", parsed.table.column(column)[0].as_py())
    ]
    no_number = all(np.isnan(values[0]) for values, _ in results.values())
    unnamed = not parsed.table.column(parsed.source.required[0])[0].as_py()
    if no_number and len(worded) > (0 if unnamed else 1):
        remedy = f"{_how_to_skip(spec, parsed, [int(parsed.table.lines[0])])}."
        parsed.report(np.array([0]), worded[0], "the row seems to hold units, not data", remedy)
        for column in worded:
            results[column][1][0] = False


def report_totals(spec: Spec, parsed: Parsed, numeric: dict[str, np.ndarray]) -> None:
    """A row near the end of a sheet that is called a total, or that holds the sums of the rest."""
    table = parsed.table
    values = {name_key(column) for column in (*spec.feature_names, *spec._grade_columns)}
    for row in range(max(2, len(table) - FOOTER_ROWS), len(table)) if table.header_line else ():
        texts = (cells[row].as_py().strip() for cells in table.cells)
        at, text = next(((i, text) for i, text in enumerate(texts) if text), (0, ""))
        name, word = table.header[at], _TOTAL.fullmatch(text)
        called = word and not (word["also_a_value"] and name_key(name) in values)
        if (called and _occurs_once(table.cells[at], text)) or _holds_sums(numeric, row):
            ends = list(range(row - len(table), 0))
            remedy = f"{_how_to_skip(spec, parsed, ends)}, which counts rows from the end."
            column = name if table.header.count(name) == 1 else None
            parsed.report(
                np.array([row]), column, "the row seems to hold totals, not a case", remedy
            )


def _how_to_skip(spec: Spec, parsed: Parsed, lines: list[int]) -> str:
    setting = f"{{{parsed.table.file}: {lines}}}" if len(spec._files) > 1 else lines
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
