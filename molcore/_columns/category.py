"""Categories."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from molcore._columns.base import ColumnType, Misfit, inferred
from molcore._encoding.encoded import Encoded, indicators
from molcore._errors import listed
from molcore._limits import MAX_CATEGORIES, check_limit
from molcore._stored import stored

Coded = tuple[np.ndarray, list[str]]
"""Each cell's place among the names that follow; -1 where it is empty."""


@stored("category")
@dataclass(frozen=True)
class Category(ColumnType):
    """An indicator for each of `names`, the most frequent first. An empty cell sets none."""

    name = "category"

    names: list[str]

    @classmethod
    def recognises(cls, column: pd.Series) -> bool:
        if column.dtype == object and inferred(column).startswith("mixed"):
            raise Misfit(
                "mixes numbers and text. Mend the stray values, or give the column the dtype "
                "'category'."
            )
        return True

    @classmethod
    def fit(cls, column: pd.Series) -> Category:
        codes, names = _coded(column)
        remedy = "Is it an id? Leave it out. Is it free text? Give it the type 'text'."
        check_limit(len(names), MAX_CATEGORIES, f"categories in column {column.name!r}", remedy)
        counts = np.bincount(codes[codes >= 0], minlength=len(names))
        return cls([name for _, name in sorted(zip(-counts, names, strict=True))])

    def values(self, column: pd.Series) -> Coded:
        return _coded(column)

    def encode(self, values: Coded) -> Encoded:
        codes, names = values
        slot = np.array([*(self._places.get(name, -1) for name in names), -1])[codes]
        return Encoded.of(marks=indicators(slot >= 0, slot[slot >= 0], len(self.names)))

    def for_encoder(self, values: Coded) -> np.ndarray:
        return np.array([*values[1], ""], dtype=object)[values[0]]

    def doubts(self, values: Coded) -> Iterator[str]:
        if new := sorted(name for name in values[1] if name not in self._places):
            yield f"has categories unseen in training: {listed(new)}. They count as empty cells."

    def measures(self, values: Coded) -> dict[str, Any]:
        return {"": pd.Categorical.from_codes(*values)}

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names)}


def _coded(column: pd.Series) -> Coded:
    """3 and 3.0 are one category, whatever the dtype."""
    codes, values = pd.factorize(column.array)
    texts = [
        str(int(v)) if isinstance(v, float) and v.is_integer() else str(v) for v in values.tolist()
    ]
    places = {text: place for place, text in enumerate(dict.fromkeys(filter(None, texts)))}
    return np.array([*(places.get(text, -1) for text in texts), -1])[codes], list(places)
