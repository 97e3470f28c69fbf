"""Opens every file and query of a spec, and sees that each has the columns it needs."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import NamedTuple

from molcore_schemas._checking.parsed import Layout, ParsedTable, Source, by_layout, layouts
from molcore_schemas._paths import expand, location, names, short_names
from molcore_schemas._problems import DataError, Problem
from molcore_schemas._reading.delimited import COMPRESSED
from molcore_schemas._reading.options import Query
from molcore_schemas._reading.sources import blocks_of, read_query, read_table
from molcore_schemas._reading.table import Block, Table, Wanted
from molcore_schemas._spec.columns import FileSpec
from molcore_schemas._spec.model import Spec

Entry = str | Query
"""The path of one file, or a query."""


class SpecFile(NamedTuple):
    """A file or query, as one layout reads it. `name` is what messages call it."""

    layout: Layout
    entry: Entry
    name: str
    wanted: Wanted
    settings: FileSpec

    def blocks(self, size: int) -> list[Block | None]:
        """Divide it into blocks of about `size` bytes. The one block None is all of it."""
        if isinstance(self.entry, Query):
            return [None]
        return blocks_of(location(self.entry), self.wanted, self.settings.read, size)

    def read(self, block: Block | None = None) -> Table:
        options = self.settings.read
        if isinstance(self.entry, Query):
            table = read_query(self.name, self.entry, self.wanted, options)
            return table.without_lines(options.lines_to_skip(self.name))
        path = location(self.entry)
        try:
            return replace(read_table(path, self.wanted, options, block), file=self.name)
        except DataError as error:
            renamed = [
                replace(problem, file=self.name) if problem.file == path.name else problem
                for problem in error.problems
            ]
            raise DataError(renamed) from None


class SpecFiles:
    """The tables that a spec names.

    Parameters
    ----------
    graded : whether grades and groups are needed.
    extras : further columns that some table must have.
    trained : the model's spec, which says which table each feature must be in. Without it, a
        view takes from the table of cases the features that its own files all lack.
    listed : the files, if the spec's globs have been expanded before.
    read : gives each file's table, in place of reading it whole.

    Attributes
    ----------
    spec : the spec, with `from_cases` filled in.
    tables : those that could be read. `problems` says why the others could not.
    """

    def __init__(
        self,
        spec: Spec,
        *,
        graded: bool,
        extras: Sequence[str] = (),
        trained: Spec | None = None,
        listed: Sequence[SpecFile] | None = None,
        read: Callable[[SpecFile], Table] | None = None,
    ) -> None:
        self.spec = spec
        self.tables: list[ParsedTable] = []
        self.problems: list[Problem] = []
        self._graded = graded
        self._trained = trained
        split = [spec.split.column] if spec.split and graded else []
        self._extras = [*extras, *split, *spec.decide.needs]
        self._shared: dict[tuple[str, str], Table] = {}

        if trained:
            self._borrow({name: view.from_cases for name, view in trained.views.items()})
        files = self._list() if listed is None else listed
        for file in files:
            try:
                self.tables.append(self._opened(file, read or self._read))
            except DataError as error:
                self.problems += error.problems
        if not trained:
            self._borrow({view: self._only_in_table_of_cases(view) for view in spec.views})
        self._check_columns()
        if spec.ids == "per-file":
            self.problems += _name_scopes(self.tables)
        if graded and not trained and self.tables:
            self.tables[0].notes += _unused_keys(spec, files)

    def _list(self) -> list[SpecFile]:
        """Every file and query, once for each layout that reads it."""
        found = [
            (layout, entry)
            for layout in layouts(self.spec, graded=self._graded)
            for entry in self._entries(layout)
        ]
        name_of = _names([entry for _, entry in found])
        files = []
        for layout, entry in found:
            settings = self.spec.for_file(layout.view, entry if isinstance(entry, str) else "")
            wanted = self._wanted(layout, settings)
            files.append(SpecFile(layout, entry, name_of[entry], wanted, settings))
        return files

    def _entries(self, layout: Layout) -> list[Entry]:
        """The layout's files and queries, with its globs expanded."""
        entries: list[Entry] = []
        for entry in self.spec.views[layout.view].data if layout.view else self.spec.data:
            matching = [entry] if isinstance(entry, Query) else expand(entry)
            if not matching:
                fault = "no file matches it"
                remedy = "Correct the glob. It is relative to the spec, or to --data-dir."
                self.problems.append(Problem(str(entry), fault, remedy, code="unreadable-file"))
            entries += matching
        return list(dict.fromkeys(entries))

    def _wanted(self, layout: Layout, settings: FileSpec) -> Wanted:
        spec = self.spec
        # Until all files are open, a view's features may turn out to be in the table of cases.
        may_borrow = self._trained is None and layout.view and spec.data
        unsure = layout.features if may_borrow else []
        required = [
            column
            for column in layout.required
            if (column not in unsure or column in spec.case)
            and column not in layout.optional_columns
        ]
        optional = [*unsure, *layout.optional_columns, *settings.where]
        optional += [*self._view_filter(layout), *self._extras]
        if spec.group:
            optional.append(spec.group)
        return Wanted(required, optional, settings.aliases)

    def _opened(self, file: SpecFile, read: Callable[[SpecFile], Table]) -> ParsedTable:
        entry = file.entry
        folder = Path(entry.folder) if isinstance(entry, Query) else location(entry).parent
        table = ParsedTable(
            self.spec,
            file.layout,
            file.settings,
            replace(read(file), wanted=file.wanted),
            source=Source.FILE,
            folder=folder.absolute(),
            path="" if isinstance(entry, Query) else entry,
        )
        table.fill_in(file.layout.lacking(table.table.has))
        return table

    def _read(self, file: SpecFile) -> Table:
        """Read a whole file. Views that pick their rows from one table read it only once."""
        if not self._view_filter(file.layout):
            return file.read()
        key = (file.name, repr(file.settings.read))
        table = self._shared.get(key)
        # In a workbook, which has an epoch, the wanted columns choose the sheet.
        if table is None or table.epoch or None in map(table.position, file.wanted.required):
            table = self._shared[key] = file.read()
        return table

    def _view_filter(self, layout: Layout) -> list[str]:
        """The columns by which a view picks its rows."""
        return list(self.spec.views[layout.view].where) if layout.view else []

    def _only_in_table_of_cases(self, view: str) -> list[str]:
        """The view's features that the table of cases has, and none of the view's own files."""
        of_view = [table.table for table in self.tables if table.layout.view == view]
        of_cases = [table.table for table in self.tables if table.layout.view is None]
        if not of_view:
            return []
        return [
            column
            for column in self.spec.views[view].features
            if any(table.has(column) for table in of_cases)
            and not any(table.has(column) for table in of_view)
        ]

    def _borrow(self, borrowed: dict[str, list[str]]) -> None:
        """Let the views take these features from the table of cases."""
        views = dict(self.spec.views)
        for name, view in views.items():
            if view.data and self.spec.data and borrowed.get(name):
                taken = {*view.from_cases, *borrowed[name]}
                from_cases = [column for column in view.features if column in taken]
                views[name] = view.replace(from_cases=from_cases)
        if views == self.spec.views:
            return
        self.spec = self.spec.replace(views=views)
        layout_of = {layout.view: layout for layout in layouts(self.spec, graded=self._graded)}
        for table in self.tables:
            table.spec = self.spec
            table.layout = layout_of[table.layout.view]

    def _check_columns(self) -> None:
        """Report the tables that lack a column, or have it twice, and leave them out."""
        spec = self.spec
        all_were_read = bool(self.tables) and not self.problems
        sound = []
        for files in by_layout(self.tables):
            # A column that some of a table's files have is needed in all of them.
            common = [column for column in [*spec.where, *self._extras] if _any_has(files, column)]
            for file in files:
                needed = [*file.layout.required, *common, *self._view_filter(file.layout)]
                needed += [column for column in file.settings.where if column not in spec.where]
                problems = list(_missing(file.table, needed))
                self.problems += problems
                if not problems:
                    sound.append(file)
        if all_were_read:
            somewhere = [*spec.where, spec.group] if self._graded else []
            for column in [*somewhere, *self._extras]:
                if column and not _any_has(self.tables, column):
                    self.problems += _missing(self.tables[0].table, [column])
        self.tables = sound


