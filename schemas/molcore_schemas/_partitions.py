"""Reading data that is too large for one process, as plain functions that Dask can run.

Files are read in blocks. Their rows are dealt to partitions by the case's id, so that a partition
has all rows of its cases, and is then checked by the same reader as any other tables. A census and
a sample of cases sum up all partitions.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from molcore.columns import Cells, type_named
from molcore.internal import Array, FeatureTable, Spellings, chained, concat_arrays
from molcore.limits import MAX_CATEGORIES
from molcore_schemas._checking.columns import Columns
from molcore_schemas._checking.ids import (
    composed,
    number_ids,
    number_rows,
    usual_groups,
    without_zeros,
)
from molcore_schemas._checking.linking import too_many_categories
from molcore_schemas._checking.opening import SpecFile, SpecFiles
from molcore_schemas._checking.parsed import ParsedTable, Source
from molcore_schemas._checking.reader import read_tables, settle_columns
from molcore_schemas._checking.rows import select_rows
from molcore_schemas._dataset import Dataset, Trained
from molcore_schemas._hashing import key_hashes, mixed, row_hashes
from molcore_schemas._paths import location
from molcore_schemas._problems import DataError, Problem
from molcore_schemas._profile import grade_counts
from molcore_schemas._reading.sources import is_parquet
from molcore_schemas._reading.table import Block, Table, columns_of, named
from molcore_schemas._reading.typed import parquet_bytes
from molcore_schemas._spec.model import Spec
from molcore_schemas._worksheets.answers import answers_file

ROW = "row"
"""The column of a partition's `origins` that has each row's number among all partitions' rows."""
_MOST_GROUP_LISTS = 16
"""A census merges its lists of groups when it has more than this."""
PER_TEXT_BYTE, PER_ARROW_BYTE = 4, 3
"""What the reader needs at its peak, at the least, for each byte of text and of Arrow's columns."""


def least_memory(spec: Spec) -> int:
    """The bytes that it would take to read the spec's files whole. Queries count for nothing."""
    total = 0
    for path in map(location, spec.paths()):
        with suppress(OSError, DataError, pa.ArrowException):  # reading it reports these
            if is_parquet(path):
                total += PER_ARROW_BYTE * parquet_bytes(path)
            else:
                total += PER_TEXT_BYTE * path.stat().st_size
    return total


class Shard(NamedTuple):
    """Some rows of the source at a `place` in the plan, with their numbers among their table's."""

    place: int
    table: Table
    numbers: np.ndarray


@dataclass(frozen=True, eq=False)
class Plan:
    """The sources of a spec. They are listed once, so a file that arrives meanwhile is not read.

    `trained` is the spec of the model that is to grade the cases. Without one, they are graded.
    """

    spec: Spec
    trained: Spec | None
    sources: list[SpecFile]

    @classmethod
    def of(cls, spec: Spec, trained: Spec | None = None) -> Plan:
        """List the sources, and read none of them."""
        sources = []

        def note(source: SpecFile) -> Table:
            sources.append(source)
            header = source.wanted.all
            return Table(source.name, header, columns_of([], len(header)), lines=np.arange(0))

        problems = SpecFiles(spec, graded=trained is None, trained=trained, read=note).problems
        if problems:
            raise DataError(problems)
        return cls(spec, trained, sources)

    def opened(self, shards: Sequence[Shard]) -> SpecFiles:
        """Open the spec's files as if they held only the rows of one partition's shards."""
        by_place: dict[int, list[Shard]] = {}
        for shard in shards:
            by_place.setdefault(shard.place, []).append(shard)
        shards_of = {
            (source.layout.view, source.name): by_place[place]
            for place, source in enumerate(self.sources)
        }

        def read(source: SpecFile) -> Table:
            return _joined([shard.table for shard in shards_of[source.layout.view, source.name]])

        graded = self.trained is None
        files = SpecFiles(
            self.spec, graded=graded, trained=self.trained, listed=self.sources, read=read
        )
        for table in files.tables:
            of_table = shards_of[table.layout.view, table.table.file]
            table.row_numbers = np.concatenate([shard.numbers for shard in of_table])
        return files


