"""The decision `range`: a run of grades that is likely to hold the true one."""

from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from molcore._assessment import Assessment, as_grades
from molcore._data.scale import UNKNOWN
from molcore._statistics import conformal_cut
from molcore.decisions._base import (
    Column,
    Decision,
    Evidence,
    Promise,
    Row,
    Score,
    doubtful,
    require_share,
)
from molcore.errors import warn


@dataclass(kw_only=True)
class Range(Decision):
    """Adds the columns `low` and `high`: a run of grades that is likely to hold the true one.

    A case on which the model cannot be trusted gets the whole scale.

    Parameters
    ----------
    coverage : float
        On average, at least this share of cases like those of training lie within their range.
    """

    key = "range"
    by_chances = True
    columns = (
        Column("low", "grade", "The least severe grade of the case's likely range."),
        Column("high", "grade", "The most severe grade of that range."),
    )
    score_labels: ClassVar = {
        "coverage": Score("In range", is_share=True),
        "range_width": Score("Grades in a range"),
    }

    coverage: float
    cut_: float = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        require_share(self.coverage, "coverage")

    def calibrate(self, evidence: Evidence) -> None:
        held = evidence.held_out
        of_truth = remoteness(held.proba, held.ranks)[np.arange(len(held.truth)), held.truth]
        cut = conformal_cut(of_truth, held.groups, allowed=1 - self.coverage)
        beyond_any_score = float(held.proba.shape[1])
        self.cut_ = min(cut.value, beyond_any_score)
        if not cut.exists:
            warn(
                "too-few-to-promise",
                f"A coverage of {self.coverage:g} {cut.shortage('graded cases')}. "
                "So each range is the whole scale.",
            )

    def apply(self, result: Assessment) -> Assessment:
        inside = remoteness(result.proba, result.ranks) <= self.cut_
        inside[doubtful(result)] = True
        low = inside.argmax(axis=1)
        high = low + inside.sum(axis=1) - 1
        has_grade = result.ranks != UNKNOWN
        columns = {
            "low": as_grades(np.where(has_grade, low, UNKNOWN), result.scale),
            "high": as_grades(np.where(has_grade, high, UNKNOWN), result.scale),
        }
        return replace(result, decisions=result.decisions | columns)

    def describe(self, row: Row) -> str | None:
        return None if row["low"] is None else f"{row['low']} to {row['high']}"

    def scores(self, result: Assessment, truth: np.ndarray) -> dict[str, float]:
        outside, width = _outside_and_width(result, truth)
        return {"coverage": 1 - float(outside.mean()), "range_width": float(width.mean())}

    def promise(self, result: Assessment, truth: np.ndarray) -> Promise:
        outside, width = _outside_and_width(result, truth)
        return Promise(
            "cases outside their range",
            allowed=round(1 - self.coverage, 12),
            among=np.ones(len(truth), bool),
            failures=outside,
            price=width,
            price_words="number of grades in a range",
        )


def _outside_and_width(result: Assessment, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low = result.decisions["low"].codes.astype(int)
    high = result.decisions["high"].codes.astype(int)
    return (truth < low) | (truth > high), high - low + 1


def remoteness(proba: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """For each case and grade, the least cut at which the case's range holds that grade.

    That is the ranked probability score that the prediction would get if the grade were true,
    lowered so that a range has no gap and always holds the predicted grade.
    """
    not_above = np.cumsum(proba, axis=1)[:, :-1]
    scores = np.zeros(proba.shape)
    scores[:, 1:] = np.cumsum(2 * not_above - 1, axis=1)
    scores += ((1 - not_above) ** 2).sum(axis=1, keepdims=True)

    steps_above_predicted = np.arange(proba.shape[1]) - ranks[:, None]
    least_from_below = np.minimum.accumulate(scores, axis=1)
    least_from_above = np.minimum.accumulate(scores[:, ::-1], axis=1)[:, ::-1]
    without_gaps = np.where(steps_above_predicted < 0, least_from_below, least_from_above)
    without_gaps[steps_above_predicted == 0] = -1.0
    # Rounded, so that cases with equal probabilities tie whatever batch they are predicted in.
    return without_gaps.round(9)
