"""The data under review, and who has answered what of it."""

from __future__ import annotations

import threading
import zlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from molcore.internal import UNKNOWN
from molcore_schemas import Spec, load_dataset
from molcore_schemas.internal import (
    Answer,
    Answered,
    AnswerKind,
    FindingPlace,
    Matcher,
    Piece,
    Queue,
    answer_sheet,
    finding_rows,
    fingerprints,
    join_answers,
    open_answers,
    standing,
)

TALLIED = ("graded", "findings", "pieces", "audited", "settled", "cannot_tell", "skipped")
"""What is counted of a grader's work. `graded` is of new cases, whole or by their findings."""


class Question(NamedTuple):
    """What a grader is asked about: a case, named by its position, or a finding or piece of it."""

    case: int
    finding: FindingPlace | None = None
    piece: Piece | None = None

    @classmethod
    def about(cls, piece: Piece) -> Question:
        return cls(piece.case, piece.finding, piece)

    @property
    def kind(self) -> str:
        if self.piece:
            return "piece"
        return "finding" if self.finding else "case"


class ReviewData:
    """A spec's data, read once, and its answers, which may keep coming.

    Attributes
    ----------
    data_dir : that with which the spec was loaded.
    unanswered : the data with no grade from a worksheet or from the page.
    recorded : the data with the grades of its worksheets.
    """

    def __init__(self, spec: Spec, data_dir: Path | str | None = None) -> None:
        self.data_dir = data_dir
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
        self._finding_ranks = self.recorded.finding_ranks
        self._questions: dict[tuple[str, str], Question | None] = {}
        self.version = cache(self._version)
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

    def question_of(self, answer: Answer) -> Question | None:
        """What an answer is about. None if that is no longer in the data."""
        names = (answer.key, answer.piece)
        if names not in self._questions:
            self._questions[names] = self._find_question(answer)
        return self._questions[names]

    def _find_question(self, answer: Answer) -> Question | None:
        if answer.is_about_a_piece:
            piece = self.matcher.pieces.find(answer.key)
            return piece and Question.about(piece)
        case = self.matcher.position(answer.key)
        if case is None:
            return None
        if not answer.view:
            return Question(case)
        finding = self.matcher.graded_finding(answer, case)
        return finding and Question(case, finding)

    def picked(self, case: int, pick: Mapping[str, Any]) -> Question:
        """The question in a row of `active.suggest`, or of a table of findings or pieces."""
        if pd.notna(pick.get("column")):
            return Question.about(self.matcher.pieces.picked(case, pick))
        if pd.isna(pick.get("view")):
            return Question(case)
        return Question(case, self.matcher.picked(case, pick))

    def ungraded_findings(self, case: int) -> list[Question]:
        """The findings of a case that have no grade on record."""
        return [
            Question(case, (view, int(at)))
            for view, ranks in self._finding_ranks.items()
            for at in np.flatnonzero(ranks[finding_rows(self.unanswered, case, view)] == UNKNOWN)
        ]

    def _version(self, case: int, finding: FindingPlace, column: str) -> int:
        """A number that changes with whatever could move a place in this cell."""
        content = self.matcher.pieces.content(case, *finding, column)
        if content is None:
            return 0
        as_written = content.cell if isinstance(content.cell, str) else ""
        return zlib.crc32(as_written.encode(errors="replace"), content.digest)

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
    """The log as it is at one moment, sorted by question. Cases are named by their position.

    Attributes
    ----------
    every : all answers, the undone ones too.
    last_id : the id of the latest of them.
    graders : the names of all who have answered, in order.
    by_case, by_question : the answers that stand, oldest first.
    """

    def __init__(self, data: ReviewData) -> None:
        self.every = data.log.every()
        self.last_id = max((answer.id or 0 for answer in self.every), default=0)
        self.graders = sorted({answer.grader for answer in self.every})
        self.by_case: dict[int, list[Answer]] = defaultdict(list)
        self.by_question: dict[Question, list[Answer]] = defaultdict(list)
        self._closed: dict[str, dict[Question, set[str]]] = defaultdict(dict)
        graded_findings = defaultdict(set)
        for answer in standing(self.every):
            question = data.question_of(answer)
            if question is None:
                continue
            self.by_case[question.case].append(answer)
            self.by_question[question].append(answer)
            if answer.verdict != AnswerKind.SKIP:
                self._closed[answer.queue].setdefault(question, set()).add(answer.grader)
            if question.kind == "finding" and answer.grade:
                graded_findings[question.case, answer.grader].add(question)
        self._by_findings = {
            (case, grader)
            for (case, grader), graded in graded_findings.items()
            if graded.issuperset(data.ungraded_findings(case))
        }
        for case, grader in sorted(self._by_findings):
            self._closed[Queue.NEW].setdefault(Question(case), set()).add(grader)
        self._finished = {
            queue: {
                asked.case: by for asked, by in self._closed[queue].items() if not asked.finding
            }
            for queue in Queue
        }

    def answers_by(self, grader: str, case: int, queue: str) -> list[Answer]:
        """What a grader has said in a queue about a case, its findings and its pieces."""
        answers = self.by_case.get(case, [])
        return [answer for answer in answers if answer.grader == grader and answer.queue == queue]

    def answers_to(self, question: Question, grader: str, queue: str) -> list[Answer]:
        answers = self.by_question.get(question, [])
        return [answer for answer in answers if answer.grader == grader and answer.queue == queue]

    def spelling(self, grader: str) -> str:
        """The name as it was first typed, so that "ann" and "Ann" are one grader."""
        typed = " ".join(grader.split())
        for answer in self.every:
            if answer.grader.casefold() == typed.casefold():
                return answer.grader
        return typed

    def closed(self, queue: str) -> dict[Question, set[str]]:
        """For each question that is done with in this queue, by whom.

        A grader who has graded every finding of a case is done with that case too.
        """
        return self._closed[queue]

    def finished(self, queue: Queue) -> dict[int, set[str]]:
        """The same as `closed`, for just the whole cases."""
        return self._finished[queue]

    def skipped(self, grader: str, queue: str) -> list[Question]:
        """The questions that the grader has put off, the longest ago first."""
        skips = {
            question: answer.id or 0
            for question, answers in self.by_question.items()
            for answer in answers
            if (answer.grader, answer.queue, answer.verdict) == (grader, queue, AnswerKind.SKIP)
        }
        return sorted(skips, key=skips.__getitem__)

    def tally(self, grader: str) -> dict[str, int]:
        """For each of `TALLIED`, the number of questions that the grader has answered so."""
        outcomes = {
            (_outcome(answer, question), question)
            for question, answers in self.by_question.items()
            for answer in answers
            if answer.grader == grader
        }
        outcomes |= {("graded", Question(case)) for case, by in self._by_findings if by == grader}
        counts = Counter(outcome for outcome, _ in outcomes)
        return {outcome: counts[outcome] for outcome in TALLIED}


def _outcome(answer: Answer, question: Question) -> str:
    if not answer.grade:
        return "skipped" if answer.verdict == AnswerKind.SKIP else "cannot_tell"
    if answer.queue != Queue.NEW:
        return "audited" if answer.queue == Queue.AUDIT else "settled"
    return {"case": "graded", "finding": "findings", "piece": "pieces"}[question.kind]
