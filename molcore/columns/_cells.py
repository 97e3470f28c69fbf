"""One column of a table as its source gave it: an Arrow array, and the text of its cells."""

from __future__ import annotations

import base64
import datetime
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from typing import TypeAlias, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from molcore._periods import period_text
from molcore._spelling import value_key

Arrow: TypeAlias = pa.Array | pa.ChunkedArray
Column = TypeVar("Column", bound=np.ndarray | pd.api.extensions.ExtensionArray)

COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)
NO_GRADE = -1
OFF_SCALE = -2

_TEXT = pa.string()
_SAMPLE = 4_000
_EXACT_INTEGERS = 2**53
_NARROW_FLOATS = (np.float16, np.float32)
_NONE = {type(None)}
_ARROW_TYPES = {
    frozenset(): pa.string(),
    frozenset([str]): pa.string(),
    frozenset([int]): pa.int64(),
    frozenset([float]): pa.float64(),
    frozenset([int, float]): pa.float64(),
    frozenset([bytes]): pa.binary(),
    frozenset([datetime.date]): pa.date32(),
    frozenset([datetime.timedelta]): pa.duration("us"),
}

# Arrow takes the periods in a Parquet file for integers, until pandas has given it one of its own.
_PERIOD = pa.array(pd.array([], "period[D]")).type.extension_name


