"""The one parser of dates and times of day, for files, requests and data frames alike."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from molcore.errors import MolError

SECONDS_A_DAY = 86_400
DAY_FIRST = "day-first"
MONTH_FIRST = "month-first"
FIRST_YEAR = 1969
"""Two-digit years lie in the hundred years from this one, unless another is given."""
LOCAL = "local"
"""In place of a zone: the times were on local clocks, and nothing showed which."""

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_FLAGS = re.IGNORECASE | re.ASCII
_EUROPEAN_ZONES = {"WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3}
"""Their hours from UTC. Many other abbreviations, such as CST and IST, have several meanings."""
_ZONE = (
    rf"(?: ?(?P<zone>Z|UTC|GMT|{'|'.join(_EUROPEAN_ZONES)}|(?:UTC|GMT)?[-+]\d\d(?::?\d\d)?)"
    r"(?:\[[-+/\w]+\])?)?"
)
_CLOCK = (
    r"(?P<hour>\d\d?)(?:[:.h](?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?|(?= ?[ap]))"
    rf"(?: ?(?P<half>[ap])\.?m\.?)?{_ZONE}"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<y>\d{4}|\d\d)"
_NAME = r"(?P<m>[a-z]{3,9})\.?"
_FULL_YEAR = r"(?P<y>\d{4})"
_COMPACT_DAY = r"(?P<y>[12]\d{3})(?P<m>0\d|1[0-2])(?P<d>\d\d)"
_QUARTER = r"(?P<q>[1-4])"
_WEEK = r"[CK]?W ?(?P<w>\d\d?)"
# The groups a and b are the day and the month in either order.
_DAYS = (
    rf"{_FULL_YEAR}[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)",
    _COMPACT_DAY,
    rf"{_DAY}(?:\. ?|[-/ ]){_NAME}(?:, |[-/ ]){_YEAR}",
    rf"{_NAME}[- ]{_DAY}(?:, ?|[- ]){_YEAR}",
    rf"(?P<a>\d\d?)(?:\. ?|[-/])(?P<b>\d\d?)(?:\. ?|[-/]){_YEAR}",
    r"(?P<a>[0-3]?\d)(?P<b>[0-3]\d)(?P<y>(?:19|20)\d\d)",
)
_PERIODS = (
    rf"{_FULL_YEAR}(?:[-/]|[-_ ]?M)(?P<m>\d\d?)",
    rf"(?P<m>\d\d?)[-/]{_FULL_YEAR}",
    rf"{_NAME}(?:, |[-/ ])?{_FULL_YEAR}",
    rf"{_FULL_YEAR}[-/ ]{_NAME}",
    rf"{_FULL_YEAR}[-/._ ]?Q{_QUARTER}",
    rf"Q{_QUARTER}[-/._ ]?{_FULL_YEAR}",
    rf"{_QUARTER}Q[-/ ]?{_FULL_YEAR}",
    rf"{_FULL_YEAR}[-/._ ]?{_WEEK}(?:-(?P<weekday>[1-7]))?",
    rf"{_WEEK}[-/._ ]{_FULL_YEAR}",
    rf"{_FULL_YEAR}-(?P<m>\d\d)-(?P<d>\d\d)/(?P<last>\d{{4}}-\d\d-\d\d)",
)
_COMPACT_TIME = rf"{_COMPACT_DAY}T(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)?{_ZONE}"
_FORMS = [
    re.compile(form, _FLAGS)
    for form in (
        *(rf"{_WEEKDAY}{day}(?:(?:T|,? +){_CLOCK})?" for day in (*_DAYS, *_PERIODS)),
        _COMPACT_TIME,
    )
]
_TIME = re.compile(rf"(?:0 days )?{_CLOCK}", _FLAGS)
_ANY_DAY = datetime(2001, 1, 1)


def parse_date(text: str, order: str | None = None, first_year: int = FIRST_YEAR) -> datetime:
    """The date, with the time of day and the offset from UTC if the text gives them.

    A week, a month or a quarter, such as 2024-W05, 11/2023 or Q4 2023, gives its first day.
    Raises `MolError` with the code "date-order" where `order` is needed or contradicted.

    >>> parse_date("31 Jan 2024, 2:30 pm").isoformat()
    '2024-01-31T14:30:00'
    """
    parts = date_parts(text)
    if "a" in parts:
        day, month = _day_and_month(int(parts["a"]), int(parts["b"]), order)
        parts |= {"d": str(day), "m": str(month)}
    with suppress(KeyError, ValueError, OverflowError):
        year = int(parts["y"])
        if len(parts["y"]) == 2:
            year = first_year + (year - first_year) % 100
        return _at(_first_day(year, parts), parts)
    raise MolError("the value is not a date", code="bad-value")


def parse_time(text: str) -> datetime:
    """A time of day, on the date that the text gives with its year first, or else on any day."""
    parts = date_parts(text)
    with suppress(ValueError):
        if parts.get("hour"):
            return _at(_ANY_DAY, parts) if "a" in parts else parse_date(text)
        if match := _TIME.fullmatch(_plain_spaces(text)):
            return _at(_ANY_DAY, match.groupdict(""))
    raise MolError("the value is not a time of day", code="bad-value")


def date_parts(text: str) -> dict[str, str]:
    """The texts of its year "y", "hour", "zone" and so on. It is empty if the text is no date."""
    text = _plain_spaces(text)
    for form in _FORMS:
        if match := form.fullmatch(text):
            return match.groupdict("")
    return {}


def proven_order(texts: Iterable[str]) -> str | None:
    """The order that dates such as 31/01/2024 show; the commoner one if they show both."""
    return order_by(order_proofs(texts))


def order_by(proofs: Counter[str]) -> str | None:
    """The order that these `order_proofs` show."""
    shown = [order for order in (DAY_FIRST, MONTH_FIRST) if proofs[order]]
    return max(shown, key=proofs.__getitem__, default=None)


def order_proofs(texts: Iterable[str]) -> Counter[str]:
    """How many of the dates prove each order, and under "in need" how many need one."""
    proofs: Counter[str] = Counter()
    for parts in map(date_parts, texts):
        if "a" in parts:
            proofs["in need"] += 1
            a, b = int(parts["a"]), int(parts["b"])
            if a <= 12 < b <= 31:
                proofs[MONTH_FIRST] += 1
            elif b <= 12 < a <= 31 and len(parts["y"]) == 4:  # 19/03/25 may start with its year
                proofs[DAY_FIRST] += 1
    return proofs


def orders_shown(texts: Collection[str], declared: str | None = None) -> set[str | None]:
    """The order in which one file's dates are written, as a set that several files' can join.

    It is empty if the dates need no order, and holds None if they need one and prove none.
    """
    if not needs_an_order(texts):
        return set()
    return {declared or proven_order(texts)}


def needs_an_order(texts: Iterable[str]) -> bool:
    """Whether any of the dates gives its day and month as two bare numbers before the year."""
    return any("a" in date_parts(text) for text in set(texts))


def parse_offset(text: str) -> timezone:
    """Z, UTC, CET, or an offset such as +09:00. Raises ValueError."""
    if text.upper() in _EUROPEAN_ZONES:
        return timezone(timedelta(hours=_EUROPEAN_ZONES[text.upper()]))
    offset = text.upper().removeprefix("UTC").removeprefix("GMT").removeprefix("Z")
    if not offset:
        return UTC
    digits = offset[1:].replace(":", "")
    size = timedelta(hours=int(digits[:2]), minutes=int(digits[2:] or 0))
    return timezone(-size if offset[0] == "-" else size)


@cache
def time_zone(name: str) -> tzinfo:
    """The zone with a name such as Europe/Lisbon, UTC or +09:00."""
    return parse_offset(name) if name.startswith(("+", "-")) else ZoneInfo(name)


def zone_shown(moments: list[datetime]) -> str | None:
    """The zone whose clock these times are on. Times in UTC beside others are on no clock."""
    aware = [moment for moment in moments if moment.tzinfo]
    local = [moment for moment in aware if moment.utcoffset()]
    if not local:
        if any(not moment.tzinfo and (moment.hour or moment.minute) for moment in moments):
            return LOCAL
        return "UTC" if aware else None
    for chosen in (aware, local):  # in Lisbon, UTC is the clock of the winter
        if zone := _zone_of_all(chosen):
            return zone
    return LOCAL if local == aware else None


def _zone_of_all(moments: list[datetime]) -> str | None:
    """The one offset that all have, or else the first zone that has each one's at its time."""
    if len({moment.utcoffset() for moment in moments}) == 1:
        return moments[0].isoformat()[-6:]
    for name in sorted(available_timezones()):
        zone = time_zone(name)
        if all(moment.astimezone(zone).utcoffset() == moment.utcoffset() for moment in moments):
            return name
    return None