def read_block(plan: Plan, place: int, block: Block | None) -> Shard:
    """Read a block's wanted columns, and its first: that tells rows apart, and may say "Total"."""
    source = plan.sources[place]
    table = source.read(block)
    numbers = number_rows([_parsed(plan, source, table)])
    header = named(table.header)
    keeps_all = table.damaged or table.uncalculated  # these go by the places of all columns
    kept = [
        at
        for at, name in enumerate(header)
        if keeps_all or at == 0 or source.wanted.key(name) in source.wanted.keys
    ]
    arrays = [table.arrays[at] for at in kept]
    return Shard(place, replace(table, header=[header[at] for at in kept], arrays=arrays), numbers)


def size_of(shard: Shard) -> tuple[int, int]:
    """Its number of rows, and of bytes."""
    table = shard.table
    n_bytes = sum(max(array.nbytes, 8 * len(array)) for array in table.arrays)
    return len(table) + len(table.damaged), n_bytes


def dealt(plan: Plan, shard: Shard, rows_before: int, n_partitions: int) -> list[Shard]:
    """Divide a block into a shard for each partition. All spellings of an id go to the same one."""
    source = plan.sources[shard.place]
    table = shard.table
    numbers = shard.numbers + rows_before

    def partitions_of(rows: Table, row_numbers: np.ndarray) -> np.ndarray:
        hashes = _hashes(_parsed(plan, source, rows), row_numbers)
        return (hashes % np.uint64(n_partitions)).astype(np.uint16)

    partition_of_row = partitions_of(table, numbers)
    damaged = _damaged_rows(table)
    partition_of_damaged = partitions_of(damaged, damaged.lines)

    order = np.argsort(partition_of_row, kind="stable")
    ends = np.bincount(partition_of_row, minlength=n_partitions).cumsum()
    arrays = [chained([array]).combine_chunks() for array in table.arrays]
    shards = []
    for partition, rows in enumerate(np.split(order, ends[:-1])):
        damaged_lines = damaged.lines[partition_of_damaged == partition].tolist()
        part = replace(
            table,
            arrays=[array.take(rows) for array in arrays],
            lines=table.lines[rows],
            damaged={line: table.damaged[line] for line in damaged_lines},
        )
        shards.append(Shard(shard.place, part, numbers[rows]))
    return shards


def _damaged_rows(table: Table) -> Table:
    """The table's damaged rows as a table, each padded or cut to the width of the header."""
    width = len(table.header)
    rows = [(fields + [""] * width)[:width] for fields in table.damaged.values()]
    return replace(table, arrays=columns_of(rows, width), lines=np.array([*table.damaged], int))


def _joined(tables: list[Table]) -> Table:
    """Join the shards of one source. A block with damage has kept columns that the others lack."""
    widest = max(tables, key=lambda table: len(table.header))
    if len(tables) == 1:
        return widest

    def column(table: Table, at: int) -> pa.Array:
        if len(table.header) == len(widest.header):
            return table.arrays[at]
        by_name = dict(zip(table.header, table.arrays, strict=True))
        return by_name.get(widest.header[at], pa.repeat("", len(table)))

    places = range(len(widest.header))
    return replace(
        widest,
        arrays=[chained([column(table, at) for table in tables]) for at in places],
        lines=np.concatenate([table.lines for table in tables]),
        damaged={line: row for table in tables for line, row in table.damaged.items()},
        n_blank_inside=sum(table.n_blank_inside for table in tables),
    )


def _parsed(plan: Plan, source: SpecFile, table: Table) -> ParsedTable:
    return ParsedTable(plan.spec, source.layout, source.settings, table, source=Source.FILE)


