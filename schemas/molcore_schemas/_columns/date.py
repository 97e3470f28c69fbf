"""Dates, with a time of day if the cell has one. Day-first or month-first is never guessed."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from molcore_schemas._columns.base import ColumnType, Fault, Origin, Proposal, Sample, Unreadable
from molcore_schemas._columns.time import CLOCK, seconds_of
from molcore_schemas._reading.arrays import matching

DAY_FIRST, MONTH_FIRST = "day-first", "month-first"
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_DAY, _YEAR, _NAME = r"(?P<d>\d\d?)(?:st|nd|rd|th)?", r"(?P<y>\d{4}|\d\d)", r"(?P<m>[a-z]{3,9})\.?"
# In the last form, a and b are the day and the month in either order.
_FORMS = [
    re.compile(rf"{_WEEKDAY}{form}(?:(?:T|,? +)(?P<clock>{CLOCK}))?", re.IGNORECASE | re.ASCII)
    for form in (
        r"(?P<y>\d{4})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)",
        r"(?P<y>[12]\d{3})(?P<m>\d\d)(?P<d>\d\d)",
        r"(?P<y>\d{4})-(?P<m>\d\d)",
        rf"{_DAY}(?:\. ?|[-/ ]){_NAME}(?:, |[-/ ]){_YEAR}",
        rf"{_NAME}[- ]{_DAY}(?:, ?|[- ]){_YEAR}",
        rf"{_NAME}[- ](?P<y>\d{{4}})",
        rf"(?P<a>\d\d?)(?:\. ?|[-/])(?P<b>\d\d?)(?:\. ?|[-/]){_YEAR}",
    )
]
_PLAIN_ISO = r"[12][0-9]{3}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2})?)?"
_DATE_WORDS = {"date", "day", "dated", "datum", "when", "released", "seen", "timestamp"}
_WHICH = (
    "Set read: {dates: day-first} or {dates: month-first}, under `files` if the files differ; "
    "or write dates as 2024-01-31."
)


class Date(ColumnType):
    name, dtype = "date", "datetime64[s]"

    def value(self, text: str, origin: Origin) -> datetime:
        if origin.epoch and re.fullmatch(r"[1-9][0-9]{4}([.,][0-9]+)?", text):
            return origin.epoch + timedelta(seconds=round(float(text.replace(",", ".")) * 86_400))
        parts = _parts(text)
        if "a" in parts:
            parts["d"], parts["m"] = _day_and_month(parts, origin.dates)
        with suppress(KeyError, ValueError, OverflowError):
            year = int(parts["y"])
            if len(parts["y"]) == 2:  # as strptime reads %y
                year += 2000 if year < 69 else 1900
            day = datetime(year, _month(parts["m"]), int(parts.get("d", 1)))
            return day + timedelta(seconds=seconds_of(parts["clock"]) if parts["clock"] else 0)
        raise Unreadable(
            "the value is not a date",
            "Write it as 2024-01-31, or list it under `missing` if it means no value.",
        )

    def array(self, values: list[Any]) -> np.ndarray:
        return np.array(values, dtype=self.dtype)

    def read(self, cells: Any, origin: Origin) -> tuple[np.ndarray, list[Fault]]:
        texts = pc.unique(cells).drop_null()
        if matching(texts, _PLAIN_ISO).all():
            with suppress(pa.ArrowInvalid):
                return np.array(pc.cast(cells, pa.timestamp("s")), dtype=self.dtype), []
        order = origin.dates or proven_order(texts.to_pylist())
        return super().read(cells, replace(origin, dates=order))

    def summary(self, values: pd.Series) -> str:
        return f"{values.min().date()} to {values.max().date()}"

    @classmethod
    def recognise(cls, sample: Sample) -> Proposal | None:
        kind, named = cls(sample.name, None), bool(_DATE_WORDS & sample.words)

        def is_date(text: str) -> bool:
            for order in (DAY_FIRST, MONTH_FIRST) if named or not text.isdecimal() else ():
                with suppress(Unreadable):
                    epoch = sample.origin.epoch if named else None
                    return 1800 < kind.value(text, Origin(dates=order, epoch=epoch)).year < 2200
            return False

        return Proposal() if sample.share(is_date) >= 0.9 else None


def proven_order(texts: Iterable[str]) -> str | None:
    """The order that dates such as 31/01/2024 show; the commoner one if they show both."""
    proofs: Counter[str] = Counter()
    for parts in map(_parts, texts):
        if "a" in parts:
            a, b = int(parts["a"]), int(parts["b"])
            if a <= 12 < b <= 31:
                proofs[MONTH_FIRST] += 1
            elif b <= 12 < a <= 31 and len(parts["y"]) == 4:  # 19/03/25 may start with its year
                proofs[DAY_FIRST] += 1
    return max(proofs, key=proofs.__getitem__, default=None)


def needs_an_order(texts: Iterable[str]) -> bool:
    """Whether any of the dates gives its day and month as two bare numbers before the year."""
    return any("a" in _parts(text) for text in texts)


def _parts(text: str) -> dict[str, Any]:
    text = text.replace("\u202f", " ").replace("\xa0", " ")
    return next((match.groupdict() for form in _FORMS if (match := form.fullmatch(text))), {})


def _month(text: str) -> int:
    if text.isdecimal():
        return int(text)
    return next((i + 1 for i, name in enumerate(_MONTHS) if name.startswith(text.lower())), 0)


def _day_and_month(parts: dict[str, Any], order: str | None) -> tuple[str, str]:
    a, b = parts["a"], parts["b"]
    if order is None and int(a) != int(b) and 0 < min(int(a), int(b)) <= 12:
        raise Unreadable("nothing shows whether the day or the month is first", _WHICH, False)
    day, month = (b, a) if order == MONTH_FIRST else (a, b)
    if 0 < int(day) <= 12 < int(month) <= 31:
        raise Unreadable(f"the date is not {order}, as the others are taken to be", _WHICH, False)
    return day, month
