"""Tells a webhook what an unattended run did. A fault in telling never fails the run."""

from __future__ import annotations

import html
import logging
import os
import re
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from molcore_flows._runtime.console import say
from molcore_flows._runtime.sharing import fit_to_share

if TYPE_CHECKING:
    from molcore_schemas.internal import NotifySpec

NOTIFYING_FLOWS = ("train", "retrain", "predict", "forecast")
LONGEST_MESSAGE = 600
TIMEOUT_SECONDS = 10
_FOLDERS = re.compile(r"(?<![^\s'\"(])/(?:[^/\s]+/)+")
"""All of a local path but the file's name."""


def notify_of_result(spec_path: str | Path, result: Mapping[str, Any], link: str) -> None:
    """Tell of the `decision` and the `drift` in a flow's result, if it has any."""
    result = fit_to_share(result)
    champion = result.get("champion")
    messages = {}
    if result.get("decision") == "promoted":
        messages["promoted"] = f"version {champion} is the new champion. {result['reason']}"
    elif result.get("decision") == "kept":
        messages["kept"] = f"version {champion} stays champion. {result['reason']}"
    if result.get("drift"):
        names = ", ".join(shift["what"] for shift in result["drift"])
        messages["drift"] = f"new cases differ from the champion's in: {names}."
    for event, message in messages.items():
        _notify_by_file(spec_path, event, message, link=link, champion=champion)


def notify_of_failure(spec_path: str | Path, message: str, **facts: object) -> None:
    _notify_by_file(spec_path, "failed", message, **facts)


def _notify_by_file(path: str | Path, event: str, message: str, **facts: object) -> None:
    """Only `name` and `notify` are read, as the rest of the spec may be what is wrong."""
    from molcore_schemas.internal import NotifySpec

    try:
        spec = yaml.load(Path(path).read_text(encoding="utf-8-sig"), yaml.BaseLoader)
        settings = NotifySpec.model_validate(spec["notify"])
    except (OSError, ValueError, KeyError, TypeError, RecursionError, yaml.YAMLError):
        return
    notify(settings, str(spec.get("name", Path(path).name)), event, message, **facts)


def notify(
    settings: NotifySpec | None, model: str, event: str, message: str, **facts: object
) -> None:
    """Post a message as JSON, if the spec's `notify` (the `settings`) asks for this event."""
    if settings is None or event not in settings.when:
        return
    url = os.environ.get(settings.url_env, "").strip()
    if not url:
        say(f"Warning: {settings.url_env} is not set, so nobody was told ({event}).")
        return
    message = _fit_to_send(message, url)
    # Chat services show `text`, and would take <...> in a user's data for a link or a mention.
    escaped = html.escape(f"{model}: {message}", quote=False)
    text = f"{escaped} {facts.get('link', '')}".strip()
    try:
        _post(url, {"text": text, "event": event, "model": model, "message": message, **facts})
    except Exception as error:  # its own words would give the address away
        status = getattr(getattr(error, "response", None), "status_code", type(error).__name__)
        say(f"Warning: the webhook in {settings.url_env} was not told ({event}): {status}.")


def _fit_to_send(message: str, url: str) -> str:
    """The message on one short line, without the webhook's address, other secrets or folders."""
    message = fit_to_share(message.replace(url, "..."))
    message = " ".join(_FOLDERS.sub("", message).split())
    if len(message) > LONGEST_MESSAGE:
        return message[: LONGEST_MESSAGE - 3] + "..."
    return message


def _post(url: str, body: dict[str, object]) -> None:
    import httpx

    def keeps_the_secret(record: logging.LogRecord) -> bool:
        return record.thread != thread  # httpx logs each request's whole address

    thread = threading.get_ident()
    log = logging.getLogger("httpx")
    log.addFilter(keeps_the_secret)
    try:
        reply = httpx.post(url, json=body, timeout=TIMEOUT_SECONDS)
        if reply.status_code == 400:  # as Google Chat answers to a field that it does not know
            reply = httpx.post(url, json={"text": body["text"]}, timeout=TIMEOUT_SECONDS)
        reply.raise_for_status()
    finally:
        log.removeFilter(keeps_the_secret)
