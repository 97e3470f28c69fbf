"""Reads and checks a spec's data on a cluster, and leaves it there in partitions."""

from __future__ import annotations

import math
import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from molcore import MolError
from molcore.errors import listed
from molcore_flows._partitions.cluster import Cluster
from molcore_schemas import DataError, Dataset, Spec
from molcore_schemas.internal import Problem, Trained, partitions

if TYPE_CHECKING:
    from distributed import Future

PARTITION_MB = 16
MOST_FAULTY_LINES = 1_000_000
FEWEST_ROWS = 50


@dataclass(frozen=True, eq=False)
class Partitions:
    """Valid data on a cluster.

    Attributes
    ----------
    parts : a future of each partition's `Dataset`.
    n_rows : bounds the numbers that the cases' rows have in their files.
    """

    cluster: Cluster
    spec: Spec
    parts: list[Future]
    census: partitions.Census
    conventions: dict[str, Any]
    problems: list[Problem]
    warnings: list[str]
    n_rows: int

    def each(
        self, what: str, function: Callable[..., Any], *by_part: Sequence[Any], **same: Any
    ) -> Iterator[Any]:
        """Call `function` on every partition's dataset, with its entry of each of `by_part`."""
        return self.cluster.results(what, self.cluster.map(function, self.parts, *by_part, **same))


def read_partitions(cluster: Cluster, spec: Spec, trained: Trained | None = None) -> Partitions:
    """The graded records; or given how a model was `trained`, the cases for it to grade."""
    if unsupported := partitions.unsupported(spec, graded=trained is None):
        message = f"--dask cannot read {listed(unsupported)} yet. Leave out the one or the other."
        raise MolError(message, code="not-partitioned")
    plan = partitions.Plan.of(spec, trained.spec if trained else None)
    shared_plan = cluster.shared(plan)
    (*raw, excerpt), n_rows = _deal_rows(cluster, plan, shared_plan)
    reader = _Reader(cluster, shared_plan, raw, excerpt)

    read = reader.read_as_whole_files(trained)
    changes = cluster.submit(_compare, excerpt, shared_plan, read.how, read.known)
    census, filled = _census(cluster, read.censuses)
    evidence = cluster.result(changes)
    how = cluster.result(read.how)
    if not trained and not census.refused:
        how, respelt = census.with_all_categories(spec, how)
        if respelt:  # the excerpt's usual spelling is not that of all
            read = reader.read(cluster.shared(how), read.known)
            census, filled = _census(cluster, read.censuses)

    problems = partitions.merged(census.problems, len(filled))
    if not census.refused:  # a partition that is refused counts no case
        evidence += census.missing_findings(spec)
    if census.refused or evidence:
        raise DataError([*problems, *evidence])
    if not any(filled):
        fault = "no usable row is left"
        empty = Problem(plan.sources[0].name, fault, "Check the file and `where`.", code="no-rows")
        raise DataError([*problems, empty])

    warnings: list[str] = [note.notice for note in partitions.merged(census.notes, len(filled))]
    with_cases = [part for part, has_cases in zip(read.parts, filled, strict=True) if has_cases]
    datasets = _with_usual_groups(cluster, with_cases, census)
    conventions = dict(how.conventions)
    return Partitions(cluster, spec, datasets, census, conventions, problems, warnings, n_rows)


class _Read(NamedTuple):
    """Futures of each `Partition` and of its `Census`, and of what they were read by."""

    parts: list[Future]
    censuses: list[Future]
    how: Future
    known: Future


@dataclass(frozen=True, eq=False)
class _Reader:
    """Checks the partitions, given futures of the plan, their `raw` rows and the excerpt."""

    cluster: Cluster
    plan: Future
    raw: list[Future]
    excerpt: Future

    def read(self, how: Future, known: Future) -> _Read:
        places = range(len(self.raw))
        parts = self.cluster.map(_read, self.raw, places, plan=self.plan, how=how, known=known)
        censuses = self.cluster.map(partitions.Census.of, parts)  # before the parts are spilled
        return _Read(parts, censuses, how, known)

    def read_as_whole_files(self, trained: Trained | None) -> _Read:
        """Read every partition, and again if together they prove more of a file than some did.

        Columns are read as the model did, or else as the excerpt shows.
        """
        cluster = self.cluster
        evidence: partitions.Evidence | None = {}
        while evidence is not None:
            known = cluster.shared(evidence)
            if trained:
                how = cluster.shared(trained)
            else:
                how = cluster.submit(_settle, self.excerpt, self.plan, known)
            read = self.read(how, known)
            shown = cluster.results("Checking partitions", cluster.map(_shown, read.parts))
            evidence = partitions.further_evidence(evidence, map(pickle.loads, shown))
        return read


