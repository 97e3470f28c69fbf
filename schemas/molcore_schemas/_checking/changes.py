"""Problems for the files of a table that are written unlike the others, with their remedies."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from molcore.columns import type_named
from molcore.errors import listed
from molcore.internal import (
    FEWEST_TO_COMPARE,
    UNKNOWN,
    FileRows,
    Jump,
    concat_arrays,
    feature_jumps,
    files_without_findings,
    grade_jumps,
    reversed_stretch,
)
from molcore_schemas._checking.columns import Columns
from molcore_schemas._checking.linking import NO_CASE, Links
from molcore_schemas._checking.parsed import ParsedTable
from molcore_schemas._problems import Problem


def check_changes(tables: list[ParsedTable], columns: Columns) -> Iterator[Problem]:
    """Jumps in a column's coding, unit or share of empty cells, and in the mix of grades."""
    tables = [table for table in tables if (~table.faulty).sum() >= FEWEST_TO_COMPARE]
    if not tables:
        return
    layout = tables[0].layout
    files = [_rows(table) for table in tables]
    for column in layout.features:
        jumps = feature_jumps(files, column, type_named(columns.kinds[column]))
        yield from _problems(jumps, tables, column)

    ranks = {}
    for view, column in layout.grades.items():
        ranks[column] = [table.finding_ranks[view] for table in tables]
    if "label" in layout.labels:
        ranks[layout.labels["label"]] = [table.label_ranks["label"] for table in tables]
    for column, of_tables in ranks.items():
        yield from _check_grades(dict(zip(tables, of_tables, strict=True)), column)


def check_coverage(links: Links) -> Iterator[Problem]:
    """Files of cases that have no finding of a view which is common in the others.

    If a year's file of findings is missing, its cases would be graded too low.
    """
    files = links.listing
    if len(files) < 2 or files[0].layout.view:
        return
    file_of_case = np.repeat(np.arange(len(files)), list(map(len, files)))[links.first_rows]
    n_cases = np.bincount(file_of_case, minlength=len(files))
    for view in dict.fromkeys(table.layout.view for table in links.tables if table.layout.view):
        tables = [table for table in links.tables if table.layout.view == view]
        cases = concat_arrays([table.case[table.present[view]] for table in tables])
        with_finding = pd.unique(cases[cases != NO_CASE])
        n_with = np.bincount(file_of_case[with_finding], minlength=len(files))
        places, share = files_without_findings(n_cases, n_with)
        for place in places:
            fault = (
                f"none of its {n_cases[place]:,} cases has a finding in view {view!r}, against "
                f"{share:.0%} of those in other files"
            )
            remedy = f"If a file of findings is missing, add it to views.{view}.data."
            yield Problem(files[place].table.file, fault, remedy, code="missing-findings")


def _rows(table: ParsedTable) -> FileRows:
    return FileRows(table.values, table.faulty, table.groups)


def _check_grades(ranks: dict[ParsedTable, np.ndarray], column: str) -> Iterator[Problem]:
    tables = [table for table in ranks if (ranks[table] != UNKNOWN).sum() >= FEWEST_TO_COMPARE]
    if len(tables) > 1:
        files = [_rows(table) for table in tables]
        jumps = grade_jumps(files, [ranks[table] for table in tables], tables[0].spec.scale)
        yield from _problems(jumps, tables, column)
    for table in tables:
        if stretch := reversed_stretch(table.values, ranks[table]):
            first, last = table.table.lines[list(stretch)]
            place = f"from about {table.table.unit} {first} to {last}"
            fault = f"{place}, the grades run the other way with the features"
            remedy = "If they are reversed there, put those rows in a file with its own `map`."
            yield Problem(table.table.file, fault, remedy, column, code="grade-change")


def _problems(jumps: list[Jump], tables: list[ParsedTable], column: str) -> Iterator[Problem]:
    """One problem for each code. It is told of the first file that has it, and names the rest."""
    for code in dict.fromkeys(jump.change.code for jump in jumps):
        first, *others = (jump for jump in jumps if jump.change.code == code)
        table = tables[first.odd]
        fault = f"beside {tables[first.usual].table.file}, {first.change.evidence}"
        if others:
            fault += f"; likewise {listed([tables[jump.odd].table.file for jump in others], 50)}"
        remedy = f"If the file means the same, set {table.setting(column, first.change.options)}."
        yield Problem(table.table.file, fault, remedy, column, code=code)
