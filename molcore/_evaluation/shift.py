"""Whether two samples of binned values differ by more than chance, where groups are alike."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

FEW = 3.0
"""Bins in which the smaller sample expects about this many values, or fewer, count for less."""


@dataclass(frozen=True)
class Tally:
    """Counts in bins, and how the shares in those bins vary from group to group.

    Attributes
    ----------
    n_groups : the number of equally large groups that the sample is worth.
    between : the covariance of a group's shares, beyond what chance gives; None if not known.
    """

    counts: np.ndarray
    n_groups: float
    between: np.ndarray | None = None

    @classmethod
    def of(cls, bins: np.ndarray, n_bins: int, groups: np.ndarray) -> Tally:
        codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)[1:]
        counts, n = np.bincount(bins, minlength=n_bins), len(bins)
        n_groups = float(n**2 / (sizes**2).sum()) if n else 0.0
        if len(sizes) in (1, n):
            return cls(counts, n_groups)
        table = np.bincount(codes * n_bins + bins, minlength=len(sizes) * n_bins)
        excess = (table.reshape(-1, n_bins) - np.outer(sizes, counts / n)) / n
        variance = excess.T @ excess * n_groups / (n_groups - 1)
        return cls(counts, n_groups, (variance - _multinomial(counts / n) / n) * n_groups)


def stability_index(before: Tally, after: Tally) -> float:
    """The population stability index, a usual measure of the size of a shift."""
    counts = np.array([before.counts, after.counts], dtype=float)
    counts, sizes = counts[:, counts.any(axis=0)], counts.sum(axis=1)
    if not sizes.all() or counts.shape[1] < 2:
        return 0.0
    pooled = counts.sum(axis=0) / sizes.sum()
    p, q = (counts + pooled * counts.shape[1] / 2) / (sizes + counts.shape[1] / 2)[:, None]
    return float(((p - q) * np.log(p / q)).sum())


def p_value(before: Tally, after: Tally, n_ordered: int = 0) -> float:
    """The chance of so large a difference between two samples of one population.

    It is Pearson's test, corrected for groups after Rao and Scott. If the first `n_ordered` bins
    have an order, their mean is tested too, which shows a shift with far fewer groups.
    """
    from scipy.special import fdtrc

    sizes = np.array([before.counts.sum(), after.counts.sum()])
    gap = after.counts / sizes[1] - before.counts / sizes[0]
    pooled = (before.counts + after.counts) / sizes.sum()
    between, freedom = _between_groups(before, after)
    variance = _multinomial(pooled) * (1 / sizes).sum() + between

    def test(contrasts: np.ndarray) -> float:
        covariance = contrasts @ variance @ contrasts.T
        if (expected := np.trace(covariance)) <= 1e-15:
            return 1.0
        terms = expected**2 / (covariance**2).sum()
        estimated = max(np.trace(contrasts @ between @ contrasts.T) / expected, 1e-3)
        ratio = ((contrasts @ gap) ** 2).sum() / expected
        return float(fdtrc(terms, terms * freedom / estimated**2, ratio))

    tests = [test(np.diag((pooled + FEW / sizes.min()) ** -0.5))]
    if n_ordered > 2 and (shares := pooled[:n_ordered]).any():
        places = np.zeros(len(pooled))
        places[:n_ordered] = np.cumsum(shares) - shares / 2 - shares.sum() / 2
        tests.append(test(places[None]))
    return min(tests) * len(tests)


def _between_groups(*tallies: Tally) -> tuple[np.ndarray, float]:
    """The variance that groups add to the difference of shares, and its degrees of freedom."""
    known = [(t.between, t.n_groups - 1) for t in tallies if t.between is not None]
    if not known:
        return np.zeros((len(tallies[0].counts),) * 2), 1.0
    freedom = sum(weight for _, weight in known)
    values, vectors = np.linalg.eigh(sum(b * weight for b, weight in known) / freedom)
    between = (vectors * np.maximum(values, 0)) @ vectors.T
    return between * sum(1 / tally.n_groups for tally in tallies), max(freedom, 1.0)


def _multinomial(shares: np.ndarray) -> np.ndarray:
    return np.diag(shares) - np.outer(shares, shares)
