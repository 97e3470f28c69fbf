"""Runs flows on a schedule, without a work pool."""

import os
from contextlib import suppress
from typing import Any

import psutil
from prefect import serve
from prefect.client.schemas.schedules import CronSchedule
from prefect.types.entrypoint import EntrypointType

from molcore_flows import flows
from molcore_flows._runtime.progress import say
from molcore_flows._runtime.settings import without_password

_DOING = {"retrain": "Retraining", "predict": "Grading new cases of", "forecast": "Forecasting"}


def serve_schedules(
    name: str, timezone: str, plans: dict[str, tuple[str | None, dict[str, Any]]]
) -> None:
    """`plans` gives each flow's cron expression and parameters. One with no cron is left out."""
    deployments, times = [], []
    for flow, (cron, parameters) in plans.items():
        if cron:
            deployment = getattr(flows, flow).to_deployment(
                name=name,
                schedules=[CronSchedule(cron=cron, timezone=timezone)],
                parameters=parameters,
                concurrency_limit=1,
                entrypoint_type=EntrypointType.MODULE_PATH,
            )
            deployments.append(deployment)
            times.append(f"{_DOING[flow]} {name} at {cron!r} ({timezone}).")
    server = without_password(os.environ["PREFECT_API_URL"]).removesuffix("/api")
    say(f"{' '.join(times)} Watch it at {server}/runs. Press Ctrl-C to stop.")
    servers = set(psutil.Process().children())
    try:
        serve(*deployments, limit=1, print_starting_message=False)
    finally:  # a run that is still going can be killed at any point without harm
        for run in set(psutil.Process().children()) - servers:
            with suppress(psutil.Error):
                for process in [*run.children(recursive=True), run]:
                    process.kill()
