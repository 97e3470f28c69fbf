"""How an operation marks its steps, so that a Prefect flow can run them as tasks.

An operation is a plain function, and so are its steps. They ask `orchestrator()` for the few things
that only a flow can do. This module does not import Prefect; `molcore_flows.flows` does.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")

Job = Callable[[], dict[str, Any]]
"""Work that does not depend on any other, and can be sent to another process."""
Workers = Callable[[Sequence[Job]], Iterator[tuple[int, dict[str, Any] | BaseException]]]
"""Gives each job's position as it ends, with its result or with the error that it raised."""


class Orchestrator:
    """Runs everything at once, in this process. A flow puts Prefect's in its place."""

    flow_run_id: str | None = None

    def run_step(self, step: Callable[..., Returned], retried: bool) -> Callable[..., Returned]:
        """The function to call for this step."""
        return step

    def run_operation(self, operation: Callable[..., Returned], **parameters: Any) -> Returned:
        """Run one operation from within another."""
        return operation(**parameters)

    @contextmanager
    def workers(self, dask: str | None) -> Iterator[Workers]:
        """What runs many jobs. Only a flow has other processes, or Dask's, to give them to."""
        yield _one_by_one

    def name_run(self, title: str) -> None:
        """Say what this run is for."""

    def summarise(self, description: str, markdown: str) -> None:
        """Show a few lines beside this run."""

    def mark_crashed(self, flow_run_id: str) -> None:
        """Record that the process of an earlier run was killed."""


def _one_by_one(jobs: Sequence[Job]) -> Iterator[tuple[int, dict[str, Any] | BaseException]]:
    for position, job in enumerate(jobs):
        try:
            yield position, job()
        except Exception as error:
            yield position, error


_PLAIN = Orchestrator()
_orchestrator: ContextVar[Orchestrator] = ContextVar("orchestrator")


def orchestrator() -> Orchestrator:
    return _orchestrator.get(_PLAIN)


@contextmanager
def orchestrated_by(chosen: Orchestrator) -> Iterator[None]:
    token = _orchestrator.set(chosen)
    try:
        yield
    finally:
        _orchestrator.reset(token)


def step(function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
    """Mark a function that is a task when a flow calls it."""
    return _marked(function, retried=False)


def retried_step(function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
    """Mark a step that talks to MLflow or a database. A flow tries it again if they are down."""
    return _marked(function, retried=True)


def _marked(
    function: Callable[Parameters, Returned], retried: bool
) -> Callable[Parameters, Returned]:
    @wraps(function)
    def run(*arguments: Parameters.args, **named: Parameters.kwargs) -> Returned:
        return orchestrator().run_step(function, retried)(*arguments, **named)

    return run


_links: ContextVar[dict[str, str]] = ContextVar("links")


@contextmanager
def collected_links() -> Iterator[dict[str, str]]:
    """Collect, by name, the links to the pages of MLflow and Prefect that show what a block did."""
    links: dict[str, str] = {}
    token = _links.set(links)
    try:
        yield links
    finally:
        _links.reset(token)


def note_links(**links: str) -> None:
    _links.get({}).update({name: url for name, url in links.items() if url})