def _hashes(table: ParsedTable, numbers: np.ndarray) -> np.ndarray:
    """Hash each row's id. Rows without one go by their cells, so that a copy meets its original."""
    if table.layout.case:
        ids = [without_zeros(composed(table.cells(column).text)) for column in table.layout.case]
        return row_hashes([pd.array(pc.utf8_lower(texts), "str") for texts in ids], len(table))
    cells = [_hashable(table.raw(column)) for column in table.layout.required]
    hashes = row_hashes(cells, len(table))
    # Many alike rows would fill one partition, and pass there for copies.
    many_are_alike = len(pd.unique(hashes)) < 0.9 * len(hashes)
    return mixed(numbers.astype(np.uint64)) if many_are_alike else hashes


def _hashable(cells: Cells) -> Array:
    if pa.types.is_floating(cells.array.type):
        return cells.array.to_numpy(zero_copy_only=False)
    return pd.array(cells.text, "str")


@dataclass(frozen=True, eq=False)
class Partition:
    """What was read. There is no `dataset` if the data is `refused`, or if no case is left here."""

    dataset: Dataset | None
    problems: list[Problem]
    notes: list[Problem]
    refused: bool = False
    spellings: dict[str, Counter[str]] = field(default_factory=dict)


def unsupported(spec: Spec, graded: bool) -> list[str]:
    """Name what the spec has that cannot be read by partition."""
    found = []
    if spec.history:
        found.append("`history`")
    if graded and spec.worksheets:
        found.append("`worksheets`")
    if graded and answers_file(spec).exists():
        found.append(f"the answers in {answers_file(spec).name}")
    return found


def settled(plan: Plan, shards: Sequence[Shard]) -> Trained:
    """Settle the columns' kinds and conventions by one partition.

    It holds a random share of the rows of every file.
    """
    files = plan.opened(shards)
    if files.problems:
        raise DataError(files.problems)
    columns = Columns(files.spec, {}, {})
    number_ids(files.tables)
    select_rows(files.spec, files.tables)
    settle_columns(files.spec, files.tables, columns)
    return Trained(columns.kinds, columns.conventions)


def read_partition(plan: Plan, shards: Sequence[Shard], how: Trained | None) -> Partition:
    """Check one partition, with the columns as `how` has them.

    With no `how` it settles them itself, and also judges whether the features are sound.
    """
    files = plan.opened(shards)
    how = how or Trained()
    columns = Columns(files.spec, how.kinds, how.conventions)
    graded = plan.trained is None

    def notes() -> list[Problem]:
        return [note for table in files.tables for note in table.notes]

    try:
        dataset = read_tables(
            files.spec, files.tables, columns, graded=graded, unopened=files.problems
        )
    except DataError as error:
        if error.problems[-1].code == "no-rows":  # other partitions may have some
            return Partition(None, error.problems[:-1], notes())
        return Partition(None, error.problems, notes=[], refused=True)
    for view, origins in dataset.origins.items():
        tables = [table for table in files.tables if view in table.layout.views]
        origins[ROW] = concat_arrays([table.row_numbers for table in tables])
    return Partition(
        replace(dataset, problems=[], warnings=[]),
        dataset.problems,
        notes(),
        spellings=columns.spellings(files.tables) if graded else {},
    )


