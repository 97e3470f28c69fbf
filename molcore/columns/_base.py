"""What a type of column must do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from molcore._errors import MolError
from molcore.columns._encoded import Encoded, EncodedColumn

ENOUGH_TO_JUDGE = 50
"""With fewer training findings than this, no value is surprising."""


class ColumnError(MolError):
    """Values that a type cannot take. The message follows the words "Column 'x' of view 'y'"."""

    code = "bad-value"


class Doubt(NamedTuple):
    """Values that are unlike those of training.

    Parameters
    ----------
    code : a stable name for this kind of doubt.
    message : follows the words "Column 'x' of view 'y'".
    rows : a mask of the findings that it concerns. They are marked as not to be trusted, unless
        training shows that such values are ordinary. None if there are none to mark.
    private : follows the message. Values of single cases belong here, and are never logged.
    """

    code: str
    message: str
    rows: np.ndarray | None = None
    private: str = ""


class ColumnType(ABC):
    """A type of column. An instance holds what training has taught about one column.

    A subclass is a dataclass whose fields are plain values, so that it can be stored. It needs
    `name`, `fit`, `values`, and either `encode` or a `default_encoder`.

    Attributes
    ----------
    name : what a spec, or `types` in `Cases`, calls it.
    default_encoder : the encoder that stands in for `encode`, if any.
    display : how pages lay a cell out: as a "value", a "list", a "text" or a "picture".
    json_schema : of a cell in a request to the server.
    example : a made-up cell of a request.
    takes_floats : whether `values` leaves a column of finite or empty floats as it is.
    """

    name: ClassVar[str]
    default_encoder: ClassVar[str | None] = None
    display: ClassVar[Literal["value", "list", "text", "picture"]] = "value"
    json_schema: ClassVar[dict[str, Any]] = {"type": ["string", "number", "boolean", "null"]}
    example: ClassVar[Any] = "example"
    takes_floats: ClassVar[bool] = False

    @classmethod
    def recognises(cls, column: pd.Series) -> bool:
        """Whether a column of no declared type is of this one."""
        return False

    @classmethod
    def parse(cls, text: str) -> Any:
        """For a type from outside, the value of a file's or request's cell. Raises ValueError."""
        return text

    @classmethod
    @abstractmethod
    def fit(cls, column: pd.Series) -> Self:
        """Learn from the training findings."""

    @abstractmethod
    def values(self, column: pd.Series) -> Any:
        """The cells, in the form that the other methods take. Raises `ColumnError`."""

    def encode(self, values: Any) -> Encoded:
        """The numbers that models learn from, a row for each value."""
        raise NotImplementedError

    def encoded_columns(self) -> list[EncodedColumn]:
        """What each column of `encode` stands for: the numbers first, then the indicators."""
        return []

    def for_encoder(self, values: Any) -> np.ndarray:
        """The values as the 1-d array that a scikit-learn transformer gets."""
        return np.asarray(values)

    def is_empty(self, values: Any) -> np.ndarray:
        """A mask of the cells that have no value."""
        return np.asarray(pd.isna(values))

    def doubts(self, values: Any) -> Iterator[Doubt]:
        """How the values are unlike those of training, apart from being empty."""
        return iter(())

    def measures(self, values: Any) -> dict[str, Any]:
        """Plain numbers or categories that sum up each cell, to compare one batch with another.

        A key names the aspect that is measured, and is empty for the value itself.
        """
        return {}

    @staticmethod
    def show(value: Any) -> str:
        """A filled cell, as text for people."""
        return str(value)

    @staticmethod
    def parts(value: Any) -> list[str]:
        """The words or tags of a filled cell, each once. A single value has none."""
        return []

    @staticmethod
    def without(value: Any, part: str) -> Any:
        """The cell without one of its `parts`, to explain what that part does to a grade."""
        return value


def inferred(column: pd.Series) -> str:
    """pandas' name for what the filled cells hold, such as "floating" or "date"."""
    return str(pd.api.types.infer_dtype(column))


def objects(column: pd.Series) -> np.ndarray:
    """The cells as Python objects, with None where one is empty."""
    cells = column.to_numpy(dtype=object, na_value=None, copy=True)
    cells[[type(cell) is str and not cell for cell in cells]] = None
    return cells
