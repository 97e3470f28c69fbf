"""The pace of a start from nothing: how soon holdout cases are asked, and the model is refitted."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from molcore.internal import FEWEST_TO_COMPARE
from molcore_flows._reviewing.data import ReviewData, Snapshot
from molcore_flows._reviewing.reading import Reading
from molcore_schemas.internal import Answer, AnswerKind, Queue

HOLDOUT_WANTED = FEWEST_TO_COMPARE
"""With so many graded holdout cases a model has a score, and the gate can judge the next one."""
TRAINING_PER_HOLDOUT = 2
"""Until then, a holdout case is asked after reading as much as this many cases for training."""
GROWTH = 0.25
"""While the batch is longer, the model is fitted again once the answers have grown by this."""


def training_answers(snapshot: Snapshot, is_training: np.ndarray) -> list[Answer]:
    """The new grades of cases, findings and pieces on the training side, oldest first."""
    answers = [
        answer
        for case, of_case in snapshot.by_case.items()
        if is_training[case]
        for answer in of_case
        if answer.queue == Queue.NEW and answer.grade
    ]
    return sorted(answers, key=lambda answer: answer.id or 0)


class Taught(NamedTuple):
    """The training cases with a grade on record, the training answers, and what was read for those.

    In `reading`, an average case counts 1.
    """

    n_recorded: int
    n_answers: int
    reading: float

    @classmethod
    def of(
        cls, data: ReviewData, snapshot: Snapshot, is_training: np.ndarray, costs: Reading
    ) -> Taught:
        asked = [data.question_of(answer) for answer in training_answers(snapshot, is_training)]
        n_recorded = int((data.recorded.informative & is_training).sum())
        return cls(n_recorded, len(asked), sum(map(costs.of, asked)))

    def reading_left(self, n_scored: int) -> float:
        """What is still to be read for training before so many holdout cases are asked."""
        return max(TRAINING_PER_HOLDOUT * n_scored - self.n_recorded - self.reading, 0)


def holdout_is_behind(
    data: ReviewData,
    snapshot: Snapshot,
    is_training: np.ndarray,
    is_holdout: np.ndarray,
    costs: Reading,
) -> bool:
    """Whether a first score needs a holdout case next, whatever the spec's share says.

    It reads the log alone, as the next case must never wait for the answers to be joined.
    """
    is_graded = data.recorded.scorable.copy()
    for case in snapshot.finished(Queue.NEW):
        is_graded[case] |= snapshot.by_case[case][-1].verdict == AnswerKind.GRADE
    n_scored = int((is_graded & is_holdout).sum())
    if n_scored >= HOLDOUT_WANTED:
        return False
    return not Taught.of(data, snapshot, is_training, costs).reading_left(n_scored + 1)


def refit_interval(n_learned: int, batch: int) -> int:
    """After how many further answers a model that has learned from so many is fitted again."""
    return min(max(int(GROWTH * n_learned), 1), batch)
