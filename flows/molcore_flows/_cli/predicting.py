"""The command that grades the cases in files. It starts no server."""

from pathlib import Path
from typing import Any

from molcore_flows._cli.options import (
    Accept,
    Carry,
    Dask,
    DataDir,
    Json,
    Model,
    OutputFile,
    Settings,
    SpecFile,
    Top,
)
from molcore_flows._runtime.console import show, show_table, wants_text


def predict(
    spec: SpecFile,
    /,
    *,
    output: OutputFile,
    model: Model = None,
    data: list[str] | None = None,
    findings: Path | None = None,
    pieces: Path | None = None,
    top: Top = None,
    carry: Carry = None,
    settings: Settings = None,
    accept: Accept = None,
    data_dir: DataDir = None,
    dask: Dask = None,
    as_json: Json = False,
) -> None:
    """Grade cases, say which view set each grade, and how many of each grade to expect.

    With --top or --carry the output is a worklist: the riskiest first, each with its reason.

    Parameters
    ----------
    output
        The file to write, with a row per case: NAME.csv, NAME.xlsx or NAME.parquet.
    data
        New cases, instead of the spec's: FILE, or VIEW=FILE for each view with its own table.
    findings
        Also write a file with a row per finding.
    pieces
        Also write a file with a row per sentence or patch, if the spec has `pieces`.
    settings
        COLUMN=VALUE: grade the cases as if all had this value. It may be given several times.
    """
    from molcore_flows._loading import open_spec
    from molcore_flows._predicting.files import grade_files

    declared = open_spec(spec, data_dir, accept)
    files = output, findings, pieces
    result = grade_files(
        declared, data or [], model, *files, settings or [], top=top, carry=carry or [], dask=dask
    )
    if not wants_text(result, as_json):
        return
    show(f"Graded {result['graded']:,} of {result['cases']:,} cases with {result['model_uri']}.")
    show(*(f"  {path}: {rows:,} rows" for path, rows in result["rows"].items()), "")
    _show_totals(result)


def _show_totals(result: dict[str, Any]) -> None:
    header, before = ["grade", "expected", "90% interval"], result.get("totals_before")
    rows = [
        [grade, f"{total['expected']:,.1f}", f"{total['low']:,.0f} to {total['high']:,.0f}"]
        + ([f"{total['expected'] - before[grade]['expected']:+,.1f}"] if before else [])
        for grade, total in result["totals"].items()
    ]
    show_table(header + ["change"] * bool(before), rows)
    if before:
        show("", *(f"With {change}." for change in result["set"]), result["caution"])
