"""Operations that put questions to a stored model. They start no server."""

import csv
from datetime import datetime
from pathlib import Path

from molcore.errors import without_secrets
from molcore_flows._runtime.settings import state_path
from molcore_flows.operations import (
    Accept,
    DataDir,
    ModelUri,
    OptionalOutput,
    Result,
    Settings,
    SpecFile,
)


def evaluate(
    spec: SpecFile,
    /,
    *,
    model: ModelUri = None,
    data: list[str] | None = None,
    by: list[str] | None = None,
    accept: Accept = None,
    data_dir: DataDir = None,
) -> Result:
    """Score a stored model on its holdout, or on a graded file, and write the report.

    Parameters
    ----------
    data
        Graded cases, instead of the holdout: FILE, or VIEW=FILE for each view with its own table.
    by
        Also score the cases apart for each value of this column, which need not be a feature.
        A,B crosses two columns. It may be given several times.
    """
    from molcore_flows._grading.model import model_for
    from molcore_flows._loading import open_spec
    from molcore_flows._report.page import Subject, render_page
    from molcore_flows._runtime.files import write_text
    from molcore_flows._training.rescoring import on_files, on_holdout
    from molcore_schemas.internal import with_data

    declared = open_spec(spec, data_dir, accept)
    stored = model_for(declared, model)
    bundle = stored.bundle
    tables = {name: _crossed_columns(name) for name in by or []}
    if data:
        evaluation = on_files(bundle, declared, with_data(declared, data), tables)
    else:
        evaluation = on_holdout(bundle, declared, tables)
    details = evaluation.shown(records=True)

    files = ", ".join(Path(without_secrets(name)).name for name in data or ["its holdout"])
    n_cases = details["cases"]
    subject = Subject(
        spec=stored.spec.replace(report=declared.report),
        model=bundle.scored,
        version=stored.version,
        about=f"It was tested on {n_cases:,} cases of {files}, which it did not learn from.",
        settings=bundle.scored.summary(),
        served=bundle.estimator,
        conventions=bundle.conventions,
    )
    path = state_path("reports", f"{declared.name}-{datetime.now():%Y%m%d-%H%M%S-%f}.html")
    write_text(path, render_page(evaluation, subject))
    summary = {
        "model_uri": stored.uri,
        "cases": {"test": n_cases},
        "holdout_id": details["holdout_id"],
        **evaluation.summary(),
        "by": details["by"],
        "report": str(path),
    }
    return Result(summary, totals=details["totals"])


def _crossed_columns(text: str) -> list[str]:
    """Commas part the columns to cross. A name that has one is given in double quotes."""
    return [column.strip() for column in next(csv.reader([text]))]


def explain(
    spec: SpecFile,
    case: list[str],
    /,
    *,
    settings: Settings = None,
    output: OptionalOutput = None,
    model: ModelUri = None,
    data: list[str] | None = None,
    accept: Accept = None,
    data_dir: DataDir = None,
) -> Result:
    """Say why one case gets its grade, and what the grade would be with other values.

    Parameters
    ----------
    case
        The case's id. If several columns make the id, give a value for each.
    settings
        COLUMN=VALUE: a value to try instead. It may be given several times.
    output
        The PNG file for the heat map of a picture with `pieces`. Default: in the home folder.
    data
        Other cases than the spec's: FILE, or VIEW=FILE for each view with its own table.
    """
    from molcore.errors import collected_warnings
    from molcore_flows._grading.explaining import explain_case
    from molcore_flows._grading.model import model_for
    from molcore_flows._loading import load_to_grade, open_spec
    from molcore_flows._runtime.output import check_outputs, input_files
    from molcore_flows._runtime.tables import check_ending
    from molcore_schemas.internal import with_data

    check_ending(output, "a PNG picture", ".png")
    declared = open_spec(spec, data_dir, accept)
    check_outputs([output], input_files(declared))
    stored = model_for(declared, model)
    dataset = load_to_grade(with_data(declared, data or []), stored.bundle.trained)
    with collected_warnings() as warnings:
        told = explain_case(stored.bundle, dataset, case, settings or [], output)
    return Result(
        {"model_uri": stored.uri, **told, "warnings": warnings},
        scale=declared.scale,
        grades_findings=stored.bundle.estimator.capabilities.findings,
    )


def points(spec: SpecFile, /, *, output: OptionalOutput = None, model: ModelUri = None) -> Result:
    """Show how to grade by hand with a model that was trained with the method `points`.

    Parameters
    ----------
    output
        Write it to NAME.csv or NAME.xlsx, or to NAME.html as a page to print.
    """
    from molcore_flows._grading.model import model_for
    from molcore_flows._loading import open_spec
    from molcore_flows._report.points import Sheet
    from molcore_flows._runtime.output import Output, check_outputs, input_files, publish
    from molcore_flows._runtime.tables import check_formats

    is_page = output is not None and output.suffix.lower() in (".html", ".htm")
    if not is_page:
        check_formats(output)
    declared = open_spec(spec)
    check_outputs([output], input_files(declared))
    stored = model_for(declared, model)
    bundle = stored.bundle
    # As in `mol predict`, the spec of today reads the records, and the model's own grades them.
    reading = declared.replace(no_findings=bundle.spec.no_findings)
    sheet = Sheet(bundle.estimator, reading, bundle.conventions, stored.version)
    if output and is_page:
        publish({output: Output("points", sheet.as_page())})
    elif output:
        publish({output: Output("points", sheet.as_one_table(), for_spreadsheet=True)})
    return Result({"model_uri": stored.uri, **sheet.as_json()}, sheet=sheet)
