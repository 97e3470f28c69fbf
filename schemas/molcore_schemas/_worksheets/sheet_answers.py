"""Reads the answers out of the sheets that experts have filled in."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from molcore.columns import Cells
from molcore.errors import Notice
from molcore.internal import OFF_SCALE, UNKNOWN
from molcore_schemas._dataset import Dataset, case_headings
from molcore_schemas._fields import restore
from molcore_schemas._paths import expand, location
from molcore_schemas._problems import DataError, Problem
from molcore_schemas._reading.options import ReadOptions
from molcore_schemas._reading.sources import read_table
from molcore_schemas._reading.table import Table
from molcore_schemas._worksheets import faults
from molcore_schemas._worksheets.faults import Fault
from molcore_schemas._worksheets.grades import Claim, Correction, Grades
from molcore_schemas._worksheets.marks import Mark
from molcore_schemas._worksheets.matching import RESERVED, Matcher, Row
from molcore_schemas._worksheets.pieces import Piece, PieceKey
from molcore_schemas._worksheets.sheet_pieces import PieceRows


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

    Attributes
    ----------
    corrections : each with the problem to report if it turns out not to fit the record.
    marks : those of an export of the page's answers.
    lost_answers, lost_marks : the file and line of each whose piece is not found.
    """

    def __init__(self, dataset: Dataset, grades: Grades, matcher: Matcher) -> None:
        self.corrections: dict[Correction, Problem] = {}
        self.problems: list[Problem] = []
        self.notices: list[Notice] = []
        self.marks: list[Mark] = []
        self.lost_answers: list[str] = []
        self.lost_marks: list[str] = []
        self._conflicting_pieces: list[tuple[Table, int, Piece, int]] = []
        self._dataset = dataset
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

    def conclude(self, corrected: set[int]) -> None:
        """Try the pieces that did not fit again, now that these cases' grades are corrected."""
        conflicts: dict[str, tuple[Table, list[int]]] = {}
        for table, row, piece, rank in self._conflicting_pieces:
            is_overruled = piece.case in corrected and rank > self._grades.rank(piece.case)
            if not is_overruled and not self._add_piece(piece, rank):
                conflicts.setdefault(table.file, (table, []))[1].append(row)
        for table, rows in conflicts.values():
            self.problems.append(table.problem(np.array(rows), *faults.PIECE_CONFLICT))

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
        piece_rows = PieceRows(table, ids, self._dataset, self._matcher.pieces)
        marked = self._add_marks(table, questions, self._ranks(table, "said", ids))
        rows_with: dict[Fault, list[int]] = {}
        for row in answered.tolist():
            given = {name: int(column[row]) for name, column in ranks.items()}
            asked = questions[row]
            fault: Fault | None
            if OFF_SCALE in given.values():
                fault = self._off_scale(given)
            elif piece_rows.is_about_a_piece(row, asked):
                fault = self._add_piece_answer(table, piece_rows, row, asked, given)
            elif piece_rows.quotes_a_piece(row, asked, self._matcher.case(asked)):
                fault = faults.WORDS_WITHOUT_PLACE
            else:
                fault = self._add_answer(table, row, asked, given, marked.get(row))
            if fault:
                rows_with.setdefault(fault, []).append(row)
        for fault, rows in rows_with.items():
            column = ids[0] if fault == faults.NO_SUCH_CASE else fault.column
            self.problems.append(table.problem(np.array(rows), *fault._replace(column=column)))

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

    def _off_scale(self, given: dict[str, int]) -> Fault:
        column = next(column for column, rank in given.items() if rank == OFF_SCALE)
        fault = f"the grade is not on the scale {self._spec.scale}"
        return Fault(column, fault, "Correct it, or clear it.")

    def _add_marks(self, table: Table, questions: list[Row], said: np.ndarray) -> dict[int, Piece]:
        """Collect the marks that an export has in use. Returns their pieces, by row."""
        marked = {}
        cells = zip(_texts(table, "mark"), _texts(table, "piece"), strict=True)
        for row, (status, described) in enumerate(cells):
            if status != "used":
                continue
            piece = self._matcher.pieces.find(_key_in(described))
            if piece is None or said[row] < 0:
                self.lost_marks.append(_source(table, row))
                continue
            self.marks.append(Mark(piece, int(said[row]), of_finding=bool(questions[row].view)))
            marked[row] = piece
        return marked

    def _add_piece_answer(
        self, table: Table, piece_rows: PieceRows, row: int, asked: Row, given: dict[str, int]
    ) -> Fault | None:
        """As `_add_answer`. A piece whose content has changed is no fault of the sheet's."""
        if given["at_least"] != UNKNOWN:
            return faults.BOUND_OF_A_PIECE
        case = self._matcher.case(asked)
        if case is None and (self._spec.case or not PieceKey.parse(asked.key)):
            return faults.NO_SUCH_CASE
        piece = None if case is None else piece_rows.piece(row, asked, case)
        if isinstance(piece, Fault):
            return piece
        if piece is None:
            self.lost_answers.append(_source(table, row))
        elif not self._add_piece(piece, given["grade"]):
            self._conflicting_pieces.append((table, row, piece, given["grade"]))
        return None

    def _add_piece(self, piece: Piece, rank: int) -> bool:
        return self._grades.add(piece.case, [Claim(rank, rank, piece=piece)])

    def _add_answer(
        self, table: Table, row: int, asked: Row, given: dict[str, int], marked: Piece | None
    ) -> Fault | None:
        """Record one answer, or return its fault. `given` has its rank in each column of grades."""
        scale = self._spec.scale
        case = self._matcher.case(asked)
        if case is None:
            return faults.NO_SUCH_CASE
        grade = given["grade"]
        finding = None
        if self._matcher.is_about_a_finding(asked, case):
            finding = self._matcher.finding(asked, case) or self._matcher.pieces.only_finding(
                marked
            )
            if finding is None:
                return faults.NO_SUCH_FINDING
        elif UNKNOWN not in (grade, given["recorded"]):
            source = _source(table, row)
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
        return None if self._grades.add(case, claims) else faults.CONFLICT


def _source(table: Table, row: int) -> str:
    return f"{table.file}, {table.unit} {table.lines[row]}"


def _key_in(described: str) -> str:
    """The key in a cell of an export's column `piece`. It is empty if the cell has none."""
    with suppress(ValueError, KeyError, TypeError):
        return str(json.loads(described)["key"])
    return ""


def _questions(table: Table, ids: list[str]) -> list[Row]:
    """What each row of a sheet is about."""
    cells = {name: _texts(table, name) for name in [*ids, "view", "key", "findings"]}
    # An export has the key of a graded piece once more, in the column that describes the piece.
    of_pieces = [
        _key_in(piece) if piece and not mark else ""
        for piece, mark in zip(_texts(table, "piece"), _texts(table, "mark"), strict=True)
    ]
    if not table.has("key") and not all(map(table.has, ids)):
        remedy = f"Keep the column 'key', or the case columns {ids}."
        raise DataError([Problem(table.file, "nothing says which case a row is", remedy)])
    return [
        Row(
            ids=[restore(cells[name][row]) for name in ids],
            view=restore(cells["view"][row]),
            key=cells["key"][row].lower() or of_pieces[row],
            description=restore(cells["findings"][row]),
        )
        for row in range(len(table))
    ]
