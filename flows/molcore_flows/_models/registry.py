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
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit
from urllib.request import url2pathname

import pandas as pd
from filelock import FileLock

from molcore import Cases, MolError
from molcore.errors import collected_warnings, did_you_mean
from molcore_flows._fitting import Estimator
from molcore_flows._models.bundle import Bundle, DamagedModel
from molcore_flows._runtime.addresses import causes_of
from molcore_flows._runtime.orchestration import note_links
from molcore_flows._runtime.settings import home, state_path
from molcore_flows._runtime.sharing import fit_to_share
from molcore_flows._runtime.tracking import Run, Tracker, already_there, every_page, unless_missing

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import RunData
    from mlflow.entities.model_registry import ModelVersion

CHAMPION = "champion"
LONGEST_DESCRIPTION = 4000
TAGS = """

The version with the alias `champion` is the one in use. The tags mean:

- `decision`: whether retraining promoted or rejected the version, or it was rolled back.
- `replaced`: the champion before it, which a rollback goes back to.
- `anchor_loss`, `anchor_rps`, `anchor_under_grading`: the best champion so far by that measure.
  A challenger must match it too.
- `fingerprint`: a hash of the data, spec and libraries. While it stays, nothing is retrained.
- `damaged`: what is wrong with the version's files.
- `last_champions`: the champion and the one before it, in case the former is deleted.
"""


