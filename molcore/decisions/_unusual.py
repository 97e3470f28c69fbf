"""The decision `unusual`: which cases are unlike those of training."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from molcore._assessment import Assessment
from molcore._data.cases import Cases
from molcore._monitoring.unusual import DEFAULT_SHARE, Usual, learn_usual, unusual_features
from molcore.decisions._base import Column, Decision, Evidence, Promise, Row, marked, require_share


@dataclass(kw_only=True)
class Unusual(Decision):
    """Adds the column `unusual`: the feature in which a case is unlike training, or None.

    A finding is unlike training if it has a number where training had few, a category or an empty
    cell that training never had, or unfamiliar text or an unfamiliar picture.

    Parameters
    ----------
    share : float
        About this share of cases like those of training are marked, and on average no more.
    """

    key = "unusual"
    columns = (Column("unusual", "text", "The feature in which the case is unlike training."),)

    share: float = DEFAULT_SHARE
    encoders_: dict[str, Any] = field(init=False, repr=False, compare=False)
    usual_: list[Usual] = field(init=False, repr=False, compare=False)
    cut_: float = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        require_share(self.share, "share")

    def calibrate(self, evidence: Evidence) -> None:
        self.encoders_ = evidence.model.encoders_
        learned = learn_usual(self.encoders_, evidence.cases, self.share, evidence.rng)
        self.usual_ = learned.usual
        self.cut_ = learned.cut
        evidence.unusual = learned.marked

    def features(self, cases: Cases) -> np.ndarray:
        """For each case None, or the feature in which it is most unlike training."""
        return unusual_features(self.encoders_, self.usual_, self.cut_, cases)

    def apply(self, result: Assessment) -> Assessment:
        features = self.features(result.subject)
        return replace(result, decisions=result.decisions | {"unusual": features})

    def describe(self, row: Row) -> str | None:
        if row["unusual"] is None:
            return None
        return f"{row['unusual']} is unlike training, so distrust the grade"

    def promise(self, result: Assessment, truth: np.ndarray) -> Promise:
        return Promise(
            "cases marked as unusual",
            self.share,
            among=np.ones(len(truth), bool),
            failures=marked(result, "unusual"),
            binding=False,
            if_broken="More: they are unlike training",
        )

    def unlike_training(self, result: Assessment) -> np.ndarray:
        return np.asarray(result.decisions["unusual"])
