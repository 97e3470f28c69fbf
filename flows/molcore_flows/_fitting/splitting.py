"""From validated data to the cases that a model trains on, and those that it is tested on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from molcore import MolError
from molcore.errors import Notice
from molcore.internal import case_folds, group_split
from molcore_flows._fitting.fitting import training_sample
from molcore_flows._fitting.recipe import Recipe
from molcore_schemas import Dataset
from molcore_schemas.internal import sides

INNER_TEST_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class Split:
    """The two sides of the data. Where `dataset` is a sample, the counts are still of all cases.

    Attributes
    ----------
    used : which cases of `dataset` are on the training side, and have something to teach.
    train : those, or the sample of them that the recipe asks for.
    test : the cases of the holdout that can be scored.
    n_used, n_train, n_test : how many there are of each.
    n_informative : how many cases on either side have something to teach.
    start, notes : under `split`, where the holdout's period begins, and which cases are left out.
    """

    dataset: Dataset
    used: np.ndarray
    train: Dataset
    test: Dataset
    n_used: int
    n_train: int
    n_test: int
    n_informative: int
    start: str | None
    notes: list[str]

    @classmethod
    def of(cls, dataset: Dataset, recipe: Recipe) -> Split:
        side = sides(dataset)
        used = side.train & dataset.informative
        if not used.any():
            raise MolError(
                "No graded case with a finding lies outside the holdout. Check `label` or the "
                "views' `grade`; with no grades yet, `mol suggest` picks the first cases to grade."
            )
        train = training_sample(recipe, dataset[used])
        test = dataset[side.test & dataset.scorable]
        return cls(
            dataset,
            used,
            train,
            test,
            n_used=int(used.sum()),
            n_train=len(train),
            n_test=len(test),
            n_informative=int(dataset.informative.sum()),
            start=side.start,
            notes=side.notes,
        )

    @property
    def warnings(self) -> list[str]:
        warnings = [*self.dataset.warnings, *self.notes]
        if self.n_train < self.n_used:
            words = f"Trained on a sample of {self.n_train:,} of {self.n_used:,} cases."
            warnings.append(Notice(words, "sampled"))
        return warnings


def inner_split(examples: Dataset, seed: int) -> tuple[Dataset, Dataset]:
    """Three quarters of the training cases and the rest, for when no holdout case is graded."""
    rng = np.random.default_rng(seed)
    rows = group_split(examples.group_codes, INNER_TEST_SHARE, rng)
    if examples.cases.times is not None:
        rows = next(iter(case_folds(examples.cases, 2, rng)), rows)
    train, test = (examples[part] for part in rows)
    if not len(train) or not test.scorable.any():
        raise MolError(
            "There are too few graded cases, or groups, to both train and score a model."
        )
    return train, test[test.scorable]
