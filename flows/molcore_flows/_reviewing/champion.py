"""What the registry holds of a spec's champion, whoever trained it: its scores and its report."""

from __future__ import annotations

import importlib
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

import numpy as np

from molcore import MolError
from molcore_flows._models.registry import ModelRegistry, source_of
from molcore_flows._report.verdict import Verdict
from molcore_flows._reviewing.pacing import HOLDOUT_WANTED
from molcore_flows._runtime.settings import home
from molcore_flows._runtime.store import configured_store
from molcore_flows._runtime.tracking import Tracker


def prepare_for_client() -> None:
    """Make it safe to import MLflow later. The home folder's store is read without it.

    MLflow imports polars if it is installed, and a fit in another thread fails if it meets that
    half imported.
    """
    if configured_store() or configured_store("MLFLOW_REGISTRY_URI"):
        with suppress(ImportError):
            importlib.import_module("polars")


def champion_of(name: str) -> int | None:
    """The champion's version. Where nothing was ever trained, no store is made just to ask."""
    if not configured_store() and not (home() / "mlflow.db").exists():
        return None
    return ModelRegistry(Tracker(), name).champion()


def report_of(name: str, version: int) -> str:
    return _logged(name, version, "report.html")


def scores_of(name: str, version: int) -> dict[str, Any]:
    """The verdict of the version's report, its scores in words, and its warnings."""
    details = json.loads(_logged(name, version, "evaluation.json"))
    with suppress(KeyError):  # an early release logged other tables
        return {
            "headline": Verdict(details).headline,
            "scores": list(_in_words(details)),
            "warnings": details["warnings"],
        }
    return {"headline": "Its report has its scores.", "scores": [], "warnings": []}


def _logged(name: str, version: int, file: str) -> str:
    """A file of the run that trained the version. It lies beside the model's folder."""
    tracker = Tracker()
    source = source_of(tracker, name, version)
    if source is None:
        raise MolError(f"it has no version {version}.")
    uri = f"{source.rpartition('/')[0]}/{file}"
    if uri.startswith("file:"):
        return Path(url2pathname(urlsplit(uri).path)).read_text("utf-8")
    from mlflow.artifacts import download_artifacts

    with TemporaryDirectory() as folder:
        path = download_artifacts(uri, dst_path=folder, tracking_uri=tracker.uri)
        return Path(path).read_text("utf-8")


def _in_words(details: Mapping[str, Any]) -> Iterator[str]:
    confusion = np.array(details["confusion"])
    n_cases = details["cases"]
    yield (
        f"Of {n_cases:,} cases that it did not learn from, it gave {np.trace(confusion):,} the "
        f"right grade, {np.tril(confusion, -1).sum():,} too mild a grade and "
        f"{np.triu(confusion, 1).sum():,} too severe a grade."
    )
    if severe := details["severe"]:
        it = "Its flag" if severe["flagged"] else "It"
        yield f"{it} caught {severe['caught']:,} of the severe ones, out of {severe['cases']:,}."
    errors = details["errors"]
    error = f"Its error (RPS, lower is better) is {errors['model']['rps']['mean']:.3f}"
    if "median" in errors:
        error += f", against {errors['median']['rps']['mean']:.3f} for guessing from the base rates"
    yield f"{error}."
    if details.get("refitted"):  # earlier releases did not log this
        yield "It has since learned from these cases too. Its report says how much that changed it."
    if n_cases < HOLDOUT_WANTED:
        yield "So few cases say little of how it will do on others."
