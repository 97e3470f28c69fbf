"""The log loss of each case's recorded grade, and its derivatives in the findings' logits."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from molcore.joint._information import Information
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
        self._recorded = sides
        self._trust: Sides | None = None
        if wrong_share:
            by_chance = above_by_chance(pooled.T.shape[1])
            right_above = (1 - wrong_share) * pooled.above
            right_below = (1 - wrong_share) * np.exp(-pooled.T)
            above = right_above + wrong_share * by_chance
            below = right_below + wrong_share * (1 - by_chance)
            self._trust = Sides(right_above / above, right_below / below)
            log_above, log_below = np.log(above), np.log(below)
        else:
            log_above, log_below = pooled.log_above, -pooled.T
        self._losses = -(sides.above * log_above + sides.below * log_below)
        self.loss = float(self._losses.sum(dtype=float))

    @property
    def by_case(self) -> np.ndarray:
        """Each case's part of the loss."""
        return np.asarray(self._losses.sum(axis=1, dtype=float))

    @cached_property
    def gradient(self) -> Logits:
        pooled, sides, trust = self._pooled, self._recorded, self._trust
        if trust:  # a record counts as far as it is likely to be right, so one case costs little
            sides = Sides(sides.above * trust.above, sides.below * trust.below)
        return self._shared_out(sides.below * pooled.T - sides.above * pooled.T_over_expm1)

    @cached_property
    def curvature(self) -> Logits:
        return {view: root**2 for view, root in self.fisher_root.items()}

    @cached_property
    def fisher_root(self) -> Logits:
        """J_ik / sqrt(expm1(T_k)). The information of two findings of a case is their product."""
        weight = self._recorded.above + self._recorded.below
        if self._trust:
            weight = weight * self._trust.above * self._trust.below
        return self._shared_out(np.sqrt(weight * self._pooled.T * self._pooled.T_over_expm1))

    @cached_property
    def information(self) -> Information:
        return Information(self.fisher_root, {}, self._pooled.segments, self._pooled.T.shape)

    def _shared_out(self, per_case: np.ndarray) -> Logits:
        """From derivatives in each case's log T to those in its findings' logits."""
        pooled = self._pooled
        return {
            view: share * pooled.segments[view].spread(per_case)
            for view, share in pooled.share.items()
        }


class SummedLoss:
    """The loss of the cases, plus for each view one in which every finding stands alone."""

    def __init__(self, of_cases: JointLoss, of_findings: dict[str, JointLoss]) -> None:
        self._of_cases = of_cases
        self._of_findings = of_findings
        self.loss = of_cases.loss + sum(part.loss for part in of_findings.values())

    @cached_property
    def gradient(self) -> Logits:
        parts = self._of_findings.items()
        return {view: self._of_cases.gradient[view] + part.gradient[view] for view, part in parts}

    @cached_property
    def curvature(self) -> Logits:
        return {view: self.information.curvature(view) for view in self._of_findings}

    @cached_property
    def information(self) -> Information:
        diagonal = {view: part.curvature[view] for view, part in self._of_findings.items()}
        return replace(self._of_cases.information, diagonal=diagonal)


def above_by_chance(n_thresholds: int) -> np.ndarray:
    """For each threshold, the chance that a grade which is drawn at random lies above it."""
    return np.arange(n_thresholds, 0, -1, dtype=np.float32) / (n_thresholds + 1)
