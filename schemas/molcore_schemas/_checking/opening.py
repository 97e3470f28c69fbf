"""Opens every file and query of a spec, and sees that each has the columns it needs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePath

from molcore_schemas._checking.parsed import Layout, ParsedTable, by_layout, layouts
from molcore_schemas._paths import expand, location, names, short_names
from molcore_schemas._problems import DataError, Problem
from molcore_schemas._reading.delimited import COMPRESSED
from molcore_schemas._reading.options import Query, ReadOptions
from molcore_schemas._reading.sources import read_query, read_table
from molcore_schemas._reading.table import Block, Table, Wanted
from molcore_schemas._spec.files import FileSpec
from molcore_schemas._spec.model import Spec


class SpecFiles:
    """The tables that a spec names.

    Parameters
    ----------
    graded : whether grades and groups are needed.
    extras : further columns that some table must have.
    trained : the model's spec, which says which table each feature must be in. Without it, a
        view takes from the table of cases the features that its own files all lack.

    Attributes
    ----------
    spec : the spec, with `from_cases` filled in.
    tables : those that could be read. `problems` says why the others could not.
    """

    def __init__(
        self, spec: Spec, graded: bool, extras: Sequence[str], trained: Spec | None
    ) -> None:
        self.spec, self._graded, self._extras = spec, graded, extras
        self.tables: list[ParsedTable] = []
        self.problems: list[Problem] = []
        self._shared: dict[tuple[str, str], Table] = {}
        if trained:
            self._borrow({name: view.from_cases for name, view in trained.views.items()})
        listed = [(own, self._entries(own)) for own in layouts(self.spec, graded=graded)]
        self._names = _names([entry for _, entries in listed for entry in entries])
        for layout, entries in listed:
            for entry in entries:
                try:
                    self.tables.append(self._open(layout, entry, lenient=trained is None))
                except DataError as error:
                    self.problems += error.problems
        if not trained:
            self._borrow({name: self._only_of_cases(name) for name in spec.views})
        self._check_columns()
        if spec.ids == "per-file":
            self.problems += _name_scopes(self.tables)
        for name in spec.files if graded and not trained and self.tables else ():
            if not any(isinstance(path, str) and names(name, path) for path in self._names):
                fault = f"`files` describes {name!r}, which is none of the files that were read"
                self.tables[0].notes.append(Problem("the spec", fault, "", code="unused-key"))

    def _entries(self, layout: Layout) -> list[str | Query]:
        entries: list[str | Query] = []
        for entry in self.spec.views[layout.view].data if layout.view else self.spec.data:
            if not (found := [entry] if isinstance(entry, Query) else expand(entry)):
                remedy = "Correct the glob. It is relative to the spec, or to --data-dir."
                fault, code = "no file matches it", "unreadable-file"
                self.problems.append(Problem(str(entry), fault, remedy, code=code))
            entries += found
        return list(dict.fromkeys(entries))

    def _open(self, layout: Layout, entry: str | Query, lenient: bool) -> ParsedTable:
        spec, path = self.spec, entry if isinstance(entry, str) else ""
        settings, filters = spec.for_file(layout.view, path), self._view_filter(layout)
        unsure = layout.features if lenient and layout.view and spec.data else []
        required = [c for c in layout.required if c not in unsure or c in spec.case]
        spare = layout.lacking(lambda _: False)
        required, unsure = [c for c in required if c not in spare], [*unsure, *spare]
        optional = [*unsure, *settings.where, *filters, *self._extras, *filter(None, [spec.group])]
        wanted = Wanted(required, optional, settings.aliases)
        table = self._table(layout, entry, wanted, settings)
        folder = Path(entry.folder) if isinstance(entry, Query) else Path(entry).parent
        own = ParsedTable(spec, layout, settings, replace(table, wanted=wanted), folder.absolute())
        own.path = path
        own.fill_in(layout.lacking(own.table.has))
        return own

    def _table(
        self, layout: Layout, entry: str | Query, wanted: Wanted, settings: FileSpec
    ) -> Table:
        """Views that pick their rows from one table read it once."""
        key, filters = (self._names[entry], repr(settings.read)), self._view_filter(layout)
        table = self._shared.get(key) if filters else None
        if table is None or table.epoch or any(table.position(c) is None for c in wanted.required):
            table = read_entry(entry, self._names[entry], wanted, settings.read)
        if filters:
            self._shared[key] = table
        return table

    def _view_filter(self, layout: Layout) -> list[str]:
        return list(self.spec.views[layout.view].where) if layout.view else []

    def _only_of_cases(self, view: str) -> list[str]:
        def holders(column: str) -> set[str | None]:
            return {own.layout.view for own in self.tables if own.table.has(column)} & {None, view}

        opened = any(own.layout.view == view for own in self.tables)
        return [c for c in self.spec.views[view].features if opened and holders(c) == {None}]

    def _borrow(self, borrowed: dict[str, list[str]]) -> None:
        """Let the views take these features from the table of cases."""
        views = dict(self.spec.views)
        for name, view in views.items():
            if view.data and self.spec.data and (more := borrowed.get(name)):
                columns = [c for c in view.features if c in view.from_cases or c in more]
                views[name] = view.replace(from_cases=columns)
        if views != self.spec.views:
            self.spec = self.spec.replace(views=views)
            found = {own.view: own for own in layouts(self.spec, graded=self._graded)}
            for own in self.tables:
                own.spec, own.layout = self.spec, found[own.layout.view]

    def _check_columns(self) -> None:
        """Leaves out the tables that lack a column, or have it twice."""
        spec, sound, all_read = self.spec, [], self.tables and not self.problems
        for files in by_layout(self.tables):
            # A column that some of a table's files have is needed in all of them.
            common = [c for c in [*spec.where, *self._extras] if any(f.table.has(c) for f in files)]
            for own in files:
                its_own = [column for column in own.settings.where if column not in spec.where]
                needed = [*own.layout.required, *common, *self._view_filter(own.layout), *its_own]
                self.problems += (found := list(_missing(own.table, needed)))
                sound += [] if found else [own]
        somewhere = filter(None, [*spec.where, spec.group] if self._graded else [])
        for column in [*somewhere, *self._extras] if all_read else []:
            if not any(own.table.has(column) for own in self.tables):
                self.problems += _missing(self.tables[0].table, [column])
        self.tables = sound


def _names(entries: list[str | Query]) -> dict[str | Query, str]:
    """What messages call each file and query."""
    queries = list(dict.fromkeys(entry for entry in entries if isinstance(entry, Query)))
    found: dict[str | Query, str] = {
        query: f"query {n}" if len(queries) > 1 else "the query"
        for n, query in enumerate(queries, 1)
    }
    found.update(short_names({entry for entry in entries if isinstance(entry, str)}).items())
    return found


def read_entry(
    entry: str | Query, name: str, wanted: Wanted, options: ReadOptions, block: Block | None = None
) -> Table:
    if isinstance(entry, Query):
        return read_query(name, entry, wanted, options).without_lines(options._lines_to_skip(name))
    try:
        return replace(read_table(path := location(entry), wanted, options, block), file=name)
    except DataError as error:
        named = [replace(p, file=name) if p.file == path.name else p for p in error.problems]
        raise DataError(named) from None


def _missing(table: Table, columns: list[str]) -> Iterator[Problem]:
    for column in dict.fromkeys(columns):
        try:
            if table.position(column) is None:
                yield table.wanted.lacks(table.file, table.header, table.header_line, column)
        except DataError as error:
            yield from error.problems


def _name_scopes(files: list[ParsedTable]) -> Iterator[Problem]:
    """Under `ids: per-file`, name what each file's ids are counted within.

    That is the file's name without the words that name its table, so crashes_2017.csv and
    units_2017.csv are both "2017". It stays the same as further files arrive.
    """
    words = {file: _words(file.table.file) for file in files}
    tables = by_layout(files)
    everywhere = set.intersection(*({w for p in own for w in words[p]} for own in tables or [[]]))
    for own in tables:
        of_table = set.intersection(*(set(words[file]) for file in own)) - everywhere
        for file in own:
            file.scope = "-".join(word for word in words[file] if word not in of_table)
    for own in tables:
        scopes = [file.scope for file in own]
        others = {file.scope for file in files if file not in own}
        for file in own:
            if scopes.count(file.scope) > 1 or (others and not others & set(scopes)):
                fault = "under `ids: per-file`, its name does not show whose ids it shares"
                remedy = "Name files that belong together alike: cases_2017.csv, cracks_2017.csv."
                yield Problem(file.table.file, fault, remedy, code="file-names")


def _words(file: str) -> list[str]:
    path = PurePath(file.lower())
    path = path.with_suffix("") if path.suffix in COMPRESSED else path
    return re.findall(r"\d+|[^\W\d_]+", str(path.with_suffix("")))
