"""One case, laid out for the page."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from molcore.internal import UNKNOWN, describe
from molcore_flows._reviewing.ledger import Ledger
from molcore_flows._reviewing.store import Store
from molcore_schemas.internal import Answer, Queue, Verdict


def card(store: Store, ledger: Ledger, case: int, grader: str, queue: Queue) -> dict[str, Any]:
    """What the grader may see of a case. Of a new one, that is nobody else's answer."""
    one, scale = store.unanswered[np.array([case])], store.spec.scale
    answers = ledger.by_case.get(case, [])
    own = [answer for answer in answers if (answer.grader, answer.queue) == (grader, queue)]
    given = {a.key: a.grade for a in own if ledger.rank(a) is not None}
    places = {place: key for key, place in store.matcher.findings(case).items()}
    findings = []
    for view in one.cases.views:
        table, recorded = one.cases.findings(view), one.cases.finding_grades(view)
        for at, shown in enumerate(describe(one.cases, view)):
            key, origin = places[view, at], one.origins[view].loc[table.index[at]]
            grade = None if recorded is None else recorded.iloc[at]
            findings.append(
                {
                    "key": key,
                    "name": view if len(table) == 1 else f"{view} {at + 1}",
                    "place": f"{origin['file']}, line {origin['line']}",
                    "fields": [
                        _field(str(column), one.kinds[column], values.iloc[at], shown, key, number)
                        for number, (column, values) in enumerate(table.items())
                    ],
                    "recorded": "" if pd.isna(grade) else str(grade),
                    "answer": given.get(key, ""),
                }
            )
    about = _take_out_shared(findings, store.spec.shared)
    low, high = (int(bound[0]) for bound in one.bounds)
    rank = UNKNOWN if queue == Queue.NEW else store.answered(ledger.every).dataset.ranks[case]
    names = {str(finding["key"]): str(finding["name"]) for finding in findings}
    return {
        "key": store.matcher.key(case),
        "ids": [[str(name), str(value)] for name, value in one.id_table().iloc[0].items()],
        "about": about,
        "findings": findings,
        "recorded": "" if rank == UNKNOWN else str(scale[rank]),
        "at_least": str(scale[low]) if 0 < low < high else "",
        "at_most": str(scale[high]) if low < high < len(scale) - 1 else "",
        "skipped": any(answer.verdict == Verdict.SKIP for answer in own),
        "said": [_said(answer, names) for answer in (own if queue == Queue.NEW else answers)],
    }


def _field(
    name: str, kind: str, value: Any, shown: dict[Any, str], key: str, number: int
) -> dict[str, Any]:
    """`text` is None for an empty value. A picture is asked for by its place, never its path."""
    empty = not isinstance(value, tuple) and pd.isna(value)
    field: dict[str, Any] = {"name": name, "type": kind, "text": None if empty else shown.get(name)}
    if kind == "number" and not empty:
        field["text"] = f"{value:.15g}"  # there is room for every digit
    if kind == "image" and not empty:
        field["picture"] = f"pictures/{key}/{number}"
    if kind == "tags" and not empty:
        field["tags"] = list(value)
    return field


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


def _said(answer: Answer, names: dict[str, str]) -> dict[str, Any]:
    said = {name: getattr(answer, name) for name in ("grader", "time", "verdict", "grade", "note")}
    return said | {"finding": names.get(answer.key, answer.view)}
