"""What dates and times of day share: their zone, the order of day and month, and their century."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from molcore._dates import (
    FIRST_YEAR,
    LOCAL,
    date_parts,
    order_by,
    order_proofs,
    orders_shown,
    time_zone,
    zone_shown,
)
from molcore.columns._base import ColumnType
from molcore.columns._cells import Arrow, Cells, matching
from molcore.columns._reading import ColumnReader, Convention, Fault, Unreadable

_MAY_HAVE_OFFSET = r"(?i).{10,}(?:[zct\]]|[-+][0-9:]{2,5})"
_DAY_LENGTH = len("2024-01-31")
MANY = 200


class MomentType(ColumnType[np.ndarray]):
    """How dates and times of day are read: both come to one clock, as the local hour matters.

    The convention has the "zone" of that clock, the "order" of day and month, and the
    "first_year" of the hundred in which two-digit years lie.
    """

    @classmethod
    @abstractmethod
    def moment(cls, text: str, reader: ColumnReader) -> datetime:
        """The cell on its own clock. Raises `Unreadable`."""

    @classmethod
    def local_moment(cls, text: str, reader: ColumnReader) -> datetime:
        """The cell on the column's clock, with no zone."""
        moment = cls.moment(text, reader)
        offset = moment.utcoffset()
        if offset is not None and (zone := _zone_for(offset, reader)):
            moment = moment.astimezone(time_zone(zone))
        return moment.replace(tzinfo=None)

    @classmethod
    def local_timestamps(cls, array: Arrow, reader: ColumnReader) -> tuple[np.ndarray, list[Fault]]:
        """Arrow's dates or timestamps on the column's clock, and those that cannot be put there."""
        if pa.types.is_date(array.type):
            array = array.cast(pa.timestamp("s"))
        values = _on_clock(array, array.type.tz)
        if not array.type.tz:
            return values, []
        faults = []
        offsets = values - _on_clock(array, "UTC")
        for offset in np.unique(offsets[~np.isnat(offsets)]):
            try:
                zone = _zone_for(offset.item(), reader, instant=reader.format.instants)
            except Unreadable as error:
                faults.append(Fault(offsets == offset, *error.args))
                continue
            if zone:
                values = np.where(offsets == offset, _on_clock(array, zone), values)
        return values, faults

    @classmethod
    def instants(cls, cells: Cells, reader: ColumnReader) -> np.ndarray:
        """Each cell in UTC, if it has an offset or a zone, and otherwise NaT."""
        if getattr(cells.array.type, "tz", None):
            return _on_clock(cells.array, "UTC")
        if not cells.is_text or (pc.max(pc.binary_length(cells.array)).as_py() or 0) <= _DAY_LENGTH:
            return np.full(len(cells), np.datetime64("NaT", "s"))
        texts = pc.if_else(matching(cells.text, _MAY_HAVE_OFFSET), cells.text, None)
        with suppress(pa.ArrowInvalid):  # Arrow reads only the commonest forms of ISO 8601
            return _on_clock(texts.cast(pa.timestamp("us", "UTC")), "UTC")
        reader = reader.with_date_order(
            order_of_file(cells, reader) or reader.convention.get("order")
        )
        codes, distinct = Cells(texts).distinct
        in_utc = np.full(len(distinct), np.datetime64("NaT", "s"))
        for code, text in enumerate(distinct):
            with suppress(Unreadable, OverflowError):
                if (moment := cls.moment(text, reader)).tzinfo:
                    in_utc[code] = moment.astimezone(UTC).replace(tzinfo=None)
        return np.asarray(in_utc[codes])

    @classmethod
    def learn_convention(cls, files: Sequence[tuple[ColumnReader, Cells]]) -> Convention:
        size = max(MANY, 2_000 // len(files))
        moments: list[datetime] = []
        years: set[str] = set()
        orders: set[str | None] = set()
        for reader, cells in files:
            texts = cells.sample(reader.blanks, size).to_pylist()
            years |= {parts["y"] for parts in map(date_parts, set(texts)) if parts}
            shown = orders_shown(texts, declared=reader.format.dates)
            if None in shown:  # the few dates that prove an order may lie outside the sample
                shown = {order_of_file(cells, reader)}
            orders |= shown
            if getattr(cells.array.type, "tz", None):
                moments += _typed_moments(cells.spread(size), reader)
            else:
                moments += cls._readable(texts, reader.with_date_order(next(iter(shown), None)))
        order = orders.pop() if len(orders) == 1 else None
        return {"zone": zone_shown(moments), "order": order, "first_year": _first_year(years)}

    @classmethod
    def _readable(cls, texts: list[str], reader: ColumnReader) -> list[datetime]:
        moments = []
        for text in set(texts):
            with suppress(Unreadable):
                moments.append(cls.moment(text, reader))
        return moments


def order_of_file(cells: Cells, reader: ColumnReader) -> str | None:
    """The order of day and month that is declared for the cells' file, or that it proves."""
    _, texts = cells.distinct
    return reader.format.dates or order_by(reader.in_whole_file(order_proofs(texts)))


def _on_clock(timestamps: Arrow, zone: str | None) -> np.ndarray:
    clock = pc.local_timestamp(timestamps.cast(pa.timestamp(timestamps.type.unit, zone)))
    return np.array(pc.round_temporal(clock, unit="second"), dtype="datetime64[s]")


def _typed_moments(cells: Cells, reader: ColumnReader) -> list[datetime]:
    moments = cells.array.drop_null().to_pylist()
    return [moment.astimezone(UTC) for moment in moments] if reader.format.instants else moments


def _zone_for(offset: timedelta, reader: ColumnReader, instant: bool = False) -> str | None:
    """The zone to bring a time with this offset to, or None to keep its own clock.

    An `instant` has only the offset of a database's connection.
    """
    if reader.format.zone:
        return reader.format.zone
    zone = reader.convention.get("zone")
    has_clock = bool(offset) and not instant
    if zone == LOCAL and not has_clock:
        fault = "the time is in UTC, and the others are on a local clock of no known zone"
    elif zone and zone[0] in "+-" and has_clock and _hours_from(zone, offset) == 1:
        fault = f"the others are at {zone}, so this may be summer time or another zone"
    else:
        return None if zone == LOCAL else zone
    if reader.accepts("time-zone"):
        return None
    remedy = "Name the zone of the local clock, as in read: {zone: Europe/Lisbon}."
    raise Unreadable(fault, remedy, "time-zone")


def _hours_from(zone: str, offset: timedelta) -> float:
    return abs((time_zone(zone).utcoffset(None) or timedelta()) - offset) / timedelta(hours=1)


def _first_year(years: set[str]) -> int | None:
    """Where the hundred years begin that hold all of these, or None if that is in doubt.

    Years of two digits run on from the widest gap between them, and end by the near future.
    """
    if not years:
        return FIRST_YEAR
    now = datetime.now().year
    short = sorted({int(year) % 100 for year in years})
    full = sorted(int(year) for year in years if len(year) == 4)
    gaps = np.diff(short, prepend=short[-1] - 100)
    gap = int(gaps.max())
    last_digits = short[int(gaps.argmax())] - gap
    latest = full[len(full) // 2] + 100 - gap if full else now + 15
    end = latest - (latest - last_digits) % 100
    start = end - 100 + gap
    could_be_later = not full and start + 100 <= now + 5
    leaves_some_out = bool(full) and not start <= full[0] <= full[-1] <= end
    if gap < 10 or could_be_later or leaves_some_out:
        return None
    return min(start - gap // 4, max(end, now) + 15 - 99)
