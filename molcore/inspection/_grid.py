"""The values at which a feature's effect is measured: the usual ones, and those that stand out.

A value stands out if the model gives the findings that have it another chance of a severe grade
than the rest. That only says where to look, and the effect is then measured as any other. Values
are indexed by the position of their case, and `chances` has one for each value.
"""

from bisect import bisect, insort
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from molcore._privacy import FEWEST_CASES, common_range, is_common

QUANTILES = np.array([0.08, 0.25, 0.42, 0.58, 0.75, 0.92])
"""They divide the usual values into stretches, of which each gets a point of the curve."""
FEW_VALUES = 16
"""Up to so many different numbers each get a point."""
MOST_BANDS = 3
SURE = 4.5
"""A band stands out if its chance is this many standard errors from that of its surroundings."""
MARKED = 0.2
"""And if the gap is this share of all that the usual values show, or of the mean chance."""


def standing_out(values: pd.Series, chances: np.ndarray, among: pd.Index, most: int) -> pd.Index:
    """Those `among` some categories, words or tags whose chances lie furthest from the rest's.

    A few cases count for less, as they may lie far by chance.
    """
    if among.empty:
        return among
    gaps = pd.Series(chances - chances.mean()).groupby(values.to_numpy(object), sort=False)
    distance = (gaps.sum() / (gaps.size() + FEWEST_CASES)).abs()
    return distance.loc[among].nlargest(most).index


def curve_points(values: pd.Series, chances: np.ndarray, groups: np.ndarray) -> dict[Any, int]:
    """For numbers, dates or times: by rising points of a curve, the cases that each stands for.

    A point is a value that may be shown, or else a round one among enough cases. The two ends get
    a point, and so do the edges of each band that stands out.
    """
    order = np.argsort(values.to_numpy(), kind="stable")
    rising = values.iloc[order]
    shown = common_range(rising, groups)
    if shown is None:
        return {}
    stretches = _Stretches(rising, groups)
    quantiles = stretches.starts_near(QUANTILES * len(rising))
    for edges in _bands(chances[order], stretches.starts, quantiles):
        stretches.cut(edges)
    for stretch in list(stretches):
        stretches.cut_off_ends(stretch)
    stretches.cut(stretches.starts if len(stretches.starts) <= FEW_VALUES + 1 else quantiles)

    parts = [rising.iloc[stretch] for stretch in stretches]
    counts: Counter[Any] = Counter()
    for point, part in zip(_points(parts, shown, groups), parts, strict=True):
        counts[point] += part.index.nunique()  # close dates may round to the same day
    return dict(counts)


class _Stretches:
    """Rising values, cut into stretches of which each holds enough cases to be shown.

    `starts` has the position of each different value, and at last the number of all values.
    """

    def __init__(self, rising: pd.Series, groups: np.ndarray) -> None:
        self._rising = rising
        self._groups = groups
        self._cuts = [0, len(rising)]
        self.starts = np.append(np.flatnonzero(~rising.duplicated()), len(rising))

    def __iter__(self) -> Iterator[slice]:
        return (slice(*ends) for ends in pairwise(self._cuts))

    def starts_near(self, positions: np.ndarray) -> np.ndarray:
        after = np.searchsorted(self.starts, positions)
        is_nearer = self.starts[after] - positions < positions - self.starts[after - 1]
        return np.unique(self.starts[np.where(is_nearer, after, after - 1)])

    def cut(self, positions: Sequence[int] | np.ndarray) -> None:
        """Cut at each of these that leaves enough cases on both of its sides."""
        cases = self._rising.index
        for at in positions:
            if at not in self._cuts:
                after = bisect(self._cuts, at)
                sides = cases[self._cuts[after - 1] : at], cases[at : self._cuts[after]]
                if all(is_common(side, self._groups) for side in sides):
                    insort(self._cuts, at)

    def cut_off_ends(self, stretch: slice) -> None:
        """Give the shortest stretch that may be shown to each end of this one."""
        if ends := common_range(self._rising.iloc[stretch], self._groups):
            low, high = ends
            self.cut([self._rising.searchsorted(low, "right"), self._rising.searchsorted(high)])


