"""From validated data to the cases that a model trains on, and those that it is tested on."""

from typing import Any

import numpy as np

from molcore import MolError
from molcore.errors import Notice
from molcore.evaluation import Evaluation
from molcore.internal import case_folds, group_split
from molcore_flows._fitting.fitting import fit, refit, training_sample
from molcore_flows._fitting.recipe import Choices, Recipe
from molcore_schemas import Dataset
from molcore_schemas.internal import sides


class Split:
    """The two sides of a data set.

    Attributes
    ----------
    used : which cases of `dataset` are on the training side, and have something to teach.
    train : those, or the sample of them that the recipe asks for.
    test : the cases of the holdout that can be scored.
    start : where the holdout's period begins, under `split`.
    n_used, n_train, n_test, n_informative : how many cases there are of each kind.
    share : of all cases, how many `dataset` holds. It is less than 1 only by partition.
    """

    share = 1.0

    def __init__(self, dataset: Dataset, recipe: Recipe) -> None:
        side = sides(dataset)
        self.dataset, self.start = dataset, side.start
        self.used = side.train & dataset.informative
        if not self.used.any():
            raise MolError(
                "No graded case with a finding lies outside the holdout. Check `label` or the "
                "views' `grade`; with no grades yet, `mol suggest` picks the first cases to grade."
            )
        self.train = training_sample(recipe, dataset[self.used])
        self.test = dataset[side.test & dataset.scorable]
        self.n_used, self.n_informative = int(self.used.sum()), int(dataset.informative.sum())
        self.n_train, self.n_test, self.notes = len(self.train), len(self.test), side.notes

    @property
    def warnings(self) -> list[Any]:
        words = f"Trained on a sample of {self.n_train:,} of {self.n_used:,} cases."
        sampled = [Notice(words, "sampled")] * (self.n_train < self.n_used)
        return [*self.dataset.warnings, *self.notes, *sampled]

    def fit(self, recipe: Recipe, choices: Choices) -> Any:
        """The model of the training side, with its decisions calibrated."""
        return fit(recipe, choices, self.train, self.dataset.spec.decide.build())

    def refit(self, scored: Any, recipe: Recipe) -> tuple[Any, int]:
        """The model of both sides, and the number of cases that it learned from."""
        everything = training_sample(recipe, self.dataset)
        return refit(scored, everything), len(everything)

    def on_whole_holdout(self, evaluation: Evaluation, model: Any, recipe: Recipe) -> Evaluation:
        """From the evaluation on `test`, which is the whole holdout unless it is a sample."""
        return evaluation


def inner_split(examples: Dataset, seed: int) -> tuple[Dataset, Dataset]:
    """Three quarters of the training cases and the rest, for when no holdout case is graded."""
    rows = group_split(examples.group_codes, 0.25, rng := np.random.default_rng(seed))
    if examples.cases.times is not None:
        rows = next(iter(case_folds(examples.cases, 2, rng)), rows)
    train, test = (examples[part] for part in rows)
    if not len(train) or not test.scorable.any():
        raise MolError(
            "There are too few graded cases, or groups, to both train and score a model."
        )
    return train, test[test.scorable]
