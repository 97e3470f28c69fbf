"""How the answers in worksheets join the data."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from molcore._data.knowledge import finding_ranks
from molcore._data.scale import UNKNOWN, resolve_scale
from molcore_schemas._checking.cells import OFF_SCALE, ranks
from molcore_schemas._checking.linking import JOINT
from molcore_schemas._dataset import Dataset, as_grades
from molcore_schemas._problems import DataError, Problem
from molcore_schemas._reading.files import read_table
from molcore_schemas._reading.table import TextTable
from molcore_schemas._spec.model import ReadOptions
from molcore_schemas._text import restore
from molcore_schemas._worksheets.keys import RESERVED, case_key, finding_keys, seal

_REWRITTEN_BY_SPREADSHEETS = re.compile(
    r"(?i)[\d\s.,:/e+%-]+|true|false"
    r"|[\d -]*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[\d -]*"
)


def has_answers(path: Path) -> bool:
    """Whether the file may hold an expert's work. One that cannot be read may."""
    try:
        table = _read(path)
    except DataError:
        return path.stat().st_size > 0
    return bool(table.damaged) or any(table.column("grade").to_pylist())


def with_answers(dataset: Dataset) -> Dataset:
    """The dataset with the grades of the spec's worksheets. Conflicts are problems."""
    spec = dataset.spec
    if not spec.worksheets:
        return dataset
    answers = _Answers(dataset)
    for path in map(Path, spec.worksheets):
        try:
            answers.add(_read(path))
        except DataError as error:
            answers.problems += error._problems
    problems = answers.problems
    if problems and (spec.invalid_rows == "fail" or not all(p.skippable for p in problems)):
        raise DataError(problems)
    grades = {view: as_grades(found, spec) for view, found in answers.known.items()}
    cases = dataset.cases.with_finding_grades(grades)
    answered = {view: np.flatnonzero(mask) for view, mask in answers.answered.items()}
    return replace(
        dataset,
        cases=cases,
        _low=answers.low,
        _high=answers.high,
        _skipped=dataset._skipped + problems,
        _answered={view: cases.findings(view).index[rows] for view, rows in answered.items()},
    )


def _read(path: Path) -> TextTable:
    """Worksheets are written as UTF-8, so the `read` options of the data do not apply."""
    try:
        return read_table(path, ["grade"], ReadOptions())
    except DataError as error:
        remedy = 'Check its path and its column "grade", and save it as "CSV UTF-8" or xlsx.'
        raise DataError([replace(problem, remedy=remedy) for problem in error._problems]) from None


class _Answers:
    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.scale = dataset, dataset.spec.scale
        self.low, self.high = dataset._low.copy(), dataset._high.copy()
        self.known = finding_ranks(dataset.cases, resolve_scale(self.scale))
        self.answered = {
            view: np.zeros(len(found), dtype=bool) for view, found in self.known.items()
        }
        self.problems: list[Problem] = []

    @cached_property
    def _position_of_key(self) -> dict[str, int]:
        return {case_key(case): i for i, case in enumerate(self.dataset._keys.tolist())}

    def add(self, table: TextTable) -> None:
        spec = self.dataset.spec
        self.problems += table.damage()
        given = ranks(table.column("grade"), self.scale, [*spec.missing, *spec.ungraded])
        names = list(self.dataset._take(np.empty(0, dtype=int))._id_table(RESERVED))
        columns = {name: table.column(name) for name in [*names, "view", "key"]}
        if columns["key"] is None and any(columns[name] is None for name in names):
            remedy = f"Keep the column 'key', or the case columns {names}."
            raise DataError([Problem(table.file, "nothing says which case a row is", remedy)])
        faults: dict[tuple[str, str, str], list[int]] = {}
        for row in np.flatnonzero(given != UNKNOWN).tolist():
            cells = {name: "" if c is None else c[row].as_py() for name, c in columns.items()}
            ids = [restore(cells[name]) for name in names]
            if fault := self._answer(ids, restore(cells["view"]), cells["key"], given[row]):
                column = names[0] if fault[0] == "case" else fault[0]
                faults.setdefault((column, *fault[1:]), []).append(row)
        self.problems += [table.problem(np.array(rows), *fault) for fault, rows in faults.items()]

    def _answer(
        self, ids: list[str], view: str, key: str, rank: int
    ) -> tuple[str, str, str] | None:
        """Record one answer, or return its column, fault and remedy."""
        if rank == OFF_SCALE:
            return (
                "grade",
                f"the grade is not on the scale {self.scale}",
                "Correct it, or clear it.",
            )
        case = self._case(ids, key)
        if case is None:
            return (
                "case",
                "the data has no such case, or the row's key is another case's",
                "Restore the row's ids and key. With no `case` in the spec, rows must not move.",
            )
        cases = self.dataset.cases
        spans = {
            v: slice(*np.searchsorted(cases.case_index(v), [case, case + 1])) for v in cases.views
        }
        findings = {v: self.known[v][span].copy() for v, span in spans.items()}
        low, high, at = self.low[case], self.high[case], None
        if view:
            keys = finding_keys(self.dataset._take(np.array([case])), view) if view in spans else []
            at = keys.index(key) if key in keys else 0 if not key and len(keys) == 1 else None
            if at is None:
                remedy = "Its features may have changed since. Remove the row, and suggest again."
                return "view", "the case has no such finding", remedy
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

    def _case(self, ids: list[str], key: str) -> int | None:
        """The key decides, as a spreadsheet may have rewritten an id such as 007."""
        keys = self.dataset._keys
        if not key:
            position = keys.get_indexer([JOINT.join(ids)])[0]
            return None if position < 0 else int(position)
        position = self._position_of_key.get(key.lower()[:16])
        if position is None or not key.endswith(seal(self.dataset._take(np.array([position])))):
            return None
        pairs = zip(ids, keys[position].split(JOINT), strict=False)
        agree = all(
            cell in ("", true) or _REWRITTEN_BY_SPREADSHEETS.fullmatch(true) for cell, true in pairs
        )
        return position if agree else None
