"""The keys that say how one column, and one file, is read."""

from __future__ import annotations

import dataclasses
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_type_hints

from pydantic import (
    ConfigDict,
    Field,
    create_model,
    field_serializer,
    field_validator,
    model_validator,
)

from molcore.columns import ColumnReader, ColumnType, Convention, TableFormat, type_named
from molcore.internal import (
    BUILT_IN_TYPES,
    accepts_nothing,
    category_name,
    column_types,
    name_key,
    spelling_key,
)
from molcore.pieces import cutter_for
from molcore_schemas._fields import (
    DUMPED_IF_SET,
    Name,
    Names,
    Section,
    Translation,
    Values,
    given_keys,
)
from molcore_schemas._reading.options import ReadOptions


@cache
def _keys_of(options: type) -> tuple[str, ...]:
    return tuple(key.name for key in dataclasses.fields(options))


def _section_of(kinds: Iterable[type[ColumnType]]) -> type[Section]:
    """A section with the keys of these types' `Options`. Each is None unless it is given."""
    keys: dict[str, Any] = {}
    for kind in kinds:
        hints = get_type_hints(kind.Options)
        for key in dataclasses.fields(kind.Options):
            hint = hints[key.name] | None
            if hint == list[str] | None:  # as everywhere in a spec, one value may stand for a list
                hint = Values | None
            keys.setdefault(key.name, (Annotated[hint, Field(**key.metadata)], None))
    return create_model("TypeOptions", __base__=Section, **keys)


_BuiltInOptions: Any = _section_of(BUILT_IN_TYPES)


def keys_of_types() -> list[str]:
    """The keys under `columns` that belong to a type that is known by now."""
    return [key for kind in column_types.known.values() for key in _keys_of(kind.Options)]


def _owner_of(key: str, declared: object) -> type[ColumnType] | None:
    """The type that takes a key: the declared one if it can, or else the first that does."""
    known = column_types.known
    kinds = list(known.values())
    if isinstance(declared, str) and declared in known:
        kinds.insert(0, known[declared])
    return next((kind for kind in kinds if key in _keys_of(kind.Options)), None)


class Codebook(Section):
    """A table that says what a column's codes mean. By default, its first two columns do."""

    file: Name
    code: Name | None = None
    meaning: Name | None = None
    where: dict[Name, Values] = {}
    section: Annotated[Name | None, DUMPED_IF_SET] = None
    read: ReadOptions = ReadOptions()


class _ColumnKeys(_BuiltInOptions):
    """The keys of a column that are known without any plugin."""

    type: str | None = None
    encoder: Name | None = None
    pieces: Name | None = None
    direction: Annotated[Literal["up", "down", "none"] | None, DUMPED_IF_SET] = None
    missing: Values | None = None
    aliases: Names = []
    map: Translation = {}
    codebook: Codebook | None = None

    @field_validator("map")
    @classmethod
    def _sound_patterns(cls, entries: dict[str, str]) -> dict[str, str]:
        for key, text in entries.items():
            try:
                if pattern := _pattern(key):
                    pattern.sub(text, "")
            except (re.error, IndexError) as error:
                raise ValueError(f"{key} is no valid pattern: {error}") from None
        return entries

    @field_validator("type")
    @classmethod
    def _known_type(cls, name: str | None) -> str | None:
        if name is not None:
            type_named(name)
        return name


