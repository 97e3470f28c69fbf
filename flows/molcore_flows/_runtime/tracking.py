"""The connection to MLflow, and runs that always end with their true status."""

from __future__ import annotations

import json
import os
import re
import socket
import sqlite3
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException

from molcore import MolError
from molcore_flows._runtime.servers import announced
from molcore_flows._runtime.settings import home, state_path

# Without these, MLflow's UI opens on its pages for language models, which stay empty.
_KIND = {"mlflow.experimentKind": "custom_model_development"}
_PAGES = "workflowType=machine_learning"


def local_store() -> str:
    """The URI of the SQLite store in the home folder, created or brought up to date."""
    database, note = state_path("mlflow.db"), state_path("location")
    uri = f"sqlite:///{database}"
    with FileLock(state_path("locks", "mlflow.lock")):  # two first migrations would race
        if not database.exists():
            _create(database)
        elif note.exists() and (old := Path(note.read_text())) != home():
            _relocate(database, old)
        if not note.exists() or note.read_text() != str(home()):
            note.write_text(str(home()))
    return uri


def _create(database: Path) -> None:
    """Built aside and then renamed, as a half-migrated store could never be opened again."""
    draft = database.with_name(f"mlflow-{os.getpid()}-{time.time_ns()}.db")
    MlflowClient(f"sqlite:///{draft}").search_experiments(max_results=1)
    with (
        closing(sqlite3.connect(draft)) as source,
        closing(sqlite3.connect(draft.with_suffix(".new"))) as target,
    ):
        source.backup(target)
        with target:
            target.execute(
                "UPDATE experiments SET artifact_location = ?",
                [(home() / "artifacts" / "0").as_uri()],
            )
    draft.with_suffix(".new").replace(database)
    with suppress(OSError):
        draft.unlink()


def _relocate(database: Path, old_home: Path) -> None:
    """MLflow stores absolute paths, which go stale when the home folder is moved or copied."""
    columns = {
        "experiments": ["artifact_location"],
        "runs": ["artifact_uri"],
        "model_versions": ["source", "storage_location"],
    }
    change = [f"{folder.as_uri()}/" for folder in (old_home, home())]
    with closing(sqlite3.connect(database)) as connection, connection:
        for table, names in columns.items():
            for name in names:
                connection.execute(f"UPDATE {table} SET {name} = replace({name}, ?, ?)", change)


class Tracker:
    """MLFLOW_TRACKING_URI if it is set; else the server of `mol ui`; else the local store."""

    def __init__(self) -> None:
        self._configured = os.environ.get("MLFLOW_TRACKING_URI")
        self.uri = self._configured or announced("mlflow") or local_store()

    @cached_property
    def client(self) -> MlflowClient:
        with FileLock(state_path("locks", "mlflow.lock")):
            return MlflowClient(self.uri, os.environ.get("MLFLOW_REGISTRY_URI") or self.uri)

    def experiment(self, name: str) -> str:
        if (found := self.client.get_experiment_by_name(name)) is None:
            on_server = self._configured and not self._configured.startswith("sqlite")
            location = None if on_server else (home() / "artifacts").as_uri()
            with already_there():
                self.client.create_experiment(name, location, _KIND)
            found = self.client.get_experiment_by_name(name)
        if found.lifecycle_stage == "deleted":
            raise MolError(
                f"The MLflow experiment {name!r} is deleted. Restore it, or change `name`."
            )
        return str(found.experiment_id)

    @contextmanager
    def run(self, experiment: str, name: str, parent: Run | None = None) -> Iterator[Run]:
        run = Run(self, experiment, name, parent)
        try:
            yield run
        except BaseException as error:
            with suppress(Exception):  # if MLflow is what failed, the next run records this one
                run.fail(f"{type(error).__name__}: {error}")
            raise
        if run.open:
            self.client.set_terminated(run.id)

    def close_abandoned(self, experiment: str) -> list[str]:
        """Fail the runs whose process on this machine died. Returns their Prefect runs' ids."""
        ids, flow_runs = [self.experiment(experiment)], []
        for run in self.client.search_runs(ids, "attributes.status = 'RUNNING'"):
            tags = run.data.tags
            host, _, process = tags.get("process", "").partition(" ")
            if host == socket.gethostname() and not _alive(process):
                self.client.set_tag(
                    run.info.run_id, "error", "The process ended before the run did."
                )
                self.client.set_terminated(run.info.run_id, "FAILED")
                flow_runs += [tags["prefect_run"]] if "prefect_run" in tags else []
        return flow_runs


