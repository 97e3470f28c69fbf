"""From validated data to the cases that a model trains on, and those that it is tested on."""

import numpy as np

from molcore import MolError
from molcore.errors import Notice
from molcore.internal import case_folds, group_split
from molcore_flows._fitting.fitting import training_sample
from molcore_flows._fitting.recipe import Recipe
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
    """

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
        self.warnings = [*dataset.warnings, *side.notes]
        if len(self.train) < (usable := self.used.sum()):
            words = f"Trained on a sample of {len(self.train):,} of {usable:,} cases."
            self.warnings.append(Notice(words, "sampled"))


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
