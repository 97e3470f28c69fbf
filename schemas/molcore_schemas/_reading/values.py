"""Python's values as a column, and as the text that a CSV file would hold for them."""

from __future__ import annotations

import base64
import datetime
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_NONE = {type(None)}
_LISTS = (list, tuple, set, frozenset, np.ndarray)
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


def column_of(values: Sequence[Any], decimal: str) -> Any:
    """An Arrow array of the values' own type if they all have one, and otherwise of text."""
    types = frozenset(map(type, values)) - _NONE
    try:
        if types in _ARROW_TYPES:
            return pa.array(values, _ARROW_TYPES[types], from_pandas=False)
        if types == {datetime.datetime} and len({v.tzinfo for v in values if v}) == 1:
            # By way of pandas: once pandera or Spark is imported, Arrow drops Python's zones.
            return pa.array(pd.DatetimeIndex(values))
    except (pa.ArrowException, OverflowError, ValueError):  # too large, or half a character
        pass
    return pa.array([cell_text(value, decimal) for value in values], pa.string())


def column_of_series(column: pd.Series, decimal: str) -> Any:
    if column.dtype != object:
        with suppress(pa.ArrowException, TypeError):  # Arrow lacks some types, such as sparse ones
            return plain(pa.array(column, from_pandas=True))
    return column_of(column.to_numpy(object, na_value=None).tolist(), decimal)


def plain(array: Any) -> Any:
    """The array in the one type that we use for its kind of value."""
    if pa.types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)
    if array.type in (pa.large_string(), pa.string_view(), pa.null()):
        return array.cast(pa.string())
    if array.type in (pa.float16(), pa.float32()):  # by way of text, so that 0.1 stays 0.1
        return array.cast(pa.string()).cast(pa.float64())
    return array.cast(pa.binary()) if array.type in (pa.large_binary(), pa.binary_view()) else array


def cell_text(value: Any, decimal: str = ".") -> str:
    """Numbers get the file's decimal mark. Bytes that are not text become a data URL."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, float | np.floating | Decimal):
        whole = abs(float(value)) < 2**53 and value == int(value)
        return str(int(value)) if whole else str(value).replace(".", decimal)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, _LISTS):
        return repr([cell_text(item) for item in value if item is not None])
    if isinstance(value, bytes | bytearray | memoryview):
        with suppress(UnicodeError):
            return bytes(value).decode()
        return "data:application/octet-stream;base64," + base64.b64encode(value).decode()
    return str(value).encode(errors="replace").decode()


def column_text(array: Any, decimal: str) -> Any:
    """`cell_text` of a whole array, with "" for null."""
    if pa.types.is_floating(array.type):
        array = pc.if_else(pc.is_nan(array), None, array)
        whole = pc.and_(pc.equal(pc.floor(array), array), pc.less(pc.abs(array), 2.0**53))
        array = array.cast(pa.int64()) if pc.all(whole).as_py() else array
        array = pc.replace_substring(array.cast(pa.string()), ".", decimal)
    elif array.type != pa.string() and not pa.types.is_integer(array.type):
        with suppress(OverflowError, ValueError):  # a date that Python cannot hold
            distinct = pc.unique(array) if pa.types.is_primitive(array.type) else array
            values = pd.arrays.ArrowExtensionArray(distinct).tolist()
            texts = pa.array([cell_text(value, decimal) for value in values], pa.string())
            return texts if distinct is array else texts.take(pc.index_in(array, distinct))
    array = array if array.type == pa.string() else array.cast(pa.string())
    return array.fill_null("") if array.null_count else array
