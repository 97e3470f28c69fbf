"""Whether new grades agree with a model, or are constant, scrambled or reversed.

A sound batch may have been picked by its findings, as the hardest cases are, or by its grades, as
an export of only the severe cases is. So agreement is measured in two ways, each of which one kind
of picking leaves alone, and grades are at fault only if both have clearly fallen.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from molcore._data.scale import expected_ranks, ranked_probability_scores
from molcore._monitoring import FEWEST_TO_COMPARE

STANDARD_ERRORS = 3.0
ERRORS_IN_A_STRETCH = 4.25
"""More, as a batch has many stretches."""
KEPT = 0.75
"""A sound batch keeps at least this share of the usual agreement."""
KEPT_IN_A_STRETCH = 0.5
KEPT_IF_PICKED = 0.4
BETWEEN_GROUPS = 0.2
"""The slopes of sound groups, such as cities, differ by a standard deviation of about this."""
LEARNED = 0.1
"""A challenger has learned a new way of grading if its correlation with it is this much higher."""
MOST_STRETCHES = 32
SHORTEST_STRETCH = 30
"""A stretch has at least this part of a batch, and at least so many cases."""
FEWEST_GROUPS = 8
"""A stretch of fewer may be just the groups on which the model does worst."""
NEARLY_ALL = 0.95

Kind = Literal["constant", "scrambled", "reversed"]


@dataclass(frozen=True, eq=False)
class Predicted:
    """Graded cases: a model's probabilities, the recorded ranks, and the groups."""

    proba: np.ndarray
    truth: np.ndarray
    groups: np.ndarray

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, rows: np.ndarray) -> Predicted:
        return Predicted(self.proba[rows], self.truth[rows], self.groups[rows])

    def by_findings(self) -> Agreement:
        return Agreement.of(expected_ranks(self.proba), self.truth, self.groups)

    def by_grades(self, usual: UsualCases) -> Agreement:
        """How much better the recorded grades suit their cases than they would suit any case.

        It is 1 if they suit them as well as is usual for these grades, and 0 if they were dealt out
        blindly. So it stays 1 where cases were picked by their grades.
        """
        usual_leads = usual.leads[self.truth]
        if len(self) < FEWEST_TO_COMPARE or usual_leads.mean() < 1e-9:
            return Agreement()
        leads = usual.scores.mean(axis=0)[self.truth] - ranked_probability_scores(
            self.proba, self.truth
        )
        slope = leads.mean() / usual_leads.mean()
        pulls = (leads - slope * usual_leads) / usual_leads.sum()
        error = _with_groups(float(np.linalg.norm(pulls)), pulls, self.groups)
        of_any_case = usual.scores @ usual.mix_of(self.truth) / usual_leads.mean()
        return Agreement(slope, np.hypot(error, of_any_case.std() / np.sqrt(len(of_any_case))))


class UsualCases:
    """What a model says of the cases that it was trained with, and what follows if it is right.

    Attributes
    ----------
    scores : the RPS of each case, if it had each grade.
    leads : for each grade, how much lower that is for the cases that have it than for all.
    """

    def __init__(self, proba: np.ndarray) -> None:
        self._expected = expected_ranks(proba)
        self._given_grade = proba / np.maximum(proba.sum(axis=0), 1e-12)
        self._grades = np.arange(proba.shape[1])
        self.scores = np.column_stack(
            [ranked_probability_scores(proba, np.full(len(proba), rank)) for rank in self._grades]
        )
        self.leads = self.scores.mean(axis=0) - (self._given_grade * self.scores).sum(axis=0)

    def mix_of(self, truth: np.ndarray) -> np.ndarray:
        return np.bincount(truth, minlength=len(self._grades)) / len(truth)

    def slope_if_picked(self, truth: np.ndarray) -> float:
        """The slope by findings of sound cases that were picked to have these grades."""
        weights = self._given_grade * self.mix_of(truth)
        x = self._expected - weights.sum(axis=1) @ self._expected
        return float(x @ weights @ self._grades / max(x**2 @ weights.sum(axis=1), 1e-12))


@dataclass(frozen=True)
class Agreement:
    """By how much the recorded rank rises with each step of the rank that a model expects.

    That slope is about 1 for sound grades, 0 for constant or scrambled ones and -1 for reversed
    ones. Unlike the correlation, it stays 1 where cases were picked by their findings.
    """

    slope: float = 0.0
    error: float = np.inf
    correlation: float = 0.0

    @classmethod
    def of(cls, expected: np.ndarray, truth: np.ndarray, groups: np.ndarray) -> Agreement:
        """Fit the slope. Too few cases, or one expected rank for all, give an infinite error."""
        if len(truth) < FEWEST_TO_COMPARE or np.ptp(expected) < 1e-9:
            return cls()
        x = expected - expected.mean()
        y = truth - truth.mean()
        slope = x @ y / (x @ x)
        residuals = y - slope * x
        # With rare grades the plain or the robust error may be too small, and with constant ones
        # both are 0. Ranks are whole, so sound ones vary at least so much around the expected.
        least_variance = (expected % 1) * (1 - expected % 1)
        variance = max(x**2 @ residuals**2, (x @ x) * residuals.var(), x**2 @ least_variance)
        error = _with_groups(np.sqrt(variance) / (x @ x), x * residuals / (x @ x), groups)
        return cls(slope, error, slope * x.std() / y.std() if y.any() else 0.0)

    def exceeds(self, other: Agreement, errors: float = STANDARD_ERRORS) -> bool:
        """Whether this slope is above the other by so many standard errors."""
        return bool(self.slope - other.slope > errors * np.hypot(self.error, other.error))

    def has_fallen_from(self, usual: Agreement, kept: float, errors: float) -> bool:
        usual = replace(usual, slope=min(usual.slope, 1.0))
        return self.slope < kept * usual.slope and usual.exceeds(self, errors)

    def or_perfect(self) -> Agreement:
        """Itself, unless it rests on too few cases to say what is usual."""
        return self if self.exceeds(CHANCE) else PERFECT