@dataclass(eq=False)
class Census:
    """What partitions hold, in a form that adds up.

    Attributes
    ----------
    counts : as `grade_counts` gives them, and the numbers of "skipped" and "informative" cases.
    sums : `Dataset.hash_sums`.
    spellings : `Columns.spellings`.
    groups : the names of the groups.
    """

    problems: list[Problem] = field(default_factory=list)
    notes: list[Problem] = field(default_factory=list)
    refused: bool = False
    counts: Counter[Hashable] = field(default_factory=Counter)
    sums: Any = 0
    spellings: dict[str, Counter[str]] = field(default_factory=dict)
    groups: list[pa.Array] = field(default_factory=list)

    @classmethod
    def of(cls, partition: Partition) -> Census:
        census = cls(partition.problems, partition.notes, partition.refused)
        dataset = partition.dataset
        if dataset is None:
            return census
        census.counts.update(grade_counts(dataset))
        census.counts["skipped"] = dataset.n_skipped_cases
        census.counts["informative"] = int(dataset.informative.sum())
        census.sums = dataset.hash_sums()
        census.spellings = partition.spellings
        if dataset.cases.groups is not None and [dataset.spec.group] != dataset.spec.case:
            census.groups = [pa.array(pd.unique(dataset.cases.groups), pa.string())]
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
        if len(self.groups) > _MOST_GROUP_LISTS:
            self.groups = [pc.unique(pa.chunked_array(self.groups))]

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
    value_on: dict[int, object] = {}
    for problem in problems:
        value_on.update(zip(problem.lines, problem.values or problem.lines, strict=True))
    lines = sorted(value_on)
    values = [str(value_on[line]) for line in lines] if problems[0].values else []
    return replace(problems[0], lines=lines, values=values)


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


def lots(dataset: Dataset) -> np.ndarray:
    """For each case, a number from 0 to 1 that follows from its id. A sample has the lowest.

    So the sample of today's data has the cases of yesterday's, and the two can be compared.
    """
    return mixed(~key_hashes(dataset.keys)) / 2.0**64


def examples(dataset: Dataset) -> dict[tuple[Hashable, ...], int]:
    """Find the first case with each grade, view, category and tag, and each size of a number.

    A model knows only the columns that it has met, so these join the sample that it starts from.
    """
    found: dict[tuple[Hashable, ...], int] = {}
    for rank, case in _first_rows(dataset.ranks):
        found["grade", rank] = case
    for view, findings in dataset.cases.by_view.items():
        has_none = np.bincount(findings.case, minlength=len(dataset)) == 0
        for lacks_view, case in _first_rows(has_none):
            found[view, "none", lacks_view] = case
        for column, values in findings.table.items():
            marks = _marks(values.reset_index(drop=True), dataset.kinds[column])
            for mark, at in _first_rows(marks.array):
                found[view, column, mark] = findings.case[marks.index[at]]
    return found


def _marks(values: pd.Series, kind: str) -> pd.Series:
    """What a model must have met of each value. A row of several tags has several marks."""
    if kind == "number":
        _, exponents = np.frexp(values.to_numpy())
        return pd.Series(np.sign(values) * (exponents.clip(-9) + 10))
    if kind == "category":
        return values
    if kind == "tags":
        return values.explode()
    return values.isna()


def _first_rows(values: Array) -> Iterator[tuple[Hashable, int]]:
    """Each different value with its first row. None stands for the empty cells."""
    codes, distinct = pd.factorize(values)
    first = np.full(len(distinct) + 1, -1)
    first[codes[::-1]] = np.arange(len(codes))[::-1]  # of several, the last is assigned
    for value, row in zip([*distinct.tolist(), None], first.tolist(), strict=True):
        if row >= 0:
            yield value, row


def joined(parts: Sequence[Dataset]) -> Dataset:
    """Join cases of partitions, in the order of the files. It holds on to nothing else of them."""
    whole = Dataset.concat([_with_own_origins(part) for part in parts])
    return whole if len(parts) == 1 else whole[np.argsort(whole.row_numbers)]


def _with_own_origins(dataset: Dataset) -> Dataset:
    """Keep only the `origins` of the dataset's own findings, and label those from 0."""
    origins = {}
    views = {}
    for view, findings in dataset.cases.by_view.items():
        origins[view] = dataset.origins[view].iloc[findings.features.labels]
        features = FeatureTable(findings.features.arrays(), pd.RangeIndex(len(findings.case)))
        views[view] = replace(findings, features=features)
    return replace(dataset, cases=dataset.cases.with_views(views), origins=origins)
