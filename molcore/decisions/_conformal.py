"""The cut that a new case's score exceeds no more often than is allowed."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from molcore._evaluation.statistics import clump_size


@dataclass(frozen=True)
class Cut:
    """`value` is infinite if there are fewer scores than the `needed` number."""

    value: float
    needed: int


def conformal_cut(scores: np.ndarray, groups: np.ndarray, allowed: float) -> Cut:
    """On average, at most the share `allowed` of new scores lie above the cut.

    For n independent scores it is the ceil((n + 1)(1 - allowed))-th smallest: the new case is
    counted as one more, and as a failure. Cases of a group fail together, so with groups the new
    case counts for as many as move together.
    """
    clump = clump_size(pd.Series(scores).rank().to_numpy(), groups)
    needed = math.ceil(round(clump / allowed - clump, 9))
    above = math.floor(round(allowed * (len(scores) + clump) - clump, 9))
    return Cut(float(np.sort(scores)[-1 - above]) if above >= 0 else math.inf, needed)


def shortage(cut: Cut, n: int, allowed: float, what: str) -> str:
    """Says how many cases a promise needs, and how many there are."""
    alike = ", as the cases of a group are alike" if cut.needed > 1 / allowed else ""
    return f"needs at least {cut.needed:,} {what} in training{alike}, and there are {n:,}"
