"""Tags: any number of categories in one cell, in no order."""

from __future__ import annotations

import ast
import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from molcore._spelling import Spellings, category_name
from molcore.columns._base import ColumnType, Doubt, objects
from molcore.columns._cells import COLLECTIONS, Cells
from molcore.columns._encoded import Encoded, EncodedColumn, indicator_rows
from molcore.columns._reading import Array, ColumnReader, Convention, Proposal, Sample
from molcore.errors import listed
from molcore.limits import MAX_CATEGORIES, check_limit

SEPARATOR = ";"
USUAL_SEPARATORS = (SEPARATOR, "|", ",")
_MOST_WORDS = 4
"""Pieces that usually have more words than this may be clauses, and not tags."""
_SOME_USES, _MANY_USES = 1.5, 3

Tagged = list[tuple[str, ...]]
"""Each cell's tags, sorted."""


@dataclass(frozen=True)
class TagsOptions:
    """`separator` stands between the tags of a cell. By default, the files show it."""

    separator: str | None = field(default=None, metadata={"min_length": 1})


@dataclass(frozen=True)
class Tags(ColumnType[Tagged]):
    """An indicator for each of `names`, the most frequent first.

    A cell is a list, or a text with ";" between the tags. Their order does not count.
    Other spellings are read as in `category`.
    """

    name = "tags"
    display = "list"
    json_schema: ClassVar = {
        "type": ["array", "string", "null"],
        "items": {"type": "string"},
        "description": "A list, or one text with the spec's separator between the tags.",
    }
    example: ClassVar = ["example"]
    Options = TagsOptions
    parsed_dtype = "object"
    coerce_frames = True
    takes_lists = True

    names: list[str]

    # Recognising.

    @classmethod
    def recognises(cls, column: pd.Series) -> bool:
        if column.dtype.kind != "O":
            return False
        first_filled = next(iter(column.dropna()), None)
        return isinstance(first_filled, COLLECTIONS)

    @classmethod
    def guess_from(cls, sample: Sample) -> Proposal | None:
        if sample.share(lambda text: _items_of_list(text) is not None) > 0.9:
            return Proposal()
        separator = _separator_shown(sample.texts)
        return Proposal({"separator": separator}) if separator else None

    # Reading. The convention has the "separator" and the usual spellings under "names". If its
    # "braces" is false, {a,b} is no list.

    @classmethod
    def read_cell(cls, text: str, reader: ColumnReader) -> tuple[str, ...] | None:
        pieces = _items_of_list(text, braces=reader.convention.get("braces", True))
        if pieces is None:
            pieces = text.split(_separator(reader.options, reader.convention))
        translate = reader.translate or str
        names = {category_name(translate(piece.strip())) for piece in pieces}
        tags = {reader.spellings.usual(name) for name in names if not reader.is_blank(name)}
        return tuple(sorted(tags)) or None

    @classmethod
    def learn_convention(cls, files: Sequence[tuple[ColumnReader, Cells]]) -> Convention:
        texts = []
        for reader, cells in files:
            sample = cells.sample(reader.blanks, size=500).to_pylist()
            texts += [text for text in sample if _items_of_list(text) is None]
        separator = SEPARATOR
        if not any(SEPARATOR in text for text in texts):
            separator = _separator_shown(texts) or SEPARATOR
        convention = {"separator": separator}
        counts = Counter[str]()
        for reader, cells in files:
            counts.update(cls.count_names(cells, replace(reader, convention=convention)))
        first_reader, _ = files[0]
        return {**convention, "names": cls.usual_names(counts, first_reader.accepts)}

    @classmethod
    def count_names(cls, cells: Cells, reader: ColumnReader) -> Counter[str]:
        counts = Counter[str]()
        for text, n in cells.counts():
            if not reader.is_blank(text):
                counts.update(dict.fromkeys(cls.read_cell(text, reader) or (), n))
        return counts

    @classmethod
    def was_value(cls, text: str, reader: ColumnReader) -> bool:
        return reader.spellings.usual(text) in reader.convention.get("names", ())

    @classmethod
    def changed_options(cls, trained: ColumnReader, options: TagsOptions) -> list[str]:
        then = _separator(trained.options, trained.convention)
        return [] if _separator(options, trained.convention) == then else ["separator"]

    # Fitting and encoding.

    @classmethod
    def fit(cls, column: pd.Series) -> Tags:
        counts = Counter(tag for tags in _tagged(column) for tag in tags)
        check_limit(len(counts), MAX_CATEGORIES, f"tags in column {column.name!r}", "Is it text?")
        return cls(sorted(counts, key=lambda tag: (-counts[tag], tag)))

    def values(self, column: pd.Series) -> Tagged:
        cells = _tagged(column)
        respelt = {
            cell: tuple(sorted(set(map(self._spellings.usual, cell)))) for cell in set(cells)
        }
        return [respelt[cell] for cell in cells]

    def encode(self, values: Tagged) -> Encoded:
        rows = []
        for tags in values:
            places = sorted(self._places[tag] for tag in tags if tag in self._places)
            rows.append(dict.fromkeys(places, 1.0))
        return Encoded.of(indicators=indicator_rows(rows, len(self.names)))

    def encoded_columns(self) -> list[EncodedColumn]:
        return [EncodedColumn(name, "tag") for name in self.names]

    def for_encoder(self, values: Tagged) -> np.ndarray:
        return np.fromiter(values, object, len(values))

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings(self.names, exported=False)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names)}

    # Summing up and showing.

    def is_empty(self, values: Tagged) -> np.ndarray:
        return np.array([not tags for tags in values], dtype=bool)

    def doubts(self, values: Tagged) -> Iterator[Doubt]:
        unseen = {tag for tags in values for tag in tags} - self._places.keys()
        if unseen:
            yield Doubt(
                "new-category",
                "has tags unseen in training, which are ignored.",
                rows=np.array([not unseen.isdisjoint(tags) for tags in values]),
                private=f"They are {listed(sorted(unseen))}.",
            )

    def measures(self, values: Tagged) -> dict[str, Array]:
        def rarity(tag: str) -> int:
            return self._places.get(tag, len(self.names))

        rarest = [max(tags, key=rarity, default=None) for tags in values]
        counts = np.array([len(tags) for tags in values], dtype=float)
        return {"rarest tag": pd.Categorical(rarest), "count": counts}

    @classmethod
    def summarise(cls, column: pd.Series) -> str:
        return listed([tag[:24] for tag in column.explode().value_counts().index], 3)

    @classmethod
    def for_digest(cls, column: pd.Series) -> pd.Series:
        return column.map("\x1f".join, na_action="ignore").astype("str")

    @staticmethod
    def show(value: object) -> str:
        return f"{SEPARATOR} ".join(_tags_of(value))

    @staticmethod
    def parts(value: object) -> list[str]:
        return list(_tags_of(value))

    @staticmethod
    def without(value: object, part: str) -> tuple[str, ...] | None:
        return tuple(tag for tag in _tags_of(value) if tag != part) or None


