"""Grades each partition where it lies, and brings the rows back into the order of the files."""

from __future__ import annotations

import pickle
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from molcore.errors import Notice
from molcore_flows._loading import skips_noted
from molcore_flows._models.bundle import Bundle
from molcore_flows._partitions.cluster import Cluster
from molcore_flows._partitions.reading import Partitioned, read_partitions, received
from molcore_flows._partitions.sampling import sample_of
from molcore_flows._predicting.grading import Graded, Grading
from molcore_flows._runtime.tables import Batches
from molcore_schemas import Dataset, Spec
from molcore_schemas.internal import partitions

ROW = partitions.ROW


def partitions_to_grade(cluster: Cluster, spec: Spec, bundle: Bundle) -> Partitioned:
    data = read_partitions(cluster, spec, **bundle.reading)
    data.warnings.extend(
        skips_noted(spec, data.problems, data.census.counts["skipped"], "not-graded")
    )
    return data


def graded_by_partition(cluster: Cluster, spec: Spec, job: Grading) -> Graded:
    """Its tables are fetched from the cluster as they are written."""
    data = partitions_to_grade(cluster, spec, job.bundle)
    if len(data.parts) > 1:  # one partition may hold too few of the new cases to show a fault
        replace(job, purposes=[], settings=[]).on(sample_of(data, spec, placed=False))
    graded = cluster.map(_graded, data.parts, job=cluster.shared(job))
    parts = list(cluster.results("Grading partitions", cluster.map(_summary, graded)))
    tables = {}
    for purpose in job.purposes:
        # A column such as `doubt` is there only in the partitions that need it.
        schemas = sorted((part.tables[purpose] for part in parts), key=len, reverse=True)
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        ends = np.linspace(0, data.n_rows + 1, len(parts) + 1)[1:-1]
        senders = cluster.map(_runs, graded, purpose=purpose, ends=ends)
        ordered = cluster.map(_in_order, cluster.shuffled(senders, len(parts)))
        batches = cluster.results(f"Writing the {purpose}", ordered)
        tables[purpose] = Batches(schema.remove(schema.get_field_index(ROW)), batches)
    return Graded(
        tables,
        sum((part.counts for part in parts), Counter()),
        {name: [part.sums[name][0] for part in parts] for name in parts[0].sums},
        parts[0].changes,
        [*data.warnings, *_once_each([part.warnings for part in parts])],
    )


def ungraded_cases(cluster: Cluster, spec: Spec, records: Spec | None, bundle: Bundle) -> Dataset:
    """For the predict flow: the cases that have no grade in the `records`, in this process."""
    keys = None
    if records:
        first, *others = read_partitions(cluster, records).each("Finding new cases", _ungraded_keys)
        keys = first.append(others)
    data = partitions_to_grade(cluster, spec, bundle)
    parts = data.each("Fetching new cases", _with_keys, keys=cluster.shared(keys))
    return replace(partitions.joined(list(parts)), warnings=data.warnings)


def _ungraded_keys(dataset: Dataset) -> pd.Index:
    return dataset.keys[dataset.ranks < 0]


def _with_keys(dataset: Dataset, keys: pd.Index | None) -> Dataset:
    return partitions.joined([dataset if keys is None else dataset[dataset.keys.isin(keys)]])


def _graded(dataset: Dataset, job: Grading) -> Graded:
    """Every table gets the column ROW, which has the number of each row's case in the files."""
    origins = {view: own.drop(columns=ROW) for view, own in dataset.origins.items()}
    graded = job.on(replace(dataset, origins=origins))
    ids = pd.MultiIndex.from_frame(dataset.id_table())
    for purpose, table in graded.tables.items():
        cases: Any = slice(None)
        if purpose != "grades":
            cases = ids.get_indexer(pd.MultiIndex.from_frame(table.iloc[:, : ids.nlevels]))
        for view, own in dataset.origins.items() if purpose == "findings" else ():
            rows = table["view"] == view
            table.loc[rows, "finding"] = own[ROW].to_numpy()[table["finding"][rows]] - 1
        table[ROW] = dataset.extras[ROW].to_numpy()[cases]
        graded.tables[purpose] = pa.Table.from_pandas(table, preserve_index=False)
    return graded


def _summary(graded: Graded) -> Graded:
    return replace(graded, tables={purpose: own.schema for purpose, own in graded.tables.items()})


def _runs(graded: Graded, purpose: str, ends: np.ndarray) -> list[bytes]:
    table = graded.tables[purpose]
    order = np.argsort(rows := table[ROW].to_numpy(), kind="stable")
    return [
        pickle.dumps(table.take(run)) for run in np.split(order, rows[order].searchsorted(ends))
    ]


def _in_order(rows: Any) -> pa.Table:
    table = pa.concat_tables(received(rows), promote_options="permissive")
    return table.sort_by(ROW).drop_columns(ROW).combine_chunks()


def _once_each(warnings: list[list[Any]]) -> Iterator[Notice]:
    """Their counts are of one partition, so those that differ only in digits are one warning."""
    found: dict[str, Notice] = {}
    for notice in (notice for own in warnings for notice in own):
        found.setdefault("".join(filter(str.isalpha, notice.shareable)), notice)
    where = f"In one of {len(warnings)} partitions: " * (len(warnings) > 1)
    return (Notice(where + own, own.code, where + own.shareable) for own in found.values())
