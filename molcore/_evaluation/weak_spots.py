"""The kinds of case in which severe ones are missed clearly more often.

They are searched for among the training cases, and tested on the test cases, which the search
never saw. docs/evaluation.md gives the method.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammaln

from molcore._data.cases import Cases
from molcore._evaluation.conditions import Condition, in_words, single_values, whole_values
from molcore._evaluation.scores import ScoredCases
from molcore._privacy import common_values
from molcore._statistics import clump_size
from molcore.columns import type_named
from molcore.inspection._values import (
    columns_of,
    is_ordered,
    round_quantiles,
    views_with,
)

LEVEL = 0.05
FEWEST_SEVERE = 10
"""A kind of case needs this many severe training cases, and must leave as many outside."""
MOST_SPOTS = 4
MOST_CONDITIONS = 3
MOST_VALUES = 30
EDGES = (0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9)
"""The quantiles near which a number is cut."""
LEAST_Z = 3.0
"""The evidence that a kind of case needs in training."""
LEAST_GAIN = 1.25
"""The factor by which a further condition must raise that evidence."""
CLEARLY = 1.5
"""A weak spot's severe cases are missed at least this many times as often as the others."""
MILDER = 0.8
"""A range of a number is passed over if its cases' mean risk is under this share of the others'."""

Kind = list[Condition]


@dataclass(frozen=True)
class Search:
    """What a search for weak spots found, or why none was made.

    Attributes
    ----------
    spots : the clearest first. Each has `where`, and the numbers of its test `cases`, `severe`
        cases and `missed` ones. `other_severe` and `other_missed` count those elsewhere, and
        `further_missed` the misses that no spot before it has.
    why_not : a clause that says why no search was made, or None.
    features, features_left_out : how many features were tried, and how many were not.
    in_several : how many test cases belong to more than one spot.
    """

    spots: list[dict[str, Any]] = field(default_factory=list)
    why_not: str | None = None
    features: int = 0
    features_left_out: int = 0
    in_several: int = 0

    def outline(self) -> dict[str, Any]:
        """All but the spots, as JSON values."""
        facts = {name: value for name, value in vars(self).items() if name != "spots"}
        return {"ran": self.why_not is None, **facts}


def weak_spots(train: ScoredCases | None, test: ScoredCases, columns: Sequence[Hashable]) -> Search:
    """Search by the views that a case has, and by those `columns` that are no texts or pictures.

    A model misses fewer of its own training cases. So the severe ones of least priority count as
    missed, as many of them as on the test cases.
    """
    if why_not := _nothing_to_compare(test):
        return Search(why_not=why_not)
    if train is None:
        return Search(why_not="the cases that the model learned from are not at hand")
    if train.severe.sum() < 2 * FEWEST_SEVERE:
        return Search(why_not=f"that takes at least {2 * FEWEST_SEVERE} severe training cases")
    priority = train.priority()[train.severe]
    missed = priority <= np.quantile(priority, test.missed.sum() / test.severe.sum())
    if missed.all():  # the riskiest tie with those at the cut
        missed = priority < priority.max()
    if not missed.any():
        return Search(why_not="the model gives all severe training cases the same risk")

    cases = train.result.subject
    tried = [column for column in columns if _has_values_to_name(cases, column)]
    masks = dict(_conditions(train, tried))
    if not masks:
        return Search(why_not="no number, category or view divides the severe cases into kinds")
    kinds = _candidates(masks, train.severe, missed)
    spots, n_spots_by_case = _confirmed({in_words(kind, cases): kind for kind in kinds}, test)
    return Search(
        spots,
        features=len(tried),
        features_left_out=len(columns_of(cases)) - len(tried),
        in_several=int((n_spots_by_case > 1).sum()),
    )


def _has_values_to_name(cases: Cases, column: Hashable) -> bool:
    """Single values and tags are shared by many cases, and texts and pictures are not."""
    kind = cases.types.get(column)
    return kind is None or type_named(kind).display in ("value", "list")


def _nothing_to_compare(test: ScoredCases) -> str | None:
    if not test.severe.any():
        return "no test case is severe"
    if not test.missed.any():
        return "no severe test case was missed"
    if test.missed.sum() == test.severe.sum():
        return "every severe test case was missed, whatever its kind"
    return None


def _confirmed(
    kinds: dict[str, Kind], test: ScoredCases
) -> tuple[list[dict[str, Any]], np.ndarray]:
    """The kinds that the test cases bear out, and the number of those that each case is of."""
    severe = test.severe
    missed = test.missed
    candidates = []
    for words, kind in kinds.items():
        inside = np.all([condition.holds(test.result.subject) for condition in kind], axis=0)
        spot = {
            "where": words,
            "cases": int(inside.sum()),
            "severe": int((severe & inside).sum()),
            "missed": int((missed & inside).sum()),
            "other_severe": int((severe & ~inside).sum()),
            "other_missed": int((missed & ~inside).sum()),
        }
        candidates.append((spot, inside))

    clump = clump_size(missed[severe].astype(float), test.groups[severe])
    candidates.sort(key=lambda candidate: _p_value(candidate[0], clump))
    spots = []
    n_spots_by_case = np.zeros(len(severe), int)
    for place, (spot, inside) in enumerate(candidates):
        if _p_value(spot, clump) > LEVEL / (len(candidates) - place):  # Holm's correction
            break
        if _is_clearly_worse(spot):
            n_further = int((missed & inside & (n_spots_by_case == 0)).sum())
            spots.append(spot | {"further_missed": n_further})
            n_spots_by_case += inside
    return spots, n_spots_by_case


