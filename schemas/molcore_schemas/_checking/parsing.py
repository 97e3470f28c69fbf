"""Turns one table's cells into values, ranks and findings, and reports those that do not parse."""

from __future__ import annotations

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from molcore.columns import Fault
from molcore.internal import OFF_SCALE, UNKNOWN, mask_of, may_hold
from molcore_schemas._checking.columns import Columns
from molcore_schemas._checking.detectors import report_totals, report_units
from molcore_schemas._checking.parsed import ParsedTable
from molcore_schemas._checking.schemas import failures
from molcore_schemas._threads import each

YES = ("yes", "y", "true", "t", "x", "present", 1.0)
NO = ("no", "n", "false", "f", "absent", 0.0)
SPREADSHEET_ERRORS = (
    *("#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"),
    *("#BEZUG!", "#WERT!", "#ZAHL!", "#VALEUR!", "#NOM?", "#NOMBRE!", "#ERROR!"),
)
# A few unknown values that fill many rows are probably a file's own codes.
_MANY_ROWS = 5
_MOST_CODES = 12


def parse_table(table: ParsedTable, columns: Columns) -> None:
    """Fill in the table's `values`, `present` and ranks, and validate them against its schema."""
    layout = table.layout
    table.problems += table.table.damage()
    _report_broken_cells(table)

    readers = {column: columns.reader(table, column) for column in layout.features}
    results = each(lambda column: table.read(readers[column]), readers, len(table))
    table.values = {column: values for column, (values, _) in results.items()}
    faults = {column: found for column, (_, found) in results.items()}
    label_ranks = {role: _ranks(table, column) for role, column in layout.labels.items()}
    finding_ranks = {view: _ranks(table, column, view) for view, column in layout.grades.items()}

    numeric = [column for column, reader in readers.items() if reader.kind.holds_numbers]
    report_units(table, {column: faults[column] for column in numeric})
    if table.in_file and not table.is_listed:
        report_totals(table, numeric)
    for column, found in faults.items():
        for fault in found:
            _report_unreadable(table, column, fault)

    grades = {layout.labels[role]: ranks for role, ranks in label_ranks.items()}
    grades |= {layout.grades[view]: ranks for view, ranks in finding_ranks.items()}
    for column, rule, rows in failures(table, readers, grades):
        hint = _recoding(table, column, rows) if rule.check == "isin" else ""
        table.report(rows, column, rule.fault, rule.remedy + hint, "not-allowed")

    table.present = {view: _presence(table, view) for view in layout.views}
    for role, ranks in label_ranks.items():
        table.label_ranks[role] = _on_scale(table, layout.labels[role], ranks)
    for view, ranks in finding_ranks.items():
        table.finding_ranks[view] = _on_scale(table, layout.grades[view], ranks)
        _match_grades_to_findings(table, view)


def _report_broken_cells(table: ParsedTable) -> None:
    """Report the cells in which a spreadsheet has no value, though they are not empty."""
    columns = list(table.layout.required)
    group = table.spec.group
    if group and group not in columns and table.table.has(group):
        columns.append(group)

    def report(rows: np.ndarray, column: str, fault: str, remedy: str) -> None:
        table.report(rows, column, fault, remedy, "spreadsheet-error")
        table.explain(rows, column)

    for column in columns:
        cells = table.raw(column)
        if not cells.is_text:
            continue
        if table.table.uncalculated:
            lines = table.table.uncalculated.get(table.table.position(column) or 0, [])
            rows = np.isin(table.table.lines, lines)
            remedy = "Open the workbook in a spreadsheet program, and save it again."
            report(rows, column, "the formula was never calculated", remedy)
        if may_hold(cells.array, "#"):
            rows = mask_of(pc.is_in(cells.array, _unexpected_errors(table, column)))
            remedy = "Mend its formula, or list it under `missing` if it means no value."
            report(rows, column, "the cell holds a spreadsheet's error", remedy)


def _unexpected_errors(table: ParsedTable, column: str) -> pa.Array:
    """A spreadsheet's errors, less those that the spec gives a meaning in the column."""
    settings = table.settings
    meant = [*settings.markers(column), *table.spec.ungraded, *settings.column(column).map]
    return pa.array(sorted(set(SPREADSHEET_ERRORS) - set(map(str.upper, meant))), pa.string())


