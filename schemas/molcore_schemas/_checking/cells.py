"""Text to numbers, categories and grades. Nothing is coerced: what does not parse is reported."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from molcore.internal import UNKNOWN
from molcore_schemas._reading.table import byte_range, mask_of
from molcore_schemas._text import NUMBER, value_key

OFF_SCALE = -2
YES, NO = ("yes", "y", "true", "t", "x", "present", 1.0), ("no", "n", "false", "f", "absent", 0.0)
GROUPED = r"[-+]?[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{2,3}})*{mark}[0-9]{{3}}"
_LOOKS_NUMERIC = (
    r"(?i)^[<>=~\x{2264}\x{2265}$\x{20ac}\x{a3}( ]*[-+\x{2212}]?[$\x{20ac}\x{a3}]?"
    r"(?:[.,]?[0-9][0-9.,'\x{2019} \x{a0}\x{202f}]*(?:e[-+]?[0-9]+)?|inf|infinity)"
    r"(?:[%)$\x{20ac}\x{a3}-]|[ \x{a0}][\pL/\x{b0}\x{b2}\x{b3}]{1,6}|[mck]?[mgl])?$"
)
_SAMPLE = 4_000


def blanked(cells: Any, markers: Sequence[str]) -> Any:
    """Null where a cell is empty or one of the markers, in any letter case."""
    spellings = {"", *(marker.strip().lower() for marker in markers)}
    spellings |= {
        m + end
        for m in spellings
        if re.fullmatch(r"-?\d+", m)
        for end in (".0", ",0", ".00", ",00")
    }
    lower = pc.ascii_lower if all(marker.isascii() for marker in markers) else pc.utf8_lower
    lowered = cells if byte_range(cells)[1] < ord("A") else lower(cells)
    empty = pc.is_in(lowered, pa.array(sorted(spellings)))
    return pc.if_else(empty, None, cells) if pc.any(empty).as_py() else cells


def spread_sample(cells: Any) -> Any:
    """Up to a few thousand filled cells from all over the column."""
    filled = np.flatnonzero(mask_of(pc.is_valid(cells)))
    chosen = np.zeros(len(cells), dtype=bool)
    chosen[filled[:: max(1, len(filled) // _SAMPLE)]] = True
    sample = cells.filter(chosen)  # in one piece, as Arrow compiles a pattern for each
    return sample.combine_chunks() if isinstance(sample, pa.ChunkedArray) else sample


def each_column(function: Callable[[str], Any], columns: Iterable[str]) -> dict[str, Any]:
    """Arrow works outside the interpreter's lock, so columns go side by side."""
    names = list(columns)
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return dict(zip(names, pool.map(function, names), strict=True))


def kind_of(sample: Any) -> str:
    """A column is numeric if half its cells, or half its values, look like numbers.

    A stray word or a unit is then reported, and does not turn the column into categories.
    """
    if matching(sample, NUMBER).all():
        return "number"
    shares = (
        mask_of(pc.match_substring_regex(cells, _LOOKS_NUMERIC)).mean()
        for cells in (sample, pc.unique(sample))
    )
    return "number" if any(share >= 0.5 for share in shares) else "category"


def matching(cells: Any, pattern: str) -> np.ndarray:
    return mask_of(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


def decimal_marks(sample: Any, mark: str) -> tuple[int, int]:
    """How many cells can only be decimals with this mark, and how many could be thousands."""
    marked = sample.filter(pc.match_substring(sample, mark))
    escaped = re.escape(mark)
    decimals = matching(marked, rf"[-+]?[0-9]*{escaped}[0-9]+(?:[eE][-+]?[0-9]+)?")
    grouped = matching(marked, GROUPED.format(mark=escaped))
    return int((decimals & ~grouped).sum()), int(grouped.sum())


def numbers(cells: Any, decimal: str, thousands: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The values, NaN where empty or faulty, and where a cell is not a number."""
    if thousands:
        mark = r"[ \x{a0}\x{202f}]" if thousands == " " else re.escape(thousands)
        grouped = matching(cells, GROUPED.format(mark=mark) + rf"(?:{re.escape(decimal)}[0-9]*)?")
        cells = pc.if_else(grouped, pc.replace_substring_regex(cells, mark, ""), cells)
    if decimal == ",":
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "#"), ",", ".")
    try:
        values = pc.cast(cells, pa.float64())
    except pa.ArrowInvalid:
        cells = pc.replace_substring(cells, "\u2212", "-")
        valid = matching(cells, rf"{NUMBER}|(?i:[-+]?inf(?:inity)?)")
        values = pc.cast(pc.if_else(valid, cells, None), pa.float64())
    parsed = np.asarray(values, dtype=np.float64) + 0.0
    return parsed, np.isnan(parsed) & mask_of(pc.is_valid(cells))


def ids(cells: Any) -> pd.Series:
    """Accents may be stored composed in one file and apart in another."""
    if pc.all(pc.string_is_ascii(cells)).as_py() is False:
        cells = [unicodedata.normalize("NFC", text) for text in cells.to_pylist()]
    return pd.Series(pd.array(cells, dtype="str"))


def categories(cells: Any) -> pd.Categorical:
    """Spreadsheets write 3 as 3.0 and true as TRUE, so those spellings are one category."""
    codes, texts = _factorized(cells)
    merged, names = pd.factorize(
        np.array([category_name(t) for t in texts], dtype=object), sort=True
    )
    return pd.Categorical.from_codes(np.append(merged, -1)[codes], pd.Index(names, dtype=str))


def category_name(text: str) -> str:
    if re.fullmatch(r"-?[0-9]+[.,][0-9]+", text):
        return re.sub(r"\.00?$", "", text.replace(",", "."))
    if text.lower() in ("true", "false"):
        return text.lower()
    return " ".join(unicodedata.normalize("NFC", text).split())


def ranks(cells: Any, scale: Sequence[Any], blanks: Sequence[str]) -> np.ndarray:
    """Ranks on the scale; UNKNOWN for empty cells and `blanks`; OFF_SCALE for anything else."""
    meaning = {value_key(blank): UNKNOWN for blank in ["", *blanks]}
    meaning |= {value_key(grade): rank for rank, grade in enumerate(scale)}
    return by_value(cells, lambda text: meaning.get(value_key(text), OFF_SCALE))


def among(cells: Any, values: Sequence[Any]) -> np.ndarray:
    keys = {value_key(value) for value in values}
    return by_value(cells, lambda text: value_key(text) in keys).astype(bool)


def by_value(cells: Any, function: Callable[[str], int]) -> np.ndarray:
    codes, texts = _factorized(cells)
    return np.array([*map(function, texts), function("")], dtype=np.int64)[codes]


def _factorized(cells: Any) -> tuple[np.ndarray, list[str]]:
    texts = pc.unique(cells).drop_null()
    codes = pc.fill_null(pc.index_in(cells, texts), -1)
    return np.asarray(codes, dtype=np.int64), texts.to_pylist()
