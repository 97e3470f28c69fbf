"""Tells a webhook what an unattended run did. A fault in telling never fails the run."""

from __future__ import annotations

import html
import logging
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from molcore_flows._runtime.links import flow_run_url
from molcore_flows._runtime.progress import say
from molcore_flows._runtime.settings import without_password

ANNOUNCED = ("train", "retrain", "predict", "forecast")
LONGEST_MESSAGE = 600
TIMEOUT_SECONDS = 10
_FOLDERS = re.compile(r"(?<![^\s'\"(])/(?:[^/\s]+/)+")
"""All of a local path but the file's name."""


def announced_flow(name: str) -> Callable[[Callable[..., Any]], Any]:
    """Prefect's `flow`, with hooks that notify. A worker runs the hook of a run that was killed.

    The flow has the parameter `spec`. Its result may hold `decision`, `reason` and `drift`.
    """
    from molcore_flows._runtime.orchestration import flow

    return flow(name=name, on_completion=[_completed], on_failure=[_failed], on_crashed=[_failed])


@contextmanager
def failure_told(flow: str, spec: str | Path | None) -> Iterator[None]:
    """For what can go wrong before a flow has started, where its hooks would not run."""
    try:
        yield
    except Exception as error:
        if flow in ANNOUNCED and spec:
            cause = getattr(error, "shareable", type(error).__name__)
            _notify_of(spec, "failed", f"{flow} could not start. {cause}")
        raise


def _completed(flow: Any, flow_run: Any, state: Any) -> None:
    result, spec = state.result(), flow_run.parameters["spec"]
    facts = {"link": flow_run_url(flow_run.id), "champion": result.get("champion")}
    if result.get("decision") == "promoted":
        message = f"version {result['champion']} is the new champion. {result['reason']}"
        _notify_of(spec, "promoted", message, **facts)
    elif result.get("decision") == "kept":
        message = f"version {result['champion']} stays champion. {result['reason']}"
        _notify_of(spec, "kept", message, **facts)
    if shifts := result.get("drift"):
        names = ", ".join(shift["what"] for shift in shifts)
        _notify_of(spec, "drift", f"new cases differ from the champion's in: {names}.", **facts)


def _failed(flow: Any, flow_run: Any, state: Any) -> None:
    cause = (state.message or "").removeprefix("Flow run encountered an exception: ")
    message = f"{flow.name} failed. {cause}"
    _notify_of(flow_run.parameters["spec"], "failed", message, link=flow_run_url(flow_run.id))


def _notify_of(path: str | Path, event: str, message: str, **facts: Any) -> None:
    """Reads only `name` and `notify`, as the rest of the spec may be what is wrong."""
    from molcore_schemas.internal import NotifySpec

    try:
        spec = yaml.load(Path(path).read_text(encoding="utf-8-sig"), yaml.BaseLoader)
        settings = NotifySpec.model_validate(spec["notify"])
    except (OSError, ValueError, KeyError, TypeError, RecursionError, yaml.YAMLError):
        return
    notify(settings, str(spec.get("name", Path(path).name)), event, message, **facts)


def notify(settings: Any, model: str, event: str, message: str, **facts: Any) -> None:
    """Post a message as JSON, if the spec's `notify` (the `settings`) asks for this event."""
    if settings is None or event not in settings.when:
        return
    if not (url := os.environ.get(settings.url_env, "").strip()):
        say(f"Warning: {settings.url_env} is not set, so nobody was told ({event}).")
        return
    message = _FOLDERS.sub("", without_password(message.replace(url, "...")))
    message = " ".join(message.split())
    if len(message) > LONGEST_MESSAGE:
        message = message[: LONGEST_MESSAGE - 3] + "..."
    # Chat services show `text`, and would take <...> in a user's data for a link or a mention.
    text = f"{html.escape(f'{model}: {message}', quote=False)} {facts.get('link', '')}".strip()
    try:
        _post(url, {"text": text, "event": event, "model": model, "message": message, **facts})
    except Exception as error:  # its own words would give the address away
        status = getattr(getattr(error, "response", None), "status_code", type(error).__name__)
        say(f"Warning: the webhook in {settings.url_env} was not told ({event}): {status}.")


def _post(url: str, body: dict[str, Any]) -> None:
    import httpx

    def keeps_the_secret(record: logging.LogRecord) -> bool:
        return record.thread != thread  # httpx logs each request's whole address

    thread, log = threading.get_ident(), logging.getLogger("httpx")
    log.addFilter(keeps_the_secret)
    try:
        reply = httpx.post(url, json=body, timeout=TIMEOUT_SECONDS)
        if reply.status_code == 400:  # as Google Chat answers to a field that it does not know
            reply = httpx.post(url, json={"text": body["text"]}, timeout=TIMEOUT_SECONDS)
        reply.raise_for_status()
    finally:
        log.removeFilter(keeps_the_secret)
