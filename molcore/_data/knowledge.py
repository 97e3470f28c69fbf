"""What is known of the grades, as bounds on the worst of sets of findings."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from molcore._data.cases import Cases
from molcore._data.findings import Segments, gather
from molcore._data.inputs import relative_weights
from molcore._data.piece_grades import graded_pieces_of, piece_floors, ranks_of
from molcore._data.scale import UNKNOWN, to_ranks
from molcore._data.splits import fold_codes
from molcore.errors import MolError, listed, warn

if TYPE_CHECKING:
    from molcore.columns import Encoded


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
        by_view = [np.bincount(owner, minlength=len(self)) for owner in self.owner.values()]
        return np.sum(by_view, axis=0)

    @property
    def exact(self) -> np.ndarray:
        """A mask of the units whose rank is known exactly."""
        return self.low == self.high

    def take(self, chosen: np.ndarray) -> Units:
        """Select units by position."""
        rows = {}
        owner = {}
        for view in self.rows:
            kept, owner[view] = gather(self.owner[view], chosen)
            rows[view] = self.rows[view][kept]
        return replace(
            self,
            rows=rows,
            owner=owner,
            low=self.low[chosen],
            high=self.high[chosen],
            weight=self.weight[chosen],
            group=self.group[chosen],
        )

    def informative(self) -> Units:
        """Drop the units that have no finding, no weight, or bounds that say nothing."""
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
        views = {
            view: cases.by_view[view].take(rows, self.owner[view])
            for view, rows in self.rows.items()
        }
        return cases.like(views, ids=pd.RangeIndex(len(self)), groups=None)

    def grade_weights(self) -> np.ndarray:
        """The total weight of the units known to have each grade."""
        return np.bincount(self.low[self.exact], self.weight[self.exact], self.n_grades)


@dataclass(frozen=True)
class Knowledge:
    """All that a learner is told of the grades.

    Attributes
    ----------
    whole : a unit for each case.
    split : the same, but each graded finding is set apart from its case, as a unit of its own.
    pieces : a unit for each graded piece, which holds the finding that the piece lies in. They
        come view after view, in the order of `graded_pieces_of`.
    features : per view, the encoded findings of `split`.
    """

    whole: Units
    split: Units
    pieces: Units
    has_finding_grades: bool
    features: dict[str, Encoded] = field(default_factory=dict)

    def exact_cases(self, method: str) -> Units:
        """The cases whose grade is known exactly, for a method that can use no others."""
        exact = self.whole.exact
        if not exact.any():
            raise MolError(f"{method} needs cases whose grade is known exactly.")
        return self.whole if exact.all() else self.whole.take(np.flatnonzero(exact))


def gather_knowledge(
    cases: Cases,
    scale: np.ndarray,
    y: ArrayLike | None,
    sample_weight: ArrayLike | None,
    at_least: ArrayLike | None,
    at_most: ArrayLike | None,
) -> Knowledge:
    """Turn the arguments of `fit` into bounds. Refuses grades that contradict each other."""
    low, high = _given_bounds(cases, scale, y, at_least, at_most)
    owner = {view: cases.case_index(view) for view in cases.views}
    as_given = Units(
        n_grades=len(scale),
        rows={view: np.arange(len(case)) for view, case in owner.items()},
        owner=owner,
        low=low,
        high=high,
        weight=case_weights(cases, sample_weight),
        group=fold_codes(cases),
        in_time=cases.times is not None,
    )
    worst, all_graded = finding_bounds(cases, scale)
    _refuse(cases, worst > high, "have a finding that is graded above the case")
    _refuse(cases, all_graded & (worst < low), "are graded above all of their findings")

    pieces = _graded_pieces(cases, as_given, scale)

    narrowed = replace(as_given, low=np.maximum(low, worst), high=np.where(all_graded, worst, high))
    whole = narrowed.informative()
    if (worst == UNKNOWN).all():
        return Knowledge(whole, split=whole, pieces=pieces, has_finding_grades=False)
    # Where a graded finding accounts for the case's grade, only the ceiling holds for the rest.
    the_rest = replace(as_given, low=np.where(worst >= low, 0, low))
    split = _with_graded_findings_apart(the_rest, finding_ranks(cases, scale))
    return Knowledge(whole, split=split.informative(), pieces=pieces, has_finding_grades=True)


def _given_bounds(
    cases: Cases,
    scale: np.ndarray,
    y: ArrayLike | None,
    at_least: ArrayLike | None,
    at_most: ArrayLike | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest rank that each case may have."""
    grade = case_ranks(cases, y, scale, "y")
    floor = case_ranks(cases, at_least, scale, "at_least")
    ceiling = case_ranks(cases, at_most, scale, "at_most")
    # A mild piece gives its case no bound, and a severe one does. To count such bounds as grades
    # of cases would be to learn from the severe cases alone. The piece itself says it all.
    floor[(floor <= piece_floors(cases, scale)) & (ceiling == UNKNOWN)] = UNKNOWN
    top = len(scale) - 1
    low = np.maximum(np.maximum(grade, floor), 0)
    high = np.minimum(
        np.where(grade == UNKNOWN, top, grade), np.where(ceiling == UNKNOWN, top, ceiling)
    )
    _refuse(cases, low > high, "have a grade, at_least and at_most that contradict each other")
    n_ignored = int((~cases.counts().any(axis=1) & (grade != UNKNOWN)).sum())
    if n_ignored:
        message = f"{n_ignored:,} graded cases have no finding, so nothing is learned from them."
        warn("no-finding", message)
    return low, high


