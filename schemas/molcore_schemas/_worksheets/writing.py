"""The sheets that an expert fills in, and the sheet of the answers given in the page."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from molcore import Cases
from molcore.internal import describe
from molcore_schemas._dataset import JOINT, Dataset, as_grades
from molcore_schemas._worksheets.keys import RESERVED, case_key, finding_keys, seal
from molcore_schemas._worksheets.log import Answer, AnswerKind

LONGEST_CELL = 30_000
"""Excel's cells hold 32,767 characters."""
ANSWER_COLUMNS = (
    *("view", "findings", "verdict", "said", "recorded", "note", "grader", "time", "queue"),
    *("saw_guess", "status", "at_least", "grade", "piece", "answer", "key"),
)


def worksheet(dataset: Dataset, picks: pd.DataFrame, guesses: Any = None) -> pd.DataFrame:
    """A row for each of `picks` (position, view, finding, reason), with an empty grade."""
    rows = []
    for position, view, finding in picks[["position", "view", "finding"]].itertuples(index=False):
        one = dataset[np.array([position])]
        if pd.isna(view):
            texts = [t for v in one.cases.views for t in finding_texts(one.cases, v)]
            row = {
                "view": None,
                "file": None,
                "line": None,
                "key": case_key(one.keys[0]) + seal(one),
            }
        else:
            at = one.cases.findings(view).index.get_loc(finding)
            texts = [finding_texts(one.cases, view)[at]]
            row = {
                "view": view,
                **dataset.origins[view].loc[finding],
                "key": finding_keys(one, view)[at],
            }
        rows.append({**row, "findings": _in_one_cell(texts)})
    sheet = dataset[picks["position"].to_numpy()].id_table(RESERVED)
    details = pd.DataFrame(rows, columns=["view", "file", "line", "findings", "key"], dtype=object)
    shown = ["view", "file", "line"] if details["view"].notna().any() else []
    sheet[[*shown, "findings"]] = details[[*shown, "findings"]]
    sheet["reason"] = picks["reason"].to_numpy()
    if guesses is not None:
        sheet["guess"] = guesses
    return sheet.assign(grade=None, key=details["key"])


def audit_sheet(dataset: Dataset, suspects: pd.DataFrame) -> pd.DataFrame:
    """A row for each of `suspects`, with the grade on record and an empty one to replace it.

    `suspects` has the columns position, predicted (a rank), probability (of the grade on record),
    holdout, and the deciding finding's view (driver) and place among the case's (driver_place).
    """
    positions = suspects["position"].to_numpy()
    deciding: list[dict[str, Any]] = []
    for case, view, at in suspects[["position", "driver", "driver_place"]].itertuples(index=False):
        if pd.isna(view):
            deciding.append({})
            continue
        one = dataset.cases[[case]]
        place = dataset.origins[view].loc[one.findings(view).index[at]]
        deciding.append({"finding": _in_one_cell([finding_texts(one, view)[at]]), **place})
    asked = worksheet(dataset, suspects[["position"]].assign(view=None, finding=None, reason=""))
    columns = {
        "recorded": as_grades(dataset.ranks[positions], dataset.spec),
        "predicted": as_grades(suspects["predicted"].to_numpy(), dataset.spec),
        "driver": suspects["driver"].to_numpy(),
        "probability": suspects["probability"].to_numpy().round(6),
        "holdout": suspects["holdout"].to_numpy(),
        **pd.DataFrame(deciding, columns=["finding", "file", "line"], dtype=object),
        **asked[["findings", "grade", "key"]],
    }
    return dataset[positions].id_table([*RESERVED, *columns]).assign(**columns)


def answer_sheet(dataset: Dataset, outcomes: Sequence[tuple[Answer, str]]) -> pd.DataFrame:
    """A row for each answer from the page, with its status.

    Only those in use fill the columns grade and at_least, so the sheet also works as a worksheet.
    """
    rows = []
    for answer, status in outcomes:
        used = answer.grade if status == "used" else ""
        rows.append(
            [
                *(answer.view, answer.findings, answer.verdict, answer.grade, answer.recorded),
                *(answer.note, answer.grader, answer.time, answer.queue, bool(answer.saw_guess)),
                *(status, *(("", used) if answer.verdict == AnswerKind.GRADE else (used, ""))),
                *(answer.piece, answer.id, answer.key),
            ]
        )
    names = list(dataset[np.empty(0, dtype=int)].id_table([*RESERVED, *ANSWER_COLUMNS]))
    ids = [dict(zip(names, answer.case_id.split(JOINT), strict=False)) for answer, _ in outcomes]
    said = pd.DataFrame(rows, columns=ANSWER_COLUMNS).astype({"answer": "Int64"})
    return pd.DataFrame(ids, columns=names).join(said)


def finding_texts(cases: Cases, view: str) -> list[str]:
    """Each of a view's findings in one line, such as "crack: length 12, direction along"."""
    return [f"{view}: {describe_finding(row)}" for row in describe(cases, view)]


def _in_one_cell(texts: list[str]) -> str:
    """All findings, as the worst may be any of them. If they do not fit, the cell says so."""
    text = " | ".join(texts)
    end = f"... (cut short: `mol review` shows all of the {len(texts):,} findings)"
    return text if len(text) <= LONGEST_CELL else text[: LONGEST_CELL - len(end)] + end


def describe_finding(row: dict[str, Any]) -> str:
    """The filled values, each after its column's name."""
    filled = ((name, value) for name, value in row.items() if pd.notna(value))
    return ", ".join(f"{k} {v:.6g}" if isinstance(v, float) else f"{k} {v}" for k, v in filled)
