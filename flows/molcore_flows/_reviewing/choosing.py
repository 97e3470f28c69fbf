"""Fitting a model to choose with, and choosing. `mol suggest` and `mol review` share these."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from molcore import MolError, active
from molcore_flows._fitting.fitting import fit, training_sample, tune, with_plugin_encoders
from molcore_flows._fitting.recipe import Recipe
from molcore_flows._runtime.output import Output, check_outputs, input_files, publish
from molcore_schemas import Dataset, Spec
from molcore_schemas.internal import has_answers, in_holdout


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


def check_sheet(path: Path, spec: Spec) -> None:
    """Refuse, before any work, to write over one of the inputs or a file with grades in it."""
    check_outputs([path], input_files(spec, *filter(None, [spec.path])))
    if path.is_file() and has_answers(path):
        raise MolError(
            f"{path} has grades in it, so it is not overwritten. Choose another name.",
            code="output-exists",
            shareable=f"{path.name} has grades in it, so it is not overwritten.",
        )


def write_sheet(path: Path, spec: Spec, purpose: str, sheet: pd.DataFrame) -> None:
    check_sheet(path, spec)  # an expert may have filled it in while a model was fitted
    publish({path: Output(purpose, sheet, for_spreadsheet=True)})
