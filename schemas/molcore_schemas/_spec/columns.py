"""The keys that describe one column. Those of a single type are in that type's file."""

from __future__ import annotations

import re
from collections import Counter
from functools import cached_property
from typing import Any, Self

from pydantic import field_validator, model_validator

from molcore.pieces import cutter_for
from molcore_schemas._columns import READERS, reader_of
from molcore_schemas._fields import Name, Names, Section, Translation, Values
from molcore_schemas._reading.options import ReadOptions
from molcore_schemas._text import category_name, spelling_key

_TypeOptions: Any = type(
    "TypeOptions",
    tuple(kind.Options for kind in READERS.values() if kind.Options.model_fields),
    {"__module__": __name__},
)


class Codebook(Section):
    """A table that says what a column's codes mean. By default, its first two columns do."""

    file: Name
    code: Name | None = None
    meaning: Name | None = None
    where: dict[Name, Values] = {}
    read: ReadOptions = ReadOptions()


class ColumnSpec(_TypeOptions):
    type: str | None = None
    encoder: Name | None = None
    pieces: Name | None = None
    missing: Values | None = None
    aliases: Names = []
    map: Translation = {}
    codebook: Codebook | None = None

    @model_validator(mode="before")
    @classmethod
    def _shorthand(cls, value: Any) -> Any:
        if isinstance(value, dict) and isinstance(value.get("map"), str):
            value = {"codebook": value["map"], **value, "map": {}}
        if isinstance(value, dict) and isinstance(value.get("codebook"), str):
            value = value | {"codebook": {"file": value["codebook"]}}
        return {"type": value} if isinstance(value, str) else value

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
            reader_of(name)
        return name

    @model_validator(mode="after")
    def _one_type(self) -> Self:
        for key, owner in self._implied.items():
            if owner != self.declared_type:
                raise ValueError(f"`{key}` is for the type {owner}, not {self.declared_type}")
        if self.pieces:
            if not self.declared_type:
                raise ValueError("`pieces` needs the column's `type`, such as text or image")
            cutter_for(self.pieces, self.declared_type)
        return self

    @property
    def _implied(self) -> dict[str, str]:
        """The keys that are given and belong to one type, each with that type."""
        return {
            key: name
            for name, kind in READERS.items()
            for key in kind.Options.model_fields
            if getattr(self, key) is not None
        }

    @property
    def declared_type(self) -> str | None:
        """As `type` says, or as a key such as `min` implies."""
        return self.type or next(iter(self._implied.values()), None)

    def translate(self, text: str) -> str:
        """A cell after `map`."""
        if not self.map or (key := self.key_for(text)) is None:
            return text
        match = key in self._patterns and self._patterns[key].fullmatch(text)
        return match.expand(self.map[key]) if match else self.map[key]

    def key_for(self, text: str) -> str | None:
        """The key of `map` that is the cell, or another spelling of it; or the first pattern."""
        if text in self.map:
            return text
        patterns = (key for key, own in self._patterns.items() if text and own.fullmatch(text))
        return self._by_spelling.get(spelling_key(category_name(text))) or next(patterns, None)

    @cached_property
    def _by_spelling(self) -> dict[str, str]:
        """Keys that look alike and have other meanings each match only themselves."""
        keys = {key: spelling_key(category_name(key)) for key in self.map if not _pattern(key)}
        uses = Counter(loose for loose, _ in {(keys[key], self.map[key]) for key in keys})
        return {loose: key for key, loose in keys.items() if uses[loose] == 1}

    @cached_property
    def _patterns(self) -> dict[str, re.Pattern[str]]:
        return {key: pattern for key in self.map if (pattern := _pattern(key))}

    def overlaid(self, own: ColumnSpec) -> ColumnSpec:
        """With what one file says of the column. The file's `map` applies first, then this one."""
        keys = {key: getattr(own, key) for key in own.model_fields_set}
        keys["aliases"] = list(dict.fromkeys([*self.aliases, *own.aliases]))
        keys["map"] = {key: self.translate(text) for key, text in own.map.items()}
        keys["map"] |= {key: text for key, text in self.map.items() if own.key_for(key) is None}
        return self.replace(**keys)


def _pattern(key: str) -> re.Pattern[str] | None:
    """A key between slashes is a regular expression for the whole cell, in any letter case."""
    is_pattern = len(key) > 2 and key[0] == key[-1] == "/"
    return re.compile(key[1:-1], re.IGNORECASE | re.DOTALL) if is_pattern else None
