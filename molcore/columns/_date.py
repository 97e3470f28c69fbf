"""Dates, with a time of day if the cell has one. What is ambiguous is never guessed."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import ClassVar, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from molcore._dates import (
    DAY_FIRST,
    FIRST_YEAR,
    MONTH_FIRST,
    SECONDS_A_DAY,
    date_parts,
    parse_date,
    proven_order,
)
from molcore._periods import (
    NEARLY_ALL,
    PERIODS,
    SHORT_MONTH,
    Numbered,
    Numbering,
    is_short_month,
    padding,
    padding_proofs,
    period_convention,
    spelt_out,
)
from molcore.columns._base import (
    ENOUGH_TO_JUDGE,
    ColumnError,
    Doubt,
    inferred,
    is_rare,
    objects,
)
from molcore.columns._cells import Cells, matching
from molcore.columns._encoded import Encoded, EncodedColumn, indicator_rows
from molcore.columns._moment import MANY, MomentType, order_of_file
from molcore.columns._number import Number
from molcore.columns._reading import (
    Array,
    ColumnReader,
    Convention,
    Fault,
    Proposal,
    Sample,
    Unreadable,
)
from molcore.errors import MolError

YEAR = 365.2425
WEEKDAYS = ["Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday"]
"""From 1 January 1970 on."""

_PLAIN_ISO = r"[12][0-9]{3}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2})?)?"
_WORKBOOK_DAYS = r"[1-9][0-9]{4}([.,][0-9]+)?"
_UNIX_SECONDS = r"1[0-8][0-9]{8}"
_UNIX_MILLISECONDS = r"-?[1-9][0-9]{10,12}"
_DATE_WORD = (
    r"(?!(?:.*up|candi|man|vali|consoli|liqui|accommo|se)date).*(?:date|datum|timestamp)"
    r"|(?:date|datum|fecha).*|day|dt|dte|ymd|yyyymmdd|when|released|seen"
)
"""A word of a column's name that speaks of dates. It may be several words, run together."""
_DATE_LETTERS = r".*(?:dat|day|dt|ymd|time|period|fecha).*|on|at|tag|jour"
"""Weaker signs. They are enough for numbers such as 20240131, which hardly fit by chance."""
_REMEDIES = {
    "bad-value": "Write it as 2024-01-31, or list it under `missing` if it means no value.",
    "date-order": "Set read: {dates: day-first} or {dates: month-first}, under `files` if the "
    "files differ; or write dates as 2024-01-31.",
    "unclear-period": "Write periods as 2024-01, 2024-Q1 or 2024-W01. Or, where only their kind is "
    "in doubt, give the column a key such as {periods: months} under `columns`.",
}


@dataclass(frozen=True)
class DateOptions:
    """`periods` says what numbers such as 202305 count. By default, the column shows it."""

    periods: Literal["weeks", "months", "quarters", "years"] | None = None


