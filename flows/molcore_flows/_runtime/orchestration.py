"""How this project's tasks and flows use Prefect."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import wraps
from typing import Any, TypeVar, cast
from uuid import UUID

from mlflow.exceptions import MlflowException
from prefect import Flow, Task, get_client
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from prefect.exceptions import ObjectNotFound
from prefect.states import Crashed
from prefect.utilities.annotations import opaque

from molcore import MolError
from molcore_flows._runtime.links import flow_run_url, note_links
from molcore_flows._runtime.progress import say
from molcore_flows._runtime.tracking import Run, Tracker
from molcore_schemas.internal import DatabaseDown

Function = TypeVar("Function", bound=Callable[..., Any])
RETRY_SECONDS = [2.0, 10.0]


class Refusal(MolError):
    """What Prefect gets to log and store of one of our errors. The caller gets `full` instead."""

    full: MolError


def _redacting(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except MolError as error:
            refusal = Refusal(error.shareable, code=error.code)
            refusal.full = error
            raise refusal from None

    return run


@contextmanager
def _in_full() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise refusal.full from None


class _Flow(Flow):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with _in_full():
            return super().__call__(*args, **kwargs)


class _Task(Task):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with _in_full():  # `opaque` spares Prefect a slow search of the data for futures
            return super().__call__(*map(opaque, args), **kwargs)


def flow(name: str, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Prefect's decorator, for a flow whose logs and states hold no value of a single case."""
    return lambda function: _Flow(_redacting(function), name=name, **options)


def step(function: Function, **options: Any) -> Function:
    """A task that is not cached, as that would hash every input. Its errors are as a flow's."""
    name = function.__name__.strip("_").replace("_", "-")
    options |= {"name": name, "cache_policy": NO_CACHE, "persist_result": False}
    return cast(Function, _Task(_redacting(function), **options))


def retried_step(function: Function) -> Function:
    """A task that talks to MLflow or a database, and is tried again after a fault that may pass."""
    retrying = {"retries": len(RETRY_SECONDS), "retry_delay_seconds": RETRY_SECONDS}
    return step(function, retry_condition_fn=_may_pass, **retrying)


def _may_pass(_task: Any, run: Any, state: Any) -> bool:
    error = (
        state.data
        if isinstance(state.data, BaseException)
        else state.result(raise_on_failure=False)
    )
    status = error.get_http_status_code() if isinstance(error, MlflowException) else 0
    may_pass = status >= 500 or status == 429 or isinstance(error, ConnectionError | TimeoutError)
    if may_pass and run.run_count <= len(RETRY_SECONDS):
        server = "The database" if isinstance(error, DatabaseDown) else "MLflow"
        say(f"{server} did not answer; trying again")
    return may_pass


@retried_step
def connect(experiment: str) -> Tracker:
    """Reach MLflow before any long work, and record the runs that were killed as failed."""
    tracker = Tracker()
    for flow_run in tracker.close_abandoned(experiment):
        with suppress(ObjectNotFound), get_client(sync_client=True) as client:
            state = client.read_flow_run(UUID(flow_run)).state
            if state is not None and state.is_running():
                crashed: Any = Crashed(message="The process ended before the run did.")
                client.set_flow_run_state(UUID(flow_run), crashed, force=True)
    return tracker


@contextmanager
def tracked(experiment: str, name: str) -> Iterator[Run]:
    """The MLflow run of a flow. The flow's own run gets a name that says what it is for."""
    if (context := FlowRunContext.get()) and context.flow_run:
        title = f"{name} {experiment} {datetime.now():%Y-%m-%d %H:%M}"
        context.client.update_flow_run(context.flow_run.id, name=title)
        note_links(flow_run=flow_run_url(context.flow_run.id))
    with connect(experiment).run(experiment, name) as run:
        yield run
        if run.open:
            note_links(runs=run.experiment_url, run=run.url)