def _report_unreadable(table: ParsedTable, column: str, fault: Fault) -> None:
    remedy = fault.remedy
    many = table.in_file and fault.code == "bad-value" and fault.rows.sum() > _MANY_ROWS
    if many and pd.isna(table.values[column]).all():
        setting = table.setting(column, {"map": {"...": "..."}})
        remedy += f" If this file alone writes the column otherwise, set {setting}."
    table.report(fault.rows, column, fault.fault, remedy, fault.code)


def _recoding(table: ParsedTable, column: str, rows: np.ndarray) -> str:
    """A sentence on how to translate the values in these rows, if they seem to be codes."""
    if rows.sum() < _MANY_ROWS or not table.in_file:
        return ""
    values = sorted(table.raw(column).text.filter(rows).unique().to_pylist())
    if len(values) > _MOST_CODES:
        return ""
    setting = table.setting(column, {"map": dict.fromkeys(values, "...")})
    return f" If these are the file's own codes, set {setting}."


def _ranks(table: ParsedTable, column: str, view: str | None = None) -> np.ndarray:
    """The ranks of the cases, or of one view's findings. A cell that is no grade is OFF_SCALE."""
    spec = table.spec
    blanks = [*table.settings.markers(column), *spec.ungraded]
    if view and spec.views[view].present == column:
        blanks += spec.views[view].absent or []
    ranks = table.cells(column).ranks(spec.scale, blanks)
    if view and spec.views[view].where:
        ranks[~table.matches(spec.views[view].where)] = UNKNOWN
    return ranks


def _on_scale(table: ParsedTable, column: str, ranks: np.ndarray) -> np.ndarray:
    """Report the cells that are no grade, and return the ranks with those as UNKNOWN."""
    off_scale = ranks == OFF_SCALE
    if off_scale.any():
        fault = f"the grade is not on the scale {table.spec.scale}"
        remedy = "Correct it, add it to `scale`, or list it under `ungraded`."
        remedy += _recoding(table, column, off_scale)
        table.report(off_scale, column, fault, remedy, "off-scale")
    return np.maximum(ranks, UNKNOWN)


def _match_grades_to_findings(table: ParsedTable, name: str) -> None:
    """Report the rows that have a grade in the view, and no finding."""
    view = table.spec.views[name]
    graded = table.finding_ranks[name] > UNKNOWN
    if view.earlier and not view.present:
        table.present[name] |= graded  # later cases read its grade
    fault = f"view {name!r} has a grade but no finding"
    remedy = "Fill in the finding's features, or clear its grade."
    rows = graded & ~table.present[name]
    table.report(rows, table.layout.grades[name], fault, remedy, "empty-finding")


def _presence(table: ParsedTable, name: str) -> np.ndarray:
    """The rows that are findings of a view: those with any feature, or as `present` says."""
    view = table.spec.views[name]
    features = table.layout.views[name]
    chosen = table.matches(view.where)
    filled = np.zeros(len(table), dtype=bool)
    for column in features:
        filled |= pd.notna(table.values[column])
        if filled.all():
            break
    if view.present is not None:
        return _declared_presence(table, name, view.present, chosen=chosen, filled=filled)
    if not features:
        return chosen
    # A cell that failed to parse is reported once, and not again as a missing finding.
    return chosen & (filled | table.faulty)


def _declared_presence(
    table: ParsedTable, name: str, column: str, *, chosen: np.ndarray, filled: np.ndarray
) -> np.ndarray:
    """The rows that are findings by the view's `present` column, among those `chosen` by `where`.

    `filled` marks the rows in which the view has features.
    """
    spec = table.spec
    view = spec.views[name]
    cells = table.cells(column)
    markers = ["", *table.settings.markers(column)]
    absent = cells.among(view.absent or []) | ~chosen
    empty = cells.among(markers)
    if column == view.grade:  # a grade may be spelt like a marker
        empty &= ~cells.among([*spec.scale, *spec.ungraded])

    remedy = f'Fill it in, or list it under views.{name}.absent ("" for an empty cell).'
    fault = f"it is empty, though view {name!r} has features here"
    table.report(empty & ~absent & filled, column, fault, remedy, "presence-conflict")
    if view.absent and not table.layout.views[name]:
        fault = f"it is empty, which would be taken to mean no finding in view {name!r}"
        table.report(empty & ~absent, column, fault, remedy, "empty-presence")
    if column == view.grade or view.absent is not None:
        return ~absent & ~empty

    present = cells.among(YES)
    neither = chosen & ~present & ~cells.among([*markers, *NO])
    remedy = f"Correct it, or list under views.{name}.absent the values that mean no such finding."
    table.report(neither, column, "the value is neither yes nor no", remedy, "presence-conflict")
    return present & chosen
