"""Intervals and bounds on means, where the cases of one group may be alike."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

DRAWS = 5_000
MOST_DRAWN = 4_000_000
DOUBT = 3
"""It takes this many groups to half believe that their cases do not all go wrong together."""


@dataclass(frozen=True)
class Estimate:
    """A mean, its standard error, and the degrees of freedom of that error."""

    mean: float
    error: float
    freedom: int

    @classmethod
    def of_cases(cls, values: np.ndarray, groups: np.ndarray) -> "Estimate":
        """Cases of one group are not independent, so the error comes from the groups' totals."""
        mean, codes = float(values.mean()), np.unique(groups, return_inverse=True)[1]
        totals = np.bincount(codes, values - mean)
        n = len(totals)
        variance = (totals**2).sum() * n / (n - 1) if n > 1 else np.inf
        return cls(mean, float(np.sqrt(variance)) / len(values), max(n - 1, 1))

    @classmethod
    def of_repeats(cls, values: np.ndarray, overlap: float = 0.0) -> "Estimate":
        """`overlap` is test size over training size, where the repeats resample one data set.

        That is the correction of Nadeau and Bengio (2003); 0 gives the plain t-test.
        """
        n = len(values)
        variance = np.var(values, ddof=1) * (1 / n + overlap) if n > 1 else np.inf
        return cls(float(np.mean(values)), float(np.sqrt(variance)), max(n - 1, 1))

    def upper(self, confidence: float) -> float:
        """The one-sided upper bound, by Student's t."""
        from scipy.special import stdtrit  # reading a spec imports this module, and needs no SciPy

        quantile = float(stdtrit(self.freedom, confidence))
        return self.mean + (quantile * self.error if quantile else 0.0)

    @property
    def interval(self) -> tuple[float, float]:
        """Two-sided, at 95%."""
        return self.upper(0.025), self.upper(0.975)

    @property
    def loss_interval(self) -> tuple[float, float]:
        """The interval of a mean that cannot be negative."""
        return max(self.interval[0], 0.0), self.interval[1]

    @property
    def p_value(self) -> float:
        """Two-sided, against a mean of zero."""
        from scipy.special import stdtr

        if self.error == 0:
            return float(self.mean == 0)
        return float(2 * stdtr(self.freedom, -abs(self.mean) / self.error))


def clump_size(values: np.ndarray, groups: np.ndarray) -> float:
    """How many cases count as one: from 1 if groups do not matter, to the size of a case's group.

    This is Kish's design effect, with the correlation within groups from an analysis of variance.
    Where the values cannot show that correlation, it is taken to be complete.
    """
    codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)[1:]
    n, n_groups = len(values), len(sizes)
    if n_groups == n:
        return 1.0
    typical = float((sizes**2).sum() / n)
    if n_groups == 1 or np.ptp(values) == 0:
        return typical
    means = np.bincount(codes, values) / sizes
    between = (sizes * (means - values.mean()) ** 2).sum() / (n_groups - 1)
    within = ((values - means[codes]) ** 2).sum() / (n - n_groups)
    correlation = (between - within) / (between + ((n - typical) / (n_groups - 1) - 1) * within)
    return 1 + (typical - 1) * float(np.clip(correlation, 0, 1))


def upper_bound(values: np.ndarray, groups: np.ndarray, most: float, confidence: float) -> float:
    """An upper bound on the mean of values that never exceed `most`, even if nearly all are 0.

    A t-test trusts the spread that it has seen, and a small sample often shows none. Gaffke's
    bound adds one more case, which is as bad as can be, and takes a quantile of the mean under
    random weights. For values of 0 and 1 it is the exact bound of Clopper and Pearson.

    Groups are weighted as wholes, and the added case counts for as many as move together. The
    fewer groups show anything, the nearer that is to a whole group.
    """
    values = values.astype(float)
    codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)[1:]
    telling, typical = len(np.unique(codes[values != 0])), (sizes**2).sum() / len(values)
    clump = (telling * clump_size(values, codes) + DOUBT * typical) / (telling + DOUBT)
    pairs = np.column_stack([np.bincount(codes, values), sizes])
    kinds, counts = np.unique(np.vstack([pairs, [most * clump, clump]]), axis=0, return_counts=True)
    if (draws := min(DRAWS, MOST_DRAWN // len(kinds))) < DRAWS // 2:  # the mean is then normal
        return Estimate.of_cases(np.append(values, most), np.append(codes, -1)).upper(confidence)
    totals, cases = (np.random.default_rng(0).gamma(counts, size=(draws, len(kinds))) @ kinds).T
    bound = float(np.quantile(totals / cases, confidence))
    # With a handful of groups, random weights understate the doubt that Student's t allows for.
    return min(max(bound, Estimate.of_cases(values, codes).upper(confidence)), most)


def share_interval(hits: np.ndarray, groups: np.ndarray, confidence: float) -> tuple[float, float]:
    """One-sided lower and upper bounds on the share of true values, each at `confidence`.

    They are Clopper and Pearson's, for the number of independent cases that these are worth.
    """
    from scipy.special import betaincinv

    clump = clump_size(hits.astype(float), groups)
    yes, no = hits.sum() / clump, (~hits).sum() / clump
    low = float(betaincinv(yes, no + 1, 1 - confidence)) if yes else 0.0
    return low, float(betaincinv(yes + 1, no, confidence)) if no else 1.0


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


def spread_over(rows: Any, most: int) -> Any:
    """At most `most` of the rows, evenly spaced."""
    n = rows.shape[0]
    return rows if n <= most else rows[np.arange(most) * n // most]
