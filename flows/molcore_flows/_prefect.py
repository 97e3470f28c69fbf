"""Runs the steps of an operation as Prefect's tasks, and keeps single cases out of its logs."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any
from uuid import UUID

from joblib import cpu_count
from prefect import Flow, State, Task, get_client, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas import FlowRun, TaskRun
from prefect.context import FlowRunContext
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run as current_run
from prefect.settings import get_current_settings
from prefect.states import Crashed
from prefect.task_runners import ProcessPoolTaskRunner, TaskRunner
from prefect.utilities.annotations import opaque
from threadpoolctl import threadpool_limits

from molcore import MolError
from molcore.errors import without_secrets
from molcore_flows._partitions.cluster import dask_runner
from molcore_flows._runtime.console import say
from molcore_flows._runtime.journal import record, record_result
from molcore_flows._runtime.notifying import notify_of_failure, notify_of_result
from molcore_flows._runtime.orchestration import Job, Orchestrator, Returned, Workers, note_links
from molcore_flows._runtime.processes import end_with_parent
from molcore_flows._runtime.sharing import fit_to_share, keep_traceback
from molcore_schemas.internal import DatabaseDown

RETRY_SECONDS = [2.0, 10.0]
JOBS_AHEAD = 2
"""So many jobs are submitted for each core, so that an interruption leaves little to cancel."""
_PREFECTS_PREAMBLE = "Flow run encountered an exception: Redacted: "


class PrefectOrchestrator(Orchestrator):
    """Serves the running flow. `subflows` has the flow of each operation that it may run."""

    def __init__(self, subflows: Mapping[Callable[..., Any], Flow]) -> None:
        self._subflows = subflows
        self.flow_run_id = current_run.id

    def run_step(self, step: Callable[..., Returned], retried: bool) -> Callable[..., Returned]:
        return _task(step, retried)

    def run_operation(self, operation: Callable[..., Returned], **parameters: Any) -> Returned:
        return self._subflows[operation](**parameters)

    @contextmanager
    def workers(self, dask: str | None) -> Iterator[Workers]:
        if dask:
            with dask_runner(dask) as runner:
                n_cores = max(1, sum(runner.client.nthreads().values()))
                yield partial(_as_completed, runner, n_cores)
        elif cpu_count() == 1:  # another process would only repeat the imports
            with super().workers(dask) as in_this_process:
                yield in_this_process
        else:
            with ProcessPoolTaskRunner(max_workers=cpu_count()) as runner:
                yield partial(_as_completed, runner, cpu_count())

    def name_run(self, title: str) -> None:
        context = FlowRunContext.get()
        if context and context.flow_run:
            context.client.update_flow_run(context.flow_run.id, name=title)
            note_links(flow_run=_page_of(context.flow_run))

    def summarise(self, description: str, markdown: str) -> None:
        create_markdown_artifact(fit_to_share(markdown), description=description)

    def mark_crashed(self, flow_run_id: str) -> None:
        with suppress(ObjectNotFound), get_client(sync_client=True) as client:
            state = client.read_flow_run(UUID(flow_run_id)).state
            if state is not None and state.is_running():
                crashed: State = Crashed(message="The process ended before the run did.")
                client.set_flow_run_state(UUID(flow_run_id), crashed, force=True)


def _page_of(flow_run: FlowRun) -> str:
    """The run's address in Prefect's UI. It is empty on the ephemeral server, which has none."""
    ui = get_current_settings().ui_url
    if not ui:
        return ""
    return f"{without_secrets(ui).rstrip('/')}/runs/flow-run/{flow_run.id}"


class Redacted(Exception):
    """What Prefect gets to log and store of an error. The caller gets `full` instead."""

    full: Exception

    @classmethod
    def of(cls, error: Exception, log: Path | None = None) -> Redacted:
        """`log` is the file that has the whole error."""
        words = fit_to_share(error)
        redacted = cls(f"{words.rstrip('.')}. The details are in {log}" if log else words)
        redacted.full = error
        return redacted.with_traceback(error.__traceback__)


def redacting(function: Callable[..., Returned]) -> Callable[..., Returned]:
    """The function, but raising a `Redacted` in place of any error."""

    @wraps(function)
    def run(*arguments: Any, **named: Any) -> Returned:
        try:
            return function(*arguments, **named)
        except Exception as error:
            log = None if isinstance(error, MolError) else keep_traceback(error)
            raise Redacted.of(error, log) from None

    return run


def _with_errors_in_full(call: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
    try:
        return call(*arguments, **named)
    except Redacted as redacted:
        error = redacted.full
    raise error  # outside the handler, so that it keeps its own causes


class RedactedFlow(Flow):
    """A flow over a `redacting` function. Its caller still gets the whole error."""

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return _with_errors_in_full(super().__call__, *arguments, **named)

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """The parameters as Prefect stores them. The flow itself gets them whole."""
        return dict(fit_to_share(super().serialize_parameters(parameters)))

    def validate_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        # An empty field names no file. As a path it would be the working folder.
        if parameters.get("output") == "":
            parameters = parameters | {"output": None}
        return super().validate_parameters(parameters)


class _RedactedTask(Task):
    def __call__(self, *arguments: Any, **named: Any) -> Any:
        # `opaque` spares Prefect a slow search of the data for futures.
        named = {name: opaque(value) for name, value in named.items()}
        return _with_errors_in_full(super().__call__, *map(opaque, arguments), **named)


@cache
def _task(step: Callable[..., Any], retried: bool) -> Task:
    """The task of a step. It is not cached, as that would hash every input."""
    return _RedactedTask(
        redacting(step),
        name=step.__name__.strip("_").replace("_", "-"),
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_SECONDS) if retried else None,
        retry_delay_seconds=RETRY_SECONDS if retried else None,
        retry_condition_fn=_may_pass if retried else None,
    )


def _may_pass(task: Task, task_run: TaskRun, state: State) -> bool:
    """Whether a task failed because a server was down or busy, and so is worth trying again."""
    from mlflow.exceptions import MlflowException

    error: object = state.data
    if not isinstance(error, BaseException):
        error = state.result(raise_on_failure=False)
    if isinstance(error, Redacted):
        error = error.full
    status = error.get_http_status_code() if isinstance(error, MlflowException) else 0
    may_pass = status >= 500 or status == 429 or isinstance(error, ConnectionError | TimeoutError)
    if may_pass and task_run.run_count <= len(RETRY_SECONDS):
        server = "MLflow" if status else "A server"
        if isinstance(error, DatabaseDown):
            server = "The database"
        say(f"{server} did not answer; trying again")
    return may_pass


def _as_completed(
    runner: TaskRunner, n_cores: int, jobs: Sequence[Job]
) -> Iterator[tuple[int, dict[str, Any] | BaseException]]:
    most_pending = JOBS_AHEAD * n_cores
    waiting = list(reversed(range(len(jobs))))
    pending: dict[Future[dict[str, Any]], int] = {}
    with ThreadPoolExecutor(most_pending) as waiters:
        while waiting or pending:
            while waiting and len(pending) < most_pending:
                position = waiting.pop()
                future = runner.submit(_run_job, {"parcel": _Parcel(jobs[position])})
                pending[waiters.submit(future.result)] = position
            for done in wait(pending, return_when=FIRST_COMPLETED).done:
                outcome = done.exception() or done.result()
                yield pending.pop(done), outcome.full if isinstance(outcome, Redacted) else outcome


class _Parcel:
    """Keeps Prefect from searching a job. Dask would turn Prefect's `opaque` into a tuple."""

    def __init__(self, job: Job) -> None:
        self.job = job


