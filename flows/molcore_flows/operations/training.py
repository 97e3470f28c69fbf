"""Operations that train a model."""

from pathlib import Path
from typing import Any

from molcore_flows._runtime.console import tell
from molcore_flows._runtime.labels import Labels
from molcore_flows.operations import Accept, Dask, DataDir, RunName, SpecFile, Tags


def demo(folder: Path = Path("mol-demo"), /) -> dict[str, Any]:
    """Write a simulated project and train on it.

    Parameters
    ----------
    folder
        Where to write it.
    """
    from molcore_flows._demo import write_demo
    from molcore_flows._runtime.prefect_server import run_flow

    spec = write_demo(folder)
    tell(f"{folder} holds simulated inspections of pipes. None of the data is real.")
    return run_flow("train", spec=spec) | {"spec": str(spec), "simulated": True}


def train(
    spec: SpecFile,
    data_dir: DataDir = None,
    method: str | None = None,
    base: str | None = None,
    loss: str | None = None,
    accept: Accept = None,
    dask: Dask = None,
    run_name: RunName = None,
    tag: Tags = None,
) -> dict[str, Any]:
    """Train a model, score it on the holdout, and register it.

    The first model of a name becomes its champion, unless it is clearly worse than guessing.

    Parameters
    ----------
    method
        Instead of the spec's: joint, blend, la, cd, flat, or any that `mol plugins` lists.
    base
        Instead of the spec's. `mol plugins` lists them.
    loss
        Instead of the spec's: mae, mse, amae, oci, or a plugin's.
    """
    from molcore_flows._data import open_data
    from molcore_flows._fitting.recipe import Recipe, with_model
    from molcore_flows._loading import open_spec
    from molcore_flows._models.registry import ModelRegistry
    from molcore_flows._models.upkeep import recover_champion
    from molcore_flows._runtime.tracking import tracked
    from molcore_flows._training import gate, steps

    labels = Labels.of(run_name, tag)
    declared = with_model(open_spec(spec, data_dir, accept, to_train=True), method, base, loss)
    with tracked(declared.name, "train", labels) as run, open_data(declared, dask) as data:
        recipe = Recipe.of_spec(declared)
        run.retitle(f"train {recipe.label}")
        models = ModelRegistry(run.tracker, declared.name)
        repairs = recover_champion(models, declared)
        steps.validate(data)
        candidate = steps.train_and_register(data, recipe, run, models)
        champion = gate.crown_if_first(candidate, models)
    result = candidate.result
    return result | {"champion": champion, "warnings": repairs + result["warnings"]}


def retrain(
    spec: SpecFile,
    data_dir: DataDir = None,
    accept: Accept = None,
    dask: Dask = None,
    run_name: RunName = None,
    tag: Tags = None,
) -> dict[str, Any]:
    """Train a challenger if anything has changed, and promote it only if it is not worse."""
    from molcore_flows._data import open_data
    from molcore_flows._fitting.recipe import Recipe
    from molcore_flows._loading import open_spec
    from molcore_flows._models.registry import ModelRegistry
    from molcore_flows._models.upkeep import recover_champion
    from molcore_flows._runtime.tracking import tracked
    from molcore_flows._training import gate, steps
    from molcore_flows._training.packing import fingerprint

    labels = Labels.of(run_name, tag)
    declared = open_spec(spec, data_dir, accept, to_train=True)
    with tracked(declared.name, "retrain", labels) as run, open_data(declared, dask) as data:
        recipe = Recipe.of_spec(declared)
        models = ModelRegistry(run.tracker, declared.name)
        with models.lock:  # a second run waits here, and then finds nothing changed
            warnings = recover_champion(models, declared)
            dataset = steps.validate(data)
            champion, same = gate.look_up(models, fingerprint(data, recipe))
            if same is not None:
                return {
                    "decision": "unchanged",
                    "reason": f"The data, spec and versions are those of version {same}.",
                    "champion": champion,
                    "warnings": warnings + dataset.warnings,
                }

            run.retitle(f"retrain {recipe.label}")
            if champion is not None:
                gate.check_new_cases(data, models, champion)
                if not (declared.group or declared.case):
                    warnings.append(gate.ROWS_ONLY)
            candidate = steps.train_and_register(data, recipe, run, models)
            verdict, shifts = gate.compare(data, candidate, models, champion)
            decision = gate.decide(run, models, candidate.version, champion, verdict, shifts)
    result = candidate.result
    return result | {"warnings": warnings + result["warnings"]} | decision
