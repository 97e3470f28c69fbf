"""Draws the table that `feature_effects` gives."""

from __future__ import annotations

import math
import textwrap
from typing import TYPE_CHECKING

import pandas as pd

from molcore.errors import MolError, did_you_mean

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

CHANCE = "chance of a severe grade"
MOST_PANELS = 12
COLOUR = "#2f6fb0"
LABEL_WIDTH = 22


def plot_effects(
    effects: pd.DataFrame, feature: str | None = None, ax: Axes | None = None
) -> Figure:
    """Draw one feature's curve or bars, or those of the twelve strongest.

    Parameters
    ----------
    effects : the result of `feature_effects`
    feature : str, optional
    ax : matplotlib axes, optional
        Where to draw one feature. Default: a new figure.

    Returns
    -------
    The matplotlib figure.
    """
    known = effects["feature"].unique().tolist()
    if feature is not None and feature not in known:
        raise MolError(f"There are no effects of {feature!r}.{did_you_mean(feature, known)}")
    shown = known[:MOST_PANELS] if feature is None else [feature]
    panels = _new_panels(len(shown)) if ax is None else [ax]
    for name, axes in zip(shown, panels, strict=False):
        draw_effect(axes, effects[effects["feature"] == name], effects["chance"].max())
        axes.set_title(name, parse_math=False)
    return panels[0].figure


def _new_panels(count: int) -> list[Axes]:
    from matplotlib import pyplot

    across = min(count, 3)
    down = math.ceil(count / across)
    figure = pyplot.figure(figsize=(4.5 * across, 3.5 * down), layout="constrained")
    return [figure.add_subplot(down, across, place + 1) for place in range(count)]


def draw_effect(axes: Axes, rows: pd.DataFrame, top: float) -> None:
    """Draw one feature's rows. All share the `top` of the axis of chances, so that they compare."""
    from matplotlib.ticker import PercentFormatter

    axes.spines[["top", "right"]].set_visible(False)
    limits = (0, max(top * 1.15, 0.01))
    percent = PercentFormatter(1, decimals=0 if top > 0.05 else 1)
    if rows["shape"].iloc[0] == "bars":
        _draw_bars(axes, rows.sort_values("chance"))
        axes.set(xlim=limits, xlabel=CHANCE)
        axes.xaxis.set_major_formatter(percent)
    else:
        _draw_curve(axes, rows)
        axes.set(ylim=limits, ylabel=CHANCE)
        axes.yaxis.set_major_formatter(percent)


def _draw_bars(axes: Axes, rows: pd.DataFrame) -> None:
    bars = axes.barh(range(len(rows)), rows["chance"], color=COLOUR)
    axes.bar_label(bars, [f"{chance:.0%}" for chance in rows["chance"]], padding=2)
    axes.set_yticks(range(len(rows)), map(wrapped, rows["label"]), parse_math=False)
    axes.set_ylim(-0.6, len(rows) - 0.4)
    axes.locator_params("x", nbins=3)


def _draw_curve(axes: Axes, rows: pd.DataFrame) -> None:
    filled = rows[rows["value"].notna()]
    places = pd.Series(filled["value"].tolist())
    if places.dtype.kind == "m":
        places = places.dt.total_seconds() / 3600
        axes.set_xlabel("hour")
    axes.plot(places, filled["chance"], "o-", color=COLOUR, markersize=4)
    for chance in rows["chance"][rows["value"].isna()]:
        axes.axhline(chance, color="0.4", linestyle="--", linewidth=1, label="if empty")
        axes.legend(frameon=False)
    if places.dtype.kind == "M":
        ends = filled.iloc[[0, -1]]
        axes.set_xticks(ends["value"].tolist(), ends["label"])
    else:
        axes.locator_params("x", nbins=5)
        axes.ticklabel_format(axis="x", useOffset=False)


def wrapped(label: str) -> str:
    return textwrap.fill(label, LABEL_WIDTH, max_lines=2, placeholder="…")
