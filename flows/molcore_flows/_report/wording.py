"""Words and figures as the report writes them."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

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
STEADY = 0.7
"""A curve rises or falls if its ends differ by this share of its whole reach."""
DIRECTIONS = {
    "up": "The model keeps this direction: more is never milder.",
    "down": "The model keeps this direction: more is never more severe.",
}


def described(effects: pd.DataFrame, directions: Mapping[str, str]) -> list[dict[str, Any]]:
    """The strongest feature first. `rows` is None for one that gets no chart."""
    found: list[dict[str, Any]] = []
    for name, rows in effects.groupby("feature", sort=False):
        chance = rows["chance"]
        matters = chance.max() - chance.min() > max(SLIGHT * chance.mean(), 0.001)
        found.append(
            {
                "name": name,
                "words": _words(rows) if matters else None,
                "direction": DIRECTIONS.get(directions.get(str(name), "")),
                "rows": rows if matters and len(found) < MOST_CHARTS else None,
                "top": effects["chance"].max(),
            }
        )
    return found


def _words(rows: pd.DataFrame) -> str:
    filled = rows[rows["value"].notna()] if rows["shape"].iloc[0] == "curve" else rows
    low, high = (filled.loc[at] for at in (filled["chance"].idxmin(), filled["chance"].idxmax()))
    if rows["shape"].iloc[0] == "bars":
        return f"The chance is highest with {_at(high)} and lowest with {_at(low)}."
    first = filled.iloc[0]
    last = filled.iloc[-1]
    change = last["chance"] - first["chance"]
    reach = high["chance"] - low["chance"]
    if not reach:
        words = "The value does not matter."
    elif abs(change) >= STEADY * reach:
        way = "rises" if change > 0 else "falls"
        ends = [f"{percent(row['chance'])} at {row['label']}" for row in (first, last)]
        words = f"The chance {way} from {ends[0]} to {ends[1]}."
    else:
        words = f"The chance is highest at {_at(high)} and lowest at {_at(low)}."
    empty = rows["chance"][rows["value"].isna()]
    return words + "".join(f" With no value it is {percent(chance)}." for chance in empty)


def _at(row: pd.Series) -> str:
    return f"{row['label']} ({percent(row['chance'])})"
