"""Findings of any column type, as the plain numbers and categories that comparisons look at."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
import pandas as pd
from pandas.util import hash_array

from molcore._data.cases import Cases
from molcore._data.splits import group_codes
from molcore.columns import ColumnType
from molcore.columns._category import Category
from molcore.columns._number import Number
from molcore.columns._text import Text

if TYPE_CHECKING:
    from molcore._encoding.view import ViewEncoder

# The aspects, among a type's `measures`, that are known by name.
ITSELF = ""
"""The value itself."""
UNFAMILIAR = "unfamiliar"
"""How unlike training a text or a picture is."""
TREND = "trend"
"""That of a date which always moves on, so that new cases always differ in it."""
CHARACTERS = "(characters)"
"""The length of a text, which repeats where texts are cut short or replaced by a default."""

# Aspects that are true or false.
PRESENT = "(present)"
"""Whether a case has a finding of a view."""
FILLED = "(filled)"
"""Whether a cell has a value, where that value is not itself a measure."""
TIMED = "(timed)"
"""Whether a date has a time of day."""
FLAGS = (PRESENT, FILLED, TIMED)
FLAG_NAMES = ["False", "True"]


class Fitted(Protocol):
    """A fitted model, of which comparisons need only each view's encoder."""

    @property
    def encoders_(self) -> Mapping[str, ViewEncoder]: ...


class Key(NamedTuple):
    """What is measured. The grades and the predictions have no view, and a presence no column."""

    view: str
    column: str
    aspect: str = ITSELF

    @classmethod
    def presence(cls, view: str) -> Key:
        return cls(view, "", PRESENT)

    @property
    def is_flag(self) -> bool:
        return self.aspect in FLAGS

    @property
    def subject(self) -> str:
        """The same for all measures of one column, in whichever views have it."""
        return self.column or self.in_words

    @property
    def in_words(self) -> str:
        if self.aspect == PRESENT:
            return f"presence of {self.view}"
        return f"{self.column} in {self.view}" if self.view else self.column


@dataclass(frozen=True, eq=False)
class Measure:
    """One aspect of one column, in some rows.

    Attributes
    ----------
    values : floats with NaN for an empty cell, or categories.
    case : for each row, the position of its case.
    is_cell : whether the values are those of the cells, so that one could be put into a cell.
    """

    values: np.ndarray | pd.Categorical
    case: np.ndarray
    is_cell: bool = False

    @classmethod
    def of(cls, values: object, case: np.ndarray, is_cell: bool = False) -> Measure:
        """From an array of any dtype."""
        if isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
            return cls(values.astype(float, copy=False), case, is_cell)
        return cls(pd.Categorical(values), case, is_cell)

    @classmethod
    def flag(cls, truths: np.ndarray, case: np.ndarray) -> Measure:
        return cls(pd.Categorical.from_codes(truths.view(np.int8), dtype=_FLAG), case)

    @property
    def is_numeric(self) -> bool:
        return isinstance(self.values, np.ndarray)

    @cached_property
    def names(self) -> list[str]:
        """The categories, in the order of their codes."""
        assert isinstance(self.values, pd.Categorical)
        return [str(name) for name in self.values.categories.tolist()]

    @property
    def codes(self) -> np.ndarray:
        """Each row's place among the `names`, or -1 if it is empty."""
        assert isinstance(self.values, pd.Categorical)
        return np.asarray(self.values.codes)

    def take(self, rows: np.ndarray) -> Measure:
        return replace(self, values=self.values[rows], case=self.case[rows])


_FLAG = pd.CategoricalDtype(FLAG_NAMES)


@dataclass(frozen=True, eq=False)
class Measured:
    """The measures of some cases. Those of one view's columns have the same rows.

    Attributes
    ----------
    groups : for each case, its group as a number. Without groups, each case is one.
    has_groups : whether the cases came with groups.
    """

    measures: dict[Key, Measure]
    groups: np.ndarray
    has_groups: bool

    @classmethod
    def of(cls, model: Fitted, cases: Cases, *, in_depth: bool = False) -> Measured:
        """Measure the cases. Only `in_depth` are texts read, and pictures embedded."""
        measures: dict[Key, Measure] = {}
        present = dict(zip(cases.views, (cases.counts() > 0).T, strict=True))
        for view, encoder in model.encoders_.items():
            # A thing's first case under `history` cannot have an earlier finding.
            could_have = np.flatnonzero(cases.in_reach.get(view, np.ones(len(cases), bool)))
            measures[Key.presence(view)] = Measure.flag(present[view][could_have], could_have)
            features = cases.features(view)
            case = cases.case_index(view)
            for column, kind in encoder.types.items():
                values = kind.values_of(features.array(column), column)
                for aspect, measure in _plain_measures(kind, values, case):
                    measures[Key(view, str(column), aspect)] = measure
            if in_depth and len(case):
                for (column, aspect), series in encoder.measures(features).items():
                    key = Key(view, str(column), aspect)
                    if key not in measures:
                        is_numeric = series.dtype.kind in "iuf"
                        values = series.to_numpy() if is_numeric else series.array
                        measures[key] = Measure.of(values, case)
        return cls(measures, group_codes(cases.groups, len(cases)), cases.groups is not None)

    def __len__(self) -> int:
        return len(self.groups)

    @property
    def largest_group(self) -> int:
        return int(np.bincount(self.groups).max(initial=1))

    def hashes(self) -> np.ndarray:
        """A number for each case, which is the same for cases with the same values."""
        hashes = np.zeros(len(self), dtype=np.uint64)
        for salt, measure in enumerate(self.measures.values()):
            values = measure.values if isinstance(measure.values, np.ndarray) else measure.codes
            np.add.at(hashes, measure.case, hash_array(hash_array(values) + np.uint64(salt)))
        return hashes

    def among(self, chosen: np.ndarray) -> Measured:
        """With the rows of only these cases, given as a mask. The cases keep their positions."""
        measures = {key: each.take(chosen[each.case]) for key, each in self.measures.items()}
        return replace(self, measures=measures)


def _plain_measures(
    kind: ColumnType, values: object, case: np.ndarray
) -> Iterator[tuple[str, Measure]]:
    """The measures of one column that cost next to nothing, by their aspects."""
    measures = kind.measures(values) if kind.display == "value" else {}
    if ITSELF in measures:
        is_cell = isinstance(kind, Number | Category)
        yield ITSELF, Measure.of(measures[ITSELF], case, is_cell)
    else:
        yield FILLED, Measure.flag(~kind.is_empty(values), case)
    if isinstance(kind, Text):
        lengths = [len(text) or np.nan for text in np.asarray(values)]
        yield CHARACTERS, Measure(np.array(lengths, dtype=float), case)
    if TREND in measures:
        yield TREND, Measure.of(measures[TREND], case)
        yield TIMED, Measure.flag(np.asarray(measures[TREND]) % 1 != 0, case)
