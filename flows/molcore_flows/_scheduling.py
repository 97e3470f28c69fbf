"""Runs flows on a schedule, without a work pool."""

import os
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import psutil

from molcore import MolError
from molcore.errors import without_secrets
from molcore_flows._runtime.addresses import LOOPBACK, PREFECT_PORT, announcing, free_port
from molcore_flows._runtime.console import say
from molcore_flows._runtime.journal import open_journal, record
from molcore_flows._runtime.prefect_server import (
    ask_prefect,
    start_prefect,
    use_running_prefect,
    with_absolute_paths,
)
from molcore_flows._runtime.settings import home
from molcore_flows._runtime.store import configured_store

_DOING = {"retrain": "Retraining", "predict": "Grading new cases of", "forecast": "Forecasting"}
_FIVE_FIELDS = (
    "A cron expression has five fields: minute, hour, day, month and weekday. "
    '"0 3 * * *" is every night at three.'
)
# Each library reads another dialect of cron, so the one that will run the schedule is asked.
_TRY_CRON = """
import asyncio, sys
from prefect.server.schemas.schedules import CronSchedule
verdict = "unknown"
try:
    schedule = CronSchedule(cron=sys.argv[1], timezone=sys.argv[2])
    verdict = "never"
    if asyncio.run(schedule.get_dates(n=1)):
        verdict = "sound"
finally:
    print(verdict)
"""


class Schedule(NamedTuple):
    """When to run which of `molcore_flows.flows`, and with what."""

    flow: str
    cron: str
    parameters: dict[str, Any]


def check_schedule(cron: str, timezone: str) -> None:
    """Refuse a cron expression that would run at other times than it seems to say, or never."""
    try:
        ZoneInfo(timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        message = f"{timezone!r} is not a time zone. Give a name such as Europe/Lisbon."
        raise _refusal(message) from None
    fields = cron.lower().split()
    # Prefect reads a sixth field as seconds, at the end. Other schedulers have them first.
    if len(fields) > 5:
        raise _refusal(f"{cron!r} has {len(fields)} fields. {_FIVE_FIELDS}")
    if any(field.partition("(")[0].partition("/")[0] in ("r", "h") for field in fields):
        message = f"{cron!r} asks for a random time, which Prefect does not take. {_FIVE_FIELDS}"
        raise _refusal(message)
    verdict = ask_prefect(_TRY_CRON, cron, timezone)
    if verdict == "unknown":
        raise _refusal(f"{cron!r} is not a schedule that Prefect can read. {_FIVE_FIELDS}")
    if verdict == "never":
        raise _refusal(f"{cron!r} names a day that never comes, so it would never run.")


def _refusal(message: str) -> MolError:
    return MolError(message, code="invalid-schedule")


def run_schedules(name: str, schedules: list[Schedule], timezone: str, port: int | None) -> None:
    """Run the flows of the model `name` until interrupted, on a new server if none is running."""
    # Runs start in another folder.
    os.environ["MOL_HOME"] = str(home())
    for variable in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
        if uri := configured_store(variable):
            os.environ[variable] = uri
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        if not use_running_prefect():
            server = start_prefect(LOOPBACK, free_port(port or PREFECT_PORT, or_any=port is None))
            stack.enter_context(announcing("prefect", server.url))
        _serve(name, schedules, timezone)


def _serve(name: str, schedules: list[Schedule], timezone: str) -> None:
    # Prefect reads the server's address on import, so it is imported only now.
    from prefect import serve
    from prefect.client.schemas.schedules import CronSchedule
    from prefect.types.entrypoint import EntrypointType

    from molcore_flows import flows

    deployments = [
        getattr(flows, schedule.flow).to_deployment(
            name=name,
            schedules=[CronSchedule(cron=schedule.cron, timezone=timezone)],
            parameters=with_absolute_paths(schedule.parameters),
            concurrency_limit=1,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        for schedule in schedules
    ]
    times = [f"{_DOING[each.flow]} {name} at {each.cron!r} ({timezone})." for each in schedules]
    pages = without_secrets(os.environ["PREFECT_API_URL"]).removesuffix("/api")
    log = open_journal(name)
    record(" ".join(times))
    say(f"Watch it at {pages}/runs, or in {log}. Press Ctrl-C to stop.")
    servers = set(psutil.Process().children())
    try:
        serve(*deployments, limit=1, print_starting_message=False)
    finally:  # a run that is still going can be killed at any point without harm
        for run in set(psutil.Process().children()) - servers:
            with suppress(psutil.Error):
                for process in [*run.children(recursive=True), run]:
                    process.kill()
        record("The schedule has stopped.")
