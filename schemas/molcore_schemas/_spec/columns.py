"""The keys that describe one column. Those of a single type are in that type's file."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Self

from pydantic import field_validator, model_validator

from molcore.internal import did_you_mean
from molcore_schemas._columns import TYPES
from molcore_schemas._spec.fields import Name, Names, Translation, Values
from molcore_schemas._text import category_name

_TypeOptions: Any = type(
    "TypeOptions",
    tuple(kind.Options for kind in TYPES.values() if kind.Options.model_fields),
    {"__module__": __name__},
)


class ColumnSpec(_TypeOptions):
    type: str | None = None
    encoder: Name | None = None
    missing: Values | None = None
    aliases: Names = []
    map: Translation = {}

    @model_validator(mode="before")
    @classmethod
    def _shorthand(cls, value: Any) -> Any:
        return {"type": value} if isinstance(value, str) else value

    @field_validator("type")
    @classmethod
    def _known_type(cls, name: str | None) -> str | None:
        if name is not None and name not in TYPES:
            hint = did_you_mean(name, TYPES)
            raise ValueError(f"must be one of {', '.join(sorted(TYPES))}{hint and '.' + hint}")
        return name

    @model_validator(mode="after")
    def _one_type(self) -> Self:
        for key, owner in self._implied.items():
            if owner != self.declared_type:
                raise ValueError(f"`{key}` is for the type {owner}, not {self.declared_type}")
        return self

    @property
    def _implied(self) -> dict[str, str]:
        """The keys that are given and belong to one type, each with that type."""
        return {
            key: name
            for name, kind in TYPES.items()
            for key in kind.Options.model_fields
            if getattr(self, key) is not None
        }

    @property
    def declared_type(self) -> str | None:
        """As `type` says, or as a key such as `min` implies."""
        return self.type or next(iter(self._implied.values()), None)

    def translate(self, text: str) -> str:
        """A cell after `map`. A key matches as a category does, so 1 is also 1.0."""
        if not self.map:
            return text
        return self.map.get(text, self._by_name.get(category_name(text), text))

    @cached_property
    def _by_name(self) -> dict[str, str]:
        return {category_name(key): value for key, value in self.map.items()}

    def overlaid(self, own: ColumnSpec) -> ColumnSpec:
        """With what one file says of the column. The file's `map` applies first, then this one."""
        keys = self.model_dump() | own.model_dump(exclude_unset=True)
        keys["aliases"] = list(dict.fromkeys([*self.aliases, *own.aliases]))
        keys["map"] = self.map | {key: self.translate(text) for key, text in own.map.items()}
        return ColumnSpec.model_construct(**keys)
