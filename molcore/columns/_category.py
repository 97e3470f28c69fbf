"""Categories: words or codes that name kinds."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd

from molcore._spelling import Spellings, category_name, usual_spellings, words
from molcore.columns._base import ColumnError, ColumnType, Doubt, inferred
from molcore.columns._cells import Cells, widened
from molcore.columns._encoded import Encoded, EncodedColumn, indicator_rows
from molcore.columns._reading import (
    USUAL_MISSING,
    Array,
    ColumnReader,
    Convention,
    Proposal,
    Rule,
    Sample,
)
from molcore.errors import listed
from molcore.limits import MAX_CATEGORIES, check_limit

Coded = tuple[np.ndarray, list[str]]
"""Each cell's place among the names that follow; -1 where it is empty."""

_FEW_NAMES = 10
_FEWEST_TO_CONFLICT = 10
"""A spelling in fewer graded cells says nothing of its grades."""


@dataclass(frozen=True)
class CategoryOptions:
    """`values` lists the categories that are allowed."""

    values: list[str] | None = None


@dataclass(frozen=True)
class Category(ColumnType[Coded]):
    """An indicator for each of `names`, the most frequent first. An empty cell sets none.

    A name also gets an indicator for each of its `words` that other names have too, so that a rare
    or new category, such as "oval-lobulated", can borrow from its like. A new name that differs
    from a known one only in letter case, spacing or leading zeros is read as the known one.
    """

    name = "category"
    Options = CategoryOptions
    parsed_dtype = "category"
    coerce_frames = True

    names: list[str]
    words: list[str] = field(default_factory=list)

    # Recognising. Whatever no other type takes is a category.

    @classmethod
    def recognises(cls, column: pd.Series) -> bool:
        if column.dtype == object and inferred(column).startswith("mixed"):
            raise ColumnError(
                "mixes numbers and text. Mend the stray values, or give the column the dtype "
                "'category'."
            )
        return True

    @classmethod
    def guess_from(cls, sample: Sample) -> Proposal:
        if sample.share(str.isdecimal) > 0.5:
            return Proposal(note="GUESS: the digits look like codes")
        return Proposal()

    # Reading.

    @classmethod
    def read_cell(cls, text: str, reader: ColumnReader) -> str:
        return reader.spellings.usual(text)

    @classmethod
    def to_array(cls, values: Sequence[str | None], codes: np.ndarray) -> pd.Categorical:
        names = sorted({value for value in values if value is not None})
        places: dict[str | None, int] = {name: place for place, name in enumerate(names)}
        recoded = np.array([places.get(value, -1) for value in values], dtype=np.int32)[codes]
        dtype = _remembered_dtype(*names) if len(names) <= _FEW_NAMES else _dtype(*names)
        return pd.Categorical.from_codes(recoded, dtype=dtype, validate=False)

    @classmethod
    def value_rules(cls, reader: ColumnReader) -> list[Rule]:
        if reader.options.values is None:
            return []
        allowed = [category_name(value) for value in reader.options.values]
        remedy = f"Correct it, or change `columns.{reader.column}.values` in the spec."
        return [Rule("isin", (allowed,), "the category is not allowed", remedy)]

    @classmethod
    def learn_convention(cls, files: Sequence[tuple[ColumnReader, Cells]]) -> Convention:
        convention = {"kept": sorted(_markers_that_are_categories(files))}
        counts = Counter[str]()
        for reader, cells in files:
            counts.update(cls.count_names(cells, replace(reader, convention=convention)))
        first_reader, _ = files[0]
        return {"names": cls.usual_names(counts, first_reader.accepts), **convention}

    @classmethod
    def declared_names(cls, options: CategoryOptions) -> Sequence[str]:
        return options.values or ()

    @classmethod
    def count_names(cls, cells: Cells, reader: ColumnReader) -> Counter[str]:
        counts = Counter[str]()
        for text, n in cells.counts():
            if not reader.is_blank(text):
                counts[cls.read_cell(text, reader)] += n
        return counts

    @classmethod
    def usual_names(cls, counts: Counter[str], accepts: Callable[[str], bool]) -> list[str]:
        kept_apart = accepts("spelling-conflict")
        return sorted(counts) if kept_apart else usual_spellings(counts)

    @classmethod
    def was_value(cls, text: str, reader: ColumnReader) -> bool:
        return reader.spellings.usual(text) in reader.convention.get("names", ())

    @classmethod
    def changed_options(cls, trained: ColumnReader, options: CategoryOptions) -> list[str]:
        return []  # `values` only refuses cells

    # Fitting and encoding.

    @classmethod
    def fit(cls, column: pd.Series) -> Category:
        codes, names = _coded(column.array, str)
        remedy = "Is it an id? Leave it out. Is it free text? Give it the type 'text'."
        check_limit(len(names), MAX_CATEGORIES, f"categories in column {column.name!r}", remedy)
        counts = np.bincount(codes[codes >= 0], minlength=len(names))
        by_frequency = [name for _, name in sorted(zip(-counts, names, strict=True))]
        uses = Counter(word for name in names for word in cls._words_in(name))
        shared_words = sorted(word for word, n in uses.items() if 1 < n < len(names))
        return cls(by_frequency, shared_words)

    def values(self, column: pd.Series) -> Coded:
        return _coded(column.array, self._spellings.usual)

    def values_of(self, cells: Array, name: Hashable = None) -> Coded:
        if isinstance(cells, pd.Categorical):
            return _coded(cells, self._spellings.usual)
        return super().values_of(cells, name)

    def encode(self, values: Coded) -> Encoded:
        return Categories([self]).encode([values])

    def encoded_columns(self) -> list[EncodedColumn]:
        shared = [EncodedColumn(word, "word") for word in self.words]
        return [EncodedColumn(name, "category") for name in self.names] + shared

    def for_encoder(self, values: Coded) -> np.ndarray:
        codes, names = values
        return np.array([*names, ""], dtype=object)[codes]

    @staticmethod
    def _words_in(name: str) -> set[str]:
        return set(words(name.replace("_", " ")))

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings(self.names, exported=False)

    def weights(self, name: str, first: int = 0) -> dict[int, float]:
        """Those of the indicators that a name sets, if the column's begin at the place `first`."""
        weights = self._indicators.get(name) or self._word_weights(name)
        return {first + place: weight for place, weight in weights.items()} if first else weights

    @cached_property
    def _indicators(self) -> dict[str, dict[int, float]]:
        """For each known name, the weights of the indicators that it sets."""
        return {name: {i: 1.0} | self._word_weights(name) for i, name in enumerate(self.names)}

    def _word_weights(self, name: str) -> dict[int, float]:
        found = self._words_in(name)
        places = sorted(self._word_places[word] for word in found if word in self._word_places)
        return dict.fromkeys(places, (len(places) + 1) ** -0.5)

    @cached_property
    def _word_places(self) -> dict[str, int]:
        return {word: place for place, word in enumerate(self.words, len(self.names))}

    # Summing up and comparing.

    def is_empty(self, values: Coded) -> np.ndarray:
        codes, _ = values
        return codes < 0

    def doubts(self, values: Coded) -> Iterator[Doubt]:
        codes, names = values
        unseen = [code for code, name in enumerate(names) if name not in self._indicators]
        if not unseen:
            return
        consequence = "Only their words count." if self.words else "They count as empty cells."
        yield Doubt(
            "new-category",
            f"has categories unseen in training. {consequence}",
            rows=np.isin(codes, unseen),
            private=f"They are {listed(sorted(names[code] for code in unseen))}.",
        )

    def measures(self, values: Coded) -> dict[str, Array]:
        codes, names = values
        return {"": pd.Categorical.from_codes(codes, names, validate=False)}

    @classmethod
    def summarise(cls, column: pd.Series) -> str:
        counts = column.value_counts()
        return listed([name[:24] for name in counts.index[counts > 0]], 3)

    @classmethod
    def spelling_conflict(cls, cells: Cells, ranks: np.ndarray, reader: ColumnReader) -> str | None:
        codes, texts = cells.distinct
        codes_by_name = defaultdict(list)
        for code, text in enumerate(texts):
            if not reader.is_blank(text):
                codes_by_name[cls.read_cell(text, reader)].append(code)
        families = [family for family in codes_by_name.values() if len(family) > 1]
        if not families:
            return None
        graded = ranks >= 0
        n = np.bincount(codes[graded], minlength=len(texts))
        sums = np.bincount(codes[graded], weights=ranks[graded], minlength=len(texts))
        for family in families:
            usual, *others = sorted(family, key=lambda code: -n[code])
            for other in others:
                first, second = category_name(texts[usual]), category_name(texts[other])
                if n[other] < _FEWEST_TO_CONFLICT or first == second:
                    continue
                gap = abs(sums[usual] / n[usual] - sums[other] / n[other])
                standard_error = np.sqrt(1 / n[usual] + 1 / n[other])
                if gap / (ranks[graded].std() or 1) > max(0.5, 4.5 * standard_error):
                    return f"{first!r} and {second!r} look alike, but go with other grades"
        return None


