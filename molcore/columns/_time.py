"""Times of day. A table holds each as the time since midnight."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa

from molcore._dates import parse_time
from molcore.columns._base import ColumnError, inferred, objects
from molcore.columns._cells import Cells
from molcore.columns._date import circle_columns, on_circle, workbook_span
from molcore.columns._encoded import Encoded, EncodedColumn
from molcore.columns._moment import MomentType
from molcore.columns._numerals import unit_of
from molcore.columns._reading import Array, ColumnReader, Fault, Proposal, Sample, Unreadable
from molcore.errors import MolError

QUARTERS = ["night", "morning", "afternoon", "evening"]
_DATE_ALONE = re.compile(r"\d{4}-\d\d-\d\d")  # how a timestamp at midnight is written
_DIGITS_OR_CLOCK = re.compile(r"([01]?\d|2[0-3])?[0-5]\d|\d|\d\d?:\d\d(:\d\d)?")
_MIDNIGHT = parse_time("0:00")


@dataclass(frozen=True)
class Time(MomentType):
    """A point on a circle, so that 23:59 is next to 00:00."""

    name = "time"
    json_schema: ClassVar = {
        "type": ["string", "null"],
        "description": "A time of day, such as 14:30.",
    }
    example = "14:30"
    parsed_dtype = "timedelta64[s]"

    # Recognising.

    @classmethod
    def recognises(cls, column: pd.Series) -> bool:
        return inferred(column) == "time"

    @classmethod
    def guess_from(cls, sample: Sample) -> Proposal | None:
        if sample.share(_is_time) >= 0.9 and not unit_of(sample.texts, clocks=False):
            return Proposal()
        if (
            "time" in sample.words
            and sample.share(_DIGITS_OR_CLOCK.fullmatch) == 1
            and sample.share(lambda text: len(text) >= 4) > 0.3
        ):
            return Proposal(note="GUESS: 1430 means 14:30")
        return None

    # Reading.

    @classmethod
    def read_cells(cls, cells: Cells, reader: ColumnReader) -> tuple[Array, list[Fault]]:
        if pa.types.is_timestamp(cells.array.type):
            moments, faults = cls.local_timestamps(cells.array, reader)
            since_midnight = moments - moments.astype("M8[D]")
            filled = since_midnight[~np.isnat(since_midnight)]
            here = Counter(cells=len(filled), times=int(np.count_nonzero(filled)))
            if reader.in_whole_file(here)["times"]:
                return since_midnight, faults
        texts = [text for text in cells.distinct[1] if not reader.is_blank(text)]
        here = Counter(
            cells=len(texts),
            times=sum(not _DATE_ALONE.fullmatch(text) for text in texts),
            digits=sum(bool(re.fullmatch("[0-9]{3,4}", text)) for text in texts),
        )
        shown = reader.in_whole_file(here)
        if shown["digits"]:  # beside 1430, 55 is 0:55
            short = {text for text in texts if text.isdecimal() and len(text) < 3}
            cells = cells.mapped(lambda text: text.zfill(4) if text in short else text)
        values, faults = super().read_cells(cells, reader)
        if texts and not shown["times"]:
            faults = [Fault(~np.isnat(values), "it is a date with no time", "Write it as 14:30.")]
        return values, faults

    @classmethod
    def read_cell(cls, text: str, reader: ColumnReader) -> timedelta:
        moment = cls.local_moment(text, reader)
        return timedelta(hours=moment.hour, minutes=moment.minute, seconds=moment.second)

    @classmethod
    def moment(cls, text: str, reader: ColumnReader) -> datetime:
        if reader.format.epoch and re.fullmatch(r"0[.,][0-9]+", text):  # a share of a day
            return _MIDNIGHT + workbook_span(text)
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

    # Fitting and encoding.

    @classmethod
    def fit(cls, column: pd.Series) -> Time:
        return cls()

    def values(self, column: pd.Series) -> np.ndarray:
        """Hours since midnight."""
        if isinstance(column.dtype, np.dtype) and column.dtype.kind == "m":
            return self.values_of(column.to_numpy())
        codes, cells = pd.factorize(objects(column))
        return np.array([*map(_hours, cells), np.nan])[codes]

    def values_of(self, cells: Array, name: Hashable = None) -> np.ndarray:
        if isinstance(cells, np.ndarray) and cells.dtype.kind == "m":
            return np.asarray(cells / np.timedelta64(1, "h") % 24)
        return super().values_of(cells, name)

    def encode(self, values: np.ndarray) -> Encoded:
        return Encoded.of(numbers=on_circle(values / 24))

    def encoded_columns(self) -> list[EncodedColumn]:
        return circle_columns("time of day")

    # Summing up and showing.

    def measures(self, values: np.ndarray) -> dict[str, Array]:
        quarters = np.nan_to_num(values // 6, nan=-1).astype(int)
        return {"": pd.Categorical.from_codes(quarters, QUARTERS)}

    @classmethod
    def summarise(cls, column: pd.Series) -> str:
        return f"{column.min().to_pytimedelta()} to {column.max().to_pytimedelta()}"

    @staticmethod
    def show(value: object) -> str:
        seconds = round(_hours(value) * 3600)
        clock = f"{seconds // 3600:02d}:{seconds // 60 % 60:02d}:{seconds % 60:02d}"
        return clock.removesuffix(":00")


def _is_time(text: str) -> bool:
    if ":" not in text:
        return False
    try:
        parse_time(text)
    except MolError:
        return False
    return True


def _hours(cell: object) -> float:
    if isinstance(cell, timedelta | np.timedelta64):
        return float(pd.Timedelta(cell).total_seconds() / 3600 % 24)
    if not isinstance(cell, time | datetime):
        try:
            cell = parse_time(str(cell).strip())
        except MolError:
            raise ColumnError(f"needs times of day such as 14:30, not {str(cell)!r}.") from None
    return float(cell.hour * 3600 + cell.minute * 60 + cell.second) / 3600
