"""Quick hashes of whole columns, for digests and for finding rows that come twice."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

_ODD = np.uint64(0x9E3779B97F4A7C15)
_LONGEST_QUICK = 64


def mixed(x: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64. Holdouts follow from it, so it must never change."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ (x >> np.uint64(shift))) * np.uint64(factor)
    return x ^ (x >> np.uint64(31))


def row_hashes(columns: Iterable[Any], n_rows: int) -> np.ndarray:
    """A hash of each row's values in NumPy or pandas arrays."""
    total, spare = np.ones(n_rows, dtype=np.uint64), np.empty(n_rows, dtype=np.uint64)
    for column in columns:
        total ^= _bits(column)
        total *= _ODD
        total ^= np.right_shift(total, np.uint64(32), out=spare)
    return mixed(total)


def _bits(values: Any) -> np.ndarray:
    if isinstance(values, pd.Categorical):
        return np.append(_bits(values.categories.array), np.uint64(0))[values.codes]
    if values.dtype == "str":
        return _of_texts(pa.array(values).fill_null(""))
    if (values := np.asarray(values)).dtype == object:
        return pd.util.hash_array(np.array(list(map(repr, values)), dtype=object))
    if values.dtype.kind == "f":  # NaN has many spellings, and no value is infinite
        return np.fmin(values, np.inf, dtype=float).view(np.uint64)
    return values.astype(np.int64, copy=False).view(np.uint64)


def _of_texts(texts: Any) -> np.ndarray:
    """Short texts are hashed eight bytes at a time, straight from Arrow's buffer."""
    texts = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
    _, offsets, data = (texts := texts.cast(pa.large_string())).buffers()
    ends = np.frombuffer(offsets, np.int64)[texts.offset :][: len(texts) + 1]
    starts, lengths = ends[:-1], np.diff(ends)
    padded = np.frombuffer(bytes(data or b"") + bytes(_LONGEST_QUICK + 8), np.uint8)
    words = np.ndarray((len(padded) - 7,), "<u8", padded, strides=(1,))
    keep = np.array([(1 << 8 * n) - 1 for n in range(9)], dtype=np.uint64)
    total = lengths.astype(np.uint64)
    for at in range(0, min(lengths.max(initial=0), _LONGEST_QUICK), 8):
        total += mixed(words[starts + at] & keep[(lengths - at).clip(0, 8)]) * _ODD_POWERS[at]
    if (long := lengths > _LONGEST_QUICK).any():
        total[long] = pd.util.hash_array(texts.filter(long).to_numpy(zero_copy_only=False))
    return total


_ODD_POWERS = np.cumprod(np.full(_LONGEST_QUICK, _ODD))
