"""Operations that keep running until they are interrupted."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from cyclopts.validators import Number

from molcore import MolError
from molcore.errors import without_secrets
from molcore_flows._runtime.addresses import LOOPBACK, Unavailable, address, free_port, is_loopback
from molcore_flows._runtime.console import show, tell
from molcore_flows.operations import Accept, Carry, DataDir, ModelUri, OptionalOutput, SpecFile, Top

Host = Annotated[str, Parameter(help="The address to listen on. Default: this machine only.")]


def ui(
    *,
    host: Host = LOOPBACK,
    port: int | None = None,
    mlflow_port: int | None = None,
    prefect_port: int | None = None,
) -> None:
    """Show each model's champion and report, runs in MLflow, and flows in Prefect.

    Other commands reuse these servers. Beyond loopback, the pages need a token: MOL_UI_TOKEN, or
    else a new one that is printed.

    Parameters
    ----------
    port
        Of the front page. Default: 5005, or any free port if that is taken.
    mlflow_port
        Default: 5000, or any free port if that is taken.
    prefect_port
        Default: 4200, or any free port if that is taken.
    """
    from molcore_flows._serving.dashboards import running_dashboards

    ports = port, mlflow_port, prefect_port
    with suppress(KeyboardInterrupt), running_dashboards(host, *ports) as (links, servers, idle):
        width = max(map(len, links))
        show(*(f"{name:<{width}}  {url}" for name, url in links.items()))
        if idle:
            return
        if servers and not is_loopback(host):
            tell(
                "Warning: whoever has these addresses can change runs and models, and start "
                "flows. The traffic is not encrypted."
            )
        print("Press Ctrl-C to stop.", flush=True)
        while True:
            time.sleep(1)
            for server in servers:
                if not server.running:
                    raise Unavailable(f"The {server.name} server stopped. Its log is {server.log}.")


def schedule(
    spec: SpecFile,
    /,
    *,
    cron: str | None = None,
    predict_cron: str | None = None,
    output: OptionalOutput = None,
    data: list[str] | None = None,
    forecast_cron: str | None = None,
    on: str = "tomorrow",
    top: Top = None,
    carry: Carry = None,
    worklist: Path | None = None,
    timezone: str = "UTC",
    data_dir: DataDir = None,
    port: int | None = None,
) -> None:
    """Retrain and grade new cases on a schedule, one run at a time, until interrupted.

    The start and the end of each run are printed, and logged to logs/schedule-NAME.log in MOL_HOME.

    Parameters
    ----------
    cron
        When to retrain, such as "0 3 * * *" for every night at three.
    predict_cron
        When to grade the cases that are new.
    output
        The CSV or TSV file to add their grades to. Default: predictions/NAME.csv in MOL_HOME.
    data
        Where new cases arrive, if not in the spec's files. As for `mol predict`.
    forecast_cron
        When to write the list of `mol forecast`.
    on
        The day that it is for: "today", "tomorrow", or +7 for a week later.
    worklist
        Its file, where {date} stands for that day. Default: forecasts/NAME-DATE.csv in MOL_HOME.
    timezone
        Of the cron expressions and of a forecast's day, such as Europe/Lisbon.
    port
        For Prefect's server, if none is configured. Default: 4200, or any free port.
    """
    from molcore_flows._grading.nightly import check_grade_file
    from molcore_flows._runtime.tables import check_formats
    from molcore_flows._scheduling import Schedule, check_schedule, run_schedules
    from molcore_schemas import load_spec

    if not (cron or predict_cron or forecast_cron):
        raise MolError(
            'Say when: --cron "0 3 * * *" retrains, --predict-cron grades new cases, and '
            "--forecast-cron lists what to inspect next."
        )
    if (top or carry or worklist) and not forecast_cron:
        raise MolError("--top, --carry and --worklist are for forecasts. Add --forecast-cron.")
    if (output or data) and not predict_cron:
        raise MolError("--output and --data are for grading new cases. Add --predict-cron.")
    if output:
        check_grade_file(output)
    check_formats(worklist)
    for expression in filter(None, (cron, predict_cron, forecast_cron)):
        check_schedule(expression, timezone)
    _refuse_secret(str(data_dir))
    declared = load_spec(spec, data_dir)
    if forecast_cron and not declared.history:
        raise MolError("--forecast-cron needs a spec with the key `history`.", code="no-history")
    if declared.notify and not os.environ.get(declared.notify.url_env):
        tell(f"Warning: {declared.notify.url_env} is not set, so nobody will be told of the runs.")

    common = {"spec": spec, "data_dir": data_dir}
    schedules = []
    if cron:
        schedules.append(Schedule("retrain", cron, common))
    if predict_cron:
        grading = {"output": output, "data": data and list(map(_anchored, data))}
        schedules.append(Schedule("predict", predict_cron, common | grading))
    if forecast_cron:
        listing = {"output": worklist, "on": on, "top": top, "carry": carry, "timezone": timezone}
        schedules.append(Schedule("forecast", forecast_cron, common | listing))
    run_schedules(declared.name, schedules, timezone, port)


def _refuse_secret(item: str) -> None:
    if without_secrets(item) != item:
        raise MolError(
            f"Prefect would store the secret in the address {item}. Put that address in the spec."
        )


def _anchored(item: str) -> str:
    """FILE or VIEW=FILE, with an absolute path."""
    _refuse_secret(item)
    if "://" in item:
        return item
    if "=" not in item or Path(item).exists():
        return str(Path(item).absolute())
    view, _, path = item.partition("=")
    return f"{view}={Path(path).absolute()}"


def serve(
    spec: str | None = None,
    /,
    *,
    model: ModelUri = None,
    host: Host = LOOPBACK,
    port: int = 5001,
    workers: Annotated[int, Parameter(validator=Number(gte=1, lte=256))] = 1,
    drain: Annotated[float, Parameter(validator=Number(gte=0, lte=600))] = 0,
    accept: Accept = None,
) -> None:
    """Answer requests for grades over HTTP, with whichever version is the champion.

    If MOL_SERVE_TOKEN is set, requests must carry it as a bearer token. Beyond loopback it must be.

    Parameters
    ----------
    spec
        A spec, or a model's name.
    port
        The port to listen on.
    workers
        How many processes answer. Each uses a core, and holds its own copy of the model.
    drain
        After SIGTERM, go on answering for this many seconds, while /ready says no.
    """
    from molcore_flows._loading import model_name, open_spec
    from molcore_flows._models.registry import CHAMPION, resolve_uri
    from molcore_flows._runtime.access import token_in
    from molcore_flows._serving import running
    from molcore_flows._serving.following import Follower

    if spec is None and model is None:
        raise MolError("Name a spec, or give --model.")
    if token_in(running.TOKEN) is None and not is_loopback(host):
        raise MolError(
            f"Anyone who can reach {host} could ask for grades. Set {running.TOKEN} to a long, "
            "random text, and send it with each request as a bearer token.",
            code="token-needed",
        )
    name = spec and model_name(spec)
    spec_file = spec if spec and Path(spec).is_file() else None
    if spec_file:
        accept = open_spec(spec_file, accept=accept).accept
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "15")  # a hung registry is soon noticed
    uri, tracker = resolve_uri(model, name)
    followed = uri if model else f"models:/{name}@{CHAMPION}"
    follower = Follower(followed, tracker, accept, spec_file=spec_file)
    port = free_port(port, host)
    url = address(host, port)
    print(f"Serving {follower.model.uri} at {url}/invocations. Press Ctrl-C to stop.")
    print(f"An example request is at {url}/", flush=True)
    running.run(follower, host, port, workers, drain)
