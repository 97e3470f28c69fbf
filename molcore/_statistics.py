"""Samples, and intervals, bounds and conformal cuts where the cases of a group may be alike.

Reading a spec imports this module, so SciPy and scikit-learn are imported only where they are used.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

Seed = int | np.random.RandomState | None
"""What `random_state` takes."""

DRAWS = 5_000
MOST_DRAWN = 4_000_000
"""Of random weights in all, for `upper_bound`."""
HALF_BELIEF = 3
"""It takes this many groups to half believe that their cases do not all go wrong together."""
MANY_GROUPS = 30


def seeded_generator(random_state: Seed) -> np.random.Generator:
    """A generator for one fit, from a `random_state` as scikit-learn takes it."""
    from sklearn.utils import check_random_state

    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))


def spread_over(rows: Any, most: int) -> Any:
    """At most `most` rows of an array or a sparse matrix, evenly spaced. It needs no seed."""
    n_rows = rows.shape[0]
    return rows if n_rows <= most else rows[np.arange(most) * n_rows // most]


@dataclass(frozen=True)
class Estimate:
    """A mean, its standard error, and the degrees of freedom of that error."""

    mean: float
    error: float
    freedom: int

    @classmethod
    def of_cases(cls, values: np.ndarray, groups: np.ndarray) -> Estimate:
        """The mean of the cases. Those of a group are alike, so groups' totals give its error."""
        mean = float(values.mean())
        codes, _ = _codes_and_sizes(groups)
        totals = np.bincount(codes, values - mean)
        n = len(totals)
        variance = (totals**2).sum() * n / (n - 1) if n > 1 else np.inf
        return cls(mean, float(np.sqrt(variance)) / len(values), max(n - 1, 1))

    @classmethod
    def of_repeats(cls, values: np.ndarray, overlap: float = 0.0) -> Estimate:
        """The mean of repeated experiments.

        `overlap` is test size over training size, where the repeats resample one data set. That
        is the correction of Nadeau and Bengio (2003); 0 gives the plain t-test.
        """
        n = len(values)
        variance = np.var(values, ddof=1) * (1 / n + overlap) if n > 1 else np.inf
        return cls(float(np.mean(values)), float(np.sqrt(variance)), max(n - 1, 1))

    def upper(self, confidence: float) -> float:
        """The one-sided upper bound, by Student's t."""
        from scipy.special import stdtrit

        quantile = float(stdtrit(self.freedom, confidence))
        return self.mean + (quantile * self.error if quantile else 0.0)

    @property
    def interval(self) -> tuple[float, float]:
        """Two-sided, at 95%."""
        return self.upper(0.025), self.upper(0.975)

    @property
    def loss_interval(self) -> tuple[float, float]:
        """The interval of a mean that cannot be negative."""
        low, high = self.interval
        return max(low, 0.0), high

    @property
    def p_value(self) -> float:
        """Two-sided, against a mean of zero."""
        from scipy.special import stdtr

        if self.error == 0:
            return float(self.mean == 0)
        return float(2 * stdtr(self.freedom, -abs(self.mean) / self.error))


def gain_of_any_mix(counts: np.ndarray, shares: np.ndarray, total: int | None = None) -> float:
    """How much likelier counts are under their own shares than under these, as a logarithm.

    What chance alone would gain is taken off. `total` also has any counts that are not given.
    """
    seen = counts > 0
    ratios = counts[seen] / (total or counts.sum()) / shares[seen]
    return max(float(counts[seen] @ np.log(ratios)) - max(len(ratios) - 1, 0) / 2, 0.0)


def clump_size(values: np.ndarray, groups: np.ndarray) -> float:
    """How many cases count as one: from 1 if groups do not matter, to the size of a case's group.

    This is Kish's design effect, with the correlation within groups from an analysis of variance.
    Where the values cannot show that correlation, it is taken to be complete.
    """
    codes, sizes = _codes_and_sizes(groups)
    n_cases, n_groups = len(values), len(sizes)
    if n_groups == n_cases:
        return 1.0
    typical_size = float((sizes**2).sum() / n_cases)
    if n_groups == 1 or np.ptp(values) == 0:
        return typical_size
    means = np.bincount(codes, values) / sizes
    between = (sizes * (means - values.mean()) ** 2).sum() / (n_groups - 1)
    within = ((values - means[codes]) ** 2).sum() / (n_cases - n_groups)
    effective_size = (n_cases - typical_size) / (n_groups - 1)
    correlation = (between - within) / (between + (effective_size - 1) * within)
    return 1 + (typical_size - 1) * float(np.clip(correlation, 0, 1))