@task(name="cell", cache_policy=NO_CACHE, persist_result=False)
def _run_job(parcel: _Parcel) -> dict[str, Any]:
    end_with_parent()
    importlib.import_module("lightgbm")  # a limit reaches only the libraries that are loaded
    with threadpool_limits(1):  # the jobs already fill the cores
        try:
            return parcel.job()
        except Exception as error:
            raise Redacted.of(error) from None


def _started(flow: Flow, flow_run: FlowRun, state: State) -> None:
    record(f"{flow.name} started. {_page_of(flow_run)}")


def _completed(flow: Flow, flow_run: FlowRun, state: State) -> None:
    record_result(flow.name, state.result())
    notify_of_result(flow_run.parameters["spec"], state.result(), link=_page_of(flow_run))


def _failed(flow: Flow, flow_run: FlowRun, state: State) -> None:
    cause = (state.message or "").removeprefix(_PREFECTS_PREAMBLE)
    message = f"{flow.name} failed. {cause}"
    record(message)
    notify_of_failure(flow_run.parameters["spec"], message, link=_page_of(flow_run))


def _cancelled(flow: Flow, flow_run: FlowRun, state: State) -> None:
    record(f"{flow.name} was cancelled.")


NOTIFYING_HOOKS: dict[str, Any] = {
    "on_running": [_started],
    "on_completion": [_completed],
    "on_failure": [_failed],
    "on_crashed": [_failed],  # a worker calls this for a run that was killed
    "on_cancellation": [_cancelled],
}
