"""How much of an expert's time a question takes, so that the holdout can get its share of that."""

from __future__ import annotations

from functools import cache

import pandas as pd

from molcore.internal import QueryCosts
from molcore_flows._reviewing.data import Question, ReviewData


class Reading:
    """The costs by which `molcore.active.suggest` weighs questions. An average case costs 1."""

    def __init__(self, data: ReviewData, query: str) -> None:
        self._data = data
        cases = data.unanswered.cases
        self._costs = QueryCosts.of(cases, query)
        self._of_cases = self._costs.of_cases(cases)
        self.of = cache(self._of)

    def _of(self, question: Question) -> float:
        case, finding, piece = question
        if piece:
            named = {"column": piece.column, **self._data.matcher.pieces.bounds(piece)}
            return float(self._costs.of_pieces(pd.DataFrame([named]))[0])
        if finding:
            at = list(self._data.matcher.findings(case).values()).index(finding)
            return float(self._costs.of_findings(self._data.unanswered.cases[[case]])[at])
        return float(self._of_cases[case])