@dataclass(frozen=True)
class Date(MomentType):
    """A trend, the season, the weekday and, if training had clock times, the time of day.

    The trend stops at the ends of training: a later date is taken to be like the latest. A week,
    a month or a quarter counts as its first day, and adds its `period_convention`.

    Attributes
    ----------
    trend : of the days since 1970.
    order : "day-first" or "month-first", if the training dates were texts that proved it.
    always_timed : whether training had many dates, and hardly any of them at midnight.
    """

    name = "date"
    json_schema: ClassVar = {"type": ["string", "null"], "format": "date"}
    example = "2024-01-31"
    Options = DateOptions
    parsed_dtype = "datetime64[s]"

    trend: Number
    timed: bool
    order: str | None
    always_timed: bool = False

    # Recognising.

    @classmethod
    def recognises(cls, column: pd.Series) -> bool:
        kinds = ("date", "datetime", "datetime64", "period")
        return column.dtype.kind == "M" or inferred(column) in kinds

    @classmethod
    def guess_from(cls, sample: Sample) -> Proposal | None:
        # Bare numbers, such as 20240131 or a workbook's 45322, need a name that speaks of dates.
        # Whole days in milliseconds do not.
        named = any(re.fullmatch(_DATE_WORD, word) for word in sample.words)
        hinted = named or any(re.fullmatch(_DATE_LETTERS, word) for word in sample.words)
        if numbering := Numbering.of(sample.texts, sample.name):
            return _guess_from_numbering(numbering, hinted or bool(numbering.named))
        # Unlike Nov-23, 11.23 may be a decimal.
        if sample.share(lambda text: is_short_month(text, sample.name) and "." not in text) == 1:
            return Proposal()
        form = sample.format if named else sample.format._replace(epoch=None)
        reader = ColumnReader(cls, sample.name, format=form)
        readers = [reader.with_date_order(order) for order in (DAY_FIRST, MONTH_FIRST)]

        def is_date(text: str) -> bool:
            is_bare = text.removeprefix("-").isdecimal()
            if is_bare and not hinted and int(text[-18:]) % (1_000 * SECONDS_A_DAY):
                return False
            for reader in readers:
                with suppress(Unreadable):
                    return 1800 < cls.moment(text, reader).year < 2200
            return False

        return Proposal() if sample.share(is_date) >= NEARLY_ALL else None

    # Reading.

    @classmethod
    def learn_convention(cls, files: Sequence[tuple[ColumnReader, Cells]]) -> Convention:
        texts = [
            text
            for reader, cells in files
            if not pa.types.is_temporal(cells.array.type)
            for text in period_sample(cells, reader.blanks)
        ]
        reader, _ = files[0]
        periods = period_convention(texts, reader.column, PERIODS.get(reader.options.periods))
        return super().learn_convention(files) | periods

    @classmethod
    def read_cells(cls, cells: Cells, reader: ColumnReader) -> tuple[Array, list[Fault]]:
        if pa.types.is_timestamp(cells.array.type) or pa.types.is_date(cells.array.type):
            return cls.local_timestamps(cells.array, reader)
        if len(cells) > MANY and matching(cells.text, f"{_PLAIN_ISO}|").all():
            with suppress(pa.ArrowInvalid):  # such as 30 February, which is reported below
                is_blank = pc.is_in(cells.text, pa.array([*reader.blanks]))
                filled = pc.if_else(is_blank, None, cells.text)
                return cls.local_timestamps(filled.cast(pa.timestamp("s")), reader)
        if reader.convention.get("period"):
            reader = _with_padding_of_file(cells, reader)
        if len(cells) > 1 and matching(cells.text, _UNIX_MILLISECONDS).any():
            reader = replace(reader, convention=reader.convention | {"milliseconds": True})
        order = order_of_file(cells, reader) or reader.convention.get("order")
        return super().read_cells(cells, reader.with_date_order(order) if order else reader)

    @classmethod
    def read_cell(cls, text: str, reader: ColumnReader) -> datetime:
        return cls.local_moment(text, reader)

    @classmethod
    def moment(cls, text: str, reader: ColumnReader) -> datetime:
        epoch = None if "marks" in reader.convention else reader.format.epoch
        if epoch and re.fullmatch(_WORKBOOK_DAYS, text):
            return epoch + workbook_span(text)
        first_year = reader.format.first_year or reader.convention.get("first_year", FIRST_YEAR)
        if first_year is None and len(date_parts(text).get("y", "")) == 2:
            remedy = "Say which hundred years they lie in, as in read: {first_year: 1930}."
            raise Unreadable("the century of the two-digit years is in doubt", remedy, "century")
        try:
            if "period" in reader.convention:
                text = spelt_out(text, reader.convention)
            return parse_date(text, reader.format.dates, first_year or FIRST_YEAR)
        except MolError as error:
            if moment := _of_unix_time(text, reader):
                return moment
            code = "unclear-period" if re.fullmatch(SHORT_MONTH, text) else error.code
            raise Unreadable(str(error), _REMEDIES[code], error.code) from None

    # Fitting and encoding.

    @classmethod
    def fit(cls, column: pd.Series) -> Date:
        days, order = _days(column, order=None)
        n_timed = int((days % 1 > 0).sum())
        always_timed = n_timed >= ENOUGH_TO_JUDGE and is_rare(int((days % 1 == 0).sum()), n_timed)
        trend = Number.fit(pd.Series(days))
        return cls(trend, timed=n_timed > 0, order=order, always_timed=always_timed)

    def values(self, column: pd.Series) -> np.ndarray:
        """Days since 1970."""
        days, _ = _days(column, self.order)
        return days

    def encode(self, values: np.ndarray) -> Encoded:
        trend = self.trend.encode(values.clip(*self.trend.range)).numbers
        numbers = [trend, on_circle(values / YEAR)]
        if self.timed:
            numbers.append(on_circle(values))
        rows = [*({day: 1.0} for day in range(7)), {}]  # the last is for the code -1
        indicators = indicator_rows(rows, width=7, chosen=_weekdays(values))
        return Encoded.of(numbers=np.hstack(numbers), indicators=indicators)

    def encoded_columns(self) -> list[EncodedColumn]:
        trend = EncodedColumn("trend", "days", lambda days: self.encode(days).numbers[:, 0])
        columns = [trend, *self.trend.encoded_columns()[1:]]
        columns += circle_columns("season")
        if self.timed:
            columns += circle_columns("time of day")
        return columns + [EncodedColumn(day, "category") for day in WEEKDAYS]

    def for_encoder(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(pd.to_datetime((values * SECONDS_A_DAY).round(), unit="s"))

    # Summing up and showing.

    def doubts(self, values: np.ndarray) -> Iterator[Doubt]:
        if not self.always_timed:
            return
        bare = values % 1 == 0
        if bare.any():
            message = f"has no time of day in {bare.sum():,} findings, and always had in training."
            yield Doubt("times-gone", message, rows=bare)

    def measures(self, values: np.ndarray) -> dict[str, Array]:
        return {"trend": values, "weekday": pd.Categorical.from_codes(_weekdays(values), WEEKDAYS)}

    @classmethod
    def summarise(cls, column: pd.Series) -> str:
        return f"{column.min().date()} to {column.max().date()}"

    @staticmethod
    def show(value: object) -> str:
        return str(value).removesuffix(" 00:00:00")


def _of_unix_time(text: str, reader: ColumnReader) -> datetime | None:
    """The moment of a count since 1970, as JSON often has it, if the text is one.

    pandas writes times that have no zone as if they were in UTC, so by default they get none.
    """
    start = datetime(1970, 1, 1, tzinfo=UTC if reader.format.zone else None)
    is_near_1970 = reader.convention.get("milliseconds") and re.fullmatch(r"-?[0-9]{8,10}", text)
    if is_near_1970 or re.fullmatch(_UNIX_MILLISECONDS, text):
        return start + timedelta(milliseconds=int(text))
    return start + timedelta(seconds=int(text)) if re.fullmatch(_UNIX_SECONDS, text) else None


def on_circle(turns: np.ndarray) -> np.ndarray:
    """Two columns of unit variance for a share of a full turn."""
    angle = 2 * np.pi * turns
    return np.sqrt(2) * np.column_stack([np.sin(angle), np.cos(angle)])


def circle_columns(aspect: str) -> list[EncodedColumn]:
    """What the two columns of `on_circle` stand for."""
    return 2 * [EncodedColumn(aspect, "cycle")]


def workbook_span(text: str) -> timedelta:
    """A number of days, as workbooks count them, to the second."""
    return timedelta(seconds=round(float(text.replace(",", ".")) * SECONDS_A_DAY))


def period_sample(cells: Cells, blanks: Collection[str]) -> list[str]:
    """Some filled cells, and each different one too if they may be periods.

    In a table with a row for each site and month, evenly spread cells may all be of one month.
    """
    texts: list[str] = cells.sample(blanks, MANY).to_pylist()
    if not any(map(Numbered.of, texts)):
        return texts
    return [*texts, *Cells(pc.unique(cells.array), cells.decimal).sample(blanks).to_pylist()]


def _guess_from_numbering(numbering: Numbering, is_named: bool) -> Proposal | None:
    """Unless its name speaks of dates, 202401 may be a postcode, and 45/2023 a file's number."""
    period = numbering.period(is_meant=is_named)
    first = numbering.cells[0]
    is_plain_month = period == PERIODS["months"] and first.mark
    if not period or not (is_named or is_plain_month):
        return None
    (name,) = (name for name in PERIODS if PERIODS[name] == period)
    return Proposal(note=f"GUESS: the numbers are {name}")


def _with_padding_of_file(cells: Cells, reader: ColumnReader) -> ColumnReader:
    """The reader, with what the cells' own file shows of whether 2023.1 is January or October."""
    proofs = padding_proofs(cells.distinct[1], reader.convention["period"])
    learned = reader.convention.get("padded")
    if not cells.is_text:  # a typed number has lost its last zero, whatever training's texts had
        learned = learned or None
    padded = padding(reader.in_whole_file(proofs), learned)
    return replace(reader, convention=reader.convention | {"padded": padded})


def _weekdays(days: np.ndarray) -> np.ndarray:
    """Each day's place in WEEKDAYS; -1 where it is empty."""
    return np.nan_to_num(np.floor(days) % 7, nan=-1).astype(int)


def _days(column: pd.Series, order: str | None) -> tuple[np.ndarray, str | None]:
    """The days since 1970, and `order` or else the one that the column's texts prove."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "M":
        moments = column.to_numpy(dtype="datetime64[s]")
    else:
        codes, distinct = pd.factorize(objects(column))
        firsts = [cell.start_time if isinstance(cell, pd.Period) else cell for cell in distinct]
        texts = [str(cell).strip() for cell in firsts]
        order = order or proven_order(texts)
        dates = [_local_date(text, order) for text in texts]
        moments = np.array([*dates, None], dtype="datetime64[s]")[codes]
    return (moments - np.datetime64(0, "s")) / np.timedelta64(1, "D"), order


def _local_date(text: str, order: str | None) -> datetime:
    """The date without its time zone, as the local date is what has a weekday and a season."""
    try:
        return parse_date(text, order).replace(tzinfo=None)
    except MolError as error:
        unproven = error.code == "date-order" and not order
        fault = "could be day-first or month-first" if unproven else "cannot be read"
        raise ColumnError(
            f"has dates that {fault}, such as {text!r}. Write them as 2024-12-31, or convert "
            "the column with pandas.to_datetime."
        ) from None