class Cells:
    """The cells of one column of a file, a query, a data frame or a request.

    A type takes a typed array as it is where it can. Everything else goes by `distinct`, so that
    Python sees each different cell only once.

    Attributes
    ----------
    array : an Arrow array, of the type that a typed source gave it.
    decimal : the mark with which typed numbers are written where their text is needed.
    is_text : whether the array holds strings.
    """

    def __init__(self, array: Arrow, decimal: str = ".") -> None:
        self.array = array
        self.decimal = decimal
        self.is_text = array.type == _TEXT

    @classmethod
    def joined(cls, columns: Sequence[Cells]) -> Cells:
        """Several columns, end to end."""
        if len(columns) == 1:
            return columns[0]
        decimal = columns[0].decimal
        array = chained([column.array for column in columns], decimal)
        return cls(array.combine_chunks() if len(array) < _SAMPLE else array, decimal)

    def __len__(self) -> int:
        return len(self.array)

    @cached_property
    def text(self) -> Arrow:
        """The cells as Arrow strings without surrounding space, and with "" for null."""
        return trimmed(column_text(self.array, self.decimal))

    def encoded(self) -> tuple[np.ndarray, Arrow]:
        """Each cell's place among the different values, and those as Arrow strings."""
        if pa.types.is_integer(self.array.type) and not self.array.null_count:
            codes, numbers = encoded(self.array)
            return codes, numbers.cast(_TEXT)
        return encoded(self.text)

    @cached_property
    def distinct(self) -> tuple[np.ndarray, list[str]]:
        """Each cell's place in a list of texts, and that list. A text may be in it twice."""
        if not self.is_text or self.array.null_count:
            codes, texts = self.encoded()
            return codes, texts.to_pylist()
        codes, texts = encoded(self.array)
        return codes, [text.strip() for text in texts.to_pylist()]

    def counts(self) -> Iterable[tuple[str, int]]:
        """Each of the `distinct` texts, with the number of its cells."""
        codes, texts = self.distinct
        return zip(texts, np.bincount(codes, minlength=len(texts)).tolist(), strict=True)

    def mapped(self, change: Callable[[str], str]) -> Cells:
        """The cells with `change` applied to the text of each. Those it leaves keep their space."""
        codes, distinct = encoded(column_text(self.array, self.decimal))
        texts = []
        for written in distinct.to_pylist():
            changed = change(written.strip())
            texts.append(written if changed == written.strip() else changed)
        return Cells(pa.array(texts, _TEXT).take(codes))

    def among(self, values: Iterable[object]) -> np.ndarray:
        """Where a cell is one of the values, in any letter case or spelling of a number."""
        keys = set(map(value_key, values))
        codes, texts = self.distinct
        return np.array([value_key(text) in keys for text in texts], dtype=bool)[codes]

    def ranks(self, scale: Sequence[object], blanks: Sequence[str]) -> np.ndarray:
        """Ranks on the scale; NO_GRADE for empty cells and `blanks`; OFF_SCALE for the rest."""
        meaning = {value_key(blank): NO_GRADE for blank in ["", *blanks]}
        meaning |= {value_key(grade): rank for rank, grade in enumerate(scale)}
        codes, texts = self.distinct
        ranks = [meaning.get(value_key(text), OFF_SCALE) for text in texts]
        return np.array(ranks, dtype=int)[codes]

    def spread(self, size: int = _SAMPLE) -> Cells:
        """About `size` cells from all over the column."""
        step = max(1, len(self) // size)
        pieces = [pa.array([], self.array.type)]
        start = 0
        for chunk in _chunks(self.array):  # taking from all at once would first copy them all
            rows = np.arange(-start % step, len(chunk), step)
            pieces.append(chunk.take(rows))
            start += len(chunk)
        return Cells(pa.concat_arrays(pieces), self.decimal)

    def sample(self, blanks: Collection[str] = ("",), size: int = _SAMPLE) -> Arrow:
        """About `size` texts from all over the column, without the lower-case `blanks`."""

        def filled(texts: Arrow) -> Arrow:
            is_blank = mask_of(pc.is_in(pc.utf8_lower(texts), pa.array(list(blanks))))
            return texts.filter(~is_blank)

        found = filled(self.spread(size).text)
        nearly_empty = len(found) < size / 20 and len(self) >= 2 * size
        return Cells(filled(self.text)).spread(size).array if nearly_empty else found


# From Python's values to Arrow, and from there to the text that a CSV file would hold.


def column_of(values: Sequence[object], decimal: str) -> Arrow:
    """An Arrow array of the values' own type if they all have one, and otherwise of text."""
    types = frozenset(map(type, values)) - _NONE
    try:
        if types in _ARROW_TYPES:
            return pa.array(values, _ARROW_TYPES[types], from_pandas=False)
        if types == {datetime.datetime}:
            zones = {value.tzinfo for value in values if isinstance(value, datetime.datetime)}
            if len(zones) == 1:
                # By way of pandas: once pandera or Spark is imported, Arrow drops Python's zones.
                return pa.array(pd.DatetimeIndex(values))
    except (pa.ArrowException, OverflowError, ValueError):  # too large, or half a character
        pass
    return _texts_of(values, decimal)


def _texts_of(values: Sequence[object], decimal: str) -> Arrow:
    """`cell_text` of values of several types or zones. A time keeps its offset even at midnight."""
    texts = [
        str(value) if getattr(value, "tzinfo", None) else cell_text(value, decimal)
        for value in values
    ]
    return pa.array(texts, _TEXT)


def column_of_series(column: pd.Series, decimal: str) -> Arrow:
    """As `column_of`, for a column of a data frame."""
    if column.dtype != object:
        with suppress(pa.ArrowException, TypeError):  # Arrow lacks some types, such as sparse ones
            return plain(pa.array(column, from_pandas=True))
    return column_of(column.to_numpy(object, na_value=None).tolist(), decimal)


def plain(array: Arrow) -> Arrow:
    """The array in the one type that we use for its kind of value."""
    if pa.types.is_dictionary(array.type):
        chunks = [chunk.dictionary_decode() for chunk in _chunks(array)]
        array = pa.chunked_array(chunks, array.type.value_type).combine_chunks()
    if getattr(array.type, "extension_name", None) == _PERIOD:
        codes, periods = pd.factorize(array.to_pandas())
        return pa.array([*map(period_text, periods), None], _TEXT).take(codes % (len(periods) + 1))
    if array.type in (pa.large_string(), pa.string_view(), pa.null()):
        return array.cast(_TEXT)
    if array.type == pa.float32():  # by way of text, so that 0.1 stays 0.1
        return array.cast(_TEXT).cast(pa.float64())
    if array.type == pa.float16():  # Arrow's text of these has all their binary digits
        return pa.array(widened(array.to_numpy(zero_copy_only=False)), from_pandas=True)
    if array.type in (pa.large_binary(), pa.binary_view()):
        return array.cast(pa.binary())
    return array


def widened(cells: Column) -> Column | np.ndarray:
    """Floats of 32 or 16 bits as the decimals that they stand for. Other cells stay as they are.

    A plain cast would make 0.699999988 of 0.7, which is then under 0.7.
    """
    dtype = getattr(cells.dtype, "categories", cells).dtype
    dtype = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype))
    if dtype == np.dtype(object) and not isinstance(cells.dtype, pd.CategoricalDtype):
        wide = (float(str(cell)) if isinstance(cell, _NARROW_FLOATS) else cell for cell in cells)
        return np.fromiter(wide, object, len(cells))
    if dtype not in _NARROW_FLOATS:
        return cells
    narrow = pd.Series(cells, copy=False).to_numpy(dtype, na_value=np.nan)
    distinct, codes = np.unique(narrow, return_inverse=True)
    return distinct.astype(str).astype(float)[codes]


def cell_text(value: object, decimal: str = ".") -> str:
    """The text that a CSV file would hold for the value.

    Numbers get the file's decimal mark. Bytes that are not text become a data URL.
    """
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, Decimal):
        return without_last_zeros(f"{value:f}" if value else "0").replace(".", decimal)
    if isinstance(value, pd.Period):
        return period_text(value)
    if isinstance(value, float | np.floating):
        whole = abs(float(value)) < _EXACT_INTEGERS and value == int(value)
        return str(int(value)) if whole else str(value).replace(".", decimal)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, COLLECTIONS):
        return repr([cell_text(item) for item in value if item is not None])
    if isinstance(value, bytes | bytearray | memoryview):
        with suppress(UnicodeError):
            return bytes(value).decode()
        return "data:application/octet-stream;base64," + base64.b64encode(value).decode()
    return str(value).encode(errors="replace").decode()


