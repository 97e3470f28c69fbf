"""What an evaluation is made from."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from molcore._assessment import Assessment
from molcore._data.scale import chances_above
from molcore._data.splits import group_codes
from molcore._out_of_fold import Assessor
from molcore.decisions._base import selection

ENOUGH_SEVERE = 20


@dataclass(frozen=True, eq=False)
class ScoredCases:
    """A model's assessment of graded cases, beside their true ranks.

    `severe_rank` is the least rank that counts as severe.
    """

    model: Assessor
    result: Assessment
    truth: np.ndarray
    severe_rank: int

    @classmethod
    def of(cls, model: Assessor, result: Assessment, truth: np.ndarray) -> ScoredCases:
        """Severe is what the model flags, or else the worst grade that enough cases reach."""
        if chosen := selection(model, result):
            return cls(model, result, truth, chosen.rank)
        ranks = np.sort(truth)
        reached_by_enough = ranks[-min(ENOUGH_SEVERE, len(ranks))]
        above_mildest = ranks[ranks > ranks[0]]
        return cls(model, result, truth, int(max(reached_by_enough, *above_mildest[:1], 1)))

    @cached_property
    def groups(self) -> np.ndarray:
        return group_codes(self.result.subject.groups, len(self.truth))

    @property
    def severe(self) -> np.ndarray:
        return self.truth >= self.severe_rank

    @property
    def flagging(self) -> bool:
        """Whether the model picks cases to inspect. If not, its grade does that."""
        return selection(self.model, self.result) is not None

    @cached_property
    def picked(self) -> np.ndarray:
        chosen = selection(self.model, self.result)
        return chosen.picked if chosen else self.result.ranks >= self.severe_rank

    @property
    def missed(self) -> np.ndarray:
        return self.severe & ~self.picked

    def priority(self, result: Assessment | None = None) -> np.ndarray:
        """The order of inspection, by this model's chances or by those of a rival's `result`.

        Cases that the model picks whatever their risk come first, and a rival gets the same help.
        """
        risk = chances_above((result or self.result).proba)[:, self.severe_rank - 1]
        chosen = selection(self.model, self.result)
        return risk + chosen.first if chosen else risk
