"""Whether a column gives the grades away.

There is one measure: how well a table from the column's values to grades predicts other cases, when
each case takes the worst grade of its values. The reader refuses a column that is the grades in
other words. `mol init` writes a guess that its user will check, so it leaves out more.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from molcore.internal import UNKNOWN, Array

# How closely a column must follow the grades, from 0 for chance to 1, to be a leak.
REFUSED = 0.97
REFUSED_AS_FINDINGS_GRADES = 0.8
"""In real records, about one case in twenty does not have the grade of its worst finding."""
NOT_DRAFTED = 0.96
NOT_DRAFTED_IF_NAMED_SO = 0.3
MARKS_A_GRADE = 0.9

FEWEST_TO_REFUSE = 50
FEWEST_TO_SUSPECT = 20
FEWEST_OF_OTHER_GRADES = 15
"""To refuse a column, so many cases must have another grade than the commonest."""
FEWEST_OF_A_GRADE = 20
MOST_CASES = 5_000
FEW_VALUES = 30
MOST_BINS = 200
SEVERAL_VALUES = 1.1
"""With more different values than this in the average case, a column is one of findings."""
ROUNDS = 3


class _Cells(NamedTuple):
    """The different values of each case. Cases and values are numbered from 0."""

    case: np.ndarray
    value: np.ndarray

    def take(self, rows: np.ndarray) -> _Cells:
        return _Cells(self.case[rows], self.value[rows])


class GradedSample:
    """The `rows` of some thousands of a table's graded cases, by which all its columns are judged.

    Parameters
    ----------
    ranks : for each row of the table, the rank of its case, or UNKNOWN.
    cases : for each row, the number of its case. By default each is a case of its own.
    """

    def __init__(self, ranks: np.ndarray, cases: np.ndarray | None = None) -> None:
        cases = np.arange(len(ranks)) if cases is None else cases
        rows = np.flatnonzero(ranks != UNKNOWN)
        n_graded = np.count_nonzero(np.bincount(cases[rows]))
        self.rows = rows[cases[rows] % (1 + n_graded // MOST_CASES) == 0]
        self.ranks = ranks[self.rows]
        self.cases = cases[self.rows]
        self.n_cases = len(pd.unique(self.cases))


class Association:
    """How one column, whose cells are the `values`, goes with the grades."""

    def __init__(self, values: Array, sample: GradedSample) -> None:
        self._n_graded = sample.n_cases
        value, self._distinct = pd.factorize(values[sample.rows])
        is_filled = value >= 0
        _, first, case = np.unique(sample.cases[is_filled], return_index=True, return_inverse=True)
        self._truth = sample.ranks[is_filled][first]
        self._filled = _Cells(case, value[is_filled])

    def is_copy(self) -> bool:
        """Whether a few values each stand for one grade. A measurement with thresholds does not."""
        truth = self._truth
        if len(truth) < max(FEWEST_TO_REFUSE, self._n_graded / 2):
            return False
        counts = np.bincount(truth)
        n_grades = np.count_nonzero(counts)
        is_a_coding = len(self._distinct) <= n_grades + 1
        if not is_a_coding and (self._is_number or len(self._distinct) > 3 * n_grades):
            return False
        if len(truth) - counts.max() < FEWEST_OF_OTHER_GRADES:
            return False
        varies_within_cases = len(self._cells.case) > SEVERAL_VALUES * len(truth)
        n_grades_told = len(set(self._predicted.tolist()) - {UNKNOWN})
        grades_findings = is_a_coding and varies_within_cases and n_grades_told > 2
        least = REFUSED_AS_FINDINGS_GRADES if grades_findings else REFUSED
        return _beyond_chance(self._predicted, truth) >= least

    def sign_of_leak(self, *, named_like_a_verdict: bool = False) -> str | None:
        """In words, the evidence that the column may leak the grades, if there is enough."""
        truth = self._truth
        if len(truth) < FEWEST_TO_SUSPECT or not np.ptp(truth) or len(self._distinct) < 2:
            return None
        has_few_values = len(self._distinct) <= FEW_VALUES
        strength = self._of_largest_numbers() if self._is_number else 0.0
        if has_few_values or not self._is_number:
            strength = max(strength, _beyond_chance(self._predicted, truth))
        least = NOT_DRAFTED_IF_NAMED_SO if named_like_a_verdict else NOT_DRAFTED
        if strength >= least or self.is_copy():
            return f"association {strength:.2f}"
        if has_few_values and self._marks_a_grade():
            return "it all but marks one grade"
        return None

    @property
    def _is_number(self) -> bool:
        return bool(self._distinct.dtype.kind == "f")

    @cached_property
    def _cells(self) -> _Cells:
        case, value = self._filled
        n_values = max(len(self._distinct), 1)
        return _Cells(*np.divmod(np.unique(case * n_values + value), n_values))

    @cached_property
    def _predicted(self) -> np.ndarray:
        return _predicted(self._cells, self._truth)

    def _of_largest_numbers(self) -> float:
        """How closely each case's largest number follows the grades: in order, or by its bin."""
        truth = self._truth
        largest = np.full(len(truth), -np.inf)
        np.maximum.at(largest, self._cells.case, np.asarray(self._distinct)[self._cells.value])
        if largest.min() == largest.max():
            return 0.0
        places = pd.Series(largest).rank(pct=True)
        bins = np.ceil(places.to_numpy() * min(MOST_BINS, len(truth) // 4)).astype(int)
        by_bin = _predicted(_Cells(np.arange(len(truth)), bins), truth)
        return max(abs(places.corr(pd.Series(truth).rank())), _beyond_chance(by_bin, truth))

    def _marks_a_grade(self) -> bool:
        """Whether the values tell one grade from all the others."""
        tested = self._predicted != UNKNOWN
        predicted, truth = self._predicted[tested], self._truth[tested]
        for rank in np.flatnonzero(np.bincount(truth) >= FEWEST_OF_A_GRADE):
            said, true = predicted == rank, truth == rank
            if said.std() and true.std() and np.corrcoef(said, true)[0, 1] >= MARKS_A_GRADE:
                return True
        return False


def _beyond_chance(predicted: np.ndarray, truth: np.ndarray) -> float:
    """The share of cases that get their grade: 0 for that of the commonest grade, and 1 for all."""
    tested = predicted != UNKNOWN
    if tested.mean() <= 0.5:
        return 0.0
    chance = np.bincount(truth).max() / len(truth)
    return float(((predicted == truth)[tested].mean() - chance) / (1 - chance))


def _predicted(cells: _Cells, truth: np.ndarray) -> np.ndarray:
    """Each case's rank by the table of the other half; UNKNOWN if that has none of its values.

    A column of many values would otherwise seem to know all.
    """
    half = (np.random.default_rng(0).random(len(truth)) < 0.5)[cells.case]
    predicted = np.full(len(truth), UNKNOWN)
    for learned in (half, ~half):
        ranks = _rank_of_each_value(cells.take(learned), truth, cells.value.max() + 1)
        tested = cells.take(~learned)
        np.maximum.at(predicted, tested.case, ranks[tested.value])
    return predicted


def _rank_of_each_value(cells: _Cells, truth: np.ndarray, n_values: int) -> np.ndarray:
    """The ranks under which the worst value of most cases has the case's rank.

    A value is at most as severe as the cases that have it, so it starts from the mildest tenth of
    them. In each round it takes the rank that gets most cases right, given those of the others.
    """
    grade = truth[cells.case]
    n_grades = truth.max() + 1

    def tally(chosen: np.ndarray | None = None) -> np.ndarray:
        """How many of the chosen cells each value has, in the cases of each grade."""
        counts = np.bincount(cells.value * n_grades + grade, chosen, n_values * n_grades)
        return counts.reshape(n_values, n_grades)

    def has_another(marked: np.ndarray) -> np.ndarray:
        return np.asarray(np.bincount(cells.case, marked)[cells.case] > marked)

    so_far = tally().cumsum(axis=1)
    ranks = (so_far > so_far[:, -1:] / 10).argmax(axis=1)
    for _ in range(ROUNDS):
        is_open = ~has_another(ranks[cells.value] > grade)
        is_explained = has_another(ranks[cells.value] == grade)
        # A case that another value explains is right under any rank up to its own.
        up_to = tally(is_open & is_explained)[:, ::-1].cumsum(axis=1)[:, ::-1]
        ranks = (up_to + tally(is_open & ~is_explained)).argmax(axis=1)
    return np.where(so_far[:, -1] > 0, ranks, UNKNOWN)
