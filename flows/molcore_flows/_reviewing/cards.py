"""A question with its case, and the answers so far, laid out for the page."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
import pandas as pd

from molcore import Cases
from molcore.columns import type_named
from molcore.internal import UNKNOWN, cut_cell, describe
from molcore.pieces import Cutter, Patches, cutter_for
from molcore_flows._reviewing.data import Question, ReviewData, Snapshot
from molcore_flows._reviewing.requests import name_of_piece, name_of_question
from molcore_schemas import Dataset
from molcore_schemas.internal import Answer, AnswerKind, Piece, Queue

NOUNS = {"sentences": "sentence", "paragraphs": "paragraph", "lines": "line", "patches": "patch"}
"""What one piece is called, by the name of its cutter."""
LEAST_CONTEXT = 60
"""Characters to show on each side of a piece, where its nearest neighbour is only a heading."""
LONGEST_QUOTE = 120


def card(
    data: ReviewData, snapshot: Snapshot, question: Question, grader: str, queue: Queue
) -> dict[str, Any]:
    """What the grader may see for a question. Of a new case, that is nobody else's answer."""
    case, _, piece = question
    one = data.recorded[np.array([case])]
    scale = data.scale
    findings = _findings(data, case, one)
    for finding in findings:
        asked = Question(case, data.matcher.findings(case)[finding["key"]])
        given = [answer.grade for answer in snapshot.answers_to(asked, grader, queue)]
        finding["answer"] = given[-1] if given and given[-1] in scale else ""
    shared = [name for name in data.spec.shared if not piece or name != piece.column]
    about = _take_out_shared(findings, shared)
    said = (
        snapshot.by_question.get(question, [])
        if question.finding
        else snapshot.by_case.get(case, [])
    )
    if queue == Queue.NEW:
        said = [answer for answer in said if (answer.grader, answer.queue) == (grader, queue)]
    low, high = (int(bound[0]) for bound in one.bounds)
    rank = UNKNOWN if queue == Queue.NEW else data.answered(snapshot.every).dataset.ranks[case]
    verdicts = [answer.verdict for answer in snapshot.answers_to(question, grader, queue)]
    part = _part(data, question)
    return {
        "key": data.matcher.key(case),
        "question": name_of_question(data, question),
        "part": f"this {part}" if piece else part,
        "excerpt": piece and _excerpt(data, one.cases, piece),
        "ids": [[str(name), str(value)] for name, value in one.id_table().iloc[0].items()],
        "about": about,
        "findings": findings,
        "recorded": "" if rank == UNKNOWN else str(scale[rank]),
        "at_least": str(scale[low]) if 0 < low < high else "",
        "at_most": str(scale[high]) if low < high < len(scale) - 1 else "",
        "skipped": AnswerKind.SKIP in verdicts,
        "said": [summary(data, answer) for answer in said],
    }


def _part(data: ReviewData, question: Question) -> str:
    """What a question's finding or piece is called, such as "crack 2" or "sentence"."""
    case, finding, piece = question
    if piece:
        return NOUNS.get(data.matcher.pieces.cutters[piece.view, piece.column].name, "piece")
    return data.finding_names(case)[data.matcher.key(case, finding)] if finding else ""


def _excerpt(data: ReviewData, one: Cases, piece: Piece) -> list[str] | None:
    """What comes before a piece, the piece, and what comes after it. None for a patch."""
    cutter = data.matcher.pieces.cutters[piece.view, piece.column]
    if cutter.place == Patches.place:
        return None
    cell = one.findings(piece.view)[piece.column].iloc[piece.at]
    values = {each.place: each.value for each in cut_cell(cutter, cell)}
    if cutter.place != Cutter.place or not isinstance(cell, str):  # as a plugin may cut
        return ["", str(values.get(piece.place, cell)), ""]
    start, end = piece.place
    first = max((low for low, _ in values if low <= start - LEAST_CONTEXT), default=0)
    last = min((high for _, high in values if high >= end + LEAST_CONTEXT), default=len(cell))
    before = "… " if cell[:first].strip() else ""
    after = " …" if cell[last:].strip() else ""
    return [before + cell[first:start].lstrip(), cell[start:end], cell[end:last].rstrip() + after]


