"""Turns recorded cases into forecasts: each is described by the earlier cases of its thing."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from molcore import Cases, MolError
from molcore.errors import Notice
from molcore.internal import UNKNOWN, Array, FeatureTable, Findings, spans
from molcore_schemas._dataset import Dataset, Timeline, Trained, as_grades
from molcore_schemas._history_names import (
    AGO,
    CASES_AGO,
    COUNT,
    GRADE_THEN,
    LAST_GRADES,
    MEAN,
    RECENT,
    SINCE,
    WORST,
    age_name,
    count_names,
    plain_names,
    severity_names,
)
from molcore_schemas._moments import Reach, as_numbers
from molcore_schemas._spec.sections import TRACK_RECORD
from molcore_schemas._ties import in_order
from molcore_schemas._time_index import TimeIndex

DEPTHS = (100, 50, 30, 20, 10, 7, 5, 3, 2, 1)
MOST_FINDINGS = 3_000_000
"""Each case reads the findings of as many earlier cases, among DEPTHS, as keeps all within this."""
FEWEST_GROUPS = 5
"""With fewer things, intervals count cases: a forecast's errors hardly go together."""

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
    if "depth" not in learned:  # these are the cases of training
        learned = learned | {"last": _last_graded(dataset)}
    return replace(
        dataset.with_facts(own_low=low, own_high=high, periods=dataset.timeline.moments),
        cases=history.cases(earlier, depth),
        conventions=dataset.conventions | {TRACK_RECORD: learned | {"depth": depth}},
        warnings=dataset.warnings + _if_cut_short(earlier, depth),
        answered={view: rows for view, rows in dataset.answered.items() if view not in earlier},
        recorded=records,
    )


def blind_to(dataset: Dataset, hidden: np.ndarray, rows: np.ndarray) -> Cases:
    """The cases at `rows` of a whole dataset, as they would be if the `hidden` had no grades."""
    assert dataset.recorded is not None
    records = replace(dataset.recorded, conventions=dataset.conventions)
    of_findings = {
        view: findings.grades.mask(hidden[findings.case])
        for view, findings in records.cases.by_view.items()
        if findings.grades is not None
    }
    ungraded = replace(records, cases=records.cases.with_finding_grades(of_findings)).with_facts(
        own_low=np.where(hidden, 0, records.own_low),
        own_high=np.where(hidden, len(records.scale) - 1, records.own_high),
    )
    return with_history(ungraded[rows], ungraded).cases


def _last_graded(dataset: Dataset) -> str | None:
    """When the last case was of whose grade anything is known."""
    low, high = dataset.bounds
    moments = dataset.when.end[(low > 0) | (high < len(dataset.scale) - 1)]
    return dataset.when.calendar.text(moments.max()) if len(moments) else None