def _is_clearly_worse(spot: dict[str, Any]) -> bool:
    missed_elsewhere = spot["other_missed"] / spot["other_severe"]
    return bool(spot["missed"] / spot["severe"] >= CLEARLY * missed_elsewhere)


def _p_value(spot: dict[str, Any], clump: float) -> float:
    """Fisher's exact test, one-sided, on the number of independent cases that these are worth."""
    severe, missed, other_severe, other_missed = (
        round(spot[key] / clump) for key in ("severe", "missed", "other_severe", "other_missed")
    )
    if not severe or not other_severe:
        return 1.0
    # The tail of the hypergeometric distribution. `scipy.stats` takes half a second to import.
    all_missed = missed + other_missed
    here = np.arange(missed, min(severe, all_missed) + 1)
    ways = _log_choose(severe, here) + _log_choose(other_severe, all_missed - here)
    return min(1.0, float(np.exp(ways - _log_choose(severe + other_severe, all_missed)).sum()))


def _log_choose(n: int, k: int | np.ndarray) -> np.ndarray:
    return np.asarray(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1))


def _candidates(
    masks: dict[Condition, np.ndarray], severe: np.ndarray, missed: np.ndarray
) -> list[Kind]:
    """Find kinds of case greedily: the best condition, narrowed by more; then among the rest.

    `masks` and `severe` are of all training cases, and `missed` is of the severe ones.
    """
    conditions = list(masks)
    table = np.array([holds[severe] for holds in masks.values()])
    left = np.ones(len(missed), bool)
    kinds: list[Kind] = []
    while len(kinds) < MOST_SPOTS:
        kind: Kind = []
        inside = left
        needed = LEAST_Z
        while len(kind) < MOST_CONDITIONS:
            z = _excess(table & inside, missed, left)
            best = int(z.argmax())
            if z[best] < needed:
                break
            # A condition that the new one implies, such as a wider range, goes without saying.
            kind = [each for each in kind if not masks[each][masks[conditions[best]]].all()]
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
    risk = train.priority() + np.finfo(float).eps
    severe = train.severe
    found: list[tuple[Condition, np.ndarray]] = []
    for column in columns:
        cells = single_values(cases, column)
        found += [(each, each.holds(cases, cells)) for each in _tests_of(column, cells, train)]

    negated = [(replace(condition, none=True), ~holds) for condition, holds in found]
    views = [Condition(view, "has", none=none) for view in cases.views for none in (False, True)]

    # The first wins a tie, so the plainer wordings come first.
    for condition, holds in [*((each, each.holds(cases)) for each in views), *found, *negated]:
        if min((holds & severe).sum(), (~holds & severe).sum()) < FEWEST_SEVERE:
            continue
        if not _only_looks_mild(condition, cases, risk[holds].mean() / risk[~holds].mean()):
            yield condition, holds


def _tests_of(column: Hashable, cells: pd.Series, train: ScoredCases) -> list[Condition]:
    """What may be asked of a column, whose `single_values` are the `cells`."""
    cases = train.result.subject
    whole = whole_values(cases, column)
    of_case = bool(whole.groupby(level=0).nunique(dropna=False).max() == 1)
    if cases.types.get(column) == "history" and not of_case:
        return []  # the age and grade of single earlier findings, which the track record sums up
    tests: list[tuple[str, tuple[Any, ...]]] = [("empty", ())]
    if is_ordered(cells) and cells.nunique() > 2:
        edges = round_quantiles(cells, EDGES, train.groups)
        tests += [(test, (edge,)) for edge in edges for test in (">=", "<")]
    else:
        has_tags = whole.dtype == object and any(isinstance(cell, tuple) for cell in whole)
        values = common_values(cells, train.groups).index[:MOST_VALUES]
        tests += [("includes" if has_tags else "is", (value,)) for value in values]
    return [Condition(column, test, values, of_case) for test, values in tests]


def _only_looks_mild(condition: Condition, cases: Cases, relative_risk: float) -> bool:
    """Every model misses the severe cases whose measurements or history look mild. That is no news.

    That it misses those with no history at all, or with a heavy one, is. `relative_risk` is the
    mean risk of the condition's cases, as a share of the others'.
    """
    is_view = condition.test == "has"
    views = [condition.subject] if is_view else views_with(cases, condition.subject)
    if cases.types.get(condition.subject) == "history":
        is_heavy = condition.test == ">=" and relative_risk >= MILDER
        return condition.none or not (is_heavy or condition.test == "empty")
    if set(views) <= set(cases.in_reach):  # of earlier findings
        return condition.none or condition.test == "<" or relative_risk < 1
    return condition.test in (">=", "<") and relative_risk < MILDER
