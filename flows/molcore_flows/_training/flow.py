"""The flow of `mol train`."""

from typing import Any

from prefect import flow

from molcore_flows._models.catalogue import Catalogue
from molcore_flows._runtime.orchestration import retried_step, tracked
from molcore_flows._training.recipe import Recipe, with_model
from molcore_flows._training.steps import Training, train_and_register, validate
from molcore_plugins import load_registry
from molcore_schemas import load_spec


@flow(name="train")
def train(
    spec: str,
    data_dir: str | None = None,
    method: str | None = None,
    base: str | None = None,
    loss: str | None = None,
) -> dict[str, Any]:
    """Validate, split, tune, fit, evaluate, log and register. The first model becomes champion."""
    parsed = with_model(load_spec(spec, data_dir), method, base, loss)
    with tracked(parsed.name, "train") as run:
        recipe, catalogue = (
            Recipe.of_spec(parsed, load_registry()),
            Catalogue(run.tracker, parsed.name),
        )
        run.tag({"mlflow.runName": f"train {recipe.label}"})
        result = train_and_register(Training(validate(parsed), recipe), run, catalogue)
        return {**result, "champion": crown_if_first(catalogue, result["version"])}


@retried_step
def crown_if_first(catalogue: Catalogue, number: int) -> int:
    """Returns the champion's version."""
    if (champion := catalogue.champion()) is not None:
        return champion
    with catalogue.lock:
        if catalogue.champion() is None:
            catalogue.promote(number, {})
        return catalogue.champion() or number
