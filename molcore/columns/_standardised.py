"""Standardises the columns of numbers, any number of them at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from molcore.columns._encoded import Encoded

if TYPE_CHECKING:
    from molcore.columns._number import Number

FAR = 1e6
"""Standardised values are clipped here, so that squares and single precision stay finite."""


class Numbers:
    """Several fitted columns of numbers. For a few rows, a step costs as much for one as for all.

    Its methods take a list with the values of each column.
    """

    def __init__(self, kinds: Sequence[Number]) -> None:
        def of_each(pairs: list[tuple[float, float]]) -> np.ndarray:
            return np.array(pairs, dtype=float).T[:, :, None]

        self._kinds = kinds
        self._low, self._high = of_each([kind.bulk or kind.range for kind in kinds])
        self._fence = of_each([kind.fence or (-np.inf, np.inf) for kind in kinds])
        self._unit, self._mean = of_each([(kind.unit, kind.mean) for kind in kinds])
        self._spread = np.array([[kind.spread or 1.0] for kind in kinds])
        widths = [1 + kind.flagged + len(kind.sentinels) for kind in kinds]
        self._width = sum(widths)
        self._places = np.cumsum(widths) - widths

    def are_ordinary(self, columns: Sequence[np.ndarray]) -> list[bool]:
        """For each column, whether all its cells have a value within the range of training."""
        values = np.array(columns)
        return list(((values >= self._low) & (values <= self._high)).all(axis=1).tolist())

    def encode(self, columns: Sequence[np.ndarray]) -> Encoded:
        """Each number, followed by its indicators of an empty cell and of its sentinels."""
        numbers = np.empty((len(columns[0]), self._width))
        numbers[:, self._places] = self._standardised(columns).T
        for kind, values, place in zip(self._kinds, columns, self._places.tolist(), strict=True):
            if not kind.spread:
                numbers[:, place] = 0
            if kind.flagged:
                numbers[:, place + 1] = np.isnan(values)
            for indicator, sentinel in enumerate(kind.sentinels, place + 1 + kind.flagged):
                numbers[:, indicator] = is_sentinel = values == sentinel
                numbers[is_sentinel, place] = np.nan
        return Encoded.of(numbers=numbers)

    @np.errstate(over="ignore")
    def _standardised(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """A row for each column."""
        values = np.array(columns, dtype=float)
        low, high = self._fence
        is_beyond = ((values < low) | (values > high)).any(axis=1).tolist()
        for row, kind in enumerate(self._kinds):
            if kind.bend or is_beyond[row]:
                values[row] = tamed(values[row], kind.bend, kind.fence)
        values /= self._unit
        values -= self._mean
        values /= self._spread
        return np.asarray(np.minimum(np.maximum(values, -FAR, out=values), FAR, out=values))


@np.errstate(over="ignore")
def tamed(
    x: np.ndarray, bend: tuple[float, float] | None, fence: tuple[float, float] | None
) -> np.ndarray:
    """The values with their skew taken out, and with those beyond the fence drawn in."""
    if bend:
        origin, step = bend
        x = np.arcsinh((x - origin) / step)
    if fence and np.count_nonzero((x < fence[0]) | (x > fence[1])):
        inside = x.clip(*fence)
        room = (fence[1] - fence[0]) / 3
        beyond = np.log1p(np.abs(x - inside) / room)
        x = inside + np.sign(x - inside) * room * (1 - 1 / (1 + beyond))
    return x
