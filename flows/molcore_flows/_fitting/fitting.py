"""Tuning and fitting, as plain functions."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from molcore import Cases, MolError
from molcore.decisions import DecidingModel
from molcore.errors import collected_warnings
from molcore.internal import case_folds, sample, with_encoders
from molcore_flows._fitting.recipe import Choices, Recipe, encoder_entries
from molcore_plugins import load_registry
from molcore_schemas import Dataset

TUNING_CASES = 3_000


def fit(recipe: Recipe, choices: Choices, train: Dataset, decisions: Sequence[Any] = ()) -> Any:
    """The recipe's model, fitted. `decisions` are those of `spec.decide.build()`."""
    model = recipe.build(choices)
    if decisions:
        model = DecidingModel(model, decisions, random_state=recipe.seed)
    return fitted(model, train)


def refit(model: Any, train: Dataset) -> Any:
    """Another model with the choices of a fitted one, and with its decisions calibrated anew."""
    return fitted(model.with_same_choices(), train)


def fitted(model: Any, train: Dataset) -> Any:
    low, high = (pd.Categorical.from_codes(ranks, train.scale) for ranks in train.bounds)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(with_plugin_encoders(train.training_cases), at_least=low, at_most=high)


def with_plugin_encoders(cases: Cases) -> Cases:
    """The cases with a transformer in place of each encoder's name that a plugin offers."""
    names = {column: name for column, name in cases.encoders.items() if isinstance(name, str)}
    if not names:
        return cases
    entries = encoder_entries(names, load_registry())
    return with_encoders(cases, {column: entry.offer.build() for column, entry in entries.items()})


def training_sample(recipe: Recipe, examples: Dataset) -> Dataset:
    examples, most = examples[examples.informative], recipe.settings.sample
    if most is None or len(examples) <= most:
        return examples
    return examples[sample(len(examples), most, np.random.default_rng(recipe.seed))]


def tune(recipe: Recipe, examples: Dataset, n_folds: int = 3) -> Choices:
    """Each base's best candidate under the recipe's loss, by folds that respect groups."""
    rng = np.random.default_rng(recipe.seed)
    choices: dict[str, Any] = {}
    recipe.check_memory(examples.cases)
    if not (search := recipe.search()):
        return {}
    examples = examples[sample(len(examples), TUNING_CASES, rng)]
    folds = [
        (examples[train], examples[test][examples[test].scorable])
        for train, test in case_folds(examples.cases, n_folds, rng)
    ]
    for name, candidates in search.items():
        losses = [_held_out_loss(recipe, {**choices, name: c}, folds) for c in candidates]
        if np.isfinite(losses).any():
            choices[name] = candidates[int(np.argmin(losses))]
    return choices


def _held_out_loss(recipe: Recipe, choices: Choices, folds: list[tuple[Dataset, Dataset]]) -> float:
    """Over all folds' predictions together, as AMAE and OCI are not sums over cases."""
    truth, predicted = [], []
    for train, test in folds:
        try:
            with collected_warnings():
                predicted += fit(recipe, choices, train).assess(test.cases).ranks.tolist()
        except MolError:  # a fold may be too small to learn from; the real fit reports true faults
            continue
        truth += test.ranks.tolist()
    return recipe.loss(truth, predicted, range(len(recipe.scale))) if truth else np.inf
