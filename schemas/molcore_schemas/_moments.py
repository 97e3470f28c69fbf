"""When cases were, under `history` and `split`: their order, their ages and their names.

A moment is a date or a number. Dates are held in UTC, so that they are ordered and aged as
instants, and beside that on their local clock, by which days and months are counted. Where no zone
is known the two are the same. A week, a month or a quarter is held as its first day.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from typing import NamedTuple

import numpy as np
import pandas as pd

from molcore import MolError
from molcore.columns import Convention, parse_date
from molcore.internal import SECONDS_A_DAY, WEEK, period_starts, period_text, spelt_out, time_zone

DAYS = {
    "minute": 1 / 1440,
    "hour": 1 / 24,
    "day": 1,
    "week": 7,
    "month": 30.5,
    "quarter": 91.5,
    "year": 365.25,
}
MONTHS = {"month": 1, "quarter": 3, "year": 12}
COUNTS = {"year": "%Y", "month": "%Y%m", "week": "%G%V"}
"""How a moment that is held as a number can tell the date, as 2024 does."""
_UNITS = {"W": "week", "M": "month", "Q": "quarter", "Y": "year"}
_LONGEST_DAYS = 4_000_000
"""No date lies further back from another."""

Moment = np.datetime64 | float
"""A date, or a number such as a year."""


class Reach(NamedTuple):
    """How far back a view reads. The unit is one of DAYS, "case", or "" for that of `at`."""

    amount: float
    unit: str

    @classmethod
    def of(cls, text: str) -> Reach:
        """Read a text such as "730 days". Raises ValueError."""
        text = text.strip().lower()
        if text == "all":
            return cls(math.inf, "case")
        found = re.fullmatch(rf"(\d+(?:\.\d+)?) *(?:({'|'.join(DAYS)}|case)s?)?", text)
        if not found or float(found[1]) < (1 if found[2] == "case" else 1e-9):
            raise ValueError("must be `all`, or a length such as 730 days, 6 months or 3 cases")
        return cls(float(found[1]), found[2] or "")

    @property
    def days(self) -> float:
        """In days, with months and years at their mean length and rounded up."""
        days = min(self.amount * DAYS[self.unit], _LONGEST_DAYS)
        return math.ceil(days) if self.unit in MONTHS else days

    def before(self, dates: np.ndarray, by_calendar: bool = True) -> np.ndarray:
        """The dates this far back. A day that its month lacks becomes that month's last."""
        if self.unit not in MONTHS or not by_calendar:
            return dates - np.timedelta64(round(self.days * SECONDS_A_DAY), "s")
        n_months, rest = divmod(min(self.amount * MONTHS[self.unit], _LONGEST_DAYS), 1)
        days = dates.astype("M8[D]")
        months = dates.astype("M8[M]")
        then = months - np.timedelta64(int(n_months), "M")
        last_day = then + np.timedelta64(1, "M") - np.timedelta64(1, "D")
        same_day = np.minimum(then + (days - months), last_day)
        return Reach(rest, "month").before(same_day + (dates - days), by_calendar=False)


