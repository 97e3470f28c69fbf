"""Draws how a model's chances and grades agree with the recorded grades."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from molcore._data.cases import Cases
from molcore._data.knowledge import case_ranks
from molcore._data.scale import UNKNOWN
from molcore._methods.base import scorable
from molcore._out_of_fold import Assessor
from molcore.inspection._calibration import calibration
from molcore.inspection._effect_plots import COLOUR, LETTER, LINE, SLANTED
from molcore.inspection._lettering import as_written, width_of, wrapped
from molcore.metrics import confusion_of_ranks

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, SubFigure

TOO_LOW, RIGHT, TOO_HIGH = (214, 60, 48), (59, 125, 191), (120, 132, 146)
GRADE_WIDTH = 20
"""In letters."""
LEVEL_WIDTH = 8
"""Longer names of grades are slanted under their columns."""


def plot_calibration(
    model: Assessor, cases: Cases, y: ArrayLike, ax: Axes | None = None
) -> Figure | SubFigure:
    """Draw the model's chances against how often they came true, as the report does.

    Each case gives a chance of being worse than each grade. These are put into ten bins, and each
    bin is a dot. Dots on the line are right, and larger dots rest on more chances.

    Parameters
    ----------
    model : any fitted estimator on `Cases`
    cases : Cases
        Best are cases that the model has not learned from.
    y : their grades, as values of the scale
        Cases that have no grade, or no finding, are left out.
    ax : matplotlib axes, optional
        Where to draw. Default: a new figure.

    Returns
    -------
    The matplotlib figure.
    """
    result = model.assess(cases)
    truth, _, _ = scorable(result, y, None)
    is_scored = (result.ranks != UNKNOWN) & (case_ranks(cases, y, result.scale, "y") != UNKNOWN)
    axes = ax or _new_axes(4.5, 3.5)
    draw_calibration(axes, calibration(result.proba[is_scored], truth))
    return axes.figure


def draw_calibration(axes: Axes, bins: list[dict[str, Any]]) -> None:
    """Draw bins that have been computed."""
    draw_shares(axes, "the model's chance", "how often it was so")
    said, happened, counts = pd.DataFrame(bins)[["said", "happened", "count"]].to_numpy().T
    axes.scatter(said, happened, 15 + 150 * counts / counts.max(), COLOUR, clip_on=False)


def draw_shares(axes: Axes, across: str, upward: str) -> None:
    """Two axes in percent with these names, and the line on which they are equal."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.plot([0, 1], [0, 1], ":", color="#aab6c3")
    axes.set(xlabel=across, ylabel=upward, xlim=(0, 1), ylim=(0, 1.02))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:.0%}")


def plot_confusion(
    model: Assessor, cases: Cases, y: ArrayLike, ax: Axes | None = None
) -> Figure | SubFigure:
    """Draw how many cases of each recorded grade got each grade from the model.

    Rows are the recorded grades and columns the model's, both in the order of the scale. As in the
    report, red cells were worse than the model said, and a cell is darker the more of its row it
    holds.

    Parameters
    ----------
    model : any fitted estimator on `Cases`
    cases : Cases
        Best are cases that the model has not learned from.
    y : their grades, as values of the scale
        Cases that have no grade, or no finding, are left out.
    ax : matplotlib axes, optional
        Where to draw. Default: a new figure.

    Returns
    -------
    The matplotlib figure.
    """
    result = model.assess(cases)
    truth, given, _ = scorable(result, y, None)
    counts = confusion_of_ranks(truth, given, len(result.scale))
    names = [wrapped(grade, GRADE_WIDTH) for grade in result.scale.tolist()]
    longest = max(width_of(line) for name in names for line in name.split("\n"))
    cell = max(0.7, 1.5 * LINE * max(name.count("\n") + 1 for name in names))
    side = 1.5 + cell * len(names) + LETTER * longest
    axes = ax or _new_axes(side, side)

    axes.imshow(confusion_colours(counts) / 255)
    for (row, column), count in np.ndenumerate(counts):
        axes.text(column, row, f"{count:,.0f}" if count else "·", ha="center", va="center")
    axes.set_xticks(range(len(names)), names, **(SLANTED if longest > LEVEL_WIDTH else {}))
    axes.set_yticks(range(len(names)), names)
    as_written(*axes.get_xticklabels(), *axes.get_yticklabels())
    axes.set(xlabel="the model's grade", ylabel="recorded grade")
    axes.spines[:].set_visible(False)
    return axes.figure


def confusion_colours(counts: ArrayLike) -> np.ndarray:
    """Red, green and blue, from 0 to 255, for each cell of a confusion matrix."""
    counts = np.asarray(counts)
    recorded, given = np.indices(counts.shape)
    hues = np.array([TOO_LOW, RIGHT, TOO_HIGH])[np.sign(given - recorded) + 1]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    opacity = np.where(counts > 0, 0.14 + 0.55 * shares, 0)[..., None]
    return np.asarray(np.round(255 + opacity * (hues - 255)), int)


def _new_axes(width: float, height: float) -> Axes:
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained").add_subplot()
