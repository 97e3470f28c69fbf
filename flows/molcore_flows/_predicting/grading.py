"""From cases to the tables and totals of `mol predict`, for a whole dataset or for a partition."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from molcore.errors import collected_warnings
from molcore.evaluation import total_sums
from molcore.internal import UNKNOWN
from molcore_flows._grading.checks import SUPPOSED
from molcore_flows._grading.tables import case_table, finding_table, piece_table
from molcore_flows._grading.worklist import worklist
from molcore_flows._models.bundle import Bundle
from molcore_schemas import Dataset
from molcore_schemas.internal import with_values

TABLES = {"grades": case_table, "findings": finding_table, "pieces": piece_table}
WORKLIST = "a worklist"


@dataclass(frozen=True)
class Graded:
    """What grading gave.

    Attributes
    ----------
    tables : by their purposes, as `Output` takes them.
    counts : of each table's rows, of the "cases", and of those that were "graded".
    sums : for "totals", and for "totals_before" any settings, each partition's `total_sums`.
    changes : what the settings changed, in words.
    """

    tables: dict[str, Any]
    counts: Counter[str]
    sums: dict[str, list[np.ndarray]]
    changes: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class Grading:
    """`purposes` names the TABLES to make, and `settings` are as `--set`."""

    bundle: Bundle
    purposes: Sequence[str]
    settings: Sequence[str]
    by_id: bool  # whether the cases' ids are those that training knew them by
    top: int | None = None  # of a worklist

    def on(self, dataset: Dataset) -> Graded:
        sums, changes = {}, list[str]()
        with collected_warnings() as warnings:
            ages = self.bundle.ages(dataset) if self.by_id else None
            assessment = self.bundle.assess(dataset.cases, ages)
            if self.settings:
                sums["totals_before"] = [total_sums(assessment)]
                dataset, changes = with_values(dataset, self.settings)
                assessment = self.bundle.assess(dataset.cases, np.full(len(dataset), SUPPOSED))
        makers: dict[str, Any] = TABLES | {WORKLIST: partial(worklist, self.bundle, top=self.top)}
        tables = {purpose: makers[purpose](assessment, dataset) for purpose in self.purposes}
        counts = Counter({purpose: len(table) for purpose, table in tables.items()})
        counts.update(cases=len(dataset), graded=int((assessment.ranks != UNKNOWN).sum()))
        sums["totals"] = [total_sums(assessment)]
        return Graded(tables, counts, sums, changes, dataset.warnings + warnings)
