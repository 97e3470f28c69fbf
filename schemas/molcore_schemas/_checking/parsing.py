"""Turns one table's cells into values, ranks and findings, and reports those that do not parse."""

from __future__ import annotations

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from molcore.internal import UNKNOWN
from molcore_schemas._checking.columns import Columns, each
from molcore_schemas._checking.formats import report_totals, report_units
from molcore_schemas._checking.parsed import ParsedTable
from molcore_schemas._checking.schemas import enforce, recoding
from molcore_schemas._reading.cells import OFF_SCALE, mask_of, may_hold

YES, NO = ("yes", "y", "true", "t", "x", "present", 1.0), ("no", "n", "false", "f", "absent", 0.0)
SPREADSHEET_ERRORS = (
    *("#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"),
    *("#BEZUG!", "#WERT!", "#ZAHL!", "#VALEUR!", "#NOM?", "#NOMBRE!", "#ERROR!"),
)


def parse_table(own: ParsedTable, columns: Columns) -> None:
    """Fills in the table's `values`, `present` and `ranks`."""
    spec, layout = own.spec, own.layout
    own.problems += own.table.damage()
    grouped = [spec.group] if spec.group and own.table.has(spec.group) else []
    for column in dict.fromkeys([*layout.required, *grouped]):
        if own.raw(column).is_text:
            _report_broken_cells(own, column)
    readers = {column: columns.reader(own, column) for column in layout.features}
    results = each(lambda column: own.read(readers[column]), readers, len(own))
    numeric = [column for column in results if columns.kinds[column] == "number"]
    own.values = {column: values for column, (values, _) in results.items()}
    report_units(own, {column: results[column] for column in numeric})
    if own.places is None:
        report_totals(own, numeric)
    for column, (values, faults) in results.items():
        for rows, fault, remedy, code in faults:
            if (
                own.places is None
                and code == "bad-value"
                and rows.sum() > 5
                and pd.isna(values).all()
            ):
                mapped = own.setting(column, {"map": {"...": "..."}})
                remedy += f" If this file alone writes the column otherwise, set {mapped}."
            own.report(rows, column, fault, remedy, code)
    enforce(own, list(readers.values()))
    own.present = {view: _presence(own, view) for view in layout.views}
    for role, column in layout.labels.items():
        own.ranks[role] = _ranks(own, column)
    for view, column in layout.grades.items():
        own.ranks[f"grade:{view}"] = ranks = _ranks(own, column, view)
        if spec.views[view].earlier and not spec.views[view].present:
            own.present[view] |= ranks > UNKNOWN  # later cases read its grade
        fault = f"view {view!r} has a grade but no finding"
        remedy = "Fill in the finding's features, or clear its grade."
        own.report(~own.present[view] & (ranks > UNKNOWN), column, fault, remedy, "empty-finding")


def _report_broken_cells(own: ParsedTable, column: str) -> None:
    """Cells in which a spreadsheet has no value, though they are not empty."""
    cells, found = own.raw(column), []
    if own.table.uncalculated:
        lines = own.table.uncalculated.get(own.table.position(column) or 0, [])
        remedy = "Open the workbook in a spreadsheet program, and save it again."
        found += [(np.isin(own.table.lines, lines), "the formula was never calculated", remedy)]
    if may_hold(cells.array, "#"):
        meant = [
            *own.settings.markers(column),
            *own.spec.ungraded,
            *own.settings.column(column).map,
        ]
        errors = pa.array(sorted(set(SPREADSHEET_ERRORS) - set(map(str.upper, meant))), pa.string())
        remedy = "Mend its formula, or list it under `missing` if it means no value."
        rows = mask_of(pc.is_in(cells.array, errors))
        found += [(rows, "the cell holds a spreadsheet's error", remedy)]
    for rows, fault, remedy in found:
        own.report(rows, column, fault, remedy, "spreadsheet-error")
        own.explain(rows, column)


def _ranks(own: ParsedTable, column: str, view: str | None = None) -> np.ndarray:
    """Of the cases, or of one view's findings."""
    spec, blanks = own.spec, [*own.settings.markers(column), *own.spec.ungraded]
    if view and spec.views[view].present == column:
        blanks += spec.views[view].absent or []
    ranks = own.cells(column).ranks(spec.scale, blanks)
    if view and spec.views[view].where:
        ranks[~own.matches(spec.views[view].where)] = UNKNOWN
    if (off := ranks == OFF_SCALE).any():
        remedy = "Correct it, add it to `scale`, or list it under `ungraded`."
        fault = f"the grade is not on the scale {spec.scale}"
        own.report(off, column, fault, remedy + recoding(own, column, off), "off-scale")
    return np.maximum(ranks, UNKNOWN)


def _presence(own: ParsedTable, name: str) -> np.ndarray:
    """A row whose own features are all empty is no finding, unless `present` says that it is."""
    spec, view, features = own.spec, own.spec.views[name], own.layout.views[name]
    chosen, filled = own.matches(view.where), np.zeros(len(own), dtype=bool)
    for column in features:
        filled |= pd.notna(own.values[column])
        if filled.all():
            break
    if view.present is None:
        # A cell that failed to parse is reported once, and not again as a missing finding.
        return chosen & (filled | own.faulty | (not features))
    cells, markers = own.cells(view.present), ["", *own.settings.markers(view.present)]
    meaningful = cells.among([*spec.scale, *spec.ungraded]) & (view.present == view.grade)
    absent, empty = cells.among(view.absent or []) | ~chosen, cells.among(markers) & ~meaningful
    remedy = f'Fill it in, or list it under views.{name}.absent ("" for an empty cell).'
    fault = f"it is empty, though view {name!r} has features here"
    own.report(empty & ~absent & filled, view.present, fault, remedy, "presence-conflict")
    if view.absent and not features:
        fault = f"it is empty, which would be taken to mean no finding in view {name!r}"
        own.report(empty & ~absent, view.present, fault, remedy, "empty-presence")
    if view.present == view.grade or view.absent is not None:
        return ~absent & ~empty
    present = cells.among(YES)
    remedy = f"Correct it, or list under views.{name}.absent the values that mean no such finding."
    neither = chosen & ~present & ~cells.among([*markers, *NO])
    own.report(
        neither, view.present, "the value is neither yes nor no", remedy, "presence-conflict"
    )
    return present & chosen
