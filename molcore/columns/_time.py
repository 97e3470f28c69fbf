"""Times of day."""

from __future__ import annotations

import datetime
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from molcore._dates import parse_time
from molcore._errors import MolError
from molcore.columns._base import ColumnError, ColumnType, inferred, objects
from molcore.columns._encoded import Encoded, EncodedColumn


@dataclass(frozen=True)
class Time(ColumnType):
    """A point on a circle, so that 23:59 is next to 00:00."""

    name = "time"
    json_schema: ClassVar = {
        "type": ["string", "null"],
        "description": "A time of day, such as 14:30.",
    }
    example = "14:30"

    @classmethod
    def recognises(cls, column: pd.Series) -> bool:
        return inferred(column) == "time"

    @classmethod
    def fit(cls, column: pd.Series) -> Time:
        return cls()

    def values(self, column: pd.Series) -> np.ndarray:
        """Hours since midnight."""
        if isinstance(column.dtype, np.dtype) and column.dtype.kind == "m":
            return np.asarray(column.to_numpy() / np.timedelta64(1, "h") % 24)
        codes, cells = pd.factorize(objects(column))
        return np.array([*map(_hours, cells), np.nan])[codes]

    def encode(self, values: np.ndarray) -> Encoded:
        return Encoded.of(numbers=on_circle(values / 24))

    def encoded_columns(self) -> list[EncodedColumn]:
        return 2 * [EncodedColumn("time of day", "cycle")]

    def measures(self, values: np.ndarray) -> dict[str, Any]:
        quarters = ["night", "morning", "afternoon", "evening"]
        return {
            "": pd.Categorical.from_codes(np.nan_to_num(values // 6, nan=-1).astype(int), quarters)
        }

    @staticmethod
    def show(value: Any) -> str:
        seconds = round(_hours(value) * 3600)
        return f"{seconds // 3600:02d}:{seconds // 60 % 60:02d}:{seconds % 60:02d}".removesuffix(
            ":00"
        )


def on_circle(turns: np.ndarray) -> np.ndarray:
    """Two columns of unit variance for a share of a full turn."""
    angle = 2 * np.pi * turns
    return np.sqrt(2) * np.column_stack([np.sin(angle), np.cos(angle)])


def _hours(cell: Any) -> float:
    if isinstance(cell, datetime.timedelta | np.timedelta64):
        return float(pd.Timedelta(cell).total_seconds() / 3600 % 24)
    if not isinstance(cell, datetime.time | datetime.datetime):
        try:
            cell = parse_time(str(cell).strip())
        except MolError:
            raise ColumnError(f"needs times of day such as 14:30, not {str(cell)!r}.") from None
    return float(cell.hour + cell.minute / 60 + cell.second / 3600)
