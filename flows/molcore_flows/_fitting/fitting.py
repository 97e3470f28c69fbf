"""Tuning and fitting, as plain functions."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from molcore import Assessment, Cases, MolError
from molcore.decisions import DecidingModel, Decision
from molcore.evaluation import ranked_probability_scores
from molcore.internal import OutOfFold, case_folds, sample, with_encoders
from molcore_flows._fitting import Estimator
from molcore_flows._fitting.recipe import Choices, Recipe, encoder_entries
from molcore_schemas import Dataset

TUNING_CASES = 3_000


def fit(
    recipe: Recipe, choices: Choices, train: Dataset, decisions: Sequence[Decision] = ()
) -> Estimator:
    """The recipe's model, fitted. `decisions` are those of `spec.decide.build()`."""
    model = recipe.build(choices)
    if decisions:
        model = DecidingModel(model, decisions, random_state=recipe.seed)
    return fitted(model, train)


def refit(model: Estimator, train: Dataset) -> Estimator:
    """Another model with the choices of a fitted one, and with its decisions calibrated anew."""
    return fitted(model.with_same_choices(), train)


def refit_on_all(model: Estimator, recipe: Recipe, records: Dataset) -> tuple[Estimator, int]:
    """A refit on all cases that the recipe would train on, and how many those are."""
    train = training_sample(recipe, records)
    return refit(model, train), len(train)


def fit_with_decisions(recipe: Recipe, choices: Choices, train: Dataset) -> Estimator:
    """The recipe's model, with the decisions of the data's spec."""
    return fit(recipe, choices, train, train.spec.decide.build())


def fitted(model: Estimator, train: Dataset) -> Estimator:
    """The model, fitted on all that is known of the dataset's grades."""
    low, high = (pd.Categorical.from_codes(ranks, train.scale) for ranks in train.bounds)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(with_plugin_encoders(train.training_cases), at_least=low, at_most=high)


def with_plugin_encoders(cases: Cases) -> Cases:
    """The cases with a transformer in place of each encoder's name that a plugin offers."""
    names = {column: name for column, name in cases.encoders.items() if isinstance(name, str)}
    if not names:
        return cases
    encoders = {column: entry.offer.build() for column, entry in encoder_entries(names).items()}
    return with_encoders(cases, encoders)


def training_sample(recipe: Recipe, examples: Dataset) -> Dataset:
    """The cases that have something to teach, or as many of them as `model.sample` allows."""
    examples = examples[examples.informative]
    most = recipe.settings.sample
    if most is None or len(examples) <= most:
        return examples
    return examples[sample(len(examples), most, np.random.default_rng(recipe.seed))]


def tune(recipe: Recipe, examples: Dataset, n_folds: int = 3) -> Choices:
    """Each base's best candidate by held-out loss, on folds that respect groups."""
    recipe.check_memory(examples.cases)
    search = recipe.search()
    if not search:
        return {}
    rng = np.random.default_rng(recipe.seed)
    examples = examples[sample(len(examples), TUNING_CASES, rng)]
    folds = [
        (examples[train], examples[test][examples[test].scorable])
        for train, test in case_folds(examples.cases, n_folds, rng)
    ]
    choices: dict[str, dict[str, Any]] = {}
    for name, candidates in search.items():
        losses = [_held_out_loss(recipe, choices | {name: each}, folds) for each in candidates]
        if np.isfinite(losses).any():
            choices[name] = candidates[int(np.argmin(losses))]
    return choices


def _held_out_loss(recipe: Recipe, choices: Choices, folds: list[tuple[Dataset, Dataset]]) -> float:
    """The loss of all folds' predictions together, as AMAE and OCI are not sums over cases.

    The joint learner takes its grades from probabilities, so their steadier score is used.
    """

    def assessed(model: Estimator, test: Dataset) -> Assessment | None:
        try:
            return model.assess(test.cases)
        except MolError:  # a fold may have learned too little; the real fit reports true faults
            return None

    out_of_fold = OutOfFold(folds, lambda train: fit(recipe, choices, train))
    tested = [(test, result) for test, result in out_of_fold.predictions(assessed) if result]
    if not any(len(test) for test, _ in tested):
        return np.inf
    truth = np.concatenate([test.ranks for test, _ in tested])
    if recipe.takes_scorers:
        proba = np.concatenate([result.proba for _, result in tested])
        return float(ranked_probability_scores(proba, truth).mean())
    predicted = np.concatenate([result.ranks for _, result in tested])
    return recipe.loss(truth, predicted, range(len(recipe.scale)))
