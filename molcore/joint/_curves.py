"""Makes the effects of numbers in a sparse linear model keep their directions.

A number's effect at one threshold is a broken line through its knots. The nearest line that keeps
a direction is its isotonic regression, with each knot weighted by the information about it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import scipy

from molcore._encoding.terms import Ramps, Terms
from molcore.columns._encoded import Encoded
from molcore.joint._assumptions import Assumptions
from molcore.joint._ridge import OWN, Ridge, per_threshold

LEAST_INFORMATION = 0.05
"""What the prior says of a knot that no finding is near."""
LEAST_RISE = 1e-4
"""Of a ramp that keeps a direction, so that rounding cannot turn it."""
NOTICEABLE = 1.0
"""Once a curve has moved by so many nats, the other weights are fitted again around it."""
MOST_REFITS = 3

Number = tuple[str, int]
"""A view, and the position of one of its numbers."""


@dataclass(frozen=True)
class Curve:
    """One number's effect at its knots, and the information about it. Both are (n_knots, K-1).

    `rows` are those of its ramps in the parameters, and `offset_row` that of its view's offsets.
    """

    ramps: Ramps
    rows: slice
    offset_row: int
    values: np.ndarray
    information: np.ndarray

    def directed(self, sign: int) -> np.ndarray:
        """The nearest values that keep this direction."""
        steps = LEAST_RISE * np.arange(len(self.values))
        by_threshold = [
            scipy.optimize.isotonic_regression(sign * values - steps, weights=information).x + steps
            for values, information in zip(self.values.T, self.information.T, strict=True)
        ]
        return sign * np.column_stack(by_threshold)

    @property
    def nearer_sign(self) -> int:
        """The direction that moves it less."""
        return min((1, -1), key=lambda sign: self.distance(self.directed(sign)))

    def level(self) -> np.ndarray:
        """The nearest values with no effect at all."""
        return np.asarray(np.average(self.values, axis=0, weights=self.information))

    def distance(self, values: np.ndarray) -> float:
        """Roughly what these values would add to the training loss, in nats."""
        return float((self.information * (values - self.values) ** 2).sum()) / 2

    def move(self, parameters: np.ndarray, values: np.ndarray) -> None:
        """Change the parameters, in place, so that the curve has these values."""
        change = values - self.values
        rises = np.diff(change, axis=0)
        parameters[self.rows, 1:] += np.linalg.solve(self.ramps.turn, rises) / OWN
        parameters[self.offset_row, 1:] += (change[0] + self.ramps.centre @ rises) / OWN


def signs_of(assumptions: Assumptions, features: Mapping[str, Encoded]) -> dict[Number, int]:
    """The direction of every number that has one."""
    return {
        (view, position): sign
        for view, X in features.items()
        for position, sign in assumptions.signs(view, X).items()
    }


def curves_of(
    ridge: Ridge, terms: Mapping[str, Terms], parameters: np.ndarray
) -> dict[Number, Curve]:
    """The curve of every number that has ramps."""
    weights = per_threshold(parameters.astype(float))
    curvature = ridge.problem.objective(ridge.logits(parameters)).curvature
    curves = {}
    for view, design in ridge.problem.features.items():
        if not design.ramps:
            continue
        # A finding informs the two ends of its ramp, each as far as it is near.
        on_ramp, at_top = (part.rows.T @ curvature[view] for part in design.ramps)
        first_row = ridge.rows[view].start
        for position, ramps in terms[view].by_number.items():
            rows = slice(first_row + ramps.span.start, first_row + ramps.span.stop)
            values = np.zeros((len(ramps.knots), weights.shape[1]))
            values[1:] = np.cumsum(ramps.turn @ weights[rows], axis=0)
            information = np.full(values.shape, LEAST_INFORMATION)
            information[:-1] += (on_ramp[ramps.span] - at_top[ramps.span]).clip(0)
            information[1:] += at_top[ramps.span]
            offset_row = ridge.rows[view].stop - 1
            curves[view, position] = Curve(ramps, rows, offset_row, values, information)
    return curves


def keeping_directions(
    ridge: Ridge,
    terms: Mapping[str, Terms],
    signs: Mapping[Number, int],
    parameters: np.ndarray,
    refit: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> np.ndarray:
    """Parameters near the given ones, in which these numbers keep their directions exactly.

    `refit` takes parameters and a mask of rows, and fits all other rows again.
    """
    if not signs:
        return parameters
    held = np.zeros(len(parameters), dtype=bool)
    for n_refits in range(MOST_REFITS + 1):
        curves = curves_of(ridge, terms, parameters)
        parameters = parameters.copy()
        n_held = held.sum()
        for number in filter(curves.__contains__, signs):
            curve = curves[number]
            values = curve.directed(signs[number])
            held[curve.rows] |= curve.distance(values) > NOTICEABLE
            curve.move(parameters, values)
        if held.sum() == n_held or n_refits == MOST_REFITS:
            break
        parameters = refit(parameters, held)
    return parameters
