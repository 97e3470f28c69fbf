"""Reads a stored model from a folder or from wherever MLflow keeps it."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from molcore import MolError
from molcore_flows._models.bundle import Bundle, DamagedModel
from molcore_flows._runtime.addresses import causes_of
from molcore_flows._runtime.settings import home
from molcore_flows._runtime.tracking import Tracker, unless_missing

DATA = "bundle"
REGISTERED = re.compile(r"models:/(?P<name>[^/@]+)(?:/(?P<number>\d+)|@(?P<alias>[\w-]+))")


def load_bundle(uri: str, tracker: Tracker | None) -> Bundle:
    """Reads the model's data only. Unlike MLflow's loader, it runs no code that the model names."""
    if tracker is None:
        return _read(Path(uri))
    if not re.match(r"[a-z][\w+-]*:/", uri):
        raise MolError(f"{uri!r} is neither a model's folder nor a URI such as models:/name/1.")
    source = uri
    # Left to itself, MLflow would look the name up in its process-wide default registry.
    if named := REGISTERED.fullmatch(uri):
        name = named["name"]
        number = int(named["number"] or aliased(tracker, name, named["alias"]) or 0)
        source = source_of(tracker, name, number) or ""
        if not source:
            raise MolError(f"Cannot load the model {uri}: the registry has no such version.")
    if source.startswith("file:"):
        return _read(_folder(uri, source))
    with tempfile.TemporaryDirectory() as scratch:
        return _read(_downloaded(uri, source, tracker, scratch))


def aliased(tracker: Tracker, name: str, alias: str) -> int | None:
    """The version of a model that has this alias, if any."""
    if tracker.local:
        return tracker.local.aliased(name, alias)
    with unless_missing():
        number = tracker.client.get_registered_model(name).aliases.get(alias)
        return None if number is None else int(number)
    return None


def source_of(tracker: Tracker, name: str, number: int) -> str | None:
    """The URI of a version's files, if there is such a version."""
    if tracker.local:
        return tracker.local.source(name, number)
    with unless_missing():
        return str(tracker.client.get_model_version_download_uri(name, str(number)))
    return None


def _read(folder: Path) -> Bundle:
    return Bundle.load(folder if (folder / "model.json").exists() else folder / "data" / DATA)


def _folder(uri: str, source: str) -> Path:
    folder = Path(url2pathname(urlsplit(source).path))
    if folder.exists():
        return folder
    if folder.is_relative_to(home()) or folder.parent.exists():
        raise DamagedModel(f"The files of the model {uri} are gone from {folder}.")
    # Not damage: a machine that has the files may be serving this version at this moment.
    raise MolError(
        f"The files of the model {uri} are in {folder}, which this machine does not have. "
        "To share models, use an MLflow server with an artifact store."
    )


def _downloaded(uri: str, source: str, tracker: Tracker, scratch: str) -> Path:
    from mlflow.artifacts import download_artifacts, list_artifacts
    from mlflow.exceptions import MlflowException
    from requests import RequestException

    try:
        return Path(download_artifacts(source, dst_path=scratch, tracking_uri=tracker.uri))
    except MlflowException as error:
        # A store that is down fails this too, so its fault is never taken for damage.
        if source != uri and not list_artifacts(source, tracking_uri=tracker.uri):
            raise DamagedModel(f"The files of the model {uri} are gone from {source}.") from None
        unreachable = any(isinstance(cause, RequestException) for cause in causes_of(error))
        if unreachable or (source != uri and error.get_http_status_code() >= 500):
            raise
        raise MolError(f"Cannot load the model {uri}: {error.message}") from None
