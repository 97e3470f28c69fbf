"""Opens every file and query of a spec, and sees that each has the columns it needs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from molcore_schemas._checking.layouts import Layout, layouts
from molcore_schemas._checking.listing import Listing, SpecFile, list_files
from molcore_schemas._checking.lookups import Lookups
from molcore_schemas._checking.parsed import ParsedTable, by_layout
from molcore_schemas._checking.scopes import name_scopes
from molcore_schemas._paths import expand, names
from molcore_schemas._problems import DataError, Problem
from molcore_schemas._reading.nesting import unnested
from molcore_schemas._reading.table import Table
from molcore_schemas._reading.wanted import Wanted
from molcore_schemas._spec.columns import FileSpec
from molcore_schemas._spec.model import Spec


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
    lookups : the spec's, if they have been read before.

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
        lookups: Lookups | None = None,
    ) -> None:
        self.spec = spec
        self.tables: list[ParsedTable] = []
        self.problems: list[Problem] = []
        self._graded = graded
        self._trained = trained
        split = [spec.split.column] if spec.split and graded else []
        self._extras = [*extras, *split, *spec.decide.needs]
        self._tags = [*spec.list_columns, *extras]
        self._shared: dict[tuple[str, str], Table] = {}

        if trained:
            self._borrow({name: view.from_cases for name, view in trained.views.items()})
        files = self._list() if listed is None else listed
        for file in files:
            with self._noting_problems():
                self.tables.append(file.opened(self.spec, (read or self._read)(file)))
        self._unnest()
        self.lookups = lookups or Lookups(spec, self._extras)
        if not self._look_up():
            self.tables = []  # they would only be said to lack its columns
        if not trained:
            self._borrow({view: self._only_in_table_of_cases(view) for view in spec.views})
        for table in self.tables:
            self._fill_in(table)
        self._check_columns()
        if spec.ids == "per-file":
            self.problems += name_scopes([table for table in self.tables if not table.is_listed])
        if graded and not trained and self.tables:
            self.tables[0].notes += _unused_keys(spec, files)

    @contextmanager
    def _noting_problems(self) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            self.problems += error.problems

    def _layouts(self) -> dict[str | None, Layout]:
        return {layout.view: layout for layout in layouts(self.spec, graded=self._graded)}

    def _list(self) -> list[SpecFile]:
        """Every file and query, once for each layout that reads it."""
        spec = self.spec
        listings = [
            Listing(
                layout,
                spec.views[view].data if view else spec.data,
                partial(spec.for_file, view),
                partial(self._wanted, layout),
            )
            for view, layout in self._layouts().items()
        ]
        files, problems = list_files(spec, listings)
        self.problems += problems
        return files

    def _wanted(self, layout: Layout, settings: FileSpec) -> Wanted:
        spec = self.spec
        # Until all files are open, a view's features may turn out to be in the table of cases.
        may_borrow = self._trained is None and spec.data
        unsure = layout.features if may_borrow and layout.view else []
        required = [
            column
            for column in layout.required
            if (column not in unsure or column in layout.case)
            and column not in layout.optional_columns
        ]
        optional = [*unsure, *layout.optional_columns, *settings.where]
        optional += [*self.spec.view_filter(layout.view), *self._extras]
        if spec.group:
            optional.append(spec.group)
        spare = spec.lookup_keys
        lists = {}
        if layout.view is None:
            spare += spec.feature_names if may_borrow else []
            lists = self._wanted_in_lists(settings)
        wanted = Wanted(required, optional, settings.aliases, lists, spare, self._tags)
        return wanted.without(set(required) - set(layout.case)) if spec.lookups else wanted

    def _wanted_in_lists(self, settings: FileSpec) -> dict[str, Wanted]:
        """For each field that lists findings, the columns of all views that are nested in it."""
        columns: dict[str, list[str]] = {}
        for view, layout in self._layouts().items():
            if view and (field := self.spec.views[view].nested):
                columns.setdefault(field, []).extend(self._wanted(layout, settings).all)
        return {
            field: Wanted([], names, settings.aliases, tags=self._tags)
            for field, names in columns.items()
        }

    def _read(self, file: SpecFile) -> Table:
        """Read a whole file. Views that pick their rows from one table read it only once."""
        if not self.spec.view_filter(file.layout.view):
            return file.read()
        key = (file.name, repr(file.settings.read))
        table = self._shared.get(key)
        if not (table and table.is_whole and all(map(table.has, file.wanted.required))):
            table = self._shared[key] = file.read()
        return table

    def _unnest(self) -> None:
        """Make a table of the findings that each file of cases lists, for each nested view."""
        of_cases = [table for table in self.tables if table.layout.view is None]
        for view, layout in self._layouts().items():
            field = view and self.spec.views[view].nested
            for cases in of_cases if field else []:
                with self._noting_problems():
                    wanted = self._wanted(layout, self.spec.for_file(view, cases.path))
                    table, owners = unnested(cases.table, str(field), wanted)
                    self.tables.append(cases.listing(layout, table, owners))

    def _look_up(self) -> bool:
        """Join the lookups, if they are sound. In training, even an unused one is checked."""
        with self._noting_problems():
            if self._graded and not self._trained:
                self.lookups.read_all()
            self.lookups.join(self.tables, self._lacking)
            return True
        return False

    def _lacking(self, table: ParsedTable) -> list[str]:
        """The columns that a lookup may add: those that it needs, or that no other table has."""
        others = [other for other in self.tables if other.layout.view != table.layout.view]
        wanted = table.table.wanted
        needed = [*table.layout.required, *table.view_filter]
        return [
            column
            for column in wanted.all
            if not table.table.has(column)
            and column not in wanted.lists
            and (column in needed or not _any_has(others, column))
        ]

    def _fill_in(self, table: ParsedTable) -> None:
        """Add the columns that a table may lack, with no value in them."""
        if table.owner is None or table.table.header:
            table.fill_in(table.layout.lacking(table.table.has))
            return
        # No case lists a finding, so nothing shows which fields those have.
        columns = list(dict.fromkeys([*table.layout.required, *table.view_filter]))
        table.fill_in(columns)
        if table.table.listed_in not in table.owner.filled_in:
            table.filled_in = []

    def _only_in_table_of_cases(self, view: str) -> list[str]:
        """The view's features that the table of cases has, and none of the view's own files."""
        of_view = [table.table for table in self.tables if table.layout.view == view]
        of_cases = [table.table for table in self.tables if table.layout.view is None]
        if not any(table.header for table in of_view):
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
            if view.has_table and self.spec.data and borrowed.get(name):
                taken = {*view.from_cases, *borrowed[name]}
                from_cases = [column for column in view.features if column in taken]
                views[name] = view.replace(from_cases=from_cases)
        if views == self.spec.views:
            return
        self.spec = self.spec.replace(views=views)
        layout_of = self._layouts()
        for table in self.tables:
            table.spec = self.spec
            table.layout = layout_of[table.layout.view]

    def _check_columns(self) -> None:
        """Report the tables that lack a column, or have it twice, and leave them out."""
        spec = self.spec
        all_were_read = bool(self.tables) and not self.problems
        sound: list[ParsedTable] = []
        for files in by_layout(self.tables):
            # A column that some of a table's files have is needed in all of them.
            optional = self._extras if files[0].is_listed else [*spec.where, *self._extras]
            common = [column for column in optional if _any_has(files, column)]
            for file in files:
                needed = [*file.layout.required, *self.spec.view_filter(file.layout.view)]
                needed += common if len(file) or not file.is_listed else []
                needed += [column for column in file.settings.where if column not in spec.where]
                problems = list(_missing(file, needed))
                self.problems += problems
                if not problems and file.owner in (None, *sound):
                    sound.append(file)
        if all_were_read:
            of_rows = [*spec.where, spec.group] if self._graded else []
            anywhere = list(self._extras)
            if self._graded or self.problems:  # new cases may bring a lookup's columns instead
                anywhere += spec.lookup_keys
            unlisted = [table for table in self.tables if not table.is_listed]
            absent = [column for column in of_rows if column and not _any_has(unlisted, column)]
            absent += [column for column in anywhere if not _any_has(self.tables, column)]
            self.problems += _missing(self.tables[0], absent)
        self.tables = sound


def _any_has(tables: list[ParsedTable], column: str) -> bool:
    return any(table.table.has(column) for table in tables)


def _missing(parsed: ParsedTable, columns: list[str]) -> Iterator[Problem]:
    """A problem for each of these columns that the table does not have exactly once."""
    for column in dict.fromkeys(columns):
        try:
            if parsed.table.position(column) is None:
                yield parsed.lacks(column)
        except DataError as error:
            yield from error.problems


def _unused_keys(spec: Spec, files: Sequence[SpecFile]) -> Iterator[Problem]:
    paths = [file.entry for file in files if isinstance(file.entry, str)]
    of_lookups = [entry for lookup in spec.lookups for entry in lookup.data]
    paths += [path for entry in of_lookups if isinstance(entry, str) for path in expand(entry)]
    for name in spec.files:
        if not any(names(name, path) for path in paths):
            fault = f"`files` describes {name!r}, which is none of the files that were read"
            yield Problem("the spec", fault, "", code="unused-key")
