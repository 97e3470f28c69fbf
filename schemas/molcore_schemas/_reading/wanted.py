"""The columns that are wanted of a table, by which its header is found."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property, lru_cache

from molcore.errors import did_you_mean, listed
from molcore.internal import name_key
from molcore.limits import MAX_COLUMNS
from molcore_schemas._fields import restore, yaml_text
from molcore_schemas._problems import DataError, Problem, failure

_MOST_MISSING = 50


def named(header: Sequence[str]) -> list[str]:
    """Name each column. One whose header is blank is called by its place, as in "column 3"."""
    return [name if name.strip() else f"column {place}" for place, name in enumerate(header, 1)]


class Wanted:
    """The columns that a table must have, those that it may have, and their other headers.

    `lists` says which of the columns list records, and what is wanted of those. The `spare` columns
    are read if they are there, but do not help to find the table, as another may have them too.
    Only the `tags` may hold lists of values.
    With `takes_all`, or if no column is named, the values of all others are needed as well.
    """

    def __init__(
        self,
        required: Sequence[str] = (),
        optional: Sequence[str] = (),
        aliases: Mapping[str, Sequence[str]] | None = None,
        lists: Mapping[str, Wanted] | None = None,
        spare: Sequence[str] = (),
        tags: Collection[str] = (),
        takes_all: bool = False,
    ) -> None:
        self.required = list(required)
        self.lists = dict(lists or {})
        self.tags = tags
        self.takes_all = takes_all or not (required or optional or spare)
        self.all = list(dict.fromkeys([*required, *optional, *spare]))
        self.aliases = {
            name_key(alias): name_key(column)
            for column, of_column in (aliases or {}).items()
            for alias in of_column
        }
        self._required_keys = {name_key(column) for column in required}
        self._telling_keys = self._required_keys | {name_key(column) for column in optional}
        self.keys = {name_key(column) for column in self.all}

    def key(self, header: str) -> str:
        """The `name_key` of the column that a header stands for."""
        key = _header_key(header)
        return self.aliases.get(key, key)

    def names_of(self, column: str) -> list[str]:
        """The `name_key` of the column, and of each of its aliases."""
        key = name_key(column)
        return [key, *(alias for alias, meant in self.aliases.items() if meant == key != alias)]

    @cached_property
    def dotted(self) -> list[str]:
        """The columns that may be fields inside others, as a.b is."""
        return [column for column in self.all if "." in "".join(self.names_of(column))]

    def reaches(self, header: str) -> bool:
        """Whether the column is wanted, or a field inside it is."""
        return self.key(header) in self.keys or self.reaches_into(header)

    def reaches_into(self, header: str) -> bool:
        start = f"{name_key(header)}."
        return any(name.startswith(start) for name in (*self.keys, *self.aliases))

    def without(self, columns: Iterable[str]) -> Wanted:
        """The same columns, of which it may lack these, as they may come from elsewhere."""
        given = set(map(self.key, columns))
        eased = copy(self)
        eased.required = [column for column in self.required if name_key(column) not in given]
        return eased

    def without_fields_of(self, header: Sequence[str]) -> Wanted:
        """The same columns, of which it may lack those that name a field inside one of these."""
        starts = tuple(f"{name_key(name)}." for name in header)
        return self.without(name for name in self.required if name_key(name).startswith(starts))

    def fit(self, header: Sequence[str]) -> float:
        """How many of the required columns the header has. Optional ones only break a tie."""
        found = self._telling_keys.intersection(map(self.key, named(header)))
        return len(found & self._required_keys) + len(found) / (len(self.keys) + 1)

    def check(self, file: str, header: list[str], line: int | None, hint: str = "") -> None:
        """Raises `DataError` unless the header has every required column."""
        if len(header) > 2 * MAX_COLUMNS:
            fault = f"it has {len(header):,} columns; the limit is {2 * MAX_COLUMNS:,}"
            raise failure("too-large", file, fault, "Export fewer columns.")
        keys = set(map(self.key, named(header)))
        if self.required and not keys & self.keys:
            fault = f"no header holds any of the columns {listed(self.required)}"
            close = did_you_mean(self.required[0], header)
            if line is None:  # its names are surely those of its columns
                close = close or f" It has {listed(header, 8)}."
            remedy = f"Correct the names in the spec, or list the file's under `aliases`.{close}"
            raise failure("missing-column", file, fault, remedy + hint)
        missing = [column for column in self.required if name_key(column) not in keys]
        if missing:
            shown = missing[:_MOST_MISSING]
            raise DataError([self.lacks(file, header, line, column) for column in shown])

    def lacks(self, file: str, header: list[str], line: int | None, column: str) -> Problem:
        """The problem of a missing column, with the headers that may be its new name."""
        others = [name.strip() for name in named(header) if self.key(name) not in self.keys]
        close = [name for name in others if repr(name) in did_you_mean(column, others)]
        setting = yaml_text({column: {"aliases": close[:1] or ["..."]}})
        hint = did_you_mean(column, close)
        if not hint and others:
            hint = f" The file's other columns are {listed(others, 8)}."
        remedy = f"Add it, correct its name in the spec, or set columns: {setting}.{hint}"
        lines = [line] if line else []
        return Problem(file, "the column is missing", remedy, column, lines, code="missing-column")


@lru_cache(maxsize=1 << 16)
def _header_key(header: str) -> str:
    return name_key(restore(header))
