"""Fits a `Ridge` to cases that lie in partitions, where each evaluation costs a pass over them.

The loss and its gradient are sums over cases, so each pass gives them exactly. The Fisher
information only steers the steps and does not move the optimum, so a pass gives just its diagonal.
The rest of it is a sample's, which spares a pass for every step of conjugate gradients.

The fit starts from the sample's weights, which are confidently wrong about some of the other cases.
Such a case has a full gradient and next to no Fisher information, so a plain step of Fisher scoring
can overshoot a thousandfold. No step is therefore taken until a pass has shown that it gains.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from molcore.joint._ridge import OWN, Ridge, Sums, per_threshold, solve

TOLERANCE = 2e-4
"""The fit ends when the next step promises less than this share of the objective."""
MOST_PASSES = 40
DAMPING = 0.03
"""Once a step has overshot, this times the largest slope is added to every penalty in a step."""


class Totals(NamedTuple):
    """The loss of some cases, with its gradient and curvature, as `Sums` has them."""

    loss: float
    gradient: np.ndarray
    curvature: np.ndarray

    @classmethod
    def of(cls, parts: Iterable[Totals | Sums]) -> Totals:
        """The sum of the parts, in double precision."""
        loss = 0.0
        gradient = curvature = np.zeros(())
        for part in parts:
            loss += part.loss
            gradient = gradient + part.gradient
            curvature = curvature + part.curvature
        return cls(loss, gradient, curvature)

    def without(self, part: Totals) -> Totals:
        """The totals of the cases that are not in `part`."""
        curvature = (self.curvature - part.curvature).clip(0)
        return Totals(self.loss - part.loss, self.gradient - part.gradient, curvature)


class Point(NamedTuple):
    """The parameters `x`, and the totals that a pass has found there."""

    x: np.ndarray
    totals: Totals

    def objective(self, penalties: np.ndarray) -> float:
        return self.totals.loss + float(np.vdot(penalties * self.x, self.x)) / 2

    def sums(self, sample: Ridge) -> Sums:
        """The totals, with the sample's Fisher information in place of that of all cases."""
        return _Steered(*self.totals, sample.at(self.x))


def descend(
    one_pass: Callable[[np.ndarray], Totals],
    sample: Ridge,
    start: Point,
    held: np.ndarray | None = None,
) -> Point:
    """The point of least penalised loss. A pass has tried it, and it is no worse than `start`.

    The damping is that of Levenberg and Marquardt. It holds back the weights of which the cases say
    little, and fades with the slope, so it does not move the optimum. The rows `held` stay put.
    """
    penalties = sample.penalties
    best = start
    damping = 0.0
    length = 1.0
    for _ in range(MOST_PASSES):
        value = best.objective(penalties)
        slope = best.totals.gradient + penalties * best.x
        damped = penalties + np.float32(damping * np.abs(slope).max())
        direction = solve(best.sums(sample), damped, -slope, tolerance=0.1, held=held)
        promised = -float(np.vdot(slope, direction)) / 2
        if promised < TOLERANCE * value:
            break
        x = (best.x + length * direction).astype(np.float32)
        tried = Point(x, one_pass(x))
        if tried.objective(penalties) < value:
            best = tried
            length = min(1.0, 2 * length)
        elif damping:
            length /= 4
        else:
            damping = DAMPING
    return best


@dataclass(frozen=True)
class _Steered:
    """The `Sums` of all cases. `on_sample` are the sample's, at the same parameters.

    The Fisher information of the weights is taken to be R (F + I) R. Here F is the sample's, and
    the diagonal R makes its diagonal the true one. By the identity, a category that the sample has
    hardly met is not tied to its neighbours.
    """

    loss: float
    gradient: np.ndarray
    curvature: np.ndarray
    on_sample: Sums

    def fisher_times(self, change: np.ndarray) -> np.ndarray:
        weights = self._R * per_threshold(change)
        as_parameters = np.column_stack([np.zeros(len(weights)), weights / OWN]).astype(np.float32)
        times_F = self.on_sample.fisher_times(as_parameters)[:, 1:] / OWN
        return self._in_parameters(times_F + weights)

    def fisher_draw(self, rng: np.random.Generator) -> np.ndarray:
        of_F = self.on_sample.fisher_draw(rng)[:, 1:] / OWN
        return self._in_parameters(of_F + rng.choice([-1, 1], of_F.shape))

    @cached_property
    def _R(self) -> np.ndarray:
        return np.sqrt(self.curvature / (self.on_sample.curvature + 1))

    def _in_parameters(self, unscaled: np.ndarray) -> np.ndarray:
        in_weights = self._R * unscaled
        return np.column_stack([in_weights.sum(axis=1), OWN * in_weights]).astype(np.float32)