CHANCE = Agreement(slope=0.0, error=0.0)
PERFECT = Agreement(slope=1.0, error=0.0)


def _with_groups(error: float, pulls: np.ndarray, groups: np.ndarray) -> float:
    """A slope's `error` for independent cases, widened as the cases of a group are alike.

    `pulls` says how far each case moves the slope. A few large groups cannot show how much they
    differ, so they are taken to differ by at least `BETWEEN_GROUPS`.
    """
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    assumed = np.hypot(error, BETWEEN_GROUPS * np.linalg.norm(sizes) / len(groups))
    return float(max(assumed, np.linalg.norm(np.bincount(codes, pulls))))


def fault_of_batch(
    old: Agreement,
    new: Agreement,
    relearned: Agreement,
    before: Agreement = CHANCE,
    *,
    kept: float = KEPT,
    errors: float = STANDARD_ERRORS,
) -> Literal["scrambled", "reversed"] | None:
    """What the slopes say is wrong with a batch of grades, or None if it may be sound.

    `old` is the champion on older grades that it did not train on, and `new` is it on the batch.
    `relearned` is a challenger that trained on part of the batch, on the rest, and `before` the
    champion on that rest. If the challenger agrees better, the way of grading has changed, and that
    is no fault.
    """
    usual = old.or_perfect()
    if not new.has_fallen_from(usual, kept, errors):
        return None
    if CHANCE.exceeds(new) and new.slope < -usual.slope * 2 / 3:
        return "reversed"
    if usual is PERFECT and new.exceeds(CHANCE):  # the champion may only be too sure of itself
        return None
    agrees = relearned.slope >= usual.slope / 2 and relearned.exceeds(CHANCE, errors=2.0)
    return None if agrees and relearned.correlation > before.correlation + LEARNED else "scrambled"


class GradeFault(NamedTuple):
    """What is wrong with the grades at these `rows` of a batch."""

    kind: Kind
    rows: np.ndarray


@dataclass(frozen=True, eq=False)
class NewGrades:
    """A batch of new grades, and what to hold them against.

    Attributes
    ----------
    new : the champion on the batch.
    blind : the same, but no case has read a new grade. A forecast reads the grades before it, so
        constant ones would bear each other out.
    old : the champion on older grades that it did not train on.
    usual : the champion on the cases that it was trained with.
    relearned : a challenger's probabilities for the batch; NaN where it has trained on the case.
    """

    new: Predicted
    blind: Predicted
    old: Predicted
    usual: UsualCases
    relearned: np.ndarray

    def fault(self, orders: Sequence[np.ndarray]) -> GradeFault | None:
        """The fault of the whole batch, or else of a stretch of it in any of these `orders`."""
        every_row = np.arange(len(self.new))
        by_findings, by_grades = self.old.by_findings(), self.old.by_grades(self.usual)
        if kind := self._kind(every_row, by_findings, by_grades, KEPT, STANDARD_ERRORS):
            return GradeFault(kind, every_row)

        if not by_findings.exceeds(CHANCE):  # the batch itself must then say what is usual
            by_findings, by_grades = self.new.by_findings(), self.new.by_grades(self.usual)
        if not by_findings.exceeds(CHANCE):
            return None
        for rows in (stretch for order in orders for stretch in _stretches(order)):
            if len(np.unique(self.new.groups[rows])) < FEWEST_GROUPS:
                continue
            kind = self._kind(rows, by_findings, by_grades, KEPT_IN_A_STRETCH, ERRORS_IN_A_STRETCH)
            if kind:
                return GradeFault(kind, rows)
        return None

    def _kind(
        self,
        rows: np.ndarray,
        by_findings: Agreement,
        by_grades: Agreement,
        kept: float,
        errors: float,
    ) -> Kind | None:
        """What is wrong with these rows, given the usual agreement of both kinds."""
        part = self.new[rows]
        unseen = rows[~np.isnan(self.relearned[rows, 0])]
        before = self.new[unseen]
        relearned = Predicted(self.relearned[unseen], before.truth, before.groups)
        kind = fault_of_batch(
            by_findings,
            part.by_findings(),
            relearned.by_findings(),
            before.by_findings(),
            kept=kept,
            errors=errors,
        )
        if kind is None:
            return None
        # Picking by grade lowers the slope. Where that explains it, this test stands alone.
        if_picked = replace(
            by_findings, slope=by_findings.slope * self.usual.slope_if_picked(part.truth)
        )
        if not part.by_findings().has_fallen_from(if_picked, kept, errors - 1):
            kept = KEPT_IF_PICKED
        of_part = self.blind[rows].by_grades(self.usual)
        if not of_part.has_fallen_from(by_grades.or_perfect(), kept, errors - 1):
            return None
        return "constant" if np.bincount(part.truth).max() >= NEARLY_ALL * len(part) else kind


def _stretches(order: np.ndarray) -> Iterator[np.ndarray]:
    """Halves, quarters and so on of the rows in this order. Each overlaps the next by half."""
    shortest = max(SHORTEST_STRETCH, len(order) // MOST_STRETCHES)
    n_parts = 2
    while (size := len(order) // n_parts) >= shortest:
        for start in np.linspace(0, len(order) - size, 2 * n_parts - 1).astype(int):
            yield order[start : start + size]
        n_parts *= 2
