"""The sheets that an expert fills in, and the sheet of the answers given in the page."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from molcore.columns import Cells
from molcore.errors import Notice
from molcore.internal import OFF_SCALE, UNKNOWN
from molcore_schemas._dataset import JOINT, Dataset, as_grades
from molcore_schemas._paths import expand
from molcore_schemas._problems import DataError, Problem
from molcore_schemas._reading.options import ReadOptions
from molcore_schemas._reading.sources import read_table
from molcore_schemas._reading.table import Table
from molcore_schemas._text import restore
from molcore_schemas._worksheets.grades import Claim, Correction, Grades
from molcore_schemas._worksheets.log import Answer, AnswerKind
from molcore_schemas._worksheets.matching import (
    RESERVED,
    Matcher,
    Row,
    case_key,
    finding_keys,
    finding_texts,
    seal,
)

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


def _in_one_cell(texts: list[str]) -> str:
    """All findings, as the worst may be any of them. If they do not fit, the cell says so."""
    text = " | ".join(texts)
    end = f"... (cut short: `mol review` shows all of the {len(texts):,} findings)"
    return text if len(text) <= LONGEST_CELL else text[: LONGEST_CELL - len(end)] + end


Fault = tuple[str, str, str]
"""The column, what is wrong with it, and the remedy."""

CONFLICT: Fault = (
    "grade",
    "the answer conflicts with a grade in the data or in an earlier answer",
    "Decide which is right, and correct or clear the other. To replace a grade on record, give "
    "the sheet a column 'recorded' that holds it, as the sheets of `mol audit` have.",
)


def has_answers(path: Path) -> bool:
    """Whether the file may hold an expert's work. One that cannot be read may."""
    try:
        table = read_sheet(path)
    except DataError:
        return path.stat().st_size > 0
    columns = (table.column(name) for name in ("grade", "at_least"))
    return bool(table.damaged) or any(c is not None and any(c.to_pylist()) for c in columns)


def read_sheet(path: Path) -> Table:
    """Worksheets are written as UTF-8, so the `read` options of the data do not apply."""
    with suppress(DataError):  # another sheet, such as a legend, may have a "grade" too
        return read_table(path, ["grade", "key"], ReadOptions())
    try:
        return read_table(path, ["grade"], ReadOptions())
    except DataError as error:
        remedy = 'Check its path and its column "grade", and save it as "CSV UTF-8" or xlsx.'
        raise DataError([replace(problem, remedy=remedy) for problem in error.problems]) from None


class Sheets:
    """Adds the answers of sheets to `grades`, and collects their corrections and faults.

    Each correction comes with the problem to report if it turns out not to fit the record.
    """

    def __init__(self, dataset: Dataset, grades: Grades, matcher: Matcher) -> None:
        self._spec, self._grades, self._matcher = dataset.spec, grades, matcher
        self._ids = list(dataset[np.empty(0, dtype=int)].id_table(RESERVED))
        self.corrections: dict[Correction, Problem] = {}
        self.problems: list[Problem] = []
        self.notices: list[Notice] = []

    def add(self, entry: str) -> None:
        """Read the sheet at this path, or every sheet that matches this glob."""
        if not (paths := expand(entry)):
            self._no_answers("No worksheet matches {}.", entry)
        for path in paths:
            try:
                self._add(read_sheet(Path(path)))
            except DataError as error:
                self.problems += error.problems

    def _no_answers(self, words: str, path: str) -> None:
        self.notices.append(Notice(words.format(path), "no-answers", words.format(Path(path).name)))

    def _add(self, table: Table) -> None:
        self.problems += table.damage()
        # Audit sheets and exports have more columns of their own, and rename an id that clashes.
        ids = [n if table.position(f"case_{n}") is None else f"case_{n}" for n in self._ids]
        columns = {name: table.column(name) for name in [*ids, "view", "key", "findings"]}
        if columns["key"] is None and any(columns[name] is None for name in ids):
            remedy = f"Keep the column 'key', or the case columns {ids}."
            raise DataError([Problem(table.file, "nothing says which case a row is", remedy)])
        given = {name: self._ranks(table, name, ids) for name in ("grade", "at_least", "recorded")}
        answered = np.flatnonzero((given["grade"] != UNKNOWN) | (given["at_least"] != UNKNOWN))
        if not len(answered):
            self._no_answers("{} has no answer in its column 'grade'.", table.file)
        faults: dict[Fault, list[int]] = {}
        for row in answered.tolist():
            cells = {name: "" if c is None else c[row].as_py() for name, c in columns.items()}
            asked = Row(
                [restore(cells[name]) for name in ids],
                restore(cells["view"]),
                cells["key"].lower(),
                restore(cells["findings"]),
            )
            if fault := self._answer(table, row, asked, {n: int(r[row]) for n, r in given.items()}):
                column = ids[0] if fault[0] == "case" else fault[0]
                faults.setdefault((column, *fault[1:]), []).append(row)
        self.problems += [table.problem(np.array(rows), *fault) for fault, rows in faults.items()]

    def _ranks(self, table: Table, name: str, ids: list[str]) -> np.ndarray:
        spec, cells = self._spec, table.column(name)
        if cells is None or name in ids:
            return np.full(len(table), UNKNOWN)
        return Cells(cells).ranks(spec.scale, [*spec.missing, *spec.ungraded])

    def _answer(self, table: Table, row: int, asked: Row, given: dict[str, int]) -> Fault | None:
        """Record one answer, or return its fault."""
        scale, grade = self._spec.scale, given["grade"]
        for column, rank in given.items():
            if rank == OFF_SCALE:
                return column, f"the grade is not on the scale {scale}", "Correct it, or clear it."
        case = self._matcher.case(asked)
        if case is None:
            return (
                "case",
                "the data has no such case, or the row's key is another case's",
                "Restore the row's ids and key. With no `case` in the spec, rows must not move "
                "and features must not change.",
            )
        finding = None
        if self._matcher.is_about_a_finding(asked, case):
            if (finding := self._matcher.finding(asked, case)) is None:
                remedy = "Its features or its key have changed. Remove the row, and suggest again."
                return "key", "the case has no such finding", remedy
        elif UNKNOWN not in (grade, given["recorded"]):
            source = f"{table.file}, {table.unit} {table.lines[row]}"
            seen = frozenset([given["recorded"]])
            self.corrections[Correction(case, seen, grade, source)] = table.problem(
                np.array([row]),
                "recorded",
                "the case has another grade on record by now",
                "Look at the case again, and put its present grade here or clear the answer.",
            )
            return None
        # A finding that is at least some grade makes its case so too.
        claims = [Claim(max(given["at_least"], 0), len(scale) - 1)]
        claims += [Claim(grade, grade, finding)] if grade != UNKNOWN else []
        return None if self._grades.add(case, claims) else CONFLICT
