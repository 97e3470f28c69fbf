"""Ranks alternatives by several criteria at once: definitions 1 to 4 of Wang and Kwong (2014).

A decision matrix has a row per alternative and a column per criterion. Larger values are
preferred, equal values are indifferent, and NaN is incomparable.
"""

from dataclasses import astuple, dataclass

import numpy as np
from numpy.typing import ArrayLike

from molcore._errors import MolError


@dataclass(frozen=True)
class Distances:
    """The distance d from a preference to each other relation. To itself it is 0."""

    indifferent: float = 1.0
    incomparable: float = 4 / 3
    opposite: float = 5 / 3

    def __post_init__(self) -> None:
        if not all(np.isfinite(d) and d >= 0 for d in astuple(self)):
            raise MolError("Distances between relations must be finite and not negative.")


def relation(first: float, second: float) -> str:
    """How two values of one criterion relate: ">", "<", "~" (indifferent) or "?"."""
    if np.isnan(first) or np.isnan(second):
        return "?"
    if first == second:
        return "~"
    return ">" if first > second else "<"


def preference_preorder(values: ArrayLike) -> list[list[int]]:
    """The alternatives in classes of indifference, best first, without the incomparable ones.

    >>> preference_preorder([2, 3, float("nan"), 2])
    [[1], [0, 3]]
    """
    values = np.asarray(values, dtype=float)
    n_comparable = np.count_nonzero(~np.isnan(values))
    order = np.argsort(-values, kind="stable")[:n_comparable]  # NaN sorts last
    cuts = np.flatnonzero(values[order][1:] != values[order][:-1]) + 1
    return [tied.tolist() for tied in np.split(order, cuts) if len(tied)]


def dominance_indices(
    matrix: ArrayLike, weights: ArrayLike | None = None, distances: Distances | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each alternative's dominated and dominating index. Lower and higher are better.

    Parameters
    ----------
    matrix : array-like of shape (n_alternatives, n_criteria)
    weights : array-like of shape (n_criteria,), default 1 / n_criteria each
    distances : Distances, optional

    Examples
    --------
    >>> dominated, dominating = dominance_indices([[3, 1], [2, 2], [2, 3], [1, float("nan")]])
    >>> int((dominated - dominating).argmin())
    2
    """
    matrix = np.asarray(matrix, dtype=float)
    d = distances or Distances()
    if matrix.ndim != 2 or not matrix.shape[1]:
        raise MolError(
            "The decision matrix needs a row per alternative and a column per criterion."
        )
    n, m = matrix.shape
    weights = np.full(m, 1 / m) if weights is None else np.asarray(weights, dtype=float)
    if weights.shape != (m,) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise MolError(f"weights must be {m} finite numbers, none of them negative.")
    dominated = np.zeros(n)
    dominating = np.zeros(n)
    for weight, column in zip(weights, matrix.T, strict=True):
        worse, tied, better = _standing(column)
        incomparable = n - 1 - worse - tied - better
        neither = d.indifferent * tied + d.incomparable * incomparable
        dominated += weight * (neither + d.opposite * better)
        dominating += weight * (neither + d.opposite * worse)
    return dominated, dominating


def _standing(column: np.ndarray) -> np.ndarray:
    """For each value, how many others are worse, tied and better; all 0 for NaN."""
    comparable = ~np.isnan(column)
    _, level, size = np.unique(column[comparable], return_inverse=True, return_counts=True)
    up_to = np.cumsum(size)
    counts = np.zeros((3, len(column)), dtype=np.int64)
    counts[:, comparable] = np.stack([up_to - size, size - 1, len(level) - up_to])[:, level]
    return counts
