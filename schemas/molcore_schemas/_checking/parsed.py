"""Which tables a spec has, and which columns each must hold."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from molcore_schemas._columns.base import CellReader, Fault, TableFormat
from molcore_schemas._problems import WARNINGS, Problem
from molcore_schemas._reading.cells import Cells
from molcore_schemas._reading.table import Table
from molcore_schemas._spec.files import FileSpec
from molcore_schemas._spec.model import Spec
from molcore_schemas._text import yaml_text


@dataclass(frozen=True, eq=False)
class Layout:
    """The columns of the table of cases (`view` is None), or of one view's table of findings.

    Attributes
    ----------
    case : the id columns.
    views : the views whose findings it holds, each with the features that make a row a finding.
    labels : its columns for the roles "label", "at_least" and "at_most".
    grades : its columns of the findings' grades, by view.
    optional : sets of required columns that a table may lack altogether, as cases that are yet to
        come have neither grades nor the findings of `earlier` views.
    """

    view: str | None
    case: Sequence[str]
    views: dict[str, list[str]]
    features: list[str]
    labels: dict[str, str]
    grades: dict[str, str]
    required: list[str]
    optional: list[list[str]]

    def lacking(self, has: Callable[[str], bool]) -> list[str]:
        """The columns that a table may do without, if it `has` only some."""
        return [column for own in self.optional if not any(map(has, own)) for column in own]


def layouts(
    spec: Spec,
    *,
    graded: bool,
    tables: Collection[str | None] | None = None,
    case: Sequence[str] | None = None,
) -> list[Layout]:
    """The table of cases comes first. Unless `graded`, grades are read only as history.

    A request may have other `tables` and `case` columns than the spec's own files have.
    """
    if tables is None:
        tables = [*[None] * bool(spec.data), *(n for n, view in spec.views.items() if view.data)]
    case, found = spec.case if case is None else case, []
    for name in (name for name in (None, *spec.views) if name in tables):
        views = {
            view: [c for c in own.features if not (None in tables and c in own.from_cases)]
            for view, own in spec.views.items()
            if view == name or (name is None and view not in tables)
        }
        has_case_columns = name is None or None not in tables
        features = [column for own in views.values() for column in own]
        features += spec.shared if has_case_columns else []
        if name is None:
            features += [column for view in spec.views.values() for column in view.from_cases]
        features = list(dict.fromkeys(features))
        roles = {"label": spec.label, "at_least": spec.at_least, "at_most": spec.at_most}
        reads = graded or spec.history
        labels = {role: c for role, c in roles.items() if c and reads and has_case_columns}
        grades = {v: column for v in views if reads and (column := spec.views[v].grade)}
        present = [column for v in views if (column := spec.views[v].present)]
        present += [column for v in views if name is None for column in spec.views[v].where]
        required = [*case, *features, *present, *labels.values(), *grades.values()]
        required += spec.history.columns if spec.history and has_case_columns else []
        layout = Layout(name, case, views, features, labels, grades, [*dict.fromkeys(required)], [])
        layout.optional.extend(_optional(spec, layout) if spec.history and not graded else [])
        found.append(layout)
    return found


def _optional(spec: Spec, layout: Layout) -> list[list[str]]:
    needed = {*layout.case, *spec.timing.columns, *spec.features_known_before}
    needed |= {own.present for own in spec.views.values() if own.present and not own.earlier}
    sets = [[column] for column in layout.labels.values()]
    sets += [[c] for view, c in layout.grades.items() if view not in spec.earlier_views]
    sets.append([c for c in layout.required if [c] not in sets])
    return [kept for own in sets if (kept := [c for c in own if c not in needed])]


class ParsedTable:
    """A file, query, frame or list of objects, as one layout reads it.

    Attributes
    ----------
    settings : the spec's keys for reading, after what `files` says of this file.
    path : of its file, if it is one.
    scope : under `ids: per-file`, what its ids are counted within, such as "2017".
    places : in a request, each row's place in the list or table that it came in.
    faulty : marks the rows that have a problem.

    The steps of reading fill in these arrays, each with an entry per row:

    ids : for each id column and for the group, the number of the row's value.
    key : the number of all its id columns together. `id` is the same without the scope.
    values, ranks, present : each feature; each column of grades; whether it is a view's finding.
    case : the position of its case.
    """

    def __init__(
        self,
        spec: Spec,
        layout: Layout,
        settings: FileSpec,
        table: Table,
        folder: Path | None = None,
        places: np.ndarray | None = None,
    ) -> None:
        self.spec, self.layout, self.settings, self.table = spec, layout, settings, table
        self.places, self.path, self.scope = places, "", ""
        self.format = TableFormat.of(settings.read, folder, table.epoch, table.instants)
        self.filled_in: list[str] = []
        self.problems: list[Problem] = []
        self.notes: list[Problem] = []
        self.faulty = np.zeros(len(table), dtype=bool)
        self.key = self.id = self.case = np.empty(0, dtype=int)
        self.ids: dict[str, np.ndarray] = {}
        self.values: dict[str, Any] = {}
        self.ranks: dict[str, np.ndarray] = {}
        self.present: dict[str, np.ndarray] = {}
        self._decimal = self.format.decimal  # as declared, for typed numbers that become text
        self._cells: dict[str, Cells] = {}
        self._explained: dict[str | None, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.table)

    def fill_in(self, columns: list[str]) -> None:
        """Give the table these columns, with no value in them."""
        if columns:
            table, self.filled_in = self.table, columns
            arrays = [*table.arrays, *(pa.repeat("", len(table)) for _ in columns)]
            self.table = replace(table, header=[*table.header, *columns], arrays=arrays)

    def raw(self, column: str) -> Cells:
        if column not in self._cells:
            array = self.table.arrays[self.table.position(column) or 0]
            self._cells[column] = Cells(array, self._decimal)
        return self._cells[column]

    def cells(self, column: str) -> Cells:
        """The column after its `map`."""
        options = self.settings.column(column)
        return self.raw(column).mapped(options.translate) if options.map else self.raw(column)

    def read(self, reader: CellReader) -> tuple[Any, list[Fault]]:
        return reader.read(reader.translated(self.raw(reader.column)))

    def matches(self, where: Mapping[str, list[str]]) -> np.ndarray:
        """The rows that have one of the values, in each of these columns that the table has."""
        mask = np.ones(len(self), dtype=bool)
        for column, values in where.items():
            if self.table.has(column):
                mask &= self.cells(column).among(values)
        return mask

    def keep(self, mask: np.ndarray) -> None:
        """Leave out the other rows."""
        if mask.all():
            return
        self.table, self._cells = self.table.keep(mask), {}
        self.faulty, self.key, self.id = self.faulty[mask], self.key[mask], self.id[mask]
        self.places = None if self.places is None else self.places[mask]
        columns: Any
        for columns in (self.ids, self.values, self.ranks, self.present, self._explained):
            columns.update({name: column[mask] for name, column in columns.items()})

    def report(
        self, rows: np.ndarray, column: str | None, fault: str, remedy: str, code: str
    ) -> None:
        """Record what is noticed in the rows of a mask, unless it is accepted or explained."""
        if not rows.any() or self.spec.accepts(code, column):
            return
        for explained in {None, column} & set(self._explained):
            rows = rows & ~self._explained[explained]
        if rows.any():
            problem = self.table.problem(np.flatnonzero(rows), column, fault, remedy, code)
            (self.notes if code in WARNINGS else self.problems).append(problem)
            self.faulty |= rows & (code not in WARNINGS)

    def explain(self, rows: np.ndarray, column: str | None = None) -> None:
        """Say nothing more of these cells, or of the whole rows, as their cause is on record."""
        self._explained[column] = rows | self._explained.get(column, False)

    def note(self, code: str, text: str, remedy: str = "") -> None:
        self.notes.append(Problem(self.table.file, text, remedy, code=code))

    def setting(self, column: str, options: dict[str, Any]) -> str:
        """The line of a spec that gives the column these options in this file alone."""
        return f"files: {yaml_text({self.table.file: {'columns': {column: options}}})}"


def stacked(arrays: Sequence[Any]) -> Any:
    """One parsed column of several tables, end to end."""
    if len(arrays) == 1:
        return arrays[0]
    if isinstance(arrays[0], pd.Categorical):
        return pd.api.types.union_categoricals(arrays, sort_categories=True)
    if isinstance(arrays[0], np.ndarray):
        return np.concatenate(arrays)
    return pd.concat(map(pd.Series, arrays)).array


def by_layout(tables: Iterable[ParsedTable]) -> list[list[ParsedTable]]:
    """The files of the table of cases and of each view, in their order."""
    found: dict[str | None, list[ParsedTable]] = {}
    for table in tables:
        found.setdefault(table.layout.view, []).append(table)
    return list(found.values())


def holders(tables: Iterable[ParsedTable], column: str) -> list[ParsedTable]:
    """The tables that give a further column: those of the cases, if they have it."""
    found = [own for own in tables if own.table.has(column)]
    return [own for own in found if own.layout.view is None] or found
