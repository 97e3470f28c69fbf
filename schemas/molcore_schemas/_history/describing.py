"""The step from cases as they were recorded to cases as they were known beforehand."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from molcore import Cases, MolError
from molcore.errors import Notice
from molcore.internal import IN_REACH, UNKNOWN, Findings
from molcore_schemas._dataset import SECONDS_A_DAY, Dataset, Timeline, as_grades, as_numbers
from molcore_schemas._hashing import row_hashes
from molcore_schemas._history.earlier import (
    COUNT,
    LAST_GRADES,
    MEAN,
    SINCE,
    EarlierView,
    Lookup,
    grade_features,
)
from molcore_schemas._spec.history import TRACK_RECORD, Reach

DEPTHS = (100, 50, 30, 20, 10, 7, 5, 3, 2, 1)
MOST_FINDINGS = 3_000_000
"""Each case reads the findings of as many earlier cases, among DEPTHS, as keeps all within this."""
FEWEST_GROUPS = 5
"""With fewer things, intervals count cases: a forecast's errors hardly go together."""
AGO, CASES_AGO, GRADE_THEN = "ago", "cases ago", "grade then"
BESIDE_EARLIER_FINDINGS = (LAST_GRADES[0], MEAN, COUNT)


def with_history(dataset: Dataset, records: Dataset | None = None) -> Dataset:
    """Each case with what the earlier `records` of its thing say. By default, they are the
    dataset's own cases. A spec without `history` leaves the dataset as it is."""
    if dataset.timeline is None:
        return dataset
    records = dataset if records is None else records
    spec, old, history = dataset.spec, dataset.cases, EarlierCases(dataset, records)
    earlier = {view: history.reading(view) for view in spec.earlier_views}
    learned = dataset.conventions[TRACK_RECORD]
    depth = learned.get("depth") or _depth(list(earlier.values()))
    shared, views = dataset.timeline.shared, {}
    for view in spec.views:
        if view in earlier:
            views[view] = history.earlier_findings(view, earlier[view], depth)
        else:
            table, case = old.findings(view), old.case_index(view)
            table = _beside(table, {name: own[case] for name, own in history.features.items()})
            views[view] = Findings(table, case, old.finding_grades(view), old.deciding_pieces(view))
    table = _beside(shared, history.features | history.summaries(earlier))
    views[TRACK_RECORD] = Findings(table, np.arange(len(dataset)))
    types = {column: "history" for view in views.values() for column in view.table} | old.types
    cases = Cases(
        views, old.ids, _groups(dataset, history.timeline), types, old.encoders, old.pieces
    )
    cases.times, cases.extras = history.moment, dict(old.extras)
    for view, own in earlier.items():
        cases.extras[IN_REACH.format(view)] = pd.Series(True, np.flatnonzero(own.until > own.first))
    low, high = dataset.bounds
    return replace(
        dataset,
        cases=cases,
        own_low=low,
        own_high=high,
        periods=dataset.timeline.end,
        conventions=dataset.conventions | {TRACK_RECORD: learned | {"depth": depth}},
        warnings=dataset.warnings + _cut_short(earlier, depth),
        answered={view: own for view, own in dataset.answered.items() if view not in earlier},
        recorded=records,
    )


