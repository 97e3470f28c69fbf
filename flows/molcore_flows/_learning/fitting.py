"""Tuning and fitting, as plain functions."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from molcore import Cases, MolError
from molcore.internal import (
    UNKNOWN,
    collected_warnings,
    group_codes,
    group_folds,
    sample,
    with_encoders,
)
from molcore_flows._learning.recipe import Choices, Recipe, encoder_entries
from molcore_plugins import load_registry
from molcore_schemas.internal import Records

TUNING_CASES = 3_000


@dataclass(frozen=True, eq=False)
class Examples:
    """Cases with bounds on their ranks. A grade is known where the two meet."""

    cases: Cases
    low: np.ndarray
    high: np.ndarray
    scale: list[Any]

    @classmethod
    def of_dataset(cls, dataset: Records) -> Examples:
        return cls(dataset.training_cases, *dataset.bounds, dataset.spec.scale)

    def __len__(self) -> int:
        return len(self.cases)

    def __getitem__(self, rows: np.ndarray) -> Examples:
        return Examples(self.cases[rows], self.low[rows], self.high[rows], self.scale)

    @property
    def ranks(self) -> np.ndarray:
        return np.where(self.low == self.high, self.low, UNKNOWN)

    @property
    def groups(self) -> np.ndarray:
        return group_codes(self.cases.groups, len(self))

    @property
    def scorable(self) -> np.ndarray:
        return (self.low == self.high) & (self.cases.counts().sum(axis=1) > 0)

    @property
    def informative(self) -> np.ndarray:
        """Which cases have a finding, and something known of their grade or a finding's."""
        known = (self.low > 0) | (self.high < len(self.scale) - 1)
        for view in self.cases.views:
            if (grades := self.cases.finding_grades(view)) is not None:
                known[self.cases.case_index(view)[grades.notna().to_numpy()]] = True
        return known & (self.cases.counts().sum(axis=1) > 0)

    def only(self, mask: np.ndarray) -> Examples:
        return self if mask.all() else self[np.flatnonzero(mask)]

    def fit(self, estimator: Any) -> Any:
        low, high = (pd.Categorical.from_codes(r, self.scale) for r in (self.low, self.high))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return estimator.fit(with_plugin_encoders(self.cases), at_least=low, at_most=high)


def with_plugin_encoders(cases: Cases) -> Cases:
    """The cases with a transformer in place of each encoder's name that a plugin offers."""
    names = {column: name for column, name in cases.encoders.items() if isinstance(name, str)}
    if not names:
        return cases
    entries = encoder_entries(names, load_registry())
    return with_encoders(cases, {column: entry.offer.build() for column, entry in entries.items()})


def training_sample(recipe: Recipe, examples: Examples) -> Examples:
    examples, most = examples.only(examples.informative), recipe.settings.sample
    if most is None or len(examples) <= most:
        return examples
    return examples[sample(len(examples), most, np.random.default_rng(recipe.seed))]


def tune(recipe: Recipe, examples: Examples, n_folds: int = 3) -> Choices:
    """Each base's best candidate under the recipe's loss, by folds that respect groups."""
    rng = np.random.default_rng(recipe.seed)
    choices: dict[str, Any] = {}
    recipe.check_memory(examples.cases)
    if not (search := recipe.search()):
        return {}
    examples = examples[sample(len(examples), TUNING_CASES, rng)]
    folds = [
        (examples[train], examples[test].only(examples[test].scorable))
        for train, test in group_folds(examples.groups, n_folds, rng)
    ]
    for name, candidates in search.items():
        losses = [_held_out_loss(recipe, {**choices, name: c}, folds) for c in candidates]
        if np.isfinite(losses).any():
            choices[name] = candidates[int(np.argmin(losses))]
    return choices


def _held_out_loss(
    recipe: Recipe, choices: Choices, folds: list[tuple[Examples, Examples]]
) -> float:
    """Over all folds' predictions together, as AMAE and OCI are not sums over cases."""
    truth, predicted = [], []
    for train, test in folds:
        try:
            with collected_warnings():
                predicted += train.fit(recipe.build(choices)).assess(test.cases).ranks.tolist()
        except MolError:  # a fold may be too small to learn from; the real fit reports true faults
            continue
        truth += test.ranks.tolist()
    return recipe.loss(truth, predicted, range(len(recipe.scale))) if truth else np.inf
