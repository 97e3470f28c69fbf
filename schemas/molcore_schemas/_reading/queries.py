"""Runs a query through SQLAlchemy. It can only read, and no message holds its password."""

from __future__ import annotations

import re
import sqlite3
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from molcore.internal import chained, column_of
from molcore_schemas._problems import failure
from molcore_schemas._reading.options import Query, ReadOptions, secrets_of, shown
from molcore_schemas._reading.table import Table
from molcore_schemas._reading.wanted import Wanted

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection, Engine

_BATCH = 50_000
_CONNECT_SECONDS = 10
_ONLY_READS = re.compile(r"(?is)(?:[\s(]|--[^\n]*\n|/\*.*?\*/)*+(?:select|with|values|table)\b")
# Drivers give no code for a failure to connect, and share none for an interruption.
_REFUSED = re.compile(r"(?i)authenticat|password|does not exist|denied|pg_hba|unknown database")
_INTERRUPTED = re.compile(r"(?i)is locked|deadlock|could not serialize|conflict with recovery")


class DatabaseDown(ConnectionError):
    """The database did not answer. It may later, so the flows try again."""


def read_query(name: str, query: Query, wanted: Wanted, options: ReadOptions) -> Table:
    """The query's rows, numbered from 1. Raises `DataError` or `DatabaseDown`."""
    from sqlalchemy import exc

    try:
        url = query.address()
    except ValueError as error:
        raise failure("query-failed", name, str(error), "Correct `url` or `url_env`.") from None
    if not _ONLY_READS.match(query.query):
        raise failure("query-failed", name, "a query may only read", "Give one SELECT statement.")
    connected = False
    refusal: Exception
    try:
        with _engine(name, url, Path(query.folder)).connect() as connection:
            connected = True
            header, arrays = _fetch(connection, query.query, options.decimal_mark or ".")
        wanted.check(name, header, line=None)
        lines = np.arange(len(arrays[0])) + 1
        return Table(name, header, arrays, lines, wanted, unit="row", instants=True)
    except (ImportError, exc.NoSuchModuleError):
        fault = f"no driver for {url.drivername!r} is installed"
        remedy = "Install it. For PostgreSQL: pip install 'psycopg[binary]'"
        refusal = failure("query-failed", name, fault, remedy)
    except exc.SQLAlchemyError as error:
        refusal = _explained(name, url, error, connected)
    raise refusal  # outside the handler, so that the driver's error is not kept as its context


def sqlite_file(query: Query) -> Path | None:
    """The file that the query reads, if it reads one."""
    try:
        url = query.address()
    except ValueError:
        return None
    is_sqlite = url.get_backend_name() == "sqlite"
    return Path(query.folder, url.database or "").absolute() if is_sqlite else None


def _engine(name: str, url: URL, folder: Path) -> Engine:
    from sqlalchemy import NullPool, create_engine

    if url.get_backend_name() == "sqlite":
        path = (folder / (url.database or "")).absolute()
        if not path.is_file():
            remedy = "Correct the path. It is relative to the spec, or to --data-dir."
            raise failure("unreadable-file", name, f"there is no database {path}", remedy)
        return create_engine("sqlite://", creator=lambda: _open_sqlite(path), poolclass=NullPool)
    if url.get_backend_name() in ("postgres", "postgresql"):
        driver = url.drivername.partition("+")[2] or "psycopg"
        # Without an encoding, a database in SQL_ASCII gives bytes in place of text.
        usual = {"connect_timeout": str(_CONNECT_SECONDS), "client_encoding": "utf8"}
        options = {**usual, **url.query} if "psycopg" in driver else url.query
        url = url.set(drivername=f"postgresql+{driver}", query=options)
    return create_engine(url, poolclass=NullPool)


def _open_sqlite(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)


def _fetch(connection: Connection, sql: str, decimal: str) -> tuple[list[str], list[pa.Array]]:
    """Run a query, and return its header and its columns.

    The text goes to the driver as it is, in a read-only transaction that is never committed.
    PostgreSQL gets it as a cursor's query, which cannot be several statements.
    """
    connection.execution_options(no_parameters=True, stream_results=True, postgresql_readonly=True)
    result = connection.exec_driver_sql(sql.rstrip("; \t\n"))
    header = list(result.keys())
    batches = [
        [column_of(values, decimal) for values in zip(*rows, strict=True)]
        for rows in result.partitions(_BATCH)
    ]
    if not batches:
        batches = [[column_of([], decimal) for _ in header]]
    return header, [chained(arrays, decimal) for arrays in zip(*batches, strict=True)]


def _explained(name: str, url: URL, error: Exception, connected: bool) -> Exception:
    """Our own error for a driver's, without the secrets of the address."""
    from sqlalchemy import exc

    said = str(getattr(error, "orig", None) or error).strip().split("\n")[0]
    for secret in secrets_of(url):
        said = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", said)
    unreachable = isinstance(error, exc.OperationalError) and not connected
    lost = getattr(error, "connection_invalidated", False) or _INTERRUPTED.search(said)
    if lost or (unreachable and not _REFUSED.search(said)):
        return DatabaseDown(f"The database {shown(url)} did not answer: {said[:300]}")
    remedy = "Correct the query. It may only read." if connected else "Check the address and user."
    return failure("query-failed", name, f"{shown(url)} refused it: {said[:300]}", remedy)
