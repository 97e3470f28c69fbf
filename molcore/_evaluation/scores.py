"""Graded cases beside what a model says of them, and every score that follows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import sklearn  # its modules load when first used, and grading uses none of them

from molcore._assessment import Assessment
from molcore._data.scale import chances_above, ranked_probability_scores
from molcore._data.splits import group_codes
from molcore._out_of_fold import Assessor
from molcore.decisions._base import selection
from molcore.errors import collected_warnings
from molcore.inspection._calibration import calibration
from molcore.metrics import LOSSES, Loss, confusion_of_ranks

LEAST_PROBABILITY = 1e-15


def all_scores(result: Assessment, truth: np.ndarray, loss: Loss | None = None) -> dict[str, float]:
    """The scores by name. `truth` holds a rank for every case, and `loss` may be a plugin's.

    `recall_<grade>` is the share of that grade's cases that got it. `auc_<grade>` is how well the
    chance of that grade or worse ranks the cases. Each is left out where no case can show it.
    """
    grades = result.scale.tolist()
    scores = scores_of(score_sums(result, truth), grades, loss)
    gaps = [b["count"] * abs(b["said"] - b["happened"]) for b in calibration(result.proba, truth)]
    scores["calibration_error"] = sum(gaps) / (len(truth) * (len(grades) - 1))
    for rank, chance in enumerate(chances_above(result.proba).T, start=1):
        if 0 < (truth >= rank).sum() < len(truth):
            scores[f"auc_{grades[rank]}"] = float(
                sklearn.metrics.roc_auc_score(truth >= rank, chance)
            )
    return scores


def score_sums(result: Assessment, truth: np.ndarray) -> np.ndarray:
    """The RPS, the log loss and the flat confusion matrix. Those of partitions add up."""
    given = np.maximum(result.proba[np.arange(len(truth)), truth], LEAST_PROBABILITY)
    losses = ranked_probability_scores(result.proba, truth).sum(), -np.log(given).sum()
    return np.append(losses, confusion_of_ranks(truth, result.ranks, len(result.scale)))


def scores_of(sums: np.ndarray, grades: list[Any], loss: Loss | None) -> dict[str, float]:
    """The scores that follow from `score_sums`, which are most of `all_scores`."""
    confusion = sums[2:].reshape(len(grades), -1)
    n = confusion.sum()
    scores = {name: each.of_confusion(confusion) for name, each in LOSSES.items()}
    scores["rps"], scores["log_loss"] = (sums[:2] / n).tolist()
    scores["under_grading"] = float(np.tril(confusion, -1).sum() / n)
    for rank, (grade, row) in enumerate(zip(grades, confusion, strict=True)):
        if row.any():
            scores[f"recall_{grade}"] = float(row[rank] / row.sum())
    if loss is not None:
        taken = loss.name in scores and loss.name not in LOSSES
        taken |= loss.name.startswith(("auc_", "calibration_error"))
        scores[f"{loss.name}_loss" if taken else loss.name] = loss.of_confusion(confusion)
    return scores


def catch_curve(risk: np.ndarray, severe: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Inspecting from the highest risk down: the share of cases inspected, and of severe caught.

    Cases of equal risk are inspected together, so the points may be joined by straight lines.
    """
    codes, counts = np.unique(-risk, return_inverse=True, return_counts=True)[1:]
    caught = np.cumsum(np.bincount(codes, severe)) / severe.sum()
    return np.append(0, np.cumsum(counts) / len(risk)), np.append(0, caught)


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

    def beside(self, other: Assessor) -> dict[str, float]:
        """The shares of these cases that another model gives the `same_grade`, and has `flagged`.

        They need no true grades, so that model may have learned from the cases.
        """
        with collected_warnings():
            theirs = replace(self, model=other, result=other.assess(self.result.subject))
        same_grade = theirs.result.ranks == self.result.ranks
        return {"same_grade": float(same_grade.mean()), "flagged": float(theirs.picked.mean())}

    def priority(self, result: Assessment | None = None) -> np.ndarray:
        """The order of inspection, by this model's chances or by those of a rival's `result`.

        Cases that the model picks whatever their risk come first, and a rival gets the same help.
        """
        risk = chances_above((result or self.result).proba)[:, self.severe_rank - 1]
        chosen = selection(self.model, self.result)
        return risk + chosen.first if chosen else risk
