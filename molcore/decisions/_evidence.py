"""The training cases from which decisions are calibrated, and predictions that did not see them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from molcore._data.cases import Cases
from molcore._data.scale import UNKNOWN
from molcore._data.splits import group_codes
from molcore.decisions._cross_fitting import cross_fitted

ENOUGH_CASES = 50_000
"""No further fold is fitted once this many cases have been predicted."""


@dataclass
class Evidence:
    """The training cases, from which decisions are calibrated.

    Attributes
    ----------
    model : the estimator, fitted on all of them.
    cases : Cases
    truth : each case's rank; -1 where it is not known exactly.
    refit : fits the same estimator on the cases at some positions.
    rng : a seeded generator.
    unusual : which cases are unlike those of the other folds, if a decision has looked.
    costs : the matrix by which grades are chosen, if a decision has replaced the model's own.
    grade : turns probabilities into ranks, if a decision has replaced the model's own rule.
    """

    model: Any
    cases: Cases
    truth: np.ndarray
    refit: Callable[[np.ndarray], Any]
    rng: np.random.Generator
    unusual: np.ndarray | None = None
    costs: np.ndarray | None = None
    grade: Callable[[np.ndarray], np.ndarray] | None = None

    @cached_property
    def held_out(self) -> HeldOut:
        """Predictions by models that did not train on the case. Only this costs further fits.

        It has `rows` (positions in `cases`), `ranks`, `proba`, `truth` and `groups`, each with an
        entry for every exactly graded case that was predicted.
        """
        ranks = np.full(len(self.cases), UNKNOWN)
        proba = np.zeros((len(self.cases), len(self.model.classes_)))
        for rows, result in cross_fitted(self.refit, self.cases, self.rng):
            ranks[rows], proba[rows] = result.ranks, result.proba
            if (ranks != UNKNOWN).sum() >= ENOUGH_CASES:
                break
        rows = np.flatnonzero((ranks != UNKNOWN) & (self.truth != UNKNOWN))
        ranks = ranks[rows] if self.grade is None else self.grade(proba[rows])
        groups = group_codes(self.cases.groups, len(self.cases))
        return HeldOut(rows, ranks, proba[rows], self.truth[rows], groups[rows])


@dataclass(frozen=True)
class HeldOut:
    rows: np.ndarray
    ranks: np.ndarray
    proba: np.ndarray
    truth: np.ndarray
    groups: np.ndarray
