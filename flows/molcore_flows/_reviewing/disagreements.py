"""The lists for the team's lead: who said what where answers differ, and what graders marked."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from molcore.internal import UNKNOWN
from molcore.pieces import Patches
from molcore_flows._reviewing.agreement import Opinion, opinions_of
from molcore_flows._reviewing.data import ReviewData, Snapshot
from molcore_schemas.internal import Answer, Answered, AnswerKind, Piece, Queue

LONGEST_QUOTE = 300
WAITING = "waiting"
UNSURE = "could not tell"


def disagreements(data: ReviewData, snapshot: Snapshot) -> list[dict[str, Any]]:
    """A row for each case on which answers differ or differed, or that somebody could not tell.

    Those that wait to be settled come first.
    """
    answered = data.answered(snapshot.every)
    opinions = opinions_of(snapshot, answered)
    statuses = {answer.id: status for answer, status in answered.outcomes}
    rows = []
    for case, answers in snapshot.by_case.items():
        said = [answer for answer in answers if answer.verdict != AnswerKind.SKIP]
        if case in answered.disputed:
            status = WAITING
        else:
            status = _how_it_ended(data, said, list(opinions.get(case, {}).values()), statuses)
        if status:
            rows.append(
                {
                    "case": data.case_name(case),
                    "status": status,
                    "record": _record(data, case),
                    "answers": [_in_words(data, case, answer) for answer in said],
                }
            )
    return sorted(rows, key=lambda row: (row["status"] != WAITING, row["status"] == UNSURE))


def _how_it_ended(
    data: ReviewData, said: list[Answer], opinions: list[Opinion], statuses: dict[int | None, str]
) -> str:
    """The status of a case that does not wait. It is empty if nobody differed or was unsure."""
    checks = [answer for answer in said if answer.queue != Queue.NEW and answer.grade in data.scale]
    of_case = [answer for answer in checks if not answer.is_about_a_piece]
    if of_case:
        last = of_case[-1]
        rank = data.scale.index(last.grade)
        if any(answer.queue == Queue.DISPUTES for answer in of_case):
            return f"settled as {last.grade} by {last.grader}"
        is_overruled = any(not each.low <= rank <= each.high for each in opinions)
        if is_overruled or any(answer.grade != last.grade for answer in of_case):
            return f"overruled as {last.grade} by {last.grader}, in the audit"
    differing = [answer for answer in said if statuses[answer.id] == "differs"]
    if differing:
        part = "piece" if all(answer.is_about_a_piece for answer in differing) else "finding"
        return f"agreed on the case, but not on a {part}"
    if len(checks) > len(of_case):
        last = [answer for answer in checks if answer.is_about_a_piece][-1]
        return f"a piece settled as {last.grade} by {last.grader}"
    return UNSURE if any(answer.verdict == AnswerKind.CANNOT_TELL for answer in said) else ""


def _record(data: ReviewData, case: int) -> list[str]:
    """What the user's files and worksheets say of the case, its findings and its pieces."""
    one = data.recorded[np.array([case])]
    scale = data.scale
    low, high = (int(bound[0]) for bound in one.bounds)
    lines = []
    if low == high:
        lines.append(scale[low])
    if 0 < low < high:
        lines.append(f"at least {scale[low]}")
    if low < high < len(scale) - 1:
        lines.append(f"at most {scale[high]}")
    names = data.finding_names(case)
    ranks = one.finding_ranks
    for key, (view, at) in data.matcher.findings(case).items():
        if ranks[view][at] != UNKNOWN:
            lines.append(f"{names[key]}: {scale[ranks[view][at]]}")
    if one.n_graded_pieces:
        for row in one.cases.piece_grades().to_dict("records"):
            described = data.matcher.pieces.described(data.matcher.pieces.picked(case, row))
            lines.append(f"{row['grade']}, of {_piece_in_words(described)}")
    return lines


def _in_words(data: ReviewData, case: int, answer: Answer) -> str:
    words = answer.grader
    if answer.view and not answer.is_about_a_piece:
        words += f", {data.finding_names(case).get(answer.key, answer.view)}"
    words += f": {_verdict(answer)}"
    if answer.piece:
        how = "marking" if answer.has_mark else "of"
        words += f", {how} {_piece_in_words(_described(data, answer))}"
    return f"{words} ({answer.note})" if answer.note else words


def _verdict(answer: Answer) -> str:
    if answer.verdict == AnswerKind.GRADE:
        return answer.grade
    return f"{answer.verdict} {answer.grade}".strip()


def marks(data: ReviewData, answered: Answered) -> list[dict[str, Any]]:
    """A row for each mark that was not taken back, the latest first."""
    rows = []
    for answer, _ in reversed(answered.outcomes):
        status = answered.marks.get(answer.id)
        if status not in (None, "undone", "replaced"):
            rows.append(
                {
                    "case": answer.case_name,
                    "grader": answer.grader,
                    "grade": _verdict(answer),
                    "piece": _piece_in_words(_described(data, answer)),
                    "status": status,
                    "patch": _patch(data, data.matcher.pieces.of(answer)),
                }
            )
    return rows


def _described(data: ReviewData, answer: Answer) -> str:
    """An answer's piece at today's place, or else as it was stored."""
    piece = data.matcher.pieces.of(answer)
    return answer.piece if piece is None else data.matcher.pieces.described(piece, answer.key)


def _piece_in_words(described: str) -> str:
    piece = json.loads(described)
    if piece.get("text"):
        text = " ".join(piece["text"].split())
        return f'"{text}"' if len(text) <= LONGEST_QUOTE else f'"{text[:LONGEST_QUOTE]}..."'
    place = [f"{name} {bound}" for name, bound in piece.items() if isinstance(bound, int)]
    return f"{piece['column']} at {', '.join(place)}"


def _patch(data: ReviewData, piece: Piece | None) -> dict[str, Any] | None:
    """If the piece is a patch: where the page serves its picture, and its box."""
    if piece is None or tuple(data.matcher.pieces.bounds(piece)) != Patches.place:
        return None
    key = data.matcher.key(piece.case, piece.finding)
    column = data.unanswered.cases.features(piece.view).names.index(piece.column)
    return {"picture": f"pictures/{key}/{column}", "box": list(piece.place)}
