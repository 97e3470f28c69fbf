"""Starts a new SQLite database of Prefect or MLflow at a recent layout.

Each library would get there by replaying its whole history of migrations, which takes longer than
training a small model. A later version of the library still migrates onward from this layout.
"""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

LAYOUTS = Path(__file__).with_name("empty")


def lay_out(database: Path, library: str) -> None:
    """Create the library's tables in one transaction, unless the database has any."""
    database.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(database, timeout=60)) as connection:
        if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
            connection.executescript((LAYOUTS / f"{library}.sql").read_text(encoding="utf-8"))


def is_empty(database: Path, table: str) -> bool:
    """Whether the database has this table, with no row in it."""
    with suppress(sqlite3.Error), closing(sqlite3.connect(database, timeout=60)) as connection:
        return not connection.execute(f"SELECT 1 FROM {table}").fetchone()
    return False
