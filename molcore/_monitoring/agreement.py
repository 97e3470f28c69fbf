"""Whether new grades agree with a model, or are scrambled or reversed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from molcore._monitoring import FEWEST_TO_COMPARE
from molcore._statistics import clump_size

STANDARD_ERRORS = 3.0


@dataclass(frozen=True)
class Agreement:
    """By how much the recorded rank rises with each step of the rank that a model expects.

    That slope is about 1 for sound grades, 0 for scrambled ones and -1 for reversed ones. Unlike a
    correlation, it stays 1 where most cases have one grade, or only hard cases were graded.
    """

    slope: float = 0.0
    error: float = np.inf

    @classmethod
    def of(cls, expected: np.ndarray, truth: np.ndarray, groups: np.ndarray) -> Agreement:
        """Fit the slope. Too few cases, or nothing that varies, give an infinite error."""
        if len(truth) < FEWEST_TO_COMPARE or np.ptp(expected) < 1e-9 or np.ptp(truth) == 0:
            return cls()
        x = expected - expected.mean()
        y = truth - truth.mean()
        slope = x @ y / (x @ x)
        residuals = y - slope * x
        # The larger of the plain and the robust error: with rare grades, either may be too small.
        variance = max(((x * residuals) ** 2).sum(), (x @ x) * residuals.var())
        return cls(slope, np.sqrt(variance * clump_size(x * residuals, groups)) / (x @ x))

    def exceeds(self, other: Agreement, errors: float = STANDARD_ERRORS) -> bool:
        """Whether this slope is above the other by so many standard errors."""
        return bool(self.slope - other.slope > errors * np.hypot(self.error, other.error))


CHANCE = Agreement(slope=0.0, error=0.0)
PERFECT = Agreement(slope=1.0, error=0.0)


def fault_of_batch(
    old: Agreement, new: Agreement, relearned: Agreement
) -> Literal["scrambled", "reversed"] | None:
    """What is wrong with a batch of grades, or None if it may be sound.

    `old` is the champion on older grades that it did not train on, and `new` is it on the batch.
    `relearned` is a challenger that trained on part of the batch, on the rest: if it agrees, the
    way of grading has changed, and that is no fault.
    """
    usual = old if old.exceeds(CHANCE) else PERFECT
    if new.slope >= usual.slope / 2 or not usual.exceeds(new):
        return None
    if CHANCE.exceeds(new) and new.slope < -usual.slope * 2 / 3:
        return "reversed"
    if usual is PERFECT and new.exceeds(CHANCE):  # the champion may only be too sure of itself
        return None
    learned = relearned.slope >= usual.slope / 2 and relearned.exceeds(CHANCE, errors=2.0)
    return None if learned else "scrambled"
