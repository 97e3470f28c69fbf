"""Tags: any number of categories in one cell, in no order."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from molcore.internal import listed
from molcore_schemas._columns.base import ColumnType, Doubt, Origin, Proposal, Sample, objects
from molcore_schemas._reading.arrays import spread_sample
from molcore_schemas._spec.fields import Section
from molcore_schemas._text import category_name, yaml_text

USUAL_SEPARATORS = (";", "|", ",")


class Tags(ColumnType):
    name, dtype, coerce = "tags", "object", True

    class Options(Section):
        separator: Annotated[str, Field(min_length=1)] | None = None

    def translate(self, text: str) -> str:
        """`map` applies to each tag, and not to the whole cell."""
        return text

    def value(self, text: str, origin: Origin) -> tuple[str, ...] | None:
        pieces = _items(text)
        if pieces is None:
            pieces = text.split(self.options.separator or ";")
        tags = {category_name(self.options.translate(piece.strip())) for piece in pieces}
        return tuple(sorted(tag for tag in tags if tag.lower() not in self._blanks)) or None

    def array(self, values: list[Any]) -> np.ndarray:
        return objects(values)

    def content(self, values: pd.Series) -> pd.Series:
        return values.map("\x1f".join, na_action="ignore").astype("str")

    def summary(self, values: pd.Series) -> str:
        return listed([tag[:24] for tag in values.explode().value_counts().index], 3)

    def doubts(self, cells: Any) -> Iterator[Doubt]:
        texts = [text for text in spread_sample(cells).to_pylist() if _items(text) is None]
        used, found = self.options.separator or ";", _separator(texts)
        if found and not any(used in text for text in texts):
            setting = yaml_text({self.column: {"type": "tags", "separator": found}})
            fault = f"no cell has the separator {used!r}, so each is one tag"
            yield Doubt([t for t in texts if found in t], fault, f"Set columns: {setting}.")

    @classmethod
    def recognise(cls, sample: Sample) -> Proposal | None:
        if sample.share(lambda text: _items(text) is not None) > 0.9:
            return Proposal()
        separator = _separator(sample.texts)
        return Proposal({"separator": separator}) if separator else None


def _items(text: str) -> list[str] | None:
    """The items of a list as Parquet, a database, JSON or pandas gives it: ['a', 'b']."""
    if text[0] + text[-1] == "[]":
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if isinstance(items := ast.literal_eval(text), list):
                return [str(item) for item in items if item is not None]
    return None


def _separator(texts: list[str]) -> str | None:
    """The mark that cuts many different cells into a few short pieces that keep recurring."""
    cells = set(texts)
    for mark in USUAL_SEPARATORS:
        lists = [cell for cell in cells if mark in cell]
        pieces = [piece.strip() for cell in cells for piece in cell.split(mark)]
        if len(lists) >= max(2, len(cells) / 4):
            short = np.median([len(piece.split()) for piece in set(pieces)]) <= 4
            if short and len(set(pieces)) <= len(pieces) / (3 if mark == "," else 1.5):
                return mark
    return None
