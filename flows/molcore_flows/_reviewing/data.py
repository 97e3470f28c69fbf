"""The data under review, and who has answered what of it."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from molcore_schemas import Spec, load_dataset
from molcore_schemas.internal import (
    Answer,
    Answered,
    AnswerKind,
    Matcher,
    answer_sheet,
    fingerprints,
    join_answers,
    open_answers,
    standing,
)


class ReviewData:
    """A spec's data, read once, and its answers, which may keep coming.

    Attributes
    ----------
    unanswered : the data with no grade from a worksheet or from the page.
    recorded : the data with the grades of its worksheets.
    """

    def __init__(self, spec: Spec) -> None:
        spec = spec.without_history()
        plain = load_dataset(spec.replace(worksheets=[], answers=None, path=None))
        self.spec = plain.spec.replace(
            worksheets=spec.worksheets, answers=spec.answers, path=spec.path
        )
        self.scale = [str(grade) for grade in spec.scale]
        self.matcher = Matcher(plain)
        self.log, notices = open_answers(replace(plain, spec=self.spec), self.matcher)
        self.unanswered = replace(plain, spec=self.spec, warnings=plain.warnings + notices)
        # A worksheet's correction may build on an answer from the page, and not fit without it.
        lenient = replace(plain, spec=self.spec.replace(invalid_rows="skip"))
        self.recorded = replace(join_answers(lenient, [], self.matcher).dataset, spec=plain.spec)
        self._joining = threading.Lock()
        self._last: tuple[Sequence[Answer], Answered] | None = None

    def answered(self, answers: Sequence[Answer] | None = None) -> Answered:
        """The data as training would see it now, or after just `answers`."""
        answers = self.log.every() if answers is None else answers
        with self._joining:
            if self._last is None or self._last[0] != answers:
                self._last = answers, join_answers(self.unanswered, answers, self.matcher)
            return self._last[1]

    def contradicts_record(self, case: int, answers: Sequence[Answer]) -> bool:
        one = replace(self.recorded[np.array([case])], problems=[])
        return bool(join_answers(one, answers).disputed)

    def save(self, case: int, answer: Answer) -> None:
        self.log.remember({answer.case_key: fingerprints(self.unanswered, [case])[0]})
        self.log.add(answer)

    def case_name(self, case: int) -> str:
        return " ".join(map(str, self.unanswered.cases.ids[[case]].to_frame().iloc[0]))

    def finding_names(self, case: int) -> dict[str, str]:
        """The findings' names, such as "crack 2", by key. A view's only finding has no number."""
        places = self.matcher.findings(case)
        several = {view for view, row in places.values() if row > 0}
        return {
            key: f"{view} {row + 1}" if view in several else view
            for key, (view, row) in places.items()
        }

    def exported(self) -> pd.DataFrame:
        return answer_sheet(self.answered(), self.matcher)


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
