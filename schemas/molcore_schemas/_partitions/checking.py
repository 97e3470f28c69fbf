"""Checks one partition with the reader of any other tables, and adds up what all of them hold."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from molcore.columns import type_named
from molcore.internal import Spellings, concat_arrays
from molcore.limits import MAX_CATEGORIES
from molcore_schemas._checking.columns import Columns
from molcore_schemas._checking.coverage import Coverage, check_coverage, coverage_of
from molcore_schemas._checking.ids import (
    composed,
    number_ids,
    usual_groups,
)
from molcore_schemas._checking.linking import too_many_categories
from molcore_schemas._checking.opening import SpecFiles
from molcore_schemas._checking.proofs import Evidence, Proofs
from molcore_schemas._checking.reader import (
    Extent,
    compare_files,
    parse_tables,
    read_tables,
    settle_columns,
)
from molcore_schemas._checking.rows import select_rows
from molcore_schemas._dataset import Dataset, Trained
from molcore_schemas._partitions.dealing import Plan, Shard
from molcore_schemas._problems import DataError, Problem, Spot, unaccepted
from molcore_schemas._profile import grade_counts
from molcore_schemas._spec.model import Spec

ROW = "row"
"""The column of a partition's `origins` that has each row's number among all partitions' rows."""
_MOST_GROUP_LISTS = 16
"""A census merges its lists of groups when it has more than this."""


@dataclass(frozen=True, eq=False)
class Partition:
    """What was read. There is no `dataset` if the data is `refused`, or if no case is left here.

    `shown` is what its cells prove of how their files are written. `groups` has the names in its
    rows, also in those that are left out, as any of them may be the usual spelling of another.
    """

    dataset: Dataset | None
    problems: list[Problem]
    notes: list[Problem]
    shown: Evidence
    groups: list[pa.Array]
    refused: bool = False
    spellings: dict[str, Counter[str]] = field(default_factory=dict)


def settled(plan: Plan, excerpt: Sequence[Shard], known: Evidence) -> Trained:
    """Settle the columns' kinds and conventions, once for all partitions."""
    files = plan.opened(excerpt, Proofs(known))
    if files.problems:
        raise DataError(files.problems)
    columns = Columns(files.spec, {}, {})
    number_ids(files.tables)
    select_rows(files.spec, files.tables)
    settle_columns(files.spec, files.tables, columns)
    return Trained(columns.kinds, columns.conventions)


def read_partition(
    plan: Plan, shards: Sequence[Shard], how: Trained, known: Evidence, is_first: bool
) -> Partition:
    """Check one partition, with the columns as `how` has them and by what is `known` of its files.

    The first one of training data also judges whether the features are sound.
    """
    proofs = Proofs(known)
    files = plan.opened(shards, proofs)
    columns = Columns(files.spec, how.kinds, how.conventions)
    groups = _group_names(files)
    graded = plan.trained is None
    extent = Extent.FIRST_PARTITION if graded and is_first else Extent.PARTITION

    def notes() -> list[Problem]:
        return [note for table in files.tables for note in table.notes]

    try:
        dataset = read_tables(
            files.spec,
            files.tables,
            columns,
            graded=graded,
            unopened=files.problems,
            extent=extent,
        )
    except DataError as error:
        if error.problems[-1].code == "no-rows":  # other partitions may have some
            return Partition(None, error.problems[:-1], notes(), proofs.shown, groups)
        return Partition(
            None, error.problems, notes=[], shown=proofs.shown, groups=[], refused=True
        )
    for view, origins in dataset.origins.items():
        tables = [table for table in files.tables if view in table.layout.views]
        origins[ROW] = concat_arrays([table.row_numbers for table in tables])
    return Partition(
        replace(dataset, problems=[], warnings=[]),
        dataset.problems,
        notes(),
        proofs.shown,
        groups,
        spellings=columns.spellings(files.tables) if graded else {},
    )


def _group_names(files: SpecFiles) -> list[pa.Array]:
    """The different names in each table, if partitions could spell a group in different ways."""
    column = files.spec.group
    if not column or [column] == files.spec.case or files.spec.accepts("id-spelling", column):
        return []
    tables = [
        table
        for table in files.tables
        if table.table.has(column) and len(table) and not table.is_listed
    ]
    return [composed(table.cells(column).encoded()[1]) for table in tables]


def compared(plan: Plan, excerpt: Sequence[Shard], how: Trained, known: Evidence) -> list[Problem]:
    """Compare the files with each other, once for all partitions. Those report all else."""
    files = plan.opened(excerpt, Proofs(known))
    if not files.tables:
        return []
    columns = Columns(files.spec, how.kinds, how.conventions)
    parse_tables(files.spec, files.tables, columns)
    return compare_files(files.spec, files.tables, columns)


