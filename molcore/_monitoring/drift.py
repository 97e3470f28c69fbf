"""Whether new cases look like those that a model was trained on.

A profile is plain JSON values, and is stored with the model: for each thing that is watched, its
bins and a tally of them. docs/retraining.md says what is watched and how it is tested.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from molcore._assessment import Assessment
from molcore._data.cases import Cases
from molcore._data.scale import expected_ranks
from molcore._data.splits import group_codes
from molcore._monitoring import UNFAMILIAR, Fitted, measures

NOTABLE = 0.1
"""A population stability index above this is commonly read as a real shift."""
FALSE_ALARMS = 0.01
"""The chance of any alarm where nothing has changed, shared among all that is watched."""
MOST_LEVELS = 20
FEW = 3.0
"""Bins in which the smaller sample expects about this many values, or fewer, count for less."""


class _Watched(TypedDict):
    """One entry of a profile. The last three keys are a `Tally`, with 0 `groups` if not known."""

    key: list[str]
    bins: list[float] | list[str]
    counts: list[int]
    groups: float
    between: list[list[float]] | None


def profile(
    model: Fitted, cases: Cases, truth: np.ndarray, unseen: Assessment | None
) -> dict[str, Any]:
    """What `drift` needs to know of a model's graded cases, whose ranks are `truth`.

    A model is surer of its own training cases, and finds their text more familiar. So those two
    things are taken from `unseen`, its assessment of cases that it did not train on.
    """
    samples = [_grades(cases, truth)]
    samples += [sample for sample in _inputs(model, cases) if not sample.learned]
    if unseen is not None:
        samples.append(_predictions(unseen))
        samples += [sample for sample in _inputs(model, unseen.subject) if sample.learned]
    watched = [sample.as_watched() for sample in samples]
    return {"watched": watched, "grouped": cases.groups is not None}


def drift(
    before: dict[str, Any],
    model: Fitted,
    result: Assessment,
    truth: np.ndarray | None = None,
    *,
    new: bool = True,
) -> list[dict[str, Any]]:
    """The shifts that are both large and unlikely to be chance, as {what, psi}, largest first.

    `before` is the model's profile, and `result` its assessment of the new cases. Their ranks, in
    `truth`, are needed only for a shift in the grades. `new` is False if the model may have trained
    on them; its predictions, and how familiar their text is, then say nothing.
    """
    cases = result.subject
    watched = {tuple(entry["key"]): entry for entry in before["watched"]}
    samples = [*_inputs(model, cases), _predictions(result)]
    if truth is not None:
        samples.append(_grades(cases, truth))
    samples = [sample for sample in samples if sample.key in watched]
    if not new:
        samples = [sample for sample in samples if not sample.learned]
    lacks_groups = before["grouped"] and cases.groups is None
    shifts: dict[str, float] = {}
    for sample in samples:
        psi = _shift(watched[sample.key], sample, FALSE_ALARMS / len(samples), lacks_groups)
        if psi is not None:
            shifts[sample.what] = max(psi, shifts.get(sample.what, 0.0))
    largest_first = sorted(shifts, key=lambda what: -shifts[what])
    return [{"what": what, "psi": shifts[what]} for what in largest_first]


def _shift(entry: _Watched, sample: _Sample, level: float, lacks_groups: bool) -> float | None:
    """The sample's stability index, if that is notable and significant at this level."""
    between = None if entry["between"] is None else np.array(entry["between"])
    then = Tally(np.array(entry["counts"]), entry["groups"], between)
    now = sample.tally(entry["bins"])
    psi = stability_index(then, now)
    if psi <= NOTABLE:
        return None
    # Where one side's groups are not known, they are taken to be as large as the other's.
    growth = now.counts.sum() / then.counts.sum()
    if not then.n_groups:
        then = replace(then, n_groups=max(now.n_groups / growth, 1.0))
    elif lacks_groups:
        now = Tally(now.counts, max(then.n_groups * growth, 1.0))
    n_ordered = len(entry["bins"]) + 1 if sample.numeric else 0
    return psi if p_value(then, now, n_ordered) < level else None


