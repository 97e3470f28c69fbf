"""The flow of `mol train`."""

from typing import Any

from molcore_flows._fitting.recipe import Recipe, with_model
from molcore_flows._loading import open_spec
from molcore_flows._models.registry import ModelRegistry
from molcore_flows._models.upkeep import recover_champion
from molcore_flows._partitions.cluster import cluster_for
from molcore_flows._runtime.notifying import announced_flow
from molcore_flows._runtime.orchestration import retried_step, tracked
from molcore_flows._training.tasks import train_and_register, validate
from molcore_plugins import load_registry


@announced_flow("train")
def train(
    spec: str,
    data_dir: str | None = None,
    method: str | None = None,
    base: str | None = None,
    loss: str | None = None,
    accept: list[str] | None = None,
    dask: str | None = None,
) -> dict[str, Any]:
    """Validate, split, fit, evaluate, refit and register. The first model becomes champion."""
    parsed = with_model(open_spec(spec, data_dir, accept, to_train=True), method, base, loss)
    with tracked(parsed.name, "train") as run, cluster_for(dask) as cluster:
        recipe, models = (
            Recipe.of_spec(parsed, load_registry()),
            ModelRegistry(run.tracker, parsed.name),
        )
        run.tag({"mlflow.runName": f"train {recipe.label}"})
        notes = recover_champion(models, parsed)
        result, _ = train_and_register(validate(parsed, cluster), recipe, run, models, accept)
        champion = crown_if_first(models, result["version"])
        return result | {"champion": champion, "warnings": notes + result["warnings"]}


@retried_step
def crown_if_first(models: ModelRegistry, number: int) -> int:
    """Returns the champion's version."""
    if (champion := models.champion()) is not None:
        return champion
    with models.lock:
        if models.champion() is None:
            models.promote(number, {}, "There was no champion yet.")
        return models.champion() or number
