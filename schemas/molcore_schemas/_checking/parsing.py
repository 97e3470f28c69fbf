"""One table of text becomes a typed frame, and a list of the cells that do not parse.

The frame's columns are named by role: "case:<column>", "group", "feature:<column>", "label",
"at_least", "at_most", "grade:<view>", "present:<view>" and "period". Grades are ranks.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from molcore.internal import UNKNOWN
from molcore_schemas._checking import cells as parse
from molcore_schemas._checking.layout import own_features
from molcore_schemas._checking.numbers import decimal_mark, report_totals, report_units
from molcore_schemas._checking.part import Part, column_type
from molcore_schemas._checking.selection import matches
from molcore_schemas._columns.number import Number, is_numeric
from molcore_schemas._reading.arrays import each_column, mask_of, may_hold, spread_sample
from molcore_schemas._spec.model import Spec

SPREADSHEET_ERRORS = (
    *("#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"),
    *("#BEZUG!", "#WERT!", "#ZAHL!", "#VALEUR!", "#NOM?", "#NOMBRE!", "#ERROR!"),
)


def feature_cells(part: Part) -> dict[str, Any]:
    """Each feature's cells, translated by its `map`, and null where they mean no value."""

    def cells(column: str) -> Any:
        kind = part.spec.column_spec(column).declared_type or "category"
        return column_type(part.spec, column, kind).blanked(part.table.column(column))

    return each_column(cells, part.source.features, len(part.table))


def column_kinds(spec: Spec, tables: list[dict[str, Any]], known: dict[str, str]) -> dict[str, str]:
    """Each feature's type: as `known` from training, as declared, or as its cells suggest.

    Only numbers and categories are inferred, so that a spec keeps its meaning in every release.
    """
    kinds = {}
    for column in spec.feature_names:
        if not (kind := known.get(column) or spec.column_spec(column).declared_type):
            samples = [spread_sample(cells[column]) for cells in tables if column in cells]
            sample = pa.concat_arrays([pa.array([], pa.string()), *samples])
            kind = "number" if is_numeric(sample) else "category"
        kinds[column] = kind
    return kinds


def parse_table(part: Part, features: dict[str, Any], kinds: dict[str, str]) -> None:
    """Fills in `part.frame`."""
    spec, source, table = part.spec, part.source, part.table
    part.problems += table.damage()
    grouped = [spec.group] if spec.group and part.has(spec.group) else []
    for column in dict.fromkeys([*source.required, *grouped]):
        _report_broken_cells(part, column)
    columns: dict[str, Any] = {f"case:{c}": parse.ids(part.text(c)) for c in spec.case}
    if grouped:
        columns["group"] = parse.ids(part.text(grouped[0]))
    numeric = {column: cells for column, cells in features.items() if kinds[column] == Number.name}
    if not spec.read._decimal:
        part.origin = replace(part.origin, decimal=decimal_mark(part, numeric))
    results = each_column(
        lambda c: column_type(spec, c, kinds[c]).read(features[c], part.origin),
        features,
        len(table),
    )
    report_units(part, {column: results[column] for column in numeric})
    for column, (values, faults) in results.items():
        columns[f"feature:{column}"] = values
        for rows, fault, remedy, skippable in faults:
            if rows.sum() == len(table) - features[column].null_count > 5 and part.folder:
                mapped = part.setting(column, {"map": {"...": "..."}})
                remedy += f" If this file alone writes the column otherwise, set {mapped}."
            part.report(rows, column, fault, remedy, skippable)
    for view in source.views:
        columns[f"present:{view}"] = _presence(part, view, columns)
    columns |= _grades(part)
    part.frame = pd.DataFrame(columns, index=pd.RangeIndex(len(table)), copy=False)
    report_totals(part, {column: results[column][0] for column in numeric})


def _report_broken_cells(part: Part, column: str) -> None:
    """Cells in which a spreadsheet has no value, though they are not empty."""
    position = part.table.position(column) or 0
    cells = part.table.cells[position]
    if lines := part.table.uncalculated.get(position):
        fault = "the formula was never calculated"
        remedy = "Open the workbook in a spreadsheet program, and save it again."
        part.report_broken(np.isin(part.table.lines, lines), column, fault, remedy)
    if may_hold(cells, "#"):
        meant = [
            *part.spec._markers(column),
            *part.spec.ungraded,
            *part.spec.column_spec(column).map,
        ]
        errors = pa.array(sorted(set(SPREADSHEET_ERRORS) - set(map(str.upper, meant))), pa.string())
        remedy = "Mend its formula, or list it under `missing` if it means no value."
        rows = mask_of(pc.is_in(cells, errors))
        part.report_broken(rows, column, "the cell holds a spreadsheet's error", remedy)


def _grades(part: Part) -> dict[str, np.ndarray]:
    spec, ranks = part.spec, {}
    for role, column in part.source.labels.items():
        ranks[role] = parse.ranks(part.text(column), spec.scale, _no_grade(spec, column))
    for name, column in part.source.grades.items():
        view = spec.views[name]
        absent = view.absent or [] if view.present == column else []
        found = parse.ranks(part.text(column), spec.scale, [*_no_grade(spec, column), *absent])
        ranks[f"grade:{name}"] = np.where(matches(part, view.where), found, UNKNOWN)
    return ranks


def _no_grade(spec: Spec, column: str) -> list[str]:
    return [*spec._markers(column), *spec.ungraded]


def _presence(part: Part, name: str, columns: dict[str, Any]) -> np.ndarray:
    """A row whose own features are all empty is no finding, unless `present` says that it is."""
    spec, view, own = part.spec, part.spec.views[name], own_features(part.spec, name)
    chosen, filled = matches(part, view.where), np.zeros(len(part.table), dtype=bool)
    for column in own:
        filled |= pd.notna(columns[f"feature:{column}"])
    if view.present is None:
        # A cell that failed to parse is reported once, and not again as a missing finding.
        return chosen & (filled | part.faulty | (not own))
    cells, markers = part.text(view.present), ["", *spec._markers(view.present)]
    meaningful = parse.among(cells, [*spec.scale, *spec.ungraded]) & (view.present == view.grade)
    absent = parse.among(cells, view.absent or []) | ~chosen
    empty = parse.among(cells, markers) & ~meaningful
    remedy = f'Fill it in, or list it under views.{name}.absent ("" for an empty cell).'
    fault = f"it is empty, though view {name!r} has features here"
    part.report(empty & ~absent & filled, view.present, fault, remedy)
    if view.absent and not own:
        fault = f"it is empty, which is taken to mean no finding in view {name!r}"
        part.warn(empty & ~absent, view.present, fault, remedy)
    if view.present == view.grade or view.absent is not None:
        return ~absent & ~empty
    present = parse.among(cells, parse.YES)
    part.report(
        chosen & ~present & ~parse.among(cells, [*markers, *parse.NO]),
        view.present,
        "the value is neither yes nor no",
        f"Correct it, or list under views.{name}.absent the values that mean no such finding.",
    )
    return present & chosen
