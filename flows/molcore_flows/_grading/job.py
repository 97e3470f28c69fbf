"""What `mol predict` makes of some cases, be they all of the data or one partition of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from molcore.errors import collected_warnings
from molcore.evaluation import total_sums, totals_of
from molcore.internal import UNKNOWN
from molcore_flows._grading.batches import Verdict
from molcore_flows._grading.checks import Graded, grade
from molcore_flows._grading.tables import case_table, finding_table, piece_table
from molcore_flows._grading.worklist import worklist
from molcore_flows._models.bundle import Bundle
from molcore_schemas import Dataset
from molcore_schemas.internal import with_values

WRITERS = {"grades": case_table, "findings": finding_table, "pieces": piece_table}
WORKLIST = "a worklist"


@dataclass(frozen=True)
class JobResult:
    """The tables and totals of a `GradingJob`.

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

    def totals(self, bundle: Bundle) -> dict[str, dict[str, dict[str, float]]]:
        """How many cases of each grade to expect, under the names of `sums`."""
        return {
            name: totals_of(sums, bundle.spec.scale, bundle.calibration)
            for name, sums in self.sums.items()
        }


@dataclass(frozen=True)
class GradingJob:
    """What `mol predict` is asked for.

    Attributes
    ----------
    purposes : the tables to make: keys of `WRITERS`, or `WORKLIST`.
    by_id, verdict : as for `grade`.
    settings, top, carry : as the options of these names.
    """

    bundle: Bundle
    purposes: Sequence[str]
    by_id: bool
    settings: Sequence[str] = ()
    top: int | None = None
    carry: Sequence[str] = ()
    verdict: Verdict | None = None

    def run(self, dataset: Dataset) -> JobResult:
        sums = {}
        changes: list[str] = []
        with collected_warnings() as warnings:
            graded = grade(self.bundle, dataset, by_id=self.by_id, verdict=self.verdict)
            if self.settings:
                sums["totals_before"] = [total_sums(graded.assessment)]
                dataset, changes = with_values(dataset, self.settings)
                graded = grade(self.bundle, dataset, as_batch=False)
        sums["totals"] = [total_sums(graded.assessment)]
        tables = {purpose: self._table(purpose, graded) for purpose in self.purposes}
        counts = Counter({purpose: len(table) for purpose, table in tables.items()})
        counts.update(cases=len(dataset), graded=int((graded.assessment.ranks != UNKNOWN).sum()))
        return JobResult(tables, counts, sums, changes, [*dataset.warnings, *warnings])

    def _table(self, purpose: str, graded: Graded) -> pd.DataFrame:
        return worklist(graded, self.top) if purpose == WORKLIST else WRITERS[purpose](graded)