def _tagged(column: pd.Series) -> Tagged:
    return [() if cell is None else _tags_of(cell) for cell in objects(column)]


def _tags_of(cell: object) -> tuple[str, ...]:
    """The tags of a finding's filled cell."""
    tags = cell if isinstance(cell, COLLECTIONS) else str(cell).split(SEPARATOR)
    return tuple(sorted({str(tag).strip() for tag in tags if pd.notna(tag)} - {""}))


def _separator(options: TagsOptions, convention: Convention) -> str:
    return options.separator or convention.get("separator", SEPARATOR)


def _items_of_list(text: str, braces: bool = True) -> list[str] | None:
    """The items of a list as JSON and pandas write it, ['a', 'b'], or as PostgreSQL does, {a,b}."""
    ends = text[0] + text[-1]
    if braces and ends == "{}" and "\n" not in text and "\r" not in text:
        return next(csv.reader([text[1:-1]], escapechar="\\", skipinitialspace=True), [])
    if ends == "[]":
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            items = ast.literal_eval(text)
            if isinstance(items, list):
                return [str(item) for item in items if item is not None]
    return None


def _separator_shown(texts: list[str]) -> str | None:
    """The mark that cuts many different cells into a few pieces that keep recurring.

    Prose has such marks too, so short pieces must recur a little, and long ones often.
    """
    cells = set(texts)
    for mark in USUAL_SEPARATORS:
        n_lists = sum(mark in cell for cell in cells)
        if n_lists < max(2, len(cells) / 4):
            continue
        pieces = [piece.strip() for cell in cells for piece in cell.split(mark)]
        distinct = set(pieces)
        short = np.median([len(piece.split()) for piece in distinct]) <= _MOST_WORDS
        uses = len(pieces) / len(distinct)
        if mark == ",":
            return mark if short and uses >= _MANY_USES else None
        if uses >= (_SOME_USES if short else _MANY_USES):
            return mark
        if mark == "|":  # it is no punctuation, so the commas lie inside its items
            return None
    return None
