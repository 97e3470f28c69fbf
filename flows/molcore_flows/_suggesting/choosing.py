"""Fitting a model to choose with, and choosing. `mol suggest` and `mol review` share these."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from molcore import active
from molcore_flows._fitting.fitting import fit, training_sample, tune, with_plugin_encoders
from molcore_flows._fitting.recipe import Recipe
from molcore_schemas import Dataset, Spec
from molcore_schemas.internal import in_holdout


def training_side(dataset: Dataset) -> Dataset:
    """The cases outside the holdout of which something is known."""
    return dataset[~in_holdout(dataset) & dataset.informative]


def fit_for_choosing(spec: Spec, recipe: Recipe, train: Dataset) -> Any:
    """A model with the spec's decisions, or None if fewer than two grades have been seen."""
    if len(np.unique(train.bounds[0])) < 2:
        return None
    train = training_sample(recipe, train)
    return fit(recipe, tune(recipe, train), train, spec.decide.build())


def pick(model: Any, pool: Dataset, train: Dataset, n: int, **options: Any) -> pd.DataFrame:
    """`molcore.active.suggest`, with its `options`."""
    graded = train[train.scorable].cases  # a partly graded case is still worth asking about
    cases = with_plugin_encoders(pool.cases)
    return active.suggest(model, cases, n, graded=graded, random_state=pool.spec.seed, **options)
