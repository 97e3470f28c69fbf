"""One case, laid out for the page, with its pictures as the model sees them."""

from __future__ import annotations

import io
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from molcore import Cases, MolError
from molcore.columns import common_levels, open_picture, type_named
from molcore.internal import UNKNOWN, cut_cell, describe
from molcore.pieces import Cutter, Patches, cutter_for
from molcore_flows._reviewing.data import ReviewData, Snapshot
from molcore_schemas import Dataset
from molcore_schemas.internal import Answer, AnswerKind, Queue


def card(
    data: ReviewData, snapshot: Snapshot, case: int, grader: str, queue: Queue
) -> dict[str, Any]:
    """What the grader may see of a case. Of a new one, that is nobody else's answer."""
    one = data.recorded[np.array([case])]
    scale = data.scale
    graders_answers = snapshot.answers_by(grader, case, queue)
    given = {answer.key: answer.grade for answer in graders_answers if answer.grade in scale}
    findings = _findings(data, case, one)
    for finding in findings:
        finding["answer"] = given.get(finding["key"], "")
    about = _take_out_shared(findings, data.spec.shared)
    said = graders_answers if queue == Queue.NEW else snapshot.by_case.get(case, [])
    low, high = (int(bound[0]) for bound in one.bounds)
    rank = UNKNOWN if queue == Queue.NEW else data.answered(snapshot.every).dataset.ranks[case]
    return {
        "key": data.matcher.key(case),
        "ids": [[str(name), str(value)] for name, value in one.id_table().iloc[0].items()],
        "about": about,
        "findings": findings,
        "recorded": "" if rank == UNKNOWN else str(scale[rank]),
        "at_least": str(scale[low]) if 0 < low < high else "",
        "at_most": str(scale[high]) if low < high < len(scale) - 1 else "",
        "skipped": any(answer.verdict == AnswerKind.SKIP for answer in graders_answers),
        "said": [summary(data, answer) for answer in said],
    }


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
                fields.append(field | _markable(one.cases, column, value, key))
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
    """What the page needs to let a grader mark a piece of this cell, if it is cut into any.

    A text comes in `stretches`, of which its pieces have a place. A browser counts characters
    differently, so it must not cut by itself.
    """
    if column not in cases.pieces or pd.isna(value):
        return {}
    cutter = cutter_for(cases.pieces[column], cases.types[column])
    if cutter.place == Patches.place:
        return {"markable": key}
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
    return {"markable": key, "stretches": stretches}


def _take_out_shared(findings: list[dict[str, Any]], shared: list[str]) -> list[dict[str, Any]]:
    """Remove from the findings the shared fields on which they all agree, and return those."""
    about = []
    for name in shared:
        same = [field for f in findings for field in f["fields"] if field["name"] == name]
        if same and all(field["text"] == same[0]["text"] for field in same):
            about.append(same[0])
            for finding in findings:
                finding["fields"] = [field for field in finding["fields"] if field["name"] != name]
    return about


def summary(data: ReviewData, answer: Answer) -> dict[str, Any]:
    """An answer as the page lists it."""
    case = data.matcher.position(answer.key) if answer.view else None
    names = {} if case is None else data.finding_names(case)
    kept = ("id", "grader", "time", "verdict", "grade", "note", "key", "case_key", "case_name")
    shown = {name: getattr(answer, name) for name in kept}
    return shown | {"finding": names.get(answer.key, answer.view)}


LEVELS_FROM = 50
"""The pictures of a column that set its scale of greys, if they have more than 8 bits."""


class Pictures:
    """Only cells of picture columns are served, whatever a request or a table names."""

    def __init__(self, data: ReviewData) -> None:
        self._data = data
        self._levels = cache(self._common_levels)

    def png(self, key: str, column: int) -> bytes | None:
        """The picture in a column of the finding with this key. None if there is none to show."""
        matcher = self._data.matcher
        dataset = self._data.unanswered
        case = matcher.position(key)
        if case is None or key not in matcher.findings(case):
            return None
        view, row = matcher.findings(case)[key]
        table = dataset.cases[[case]].findings(view)
        if column >= table.shape[1] or table.iloc[:, column].isna().iloc[row]:
            return None
        if type_named(dataset.kinds[table.columns[column]]).display != "picture":
            return None
        try:
            picture = open_picture(table.iloc[row, column], self._levels(view, column))
        except MolError:
            return None
        file = io.BytesIO()
        picture.save(file, "PNG", compress_level=1)
        return file.getvalue()

    def _common_levels(self, view: str, column: int) -> Any:
        cells = self._data.unanswered.cases.findings(view).iloc[:, column].dropna()
        with suppress(MolError):  # one file that has gone since must not hide the others
            return common_levels(cells.iloc[:: len(cells) // LEVELS_FROM + 1])
        return None
