"""Opens every file, query or frame of a spec, and sees that each has the columns it needs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePath

import pandas as pd

from molcore_schemas._checking.layout import Source, sources
from molcore_schemas._checking.part import Part, by_source
from molcore_schemas._paths import expand, names, short_names
from molcore_schemas._problems import DataError, Problem
from molcore_schemas._reading.database import read_query
from molcore_schemas._reading.decoding import COMPRESSED
from molcore_schemas._reading.files import read_table
from molcore_schemas._reading.headers import Wanted
from molcore_schemas._reading.table import TextTable
from molcore_schemas._reading.typed import read_frame
from molcore_schemas._spec.model import Spec
from molcore_schemas._spec.queries import Query


class Opening:
    """The tables of a spec, as text.

    Parameters
    ----------
    graded : whether grades, groups and the column of the split are needed.
    also : further columns that some table must have.

    Attributes
    ----------
    spec : the spec, with `from_cases` filled in where the tables show it.
    parts : the tables that could be read. `problems` says why the others could not.
    """

    def __init__(self, spec: Spec, graded: bool, also: Sequence[str] = ()) -> None:
        self.spec, self._graded = spec, graded
        self.parts: list[Part] = []
        self.problems: list[Problem] = []
        self.notes: list[str] = []
        split = [spec.split.column] if spec.split else []
        self._anywhere = [*also, *filter(None, [spec.group, *split] if graded else [])]
        self._shared: dict[tuple[str, str], TextTable] = {}

    def read_frames(self, frames: Mapping[str | None, pd.DataFrame]) -> None:
        for source in sources(self.spec, graded=self._graded):
            spec, name = self.spec.for_file(None, source.read), source.view or "cases"
            try:
                wanted = Wanted(source.required, aliases=spec.aliases)
                table = read_frame(name, frames[source.view], wanted, spec.read)
                self.parts.append(Part(source, spec, table))
            except DataError as error:
                self.problems += error.problems
        self._check_columns(in_files=False)

    def read_files(self, *, may_borrow: bool) -> None:
        """If it `may_borrow`, a view takes from the table of cases what its own files all lack."""
        listed = [(s, self._entries(s)) for s in sources(self.spec, graded=self._graded)]
        short = short_names({e for _, entries in listed for e in entries if isinstance(e, str)})
        for source, entries in listed:
            for entry in entries:
                try:
                    self.parts.append(self._read(source, entry, short, may_borrow))
                except DataError as error:
                    self.problems += error.problems
        if may_borrow and self.spec.data:
            self._borrow()
        self._check_columns(in_files=True)
        if self.spec.ids == "per-file":
            self.problems += _name_batches(self.parts)
        self.notes += [
            f"`files` describes {name!r}, which is none of the files that were read."
            for name in self.spec.files
            if may_borrow and self._graded and not any(names(name, path) for path in short)
        ]

    def _entries(self, source: Source) -> list[str | Query]:
        entries: list[str | Query] = []
        for entry in source.files:
            found = [entry] if isinstance(entry, Query) else expand(entry)
            if not found:
                remedy = "Correct the glob. It is relative to the spec, or to --data-dir."
                self.problems.append(Problem(str(entry), "no file matches it", remedy))
            entries += found
        return list(dict.fromkeys(entries))

    def _read(
        self, source: Source, entry: str | Query, short: dict[str, str], lenient: bool
    ) -> Part:
        spec = self.spec.for_file(entry if isinstance(entry, str) else None, source.read)
        unsure = source.features if lenient and source.view and spec.data else []
        required = [c for c in source.required if c not in unsure or c in spec.case]
        optional = [*unsure, *spec.where, *self._view_filter(source), *self._anywhere]
        wanted = Wanted(required, optional, spec.aliases)
        # Views that pick their rows from one table read it once.
        key = repr(entry) + str(getattr(entry, "url", "")), repr(spec.read)
        table = self._shared.get(key) if self._view_filter(source) else None
        if table is None or table.epoch or any(table.position(c) is None for c in required):
            table = self._table(source, entry, short, wanted, spec)
        if self._view_filter(source):
            self._shared[key] = table
        folder = Path(entry.folder) if isinstance(entry, Query) else Path(entry).parent
        return Part(source, spec, replace(table, wanted=wanted), folder.absolute())

    def _table(
        self, source: Source, entry: str | Query, short: dict[str, str], wanted: Wanted, spec: Spec
    ) -> TextTable:
        if isinstance(entry, Query):
            data = [*self.spec.data, *(e for view in self.spec.views.values() for e in view.data)]
            queries = list(dict.fromkeys(e for e in data if isinstance(e, Query)))
            name = f"query {queries.index(entry) + 1}" if len(queries) > 1 else "the query"
            table = read_query(name, entry, wanted, spec.read)
            return table.without_lines(spec.read._lines_to_skip(name))
        path = Path(entry)
        try:
            return replace(read_table(path, wanted, spec.read), file=short[entry])
        except DataError as error:
            named = (
                replace(p, file=short[entry]) if p.file == path.name else p for p in error.problems
            )
            raise DataError(list(named)) from None

    def _view_filter(self, source: Source) -> list[str]:
        return list(self.spec.views[source.view].where) if source.view else []

    def _borrow(self) -> None:
        views = dict(self.spec.views)
        for own in by_source(self.parts):
            if name := own[0].source.view:
                borrowed = [
                    column
                    for column in views[name].features
                    if column in views[name].from_cases
                    or {p.source.view for p in self.parts if p.table.has(column)} & {None, name}
                    == {None}
                ]
                views[name] = views[name].model_copy(update={"from_cases": borrowed})
        if views != self.spec.views:
            self.spec = self.spec.model_copy(update={"views": views})
            found = {source.view: source for source in sources(self.spec, graded=self._graded)}
            for part in self.parts:
                part.source = found[part.source.view]
                part.spec = part.spec.model_copy(update={"views": views})

    def _check_columns(self, *, in_files: bool) -> None:
        """Leaves out the parts that lack a column, or have it twice."""
        sound, unread = [], bool(self.problems)
        filters = [column for column in self.spec.where if self._graded]
        for own in by_source(self.parts):
            # A column that some of a table's files have is needed in all of them.
            common = [*self.spec.where, *(c for c in self._anywhere if c != self.spec.group)]
            needed = [column for column in common if any(p.table.has(column) for p in own)]
            needed += self._view_filter(own[0].source) if in_files else []
            for part in own:
                its_own = [c for c in part.spec.where if c not in self.spec.where]
                found = list(_missing(part, [*part.source.required, *needed, *its_own]))
                self.problems += found
                sound += [] if found else [part]
        for column in [*filters, *self._anywhere] if self.parts and not unread else []:
            if not any(part.table.has(column) for part in self.parts):
                self.problems += _missing(self.parts[0], [column])
        self.parts = sound


def _missing(part: Part, columns: list[str]) -> Iterator[Problem]:
    table = part.table
    for column in dict.fromkeys(columns):
        try:
            if table.position(column) is None:
                yield table.wanted.lacks(table.file, table.header, table.header_line, column)
        except DataError as error:
            yield from error.problems


def _name_batches(parts: list[Part]) -> Iterator[Problem]:
    """Under `ids: per-file`, name what each file's ids are counted within.

    That is the file's name without the words that name its table, so crashes_2017.csv and
    units_2017.csv are both "2017". It stays the same as further files arrive.
    """
    words = {part: _words(part.table.file) for part in parts}
    tables = by_source(parts)
    everywhere = set.intersection(*({w for p in own for w in words[p]} for own in tables or [[]]))
    for own in tables:
        of_table = set.intersection(*(set(words[part]) for part in own)) - everywhere
        for part in own:
            part.batch = "-".join(word for word in words[part] if word not in of_table)
    for own in tables:
        batches = [part.batch for part in own]
        others = {part.batch for part in parts if part not in own}
        for part in own:
            if batches.count(part.batch) > 1 or (others and not others & set(batches)):
                fault = "under `ids: per-file`, its name does not show whose ids it shares"
                remedy = "Name files that belong together alike: cases_2017.csv, cracks_2017.csv."
                yield Problem(part.table.file, fault, remedy)


def _words(file: str) -> list[str]:
    path = PurePath(file.lower())
    path = path.with_suffix("") if path.suffix in COMPRESSED else path
    return re.findall(r"\d+|[^\W\d_]+", str(path.with_suffix("")))
