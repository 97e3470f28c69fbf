"""Dates."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from molcore._dates import DAY_FIRST, MONTH_FIRST, parse_date, proven_order
from molcore._errors import MolError
from molcore.columns._base import ENOUGH_TO_JUDGE, ColumnError, ColumnType, Doubt, inferred, objects
from molcore.columns._encoded import Encoded, EncodedColumn, indicator_rows
from molcore.columns._number import Number
from molcore.columns._time import on_circle

YEAR = 365.2425
WEEKDAYS = ["Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday"]
"""From 1 January 1970 on."""
ORDERS = {"%d/%m/%Y": DAY_FIRST, "%m/%d/%Y": MONTH_FIRST}


@dataclass(frozen=True)
class Date(ColumnType):
    """A trend, the season, the weekday and, if training had clock times, the time of day.

    The trend stops at the ends of training: a later date is taken to be like the latest.

    Attributes
    ----------
    trend : of the days since 1970.
    order : the one of ORDERS that the training dates proved, if they were such texts.
    always_timed : whether training had many dates, and none of them at midnight.
    """

    name = "date"
    json_schema: ClassVar = {"type": ["string", "null"], "format": "date"}
    example = "2024-01-31"

    trend: Number
    timed: bool
    order: str | None
    always_timed: bool = False

    @classmethod
    def recognises(cls, column: pd.Series) -> bool:
        return column.dtype.kind == "M" or inferred(column) in ("date", "datetime", "datetime64")

    @classmethod
    def fit(cls, column: pd.Series) -> Date:
        days, order = _days(column, None)
        timed = int((days % 1 > 0).sum())
        always = timed >= ENOUGH_TO_JUDGE and not (days % 1 == 0).any()
        return cls(Number.fit(pd.Series(days)), timed > 0, order, always)

    def values(self, column: pd.Series) -> np.ndarray:
        """Days since 1970."""
        return _days(column, self.order)[0]

    def encode(self, values: np.ndarray) -> Encoded:
        trend = self.trend.encode(values.clip(*self.trend.range)).numbers
        cycles = [on_circle(values / YEAR), *([on_circle(values)] if self.timed else [])]
        indicators = indicator_rows([*({day: 1.0} for day in range(7)), {}], 7, _cycle(values, 7))
        return Encoded.of(numbers=np.hstack([trend, *cycles]), indicators=indicators)

    def encoded_columns(self) -> list[EncodedColumn]:
        states = self.trend.encoded_columns()[1:]
        trend = EncodedColumn("trend", "days", lambda days: self.encode(days).numbers[:, 0])
        cycles = 2 * ["season"] + 2 * self.timed * ["time of day"]
        weekdays = [EncodedColumn(day, "category") for day in WEEKDAYS]
        return [trend, *states, *(EncodedColumn(cycle, "cycle") for cycle in cycles), *weekdays]

    def for_encoder(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(pd.to_datetime((values * 86_400).round(), unit="s"))

    def doubts(self, values: np.ndarray) -> Iterator[Doubt]:
        if self.always_timed and (bare := values % 1 == 0).any():
            message = f"has no time of day in {bare.sum():,} findings, and always had in training."
            yield Doubt("times-gone", message, bare)

    def measures(self, values: np.ndarray) -> dict[str, Any]:
        return {"trend": values, "weekday": pd.Categorical.from_codes(_cycle(values, 7), WEEKDAYS)}

    @staticmethod
    def show(value: Any) -> str:
        return str(value).removesuffix(" 00:00:00")


def _cycle(days: np.ndarray, length: int) -> np.ndarray:
    return np.nan_to_num(np.floor(days) % length, nan=-1).astype(int)


def _days(column: pd.Series, order: str | None) -> tuple[np.ndarray, str | None]:
    if not (isinstance(column.dtype, np.dtype) and column.dtype.kind == "M"):
        column, order = _parsed(pd.Series(objects(column), dtype=object), order)
    seconds = column.to_numpy(dtype="datetime64[s]")
    return (seconds - np.datetime64(0, "s")) / np.timedelta64(1, "D"), order


def _parsed(cells: pd.Series, order: str | None) -> tuple[pd.Series, str | None]:
    """A time zone is dropped, as the local date is what has a weekday and a season."""
    codes, distinct = pd.factorize(cells)
    texts, dates = [str(cell).strip() for cell in distinct], []
    order = order or {name: form for form, name in ORDERS.items()}.get(proven_order(texts) or "")
    for text in texts:
        try:
            dates.append(parse_date(text, ORDERS.get(order or "")).replace(tzinfo=None))
        except MolError as error:
            unproven = error.code == "date-order" and not order
            fault = "could be day-first or month-first" if unproven else "cannot be read"
            raise ColumnError(
                f"has dates that {fault}, such as {text!r}. Write them as 2024-12-31, or convert "
                "the column with pandas.to_datetime."
            ) from None
    return pd.Series(np.array([*dates, None], dtype="datetime64[s]")[codes]), order
