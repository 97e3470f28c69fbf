"""Who has answered what, at one moment."""

from __future__ import annotations

from collections import defaultdict

from molcore_flows._reviewing.data import ReviewData
from molcore_schemas.internal import Answer, AnswerKind, standing


class Snapshot:
    """The log as it is at one moment, sorted by case. Cases are named by their position.

    Attributes
    ----------
    every : all answers, the undone ones too.
    last_id : the id of the latest of them.
    by_case : the answers that stand, oldest first.
    """

    def __init__(self, data: ReviewData) -> None:
        self.every = data.log.every()
        self.last_id = max((answer.id or 0 for answer in self.every), default=0)
        self.by_case: dict[int, list[Answer]] = defaultdict(list)
        self._finished: dict[str, dict[int, set[str]]] = defaultdict(dict)
        for answer in standing(self.every):
            case = data.matcher.position(answer.key)
            if case is not None:
                self.by_case[case].append(answer)
                if answer.finishes and answer.verdict != AnswerKind.SKIP:
                    self._finished[answer.queue].setdefault(case, set()).add(answer.grader)

    def answers_by(self, grader: str, case: int, queue: str) -> list[Answer]:
        answers = self.by_case.get(case, [])
        return [answer for answer in answers if answer.grader == grader and answer.queue == queue]

    def spelling(self, grader: str) -> str:
        """The name as it was first typed, so that "ann" and "Ann" are one grader."""
        typed = " ".join(grader.split())
        for answer in self.every:
            if answer.grader.casefold() == typed.casefold():
                return answer.grader
        return typed

    def finished(self, queue: str) -> dict[int, set[str]]:
        """For each case that is done with in this queue, by whom."""
        return self._finished[queue]

    def skipped(self, grader: str, queue: str) -> list[int]:
        """The cases that the grader has put off, the longest ago first."""
        skips = {
            case: answer.id or 0
            for case, answers in self.by_case.items()
            for answer in answers
            if (answer.grader, answer.queue, answer.verdict) == (grader, queue, AnswerKind.SKIP)
        }
        return sorted(skips, key=skips.__getitem__)
