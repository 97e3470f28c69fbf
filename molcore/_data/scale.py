"""The ordered grades: from grades to ranks 0..K-1 and back, and from probabilities to a rank."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from molcore._data.inputs import as_pandas
from molcore.errors import MolError, listed
from molcore.limits import MAX_GRADES, check_limit

UNKNOWN = -1
"""The rank of a grade that is not known."""
Scale = Sequence[Any] | np.ndarray
"""The grades, least severe first."""


def as_series(grades: ArrayLike) -> pd.Series:
    """Convert grades to a Series. A list keeps its mixed types, which NumPy would make text."""
    values = as_pandas(grades)
    if np.ndim(values) != 1:
        raise MolError(f"Grades must be one-dimensional, not of shape {np.shape(values)}.")
    if isinstance(values, pd.Series | pd.Categorical | pd.Index | list | tuple):
        return pd.Series(values)
    return pd.Series(np.asarray(values))


def resolve_scale(scale: Scale | None, *grades: ArrayLike) -> np.ndarray:
    """Check the declared scale or, if there is none, find the one that `grades` imply."""
    if isinstance(scale, set | frozenset | str):
        raise MolError(f"The scale must be a list from least to most severe, not {scale!r}.")
    if scale is None:
        scale = _implied_scale([as_series(column) for column in grades])
    index = pd.Index(list(scale), tupleize_cols=False)
    if index.hasnans:
        raise MolError("The scale holds a missing value. List only the grades.")
    if not index.is_unique:
        raise MolError(f"The scale repeats {listed(index[index.duplicated()].tolist())}.")
    check_limit(len(index), MAX_GRADES, "grades", "Is this a measurement? Cut it into bands.")
    return index.to_numpy()


def _implied_scale(columns: list[pd.Series]) -> list[Hashable]:
    for column in columns:
        if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
            return list(column.cat.categories)
    seen = dict.fromkeys(grade for column in columns for grade in column.dropna().unique().tolist())
    if not all(isinstance(grade, int | float | np.number | np.bool_) for grade in seen):
        raise MolError(
            f"The grades {listed(list(seen))} have no order of their own. Pass scale=[...] from "
            "least to most severe, or use an ordered categorical."
        )
    return sorted(seen)


def to_ranks(grades: ArrayLike, scale: np.ndarray, what: str = "grades") -> np.ndarray:
    """Find the ranks of `grades` on the scale, with UNKNOWN where a grade is missing."""
    codes, distinct = pd.factorize(as_series(grades))
    seen = distinct.tolist()
    rank_of = {grade: rank for rank, grade in enumerate(scale.tolist())}
    strangers = [grade for grade in seen if grade not in rank_of]
    if strangers:
        raise MolError(
            f"The {what} {listed(strangers)} are not on the scale {scale.tolist()}. "
            "Add them to the scale, or mark them as missing."
        )
    ranks = [rank_of[grade] for grade in seen]
    return np.array([*ranks, UNKNOWN], dtype=np.int64)[codes]  # a missing grade has the code -1


def to_grades(ranks: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Find the grades of `ranks`. UNKNOWN becomes NaN on a numeric scale, and None on any other."""
    grades = scale[ranks]
    unknown = ranks == UNKNOWN
    if unknown.any():
        is_numeric = scale.dtype.kind in "iuf"
        grades = grades.astype(float if is_numeric else object)
        grades[unknown] = np.nan if is_numeric else None
    return grades


def grade_probabilities(above: np.ndarray) -> np.ndarray:
    """P(grade = k), shape (n, K), from P(grade > k), shape (n, K-1), already non-increasing."""
    proba = np.ones((len(above), above.shape[1] + 1))
    proba[:, 1:] = above
    proba[:, :-1] -= above
    return np.maximum(proba, 0.0, out=proba)  # rounding can leave a difference just below zero


def chances_above(proba: np.ndarray) -> np.ndarray:
    """P(grade > k), shape (n, K-1), from P(grade = k), shape (n, K)."""
    return np.cumsum(proba[:, :0:-1], axis=1)[:, ::-1]


def expected_ranks(proba: np.ndarray) -> np.ndarray:
    """The mean rank under each row of probabilities."""
    return proba @ np.arange(proba.shape[1])


def ranked_probability_scores(proba: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For each case, the squared error of P(grade > k), summed over the thresholds k."""
    happened = truth[:, None] > np.arange(proba.shape[1] - 1)
    return ((chances_above(proba) - happened) ** 2).sum(axis=1)


def in_order(scores: np.ndarray) -> np.ndarray:
    """Sort each row's scores of the thresholds, highest first. As many pass any level as before."""
    return -np.sort(-scores, axis=1)


def grade_by(proba: np.ndarray, costs: np.ndarray, cuts: np.ndarray | None = None) -> np.ndarray:
    """Choose the ranks of least expected cost or, with `cuts`, count those that each case passes.

    `costs` has a row for each true grade. A case passes cut k if P(grade > k) is above it.
    """
    if cuts is None:
        return (proba @ costs).argmin(axis=1)
    return (chances_above(proba) > cuts).sum(axis=1)


def is_monotone(costs: np.ndarray) -> bool:
    """Whether a step up the scale always pays better, the more severe the truth is.

    Then a more severe distribution never gets a lower grade of least expected cost. It is so for
    MAE, MSE and any cost that is convex in the distance, and not for AMAE.
    """
    cost_of_steps = np.diff(costs, axis=1)
    tolerance = 1e-9 * np.abs(costs).max()
    return bool((np.diff(cost_of_steps, axis=0) <= tolerance).all())


def monotone_cuts(costs: np.ndarray, proba: np.ndarray) -> np.ndarray | None:
    """Find the cuts of least expected cost over cases like these; None if the costs need no cuts.

    The cost of a grade is that of the lowest plus that of each step up. Each step is settled alone,
    by the cut that saves most when the cases above it take that step.
    """
    if is_monotone(costs):
        return None
    proba = proba[~np.isnan(proba).any(axis=1)]
    cost_of_steps = proba @ np.diff(costs, axis=1)
    cuts = []
    for above, cost_of_step in zip(chances_above(proba).T, cost_of_steps.T, strict=True):
        levels, level_of_case = np.unique(-above, return_inverse=True)  # the riskiest first
        cost_by_level = np.bincount(level_of_case, weights=cost_of_step, minlength=len(levels))
        n_passing = int(np.cumsum([0.0, *cost_by_level]).argmin())
        edges = np.concatenate([[1.0], -levels, [0.0]])
        cuts.append((edges[n_passing] + edges[n_passing + 1]) / 2)
    return np.array(cuts)
