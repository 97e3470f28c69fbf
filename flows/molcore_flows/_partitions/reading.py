"""Reads and checks a spec's data on a cluster, and leaves it there in partitions."""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, cast

from molcore import MolError
from molcore.errors import listed
from molcore_flows._partitions.cluster import Cluster
from molcore_schemas import DataError, Dataset, Spec
from molcore_schemas.internal import Problem, partitions

MOST_FAULTY_LINES = 1_000_000
FEWEST_ROWS = 50


def partition_bytes() -> int:
    return int(float(os.environ.get("MOL_PARTITION_MB") or 16) * 2**20)


@dataclass(frozen=True, eq=False)
class Partitioned:
    """Valid data on a cluster. `parts` has a future of each partition's `Dataset`.

    `n_rows` bounds the numbers that the cases' rows have in their files.
    """

    cluster: Cluster
    parts: list[Any]
    census: partitions.Census
    conventions: dict[str, Any]
    problems: list[Problem]
    warnings: list[str]
    n_rows: int

    def each(
        self, what: str, function: Callable[..., Any], *each: Any, **same: Any
    ) -> Iterator[Any]:
        """The results of `function(dataset, *own entries of each, **same)` for every partition."""
        return self.cluster.results(what, self.cluster.map(function, self.parts, *each, **same))


def read_partitions(
    cluster: Cluster,
    spec: Spec,
    kinds: dict[str, str] | None = None,
    conventions: dict[str, Any] | None = None,
    trained: Spec | None = None,
) -> Partitioned:
    """As `load_records`; or as `load_for_prediction`, given the arguments of a model."""
    if unsupported := partitions.unsupported(spec, graded=trained is None):
        message = f"--dask cannot read {listed(unsupported)} yet. Leave out the one or the other."
        raise MolError(message, code="not-partitioned")
    plan = partitions.Plan.of(spec, trained)
    shared = cluster.shared(plan)
    dealt, n_rows = _dealt(cluster, plan, shared)

    def read(how: Any, judging: bool) -> tuple[list[Any], Any, list[bool]]:
        each = [None if judging and not place else how for place in range(len(dealt))]
        parts = cluster.map(_read, dealt, each, plan=shared)
        return parts, *_census(cluster, parts)

    how = (
        cluster.shared((kinds, conventions))
        if trained
        else cluster.submit(_settle, dealt[0], shared)
    )
    parts, census, filled = read(how, judging=trained is None)
    problems, notes = (
        partitions.merged(own, len(parts)) for own in (census.problems, census.notes)
    )
    if not any(filled):
        nothing = "no usable row is left", "Check the file and `where`."
        raise DataError([*problems, Problem(plan.sources[0].name, *nothing, code="no-rows")])
    settled = how.result()
    if trained is None:
        settled, respelt = census.with_all_categories(spec, settled)
        if respelt:
            parts, census, filled = read(cluster.shared(settled), judging=False)
    datasets = [own for own, there in zip(parts, filled, strict=True) if there]
    datasets = cluster.map(
        _dataset, datasets, usual=cluster.shared(usual := census.respelt_groups())
    )
    census.groups = []
    if usual:
        census.sums = sum(
            cluster.results("Joining groups", cluster.map(Dataset.hash_sums, datasets))
        )
    warnings: list[str] = [note.notice for note in notes]
    return Partitioned(cluster, datasets, census, settled[1], problems, warnings, n_rows)


def _dealt(cluster: Cluster, plan: partitions.Plan, shared: Any) -> tuple[list[Any], int]:
    """A future of the raw rows of each partition, and the number of rows in all."""
    size = partition_bytes()
    found = cluster.map(_blocks, range(len(plan.sources)), plan=shared, size=size)
    found = _sound(list(cluster.results("Listing blocks", found)))
    blocks = [
        cluster.submit(_block, shared, place, cluster.shared(block))
        for place, own in enumerate(found)
        for block in own
    ]
    sizes = _sound(list(cluster.results("Reading blocks", cluster.map(_size, blocks))))
    views = [
        source.layout.view for source, own in zip(plan.sources, found, strict=True) for _ in own
    ]
    before, counted = [], dict.fromkeys(views, 0)
    for view, (n_rows, _) in zip(views, sizes, strict=True):
        before.append(counted[view] if None in counted else sum(counted.values()))
        counted[view] += n_rows
    n_rows, n_bytes = map(sum, zip(*sizes, strict=True))
    n = -(-n_bytes // size) or 1
    if any(own.encoder or own.declared_type == "image" for own in plan.spec.columns.values()):
        n = max(n, min(cluster.n_threads, n_rows // FEWEST_ROWS))  # few bytes, and much work
    senders = cluster.map(_deal, blocks, before, plan=shared, n=n)
    return cluster.shuffled(senders, n), n_rows


def _sound(results: list[Any]) -> list[Any]:
    if errors := [own for own in results if isinstance(own, DataError)]:
        raise DataError(partitions.merged((p for own in errors for p in own.problems), 1))
    return results


def _census(cluster: Cluster, parts: list[Any]) -> tuple[Any, list[bool]]:
    """Also says which partitions have cases. Raises `DataError` with the problems of all."""
    census, filled = partitions.Census(), []
    for own in cluster.results("Checking partitions", cluster.map(partitions.Census.of, parts)):
        census.add(own)
        filled.append(own.counts["cases"] > 0)
        if census.refused and sum(len(p.lines) for p in census.problems) > MOST_FAULTY_LINES:
            stop = f"checking stopped after {len(filled)} of {len(parts)} partitions"
            census.problems.append(
                Problem("the data", stop, "Mend the above first.", code="too-large")
            )
            break
    if census.refused:
        raise DataError(partitions.merged(census.problems, len(filled)))
    return census, filled


def _blocks(place: int, plan: partitions.Plan, size: int) -> Any:
    try:
        return plan.sources[place].blocks(size)
    except DataError as error:
        return error


def _block(plan: partitions.Plan, place: int, block: Any) -> Any:
    try:
        return partitions.read_block(plan, place, block)
    except DataError as error:
        return error


def _size(block: Any) -> Any:
    return block if isinstance(block, DataError) else partitions.size_of(block)


def _deal(block: Any, before: int, plan: partitions.Plan, n: int) -> list[bytes]:
    return list(map(pickle.dumps, partitions.dealt(plan, block, before, n)))


def received(rows: Any) -> list[Any]:
    """What `Cluster.shuffled` brought, in the order of the senders."""
    return list(map(pickle.loads, rows.sort_values("sender")["content"]))


def _settle(rows: Any, plan: partitions.Plan) -> Any:
    return partitions.settled(plan, received(rows))


def _read(rows: Any, how: Any, plan: partitions.Plan) -> Any:
    return partitions.read_partition(plan, received(rows), how)


def _dataset(partition: partitions.Partition, usual: dict[str, str]) -> Dataset:
    dataset = cast(Dataset, partition.dataset)
    return partitions.regrouped(dataset, usual) if usual else dataset
