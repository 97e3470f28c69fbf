"""What the page can ask for: the next case, an answer, an undo, a guess. No HTTP is in here."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, StringConstraints

from molcore import MolError
from molcore.internal import Rewritten
from molcore_flows._fitting.recipe import Recipe
from molcore_flows._reviewing.cards import card, summary
from molcore_flows._reviewing.data import ReviewData, Snapshot
from molcore_flows._reviewing.overview import agreement
from molcore_flows._reviewing.queues import AuditCases, CaseQueue, Disputes, NewCases
from molcore_schemas.internal import Answer, AnswerKind, Queue, finding_texts, standing

MAX_NOTE = 5_000
HISTORY = 100
"""How many of a grader's latest answers the page lists."""


class GraderRequest(BaseModel):
    """Who asks, and in which queue."""

    model_config = ConfigDict(extra="forbid", frozen=True)
    grader: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80)]
    queue: Queue = Queue.NEW


class CaseRequest(GraderRequest):
    """`key` is that of a case or, to grade one finding, that finding's."""

    key: str


class Mark(BaseModel):
    """The piece that a grader points to. `finding` is a key, and `place` has whole numbers."""

    model_config = ConfigDict(extra="forbid", frozen=True)
    finding: str
    column: str
    place: dict[str, NonNegativeInt]


class AnswerRequest(CaseRequest):
    """A grader's answer. Grades are sent as text, so a page left open cannot shift them.

    `recorded` is the grade on record that the page showed, and `as_of` the last answer that it
    knew of. `replace` is the grader's yes to the question of `NeedsConfirmation`.
    """

    verdict: AnswerKind
    grade: str = ""
    recorded: str = ""
    as_of: int = 0
    replace: bool = False
    note: Annotated[str, Field(max_length=MAX_NOTE)] = ""
    mark: Mark | None = None


class UndoRequest(GraderRequest):
    """It names its answer, so that sending it twice undoes no second one."""

    answer: int


class NeedsConfirmation(MolError):
    """An answer that is stored only once its grader has said yes. The message is the question."""