def without_last_zeros(number: str) -> str:
    """1.5 for 1.50. A DECIMAL's zeros come from the type of its column, and not from its value."""
    return number.rstrip("0").removesuffix(".") if "." in number else number


def column_text(array: Arrow, decimal: str) -> Arrow:
    """`cell_text` of a whole array, with "" for null."""
    if pa.types.is_floating(array.type):
        array = _text_of_floats(array, decimal)
    elif array.type != _TEXT and not pa.types.is_integer(array.type):
        with suppress(OverflowError, ValueError):  # a date that Python cannot hold
            return _text_by_way_of_python(array, decimal)
    if array.type != _TEXT:
        array = array.cast(_TEXT)
    return array.fill_null("") if array.null_count else array


def _text_of_floats(array: Arrow, decimal: str) -> Arrow:
    array = pc.if_else(pc.is_nan(array), None, array)
    exact = pc.less(pc.abs(array), float(_EXACT_INTEGERS))
    if pc.all(pc.and_(pc.equal(pc.floor(array), array), exact)).as_py():
        array = array.cast(pa.int64())
    return pc.replace_substring(array.cast(_TEXT), ".", decimal)


def _text_by_way_of_python(array: Arrow, decimal: str) -> Arrow:
    distinct = pc.unique(array) if pa.types.is_primitive(array.type) else array
    values = pd.arrays.ArrowExtensionArray(distinct).tolist()
    texts = pa.array([cell_text(value, decimal) for value in values], _TEXT)
    return texts if distinct is array else texts.take(pc.index_in(array, distinct))


# Whole arrays at once.


def chained(arrays: Sequence[Arrow], decimal: str = ".") -> pa.ChunkedArray:
    """The arrays end to end, without copying. If their types differ, they become text."""
    if len({array.type for array in arrays}) > 1:
        filled_types = {array.type for array in arrays if array.null_count < len(array)}
        if len(filled_types) == 1:
            (kind,) = filled_types
            arrays = [part if part.type == kind else pa.nulls(len(part), kind) for part in arrays]
        else:
            arrays = [
                _texts_of(array.to_pylist(), decimal)
                if getattr(array.type, "tz", None)
                else column_text(array, decimal)
                for array in arrays
            ]
    chunks = [chunk for array in arrays for chunk in _chunks(array)]
    return pa.chunked_array(chunks, arrays[0].type)


def encoded(array: Arrow) -> tuple[np.ndarray, Arrow]:
    """Each value's place among the different ones, in their order of appearance, and those."""
    if len(array) < 2:
        whole = array if isinstance(array, pa.Array) else array.combine_chunks()
        return np.zeros(len(array), dtype=np.int32), whole
    found = array.dictionary_encode()
    if isinstance(found, pa.DictionaryArray):
        return found.indices.to_numpy(), found.dictionary
    codes = np.concatenate([chunk.indices.to_numpy() for chunk in found.chunks])
    return codes, found.chunks[-1].dictionary


def byte_range(texts: Arrow) -> tuple[int, int]:
    """Bounds on the bytes in the texts. Far quicker than the passes that they can rule out."""
    buffers = [np.frombuffer(buffer, np.uint8) for buffer in _buffers(texts)]
    lowest = min((buffer.min() for buffer in buffers), default=255)
    highest = max((buffer.max() for buffer in buffers), default=0)
    return lowest, highest


def may_hold(texts: Arrow, character: str) -> bool:
    """False only if no text has this ASCII character. As quick as `byte_range`."""
    return any(ord(character) in buffer.to_pybytes() for buffer in _buffers(texts))


def trimmed(texts: Arrow) -> Arrow:
    """The texts without surrounding space."""
    lowest, highest = byte_range(texts)
    no_spaces = lowest > ord(" ") and highest < 128
    return texts if no_spaces else pc.utf8_trim_whitespace(texts)


def mask_of(flags: Arrow) -> np.ndarray:
    """Arrow's booleans as NumPy's, with False for null."""
    return np.asarray(flags.fill_null(False) if flags.null_count else flags, dtype=bool)


def matching(texts: Arrow, pattern: str) -> np.ndarray:
    """Where the whole text matches the regular expression."""
    return mask_of(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def _chunks(array: Arrow) -> list[pa.Array]:
    return array.chunks if isinstance(array, pa.ChunkedArray) else [array]


def _buffers(texts: Arrow) -> list[pa.Buffer]:
    """The bytes of the strings themselves."""
    buffers = [chunk.buffers()[2] for chunk in _chunks(texts)]
    return [buffer for buffer in buffers if buffer]