def last_learned(trained: Trained) -> str | None:
    """When the last graded case of a model's training data was. Old models do not say."""
    return trained.conventions.get(TRACK_RECORD, {}).get("last")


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
        order = in_order(records, self.ranks)
        return order[says_something[order]]

    @cached_property
    def time_index(self) -> TimeIndex:
        """Of the records in `order`."""
        return self._index_of(self.order)

    def earlier_view(self, name: str) -> EarlierView:
        """Find the records that each case may read in an `earlier` view."""
        view = self.dataset.spec.views[name]
        thing = self.timeline.thing
        reach = Reach.of(view.earlier or "")
        until = self.time_index.until(thing, self.moment)
        if reach.unit == "case":
            n_cases = int(min(reach.amount, len(self.time_index)))
            first = np.maximum(self.time_index.first(thing), until - n_cases)
        else:
            moments = self.timeline.moments
            limits = moments.back(reach, self.dataset.spec.timing.at, f"`earlier` of view {name!r}")
            first = self.time_index.within(thing, moments, *limits)
        place_in_order = np.empty(len(self.records), np.int64)
        place_in_order[self.order] = np.arange(len(self.order))
        findings = self.records.cases.by_view[name]
        features = FeatureTable(
            {column: findings.features.array(column) for column in view.features},
            findings.features.labels,
        )
        return EarlierView(self.time_index, features, place_in_order[findings.case], first, until)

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
        cases.plain_names = plain_names(self.dataset.spec, cases.types)
        cases.times = self.moment
        cases.in_reach = {name: view.in_reach for name, view in earlier.items()}
        return cases

    def visits_back(self, readers: np.ndarray, cases_ago: np.ndarray) -> np.ndarray:
        """A row in `records` of the visit that each of these cases knows by its CASES_AGO."""
        opens = self.time_index.opens_moment
        until = self.time_index.until(self.timeline.thing[readers], self.moment[readers])
        return self.order[np.flatnonzero(opens)[opens.cumsum()[until - 1] - cases_ago]]

    def _index_of(self, rows: np.ndarray) -> TimeIndex:
        return TimeIndex(self.records.when.thing[rows], self.records.when.moments[rows])

    @cached_property
    def last_graded(self) -> np.ndarray:
        """For each case, the row in `records` of its thing's last graded case, or else -1."""
        first, until = self._graded_runs
        return np.append(self._graded, -1)[np.where(until > first, until - 1, -1)]

    @cached_property
    def _graded_runs(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each case's earlier grades begin and end among `_graded`."""
        thing = self.timeline.thing
        return self._graded_index.first(thing), self._graded_index.until(thing, self.moment)

    @cached_property
    def _graded(self) -> np.ndarray:
        return self.order[self.ranks[self.order] != UNKNOWN]

    @cached_property
    def _graded_index(self) -> TimeIndex:
        return self._index_of(self._graded)

    @cached_property
    def _from_grades(self) -> dict[str, Array]:
        """The features that each case gets from the earlier grades."""
        ranks, numbers = grade_features(
            self._graded_index, self.ranks[self._graded], *self._graded_runs
        )
        readers = np.flatnonzero(self.last_graded >= 0)
        since = np.full(len(self.moment), np.nan)
        since[readers] = self._ages(readers, self.last_graded[readers])
        numbers[age_name(self.timeline, SINCE)] = since
        return {name: self._grades(values) for name, values in ranks.items()} | numbers

    def _ages(self, readers: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self.timeline.moments.ages(readers, self.records.when.moments, rows)

    def _grades(self, ranks: np.ndarray) -> pd.Categorical:
        return pd.Categorical.from_codes(ranks, dtype=self._scale_as_texts)

    @cached_property
    def _scale_as_texts(self) -> pd.CategoricalDtype:
        no_grades = as_grades(np.empty(0, dtype=int), self.dataset.spec)
        return no_grades.rename_categories(str).dtype

    def _earlier_findings(self, name: str, view: EarlierView, depth: int) -> Findings:
        """Give each earlier finding its age, its grade, and what its reading case shares."""
        rows, readers = view.findings(depth)
        record = view.case[rows]
        visit = self.time_index.opens_moment.cumsum()
        ranks = self.ranks[self.records.cases.case_index(name)]
        if self.dataset.spec.use_finding_grades:
            of_findings = self.records.finding_ranks[name]
            ranks = np.where(of_findings == UNKNOWN, ranks, of_findings)
        added = {
            str(column): values[readers]
            for column, values in self.timeline.shared.arrays().items()
            if column not in view.features.names
        }
        added[age_name(self.timeline, AGO)] = self._ages(readers, self.order[record])
        added[CASES_AGO] = visit[view.until[readers] - 1] - visit[record] + 1.0
        added[GRADE_THEN] = self._grades(ranks[rows])
        added |= {column: self._from_grades[column][readers] for column in BESIDE_EARLIER_FINDINGS}
        return Findings(_beside(view.features.take(rows), added), readers)

    def _summaries(self, views: dict[str, EarlierView]) -> dict[str, np.ndarray]:
        """The counts of earlier findings, the sums of their ranks, and their numbers in short."""
        spec = self.dataset.spec.recorded_by or self.dataset.spec
        found: dict[str, np.ndarray] = {}
        for name, view in views.items():
            if spec.views[name].has_table or spec.views[name].present:
                last, mean = count_names(name)
                found[last], found[mean] = view.totals(np.ones(len(view.case)))
                if spec.views[name].grade and spec.use_finding_grades:
                    ranks = np.maximum(self.records.finding_ranks[name], 0)
                    last, mean = severity_names(name)
                    found[last], found[mean] = view.totals(ranks)
            for column in self.dataset.spec.views[name].features:
                if self.dataset.kinds[column] == "number":
                    last, mean = self.dataset.spec.summary_names(name, column)
                    found[last], found[mean] = view.summary(column)
        return found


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
    are_the_things = dataset.origins and [dataset.spec.group] == dataset.spec.timing.of
    if dataset.cases.groups is not None and not are_the_things:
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


def grade_features(
    cases: TimeIndex, ranks: np.ndarray, first: np.ndarray, until: np.ndarray
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Sum up the grades in each run of `cases` from `first` to `until`. `ranks` are theirs.

    Returns the features that are ranks, with UNKNOWN for none, and those that are numbers, with
    NaN. Cases of one moment have no order, so they count as one visit, with their worst grade.
    """
    starts = np.flatnonzero(cases.opens_moment)
    visit_ranks = np.maximum.reduceat(ranks, starts)
    visits_before = np.append(0, cases.opens_moment.cumsum())
    n_visits = visits_before[until] - visits_before[first]
    until = visits_before[until]
    running_total = np.append(0, visit_ranks.cumsum())

    def nth_last(values: np.ndarray, n: int, absent: float) -> np.ndarray:
        return np.append(values, absent)[np.where(n_visits >= n, until - n, -1)]

    def mean_of_last(n: np.ndarray) -> np.ndarray:
        total = running_total[until] - running_total[until - n]
        return np.asarray(total / np.where(n, n, np.nan))

    # Each thing's ranks are lifted above those before it, so that one running maximum serves all.
    lift = cases.first(cases.thing[starts]) * (visit_ranks.max(initial=0) + 1)
    worst_so_far = np.maximum.accumulate(visit_ranks + lift) - lift

    grades = {name: nth_last(visit_ranks, n, UNKNOWN) for n, name in enumerate(LAST_GRADES, 1)}
    grades[WORST] = nth_last(worst_so_far, 1, UNKNOWN)
    numbers = {name: mean_of_last(np.minimum(n_visits, n)) for name, n in RECENT.items()}
    numbers[MEAN] = mean_of_last(n_visits)
    numbers[COUNT] = n_visits.astype(float)
    return grades, numbers


@dataclass(frozen=True, eq=False)
class EarlierView:
    """One `earlier` view of the records, as some cases may read it.

    Attributes
    ----------
    features, case : the view's findings, and the position in `records` of each one's case.
    first, until : for each reading case, the run of `records` that is in its reach.
    """

    records: TimeIndex
    features: FeatureTable
    case: np.ndarray
    first: np.ndarray
    until: np.ndarray

    @property
    def in_reach(self) -> np.ndarray:
        """Which reading cases have some record in their reach."""
        return self.until > self.first

    def size(self, depth: int) -> int:
        """The number of findings, if each case reads at most `depth` earlier cases."""
        start, end = self._runs(depth)
        return int((end - start).sum())

    def findings(self, depth: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows in `features` of those findings, and the case that reads each."""
        places, readers = spans(*self._runs(depth))
        return self._order[places], readers

    def totals(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sum of a value of each finding: last time, and per case in reach."""
        sums = np.bincount(self.case, weights=values, minlength=len(self.records)).astype(float)
        return self._last_time(sums, np.add), self._ratio_in_reach(sums, np.ones(len(sums)))

    def summary(self, column: str) -> tuple[np.ndarray, np.ndarray]:
        """For a column of numbers, its largest value last time, and its mean in reach."""
        values = np.asarray(self.features.array(column), dtype=float)
        n_records = len(self.records)
        largest = np.full(n_records, np.nan)
        np.fmax.at(largest, self.case, values)
        filled = ~np.isnan(values)
        totals = np.bincount(self.case[filled], weights=values[filled], minlength=n_records)
        counts = np.bincount(self.case[filled], minlength=n_records)
        return self._last_time(largest, np.fmax), self._ratio_in_reach(totals, counts)

    @cached_property
    def _order(self) -> np.ndarray:
        """The findings in the order of `records`."""
        return np.argsort(self.case, kind="stable")

    @cached_property
    def _starts(self) -> np.ndarray:
        """Where in that order the findings of each record begin, and where the last one's end."""
        return np.searchsorted(self.case[self._order], np.arange(len(self.records) + 1))

    def _runs(self, depth: int) -> tuple[np.ndarray, np.ndarray]:
        """Where in that order the findings begin and end that each case reads."""
        return self._starts[np.maximum(self.first, self.until - depth)], self._starts[self.until]

    def _last_time(self, values: np.ndarray, combine: np.ufunc) -> np.ndarray:
        """Combine the values of all records of the latest moment in reach."""
        opens = self.records.opens_moment
        by_moment = combine.reduceat(values, np.flatnonzero(opens))
        by_record = by_moment[opens.cumsum() - 1]
        return np.append(by_record, np.nan)[np.where(self.in_reach, self.until - 1, -1)]

    def _ratio_in_reach(self, totals: np.ndarray, counts: np.ndarray) -> np.ndarray:
        count = self._sum_in_reach(counts.astype(float))
        return np.asarray(self._sum_in_reach(totals) / np.where(count, count, np.nan))

    def _sum_in_reach(self, values: np.ndarray) -> np.ndarray:
        # Running totals start again with each thing, so no other thing's rounding reaches it.
        running = pd.Series(values).groupby(self.records.thing, sort=False).cumsum().to_numpy()
        readers = self.in_reach
        first = self.first[readers]
        last = self.until[readers] - 1
        sums = np.zeros(len(readers))
        sums[readers] = running[last] - running[first] + values[first]
        return sums
