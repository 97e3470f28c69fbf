"""Finds files of cases whose findings are missing, from counts that add up over partitions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from molcore.internal import files_without_findings
from molcore_schemas._dataset import Dataset
from molcore_schemas._problems import Problem
from molcore_schemas._spec.model import Spec

Coverage = Counter[tuple[str, str | None]]
"""By file and view, how many cases have a finding. Under the view None are all of the file's."""


def coverage_of(dataset: Dataset) -> Coverage:
    """Count each file's cases, and those with a finding in each view that has its own table."""
    counts: Coverage = Counter()
    files = dataset.listed_in
    if files is None or len(files.categories) < 2:
        return counts
    codes_of: dict[str | None, np.ndarray] = {None: files.codes}
    for name, view in dataset.spec.views.items():
        if view.has_table:
            codes_of[name] = files.codes[pd.unique(dataset.cases.case_index(name))]
    for view_name, codes in codes_of.items():
        by_file = np.bincount(codes, minlength=len(files.categories)).tolist()
        counts.update(
            {(file, view_name): n for file, n in zip(files.categories, by_file, strict=True)}
        )
    return counts


def check_coverage(spec: Spec, counts: Coverage) -> Iterator[Problem]:
    """Files of cases that have no finding of a view which is common in the others.

    If a year's file of findings is missing, its cases would be graded too low.
    """
    files = [file for file, view in counts if view is None]
    n_cases = np.array([counts[file, None] for file in files], dtype=int)
    for view in spec.views:
        n_with = np.array([counts[file, view] for file in files], dtype=int)
        places, share = files_without_findings(n_cases, n_with)
        for place in places:
            fault = (
                f"none of its {n_cases[place]:,} cases has a finding in view {view!r}, against "
                f"{share:.0%} of those in other files"
            )
            remedy = f"If a file of findings is missing, add it to views.{view}.data."
            yield Problem(files[place], fault, remedy, code="missing-findings")
