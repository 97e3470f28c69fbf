"""The keys that say how one file is read."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from pydantic import field_serializer

from molcore_schemas._fields import Name, Section, Values
from molcore_schemas._reading.options import ReadOptions
from molcore_schemas._spec.columns import ColumnSpec
from molcore_schemas._text import name_key

_UNDESCRIBED = ColumnSpec()


class FileSpec(Section):
    """An entry of `files`, or all that applies to one file once `Spec.for_file` has joined them.

    Only the keys that are given take the place of the spec's own, so only those are dumped.
    """

    read: ReadOptions = ReadOptions()
    columns: dict[str, ColumnSpec] = {}
    missing: Values | None = None
    where: dict[Name, Values] = {}

    @field_serializer("read")
    def _given_options(self, read: ReadOptions) -> dict[str, Any]:
        return read.model_dump(exclude_unset=True)

    @field_serializer("columns")
    def _given_keys(self, columns: dict[str, ColumnSpec]) -> dict[str, Any]:
        return {name: column.model_dump(exclude_unset=True) for name, column in columns.items()}

    def column(self, name: str) -> ColumnSpec:
        return described(self.columns, name)

    def markers(self, column: str) -> list[str]:
        """The texts that mean no value in the column."""
        own = self.column(column).missing
        return self.missing or [] if own is None else own

    @cached_property
    def aliases(self) -> dict[str, list[str]]:
        return {name: column.aliases for name, column in self.columns.items() if column.aliases}

    def overlaid(self, own: FileSpec) -> FileSpec:
        """With what an entry of `files` says."""
        changed = {name: self.column(name).overlaid(keys) for name, keys in own.columns.items()}
        taken = set(map(name_key, changed))
        return FileSpec(
            read=self.read.replace(**own.read.model_dump(exclude_unset=True)),
            columns={n: c for n, c in self.columns.items() if name_key(n) not in taken} | changed,
            missing=self.missing if own.missing is None else own.missing,
            where=self.where | own.where,
        )


def described(columns: dict[str, ColumnSpec], name: str) -> ColumnSpec:
    """A column's entry, however its name is spelt there."""
    matches = (own for key, own in columns.items() if name_key(key) == name_key(name))
    return columns.get(name) or next(matches, _UNDESCRIBED)
