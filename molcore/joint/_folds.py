"""The folds that all steps of one search share, so that each can build on the fits of the last."""

from __future__ import annotations

import numpy as np

from molcore._data.splits import group_folds
from molcore.joint._problem import Problem

N_FOLDS = 3

Fold = tuple[Problem, Problem]
"""The cases to train on, and those to test on."""


class Folds:
    """Which groups of a problem each fold trains and tests on. One group alone has no folds."""

    def __init__(self, problem: Problem, rng: np.random.Generator, n_folds: int = N_FOLDS) -> None:
        group = problem.units.group
        self._groups = [
            (np.unique(group[train]), np.unique(group[test]))
            for train, test in group_folds(group, n_folds, rng, problem.units.in_time)
        ]

    def of(self, problem: Problem, most_groups: float = np.inf) -> list[Fold]:
        """The folds of that problem or of a sample of it, until they test so many groups."""
        folds = []
        n_tested = 0
        for groups in self._groups:
            train, test = (np.flatnonzero(np.isin(problem.units.group, side)) for side in groups)
            if len(train) and len(test) and n_tested < most_groups:
                folds.append((problem.take(train), problem.take(test)))
                n_tested += len(np.unique(problem.units.group[test]))
        return folds
