"""How the answers in worksheets join the data."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from molcore.internal import UNKNOWN, finding_ranks, resolve_scale
from molcore_schemas._checking.cells import OFF_SCALE, ranks
from molcore_schemas._problems import DataError, Problem
from molcore_schemas._reading.files import read_table
from molcore_schemas._reading.table import TextTable
from molcore_schemas._records import Records, as_grades
from molcore_schemas._spec.model import ReadOptions
from molcore_schemas._text import restore
from molcore_schemas._worksheets.keys import RESERVED
from molcore_schemas._worksheets.matching import Matcher, Row


def has_answers(path: Path) -> bool:
    """Whether the file may hold an expert's work. One that cannot be read may."""
    try:
        table = _read(path)
    except DataError:
        return path.stat().st_size > 0
    return bool(table.damaged) or any(table.column("grade").to_pylist())


def with_answers(dataset: Records) -> Records:
    """The dataset with the grades of the spec's worksheets. Conflicts are problems."""
    spec = dataset.spec
    if not spec.worksheets:
        return dataset
    answers = _Answers(dataset)
    for path in map(Path, spec.worksheets):
        try:
            answers.add(_read(path))
        except DataError as error:
            answers.problems += error.problems
    problems = answers.problems
    if problems and (spec.invalid_rows == "fail" or not all(p.skippable for p in problems)):
        raise DataError(problems)
    grades = {view: as_grades(found, spec) for view, found in answers.known.items()}
    cases = dataset.cases.with_finding_grades(grades)
    answered = {view: np.flatnonzero(mask) for view, mask in answers.answered.items()}
    return replace(
        dataset,
        cases=cases,
        own_low=answers.low,
        own_high=answers.high,
        warnings=dataset.warnings + answers.notes,
        problems=dataset.problems + problems,
        answered={view: cases.findings(view).index[rows] for view, rows in answered.items()},
    )


def _read(path: Path) -> TextTable:
    """Worksheets are written as UTF-8, so the `read` options of the data do not apply."""
    with suppress(DataError):  # another sheet, such as a legend, may have a "grade" too
        return read_table(path, ["grade", "key"], ReadOptions())
    try:
        return read_table(path, ["grade"], ReadOptions())
    except DataError as error:
        remedy = 'Check its path and its column "grade", and save it as "CSV UTF-8" or xlsx.'
        raise DataError([replace(problem, remedy=remedy) for problem in error.problems]) from None


class _Answers:
    def __init__(self, dataset: Records) -> None:
        self.dataset, self.scale = dataset, dataset.spec.scale
        self.low, self.high = dataset.own_low.copy(), dataset.own_high.copy()
        self.known = finding_ranks(dataset.cases, resolve_scale(self.scale))
        self.answered = {
            view: np.zeros(len(found), dtype=bool) for view, found in self.known.items()
        }
        self.problems: list[Problem] = []
        self.notes: list[str] = []
        self.matcher = Matcher(dataset)

    def add(self, table: TextTable) -> None:
        spec = self.dataset.spec
        self.problems += table.damage()
        given = ranks(table.column("grade"), self.scale, [*spec.missing, *spec.ungraded])
        names = list(self.dataset.take(np.empty(0, dtype=int)).id_table(RESERVED))
        columns = {name: table.column(name) for name in [*names, "view", "key", "findings"]}
        if columns["key"] is None and any(columns[name] is None for name in names):
            remedy = f"Keep the column 'key', or the case columns {names}."
            raise DataError([Problem(table.file, "nothing says which case a row is", remedy)])
        if (given == UNKNOWN).all():
            self.notes.append(f"{table.file} has no answer in its column 'grade'.")
        faults: dict[tuple[str, str, str], list[int]] = {}
        for row in np.flatnonzero(given != UNKNOWN).tolist():
            cells = {name: "" if c is None else c[row].as_py() for name, c in columns.items()}
            ids = [restore(cells[name]) for name in names]
            asked = Row(
                ids, restore(cells["view"]), cells["key"].lower(), restore(cells["findings"])
            )
            if fault := self._answer(asked, given[row]):
                column = names[0] if fault[0] == "case" else fault[0]
                faults.setdefault((column, *fault[1:]), []).append(row)
        self.problems += [table.problem(np.array(rows), *fault) for fault, rows in faults.items()]

    def _answer(self, asked: Row, rank: int) -> tuple[str, str, str] | None:
        """Record one answer, or return its column, fault and remedy."""
        if rank == OFF_SCALE:
            return (
                "grade",
                f"the grade is not on the scale {self.scale}",
                "Correct it, or clear it.",
            )
        case = self.matcher.case(asked)
        if case is None:
            return (
                "case",
                "the data has no such case, or the row's key is another case's",
                "Restore the row's ids and key. With no `case` in the spec, rows must not move "
                "and features must not change.",
            )
        cases = self.dataset.cases
        spans = {
            v: slice(*np.searchsorted(cases.case_index(v), [case, case + 1])) for v in cases.views
        }
        findings = {v: self.known[v][span].copy() for v, span in spans.items()}
        low, high, at = self.low[case], self.high[case], None
        if self.matcher.is_about_a_finding(asked, case):
            if (found := self.matcher.finding(asked, case)) is None:
                remedy = "Its features or its key have changed. Remove the row, and suggest again."
                return "key", "the case has no such finding", remedy
            view, at = found
            clash = findings[view][at] not in (UNKNOWN, rank)
            findings[view][at] = rank
        else:
            clash, low, high = not low <= rank <= high, rank, rank
        together = np.concatenate(list(findings.values()))
        worst = together.max(initial=UNKNOWN)
        if clash or worst > high or (len(together) and together.min() != UNKNOWN and worst < low):
            fault = "the answer conflicts with a grade in the data or in an earlier answer"
            return "grade", fault, "Decide which is right, and correct or clear the other."
        self.low[case], self.high[case] = low, high
        if at is not None:
            self.known[view][spans[view].start + at] = rank
            self.answered[view][spans[view].start + at] = True
        return None
