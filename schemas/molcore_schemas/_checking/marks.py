"""Settles a table's decimal mark by what its numbers prove."""

from __future__ import annotations

from collections import Counter

from molcore.internal import GROUPED, DecimalEvidence, matching, may_hold
from molcore_schemas._checking.parsed import ParsedTable

_GROUPED_BY_POINTS = r"\D*" + GROUPED.format(mark=r"\.") + r"\D*"


def settle_decimal_mark(table: ParsedTable, numeric: list[str]) -> None:
    """Give the table the decimal mark that its numbers prove. 1.234 alone proves nothing."""
    columns = [column for column in numeric if table.raw(column).is_text]
    if not table.in_file:  # a field that is null throughout counts as text
        columns = [column for column in columns if table.raw(column).array.null_count < len(table)]
    if table.settings.read.decimal_mark or not columns:
        return
    semicolons = table.table.separator == ";"
    here = DecimalEvidence(points=0, commas=0, grouped_points=0)
    if semicolons or any(may_hold(table.raw(column).array, ",") for column in columns):
        here = _evidence(table, columns)
    counts = Counter(rows=len(table), points=here.points, commas=here.commas)
    counts = table.in_whole_file("the decimal mark", counts)

    if counts["commas"] > counts["points"]:
        table.format = table.format._replace(decimal=",")
    elif semicolons and here.grouped_points and not counts["points"]:
        fault = "the point could be a decimal mark or a thousands separator"
        remedy = 'Set read.decimal: "." or read.thousands: "." to say which.'
        for column in columns:
            rows = matching(table.cells(column).text, _GROUPED_BY_POINTS)
            table.report(rows, column, fault, remedy, "number-format")


def _evidence(table: ParsedTable, columns: list[str]) -> DecimalEvidence:
    """What a sample of the cells shows, or all of them if the sample proves nothing."""
    of_sample = DecimalEvidence.of(table.cells(column).sample() for column in columns)
    if of_sample.points or of_sample.commas:
        return of_sample
    return DecimalEvidence.of(table.cells(column).text for column in columns)
