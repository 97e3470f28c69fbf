"""What `mol validate` shows of valid data: counts by file, and each column as it was understood."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from molcore.internal import UNKNOWN
from molcore_schemas._columns import reader_of
from molcore_schemas._dataset import Dataset


def file_profile(dataset: Dataset) -> list[dict[str, Any]]:
    """An entry for each file of the table of cases (view None), and for each view in each file."""
    ranks, scale, entries = dataset.ranks, dataset.spec.scale, []

    def add(file: str, view: str | None, cases: np.ndarray, n_findings: int | None) -> None:
        counts = np.bincount(ranks[cases] - UNKNOWN, minlength=len(scale) + 1)[1:].tolist()
        grades = dict(zip(map(str, scale), counts, strict=True))
        entries.append(
            {
                "file": file,
                "view": view,
                "cases": len(cases),
                "findings": n_findings,
                "grades": grades,
            }
        )

    if dataset.listed_in is not None:
        for file, rows in _rows_by_file(dataset.listed_in):
            add(file, None, rows, None)
    for view in dataset.cases.views:
        files = dataset.origins[view]["file"].array[dataset.cases.findings(view).index]
        for file, rows in _rows_by_file(files):
            cases = dataset.cases.case_index(view)[rows]  # sorted
            add(file, view, cases[np.diff(cases, prepend=-1) > 0], len(rows))
    return entries


def _rows_by_file(files: pd.Categorical) -> list[tuple[str, np.ndarray]]:
    order, ends = np.argsort(files.codes, kind="stable"), np.bincount(files.codes, minlength=1)
    return list(zip(files.categories, np.split(order, ends.cumsum()), strict=False))


def column_profile(dataset: Dataset) -> list[dict[str, Any]]:
    """An entry for each feature: its type, its share of empty cells, and what it holds."""
    spec, entries = dataset.spec, []
    for column, kind in dataset.kinds.items():
        tables = (dataset.cases.findings(view) for view in dataset.cases.views)
        pieces = [table[column] for table in tables if column in table]
        values = pieces[0] if len(pieces) == 1 else pd.concat(pieces, ignore_index=True)
        filled = int(np.count_nonzero(pd.notna(values.array)))
        options = spec.column_spec(column)
        of_cases = column in spec.shared or any(column in v.from_cases for v in spec.views.values())
        entries.append(
            {
                "column": column,
                "type": kind,
                "declared": options.declared_type is not None,
                "of": "case" if of_cases else "finding",
                "empty": 1 - filled / len(values) if len(values) else 1.0,
                "values": reader_of(kind)(column, options).summary(values) if filled else "",
            }
        )
    return entries
