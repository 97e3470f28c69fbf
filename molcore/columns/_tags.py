"""Tags: any number of categories in one cell."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from molcore._errors import listed
from molcore.columns._base import ColumnType, Doubt, objects
from molcore.columns._category import respelled, spellings
from molcore.columns._encoded import Encoded, EncodedColumn, indicator_rows
from molcore.limits import MAX_CATEGORIES, check_limit

SEPARATOR = ";"
COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)


@dataclass(frozen=True)
class Tags(ColumnType):
    """An indicator for each of `names`, the most frequent first.

    A cell is a list, or a text with ";" between the tags. Their order does not count.
    `any_spelling` is as in `category`.
    """

    name = "tags"
    display = "list"
    json_schema: ClassVar = {
        "type": ["array", "string", "null"],
        "items": {"type": "string"},
        "description": "A list, or one text with the spec's separator between the tags.",
    }
    example: ClassVar = ["example"]

    names: list[str]
    any_spelling: bool = False

    @classmethod
    def recognises(cls, column: pd.Series) -> bool:
        return column.dtype.kind == "O" and isinstance(next(iter(column.dropna()), ""), COLLECTIONS)

    @classmethod
    def fit(cls, column: pd.Series) -> Tags:
        counts = Counter(tag for tags in _tags(column) for tag in tags)
        check_limit(len(counts), MAX_CATEGORIES, f"tags in column {column.name!r}", "Is it text?")
        return cls(sorted(counts, key=lambda tag: (-counts[tag], tag)), any_spelling=True)

    def values(self, column: pd.Series) -> list[tuple[str, ...]]:
        cells = _tags(column)
        known = {c: tuple(sorted({respelled(t, self._spellings) for t in c})) for c in set(cells)}
        return [known[cell] for cell in cells]

    def encode(self, values: list[tuple[str, ...]]) -> Encoded:
        known = (sorted(self._places[t] for t in tags if t in self._places) for tags in values)
        return Encoded.of(
            indicators=indicator_rows([dict.fromkeys(row, 1.0) for row in known], len(self.names))
        )

    def encoded_columns(self) -> list[EncodedColumn]:
        return [EncodedColumn(name, "tag") for name in self.names]

    def for_encoder(self, values: list[tuple[str, ...]]) -> np.ndarray:
        return np.fromiter(values, object, len(values))

    def is_empty(self, values: list[tuple[str, ...]]) -> np.ndarray:
        return np.array([not tags for tags in values], dtype=bool)

    def doubts(self, values: list[tuple[str, ...]]) -> Iterator[Doubt]:
        if new := {tag for tags in values for tag in tags} - self._places.keys():
            rows = np.array([not new.isdisjoint(tags) for tags in values])
            yield Doubt(
                "new-category",
                "has tags unseen in training, which are ignored.",
                rows,
                f"They are {listed(sorted(new))}.",
            )

    def measures(self, values: list[tuple[str, ...]]) -> dict[str, Any]:
        def rarity(tag: str) -> int:
            return self._places.get(tag, len(self.names))

        rarest = [max(tags, key=rarity, default=None) for tags in values]
        return {"rarest tag": pd.Categorical(rarest), "count": np.array([*map(len, values)], float)}

    @staticmethod
    def show(value: Any) -> str:
        return f"{SEPARATOR} ".join(_split(value))

    @staticmethod
    def parts(value: Any) -> list[str]:
        return list(_split(value))

    @staticmethod
    def without(value: Any, part: str) -> tuple[str, ...] | None:
        return tuple(tag for tag in _split(value) if tag != part) or None

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return spellings(self.names) if self.any_spelling else {}

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names)}


def _tags(column: pd.Series) -> list[tuple[str, ...]]:
    return [() if cell is None else _split(cell) for cell in objects(column)]


def _split(cell: Any) -> tuple[str, ...]:
    tags = cell if isinstance(cell, COLLECTIONS) else str(cell).split(SEPARATOR)
    return tuple(sorted({str(tag).strip() for tag in tags if pd.notna(tag)} - {""}))
