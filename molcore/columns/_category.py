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

from molcore._errors import listed
from molcore._spelling import category_key, words
from molcore.columns._base import ColumnError, ColumnType, Doubt, inferred
from molcore.columns._encoded import Encoded, EncodedColumn, indicator_rows
from molcore.limits import MAX_CATEGORIES, check_limit

Coded = tuple[np.ndarray, list[str]]
"""Each cell's place among the names that follow; -1 where it is empty."""


@dataclass(frozen=True)
class Category(ColumnType):
    """An indicator for each of `names`, the most frequent first. An empty cell sets none.

    A name also gets an indicator for each of its `words` that other names have too, so that a rare
    or new category, such as "oval-lobulated", can borrow from its like. A new name that differs
    from a known one only in letter case, spacing or leading zeros is read as the known one.
    That is so if `any_spelling`, which models of formats 1 and 2 lack.
    """

    name = "category"

    names: list[str]
    words: list[str] = field(default_factory=list)
    any_spelling: bool = False

    @classmethod
    def recognises(cls, column: pd.Series) -> bool:
        if column.dtype == object and inferred(column).startswith("mixed"):
            raise ColumnError(
                "mixes numbers and text. Mend the stray values, or give the column the dtype "
                "'category'."
            )
        return True

    @classmethod
    def fit(cls, column: pd.Series) -> Category:
        codes, names = _coded(column, {})
        remedy = "Is it an id? Leave it out. Is it free text? Give it the type 'text'."
        check_limit(len(names), MAX_CATEGORIES, f"categories in column {column.name!r}", remedy)
        counts = np.bincount(codes[codes >= 0], minlength=len(names))
        uses = Counter(word for name in names for word in _words(name))
        return cls(
            [name for _, name in sorted(zip(-counts, names, strict=True))],
            sorted(word for word, n in uses.items() if 1 < n < len(names)),
            any_spelling=True,
        )

    def values(self, column: pd.Series) -> Coded:
        return _coded(column, self._spellings)

    def encode(self, values: Coded) -> Encoded:
        codes, names = values
        rows = [self._indicators.get(name) or self._word_weights(name) for name in names]
        indicators = indicator_rows([*rows, {}], len(self.names) + len(self.words), codes)
        return Encoded.of(indicators=indicators, blocks=(len(self.names), len(self.words)))

    def encoded_columns(self) -> list[EncodedColumn]:
        shared = [EncodedColumn(word, "word") for word in self.words]
        return [EncodedColumn(name, "category") for name in self.names] + shared

    def for_encoder(self, values: Coded) -> np.ndarray:
        return np.array([*values[1], ""], dtype=object)[values[0]]

    def is_empty(self, values: Coded) -> np.ndarray:
        return values[0] < 0

    def doubts(self, values: Coded) -> Iterator[Doubt]:
        codes, names = values
        if new := [code for code, name in enumerate(names) if name not in self._indicators]:
            as_what = "Only their words count." if self.words else "They count as empty cells."
            yield Doubt(
                "new-category",
                f"has categories unseen in training. {as_what}",
                np.isin(codes, new),
                f"They are {listed(sorted(names[code] for code in new))}.",
            )

    def measures(self, values: Coded) -> dict[str, Any]:
        return {"": pd.Categorical.from_codes(*values)}

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return spellings(self.names) if self.any_spelling else {}

    @cached_property
    def _indicators(self) -> dict[str, dict[int, float]]:
        return {name: {i: 1.0} | self._word_weights(name) for i, name in enumerate(self.names)}

    def _word_weights(self, name: str) -> dict[int, float]:
        own = _words(name) if self.any_spelling else set(re.findall(r"[^\W_]+", name.lower()))
        places = sorted(self._word_places[word] for word in own if word in self._word_places)
        return dict.fromkeys(places, (len(places) + 1) ** -0.5)

    @cached_property
    def _word_places(self) -> dict[str, int]:
        return {word: place for place, word in enumerate(self.words, len(self.names))}


def spellings(names: list[str]) -> dict[str, str]:
    """Each of the names under itself, and the most frequent under each `category_key`."""
    return {category_key(name): name for name in reversed(names)} | {name: name for name in names}


def respelled(text: str, known: dict[str, str]) -> str:
    """The spelling that training had for this text, among the `spellings`; else the text."""
    return known.get(text) or known.get(category_key(text), text) if known else text


def _words(name: str) -> set[str]:
    return set(words(name.replace("_", " ")))


def _coded(column: pd.Series, known: dict[str, str]) -> Coded:
    """3 and 3.0 are one category, whatever the dtype."""
    codes, values = pd.factorize(column.array)
    texts = [
        respelled(str(int(v) if isinstance(v, float) and v.is_integer() else v), known)
        for v in values.tolist()
    ]
    places = {text: place for place, text in enumerate(dict.fromkeys(filter(None, texts)))}
    return np.array([*(places.get(text, -1) for text in texts), -1])[codes], list(places)
