"""One case, laid out for the page."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from molcore import Cases
from molcore.columns import type_named
from molcore.internal import UNKNOWN, describe
from molcore.pieces import Cutter, Patches, cutter_for
from molcore_flows._reviewing.data import ReviewData
from molcore_flows._reviewing.snapshot import Snapshot
from molcore_schemas.internal import Answer, AnswerKind, Queue


def card(
    data: ReviewData, snapshot: Snapshot, case: int, grader: str, queue: Queue
) -> dict[str, Any]:
    """What the grader may see of a case. Of a new one, that is nobody else's answer."""
    one, scale, names = data.recorded[np.array([case])], data.scale, data.finding_names(case)
    answers, own = snapshot.by_case.get(case, []), snapshot.own(case, grader, queue)
    given = {answer.key: answer.grade for answer in own if answer.grade in scale}
    places = {place: key for key, place in data.matcher.findings(case).items()}
    findings = []
    for view in one.cases.views:
        table, recorded = one.cases.findings(view), one.cases.finding_grades(view)
        for at, shown in enumerate(describe(one.cases, view)):
            key, origin = places[view, at], one.origins[view].loc[table.index[at]]
            grade = None if recorded is None else recorded.iloc[at]
            findings.append(
                {
                    "key": key,
                    "name": names[key],
                    "place": f"{origin['file']}, line {origin['line']}",
                    "fields": [
                        _field(str(column), one.kinds[column], values.iloc[at], shown, key, number)
                        | _markable(one.cases, column, values.iloc[at], key)
                        for number, (column, values) in enumerate(table.items())
                    ],
                    "recorded": "" if pd.isna(grade) else str(grade),
                    "answer": given.get(key, ""),
                }
            )
    about = _take_out_shared(findings, data.spec.shared)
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
        "skipped": any(answer.verdict == AnswerKind.SKIP for answer in own),
        "said": [summary(data, answer) for answer in (own if queue == Queue.NEW else answers)],
    }


def _field(
    name: str, kind: str, value: Any, shown: dict[Any, str], key: str, number: int
) -> dict[str, Any]:
    """`text` is None for an empty value. A picture is asked for by its place, never its path."""
    empty = not isinstance(value, tuple) and pd.isna(value)
    display = type_named(kind).display
    field: dict[str, Any] = {"name": name, "display": display, "text": shown.get(name)}
    if empty:
        return field
    if isinstance(value, float) and field["text"] == f"{value:.6g}":
        field["text"] = f"{value:.15g}"  # there is room for every digit
    if display == "picture":
        field["picture"] = f"pictures/{key}/{number}"
    if display == "list":
        field["parts"] = type_named(kind).parts(value)
    return field


def _markable(cases: Cases, column: Any, value: Any, key: str) -> dict[str, Any]:
    """For a cell that is cut, its finding's key. A text also comes in `stretches`, of which its
    pieces have a place: a browser counts characters differently, so it must not cut by itself."""
    if column not in cases.pieces or pd.isna(value):
        return {}
    cutter, stretches, done = cutter_for(cases.pieces[column], cases.types[column]), [], 0
    if cutter.place == Patches.place:
        return {"markable": key}
    if cutter.place != Cutter.place or not isinstance(value, str):
        return {}
    for (start, end), _ in cutter.cut(value):
        if start >= done:  # a plugin's pieces may overlap
            place = {"start": start, "end": end}
            stretches += [{"text": value[done:start]}, {"text": value[start:end], "place": place}]
            done = end
    return {"markable": key, "stretches": [*stretches, {"text": value[done:]}]}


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
    return {name: getattr(answer, name) for name in kept} | {
        "finding": names.get(answer.key, answer.view)
    }
