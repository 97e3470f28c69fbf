"""The flow that grades new cases with the champion."""

from __future__ import annotations

import hashlib
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from molcore.errors import collected_warnings, shareable
from molcore.evaluation import drift
from molcore.internal import UNKNOWN
from molcore_flows._grading.model import Model, cases_to_grade, model_for
from molcore_flows._grading.nightly import DIGEST, GradeFile, case_digests
from molcore_flows._grading.tables import case_table
from molcore_flows._loading import open_spec, validated
from molcore_flows._models.registry import ModelRegistry
from molcore_flows._models.upkeep import recover_champion
from molcore_flows._partitions.cluster import cluster_for
from molcore_flows._partitions.grading import ungraded_cases
from molcore_flows._runtime.links import note_links
from molcore_flows._runtime.notifying import announced_flow
from molcore_flows._runtime.orchestration import retried_step, step, tracked
from molcore_flows._runtime.output import check_outputs, input_files
from molcore_flows._runtime.progress import say
from molcore_flows._runtime.settings import state_path
from molcore_flows._runtime.tracking import Run
from molcore_flows._training.retrain import retrain
from molcore_schemas import Dataset, Spec
from molcore_schemas.internal import with_data

FEWEST_FOR_DRIFT = 20


@announced_flow("predict")
def predict(
    spec: str,
    output: str | None = None,
    data: list[str] | None = None,
    data_dir: str | None = None,
    accept: list[str] | None = None,
    dask: str | None = None,
) -> dict[str, Any]:
    """Grade the new cases with the champion, add them to a CSV file, and look for drift.

    A case is new if `output` does not hold it yet with the same findings. Cases that have a grade
    on record are left out. `data` names other files to read, as for `mol predict`.
    """
    declared = open_spec(spec, data_dir, accept)
    with tracked(declared.name, "predict") as run:
        reading = with_data(declared, data or [])
        path = Path(output or state_path("predictions", f"{declared.name}.csv")).absolute()
        check_outputs([path], input_files(declared, spec, *input_files(reading)))
        models = ModelRegistry(run.tracker, declared.name)
        notes = recover_champion(models, declared)
        if notes and models.champion() is None:
            retrain(spec, data_dir, accept, dask)
        model = _load_champion(declared)
        note_links(version=models.url(model.version or 0))
        dataset = _read(reading, None if data else declared, model, dask)
        result = _grade(model, dataset, path, by_id=bool(declared.case or not data))
        result["warnings"] = notes + dataset.warnings + result["warnings"]
        if result["cases"]:
            _log(run, result, declared.report.records)
        return result


@retried_step
def _load_champion(spec: Spec) -> Model:
    return model_for(spec)


@retried_step
def _read(spec: Spec, records: Spec | None, model: Model, dask: str | None) -> Dataset:
    """The cases of `spec`, without those that have a grade in the `records`."""
    say("Reading the cases")
    with cluster_for(dask) as cluster:
        if cluster:
            return ungraded_cases(cluster, spec, records, model.bundle)
    dataset = cases_to_grade(spec, model.bundle)
    if records is None:
        return dataset
    known = validated(records)
    return dataset[~dataset.keys.isin(known.keys[known.ranks != UNKNOWN])]


@step
def _grade(model: Model, dataset: Dataset, path: Path, by_id: bool) -> dict[str, Any]:
    result: dict[str, Any] = {
        "champion": model.version,
        "model_uri": model.uri,
        "output": str(path),
    }
    key = hashlib.sha256(bytes(path.resolve())).hexdigest()[:16]
    with FileLock(state_path("locks", f"output-{key}.lock")), collected_warnings() as warnings:
        file, digests = GradeFile(path), case_digests(dataset)
        rows = np.flatnonzero(file.lacks(digests, model.version))
        say(f"Grading {len(rows):,} new cases with version {model.version}")
        if not len(rows):
            return result | {"cases": 0, "grades": {}, "drift": [], "warnings": []}
        new = dataset[rows]
        assessment = model.bundle.assess(new.cases, model.bundle.ages(new) if by_id else None)
        enough = len(rows) >= FEWEST_FOR_DRIFT
        shifts = drift(model.bundle.profile, model.bundle.scored, assessment) if enough else []
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        stamps = {"model_version": model.version, "graded_at": now, DIGEST: digests[rows]}
        table = case_table(assessment, new).rename(columns={n: f"case_{n}" for n in stamps})
        file.add(table.assign(**stamps), by_id=by_id)
    grades = {str(grade): int(n) for grade, n in table["grade"].value_counts(sort=False).items()}
    return result | {"cases": len(rows), "grades": grades, "drift": shifts, "warnings": warnings}


@retried_step
def _log(run: Run, result: dict[str, Any], records: bool) -> None:
    shifts = ", ".join(shift["what"] for shift in result["drift"]) or "none found"
    summary = f"Graded {result['cases']:,} new cases with {result['model_uri']}. Drift: {shifts}."
    say(summary)
    title = f"predict with version {result['champion']}"
    run.tag({"mlflow.runName": title, "mlflow.note.content": summary})
    counts = {f"graded {grade}": count for grade, count in result["grades"].items()}
    run.log(
        {key: result[key] for key in ("model_uri", "output")},
        {"cases": result["cases"], "shifts": len(result["drift"]), **counts},
    )
    warnings = result["warnings"] if records else shareable(result["warnings"])
    run.log_files({"predictions.json": result | {"warnings": warnings}})
