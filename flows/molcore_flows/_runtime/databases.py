"""Spares a new SQLite database of Prefect or MLflow its library's whole history of migrations.

Replaying that takes longer than training a small model. So it is done once for an installation, and
the empty database that it leaves is kept beside the bytecode, as both follow from the code alone.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

from molcore_flows._runtime.files import write_text

LAYOUTS = Path(__file__).with_name("__pycache__")
_MAIN_TABLES = {"prefect": "flow", "mlflow": "experiments"}


@contextmanager
def laid_out(database: Path, library: str) -> Iterator[None]:
    """For a block in which the library migrates the database. One with tables is left alone."""
    layout = LAYOUTS / f"{library}-{version(library)}.sql"
    database.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(database, timeout=60)) as connection:
        is_new = not connection.execute("SELECT 1 FROM sqlite_master").fetchone()
        if is_new and layout.exists():
            connection.executescript(layout.read_text(encoding="utf-8"))
    yield
    if is_new and not layout.exists():
        _keep(database, _MAIN_TABLES[library], layout)


def _keep(database: Path, main_table: str, layout: Path) -> None:
    """It is not kept if someone has used it meanwhile, or if the installation is read-only."""
    with closing(sqlite3.connect(database, timeout=60)) as connection:
        statements = "\n".join(connection.iterdump())
    if is_empty(database, main_table):
        with suppress(OSError):
            LAYOUTS.mkdir(exist_ok=True)
            write_text(layout, statements)


def is_empty(database: Path, table: str) -> bool:
    """Whether the database has this table, with no row in it."""
    with suppress(sqlite3.Error), closing(sqlite3.connect(database, timeout=60)) as connection:
        return not connection.execute(f"SELECT 1 FROM {table}").fetchone()
    return False
