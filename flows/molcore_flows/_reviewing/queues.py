"""What every queue of the page can do, and the two queues that check grades."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import pandas as pd

from molcore import MolError
from molcore_flows._fitting.recipe import Recipe
from molcore_flows._reviewing.audit import suspects
from molcore_flows._reviewing.background import BackgroundJob
from molcore_flows._reviewing.data import Question, ReviewData, Snapshot
from molcore_schemas.internal import AnswerKind, Queue

AUDITED = 200


class QuestionQueue(ABC):
    """Questions in the order in which they should be asked."""

    @abstractmethod
    def offers(self, grader: str, snapshot: Snapshot) -> Iterable[Question]:
        """What the grader might be asked next, best first. It never waits for a model."""

    @abstractmethod
    def is_open(self, question: Question, grader: str, snapshot: Snapshot) -> bool:
        """Whether a question still needs this grader's answer."""

    def is_shared(self, question: Question) -> bool:
        """Whether two graders may have the question at once."""
        return False

    @abstractmethod
    def progress(self, grader: str, snapshot: Snapshot) -> dict[str, Any]:
        """How many questions are `left` for the grader, whether work is `busy`, and a `status`.

        `left` is None if it is not known. It includes what is on other graders' screens.
        """


class AuditCases(QuestionQueue):
    """The grades on record that are most likely wrong. The audit runs when it is first asked for.

    Holdout cases are left out: mending just the grades that a model doubts would flatter it.
    """

    def __init__(self, data: ReviewData, recipe: Recipe) -> None:
        self._data = data
        self._recipe = recipe
        self.auditing = BackgroundJob("The audit", self._audit)
        self._tried_at: int | None = None

    def offers(self, grader: str, snapshot: Snapshot) -> Iterable[Question]:
        # An audit that failed, as for lack of grades, is tried again once there are more answers.
        due = self.auditing.result is None and self._tried_at != snapshot.last_id
        if due and self.auditing.start():
            self._tried_at = snapshot.last_id
        return map(Question, self._left(snapshot))

    def is_open(self, question: Question, grader: str, snapshot: Snapshot) -> bool:
        finished = snapshot.finished(Queue.AUDIT) | snapshot.finished(Queue.DISPUTES)
        return question.kind == "case" and question.case not in finished

    def progress(self, grader: str, snapshot: Snapshot) -> dict[str, Any]:
        status = "The grades on record that are most likely wrong come first."
        if self.auditing.result is None:
            failed = self.auditing.error and not self.auditing.running
            status = self.auditing.error if failed else "Predicting each graded case from the rest."
        return {
            "left": None if self.auditing.result is None else len(self._left(snapshot)),
            "busy": self.auditing.running,
            "status": status,
        }

    def guess(self, question: Question) -> dict[str, Any]:
        """As `NewCases.guess`, from a model that did not train on the case."""
        if self.auditing.result is None or question.case not in self.auditing.result.index:
            raise MolError("The audit has no guess for this case yet.")
        row = self.auditing.result.loc[question.case]
        reason = (
            f"the grade on record gets only {row['probability']:.1%}, and is wrong with a chance "
            f"of {row['chance_wrong']:.0%}"
        )
        return {
            "rank": int(row["predicted"]),
            "probability": float(row["confidence"]),
            "driver": (row["driver"], int(row["driver_place"])),
            "piece": row["piece"],
            "reason": reason,
        }

    def _left(self, snapshot: Snapshot) -> list[int]:
        finished = snapshot.finished(Queue.AUDIT) | snapshot.finished(Queue.DISPUTES)
        ranked = [] if self.auditing.result is None else self.auditing.result.index.tolist()
        return [case for case in ranked if case not in finished]

    def _audit(self) -> pd.DataFrame:
        answered = self._data.answered()
        found = suspects(answered, self._recipe, AUDITED, with_holdout=False)
        doubted = found["predicted"] != answered.dataset.ranks[found["position"]]
        return found[doubted].set_index("position")


class Disputes(QuestionQueue):
    """Where answers contradict each other or the record. Everybody sees them all.

    If graders differ on pieces of a case, those are settled one by one, and else the whole case.
    """

    def __init__(self, data: ReviewData) -> None:
        self._data = data

    def offers(self, grader: str, snapshot: Snapshot) -> list[Question]:
        def gave_up(question: Question) -> bool:
            answers = snapshot.answers_to(question, grader, Queue.DISPUTES)
            return any(answer.verdict == AnswerKind.CANNOT_TELL for answer in answers)

        answered = self._data.answered(snapshot.every)
        questions = [Question.about(piece) for piece in answered.disputed_pieces]
        whole = answered.disputed - {question.case for question in questions}
        questions += map(Question, sorted(whole))
        return [question for question in questions if not gave_up(question)]

    def is_open(self, question: Question, grader: str, snapshot: Snapshot) -> bool:
        return question in self.offers(grader, snapshot)

    def is_shared(self, question: Question) -> bool:
        return True

    def progress(self, grader: str, snapshot: Snapshot) -> dict[str, Any]:
        """It counts cases, as the lead's list does."""
        return {
            "left": len({question.case for question in self.offers(grader, snapshot)}),
            "busy": False,
            "status": "Answers that disagree are not trained on until somebody settles them.",
        }
