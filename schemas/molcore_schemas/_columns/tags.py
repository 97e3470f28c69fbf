"""Tags: any number of categories in one cell, in no order."""

from __future__ import annotations

import ast
import csv
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Self

import numpy as np
import pandas as pd
from pydantic import Field

from molcore.errors import listed
from molcore_schemas._columns.base import CellReader, Convention, Proposal, Sample
from molcore_schemas._columns.category import Spellings, usual_spellings
from molcore_schemas._fields import Section
from molcore_schemas._reading.cells import Cells
from molcore_schemas._text import category_name

USUAL_SEPARATORS = (";", "|", ",")


class Tags(CellReader):
    """Its convention has the "separator", and the usual spelling of each tag under "names"."""

    name, dtype, coerce, takes_lists = "tags", "object", True, True

    class Options(Section):
        separator: Annotated[str, Field(min_length=1)] | None = None

    def translated(self, cells: Cells) -> Cells:
        """`map` applies to each tag, and not to the whole cell."""
        return cells

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings(self.learned("names", ()))

    def value(self, text: str) -> tuple[str, ...] | None:
        pieces = None if self.convention is None and text[0] == "{" else _items(text)
        if pieces is None:
            pieces = text.split(self.options.separator or self.learned("separator", ";"))
        tags = {category_name(self.options.translate(piece.strip())) for piece in pieces}
        tags = {self._spellings.usual(tag) for tag in tags if tag.lower() not in self.blanks}
        return tuple(sorted(tags)) or None

    def was_value(self, text: str) -> bool:
        return self._spellings.usual(text) in self.learned("names", ())

    @classmethod
    def learn(cls, files: list[tuple[Self, Cells]]) -> Convention:
        texts = [t for own, cells in files for t in cells.sample(own.blanks, 500).to_pylist()]
        texts = [text for text in texts if _items(text) is None]
        found = None if any(";" in text for text in texts) else _separator(texts)
        convention, counts = {"separator": found or ";"}, Counter[str]()
        for reader, cells in files:
            counts.update(replace(reader, convention=convention).names(cells))
        return {**convention, "names": usual_spellings(counts)}

    def names(self, cells: Cells) -> Counter[str]:
        counts = Counter[str]()
        for text, n in cells.counts():
            if text.lower() not in self.blanks:
                counts.update(dict.fromkeys(self.value(text) or (), n))
        return counts

    def content(self, values: pd.Series) -> pd.Series:
        return values.map("\x1f".join, na_action="ignore").astype("str")

    def summary(self, values: pd.Series) -> str:
        return listed([tag[:24] for tag in values.explode().value_counts().index], 3)

    @classmethod
    def recognise(cls, sample: Sample) -> Proposal | None:
        if sample.share(lambda text: _items(text) is not None) > 0.9:
            return Proposal()
        separator = _separator(sample.texts)
        return Proposal({"separator": separator}) if separator else None


def _items(text: str) -> list[str] | None:
    """The items of a list as JSON and pandas write it, ['a', 'b'], or as PostgreSQL does."""
    if text[0] + text[-1] == "{}" and "\n" not in text and "\r" not in text:
        return next(csv.reader([text[1:-1]], escapechar="\\", skipinitialspace=True), [])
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
