"""Predictions for training cases by models that did not train on them."""

import logging
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from molcore._assessment import Assessment
from molcore._data.cases import Cases
from molcore._data.splits import case_folds
from molcore._errors import MolError, collected_warnings

MANY_CASES = 5_000


def fold_count(n_cases: int) -> int:
    """With few cases, a model of two thirds of them is too unlike the model of all."""
    return 5 if n_cases < MANY_CASES else 3


def cross_fitted(
    fit: Callable[[np.ndarray], Any],
    cases: Cases,
    rng: np.random.Generator,
    n_folds: int | None = None,
) -> Iterator[tuple[np.ndarray, Assessment]]:
    """Each fold's positions in `cases`, and its assessment by a model of the other folds.

    `fit` takes positions and returns a fitted model. A group stays in one fold. There are no folds
    if there is only one group, and a fold is left out if the others are too few to learn from.
    """
    folds = case_folds(cases, n_folds or fold_count(len(cases)), rng)
    for number, (train, test) in enumerate(folds, start=1):
        logging.getLogger("molcore").info("Cross-fitting: fold %d of %d", number, len(folds))
        with collected_warnings():  # they would be about models that are thrown away
            try:
                model = fit(train)
            except MolError:
                continue
            result = model.assess(cases[test])
        yield test, result
