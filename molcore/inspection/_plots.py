"""Draws the table that `feature_effects` gives."""

import textwrap
from typing import Any

import pandas as pd

from molcore._errors import MolError, did_you_mean

COLOUR = "#2f6fb0"
LABEL_WIDTH = 22


def plot_effects(effects: pd.DataFrame, feature: str | None = None, ax: Any = None) -> Any:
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
    shown = [feature] if feature is not None else known[: 12 if ax is None else 1]
    if ax is None:
        from matplotlib import pyplot

        across = min(len(shown), 3)
        down = -(-len(shown) // across)
        figure = pyplot.figure(figsize=(4.5 * across, 3.5 * down), layout="constrained")
        panels = [figure.add_subplot(down, across, i + 1) for i in range(len(shown))]
    for name, axes in zip(shown, panels if ax is None else [ax], strict=True):
        draw_effect(axes, effects[effects["feature"] == name], effects["chance"].max())
        axes.set_title(name, parse_math=False)
    return axes.figure


def draw_effect(axes: Any, rows: pd.DataFrame, top: float) -> None:
    """All features share the `top` of the axis of chances, so that their strengths compare."""
    from matplotlib.ticker import PercentFormatter

    axes.spines[["top", "right"]].set_visible(False)
    limits, words = (0, max(top * 1.15, 0.01)), "chance of a severe grade"
    if rows["shape"].iloc[0] == "bars":
        rows = rows.sort_values("chance")
        bars = axes.barh(range(len(rows)), rows["chance"], color=COLOUR)
        axes.bar_label(bars, [f"{chance:.0%}" for chance in rows["chance"]], padding=2)
        axes.set_yticks(range(len(rows)), map(wrapped, rows["label"]), parse_math=False)
        axes.set(xlim=limits, xlabel=words, ylim=(-0.6, len(rows) - 0.4))
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0 if top > 0.05 else 1))
        axes.locator_params("x", nbins=3)
        return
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
    axes.set(ylim=limits, ylabel=words)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0 if top > 0.05 else 1))


def wrapped(label: str) -> str:
    return textwrap.fill(label, LABEL_WIDTH, max_lines=2, placeholder="…")