def _with_graded_findings_apart(cases: Units, ranks_by_view: dict[str, np.ndarray]) -> Units:
    """Add a unit for each graded finding, with the weight and the group of its case."""
    lows = [cases.low]
    highs = [cases.high]
    parents = [np.arange(len(cases))]
    n_units = len(cases)
    rows = {}
    owner = {}
    for view, ranks in ranks_by_view.items():
        graded = np.flatnonzero(ranks != UNKNOWN)
        unit = cases.owner[view].copy()
        unit[graded] = n_units + np.arange(len(graded))
        n_units += len(graded)
        rows[view] = np.argsort(unit, kind="stable")
        owner[view] = unit[rows[view]]
        lows.append(ranks[graded])
        highs.append(ranks[graded])
        parents.append(cases.owner[view][graded])
    parent = np.concatenate(parents)
    return replace(
        cases,
        rows=rows,
        owner=owner,
        low=np.concatenate(lows),
        high=np.concatenate(highs),
        weight=cases.weight[parent],
        group=cases.group[parent],
    )


def _graded_pieces(cases: Cases, of_cases: Units, scale: np.ndarray) -> Units:
    """`Knowledge.pieces`. Refuses a piece that is graded above its finding or its case."""
    rows, owner, ranks, parents = {}, {}, [], []
    n_pieces = 0
    for view, findings in cases.by_view.items():
        rows[view], pieces = graded_pieces_of(cases, view)
        owner[view] = n_pieces + np.arange(len(pieces))
        n_pieces += len(pieces)
        ranks.append(ranks_of(pieces, scale))
        parents.append(findings.case[rows[view]])
        if pieces:
            known = finding_ranks(cases, scale)[view][rows[view]]
            ceiling = np.where(known == UNKNOWN, of_cases.high[parents[-1]], known)
            faulty = np.bincount(parents[-1][ranks[-1] > ceiling], minlength=len(cases)) > 0
            _refuse(cases, faulty, "have a piece that is graded above its finding or its case")
    rank = np.concatenate(ranks)
    parent = np.concatenate(parents)
    weight, group = of_cases.weight[parent], of_cases.group[parent]
    return replace(
        of_cases, rows=rows, owner=owner, low=rank, high=rank, weight=weight, group=group
    )


def finding_bounds(cases: Cases, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each case's highest known rank of a finding or UNKNOWN, and whether all of them are known."""
    worst = np.full(len(cases), UNKNOWN)
    if all(cases.finding_grades(view) is None for view in cases.views):
        return worst, np.zeros(len(cases), dtype=bool)
    least = np.zeros(len(cases), dtype=np.int64)
    for view, ranks in finding_ranks(cases, scale).items():
        segments = Segments(cases.case_index(view))
        segments.merge_into(worst, np.maximum, ranks)
        segments.merge_into(least, np.minimum, ranks)
    return worst, (least != UNKNOWN) & (worst != UNKNOWN)


def finding_ranks(cases: Cases, scale: np.ndarray) -> dict[str, np.ndarray]:
    """Per view, each finding's known rank or UNKNOWN."""
    ranks = {}
    for view, findings in cases.by_view.items():
        if findings.grades is None:
            ranks[view] = np.full(len(findings.case), UNKNOWN)
        else:
            ranks[view] = to_ranks(findings.grades, scale, f"grades of view {view!r}")
    return ranks


def case_ranks(cases: Cases, grades: ArrayLike | None, scale: np.ndarray, name: str) -> np.ndarray:
    """The ranks of an argument with a grade for each case. `name` is what messages call it."""
    if grades is None:
        return np.full(len(cases), UNKNOWN)
    n_given = len(grades)  # type: ignore[arg-type]
    if n_given != len(cases):
        raise MolError(f"{name} has {n_given:,} values for {len(cases):,} cases.")
    cases.require_order(grades, name)
    return to_ranks(grades, scale)


def case_weights(cases: Cases, sample_weight: ArrayLike | None) -> np.ndarray:
    """The checked weight of each case."""
    weight = relative_weights(sample_weight, len(cases))
    cases.require_order(sample_weight, "sample_weight")
    return weight


def _refuse(cases: Cases, faulty: np.ndarray, fault: str) -> None:
    if faulty.any():
        raise MolError(
            f"The cases {listed(cases.ids[faulty].tolist())} {fault}.",
            code="contradictory-grades",
            shareable=f"{faulty.sum():,} cases {fault}.",
        )