class Categories:
    """Several fitted columns of categories, which get one sparse matrix between them.

    For a few rows, making a matrix takes far longer than filling it.
    """

    def __init__(self, kinds: Sequence[Category]) -> None:
        self._kinds = kinds

    def encode(self, columns: Sequence[Coded]) -> Encoded:
        rows: list[dict[int, float]] = []
        first_rows = []
        blocks: list[int] = []
        for kind, (_, names) in zip(self._kinds, columns, strict=True):
            rows.append({})  # for the code -1
            first_rows.append(len(rows))
            rows += map(partial(kind.weights, first=sum(blocks)), names)
            if kind.names:
                blocks += [len(kind.names), len(kind.words)]
        chosen = np.array([codes for codes, _ in columns]).T + first_rows
        indicators = indicator_rows(rows, sum(blocks), chosen)
        return Encoded.of(indicators=indicators, blocks=tuple(blocks))


def _coded(cells: Array, spelt: Callable[[str], str]) -> Coded:
    """The cells by their names, as `spelt` gives them. 3 and 3.0 are one, whatever the dtype."""
    codes, distinct = _factorized(cells)
    texts = []
    for value in distinct:
        whole = isinstance(value, float) and value.is_integer()
        texts.append(spelt(str(int(value) if whole else value)))
    names = list(dict.fromkeys(text for text in texts if text))
    places = {name: place for place, name in enumerate(names)}
    recoding = np.array([*(places.get(text, -1) for text in texts), -1])
    return recoding[codes], names