@dataclass(frozen=True)
class _Sample:
    """The values of one thing that is watched, each with its group.

    `key` finds it in a profile, and `what` names it for people. It is `learned` if it looks
    different on cases that the model was trained on.
    """

    key: tuple[str, ...]
    what: str
    values: pd.Series
    groups: np.ndarray
    learned: bool = False

    @property
    def numeric(self) -> bool:
        return bool(self.values.dtype.kind in "iuf")

    def bins(self) -> list[float] | list[str]:
        """The deciles of numbers, or the commonest categories."""
        if self.numeric:
            return self.values.quantile(np.arange(1, 10) / 10).dropna().unique().tolist()
        counts = self.values.value_counts()
        return [str(name) for name in counts.index[counts > 0][:MOST_LEVELS]]

    def tally(self, bins: list[float] | list[str]) -> Tally:
        """The counts in these bins, and in two more: of other or higher values, and of empty."""
        if self.numeric:
            slots = np.searchsorted(bins, self.values.to_numpy(float, na_value=np.nan))
        else:
            codes, names = pd.factorize(self.values)
            places = pd.Index(bins, dtype=object).get_indexer(list(map(str, names)))
            slots = np.append(places, -1)[codes] % (len(bins) + 1)
        slots = np.where(self.values.isna(), len(bins) + 1, slots)
        return Tally.of(slots, len(bins) + 2, self.groups)

    def as_watched(self) -> _Watched:
        bins = self.bins()
        tally = self.tally(bins)
        return _Watched(
            key=list(self.key),
            bins=bins,
            counts=tally.counts.tolist(),
            groups=tally.n_groups,
            between=None if tally.between is None else tally.between.round(6).tolist(),
        )


def _inputs(model: Fitted, cases: Cases) -> Iterator[_Sample]:
    """Each view's presence, and each aspect of each of its features."""
    groups = group_codes(cases.groups, len(cases))
    for view, present in zip(cases.views, (cases.counts() > 0).T, strict=True):
        yield _Sample(("presence", view), f"presence of {view}", pd.Series(present), groups)
        if not present.any():
            continue
        groups_of_findings = groups[cases.case_index(view)]
        table = measures(model.encoders_[view], cases.features(view))
        for (column, aspect), values in table.items():
            yield _Sample(
                key=("feature", view, str(column), str(aspect)),
                what=f"{column} in {view}",
                values=values,
                groups=groups_of_findings,
                learned=aspect == UNFAMILIAR,
            )


def _predictions(result: Assessment) -> _Sample:
    groups = group_codes(result.subject.groups, len(result.ranks))
    expected = pd.Series(expected_ranks(result.proba).round(9))
    return _Sample(("predictions",), "predictions", expected, groups, learned=True)


def _grades(cases: Cases, truth: np.ndarray) -> _Sample:
    groups = group_codes(cases.groups, len(cases))
    return _Sample(("grades",), "grades", pd.Series(truth, dtype="category"), groups)


# Whether two samples of binned values differ by more than chance, where a group's values are alike.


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
        """From the bin and the group of each value."""
        n = len(bins)
        _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        counts = np.bincount(bins, minlength=n_bins)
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
    sizes = counts.sum(axis=1)
    counts = counts[:, counts.any(axis=0)]
    n_bins = counts.shape[1]
    if not sizes.all() or n_bins < 2:
        return 0.0
    pooled = counts.sum(axis=0) / sizes.sum()
    p, q = (counts + pooled * n_bins / 2) / (sizes + n_bins / 2)[:, None]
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
        expected = np.trace(covariance)
        if expected <= 1e-15:
            return 1.0
        terms = expected**2 / (covariance**2).sum()
        estimated = max(np.trace(contrasts @ between @ contrasts.T) / expected, 1e-3)
        ratio = ((contrasts @ gap) ** 2).sum() / expected
        return float(fdtrc(terms, terms * freedom / estimated**2, ratio))

    tests = [test(np.diag((pooled + FEW / sizes.min()) ** -0.5))]
    shares = pooled[:n_ordered]
    if n_ordered > 2 and shares.any():
        places = np.zeros(len(pooled))
        places[:n_ordered] = np.cumsum(shares) - shares / 2 - shares.sum() / 2
        tests.append(test(places[None]))
    return min(tests) * len(tests)


def _between_groups(*tallies: Tally) -> tuple[np.ndarray, float]:
    """The variance that groups add to the difference of shares, and its degrees of freedom."""
    known = [(tally.between, tally.n_groups - 1) for tally in tallies if tally.between is not None]
    if not known:
        n_bins = len(tallies[0].counts)
        return np.zeros((n_bins, n_bins)), 1.0
    freedom = sum(weight for _, weight in known)
    pooled = sum(between * weight for between, weight in known) / freedom
    values, vectors = np.linalg.eigh(pooled)
    positive_part = (vectors * np.maximum(values, 0)) @ vectors.T
    return positive_part * sum(1 / tally.n_groups for tally in tallies), max(freedom, 1.0)


def _multinomial(shares: np.ndarray) -> np.ndarray:
    return np.diag(shares) - np.outer(shares, shares)