class ColumnSpec(_ColumnKeys):
    model_config = ConfigDict(extra="allow")  # for the keys of plugins' types

    @model_validator(mode="before")
    @classmethod
    def _in_full(cls, given: object) -> object:
        """Write out the short forms, and check the keys of plugins' types."""
        if isinstance(given, str):
            return {"type": given}
        if not isinstance(given, dict):
            return given
        keys = dict(given)
        if isinstance(keys.get("map"), str):
            keys = {"codebook": keys["map"], **keys, "map": {}}
        if isinstance(keys.get("codebook"), str):
            keys["codebook"] = {"file": keys["codebook"]}
        if keys.keys() <= _ColumnKeys.model_fields.keys():
            return keys
        return keys | _checked_outside_keys(keys)

    @model_validator(mode="after")
    def _one_type(self) -> Self:
        owners = self._owners()
        for kind in dict.fromkeys(owners.values()):
            self.options_for(kind)  # they may refuse the values
        for key, kind in owners.items():
            if kind.name != self.declared_type:
                raise ValueError(f"`{key}` is for the type {kind.name}, not {self.declared_type}")
        if self.pieces:
            if not self.declared_type:
                raise ValueError("`pieces` needs the column's `type`, such as text or image")
            cutter_for(self.pieces, self.declared_type)
        return self

    @model_validator(mode="after")
    def _direction_of_a_number(self) -> Self:
        """A type that is inferred, or that a plugin brings, is checked when the model is fitted."""
        if self.direction in (None, "none"):
            return self
        if self.encoder:
            raise ValueError("a column with an `encoder` cannot have a `direction`")
        others = {kind.name for kind in BUILT_IN_TYPES} - {"number"}
        if self.declared_type in others:
            raise ValueError(f"`direction` is for the type number, not {self.declared_type}")
        return self

    @cached_property
    def _type_keys(self) -> dict[str, object]:
        """The keys that are given and belong to a type, with their values."""
        built_in = [key for kind in BUILT_IN_TYPES[::-1] for key in _keys_of(kind.Options)]
        keys = {key: getattr(self, key) for key in built_in} | (self.model_extra or {})
        return {key: value for key, value in keys.items() if value is not None}

    def _owners(self) -> dict[str, type[ColumnType]]:
        owners = {key: _owner_of(key, self.type) for key in self._type_keys}
        return {key: kind for key, kind in owners.items() if kind}

    @property
    def declared_type(self) -> str | None:
        """As `type` says, or as a key such as `min` implies."""
        return self.type or next((kind.name for kind in self._owners().values()), None)

    def suits(self, kind: type[ColumnType]) -> bool:
        """Whether a column of this type takes all the keys that are given."""
        return self._type_keys.keys() <= set(_keys_of(kind.Options))

    def options_for(self, kind: type[ColumnType]) -> object:
        """The keys that this type takes, as its `Options`."""
        taken = _keys_of(kind.Options)
        return kind.Options(
            **{key: self._type_keys[key] for key in taken if key in self._type_keys}
        )

    def translate(self, text: str) -> str:
        """A cell after `map`."""
        key = self.key_for(text) if self.map else None
        if key is None:
            return text
        match = self._patterns[key].fullmatch(text) if key in self._patterns else None
        return match.expand(self.map[key]) if match else self.map[key]

    def key_for(self, text: str) -> str | None:
        """The key of `map` that is the cell, or another spelling of it; or the first pattern."""
        if text in self.map:
            return text
        if key := self._by_spelling.get(spelling_key(category_name(text))):
            return key
        if not text:
            return None
        return next((key for key, form in self._patterns.items() if form.fullmatch(text)), None)

    @cached_property
    def _by_spelling(self) -> dict[str, str]:
        """The keys of `map` by their spelling, less those that look alike and differ in meaning."""
        spelt = {key: spelling_key(category_name(key)) for key in self.map if not _pattern(key)}
        meanings = {(spelling, self.map[key]) for key, spelling in spelt.items()}
        n_meanings = Counter(spelling for spelling, _ in meanings)
        return {spelling: key for key, spelling in spelt.items() if n_meanings[spelling] == 1}

    @cached_property
    def _patterns(self) -> dict[str, re.Pattern[str]]:
        patterns = {key: _pattern(key) for key in self.map}
        return {key: pattern for key, pattern in patterns.items() if pattern}

    def overlaid(self, of_file: ColumnSpec) -> ColumnSpec:
        """With what one file says of the column. The file's `map` applies first, then this one."""
        keys = given_keys(of_file)
        keys["aliases"] = list(dict.fromkeys([*self.aliases, *of_file.aliases]))
        keys["map"] = {key: self.translate(text) for key, text in of_file.map.items()}
        keys["map"] |= {key: text for key, text in self.map.items() if of_file.key_for(key) is None}
        return self.replace(**keys)


def _checked_outside_keys(keys: dict[str, object]) -> dict[str, object]:
    """The values of the keys that plugins' types take. Any other unknown key is refused."""
    column_types.all()
    unknown = [key for key in keys if key not in _ColumnKeys.model_fields]
    owners = {key: _owner_of(key, keys.get("type")) for key in unknown}
    _ColumnKeys.model_validate({key: keys[key] for key in keys if not owners.get(key)})
    checked: dict[str, object] = {}
    for key, kind in owners.items():
        assert kind is not None
        checked |= given_keys(_section_of_outside(kind).model_validate({key: keys[key]}))
    return checked


