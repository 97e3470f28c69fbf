"""Intervals and bounds on means, where the cases of one group may be alike."""

from dataclasses import dataclass

import numpy as np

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