def upper_bound(values: np.ndarray, groups: np.ndarray, most: float, confidence: float) -> float:
    """An upper bound on the mean of values that never exceed `most`, even if nearly all are 0.

    A t-test trusts the spread that it has seen, and a small sample often shows none. Gaffke's
    bound adds one more case, which is as bad as can be, and takes a quantile of the mean under
    random weights. For values of 0 and 1 it is the exact bound of Clopper and Pearson.

    Groups are weighted as wholes, and the added case counts for as many as move together. The
    fewer groups show anything, the nearer that is to a whole group.
    """
    values = values.astype(float)
    codes, sizes = _codes_and_sizes(groups)
    n_showing = len(np.unique(codes[values != 0]))
    typical_size = (sizes**2).sum() / len(values)
    clump = (n_showing * clump_size(values, codes) + HALF_BELIEF * typical_size) / (
        n_showing + HALF_BELIEF
    )

    # A row for each group and for the added case, with its total and its size. Equal rows merge.
    rows = np.vstack([np.column_stack([np.bincount(codes, values), sizes]), [most * clump, clump]])
    rows, counts = np.unique(rows, axis=0, return_counts=True)
    n_draws = min(DRAWS, MOST_DRAWN // len(rows))
    if n_draws < DRAWS // 2:  # with so many groups the mean is normal
        return Estimate.of_cases(np.append(values, most), np.append(codes, -1)).upper(confidence)

    weights = np.random.default_rng(0).gamma(counts, size=(n_draws, len(rows)))
    totals, n_cases = (weights @ rows).T
    by_weights = float(np.quantile(totals / n_cases, confidence))
    # With a handful of groups, random weights understate the doubt that Student's t allows for.
    by_student = Estimate.of_cases(values, codes).upper(confidence)
    return min(max(by_weights, by_student), most)


def share_interval(hits: np.ndarray, groups: np.ndarray, confidence: float) -> tuple[float, float]:
    """One-sided lower and upper bounds on the share of true values, each at `confidence`.

    They are Clopper and Pearson's, for the number of independent cases that these are worth.
    """
    from scipy.special import betaincinv

    clump = clump_size(hits.astype(float), groups)
    n_true = hits.sum() / clump
    n_false = (~hits).sum() / clump
    low = float(betaincinv(n_true, n_false + 1, 1 - confidence)) if n_true else 0.0
    high = float(betaincinv(n_true + 1, n_false, confidence)) if n_false else 1.0
    return low, high


@dataclass(frozen=True)
class ConformalCut:
    """A cut that new scores exceed no more often than the share `allowed`.

    `value` is infinite if the `n_scores` that it was set on are fewer than the `needed` number.
    """

    value: float
    allowed: float
    n_scores: int
    needed: int

    @property
    def exists(self) -> bool:
        return self.value < math.inf

    def shortage(self, what: str) -> str:
        """Says how many cases it needs, and how many there are. `what` names them."""
        alike = ", as the cases of a group are alike" if self.needed > 1 / self.allowed else ""
        return (
            f"needs at least {self.needed:,} {what} in training{alike}, "
            f"and there are {self.n_scores:,}"
        )


def conformal_cut(scores: np.ndarray, groups: np.ndarray, allowed: float) -> ConformalCut:
    """The cut above which, on average, at most the share `allowed` of new scores lie.

    For n independent scores it is the ceil((n + 1)(1 - allowed))-th smallest: the new case is
    counted as one more, and as a failure. Cases of a group fail together, so with groups the new
    case counts for as many as move together. Where a few groups hold most of the scores, the cut
    must also hold with each group weighted alike, or the large ones would hide the others.
    """
    clump = clump_size(pd.Series(scores).rank().to_numpy(), groups)
    value = _weighted_cut(scores, np.ones(len(scores)), new=clump, allowed=allowed)
    if has_few_groups(groups):
        sizes = _group_size_by_case(groups)
        by_groups = _weighted_cut(scores, 1 / sizes, new=clump / sizes.mean(), allowed=allowed)
        value = max(value, by_groups)
    needed = math.ceil(round(clump / allowed - clump, 9))
    return ConformalCut(value, allowed, len(scores), needed)


def has_few_groups(groups: np.ndarray) -> bool:
    """Whether cases share groups, and those weigh no more than `MANY_GROUPS` of equal size."""
    if not len(groups):
        return False
    typical_size = _group_size_by_case(groups).mean()
    return bool(typical_size >= 2 and len(groups) / typical_size <= MANY_GROUPS)


def _weighted_cut(scores: np.ndarray, weights: np.ndarray, *, new: float, allowed: float) -> float:
    """The least score such that those above it, and a failure of weight `new`, are few enough."""
    room = allowed * (weights.sum() + new) - new + 1e-9
    if room < 0:
        return math.inf
    highest_first = np.argsort(-scores)
    n_above = int(np.searchsorted(np.cumsum(weights[highest_first]), room, side="right"))
    return float(scores[highest_first[n_above]])


def _codes_and_sizes(groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each case's group as a number from 0, and the size of each of those groups."""
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return codes, sizes


def _group_size_by_case(groups: np.ndarray) -> np.ndarray:
    """For each case, the size of its group."""
    codes, sizes = _codes_and_sizes(groups)
    return np.asarray(sizes[codes])
