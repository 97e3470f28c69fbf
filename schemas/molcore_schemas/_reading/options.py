"""What a spec says of its sources: how a file is written (`read`), and its queries (`data`)."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    SerializationInfo,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_serializer,
    field_validator,
    model_validator,
)

from molcore.internal import time_zone
from molcore_schemas._fields import Character, Lines, Name, Section
from molcore_schemas._paths import names

if TYPE_CHECKING:
    from sqlalchemy import URL

WITH_SECRETS = {"secrets": True}
_SECRET_OPTION = re.compile(r"(?i)user|uid|pass|pwd|secret|token|credential|key|odbc|dsn|conninfo")
_ADDRESS = re.compile(r"(?P<protocol>[\w+]{2,})://(?P<password>[^/]*:[^/]*@)?")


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
    def _tab(cls, value: object) -> object:
        return "\t" if value in ("tab", "\\t") else value

    @field_validator("skip_lines", mode="wrap")
    @classmethod
    def _line_numbers(cls, value: object, parse: ValidatorFunctionWrapHandler) -> object:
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
            if name is not None:
                time_zone(name)
        except (KeyError, ValueError, OSError):
            raise ValueError("is not a time zone such as Europe/Lisbon, UTC or +09:00") from None
        return name

    @property
    def decimal_mark(self) -> str | None:
        """The decimal mark as it is declared, or as `thousands` implies it."""
        return self.decimal or {",": ".", ".": ","}.get(self.thousands or "")

    def lines_to_skip(self, path: Path | str) -> list[int]:
        """What `skip_lines` says of this file."""
        if isinstance(self.skip_lines, list):
            return self.skip_lines
        applying = [lines for name, lines in self.skip_lines.items() if names(name, path)]
        return [line for lines in applying for line in lines]

    @model_validator(mode="after")
    def _marks_differ(self) -> Self:
        if (self.decimal and self.decimal == self.thousands) or self.separator == self.quote:
            raise ValueError("decimal and thousands must differ, as must separator and quote")
        return self


class Query(Section):
    """Its dumps and its repr hide the user and password, unless the context is `WITH_SECRETS`."""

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

    @property
    def source(self) -> str:
        """What tells it from other queries: its text and its database, whoever asks."""
        if self.url is None:
            return f"{self.url_env} {self.query}"
        url = parse_url(self.url)
        plain = {key: value for key, value in url.query.items() if not _SECRET_OPTION.search(key)}
        return f"{shown(url)} {plain} {self.query}"

    def address(self) -> URL:
        """The database's address. Raises ValueError, with a message that does not repeat it."""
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
    """The texts in an address that no message may show."""
    options = url.normalized_query
    hidden = [value for key in options if _SECRET_OPTION.search(key) for value in options[key]]
    return list(filter(None, [url.password, *hidden, url.username]))


def shown(url: URL) -> str:
    """The address without its user, its password and its options, which may hold either."""
    bare = url.create(url.drivername, host=url.host, port=url.port, database=url.database)
    return bare.render_as_string()


def _check_address(protocol: str, password: str | None) -> None:
    from fsspec import available_protocols

    if protocol not in available_protocols():
        raise ValueError("must list files; for a database, write {query: ..., url: ...}")
    if password:
        raise ValueError("must hold no password; give it to fsspec in its own settings")


def _entries(value: object) -> list[str | Query]:
    """Check each entry as what it plainly is, so that a fault is reported once."""
    entries: list[str | Query] = []
    for given in value if isinstance(value, list | tuple) else [value]:
        entry = Query.model_validate(given) if isinstance(given, dict | Query) else _file(given)
        if entry in entries:
            raise ValueError(f"{entry!r} is listed twice")
        entries.append(entry)
    return entries


def _file(given: object) -> str:
    """Check a path, a glob or an address."""
    entry = str(given)
    if not isinstance(given, str | int | float | os.PathLike) or "\0" in entry:
        raise ValueError("must list files, or hold a query")
    if not entry.strip():
        raise ValueError("must not be blank")
    address = _ADDRESS.match(entry)
    if address:
        _check_address(address["protocol"], address["password"])
    return entry


Data = Annotated[list[str | Query], BeforeValidator(_entries)]