def _plain_spaces(text: str) -> str:
    return text.replace("\u202f", " ").replace("\xa0", " ")


def _first_day(year: int, parts: Mapping[str, str]) -> datetime:
    if "w" in parts:
        return datetime.fromisocalendar(year, int(parts["w"]), int(parts.get("weekday") or 1))
    month = 3 * int(parts["q"]) - 2 if "q" in parts else _month(parts["m"])
    return datetime(year, month, int(parts.get("d", 1)))


def _month(text: str) -> int:
    if text.isdecimal():
        return int(text)
    for number, name in enumerate(_MONTHS, 1):
        if name.startswith(text.lower()):
            return number
    raise ValueError(text)


def _day_and_month(a: int, b: int, order: str | None) -> tuple[int, int]:
    if order is None and a != b and 0 < min(a, b) <= 12:
        raise MolError("nothing shows whether the day or the month is first", code="date-order")
    day, month = (b, a) if order == MONTH_FIRST else (a, b)
    if 0 < day <= 12 < month <= 31:
        raise MolError(f"the date is not {order}, as the others are taken to be", code="date-order")
    return day, month


def _at(day: datetime, clock: Mapping[str, str]) -> datetime:
    """The day at the time that `_CLOCK` matched, if it did. Raises ValueError."""
    if not clock["hour"]:
        return day
    hour = int(clock["hour"])
    minute = int(clock["minute"] or 0)
    second = round(float((clock["second"] or "0").replace(",", ".")))
    if clock.get("half"):
        if not 1 <= hour <= 12:
            raise ValueError(hour)
        hour = hour % 12 + (12 if clock["half"].lower() == "p" else 0)
    since_midnight = timedelta(hours=hour, minutes=minute, seconds=second)
    if minute > 59 or second > 60 or since_midnight > timedelta(days=1):
        raise ValueError(since_midnight)
    zone = parse_offset(clock["zone"]) if clock["zone"] else None
    return (day + since_midnight).replace(tzinfo=zone)
