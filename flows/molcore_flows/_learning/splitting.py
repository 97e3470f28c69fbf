"""From validated data to the cases that a model trains on, and those that it is tested on."""

from dataclasses import replace

import numpy as np

from molcore import MolError
from molcore.internal import group_split
from molcore_flows._evaluating.breakdowns import period_labels
from molcore_flows._learning.fitting import Examples, training_sample
from molcore_flows._learning.recipe import Recipe
from molcore_schemas.internal import Records, sides


class Split:
    """The two sides of a data set. It is no dataclass, as Prefect would search it for futures.

    Attributes
    ----------
    used : which cases of `dataset` are on the training side, and have something to teach.
    train : those, or the sample of them that the recipe asks for.
    test, slices : as `graded_cases` gives them, for the holdout.
    start : where the holdout's period begins, under `split`.
    """

    def __init__(self, dataset: Records, recipe: Recipe) -> None:
        side, examples = sides(dataset), Examples.of_dataset(dataset)
        self.dataset, self.start = dataset, side.start
        self.used = side.train & examples.informative
        if not self.used.any():
            raise MolError(
                "No graded case with a finding lies outside the holdout. Check `label` or the "
                "views' `grade`; with no grades yet, `mol suggest` picks the first cases to grade."
            )
        self.train = training_sample(recipe, examples.only(self.used))
        self.test, self.slices = graded_cases(dataset, side.test)
        self.warnings = [*dataset.warnings, *side.notes]
        if len(self.train) < (usable := self.used.sum()):
            self.warnings.append(f"Trained on a sample of {len(self.train):,} of {usable:,} cases.")


def graded_cases(dataset: Records, among: np.ndarray) -> tuple[Examples, dict[str, np.ndarray]]:
    """The cases that can be scored, with all their findings' grades; and ways to divide them."""
    examples = replace(Examples.of_dataset(dataset), cases=dataset.cases)
    among, slices = among & examples.scorable, {}
    if dataset.periods is not None and among.any():
        slices["period"] = period_labels(dataset.periods[among])
    slices |= {name: column.to_numpy(object)[among] for name, column in dataset.extras.items()}
    return examples.only(among), slices


def inner_split(examples: Examples, seed: int) -> tuple[Examples, Examples]:
    """Three quarters of the training cases and the rest, for when no holdout case is graded."""
    rows = group_split(examples.groups, 0.25, np.random.default_rng(seed))
    train, test = (examples[part] for part in rows)
    if not len(train) or not test.scorable.any():
        raise MolError(
            "There are too few graded cases, or groups, to both train and score a model."
        )
    return train, test.only(test.scorable)
