"""How many cases of each grade to expect, and how far off that may be.

A total errs by the cases' own chance, by groups that fare better or worse as wholes, and by an
error of calibration that all cases share. The last two are measured on groups that the model has
not seen, and the fewer of those there are, the wider the interval is.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtri, stdtrit

from molcore._assessment import Assessment
from molcore._data.splits import group_codes
from molcore._evaluation.scores import ScoredCases

COVERAGE = 0.9
MOST_BETWEEN = 9.0
"""One freak group must not make every interval useless."""

Totals = dict[str, dict[str, float | None]]


class _Sums(NamedTuple):
    """For each grade: the sum of some values, of their squares, and of products within groups."""

    total: np.ndarray
    squares: np.ndarray
    pairs: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, groups: np.ndarray) -> "_Sums":
        by_group = np.column_stack([np.bincount(groups, column) for column in values.T])
        squares = (values**2).sum(axis=0)
        return cls(values.sum(axis=0), squares, (by_group**2).sum(axis=0) - squares)


def calibration_doubt(train: ScoredCases, test: ScoredCases) -> dict[str, Any]:
    """What `expected_totals` needs to know of a model, as JSON values.

    For each grade, `between` is the variance of an error in the log-odds that a group shares, and
    `common` that of one which all cases share. They rest on as many `groups` as the test cases are
    worth, and a test case shares its group with `companions` others on average.
    """
    train_errors, train_spreads = _errors_and_spreads(train)
    test_errors, test_spreads = _errors_and_spreads(test)
    # A model has learned a part of what sets its own groups apart, so they give only a lower bound.
    between = np.maximum(_between(train_errors, train_spreads), _between(test_errors, test_spreads))
    between = np.maximum(between, between.mean())  # a few groups may agree on one grade by chance
    learned = _noise_of_mean_error(train_spreads, between)
    noise = _noise_of_mean_error(test_spreads, between)
    # Where a grade is rare, its total grows exponentially in the log-odds.
    bias = np.log1p(np.abs(test_errors.total) / np.maximum(test_spreads.total, 1))
    n_cases = len(test.groups)
    size_of_a_cases_group = (np.bincount(test.groups) ** 2).sum() / n_cases
    return {
        "between": between.tolist(),
        "common": (learned + np.maximum(bias**2 - noise, bias**2 / 2)).tolist(),
        "groups": float(n_cases / size_of_a_cases_group),
        "companions": float(size_of_a_cases_group - 1),
    }


def _errors_and_spreads(each: ScoredCases) -> tuple[_Sums, _Sums]:
    proba = each.result.proba
    happened = each.truth[:, None] == np.arange(proba.shape[1])
    return _Sums.of(happened - proba, each.groups), _Sums.of(proba * (1 - proba), each.groups)


def _between(errors: _Sums, spreads: _Sums) -> np.ndarray:
    """The variance of the error in the log-odds that the cases of a group share."""
    return np.clip(errors.pairs / np.maximum(spreads.pairs, 1e-9), 0, MOST_BETWEEN)


def _noise_of_mean_error(spreads: _Sums, between: np.ndarray) -> np.ndarray:
    """The variance with which these cases measure an error in the log-odds that all share."""
    return np.asarray((spreads.total + between * spreads.pairs) / np.maximum(spreads.total, 1) ** 2)


def expected_totals(result: Assessment, doubt: Mapping[str, Any]) -> Totals:
    """For each grade, the `expected` number of cases, and `low` and `high` of a 90% interval.

    Cases with no probabilities are left out. The ends are None if `doubt` is empty or rests on a
    single group, as nothing then says how far off the model is on new groups.
    """
    return totals_of([total_sums(result)], result.scale.tolist(), doubt)


def total_sums(result: Assessment) -> np.ndarray:
    """What `totals_of` needs of one partition. It has a column for each grade.

    The last row, of pairs within groups, is NaN if the cases' groups are not known.
    """
    known = ~np.isnan(result.proba).any(axis=1)
    proba = result.proba[known]
    groups = result.subject.groups
    spread = _Sums.of(proba * (1 - proba), group_codes(groups, len(known))[known])
    pairs = np.full(proba.shape[1], np.nan) if groups is None else spread.pairs
    return np.array([proba.sum(axis=0), spread.total, spread.squares, pairs])


def totals_of(
    partitions: Sequence[np.ndarray], scale: list[Any], doubt: Mapping[str, Any]
) -> Totals:
    """As `expected_totals`, from each partition's `total_sums`."""
    expected, total, squares, pairs = np.sum(partitions, axis=0)
    # Cases are dealt to n partitions at random, so one in n pairs of a group meets in one.
    spread = _Sums(total, squares, pairs * len(partitions))
    low = high = [None] * len(scale)
    if doubt.get("groups", 0) > 1:
        low, high = _interval(expected, spread, doubt).round(1).tolist()
    return {
        str(grade): {"expected": round(float(expected[k]), 3), "low": low[k], "high": high[k]}
        for k, grade in enumerate(scale)
    }


def _interval(expected: np.ndarray, spread: _Sums, doubt: Mapping[str, Any]) -> np.ndarray:
    """The low ends and the high ends, as an array of shape (2, n_grades)."""
    level = (1 + COVERAGE) / 2
    n_cases = round(expected.sum())
    total = np.maximum(spread.total, 1e-9)
    # Groups that are not known are taken to be as large as those of the test.
    companions = min(doubt.get("companions", 0), max(n_cases - 1, 0))
    pairs = np.where(np.isnan(spread.pairs), companions * total**2 / max(n_cases, 1), spread.pairs)
    shared = np.array(doubt["between"]) * np.maximum(pairs, 0) / total**2 + doubt["common"]
    shift = stdtrit(doubt["groups"], level) * np.sqrt(shared)

    # A shift in the log-odds moves the total as it would that of cases which all had this chance.
    chance = np.clip(1 - total / np.maximum(expected, 1e-9), 1e-9, 1 - 1e-9)
    sides = np.array([[-1], [1]])
    by_shift = expected * (expit(logit(chance) + sides * shift) / chance - 1)
    by_chance = ndtri(level) * np.sqrt(total)
    return np.asarray(np.clip(expected + sides * np.hypot(by_shift, by_chance), 0, n_cases))


def against_records(test: ScoredCases) -> list[dict[str, Any]]:
    """For each grade, the `expected` and `recorded` totals, and whether chance explains the gap."""
    errors, spreads = _errors_and_spreads(test)
    variance = spreads.total + np.maximum(errors.pairs - errors.total**2 / len(test.truth), 0)
    reach = stdtrit(max(test.groups.max(), 1), 0.975) * np.sqrt(variance)
    return [
        {
            "grade": grade,
            "expected": float(test.result.proba[:, k].sum()),
            "recorded": int((test.truth == k).sum()),
            "significant": bool(abs(errors.total[k]) > max(reach[k], 1)),
        }
        for k, grade in enumerate(test.result.scale.tolist())
    ]
