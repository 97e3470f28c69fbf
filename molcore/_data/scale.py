"""The ordered grades, and the mapping between them and ranks 0..K-1."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from molcore._data.frames import as_pandas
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
