"""Whether a model is clearly worse than the base rates, or than a model that it came from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from molcore._assessment import Assessment
from molcore._data.scale import grade_by, grade_probabilities, ranked_probability_scores
from molcore._evaluation.comparison import SURE
from molcore._statistics import Estimate, clump_size

MARGIN = 0.05
"""A rise in the RPS counts once it exceeds this share of the RPS of the base rates."""


def base_rates(low: np.ndarray, high: np.ndarray, n_grades: int) -> np.ndarray:
    """The chance of each grade, from the lowest and highest rank that each case may have."""
    thresholds = np.arange(n_grades - 1)
    n_above = (low[:, None] > thresholds).sum(axis=0)
    n_below = (high[:, None] <= thresholds).sum(axis=0)
    above = np.minimum.accumulate(n_above / np.maximum(n_above + n_below, 1))
    return grade_probabilities(above[None])[0]


@dataclass(frozen=True, eq=False)
class Trial:
    """Graded cases to try a model on, the `base_rates` of its training, and its matrix of costs.

    A model that knows little is not failed: on noise, or on few cases, it is as good as the base
    rates within the margin and within chance.
    """

    truth: np.ndarray
    groups: np.ndarray
    base_rates: np.ndarray
    costs: np.ndarray

    def fault(self, ours: Assessment, origins: Mapping[str, Assessment]) -> str | None:
        """In words, what the model is clearly worse than, if anything.

        `origins` has the assessments of the models that it came from, by their descriptions.
        """
        if not np.isfinite(ours.proba).all():
            return "some of its probabilities are not numbers"
        guesses = np.tile(self.base_rates, (len(self.truth), 1))
        rivals = {"the base rates": (grade_by(guesses, self.costs), guesses)}
        rivals |= {name: (origin.ranks, origin.proba) for name, origin in origins.items()}
        our_scores = ranked_probability_scores(ours.proba, self.truth)
        for name, (ranks, proba) in rivals.items():
            their_scores = ranked_probability_scores(proba, self.truth)
            # Some methods give rough probabilities, and good grades all the same.
            savings = self.costs[self.truth, ranks] - self.costs[self.truth, ours.ranks]
            if self._is_clear(our_scores - their_scores) and not self._least(savings) > 0:
                return (
                    f"its ranked probability score is {our_scores.mean():.3f}, against "
                    f"{their_scores.mean():.3f} for {name}"
                )
        return None

    def _is_clear(self, rises: np.ndarray) -> bool:
        """Whether the RPS has clearly risen on these cases, and would at the usual mix of grades.

        On cases that all have the commonest grade, the base rates beat even a sound model. A grade
        that none of the cases has is taken to be predicted perfectly.
        """
        n_grades = len(self.base_rates)
        guesses = np.tile(self.base_rates, (n_grades, 1))
        of_guessing = ranked_probability_scores(guesses, np.arange(n_grades))
        margin = MARGIN * (self.base_rates @ of_guessing)
        counts = np.bincount(self.truth, minlength=n_grades)
        means = np.bincount(self.truth, rises, n_grades) / np.maximum(counts, 1)
        at_usual_mix = self.base_rates @ np.where(counts, means, -of_guessing)
        return bool(self._least(rises) > margin and at_usual_mix > 0)

    def _least(self, values: np.ndarray) -> float:
        """The mean is at least this, with confidence `SURE`. Alike cases count as one."""
        n_independent = len(values) / clump_size(values, self.groups)
        if n_independent < 2:
            return -np.inf
        error = values.std(ddof=1) / np.sqrt(n_independent)
        return Estimate(values.mean(), error, int(n_independent) - 1).upper(1 - SURE)
