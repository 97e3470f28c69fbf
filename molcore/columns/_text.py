"""Free text, such as a description or a note."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain
from typing import ClassVar

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from molcore._plain_text import Rewritten
from molcore._spelling import words
from molcore._statistics import spread_over
from molcore.columns._base import ColumnType, Doubt, objects
from molcore.columns._cells import Cells, column_text
from molcore.columns._reading import Array, ColumnReader, Fault, Proposal, Sample

SAMPLE = 10_000
# Lengths in words. The last is some three sentences.
_PHRASE = 3
_SENTENCE = 8
_PASSAGE = 60


@dataclass(frozen=True)
class Text(ColumnType[np.ndarray]):
    """Free text. An encoder turns it into numbers; this only knows which words are familiar.

    A cell stays as it was sent. Its value is its plain form, which is what models read.

    Attributes
    ----------
    familiar : the words of two or more training texts.
    usually_strange : whether over a twentieth of the training texts had none of those.
    """

    name = "text"
    default_encoder = "word-pairs"
    display = "text"
    json_schema: ClassVar = {"type": ["string", "null"]}
    parsed_dtype = "str"
    coerce_frames = True

    familiar: list[str]
    usually_strange: bool = True

    @classmethod
    def guess_from(cls, sample: Sample) -> Proposal | None:
        """Text is phrases that seldom repeat. Those picked from a list do better as categories."""
        usual_length = np.median([_length(text) for text in sample.texts] or [0])
        least_share = 0.2 if usual_length >= _SENTENCE else 0.5
        varied = len(set(sample.texts)) > max(20, len(sample.texts) * least_share)
        if not varied or usual_length < _PHRASE:
            return None
        if usual_length >= _PASSAGE:
            return Proposal({"pieces": "sentences"}, "GUESS: the worst sentence sets the grade")
        return Proposal()

    @classmethod
    def read_cells(cls, cells: Cells, reader: ColumnReader) -> tuple[Array, list[Fault]]:
        """The cells as they were sent, with the space around them, which places count too."""
        codes, texts = cells.distinct
        is_blank = np.array([reader.is_blank(text) for text in texts], dtype=bool)[codes]
        written = column_text(cells.array, cells.decimal)
        return pd.array(pc.if_else(is_blank, None, written), dtype="str"), []

    @classmethod
    def fit(cls, column: pd.Series) -> Text:
        values = map(cls.value_of, spread_over(objects(column), SAMPLE))
        texts = list(map(cache(cls._words_in), filter(None, values)))
        counts = Counter(chain.from_iterable(texts))
        familiar = {word for word, count in counts.items() if count > 1}
        n_strange = sum(familiar.isdisjoint(text) for text in texts)
        return cls(sorted(familiar), usually_strange=n_strange > len(texts) / 20)

    def values(self, column: pd.Series) -> np.ndarray:
        return np.array([self.value_of(cell) for cell in objects(column)], dtype=object)

    @staticmethod
    def value_of(cell: object) -> str:
        """What the model reads of one cell."""
        return "" if cell is None else Rewritten(str(cell)).plain().text

    def is_empty(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(values == "", dtype=bool)

    def doubts(self, values: np.ndarray) -> Iterator[Doubt]:
        if self.usually_strange:
            return
        strange = np.array([bool(text) and self.is_strange(text) for text in values], dtype=bool)
        if strange.any():
            message = f"has no word that is familiar from training in {strange.sum():,} findings."
            yield Doubt("unfamiliar-text", message, rows=strange)

    def measures(self, values: np.ndarray) -> dict[str, Array]:
        texts = list(map(cache(self._words_in), values))
        length = np.array([len(text) or np.nan for text in texts])
        unfamiliar = np.array([len(text - self._familiar) for text in texts])
        return {"unfamiliar": unfamiliar / (length + 1), "length": length}

    @classmethod
    def for_digest(cls, column: pd.Series) -> pd.Series:
        texts = column.astype("str")
        may_differ = texts.str.contains(r"[^ -~]|^ | $")
        if may_differ.any():
            texts[may_differ] = [
                Rewritten(each).visible().text or None for each in texts[may_differ]
            ]
        return texts

    @staticmethod
    def show(value: object) -> str:
        return Rewritten(str(value)).composed().text

    @staticmethod
    def parts(value: object) -> list[str]:
        return list(dict.fromkeys(words(Text.value_of(value))))

    @staticmethod
    def without(value: object, part: str) -> str:
        return " ".join(word for word in words(Text.value_of(value)) if word != part)

    @staticmethod
    def _words_in(text: str) -> set[str]:
        """The words that say something of a language or a topic: no lone Latin letter or digit."""
        return {word for word in words(text) if len(word) > 1 or not word.isascii()}

    def is_strange(self, text: str) -> bool:
        """Whether no word of the text is familiar. Its start nearly always settles that."""
        start = text[:80].rpartition(" ")[0]
        parts = (start, text)
        return all(self._familiar.isdisjoint(self._words_in(part)) for part in parts)

    @cached_property
    def _familiar(self) -> frozenset[str]:
        return frozenset(self.familiar)


def _length(text: str) -> int:
    """The number of words. In ASCII only spaces part them, as an id such as A-1-2 is one word."""
    return len(text.split() if text.isascii() else words(text[:5_000]))
