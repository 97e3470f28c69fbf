"""Problems for the files of a table that are written unlike the others, with their remedies."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from molcore.columns import type_named
from molcore.errors import listed
from molcore.internal import (
    FEWEST_TO_COMPARE,
    UNKNOWN,
    FileRows,
    Jump,
    feature_jumps,
    grade_jumps,
    reversed_stretch,
)
from molcore_schemas._checking.columns import Columns
from molcore_schemas._checking.parsed import ParsedTable
from molcore_schemas._problems import Problem


def check_changes(tables: list[ParsedTable], columns: Columns) -> Iterator[Problem]:
    """Changes in how a feature is recorded, and in the grades."""
    tables = [table for table in tables if (~table.faulty).sum() >= FEWEST_TO_COMPARE]
    if not tables:
        return
    layout = tables[0].layout
    kinds = {column: type_named(columns.kinds[column]) for column in layout.features}
    yield from _problems(feature_jumps([_rows(table) for table in tables], kinds), tables)

    ranks = {}
    for view, column in layout.grades.items():
        ranks[column] = [table.finding_ranks[view] for table in tables]
    if "label" in layout.labels:
        ranks[layout.labels["label"]] = [table.label_ranks["label"] for table in tables]
    for column, of_tables in ranks.items():
        yield from _check_grades(dict(zip(tables, of_tables, strict=True)), column)


def _rows(table: ParsedTable) -> FileRows:
    return FileRows(table.values, table.faulty, table.groups)


def _check_grades(ranks: dict[ParsedTable, np.ndarray], column: str) -> Iterator[Problem]:
    tables = [table for table in ranks if (ranks[table] != UNKNOWN).sum() >= FEWEST_TO_COMPARE]
    if len(tables) > 1:
        files = [_rows(table) for table in tables]
        jumps = grade_jumps(files, [ranks[table] for table in tables], column, tables[0].spec.scale)
        yield from _problems(jumps, tables)
    for table in tables:
        if stretch := reversed_stretch(_rows(table), ranks[table]):
            first, last = table.table.lines[list(stretch)]
            place = f"from about {table.table.unit} {first} to {last}"
            fault = f"{place}, the grades run the other way with the features"
            remedy = "If they are reversed there, put those rows in a file with its own `map`."
            yield Problem(table.table.file, fault, remedy, column, code="grade-change")


def _problems(jumps: list[Jump], tables: list[ParsedTable]) -> Iterator[Problem]:
    """One problem for each column and code. It is told of the first file, and names the rest."""
    by_cause = defaultdict(list)
    for jump in jumps:
        by_cause[jump.column, jump.change.code].append(jump)
    for (column, code), (first, *others) in by_cause.items():
        table = tables[first.odd]
        fault = f"beside {tables[first.usual].table.file}, {first.change.evidence}"
        if others:
            fault += f"; likewise {listed([tables[jump.odd].table.file for jump in others], 50)}"
        remedy = f"If the file means the same, set {table.setting(column, first.change.options)}."
        yield Problem(table.table.file, fault, remedy, column, code=code)
