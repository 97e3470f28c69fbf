"""Fitting a recipe's model together with the spec's decisions."""

from typing import Any

from molcore.decisions import DecidingModel
from molcore_flows._learning.fitting import Examples
from molcore_flows._learning.recipe import Choices, Recipe


def fit_deciding(recipe: Recipe, choices: Choices, examples: Examples, decisions: list[Any]) -> Any:
    """The fitted model. `decisions` are those of `spec.decide.build()`, and may be none."""
    model = recipe.build(choices)
    if decisions:
        model = DecidingModel(model, decisions, random_state=recipe.seed)
    return examples.fit(model)
