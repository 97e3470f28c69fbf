"""The connection to MLflow, and runs that always end with their true status.

MLflow takes seconds to import, so it is imported only when it is first needed.
"""

from __future__ import annotations

import hashlib
import json
import re
import socket
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

import psutil
from filelock import FileLock

from molcore import MolError
from molcore.errors import without_secrets
from molcore_flows._runtime.addresses import LOOPBACK, MLFLOW_PORT, address, announced
from molcore_flows._runtime.labels import LONGEST_TAG, UNLABELLED, Labels
from molcore_flows._runtime.orchestration import note_links, orchestrator, retried_step
from molcore_flows._runtime.settings import home, state_path
from molcore_flows._runtime.sharing import fit_to_share
from molcore_flows._runtime.store import LocalStore, configured_store

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import RunInfo

# Without these, MLflow's UI opens on its pages for language models, which stay empty.
_KIND = {"mlflow.experimentKind": "custom_model_development"}
_PAGES = {"workflowType": "machine_learning"}
PAGE_SIZE = 1000
LONGEST_PARAMETER = 5000


@dataclass(frozen=True)
class Input:
    """Data that a run used. `purpose` is "training" or "evaluation", and `kinds` are by feature."""

    name: str
    digest: str
    purpose: str
    n_cases: int
    sources: Sequence[str] = ()
    kinds: Mapping[str, str] = field(default_factory=dict)


def local_store() -> str:
    """The URI of the SQLite store in the home folder, created or brought up to date."""
    return LocalStore.opened().uri


class Tracker:
    """MLFLOW_TRACKING_URI if it is set; else the server of `mol ui`; else the local store.

    `local` is the home folder's store, if that is where the registry of models is.
    """

    def __init__(self) -> None:
        self._configured = configured_store()
        self._registry = configured_store("MLFLOW_REGISTRY_URI")
        self.local: LocalStore | None = None
        if self._configured:
            self.uri = self._configured
        else:
            store = LocalStore.opened()
            self.uri = announced("mlflow") or store.uri
            self.local = None if self._registry else store

    @cached_property
    def client(self) -> MlflowClient:
        from mlflow import MlflowClient

        with FileLock(state_path("locks", "mlflow.lock")):
            return MlflowClient(self.uri, self._registry or self.uri)

    def page(self, path: str, **query: str) -> str:
        """A link into MLflow's UI. With no server, it is where `mol ui` will show the page."""
        server = self.uri if self.uri.startswith("http") else announced("mlflow-configured")
        server = without_secrets(server or address(LOOPBACK, MLFLOW_PORT))
        return f"{server.rstrip('/')}/#/{path}?{urlencode(query | _PAGES, quote_via=quote)}"

    def latest_experiments(self, most: int) -> dict[str, str]:
        """The page that lists the runs, for each of this project's newest experiments."""
        ((tag, kind),) = _KIND.items()
        found = self.client.search_experiments(
            max_results=most, filter_string=f"tags.`{tag}` = '{kind}'"
        )
        return {each.name: self.page(f"experiments/{each.experiment_id}/runs") for each in found}

    def experiment(self, name: str) -> str:
        """The id of the experiment of that name, which is created if need be."""
        if (found := self.client.get_experiment_by_name(name)) is None:
            # A server knows where files go. A bare database would put them in the working folder.
            on_server = (self._configured or "").startswith(("http", "databricks"))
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
    def run(
        self, experiment: str, name: str, parent: Run | None = None, labels: Labels = UNLABELLED
    ) -> Iterator[Run]:
        """A run that is marked finished when the block ends, or failed if it raises."""
        run = Run(self, experiment, name, parent, labels)
        try:
            yield run
        except BaseException as error:
            with suppress(Exception):  # if MLflow is what failed, the next run records this one
                run.fail(fit_to_share(error))
            raise
        if run.open:
            self.client.set_terminated(run.id)

    def close_abandoned(self, experiment: str) -> list[str]:
        """Fail the runs whose process on this machine died. Returns their Prefect runs' ids."""
        ids = [self.experiment(experiment)]
        flow_runs = []
        for run in every_page(self.client.search_runs, ids, "attributes.status = 'RUNNING'"):
            tags = run.data.tags
            host, _, process = tags.get("process", "").partition(" ")
            if host == socket.gethostname() and not _alive(process):
                self.client.set_tag(
                    run.info.run_id, "error", "The process ended before the run did."
                )
                self.client.set_terminated(run.info.run_id, "FAILED")
                if "prefect_run" in tags:
                    flow_runs.append(tags["prefect_run"])
        return flow_runs


