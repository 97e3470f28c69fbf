"""Reads one partition, and says of all partitions together what the reader says of one dataset."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from molcore import Cases
from molcore.internal import Findings
from molcore.limits import MAX_CATEGORIES
from molcore_schemas._checking.columns import Columns
from molcore_schemas._checking.ids import ROW, number_ids, usual_groups
from molcore_schemas._checking.linking import too_many_categories
from molcore_schemas._checking.opening import SpecFiles
from molcore_schemas._checking.parsed import stacked
from molcore_schemas._checking.reader import read_tables, settle_columns
from molcore_schemas._checking.rows import select_rows
from molcore_schemas._columns.category import Spellings, usual_spellings
from molcore_schemas._dataset import Dataset
from molcore_schemas._hashing import mixed, row_hashes
from molcore_schemas._partitions.dealing import Plan, Shard, gathered
from molcore_schemas._problems import DataError, Problem
from molcore_schemas._profile import grade_counts
from molcore_schemas._spec.model import Spec
from molcore_schemas._worksheets.answers import answers_file

Settled = tuple[dict[str, str], dict[str, Any]]
"""The kinds and conventions by which every partition is read."""


@dataclass(frozen=True, eq=False)
class Partition:
    """What was read. There is no `dataset` if the data is `refused`, or if no case is left here.

    Each case's number among all rows is in `dataset.extras[ROW]`, and each finding's in
    `dataset.origins[view][ROW]`.
    """

    dataset: Dataset | None
    problems: list[Problem]
    notes: list[Problem]
    refused: bool = False
    spellings: dict[str, Counter[str]] = field(default_factory=dict)


def unsupported(spec: Spec, graded: bool) -> list[str]:
    """What the spec has that cannot be read by partition."""
    found: dict[str, Any] = {"`history`": spec.history}
    if graded:
        found["`worksheets`"] = spec.worksheets
        found[f"the answers in {answers_file(spec).name}"] = answers_file(spec).exists()
    return [name for name, there in found.items() if there]


def settled(plan: Plan, shards: Sequence[Shard]) -> Settled:
    """As one partition shows them. It holds a random share of the rows of every file."""
    files = _opened(plan, shards)
    columns = Columns(files.spec, {}, {})
    if files.problems:
        raise DataError(files.problems)
    number_ids(files.tables)
    select_rows(files.spec, files.tables)
    settle_columns(files.spec, files.tables, columns)
    return columns.kinds, columns.conventions


def read_partition(plan: Plan, shards: Sequence[Shard], how: Settled | None) -> Partition:
    """With no `how` it settles that itself, and also judges whether the features are sound."""
    files = _opened(plan, shards)
    columns = Columns(files.spec, *(how or ({}, {})))
    try:
        dataset = read_tables(
            files.spec, files.tables, columns, not plan.trained, (), files.problems
        )
    except DataError as error:
        if error.problems[-1].code != "no-rows":
            return Partition(None, error.problems, [], refused=True)
        return Partition(None, error.problems[:-1], [n for t in files.tables for n in t.notes])
    for view, origins in dataset.origins.items():
        origins[ROW] = stacked([t.ids[ROW] for t in files.tables if view in t.layout.views])
    notes = [note for own in files.tables for note in own.notes]
    spellings = {} if plan.trained else columns.spellings(files.tables)
    bare = replace(dataset, problems=[], warnings=[])
    return Partition(bare, dataset.problems, notes, spellings=spellings)


def _opened(plan: Plan, shards: Sequence[Shard]) -> SpecFiles:
    whole = gathered(shards)
    files, places = plan.opened([shard.table for shard in whole])
    for own, place in places.items():
        own.ids[ROW] = whole[place].numbers
    return files


@dataclass(eq=False)
class Census:
    """What partitions hold, in a form that adds up.

    Attributes
    ----------
    counts : as `grade_counts` gives them, and the numbers of "skipped" and "informative" cases.
    sums : `Dataset.hash_sums`.
    spellings : `Columns.spellings`.
    groups : the names of the groups, as Arrow strings.
    """

    problems: list[Problem] = field(default_factory=list)
    notes: list[Problem] = field(default_factory=list)
    refused: bool = False
    counts: Counter[Any] = field(default_factory=Counter)
    sums: Any = 0
    spellings: dict[str, Counter[str]] = field(default_factory=dict)
    groups: list[Any] = field(default_factory=list)

    @classmethod
    def of(cls, partition: Partition) -> Census:
        census = cls(partition.problems, partition.notes, partition.refused)
        if (dataset := partition.dataset) is None:
            return census
        spec, cases = dataset.spec, dataset.cases
        census.counts, census.sums = grade_counts(dataset), dataset.hash_sums()
        census.counts["skipped"] = dataset.n_skipped_cases
        census.counts["informative"] = int(dataset.informative.sum())
        census.spellings = partition.spellings
        if cases.groups is not None and [spec.group] != spec.case:
            census.groups = [pa.array(pd.unique(cases.groups), pa.string())]
        return census

    def add(self, other: Census) -> None:
        self.problems += other.problems
        self.notes += other.notes
        self.refused |= other.refused
        self.counts.update(other.counts)
        self.sums = self.sums + other.sums
        for column, counts in other.spellings.items():
            self.spellings.setdefault(column, Counter()).update(counts)
        self.groups += other.groups
        if len(self.groups) > 16:
            self.groups = [pc.unique(pa.chunked_array(self.groups))]

    def respelt_groups(self) -> dict[str, str]:
        """One partition may have only 7, and another only 007, which would split the group."""
        return usual_groups(pc.unique(pa.chunked_array(self.groups))) if self.groups else {}

    def with_all_categories(self, spec: Spec, how: Settled) -> tuple[Settled, bool]:
        """`how` with the names of all partitions, and whether it reads any cell otherwise."""
        kinds, conventions, respelt = how[0], dict(how[1]), False
        for column, counts in self.spellings.items():
            is_category = kinds[column] == "category"
            apart = is_category and spec.accepts("spelling-conflict", column)
            names = sorted(counts) if apart else usual_spellings(counts)
            if is_category and len(names) > MAX_CATEGORIES:
                raise DataError([too_many_categories("the data", column, len(names))])
            before, after = Spellings(conventions[column]["names"]), Spellings(names)
            respelt |= any(before.usual(name) != after.usual(name) for name in counts)
            conventions[column] = conventions[column] | {"names": names}
        return (kinds, conventions), respelt


def merged(problems: Iterable[Problem], n_partitions: int) -> list[Problem]:
    """Each problem once, with the lines of all partitions."""
    alike: dict[tuple[Any, ...], list[Problem]] = {}
    for p in problems:
        # One that names no line may give counts, which differ from partition to partition.
        alike.setdefault((p.file, p.column, p.code, p.fault if p.lines else p.remedy), []).append(p)
    return [problem for own in alike.values() for problem in _as_one(own, n_partitions)]


def _as_one(problems: list[Problem], n_partitions: int) -> list[Problem]:
    first = problems[0]
    if first.lines:
        rows = {n: v for p in problems for n, v in zip(p.lines, p.values or p.lines, strict=True)}
        lines = sorted(rows)
        return [replace(first, lines=lines, values=[str(rows[n]) for n in lines if first.values])]
    faults = Counter(problem.fault for problem in problems)
    everywhere = [fault for fault, n in faults.items() if n >= n_partitions]
    if first.code == "unused-key":  # what one partition lacks, another may have
        return [replace(first, fault=fault) for fault in everywhere]
    partial = f"{first.fault} (in one of {n_partitions} partitions)"
    exact = n_partitions == 1 or (everywhere and first.code != "rows-left-out")
    return [replace(first, fault=fault) for fault in (everywhere if exact else [partial])]


def lots(dataset: Dataset) -> np.ndarray:
    """For each case, a number from 0 to 1 that follows from its id. A sample has the lowest.

    So the sample of today's data has the cases of yesterday's, and the two can be compared.
    """
    return mixed(~row_hashes([pd.array(dataset.keys, "str")], len(dataset))) / 2.0**64


def examples(dataset: Dataset) -> dict[tuple[Any, ...], int]:
    """The first case with each grade, view, category and tag, and with each size of a number.

    A model knows only the columns that it has met, so these join the sample that it starts from.
    """
    found: dict[tuple[Any, ...], int] = {("grade", r): case for r, case in _firsts(dataset.ranks)}
    for view in dataset.cases.views:
        owner = dataset.cases.case_index(view)
        found |= {(view, "none", none): case for none, case in _firsts(_lacks(dataset, owner))}
        for column, values in dataset.cases.findings(view).items():
            marks = _marks(values.reset_index(drop=True), dataset.kinds[column])
            rows = marks.index.to_numpy()
            found |= {(view, column, m): owner[rows[row]] for m, row in _firsts(marks.array)}
    return found


def _lacks(dataset: Dataset, owner: np.ndarray) -> np.ndarray:
    return np.bincount(owner, minlength=len(dataset)) == 0


def _marks(values: pd.Series, kind: str) -> pd.Series:
    if kind == "number":
        return pd.Series(np.sign(values) * (np.frexp(values.to_numpy())[1].clip(-9) + 10))
    return values if kind == "category" else values.explode() if kind == "tags" else values.isna()


def _firsts(values: Any) -> Iterator[tuple[Any, int]]:
    codes, distinct = pd.factorize(values)
    first = np.full(len(distinct) + 1, -1)
    first[codes[::-1]] = np.arange(len(codes))[::-1]  # of several, the last is assigned
    pairs = zip([*distinct.tolist(), None], first.tolist(), strict=True)
    return ((value, row) for value, row in pairs if row >= 0)


def joined(parts: Sequence[Dataset]) -> Dataset:
    """The cases of all, in the order of the files. It holds on to nothing else of the parts."""
    first, starts = parts[0], np.cumsum([0, *map(len, parts)])
    views, origins = {}, {}
    for view in first.cases.views:
        tables = [part.cases.findings(view) for part in parts]
        places = [p.origins[view].iloc[t.index] for p, t in zip(parts, tables, strict=True)]
        origins[view], grades = _frame(places), [part.cases.finding_grades(view) for part in parts]
        views[view] = Findings(
            _frame(tables),
            np.concatenate([p.cases.case_index(view) + n for p, n in zip(parts, starts)]),  # noqa: B905
            None if grades[0] is None else _column(grades),
        )

    def each(values: list[Any]) -> Any:
        return None if any(own is None for own in values) else stacked(values)

    ids = first.cases.ids.append([part.cases.ids for part in parts[1:]])
    declared = first.cases.types, first.cases.encoders, first.cases.pieces
    cases = Cases(views, ids, each([part.cases.groups for part in parts]), *declared)
    for name in first.extras:
        values = [part.extras[name] for part in parts]
        owners = [own.index.to_numpy() + n for own, n in zip(values, starts, strict=False)]
        cases.extras[name] = _column(values).set_axis(np.concatenate(owners))
    by_case = ("own_low", "own_high", "listed_in", "periods", "placed")
    whole = replace(
        first,
        cases=cases,
        keys=first.keys.append([part.keys for part in parts[1:]]),
        origins=origins,
        **{name: each([getattr(part, name) for part in parts]) for name in by_case},
    )
    return whole if len(parts) == 1 else whole[np.argsort(cases.extras[ROW].to_numpy())]


def _frame(tables: list[pd.DataFrame]) -> pd.DataFrame:
    columns = {name: _column([table[name] for table in tables]) for name in tables[0]}
    return pd.DataFrame(columns, pd.RangeIndex(sum(map(len, tables))), tables[0].columns)


def _column(parts: list[Any]) -> pd.Series:
    """pandas would turn categories into text, unless all parts have the same ones."""
    if isinstance(parts[0].dtype, pd.CategoricalDtype) and not parts[0].dtype.ordered:
        return pd.Series(stacked([part.array for part in parts]), name=parts[0].name)
    return pd.concat(parts, ignore_index=True)


def regrouped(dataset: Dataset, usual: dict[str, str]) -> Dataset:
    """With each group in its `usual` spelling."""
    if (groups := dataset.cases.groups) is None:
        return dataset
    cases, (codes, names) = copy(dataset.cases), pd.factorize(groups)
    cases.groups = np.array([usual.get(name, name) for name in names], dtype=object)[codes]
    return replace(dataset, cases=cases)
