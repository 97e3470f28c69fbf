"""The versions of a model in MLflow's registry, and which of them is the champion.

A version is registered only once its files are complete, and the champion changes in one step,
by moving an alias. So a run can die at any point without harm to the champion.
"""

from __future__ import annotations

import hashlib
import re
import tempfile
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.metadata import version as installed
from pathlib import Path
from typing import Any

import mlflow.artifacts
import mlflow.pyfunc
from filelock import FileLock
from mlflow.exceptions import MlflowException

from molcore import MolError
from molcore_flows._models.bundle import Bundle
from molcore_flows._runtime.settings import state_path
from molcore_flows._runtime.tracking import Run, Tracker, already_there, without_password

CHAMPION = "champion"
_DATA = "bundle"


class Catalogue:
    def __init__(self, tracker: Tracker, name: str) -> None:
        self.tracker, self.client, self.name = tracker, tracker.client, name
        key = hashlib.sha256(name.encode()).hexdigest()[:16]
        self.lock = FileLock(
            state_path("locks", f"model-{key}.lock"), thread_local=False, is_singleton=True
        )

    def uri(self, number: int) -> str:
        return f"models:/{self.name}/{number}"

    def champion(self) -> int | None:
        try:
            alias = self.client.get_registered_model(self.name).aliases.get(CHAMPION)
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return None
        return None if alias is None else int(alias)

    def versions(self) -> dict[int, Any]:
        """Newest first."""
        found, token = [], None
        while True:
            page = self.client.search_model_versions(
                f"name = '{self.name}'", 1000, page_token=token
            )
            found += page
            if not (token := page.token):
                return {int(v.version): v for v in sorted(found, key=lambda v: -int(v.version))}

    def described(self) -> list[dict[str, Any]]:
        champion, rows = self.champion(), []
        for number, version in self.versions().items():
            data = self.client.get_run(version.run_id).data if version.run_id else None
            rows.append(
                {
                    "name": self.name,
                    "version": number,
                    "champion": number == champion,
                    "created": datetime.fromtimestamp(
                        version.creation_timestamp // 1000, UTC
                    ).isoformat(),
                    "method": data.params.get("method", "") if data else "",
                    "metrics": data.metrics if data else {},
                    "decision": version.tags.get("decision"),
                    "run_id": version.run_id,
                }
            )
        return rows

    def register(self, bundle: Bundle, run: Run, tags: Mapping[str, Any]) -> int:
        requirements = [
            f"{name}=={v}"
            for name, v in {"maxordinal": installed("maxordinal"), **bundle.needs}.items()
        ]
        with tempfile.TemporaryDirectory() as scratch:
            data, model = Path(scratch, _DATA), Path(scratch, "model")
            bundle.save(data)
            Bundle.load(data)  # a model that cannot be loaded must never become a version
            mlflow.pyfunc.save_model(
                str(model),
                loader_module="molcore_flows.pyfunc",
                data_path=str(data),
                pip_requirements=requirements,
            )
            self.client.log_artifacts(run.id, str(model), "model")
        with already_there():
            self.client.create_registered_model(self.name)
        texts = {key: str(value) for key, value in tags.items()}
        source = f"{run.artifact_uri}/model"
        return int(self.client.create_model_version(self.name, source, run.id, texts).version)

    def tag(self, number: int, tags: Mapping[str, Any]) -> None:
        for key, value in tags.items():
            self.client.set_model_version_tag(self.name, str(number), key, str(value))

    def promote(self, number: int, anchors: Mapping[str, int]) -> None:
        """`anchors` are the versions that later challengers must also match, as tags."""
        with self.lock:
            if number not in self.versions():
                raise MolError(f"The model {self.name!r} has no version {number}.")
            former = self.champion()
            self.tag(
                number,
                {**anchors, **({"replaced": former} if former not in (None, number) else {})},
            )
            self.client.set_registered_model_alias(self.name, CHAMPION, str(number))

    def roll_back(self) -> int:
        with self.lock:
            versions, champion = self.versions(), self.champion()
            former = versions[champion].tags.get("replaced") if champion else None
            if former is None or int(former) not in versions:
                raise MolError(f"The model {self.name!r} has no earlier champion to go back to.")
            self.client.set_registered_model_alias(self.name, CHAMPION, former)
            return int(former)

    def load(self, number: int) -> Bundle:
        return load_bundle(self.uri(number), self.tracker)


def resolve_uri(model: str | None, name: str | None) -> tuple[str, Tracker | None]:
    """`model` may be a URI, a folder, a version's number, or None for the champion of `name`."""
    if model and Path(model).is_dir():
        return model, None
    tracker = Tracker()
    if model and not (name and model.isdecimal()):
        return model, tracker
    catalogue = Catalogue(tracker, name or "")
    number = int(model) if model else catalogue.champion()
    if number is None:
        raise MolError(
            f"There is no trained model named {name!r} in {without_password(tracker.uri)}. Run "
            "`mol train` first, or set MOL_HOME or MLFLOW_TRACKING_URI as they were then."
        )
    return catalogue.uri(number), tracker


def load_bundle(uri: str, tracker: Tracker | None) -> Bundle:
    """Reads the model's data only. Unlike MLflow's loader, it runs no code that the model names."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(uri if tracker is None else _download(uri, tracker, scratch))
        return Bundle.load(folder if (folder / "model.json").exists() else folder / "data" / _DATA)


def _download(uri: str, tracker: Tracker, folder: str) -> str:
    if not re.match(r"[a-z][\w+-]*:/", uri):
        raise MolError(f"{uri!r} is neither a model's folder nor a URI such as models:/name/1.")
    try:
        # Left to itself, MLflow would look the name up in its process-wide default registry.
        source, client = uri, tracker.client
        if named := re.fullmatch(r"models:/([^/@]+)(?:/(\d+)|@(\w+))", uri):
            name, number, alias = named.groups()
            number = number or client.get_model_version_by_alias(name, alias).version
            source = client.get_model_version_download_uri(name, str(number))
        return str(
            mlflow.artifacts.download_artifacts(source, dst_path=folder, tracking_uri=tracker.uri)
        )
    except MlflowException as error:
        if "API request to" in error.message:
            raise
        raise MolError(f"Cannot load the model {uri}: {error.message}") from None