@dataclass(frozen=True)
class Calendar:
    """How one column tells the time.

    Attributes
    ----------
    is_dated : whether its moments are dates, and not numbers.
    convention : how its dates are written.
    zones : those of its local clocks. If they are several, a time with no offset may be on any.
    counts : which of COUNTS its numbers are, if any.
    is_exact : False for models that were stored when all ages went by the local clock, and a month
        had 30.5 days. They go on counting so.
    """

    is_dated: bool
    convention: Convention = field(default_factory=dict)
    zones: Sequence[str] = ()
    counts: str | None = None
    is_exact: bool = True

    @classmethod
    def shared_by(cls, calendars: Sequence[Calendar], column: str) -> Calendar:
        """The one calendar of partitions, each of which has found that of the column by itself."""
        if len({calendar.period for calendar in calendars}) > 1:
            raise MolError(
                f"The partitions do not agree on what the column {column!r} counts. Say it, as in "
                f"columns: {{{column}: {{periods: months}}}}.",
                code="unclear-period",
            )
        zones = sorted({zone for calendar in calendars for zone in calendar.zones})
        return replace(calendars[0], zones=zones)

    @property
    def period(self) -> str | None:
        """pandas' name for the periods that its dates stand for, if they are longer than days."""
        return self.convention.get("period")

    @property
    def unit(self) -> str:
        """That of its periods, as a `Reach` names it, or else ""."""
        return _UNITS[self.period[0]] if self.period else ""

    def moments(self, local: np.ndarray, instants: np.ndarray | None = None) -> Moments:
        """The moments of these local times, of which some may have known `instants`.

        A time that could be several instants, as in the hour that comes twice, spans them all.
        """
        if self.period:
            local = period_starts(local, self.period)
        if not self.zones:
            return Moments(local, local, local, local, self)
        start = np.full_like(local, "NaT")
        if instants is not None and not self.period:
            start = np.where(np.isnat(local), start, instants)
        end = start.copy()
        is_open = np.isnat(start)
        if is_open.any():
            readings = [each for zone in self.zones for each in _readings(local[is_open], zone)]
            start[is_open], end[is_open] = np.min(readings, axis=0), np.max(readings, axis=0)
        return Moments(start, end, local, local, self)

    def moment(self, text: str) -> Moment:
        """Parse a moment that the user names. A day within a period stands for that period."""
        try:
            return self._instant(text) if self.is_dated else self._number(text)
        except ValueError:
            kind = "date such as 2024-01-31" if self.is_dated else "number"
            raise MolError(f"{text!r} must be a {kind}, as the cases' own moments are.") from None

    def local(self, moment: Moment) -> Moment:
        """The moment on the local clock. Of several, it is the one on which a day begins first."""
        if not self.zones or not isinstance(moment, np.datetime64):
            return moment
        return np.datetime64(self._aware(moment).replace(tzinfo=None), "s")

    def text(self, moment: Moment) -> str:
        """Write a moment as `moment` reads it, with an offset if it would else be in doubt."""
        local = self.local(moment)
        text = self.local_text(local)
        if not self.zones or not isinstance(moment, np.datetime64):
            return text
        names_a_clock = len(self.zones) == 1 or " " not in text
        return text if names_a_clock and self.moment(text) == moment else str(self._aware(moment))

    def local_text(self, local: Moment) -> str:
        """A period, a date without a needless time, or a number without needless decimals."""
        if not isinstance(local, np.datetime64):
            return f"{local:.12g}"
        if self.period:
            return period_text(pd.Period(local, self.period))
        return str(local.astype("M8[s]")).removesuffix("T00:00:00").replace("T", " ")

    def present(self) -> Moment | None:
        """Today, or the period that it lies in. None if the moments do not tell the date."""
        if self.is_dated:
            return self.local(self.moment(str(date.today())))
        return float(date.today().strftime(COUNTS[self.counts])) if self.counts else None

    def _number(self, text: str) -> float:
        if self.counts == "year" and re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            return float(parse_date(text).year)
        return float(text)

    def _instant(self, text: str) -> np.datetime64:
        if re.fullmatch(r"\d{4}", text):
            text += "-W01" if self.period == WEEK else "-01-01"
        given = parse_date(spelt_out(text, self.convention))
        if given.tzinfo and self.zones:
            return np.datetime64(given.astimezone(UTC).replace(tzinfo=None), "s")
        local = np.array([given.replace(tzinfo=None)], "M8[s]")
        return np.datetime64(self.moments(local).start[0])

    def _aware(self, instant: np.datetime64) -> datetime:
        utc: datetime = instant.astype("M8[s]").item().replace(tzinfo=UTC)
        clocks = [utc.astimezone(time_zone(zone)) for zone in self.zones]
        return max(clocks, key=lambda clock: clock.replace(tzinfo=None))


