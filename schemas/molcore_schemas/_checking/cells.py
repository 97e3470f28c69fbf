"""Cells of text as ids and grades, and as members of a list of values."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from molcore.internal import UNKNOWN
from molcore_schemas._reading.arrays import factorized
from molcore_schemas._text import value_key

OFF_SCALE = -2
YES, NO = ("yes", "y", "true", "t", "x", "present", 1.0), ("no", "n", "false", "f", "absent", 0.0)


def ids(cells: Any) -> pd.Series:
    """Accents may be stored composed in one file and apart in another."""
    if pc.all(pc.string_is_ascii(cells)).as_py() is False:
        cells = [unicodedata.normalize("NFC", text) for text in cells.to_pylist()]
    return pd.Series(pd.array(cells, dtype="str"))


def ranks(cells: Any, scale: Sequence[Any], blanks: Sequence[str]) -> np.ndarray:
    """Ranks on the scale; UNKNOWN for empty cells and `blanks`; OFF_SCALE for anything else."""
    meaning = {value_key(blank): UNKNOWN for blank in ["", *blanks]}
    meaning |= {value_key(grade): rank for rank, grade in enumerate(scale)}
    return _by_value(cells, lambda text: meaning.get(value_key(text), OFF_SCALE))


def among(cells: Any, values: Sequence[Any]) -> np.ndarray:
    """Where a cell is one of the values, whatever its letter case, or its spelling as a number."""
    keys = {value_key(value) for value in values}
    return _by_value(cells, lambda text: value_key(text) in keys).astype(bool)


def _by_value(cells: Any, function: Callable[[str], int]) -> np.ndarray:
    codes, texts = factorized(cells)
    return np.array([*map(function, texts), function("")], dtype=np.int64)[codes]
