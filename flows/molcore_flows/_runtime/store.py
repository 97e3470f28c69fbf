"""The SQLite file in which MLflow keeps runs and models, unless another store is configured."""

from __future__ import annotations

import os
import shutil
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from filelock import FileLock

from molcore_flows._runtime.addresses import Unavailable, sqlite_uri
from molcore_flows._runtime.console import say
from molcore_flows._runtime.databases import laid_out
from molcore_flows._runtime.settings import state_path

_PATH_COLUMNS = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "model_versions": ["source", "storage_location"],
}


def configured_store(variable: str = "MLFLOW_TRACKING_URI") -> str | None:
    """The user's own store. A relative path is made absolute, as servers start in other folders."""
    uri = os.environ.get(variable) or None
    if uri and uri.startswith("sqlite:///"):
        path, mark, options = uri.removeprefix("sqlite:///").partition("?")
        if not path.startswith((":memory:", "file:")):
            return sqlite_uri(Path(unquote(path)).absolute()) + mark + options
    return uri


class LocalStore:
    """Answers the two questions that predicting asks, without the seconds of importing MLflow."""

    def __init__(self, database: Path) -> None:
        self._database = database
        self._home = database.parent
        self.uri = sqlite_uri(database)

    @classmethod
    def opened(cls) -> LocalStore:
        """The home folder's store: created, upgraded, or told that the folder has moved."""
        store = cls(state_path("mlflow.db"))
        with FileLock(state_path("locks", "mlflow.lock")):  # two migrations would race
            store.bring_up_to_date()
        return store

    def bring_up_to_date(self) -> None:
        """Notes beside the database say for which MLflow and which folder this was last done."""
        if not self._database.exists():
            self._create()
        elif self._note("schema") != self._schema():
            self._upgrade()
        old_home = self._note("location")
        if old_home and old_home != str(self._home):
            self._relocate(Path(old_home))
        for name, text in {"schema": self._schema(), "location": str(self._home)}.items():
            if self._note(name) != text:
                (self._home / name).write_text(text)

    def aliased(self, name: str, alias: str) -> int | None:
        """The version of a model that has this alias."""
        query = "SELECT version FROM registered_model_aliases WHERE name = ? AND alias = ?"
        return self._first(query, name, alias)

    def source(self, name: str, number: int) -> str | None:
        """The URI of a version's files."""
        query = (
            "SELECT coalesce(storage_location, source) FROM model_versions "
            "WHERE name = ? AND version = ? AND current_stage != 'Deleted_Internal'"
        )
        return self._first(query, name, number)

    def _first(self, query: str, *values: object) -> Any:
        try:
            uri = f"{self._database.as_uri()}?mode=rw"  # so that a missing file is not created
            with closing(sqlite3.connect(uri, timeout=20, uri=True)) as connection:
                return next((row[0] for row in connection.execute(query, values)), None)
        except sqlite3.Error as error:
            raise Unavailable(f"Cannot read MLflow's store {self._database}: {error}.") from None

    def _note(self, name: str) -> str | None:
        path = self._home / name
        return path.read_text() if path.exists() else None

    def revision(self) -> str:
        return str(self._first("SELECT version_num FROM alembic_version"))

    def _schema(self) -> str:
        """Changes when MLflow or the store's layout does; only then may they disagree."""
        return f"{version('mlflow')} {self.revision()}"

    @contextmanager
    def _draft(self) -> Iterator[Path]:
        """Migrations run on another file, as a half-migrated store could never be opened again."""
        draft = self._home / f"mlflow-{os.getpid()}-{time.time_ns()}.db"
        try:
            yield draft
        finally:
            with suppress(OSError):
                draft.unlink()

    def _create(self) -> None:
        from mlflow.db import upgrade
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        with self._draft() as draft:
            with laid_out(draft, "mlflow"):
                upgrade.main([sqlite_uri(draft)], standalone_mode=False)
            SqlAlchemyStore(sqlite_uri(draft), (self._home / "artifacts").as_uri())
            _replace(self._database, draft)

    def _upgrade(self) -> None:
        """MLflow refuses a store of an older layout until `mlflow db upgrade` has run."""
        revision = self.revision()
        backup = self._home / f"mlflow-{revision}.backup"
        with self._draft() as draft:
            _copy(self._database, draft)
            command = [sys.executable, "-m", "mlflow", "db", "upgrade", sqlite_uri(draft)]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode:
                raise Unavailable(
                    f"MLflow {version('mlflow')} cannot upgrade {self._database}, which is left as "
                    "it was. If a later MLflow wrote it, install that one. MLflow said: "
                    f"{done.stderr.strip().splitlines()[-1]}"
                )
            if LocalStore(draft).revision() != revision:
                shutil.copyfile(self._database, backup)
                _replace(self._database, draft)
                say(f"Upgraded MLflow's store. The old one is kept as {backup}")

    def _relocate(self, old_home: Path) -> None:
        """MLflow stores absolute paths, which go stale when the home folder is moved or copied.

        It has no call that changes them, and its UI and loader read them from these columns.
        """
        change = [f"{folder.as_uri()}/" for folder in (old_home, self._home)]
        with closing(sqlite3.connect(self._database)) as connection, connection:
            for table, names in _PATH_COLUMNS.items():
                for name in names:
                    connection.execute(f"UPDATE {table} SET {name} = replace({name}, ?, ?)", change)


def _replace(database: Path, draft: Path) -> None:
    """Put a copy of the draft in the database's place, in one step. MLflow keeps the draft open."""
    finished = draft.with_suffix(".new")
    _copy(draft, finished)
    finished.replace(database)


def _copy(source: Path, target: Path) -> None:
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)
