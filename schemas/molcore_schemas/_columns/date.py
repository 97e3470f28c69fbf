"""Dates, with a time of day if the cell has one. What is ambiguous is never guessed."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from molcore import MolError
from molcore.columns import parse_date
from molcore.internal import date_parts, needs_an_order, proven_order
from molcore_schemas._columns.base import (
    CellReader,
    Convention,
    Fault,
    Proposal,
    Sample,
    Unreadable,
)
from molcore_schemas._columns.zones import zone_for, zone_shown
from molcore_schemas._reading.cells import Cells, matching
from molcore_schemas._reading.options import time_zone

_ORDERS = ("day-first", "month-first")
_PLAIN_ISO = r"[12][0-9]{3}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2})?)?"
_DATE_WORDS = {"date", "day", "dated", "datum", "when", "released", "seen", "timestamp"}
_MANY = 200
_REMEDIES = {
    "bad-value": "Write it as 2024-01-31, or list it under `missing` if it means no value.",
    "date-order": "Set read: {dates: day-first} or {dates: month-first}, under `files` if the "
    "files differ; or write dates as 2024-01-31.",
}


class Date(CellReader):
    """Its convention has the "zone" of its clock, the "order" of day and month, and the
    "first_year" of the hundred in which two-digit years lie."""

    name, dtype = "date", "datetime64[s]"

    def value(self, text: str) -> Any:
        moment = self.moment(text)
        if (offset := moment.utcoffset()) is not None and (zone := zone_for(self, offset)):
            moment = moment.astimezone(time_zone(zone))
        return moment.replace(tzinfo=None)

    def moment(self, text: str) -> datetime:
        """The cell on its own clock. Raises `Unreadable`."""
        if (epoch := self.format.epoch) and re.fullmatch(r"[1-9][0-9]{4}([.,][0-9]+)?", text):
            return epoch + timedelta(seconds=round(float(text.replace(",", ".")) * 86_400))
        first_year = self.format.first_year or self.learned("first_year", 1969)
        if first_year is None and len(date_parts(text).get("y", "")) == 2:
            remedy = "Say which hundred years they lie in, as in read: {first_year: 1930}."
            raise Unreadable("the century of the two-digit years is in doubt", remedy, "century")
        try:
            return parse_date(text, self.format.dates, first_year or 1969)
        except MolError as error:
            raise Unreadable(str(error), _REMEDIES[error.code], error.code) from None

    def read(self, cells: Cells) -> tuple[Any, list[Fault]]:
        if pa.types.is_timestamp(cells.array.type) or pa.types.is_date(cells.array.type):
            return self.timestamps(cells.array)
        if len(cells) > _MANY and matching(cells.text, f"{_PLAIN_ISO}|").all():
            with suppress(pa.ArrowInvalid):
                filled = pc.if_else(
                    pc.is_in(cells.text, pa.array([*self.blanks])), None, cells.text
                )
                return self.timestamps(filled.cast(pa.timestamp("s")))
        order = self.format.dates or proven_order(cells.distinct[1]) or self.learned("order")
        ordered = replace(self, format=self.format._replace(dates=order)) if order else self
        return CellReader.read(ordered, cells)

    def timestamps(self, array: Any) -> tuple[np.ndarray, list[Fault]]:
        """Arrow's dates or timestamps, on the column's clock."""

        def on_clock(zone: str | None) -> np.ndarray:
            clock = pc.local_timestamp(array.cast(pa.timestamp(array.type.unit, zone)))
            return np.array(pc.round_temporal(clock, unit="second"), dtype=Date.dtype)

        if pa.types.is_date(array.type):
            array = array.cast(pa.timestamp("s"))
        values, faults = on_clock(array.type.tz), []
        offsets = values - on_clock("UTC") if array.type.tz else values[:0]
        for offset in np.unique(offsets[~np.isnat(offsets)]):
            try:
                if zone := zone_for(self, offset.item(), self.format.instants):
                    values = np.where(offsets == offset, on_clock(zone), values)
            except Unreadable as error:
                faults.append(Fault(offsets == offset, *error.args))
        return values, faults

    @classmethod
    def learn(cls, files: list[tuple[Self, Cells]]) -> Convention:
        moments, years, orders, size = [], set(), set(), max(_MANY, 2_000 // len(files))
        for reader, cells in files:
            texts = cells.sample(reader.blanks, size).to_pylist()
            years |= {parts["y"] for parts in map(date_parts, texts) if parts}
            order = reader.format.dates or proven_order(texts)
            orders |= {order} if needs_an_order(texts) else set()
            moments += reader._some_moments(cells.spread(size), texts, order)
        order = orders.pop() if len(orders) == 1 else None
        return {"zone": zone_shown(moments), "order": order, "first_year": _first_year(years)}

    def _some_moments(self, cells: Cells, texts: list[str], order: str | None) -> list[datetime]:
        if getattr(cells.array.type, "tz", None):
            moments = cells.array.drop_null().to_pylist()
            return [m.astimezone(UTC) for m in moments] if self.format.instants else moments
        moments, reader = [], replace(self, format=self.format._replace(dates=order))
        for text in set(texts):
            with suppress(Unreadable):
                moments.append(reader.moment(text))
        return moments

    def summary(self, values: pd.Series) -> str:
        return f"{values.min().date()} to {values.max().date()}"

    @classmethod
    def recognise(cls, sample: Sample) -> Proposal | None:
        named = bool(_DATE_WORDS & sample.words)
        form = sample.format._replace(epoch=sample.format.epoch if named else None)
        readers = [cls(sample.name, format=form._replace(dates=order)) for order in _ORDERS]

        def is_date(text: str) -> bool:
            for reader in readers if named or not text.isdecimal() else ():
                with suppress(Unreadable):
                    return 1800 < reader.moment(text).year < 2200
            return False

        return Proposal() if sample.share(is_date) >= 0.9 else None


def _first_year(years: set[str]) -> int | None:
    """Where the hundred years begin that hold all of these, or None if that is in doubt.

    Years of two digits run on from the widest gap between them, and end by the near future.
    """
    if not years:
        return 1969
    now, short = datetime.now().year, sorted({int(year) % 100 for year in years})
    gaps = np.diff(short, prepend=short[-1] - 100)
    gap, start = int(gaps.max()), short[int(gaps.argmax())]
    full = sorted(int(year) for year in years if len(year) == 4)
    latest = full[len(full) // 2] + 100 - gap if full else now + 15
    end = latest - (latest - (start - gap)) % 100
    start = end - 100 + gap
    could_be_later = not full and start + 100 <= now + 5
    if gap < 10 or could_be_later or (full and not start <= full[0] <= full[-1] <= end):
        return None
    return min(start - gap // 4, max(end, now) + 15 - 99)
