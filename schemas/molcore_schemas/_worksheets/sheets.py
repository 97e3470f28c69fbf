"""Writes the sheets that an expert fills in, and reads the answers out of them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from molcore.columns import Cells
from molcore.errors import Notice
from molcore.internal import OFF_SCALE, UNKNOWN
from molcore_schemas._dataset import JOINT, Dataset, as_grades, case_headings
from molcore_schemas._fields import restore
from molcore_schemas._paths import expand, location
from molcore_schemas._problems import DataError, Problem
from molcore_schemas._reading.options import ReadOptions
from molcore_schemas._reading.sources import read_table
from molcore_schemas._reading.table import Table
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
ANSWER_COLUMNS = [
    "view", "findings", "verdict", "said", "recorded", "note", "grader", "time", "queue",
    "saw_guess", "status", "at_least", "grade", "piece", "answer", "key",
]  # fmt: skip


class Fault(NamedTuple):
    """What is wrong with an answer, and in which column of its sheet."""

    column: str
    fault: str
    remedy: str


CONFLICT = Fault(
    "grade",
    "the answer conflicts with a grade in the data or in an earlier answer",
    "Decide which is right, and correct or clear the other. To replace a grade on record, give "
    "the sheet a column 'recorded' that holds it, as the sheets of `mol audit` have.",
)
NO_SUCH_CASE = Fault(
    "case",
    "the data has no such case, or the row's key is another case's",
    "Restore the row's ids and key. With no `case` in the spec, rows must not move and features "
    "must not change.",
)
NO_SUCH_FINDING = Fault(
    "key",
    "the case has no such finding",
    "Its features or its key have changed. Remove the row, and suggest again.",
)


def worksheet(
    dataset: Dataset, picks: pd.DataFrame, guesses: ArrayLike | None = None
) -> pd.DataFrame:
    """A row for each of `picks` (position, view, finding, reason), with an empty grade."""
    rows = []
    for position, view, label in picks[["position", "view", "finding"]].itertuples(index=False):
        one = dataset[np.array([position])]
        rows.append(_about_case(one) if pd.isna(view) else _about_finding(one, view, label))
    details = pd.DataFrame(rows, columns=["view", "file", "line", "findings", "key"], dtype=object)
    shown = ["view", "file", "line", "findings"] if details["view"].notna().any() else ["findings"]
    sheet = dataset[picks["position"].to_numpy()].id_table(RESERVED)
    sheet[shown] = details[shown]
    sheet["reason"] = picks["reason"].to_numpy()
    if guesses is not None:
        sheet["guess"] = pd.Categorical(guesses, dataset.spec.scale, ordered=True)
    return sheet.assign(grade=None, key=details["key"])


def _about_case(one: Dataset) -> dict[str, object]:
    texts = [text for view in one.cases.views for text in finding_texts(one.cases, view)]
    key = case_key(one.keys[0]) + seal(one)
    return {"view": None, "file": None, "line": None, "findings": _in_one_cell(texts), "key": key}


def _about_finding(one: Dataset, view: str, label: int) -> dict[str, object]:
    at = one.cases.features(view).labels.get_loc(label)
    return {
        "view": view,
        **one.origins[view].loc[label],
        "findings": _in_one_cell([finding_texts(one.cases, view)[at]]),
        "key": finding_keys(one, view)[at],
    }


def audit_sheet(dataset: Dataset, suspects: pd.DataFrame) -> pd.DataFrame:
    """A row for each of `suspects`, with the grade on record and an empty one to replace it.

    `suspects` has the columns position, predicted (a rank), probability (of the grade on record),
    chance_wrong, holdout, and the deciding finding's view (driver) and place among the case's
    (driver_place).
    """
    positions = suspects["position"].to_numpy()
    deciding: list[dict[str, object]] = []
    for case, view, at in suspects[["position", "driver", "driver_place"]].itertuples(index=False):
        if pd.isna(view):
            deciding.append({})
            continue
        one = dataset.cases[[case]]
        place = dataset.origins[view].loc[one.features(view).labels[at]]
        deciding.append({"finding": _in_one_cell([finding_texts(one, view)[at]]), **place})
    asked = worksheet(dataset, suspects[["position"]].assign(view=None, finding=None, reason=""))
    columns = {
        "recorded": as_grades(dataset.ranks[positions], dataset.spec),
        "predicted": as_grades(suspects["predicted"].to_numpy(), dataset.spec),
        "driver": suspects["driver"].to_numpy(),
        "probability": suspects["probability"].to_numpy().round(6),
        "chance_wrong": suspects["chance_wrong"].to_numpy().round(3),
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
        is_exact = answer.verdict == AnswerKind.GRADE
        # The other columns are the answer's fields of the same name.
        renamed = {"said": answer.grade, "answer": answer.id, "saw_guess": bool(answer.saw_guess)}
        in_use = {"at_least": "" if is_exact else used, "grade": used if is_exact else ""}
        rows.append(asdict(answer) | renamed | in_use | {"status": status})
    headings = case_headings(dataset.cases.ids.names, reserved=[*RESERVED, *ANSWER_COLUMNS])
    ids = [dict(zip(headings, answer.case_id.split(JOINT), strict=False)) for answer, _ in outcomes]
    # A workbook looks for numbers and dates in categorical columns.
    kinds = dict.fromkeys(["said", "recorded", "time", "at_least", "grade"], "category")
    said = pd.DataFrame(rows, columns=ANSWER_COLUMNS).astype({"answer": "Int64", **kinds})
    return pd.DataFrame(ids, columns=headings).join(said)


def _in_one_cell(texts: list[str]) -> str:
    """Join all findings, as the worst may be any. If they do not fit, the cell says so."""
    text = " | ".join(texts)
    end = f"... (cut short: `mol review` shows all of the {len(texts):,} findings)"
    return text if len(text) <= LONGEST_CELL else text[: LONGEST_CELL - len(end)] + end


def has_answers(path: Path) -> bool:
    """Whether the file may hold an expert's work. One that cannot be read may."""
    try:
        table = read_sheet(path)
    except DataError:
        return path.stat().st_size > 0
    return bool(table.damaged) or any(_texts(table, "grade")) or any(_texts(table, "at_least"))


