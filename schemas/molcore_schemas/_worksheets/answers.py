"""How the answers in worksheets and from the grading page join the data."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from molcore import Cases
from molcore.errors import Notice
from molcore.internal import UNKNOWN
from molcore.pieces import cutter_for
from molcore_schemas._dataset import JOINT, Dataset
from molcore_schemas._problems import SHOWN, DataError
from molcore_schemas._worksheets.grades import Correction, Grades
from molcore_schemas._worksheets.location import open_answers
from molcore_schemas._worksheets.log import Answer
from molcore_schemas._worksheets.matching import Matcher
from molcore_schemas._worksheets.page import PageAnswers
from molcore_schemas._worksheets.sheets import Sheets


@dataclass(frozen=True)
class Answered:
    """The data with all answers in it, and what became of them. Cases are named by position.

    Attributes
    ----------
    checked : the cases whose grade an expert has confirmed or corrected.
    disputed : the cases whose answers from the page contradict each other or the record, and
        are therefore not used.
    opinions : for each case, the rank that each grader gave it, as a whole or by its findings.
    outcomes : each answer from the page with its status, oldest first.
    """

    dataset: Dataset
    checked: set[int]
    disputed: set[int]
    opinions: dict[int, dict[str, int]]
    outcomes: list[tuple[Answer, str]]


def with_answers(dataset: Dataset) -> Dataset:
    """The dataset with the grades of the spec's worksheets, and of its grading page."""
    spec, matcher = dataset.spec, Matcher(dataset)
    log, notices = open_answers(dataset, matcher) if spec.path or spec.answers else (None, [])
    answers = log.every() if log else []
    if spec.worksheets or answers:
        dataset = join_answers(dataset, answers, matcher).dataset
    return replace(dataset, warnings=[*dataset.warnings, *notices]) if notices else dataset


def join_answers(
    dataset: Dataset, answers: Sequence[Answer], matcher: Matcher | None = None
) -> Answered:
    """Add the worksheets and `answers` to a dataset that has neither yet.

    A conflict in a worksheet is a problem, as its author can mend the line. One among `answers`
    is a warning, and is settled in the page.
    """
    spec, grades, matcher = dataset.spec, Grades(dataset), matcher or Matcher(dataset)
    sheets = Sheets(dataset, grades, matcher)
    for entry in spec.worksheets:
        sheets.add(entry)
    page = PageAnswers(dataset, grades, matcher, answers)
    corrections = [*sheets.corrections, *page.corrections]
    applied, stale = _correct(grades, corrections)
    page.conclude(stale)
    problems = sheets.problems + [sheets.corrections[c] for c in stale if c in sheets.corrections]
    if problems and (spec.invalid_rows == "fail" or not all(p.skippable for p in problems)):
        raise DataError(problems)
    notices = [*sheets.notices, *_changes(dataset, applied), *page.notices()]
    joined = replace(
        _with_marks(grades.dataset(), page.outcomes(), matcher),
        warnings=dataset.warnings + notices,
        problems=dataset.problems + problems,
    )
    checked = {c.case for c in corrections if c not in stale}
    return Answered(joined, checked, page.disputed, page.opinions, page.outcomes())


def _with_marks(dataset: Dataset, outcomes: list[tuple[Answer, str]], matcher: Matcher) -> Dataset:
    """With the pieces that the answers in use mark. A finding's key changes with its text."""
    cases, marks = dataset.cases, dict[str, Any]()
    for answer in (answer for answer, status in outcomes if status == "used" and answer.piece):
        mark, case = json.loads(answer.piece), matcher.position(answer.key) or 0
        if (found := matcher.findings(case).get(mark["finding"])) and _is_cut(cases, mark):
            owners = cases.case_index(found[0])
            own = marks.setdefault(found[0], np.full(len(owners), None))
            own[np.searchsorted(owners, case) + found[1]] = mark
    return replace(dataset, cases=cases.with_deciding_pieces(marks)) if marks else dataset


def _is_cut(cases: Cases, mark: dict[str, Any]) -> bool:
    """Whether the spec still cuts the column in a way that has such places."""
    name = cases.pieces.get(column := mark["column"])
    return bool(name) and set(cutter_for(name, cases.types[column]).place) <= set(mark)


def _correct(
    grades: Grades, left: list[Correction]
) -> tuple[list[tuple[Correction, int]], list[Correction]]:
    """Apply each correction unless a grade stands that its expert did not see.

    One correction may build on another, whichever of the two is listed first. Returns those that
    were applied, each with the rank that it replaced, and those that no longer fit the record.
    """
    applied = []
    while True:
        pending, left = left, []
        for correction in pending:
            if (before := grades.rank(correction.case)) in (*correction.seen, UNKNOWN):
                grades.correct(correction.case, correction.rank)
                applied.append((correction, before))
            else:
                left.append(correction)
        if len(left) == len(pending):
            return applied, [c for c in left if grades.rank(c.case) != c.rank]


def _changes(dataset: Dataset, applied: list[tuple[Correction, int]]) -> list[Notice]:
    """A note that says which grades on record were replaced, and on whose word."""
    scale = dataset.spec.scale
    lines = [
        f"    {dataset.keys[c.case].replace(JOINT, ' ')}: {scale[before]} to {scale[c.rank]} "
        f"({c.source})"
        for c, before in applied
        if before not in (UNKNOWN, c.rank)
    ]
    head = f"Experts have corrected {len(lines):,} of the grades on record"
    more = [f"    and {len(lines) - SHOWN:,} more"] * (len(lines) > SHOWN)
    text = "\n".join([f"{head}:", *lines[:SHOWN], *more])
    return [Notice(text, "corrected-grades", f"{head}.")] if lines else []
