"""Serves the retraining flow on a schedule."""

import os
from contextlib import suppress
from typing import Any

import psutil
from prefect.client.schemas.schedules import CronSchedule
from prefect.types.entrypoint import EntrypointType
from pydantic import ValidationError

from molcore import MolError
from molcore_flows._retraining.flow import retrain
from molcore_flows._runtime.progress import say
from molcore_flows._runtime.tracking import without_password


def serve_retraining(name: str, cron: str, timezone: str, parameters: dict[str, Any]) -> None:
    try:
        schedule = CronSchedule(cron=cron, timezone=timezone)
    except ValidationError:
        raise MolError(
            f"{cron!r} in {timezone!r} is not a schedule. A cron expression has five fields, such "
            'as "0 3 * * *", and a time zone has a name such as Europe/Lisbon.'
        ) from None
    server = without_password(os.environ["PREFECT_API_URL"]).removesuffix("/api")
    say(f"Retraining {name} at {cron!r} ({timezone}). Watch it at {server}. Press Ctrl-C to stop.")
    servers = set(psutil.Process().children())
    try:
        retrain.serve(
            name=name,
            schedules=[schedule],
            parameters=parameters,
            global_limit=1,
            limit=1,
            print_starting_message=False,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
    finally:  # a run that is still going can be killed at any point without harm
        for run in set(psutil.Process().children()) - servers:
            with suppress(psutil.Error):
                for process in [*run.children(recursive=True), run]:
                    process.kill()