class Run:
    """An MLflow run, created when it is first used."""

    def __init__(self, tracker: Tracker, experiment: str, name: str, parent: Run | None) -> None:
        self.tracker, self.experiment, self._name, self._parent = tracker, experiment, name, parent
        self.open = False

    @cached_property
    def _info(self) -> Any:
        from prefect.runtime import flow_run

        me = psutil.Process()
        tags = {"process": f"{socket.gethostname()} {me.pid} {me.create_time():.0f}"}
        tags |= {"prefect_run": flow_run.id} if flow_run.id else {}
        tags |= {"mlflow.parentRunId": self._parent.id} if self._parent else {}
        experiment = self.tracker.experiment(self.experiment)
        info = self.tracker.client.create_run(experiment, tags=tags, run_name=self._name).info
        self.open = True
        return info

    @property
    def id(self) -> str:
        return str(self._info.run_id)

    @property
    def artifact_uri(self) -> str:
        return str(self._info.artifact_uri)

    @property
    def url(self) -> str:
        """Its page. For the local store, that is where `mol ui` shows it by default."""
        server = (
            self.tracker.uri if self.tracker.uri.startswith("http") else "http://127.0.0.1:5000"
        )
        page = f"experiments/{self._info.experiment_id}/runs/{self.id}?{_PAGES}"
        return f"{without_password(server).rstrip('/')}/#/{page}"

    def fail(self, error: str) -> None:
        self.tag({"error": error[:4000]})
        self.tracker.client.set_terminated(self.id, "FAILED")
        self.open = False

    def tag(self, tags: Mapping[str, Any]) -> None:
        self.tracker.client.log_batch(self.id, tags=[RunTag(k, str(v)) for k, v in tags.items()])

    def log(
        self,
        params: Mapping[str, Any] | None = None,
        metrics: Mapping[str, float] | None = None,
        curves: Mapping[str, Mapping[int, float]] | None = None,
    ) -> None:
        now = int(time.time() * 1000)
        series = {**{name: {0: value} for name, value in (metrics or {}).items()}, **(curves or {})}
        self.tracker.client.log_batch(
            self.id,
            metrics=[
                Metric(_key(name), float(value), now, step)
                for name, points in series.items()
                for step, value in points.items()
            ],
            params=[Param(_key(k), str(v)[:5000]) for k, v in (params or {}).items()],
        )

    def log_files(self, texts: Mapping[str, Any], files: Sequence[Path] = ()) -> None:
        """`texts` maps file names to text, or to values that are written as JSON."""
        with tempfile.TemporaryDirectory() as folder:
            for name, content in texts.items():
                text = content if isinstance(content, str) else json.dumps(content, indent=1)
                Path(folder, name).write_text(text, encoding="utf-8")
            self.tracker.client.log_artifacts(self.id, folder)
        for path in files:
            self.tracker.client.log_artifact(self.id, str(path))


@contextmanager
def already_there() -> Iterator[None]:
    """Another run may have created the same thing a moment ago."""
    try:
        yield
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise


def without_password(uri: str) -> str:
    return re.sub(r"//[^/@]*@", "//", uri)


def _key(name: str) -> str:
    return re.sub(r"[^\w. -]|\.(?=\.)", "_", name)[:240]


def _alive(process: str) -> bool:
    try:
        pid, started = map(int, process.split())
        found = psutil.Process(pid)
        return abs(found.create_time() - started) < 2 and found.status() != psutil.STATUS_ZOMBIE
    except (psutil.Error, ValueError):
        return False
