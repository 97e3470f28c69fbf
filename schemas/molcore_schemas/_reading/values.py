"""Typed values, written out as text, so that one parser and one set of checks serve every source.

Numbers get the decimal mark that the parser will expect.
"""

from __future__ import annotations

import base64
import datetime
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

BYTES = "data:application/octet-stream;base64,"


def cell_text(value: Any, decimal: str = ".") -> str:
    """One value as a CSV file would hold it. Bytes that are not text become a data URL."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, float | np.floating | Decimal):
        whole = abs(float(value)) < 2**53 and value == int(value)
        return str(int(value)) if whole else str(value).replace(".", decimal)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, np.ndarray | tuple | set | frozenset):
        value = value.tolist() if isinstance(value, np.ndarray) else list(value)
    if isinstance(value, bytes | bytearray | memoryview):
        with suppress(UnicodeError):
            return bytes(value).decode()
        return BYTES + base64.b64encode(value).decode()
    return str(value).encode(errors="replace").decode()


def column_text(column: pd.Series, decimal: str) -> Any:
    """`cell_text` of a whole column, as an Arrow array."""
    is_text = column.dtype != object and pd.api.types.is_string_dtype(column)
    if is_text or column.dtype.kind in "iuf":
        with suppress(pa.ArrowException):  # Arrow lacks some types, such as sparse ones
            return pc.fill_null(_quickly_as_text(pa.array(column, from_pandas=True), decimal), "")
    try:
        return pa.array([cell_text(value, decimal) for value in column.tolist()], pa.string())
    except (OverflowError, ValueError):  # a date that Python cannot hold
        return pc.fill_null(pc.cast(pa.array(column), pa.string()), "")


def _quickly_as_text(values: Any, decimal: str) -> Any:
    if not pa.types.is_floating(values.type):
        return pc.cast(values, pa.string())
    values = pc.if_else(pc.is_nan(values), None, values)
    whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**53))
    if pc.all(whole).as_py():
        values = pc.cast(values, pa.int64())
    return pc.replace_substring(pc.cast(values, pa.string()), ".", decimal)
