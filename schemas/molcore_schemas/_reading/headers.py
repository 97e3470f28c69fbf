"""Finding the header: it is the row that holds the columns that the spec asks for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache

from molcore.errors import did_you_mean, listed
from molcore.limits import MAX_COLUMNS
from molcore_schemas._problems import DataError, Problem, failure
from molcore_schemas._text import name_key, restore, yaml_text

HEADER_WITHIN = 100


def named(header: Sequence[str]) -> list[str]:
    """A column whose header is blank is called by its place, as in "column 3"."""
    return [name if name.strip() else f"column {place}" for place, name in enumerate(header, 1)]


class Wanted:
    """The columns that a table must have, those that it may have, and their other headers."""

    def __init__(
        self,
        required: Sequence[str] = (),
        optional: Sequence[str] = (),
        aliases: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        self.required, self.all = list(required), list(dict.fromkeys([*required, *optional]))
        self.aliases = {name_key(a): name_key(c) for c, own in (aliases or {}).items() for a in own}
        self._required_keys = {name_key(column) for column in required}
        self.keys = {name_key(column) for column in self.all}

    def key(self, header: str) -> str:
        """The `name_key` of the column that a header stands for."""
        key = _header_key(header)
        return self.aliases.get(key, key)

    def fit(self, header: Sequence[str]) -> float:
        """How many of the required columns the header has. Optional ones only break a tie."""
        found = self.keys.intersection(map(self.key, named(header)))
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
            remedy = f"Correct the names in the spec, or list the file's under `aliases`.{close}"
            raise failure("missing-column", file, fault, remedy + hint)
        if missing := [column for column in self.required if name_key(column) not in keys]:
            raise DataError([self.lacks(file, header, line, column) for column in missing[:50]])

    def lacks(self, file: str, header: list[str], line: int | None, column: str) -> Problem:
        """The problem of a missing column, with the headers that may be its new name."""
        others = [name.strip() for name in named(header) if self.key(name) not in self.keys]
        close = [name for name in others if repr(name) in did_you_mean(column, others)]
        setting = yaml_text({column: {"aliases": close[:1] or ["..."]}})
        guess = did_you_mean(column, close)
        guess = guess or (f" The file's other columns are {listed(others, 8)}." if others else "")
        remedy = f"Add it, correct its name in the spec, or set columns: {setting}.{guess}"
        lines = [line] if line else []
        return Problem(file, "the column is missing", remedy, column, lines, code="missing-column")


@lru_cache(maxsize=1 << 16)
def _header_key(header: str) -> str:
    return name_key(restore(header))
