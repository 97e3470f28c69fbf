"""Words and figures as the report writes them."""

import unicodedata
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import pandas as pd

from molcore.inspection import axis_tops

MODEL_NAMES = {
    "model": "This model",
    "default": "The default method",
    "flat": "Flat model",
    "median": "Ignoring the findings",
}


def percent(share: float) -> str:
    """In whole points, but with a decimal where that would round a share to none or to all."""
    near_end = 0 < share < 0.0995 or 0.99 < share < 1
    if not near_end:
        return f"{share:.0%}"
    return f"{min(max(share, 0.001), 0.999):.1%}".replace(".0%", "%")


MOST_CHARTS = 24
SLIGHT = 0.05
"""A feature hardly matters if it moves the chance by less than this share of the chance."""
TURN = 0.15
"""A curve turns if it goes back by this share of its highest chance."""
LEVEL = 0.03
"""And it has not begun to rise until it has come this share of the way."""
MOST_LEGS = 4
DIRECTIONS = {"up": (1, "more is never milder"), "down": (-1, "more is never more severe")}


def described(effects: pd.DataFrame, directions: Mapping[str, str]) -> list[dict[str, Any]]:
    """The strongest feature first. `rows` is None for one that gets no chart."""
    found: list[dict[str, Any]] = []
    tops = axis_tops(effects)
    for name, rows in effects.groupby("feature", sort=False):
        chance = rows["chance"]
        slight = max(SLIGHT * chance.mean(), 0.001)
        matters = chance.max() - chance.min() > slight
        found.append(
            {
                "name": rows["title"].iloc[0],
                "words": _words(rows) if matters else _unnamed(rows["strength"].iloc[0], slight),
                "direction": _direction(rows, directions.get(str(name))),
                "rows": rows if matters and len(found) < MOST_CHARTS else None,
                "top": tops[name],
            }
        )
    return found


def _direction(rows: pd.DataFrame, way: str | None) -> str | None:
    """A model reads a sentinel, such as -999, as no number, so its curve may turn there."""
    if way is None:
        return None
    sign, rule = DIRECTIONS[way]
    filled = rows[rows["value"].notna()].sort_values("value")
    if (sign * filled["chance"].diff() < -1e-6).any():
        return f"The model reads a far value that recurs as a code. Apart from that, {rule}."
    return f"The model keeps this direction: {rule}."


def _unnamed(strength: float, slight: float) -> str | None:
    """Pictures, and values that each few cases have, can matter though no chart shows it."""
    if strength <= slight:
        return None
    points = percent(strength).removesuffix("%")
    return f"It moves the chance by about {points} percentage points, but has no value to name."


def _words(rows: pd.DataFrame) -> str:
    if rows["shape"].iloc[0] == "bars":
        return _extremes(rows, "with")
    words = _course(rows[rows["value"].notna()].reset_index(drop=True))
    empty = rows["chance"][rows["value"].isna()]
    return words + "".join(f" With no value it is {percent(chance)}." for chance in empty)


def _course(curve: pd.DataFrame) -> str:
    """Each rise and fall of a curve, from where it starts to where it ends."""
    printed = curve["chance"].map(percent)
    if printed.nunique() == 1:
        return f"The chance is {printed[0]} at every value."
    legs = list(pairwise(_turns(curve["chance"].tolist())))
    if len(legs) > MOST_LEGS:
        return f"It rises and falls several times. {_extremes(curve, 'at')}"
    clauses = []
    reached = None
    for start, end in legs:
        way = "rises" if curve["chance"][end] > curve["chance"][start] else "falls"
        start, end = _without_levels(curve["chance"].loc[start:end])
        origin = "" if start == reached else f" from {printed[start]} at {curve['label'][start]}"
        clauses.append(f"{way}{origin} to {printed[end]} at {curve['label'][end]}")
        reached = end
    return f"The chance {', then '.join(clauses)}."


def _turns(chances: list[float]) -> list[int]:
    """The places of a curve's peaks and troughs, in order, but for slight ones."""
    reach = max(chances) - min(chances)
    least = min(reach, TURN * max(chances))
    turns: list[int] = []
    lowest = highest = 0  # since the last turn
    is_rising = None
    for place, chance in enumerate(chances):
        lowest = place if chance < chances[lowest] else lowest
        highest = place if chance > chances[highest] else highest
        if is_rising is not True and chance - chances[lowest] >= least:
            turns.append(lowest)
            is_rising, highest = True, place
        elif is_rising is not False and chances[highest] - chance >= least:
            turns.append(highest)
            is_rising, lowest = False, place
    return [*turns, highest if is_rising else lowest]


def _without_levels(leg: pd.Series) -> tuple[int, int]:
    """Where a rise or fall starts and ends, without the level stretches at its foot and its top."""
    is_rising = leg.iloc[-1] > leg.iloc[0]
    upward = leg if is_rising else leg[::-1]
    top = upward.index[upward.map(percent) == percent(upward.iloc[-1])][0]
    upward = upward.loc[:top] if top != upward.index[0] else upward
    foot = upward.index[upward <= upward.iloc[0] + LEVEL * (leg.max() - leg.min())][-1]
    return (foot, upward.index[-1]) if is_rising else (upward.index[-1], foot)


def _extremes(rows: pd.DataFrame, at: str) -> str:
    high, low = (rows.loc[row] for row in (rows["chance"].idxmax(), rows["chance"].idxmin()))
    return f"The chance is highest {at} {_named(high)} and lowest {at} {_named(low)}."


def _named(row: pd.Series) -> str:
    label = row["label"]
    if any(unicodedata.bidirectional(letter) in ("R", "AL") for letter in label):
        # Arabic and Hebrew would otherwise draw the figure beside them into their own order.
        label = f"\N{FIRST STRONG ISOLATE}{label}\N{POP DIRECTIONAL ISOLATE}"
    return f"{label} ({percent(row['chance'])})"
