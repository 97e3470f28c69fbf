"""Times of day, held as the time since midnight."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from molcore_schemas._columns.base import ColumnType, Fault, Origin, Proposal, Sample, Unreadable
from molcore_schemas._reading.arrays import matching

# A time zone is allowed and ignored: the hour on the local clock is what bears on a finding.
CLOCK = (
    r"(\d\d?)(?:[:.h](\d\d)(?::(\d\d(?:[.,]\d+)?))?|(?= ?[ap]))"
    r"(?: ?([ap])\.?m\.?)?(?: ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?))?"
)
_TIME = re.compile(rf"(?:\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}[T ])?{CLOCK}", re.IGNORECASE | re.ASCII)
DAY = 86_400


class Time(ColumnType):
    name, dtype = "time", "timedelta64[s]"

    def value(self, text: str, origin: Origin) -> timedelta:
        text = text.replace("\u202f", " ").replace("\xa0", " ").removeprefix("0 days ")
        if origin.epoch and re.fullmatch(r"0[.,][0-9]+", text):  # a workbook's share of a day
            return timedelta(seconds=round(float(text.replace(",", ".")) * DAY) % DAY)
        if re.fullmatch(r"[0-9]{3,4}|0", text):
            text = f"{int(text) // 100}:{int(text) % 100:02d}"
        elif re.fullmatch(r"\d{4}-\d\d-\d\d", text):  # how a timestamp at midnight is written
            text = "0:00"
        elif re.fullmatch(r"[0-9]{1,2}([.,][0-9]+)?", text):
            fault = "the number could be a time in several ways"
            raise Unreadable(fault, "Write times as 14:30, or make the column a number.", False)
        with suppress(ValueError):
            return timedelta(seconds=seconds_of(text) % DAY)
        raise Unreadable(
            "the value is not a time of day",
            "Write it as 14:30, or list it under `missing` if it means no value.",
        )

    def array(self, values: list[Any]) -> np.ndarray:
        return np.array(values, dtype=self.dtype)

    def read(self, cells: Any, origin: Origin) -> tuple[np.ndarray, list[Fault]]:
        texts = pc.unique(cells).drop_null()
        if matching(texts, "[0-9]{3,4}").any():  # beside 1430, 55 is five to one
            cells = pc.replace_substring_regex(cells, "^([0-9]{1,2})$", r"00\1")
        if len(texts) and matching(texts, r"[0-9]{4}-[0-9]{2}-[0-9]{2}").all():
            rows = np.asarray(pc.is_valid(cells), dtype=bool)
            fault = Fault(rows, "the value is a date with no time", "Write it as 14:30.")
            return self.array([None] * len(rows)), [fault]
        return super().read(cells, origin)

    def summary(self, values: pd.Series) -> str:
        return " to ".join(str(at.to_pytimedelta()) for at in (values.min(), values.max()))

    def plain(self, given: Any, origin: Origin) -> Any:
        if given is not None and ":" not in str(given):
            raise Unreadable("its meaning depends on the other cells", "")
        return super().plain(given, origin)

    @classmethod
    def recognise(cls, sample: Sample) -> Proposal | None:
        if sample.share(lambda text: ":" in text and _TIME.fullmatch(text)) >= 0.9:
            return Proposal()
        digits = r"([01]?\d|2[0-3])?[0-5]\d|\d|\d\d?:\d\d(:\d\d)?"
        if (
            "time" in sample.words
            and sample.share(lambda text: re.fullmatch(digits, text)) == 1
            and sample.share(lambda text: len(text) >= 4) > 0.3
        ):
            return Proposal(note="GUESS: 1430 means 14:30")
        return None


def seconds_of(text: str) -> int:
    """The seconds since midnight of a time such as 14:30:05 or 2:30 pm. Raises ValueError."""
    if not (match := _TIME.fullmatch(text)):
        raise ValueError(text)
    hour, minute, half = int(match[1]), int(match[2] or 0), (match[4] or "").lower()
    second = round(float((match[3] or "0").replace(",", ".")))
    if half and not 1 <= hour <= 12:
        raise ValueError(text)
    if half:
        hour = hour % 12 + 12 * (half == "p")
    seconds = 3600 * hour + 60 * minute + second
    if minute > 59 or second > 60 or seconds > DAY:
        raise ValueError(text)
    return seconds
