"""What `mol predict` does: grade the cases in files, and write the results."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from molcore import MolError
from molcore.evaluation import totals_of
from molcore_flows._grading.model import cases_to_grade, model_for
from molcore_flows._grading.worklist import check_top
from molcore_flows._partitions.cluster import cluster_for
from molcore_flows._partitions.grading import graded_by_partition
from molcore_flows._predicting.grading import WORKLIST, Grading
from molcore_flows._runtime.output import Output, check_outputs, input_files, publish
from molcore_schemas import Spec
from molcore_schemas.internal import with_data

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
    dask: str | None = None,
) -> dict[str, Any]:
    """Returns what the command reports. `uri` is as `--model`, and `settings` are as `--set`."""
    reading = with_data(spec, data)
    inputs = input_files(spec, str(spec.path), *input_files(reading))
    check_outputs([output, findings, pieces], inputs)
    check_top(top)
    model = model_for(spec, uri)
    if dask and (top or carry):
        raise MolError("--dask cannot write a worklist (--top, --carry).", code="not-partitioned")
    paths = {WORKLIST if top or carry else "grades": output, "findings": findings, "pieces": pieces}
    purposes = [purpose for purpose, path in paths.items() if path]
    # With no ids, a row's number in another file says nothing of its case.
    job = Grading(model.bundle, purposes, settings, by_id=bool(spec.case or not data), top=top)
    with cluster_for(dask) as cluster:
        if cluster:
            graded = graded_by_partition(cluster, reading, job)
        else:
            graded = job.on(cases_to_grade(reading, model.bundle, carry))
        outputs = {
            path: Output(p, graded.tables[p], p == WORKLIST) for p, path in paths.items() if path
        }
        publish(outputs)
    totals = {
        name: totals_of(sums, model.bundle.spec.scale, model.bundle.calibration)
        for name, sums in graded.sums.items()
    }
    return {
        "model_uri": model.uri,
        "cases": graded.counts["cases"],
        "graded": graded.counts["graded"],
        "rows": {str(path): graded.counts[own.purpose] for path, own in outputs.items()},
        **totals,
        **({"set": graded.changes, "caution": NO_CAUSE} if settings else {}),
        "warnings": graded.warnings,
    }
