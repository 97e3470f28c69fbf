"""What `mol predict` does: grade the cases in files, and write the results."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from molcore.errors import collected_warnings
from molcore.evaluation import expected_totals
from molcore.internal import UNKNOWN
from molcore_flows._models.grading import SUPPOSED
from molcore_flows._models.predicting import case_table, finding_table, piece_table
from molcore_flows._predicting.inputs import cases_to_grade, model_for
from molcore_flows._predicting.worklist import check_top, worklist
from molcore_flows._runtime.output import Output, check_outputs, input_files, publish
from molcore_schemas import Spec
from molcore_schemas.internal import with_data, with_values

NO_CAUSE = (
    "This is what the model would say of such records. It does not show what the change would "
    "cause, as the model has only learned what goes together."
)


def grade_files(
    spec: Spec,
    data: Sequence[str],
    uri: str | None,
    output: Path,
    findings: Path | None,
    pieces: Path | None,
    settings: Sequence[str],
    *,
    top: int | None = None,
    carry: Sequence[str] = (),
) -> dict[str, Any]:
    """Returns what the command reports. `uri` is as `--model`, and `settings` are as `--set`."""
    reading = with_data(spec, data)
    inputs = input_files(spec, str(spec.path), *input_files(reading))
    check_outputs([output, findings, pieces], inputs)
    check_top(top)
    model = model_for(spec, uri)
    bundle, dataset = model.bundle, cases_to_grade(reading, model.bundle, carry)
    result: dict[str, Any] = {"model_uri": model.uri, "cases": len(dataset)}
    with collected_warnings() as warnings:
        # With no ids, a row's number in another file says nothing of its case.
        ages = bundle.ages(dataset) if spec.case or not data else None
        assessment = bundle.assess(dataset.cases, ages)
        if settings:
            result["totals_before"] = expected_totals(assessment, bundle.calibration)
            dataset, result["set"] = with_values(dataset, settings)
            assessment = bundle.assess(dataset.cases, np.full(len(dataset), SUPPOSED))
            result["caution"] = NO_CAUSE
    if top or carry:
        tables = {output: Output("a worklist", worklist(bundle, assessment, dataset, top), True)}
    else:
        tables = {output: Output("grades", case_table(assessment, dataset))}
    if findings:
        tables[findings] = Output("findings", finding_table(assessment, dataset))
    if pieces:
        tables[pieces] = Output("pieces", piece_table(assessment, dataset))
    publish(tables)
    return result | {
        "graded": int((assessment.ranks != UNKNOWN).sum()),
        "rows": {str(path): len(table.content) for path, table in tables.items()},
        "totals": expected_totals(assessment, bundle.calibration),
        "warnings": dataset.warnings + warnings,
    }
