"""Turns a request into an answer that can be stored, or says why it cannot be yet."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from molcore import MolError
from molcore_flows._reviewing.data import Question, ReviewData, Snapshot
from molcore_flows._reviewing.requests import AnswerRequest
from molcore_schemas.internal import Answer, AnswerKind, Queue, finding_texts


class NeedsConfirmation(MolError):
    """An answer that is stored only once its grader has said yes. The message is the question."""


def as_answer(
    data: ReviewData, request: AnswerRequest, question: Question, snapshot: Snapshot
) -> Answer:
    """Raises `MolError` if the answer makes no sense, or contradicts its grader's others."""
    case, finding, piece = question
    grader = snapshot.spelling(request.grader)
    earlier = snapshot.answers_by(grader, case, request.queue)
    given = {data.question_of(answer): answer.grade for answer in earlier if answer.grade}
    _check_verdict(data, request, question)
    if request.verdict == AnswerKind.GRADE and request.queue == Queue.NEW:
        _check_parts(data.scale, request.grade, question, given)
    answer = Answer(
        grader,
        request.queue,
        data.unanswered.keys[case],
        data.matcher.key(case),
        data.matcher.key(case, finding),
        request.verdict,
        grade=request.grade,
        recorded=request.recorded if request.queue != Queue.NEW and not piece else "",
        note=request.note.strip(),
        piece=_mark(data, request, question),
    )
    if piece:
        key = data.matcher.pieces.key(piece)
        described = data.matcher.pieces.described(piece, key)
        return replace(answer, key=key, view=piece.view, piece=described, finishes=False)
    if finding:
        view, at = finding
        described = finding_texts(data.unanswered.cases[[case]], view)[at]
        is_last = {*given, question}.issuperset(data.ungraded_findings(case))
        return replace(
            answer, view=view, findings=described, finishes=is_last and bool(answer.grade)
        )
    return answer


def _check_verdict(data: ReviewData, request: AnswerRequest, question: Question) -> None:
    kind = request.verdict
    is_new = request.queue == Queue.NEW
    graded = kind in (AnswerKind.GRADE, AnswerKind.AT_LEAST)
    if request.grade not in (data.scale if graded else [""]):
        raise MolError(f"The verdict '{kind}' cannot have the grade {request.grade!r}.")
    if question.finding and kind == AnswerKind.AT_LEAST:
        raise MolError(f"A single {question.kind} takes an exact grade.")
    settles_piece = question.piece and request.queue == Queue.DISPUTES
    if question.finding and not (is_new or settles_piece):
        raise MolError(f"A single {question.kind} is graded only in a new case.")
    if kind == AnswerKind.AT_LEAST and not is_new:
        raise MolError("Only an exact grade can confirm or replace another.")


def _check_parts(
    scale: list[str], grade: str, question: Question, given: dict[Question | None, str]
) -> None:
    """Refuse a grade below one that the same grader has `given` to a part of the same thing."""
    for part, its_grade in given.items():
        if part is None or part == question or question.piece or its_grade not in scale:
            continue
        lies_within = part.finding and question.finding in (None, part.finding)
        if lies_within and scale.index(its_grade) > scale.index(grade):
            raise MolError(
                f"You graded one of its {part.kind}s {its_grade}, so the {question.kind} is at "
                f"least that. Undo the {part.kind}'s grade first, if it was wrong."
            )


def _mark(data: ReviewData, request: AnswerRequest, question: Question) -> str:
    """The request's mark as it is stored, once it is known that training could use it."""
    if request.mark is None:
        return ""
    piece = request.mark.find(data)
    owners = (Question(piece.case), Question(piece.case, piece.finding))
    if question not in owners or not request.grade:
        raise MolError("A mark needs a grade, of its own finding or of the case.")
    return data.matcher.pieces.described(piece)


def repeats(answer: Answer, stored: Answer) -> bool:
    """Whether it is the same answer again, as when the first reply was lost."""
    return replace(stored, id=None, time="", saw_guess=False, finishes=answer.finishes) == answer


def doubts(answer: Answer, unseen: list[Answer], unused: bool) -> Iterator[str]:
    """What the grader must be asked first. `unseen` came after their page showed the case."""
    what = "piece" if answer.is_about_a_piece else "case"
    for other in unseen:
        said = other.grade or other.verdict
        overlaps = other.finishes or other.key == answer.key
        if other.verdict == AnswerKind.SKIP or other.queue != answer.queue or not overlaps:
            continue
        if other.grader == answer.grader:
            yield f"You have already answered this {what} ({said}), perhaps on another device."
        elif other.grade and answer.queue != Queue.NEW:
            yield f"{other.grader} has meanwhile graded this {what} {said}."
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
