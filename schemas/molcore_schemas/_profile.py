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
from molcore_schemas._threads import each

Counts = Counter[str | tuple[str | None, str | None, str | int]]
"""Keyed by "cases", by "partly", and by (file, view, what), where what is a rank or "findings".

With the file None, a count is of all files; with the view None, of the table of cases.
"""


def grade_counts(dataset: Dataset) -> Counts:
    """All that `case_profile` shows. The counts of several partitions add up."""
    ranks = dataset.ranks
    low, high = dataset.bounds
    n_grades = len(dataset.spec.scale)
    is_bounded = (low > 0) | (high < n_grades - 1) | (dataset.piece_floors != UNKNOWN)
    partly = (low < high) & is_bounded
    counts: Counts = Counter({"cases": len(dataset), "partly": int(partly.sum())})
    counts["graded pieces"] = dataset.n_graded_pieces

    def count_ranks(file: str | None, view: str | None, of_cases: np.ndarray) -> None:
        by_rank = np.bincount(of_cases - UNKNOWN, minlength=n_grades + 1).tolist()
        for rank, n in enumerate(by_rank, UNKNOWN):
            counts[file, view, rank] = n

    count_ranks(None, None, ranks)
    if dataset.listed_in is not None:
        for file, rows in _rows_by_file(dataset.listed_in):
            count_ranks(file, None, ranks[rows])
    for view in dataset.cases.views:
        files = dataset.origins[view]["table"].array[dataset.cases.features(view).labels]
        counts[None, view, "findings"] = len(files)
        for file, rows in _rows_by_file(files):
            cases = dataset.cases.case_index(view)[rows]  # sorted
            is_first_finding = np.diff(cases, prepend=-1) > 0
            count_ranks(file, view, ranks[cases[is_first_finding]])
            counts[file, view, "findings"] = len(rows)
    return counts


def _rows_by_file(files: pd.Categorical) -> list[tuple[str, np.ndarray]]:
    order = np.argsort(files.codes, kind="stable")
    ends = np.bincount(files.codes, minlength=1).cumsum()
    return list(zip(files.categories, np.split(order, ends), strict=False))


def case_profile(spec: Spec, counts: Counts) -> dict[str, Any]:
    """Cases and findings by grade: in all, and for each view (or None) in each file."""

    def grades(file: str | None, view: str | None) -> dict[str, int]:
        return {str(grade): counts[file, view, rank] for rank, grade in enumerate(spec.scale)}

    def of_file(file: str | None, view: str | None) -> dict[str, object]:
        return {
            "file": file,
            "view": view,
            "cases": sum(grades(file, view).values()) + counts[file, view, UNKNOWN],
            "findings": counts[file, view, "findings"] if view else None,
            "grades": grades(file, view),
        }

    places = dict.fromkeys(key[:2] for key in counts if isinstance(key, tuple))
    return {
        "cases": counts["cases"],
        "grades": grades(None, None),
        "partly_graded": counts["partly"],
        "ungraded": counts[None, None, UNKNOWN] - counts["partly"],
        "graded_pieces": counts["graded pieces"],
        "views": {view: counts[None, view, "findings"] for view in spec.views},
        "files": [of_file(file, view) for file, view in places if file],
    }


def column_profile(dataset: Dataset) -> list[dict[str, Any]]:
    """An entry for each feature: its type, its share of empty cells, and what it holds."""
    spec = dataset.spec
    tables = [dataset.cases.features(view) for view in dataset.cases.views]
    of_cases = set(spec.shared).union(*(view.from_cases for view in spec.views.values()))

    def entry(column: str) -> dict[str, Any]:
        kind = dataset.kinds[column]
        pieces = [table.series(column) for table in tables if column in table.names]
        values = pieces[0] if len(pieces) == 1 else pd.concat(pieces, ignore_index=True)
        n_filled = int(np.count_nonzero(pd.notna(values.array)))
        return {
            "column": column,
            "type": kind,
            "declared": spec.column_spec(column).declared_type is not None,
            "of": "case" if column in of_cases else "finding",
            "empty": 1 - n_filled / len(values) if len(values) else 1.0,
            "values": type_named(kind).summarise(values) if n_filled else "",
        }

    return list(each(entry, dataset.kinds, len(dataset)).values())
