"""What is known of the grades, as bounds on the worst of sets of findings."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from molcore._data.cases import Cases
from molcore._data.findings import Segments, gather
from molcore._data.inputs import relative_weights
from molcore._data.scale import UNKNOWN, to_ranks
from molcore._data.splits import fold_codes
from molcore._errors import MolError, listed, warn


@dataclass(frozen=True)
class Units:
    """Sets of findings whose worst rank lies in [low, high].

    A unit is a case, or a finding with a grade of its own, or the rest of that finding's case.

    Attributes
    ----------
    rows : per view, the positions of the findings that are in some unit, sorted by unit.
    owner : per view, the unit of each of those findings.
    low, high, weight, group : ndarray of shape (n_units,)
    in_time : whether the groups are moments, numbered in order.
    """

    n_grades: int
    rows: dict[str, np.ndarray]
    owner: dict[str, np.ndarray]
    low: np.ndarray
    high: np.ndarray
    weight: np.ndarray
    group: np.ndarray
    in_time: bool = False

    def __len__(self) -> int:
        return len(self.low)

    @cached_property
    def segments(self) -> dict[str, Segments]:
        return {view: Segments(owner) for view, owner in self.owner.items()}

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of findings in each unit."""
        return np.sum([np.bincount(o, minlength=len(self)) for o in self.owner.values()], axis=0)

    @property
    def exact(self) -> np.ndarray:
        return self.low == self.high

    def take(self, chosen: np.ndarray) -> Units:
        rows, owner = {}, {}
        for view in self.rows:
            kept, owner[view] = gather(self.owner[view], chosen)
            rows[view] = self.rows[view][kept]
        low, high, weight, group = (
            p[chosen] for p in (self.low, self.high, self.weight, self.group)
        )
        return Units(self.n_grades, rows, owner, low, high, weight, group, self.in_time)

    def informative(self) -> Units:
        """Without the units that have no finding, no weight, or bounds that say nothing."""
        bounded = (self.low > 0) | (self.high < self.n_grades - 1)
        return self.take(np.flatnonzero(bounded & (self.weight > 0) & (self.sizes > 0)))

    def worst(self, ranks: dict[str, np.ndarray]) -> np.ndarray:
        """The highest of `ranks` in each unit; 0 where it has no finding in those views."""
        top = np.zeros(len(self), dtype=np.int64)
        for view, values in ranks.items():
            self.segments[view].merge_into(top, np.maximum, values)
        return top

    def positions(self, cases: Cases) -> np.ndarray:
        """The position among `cases` of the case that each unit comes from."""
        position = np.empty(len(self), dtype=np.int64)
        for view, rows in self.rows.items():
            position[self.owner[view]] = cases.case_index(view)[rows]
        return position

    def as_cases(self, cases: Cases) -> Cases:
        """A case for each unit, with its findings among those of `cases`."""
        views = {v: cases._views[v].take(rows, self.owner[v]) for v, rows in self.rows.items()}
        return cases._like(views, pd.RangeIndex(len(self)), None)

    def grade_weights(self) -> np.ndarray:
        """The total weight of the units known to have each grade."""
        return np.bincount(self.low[self.exact], self.weight[self.exact], self.n_grades)


@dataclass(frozen=True)
class Knowledge:
    """`whole` has a unit per case; `split` sets each graded finding apart from its case.

    `features` has, per view, the encoded findings of `split`.
    """

    whole: Units
    split: Units
    has_finding_grades: bool
    features: dict[str, Any] = field(default_factory=dict)

    def exact_cases(self, method: str) -> Units:
        """The cases whose grade is known exactly, for a method that can use no others."""
        if not self.whole.exact.any():
            raise MolError(f"{method} needs cases whose grade is known exactly.")
        exact = self.whole.exact
        return self.whole if exact.all() else self.whole.take(np.flatnonzero(exact))


