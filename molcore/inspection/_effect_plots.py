"""Draws the effects of features as curves and bars, for a notebook and for the report."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from molcore.errors import MolError, did_you_mean
from molcore.inspection._lettering import as_written, width_of, wrapped

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure, SubFigure

CHANCE = "chance of a severe grade"
COLOUR = "#2f6fb0"
MOST_PANELS, ACROSS = 12, 3
TITLE_WIDTH, LABEL_WIDTH = 36, 28
"""In letters."""
LETTER, LINE = 0.085, 0.2
"""The room that text takes, in inches."""
SHARED_TOP = 3
"""Features share an axis of chances up to this many times the usual chance."""
USUAL = 0.03
"""A usual point of a curve stands for this share of the cases."""
LEAST_GAP = 0.04
"""Points are spaced evenly if the usual ones would be closer than this share of the axis."""
MOST_TICKS = 15
SLANTED: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}


def plot_effects(
    effects: pd.DataFrame, feature: str | None = None, ax: Axes | None = None
) -> Figure | SubFigure:
    """Draw one feature's curve or bars, or those of the twelve strongest.

    Where a sentinel or a long tail would squash the rest of a curve, its values are spaced evenly.
    Labels in any script are drawn in full.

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
    known = dict(list(effects.groupby("feature", sort=False)))
    if not known:
        raise MolError("There are no effects to draw, as no feature has a value.")
    if feature is not None and feature not in known:
        raise MolError(f"There are no effects of {feature!r}.{did_you_mean(feature, list(known))}")
    shown = list(known)[:MOST_PANELS] if feature is None else [feature]
    panels = _new_panels([known[name] for name in shown]) if ax is None else [ax]
    tops = axis_tops(effects)
    for name, axes in zip(shown, panels, strict=False):
        draw_effect(axes, known[name], tops[name])
        as_written(axes.set_title(_title(known[name])))
    return panels[0].figure


def axis_tops(effects: pd.DataFrame) -> dict[str, float]:
    """For each feature, the highest chance that its axis holds.

    They share one, so that they compare. A feature that reaches far above the usual chance has
    its own, as it would flatten all others.
    """
    highest = effects.groupby("feature")["chance"].max()
    shared = min(highest.max(), SHARED_TOP * effects["chance"].median())
    return dict(highest.clip(lower=shared))


def _new_panels(features: list[pd.DataFrame]) -> list[Axes]:
    """Rows of axes, with room for all of their labels."""
    from matplotlib import pyplot

    widths, heights = zip(*map(_panel_size, features), strict=True)
    across = min(len(features), ACROSS)
    rows = [max(heights[first : first + across]) for first in range(0, len(features), across)]
    width = sum(max(widths[column::across]) for column in range(across))
    figure = pyplot.figure(figsize=(width, sum(rows)), layout="constrained")
    grid = figure.add_gridspec(len(rows), across, height_ratios=rows)
    return [figure.add_subplot(grid[place]) for place in range(len(features))]


def _title(rows: pd.DataFrame) -> str:
    return wrapped(rows["title"].iloc[0], TITLE_WIDTH)


def _panel_size(rows: pd.DataFrame) -> tuple[float, float]:
    """In inches."""
    title = _title(rows).splitlines()
    labels = [] if rows["shape"].iloc[0] == "curve" else _bar_labels(rows)
    lines = [line for label in labels for line in label.split("\n")]
    width = 4.2 + LETTER * max(map(width_of, lines), default=0)
    return width, max(3.3, 1 + LINE * len(lines)) + LINE * len(title)


