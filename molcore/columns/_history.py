"""Figures that are worked out from a thing's earlier cases."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from molcore.columns._base import ColumnType
from molcore.columns._encoded import Encoded, EncodedColumn
from molcore.columns._number import Number
from molcore.columns._reading import Array


@dataclass(frozen=True)
class History(ColumnType[np.ndarray]):
    """A count, an age, a mean or an earlier grade. None of its values is ever doubted.

    Counts and ages grow as time passes, so one beyond the range of training counts as the end of
    that range. An empty cell is a value too: it says that there was no such earlier case.

    Attributes
    ----------
    grades : the scale, if the cells are grades. They count by their place on it.
    """

    name = "history"

    number: Number
    grades: list[str]

    @classmethod
    def parse(cls, text: str) -> float:
        return float(text)

    @classmethod
    def fit(cls, column: pd.Series) -> History:
        grades = list(map(str, column.cat.categories)) if column.dtype == "category" else []
        return cls(Number.fit(pd.Series(_numbers(column, grades))), grades)

    def values(self, column: pd.Series) -> np.ndarray:
        return _numbers(column, self.grades)

    def values_of(self, cells: Array, name: Hashable = None) -> np.ndarray:
        if self.grades and isinstance(cells, pd.Categorical):
            return _ranks(cells, self.grades)
        if not self.grades and isinstance(cells, np.ndarray) and cells.dtype == np.float64:
            return cells
        return super().values_of(cells, name)

    def encode(self, values: np.ndarray) -> Encoded:
        low, high = self.number.range
        inside = np.where(np.isin(values, self.number.sentinels), values, values.clip(low, high))
        return self.number.encode(inside if low <= high else values)

    def encoded_columns(self) -> list[EncodedColumn]:
        itself = EncodedColumn("", "own", lambda values: self.encode(values).numbers[:, 0])
        return [itself, *self.number.encoded_columns()[1:]]

    def is_empty(self, values: np.ndarray) -> np.ndarray:
        return np.zeros(len(values), bool)

    @staticmethod
    def show(value: object) -> str:
        if isinstance(value, float):
            value = round(value, 2) if abs(value) > 1 else float(f"{value:.2g}")
        return Number.show(value)


def _numbers(column: pd.Series, grades: list[str]) -> np.ndarray:
    return _ranks(column.array, grades) if grades else column.to_numpy(float, na_value=np.nan)


def _ranks(cells: Array, grades: list[str]) -> np.ndarray:
    codes, found = pd.factorize(cells)
    return np.array([*(grades.index(str(grade)) for grade in found), np.nan])[codes]
