"""Free text, such as a description or a note."""

from __future__ import annotations

import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from molcore.columns import words
from molcore_schemas._columns.base import CellReader, Proposal, Sample

_LONG = 60  # words, which are some three sentences


class Text(CellReader):
    name, dtype, coerce = "text", "str", True

    def value(self, text: str) -> str:
        """Accents and line breaks are stored differently by different programs."""
        return unicodedata.normalize("NFC", "\n".join(text.splitlines()))

    def array(self, values: list[Any], codes: np.ndarray) -> Any:
        return pd.array(values, dtype="str")[codes]

    @classmethod
    def recognise(cls, sample: Sample) -> Proposal | None:
        """Phrases that seldom repeat. Those picked from a list do better as categories."""
        # Only a script that needs no spaces is cut into words, as an id such as A-1-2 is one.
        lengths = [len(t.split() if t.isascii() else words(t[:5_000])) for t in sample.texts]
        usual = np.median(lengths or [0])
        varied = len(set(sample.texts)) > max(20, len(lengths) * (0.2 if usual >= 8 else 0.5))
        if usual >= _LONG and varied:
            return Proposal({"pieces": "sentences"}, "GUESS: the worst sentence sets the grade")
        return Proposal() if usual >= 3 and varied else None
