"""What a type of column must do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from molcore._encoding.encoded import Encoded
from molcore._errors import MolError


class Misfit(MolError):
    """Values that a type cannot take. The message follows the words "Column 'x' of view 'y'"."""


class ColumnType(ABC):
    """A type of column. An instance holds what training has taught about one column of it."""

    name: ClassVar[str]
    default_encoder: ClassVar[str | None] = None
    """The encoder that stands in for `encode`, if the type has none of its own."""
    takes_floats: ClassVar[bool] = False
    """Whether `values` leaves a column of finite or empty floats as it is."""

    @classmethod
    def recognises(cls, column: pd.Series) -> bool:
        """Whether a column of no declared type is of this one."""
        return False

    @classmethod
    @abstractmethod
    def fit(cls, column: pd.Series) -> Self:
        """Learn from the training findings."""

    @abstractmethod
    def values(self, column: pd.Series) -> Any:
        """The cells, in the form that the other methods take. Raises `Misfit`."""

    def encode(self, values: Any) -> Encoded:
        raise NotImplementedError

    def for_encoder(self, values: Any) -> np.ndarray:
        """The values as the 1-d array that a scikit-learn transformer gets."""
        return np.asarray(values)

    def doubts(self, values: Any) -> Iterator[str]:
        """What is unlike training, in words that follow "Column 'x' of view 'y'"."""
        return iter(())

    @abstractmethod
    def measures(self, values: Any) -> dict[str, Any]:
        """Plain numbers or categories that sum up each cell, to compare one batch with another.

        A key names the aspect that is measured, and is empty for the value itself.
        """

    @staticmethod
    def show(value: Any) -> str:
        """A filled cell, for people."""
        return str(value)


def inferred(column: pd.Series) -> str:
    """pandas' name for what the filled cells hold, such as "floating" or "date"."""
    return str(pd.api.types.infer_dtype(column))


def objects(column: pd.Series) -> np.ndarray:
    """The cells as Python objects, with None where one is empty."""
    cells = column.to_numpy(dtype=object, na_value=None, copy=True)
    cells[[type(cell) is str and not cell for cell in cells]] = None
    return cells
