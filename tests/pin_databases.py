"""Writes the empty databases of Prefect and MLflow, as their own migrations leave them.

    python tests/pin_databases.py

Run it after raising the lowest version of either library in pyproject.toml, with exactly that
version installed. A later version migrates onward from these files, but an earlier one cannot.
"""

import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from molcore_flows._runtime.databases import LAYOUTS

MIGRATIONS = {
    "prefect": ["server", "database", "upgrade", "--yes"],
    "mlflow": ["db", "upgrade", "sqlite:///mlflow.db"],
}


def migrated(library):
    """The statements that rebuild what the library's migrations make of an empty file."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", library, *MIGRATIONS[library]]
        subprocess.run(command, cwd=folder, env=os.environ | {"PREFECT_HOME": folder}, check=True)
        with closing(sqlite3.connect(Path(folder, f"{library}.db"))) as database:
            return list(database.iterdump())


if __name__ == "__main__":
    for library in MIGRATIONS:
        header = (
            f"-- The empty database of {library} {version(library)} (Apache License 2.0), "
            "written by tests/pin_databases.py."
        )
        (LAYOUTS / f"{library}.sql").write_text("\n".join([header, *migrated(library), ""]))