def _factorized(cells: Array) -> tuple[np.ndarray, list[Any]]:
    """Each cell's place among the different values, or -1, and those as they first appear."""
    if isinstance(cells, pd.Categorical) and isinstance(cells.categories.dtype, pd.StringDtype):
        used = [code for code in pd.unique(cells.codes).tolist() if code >= 0]
        places = np.full(len(cells.categories) + 1, -1)
        places[used] = range(len(used))
        return places[cells.codes], np.asarray(cells.categories.array)[used].tolist()
    codes, distinct = pd.factorize(cells)
    return codes, widened(distinct).tolist()


def _dtype(*names: str) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(pd.Index(names, dtype=str))


_remembered_dtype = lru_cache(maxsize=4_096)(_dtype)
"""Making the dtype of a small request's categories takes longer than reading them."""


def _markers_that_are_categories(files: Sequence[tuple[ColumnReader, Cells]]) -> set[str]:
    """The usual markers of no value that are categories here, in lower case.

    Such are None beside Light and Heavy, and NA beside EU and AS. They are not if the spec lists
    its own markers, or if numbers are left out in the same way.
    """
    readers = [reader for reader, _ in files]
    if any(tuple(reader.markers) != USUAL_MISSING for reader in readers):
        return set()
    texts = {text for _, cells in files for text in cells.distinct[1]}
    categories = [text for text in texts if not readers[0].is_blank(text)]
    if not categories:
        return set()
    candidates = {"none", "nil"}
    two_letters = [text for text in categories if len(text) == 2 and text.isalpha()]
    if len(two_letters) > max(1, len(categories) / 2):
        candidates.add("na")
    found = candidates & {text.lower() for text in texts}
    return found.difference(*(reader.format.blanks for reader in readers))
