"""Lists the files and queries that a spec names, each with its name and with how it is read."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from molcore_schemas._checking.layouts import Layout
from molcore_schemas._checking.parsed import ParsedTable, Source
from molcore_schemas._paths import expand, location, short_names
from molcore_schemas._problems import DataError, Problem
from molcore_schemas._reading.options import Query
from molcore_schemas._reading.queries import read_query
from molcore_schemas._reading.sources import (
    blocks_of,
    is_one_record,
    read_records,
    read_table,
)
from molcore_schemas._reading.table import Block, Table
from molcore_schemas._reading.wanted import Wanted
from molcore_schemas._spec.columns import FileSpec
from molcore_schemas._spec.model import Spec

Entry = str | Query
"""The path of one file, a glob of files with a record each, or a query."""


class Listing(NamedTuple):
    """One table of a spec: its entries under `data`, and how the file with a path is read."""

    layout: Layout
    data: Sequence[Entry]
    settings: Callable[[str], FileSpec]
    wanted: Callable[[FileSpec], Wanted]


class SpecFile(NamedTuple):
    """A file or query, as one layout reads it. `name` is what messages call it.

    Files with a record each are read together, as the `members` of their glob.
    """

    layout: Layout
    entry: Entry
    name: str
    wanted: Wanted
    settings: FileSpec
    members: Sequence[str] = ()

    def blocks(self, size: int) -> list[Block | None]:
        """Divide it into blocks of about `size` bytes. The one block None is all of it."""
        if isinstance(self.entry, Query) or self.members:
            return [None]
        return blocks_of(location(self.entry), self.wanted, self.settings.read, size)

    def read(self, block: Block | None = None) -> Table:
        options = self.settings.read
        if isinstance(self.entry, Query):
            table = read_query(self.name, self.entry, self.wanted, options)
            return table.without_lines(options.lines_to_skip(self.name))
        if self.members:
            return read_records(self.name, self.members, self.wanted, options)
        path = location(self.entry)
        try:
            return replace(read_table(path, self.wanted, options, block), file=self.name)
        except DataError as error:
            renamed = [
                replace(problem, file=self.name) if problem.file == path.name else problem
                for problem in error.problems
            ]
            raise DataError(renamed) from None

    def opened(self, spec: Spec, table: Table) -> ParsedTable:
        """What was read of it, ready to be parsed."""
        entry = self.members[0] if self.members else self.entry
        folder = Path(entry.folder) if isinstance(entry, Query) else location(entry).parent
        return ParsedTable(
            spec,
            self.layout,
            self.settings,
            replace(table, wanted=self.wanted),
            source=Source.FILE,
            folder=folder.absolute(),
            path=_path_of(self.entry),
        )


def list_files(spec: Spec, listings: Sequence[Listing]) -> tuple[list[SpecFile], list[Problem]]:
    """Every file and query, once for each table that has it; and the globs that match nothing."""
    found: list[tuple[Listing, Entry, Sequence[str]]] = []
    problems = []
    for listing in listings:
        entries: dict[Entry, Sequence[str]] = {}
        for entry in listing.data:
            matching = {entry: ()} if isinstance(entry, Query) else _matches(spec, listing, entry)
            if not matching:
                remedy = "Correct the glob. It is relative to the spec, or to --data-dir."
                fault = "no file matches it"
                problems.append(Problem(str(entry), fault, remedy, code="unreadable-file"))
            entries.update(matching.items())
        found += [(listing, entry, members) for entry, members in entries.items()]

    name_of = _names([entry for _, entry, _ in found])
    files = []
    for listing, entry, members in found:
        settings = listing.settings(_path_of(entry))
        wanted = listing.wanted(settings)
        files.append(SpecFile(listing.layout, entry, name_of[entry], wanted, settings, members))
    return files, problems


def _path_of(entry: Entry) -> str:
    return "" if isinstance(entry, Query) else entry


def _matches(spec: Spec, listing: Listing, entry: str) -> Mapping[str, Sequence[str]]:
    """The entries that a path or a glob stands for, each with its members."""
    paths = expand(entry)
    if len(paths) < 2:
        return dict.fromkeys(paths, ())
    settings = listing.settings(paths[0])
    if not is_one_record(location(paths[0]), listing.wanted(settings), settings.read):
        return dict.fromkeys(paths, ())
    if all(column.declared_type != "image" for column in spec.columns.values()):
        return {entry: paths}
    by_folder: dict[str, list[str]] = {}  # a picture's path starts from the folder of its table
    for path in paths:
        by_folder.setdefault(str(location(path).with_name(location(entry).name)), []).append(path)
    return by_folder


def _names(entries: list[Entry]) -> dict[Entry, str]:
    """What messages call each file and query."""
    queries = list(dict.fromkeys(entry for entry in entries if isinstance(entry, Query)))
    found: dict[Entry, str] = {
        query: f"query {number}" if len(queries) > 1 else "the query"
        for number, query in enumerate(queries, 1)
    }
    found.update(short_names({entry for entry in entries if isinstance(entry, str)}).items())
    return found
