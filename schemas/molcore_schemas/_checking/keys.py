"""Finds rows of a lookup by their keys, which match in any spelling that ids do."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from molcore.columns import Cells
from molcore.internal import encoded
from molcore_schemas._checking.ids import composed, letter_case_counts, without_zeros
from molcore_schemas._checking.parsed import AMBIGUOUS, NO_ROW
from molcore_schemas._dataset import JOINT


class KeyIndex:
    """The keys of a table, given the cells of its key columns. A key with an empty cell is none.

    Attributes
    ----------
    first_rows : for each row, the first one with its key.
    """

    def __init__(self, columns: Sequence[Cells], exact: bool) -> None:
        codes, self._keys = _distinct_keys(columns)
        _, rows = np.unique(codes, return_index=True)
        self._rows = np.where(_have_gaps(self._keys), NO_ROW, rows)
        self._exact = exact
        self.first_rows = np.where(self._rows[codes] == NO_ROW, np.arange(len(codes)), rows[codes])

    def find(self, columns: Sequence[Cells]) -> np.ndarray:
        """The row of each key, or NO_ROW. It is AMBIGUOUS if several are its other spellings."""
        codes, keys = _distinct_keys(columns)
        found = self._index.get_indexer(keys.to_numpy(zero_copy_only=False))
        unmatched = np.flatnonzero(found < 0)
        if len(unmatched) and not self._exact:
            found[unmatched] = self._spelt_otherwise(keys.take(unmatched))
        return np.asarray(np.append(self._rows, [AMBIGUOUS, NO_ROW])[found][codes])

    def _spelt_otherwise(self, keys: pa.Array) -> np.ndarray:
        found = self._by_loose_key.reindex(_loose(keys), fill_value=NO_ROW).to_numpy(copy=True)
        for at in np.flatnonzero(found >= 0):
            if letter_case_counts([keys[at].as_py(), self._index[found[at]]]):
                found[at] = NO_ROW
        return found

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self._keys.to_numpy(zero_copy_only=False), dtype=object)

    @cached_property
    def _by_loose_key(self) -> pd.Series:
        places = pd.Series(np.arange(len(self._keys)), _loose(self._keys))
        places = places.mask(places.index.duplicated(keep=False), AMBIGUOUS)
        return places[~places.index.duplicated()]


def _distinct_keys(columns: Sequence[Cells]) -> tuple[np.ndarray, pa.Array]:
    """Each row's place among the different keys, and those as one text each."""
    if len(columns) == 1:
        return columns[0].encoded()
    return encoded(pc.binary_join_element_wise(*(cells.text for cells in columns), JOINT))


def _have_gaps(keys: pa.Array) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(keys, f"(^|{JOINT})($|{JOINT})"), dtype=bool)


def _loose(keys: pa.Array) -> pd.Index:
    """The keys without differences of letter case, of accents' form, or of zeros."""
    parts = pc.split_pattern(composed(keys), JOINT)
    texts = pc.utf8_lower(without_zeros(parts.flatten()))
    joined = pc.binary_join(pa.ListArray.from_arrays(parts.offsets, texts), JOINT)
    return pd.Index(joined.to_numpy(zero_copy_only=False), dtype=object)
