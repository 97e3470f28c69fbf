"""One table of text becomes a typed frame, and a list of the cells that do not parse.

The frame's columns are named by role: "case:<column>", "group", "feature:<column>", "label",
"at_least", "at_most", "grade:<view>" and "present:<view>". Grades are ranks.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from molcore_schemas._checking import cells as parse
from molcore_schemas._checking.layout import Source
from molcore_schemas._checking.numbers import parse_numbers, report_totals
from molcore_schemas._checking.parsed import Parsed
from molcore_schemas._reading.table import TextTable
from molcore_schemas._spec.model import Spec


def feature_cells(spec: Spec, source: Source, table: TextTable) -> dict[str, Any]:
    def cells(column: str) -> Any:
        allowed = {value.lower() for value in spec.column_spec(column).values or ()}
        markers = [marker for marker in spec._markers(column) if marker.lower() not in allowed]
        return parse.blanked(table.column(column), markers)

    return parse.each_column(cells, source.features)


def column_kinds(spec: Spec, tables: list[dict[str, Any]]) -> dict[str, str]:
    """Each feature's type: as declared, or as all the files that hold it suggest."""
    kinds = {}
    for column in spec.feature_names:
        samples = [parse.spread_sample(cells[column]) for cells in tables if column in cells]
        sample = pa.concat_arrays([pa.array([], pa.string()), *samples])
        kinds[column] = spec.column_spec(column).declared_type or parse.kind_of(sample)
    return kinds


def parse_table(
    spec: Spec, source: Source, table: TextTable, features: dict[str, Any], kinds: dict[str, str]
) -> Parsed:
    parsed = Parsed(source, table)
    parsed.problems += table.damage()
    columns: dict[str, Any] = {f"case:{c}": parse.ids(table.column(c)) for c in spec.case}
    if spec.group and (groups := table.column(spec.group)) is not None:
        columns["group"] = parse.ids(groups)
    numeric = parse_numbers(
        spec, parsed, {c: cells for c, cells in features.items() if kinds[c] == "number"}
    )
    for column, cells in features.items():
        columns[f"feature:{column}"] = (
            numeric[column] if column in numeric else parse.categories(cells)
        )
    for view in source.views:
        columns[f"present:{view}"] = _presence(spec, view, parsed, columns)
    graded = source.labels | {f"grade:{view}": column for view, column in source.grades.items()}
    for role, column in graded.items():
        view_spec = spec.views[role[6:]] if role.startswith("grade:") else None
        absent = view_spec.absent or [] if view_spec and view_spec.present == column else []
        blanks = [*spec._markers(column), *spec.ungraded, *absent]
        columns[role] = parse.ranks(table.column(column), spec.scale, blanks)
    parsed.frame = pd.DataFrame(columns, index=pd.RangeIndex(len(table)), copy=False)
    report_totals(spec, parsed, numeric)
    return parsed


def _presence(spec: Spec, name: str, parsed: Parsed, columns: dict[str, Any]) -> np.ndarray:
    """A row whose own features are all empty is no finding, unless `present` says that it is."""
    view, filled = spec.views[name], np.zeros(len(parsed.table), dtype=bool)
    for column in view.features:
        filled |= pd.notna(columns[f"feature:{column}"])
    if view.present is None:
        # A cell that failed to parse is reported once, and not again as a missing finding.
        return filled | parsed.faulty | (not view.features)
    cells, markers = parsed.table.column(view.present), ["", *spec._markers(view.present)]
    meaningful = parse.among(cells, [*spec.scale, *spec.ungraded]) & (view.present == view.grade)
    absent, empty = parse.among(cells, view.absent or []), parse.among(cells, markers) & ~meaningful
    remedy = f'Fill it in, or list it under views.{name}.absent ("" for an empty cell).'
    fault = f"it is empty, though view {name!r} has features here"
    parsed.report(empty & ~absent & filled, view.present, fault, remedy)
    if view.absent and not view.features and len(rows := np.flatnonzero(empty & ~absent)):
        fault = f"it is empty, which is taken to mean no finding in view {name!r}"
        parsed.notes.append(str(parsed.table.problem(rows, view.present, fault, remedy)))
    if view.present == view.grade or view.absent is not None:
        return ~absent & ~empty
    present = parse.among(cells, parse.YES)
    parsed.report(
        ~present & ~parse.among(cells, [*markers, *parse.NO]),
        view.present,
        "the value is neither yes nor no",
        f"Correct it, or list under views.{name}.absent the values that mean no such finding.",
    )
    return present
