"""Operations that grade cases with a stored model."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from molcore import MolError
from molcore_flows._runtime.console import say
from molcore_flows._runtime.orchestration import orchestrator, retried_step
from molcore_flows._runtime.settings import state_path
from molcore_flows._runtime.tables import check_formats
from molcore_flows.operations import (
    OUTPUT,
    TABLE_NAMES,
    Accept,
    Carry,
    Dask,
    DataDir,
    ModelUri,
    Result,
    Settings,
    SpecFile,
    Top,
)
from molcore_flows.operations.training import retrain

if TYPE_CHECKING:
    from molcore_flows._grading.model import Model
    from molcore_flows._models.registry import ModelRegistry
    from molcore_schemas import Dataset, Spec

NO_CAUSE = (
    "This is what the model would say of such records. It does not show what the change would "
    "cause, as the model has only learned what goes together."
)

GradesFile = Annotated[
    Path, Parameter(name=OUTPUT, help=f"The file to write, with a row per case: {TABLE_NAMES}.")
]
# The command asks for these two. A flow that runs on a schedule has defaults.
ForecastDay = Annotated[str, Parameter(required=True, show_default=False)]
ForecastFile = Annotated[
    Path | None,
    Parameter(
        name=OUTPUT,
        required=True,
        help=f"The file to write, with a row per thing: {TABLE_NAMES}. {{date}} in its name stands "
        "for the day.",
    ),
]


def predict(
    spec: SpecFile,
    /,
    *,
    output: GradesFile,
    model: ModelUri = None,
    data: list[str] | None = None,
    findings: Path | None = None,
    pieces: Path | None = None,
    top: Top = None,
    carry: Carry = None,
    settings: Settings = None,
    accept: Accept = None,
    data_dir: DataDir = None,
    dask: Dask = None,
) -> dict[str, Any]:
    """Grade cases, say which view set each grade, and how many of each grade to expect.

    With --top or --carry the output is a worklist: the riskiest first, each with its reason.

    Parameters
    ----------
    data
        New cases, instead of the spec's: FILE, or VIEW=FILE for each view with its own table.
    findings
        Also write a file with a row per finding.
    pieces
        Also write a file with a row per sentence or patch, if the spec has `pieces`.
    settings
        COLUMN=VALUE: grade the cases as if all had this value. It may be given several times.
    """
    from molcore_flows._data import open_data
    from molcore_flows._grading.job import WORKLIST, GradingJob
    from molcore_flows._grading.model import model_for
    from molcore_flows._grading.worklist import check_top
    from molcore_flows._loading import open_spec
    from molcore_flows._runtime.output import Output, check_outputs, input_files, publish
    from molcore_schemas.internal import with_data

    declared = open_spec(spec, data_dir, accept)
    reading = with_data(declared, data or [])
    check_outputs([output, findings, pieces], [*input_files(declared), *input_files(reading)])
    check_formats(output, findings, pieces)
    check_top(top)
    stored = model_for(declared, model)
    if dask and (top or carry):
        raise MolError("--dask cannot write a worklist (--top, --carry).", code="not-partitioned")

    asked = {WORKLIST if top or carry else "grades": output, "findings": findings, "pieces": pieces}
    paths = {purpose: path for purpose, path in asked.items() if path}
    job = GradingJob(
        stored.bundle,
        purposes=list(paths),
        by_id=_keeps_ids(declared, data),
        settings=settings or [],
        top=top,
        carry=carry or [],
    )
    with open_data(reading, dask) as cases:
        done = cases.grade(job)
        publish(
            {
                path: Output(purpose, done.tables[purpose], for_spreadsheet=purpose == WORKLIST)
                for purpose, path in paths.items()
            }
        )

    result = {
        "model_uri": stored.uri,
        "cases": done.counts["cases"],
        "graded": done.counts["graded"],
        "rows": {str(path): done.counts[purpose] for purpose, path in paths.items()},
        **done.totals(stored.bundle),
    }
    if settings:
        result |= {"set": done.changes, "caution": NO_CAUSE}
    return result | {"warnings": done.warnings}


def _keeps_ids(spec: "Spec", other_files: list[str] | None) -> bool:
    """With no id column, a row's number in another file says nothing of its case."""
    return bool(spec.case or not other_files)


