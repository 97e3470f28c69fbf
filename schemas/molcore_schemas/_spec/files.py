"""The keys that say how files are read, and what differs in some of them."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import ValidationError, field_serializer, field_validator, model_validator

from molcore_schemas._paths import names
from molcore_schemas._spec.columns import ColumnSpec
from molcore_schemas._spec.fields import Character, Lines, Name, Section, Values


class ReadOptions(Section):
    encoding: str = "utf-8"
    separator: Character | None = None
    quote: Character = '"'
    decimal: Literal[".", ","] | None = None
    thousands: Literal[".", ",", " ", "'"] | None = None
    dates: Literal["day-first", "month-first"] | None = None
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


class FileSpec(Section):
    """Only the keys that are given take the place of the spec's own, so only those are dumped."""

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
