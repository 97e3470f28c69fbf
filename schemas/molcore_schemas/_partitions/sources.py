"""Which files a spec reads, and how each falls into blocks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from molcore_schemas._checking.layout import Layout
from molcore_schemas._checking.opening import SpecFiles, read_entry
from molcore_schemas._checking.parsed import ParsedTable
from molcore_schemas._paths import location
from molcore_schemas._problems import DataError
from molcore_schemas._reading.files import blocks_of
from molcore_schemas._reading.headers import Wanted
from molcore_schemas._reading.queries import Query
from molcore_schemas._reading.table import Block, Table, columns_of
from molcore_schemas._spec.files import FileSpec
from molcore_schemas._spec.model import Spec


class Source(NamedTuple):
    """A file or query, as one layout reads it. `name` is what messages call it."""

    layout: Layout
    entry: str | Query
    name: str
    wanted: Wanted
    settings: FileSpec

    def blocks(self, size: int) -> list[Block | None]:
        if isinstance(self.entry, Query):
            return [None]
        return blocks_of(location(self.entry), self.wanted, self.settings.read, size)

    def read(self, block: Block | None) -> Table:
        return read_entry(self.entry, self.name, self.wanted, self.settings.read, block)


@dataclass(frozen=True, eq=False)
class Plan:
    """The sources of a spec. They are listed once, so a file that arrives meanwhile is not read.

    `trained` is the spec of the model that is to grade the cases. Without one, they are graded.
    """

    spec: Spec
    trained: Spec | None
    sources: list[Source] = field(default_factory=list)

    @classmethod
    def of(cls, spec: Spec, trained: Spec | None = None) -> Plan:
        def note(source: Source) -> Table:
            plan.sources.append(source)
            header = source.wanted.all
            return Table(source.name, header, columns_of([], len(header)), np.arange(0))

        if problems := _Files(plan := cls(spec, trained), note).problems:
            raise DataError(problems)
        return plan

    def opened(self, tables: list[Table]) -> tuple[SpecFiles, dict[ParsedTable, int]]:
        """As if each source held only its entry in `tables`. Also says which each has become."""
        places = {(own.layout.view, own.name): place for place, own in enumerate(self.sources)}
        files = _Files(self, lambda own: tables[places[own.layout.view, own.name]], self.sources)
        return files, {own: places[own.layout.view, own.table.file] for own in files.tables}


class _Files(SpecFiles):
    """Takes each table from `table_of`, and the files from `listed` once that is known."""

    def __init__(
        self, plan: Plan, table_of: Callable[[Source], Table], listed: list[Source] | None = None
    ) -> None:
        self._table_of, self._listed, spec = table_of, listed, plan.spec
        split = [spec.split.column] if spec.split and not plan.trained else []
        super().__init__(spec, not plan.trained, [*split, *spec.decide.needs], plan.trained)

    def _entries(self, layout: Layout) -> list[str | Query]:
        if self._listed is None:
            return super()._entries(layout)
        return [source.entry for source in self._listed if source.layout.view == layout.view]

    def _table(
        self, layout: Layout, entry: str | Query, wanted: Wanted, settings: FileSpec
    ) -> Table:
        return self._table_of(Source(layout, entry, self._names[entry], wanted, settings))
