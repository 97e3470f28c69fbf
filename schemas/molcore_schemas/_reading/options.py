"""The key `read`: how a file is written."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    SerializationInfo,
    ValidationError,
    field_serializer,
    field_validator,
    model_validator,
)

from molcore.internal import time_zone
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
    def decimal_mark(self) -> str | None:
        """As declared, or as `thousands` implies."""
        return self.decimal or {",": ".", ".": ","}.get(self.thousands or "")

    def lines_to_skip(self, path: Path | str) -> list[int]:
        if isinstance(self.skip_lines, list):
            return self.skip_lines
        return [n for name, lines in self.skip_lines.items() if names(name, path) for n in lines]

    @property
    def _decimal(self) -> str | None:  # HANDOVER
        return self.decimal_mark

    @model_validator(mode="after")
    def _marks_differ(self) -> Self:
        if (self.decimal and self.decimal == self.thousands) or self.separator == self.quote:
            raise ValueError("decimal and thousands must differ, as must separator and quote")
        return self


if TYPE_CHECKING:
    from sqlalchemy import URL

WITH_SECRETS = {"secrets": True}
_SECRET_OPTION = re.compile(r"(?i)pass|pwd|secret|token|credential|key|odbc|dsn|conninfo")


class Query(Section):
    """Its dumps and its repr hide the password, unless the context is `WITH_SECRETS`."""

    query: Name
    url: Annotated[str | None, Field(repr=False)] = None
    url_env: Annotated[str, Field(pattern=r"^\w+$")] | None = None
    folder: str = "."

    @field_validator("url")
    @classmethod
    def _well_formed(cls, url: str | None) -> str | None:
        if url is not None:
            parse_url(url)
        return url

    @model_validator(mode="after")
    def _one_address(self) -> Self:
        if (self.url is None) == (self.url_env is None):
            raise ValueError("a query needs either `url` or `url_env`")
        return self

    @field_serializer("url")
    def _hide(self, url: str | None, info: SerializationInfo) -> str | None:
        return url if url is None or info.context == WITH_SECRETS else shown(parse_url(url))

    def address(self) -> URL:
        """Raises ValueError, with a message that does not repeat the address."""
        if self.url is None and not os.environ.get(self.url_env or ""):
            raise ValueError(f"the environment variable {self.url_env} is not set")
        return parse_url(self.url or os.environ[self.url_env or ""])


def parse_url(text: str) -> URL:
    from sqlalchemy import exc, make_url

    try:
        url = make_url(text.strip())
    except (exc.ArgumentError, ValueError):
        url = None
    # With a stray @, the end of the password would be taken for the host, and shown.
    if url is None or (url.password is not None and "@" in f"{url.host}{url.database}"):
        raise ValueError(
            "the address must look like postgresql://user:password@host/database or "
            "sqlite:///records.db, with %40 for any @ in the password"
        )
    return url


def secrets_of(url: URL) -> list[str]:
    options = url.normalized_query
    hidden = [value for key in options if _SECRET_OPTION.search(key) for value in options[key]]
    return list(filter(None, [url.password, *hidden]))


def shown(url: URL) -> str:
    """The address without its password, wherever in it that is."""
    secret = [key for key in url.query if _SECRET_OPTION.search(key)]
    return url.difference_update_query(secret).render_as_string(hide_password=True)


def _check_address(protocol: str, password: str | None) -> None:
    from fsspec import available_protocols

    if protocol not in available_protocols():
        raise ValueError("must list files; for a database, write {query: ..., url: ...}")
    if password:
        raise ValueError("must hold no password; give it to fsspec in its own settings")


def _entries(value: Any) -> Any:
    """Each entry is checked as what it plainly is, so that a fault is reported once."""
    found: list[str | Query] = []
    for entry in value if isinstance(value, list | tuple) else [value]:
        if isinstance(entry, dict | Query):
            entry = Query.model_validate(entry)
        elif not isinstance(entry, str | int | float | os.PathLike) or "\0" in str(entry):
            raise ValueError("must list files, or hold a query")
        elif not (entry := str(entry)).strip():
            raise ValueError("must not be blank")
        elif address := re.match(r"([\w+]{2,})://([^/]*:[^/]*@)?", entry):
            _check_address(*address.groups())
        if entry in found:
            raise ValueError(f"{entry!r} is listed twice")
        found.append(entry)
    return found


Data = Annotated[list[str | Query], BeforeValidator(_entries)]