class ReviewService:
    """One spec's review, for any number of graders. All that must last is in the answers' file."""

    def __init__(self, data: ReviewData, recipe: Recipe, batch: int, overlap: float) -> None:
        data.log.create()
        self.data = data
        self.new = NewCases(data, recipe, batch, overlap)
        self.audit = AuditCases(data, recipe)
        self._queues: dict[str, CaseQueue] = {
            Queue.NEW: self.new,
            Queue.AUDIT: self.audit,
            Queue.DISPUTES: Disputes(data),
        }
        self._answering = threading.Lock()

    def next(self, request: GraderRequest) -> dict[str, Any]:
        """The case that the grader holds or, if there is none, the next one for them."""
        data = self.data
        snapshot = Snapshot(data)
        grader = snapshot.spelling(request.grader)
        queue = self._queues[request.queue]
        offers = queue.offers(grader, snapshot)
        case = data.matcher.position(data.log.held(grader, request.queue) or "")
        if case is None or not queue.is_open(case, grader, snapshot):
            data.log.release(grader, request.queue)
            cases = _skipped_last(offers, snapshot.skipped(grader, request.queue))
            keys = map(data.matcher.key, cases)
            alone = request.queue != Queue.DISPUTES
            claimed = data.log.claim(grader, request.queue, keys, snapshot.last_id, alone=alone)
            case = data.matcher.position(claimed or "")
        history = [answer for answer in standing(snapshot.every) if answer.grader == grader]
        return {
            "name": data.spec.name,
            "scale": data.scale,
            "grader": grader,
            "queue": request.queue,
            "as_of": snapshot.last_id,
            "card": None if case is None else card(data, snapshot, case, grader, request.queue),
            "history": [summary(data, answer) for answer in reversed(history[-HISTORY:])],
        }

    def answer(self, request: AnswerRequest) -> dict[str, Any]:
        """Store the answer, and only then return what to show next."""
        with self._answering:
            snapshot = Snapshot(self.data)
            case = self._case(request.key)
            answer = self._as_answer(request, case, snapshot)
            unused = False
            if answer.queue == Queue.NEW and answer.grade:
                earlier = snapshot.answers_by(answer.grader, case, answer.queue)
                unused = self.data.contradicts_record(case, [*earlier, answer])
            answers = snapshot.by_case.get(case, [])
            unseen = [other for other in answers if (other.id or 0) > request.as_of]
            # The same answer comes again when its reply was lost.
            if not any(_repeats(answer, other) for other in unseen):
                questions = [] if request.replace else list(_questions(answer, unseen, unused))
                if questions:
                    raise NeedsConfirmation(" ".join(questions), code="needs-confirmation")
                self.data.save(case, answer)
        return self.next(request) | {"unused": unused}

    def undo(self, request: UndoRequest) -> dict[str, Any]:
        """Take back one of the grader's answers, and show its case again if that is still free."""
        data = self.data
        snapshot = Snapshot(data)
        grader = snapshot.spelling(request.grader)
        answer = next((each for each in snapshot.every if each.id == request.answer), None)
        if answer is None or answer.grader != grader:
            raise MolError("You gave no such answer. Load the page again.")
        if not answer.undone:
            data.log.undo(answer)
        snapshot = Snapshot(data)
        queue = self._queues[answer.queue]
        case = data.matcher.position(answer.case_key)
        if case is not None and queue.is_open(case, grader, snapshot):
            alone = answer.verdict == AnswerKind.SKIP or not queue.is_shared(case)
            data.log.claim(grader, answer.queue, [answer.case_key], snapshot.last_id, alone=alone)
        shown = self.next(GraderRequest(grader=grader, queue=Queue(answer.queue)))
        return shown | {"undone": summary(data, answer)}

    def guess(self, request: CaseRequest) -> dict[str, Any]:
        """What the model makes of a case. It is not sent to the page until it is asked for."""
        data = self.data
        case = self._case(request.key)
        found = (self.audit if request.queue == Queue.AUDIT else self.new).guess(case)
        data.log.note_guess(Snapshot(data).spelling(request.grader), data.matcher.key(case))
        keys = {place: key for key, place in data.matcher.findings(case).items()}
        return found | {"grade": data.scale[found["rank"]], "driver": keys.get(found["driver"])}

    def progress(self, request: GraderRequest) -> dict[str, Any]:
        """How far each queue is. `waiting` says whether a case is free, without taking it."""
        data = self.data
        snapshot = Snapshot(data)
        grader = snapshot.spelling(request.grader)
        offers = self._queues[request.queue].offers(grader, snapshot)
        queues = {}
        for name, queue in self._queues.items():
            finished = snapshot.finished(name)
            yours = sum(grader in graders for graders in finished.values())
            queues[name] = {"done": len(finished), "yours": yours, **queue.progress(snapshot)}
        taken = set()
        if request.queue != Queue.DISPUTES:  # everybody sees those
            holds = [hold for hold in data.log.holds() if hold.queue == request.queue]
            taken = {hold.case_key for hold in holds if hold.grader != grader}
        opinions = data.answered(snapshot.every).opinions.values()
        pairs = [list(ranks.values())[:2] for ranks in opinions if len(ranks) > 1]
        return {
            "queues": queues,
            "waiting": any(data.matcher.key(case) not in taken for case in offers),
            "agreement": agreement(pairs, len(data.scale)) if pairs else None,
        }

    def _case(self, key: str) -> int:
        case = self.data.matcher.position(key)
        if case is None:
            raise MolError("The data no longer has this case. Load the page again.")
        return case

    def _as_answer(self, request: AnswerRequest, case: int, snapshot: Snapshot) -> Answer:
        data = self.data
        grader = snapshot.spelling(request.grader)
        findings = card(data, snapshot, case, grader, request.queue)["findings"]
        place = data.matcher.findings(case).get(request.key)
        if place is None and request.key != data.matcher.key(case):
            raise MolError("The case no longer has this finding. Load the page again.")
        finding_grades = [finding["answer"] for finding in findings if finding["answer"]]
        self._check(request, place is not None, finding_grades)
        view = described = ""
        finishes = True
        if place is not None:
            view, row = place
            described = finding_texts(data.unanswered.cases[[case]], view)[row]
            others = [finding for finding in findings if finding["key"] != request.key]
            finishes = all(finding["answer"] or finding["recorded"] for finding in others)
        return Answer(
            grader,
            request.queue,
            data.unanswered.keys[case],
            data.matcher.key(case),
            request.key,
            request.verdict,
            view,
            described,
            request.grade,
            request.recorded if request.queue != Queue.NEW else "",
            request.note.strip(),
            finishes=finishes,
            piece=self._piece(request, case),
        )

    def _piece(self, request: AnswerRequest, case: int) -> str:
        """The request's mark as it is stored, once it is known that training could use it."""
        mark = request.mark
        if mark is None:
            return ""
        place = self.data.matcher.findings(case).get(mark.finding)
        about = (mark.finding, self.data.matcher.key(case))
        if place is None or request.key not in about or request.verdict != AnswerKind.GRADE:
            raise MolError("A mark needs an exact grade, of its own finding or of the case.")
        view, row = place
        piece = mark.place | {"column": mark.column}
        one = self.data.unanswered.cases[[case]]
        cell = one.findings(view).iloc[row].get(mark.column)
        if one.types.get(mark.column) == "text" and {"start", "end"} <= set(mark.place):
            # Like its finding's key, a stored mark must outlast a change of the file to CRLF.
            span = (mark.place["start"], mark.place["end"])
            piece["start"], piece["end"] = Rewritten(str(cell)).composed().in_text(span)
        # This raises if the piece does not lie in a column that is cut.
        one.with_deciding_pieces({view: [piece] * len(one.findings(view))})
        return json.dumps(piece | {"finding": mark.finding})

    def _check(self, request: AnswerRequest, of_finding: bool, finding_grades: list[str]) -> None:
        """Refuse an answer that makes no sense, or contradicts this grader's `finding_grades`."""
        kind = request.verdict
        scale = self.data.scale
        is_new = request.queue == Queue.NEW
        graded = kind in (AnswerKind.GRADE, AnswerKind.AT_LEAST)
        if request.grade not in (scale if graded else [""]):
            raise MolError(f"The verdict '{kind}' cannot have the grade {request.grade!r}.")
        if of_finding and (kind != AnswerKind.GRADE or not is_new):
            raise MolError("A single finding takes an exact grade, and only in a new case.")
        if kind == AnswerKind.AT_LEAST and not is_new:
            raise MolError("Only an exact grade can confirm or replace another.")
        if kind == AnswerKind.GRADE and is_new and not of_finding:
            worst = max(finding_grades, key=scale.index, default=request.grade)
            if scale.index(worst) > scale.index(request.grade):
                raise MolError(
                    f"You graded one of its findings {worst}, so the case is at least that. "
                    "Grade that finding again, or undo it."
                )