@dataclass(frozen=True, eq=False)
class Moments:
    """When each of some rows or cases was.

    Attributes
    ----------
    start, end : instants or numbers. They differ if the rows of a case do, or a time is in doubt.
    local_start, local_end : the same on each one's own clock.
    """

    start: np.ndarray
    end: np.ndarray
    local_start: np.ndarray
    local_end: np.ndarray
    calendar: Calendar

    @classmethod
    def concat(cls, parts: Sequence[Moments]) -> Moments:
        arrays = zip(*(part._arrays for part in parts), strict=True)
        start, end, local_start, local_end = map(np.concatenate, arrays)
        return cls(start, end, local_start, local_end, parts[0].calendar)

    def __getitem__(self, rows: np.ndarray) -> Moments:
        if not self.calendar.zones:
            start, end = self.start[rows], self.end[rows]
            return Moments(start, end, start, end, self.calendar)
        start, end, local_start, local_end = (array[rows] for array in self._arrays)
        return Moments(start, end, local_start, local_end, self.calendar)

    def of_cases(self, case: np.ndarray, n_cases: int) -> Moments:
        """From the first of each case's rows to its last. A row's `case` is -1 if it has none."""

        def extreme(of: np.ufunc, values: np.ndarray) -> np.ndarray:
            found = np.full(n_cases + 1, None, values.dtype)
            of.at(found, case, values)
            return found[:-1]

        start, end = extreme(np.fmin, self.start), extreme(np.fmax, self.end)
        if not self.calendar.zones:
            return Moments(start, end, start, end, self.calendar)
        local = extreme(np.fmin, self.local_start), extreme(np.fmax, self.local_end)
        return Moments(start, end, *local, self.calendar)

    def ages(self, rows: np.ndarray, earlier: Moments, earlier_rows: np.ndarray) -> np.ndarray:
        """The time from the end of each of `earlier_rows` to the start of each of `rows`.

        It is in days if the moments are dates.
        """
        start, end = self.start, earlier.end
        if not self.calendar.is_exact:
            start, end = self.local_start, earlier.local_end
        lengths = as_numbers(start)[rows] - as_numbers(end)[earlier_rows]
        return lengths / SECONDS_A_DAY if self.calendar.is_dated else lengths

    def back(self, reach: Reach, column: str, key: str) -> tuple[np.ndarray, np.ndarray | None]:
        """Where a reach from each start ends, and where on its local clock if that counts.

        Both are `as_numbers`. Hours pass alike everywhere. Days and months are those of the
        calendar, so that a week reaches the same hour, though the clocks have changed.
        """
        calendar = self.calendar
        reach = Reach(reach.amount, reach.unit or calendar.unit)
        if calendar.is_dated and reach.unit:
            local = reach.before(self.local_start, by_calendar=calendar.is_exact)
            limit = self.start - (self.local_start - local)
            by_clock = calendar.zones and (DAYS[reach.unit] >= 1 or not calendar.is_exact)
            return as_numbers(limit), as_numbers(local) if by_clock else None
        if not calendar.is_dated:
            if reach.unit in column.lower():
                return self.start - reach.amount, None
            if "year" in column.lower() or ((self.start > 1800) & (self.start < 2200)).all():
                return self.start - reach.days / 365, None
        holds, unit = ("dates", " days") if calendar.is_dated else ("numbers", "")
        raise MolError(
            f"The column {column!r} holds {holds}, so {key} is unclear. Write it as in "
            f"`earlier: {reach.amount:g}{unit}`, or `earlier: {reach.amount:g} cases`.",
            code="invalid-spec",
        )

    def text(self, row: int | np.integer) -> str:
        """When one of them ended, on its own clock."""
        return self.calendar.local_text(self.local_end[row])

    @property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        return self.start, self.end, self.local_start, self.local_end


def as_numbers(moments: np.ndarray) -> np.ndarray:
    """Turn dates into seconds, which floats hold exactly. Numbers stay as they are."""
    return moments.astype(np.int64).astype(float) if moments.dtype.kind == "M" else moments


def _readings(local: np.ndarray, zone: str) -> list[np.ndarray]:
    """The local times in UTC, taken once as summer time and once as winter time where in doubt."""
    readings = []
    for is_summer in (True, False):
        aware = pd.DatetimeIndex(local).tz_localize(
            time_zone(zone), ambiguous=np.full(len(local), is_summer), nonexistent="shift_forward"
        )
        readings.append(np.asarray(aware.tz_convert(None), dtype="M8[s]"))
    return readings