@cache
def _section_of_outside(kind: type[ColumnType]) -> type[Section]:
    return _section_of([kind])


def _pattern(key: str) -> re.Pattern[str] | None:
    """A key between slashes is a regular expression for the whole cell, in any letter case."""
    is_pattern = len(key) > 2 and key[0] == key[-1] == "/"
    return re.compile(key[1:-1], re.IGNORECASE | re.DOTALL) if is_pattern else None


_UNDESCRIBED = ColumnSpec()


def described(columns: dict[str, ColumnSpec], name: str) -> ColumnSpec:
    """A column's entry, however its name is spelt there."""
    if name in columns:
        return columns[name]
    matches = (entry for key, entry in columns.items() if name_key(key) == name_key(name))
    return next(matches, _UNDESCRIBED)


def aliases_in(columns: dict[str, ColumnSpec]) -> dict[str, list[str]]:
    """The other headers of the columns that have any."""
    return {name: column.aliases for name, column in columns.items() if column.aliases}


class FileSpec(Section):
    """An entry of `files`, or all that applies to one file once `Spec.for_file` has joined them.

    Only the keys that are given take the place of the spec's own, so only those are dumped.
    """

    read: ReadOptions = ReadOptions()
    columns: dict[str, ColumnSpec] = {}
    missing: Values | None = None
    where: dict[Name, Values] = {}

    @field_serializer("read")
    def _given_options(self, read: ReadOptions) -> dict[str, object]:
        return read.model_dump(exclude_unset=True)

    @field_serializer("columns")
    def _given_keys(self, columns: dict[str, ColumnSpec]) -> dict[str, object]:
        return {name: column.model_dump(exclude_unset=True) for name, column in columns.items()}

    def column(self, name: str) -> ColumnSpec:
        return described(self.columns, name)

    def markers(self, column: str) -> list[str]:
        """The texts that mean no value in the column."""
        of_column = self.column(column).missing
        return (self.missing or []) if of_column is None else of_column

    @cached_property
    def aliases(self) -> dict[str, list[str]]:
        return aliases_in(self.columns)

    def table_format(
        self, folder: Path | None = None, epoch: datetime | None = None, instants: bool = False
    ) -> TableFormat:
        """What `read` says of how the table is written, with what only its source can tell."""
        read = self.read
        return TableFormat(
            decimal=read.decimal_mark or ".",
            thousands=read.thousands,
            dates=read.dates,
            first_year=read.first_year,
            zone=read.zone,
            folder=folder,
            epoch=epoch,
            instants=instants,
        )

    def reader(
        self,
        column: str,
        kind: str,
        *,
        format: TableFormat | None = None,
        convention: Convention | None = None,
        accepts: Callable[[str], bool] = accepts_nothing,
    ) -> ColumnReader:
        """The reader of one of the file's columns, as a column of the type `kind`."""
        column_type = type_named(kind)
        keys = self.column(column)
        return ColumnReader(
            column_type,
            column,
            options=keys.options_for(column_type),
            markers=self.markers(column),
            format=format or self.table_format(),
            convention=convention or {},
            translate=keys.translate if keys.map else None,
            accepts=accepts,
        )

    def taking(self, columns: Sequence[str], other: FileSpec) -> FileSpec:
        """The settings of a table that has taken these columns from one with `other` settings."""
        taken = set(map(name_key, columns))
        kept = {name: keys for name, keys in self.columns.items() if name_key(name) not in taken}
        theirs = {
            name: other.column(name).model_copy(update={"missing": other.markers(name)})
            for name in columns
        }
        return self.model_copy(update={"columns": kept | theirs})

    def overlaid(self, entry: FileSpec) -> FileSpec:
        """With what an entry of `files` says."""
        changed = {name: self.column(name).overlaid(keys) for name, keys in entry.columns.items()}
        taken = set(map(name_key, changed))
        kept = {name: keys for name, keys in self.columns.items() if name_key(name) not in taken}
        return FileSpec(
            read=self.read.replace(**entry.read.model_dump(exclude_unset=True)),
            columns=kept | changed,
            missing=self.missing if entry.missing is None else entry.missing,
            where=self.where | entry.where,
        )
