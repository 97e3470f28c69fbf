"""What `mol validate` shows of valid data: counts by file, and each column as it was understood."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from molcore.columns import type_named
from molcore.internal import UNKNOWN
from molcore_schemas._dataset import Dataset
from molcore_schemas._spec.model import Spec


def grade_counts(dataset: Dataset) -> Counter[Any]:
    """All that `case_profile` shows. The counts of several partitions add up.

    The keys are "cases", "partly", and (file, view, what): a rank or "findings". With the file
    None, they are of all files; with the view None, of the table of cases.
    """
    ranks, (low, high), top = dataset.ranks, dataset.bounds, len(dataset.spec.scale) - 1
    partly = (low < high) & ((low > 0) | (high < top))
    counts: Counter[Any] = Counter(cases=len(dataset), partly=int(partly.sum()))

    def add(file: str | None, view: str | None, own: np.ndarray) -> None:
        for rank, n in enumerate(np.bincount(own - UNKNOWN, minlength=top + 2).tolist(), UNKNOWN):
            counts[file, view, rank] = n

    add(None, None, ranks)
    if dataset.listed_in is not None:
        for file, rows in _rows_by_file(dataset.listed_in):
            add(file, None, ranks[rows])
    for view in dataset.cases.views:
        files = dataset.origins[view]["file"].array[dataset.cases.findings(view).index]
        counts[None, view, "findings"] = len(files)
        for file, rows in _rows_by_file(files):
            cases = dataset.cases.case_index(view)[rows]  # sorted
            add(file, view, ranks[cases[np.diff(cases, prepend=-1) > 0]])
            counts[file, view, "findings"] = len(rows)
    return counts


def case_profile(spec: Spec, counts: Counter[Any]) -> dict[str, Any]:
    """Cases and findings by grade: in all, and for each view (or None) in each file."""

    def grades(file: str | None, view: str | None) -> dict[str, int]:
        return {str(grade): counts[file, view, rank] for rank, grade in enumerate(spec.scale)}

    places = dict.fromkeys(key[:2] for key in counts if isinstance(key, tuple) and key[0])
    return {
        "cases": counts["cases"],
        "grades": grades(None, None),
        "partly_graded": counts["partly"],
        "ungraded": counts[None, None, UNKNOWN] - counts["partly"],
        "views": {view: counts[None, view, "findings"] for view in spec.views},
        "files": [
            {
                "file": file,
                "view": view,
                "cases": sum(grades(file, view).values()) + counts[file, view, UNKNOWN],
                "findings": counts[file, view, "findings"] if view else None,
                "grades": grades(file, view),
            }
            for file, view in places
        ],
    }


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
                "values": type_named(kind).summarise(values) if filled else "",
            }
        )
    return entries
