"""Validated data: the cases, what is known of their grades, and where they came from."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from molcore import Cases
from molcore.columns import Convention, type_named
from molcore.internal import (
    UNKNOWN,
    FeatureTable,
    case_prefixed,
    concat_arrays,
    finding_bounds,
    finding_ranks,
    group_codes,
    name_key,
    piece_floors,
    resolve_scale,
)
from molcore_schemas._hashing import row_hashes
from molcore_schemas._moments import Calendar, Moments
from molcore_schemas._problems import Problem, problem_table
from molcore_schemas._spec.model import Spec
from molcore_schemas._spec.sections import TRACK_RECORD
from molcore_schemas._threads import each

JOINT = "\x1f"
"""Between the id columns in a case's key."""

Grade = str | int | float


@dataclass(frozen=True)
class Trained:
    """How a model's training data was read, so that other cases are read alike.

    The default, which holds nothing, stands for data that no model has been trained on yet.

    Attributes
    ----------
    kinds : the type of each feature.
    conventions : how each column is written.
    spec : the model's spec. Each feature must then be in the table that had it in training.
    """

    kinds: Mapping[str, str] = field(default_factory=dict)
    conventions: Mapping[str, Convention] = field(default_factory=dict)
    spec: Spec | None = None

    @property
    def all_kinds(self) -> dict[str, str]:
        """`kinds`, with that of the column `history.at`."""
        if self.spec is None or self.spec.history is None:
            return dict(self.kinds)
        return {**self.kinds, self.spec.history.at: self.conventions[TRACK_RECORD]["at"]}


@dataclass(frozen=True, eq=False)
class Timeline:
    """Which thing each case is of, and when it was. Each attribute has an entry per case.

    Attributes
    ----------
    things : a column of categories for each of `history.of`.
    moments : a case reads the cases of its thing that ended before it started.
    shared : the shared features, which a case has even if it has no finding.
    """

    things: pd.DataFrame
    moments: Moments
    shared: FeatureTable

    @classmethod
    def concat(cls, parts: Sequence[Timeline]) -> Timeline:
        """Join timelines. If their things have the same categories, these stay as they are."""
        return cls(
            things=pd.concat([part.things for part in parts]).astype("category"),
            moments=Moments.concat([part.moments for part in parts]),
            shared=FeatureTable.concat([part.shared for part in parts]),
        )

    def __getitem__(self, rows: np.ndarray) -> Timeline:
        return Timeline(self.things.iloc[rows], self.moments[rows], self.shared.take(rows))

    @property
    def start(self) -> np.ndarray:
        return self.moments.start

    @property
    def end(self) -> np.ndarray:
        return self.moments.end

    @property
    def calendar(self) -> Calendar:
        return self.moments.calendar

    @cached_property
    def thing(self) -> np.ndarray:
        """A number for each case's thing. Timelines with the same categories number them alike."""
        columns = [column.array for _, column in self.things.items()]
        sizes = [len(column.categories) + 1 for column in columns]
        return np.asarray(np.ravel_multi_index([column.codes + 1 for column in columns], sizes))

    @property
    def names(self) -> np.ndarray:
        """Each case's thing, as one text."""
        _, first_cases, thing = np.unique(self.thing, return_index=True, return_inverse=True)
        rows = self.things.iloc[first_cases].to_numpy(object)
        return np.array([" ".join(map(str, row)) for row in rows], dtype=object)[thing]


@dataclass(frozen=True, eq=False)
class CaseFacts:
    """A table with a row for each case. A further fact needs only a field here.

    Attributes
    ----------
    keys : the case's id columns, joined into one text.
    own_low, own_high : the lowest and highest rank that the case's own columns allow.
    listed_in : the file whose table of cases has it.
    row_numbers : in a partition, the number of its first row among those of all partitions.
    periods : its value of `split.column`, or its moment under `history`.
    placed : in a part of larger data, the masks of `sides` as columns.
    carried : columns to copy into a worklist, as they are written.
    timeline : under `history`, its thing and its moment.
    asked : whether all that is known of its grade comes from experts' answers.
    """

    keys: pd.Index
    own_low: np.ndarray
    own_high: np.ndarray
    listed_in: pd.Categorical | None = None
    row_numbers: np.ndarray | None = None
    periods: Moments | None = None
    placed: np.ndarray | None = None
    carried: pd.DataFrame | None = None
    timeline: Timeline | None = None
    asked: np.ndarray | None = None

    @classmethod
    def concat(cls, parts: Sequence[CaseFacts]) -> CaseFacts:
        """Join tables of facts. A fact is kept if every part has it."""
        by_part = [part.known() for part in parts]
        shared_names = [name for name in by_part[0] if all(name in facts for facts in by_part)]
        return cls(**{name: _joined([facts[name] for facts in by_part]) for name in shared_names})

    def known(self) -> dict[str, Any]:
        """The facts that it has, by name."""
        every = {fact.name: getattr(self, fact.name) for fact in fields(self)}
        return {name: values for name, values in every.items() if values is not None}

    def __getitem__(self, rows: np.ndarray) -> CaseFacts:
        chosen = {
            name: values.iloc[rows] if isinstance(values, pd.DataFrame) else values[rows]
            for name, values in self.known().items()
        }
        return CaseFacts(**chosen)


