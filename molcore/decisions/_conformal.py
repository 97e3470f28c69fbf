"""The cut that a new case's score exceeds no more often than is allowed."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from molcore._statistics import clump_size

MANY_GROUPS = 30


@dataclass(frozen=True)
class ConformalCut:
    """`value` is infinite if there are fewer scores than the `needed` number."""

    value: float
    needed: int


def conformal_cut(scores: np.ndarray, groups: np.ndarray, allowed: float) -> ConformalCut:
    """On average, at most the share `allowed` of new scores lie above the cut.

    For n independent scores it is the ceil((n + 1)(1 - allowed))-th smallest: the new case is
    counted as one more, and as a failure. Cases of a group fail together, so with groups the new
    case counts for as many as move together. Where a few groups hold most of the scores, the cut
    must also hold with each group weighted alike, or the large ones would hide the others.
    """
    clump = clump_size(pd.Series(scores).rank().to_numpy(), groups)
    value = _weighted_cut(scores, np.ones(len(scores)), clump, allowed)
    if has_few_groups(groups):
        sizes = _group_sizes(groups)
        value = max(value, _weighted_cut(scores, 1 / sizes, clump / sizes.mean(), allowed))
    return ConformalCut(value, math.ceil(round(clump / allowed - clump, 9)))


def has_few_groups(groups: np.ndarray) -> bool:
    """Whether cases share groups, and those weigh no more than `MANY_GROUPS` of equal size."""
    sizes = _group_sizes(groups)
    return bool(len(groups) and sizes.mean() >= 2 and len(groups) / sizes.mean() <= MANY_GROUPS)


def _group_sizes(groups: np.ndarray) -> np.ndarray:
    """For each case, the size of its group."""
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return np.asarray(sizes[codes])


def _weighted_cut(scores: np.ndarray, weights: np.ndarray, new: float, allowed: float) -> float:
    """The least score such that those above it, and a failure of weight `new`, are few enough."""
    order = np.argsort(-scores)
    room = allowed * (weights.sum() + new) - new + 1e-9
    above = int(np.searchsorted(np.cumsum(weights[order]), room, side="right"))
    return float(scores[order[above]]) if room >= 0 else math.inf


def shortage(cut: ConformalCut, n: int, allowed: float, what: str) -> str:
    """Says how many cases a promise needs, and how many there are."""
    alike = ", as the cases of a group are alike" if cut.needed > 1 / allowed else ""
    return f"needs at least {cut.needed:,} {what} in training{alike}, and there are {n:,}"
