"""Numbers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from molcore._errors import listed
from molcore._sampling import spread_over
from molcore.columns._base import ColumnError, ColumnType, Doubt, inferred, objects
from molcore.columns._encoded import Encoded, EncodedColumn

STRANGE = 2.0
"""A value this many widths beyond the training range is doubtful. It must also be a
twentieth beyond, which the years to come are not."""
FAR = 1e6
"""Standardised values are clipped here, so that squares and single precision stay finite."""
SKEWED = 0.1
"""A column is skewed if its median lies within this share of one end of its usual range."""
SENTINEL_CELLS, MOST_SENTINELS = 3, 4


@dataclass(frozen=True)
class Number(ColumnType):
    """A standardised number. Skewed and outlying values are first drawn in, keeping their order.

    Attributes
    ----------
    range : the least and the largest value of training, sentinels aside.
    flagged : whether training had empty cells, which then get an indicator.
    bend : for a skewed column, (origin, step): values become asinh((x - origin) / step).
    fence : values beyond it are drawn in, to within a third of its width.
    sentinels : values beyond the fence that recur, such as -999. Each counts as an empty cell
        with an indicator of its own.
    unit, mean, spread : the tamed value x becomes (x / unit - mean) / spread.
    """

    name = "number"
    json_schema: ClassVar = {"type": ["number", "null"]}
    example = 1.5
    takes_floats = True

    range: tuple[float, float]
    flagged: bool
    unit: float = 1.0
    mean: float = 0.0
    spread: float = 0.0
    bend: tuple[float, float] | None = None
    fence: tuple[float, float] | None = None
    sentinels: list[float] = field(default_factory=list)

    @classmethod
    def recognises(cls, column: pd.Series) -> bool:
        kinds = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")
        return column.dtype.kind in "iufbm" or inferred(column) in kinds

    @classmethod
    def fit(cls, column: pd.Series) -> Number:
        values = _numbers(column)
        known = values[~np.isnan(values)]
        flagged = len(known) < len(values)
        if not len(known) or known.min() == known.max():
            return cls(
                (float(known.min(initial=np.inf)), float(known.max(initial=-np.inf))), flagged
            )
        distinct, counts = np.unique(spread_over(known, 50_000), return_counts=True)
        is_sentinel = _sentinels(distinct, counts)
        sentinels, distinct = distinct[is_sentinel].tolist(), distinct[~is_sentinel]
        known = known[~np.isin(known, sentinels)]
        number = cls((float(known.min()), float(known.max())), flagged, sentinels=sentinels)
        number = replace(number, bend=_bend(distinct))
        number = replace(number, fence=_fence(number._tamed(distinct)))
        tamed = number._tamed(known)
        unit = float(np.abs(tamed).max())
        return replace(
            number, unit=unit, mean=float(np.mean(tamed / unit)), spread=float(np.std(tamed / unit))
        )

    def values(self, column: pd.Series) -> np.ndarray:
        return _numbers(column)

    def encode(self, values: np.ndarray) -> Encoded:
        out = np.zeros((len(values), 1 + self.flagged + len(self.sentinels)))
        if self.spread:
            with np.errstate(over="ignore"):
                standard = (self._tamed(values) / self.unit - self.mean) / self.spread
            np.minimum(np.maximum(standard, -FAR), FAR, out=out[:, 0])
        if self.flagged:
            out[:, 1] = np.isnan(values)
        for place, sentinel in enumerate(self.sentinels, 1 + self.flagged):
            out[values == sentinel, 0], out[:, place] = np.nan, values == sentinel
        return Encoded.of(numbers=out)

    def encoded_columns(self) -> list[EncodedColumn]:
        states = ["empty"] * self.flagged + [f"{sentinel:g}" for sentinel in self.sentinels]
        own = EncodedColumn("", "own", lambda values: self.encode(values).numbers[:, 0])
        return [own, *(EncodedColumn(state, "state") for state in states)]

    def is_empty(self, values: np.ndarray) -> np.ndarray:
        return np.isnan(values)

    def doubts(self, values: np.ndarray) -> Iterator[Doubt]:
        low, high = self.range
        if not np.count_nonzero((values < low) | (values > high)):
            return
        reach = max(STRANGE * (high - low), abs(high) / 20) if self.spread else 0.0
        far = ((values < low - reach) | (values > high + reach)) & ~np.isin(values, self.sentinels)
        if far.any() and not self.spread:
            yield Doubt("constant-column", "never varied in training, so it is ignored.")
        elif far.any():
            message = f"is far outside the range of training in {far.sum():,} findings."
            yield Doubt("out-of-range", message, far, f"That range is {low:g} to {high:g}.")

    def measures(self, values: np.ndarray) -> dict[str, Any]:
        return {"": values}

    @staticmethod
    def show(value: Any) -> str:
        return f"{value:.6g}" if isinstance(value, float) else str(value)

    def _tamed(self, x: np.ndarray) -> np.ndarray:
        if self.bend:
            with np.errstate(over="ignore"):
                x = np.arcsinh((x - self.bend[0]) / self.bend[1])
        if self.fence and np.count_nonzero((x < self.fence[0]) | (x > self.fence[1])):
            with np.errstate(over="ignore"):
                inside, room = x.clip(*self.fence), (self.fence[1] - self.fence[0]) / 3
                beyond = np.log1p(np.abs(x - inside) / room)
                x = inside + np.sign(x - inside) * room * (1 - 1 / (1 + beyond))
        return x


def _usual(distinct: np.ndarray) -> tuple[float, float]:
    """The range of the middle nine tenths of the distinct values: a sentinel counts only once."""
    cut = int(np.ceil(0.05 * (len(distinct) - 1)))
    return float(distinct[cut]), float(distinct[-1 - cut])


def _fence(distinct: np.ndarray) -> tuple[float, float] | None:
    low, high = _usual(distinct)
    width = high - low
    return (low - width, high + width) if 0 < width < 1e300 and len(distinct) > 4 else None


def _sentinels(distinct: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Recurring values beyond the fence. In a long tail there are many, and then none is one."""
    low, high = _fence(distinct) or (-np.inf, np.inf)
    found = np.zeros(len(distinct), dtype=bool)
    for beyond in (distinct < low, distinct > high):
        found |= beyond & (counts >= SENTINEL_CELLS) & (beyond.sum() <= MOST_SENTINELS)
    return found


def _bend(distinct: np.ndarray) -> tuple[float, float] | None:
    (low, high), n = _usual(distinct), len(distinct)
    if n < 20 or not high - low < 1e300:
        return None
    place = (distinct[n // 2] - low) / (high - low)
    if place < SKEWED:
        return low, float(distinct[n // 4] - low)
    return (high, float(high - distinct[-1 - n // 4])) if place > 1 - SKEWED else None


def _numbers(column: pd.Series) -> np.ndarray:
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    elif column.dtype.kind not in "iufb":
        cells = pd.Series(objects(column), dtype=object)
        column = pd.to_numeric(cells, errors="coerce")
        if len(stray := cells[column.isna() & cells.notna()]):
            message = f"needs numbers, not {listed(stray.astype(str).unique())}."
            raise ColumnError(message, shareable="needs numbers.")
    values = column.to_numpy(dtype=float, na_value=np.nan)
    if np.isinf(values).any():
        raise ColumnError("holds an infinity. Use a number or NaN.")
    return values
