"""The key `read`: how a file is written."""

from __future__ import annotations

from datetime import tzinfo
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, ValidationError, field_validator, model_validator

from molcore.internal import parse_offset
from molcore_schemas._fields import Character, Lines, Name, Section
from molcore_schemas._paths import names


class ReadOptions(Section):
    encoding: str = "utf-8"
    separator: Character | None = None
    quote: Character = '"'
    decimal: Literal[".", ","] | None = None
    thousands: Literal[".", ",", " ", "'"] | None = None
    dates: Literal["day-first", "month-first"] | None = None
    first_year: Annotated[int, Field(ge=1, le=9_900)] | None = None
    zone: str | None = None
    sheet: str | None = None
    skip_lines: Lines | dict[Name, Lines] = []

    @field_validator("separator", mode="before")
    @classmethod
    def _tab(cls, value: Any) -> Any:
        return "\t" if value in ("tab", "\\t") else value

    @field_validator("skip_lines", mode="wrap")
    @classmethod
    def _line_numbers(cls, value: Any, parse: Any) -> Any:
        try:
            return parse(value)
        except ValidationError:
            raise ValueError("must list line numbers, or give such a list for each file") from None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str) -> str:
        try:
            "a".encode(value)
        except LookupError:
            raise ValueError("is not an encoding; try cp1252, latin-1 or utf-16") from None
        return value

    @field_validator("zone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        try:
            return name if name is None or time_zone(name) else None
        except (KeyError, ValueError, OSError):
            raise ValueError("is not a time zone such as Europe/Lisbon, UTC or +09:00") from None

    @property
    def _decimal(self) -> str | None:
        """As declared, or as `thousands` implies."""
        return self.decimal or {",": ".", ".": ","}.get(self.thousands or "")

    def _lines_to_skip(self, path: Path | str) -> list[int]:
        if isinstance(self.skip_lines, list):
            return self.skip_lines
        return [n for name, lines in self.skip_lines.items() if names(name, path) for n in lines]

    @model_validator(mode="after")
    def _marks_differ(self) -> Self:
        if (self.decimal and self.decimal == self.thousands) or self.separator == self.quote:
            raise ValueError("decimal and thousands must differ, as must separator and quote")
        return self


@cache
def time_zone(name: str) -> tzinfo:
    return parse_offset(name) if name.startswith(("+", "-")) else ZoneInfo(name)
