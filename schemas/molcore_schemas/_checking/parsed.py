"""One table on its way from cells to values: its columns, and what is noticed in it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path

import numpy as np
import pyarrow as pa

from molcore.columns import Cells, ColumnReader, Fault
from molcore.internal import Array
from molcore_schemas._checking.proofs import Proofs, Question
from molcore_schemas._fields import yaml_text
from molcore_schemas._problems import WARNINGS, Problem
from molcore_schemas._reading.table import Table
from molcore_schemas._spec.columns import FileSpec
from molcore_schemas._spec.model import Spec


class Source(Enum):
    """What a table was read from."""

    FILE = "a file or a query that the spec names"
    FRAME = "a data frame that is given to a model"
    REQUEST = "a list of objects that is given to a model, as JSON has them"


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
    optional: list[list[str]] = field(default_factory=list)

    @property
    def optional_columns(self) -> list[str]:
        return [column for columns in self.optional for column in columns]

    def lacking(self, has: Callable[[str], bool]) -> list[str]:
        """The columns of those `optional` sets of which a table `has` none."""
        absent_sets = [columns for columns in self.optional if not any(map(has, columns))]
        return [column for columns in absent_sets for column in columns]


def layouts(
    spec: Spec,
    *,
    graded: bool,
    tables: Collection[str | None] | None = None,
    case: Sequence[str] | None = None,
) -> list[Layout]:
    """The layout of each of a spec's tables, with that of the cases first.

    Unless `graded`, grades are read only as history. A request may have other `tables` and `case`
    columns than the spec's own files have. Among `tables`, None is the table of cases.
    """
    if tables is None:
        with_data: list[str | None] = [name for name, view in spec.views.items() if view.data]
        tables = [None, *with_data] if spec.data else with_data
    return [
        _layout(spec, table, tables, spec.case if case is None else case, graded)
        for table in (None, *spec.views)
        if table in tables
    ]


def _layout(
    spec: Spec, table: str | None, tables: Collection[str | None], case: Sequence[str], graded: bool
) -> Layout:
    has_table_of_cases = None in tables
    # Without a table of cases, each table of findings repeats what describes a whole case.
    describes_cases = table is None or not has_table_of_cases
    held_views = [name for name in spec.views if name not in tables] if table is None else [table]

    views = {}
    for name in held_views:
        borrowed = spec.views[name].from_cases if has_table_of_cases else []
        views[name] = [column for column in spec.views[name].features if column not in borrowed]
    features = [column for columns in views.values() for column in columns]
    if describes_cases:
        features += spec.shared
    if table is None:
        features += [column for view in spec.views.values() for column in view.from_cases]

    labels = {}
    grades = {}
    if graded or spec.history:
        roles = {"label": spec.label, "at_least": spec.at_least, "at_most": spec.at_most}
        labels = {role: column for role, column in roles.items() if column and describes_cases}
        of_views = {name: spec.views[name].grade for name in views}
        grades = {name: column for name, column in of_views.items() if column}

    required = [*case, *features, *filter(None, (spec.views[name].present for name in views))]
    if table is None:
        required += [column for name in views for column in spec.views[name].where]
    required += [*labels.values(), *grades.values()]
    if spec.history and describes_cases:
        required += spec.history.columns

    layout = Layout(
        view=table,
        case=case,
        views=views,
        features=list(dict.fromkeys(features)),
        labels=labels,
        grades=grades,
        required=list(dict.fromkeys(required)),
    )
    if spec.history and not graded:
        return replace(layout, optional=_not_known_beforehand(spec, layout))
    return layout


def _not_known_beforehand(spec: Spec, layout: Layout) -> list[list[str]]:
    """The sets of columns that cases lack while they are yet to come.

    Each column of grades may be absent alone. What only earlier cases have is absent together.
    """
    needed = {*layout.case, *spec.timing.columns, *spec.features_known_before}
    needed |= {view.present for view in spec.views.values() if view.present and not view.earlier}
    of_grades = list(layout.labels.values())
    of_grades += [
        column for view, column in layout.grades.items() if view not in spec.earlier_views
    ]
    sets = [[column] for column in of_grades if column not in needed]
    the_rest = [column for column in layout.required if column not in {*of_grades, *needed}]
    return [*sets, the_rest] if the_rest else sets


class ParsedTable:
    """A file, query, frame or list of objects, as one layout reads it.

    Attributes
    ----------
    source : which of those it is.
    settings : the spec's keys for reading, after what `files` says of this file.
    path : of its file, if it is one.
    scope : under `ids: per-file`, what its ids are counted within, such as "2017".
    filled_in : the optional columns that it lacked, and was given empty.
    proofs : in a partition, what the rest of its file shows.
    problems, notes : the errors and the warnings that have been noticed so far.

    These arrays have an entry per row. The steps of reading fill them in.

    places : in a frame or a request, the row's place in the list or table that it came in.
    row_numbers : in a partition, its number among the rows of all partitions.
    faulty : whether it has a problem.
    ids : for each id column, the number of its value.
    key : the number of all its id columns together. `id` is the same without the scope.
    groups : the number of its group, or UNKNOWN. None if the table has no groups.
    values : for each feature, its value.
    label_ranks : for each role in `layout.labels`, its rank.
    finding_ranks : for each view in `layout.grades`, the rank of its finding.
    present : for each view, whether it is a finding.
    case : the position of its case.
    """

    def __init__(
        self,
        spec: Spec,
        layout: Layout,
        settings: FileSpec,
        table: Table,
        *,
        source: Source,
        folder: Path | None = None,
        path: str = "",
        places: np.ndarray | None = None,
    ) -> None:
        self.spec = spec
        self.layout = layout
        self.settings = settings
        self.table = table
        self.source = source
        self.path = path
        self.scope = ""
        self.format = settings.table_format(folder, table.epoch, table.instants)
        self.filled_in: list[str] = []
        self.proofs: Proofs | None = None
        self.problems: list[Problem] = []
        self.notes: list[Problem] = []

        self.places = places
        self.row_numbers: np.ndarray | None = None
        self.faulty = np.zeros(len(table), dtype=bool)
        self.ids: dict[str, np.ndarray] = {}
        self.key = self.id = self.case = np.empty(0, dtype=int)
        self.groups: np.ndarray | None = None
        self.values: dict[str, Array] = {}
        self.label_ranks: dict[str, np.ndarray] = {}
        self.finding_ranks: dict[str, np.ndarray] = {}
        self.present: dict[str, np.ndarray] = {}

        self._declared_decimal = self.format.decimal  # for typed numbers that become text
        self._cells: dict[str, Cells] = {}
        self._explained: dict[str | None, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.table)

    @property
    def in_file(self) -> bool:
        """Whether it is a file or a query, and not something that is given to a model."""
        return self.source is Source.FILE

    @property
    def has_grades(self) -> bool:
        """Whether some column of grades is read from it."""
        return bool(self.layout.labels or self.layout.grades)

    def fill_in(self, columns: list[str]) -> None:
        """Give the table these columns, with no value in them."""
        if not columns:
            return
        self.filled_in = columns
        header = [*self.table.header, *columns]
        arrays = [*self.table.arrays, *(pa.repeat("", len(self)) for _ in columns)]
        self.table = replace(self.table, header=header, arrays=arrays)

    def raw(self, column: str) -> Cells:
        """The column as it is written."""
        if column not in self._cells:
            array = self.table.arrays[self.table.position(column) or 0]
            self._cells[column] = Cells(array, self._declared_decimal)
        return self._cells[column]

    def cells(self, column: str) -> Cells:
        """The column after its `map`."""
        options = self.settings.column(column)
        return self.raw(column).mapped(options.translate) if options.map else self.raw(column)

    def in_whole_file(self, about: str, here: Counter[str]) -> Counter[str]:
        """How many of the file's cells show each fact, given how many of this table's do."""
        if self.proofs is None:
            return here
        return self.proofs.in_whole_file(Question(self.layout.view, self.table.file, about), here)

    def read(self, reader: ColumnReader) -> tuple[Array, list[Fault]]:
        """Parse the reader's column. Also returns why some cells could not be parsed."""
        return reader.read(reader.translated(self.raw(reader.column)))

    def matches(self, where: Mapping[str, list[str]]) -> np.ndarray:
        """The rows that have one of the values, in each of these columns that the table has."""
        mask = np.ones(len(self), dtype=bool)
        for column, values in where.items():
            if self.table.has(column):
                mask &= self.cells(column).among(values)
        return mask

    def keep(self, mask: np.ndarray) -> None:
        """Leave out the other rows. It is done before the rows are linked to their cases."""
        if mask.all():
            return

        def kept(array: np.ndarray | None) -> np.ndarray | None:
            return None if array is None else array[mask]

        def keep_in(arrays: dict) -> None:
            arrays.update({name: array[mask] for name, array in arrays.items()})

        self.table = self.table.keep(mask)
        self._cells = {}
        self.faulty = self.faulty[mask]
        self.key = self.key[mask]
        self.id = self.id[mask]
        self.places = kept(self.places)
        self.row_numbers = kept(self.row_numbers)
        self.groups = kept(self.groups)
        for arrays in (self.ids, self.values, self.label_ranks, self.finding_ranks, self.present):
            keep_in(arrays)
        keep_in(self._explained)

    def report(
        self, rows: np.ndarray, column: str | None, fault: str, remedy: str, code: str
    ) -> None:
        """Record what is noticed in the rows of a mask, unless it is accepted or explained."""
        if not rows.any() or self.spec.accepts(code, column):
            return
        for explained in {None, column} & set(self._explained):
            rows = rows & ~self._explained[explained]
        if not rows.any():
            return
        problem = self.table.problem(np.flatnonzero(rows), column, fault, remedy, code)
        if code in WARNINGS:
            self.notes.append(problem)
        else:
            self.problems.append(problem)
            self.faulty |= rows

    def explain(self, rows: np.ndarray, column: str | None = None) -> None:
        """Say nothing more of these cells, or of the whole rows, as their cause is on record."""
        self._explained[column] = rows | self._explained.get(column, False)

    def note(self, code: str, text: str, remedy: str = "") -> None:
        """Record a warning about the whole table."""
        self.notes.append(Problem(self.table.file, text, remedy, code=code))

    def setting(self, column: str, options: Mapping[str, object]) -> str:
        """The line of a spec that gives the column these options in this file alone."""
        return f"files: {yaml_text({self.table.file: {'columns': {column: options}}})}"


def by_layout(tables: Iterable[ParsedTable]) -> list[list[ParsedTable]]:
    """Group the files of the table of cases, and those of each view, in their order."""
    found: dict[str | None, list[ParsedTable]] = {}
    for table in tables:
        found.setdefault(table.layout.view, []).append(table)
    return list(found.values())


def holders(tables: Iterable[ParsedTable], column: str) -> list[ParsedTable]:
    """The tables that give a further column: those of the cases, if they have it."""
    with_column = [table for table in tables if table.table.has(column)]
    return [table for table in with_column if table.layout.view is None] or with_column
