"""The ordered grades, and the mapping between them and ranks 0..K-1."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from molcore._data.inputs import as_pandas
from molcore._errors import MolError, listed
from molcore.limits import MAX_GRADES, check_limit

UNKNOWN = -1


def as_series(values: Any) -> pd.Series:
    """Grades as a Series; a list keeps its mixed types, which numpy would turn into text."""
    if np.ndim(values := as_pandas(values)) != 1:
        raise MolError(f"Grades must be one-dimensional, not of shape {np.shape(values)}.")
    if isinstance(values, pd.Series | pd.Categorical | pd.Index | list | tuple):
        return pd.Series(values)
    return pd.Series(np.asarray(values))


def resolve_scale(scale: Sequence[Any] | np.ndarray | None, *grades: Any) -> np.ndarray:
    """The declared scale or, if there is none, the one that `grades` imply."""
    if isinstance(scale, set | frozenset | str):
        raise MolError(f"The scale must be a list from least to most severe, not {scale!r}.")
    values = _implied([as_series(g) for g in grades]) if scale is None else list(scale)
    index = pd.Index(values, tupleize_cols=False)
    if index.hasnans:
        raise MolError("The scale holds a missing value. List only the grades.")
    if not index.is_unique:
        raise MolError(f"The scale repeats {listed(index[index.duplicated()].tolist())}.")
    check_limit(len(index), MAX_GRADES, "grades", "Is this a measurement? Cut it into bands.")
    return index.to_numpy()


def _implied(columns: list[pd.Series]) -> list[Any]:
    for column in columns:
        if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
            return list(column.cat.categories)
    seen = list(dict.fromkeys(v for column in columns for v in column.dropna().unique().tolist()))
    if not all(isinstance(v, int | float | np.number | np.bool_) for v in seen):
        raise MolError(
            f"The grades {listed(seen)} have no order of their own. Pass scale=[...] from least "
            "to most severe, or use an ordered categorical."
        )
    return sorted(seen)


def to_ranks(grades: Any, scale: np.ndarray, what: str = "grades") -> np.ndarray:
    """Ranks of `grades` on the scale, with UNKNOWN where a grade is missing."""
    codes, seen = pd.factorize(as_series(grades))
    rank_of = {grade: rank for rank, grade in enumerate(scale.tolist())}
    strangers = [grade for grade in seen.tolist() if grade not in rank_of]
    if strangers:
        raise MolError(
            f"The {what} {listed(strangers)} are not on the scale {scale.tolist()}. "
            "Add them to the scale, or mark them as missing."
        )
    return np.array([*(rank_of[g] for g in seen.tolist()), UNKNOWN], dtype=np.int64)[codes]


def to_grades(ranks: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Grades of `ranks`. UNKNOWN becomes NaN on a numeric scale, and None on any other."""
    grades = scale[ranks]
    unknown = ranks == UNKNOWN
    if unknown.any():
        numeric = scale.dtype.kind in "iuf"
        grades = grades.astype(float if numeric else object)
        grades[unknown] = np.nan if numeric else None
    return grades


def grade_probabilities(above: np.ndarray) -> np.ndarray:
    """P(grade = k), shape (n, K), from P(grade > k), shape (n, K-1), already non-increasing."""
    # Rounding can leave a difference just below zero.
    proba = np.ones((len(above), above.shape[1] + 1))
    proba[:, 1:] = above
    proba[:, :-1] -= above
    return np.maximum(proba, 0.0, out=proba)


def in_order(scores: np.ndarray) -> np.ndarray:
    """Per-threshold scores made non-increasing. Sorting keeps how many pass any level."""
    return -np.sort(-scores, axis=1)


def grade_by(proba: np.ndarray, costs: np.ndarray, cuts: np.ndarray | None = None) -> np.ndarray:
    """The ranks of least expected cost or, with `cuts`, the number of them that each case passes.

    `costs` has a row for each true grade. A case passes cut k if P(grade > k) is above it.
    """
    if cuts is None:
        return (proba @ costs).argmin(axis=1)
    return (chances_above(proba) > cuts).sum(axis=1)


def is_monotone(costs: np.ndarray) -> bool:
    """Whether a step up the scale always pays better, the more severe the truth is.

    Then the grade of least expected cost can only rise with the distribution. It is so for MAE,
    MSE and any cost that is convex in the distance, and not for AMAE.
    """
    return bool((np.diff(np.diff(costs, axis=1), axis=0) <= 1e-9 * np.abs(costs).max()).all())


def monotone_cuts(costs: np.ndarray, proba: np.ndarray) -> np.ndarray | None:
    """The cuts of least expected cost over cases like these; None if the costs need no cuts.

    The cost of a grade is that of the lowest plus that of each step up. Each step is settled alone,
    by the cut that saves most when the cases above it take that step.
    """
    if is_monotone(costs):
        return None
    proba = proba[~np.isnan(proba).any(axis=1)]
    cuts = []
    for above, step in zip(chances_above(proba).T, (proba @ np.diff(costs, axis=1)).T, strict=True):
        levels, level = np.unique(-above, return_inverse=True)  # the riskiest first
        edges = np.concatenate([[1.0], -levels, [0.0]])
        n_passing = int(np.cumsum([0.0, *np.bincount(level, step, len(levels))]).argmin())
        cuts.append((edges[n_passing] + edges[n_passing + 1]) / 2)
    return np.array(cuts)


def chances_above(proba: np.ndarray) -> np.ndarray:
    """P(grade > k), shape (n, K-1)."""
    return np.cumsum(proba[:, :0:-1], axis=1)[:, ::-1]


def expected_ranks(proba: np.ndarray) -> np.ndarray:
    return proba @ np.arange(proba.shape[1])
