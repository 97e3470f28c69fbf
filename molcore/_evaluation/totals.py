"""How many cases of each grade to expect, and how far off that may be.

A total errs by the cases' own chance, by groups that fare better or worse as wholes, and by an
error of calibration that all cases share. docs/evaluation.md gives the formula.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from molcore._assessment import Assessment
from molcore._data.splits import group_codes
from molcore._evaluation.scores import ScoredCases

COVERAGE = 0.9
MOST_BETWEEN = 9.0
"""One freak group must not make every interval useless."""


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

    For each grade, these are variances of an error in the log-odds: `between` of one that a group
    shares, and `common` of one that all cases share.
    """
    errors, spreads = zip(*map(_errors_and_spreads, (train, test)), strict=True)
    pairs = sum(spread.pairs for spread in spreads)
    between = np.maximum(sum(error.pairs for error in errors), 0) / np.maximum(pairs, 1e-9)
    between = np.maximum(between, between.mean())  # a few groups may agree on one grade by chance
    between = np.minimum(between, MOST_BETWEEN)
    learned, noise = ((s.total + between * s.pairs) / np.maximum(s.total, 1) ** 2 for s in spreads)
    # Where a grade is rare, its total grows exponentially in the log-odds.
    bias = np.log1p(np.abs(errors[1].total) / np.maximum(spreads[1].total, 1))
    return {
        "between": between.tolist(),
        "common": (learned + np.maximum(bias**2 - noise, bias**2 / 2)).tolist(),
        "groups": int(train.groups.max() + test.groups.max() + 2),
    }


def _errors_and_spreads(each: ScoredCases) -> tuple[_Sums, _Sums]:
    proba = each.result.proba
    happened = each.truth[:, None] == np.arange(proba.shape[1])
    return _Sums.of(happened - proba, each.groups), _Sums.of(proba * (1 - proba), each.groups)


def expected_totals(result: Assessment, doubt: Mapping[str, Any]) -> dict[str, dict[str, float]]:
    """For each grade, the `expected` number of cases, and `low` and `high` of a 90% interval.

    Cases with no probabilities are left out. With an empty `doubt`, only chance counts.
    """
    return totals_of([total_sums(result)], result.scale.tolist(), doubt)


def total_sums(result: Assessment) -> np.ndarray:
    """What `totals_of` needs of one partition. It has a column for each grade."""
    known = ~np.isnan(result.proba).any(axis=1)
    proba = result.proba[known]
    groups = group_codes(result.subject.groups, len(known))[known]
    return np.array([proba.sum(axis=0), *_Sums.of(proba * (1 - proba), groups)])


def totals_of(
    partitions: Sequence[np.ndarray], scale: list[Any], doubt: Mapping[str, Any]
) -> dict[str, dict[str, float]]:
    """As `expected_totals`, from each partition's `total_sums`."""
    expected, total, squares, pairs = np.sum(partitions, axis=0)
    # Cases are dealt to n partitions at random, so one in n pairs of a group meets in one.
    spread = _Sums(total, squares, pairs * len(partitions))
    n_cases = round(expected.sum())
    between, common = (np.array(doubt.get(key, 0.0)) for key in ("between", "common"))
    variance = spread.total + between * np.maximum(spread.pairs, 0) + common * spread.total**2
    reach = stdtrit(max(doubt.get("groups", 1e9) - 1, 1), (1 + COVERAGE) / 2) * np.sqrt(variance)
    low, high = np.clip([expected - reach, expected + reach], 0, n_cases).round(1).tolist()
    return {
        str(grade): {"expected": round(float(expected[k]), 3), "low": low[k], "high": high[k]}
        for k, grade in enumerate(scale)
    }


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
