"""Categories: words or codes that name kinds."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd

from molcore.errors import listed
from molcore_schemas._columns.base import (
    USUAL_MISSING,
    CellReader,
    Change,
    Convention,
    Proposal,
    Rule,
    Sample,
)
from molcore_schemas._fields import Section, Values
from molcore_schemas._reading.cells import Cells
from molcore_schemas._text import category_name, spelling_key


class Category(CellReader):
    """Its convention has the usual spelling of each category under "names", and under "kept" the
    usual markers of no value that are categories here."""

    name, dtype, coerce = "category", "category", True

    class Options(Section):
        values: Values | None = None

    @cached_property
    def blanks(self) -> set[str]:
        named = [*(self.options.values or ()), *self.learned("kept", ())]
        return super().blanks - {name.lower() for name in named if name}

    @cached_property
    def rules(self) -> list[Rule]:
        if self.options.values is None:
            return []
        allowed = [category_name(value) for value in self.options.values]
        fault = "the category is not allowed"
        remedy = f"Correct it, or change `columns.{self.column}.values` in the spec."
        return [Rule("isin", (allowed,), fault, remedy, lambda v: {*v.categories} <= {*allowed})]

    @cached_property
    def _spellings(self) -> Spellings:
        allowed = map(category_name, self.options.values or ())
        return Spellings([*allowed, *self.learned("names", ())])

    def value(self, text: str) -> str:
        return self._spellings.usual(text)

    def was_value(self, text: str) -> bool:
        return self.value(text) in self.learned("names", ())

    def array(self, values: list[Any], codes: np.ndarray) -> pd.Categorical:
        places = {name: place for place, name in enumerate(sorted(set(values) - {None}))}
        own = np.array([places.get(value, -1) for value in values], dtype=np.int32)[codes]
        return pd.Categorical.from_codes(own, dtype=_dtype(*places), validate=False)

    @classmethod
    def learn(cls, files: list[tuple[Self, Cells]]) -> Convention:
        convention, counts = {"kept": sorted(_words_among_markers(files))}, Counter[str]()
        for reader, cells in files:
            counts.update(replace(reader, convention=convention).names(cells))
        apart = files[0][0].accepts("spelling-conflict")
        return {"names": sorted(counts) if apart else usual_spellings(counts), **convention}

    def names(self, cells: Cells) -> Counter[str]:
        counts = Counter[str]()
        for text, n in cells.counts():
            if text.lower() not in self.blanks:
                counts[self.value(text)] += n
        return counts

    def conflict(self, cells: Cells, ranks: np.ndarray) -> str | None:
        codes, texts = cells.distinct
        spellings = defaultdict(list)
        for code, text in enumerate(texts):
            if text.lower() not in self.blanks:
                spellings[self.value(text)].append(code)
        if not (several := [own for own in spellings.values() if len(own) > 1]):
            return None
        codes, ranks = codes[ranks >= 0], ranks[ranks >= 0]
        n, sums = (np.bincount(codes, weights, len(texts)) for weights in (None, ranks))
        for usual, *others in (sorted(own, key=lambda code: -n[code]) for own in several):
            for other in (code for code in others if n[code] >= 10):
                gap = abs(sums[usual] / n[usual] - sums[other] / n[other]) / (ranks.std() or 1)
                a, b = category_name(texts[usual]), category_name(texts[other])
                if a != b and gap > max(0.5, 4.5 * np.sqrt(1 / n[usual] + 1 / n[other])):
                    return f"{a!r} and {b!r} look alike, but go with other grades"
        return None

    def summary(self, values: pd.Series) -> str:
        counts = values.value_counts()
        return listed([name[:24] for name in counts.index[counts > 0]], 3)

    def change(self, before: Any, after: Any) -> Change | None:
        then, now = _counts(before), _counts(after)
        if len(then) == len(now) == 1:  # such as the region that each file is about
            return None
        gone, new = _common_only_in(then, now), _common_only_in(now, then)
        if not gone or not new:
            return None
        evidence = f"its coding seems to change: it has {listed(new)}, and none of {listed(gone)}"
        return Change("category-replaced", evidence, {"map": dict.fromkeys(new[:5], "...")})

    @classmethod
    def recognise(cls, sample: Sample) -> Proposal:
        digits = sample.share(str.isdecimal) > 0.5
        return Proposal(note="GUESS: the digits look like codes" if digits else None)


class Spellings:
    """Brings a text to the one of the known names that it is another spelling of."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = set(names)

    @cached_property
    def _by_key(self) -> dict[str, str]:
        uses = Counter(map(spelling_key, self._names))
        return {spelling_key(name): name for name in self._names if uses[spelling_key(name)] == 1}

    def usual(self, text: str) -> str:
        if text in self._names or (name := category_name(text)) in self._names:
            return text if text in self._names else name
        return self._by_key.get(spelling_key(name), name)


def usual_spellings(counts: Counter[str]) -> list[str]:
    """One spelling of each category. Exports add capitals and lose zeros, so a spelling that
    shows neither wins unless it is rare. It then also stays the same as such exports arrive."""
    families = defaultdict(list)
    for name in sorted(counts):
        families[spelling_key(name)].append(name)

    def best(names: list[str]) -> str:
        common = [
            name for name in names if 10 * counts[name] >= max(map(counts.__getitem__, names))
        ]
        return max(common, key=lambda n: (n.isdecimal() * len(n), not n.isupper(), counts[n]))

    return sorted(map(best, families.values()))


def _words_among_markers(files: list[tuple[Any, Cells]]) -> set[str]:
    """None beside Light and Heavy, and NA beside EU and AS, are categories.

    They are not if the spec lists its own markers, or if numbers are left out in the same way.
    """
    if any(tuple(reader.markers) != USUAL_MISSING for reader, _ in files):
        return set()
    texts = {text for _, cells in files for text in cells.distinct[1]}
    others = [text for text in texts if text.lower() not in files[0][0].blanks]
    pairs = [text for text in others if len(text) == 2 and text.isalpha()]
    like_pairs = len(pairs) > max(1, len(others) / 2)
    words = {text.lower() for text in texts if others} & {"none", "nil", *["na"] * like_pairs}
    return words.difference(*(reader.format.blanks for reader, _ in files))


@lru_cache(maxsize=256)
def _dtype(*names: str) -> pd.CategoricalDtype:
    """Making one takes longer than reading the rest of a small request's column."""
    return pd.CategoricalDtype(pd.Index(names, dtype=str))


def _counts(values: pd.Categorical) -> dict[str, int]:
    counts = np.bincount(values.codes).tolist()
    return {name: n for name, n in zip(values.categories.tolist(), counts, strict=False) if n}


def _common_only_in(own: dict[str, int], other: dict[str, int]) -> list[str]:
    """The categories that are too common in `own` for chance to keep them out of `other`."""
    total = sum(own.values())
    least = max(0.02, 6 / min(total, sum(other.values()))) * total
    common = {name: n for name, n in own.items() if n >= least and name not in other}
    return sorted(common, key=lambda name: -common[name]) * (sum(common.values()) >= 0.1 * total)