def _deal_rows(
    cluster: Cluster, plan: partitions.Plan, shared_plan: Future
) -> tuple[list[Future], int]:
    """Futures of the raw rows of each partition and then of the excerpt, and the rows in all."""
    size = int(float(os.environ.get("MOL_PARTITION_MB") or PARTITION_MB) * 2**20)
    listing = cluster.map(_list_blocks, range(len(plan.sources)), plan=shared_plan, size=size)
    blocks = []
    places = []
    for place, found in enumerate(_sound(cluster.results("Listing blocks", listing))):
        for block in found:
            blocks.append(cluster.submit(_read_block, shared_plan, place, cluster.shared(block)))
            places.append(place)
    sizes = _sound(cluster.results("Reading blocks", cluster.map(_size, blocks)))
    row_counts, byte_counts = zip(*sizes, strict=True)

    n_parts = math.ceil(sum(byte_counts) / size) or 1
    columns = plan.spec.columns.values()
    if any(column.encoder or column.declared_type == "image" for column in columns):
        # Such data has few bytes, and makes much work.
        n_parts = max(n_parts, min(cluster.n_threads, sum(row_counts) // FEWEST_ROWS))
    starts = _rows_before([plan.sources[place].layout.view for place in places], row_counts)
    by_source = pd.DataFrame(sizes).groupby(np.array(places)).sum().to_numpy().tolist()
    shares = np.take(partitions.excerpt_shares(by_source), places).tolist()
    senders = cluster.map(_deal, blocks, starts, shares, plan=shared_plan, n_parts=n_parts)
    return cluster.shuffled(senders, n_parts + 1), sum(row_counts)


def _rows_before(views: list[str | None], row_counts: Sequence[int]) -> list[int]:
    """Where each block's rows start: within its view, or with no table of cases among all rows."""
    has_case_table = None in views
    counted = dict.fromkeys(views, 0)
    starts = []
    for view, n_rows in zip(views, row_counts, strict=True):
        starts.append(counted[view] if has_case_table else sum(counted.values()))
        counted[view] += n_rows
    return starts


def _sound(results: Iterator[Any]) -> list[Any]:
    """The results, unless some are errors. Those are raised as one."""
    found = list(results)
    errors = [result for result in found if isinstance(result, DataError)]
    if errors:
        problems = (problem for error in errors for problem in error.problems)
        raise DataError(partitions.merged(problems, 1))
    return found


def _census(cluster: Cluster, censuses: list[Future]) -> tuple[partitions.Census, list[bool]]:
    """The counts of all partitions, and which have cases."""
    census = partitions.Census()
    filled = []
    n_parts = len(censuses)
    for part in cluster.results("Counting cases", censuses):
        census.add(part)
        filled.append(part.counts["cases"] > 0)
        if census.refused and sum(len(each.lines) for each in census.problems) > MOST_FAULTY_LINES:
            fault = f"checking stopped after {len(filled)} of {n_parts} partitions"
            stop = Problem("the data", fault, "Mend the above first.", code="too-large")
            census.problems.append(stop)
            break
    return census, filled


def _with_usual_groups(
    cluster: Cluster, parts: list[Future], census: partitions.Census
) -> list[Future]:
    """Each partition's dataset, with every group spelt one way. The census is brought in line."""
    usual = census.respelt_groups()
    census.groups = []
    datasets = cluster.map(_dataset, parts, usual=cluster.shared(usual))
    if usual:
        sums = cluster.map(Dataset.hash_sums, datasets)
        census.sums = sum(cluster.results("Joining groups", sums))
    return datasets


# Workers run the functions below. They return a `DataError`, so that those of all can be joined.


def _list_blocks(place: int, plan: partitions.Plan, size: int) -> Any:
    try:
        return plan.sources[place].blocks(size)
    except DataError as error:
        return error


def _read_block(plan: partitions.Plan, place: int, block: Any) -> Any:
    try:
        return partitions.read_block(plan, place, block)
    except DataError as error:
        return error


def _size(block: Any) -> tuple[int, int] | DataError:
    return block if isinstance(block, DataError) else partitions.size_of(block)


def _deal(block: Any, start: int, share: float, plan: partitions.Plan, n_parts: int) -> list[bytes]:
    return list(map(pickle.dumps, partitions.dealt(plan, block, start, n_parts, share)))


def received(parcels: pd.DataFrame) -> list[Any]:
    """What `Cluster.shuffled` brought, in the order of the senders."""
    return list(map(pickle.loads, parcels.sort_values("sender")["content"]))


def _settle(parcels: pd.DataFrame, plan: partitions.Plan, known: partitions.Evidence) -> Trained:
    return partitions.settled(plan, received(parcels), known)


def _read(
    parcels: pd.DataFrame,
    place: int,
    how: Trained,
    plan: partitions.Plan,
    known: partitions.Evidence,
) -> partitions.Partition:
    return partitions.read_partition(plan, received(parcels), how, known, is_first=place == 0)


def _compare(
    parcels: pd.DataFrame, plan: partitions.Plan, how: Trained, known: partitions.Evidence
) -> list[Problem]:
    return partitions.compared(plan, received(parcels), how, known)


def _shown(partition: partitions.Partition) -> bytes:
    return pickle.dumps(partition.shown)  # Dask would send a dict entry by entry


def _dataset(partition: partitions.Partition, usual: dict[str, str]) -> Dataset:
    assert partition.dataset is not None
    return partitions.regrouped(partition.dataset, usual) if usual else partition.dataset