class Run:
    """An MLflow run, created when it is first used.

    Attributes
    ----------
    title : says what it does. It is the run's name, unless the user's `labels` have one.
    """

    def __init__(
        self, tracker: Tracker, experiment: str, title: str, parent: Run | None, labels: Labels
    ) -> None:
        self.tracker = tracker
        self.experiment = experiment
        self.title = title
        self.labels = labels
        self._parent = parent
        self.open = False
        self._keys: dict[str, str] = {}

    @cached_property
    def _info(self) -> RunInfo:
        me = psutil.Process()
        tags = fit_to_share(self.labels.tags)
        tags["process"] = f"{socket.gethostname()} {me.pid} {me.create_time():.0f}"
        if flow_run_id := orchestrator().flow_run_id:
            tags["prefect_run"] = flow_run_id
        if self._parent:
            tags["mlflow.parentRunId"] = self._parent.id
        experiment = self.tracker.experiment(self.experiment)
        info = self.tracker.client.create_run(experiment, tags=tags, run_name=self.name).info
        self.open = True
        return info

    @property
    def name(self) -> str:
        return str(fit_to_share(self.labels.name or self.title))

    def retitle(self, title: str) -> None:
        self.title = title
        self.tag({"mlflow.runName": self.name})

    @property
    def id(self) -> str:
        return str(self._info.run_id)

    @property
    def artifact_uri(self) -> str:
        return str(self._info.artifact_uri)

    @property
    def url(self) -> str:
        return self.tracker.page(f"experiments/{self._info.experiment_id}/runs/{self.id}")

    @property
    def experiment_url(self) -> str:
        return self.tracker.page(f"experiments/{self._info.experiment_id}/runs")

    def fail(self, error: str) -> None:
        self.tag({"error": error})
        self.tracker.client.set_terminated(self.id, "FAILED")
        self.open = False

    def tag(self, tags: Mapping[str, object]) -> None:
        from mlflow.entities import RunTag

        shared = fit_to_share(tags)
        entries = [RunTag(key, str(value)[:LONGEST_TAG]) for key, value in shared.items()]
        self.tracker.client.log_batch(self.id, tags=entries)

    def log(
        self,
        params: Mapping[str, object] | None = None,
        metrics: Mapping[str, float] | None = None,
        curves: Mapping[str, Mapping[int, float]] | None = None,
    ) -> None:
        """`curves` are metrics with a value for each step."""
        from mlflow.entities import Metric, Param

        now = int(time.time() * 1000)
        series: dict[str, Mapping[int, float]] = {
            name: {0: value} for name, value in (metrics or {}).items()
        }
        series.update(curves or {})
        self.tracker.client.log_batch(
            self.id,
            metrics=[
                Metric(self._key(name), float(value), now, step)
                for name, points in series.items()
                for step, value in points.items()
            ],
            params=[
                Param(self._key(name), _shortened(str(value)))
                for name, value in fit_to_share(params or {}).items()
            ],
        )

    def log_inputs(self, *inputs: Input) -> None:
        from mlflow.entities import Dataset, DatasetInput, InputTag

        entries = []
        for each in inputs:
            # Of MLflow's kinds of source, only "code" can hold several files or a query.
            source = {"tags": {"sources": "; ".join(fit_to_share(each.sources))}}
            columns = [
                {"name": name, "type": "double" if kind == "number" else "string"}
                for name, kind in each.kinds.items()
            ]
            dataset = Dataset(
                each.name,
                each.digest,
                source_type="code",
                source=json.dumps(source),
                schema=json.dumps({"mlflow_colspec": columns}) if columns else None,
                profile=json.dumps({"num_rows": each.n_cases}),
            )
            entries.append(DatasetInput(dataset, [InputTag("mlflow.data.context", each.purpose)]))
        self.tracker.client.log_inputs(self.id, entries)

    def _key(self, name: str) -> str:
        """The name in characters that MLflow allows. Two names never become one."""
        key = re.sub(r"[^\w. -]|\.(?=\.)", "_", name)[:240]
        if self._keys.setdefault(key, name) != name:
            key += f"-{_mark(name)}"
        return key

    def log_files(
        self, texts: Mapping[str, object], files: Sequence[Path] = (), *, records: bool = False
    ) -> None:
        """`texts` maps file names to text, or to values that are written as JSON.

        With `records`, the warnings among them keep the ids and values of cases.
        """
        with tempfile.TemporaryDirectory() as folder:
            for name, content in fit_to_share(texts, records=records).items():
                text = content if isinstance(content, str) else json.dumps(content, indent=1)
                Path(folder, name).write_text(text, encoding="utf-8")
            self.tracker.client.log_artifacts(self.id, folder)
        for path in files:
            self.tracker.client.log_artifact(self.id, str(path))


def _shortened(value: str) -> str:
    """A parameter as long as MLflow takes it. Two values never become one."""
    if len(value) <= LONGEST_PARAMETER:
        return value
    return f"{value[:LONGEST_PARAMETER]}... ({_mark(value)})"


def _mark(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:6]


@contextmanager
def tracked(experiment: str, name: str, labels: Labels = UNLABELLED) -> Iterator[Run]:
    """The MLflow run of an operation. Its flow's run gets a name that says what it is for."""
    orchestrator().name_run(f"{name} {experiment} {datetime.now():%Y-%m-%d %H:%M}")
    with _connect(experiment).run(experiment, name, labels=labels) as run:
        yield run
        if run.open:
            note_links(runs=run.experiment_url, run=run.url)


@retried_step
def _connect(experiment: str) -> Tracker:
    """Reach MLflow before any long work, and record the runs that were killed as failed."""
    tracker = Tracker()
    for flow_run_id in tracker.close_abandoned(experiment):
        orchestrator().mark_crashed(flow_run_id)
    return tracker


def every_page(search: Callable[..., Any], *arguments: object) -> list[Any]:
    """All the results of one of MLflow's searches, which gives them a page at a time."""
    page = search(*arguments, max_results=PAGE_SIZE)
    found = list(page)
    while page.token:
        page = search(*arguments, max_results=PAGE_SIZE, page_token=page.token)
        found.extend(page)
    return found


def already_there() -> AbstractContextManager[None]:
    """Another run may have created the same thing a moment ago."""
    return _ignoring("RESOURCE_ALREADY_EXISTS")


def unless_missing() -> AbstractContextManager[None]:
    """Leaves the block quietly if MLflow has no such thing."""
    return _ignoring("RESOURCE_DOES_NOT_EXIST")


@contextmanager
def _ignoring(code: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if getattr(error, "error_code", None) != code:
            raise


def _alive(process: str) -> bool:
    try:
        pid, started = map(int, process.split())
        found = psutil.Process(pid)
        return abs(found.create_time() - started) < 2 and found.status() != psutil.STATUS_ZOMBIE
    except (psutil.Error, ValueError):
        return False