def _joined(parts: list[Any]) -> Any:
    """One fact of several tables, end to end."""
    first, *others = parts
    if isinstance(first, Timeline | Moments):
        return type(first).concat(parts)
    if isinstance(first, pd.DataFrame):
        return pd.concat(parts, ignore_index=True)
    if isinstance(first, pd.Index):
        return first.append(others)
    return concat_arrays(parts)


@dataclass(frozen=True, eq=False)
class Dataset:
    """The validated cases of a spec, and what is known of their grades. `load_dataset` makes it.

    It has a length, and is indexed by positions or by a mask.

    Attributes
    ----------
    spec : Spec
    cases : Cases
        With the grades of findings that the tables hold, whatever `use_finding_grades` says, and
        those that experts have given to pieces.
    warnings : list of str
    """

    spec: Spec
    cases: Cases
    facts: CaseFacts
    kinds: dict[str, str] = field(default_factory=dict)
    """The type of each feature."""
    conventions: dict[str, Convention] = field(default_factory=dict)
    """How each column is written."""
    origins: dict[str, pd.DataFrame] = field(default_factory=dict)
    """Per view, the file and line of each row that was read. A finding's label is its row here."""
    answered: dict[str, pd.Index] = field(default_factory=dict)
    """Per view, the labels of the findings that experts have graded."""
    recorded: Dataset | None = None
    """Under `history`, all cases with their own findings."""
    is_upcoming: bool = False
    """Whether each case is the next one of a thing, made up from that thing's `recorded` cases."""
    warnings: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    """What `invalid_rows: skip` left out."""
    n_skipped_cases: int = 0

    @classmethod
    def from_cases(
        cls, cases: Cases, low: np.ndarray, high: np.ndarray, scale: Sequence[Grade]
    ) -> Dataset:
        """Wrap cases that were made in memory, such as simulated ones, with bounds on the ranks."""
        views = {
            view: {"features": [str(name) for name in cases.features(view).names]}
            for view in cases.views
        }
        spec = Spec.model_validate({"name": "memory", "data": "-", "scale": scale, "views": views})
        keys = pd.RangeIndex(len(cases)).astype(str)
        return cls(spec, cases, CaseFacts(keys, own_low=low, own_high=high))

    @classmethod
    def concat(cls, parts: Sequence[Dataset]) -> Dataset:
        """Join datasets that were read alike, end to end. Warnings and problems are the first's.

        The first one's findings keep their labels. The others' follow their rows in `origins`.
        """
        n_rows_before = Counter[str]()
        shifted = []
        for part in parts:
            shifted.append(_with_shifted_labels(part, n_rows_before))
            n_rows_before.update({view: len(rows) for view, rows in part.origins.items()})
        origins = {}
        for view in parts[0].origins:
            table = FeatureTable.concat([FeatureTable.of(part.origins[view]) for part in parts])
            origins[view] = pd.DataFrame(table.arrays())
        answered: dict[str, pd.Index] = {}
        for part in shifted:
            for view, labels in part.answered.items():
                answered[view] = answered[view].append(labels) if view in answered else labels
        return replace(
            parts[0],
            cases=Cases.concat([part.cases for part in shifted]),
            facts=CaseFacts.concat([part.facts for part in shifted]),
            origins=origins,
            answered=answered,
            recorded=None,
        )

    def __len__(self) -> int:
        return len(self.cases)

    def __getitem__(self, rows: np.ndarray) -> Dataset:
        if rows.dtype == bool and rows.all():
            return self
        return replace(self, cases=self.cases[rows], facts=self.facts[rows])

    def with_facts(self, **facts: Any) -> Dataset:
        """The same dataset, with other values of these fields of `CaseFacts`."""
        return replace(self, facts=replace(self.facts, **facts))

    @property
    def keys(self) -> pd.Index:
        return self.facts.keys

    @property
    def own_low(self) -> np.ndarray:
        return self.facts.own_low

    @property
    def own_high(self) -> np.ndarray:
        return self.facts.own_high

    @property
    def listed_in(self) -> pd.Categorical | None:
        return self.facts.listed_in

    @property
    def row_numbers(self) -> np.ndarray:
        """Of a dataset that is known to be a partition, or to come from partitions."""
        assert self.facts.row_numbers is not None
        return self.facts.row_numbers

    @property
    def periods(self) -> np.ndarray | None:
        return None if self.facts.periods is None else self.facts.periods.end

    @property
    def placed(self) -> np.ndarray | None:
        return self.facts.placed

    @property
    def carried(self) -> pd.DataFrame | None:
        return self.facts.carried

    @property
    def timeline(self) -> Timeline | None:
        return self.facts.timeline

    @property
    def when(self) -> Timeline:
        """The timeline of a dataset that is known to have one."""
        assert self.facts.timeline is not None
        return self.facts.timeline

    @property
    def extras(self) -> dict[str, pd.Series]:
        """Further columns, typed. Each is indexed by case, with an entry per different value."""
        return self.cases.extras

    @property
    def scale(self) -> list[Grade]:
        return self.spec.scale

    @property
    def trained(self) -> Trained:
        """How to read other cases for a model that is trained on these."""
        return Trained(self.kinds, self.conventions, self.spec)

    @cached_property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The cases' own bounds, narrowed by the grades of their findings where that is needed.

        Graded pieces do not narrow them. Only a severe piece could make a case's grade exact, so
        the cases that were graded in that way would be no fair sample.
        """
        worst, all_graded = finding_bounds(self.cases, resolve_scale(self.scale))
        low = np.maximum(self.own_low, worst)
        return low, np.where(all_graded & (self.own_low < self.own_high), low, self.own_high)

    @property
    def ranks(self) -> np.ndarray:
        """Each case's rank, or UNKNOWN if it is not known exactly."""
        low, high = self.bounds
        return np.where(low == high, low, UNKNOWN)

    @property
    def finding_ranks(self) -> dict[str, np.ndarray]:
        """Per view, each finding's known rank or UNKNOWN."""
        return finding_ranks(self.cases, resolve_scale(self.scale))

    @property
    def piece_floors(self) -> np.ndarray:
        """For each case, the highest rank of a graded piece, or UNKNOWN."""
        return piece_floors(self.cases, resolve_scale(self.scale))

    @property
    def n_graded_pieces(self) -> int:
        by_view = [findings.graded_pieces for findings in self.cases.by_view.values()]
        return sum(len(pieces or ()) for view in by_view if view is not None for pieces in view)

    @property
    def y(self) -> pd.Categorical:
        """Each case's grade, ordered by the scale; missing where it is not known exactly."""
        return as_grades(self.ranks, self.spec)

    @property
    def at_least(self) -> pd.Categorical:
        """The least severe grade that a partly graded case may have; missing for the others."""
        low, high = self.bounds
        floor = np.maximum(low, self.piece_floors)
        return as_grades(np.where((floor > 0) & (low < high), floor, UNKNOWN), self.spec)

    @property
    def at_most(self) -> pd.Categorical:
        """The most severe grade that a partly graded case may have; missing for the others."""
        low, high = self.bounds
        has_ceiling = (high < len(self.scale) - 1) & (low < high)
        return as_grades(np.where(has_ceiling, high, UNKNOWN), self.spec)

    @property
    def scorable(self) -> np.ndarray:
        """Which cases have a finding and an exact grade."""
        return (self.ranks != UNKNOWN) & self.cases.counts().any(axis=1)

    @property
    def informative(self) -> np.ndarray:
        """Which cases have a finding, and something known of a grade: theirs or a part's."""
        low, high = self.bounds
        known = (low > 0) | (high < len(self.scale) - 1) | (self.piece_floors != UNKNOWN)
        for findings in self.training_cases.by_view.values():
            if findings.grades is not None:
                known[findings.case[findings.grades.notna().to_numpy()]] = True
        return known & self.cases.counts().any(axis=1)

    @property
    def training_cases(self) -> Cases:
        """What to learn from. Under `use_finding_grades: false`, only answers grade findings."""
        if self.spec.use_finding_grades:
            return self.cases
        answers = {}
        for view, labels in self.answered.items():
            grades = self.cases.finding_grades(view)
            if grades is not None:
                answers[view] = grades.where(grades.index.isin(labels))
        return self.cases.with_finding_grades(answers)

    @property
    def split_keys(self) -> pd.Index | np.ndarray:
        """What decides each case's side of the holdout: its group, or else its id."""
        if self.cases.groups is None or self.spec.history:
            return self.keys
        return self.cases.groups

    @property
    def group_codes(self) -> np.ndarray:
        """A number for each case's group."""
        return group_codes(self.cases.groups, len(self))

    @property
    def skipped(self) -> pd.DataFrame:
        """A row for each problem whose line `invalid_rows: skip` left out."""
        return problem_table(self.problems)

    def id_table(self, reserved: Iterable[str] = ()) -> pd.DataFrame:
        """The id columns of the cases, headed so that none is named like a `reserved` column."""
        table = self.cases.ids.to_frame(index=False)
        return table.set_axis(case_headings(table.columns, reserved), axis=1)

    @cached_property
    def digest(self) -> str:
        """A hash of the values. The form of the files and the order of rows do not change it."""
        return self.digest_of(self.hash_sums())

    def digest_of(self, sums: np.ndarray) -> str:
        """The digest of cases with these columns, from their partitions' added `hash_sums`."""
        columns = {view: self._sorted_columns(view) for view in sorted(self.cases.views)}
        described = json.dumps([self.scale, columns, sums.tolist()])
        return hashlib.sha256(described.encode()).hexdigest()[:32]

    def hash_sums(self) -> np.ndarray:
        """The sum of a hash of each case, and for each view that of a hash of each finding."""
        of_cases = [pd.array(self.keys, "str"), *self.bounds]
        if self.periods is not None:
            of_cases.append(self.periods)
        if self.cases.groups is not None:
            of_cases.append(pd.array(self.cases.groups, "str"))
        case_hashes = row_hashes(of_cases, len(self))
        ranks = self.finding_ranks

        def sum_of(view: str) -> int:
            findings = self.cases.by_view[view]
            of_findings = [case_hashes[findings.case], ranks[view]]
            if findings.deciding is not None:
                of_findings.append(pd.array([str(mark) for mark in findings.deciding], "str"))
            if findings.graded_pieces is not None and any(findings.graded_pieces):
                of_findings.append(pd.array(list(map(str, findings.graded_pieces)), "str"))
            of_findings += [column.array for _, column in self.contents(view).items()]
            return int(row_hashes(of_findings, len(findings.case)).sum())

        by_view = each(sum_of, sorted(self.cases.views), len(self))
        return np.array([int(case_hashes.sum()), *by_view.values()], dtype=np.uint64)

    def contents(self, view: str) -> pd.DataFrame:
        """A view's findings as they are hashed: a picture by its content, and not by its path."""
        table = self.cases.features(view)
        kinds = self.cases.types | self.kinds
        contents = {
            column: type_named(kinds[column]).for_digest(table.series(column))
            for column in self._sorted_columns(view)
        }
        return pd.DataFrame(contents, copy=False)

    def _sorted_columns(self, view: str) -> list[str]:
        return sorted(self.cases.features(view).names, key=str)  # type: ignore[arg-type]


