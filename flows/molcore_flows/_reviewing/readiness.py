"""How far a first model is: what it can learn from, and what it can be scored on."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from molcore_flows._first_grades import can_learn
from molcore_flows._reviewing.data import ReviewData, Snapshot
from molcore_flows._reviewing.new_cases import NewCases
from molcore_flows._reviewing.pacing import HOLDOUT_WANTED, Taught
from molcore_schemas.internal import AnswerKind, Queue, sides

FEW_GROUPS = 5


@dataclass(frozen=True)
class Readiness:
    """What the answers so far allow.

    Attributes
    ----------
    can_learn : whether the training side shows two different grades.
    taught : what there is to learn from.
    asks_whole : whether each question is about a whole case.
    n_scored : the holdout cases with an exact grade.
    n_training_left, n_holdout_left : the cases on each side that may still be asked about.
    n_groups : the groups of the holdout cases that are graded, or may still be.
    n_passed_over : the holdout cases that were shown, and got no exact grade.
    holdout_moves : whether the holdout is the latest of the graded cases.
    """

    can_learn: bool
    taught: Taught
    asks_whole: bool
    n_scored: int
    n_training_left: int
    n_holdout_left: int
    n_groups: int
    n_passed_over: int
    holdout_moves: bool

    @classmethod
    def of(cls, data: ReviewData, snapshot: Snapshot, queue: NewCases) -> Readiness:
        answered = data.answered(snapshot.every)
        dataset = answered.dataset
        side = sides(dataset)
        is_scored = side.test & dataset.scorable
        is_left = ~dataset.scorable & dataset.cases.counts().any(axis=1)
        is_left[list(snapshot.finished(Queue.NEW))] = False
        passed_over = [
            case
            for case, answers in snapshot.by_case.items()
            if side.test[case] and not is_scored[case] and case not in answered.disputed
            if any(answer.verdict != AnswerKind.GRADE for answer in answers)
        ]
        split = dataset.spec.split
        return cls(
            can_learn=can_learn(dataset[side.train & dataset.informative]),
            taught=Taught.of(data, snapshot, side.train, queue.reading),
            asks_whole=queue.query == "case",
            n_scored=int(is_scored.sum()),
            n_training_left=int((is_left & side.train).sum()),
            n_holdout_left=int((is_left & side.test).sum()),
            n_groups=len(np.unique(dataset.group_codes[is_scored | (is_left & side.test)])),
            n_passed_over=len(passed_over),
            holdout_moves=bool(split and split.latest and is_left.any()),
        )

    @property
    def n_wanted(self) -> int:
        """The graded holdout cases that a first score needs, or as many as there can be."""
        return min(HOLDOUT_WANTED, self.n_scored + self.n_holdout_left)

    @property
    def n_missing(self) -> int:
        return max(self.n_wanted - self.n_scored, 0)

    @property
    def n_taught(self) -> int:
        return self.taught.n_recorded + self.taught.n_answers

    @property
    def n_answers_missing(self) -> int | None:
        """The missing holdout cases, and the training answers that are asked between them.

        It is None until an answer has shown how long the questions about parts of cases are.
        """
        left = self.taught.reading_left(self.n_wanted)
        if not (self.n_missing and left and self.n_training_left):
            return self.n_missing
        if self.asks_whole:
            return self.n_missing + round(min(left, self.n_training_left))
        if not self.taught.reading:
            return None
        per_answer = self.taught.reading / self.taught.n_answers
        return self.n_missing + round(min(left, self.n_training_left) / per_answer)

    @property
    def is_ready(self) -> bool:
        return self.can_learn and not self.n_missing

    def described(self) -> dict[str, Any]:
        return {
            "can_train": self.can_learn,
            "ready": self.is_ready,
            "taught": self.n_taught,
            "scored": self.n_scored,
            "wanted": self.n_wanted,
            "answers_missing": self.n_answers_missing,
            "words": self._in_words(),
            "cautions": list(self._cautions()),
        }

    def _in_words(self) -> str:
        if self.is_ready:
            scored = " and scored" if self.n_scored else ""
            return f"Enough is graded for a model to be trained{scored}."
        score = _more(self.n_missing, "random case")
        if n_answers := self.n_answers_missing:
            come = "comes" if self.n_missing == 1 else "come"
            score += f", which {come} up in about {_more(n_answers, 'answer')}"
        if self.can_learn:
            return f"A model can be trained already. A fair score of it needs {score}."
        if not self.n_training_left:
            return (
                "No model can be trained: the training cases do not show two different grades, "
                "and none is left to grade. Add cases to the data, and start `mol review` again."
            )
        need = "A first model needs two different grades."
        if self.n_taught > 1:
            need += f" The {self.n_taught:,} that it could learn from do not differ yet."
        return f"{need} A fair score of it needs {score}." if self.n_missing else need

    def _cautions(self) -> Iterator[str]:
        """What makes the scores less than they seem."""
        remedy = "Add cases, or give the spec a larger `holdout` or a longer `split`."
        if not self.n_wanted:
            yield (
                "No holdout case can be graded. Training then scores a second model on a quarter "
                "of the training cases, which were not picked at random, and no later model can "
                f"be compared with the first. {remedy}"
            )
        elif self.n_wanted < HOLDOUT_WANTED or self.n_groups < 2:
            lack = "one group" if self.n_wanted == HOLDOUT_WANTED else f"only {self.n_wanted}"
            yield (
                f"Comparing a later model with the first needs {HOLDOUT_WANTED} graded holdout "
                f"cases in two groups or more, and this data has {lack}. Its scores will be "
                f"rough. {remedy}"
            )
        elif self.n_groups < FEW_GROUPS:
            yield (
                f"The holdout has only {self.n_groups} groups, so the intervals of its scores stay "
                f"wide however many of their cases are graded. {remedy}"
            )
        if self.n_passed_over:
            yield (
                f"Holdout cases that were skipped or got no exact grade are not scored: "
                f"{self.n_passed_over:,} so far. If they are the hard ones, the scores flatter the "
                "model."
            )
        if self.holdout_moves:
            yield (
                "Under `split: {latest: ...}` the holdout moves as cases are graded, and may take "
                "in cases that the model picked. Use `split: {from: ...}` while you grade."
            )


def _more(count: int, noun: str) -> str:
    return f"{count:,} more {noun}{'' if count == 1 else 's'}"