def _findings(data: ReviewData, case: int, one: Dataset) -> list[dict[str, Any]]:
    """The findings of a case, of which `one` holds just that case."""
    names = data.finding_names(case)
    keys = {place: key for key, place in data.matcher.findings(case).items()}
    findings = []
    for view in one.cases.views:
        table = one.cases.findings(view)
        recorded = one.cases.finding_grades(view)
        for row, texts in enumerate(describe(one.cases, view)):
            key = keys[view, row]
            origin = one.origins[view].loc[table.index[row]]
            grade = None if recorded is None else recorded.iloc[row]
            fields = []
            for number, (column, values) in enumerate(table.items()):
                value = values.iloc[row]
                field = _field(str(column), one.kinds[column], value, texts, f"{key}/{number}")
                if column in one.cases.pieces and not pd.isna(value):
                    field["version"] = data.version(case, (view, row), str(column))
                    field |= _markable(one.cases, column, value, key)
                fields.append(field)
            findings.append(
                {
                    "key": key,
                    "name": names[key],
                    "place": f"{origin['file']}, line {origin['line']}",
                    "fields": fields,
                    "recorded": "" if pd.isna(grade) else str(grade),
                }
            )
    return findings


def _field(
    name: str, kind: str, value: object, texts: dict[Any, str], place: str
) -> dict[str, Any]:
    """One cell. `text` is None if it is empty. A picture is named by its place, never its path."""
    column_type = type_named(kind)
    field: dict[str, Any] = {"name": name, "display": column_type.display, "text": texts.get(name)}
    if not isinstance(value, tuple) and pd.isna(value):
        return field
    if isinstance(value, float) and field["text"] == f"{value:.6g}":
        field["text"] = f"{value:.15g}"  # there is room for every digit
    if column_type.display == "picture":
        field["picture"] = f"pictures/{place}"
    if column_type.display == "list":
        field["parts"] = column_type.parts(value)
    return field


def _markable(cases: Cases, column: str, value: object, key: str) -> dict[str, Any]:
    """What the page needs to let a grader mark a piece of a filled cell that is cut.

    `markable` has the keys of the findings whose cell it is. A text comes in `stretches`, of which
    its pieces have a place. A browser counts characters differently, so it must not cut by itself.
    """
    cutter = cutter_for(cases.pieces[column], cases.types[column])
    if cutter.place == Patches.place:
        return {"markable": [key]}
    if cutter.place != Cutter.place or not isinstance(value, str):
        return {}
    stretches: list[dict[str, Any]] = []
    done = 0
    for piece in cut_cell(cutter, value):
        start, end = piece.place
        if start >= done:  # a plugin's pieces may overlap
            stretches.append({"text": value[done:start]})
            stretches.append({"text": value[start:end], "place": {"start": start, "end": end}})
            done = end
    stretches.append({"text": value[done:]})
    return {"markable": [key], "stretches": stretches}


def _take_out_shared(findings: list[dict[str, Any]], shared: list[str]) -> list[dict[str, Any]]:
    """Remove from the findings the shared fields on which they all agree, and return those."""
    about = []
    for name in shared:
        same = [field for f in findings for field in f["fields"] if field["name"] == name]
        if len({(field["text"], field.get("version")) for field in same}) == 1:
            about.append(same[0])
            if "markable" in same[0]:
                same[0]["markable"] = [key for field in same for key in field["markable"]]
            for finding in findings:
                finding["fields"] = [field for field in finding["fields"] if field["name"] != name]
    return about


def summary(data: ReviewData, answer: Answer) -> dict[str, Any]:
    """An answer as the page lists it. `quote` has the words of its piece or mark."""
    question = data.question_of(answer)
    piece = data.matcher.pieces.of(answer)
    kept = ("id", "grader", "time", "verdict", "grade", "note", "key", "case_key", "case_name")
    shown = {name: getattr(answer, name) for name in kept}
    return shown | {
        "part": _part(data, question) if question else answer.view,
        "piece": name_of_piece(data, piece) if answer.is_about_a_piece else None,
        "mark": name_of_piece(data, piece) if answer.has_mark else None,
        "quote": _quote(json.loads(answer.piece or "{}").get("text", "")),
    }


def _quote(text: str) -> str:
    words = " ".join(text.split())
    return words if len(words) <= LONGEST_QUOTE else f"{words[:LONGEST_QUOTE]}…"
