"""Estimates how many recorded grades are wrong, from cases that a model has not seen.

Grades that are drawn at random leave a floor under the chance of every grade, however sure the
model is. A model that was fitted as if all grades were right hedges, and one that has few cases
is too sure. So its logits are first given the slope and the offsets that suit the held-out cases.
"""

from __future__ import annotations

import numpy as np
import scipy
from scipy.special import expit

from molcore._statistics import Estimate
from molcore.joint._loss import above_by_chance
from molcore.joint._pooling import Logits, logit_of
from molcore.joint._problem import Problem

FEWEST_CASES = 150
LEAST_SHARE, LARGEST_SHARE = 0.01, 0.5
LEAST_GAIN = 6.0
"""In nats of held-out loss."""
PLAIN_SHARE = 0.06
CONFIDENCE = 0.975
"""A smaller share than that could be a few groups that the model has misjudged. It counts only if
the gain across groups has this confidence."""
FLOOR = 1e-4
"""The share that stands for none, so that one odd case cannot carry the test."""


def wrong_share_of(problem: Problem, held_out: Logits) -> float:
    """The share of grades that seem to be drawn at random; 0 unless the cases clearly show one."""
    if len(problem) < FEWEST_CASES:
        return 0.0
    case_logits = logit_of(problem.pool(held_out).log_T.astype(float))
    _, without = _recalibrated(problem, case_logits, largest_share=FLOOR)
    share, allowing = _recalibrated(problem, case_logits, LARGEST_SHARE)
    change = Estimate.of_cases(allowing - without, problem.units.group)
    if share < LEAST_SHARE or -change.mean * len(problem) < LEAST_GAIN:
        return 0.0
    return round(share, 3) if share >= PLAIN_SHARE or change.upper(CONFIDENCE) < 0 else 0.0


def _recalibrated(
    problem: Problem, case_logits: np.ndarray, largest_share: float
) -> tuple[float, np.ndarray]:
    """The likeliest share, and each case's loss under it with the best slope and offsets."""
    above, below = problem.sides
    by_chance = above_by_chance(problem.n_thresholds)

    def chances(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """That the worst finding is above each threshold, and that the record says so."""
        share, slope, offsets = np.exp(x[0]), x[1], x[2:]
        true = expit(slope * case_logits + offsets)
        return true, (1 - share) * true + share * by_chance

    def losses(recorded: np.ndarray) -> np.ndarray:
        return -(above * np.log(recorded) + below * np.log1p(-recorded)).sum(axis=1)

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        share = np.exp(x[0])
        true, recorded = chances(x)
        in_recorded = below / (1 - recorded) - above / recorded
        in_logits = in_recorded * (1 - share) * true * (1 - true)
        in_log_share = share * (in_recorded * (by_chance - true)).sum()
        gradient = [in_log_share, (in_logits * case_logits).sum(), *in_logits.sum(axis=0)]
        return float(losses(recorded).mean()), np.array(gradient) / len(problem)

    start = np.r_[np.log(min(0.05, largest_share)), 1.0, np.zeros(problem.n_thresholds)]
    bounds = [np.log([FLOOR, largest_share]), *[(None, None)] * (len(start) - 1)]
    x = scipy.optimize.minimize(objective, start, jac=True, bounds=bounds).x
    return float(np.exp(x[0])), losses(chances(x)[1])