def draw_effect(axes: Axes, rows: pd.DataFrame, top: float) -> None:
    """Draw one feature's rows, on an axis of chances that reaches `top`."""
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    axes.spines[["top", "right"]].set_visible(False)
    limits = (0, max(top * 1.15, 0.01))
    if rows["shape"].iloc[0] == "bars":
        _draw_bars(axes, rows.sort_values("chance"), decimals=0 if top > 0.1 else 1)
        axes.set(xlim=limits, xlabel=CHANCE)
        axis: Axis = axes.xaxis
    else:
        _draw_curve(axes, rows)
        axes.set(ylim=limits, ylabel=CHANCE)
        axis = axes.yaxis
    axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(PercentFormatter(1, decimals=0 if top > 0.03 else 1))


def _bar_labels(rows: pd.DataFrame) -> list[str]:
    return [wrapped(label, LABEL_WIDTH) for label in rows["label"]]


def _draw_bars(axes: Axes, rows: pd.DataFrame, decimals: int) -> None:
    """Each bar has as much room as its label has lines."""
    labels = _bar_labels(rows)
    room = np.array([label.count("\n") + 1.3 for label in labels])
    places = room.cumsum() - room / 2
    bars = axes.barh(places, rows["chance"], height=1, color=COLOUR)
    axes.bar_label(bars, [f"{chance:.{decimals}%}" for chance in rows["chance"]], padding=2)
    axes.set_yticks(places, labels, parse_math=False)
    axes.set_ylim(0, room.sum())
    as_written(*axes.get_yticklabels())


def _draw_curve(axes: Axes, rows: pd.DataFrame) -> None:
    from matplotlib.dates import date2num

    filled = rows[rows["value"].notna()]
    values = pd.Series(filled["value"].tolist())
    kind = values.dtype.kind
    if kind == "m":
        values = values.dt.total_seconds() / 3600
    places = date2num(values) if kind == "M" else values.to_numpy(float)
    axes.plot(places, filled["chance"], "o-", color=COLOUR, markersize=4, clip_on=False)
    for chance in rows["chance"][rows["value"].isna()]:
        axes.axhline(chance, color="0.4", linestyle="--", linewidth=1, label="if empty")
        axes.legend(frameon=False)

    if _is_crowded(places, filled["cases"].to_numpy()):
        _space_evenly(axes, places, filled)
    elif kind == "M":
        axes.set_xticks(places[[0, -1]], filled["label"].iloc[[0, -1]])
    else:
        axes.set_xlabel("hour" if kind == "m" else "")
        axes.locator_params("x", nbins=5, integer=not (places % 1).any())
        axes.ticklabel_format(axis="x", useOffset=False)


def _is_crowded(places: np.ndarray, n_cases: np.ndarray) -> bool:
    """Whether far points leave the usual ones no room. Those at a band's edges may lie close."""
    usual = places[n_cases >= USUAL * n_cases.sum()]
    gaps = np.diff(usual if len(usual) > 2 else places)
    return bool(np.quantile(gaps, 0.5, method="lower") < LEAST_GAP * np.ptp(places))


def _space_evenly(axes: Axes, places: np.ndarray, rows: pd.DataFrame) -> None:
    """Give each point the same room. The axis stays in the feature's units."""
    steps = np.arange(-1, len(places) + 1)
    ends = np.concatenate([[2 * places[0] - places[1]], places, [2 * places[-1] - places[-2]]])
    scale = (lambda x: np.interp(x, ends, steps), lambda step: np.interp(step, steps, ends))
    axes.set_xscale("function", functions=scale)
    axes.set_xlim(np.interp([-0.5, len(places) - 0.5], steps, ends))
    named = _named_points(rows["chance"].to_numpy())
    axes.set_xticks(places[named], rows["label"].iloc[named], **SLANTED)
    axes.set_xticks(places, [], minor=True)
    axes.set_xlabel("values in order, not to scale")


def _named_points(chances: np.ndarray) -> list[int]:
    """As many points as have room for a label, starting with the highest and the ends."""
    apart = math.ceil(len(chances) / MOST_TICKS)
    named: list[int] = []
    for point in (int(chances.argmax()), 0, len(chances) - 1, *range(len(chances))):
        if all(abs(point - other) >= apart for other in named):
            named.append(point)
    return sorted(named)