def gather_knowledge(
    cases: Cases, scale: np.ndarray, y: Any, sample_weight: Any, at_least: Any, at_most: Any
) -> Knowledge:
    n, top = len(cases), len(scale) - 1
    grade, floor, ceiling = (
        case_ranks(cases, values, scale, name)
        for name, values in (("y", y), ("at_least", at_least), ("at_most", at_most))
    )
    low = np.maximum(np.maximum(grade, floor), 0)
    high = np.minimum(*(np.where(r == UNKNOWN, top, r) for r in (grade, ceiling)))
    _refuse(cases, low > high, "have a grade, at_least and at_most that contradict each other")
    empty = cases.counts().sum(axis=1) == 0
    if ignored := int((empty & (grade != UNKNOWN)).sum()):
        warn(
            "no-finding",
            f"{ignored:,} graded cases have no finding, so nothing is learned from them.",
        )

    owner = {view: cases.case_index(view) for view in cases.views}
    rows = {view: np.arange(len(case)) for view, case in owner.items()}
    weight, group = case_weights(cases, sample_weight), fold_codes(cases)
    in_time = cases.times is not None
    worst_known, closed = finding_bounds(cases, scale)
    _refuse(cases, worst_known > high, "have a finding that is graded above the case")
    _refuse(cases, closed & (worst_known < low), "are graded above all of their findings")

    bounds = np.maximum(low, worst_known), np.where(closed, worst_known, high)
    whole = Units(len(scale), rows, owner, *bounds, weight, group, in_time).informative()
    if (worst_known == UNKNOWN).all():
        return Knowledge(whole, whole, has_finding_grades=False)

    # Where a graded finding accounts for the case's grade, only the ceiling holds for the rest.
    lows, highs, parents = [np.where(worst_known >= low, 0, low)], [high], [np.arange(n)]
    rows, units = {}, {}
    for view, ranks in finding_ranks(cases, scale).items():
        graded = ranks != UNKNOWN
        unit = owner[view].copy()
        unit[graded] = sum(map(len, lows)) + np.arange(graded.sum())
        rows[view] = np.argsort(unit, kind="stable")
        units[view] = unit[rows[view]]
        lows.append(ranks[graded])
        highs.append(ranks[graded])
        parents.append(owner[view][graded])
    parent = np.concatenate(parents)
    bounds = np.concatenate(lows), np.concatenate(highs)
    split = Units(len(scale), rows, units, *bounds, weight[parent], group[parent], in_time)
    return Knowledge(whole, split.informative(), has_finding_grades=True)


def finding_bounds(cases: Cases, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each case's highest known rank of a finding or UNKNOWN, and whether all of them are known."""
    worst, least = np.full(len(cases), UNKNOWN), np.zeros(len(cases), dtype=np.int64)
    for view, ranks in finding_ranks(cases, scale).items():
        segments = Segments(cases.case_index(view))
        segments.merge_into(worst, np.maximum, ranks)
        segments.merge_into(least, np.minimum, ranks)
    return worst, (least != UNKNOWN) & (worst != UNKNOWN)


def finding_ranks(cases: Cases, scale: np.ndarray) -> dict[str, np.ndarray]:
    """Per view, each finding's known rank or UNKNOWN."""
    return {
        view: np.full(len(cases.case_index(view)), UNKNOWN)
        if (grades := cases.finding_grades(view)) is None
        else to_ranks(grades, scale, f"grades of view {view!r}")
        for view in cases.views
    }


def case_ranks(cases: Cases, values: Any, scale: np.ndarray, name: str) -> np.ndarray:
    if values is None:
        return np.full(len(cases), UNKNOWN)
    if len(values) != len(cases):
        raise MolError(f"{name} has {len(values):,} values for {len(cases):,} cases.")
    cases._require_order(values, name)
    return to_ranks(values, scale)


def case_weights(cases: Cases, sample_weight: Any) -> np.ndarray:
    weight = relative_weights(sample_weight, len(cases))
    cases._require_order(sample_weight, "sample_weight")
    return weight


def _refuse(cases: Cases, faulty: np.ndarray, fault: str) -> None:
    if faulty.any():
        raise MolError(
            f"The cases {listed(cases.ids[faulty].tolist())} {fault}.",
            code="contradictory-grades",
            shareable=f"{faulty.sum():,} cases {fault}.",
        )
