"""Finds the grades on record that a model which never saw them thinks least likely."""

from __future__ import annotations

import numpy as np
import pandas as pd

from molcore import Assessment, MolError
from molcore.errors import collected_warnings
from molcore.evaluation import chances_of_wrong
from molcore.inspection import top_pieces
from molcore.internal import cross_fitted, sample
from molcore_flows._fitting import Estimator
from molcore_flows._fitting.fitting import fit, refit, training_sample, tune
from molcore_flows._fitting.recipe import Recipe
from molcore_schemas import Dataset
from molcore_schemas.internal import Answered, in_holdout

FOLDS = 5
MOST_TRAINED_ON = 50_000


def suspects(answered: Answered, recipe: Recipe, n: int, with_holdout: bool) -> pd.DataFrame:
    """The first `n` rows of `doubts` about the data's grades, but for those already checked."""
    examples = answered.dataset
    holdout = in_holdout(examples)
    rows = np.flatnonzero(examples.informative & (with_holdout | ~holdout))
    found = doubts(examples[rows], recipe, ~holdout[rows])
    found["position"] = rows[found["position"]]
    found = found[~found["position"].isin(answered.checked)].head(n).reset_index(drop=True)
    return found.assign(holdout=holdout[found["position"]])


def doubts(examples: Dataset, recipe: Recipe, trainable: np.ndarray) -> pd.DataFrame:
    """A row for each exactly graded case, with the least likely grade first.

    Each case is predicted by a model of the `trainable` cases of other folds and groups. The
    columns are its `position`, the `probability` of its grade, the `predicted` rank and the
    `confidence` in that, and the deciding finding's view (`driver`) and place among the case's
    findings in that view (`driver_place`), with its deciding `piece` if it has pieces.
    `chance_wrong` is the chance that the record is wrong.
    """
    if len(np.unique(examples.ranks[examples.scorable & trainable])) < 2:
        raise MolError("An audit needs cases of two grades or more, outside the holdout.")
    rng = np.random.default_rng(recipe.seed)

    def training_cases(rows: np.ndarray) -> Dataset:
        rows = rows[trainable[rows]]
        return training_sample(recipe, examples[rows[sample(len(rows), MOST_TRAINED_ON, rng)]])

    # The folds repeat one model's choices, so that all allow for the same share of wrong grades.
    train = training_cases(np.arange(len(examples)))
    with collected_warnings():
        model = fit(recipe, tune(recipe, train), train)

    def fit_on(rows: np.ndarray) -> Estimator:
        return refit(model, training_cases(rows))

    parts = [
        _rows(result, examples.ranks[rows]).assign(position=rows)[examples.scorable[rows]]
        for rows, result in cross_fitted(fit_on, examples.cases, rng, FOLDS)
    ]
    if not parts:
        raise MolError("There are too few graded cases, or groups, to predict each from others.")
    found = pd.concat(parts).sort_values(["probability", "position"], ignore_index=True)
    chances = chances_of_wrong(found["probability"].to_numpy(), len(examples.scale))
    return found.assign(chance_wrong=chances)


def _rows(result: Assessment, recorded: np.ndarray) -> pd.DataFrame:
    each = np.arange(len(recorded))
    views, rows = result.drivers
    pieces = top_pieces(result, with_chance=True)
    places = rows.copy()
    for view in result.subject.views:
        driven = views == view
        places[driven] -= np.searchsorted(result.subject.case_index(view), each[driven])
    return pd.DataFrame(
        {
            "probability": result.proba[each, recorded],
            "predicted": result.ranks,
            "confidence": result.proba[each, result.ranks],
            "driver": views,
            "driver_place": places,
            "piece": list(map(pieces.get, zip(views, rows, strict=True))),
        }
    )
