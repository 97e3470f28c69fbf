"""The kinds of case in which severe ones are missed clearly more often.

They are searched for among the training cases, and tested on the test cases, which the search
never saw. docs/evaluation.md gives the method.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import hypergeom

from molcore._data.cases import Cases
from molcore._evaluation.scores import ScoredCases
from molcore._privacy import common_values
from molcore._statistics import clump_size
from molcore.inspection._values import (
    is_free,
    is_ordered,
    label_of,
    round_quantiles,
    values_by_case,
)

LEVEL = 0.05
FEWEST_SEVERE = 10
"""A kind of case needs this many severe training cases, and must leave as many outside."""
MOST_SPOTS = 4
MOST_CONDITIONS = 3
MOST_VALUES = 30
LEAST_Z = 3.0
"""The evidence that a kind of case needs in training."""
LEAST_GAIN = 1.25
"""The factor by which a further condition must raise that evidence."""
CLEARLY = 1.5
"""A weak spot's severe cases are missed at least this many times as often as the others."""
MILDER = 0.8
"""A range of a number is passed over if its cases' mean risk is under this share of the others'."""


@dataclass(frozen=True)
class Condition:
    """That some finding passes a test, or with `none` that no finding does.

    `test` is "is", ">=", "<" or "empty", of a column; or "has", of a view.
    """

    subject: Hashable
    test: str
    value: Any = None
    none: bool = False

    def holds(self, cases: Cases, cells: pd.Series | None = None) -> np.ndarray:
        """`cells` are those of `values_by_case`, if they are at hand."""
        found = np.zeros(len(cases), bool)
        if self.test == "has":
            found[cases.case_index(str(self.subject))] = True
        else:
            cells = _cells(cases, self.subject) if cells is None else cells
            found[cells.index[self._passes(cells).to_numpy(bool)]] = True
        return found != self.none

    def _passes(self, cells: pd.Series) -> pd.Series:
        if self.test == "empty":
            return cells.isna()
        if self.test == "is":
            return cells.isin([self.value])
        return cells >= self.value if self.test == ">=" else cells < self.value

    def words(self, cases: Cases) -> str:
        if self.test == "has":
            return f"there is {'no' if self.none else 'a'} finding of {self.subject}"
        cells = _cells(cases, self.subject)
        value = label_of(self.value)
        state = {
            "is": f'"{value}"',
            ">=": f"{value} or more",
            "<": f"under {value}",
            "empty": "empty",
        }[self.test]
        if cells.groupby(level=0).nunique(dropna=False).max() == 1:  # one value for each case
            return f"{self.subject} {'is not' if self.none else 'is'} {state}"
        return f"{'no' if self.none else 'some'} {self.subject} is {state}"


def weak_spots(
    train: ScoredCases, test: ScoredCases, columns: Sequence[Hashable]
) -> list[dict[str, Any]]:
    """Worst first: `where`, and the numbers of its test `cases`, `severe` cases and `missed` ones.

    `other_severe` and `other_missed` count those elsewhere.
    """
    severe = test.severe
    missed = test.missed
    if not 0 < missed.sum() < severe.sum() or train.severe.sum() < 2 * FEWEST_SEVERE:
        return []
    spots: list[dict[str, Any]] = []
    for kind in _search(train, missed.sum() / severe.sum(), columns):
        inside = np.all([condition.holds(test.result.subject) for condition in kind], axis=0)
        spots.append(
            {
                "where": " and ".join(condition.words(train.result.subject) for condition in kind),
                "cases": int(inside.sum()),
                "severe": int((severe & inside).sum()),
                "missed": int((missed & inside).sum()),
                "other_severe": int((severe & ~inside).sum()),
                "other_missed": int((missed & ~inside).sum()),
            }
        )

    clump = clump_size(missed[severe].astype(float), test.groups[severe])
    spots.sort(key=lambda spot: _p_value(spot, clump))
    confirmed = []
    for place, spot in enumerate(spots):
        if _p_value(spot, clump) > LEVEL / (len(spots) - place):  # Holm's correction
            break
        if spot["missed"] * spot["other_severe"] >= CLEARLY * spot["other_missed"] * spot["severe"]:
            confirmed.append(spot)
    return confirmed


