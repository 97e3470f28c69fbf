"""What a learning curve shows: whether the model beats the base rates, and whether grading pays."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from molcore.evaluation import Estimate, ranked_probability_scores
from molcore_flows._fitting.holdout import best_guesses
from molcore_flows._reviewing.pacing import HOLDOUT_WANTED

FEWEST_UNCOMMON = 5
"""With fewer holdout cases outside the commonest grade, intervals are too narrow to judge by."""
SMALL_GAIN = 0.05
"""Grading has levelled off if doubling the answers surely lowered the error by less than this."""


@dataclass(frozen=True)
class Conclusion:
    """A sentence, and a word for programs that says which it is."""

    verdict: str
    words: str


@dataclass(frozen=True, eq=False)
class Curve:
    """The errors of models of ever more answers, all on the same holdout cases.

    Attributes
    ----------
    scores : by the number of training answers, rising, the RPS of each holdout case.
    truth, groups : each holdout case's rank and group.
    training_ranks : those of the training cases that are now graded whole.
    n_recorded : the training cases with a grade on record, from which every model also learned.
    """

    scores: dict[int, np.ndarray]
    truth: np.ndarray
    groups: np.ndarray
    training_ranks: np.ndarray
    n_grades: int
    n_recorded: int = 0

    @cached_property
    def base_scores(self) -> np.ndarray:
        """Each case's RPS under the base rates."""
        guesses = best_guesses(self.training_ranks, self.truth, self.n_grades)
        return ranked_probability_scores(guesses, self.truth)

    def described(self) -> dict[str, Any]:
        points = []
        for size, scores in self.scores.items():
            error = Estimate.of_cases(scores, self.groups)
            low, high = error.loss_interval
            high = min(high, self.n_grades - 1)
            points.append({"answers": size, "error": error.mean, "low": low, "high": high})
        return {
            "points": points,
            "base_rates": float(self.base_scores.mean()),
            "cases": len(self.truth),
            "recorded": self.n_recorded,
            "against_base_rates": asdict(self.against_base_rates()),
            "payoff": asdict(self.payoff()),
        }

    def against_base_rates(self) -> Conclusion:
        if self._doubt:
            return Conclusion("unknown", "")
        lead = self._gain_over(self.base_scores)
        low, high = lead.interval
        subject = "A model of all answers so far"
        if low > 0:
            words = f"{subject} errs {lead.mean:.0%} less than the base rates ({_span(lead)})."
            return Conclusion("better", words)
        if high < 0:
            return Conclusion("worse", f"{subject} is clearly worse than the base rates.")
        if lead.mean >= SMALL_GAIN:
            n_groups = len(np.unique(self.groups))
            among = f" in {n_groups:,} groups" if n_groups < len(self.truth) else ""
            words = (
                f"{subject} errs {lead.mean:.0%} less than the base rates, but on "
                f"{len(self.truth):,} cases{among} that could be luck."
            )
            return Conclusion("unclear", words)
        return Conclusion("unclear", f"{subject} is not clearly better than the base rates.")

    def payoff(self) -> Conclusion:
        """The last model against that of at most half the grades, case by case."""
        if doubt := self._doubt:
            return Conclusion("unknown", f"It is too early to say whether grading pays: {doubt}.")
        *_, now = self.scores
        half = (self.n_recorded + now) / 2
        halves = [size for size in self.scores if self.n_recorded + size <= half]
        then = max(halves, default=min(self.scores))
        if then == now:
            return Conclusion("unknown", "It takes more answers to say whether grading pays.")
        gain = self._gain_over(self.scores[then])
        low, high = gain.interval
        step = f"from {then:,} to {now:,} answers"
        if low > 0:
            words = f"Grading is paying: {step}, the error fell by {gain.mean:.0%} ({_span(gain)})."
            return Conclusion("pays", words)
        if high < 0:
            words = (
                f"The error rose {step}, by {-gain.mean:.0%}. Early models go up and down. If this "
                "lasts, see whether the graders agree."
            )
            return Conclusion("worse", words)
        if high >= SMALL_GAIN or not halves:
            words = (
                f"The holdout cannot show yet whether grading pays: {step}, the error may have "
                f"fallen by up to {min(high, 1):.0%}, or risen by up to {-low:.0%}."
            )
            return Conclusion("unclear", words)
        flat = f"{step}, the error fell by at most {max(high, 0.01):.0%}"
        if self.against_base_rates().verdict == "better":
            return Conclusion("level", f"More grading now pays little: {flat}.")
        words = (
            f"The model has not begun to learn: {flat}. It may need many more answers, or the "
            "features may not show the grade."
        )
        return Conclusion("not-learning", words)

    @property
    def _doubt(self) -> str:
        """Why the holdout supports no claim, if it does not."""
        if len(self.truth) < HOLDOUT_WANTED:
            return f"only {len(self.truth)} holdout cases are graded"
        if len(self.truth) - np.bincount(self.truth).max() < FEWEST_UNCOMMON:
            return "nearly all graded holdout cases have one grade"
        return ""

    def _gain_over(self, rival: np.ndarray) -> Estimate:
        """How much lower the last model's error is, case by case, as a share of the rival's."""
        *_, last = self.scores.values()
        return Estimate.of_cases((rival - last) / max(rival.mean(), 1e-9), self.groups)


def _span(gain: Estimate) -> str:
    low, high = gain.interval
    return f"95% interval {low:.0%} to {min(high, 1):.0%}"
