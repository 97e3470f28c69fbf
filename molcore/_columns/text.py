"""Free text."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from molcore._columns.base import ColumnType, objects
from molcore._data.splits import spread_over
from molcore._stored import stored

SAMPLE = 10_000
_WORD = re.compile(r"\w\w+")


@stored("text")
@dataclass(frozen=True)
class Text(ColumnType):
    """Free text. An encoder turns it into numbers; this only knows which words are familiar.

    Attributes
    ----------
    familiar : the words of two or more training texts.
    usually_strange : whether over a twentieth of the training texts had none of those.
    """

    name = "text"
    default_encoder = "word-pairs"

    familiar: list[str]
    usually_strange: bool = True

    @classmethod
    def fit(cls, column: pd.Series) -> Text:
        texts = spread_over(_texts(column), SAMPLE)
        counts = Counter(word for text in texts for word in _words(text))
        familiar = sorted(word for word, count in counts.items() if count > 1)
        return cls(familiar, cls(familiar)._n_strange(texts) > len(texts) / 20)

    def values(self, column: pd.Series) -> np.ndarray:
        return _texts(column)

    def doubts(self, values: np.ndarray) -> Iterator[str]:
        if not self.usually_strange and (n := self._n_strange(values)):
            yield f"has no word that is familiar from training in {n:,} findings. Distrust them."

    def measures(self, values: np.ndarray) -> dict[str, Any]:
        words = [_words(text) for text in values]
        length = np.array([len(own) or np.nan for own in words])
        unfamiliar = np.array([len(own - self._familiar) for own in words])
        return {"unfamiliar": unfamiliar / (length + 1), "length": length}

    def _n_strange(self, texts: np.ndarray) -> int:
        words = ((match[0] for match in _WORD.finditer(text.lower())) for text in texts if text)
        return sum(map(self._familiar.isdisjoint, words))

    @cached_property
    def _familiar(self) -> frozenset[str]:
        return frozenset(self.familiar)


def _texts(column: pd.Series) -> np.ndarray:
    return np.array(["" if cell is None else str(cell) for cell in objects(column)], dtype=object)


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))
