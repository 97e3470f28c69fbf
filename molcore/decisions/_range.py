"""The decision `range`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from molcore._assessment import Assessment
from molcore._data.scale import UNKNOWN
from molcore._errors import warn
from molcore._statistics import conformal_cut, shortage
from molcore.decisions._base import (
    Column,
    Decision,
    Evidence,
    Promise,
    Score,
    doubtful,
    require_share,
)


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
        held, allowed = evidence.held_out, 1 - self.coverage
        scores = _remoteness(held.proba, held.ranks)[np.arange(len(held.truth)), held.truth]
        cut = conformal_cut(scores, held.groups, allowed)
        self.cut_ = min(cut.value, float(held.proba.shape[1]))  # no score reaches that
        if cut.value == np.inf:
            lack = shortage(cut, len(scores), allowed, "graded cases")
            warn(
                "too-few-to-promise",
                f"A coverage of {self.coverage:g} {lack}. So each range is the whole scale.",
            )

    def apply(self, result: Assessment) -> Assessment:
        inside = _remoteness(result.proba, result.ranks) <= self.cut_
        inside[doubtful(result)] = True
        low = inside.argmax(axis=1)
        ends = {"low": low, "high": low + inside.sum(axis=1) - 1}
        scale, graded = pd.Index(result.scale, tupleize_cols=False), result.ranks != UNKNOWN
        columns = {
            name: pd.Categorical.from_codes(np.where(graded, ranks, UNKNOWN), scale, ordered=True)
            for name, ranks in ends.items()
        }
        return replace(result, decisions=result.decisions | columns)

    def describe(self, row: Mapping[str, Any]) -> str | None:
        return None if row["low"] is None else f"{row['low']} to {row['high']}"

    def scores(self, result: Assessment, truth: np.ndarray) -> dict[str, float]:
        outside, width = _outside_and_width(result, truth)
        return {"coverage": 1 - float(outside.mean()), "range_width": float(width.mean())}

    def promise(self, result: Assessment, truth: np.ndarray) -> Promise:
        outside, width = _outside_and_width(result, truth)
        everyone, allowed = np.ones(len(truth), bool), round(1 - self.coverage, 12)
        words = "cases outside their range"
        return Promise(words, allowed, everyone, outside, width, "number of grades in a range")


def _outside_and_width(result: Assessment, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low, high = (result.decisions[name].codes.astype(int) for name in ("low", "high"))
    return (truth < low) | (truth > high), high - low + 1


def _remoteness(proba: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """For each case and grade, the least cut at which the case's range holds that grade.

    That is the ranked probability score that the prediction would get if the grade were true,
    lowered so that a range has no gap and always holds the predicted grade.
    """
    not_above = np.cumsum(proba, axis=1)[:, :-1]
    scores = np.zeros(proba.shape)
    scores[:, 1:] = np.cumsum(2 * not_above - 1, axis=1)
    scores += ((1 - not_above) ** 2).sum(axis=1, keepdims=True)
    offset = np.arange(proba.shape[1]) - ranks[:, None]
    from_below = np.minimum.accumulate(scores, axis=1)
    from_above = np.minimum.accumulate(scores[:, ::-1], axis=1)[:, ::-1]
    # Rounded, so that cases with equal probabilities tie whatever batch they are predicted in.
    return np.where(offset == 0, -1.0, np.where(offset < 0, from_below, from_above)).round(9)