def _texts(table: Table, name: str) -> list[str]:
    """The cells of a column, which are all empty if the sheet lacks it."""
    cells = table.column(name)
    return [""] * len(table) if cells is None else cells.to_pylist()


def read_sheet(path: Path) -> Table:
    """Read a worksheet. It is written as UTF-8, so the `read` options of the data do not apply."""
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
        self.corrections: dict[Correction, Problem] = {}
        self.problems: list[Problem] = []
        self.notices: list[Notice] = []
        self._spec = dataset.spec
        self._grades = grades
        self._matcher = matcher
        self._ids = case_headings(dataset.cases.ids.names, RESERVED)

    def add(self, entry: str) -> None:
        """Read the sheet at this path, or every sheet that matches this glob."""
        paths = expand(entry)
        if not paths:
            self._note_no_answers("No worksheet matches {}.", entry)
        for path in paths:
            try:
                self._add_sheet(read_sheet(location(path)))
            except DataError as error:
                self.problems += error.problems

    def _note_no_answers(self, template: str, path: str) -> None:
        shareable = template.format(Path(path).name)
        self.notices.append(Notice(template.format(path), "no-answers", shareable))

    def _add_sheet(self, table: Table) -> None:
        self.problems += table.damage()
        ids = self._id_columns(table)
        questions = _questions(table, ids)
        ranks = {name: self._ranks(table, name, ids) for name in ("grade", "at_least", "recorded")}
        answered = np.flatnonzero((ranks["grade"] != UNKNOWN) | (ranks["at_least"] != UNKNOWN))
        if not len(answered):
            self._note_no_answers("{} has no answer in its column 'grade'.", table.file)
        rows_with: dict[Fault, list[int]] = {}
        for row in answered.tolist():
            given = {name: int(column[row]) for name, column in ranks.items()}
            fault = self._add_answer(table, row, questions[row], given)
            if fault:
                rows_with.setdefault(fault, []).append(row)
        for fault, rows in rows_with.items():
            column = ids[0] if fault == NO_SUCH_CASE else fault.column
            self.problems.append(table.problem(np.array(rows), column, fault.fault, fault.remedy))

    def _id_columns(self, table: Table) -> list[str]:
        """Audit sheets and exports have more columns of their own, and so rename more ids."""
        renamed = case_headings(self._ids, reserved=self._ids)
        return [
            name if table.position(other) is None else other
            for name, other in zip(self._ids, renamed, strict=True)
        ]

    def _ranks(self, table: Table, name: str, ids: list[str]) -> np.ndarray:
        cells = table.column(name)
        if cells is None or name in ids:
            return np.full(len(table), UNKNOWN)
        return Cells(cells).ranks(self._spec.scale, [*self._spec.missing, *self._spec.ungraded])

    def _add_answer(
        self, table: Table, row: int, asked: Row, given: dict[str, int]
    ) -> Fault | None:
        """Record one answer, or return its fault. `given` has its rank in each column of grades."""
        scale = self._spec.scale
        for column, rank in given.items():
            if rank == OFF_SCALE:
                fault = f"the grade is not on the scale {scale}"
                return Fault(column, fault, "Correct it, or clear it.")
        case = self._matcher.case(asked)
        if case is None:
            return NO_SUCH_CASE
        grade = given["grade"]
        finding = None
        if self._matcher.is_about_a_finding(asked, case):
            finding = self._matcher.finding(asked, case)
            if finding is None:
                return NO_SUCH_FINDING
        elif UNKNOWN not in (grade, given["recorded"]):
            source = f"{table.file}, {table.unit} {table.lines[row]}"
            correction = Correction(case, frozenset([given["recorded"]]), grade, source)
            self.corrections[correction] = table.problem(
                np.array([row]),
                column="recorded",
                fault="the case has another grade on record by now",
                remedy="Look at the case again, and put its present grade here or clear the "
                "answer.",
            )
            return None
        # A finding that is at least some grade makes its case so too.
        claims = [Claim(low=max(given["at_least"], 0), high=len(scale) - 1)]
        if grade != UNKNOWN:
            claims.append(Claim(grade, grade, finding))
        return None if self._grades.add(case, claims) else CONFLICT


def _questions(table: Table, ids: list[str]) -> list[Row]:
    """What each row of a sheet is about."""
    cells = {name: _texts(table, name) for name in [*ids, "view", "key", "findings"]}
    if not table.has("key") and not all(map(table.has, ids)):
        remedy = f"Keep the column 'key', or the case columns {ids}."
        raise DataError([Problem(table.file, "nothing says which case a row is", remedy)])
    return [
        Row(
            ids=[restore(cells[name][row]) for name in ids],
            view=restore(cells["view"][row]),
            key=cells["key"][row].lower(),
            description=restore(cells["findings"][row]),
        )
        for row in range(len(table))
    ]
