"""Picks cases from partitions, and joins them into a dataset that one process can hold."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from molcore.internal import Array, FeatureTable
from molcore_schemas._dataset import Dataset
from molcore_schemas._hashing import key_hashes, mixed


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