@dataclass(frozen=True, eq=False)
class EarlierCases:
    """What the cases of `dataset` may read of `records`."""

    dataset: Dataset
    records: Dataset

    @property
    def timeline(self) -> Timeline:
        return self.dataset.when

    @cached_property
    def moment(self) -> np.ndarray:
        return as_numbers(self.timeline.start)

    @cached_property
    def ranks(self) -> np.ndarray:
        """Of the records. A grade that is only known to be at least so severe counts as that."""
        low, high = self.records.bounds
        return np.where((low == high) | (low > 0), low, UNKNOWN)

    @cached_property
    def order(self) -> np.ndarray:
        """The records that say something, by thing and moment. The order of rows plays no part."""
        records, told = self.records, self.ranks != UNKNOWN
        for view in records.spec.earlier_views:
            told[records.cases.case_index(view)] = True
        ids = row_hashes([pd.array(records.keys, "str")], len(records))
        order = np.lexsort((ids, self.ranks, records.when.end, records.when.thing))
        return order[told[order]]

    @cached_property
    def lookup(self) -> Lookup:
        return self._lookup(self.order)

    def _lookup(self, rows: np.ndarray) -> Lookup:
        return Lookup(self.records.when.thing[rows], as_numbers(self.records.when.end[rows]))

    @cached_property
    def features(self) -> dict[str, Any]:
        """What each case gets from the earlier grades."""
        graded = self.order[self.ranks[self.order] != UNKNOWN]
        known = self._lookup(graded), self.ranks[graded]
        grades, numbers = grade_features(*known, self.timeline.thing, self.moment)
        numbers |= self._age(SINCE, numbers.pop(SINCE))
        return {name: self._grades(ranks) for name, ranks in grades.items()} | numbers

    def _age(self, name: str, lengths: np.ndarray) -> dict[str, np.ndarray]:
        unit = SECONDS_A_DAY if self.timeline.is_dated else 1
        return {age_name(self.timeline, name): lengths / unit}

    def _grades(self, ranks: np.ndarray) -> pd.Categorical:
        return as_grades(ranks, self.dataset.spec).rename_categories(str)

    def reading(self, view: str) -> EarlierView:
        spec, thing, lookup = self.dataset.spec, self.timeline.thing, self.lookup
        reach, until = Reach.of(spec.views[view].earlier or ""), lookup.until(thing, self.moment)
        if reach.unit == "case":
            first = np.maximum(lookup.first(thing), until - int(min(reach.amount, len(lookup))))
        else:
            first = lookup.until(thing, self.moment - self._length(view, reach))
        place = np.empty(len(self.records), np.int64)
        place[self.order] = np.arange(len(self.order))
        table, case = self.records.cases.findings(view), self.records.cases.case_index(view)
        return EarlierView(lookup, table[spec.views[view].features], place[case], first, until)

    def _length(self, view: str, reach: Reach) -> float:
        """In seconds, or in the unit of `at` if it holds numbers."""
        at, moment = self.dataset.spec.timing.at, self.moment
        if self.timeline.is_dated and reach.unit:
            return round(reach.days * SECONDS_A_DAY)
        if not self.timeline.is_dated:
            if reach.unit in at.lower():
                return reach.amount
            if "year" in at.lower() or ((moment > 1800) & (moment < 2200)).all():
                return reach.days / 365
        holds, example = ("dates", " days") if self.timeline.is_dated else ("numbers", "")
        raise MolError(
            f"The column {at!r} holds {holds}, so `earlier` of view {view!r} is unclear. Write it "
            f"as in `earlier: {reach.amount:g}{example}`, or `earlier: {reach.amount:g} cases`.",
            code="invalid-spec",
        )

    def earlier_findings(self, name: str, view: EarlierView, depth: int) -> Findings:
        """Each has its own features, its age and its grade, and what its reader shares."""
        rows, readers = view.findings(depth)
        source, visit = view.case[rows], self.lookup.opens_moment.cumsum()
        ranks = self.ranks[self.records.cases.case_index(name)]
        if self.dataset.spec.use_finding_grades:
            own = self.records.finding_ranks[name]
            ranks = np.where(own == UNKNOWN, ranks, own)
        shared = self.timeline.shared.drop(columns=view.table.columns, errors="ignore")
        added = {column: values.array[readers] for column, values in shared.items()}
        added |= self._age(AGO, self.moment[readers] - self.lookup.moment[source])
        added[CASES_AGO] = visit[view.until[readers] - 1] - visit[source] + 1.0
        added[GRADE_THEN] = self._grades(ranks[rows])
        added |= {column: self.features[column][readers] for column in BESIDE_EARLIER_FINDINGS}
        return Findings(_beside(view.table.iloc[rows], added), readers)

    def summaries(self, views: dict[str, EarlierView]) -> dict[str, np.ndarray]:
        spec, found = self.dataset.spec.recorded_by or self.dataset.spec, {}
        for name, view in views.items():
            if spec.views[name].data or spec.views[name].present:
                found[f"{name} count last time"], found[f"mean {name} count"] = view.counts()
            for column in (c for c in view.table if self.dataset.kinds[c] == "number"):
                label = f"{name} {column}" if f"mean {column}" in found else column
                found[f"{label} last time"], found[f"mean {label}"] = view.summary(column)
        return found


def age_name(timeline: Timeline, what: str) -> str:
    """The name of the feature SINCE or AGO."""
    return f"{'days' if timeline.is_dated else 'time'} {what}"


def _beside(table: pd.DataFrame, added: dict[str, Any]) -> pd.DataFrame:
    if taken := [name for name in added if name in table]:
        raise MolError(
            f"`history` makes a feature {taken[0]!r}, so no column can have that name. Give yours "
            "another in the spec, with its header under `aliases`.",
            code="invalid-spec",
        )
    own = {column: values.array for column, values in table.items()}
    return pd.DataFrame(own | added, table.index, copy=False)


def _groups(dataset: Dataset, timeline: Timeline) -> np.ndarray | None:
    """Cases of one thing are alike, which intervals allow for."""
    if dataset.cases.groups is not None and [dataset.spec.group] != dataset.spec.timing.of:
        return dataset.cases.groups
    return timeline.names if len(pd.unique(timeline.thing)) >= FEWEST_GROUPS else None


def _depth(views: list[EarlierView]) -> int:
    return next((d for d in DEPTHS if sum(view.size(d) for view in views) <= MOST_FINDINGS), 1)


def _cut_short(views: dict[str, EarlierView], depth: int) -> list[str]:
    if all((view.until - view.first <= depth).all() for view in views.values()):
        return []
    words = (
        f"A case reads the single findings of at most {depth} earlier cases. Those further back "
        "count through their grades, their number and their means."
    )
    return [Notice(words, "long-history")]