def _with_shifted_labels(dataset: Dataset, by: Counter[str]) -> Dataset:
    """Add a number, for each view, to everything that names rows of `origins`."""
    if not by.total():
        return dataset

    def shifted(table: FeatureTable, view: str) -> FeatureTable:
        return FeatureTable(table.arrays(), table.labels + by[view])

    views = {
        view: replace(findings, features=shifted(findings.features, view))
        for view, findings in dataset.cases.by_view.items()
    }
    if dataset.timeline is not None:
        shared = shifted(dataset.timeline.shared, TRACK_RECORD)
        dataset = dataset.with_facts(timeline=replace(dataset.timeline, shared=shared))
    answered = {view: labels + by[view] for view, labels in dataset.answered.items()}
    return replace(dataset, cases=dataset.cases.with_views(views), answered=answered)


def case_headings(names: Iterable[str], reserved: Iterable[str]) -> list[str]:
    """Put "case_" before each name that a reader would take for one of the `reserved` ones."""
    return case_prefixed(names, reserved, key=name_key)


def as_grades(ranks: np.ndarray, spec: Spec) -> pd.Categorical:
    """The grades of these ranks, ordered by the scale, and missing for UNKNOWN."""
    return pd.Categorical.from_codes(ranks, spec.scale, ordered=True)


def finding_rows(dataset: Dataset, case: int, view: str) -> slice:
    """The rows of a case's findings among all of their view."""
    return slice(*np.searchsorted(dataset.cases.case_index(view), [case, case + 1]).tolist())