@dataclass(eq=False)
class Census:
    """What partitions hold, in a form that adds up.

    Attributes
    ----------
    counts : as `grade_counts` gives them, and the numbers of "skipped" and "informative" cases.
    coverage : `coverage_of`.
    sums : `Dataset.hash_sums`.
    spellings : `Columns.spellings`.
    groups : the names of the groups.
    """

    problems: list[Problem] = field(default_factory=list)
    notes: list[Problem] = field(default_factory=list)
    refused: bool = False
    counts: Counter[Hashable] = field(default_factory=Counter)
    coverage: Coverage = field(default_factory=Counter)
    sums: Any = 0
    spellings: dict[str, Counter[str]] = field(default_factory=dict)
    groups: list[pa.Array] = field(default_factory=list)

    @classmethod
    def of(cls, partition: Partition) -> Census:
        census = cls(
            partition.problems, partition.notes, partition.refused, groups=partition.groups
        )
        dataset = partition.dataset
        if dataset is None:
            return census
        census.counts.update(grade_counts(dataset))
        census.counts["skipped"] = dataset.n_skipped_cases
        census.counts["informative"] = int(dataset.informative.sum())
        census.coverage = coverage_of(dataset)
        census.sums = dataset.hash_sums()
        census.spellings = partition.spellings
        return census

    def add(self, other: Census) -> None:
        self.problems += other.problems
        self.notes += other.notes
        self.refused |= other.refused
        self.counts.update(other.counts)
        self.coverage.update(other.coverage)
        self.sums = self.sums + other.sums
        for column, counts in other.spellings.items():
            self.spellings.setdefault(column, Counter()).update(counts)
        self.groups += other.groups
        if len(self.groups) > _MOST_GROUP_LISTS:
            self.groups = [pc.unique(pa.chunked_array(self.groups))]

    def missing_findings(self, spec: Spec) -> list[Problem]:
        """The problems of files whose cases lack their findings, in all partitions together."""
        return unaccepted(spec, check_coverage(spec, self.coverage))

    def respelt_groups(self) -> dict[str, str]:
        """The usual spelling of each group that has several.

        One partition may have only 7, and another only 007, which would split the group.
        """
        return usual_groups(pc.unique(pa.chunked_array(self.groups))) if self.groups else {}

    def with_all_categories(self, spec: Spec, how: Trained) -> tuple[Trained, bool]:
        """Add the names of all partitions to `how`. Also says whether any cell then reads anew."""
        conventions = dict(how.conventions)
        is_respelt = False
        for column, counts in self.spellings.items():
            kind = how.kinds[column]
            names = type_named(kind).usual_names(counts, partial(spec.accepts, column=column))
            if kind == "category" and len(names) > MAX_CATEGORIES:
                raise DataError([too_many_categories("the data", column, len(names))])
            before = Spellings(conventions[column]["names"])
            after = Spellings(names)
            is_respelt |= any(before.usual(name) != after.usual(name) for name in counts)
            conventions[column] = conventions[column] | {"names": names}
        return replace(how, conventions=conventions), is_respelt


def merged(problems: Iterable[Problem], n_partitions: int) -> list[Problem]:
    """Give each problem once, with the lines of all partitions."""
    alike: dict[Hashable, list[Problem]] = {}
    for problem in problems:
        # One that names no line may give counts, which differ from partition to partition.
        words = problem.fault if problem.lines else problem.remedy
        alike.setdefault((problem.file, problem.column, problem.code, words), []).append(problem)
    found = []
    for same in alike.values():
        found += [_with_all_lines(same)] if same[0].lines else _of_whole_files(same, n_partitions)
    return found


def _with_all_lines(problems: list[Problem]) -> Problem:
    value_at: dict[tuple[int, Spot], object] = {}
    for problem in problems:
        places = [(line, problem.spot(at)) for at, line in enumerate(problem.lines)]
        value_at.update(zip(places, problem.values or problem.lines, strict=True))
    places = sorted(value_at)
    first = problems[0]
    return replace(
        first,
        lines=[line for line, _ in places],
        values=[str(value_at[place]) for place in places] if first.values else [],
        spots=[spot for _, spot in places] if first.spots else [],
    )


def _of_whole_files(problems: list[Problem], n_partitions: int) -> list[Problem]:
    """Keep what every partition says. Otherwise say that it is only one partition's word."""
    first = problems[0]
    n_partitions_with = Counter(problem.fault for problem in problems)
    everywhere = [fault for fault, count in n_partitions_with.items() if count >= n_partitions]
    if (
        first.code == "unused-key"  # what one partition lacks, another may have
        or n_partitions == 1
        or (everywhere and first.code != "rows-left-out")  # whose counts are each partition's
    ):
        return [replace(first, fault=fault) for fault in everywhere]
    return [replace(first, fault=f"{first.fault} (in one of {n_partitions} partitions)")]


def regrouped(dataset: Dataset, usual: dict[str, str]) -> Dataset:
    """The same dataset, with each group in its `usual` spelling."""
    cases = dataset.cases
    if cases.groups is None:
        return dataset
    codes, names = pd.factorize(cases.groups)
    groups = np.array([usual.get(name, name) for name in names], dtype=object)[codes]
    return replace(dataset, cases=cases.like(cases.by_view, cases.ids, groups))
