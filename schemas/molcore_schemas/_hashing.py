"""Quick hashes of whole columns, for digests and for finding rows that come twice."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from molcore.internal import Array

_ODD = np.uint64(0x9E3779B97F4A7C15)
_WORD = 8
_LONGEST_QUICK = 64
"""Texts of up to this many bytes are hashed a word at a time."""
_ODD_POWERS = np.cumprod(np.full(_LONGEST_QUICK, _ODD))
_FIRST_BYTES = np.array([(1 << 8 * n) - 1 for n in range(_WORD + 1)], dtype=np.uint64)
"""Entry n is the mask that keeps the first n bytes of a word."""


def mixed(x: np.ndarray) -> np.ndarray:
    """Scramble the bits, as SplitMix64 does. Holdouts follow from it, so it must never change."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ (x >> np.uint64(shift))) * np.uint64(factor)
    return x ^ (x >> np.uint64(31))


def row_hashes(columns: Iterable[Array], n_rows: int) -> np.ndarray:
    """Hash each row's values in NumPy or pandas arrays."""
    total = np.ones(n_rows, dtype=np.uint64)
    spare = np.empty(n_rows, dtype=np.uint64)
    for column in columns:
        total ^= _bits(column)
        total *= _ODD
        total ^= np.right_shift(total, np.uint64(32), out=spare)
    return mixed(total)


def key_hashes(keys: pd.Index) -> np.ndarray:
    """Hash each case's key."""
    return row_hashes([pd.array(keys, "str")], len(keys))


def _bits(column: Array) -> np.ndarray:
    """A 64-bit number for each value, equal for equal values."""
    if isinstance(column, pd.Categorical):
        return np.append(_bits(column.categories.array), np.uint64(0))[column.codes]
    if column.dtype == "str":
        return _of_texts(pa.array(column).fill_null(""))
    values = np.asarray(column)
    if values.dtype == object:
        return pd.util.hash_array(np.array([repr(value) for value in values], dtype=object))
    if values.dtype.kind == "f":  # NaN has many spellings, and no value is infinite
        return np.fmin(values, np.inf, dtype=float).view(np.uint64)
    return values.astype(np.int64, copy=False).view(np.uint64)


def _of_texts(texts: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Hash short texts a word at a time, straight from Arrow's buffer, and long ones by pandas."""
    if isinstance(texts, pa.ChunkedArray):
        texts = texts.combine_chunks()
    texts = texts.cast(pa.large_string())
    _, offsets, data = texts.buffers()
    edges = np.frombuffer(offsets, np.int64)[texts.offset :][: len(texts) + 1]
    starts = edges[:-1]
    lengths = np.diff(edges)
    padded = np.frombuffer(bytes(data or b"") + bytes(_LONGEST_QUICK + _WORD), np.uint8)
    word_at = np.ndarray((len(padded) - _WORD + 1,), "<u8", padded, strides=(1,))
    total = lengths.astype(np.uint64)
    for at in range(0, min(lengths.max(initial=0), _LONGEST_QUICK), _WORD):
        words = word_at[starts + at] & _FIRST_BYTES[(lengths - at).clip(0, _WORD)]
        total += mixed(words) * _ODD_POWERS[at]
    is_long = lengths > _LONGEST_QUICK
    if is_long.any():
        total[is_long] = pd.util.hash_array(texts.filter(is_long).to_numpy(zero_copy_only=False))
    return total
