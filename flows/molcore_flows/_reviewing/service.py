"""What the page can ask for: the next question, an answer, an undo, a guess. No HTTP is in here."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from molcore import MolError
from molcore_flows._fitting.recipe import Recipe
from molcore_flows._reviewing.agreement import agreement
from molcore_flows._reviewing.answering import NeedsConfirmation, as_answer, doubts, repeats
from molcore_flows._reviewing.cards import card, summary
from molcore_flows._reviewing.data import TALLIED, Question, ReviewData, Snapshot
from molcore_flows._reviewing.model_service import ModelService
from molcore_flows._reviewing.new_cases import NewCases
from molcore_flows._reviewing.queues import AuditCases, Disputes, QuestionQueue
from molcore_flows._reviewing.requests import (
    AnswerRequest,
    GraderRequest,
    QuestionRequest,
    UndoRequest,
)
from molcore_schemas.internal import AnswerKind, Queue, standing

HISTORY = 100
"""How many of a grader's latest answers the page lists."""


class ReviewService:
    """One spec's review, for any number of graders. All that must last is in the answers' file.

    A grader holds a whole case, whichever part of it they are asked about.
    """

    def __init__(
        self, data: ReviewData, recipe: Recipe, batch: int, overlap: float, query: str = "case"
    ) -> None:
        data.log.create()
        self.data = data
        self.new = NewCases(data, recipe, batch, overlap, query)
        self.models = ModelService(data, self.new)
        self.audit = AuditCases(data, recipe)
        self._queues: dict[Queue, QuestionQueue] = {
            Queue.NEW: self.new,
            Queue.AUDIT: self.audit,
            Queue.DISPUTES: Disputes(data),
        }
        self._answering = threading.Lock()

    def next(self, request: GraderRequest) -> dict[str, Any]:
        """The question that the grader has or, if there is none, the next one for them."""
        snapshot = Snapshot(self.data)
        grader = snapshot.spelling(request.grader)
        question = None
        if request.take:
            question = self._hand_out(grader, request.queue, self._wanted(request), snapshot)
        return self._state(grader, request.queue, question, snapshot)

    def answer(self, request: AnswerRequest) -> dict[str, Any]:
        """Store the answer, and only then return what to show next."""
        data = self.data
        with self._answering:
            snapshot = Snapshot(data)
            question = request.find(data)
            case = question.case
            answer = as_answer(data, request, question, snapshot)
            unused = False
            if answer.queue == Queue.NEW and answer.grade:
                earlier = snapshot.answers_by(answer.grader, case, answer.queue)
                unused = data.contradicts_record(case, [*earlier, answer])
            answers = snapshot.by_case.get(case, [])
            unseen = [other for other in answers if (other.id or 0) > request.as_of]
            if not any(repeats(answer, other) for other in unseen):
                asked = [] if request.replace else list(doubts(answer, unseen, unused))
                if asked:
                    raise NeedsConfirmation(" ".join(asked), code="needs-confirmation")
                data.save(case, answer)
        return self.next(request) | {"unused": unused, "saved": summary(data, answer)}

    def undo(self, request: UndoRequest) -> dict[str, Any]:
        """Take back one of the grader's answers, and ask its question again if that is free."""
        data = self.data
        snapshot = Snapshot(data)
        grader = snapshot.spelling(request.grader)
        answer = next((each for each in snapshot.every if each.id == request.answer), None)
        if answer is None or answer.grader != grader:
            raise MolError("You gave no such answer. Load the page again.")
        if not answer.undone:
            data.log.undo(answer)
        snapshot = Snapshot(data)
        name = Queue(answer.queue)
        queue = self._queues[name]
        undone = data.question_of(answer)
        back = None
        if undone:  # a finding may have been graded in the course of its whole case
            again = self._still_open([undone, Question(undone.case)], grader, name, snapshot)
            alone = answer.verdict == AnswerKind.SKIP or not queue.is_shared(undone)
            back = self._claim(grader, name, again, snapshot, alone=alone)
        question = back or self._hand_out(grader, name, self._wanted(request), snapshot)
        state = self._state(grader, name, question, snapshot)
        return state | {"undone": summary(data, answer), "is_back": back is not None}

    def keep(self, request: GraderRequest) -> dict[str, Any]:
        """Renew the hold of an open page. `taken` says that its case has passed to another."""
        snapshot = Snapshot(self.data)
        grader = snapshot.spelling(request.grader)
        wanted = self._wanted(request)
        if self.data.log.held(grader, request.queue) or wanted is None:
            return {"taken": False}
        shown = self._still_open([wanted], grader, request.queue, snapshot)
        alone = request.queue != Queue.DISPUTES
        return {"taken": not self._claim(grader, request.queue, shown, snapshot, alone=alone)}

    def leave(self, request: GraderRequest) -> dict[str, Any]:
        """Free what the grader holds, as their page closes or passes to another name."""
        grader = Snapshot(self.data).spelling(request.grader)
        for queue in Queue:
            self.data.log.release(grader, queue)
        return {}

    def guess(self, request: QuestionRequest) -> dict[str, Any]:
        """What the model makes of a question. It is not sent to the page until it is asked for."""
        data = self.data
        question = request.find(data)
        found = (self.audit if request.queue == Queue.AUDIT else self.new).guess(question)
        data.log.note_guess(
            Snapshot(data).spelling(request.grader), data.matcher.key(question.case)
        )
        keys = {place: key for key, place in data.matcher.findings(question.case).items()}
        return found | {"grade": data.scale[found["rank"]], "driver": keys.get(found["driver"])}

    def progress(self, request: GraderRequest) -> dict[str, Any]:
        """How far each queue is. `waiting` says whether a question is free, without taking it."""
        data = self.data
        snapshot = Snapshot(data)
        grader = snapshot.spelling(request.grader)
        offers = self._queues[request.queue].offers(grader, snapshot)
        queues = {
            name: {"done": len(snapshot.closed(name)), **queue.progress(grader, snapshot)}
            for name, queue in self._queues.items()
        }
        others = [snapshot.tally(other) for other in snapshot.graders if other != grader]
        taken = set()
        if request.queue != Queue.DISPUTES:  # everybody sees those
            holds = [hold for hold in data.log.holds() if hold.queue == request.queue]
            taken = {hold.case_key for hold in holds if hold.grader != grader}
        return {
            "queues": queues,
            "yours": snapshot.tally(grader),
            "others": {name: sum(tally[name] for tally in others) for name in TALLIED},
            "waiting": any(data.matcher.key(question.case) not in taken for question in offers),
            "agreement": agreement(data, snapshot).team,
        }

    def _wanted(self, request: GraderRequest) -> Question | None:
        with suppress(MolError):  # the data may have changed since the page had it
            return request.wanted.find(self.data) if request.wanted else None
        return None

    def _still_open(
        self, questions: Iterable[Question | None], grader: str, name: Queue, snapshot: Snapshot
    ) -> list[Question]:
        queue = self._queues[name]
        return [each for each in questions if each and queue.is_open(each, grader, snapshot)]

    def _hand_out(
        self, grader: str, name: Queue, wanted: Question | None, snapshot: Snapshot
    ) -> Question | None:
        """Go on with the case that the grader holds, or else claim `wanted` or the best offer."""
        data = self.data
        offers = self._queues[name].offers(grader, snapshot)
        case = data.matcher.position(data.log.held(grader, name) or "")
        # Where parts are asked about, a hold does not say which. The page does, as `wanted`.
        is_whole = name != Queue.NEW or self.new.query == "case"
        held = Question(case) if case is not None and is_whole else None
        resumed = self._still_open([wanted, held], grader, name, snapshot)
        for question in resumed:
            if question.case == case:
                return question
        data.log.release(grader, name)
        questions = chain(resumed, _skipped_last(offers, snapshot.skipped(grader, name)))
        return self._claim(grader, name, questions, snapshot, alone=name != Queue.DISPUTES)

    def _claim(
        self,
        grader: str,
        name: Queue,
        questions: Iterable[Question],
        snapshot: Snapshot,
        *,
        alone: bool,
    ) -> Question | None:
        """Hold the case of the first question that is free, and return that question."""
        tried: dict[str, Question] = {}

        def keys() -> Iterator[str]:
            for question in questions:
                key = self.data.matcher.key(question.case)
                tried[key] = question
                yield key

        claimed = self.data.log.claim(grader, name, keys(), snapshot.last_id, alone=alone)
        return tried.get(claimed or "")

    def _state(
        self, grader: str, name: Queue, question: Question | None, snapshot: Snapshot
    ) -> dict[str, Any]:
        data = self.data
        history = [answer for answer in standing(snapshot.every) if answer.grader == grader]
        return {
            "name": data.spec.name,
            "scale": data.scale,
            "grader": grader,
            "graders": snapshot.graders,
            "queue": name,
            "query": self.new.query,
            "as_of": snapshot.last_id,
            "card": question and card(data, snapshot, question, grader, name),
            "history": [summary(data, answer) for answer in reversed(history[-HISTORY:])],
        }


def _skipped_last(offers: Iterable[Question], skipped: list[Question]) -> Iterator[Question]:
    """The offers, with those that were skipped at the end, in the order of `skipped`."""
    on_offer = dict.fromkeys(skipped, False)
    for question in offers:
        if question in on_offer:
            on_offer[question] = True
        else:
            yield question
    yield from filter(on_offer.__getitem__, skipped)
