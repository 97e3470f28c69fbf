"""Intervals and tests."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit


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
        """The one-sided upper bound."""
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
        if self.error == 0:
            return float(self.mean == 0)
        return float(2 * stdtr(self.freedom, -abs(self.mean) / self.error))
