"""The flow that writes the next worklist with the champion."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from molcore.errors import shareable
from molcore_flows._forecasting.listing import write_forecast
from molcore_flows._loading import open_spec
from molcore_flows._models.registry import ModelRegistry
from molcore_flows._models.upkeep import recover_champion
from molcore_flows._runtime.notifying import announced_flow
from molcore_flows._runtime.orchestration import retried_step, tracked
from molcore_flows._runtime.progress import say
from molcore_flows._runtime.settings import state_path
from molcore_flows._runtime.tracking import Run
from molcore_flows._training.retrain import retrain
from molcore_schemas import Spec


@announced_flow("forecast")
def forecast(
    spec: str,
    on: str = "tomorrow",
    output: str | None = None,
    top: int | None = None,
    carry: list[str] | None = None,
    since: str | None = None,
    data_dir: str | None = None,
    accept: list[str] | None = None,
) -> dict[str, Any]:
    """Write a row for each thing, the riskiest first. The parameters are those of `mol forecast`.

    By default the list goes to forecasts/NAME-DATE.csv in the home folder.
    """
    declared = open_spec(spec, data_dir, accept)
    with tracked(declared.name, "forecast") as run:
        path = Path(output or state_path("forecasts", f"{declared.name}-{{date}}.csv")).absolute()
        models = ModelRegistry(run.tracker, declared.name)
        notes = recover_champion(models, declared)
        if notes and models.champion() is None:
            retrain(spec, data_dir, accept)
        result = _write(declared, on, path, top=top, carry=carry or [], since=since)
        result["warnings"] = notes + result["warnings"]
        _log(run, result, declared.report.records)
        return result


@retried_step
def _write(spec: Spec, on: str, path: Path, **options: Any) -> dict[str, Any]:
    say("Forecasting")
    return write_forecast(spec, on, path, **options)


@retried_step
def _log(run: Run, result: dict[str, Any], records: bool) -> None:
    summary = "Listed {listed:,} of {things:,} things for {on} with {model_uri}.".format(**result)
    say(summary)
    run.tag({"mlflow.runName": f"forecast for {result['on']}", "mlflow.note.content": summary})
    figures = {key: result[key] for key in ("things", "listed", "expected_severe")}
    run.log({key: result[key] for key in ("model_uri", "on")}, figures)
    warnings = result["warnings"] if records else shareable(result["warnings"])
    run.log_files({"forecast.json": figures | {"totals": result["totals"], "warnings": warnings}})
