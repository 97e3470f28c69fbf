"""Checks a schedule before any server is started for it."""

from datetime import datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from croniter import CroniterBadDateError, CroniterError, croniter

from molcore import MolError


def check_schedule(cron: str, timezone: str) -> None:
    """Refuse a cron expression that would run at other times than it seems to say, or never."""
    try:
        now = datetime.now(ZoneInfo(timezone))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise _refusal(
            f"{timezone!r} is not a time zone. Give a name such as Europe/Lisbon."
        ) from None
    fields = (
        "A cron expression has five fields: minute, hour, day, month and weekday. "
        '"0 3 * * *" is every night at three.'
    )
    # Prefect reads a sixth field as seconds, at the end. Other schedulers have them first.
    if len(cron.split()) > 5:
        raise _refusal(f"{cron!r} has {len(cron.split())} fields. {fields}")
    try:
        croniter(cron, now).get_next()
    except CroniterBadDateError:
        raise _refusal(f"{cron!r} names a day that never comes, so it would never run.") from None
    except CroniterError:
        raise _refusal(f"{cron!r} is not a schedule. {fields}") from None
    if {"r", "h"} & {field.lower().partition("(")[0].partition("/")[0] for field in cron.split()}:
        raise _refusal(f"{cron!r} asks for a random time, which Prefect does not take. {fields}")


def _refusal(message: str) -> MolError:
    return MolError(message, code="invalid-schedule")