def _bands(chances: np.ndarray, starts: np.ndarray, quantiles: np.ndarray) -> Iterator[list[int]]:
    """Where each band of rising values that stands out starts and ends, the surest first.

    Bands of every width are set against the stretches between the cuts so far.
    """
    # On this scale a rise from 1% to 10% is as far as one from 40% to 60%.
    chances = np.arcsin(np.sqrt(chances.clip(0, 1)))
    firsts, lasts = _windows(len(starts) - 1)
    begin, end = starts[firsts], starts[lasts]
    is_large = end - begin >= FEWEST_CASES
    begin, end = begin[is_large], end[is_large]
    cuts = np.union1d(quantiles, [0, len(chances)])
    least = MARKED * max(np.ptp(_levels(chances, cuts)), MARKED * chances.mean())
    for _ in range(MOST_BANDS):
        gaps = chances - _levels(chances, cuts)
        sums = np.append(0, gaps.cumsum())
        gap = np.abs(sums[end] - sums[begin]) / (end - begin)
        evidence = np.where(gap > least, gap * np.sqrt(end - begin), 0)
        if evidence.max(initial=0) <= SURE * gaps.std():
            return
        best = evidence.argmax()
        edges = _fitted_edges(gaps, starts, begin[best], end[best])
        cuts = np.union1d(cuts, edges)
        yield edges


def _windows(n_values: int) -> tuple[np.ndarray, np.ndarray]:
    """The first and the end of runs of values, of widths that double, which overlap a lot."""
    firsts, ends = [], []
    for width in (2**power for power in range(n_values.bit_length())):
        last = n_values - width
        firsts.append(np.append(np.arange(0, last, max(1, width // 4)), last))
        ends.append(firsts[-1] + width)
    return np.concatenate(firsts), np.concatenate(ends)


def _fitted_edges(gaps: np.ndarray, starts: np.ndarray, begin: int, end: int) -> list[int]:
    """Move the edges of a window to those of the band that it has found."""
    beyond_half = gaps / gaps[begin:end].mean() - 0.5
    sums = np.append(0, beyond_half.cumsum())[starts]
    middle = (begin + end) / 2
    first = np.where(starts <= middle, sums, np.inf).argmin()
    last = np.where(starts > middle, sums, -np.inf).argmax()
    return [int(starts[first]), int(starts[last])]


def _levels(chances: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """For each value, the mean chance between the cuts around it."""
    sizes = np.diff(cuts)
    return np.repeat(np.add.reduceat(chances, cuts[:-1]) / sizes, sizes)


def _points(parts: list[pd.Series], shown: tuple[Any, Any], groups: np.ndarray) -> Iterator[Any]:
    """A point for each stretch: its middle value if that may be shown, and else a round one."""
    lowest, highest = shown
    # As Python's own numbers, whose differences cannot overflow.
    firsts, medians, lasts = zip(
        *(part.iloc[[0, len(part) // 2, -1]].tolist() for part in parts), strict=True
    )
    middles = [min(max(median, lowest), highest) for median in medians]
    for place, (part, middle) in enumerate(zip(parts, middles, strict=True)):
        if is_common(part.index[part == middle], groups):
            # By its text, 0.7 in single precision does not become 0.699999988079.
            yield float(str(np.float32(middle))) if part.dtype == "float32" else middle
            continue
        neighbours = pairwise(middles[max(place - 1, 0) : place + 2])
        room = min([(lasts[place] - firsts[place]) / 2, *((b - a) / 3 for a, b in neighbours)])
        yield _roundest(max(middle - room, lowest), min(middle + room, highest))


def _roundest(low: Any, high: Any) -> Any:
    """The roundest value from `low` to `high`, but no finer than a day, or than a minute."""
    middle = low + (high - low) / 2
    if isinstance(middle, pd.Timestamp):
        # A rounder date would be no usual day: a model may know the month, and New Year's Day.
        return middle.round("D")
    if isinstance(middle, pd.Timedelta):
        nearby = [middle.round(step) for step in ("h", "15min", "min")]
    else:
        nearby = [0.0, *(float(f"{middle:.{digits}g}") for digits in range(1, 18))]
    return next((value for value in nearby if low <= value <= high), nearby[-1])
