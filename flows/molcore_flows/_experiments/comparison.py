"""The flow of `mol compare`."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import Any

from molcore import MolError
from molcore.evaluation import Estimate
from molcore_flows._experiments.experiment import LEVEL, CellRunner, Outcome, describe, log_child
from molcore_flows._experiments.sources import SpecSource, trials
from molcore_flows._fitting.recipe import base_kind
from molcore_flows._runtime.files import atomically
from molcore_flows._runtime.orchestration import flow, retried_step, tracked
from molcore_flows._runtime.settings import state_path
from molcore_flows._runtime.tracking import Run
from molcore_flows._training.tasks import validate
from molcore_plugins import Registry, load_registry
from molcore_schemas import Spec, load_spec
from molcore_schemas.internal import ModelSpec

DEFAULT_METHODS = ("joint", "blend", "la", "cd", "single-binary", "standard", "flat")


@flow(name="compare")
def compare(
    spec: str,
    data_dir: str | None = None,
    methods: list[str] | None = None,
    bases: list[str] | None = None,
    repeats: int = 10,
    test_share: float = 0.25,
    dask: str | None = None,
) -> dict[str, Any]:
    """Every method with every base that suits it, on the same repeated splits."""
    parsed = load_spec(spec, data_dir)
    if repeats < 2 or not 0 < test_share < 1:
        raise MolError("Comparing needs at least 2 repeats, and a test share between 0 and 1.")
    contenders = contenders_of(
        parsed, methods or list(DEFAULT_METHODS), bases or [], load_registry()
    )
    with tracked(parsed.name, "compare") as run:
        dataset = validate(parsed)
        source = SpecSource(parsed.json_with_secrets(), dataset.digest, test_share)
        source.split(0)
        params = {"digest": dataset.digest, "seed": parsed.seed, "loss": parsed.model.loss}
        run.log({**params, "repeats": repeats, "test_share": test_share})
        planned, outcomes = {}, []
        for label, settings in contenders.items():
            try:
                planned[label] = trials(source, settings, range(repeats), n_folds=3)
            except Exception as error:  # such as cd with a base that it cannot use
                outcomes.append(Outcome(label, [{"error": describe(error)}]))
        with CellRunner(dask) as runner:
            results = iter(runner.results([trial for row in planned.values() for trial in row]))
        for label in planned:
            outcomes.append(
                Outcome(label, list(itertools.islice(results, repeats)), parsed.model.loss)
            )
        summary = summarise(outcomes, test_share / (1 - test_share))
        summary |= {"loss": parsed.model.loss, "repeats": repeats}
        summary |= {"cells": {"computed": runner.n_computed, "reused": runner.n_reused}}
        plot = state_path("reports", f"{parsed.name}-compare-{run.id[:8]}.png")
        _plot(summary, plot)
        _log(run, outcomes, params, summary, plot)
        if not summary["methods"]:
            raise MolError("\n".join(f"{k} failed: {v}" for k, v in summary["failed"].items()))
        return {"run_id": run.id, "plot": str(plot), **summary, "warnings": dataset.warnings}


def contenders_of(
    spec: Spec, methods: list[str], bases: list[str], registry: Registry
) -> dict[str, ModelSpec]:
    """A method written as "la:kdlor" has that base; a bare one has each of `bases` of its kind."""
    kinds = {e.name: e.kind for e in registry.entries if e.kind in ("base", "scorer")}
    for name in [*bases, *(item.partition(":")[2] for item in methods if ":" in item)]:
        registry.get(kinds.get(name, "base"), name)
    registry.get("loss", spec.model.loss)
    found = {}
    for method, _, named in (item.partition(":") for item in methods):
        kind = base_kind(method, registry)
        common = spec.model.model_dump(include={"loss", "tune", "sample"})
        suited = [named] if named else [name for name in bases if kinds[name] == kind]
        for base in suited:
            found[f"{method}:{base}"] = ModelSpec(method=method, base=base, **common)
        if not suited and method == spec.model.method:
            own = {name: view.base for name, view in spec.views.items() if view.base}
            shared = spec.model.base
            per_view = (
                dict.fromkeys(spec.model_views, shared) if isinstance(shared, str) else shared or {}
            )
            found[method] = spec.model.replace(base=(per_view | own) or None)
        elif not suited:
            found[method] = ModelSpec(method=method, **common)
    return found


def summarise(outcomes: list[Outcome], overlap: float) -> dict[str, Any]:
    ranked = sorted((outcome for outcome in outcomes if not outcome.error), key=lambda o: o.mean)
    methods = [
        {
            "method": outcome.label,
            "mean": outcome.mean,
            "interval": Estimate.of_repeats(outcome.values(), overlap).loss_interval,
            "fit_seconds": outcome.seconds,
            "metrics": outcome.means,
            "scores": outcome.values().tolist(),
        }
        for outcome in ranked
    ]
    tests = [
        {
            "better": better.label,
            "worse": worse.label,
            "p": worse.minus(better).p_value,
            "p_corrected": worse.minus(better, overlap).p_value,
        }
        for better, worse in itertools.combinations(ranked, 2)
    ]
    failed = {outcome.label: outcome.error for outcome in outcomes if outcome.error}
    return {"methods": methods, "tests": tests, "level": LEVEL, "failed": failed}


def _plot(summary: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure  # every worker imports this module, and none plots

    rows = summary["methods"]
    figure = Figure(figsize=(7, 1.4 + 0.45 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for place, row in enumerate(rows):
        axes.plot(row["scores"], [place] * len(row["scores"]), "|", color="0.6")
        axes.plot(row["interval"], [place] * 2, color="C0")
        axes.plot(row["mean"], place, "o", color="C0")
    axes.set_yticks(range(len(rows)), [row["method"] for row in rows])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.set_xlabel(
        f"{summary['loss']}: each split, the mean and its 95% interval (lower is better)"
    )
    with atomically(path) as temporary:
        figure.savefig(temporary, dpi=130)


@retried_step
def _log(
    run: Run, outcomes: list[Outcome], params: dict[str, Any], summary: dict[str, Any], plot: Path
) -> None:
    run.log_files({"comparison.json": summary}, [plot])
    for outcome in outcomes:
        log_child(run, outcome, params)
