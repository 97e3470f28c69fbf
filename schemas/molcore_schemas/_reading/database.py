"""SQL queries, through SQLAlchemy. A query can only read, and no message holds its password."""

from __future__ import annotations

import re
import sqlite3
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from molcore_schemas._problems import DataError, Problem
from molcore_schemas._reading.headers import Wanted
from molcore_schemas._reading.table import TextTable, columns_of
from molcore_schemas._reading.values import cell_text
from molcore_schemas._spec.files import ReadOptions
from molcore_schemas._spec.queries import Query, secrets_of, shown

if TYPE_CHECKING:
    from sqlalchemy import URL, Engine

_BATCH = 50_000
_CONNECT_SECONDS = 10
_ONLY_READS = re.compile(r"(?is)(?:[\s(]|--[^\n]*\n|/\*.*?\*/)*+(?:select|with|values|table)\b")
_REFUSED = re.compile(r"(?i)authenticat|password|does not exist|denied|pg_hba|unknown database")
_INTERRUPTED = re.compile(r"(?i)is locked|deadlock|could not serialize|conflict with recovery")


class DatabaseDown(ConnectionError):
    """The database did not answer. It may later, so the flows try again."""


def read_query(name: str, query: Query, wanted: Wanted, options: ReadOptions) -> TextTable:
    """The query's rows, numbered from 1. Raises `DataError` or `DatabaseDown`."""
    from sqlalchemy import exc

    try:
        url = query.address()
    except ValueError as error:
        raise DataError([Problem(name, str(error), "Correct `url` or `url_env`.")]) from None
    if not _ONLY_READS.match(query.query):
        raise DataError([Problem(name, "a query may only read", "Give one SELECT statement.")])
    connected, failure = False, Exception()
    try:
        with _engine(name, url, Path(query.folder)).connect() as connection:
            connected = True
            header, cells = _fetch(connection, query.query, options._decimal or ".")
        wanted.check(name, header, None)
        return TextTable(name, header, cells, np.arange(len(cells[0])) + 1, wanted, unit="row")
    except (ImportError, exc.NoSuchModuleError):
        fault = f"no driver for {url.drivername!r} is installed"
        remedy = "Install it. For PostgreSQL: pip install 'maxordinal[postgresql]'"
        failure = DataError([Problem(name, fault, remedy)])
    except exc.SQLAlchemyError as error:
        failure = _explained(name, url, error, connected)
    raise failure  # outside the handler, so that the driver's error is not kept as its context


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
        if not (path := (folder / (url.database or "")).absolute()).is_file():
            remedy = "Correct the path. It is relative to the spec, or to --data-dir."
            raise DataError([Problem(name, f"there is no database {path}", remedy)])
        return create_engine("sqlite://", creator=lambda: _open_sqlite(path), poolclass=NullPool)
    if url.get_backend_name() in ("postgres", "postgresql"):
        driver = url.drivername.partition("+")[2] or "psycopg"
        timeout = {"connect_timeout": str(_CONNECT_SECONDS)} if "psycopg" in driver else {}
        url = url.set(drivername=f"postgresql+{driver}", query={**timeout, **url.query})
    return create_engine(url, poolclass=NullPool)


def _open_sqlite(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)


def _fetch(connection: Any, sql: str, decimal: str) -> tuple[list[str], list[Any]]:
    """The text goes to the driver as it is, in a read-only transaction that is never committed.

    PostgreSQL gets it as a cursor's query, which cannot be several statements.
    """
    connection.execution_options(no_parameters=True, stream_results=True, postgresql_readonly=True)
    result = connection.exec_driver_sql(sql.rstrip("; \t\n"))
    header = list(result.keys())
    batches = [
        columns_of([[cell_text(value, decimal) for value in row] for row in rows], len(header))
        for rows in result.partitions(_BATCH)
    ]
    return header, [
        pa.chunked_array([b[i] for b in batches], pa.string()) for i in range(len(header))
    ]


def _explained(name: str, url: URL, error: Any, connected: bool) -> Exception:
    from sqlalchemy import exc

    said = str(getattr(error, "orig", None) or error).strip().split("\n")[0]
    for secret in secrets_of(url):
        said = said.replace(secret, "***")
    unreachable = isinstance(error, exc.OperationalError) and not connected
    lost = getattr(error, "connection_invalidated", False) or _INTERRUPTED.search(said)
    if lost or (unreachable and not _REFUSED.search(said)):
        return DatabaseDown(f"The database {shown(url)} did not answer: {said[:300]}")
    remedy = "Correct the query. It may only read." if connected else "Check the address and user."
    return DataError([Problem(name, f"{shown(url)} refused it: {said[:300]}", remedy)])
