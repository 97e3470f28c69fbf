"""One column of a table, as its source gave it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from molcore.internal import UNKNOWN
from molcore_schemas._reading.values import column_text
from molcore_schemas._text import value_key

OFF_SCALE = -2
_TEXT = pa.string()
_SAMPLE = 4_000


class Cells:
    """`array` is an Arrow array. It keeps the type that a typed source gave it.

    Readers take a typed array as it is where they can. Everything else goes by `distinct`, so
    that Python sees each different cell only once.
    """

    def __init__(self, array: Any, decimal: str = ".") -> None:
        self.array, self._decimal, self.is_text = array, decimal, array.type == _TEXT

    @classmethod
    def joined(cls, columns: Sequence[Cells]) -> Cells:
        """Several columns, end to end."""
        if len(columns) == 1:
            return columns[0]
        array = chained([own.array for own in columns], decimal := columns[0]._decimal)
        return cls(array.combine_chunks() if len(array) < _SAMPLE else array, decimal)

    def __len__(self) -> int:
        return len(self.array)

    @cached_property
    def text(self) -> Any:
        """The cells as Arrow strings without surrounding space, and with "" for null."""
        return trimmed(column_text(self.array, self._decimal))

    def encoded(self) -> tuple[np.ndarray, Any]:
        """Each cell's place among the different values, and those as Arrow strings."""
        whole_numbers = pa.types.is_integer(self.array.type) and not self.array.null_count
        codes, values = encoded(self.array if whole_numbers else self.text)
        return codes, values.cast(pa.string()) if whole_numbers else values

    @cached_property
    def distinct(self) -> tuple[np.ndarray, list[str]]:
        """Each cell's place in a list of texts, and that list. A text may be in it twice."""
        if not self.is_text or self.array.null_count:
            codes, texts = self.encoded()
            return codes, texts.to_pylist()
        codes, texts = encoded(self.array)
        return codes, [text.strip() for text in texts.to_pylist()]

    def counts(self) -> Iterable[tuple[str, int]]:
        codes, texts = self.distinct
        return zip(texts, np.bincount(codes, minlength=len(texts)).tolist(), strict=True)

    def mapped(self, change: Callable[[str], str]) -> Cells:
        codes, texts = self.distinct
        return Cells(pa.array(list(map(change, texts)), pa.string()).take(codes))

    def among(self, values: Iterable[Any]) -> np.ndarray:
        """Where a cell is one of the values, in any letter case or spelling of a number."""
        (codes, texts), keys = self.distinct, set(map(value_key, values))
        return np.array([value_key(text) in keys for text in texts], dtype=bool)[codes]

    def ranks(self, scale: Sequence[Any], blanks: Sequence[str]) -> np.ndarray:
        """Ranks on the scale; UNKNOWN for empty cells and `blanks`; OFF_SCALE for the rest."""
        meaning = {value_key(blank): UNKNOWN for blank in ["", *blanks]}
        meaning |= {value_key(grade): rank for rank, grade in enumerate(scale)}
        codes, texts = self.distinct
        return np.array([meaning.get(value_key(t), OFF_SCALE) for t in texts], dtype=int)[codes]

    def spread(self, size: int = _SAMPLE) -> Cells:
        """About `size` cells from all over the column."""
        rows = np.arange(0, len(self), max(1, len(self) // size))
        pieces, start = [pa.array([], self.array.type)], 0
        for chunk in _chunks(self.array):  # taking from all at once would first copy them all
            pieces.append(chunk.take(rows[(rows >= start) & (rows < start + len(chunk))] - start))
            start += len(chunk)
        return Cells(pa.concat_arrays(pieces), self._decimal)

    def sample(self, blanks: Collection[str] = ("",), size: int = _SAMPLE) -> Any:
        """About `size` texts from all over the column, without the lower-case `blanks`."""

        def filled(texts: Any) -> Any:
            return texts.filter(~mask_of(pc.is_in(pc.utf8_lower(texts), pa.array(list(blanks)))))

        found = filled(self.spread(size).text)
        if len(found) < size / 20 and len(self) >= 2 * size:  # the column is nearly empty
            return Cells(filled(self.text)).spread(size).array
        return found


def _chunks(array: Any) -> list[Any]:
    return array.chunks if isinstance(array, pa.ChunkedArray) else [array]


def chained(arrays: Sequence[Any], decimal: str = ".") -> Any:
    """The arrays end to end, without copying. If their types differ, they become text."""
    if len({array.type for array in arrays}) > 1:
        if len(types := {a.type for a in arrays if a.null_count < len(a)}) == 1:
            arrays = [a if a.type in types else pa.nulls(len(a), *types) for a in arrays]
        else:
            arrays = [column_text(array, decimal) for array in arrays]
    return pa.chunked_array([c for array in arrays for c in _chunks(array)], arrays[0].type)


def encoded(array: Any) -> tuple[np.ndarray, Any]:
    """Each value's place among the different ones, in their order of appearance, and those."""
    if not len(array):
        return np.empty(0, dtype=np.int32), pa.array([], array.type)
    if isinstance(found := array.dictionary_encode(), pa.DictionaryArray):
        return found.indices.to_numpy(), found.dictionary
    chunks = found.chunks
    return np.concatenate([chunk.indices.to_numpy() for chunk in chunks]), chunks[-1].dictionary


def _buffers(texts: Any) -> list[Any]:
    return list(filter(None, [chunk.buffers()[2] for chunk in _chunks(texts)]))


def byte_range(texts: Any) -> tuple[int, int]:
    """Bounds on the bytes in the texts. Far quicker than the passes that they can rule out."""
    data = [np.frombuffer(buffer, np.uint8) for buffer in _buffers(texts)]
    return min((d.min() for d in data), default=255), max((d.max() for d in data), default=0)


def may_hold(texts: Any, character: str) -> bool:
    """False only if no text has this ASCII character. As quick as `byte_range`."""
    return any(ord(character) in buffer.to_pybytes() for buffer in _buffers(texts))


def trimmed(texts: Any) -> Any:
    low, high = byte_range(texts)
    return texts if low > ord(" ") and high < 128 else pc.utf8_trim_whitespace(texts)


def mask_of(flags: Any) -> np.ndarray:
    """Arrow's booleans as NumPy's, with False for null."""
    return np.asarray(flags.fill_null(False) if flags.null_count else flags, dtype=bool)


def matching(texts: Any, pattern: str) -> np.ndarray:
    """Where the whole text matches the regular expression."""
    return mask_of(pc.match_substring_regex(texts, f"^(?:{pattern})$"))
