"""Tags: any number of categories in one cell."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from molcore._columns.base import ColumnType, objects
from molcore._encoding.encoded import Encoded, mark_rows
from molcore._errors import listed
from molcore._limits import MAX_CATEGORIES, check_limit
from molcore._stored import stored

SEPARATOR = ";"
COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)


@stored("tags")
@dataclass(frozen=True)
class Tags(ColumnType):
    """An indicator for each of `names`, the most frequent first.

    A cell is a list, or a text with ";" between the tags. Their order does not count.
    """

    name = "tags"

    names: list[str]

    @classmethod
    def recognises(cls, column: pd.Series) -> bool:
        return column.dtype.kind == "O" and isinstance(next(iter(column.dropna()), ""), COLLECTIONS)

    @classmethod
    def fit(cls, column: pd.Series) -> Tags:
        counts = Counter(tag for tags in _tags(column) for tag in tags)
        check_limit(len(counts), MAX_CATEGORIES, f"tags in column {column.name!r}", "Is it text?")
        return cls(sorted(counts, key=lambda tag: (-counts[tag], tag)))

    def values(self, column: pd.Series) -> list[tuple[str, ...]]:
        return _tags(column)

    def encode(self, values: list[tuple[str, ...]]) -> Encoded:
        known = (sorted(self._places[t] for t in tags if t in self._places) for tags in values)
        return Encoded.of(
            marks=mark_rows([dict.fromkeys(row, 1.0) for row in known], len(self.names))
        )

    def for_encoder(self, values: list[tuple[str, ...]]) -> np.ndarray:
        return np.fromiter(values, object, len(values))

    def doubts(self, values: list[tuple[str, ...]]) -> Iterator[str]:
        if new := sorted({tag for tags in values for tag in tags} - self._places.keys()):
            yield f"has tags unseen in training: {listed(new)}. They are ignored."

    def measures(self, values: list[tuple[str, ...]]) -> dict[str, Any]:
        def rarity(tag: str) -> int:
            return self._places.get(tag, len(self.names))

        rarest = [max(tags, key=rarity, default=None) for tags in values]
        return {"rarest tag": pd.Categorical(rarest), "count": np.array([*map(len, values)], float)}

    @staticmethod
    def show(value: Any) -> str:
        return f"{SEPARATOR} ".join(_split(value))

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names)}


def _tags(column: pd.Series) -> list[tuple[str, ...]]:
    return [() if cell is None else _split(cell) for cell in objects(column)]


def _split(cell: Any) -> tuple[str, ...]:
    tags = cell if isinstance(cell, COLLECTIONS) else str(cell).split(SEPARATOR)
    return tuple(sorted({str(tag).strip() for tag in tags if pd.notna(tag)} - {""}))
