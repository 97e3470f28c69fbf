"""Times with an offset from UTC are brought to one clock, as the local hour bears on a finding."""

from __future__ import annotations

from datetime import datetime, timedelta
from zoneinfo import available_timezones

from molcore_schemas._columns.base import CellReader, Unreadable
from molcore_schemas._reading.options import time_zone

LOCAL = "local"
"""Training's times were on local clocks, and nothing showed the zone."""


def zone_shown(moments: list[datetime]) -> str | None:
    """The zone whose clock these times are on. Times in UTC beside others are on no clock."""
    aware = [moment for moment in moments if moment.tzinfo]
    local = [moment for moment in aware if moment.utcoffset()]
    if not local:
        timed = any(not m.tzinfo and (m.hour or m.minute) for m in moments)
        return LOCAL if timed else "UTC" if aware else None
    for chosen in (aware, local):  # in Lisbon, UTC is the clock of the winter
        if len({moment.utcoffset() for moment in chosen}) == 1:
            return chosen[0].isoformat()[-6:]
        for name in sorted(available_timezones()):
            zone = time_zone(name)
            if all(m.astimezone(zone).utcoffset() == m.utcoffset() for m in chosen):
                return name
    return LOCAL if local == aware else None


def zone_for(reader: CellReader, offset: timedelta, instant: bool = False) -> str | None:
    """The zone to bring a time with this offset to, or None to keep its own clock.

    An `instant` has only the offset of a database's connection.
    """
    if zone := reader.format.zone:
        return zone
    zone, own_clock = reader.learned("zone"), bool(offset) and not instant
    if zone == LOCAL and not own_clock:
        fault = "the time is in UTC, and the others are on a local clock of no known zone"
    elif zone and zone[0] in "+-" and own_clock and _hours_from(zone, offset) == 1:
        fault = f"the others are at {zone}, so this may be summer time or another zone"
    else:
        return None if zone == LOCAL else zone
    if reader.accepts("time-zone"):
        return None
    remedy = "Name the zone of the local clock, as in read: {zone: Europe/Lisbon}."
    raise Unreadable(fault, remedy, "time-zone")


def _hours_from(zone: str, offset: timedelta) -> float:
    return abs((time_zone(zone).utcoffset(None) or timedelta()) - offset) / timedelta(hours=1)
