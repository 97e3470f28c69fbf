"""Operations on a column of cells, which is an Arrow array of strings."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_SAMPLE = 4_000


def _bytes(cells: Any) -> list[np.ndarray]:
    buffers = (chunk.buffers()[2] for chunk in getattr(cells, "chunks", [cells]))
    return [np.frombuffer(buffer, np.uint8) for buffer in buffers if buffer]


def byte_range(cells: Any) -> tuple[int, int]:
    """Bounds on the bytes in the cells. Far quicker than the passes that they can rule out."""
    data = _bytes(cells)
    return min((d.min() for d in data), default=255), max((d.max() for d in data), default=0)


def may_hold(cells: Any, character: str) -> bool:
    """False only if no cell has this ASCII character. As quick as `byte_range`."""
    return any((data == ord(character)).any() for data in _bytes(cells))


def trimmed(cells: Any) -> Any:
    low, high = byte_range(cells)
    return cells if low > ord(" ") and high < 128 else pc.utf8_trim_whitespace(cells)


def mask_of(flags: Any) -> np.ndarray:
    """Arrow's booleans as NumPy's, with False for null."""
    return np.asarray(pc.fill_null(flags, False), dtype=bool)


def matching(cells: Any, pattern: str) -> np.ndarray:
    """Where the whole cell matches the regular expression."""
    return mask_of(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


def chained(columns: Iterable[Any]) -> Any:
    """Several columns, end to end, without copying."""
    return pa.chunked_array(
        [c for own in columns for c in getattr(own, "chunks", [own])], pa.string()
    )


def factorized(cells: Any) -> tuple[np.ndarray, list[str]]:
    """Each cell's place among the distinct texts (-1 for null), and those texts."""
    texts = pc.unique(cells).drop_null()
    codes = pc.fill_null(pc.index_in(cells, texts), -1)
    return np.asarray(codes, dtype=np.int64), texts.to_pylist()


def rewritten(cells: Any, change: Callable[[str], str]) -> Any:
    """The cells after `change`, which is called once for each distinct text."""
    texts = pc.unique(cells).drop_null()
    changed = pa.array([change(text) for text in texts.to_pylist()], pa.string())
    return changed.take(pc.index_in(cells, texts))


def spread_sample(cells: Any, size: int = _SAMPLE) -> Any:
    """About `size` filled cells from all over the column, or all if there are fewer."""
    n_filled, pieces, start = len(cells) - cells.null_count, [pa.array([], cells.type)], 0
    step = max(1, n_filled // size)
    for chunk in getattr(cells, "chunks", [cells]):
        filled = np.arange(-start % step, len(chunk) - chunk.null_count, step)
        rows = np.flatnonzero(mask_of(chunk.is_valid()))[filled] if chunk.null_count else filled
        pieces.append(chunk.take(rows))
        start += len(chunk) - chunk.null_count
    return pa.concat_arrays(pieces)  # in one piece, as Arrow compiles a pattern for each


def each_column(
    function: Callable[[str], Any], columns: Iterable[str], n_rows: int
) -> dict[str, Any]:
    """`function` of each name. Arrow frees the interpreter's lock, so long columns use threads."""
    names = list(columns)
    if n_rows < _SAMPLE:
        return {name: function(name) for name in names}
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return dict(zip(names, pool.map(function, names), strict=True))