class ModelRegistry:
    """The versions of the model `name`. Runs that share a home take turns by `lock`.

    A version's tag `replaced` names the champion before it, which a rollback goes back to.
    """

    def __init__(self, tracker: Tracker, name: str) -> None:
        self.tracker = tracker
        self.name = name
        key = hashlib.sha256(name.encode()).hexdigest()[:16]
        self.lock = FileLock(
            state_path("locks", f"model-{key}.lock"), thread_local=False, is_singleton=True
        )

    @property
    def client(self) -> MlflowClient:
        return self.tracker.client

    def uri(self, number: int) -> str:
        return f"models:/{self.name}/{number}"

    def url(self, number: int) -> str:
        """The version's page in MLflow."""
        return self.tracker.page(f"models/{quote(self.name, safe='')}/versions/{number}")

    def champion(self) -> int | None:
        return aliased(self.tracker, self.name, CHAMPION)

    def last_champions(self) -> list[int]:
        """The champion and the one before it, by a note that outlives a deleted version."""
        tags = self.client.get_registered_model(self.name).tags
        return [int(number) for number in tags.get("last_champions", "").split()]

    def load(self, number: int) -> Bundle:
        return load_bundle(self.uri(number), self.tracker)

    def versions(self) -> dict[int, ModelVersion]:
        """MLflow's record of each version, newest first."""
        # MLflow's filters cannot escape a quote, so a name that has one is matched here.
        query = None if {"'", '"', "\\"} & set(self.name) else f"name = '{self.name}'"
        found = every_page(self.client.search_model_versions, query)
        mine = {int(version.version): version for version in found if version.name == self.name}
        return dict(sorted(mine.items(), reverse=True))

    def described(self) -> list[dict[str, Any]]:
        """A row for each version, as `mol models` lists them."""
        champion = self.champion()
        rows = []
        for number, version in self.versions().items():
            run = None
            with unless_missing():  # its run may have been deleted
                run = self.client.get_run(version.run_id) if version.run_id else None
            params = run.data.params if run else {}
            created = datetime.fromtimestamp(version.creation_timestamp // 1000, UTC)
            rows.append(
                {
                    "name": self.name,
                    "version": number,
                    "champion": number == champion,
                    "created": created.isoformat(),
                    "method": params.get("method", ""),
                    "metrics": run.data.metrics if run else {},
                    "holdout_id": params.get("holdout_id"),
                    "decision": version.tags.get("decision"),
                    "damaged": "damaged" in version.tags,
                    "description": version.description or "",
                    "run_id": version.run_id,
                    "run_name": run.info.run_name if run else None,
                    "url": self.url(number),
                }
            )
        return rows

    def register(self, bundle: Bundle, run: Run, tags: Mapping[str, object], cases: Cases) -> int:
        """Store the model in its run, and make it the next version. Returns its number.

        It is first read back, and tried on some of its training `cases`. A run has one version,
        however often this is called for it.
        """
        if not self.versions_of_run(run.id):
            self._store(bundle, run, cases)
            with already_there():
                self.client.create_registered_model(self.name, description=_purpose(bundle))
            self.client.create_model_version(
                self.name,
                f"{run.artifact_uri}/model",
                run.id,
                {key: str(value) for key, value in tags.items()},
                description=_summary(self.client.get_run(run.id).data),
            )
        # MLflow's client sends a request again if the reply is lost, and the server obeys both.
        version, *doubles = self.versions_of_run(run.id)
        for double in doubles:
            self.client.delete_model_version(self.name, str(double.version))
        number = int(version.version)
        suffix = f", version {number}"
        run.retitle(run.title.removesuffix(suffix) + suffix)
        run.tag({"version": number, "mlflow.note.content": version.description})
        note_links(version=self.url(number))
        return number

    def versions_of_run(self, run_id: str) -> list[ModelVersion]:
        """The versions, of any model, whose files this run holds, oldest first."""
        found = every_page(self.client.search_model_versions, f"run_id = '{run_id}'")
        return sorted(found, key=lambda version: int(version.version))

    def _store(self, bundle: Bundle, run: Run, cases: Cases) -> None:
        """Write the model's files into its run, once they have been read back and tried."""
        import mlflow.pyfunc

        packages = {"maxordinal": installed("maxordinal"), **bundle.needs}
        with tempfile.TemporaryDirectory() as scratch:
            data = Path(scratch, DATA)
            model = Path(scratch, "model")
            bundle.save(data)
            _require_same_grades(bundle.estimator, Bundle.load(data).estimator, cases)
            mlflow.pyfunc.save_model(
                str(model),
                loader_module="molcore_flows.pyfunc",
                data_path=str(data),
                pip_requirements=[f"{name}=={version}" for name, version in packages.items()],
            )
            self.client.log_artifacts(run.id, str(model), "model")

    def tag(self, number: int, tags: Mapping[str, object]) -> None:
        for key, value in tags.items():
            self.client.set_model_version_tag(self.name, str(number), key, str(fit_to_share(value)))

    def explain(self, number: int, reason: str) -> None:
        """Add a dated line to the description that MLflow shows on the version's page."""
        before = self.client.get_model_version(self.name, str(number)).description or ""
        text = f"{before}\n\n{datetime.now(UTC):%Y-%m-%d %H:%M} UTC: {fit_to_share(reason)}".strip()
        self.client.update_model_version(self.name, str(number), text[-LONGEST_DESCRIPTION:])

    def promote(self, number: int, anchors: Mapping[str, int], reason: str = "") -> None:
        """`anchors` are the versions that later challengers must also match, as tags."""
        with self.lock:
            versions = self.versions()
            if number not in versions:
                raise MolError(f"The model {self.name!r} has no version {number}.")
            former = self.champion()
            tags: dict[str, object] = dict(anchors)
            if former and former != number:
                tags["replaced"] = former
            if "decision" in versions[number].tags:
                tags["decision"] = "promoted"
            self.tag(number, tags)
            self.crown(number, f"Promoted. {reason}".strip())
            if former and former != number:
                self.explain(former, f"No longer champion: version {number} was promoted.")

    def roll_back(self) -> int:
        """Make the champion before this one champion again. Returns its number."""
        with self.lock:
            versions = self.versions()
            champion = self.champion()
            former = replaced_by(versions[champion]) if champion else 0
            if not champion or former not in versions:
                raise MolError(f"The model {self.name!r} has no earlier champion to go back to.")
            self.load(former)  # a champion must at least load
            self.crown(former, f"Champion again, by a rollback from version {champion}.")
            self.explain(champion, f"No longer champion: rolled back to version {former}.")
            self.tag(champion, {"decision": "rolled back"})
            return former

    def crown(self, number: int, reason: str) -> None:
        """Move the alias. Deleting a version takes its alias and tags along, so a note is kept."""
        self.explain(number, reason)
        self.client.set_registered_model_alias(self.name, CHAMPION, str(number))
        former = self.client.get_model_version(self.name, str(number)).tags.get("replaced", "")
        self.client.set_registered_model_tag(self.name, "last_champions", f"{number} {former}")


def replaced_by(version: ModelVersion) -> int:
    """The number of the champion whose place this version took, or 0 if there was none."""
    return int(version.tags.get("replaced", 0))


def anchors_of(version: ModelVersion) -> dict[str, int]:
    """The versions that a challenger of this one must also match, by their tags."""
    return {key: int(value) for key, value in version.tags.items() if key.startswith("anchor_")}


def registries(name: str | None) -> list[ModelRegistry]:
    """The registry of the trained model of this name, or those of all models."""
    tracker = Tracker()
    known = [model.name for model in every_page(tracker.client.search_registered_models)]
    if not name:
        return [ModelRegistry(tracker, each) for each in known]
    if name not in known:
        raise MolError(f"There is no trained model named {name!r}.{did_you_mean(name, known)}")
    return [ModelRegistry(tracker, name)]


def _purpose(bundle: Bundle) -> str:
    scale = ", ".join(map(str, bundle.spec.scale))
    views = ", ".join(bundle.spec.views)
    text = f"Grades a case by its worst finding. Grades, from least severe: {scale}. Views: {views}"
    return f"{text[: LONGEST_DESCRIPTION - len(TAGS) - 1]}.{TAGS}"


def _summary(logged: RunData) -> str:
    """How a version was trained and how well it did, from what its run has logged."""
    text = f"Method {logged.params.get('method', 'unknown')}"
    if "train_cases" in logged.params:
        text += f", trained on {int(logged.params['train_cases']):,} cases"
    names = [name for name in ("mae", "rps") if name in logged.metrics]
    if names:
        scores = ", ".join(f"{name.upper()} {logged.metrics[name]:.3f}" for name in names)
        text += f". On unseen cases: {scores}"
    return f"{text}."


def resolve_uri(model: str | None, name: str | None) -> tuple[str, Tracker | None]:
    """The URI or folder of a model, and where it is registered if it is no folder.

    `model` may be a URI, a folder, a version's number, or None for the champion of `name`.
    """
    if model and Path(model).is_dir():
        return model, None
    tracker = Tracker()
    if model and not (name and model.isdecimal()):
        return model, tracker
    models = ModelRegistry(tracker, name or "")
    number = int(model) if model else models.champion()
    if number is None:
        raise MolError(
            f"There is no trained model named {name!r} in {tracker.uri}. Run "
            "`mol train` first, or `mol review` if no case is graded yet. If there was a model, "
            "set MOL_HOME or MLFLOW_TRACKING_URI as they were then."
        )
    return models.uri(number), tracker


TRIAL_CASES = 32
REMEDY = (
    "If a plugin adds a decision or a column type, it must keep what it learns in attributes "
    "whose names end in an underscore. Nothing was registered."
)


def _require_same_grades(trained: Estimator, loaded: Estimator, cases: Cases) -> None:
    """Some of the training `cases` must get the same grades, probabilities and decisions."""
    cases = cases[:: max(1, len(cases) // TRIAL_CASES)]
    with collected_warnings():
        before = trained.assess(cases).cases
        try:
            after = loaded.assess(cases).cases
        except Exception as error:
            fault = f"Once stored, the model fails with {type(error).__name__}"
            raise MolError(
                f"{fault}: {error}. {REMEDY}", code="not-storable", shareable=f"{fault}. {REMEDY}"
            ) from error
    for column in before:
        try:
            pd.testing.assert_series_equal(before[column], after[column], atol=1e-4)
        except (AssertionError, KeyError):
            message = f"Once stored, the model gives another {column!r}. {REMEDY}"
            raise MolError(message, code="not-storable") from None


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
        if any(isinstance(cause, RequestException) for cause in causes_of(error)):
            raise
        raise MolError(f"Cannot load the model {uri}: {error.message}") from None
