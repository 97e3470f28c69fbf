"""The flow of `mol simulate`."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from molcore import MolError
from molcore_flows._experiments.curves import draw, learning_curve, picker, summarise
from molcore_flows._experiments.experiment import CellRunner
from molcore_flows._experiments.sources import SpecSource
from molcore_flows._fitting.fitting import fit
from molcore_flows._fitting.recipe import Recipe
from molcore_flows._runtime.files import atomically
from molcore_flows._runtime.orchestration import flow, retried_step, tracked
from molcore_flows._runtime.settings import state_path
from molcore_flows._runtime.tracking import Run
from molcore_flows._training.tasks import validate
from molcore_plugins import load_registry
from molcore_schemas import Dataset, Spec, load_spec

TEST_SHARE = 0.3


@flow(name="simulate")
def simulate(
    spec: str,
    data_dir: str | None = None,
    strategies: list[str] | None = None,
    start: int = 30,
    batch: int = 20,
    labels: int = 230,
    repeats: int = 5,
    dask: str | None = None,
) -> dict[str, Any]:
    """Replay grading on cases that are already graded, to see what each strategy would save."""
    parsed, registry = load_spec(spec, data_dir).without_history(), load_registry()
    names = list(dict.fromkeys([*(strategies or ["default"]), "random"]))
    for name in names:
        picker(name, registry)
    if min(start, repeats) < 2 or batch < 1 or labels <= start:
        raise MolError(
            "start and repeats must be at least 2, batch at least 1, and labels above start."
        )
    with tracked(parsed.name, "simulate") as run:
        dataset, recipe = validate(parsed), Recipe.of_spec(parsed, registry)
        source = SpecSource(parsed.json_with_secrets(), dataset.digest, TEST_SHARE)
        most = min(labels, *(int(source.split(r)[0].scorable.sum()) for r in range(repeats)))
        if most <= start:
            raise MolError(f"Only {most} graded cases are there to pick from. Lower --start.")
        sizes = (*range(start, most, batch), most)
        plugins = sorted({(entry.package, entry.version) for entry in registry.entries})
        bases = {name: view.base for name, view in parsed.views.items()}
        settings = parsed.model_dump(mode="json", include={"model", "decide", "columns"})
        context = json.dumps([source.identity(), settings, bases, recipe.versions, plugins])
        with CellRunner(dask) as runner:
            results = runner.results(
                [_Curve(source, n, sizes, r, context) for n in names for r in range(repeats)]
            )
        by_name = {name: results[i * repeats : (i + 1) * repeats] for i, name in enumerate(names)}
        failed = {
            name: r["error"] for name, found in by_name.items() for r in found if "error" in r
        }
        if "random" in failed:
            raise MolError(failed["random"])
        worked = {name: found for name, found in by_name.items() if name not in failed}
        by_loss, by_rps = (
            summarise(
                {n: np.array([r[score] for r in found]) for n, found in worked.items()}, sizes
            )
            for score in ("loss", "rps")
        )
        summary: dict[str, Any] = {
            "loss": parsed.model.loss,
            "sizes": sizes,
            "strategies": {name: by_loss[name] | {"rps": by_rps[name]} for name in worked},
            "failed": failed,
        }
        plot = state_path("reports", f"{parsed.name}-simulate-{run.id[:8]}.png")
        figure = Figure(figsize=(11, 4.5), layout="constrained")
        left, right = figure.subplots(1, 2)
        draw(left, by_rps, sizes, "RPS").legend()
        draw(right, by_loss, sizes, parsed.model.loss)
        with atomically(plot) as temporary:
            figure.savefig(temporary, dpi=130)
        _log(run, summary, plot, dataset.digest)
        return {"run_id": run.id, "plot": str(plot), **summary, "warnings": dataset.warnings}


@dataclass(frozen=True)
class _Curve:
    source: SpecSource
    strategy: str
    sizes: tuple[int, ...]
    repeat: int
    context: str

    def identity(self) -> Any:
        return [self.context, self.strategy, self.sizes, self.repeat]

    def compute(self) -> dict[str, Any]:
        pool, test = self.source.split(self.repeat)
        spec, registry = Spec.model_validate_json(self.source.spec_json), load_registry()
        recipe, pick = Recipe.of_spec(spec, registry), picker(self.strategy, registry)

        def fit_on(graded: Dataset) -> Any:
            return fit(recipe, {}, graded, spec.decide.build())

        pool = pool[pool.scorable]
        return learning_curve(fit_on, pool, test, pick, self.sizes, self.repeat, recipe.loss)


@retried_step
def _log(run: Run, summary: dict[str, Any], plot: Path, digest: str) -> None:
    run.log({"digest": digest})
    run.log_files({"simulation.json": summary}, [plot])
    for name, found in summary["strategies"].items():
        with run.tracker.run(run.experiment, name, run) as child:
            means = {summary["loss"]: found["mean"], "rps": found["rps"]["mean"]}
            curves = {k: dict(zip(summary["sizes"], m, strict=True)) for k, m in means.items()}
            child.log({"strategy": name}, {"labels_saved": found["rps"]["labels_saved"]}, curves)
