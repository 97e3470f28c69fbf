"""Commands that put questions to a stored model. They start no server."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from molcore_flows._cli.console import short, show, show_table, wants_text
from molcore_flows._cli.options import DataDir, Json, Model, SpecFile
from molcore_flows._cli.training import score_lines

FINDINGS_SHOWN = 12
PUSHES_SHOWN = 8


def evaluate(
    spec: SpecFile,
    /,
    *,
    model: Model = None,
    data: list[str] | None = None,
    by: list[str] | None = None,
    data_dir: DataDir = None,
    as_json: Json = False,
) -> None:
    """Score a stored model on its holdout, or on a graded file, and write the report.

    Parameters
    ----------
    data
        Graded cases, instead of the holdout: FILE, or VIEW=FILE for each view with its own table.
    by
        Also score the cases apart for each value of this column, which need not be a feature.
    """
    from molcore_flows._inspecting.rescoring import on_files, on_holdout
    from molcore_flows._models.predicting import with_data
    from molcore_flows._report.page import render_page
    from molcore_flows._runtime.files import write_text
    from molcore_flows._runtime.settings import state_path

    declared, uri, bundle = _fitting_model(spec, data_dir, model)
    if data:
        evaluation = on_files(bundle, declared, with_data(declared, data), by or [])
    else:
        evaluation = on_holdout(bundle, declared, by or [])
    details, where = evaluation.details, ", ".join(data or ["its holdout"])
    about = f"The model {uri}, tested on {where}."
    page = render_page(evaluation, bundle.spec, bundle.estimator, about, bundle.estimator.summary())
    path = state_path("reports", f"{declared.name}-{datetime.now():%Y%m%d-%H%M%S-%f}.html")
    write_text(path, page)
    result = {"model_uri": uri, "cases": {"test": details["cases"]}, "metrics": evaluation.metrics}
    result |= {"promises": details["promises"], "by": details["by"], "report": str(path)}
    if not wants_text(result | {"warnings": evaluation.warnings}, as_json):
        return
    show(f"{uri} on {details['cases']:,} cases of {where}:", *score_lines(result))
    show(f"  report   {short(path)}", "")
    rows = (
        [grade, sum(row), *(evaluation.metrics.get(f"{s}_{grade}", "") for s in ("recall", "auc"))]
        for grade, row in zip(declared.scale, details["confusion"], strict=True)
    )
    show_table(["grade", "cases", "recall", "AUC of this or worse"], rows)
    scores = ["mae", "rps", "log_loss", "under_grading", "flagged_share", "miss_rate", "coverage"]
    scores = [name for name in scores if name in evaluation.metrics]
    for name, parts in details["by"].items():
        show("")
        rows = ([p["value"], p["cases"], *(p["metrics"].get(s, "") for s in scores)] for p in parts)
        show_table([name, "cases", *scores], rows)


def explain(
    spec: SpecFile,
    case: list[str],
    /,
    *,
    settings: Annotated[list[str] | None, Parameter(name="--set")] = None,
    model: Model = None,
    data: list[str] | None = None,
    data_dir: DataDir = None,
    as_json: Json = False,
) -> None:
    """Say why one case gets its grade, and what the grade would be with other values.

    Parameters
    ----------
    case
        The case's id. If several columns make the id, give a value for each.
    settings
        COLUMN=VALUE: a value to try instead. It may be given several times.
    data
        Other cases than the spec's: FILE, or VIEW=FILE for each view with its own table.
    """
    from molcore.internal import collected_warnings
    from molcore_flows._inspecting.explaining import explain_case
    from molcore_flows._models.predicting import with_data
    from molcore_flows._predicting.inputs import cases_to_grade

    declared, uri, bundle = _fitting_model(spec, data_dir, model)
    dataset = cases_to_grade(with_data(declared, data or []), bundle, uri)
    with collected_warnings() as warnings:
        told = explain_case(bundle, dataset, case, settings or [])
    if not wants_text({"model_uri": uri, **told, "warnings": warnings}, as_json):
        return
    _show_verdict(f"{told['case']}:", told, declared.scale)
    if told["findings"] and not bundle.estimator.capabilities.findings:
        show("", "This model's method cannot grade findings, or name the one that decides.")
    _show_findings(told["findings"])
    for finding in (finding for finding in told["findings"] if "pushes" in finding):
        _show_pushes(finding)
    if what_if := told.get("what_if"):
        show("", *(f"With {change}" for change in what_if["set"]))
        _show_verdict("It would be", what_if, declared.scale)


def _fitting_model(spec: Path, data_dir: Path | None, model: str | None) -> tuple[Any, str, Any]:
    """The spec, and the model's URI and bundle. It must be a model of such data."""
    from molcore import MolError
    from molcore_flows._models.registry import load_bundle, resolve_uri
    from molcore_schemas import load_spec

    declared = load_spec(spec, data_dir)
    uri, tracker = resolve_uri(model, declared.name)
    bundle = load_bundle(uri, tracker)
    if change := bundle.mismatch(declared):
        raise MolError(f"The model {uri} does not fit the spec: {change}. Name another: --model.")
    return declared, uri, bundle


def _show_verdict(heading: str, row: dict[str, Any], scale: list[Any]) -> None:
    if row["grade"] is None:
        show(f"{heading} no finding, so no grade.")
        return
    show(f"{heading} {row['grade']}" + (f", set by {row['driver']}" if row["driver"] else ""))
    chances = [f"{g} {row[f'p_{g}']:.0%}" for g in scale if row[f"p_{g}"] >= 0.005]
    show(f"  chances  {', '.join(chances)}")
    if row.get("low") is not None:
        show(f"  range    {row['low']} to {row['high']}")
    if row.get("risk") is not None:
        show(f"  flag     {'yes' if row['flag'] else 'no'}, at a risk of {row['risk']:.1%}")
    if row.get("unusual"):
        show(f"  unusual  {row['unusual']} is unlike training, so distrust the grade")


def _show_findings(findings: list[dict[str, Any]]) -> None:
    for f in findings[:FINDINGS_SHOWN]:
        graded = f": {f['grade']}, {f['responsibility']:.0%} responsible" if "grade" in f else ""
        values = "; ".join(f"{name} = {_brief(text)}" for name, text in f["values"].items())
        show("", f"{f['view']} ({f['file']}, line {f['line']}){graded}", f"  {_brief(values, 600)}")
    if len(findings) > FINDINGS_SHOWN:
        show("", f"There are {len(findings) - FINDINGS_SHOWN:,} more findings; --json lists them.")


def _show_pushes(finding: dict[str, Any]) -> None:
    subject = "its" if "grade" in finding else "the case's"
    show(
        "",
        f"What moves {finding['view']} (line {finding['line']}), in steps of {subject} expected "
        "grade, against other findings' values:",
    )
    strongest = sorted(finding["pushes"], key=lambda push: -abs(push["steps"]))[:PUSHES_SHOWN]
    for push in (push for push in finding["pushes"] if push in strongest):
        show(f"  {push['steps']:+.2f}  {push['column']} = {_brief(push['value'] or '(empty)')}")
        if push["words"]:
            show(f"         raised most by: {', '.join(push['words'])}")


def _brief(text: str, width: int = 80) -> str:
    flat = " ".join(text.split())
    return flat if len(flat) <= width else flat[: width - 3] + "..."
