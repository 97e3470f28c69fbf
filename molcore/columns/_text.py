"""Free text."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from molcore._sampling import spread_over
from molcore._spelling import words
from molcore.columns._base import ColumnType, Doubt, objects

SAMPLE = 10_000


@dataclass(frozen=True)
class Text(ColumnType):
    """Free text. An encoder turns it into numbers; this only knows which words are familiar.

    Attributes
    ----------
    familiar : the words of two or more training texts.
    usually_strange : whether over a twentieth of the training texts had none of those.
    any_script : False in models of format 2, whose words are runs of letters and digits.
    """

    name = "text"
    default_encoder = "word-pairs"
    display = "text"
    json_schema: ClassVar = {"type": ["string", "null"]}

    familiar: list[str]
    usually_strange: bool = True
    any_script: bool = False

    @classmethod
    def fit(cls, column: pd.Series) -> Text:
        texts = [_words(text) for text in spread_over(_texts(column), SAMPLE) if text]
        counts = Counter(word for own in texts for word in own)
        familiar = {word for word, count in counts.items() if count > 1}
        return cls(sorted(familiar), sum(map(familiar.isdisjoint, texts)) > len(texts) / 20, True)

    def values(self, column: pd.Series) -> np.ndarray:
        return _texts(column)

    def is_empty(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(values == "", dtype=bool)

    def doubts(self, values: np.ndarray) -> Iterator[Doubt]:
        if self.usually_strange:
            return
        strange = np.array([bool(text) and self._is_strange(text) for text in values], dtype=bool)
        if n := strange.sum():
            message = f"has no word that is familiar from training in {n:,} findings."
            yield Doubt("unfamiliar-text", message, strange)

    def measures(self, values: np.ndarray) -> dict[str, Any]:
        texts = [_words(text, self.any_script) for text in values]
        length = np.array([len(own) or np.nan for own in texts])
        unfamiliar = np.array([len(own - self._familiar) for own in texts])
        return {"unfamiliar": unfamiliar / (length + 1), "length": length}

    @staticmethod
    def parts(value: Any) -> list[str]:
        return list(dict.fromkeys(words(str(value))))

    @staticmethod
    def without(value: Any, part: str) -> str:
        return " ".join(word for word in words(str(value)) if word != part)

    def _is_strange(self, text: str) -> bool:
        """The start of a text nearly always settles it."""
        parts = text[:80].rpartition(" ")[0], text
        return all(self._familiar.isdisjoint(_words(part, self.any_script)) for part in parts)

    @cached_property
    def _familiar(self) -> frozenset[str]:
        return frozenset(self.familiar)


def _texts(column: pd.Series) -> np.ndarray:
    return np.array(["" if cell is None else str(cell) for cell in objects(column)], dtype=object)


def _words(text: str, any_script: bool = True) -> set[str]:
    """A lone Latin letter or digit says nothing of a text's language or topic."""
    if not any_script:
        return set(re.findall(r"\w\w+", text.lower()))
    return {word for word in words(text) if len(word) > 1 or not word.isascii()}
