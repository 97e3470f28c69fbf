"""Lets a threshold with few cases on one side follow a neighbour that has many.

A handful of cases at one end of the scale can say how rare that grade is, and seldom which findings
have it. What a scorer learns from them is then noise, and the neighbour orders the findings better.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy

from molcore._storage import stored
from molcore.joint._pooling import Logits
from molcore.joint._problem import Problem

FEW_CASES = 20
"""On the smaller side of a threshold."""
GAIN_PER_CASE = 1 / 3
"""A threshold keeps its own logits if they lower the held-out loss by so many nats for each case
that it has too few."""
WIDEST_GAP = 12.0


@stored("tie")
@dataclass(frozen=True)
class Tie:
    """Says that the logits of `threshold` are those of `neighbour`, plus `gap`."""

    threshold: int
    neighbour: int
    gap: float


def tied(logits: np.ndarray, ties: list[Tie]) -> np.ndarray:
    """The logits of one view's findings, with these ties."""
    if ties:
        logits = logits.copy()
    for tie in ties:
        logits[:, tie.threshold] = logits[:, tie.neighbour] + tie.gap
    return logits


def cases_too_few(problem: Problem) -> np.ndarray:
    """How many cases each threshold lacks on its smaller side. It is rare if it lacks any."""
    above, below = (np.count_nonzero(side, axis=0) for side in problem.sides)
    return np.asarray(np.maximum(FEW_CASES - np.minimum(above, below), 0))


def choose_ties(too_few: np.ndarray, tested: Problem, held_out: Logits) -> list[Tie]:
    """A tie for each rare threshold, unless held-out cases show that it has learned something."""
    is_rare = too_few > 0
    common = np.flatnonzero(~is_rare)
    if not len(common):
        return []
    judging = tested.for_judging()
    untied = judging.evaluate(held_out).loss
    ties = []
    for threshold in np.flatnonzero(is_rare & ~_is_one_sided(tested)).tolist():
        neighbour = int(common[np.abs(common - threshold).argmin()])
        tie = _best_tie(threshold, neighbour, tested, held_out)
        if _loss_with(tie, judging, held_out) < untied + GAIN_PER_CASE * too_few[threshold]:
            ties.append(tie)
    return ties


def _is_one_sided(problem: Problem) -> np.ndarray:
    """Which thresholds have no case on one side, and so nothing to set a gap by."""
    return np.asarray(~problem.sides.above.any(axis=0) | ~problem.sides.below.any(axis=0))


def _best_tie(threshold: int, neighbour: int, tested: Problem, held_out: Logits) -> Tie:
    """The tie whose gap gives the least held-out loss."""
    best = scipy.optimize.minimize_scalar(
        lambda gap: _loss_with(Tie(threshold, neighbour, gap), tested, held_out),
        bounds=sorted([0.0, WIDEST_GAP * np.sign(neighbour - threshold)]),
        options={"xatol": 0.02},
    )
    return Tie(threshold, neighbour, float(best.x))


def _loss_with(tie: Tie, problem: Problem, logits: Logits) -> float:
    return problem.evaluate({view: tied(z, [tie]) for view, z in logits.items()}).loss
