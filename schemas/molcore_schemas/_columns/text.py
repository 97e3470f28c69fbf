"""Free text, such as a description or a note."""

from __future__ import annotations

import unicodedata

from molcore_schemas._columns.base import ColumnType, Origin, Proposal, Sample


class Text(ColumnType):
    name, dtype, coerce = "text", "str", True

    def value(self, text: str, origin: Origin) -> str:
        """Accents and line breaks are stored differently by different programs."""
        return unicodedata.normalize("NFC", "\n".join(text.splitlines()))

    @classmethod
    def recognise(cls, sample: Sample) -> Proposal | None:
        """Phrases that seldom repeat. Those picked from a list do better as categories."""
        phrases = sample.share(lambda text: len(text.split()) >= 3) > 0.5
        sentences = sample.share(lambda text: len(text.split()) >= 8) > 0.5
        n_distinct = len(set(sample.texts))
        varied = n_distinct > max(20, len(sample.texts) * (0.2 if sentences else 0.5))
        return Proposal() if phrases and varied else None
