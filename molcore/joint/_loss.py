"""The log loss of each case's recorded grade, and its derivatives in the findings' logits."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from molcore.joint._pooling import (
    Logits,
    Pooled,
)


class Sides(NamedTuple):
    """Each case's weight as "above k" and as "not above k". Both are 0 where neither is known."""

    above: np.ndarray
    below: np.ndarray

    def times(self, factor: float | np.ndarray) -> Sides:
        return Sides(self.above * factor, self.below * factor)


class JointLoss:
    """The summed log loss of "is the case above k?", and its derivatives in each logit.

    Attributes
    ----------
    loss : float
    gradient, curvature : per view, ndarray of shape (n_findings, n_thresholds)
        The curvature is the diagonal of the Fisher information.
    """

    def __init__(self, pooled: Pooled, sides: Sides, wrong_share: float = 0.0) -> None:
        self._pooled = pooled
        self._sides = sides
        self._weight = sides.above + sides.below
        log_above, log_below = pooled.log_above, -pooled.T
        if wrong_share:
            # A record counts as far as it is likely to be right, and so one case costs little.
            by_chance = above_by_chance(log_above.shape[1])
            right_above = (1 - wrong_share) * pooled.above
            right_below = (1 - wrong_share) * np.exp(log_below)
            above = right_above + wrong_share * by_chance
            below = right_below + wrong_share * (1 - by_chance)
            trust = Sides(right_above / above, right_below / below)
            self._sides = Sides(sides.above * trust.above, sides.below * trust.below)
            self._weight = self._weight * trust.above * trust.below
            log_above, log_below = np.log(above), np.log(below)
        self._losses = -(sides.above * log_above + sides.below * log_below)
        self.loss = float(self._losses.sum(dtype=float))

    @property
    def by_case(self) -> np.ndarray:
        """Each case's part of the loss."""
        return np.asarray(self._losses.sum(axis=1, dtype=float))

    @cached_property
    def gradient(self) -> Logits:
        pooled, sides = self._pooled, self._sides
        return self._shared_out(sides.below * pooled.T - sides.above * pooled.T_over_expm1)

    @cached_property
    def curvature(self) -> Logits:
        return {view: root**2 for view, root in self.fisher_root.items()}

    @cached_property
    def fisher_root(self) -> Logits:
        """J_ik / sqrt(expm1(T_k)). The information of two findings of a case is their product."""
        return self._shared_out(np.sqrt(self._weight * self._pooled.T * self._pooled.T_over_expm1))

    def fisher_draw(self, rng: np.random.Generator) -> Logits:
        """Random values for all logits, whose covariance is the Fisher information."""
        signs = rng.choice(np.array([-1, 1], np.float32), self._pooled.T.shape)
        return self._times_root(signs)

    def fisher_times(self, change: Logits) -> Logits:
        """The Fisher information of all logits, times a change in them."""
        per_case = np.zeros_like(self._pooled.T)
        for view, root in self.fisher_root.items():
            self._pooled.segments[view].merge_into(per_case, np.add, root * change[view])
        return self._times_root(per_case)

    def _times_root(self, per_case: np.ndarray) -> Logits:
        return self._times(self.fisher_root, per_case)

    def _shared_out(self, per_case: np.ndarray) -> Logits:
        """From derivatives in each case's log T to those in its findings' logits."""
        return self._times(self._pooled.share, per_case)

    def _times(self, per_finding: Logits, per_case: np.ndarray) -> Logits:
        segments = self._pooled.segments
        return {view: x * segments[view].spread(per_case) for view, x in per_finding.items()}


class SummedLoss:
    """The sum of several `JointLoss`. The first has all views."""

    def __init__(self, parts: list[JointLoss]) -> None:
        self._parts = parts
        self.loss = sum(part.loss for part in parts)

    @cached_property
    def gradient(self) -> Logits:
        return _summed(part.gradient for part in self._parts)

    @cached_property
    def curvature(self) -> Logits:
        return _summed(part.curvature for part in self._parts)

    def fisher_draw(self, rng: np.random.Generator) -> Logits:
        return _summed(part.fisher_draw(rng) for part in self._parts)

    def fisher_times(self, change: Logits) -> Logits:
        return _summed(part.fisher_times(change) for part in self._parts)


def _summed(parts: Iterator[Logits]) -> Logits:
    total = dict(next(parts))
    for part in parts:
        total |= {view: total[view] + values for view, values in part.items()}
    return total


def above_by_chance(n_thresholds: int) -> np.ndarray:
    """For each threshold, the chance that a grade which is drawn at random lies above it."""
    return np.arange(n_thresholds, 0, -1, dtype=np.float32) / (n_thresholds + 1)
