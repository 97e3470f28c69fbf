"""Learning curves over the cost of grading, for questions about findings and pieces."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from molcore import Cases, active
from molcore.internal import UNKNOWN
from molcore_flows._experiments.expert import Reply
from molcore_flows._fitting import Estimator
from molcore_flows._fitting.fitting import with_plugin_encoders
from molcore_schemas import Dataset

PICKS_PER_CASE = 20
"""How many queries are picked at a time, for each case's worth of cost that is left to spend."""


@dataclass(frozen=True)
class Questions:
    """What the expert is asked about. `costs` are as in `active.suggest`, and a case costs 1."""

    query: str = "case"
    costs: Mapping[str, float] = field(default_factory=dict)


def without_grades_of_parts(cases: Cases) -> Cases:
    """The cases with no grade of a finding or a piece, and no mark."""
    marked_views = [view for view in cases.views if cases.deciding_pieces(view) is not None]
    no_marks = {view: [None] * len(cases.case_index(view)) for view in marked_views}
    return cases.with_finding_grades(None).with_piece_grades(None).with_deciding_pieces(no_marks)


class Grading:
    """What an expert has said of a pool so far, who began with the cases at `first`.

    Attributes
    ----------
    spent : the cost of all answers after those.
    n_answers, n_simulated : how many those were, and how many of them the data did not hold.
    """

    def __init__(
        self, pool: Dataset, first: np.ndarray, expert: Callable[[Mapping[str, Any]], Reply]
    ) -> None:
        self.spent = 0.0
        self.n_answers = 0
        self.n_simulated = 0
        self._scale = pool.scale
        self._cases = without_grades_of_parts(pool.cases)
        self._expert = expert
        self._ranks = np.full(len(pool), UNKNOWN)
        self._ranks[first] = pool.ranks[first]
        self._findings = {
            view: pd.Series(UNKNOWN, self._cases.features(view).labels) for view in pool.cases.views
        }
        self._pieces: list[dict[str, Any]] = []

    def dataset(self) -> Dataset:
        """The pool, with the answers so far as its only grades."""
        of_findings = {
            view: pd.Categorical.from_codes(ranks, self._scale)
            for view, ranks in self._findings.items()
            if (ranks != UNKNOWN).any()
        }
        of_pieces = pd.DataFrame(self._pieces, dtype=object) if self._pieces else None
        cases = self._cases.with_finding_grades(of_findings).with_piece_grades(of_pieces)
        high = np.where(self._ranks == UNKNOWN, len(self._scale) - 1, self._ranks)
        return Dataset.from_cases(cases, self._ranks.clip(0), high, self._scale)

    def ask_until(self, cost: float, model: Estimator, seed: int, **options: Any) -> None:
        """Ask what `active.suggest` picks with these `options`, until no more fits into `cost`."""
        while self.spent < cost:
            known = self.dataset()
            left = cost - self.spent
            n_picks = math.ceil(PICKS_PER_CASE * left)
            picks = active.suggest(
                model,
                with_plugin_encoders(known.cases),  # all of it, so that costs keep their unit
                n_picks,
                graded=known[known.scorable].cases,
                budget=left,
                random_state=seed + self.n_answers,
                **options,
            )
            for pick in picks.to_dict("records"):
                self._ask(pick)
            if len(picks) < n_picks:
                return

    def _ask(self, pick: dict[str, Any]) -> None:
        rank, is_simulated = self._expert(pick)
        if pd.isna(pick["view"]):
            self._ranks[pick["position"]] = rank
        elif pd.isna(pick.get("column")):
            self._findings[pick["view"]].loc[pick["finding"]] = rank
        else:
            self._pieces.append(pick | {"grade": self._scale[rank]})
        self.spent += pick["cost"]
        self.n_answers += 1
        self.n_simulated += is_simulated
