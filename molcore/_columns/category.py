"""Categories."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from molcore._columns.base import ColumnType, Misfit, inferred
from molcore._encoding.encoded import Encoded, mark_rows
from molcore._errors import listed
from molcore._limits import MAX_CATEGORIES, check_limit
from molcore._stored import stored

Coded = tuple[np.ndarray, list[str]]
"""Each cell's place among the names that follow; -1 where it is empty."""


@stored("category")
@dataclass(frozen=True)
class Category(ColumnType):
    """An indicator for each of `names`, the most frequent first. An empty cell sets none.

    A name also gets a mark for each of its `words` that other names have too, so that a rare or new
    category, such as "oval-lobulated", can borrow from its like.
    """

    name = "category"

    names: list[str]
    words: list[str] = field(default_factory=list)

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
        uses = Counter(word for name in names for word in _words(name))
        words = sorted(word for word, n in uses.items() if 1 < n < len(names))
        return cls([name for _, name in sorted(zip(-counts, names, strict=True))], words)

    def values(self, column: pd.Series) -> Coded:
        return _coded(column)

    def encode(self, values: Coded) -> Encoded:
        codes, names = values
        rows = [self._marks.get(name) or self._marks_of(name) for name in names]
        marks = mark_rows([*rows, {}], len(self.names) + len(self.words), codes)
        return Encoded.of(marks=marks, blocks=(len(self.names), len(self.words)))

    def for_encoder(self, values: Coded) -> np.ndarray:
        return np.array([*values[1], ""], dtype=object)[values[0]]

    def doubts(self, values: Coded) -> Iterator[str]:
        if new := sorted(name for name in values[1] if name not in self._marks):
            as_what = "Only their words count." if self.words else "They count as empty cells."
            yield f"has categories unseen in training: {listed(new)}. {as_what}"

    def measures(self, values: Coded) -> dict[str, Any]:
        return {"": pd.Categorical.from_codes(*values)}

    @cached_property
    def _marks(self) -> dict[str, dict[int, float]]:
        return {name: {place: 1.0} | self._marks_of(name) for place, name in enumerate(self.names)}

    def _marks_of(self, name: str) -> dict[int, float]:
        places = sorted(self._word_places[w] for w in _words(name) if w in self._word_places)
        return dict.fromkeys(places, (len(places) + 1) ** -0.5)

    @cached_property
    def _word_places(self) -> dict[str, int]:
        return {word: place for place, word in enumerate(self.words, len(self.names))}


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", name.lower()))


def _coded(column: pd.Series) -> Coded:
    """3 and 3.0 are one category, whatever the dtype."""
    codes, values = pd.factorize(column.array)
    texts = [
        str(int(v)) if isinstance(v, float) and v.is_integer() else str(v) for v in values.tolist()
    ]
    places = {text: place for place, text in enumerate(dict.fromkeys(filter(None, texts)))}
    return np.array([*(places.get(text, -1) for text in texts), -1])[codes], list(places)
