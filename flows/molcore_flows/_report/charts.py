"""The report's charts, as SVG that stands in the page."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from molcore.inspection import confusion_colours, draw_calibration, draw_effect, draw_shares
from molcore_flows._report.wording import MODEL_NAMES

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["calibration", "catches", "confusion_colours", "effect"]
"""What the templates may call."""

MODEL_COLOUR = "#2f6fb0"
RIVAL_COLOUR = "#566270"


def _chart(draw: Callable[..., None]) -> Callable[..., Markup]:
    """From a function that draws on axes, one that takes a description and gives the markup."""

    @wraps(draw)
    def rendered(description: str, *arguments: Any) -> Markup:
        from matplotlib import rc_context
        from matplotlib.figure import Figure

        # Text stays text, so that the browser draws any script with a font of its own.
        style = {"svg.fonttype": "none", "font.size": 10}
        with rc_context(style), warnings.catch_warnings(action="ignore", category=UserWarning):
            figure = Figure((4, 2.6))
            saved = io.StringIO()
            margins = {"left": 0.17, "bottom": 0.18, "right": 0.92, "top": 0.96}
            axes = figure.subplots(gridspec_kw=margins)
            draw(axes, *arguments)
            if axes.get_xscale() != "linear":  # only then is it worth the time to measure labels
                figure.set_figheight(3)
                figure.set_layout_engine("constrained")
            figure.savefig(saved, format="svg", metadata=dict.fromkeys(_METADATA))
        svg = re.sub(r"(?s)^.*?<svg[^>]*(viewBox=\"[^\"]*\")[^>]*>", r"\1>", saved.getvalue())
        return Markup('<svg role="img" aria-label="{}" ').format(description) + Markup(svg)

    return rendered


_METADATA = ("Creator", "Date", "Format", "Type")


@_chart
def effect(axes: Axes, rows: pd.DataFrame, top: float) -> None:
    draw_effect(axes, rows, top)


@_chart
def catches(axes: Axes, severe: dict[str, Any], n_cases: int) -> None:
    draw_shares(axes, "share of all cases inspected", "severe cases caught")
    for (name, curve), style in zip(severe["curves"].items(), ("-", "--", "-."), strict=False):
        colour = MODEL_COLOUR if name == "model" else RIVAL_COLOUR
        axes.plot(*np.array(curve["points"]).T, style, color=colour, label=MODEL_NAMES[name])
    axes.plot(
        severe["picked"] / n_cases, severe["caught"] / severe["cases"], "o", color=MODEL_COLOUR
    )
    axes.legend(frameon=False, loc="lower right")


@_chart
def calibration(axes: Axes, bins: list[dict[str, Any]]) -> None:
    draw_calibration(axes, bins)