def _repeats(answer: Answer, stored: Answer) -> bool:
    return replace(stored, id=None, time="", saw_guess=False) == answer


def _questions(answer: Answer, unseen: list[Answer], unused: bool) -> Iterator[str]:
    """What the grader must be asked first. `unseen` came after their page showed the case."""
    for other in unseen:
        said = other.grade or other.verdict
        if other.verdict == AnswerKind.SKIP or other.queue != answer.queue:
            continue
        if other.grader == answer.grader and (other.finishes or other.key == answer.key):
            yield f"You have already answered this case ({said}), perhaps on another device."
        elif other.grade and answer.queue != Queue.NEW:
            yield f"{other.grader} has meanwhile graded this case {said}."
        else:
            continue
        yield f"Save {answer.grade or answer.verdict} all the same?"
        break
    if unused:
        yield (
            f"{answer.grade} contradicts what is on record, so it is not used until somebody "
            "settles the case under Disagreements. Save it?"
        )
    elif answer.queue != Queue.NEW and answer.grade not in ("", answer.recorded):
        change = f"Replace {answer.recorded} with" if answer.recorded else "Settle it as"
        yield f"{change} {answer.grade}?"


def _skipped_last(offers: Iterable[int], skipped: list[int]) -> Iterator[int]:
    """The offers, with those that were skipped at the end, in the order of `skipped`."""
    on_offer = dict.fromkeys(skipped, False)
    for case in offers:
        if case in on_offer:
            on_offer[case] = True
        else:
            yield case
    yield from filter(on_offer.__getitem__, skipped)