def _any_has(tables: list[ParsedTable], column: str) -> bool:
    return any(table.table.has(column) for table in tables)


def _names(entries: list[Entry]) -> dict[Entry, str]:
    """What messages call each file and query."""
    queries = list(dict.fromkeys(entry for entry in entries if isinstance(entry, Query)))
    found: dict[Entry, str] = {
        query: f"query {number}" if len(queries) > 1 else "the query"
        for number, query in enumerate(queries, 1)
    }
    found.update(short_names({entry for entry in entries if isinstance(entry, str)}).items())
    return found


def _missing(table: Table, columns: list[str]) -> Iterator[Problem]:
    """A problem for each of these columns that the table does not have exactly once."""
    for column in dict.fromkeys(columns):
        try:
            if table.position(column) is None:
                yield table.wanted.lacks(table.file, table.header, table.header_line, column)
        except DataError as error:
            yield from error.problems


def _unused_keys(spec: Spec, files: Sequence[SpecFile]) -> Iterator[Problem]:
    paths = [file.entry for file in files if isinstance(file.entry, str)]
    for name in spec.files:
        if not any(names(name, path) for path in paths):
            fault = f"`files` describes {name!r}, which is none of the files that were read"
            yield Problem("the spec", fault, "", code="unused-key")


def _name_scopes(files: list[ParsedTable]) -> list[Problem]:
    """Under `ids: per-file`, name what each file's ids are counted within.

    That is the file's name without the words that name its table, so crashes_2017.csv and
    units_2017.csv are both "2017". It stays the same as further files arrive.
    """
    if not files:
        return []
    words = {file: _words(file.table.file) for file in files}
    tables = by_layout(files)
    in_every_table = set.intersection(
        *({word for file in of_table for word in words[file]} for of_table in tables)
    )
    for of_table in tables:
        in_every_file = set.intersection(*(set(words[file]) for file in of_table))
        naming_the_table = in_every_file - in_every_table
        for file in of_table:
            file.scope = "-".join(word for word in words[file] if word not in naming_the_table)

    problems = []
    fault = "under `ids: per-file`, its name does not show whose ids it shares"
    remedy = "Name files that belong together alike: cases_2017.csv, cracks_2017.csv."
    for of_table in tables:
        scopes = [file.scope for file in of_table]
        other_scopes = {file.scope for file in files if file not in of_table}
        matches_no_other = other_scopes and other_scopes.isdisjoint(scopes)
        for file in of_table:
            if scopes.count(file.scope) > 1 or matches_no_other:
                problems.append(Problem(file.table.file, fault, remedy, code="file-names"))
    return problems


def _words(file: str) -> list[str]:
    """The words and numbers in a file's name, without its endings."""
    path = PurePath(file.lower())
    if path.suffix in COMPRESSED:
        path = path.with_suffix("")
    return re.findall(r"\d+|[^\W\d_]+", str(path.with_suffix("")))
