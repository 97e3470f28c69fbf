"""Times of day, held as the time since midnight."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from molcore import MolError
from molcore.columns import parse_time
from molcore_schemas._columns.base import CellReader, Fault, Proposal, Sample, Unreadable
from molcore_schemas._columns.date import Date
from molcore_schemas._columns.units import unit_of
from molcore_schemas._reading.cells import Cells

_DATE_ALONE = re.compile(r"\d{4}-\d\d-\d\d")  # how a timestamp at midnight is written
_MIDNIGHT = parse_time("0:00")


class Time(Date):
    """It is read as a moment, so that it comes to the same clock as a date would."""

    name, dtype = "time", "timedelta64[s]"

    def value(self, text: str) -> timedelta:
        moment = super().value(text)
        return timedelta(hours=moment.hour, minutes=moment.minute, seconds=moment.second)

    def moment(self, text: str) -> datetime:
        if self.format.epoch and re.fullmatch(r"0[.,][0-9]+", text):  # a share of a day
            return _MIDNIGHT + timedelta(seconds=round(float(text.replace(",", ".")) * 86_400))
        if _DATE_ALONE.fullmatch(text):
            return _MIDNIGHT
        if re.fullmatch(r"[0-9]{3,4}|0", text):
            text = f"{int(text) // 100}:{int(text) % 100:02d}"
        elif re.fullmatch(r"[0-9]{1,2}([.,][0-9]+)?", text):
            remedy = "Write times as 14:30, or make the column a number."
            raise Unreadable("the number could be a time in several ways", remedy, "time-format")
        try:
            return parse_time(text)
        except MolError as error:
            remedy = "Write it as 14:30, or list it under `missing` if it means no value."
            raise Unreadable(str(error), remedy) from None

    def read(self, cells: Cells) -> tuple[Any, list[Fault]]:
        if pa.types.is_timestamp(cells.array.type):
            moments, faults = self.timestamps(cells.array)
            if (values := moments - moments.astype("M8[D]"))[~np.isnat(values)].any():
                return values, faults
        texts = [text for text in cells.distinct[1] if text.lower() not in self.blanks]
        if any(re.fullmatch("[0-9]{3,4}", text) for text in texts):  # beside 1430, 55 is 0:55
            short = {text for text in texts if text.isdecimal() and len(text) < 3}
            cells = cells.mapped(lambda text: text.zfill(4) if text in short else text)
        values, faults = CellReader.read(self, cells)
        if texts and all(map(_DATE_ALONE.fullmatch, texts)):
            faults = [Fault(~np.isnat(values), "it is a date with no time", "Write it as 14:30.")]
        return values, faults

    def summary(self, values: pd.Series) -> str:
        return " to ".join(str(at.to_pytimedelta()) for at in (values.min(), values.max()))

    @classmethod
    def recognise(cls, sample: Sample) -> Proposal | None:
        def is_time(text: str) -> bool:
            with suppress(MolError):
                return ":" in text and bool(parse_time(text))
            return False

        if sample.share(is_time) >= 0.9 and not unit_of(sample.texts, clocks=False):
            return Proposal()
        digits = r"([01]?\d|2[0-3])?[0-5]\d|\d|\d\d?:\d\d(:\d\d)?"
        if (
            "time" in sample.words
            and sample.share(lambda text: re.fullmatch(digits, text)) == 1
            and sample.share(lambda text: len(text) >= 4) > 0.3
        ):
            return Proposal(note="GUESS: 1430 means 14:30")
        return None
