"""What a model stores of its training cases, and whether new ones have drifted away from them.

A profile is plain JSON values, with an entry for each measure. docs/retraining.md says what is
watched and how it is tested.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from molcore._assessment import Assessment
from molcore._data.cases import Cases
from molcore._data.scale import UNKNOWN, expected_ranks
from molcore._monitoring.examples import ordinary_values
from molcore._monitoring.learning import learn
from molcore._monitoring.measures import UNFAMILIAR, Fitted, Key, Measure, Measured
from molcore._monitoring.usual import Usual, describe

NOTABLE = 0.1
"""A population stability index above this is commonly read as a real shift."""
FALSE_ALARMS = 0.01
"""The chance of any alarm where nothing has changed, shared among all that is watched."""
FEW = 3.0
"""Bins in which the smaller sample expects about this many values, or fewer, count for less."""
GRADES = Key("", "grades")
PREDICTIONS = Key("", "predictions")


def profile(
    model: Fitted,
    cases: Cases,
    truth: np.ndarray,
    unseen: Assessment | None,
    *,
    periods: np.ndarray | None = None,
    as_recorded: tuple[Cases, np.ndarray] | None = None,
) -> dict[str, Any]:
    """What `drift` and a `Reference` need to know of the cases that a model has learned from.

    Parameters
    ----------
    truth : their ranks, with -1 for a case that has none.
    unseen : the model's assessment of cases that it did not train on. It is surer of its own
        training cases, and finds their text more familiar, so those two things come from here.
    periods : when each case was recorded, if that is known.
    as_recorded : if the cases read earlier ones, the cases with only their own findings, and their
        ranks. A `Reference` compares those.
    """
    checked, ranks = as_recorded or (cases, truth)
    measured = Measured.of(model, checked)
    usual = learn(measured, ranks, None if as_recorded else periods)
    stored: dict[str, Any] = {
        "grouped": cases.groups is not None,
        "largest_group": measured.largest_group,
        "examples": ordinary_values(model, checked),
    }
    if as_recorded:
        stored["recorded"] = [entry.as_json() for entry in usual.values()]
        usual = {}

    batch = _with_grades(Measured.of(model, cases, in_depth=True), truth)
    watched = _tallied(batch, usual, learned=False)
    if unseen is not None:
        watched += _tallied(_of_assessment(model, unseen), {}, learned=True)
    return stored | {"watched": [entry.as_json() for entry in watched]}


def drift(
    before: Mapping[str, Any],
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
    batch = _of_assessment(model, result)
    if truth is not None:
        batch = _with_grades(batch, truth)
    entries = (Usual(**entry) for entry in before["watched"])
    watched = [
        usual
        for usual in entries
        if usual.name in batch.measures and (new or not _is_learned(usual.name))
    ]
    lacks_groups = before["grouped"] and not batch.has_groups
    shifts: dict[str, float] = {}
    for usual in watched:
        psi = _shift(usual, batch, FALSE_ALARMS / len(watched), lacks_groups)
        if psi is not None:
            what = usual.name.in_words
            shifts[what] = max(psi, shifts.get(what, 0.0))
    largest_first = sorted(shifts, key=lambda what: -shifts[what])
    return [{"what": what, "psi": shifts[what]} for what in largest_first]


def _shift(usual: Usual, batch: Measured, level: float, lacks_groups: bool) -> float | None:
    """The measure's stability index, if that is notable and significant at this level."""
    between = None if usual.between is None else np.array(usual.between)
    then = Tally(np.array(usual.counts), usual.groups, between)
    now = _tally(usual, batch)
    psi = stability_index(then, now)
    if psi <= NOTABLE:
        return None
    # Where one side's groups are not known, they are taken to be as large as the other's.
    growth = now.counts.sum() / then.counts.sum()
    if not then.n_groups:
        then = replace(then, n_groups=max(now.n_groups / growth, 1.0))
    elif lacks_groups:
        now = Tally(now.counts, max(then.n_groups * growth, 1.0))
    n_ordered = len(usual.bins) + 1 if batch.measures[usual.name].is_numeric else 0
    return psi if p_value(then, now, n_ordered) < level else None


def _is_learned(key: Key) -> bool:
    """Whether the measure looks different on cases that the model was trained on."""
    return key == PREDICTIONS or key.aspect == UNFAMILIAR


def _tallied(batch: Measured, usual: Mapping[Key, Usual], learned: bool) -> list[Usual]:
    """An entry for each measure of one kind, with how its groups differ. Some are known already."""
    chosen = {key: each for key, each in batch.measures.items() if _is_learned(key) == learned}
    others = {key: each for key, each in chosen.items() if key not in usual}
    entries = []
    for entry in (dict(usual) | describe(replace(batch, measures=others))).values():
        tally = _tally(entry, batch)
        between = None if tally.between is None else tally.between.round(6).tolist()
        entries.append(replace(entry, groups=tally.n_groups, between=between))
    return entries


def _tally(usual: Usual, batch: Measured) -> Tally:
    measure = batch.measures[usual.name]
    return Tally.of(usual.binned.slots(measure), len(usual.binned), batch.groups[measure.case])


def _of_assessment(model: Fitted, result: Assessment) -> Measured:
    batch = Measured.of(model, result.subject, in_depth=True)
    predictions = Measure(expected_ranks(result.proba).round(9), np.arange(len(batch)))
    return replace(batch, measures=batch.measures | {PREDICTIONS: predictions})


def _with_grades(batch: Measured, truth: np.ndarray) -> Measured:
    graded = np.flatnonzero(truth != UNKNOWN)
    grades = Measure.of(truth[graded].astype(str), graded)
    return replace(batch, measures=batch.measures | {GRADES: grades})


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
