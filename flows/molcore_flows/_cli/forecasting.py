"""The command that says what to inspect next. It starts no server."""

from typing import Annotated

from cyclopts import Parameter

from molcore_flows._cli.options import (
    Accept,
    Carry,
    DataDir,
    Json,
    Model,
    OutputFile,
    Settings,
    SpecFile,
    Top,
)
from molcore_flows._runtime.console import show, wants_text


def forecast(
    spec: SpecFile,
    /,
    *,
    on: str,
    output: OutputFile,
    top: Top = None,
    carry: Carry = None,
    since: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    settings: Settings = None,
    model: Model = None,
    accept: Accept = None,
    data_dir: DataDir = None,
    as_json: Json = False,
) -> None:
    """Forecast the next grade of each thing from its history, and list the riskiest first.

    Parameters
    ----------
    on
        The day to forecast: a date, "tomorrow", or +7 for a week from today. Only the cases before
        it are read.
    output
        The file to write, with a row per thing: NAME.csv, NAME.xlsx or NAME.parquet. {date} in its
        name stands for the day.
    since
        Leave out the things that have had no case since this day, such as closed ones. -730 is two
        years ago.
    settings
        COLUMN=VALUE: what is known of the coming cases, such as the kind of visit.
    """
    from molcore_flows._forecasting.listing import write_forecast
    from molcore_flows._loading import open_spec

    declared = open_spec(spec, data_dir, accept)
    options = {"top": top, "carry": carry or [], "since": since, "settings": settings or []}
    result = write_forecast(declared, on, output, uri=model, **options)  # type: ignore[arg-type]
    if not wants_text(result, as_json):
        return
    show("Forecast {things:,} things for {on} with {model_uri}.".format(**result))
    show("  {output}: {listed:,} rows, the riskiest first".format(**result), "")
    worse = " or worse" * (result["severe"] != declared.scale[-1])
    expected = f"Expect {result['expected_severe']:,.1f} of them to be {result['severe']}{worse}"
    blind = f", against {result['expected_at_random']:,.1f} of as many picked at random"
    show(expected + blind * (result["listed"] < result["things"]) + ".")
    if result["latest_case"]:
        show(f"The latest case on record before that day is of {result['latest_case']}.")
    show(*(f"With {change}." for change in result["set"]))
    for column, how in result["assumed"].items():
        show(f"{column} changes from case to case, and is taken to be {how}. --set says otherwise.")