def _p_value(spot: dict[str, Any], clump: float) -> float:
    """Fisher's exact test, one-sided, on the number of independent cases that these are worth."""
    severe, missed, other_severe, other_missed = (
        round(spot[key] / clump) for key in ("severe", "missed", "other_severe", "other_missed")
    )
    if not severe or not other_severe:
        return 1.0
    return float(hypergeom.sf(missed - 1, severe + other_severe, missed + other_missed, severe))


def _search(train: ScoredCases, rate: float, columns: Sequence[Hashable]) -> list[list[Condition]]:
    """Find kinds of case greedily: the best condition, narrowed by more; then among the rest.

    A model misses fewer of its own training cases. So the severe ones of least priority count as
    missed, as many of them as on the test cases.
    """
    conditions, rows = [], []
    for condition, holds in _conditions(train, columns):
        conditions.append(condition)
        rows.append(holds[train.severe])
    if not conditions:
        return []
    table = np.array(rows)
    priority = train.priority()[train.severe]
    missed = priority <= np.quantile(priority, rate)
    left = np.ones(len(priority), bool)
    kinds: list[list[Condition]] = []
    while len(kinds) < MOST_SPOTS:
        kind: list[Condition] = []
        inside = left
        needed = LEAST_Z
        while len(kind) < MOST_CONDITIONS:
            z = _excess(table & inside, missed, left)
            best = int(z.argmax())
            if z[best] < needed:
                break
            kind.append(conditions[best])
            inside = inside & table[best]
            needed = z[best] * LEAST_GAIN
        if not kind:
            break
        kinds.append(kind)
        left = left & ~inside
    return kinds


def _excess(inside: np.ndarray, missed: np.ndarray, among: np.ndarray) -> np.ndarray:
    """For each row of `inside`, its misses beyond the usual rate, in standard errors."""
    n = inside.sum(axis=1)
    total = among.sum()
    rate = missed[among].mean()
    variance = n * (1 - n / total) * rate * (1 - rate)
    usable = (n >= FEWEST_SEVERE) & (n <= total - FEWEST_SEVERE) & (variance > 0)
    excess = inside[:, missed].sum(axis=1) - n * rate
    return np.where(usable, excess / np.sqrt(np.where(usable, variance, 1)), 0)


def _conditions(
    train: ScoredCases, columns: Sequence[Hashable]
) -> Iterator[tuple[Condition, np.ndarray]]:
    """Each condition that is worth trying, with a mask of the training cases that meet it."""
    cases = train.result.subject
    risk = train.priority()
    candidates: list[tuple[Condition, Any]] = [(Condition(v, "has"), None) for v in cases.views]
    for column in columns:
        if is_free(cases, column):
            continue
        cells = _cells(cases, column)
        tests: list[tuple[str, Any]] = [("empty", None)]
        if is_ordered(cells) and cells.nunique() > 2:
            edges = round_quantiles(cells, [0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9], train.groups)
            tests += [(test, edge) for edge in edges for test in (">=", "<")]
        else:
            tests += [("is", v) for v in common_values(cells, train.groups).index[:MOST_VALUES]]
        candidates += [(Condition(column, *test), cells) for test in tests]

    # Those with `none` come last, so that the plainer wording wins a tie.
    found = [(condition, condition.holds(cases, cells)) for condition, cells in candidates]
    negated = [(replace(condition, none=True), ~holds) for condition, holds in found]
    for condition, holds in [*found, *negated]:
        if holds.all() or not holds.any():
            continue
        # Every model misses the severe cases whose measurements look mild. That is no news.
        if condition.test in (">=", "<") and risk[holds].mean() < MILDER * risk[~holds].mean():
            continue
        yield condition, holds


def _cells(cases: Cases, column: Hashable) -> pd.Series:
    """Each of a cell's tags stands alone."""
    cells = values_by_case(cases, column)
    return cells.explode() if cells.dtype == object else cells
