"""The step from cases as they were recorded to cases as they were known beforehand."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from molcore import Cases, MolError
from molcore.errors import Notice
from molcore.internal import UNKNOWN, Array, FeatureTable, Findings
from molcore_schemas._dataset import SECONDS_A_DAY, Dataset, Timeline, as_grades, as_numbers
from molcore_schemas._hashing import key_hashes
from molcore_schemas._history.earlier import (
    COUNT,
    LAST_GRADES,
    MEAN,
    SINCE,
    EarlierView,
    Lookup,
    grade_features,
)
from molcore_schemas._spec.sections import TRACK_RECORD, Reach

DEPTHS = (100, 50, 30, 20, 10, 7, 5, 3, 2, 1)
MOST_FINDINGS = 3_000_000
"""Each case reads the findings of as many earlier cases, among DEPTHS, as keeps all within this."""
FEWEST_GROUPS = 5
"""With fewer things, intervals count cases: a forecast's errors hardly go together."""
AGO = "ago"
CASES_AGO = "cases ago"
GRADE_THEN = "grade then"
BESIDE_EARLIER_FINDINGS = (LAST_GRADES[0], MEAN, COUNT)


def with_history(dataset: Dataset, records: Dataset | None = None) -> Dataset:
    """Describe each case by what the earlier `records` of its thing say.

    By default, the records are the dataset's own cases. A dataset whose spec has no `history`
    stays as it is.
    """
    if dataset.timeline is None:
        return dataset
    records = dataset if records is None else records
    history = EarlierCases(dataset, records)
    earlier = {view: history.earlier_view(view) for view in dataset.spec.earlier_views}
    learned = dataset.conventions[TRACK_RECORD]
    depth = learned.get("depth") or _affordable_depth(list(earlier.values()))
    low, high = dataset.bounds
    return replace(
        dataset.with_facts(own_low=low, own_high=high, periods=dataset.timeline.end),
        cases=history.cases(earlier, depth),
        conventions=dataset.conventions | {TRACK_RECORD: learned | {"depth": depth}},
        warnings=dataset.warnings + _if_cut_short(earlier, depth),
        answered={view: rows for view, rows in dataset.answered.items() if view not in earlier},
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
        """When each reading case starts, as a number."""
        return as_numbers(self.timeline.start)

    @cached_property
    def ranks(self) -> np.ndarray:
        """The records' ranks. A grade that is only known to be at least so severe counts so."""
        low, high = self.records.bounds
        return np.where((low == high) | (low > 0), low, UNKNOWN)

    @cached_property
    def order(self) -> np.ndarray:
        """The records that say something, by thing and moment. The order of rows plays no part."""
        records = self.records
        says_something = self.ranks != UNKNOWN
        for view in records.spec.earlier_views:
            says_something[records.cases.case_index(view)] = True
        when = records.when
        order = np.lexsort((key_hashes(records.keys), self.ranks, when.end, when.thing))
        return order[says_something[order]]

    @cached_property
    def lookup(self) -> Lookup:
        """Of the records in `order`."""
        return self._lookup_of(self.order)

    def earlier_view(self, name: str) -> EarlierView:
        """Find the records that each case may read in an `earlier` view."""
        view = self.dataset.spec.views[name]
        thing = self.timeline.thing
        reach = Reach.of(view.earlier or "")
        until = self.lookup.until(thing, self.moment)
        if reach.unit == "case":
            n_cases = int(min(reach.amount, len(self.lookup)))
            first = np.maximum(self.lookup.first(thing), until - n_cases)
        else:
            first = self.lookup.until(thing, self.moment - self._length(name, reach))
        place_in_order = np.empty(len(self.records), np.int64)
        place_in_order[self.order] = np.arange(len(self.order))
        findings = self.records.cases.by_view[name]
        features = FeatureTable(
            {column: findings.features.array(column) for column in view.features},
            findings.features.labels,
        )
        return EarlierView(self.lookup, features, place_in_order[findings.case], first, until)

    def cases(self, earlier: dict[str, EarlierView], depth: int) -> Cases:
        """Build the cases as a model sees them, with a further view for their track record."""
        recorded = self.dataset.cases
        views = {}
        for view in self.dataset.spec.views:
            if view in earlier:
                views[view] = self._earlier_findings(view, earlier[view], depth)
                continue
            findings = recorded.by_view[view]
            added = {name: values[findings.case] for name, values in self._from_grades.items()}
            views[view] = replace(findings, features=_beside(findings.features, added))
        track_record = _beside(self.timeline.shared, self._from_grades | self._summaries(earlier))
        views[TRACK_RECORD] = Findings(track_record, np.arange(len(recorded)))

        names = [name for findings in views.values() for name in findings.features.names]
        cases = recorded.like(views, recorded.ids, _groups(self.dataset))
        cases.types = dict.fromkeys(names, "history") | recorded.types
        cases.times = self.moment
        cases.in_reach = {name: view.in_reach for name, view in earlier.items()}
        return cases

    def _lookup_of(self, rows: np.ndarray) -> Lookup:
        return Lookup(self.records.when.thing[rows], as_numbers(self.records.when.end[rows]))

    @cached_property
    def _from_grades(self) -> dict[str, Array]:
        """The features that each case gets from the earlier grades."""
        graded = self.order[self.ranks[self.order] != UNKNOWN]
        ranks, numbers = grade_features(
            self._lookup_of(graded), self.ranks[graded], self.timeline.thing, self.moment
        )
        since = self._age(SINCE, numbers.pop(SINCE))
        return {name: self._grades(values) for name, values in ranks.items()} | numbers | since

    def _age(self, name: str, lengths: np.ndarray) -> dict[str, np.ndarray]:
        """A feature for lengths of time, in days if the moments are dates."""
        unit = SECONDS_A_DAY if self.timeline.is_dated else 1
        return {age_name(self.timeline, name): lengths / unit}

    def _grades(self, ranks: np.ndarray) -> pd.Categorical:
        return pd.Categorical.from_codes(ranks, dtype=self._scale_as_texts)

    @cached_property
    def _scale_as_texts(self) -> pd.CategoricalDtype:
        no_grades = as_grades(np.empty(0, dtype=int), self.dataset.spec)
        return no_grades.rename_categories(str).dtype

    def _length(self, view: str, reach: Reach) -> float:
        """How far back a view reaches: in seconds, or in the unit of `at` if it holds numbers."""
        at = self.dataset.spec.timing.at
        if self.timeline.is_dated:
            if reach.unit:
                return round(reach.days * SECONDS_A_DAY)
        elif reach.unit in at.lower():
            return reach.amount
        elif "year" in at.lower() or ((self.moment > 1800) & (self.moment < 2200)).all():
            return reach.days / 365
        holds, unit = ("dates", " days") if self.timeline.is_dated else ("numbers", "")
        raise MolError(
            f"The column {at!r} holds {holds}, so `earlier` of view {view!r} is unclear. Write it "
            f"as in `earlier: {reach.amount:g}{unit}`, or `earlier: {reach.amount:g} cases`.",
            code="invalid-spec",
        )

    def _earlier_findings(self, name: str, view: EarlierView, depth: int) -> Findings:
        """Give each earlier finding its age, its grade, and what its reading case shares."""
        rows, readers = view.findings(depth)
        record = view.case[rows]
        visit = self.lookup.opens_moment.cumsum()
        ranks = self.ranks[self.records.cases.case_index(name)]
        if self.dataset.spec.use_finding_grades:
            of_findings = self.records.finding_ranks[name]
            ranks = np.where(of_findings == UNKNOWN, ranks, of_findings)
        added = {
            str(column): values[readers]
            for column, values in self.timeline.shared.arrays().items()
            if column not in view.features.names
        }
        added |= self._age(AGO, self.moment[readers] - self.lookup.moment[record])
        added[CASES_AGO] = visit[view.until[readers] - 1] - visit[record] + 1.0
        added[GRADE_THEN] = self._grades(ranks[rows])
        added |= {column: self._from_grades[column][readers] for column in BESIDE_EARLIER_FINDINGS}
        return Findings(_beside(view.features.take(rows), added), readers)

    def _summaries(self, views: dict[str, EarlierView]) -> dict[str, np.ndarray]:
        """The counts of earlier findings, and the figures that sum up their numbers."""
        spec = self.dataset.spec.recorded_by or self.dataset.spec
        found = {}
        for name, view in views.items():
            if spec.views[name].data or spec.views[name].present:
                found[f"{name} count last time"], found[f"mean {name} count"] = view.counts()
            for column in self.dataset.spec.views[name].features:
                if self.dataset.kinds[column] == "number":
                    label = f"{name} {column}" if f"mean {column}" in found else column
                    found[f"{label} last time"], found[f"mean {label}"] = view.summary(column)
        return found


def age_name(timeline: Timeline, what: str) -> str:
    """The name of the feature SINCE or AGO."""
    return f"{'days' if timeline.is_dated else 'time'} {what}"


def _beside(table: FeatureTable, added: Mapping[str, Array]) -> FeatureTable:
    """The table with further columns, none of which may have the name of one of its own."""
    arrays = table.arrays()
    for name, values in added.items():
        if name in arrays:
            raise MolError(
                f"`history` makes a feature {name!r}, so no column can have that name. Give yours "
                "another in the spec, with its header under `aliases`.",
                code="invalid-spec",
            )
        arrays[name] = values
    return FeatureTable(arrays, table.labels)


def _groups(dataset: Dataset) -> np.ndarray | None:
    """The spec's groups, or else the things: cases of one are alike, which intervals allow for."""
    if dataset.cases.groups is not None and [dataset.spec.group] != dataset.spec.timing.of:
        return dataset.cases.groups
    return dataset.when.names if len(pd.unique(dataset.when.thing)) >= FEWEST_GROUPS else None


def _affordable_depth(views: list[EarlierView]) -> int:
    for depth in DEPTHS:
        if sum(view.size(depth) for view in views) <= MOST_FINDINGS:
            return depth
    return DEPTHS[-1]


def _if_cut_short(views: dict[str, EarlierView], depth: int) -> list[str]:
    """A warning, if some case has more records in reach than it reads."""
    if all((view.until - view.first <= depth).all() for view in views.values()):
        return []
    message = (
        f"A case reads the single findings of at most {depth} earlier cases. Those further back "
        "count through their grades, their number and their means."
    )
    return [Notice(message, "long-history")]