def predict_new(
    spec: SpecFile,
    output: Path | None = None,
    data: list[str] | None = None,
    data_dir: DataDir = None,
    accept: Accept = None,
    dask: Dask = None,
) -> dict[str, Any]:
    """Grade the new cases with the champion, add them to a CSV or TSV file, and look for drift.

    A case is new if `output` does not hold it yet with the same findings. Cases that have a grade
    on record are left out. `data` names other files to read, as for `mol predict`.
    """
    from molcore_flows._grading.nightly import check_grade_file, grade_new_cases, log_grades
    from molcore_flows._loading import open_spec
    from molcore_flows._models.registry import ModelRegistry
    from molcore_flows._runtime.orchestration import note_links
    from molcore_flows._runtime.output import check_outputs, input_files
    from molcore_flows._runtime.tracking import tracked
    from molcore_schemas.internal import with_data

    declared = open_spec(spec, data_dir, accept)
    with tracked(declared.name, "predict") as run:
        reading = with_data(declared, data or [])
        path = Path(output or state_path("predictions", f"{declared.name}.csv")).absolute()
        check_grade_file(path)
        check_outputs([path], [*input_files(declared), *input_files(reading)])
        models = ModelRegistry(run.tracker, declared.name)
        repairs = _ensure_champion(
            models, declared, spec=spec, data_dir=data_dir, accept=accept, dask=dask
        )
        champion = _load_champion(declared)
        note_links(version=models.url(champion.version or 0))

        dataset = _read(reading, champion, only_ungraded=not data, dask=dask)
        result = {
            "champion": champion.version,
            "model_uri": champion.uri,
            "output": str(path),
            **grade_new_cases(champion, dataset, path, by_id=_keeps_ids(declared, data)),
        }
        result["warnings"] = [*repairs, *dataset.warnings, *result["warnings"]]
        if result["cases"]:
            log_grades(run, result, declared.report.records)
    return result


def _ensure_champion(models: "ModelRegistry", declared: "Spec", **retraining: Any) -> list[str]:
    """Replace a damaged champion, by retraining if need be. Returns a warning for each repair."""
    from molcore_flows._models.upkeep import recover_champion

    repairs = recover_champion(models, declared)
    if repairs and models.champion() is None:
        orchestrator().run_operation(retrain, **retraining)
    return repairs


@retried_step
def _load_champion(spec: "Spec") -> "Model":
    from molcore_flows._grading.model import model_for

    return model_for(spec)


@retried_step
def _read(spec: "Spec", model: "Model", only_ungraded: bool, dask: str | None) -> "Dataset":
    from molcore_flows._data import open_data

    say("Reading the cases")
    with open_data(spec, dask) as data:
        return data.cases_for(model.bundle, only_ungraded)


def forecast(
    spec: SpecFile,
    on: ForecastDay = "tomorrow",
    output: ForecastFile = None,
    top: Top = None,
    carry: Carry = None,
    since: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    data_dir: DataDir = None,
    accept: Accept = None,
    settings: Settings = None,
    model: ModelUri = None,
    timezone: str | None = None,
) -> Result:
    """Forecast the next grade of each thing from its history, and list the riskiest first.

    Parameters
    ----------
    on
        The day to forecast: a date, "tomorrow", or +7 for a week from today. Only the cases before
        it are read.
    output
        The file to write. A flow that names none writes forecasts/NAME-DATE.csv in the home folder.
    since
        Leave out the things that have had no case since this day, such as closed ones. -730 is two
        years ago.
    settings
        COLUMN=VALUE: what is known of the coming cases, such as the kind of visit.
    timezone
        Where "today" is, such as Europe/Lisbon. Default: the zone of this machine.
    """
    from molcore_flows._grading.forecast import Forecast, day_of
    from molcore_flows._grading.model import model_for
    from molcore_flows._grading.worklist import check_top, worklist
    from molcore_flows._loading import open_spec
    from molcore_flows._runtime.output import Output, check_outputs, input_files, publish

    declared = open_spec(spec, data_dir, accept)
    _ = declared.timing  # refuses a spec with no `history`
    on = day_of(on, timezone)
    pattern = output or state_path("forecasts", f"{declared.name}-{{date}}.csv")
    path = Path(str(pattern).replace("{date}", re.sub(r"[^\w.-]", "-", on)))
    check_top(top)
    check_formats(path)
    check_outputs([path], input_files(declared))
    stored = model_for(declared, model)

    made = Forecast.make(
        stored.bundle,
        declared,
        on=on,
        since=since and day_of(since, timezone),
        carry=carry or [],
        settings=settings or [],
    )
    listed = worklist(made.graded, top)
    publish({path: Output("a forecast", listed, for_spreadsheet=True)})
    result = {"model_uri": stored.uri, "champion": stored.version, "output": str(path)}
    return Result(result | made.summary(listed), scale=declared.scale)


def forecast_unattended(
    spec: Path, data_dir: DataDir, accept: list[str] | None, output: Path | None, **options: Any
) -> dict[str, Any]:
    """`forecast` as its flow runs it: a damaged champion is replaced, and MLflow gets a run."""
    from molcore_flows._grading.forecast import log_forecast
    from molcore_flows._loading import open_spec
    from molcore_flows._models.registry import ModelRegistry
    from molcore_flows._runtime.tracking import tracked

    declared = open_spec(spec, data_dir, accept)
    common: dict[str, Any] = {"spec": spec, "data_dir": data_dir, "accept": accept}
    with tracked(declared.name, "forecast") as run:
        check_formats(output)  # the repair may train a model
        repairs = _ensure_champion(ModelRegistry(run.tracker, declared.name), declared, **common)
        result = _write(output=output and Path(output).absolute(), **common, **options)
        result["warnings"] = repairs + result["warnings"]
        log_forecast(run, result, declared.report.records)
    return result


@retried_step
def _write(**parameters: Any) -> dict[str, Any]:
    say("Forecasting")
    return dict(forecast(**parameters))
