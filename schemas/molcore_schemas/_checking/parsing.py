"""One table of text becomes a typed frame, and a list of the cells that do not parse.

The frame's columns are named by role: "case:<column>", "group", "feature:<column>", "label",
"at_least", "at_most", "grade:<view>" and "present:<view>". Grades are ranks.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from molcore_schemas._checking import cells as parse
from molcore_schemas._checking.layout import Source
from molcore_schemas._problems import Problem
from molcore_schemas._reading.table import TextTable, mask_of
from molcore_schemas._spec.model import Spec

_TOTAL = re.compile(r"(?i)(grand |sub-? ?)?(totals?|sum|summe|gesamt|mean|average)\s*:?")


@dataclass
class Parsed:
    """`faulty` marks the rows that have a problem."""

    source: Source
    table: TextTable
    frame: pd.DataFrame = field(default_factory=pd.DataFrame)
    problems: list[Problem] = field(default_factory=list)
    faulty: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.faulty = np.zeros(len(self.table), dtype=bool)

    def report(
        self, rows: np.ndarray, column: str | None, fault: str, remedy: str, skippable: bool = True
    ) -> None:
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        if len(rows):
            self.problems.append(self.table.problem(rows, column, fault, remedy, skippable))
            self.faulty[rows] = True


def feature_cells(spec: Spec, source: Source, table: TextTable) -> dict[str, Any]:
    found = {}
    for column in source.features:
        allowed = {value.lower() for value in spec._column(column).values or ()}
        markers = [marker for marker in spec._markers(column) if marker.lower() not in allowed]
        found[column] = parse.blanked(table.column(column), markers)
    return found


def column_kinds(spec: Spec, tables: list[dict[str, Any]]) -> dict[str, str]:
    """Each feature's type: as declared, or as all the files that hold it suggest."""
    kinds = {}
    for column in spec._features:
        samples = [parse.spread_sample(cells[column]) for cells in tables if column in cells]
        chunks = [chunk for s in samples for chunk in getattr(s, "chunks", [s])]
        kinds[column] = spec._column(column)._kind or parse.kind_of(
            pa.chunked_array(chunks, pa.string())
        )
    return kinds


def parse_table(
    spec: Spec, source: Source, table: TextTable, features: dict[str, Any], kinds: dict[str, str]
) -> Parsed:
    parsed = Parsed(source, table)
    parsed.problems += table.damage()
    columns: dict[str, Any] = {f"case:{c}": _text(table.column(c)) for c in spec.case}
    if spec.group and (groups := table.column(spec.group)) is not None:
        columns["group"] = _text(groups)
    numeric = _numbers(parsed, {c: cells for c, cells in features.items() if kinds[c] == "number"})
    for column, cells in features.items():
        columns[f"feature:{column}"] = (
            numeric[column] if column in numeric else parse.categories(cells)
        )
    for view in source.views:
        columns[f"present:{view}"] = _presence(spec, view, parsed, features)
    graded = source.labels | {f"grade:{view}": column for view, column in source.grades.items()}
    for role, column in graded.items():
        view_spec = spec.views[role[6:]] if role.startswith("grade:") else None
        absent = view_spec.absent or [] if view_spec and view_spec.present == column else []
        blanks = [*spec._markers(column), *spec.ungraded, *absent]
        columns[role] = parse.ranks(table.column(column), spec.scale, blanks)
    parsed.frame = pd.DataFrame(columns, index=pd.RangeIndex(len(table)), copy=False)
    _report_totals(parsed, numeric)
    return parsed


def _text(cells: Any) -> Any:
    return pd.array(cells, dtype="str")


def _numbers(parsed: Parsed, columns: dict[str, Any]) -> dict[str, np.ndarray]:
    read = parsed.source.read
    decimal = read.decimal or {",": ".", ".": ","}.get(read.thousands or "")
    if decimal is None:
        decimal = _decimal_mark(parsed, columns)
    results = {c: parse.numbers(cells, decimal, read.thousands) for c, cells in columns.items()}
    _report_units(parsed, results)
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
    return {column: values for column, (values, _) in results.items()}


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


def _report_units(parsed: Parsed, results: dict[str, tuple[np.ndarray, np.ndarray]]) -> None:
    """A first row with words in its numeric columns, and no number."""
    if len(parsed.table) < 2:
        return
    worded = [
        column
        for column, (_, faulty) in results.items()
        if faulty[0] and re.search(r"[^\d\s.,'+-]", parsed.table.column(column)[0].as_py())
    ]
    if len(worded) > 1 and all(np.isnan(values[0]) for values, _ in results.values()):
        remedy = f"If so, set read.skip_lines: [{parsed.table.lines[0]}]."
        parsed.report(np.array([0]), worded[0], "the row seems to hold units, not data", remedy)
        for column in worded:
            results[column][1][0] = False


def _report_totals(parsed: Parsed, numeric: dict[str, np.ndarray]) -> None:
    """A last row that is called a total, or that holds the sums of the rest."""
    table, last = parsed.table, len(parsed.table) - 1
    if last < 2:
        return
    texts = [
        (name, cells[last].as_py().strip())
        for name, cells in zip(table.header, table.cells, strict=True)
    ]
    name, text = next((pair for pair in texts if pair[1]), ("", ""))
    unique_name = table.header.count(name) == 1
    called = bool(_TOTAL.fullmatch(text)) and unique_name
    called = called and mask_of(pc.equal(table.column(name), text)).sum() == 1
    with np.errstate(all="ignore"):
        sums = [
            np.isclose(values[last], np.nansum(values[:last]), rtol=1e-6)
            for values in numeric.values()
            if np.isfinite(values[last]) and np.count_nonzero(np.nan_to_num(values[:last])) > 4
        ]
    if called or (len(sums) > 1 and all(sums)):
        remedy = "If so, set read.skip_lines: [-1], which leaves out the last row."
        column = name if unique_name else None
        parsed.report(np.array([last]), column, "the row seems to hold totals, not a case", remedy)


def _presence(spec: Spec, name: str, parsed: Parsed, features: dict[str, Any]) -> np.ndarray:
    view = spec.views[name]
    if view.present is None:
        if view.data:
            return np.ones(len(parsed.table), dtype=bool)
        return np.any([mask_of(pc.is_valid(features[column])) for column in view.features], axis=0)
    cells, markers = parsed.table.column(view.present), ["", *spec._markers(view.present)]
    if view.present == view.grade:
        meaningful = parse.among(cells, [*spec.scale, *spec.ungraded])
        return ~parse.among(cells, view.absent or []) & (meaningful | ~parse.among(cells, markers))
    if view.absent is not None:
        return ~parse.among(cells, [*markers, *view.absent])
    present = parse.among(cells, parse.YES)
    parsed.report(
        ~present & ~parse.among(cells, [*markers, *parse.NO]),
        view.present,
        "the value is neither yes nor no",
        f"Correct it, or list under views.{name}.absent the values that mean no such finding.",
    )
    return present
