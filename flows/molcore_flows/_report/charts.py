"""The report's charts, as SVG that stands in the page."""

import io
import re
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from molcore.inspection import draw_effect
from molcore_flows._report.wording import MODEL_NAMES

OWN, OTHER = "#2f6fb0", "#566270"


def _chart(draw: Callable[..., None]) -> Callable[..., Markup]:
    """From a function that draws on axes, one that takes a description and gives the markup."""

    @wraps(draw)
    def rendered(description: str, *arguments: Any) -> Markup:
        from matplotlib import rc_context
        from matplotlib.figure import Figure

        # Text stays text, so that the browser draws any script with a font of its own.
        style = {"svg.fonttype": "none", "font.size": 10}
        with rc_context(style), warnings.catch_warnings(action="ignore", category=UserWarning):
            figure, saved = Figure((4, 2.6)), io.StringIO()
            draw(figure.add_axes((0.17, 0.18, 0.75, 0.78)), *arguments)
            figure.savefig(saved, format="svg", metadata=dict.fromkeys(_METADATA))
        svg = re.sub(r"(?s)^.*?<svg[^>]*(viewBox=\"[^\"]*\")[^>]*>", r"\1>", saved.getvalue())
        return Markup('<svg role="img" aria-label="{}" ').format(description) + Markup(svg)

    return rendered


_METADATA = ("Creator", "Date", "Format", "Type")


@_chart
def effect(axes: Any, rows: pd.DataFrame, top: float) -> None:
    draw_effect(axes, rows, top)


@_chart
def catches(axes: Any, severe: dict[str, Any], n_cases: int) -> None:
    _shares(axes, "share of all cases inspected", "severe cases caught")
    for (name, curve), style in zip(severe["curves"].items(), ("-", "--", "-."), strict=False):
        colour = OWN if name == "model" else OTHER
        axes.plot(*np.array(curve["points"]).T, style, color=colour, label=MODEL_NAMES[name])
    axes.plot(severe["picked"] / n_cases, severe["caught"] / severe["cases"], "o", color=OWN)
    axes.legend(frameon=False, loc="lower right")


@_chart
def calibration(axes: Any, bins: list[dict[str, Any]]) -> None:
    _shares(axes, "the model's chance", "how often it was so")
    said, happened, counts = pd.DataFrame(bins)[["said", "happened", "count"]].to_numpy().T
    axes.scatter(said, happened, 15 + 150 * counts / counts.max(), OWN, clip_on=False)


def _shares(axes: Any, across: str, upward: str) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.plot([0, 1], [0, 1], ":", color="#aab6c3")
    axes.set(xlabel=across, ylabel=upward, xlim=(0, 1), ylim=(0, 1.02))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:.0%}")
