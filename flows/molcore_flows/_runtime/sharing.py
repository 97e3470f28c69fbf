"""What may go to MLflow, Prefect, a log or a webhook. Each of them takes it from `fit_to_share`."""

from __future__ import annotations

import traceback
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from molcore.errors import MolError, Notice, without_secrets
from molcore_flows._runtime.addresses import Unavailable
from molcore_flows._runtime.settings import state_path

_FAULTS_OF_THE_MACHINE = (OSError, MemoryError, ImportError, Unavailable)
_CLIENTS_OF_SERVERS = ("mlflow", "prefect", "httpx", "aiohttp", "botocore")
"""The errors of these packages are about servers, and quote no cell."""


def fit_to_share(value: object, *, records: bool = False) -> Any:
    """A text, an error or JSON values, without secrets and without what they say of single cases.

    With `records`, as `report.records` asks, warnings keep the ids and values of cases.
    """
    if isinstance(value, BaseException):
        return without_secrets(_words_of(value))
    if isinstance(value, Notice) and not records:
        return value.shareable
    if isinstance(value, str):
        return without_secrets(value)
    if isinstance(value, Mapping):
        return {key: fit_to_share(item, records=records) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [fit_to_share(item, records=records) for item in value]
    return value


def _words_of(error: BaseException) -> str:
    """Any library may quote a cell in its error, so only the kind of an unforeseen one is told."""
    if isinstance(error, MolError):
        return error.shareable
    kind = type(error)
    package = kind.__module__.partition(".")[0]
    if isinstance(error, _FAULTS_OF_THE_MACHINE) or package in _CLIENTS_OF_SERVERS:
        return f"{kind.__name__}: {error}"
    return kind.__name__


def keep_traceback(error: BaseException) -> Path | None:
    """Write the whole error, less secrets, to the home folder. Returns the file, if it could."""
    with suppress(OSError):
        path = state_path("logs", "last-error.log")
        details = "".join(traceback.format_exception(error))
        path.write_text(without_secrets(details), encoding="utf-8")
        return path
    return None
