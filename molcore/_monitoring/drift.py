"""Whether new cases look like those that a model was trained on.

A profile is plain JSON values, and is stored with the model: for each thing that is watched, its
bins and a tally of them. docs/retraining.md says what is watched and how it is tested.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from molcore._assessment import Assessment
from molcore._data.cases import Cases
from molcore._data.scale import expected_ranks
from molcore._data.splits import group_codes
from molcore._monitoring.measures import UNFAMILIAR, measures

NOTABLE = 0.1
"""A population stability index above this is commonly read as a real shift."""
FALSE_ALARMS = 0.01
"""The chance of any alarm where nothing has changed, shared among all that is watched."""
MOST_LEVELS = 20


@dataclass(frozen=True)
class _Sample:
    """`key` finds it in a profile, and `what` names it for people."""

    key: tuple[str, ...]
    what: str
    values: pd.Series
    groups: np.ndarray

    def bins(self) -> list[Any]:
        if self.numeric:
            return list(self.values.quantile(np.arange(1, 10) / 10).dropna().unique().tolist())
        counts = self.values.value_counts()
        return [str(name) for name in counts.index[counts > 0][:MOST_LEVELS]]

    @property
    def numeric(self) -> bool:
        return bool(self.values.dtype.kind in "iuf")

    def tally(self, bins: list[Any]) -> Tally:
        """The last two bins are of other or higher values, and of empty cells."""
        if self.numeric:
            slot = np.searchsorted(bins, self.values.to_numpy(float, na_value=np.nan))
        else:
            codes, names = pd.factorize(self.values)
            places = pd.Index(bins, dtype=object).get_indexer(list(map(str, names)))
            slot = np.append(places, -1)[codes] % (len(bins) + 1)
        slot = np.where(self.values.isna(), len(bins) + 1, slot)
        return Tally.of(slot, len(bins) + 2, self.groups)


def profile(
    model: Any, cases: Cases, truth: np.ndarray, unseen: Assessment | None
) -> dict[str, Any]:
    """What `drift` needs to know of a model's graded cases, whose ranks are `truth`.

    A model is surer of its own training cases, and finds their text more familiar. So those two
    things are taken from `unseen`, its assessment of cases that it did not train on.
    """
    samples = [_grades(cases, truth), *(s for s in _inputs(model, cases) if not _learned(s))]
    if unseen is not None:
        samples += [_predictions(unseen), *filter(_learned, _inputs(model, unseen.subject))]
    watched = []
    for sample in samples:
        tally = sample.tally(bins := sample.bins())
        between = None if tally.between is None else tally.between.round(6).tolist()
        figures = {"counts": tally.counts.tolist(), "groups": tally.n_groups, "between": between}
        watched.append({"key": list(sample.key), "bins": bins, **figures})
    return {"watched": watched, "grouped": cases.groups is not None}


def drift(
    before: dict[str, Any],
    model: Any,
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
    cases, known = result.subject, {tuple(entry["key"]): entry for entry in _watched(before)}
    samples = [*_inputs(model, cases, by_aspect="watched" in before), _predictions(result)]
    samples += [] if truth is None else [_grades(cases, truth)]
    samples = [
        sample for sample in samples if sample.key in known and (new or not _learned(sample))
    ]
    shifts: dict[str, float] = {}
    for sample in samples:
        entry = known[sample.key]
        between = None if entry.get("between") is None else np.array(entry["between"])
        then = Tally(np.array(entry["counts"]), entry.get("groups", 0.0), between)
        now = sample.tally(entry["bins"])
        if (psi := stability_index(then, now)) <= NOTABLE:
            continue
        # Where one side's groups are not known, they are taken to be as large as the other's.
        growth = now.counts.sum() / then.counts.sum()
        if not then.n_groups:
            then = replace(then, n_groups=max(now.n_groups / growth, 1.0))
        elif before["grouped"] and cases.groups is None:
            now = Tally(now.counts, max(then.n_groups * growth, 1.0))
        n_ordered = len(entry["bins"]) + 1 if sample.numeric else 0
        if p_value(then, now, n_ordered) < FALSE_ALARMS / len(samples):
            shifts[sample.what] = max(psi, shifts.get(sample.what, 0.0))
    return [{"what": w, "psi": psi} for w, psi in sorted(shifts.items(), key=lambda s: -s[1])]


def _inputs(model: Any, cases: Cases, by_aspect: bool = True) -> Iterator[_Sample]:
    groups = group_codes(cases.groups, len(cases))
    for view, present in zip(cases.views, (cases.counts() > 0).T, strict=True):
        yield _Sample(("presence", view), f"presence of {view}", pd.Series(present), groups)
        if not len(table := cases.findings(view)):
            continue
        columns = measures(model.encoders_[view], table) if by_aspect else table
        for key, values in columns.items():
            name = tuple(map(str, key if by_aspect else [key]))
            owners = groups[cases.case_index(view)]
            yield _Sample(("feature", view, *name), f"{name[0]} in {view}", values, owners)


def _learned(sample: _Sample) -> bool:
    return sample.key[3:] == (UNFAMILIAR,) or sample.key == ("predictions",)


def _predictions(result: Assessment) -> _Sample:
    groups = group_codes(result.subject.groups, len(result.ranks))
    expected = pd.Series(expected_ranks(result.proba).round(9))
    return _Sample(("predictions",), "predictions", expected, groups)


def _grades(cases: Cases, truth: np.ndarray) -> _Sample:
    groups = group_codes(cases.groups, len(cases))
    return _Sample(("grades",), "grades", pd.Series(truth, dtype="category"), groups)


def _watched(before: dict[str, Any]) -> list[dict[str, Any]]:
    """The profile's entries. One of format 1 is laid out otherwise, and knows nothing of groups."""
    if "watched" in before:
        return list(before["watched"])
    ranks = [str(rank) for rank in range(len(before["grades"]))]
    entries = [{"key": ["grades"], "bins": ranks, "counts": [*before["grades"], 0, 0]}]
    for view, features in before["features"].items():
        counts = [*before["views"][view], 0, 0]
        entries.append({"key": ["presence", view], "bins": ["False", "True"], "counts": counts})
        entries += [{"key": ["feature", view, name], **entry} for name, entry in features.items()]
    return entries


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
