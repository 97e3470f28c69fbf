"""Commands that put questions to a stored model. They start no server."""

import csv
import textwrap
from datetime import datetime
from pathlib import Path
from typing import Any

from molcore_flows._cli.options import (
    Accept,
    DataDir,
    Json,
    Model,
    OptionalOutput,
    Settings,
    SpecFile,
)
from molcore_flows._cli.training import score_lines
from molcore_flows._runtime.console import short, show, show_table, wants_text

FINDINGS_SHOWN = 12
CASES_SHOWN = 8
ATTRIBUTIONS_SHOWN = 8


def evaluate(
    spec: SpecFile,
    /,
    *,
    model: Model = None,
    data: list[str] | None = None,
    by: list[str] | None = None,
    accept: Accept = None,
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
        A,B crosses two columns. It may be given several times.
    """
    from molcore_flows._grading.model import model_for
    from molcore_flows._loading import open_spec
    from molcore_flows._report.page import Subject, render_page
    from molcore_flows._runtime.files import write_text
    from molcore_flows._runtime.settings import state_path
    from molcore_flows._training.rescoring import on_files, on_holdout
    from molcore_schemas.internal import with_data

    declared = open_spec(spec, data_dir, accept)
    stored, tables = model_for(declared, model), {name: _columns(name) for name in by or []}
    if data:
        evaluation = on_files(stored.bundle, declared, with_data(declared, data), tables)
    else:
        evaluation = on_holdout(stored.bundle, declared, tables)
    details, where = evaluation.shown(records=True), ", ".join(data or ["its holdout"])
    files = ", ".join(Path(name).name for name in data or ["its holdout"])
    about = f"It was tested on {details['cases']:,} cases of {files}, which it did not learn from."
    shown, scored = stored.spec.replace(report=declared.report), stored.bundle.scored
    subject = Subject(
        shown, scored, stored.version, about, scored.summary(), stored.bundle.estimator
    )
    page = render_page(evaluation, subject)
    path = state_path("reports", f"{declared.name}-{datetime.now():%Y%m%d-%H%M%S-%f}.html")
    write_text(path, page)
    result = {"model_uri": stored.uri, "cases": {"test": details["cases"]}, **evaluation.summary()}
    if wants_text(result | {"by": details["by"], "report": str(path)}, as_json):
        show(f"{stored.uri} on {details['cases']:,} cases of {where}:", *score_lines(result))
        show(f"  report   {short(path)}", "")
        _show_tables(evaluation.metrics, details)


def _columns(name: str) -> list[str]:
    """Commas part the columns to cross. A name that has one is given in double quotes."""
    return [column.strip() for column in next(csv.reader([name]))]


def _show_tables(metrics: dict[str, float], details: dict[str, Any]) -> None:
    rows = (
        [t["grade"], t["recorded"], f"{t['expected']:.0f}"]
        + [metrics.get(f"{score}_{t['grade']}", "") for score in ("recall", "auc")]
        for t in details["totals"]
    )
    show_table(["grade", "cases", "expected", "recall", "AUC of this or worse"], rows)
    scores = ["mae", "rps", "under_grading"]
    for name, parts in details["by"].items():
        show("")
        rows = (
            [p[key] for key in ("value", "cases", "severe", "missed")]
            + ["{:.0%} to {:.0%}".format(*p["missed_interval"]) if p["severe"] else ""]
            + [p["metrics"][score] for score in scores]
            for p in parts
        )
        show_table([name, "cases", "severe", "missed", "95% interval", *scores], rows)


def explain(
    spec: SpecFile,
    case: list[str],
    /,
    *,
    settings: Settings = None,
    output: OptionalOutput = None,
    model: Model = None,
    data: list[str] | None = None,
    accept: Accept = None,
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
    output
        The PNG file for the heat map of a picture with `pieces`. Default: in the home folder.
    data
        Other cases than the spec's: FILE, or VIEW=FILE for each view with its own table.
    """
    from molcore.errors import collected_warnings
    from molcore_flows._grading.explaining import explain_case
    from molcore_flows._grading.model import cases_to_grade, model_for
    from molcore_flows._loading import open_spec
    from molcore_flows._runtime.output import check_outputs, input_files
    from molcore_schemas.internal import with_data

    declared = open_spec(spec, data_dir, accept)
    check_outputs([output], input_files(declared, spec))
    stored = model_for(declared, model)
    bundle, dataset = stored.bundle, cases_to_grade(with_data(declared, data or []), stored.bundle)
    with collected_warnings() as warnings:
        told = explain_case(bundle, dataset, case, settings or [], output)
    if not wants_text({"model_uri": stored.uri, **told, "warnings": warnings}, as_json):
        return
    _show_verdict(f"{told['case']}:", told, declared.scale)
    if told["findings"] and not bundle.estimator.capabilities.findings:
        show("", "This model's method cannot grade findings, or name the one that decides.")
    if "history" in told:
        _show_history(told["history"])
    _show_findings(told["findings"])
    if "heat_map" in told:
        show("", f"The picture with its heat map: {short(told['heat_map'])}")
    for finding in (finding for finding in told["findings"] if "attributions" in finding):
        _show_attributions(finding)
    if what_if := told.get("what_if"):
        show("", *(f"With {change}" for change in what_if["set"]))
        _show_verdict("It would be", what_if, declared.scale)


def _show_verdict(heading: str, row: dict[str, Any], scale: list[Any]) -> None:
    if row[f"p_{scale[0]}"] is None:
        show(f"{heading} no finding, so no grade.")
        return
    grade = "no grade, as it could be too low" if row["grade"] is None else row["grade"]
    show(f"{heading} {grade}" + (f", set by {row['driver']}" if row["driver"] else ""))
    chances = [f"{g} {row[f'p_{g}']:.0%}" for g in scale if row[f"p_{g}"] >= 0.005]
    show(f"  chances  {', '.join(chances)}")
    for key, words in row["decided"].items():
        show(f"  {key:8} {words}")


def _show_history(earlier: list[dict[str, Any]]) -> None:
    if not earlier:
        show("", "It has no earlier case, so this rests on what else is known of it.")
        return
    latest = f" The latest {CASES_SHOWN}:" * (len(earlier) > CASES_SHOWN)
    show("", f"Earlier cases that counted: {len(earlier):,}.{latest}")
    rows = [[c["at"], c["case"], c["grade"] or "", c["findings"]] for c in earlier[:CASES_SHOWN]]
    show_table(["when", "case", "grade", "findings read"], rows)


def _show_findings(findings: list[dict[str, Any]]) -> None:
    for f in findings[:FINDINGS_SHOWN]:
        graded = f": {f['grade']}, {f['responsibility']:.0%} of the weight" if "grade" in f else ""
        values = "; ".join(f"{name} = {_brief(text)}" for name, text in f["values"].items())
        show("", f"{f['view']} ({f['file']}, line {f['line']}){graded}", f"  {_brief(values, 600)}")
        if "piece" in f:
            _show_piece(**f["piece"])
    if len(findings) > FINDINGS_SHOWN:
        show("", f"There are {len(findings) - FINDINGS_SHOWN:,} more findings; --json lists them.")


def _show_piece(column: str, context: list[str] | None, **place: int) -> None:
    where = ", ".join(f"{name} {number}" for name, number in place.items())
    show("", f"  Its worst piece is in {column} ({where}){':' if context else '.'}")
    for margin, text in zip(("     ", "   > ", "     "), context or (), strict=False):
        for line in textwrap.wrap(" ".join(text.split()), 90):
            show(margin + line)


def _show_attributions(finding: dict[str, Any]) -> None:
    subject = "its" if "grade" in finding else "the case's"
    show(
        "",
        f"What moves {finding['view']} (line {finding['line']}), in steps of {subject} expected "
        "grade, against other findings' values:",
    )
    strongest = sorted(finding["attributions"], key=lambda each: -abs(each["steps"]))[
        :ATTRIBUTIONS_SHOWN
    ]
    for each in (each for each in finding["attributions"] if each in strongest):
        show(f"  {each['steps']:+.2f}  {each['column']} = {_brief(each['value'] or '(empty)')}")
        if each["words"]:
            show(f"         raised most by: {', '.join(each['words'])}")


def _brief(text: str, width: int = 80) -> str:
    flat = " ".join(text.split())
    return flat if len(flat) <= width else flat[: width - 3] + "..."
