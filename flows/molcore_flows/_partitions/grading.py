"""Grades each partition where it lies, and brings the rows back into the order of the files."""

from __future__ import annotations

import pickle
from collections import Counter
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa

from molcore.errors import Notice
from molcore.internal import UNKNOWN
from molcore_flows._grading.batches import Verdict, judge, witnesses
from molcore_flows._grading.job import GradingJob, JobResult
from molcore_flows._loading import skips_noted
from molcore_flows._models.bundle import Bundle
from molcore_flows._partitions.cluster import Cluster
from molcore_flows._partitions.reading import Partitions, read_partitions, received
from molcore_flows._runtime.tables import Batches
from molcore_schemas import Dataset, Spec
from molcore_schemas.internal import partitions

if TYPE_CHECKING:
    from distributed import Future


def grade_partitions(cluster: Cluster, spec: Spec, job: GradingJob) -> JobResult:
    """The job's result on all cases. Its tables are fetched as they are written."""
    data = _read_for(cluster, spec, job.bundle)
    job = replace(job, verdict=_verdict(data, job))
    results = cluster.map(_run, data.parts, job=cluster.shared(job))
    parts = list(cluster.results("Grading partitions", cluster.map(_without_rows, results)))
    tables = {
        purpose: _in_batches(data, results, purpose, [part.tables[purpose] for part in parts])
        for purpose in job.purposes
    }
    return JobResult(
        tables,
        counts=sum((part.counts for part in parts), Counter()),
        sums={name: [part.sums[name][0] for part in parts] for name in parts[0].sums},
        changes=parts[0].changes,
        warnings=[*data.warnings, *_once_each(parts)],
    )


def fetch_cases(cluster: Cluster, spec: Spec, bundle: Bundle, only_ungraded: bool) -> Dataset:
    """As `Data.cases_for`."""
    keys = None
    if only_ungraded:
        first, *others = read_partitions(cluster, spec).each("Finding new cases", _ungraded_keys)
        keys = first.append(others)
    return fetch(_read_for(cluster, spec, bundle), keys)


def fetch(data: Partitions, keys: pd.Index | None) -> Dataset:
    """Bring the cases with these keys, or all, into this process."""
    parts = data.each("Fetching cases", _with_keys, keys=data.cluster.shared(keys))
    return replace(partitions.joined(list(parts)), warnings=data.warnings)


def _read_for(cluster: Cluster, spec: Spec, bundle: Bundle) -> Partitions:
    data = read_partitions(cluster, spec, bundle.trained)
    skips = skips_noted(spec, data.problems, data.census.counts["skipped"], "not-graded")
    return replace(data, warnings=[*data.warnings, *skips])


def _verdict(data: Partitions, job: GradingJob) -> Verdict:
    """Judge the batch once, by the same cases as in memory. Raises `DataError` to refuse it."""

    def of_both(first: Dataset, second: Dataset) -> Dataset:
        return _witnesses(partitions.joined([first, second]), job)

    of_parts = data.each("Checking the batch", _witnesses, job=data.cluster.shared(job))
    return judge(job.bundle, reduce(of_both, of_parts), by_id=job.by_id)


def _in_batches(
    data: Partitions, results: list[Future], purpose: str, schemas: list[pa.Schema]
) -> Batches:
    """One table of all partitions, in the order of the files."""
    cluster = data.cluster
    # A column such as `doubt` is there only in the partitions that need it.
    schemas = sorted(schemas, key=len, reverse=True)
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    ends = np.linspace(0, data.n_rows + 1, len(results) + 1)[1:-1]
    senders = cluster.map(_cut_at, results, purpose=purpose, ends=ends)
    batches = cluster.map(_in_order, cluster.shuffled(senders, len(results)))
    return Batches(schema, cluster.results(f"Writing the {purpose}", batches))


def _once_each(parts: list[JobResult]) -> list[Notice]:
    """The first partition's warning of each kind, as the others differ only in their counts."""
    first: dict[tuple[str, str], Notice] = {}
    for part in parts:
        for notice in part.warnings:
            assert isinstance(notice, Notice)
            first.setdefault((notice.code, notice.about), notice)
    where = f"In one of {len(parts)} partitions: " if len(parts) > 1 else ""
    return [Notice(where + each, each.code, where + each.shareable) for each in first.values()]


# Workers run the functions below, each on one partition.


def _ungraded_keys(dataset: Dataset) -> pd.Index:
    return dataset.keys[dataset.ranks == UNKNOWN]


def _with_keys(dataset: Dataset, keys: pd.Index | None) -> Dataset:
    wanted = dataset if keys is None else dataset[keys.get_indexer(dataset.keys) >= 0]
    return partitions.joined([wanted])


def _witnesses(dataset: Dataset, job: GradingJob) -> Dataset:
    return partitions.joined([witnesses(job.bundle, dataset, by_id=job.by_id)])


def _run(dataset: Dataset, job: GradingJob) -> JobResult:
    """The job's result, in which each table comes with the row numbers of its rows' cases."""
    origins = {view: table.drop(columns=partitions.ROW) for view, table in dataset.origins.items()}
    result = job.run(replace(dataset, origins=origins))
    ids = pd.MultiIndex.from_frame(dataset.id_table())
    tables = {}
    for purpose, table in result.tables.items():
        numbers = np.asarray(dataset.row_numbers)
        if purpose != "grades":
            owners = ids.get_indexer(pd.MultiIndex.from_frame(table.iloc[:, : ids.nlevels]))
            numbers = numbers[owners]
        if purpose == "findings":
            _label_as_in_files(table, dataset)
        tables[purpose] = pa.Table.from_pandas(table, preserve_index=False), numbers
    return replace(result, tables=tables)


def _label_as_in_files(findings: pd.DataFrame, dataset: Dataset) -> None:
    """Replace each finding's place in its partition by its place among all of its view's rows."""
    for view, origins in dataset.origins.items():
        if "place" in origins:  # a listed finding goes by its place in its list
            continue
        rows = findings["view"] == view
        numbers = origins[partitions.ROW].to_numpy()
        findings.loc[rows, "finding"] = numbers[findings["finding"][rows]] - 1


def _without_rows(result: JobResult) -> JobResult:
    schemas = {purpose: table.schema for purpose, (table, _) in result.tables.items()}
    return replace(result, tables=schemas)


def _cut_at(result: JobResult, purpose: str, ends: np.ndarray) -> list[bytes]:
    """A table's rows with their cases' numbers, in one run for each stretch between the `ends`."""
    table, numbers = result.tables[purpose]
    order = np.argsort(numbers, kind="stable")
    runs = np.split(order, numbers[order].searchsorted(ends))
    return [pickle.dumps((table.take(run), numbers[run])) for run in runs]


def _in_order(parcels: pd.DataFrame) -> pa.Table:
    tables, numbers = zip(*received(parcels), strict=True)
    table = pa.concat_tables(tables, promote_options="permissive")
    return table.take(np.argsort(np.concatenate(numbers), kind="stable")).combine_chunks()
