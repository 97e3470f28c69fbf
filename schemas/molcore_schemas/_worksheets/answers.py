"""Finds a spec's answers, in worksheets and from the grading page, and joins them to the data."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from molcore.errors import Notice, listed
from molcore.internal import UNKNOWN
from molcore_schemas._dataset import JOINT, Dataset
from molcore_schemas._fields import yaml_text
from molcore_schemas._problems import SHOWN, DataError, Problem, refuse
from molcore_schemas._spec.model import Spec
from molcore_schemas._worksheets.bare_marks import upgrade_answers
from molcore_schemas._worksheets.fingerprints import changed_columns
from molcore_schemas._worksheets.grades import Bounds, Correction, Grades
from molcore_schemas._worksheets.log import ENDING, Answer, AnswerLog
from molcore_schemas._worksheets.marks import (
    SET_ASIDE,
    mark_statuses,
    set_aside_notices,
    with_marks,
)
from molcore_schemas._worksheets.matching import Matcher
from molcore_schemas._worksheets.migrations import files_in_homes, move_from_home
from molcore_schemas._worksheets.page_answers import PageAnswers
from molcore_schemas._worksheets.pieces import Piece, PieceMatcher
from molcore_schemas._worksheets.sheet_answers import Sheets


@dataclass(frozen=True)
class Answered:
    """The data with all answers in it, and what became of them. Cases are named by position.

    Attributes
    ----------
    checked : the cases whose grade an expert has confirmed or corrected.
    disputed : the cases whose answers from the page contradict each other or the record, and
        are therefore not used.
    disputed_pieces : the pieces of those cases on which graders differ, with the answers.
    bounds : for each case, the lowest and highest rank that each grader allows it, as a whole or
        by its findings.
    piece_ranks : for each piece, the rank that each grader gave it.
    outcomes : each answer from the page with its status, oldest first.
    marks : by the id of each answer that has a mark, the status of that mark.
    """

    dataset: Dataset
    checked: set[int]
    disputed: set[int]
    disputed_pieces: dict[Piece, list[Answer]]
    bounds: dict[int, dict[str, Bounds]]
    piece_ranks: dict[Piece, dict[str, int]]
    outcomes: list[tuple[Answer, str]]
    marks: dict[int | None, str]


def with_answers(dataset: Dataset) -> Dataset:
    """Add the grades of the spec's worksheets, and of its grading page."""
    spec = dataset.spec
    matcher = Matcher(dataset)
    answers: list[Answer] = []
    notices: list[Notice] = []
    if spec.path or spec.answers:
        log, notices = open_answers(dataset, matcher)
        answers = log.every()
    if spec.worksheets or answers:
        joined = join_answers(dataset, answers, matcher).dataset
        dataset = joined.with_facts(asked=joined.informative & ~dataset.informative)
    return replace(dataset, warnings=[*dataset.warnings, *notices]) if notices else dataset


def join_answers(
    dataset: Dataset, answers: Sequence[Answer], matcher: Matcher | None = None
) -> Answered:
    """Add the worksheets and `answers` to a dataset that has neither yet.

    A conflict in a worksheet is a problem, as its author can mend the line. One among `answers`
    is a warning, and is settled in the page.
    """
    spec = dataset.spec
    matcher = matcher or Matcher(dataset)
    grades = Grades(dataset, matcher)
    sheets = Sheets(dataset, grades, matcher)
    for entry in spec.worksheets:
        sheets.add(entry)
    page = PageAnswers(dataset, grades, matcher, answers)

    corrections = [*sheets.corrections, *page.corrections]
    applied, stale = _apply_corrections(grades, corrections)
    sheets.conclude({correction.case for correction, _ in applied})
    page.conclude(stale)
    problems = sheets.problems + [
        sheets.corrections[correction] for correction in stale if correction in sheets.corrections
    ]
    may_skip = spec.invalid_rows != "fail" and all(problem.skippable for problem in problems)
    if problems and not may_skip:
        raise DataError(problems)

    outcomes = page.outcomes()
    used, of_marks = _weigh_marks(sheets, page, grades, matcher.pieces)
    lost_answers = [answer.case_name for answer, status in outcomes if status == SET_ASIDE]
    lost_marks = [
        answer.case_name for answer, _ in outcomes if of_marks.get(answer.id) == SET_ASIDE
    ]
    notices = [
        *sheets.notices,
        *_corrected_grades(dataset, applied),
        *page.notices(),
        *set_aside_notices(
            dataset, sheets.lost_answers + lost_answers, sheets.lost_marks + lost_marks
        ),
    ]
    joined = replace(
        with_marks(grades.dataset(), used, matcher.pieces),
        warnings=dataset.warnings + notices,
        problems=dataset.problems + problems,
    )
    checked = {correction.case for correction in corrections if correction not in stale}
    return Answered(
        joined,
        checked,
        page.disputed,
        page.disputed_pieces(),
        page.opinions,
        page.piece_opinions,
        outcomes,
        of_marks,
    )


def _weigh_marks(
    sheets: Sheets, page: PageAnswers, grades: Grades, pieces: PieceMatcher
) -> tuple[list[Piece], dict[int | None, str]]:
    """The marked pieces that training uses, and by its answer's id, the status of each mark."""
    of_page = page.marks()
    marks = [*sheets.marks, *of_page.values()]
    statuses = mark_statuses(marks, grades)
    used = [mark.piece for mark, status in zip(marks, statuses, strict=True) if status == "used"]
    weighed = dict(zip(of_page, statuses[len(sheets.marks) :], strict=True))
    by_id = {}
    for answer, status in page.outcomes():
        if answer.has_mark:
            is_lost = status not in ("undone", "replaced") and pieces.of(answer) is None
            by_id[answer.id] = SET_ASIDE if is_lost else weighed.get(answer, status)
    return used, by_id


def _apply_corrections(
    grades: Grades, corrections: list[Correction]
) -> tuple[list[tuple[Correction, int]], list[Correction]]:
    """Apply each correction unless a grade stands that its expert did not see.

    One correction may build on another, whichever of the two is listed first. Returns those that
    were applied, each with the rank that it replaced, and those that no longer fit the record.
    """
    applied = []
    pending = corrections
    while True:
        left = []
        for correction in pending:
            before = grades.rank(correction.case)
            if before == UNKNOWN or before in correction.seen:
                grades.correct(correction.case, correction.rank)
                applied.append((correction, before))
            else:
                left.append(correction)
        if len(left) == len(pending):
            break
        pending = left
    stale = [correction for correction in left if grades.rank(correction.case) != correction.rank]
    return applied, stale


def _corrected_grades(dataset: Dataset, applied: list[tuple[Correction, int]]) -> list[Notice]:
    """A note that says which grades on record were replaced, and on whose word."""
    changes = []
    for (case, _, rank, source), before in applied:
        if before not in (UNKNOWN, rank):
            name = dataset.keys[case].replace(JOINT, " ")
            changes.append(f"{name}: {dataset.scale[before]} to {dataset.scale[rank]} ({source})")
    if not changes:
        return []
    head = f"Experts have corrected {len(changes):,} of the grades on record"
    lines = [f"{head}:", *changes[:SHOWN]]
    if len(changes) > SHOWN:
        lines.append(f"and {len(changes) - SHOWN:,} more")
    return [Notice("\n    ".join(lines), "corrected-grades", f"{head}.")]


def answers_file(spec: Spec) -> Path:
    """The file that `answers` names, or else the one that is named after the spec's own file."""
    spec_file = Path(spec.path or spec.name).absolute()
    if spec.answers:
        return spec_file.parent / spec.answers
    return spec_file.resolve().with_suffix(ENDING)


def open_answers(dataset: Dataset, matcher: Matcher) -> tuple[AnswerLog, list[Notice]]:
    """Open the spec's answers, with any warnings. Those about other records are refused."""
    spec = dataset.spec
    path = answers_file(spec)
    log = AnswerLog(path)
    for old in files_in_homes(spec):
        log = move_from_home(AnswerLog(old), log, dataset, matcher)
    upgrade_answers(log, dataset, matcher)
    changed = changed_columns(dataset, log, matcher)
    if changed:
        fault = (
            "these answers were given about other records: the cases with their ids had other "
            f"values in {listed(changed)}"
        )
        remedy = "If the spec now reads other cases, name a new file under `answers`."
        refuse(spec, [Problem(str(path), fault, remedy, code="other-records")])
    if log.every():
        return log, []
    return log, list(_left_behind(dataset, path, matcher))


def _left_behind(dataset: Dataset, path: Path, matcher: Matcher) -> Iterator[Notice]:
    """Look for the answers of a spec that has none, as after its file was renamed or copied."""
    spec = dataset.spec
    if spec.answers and not path.exists():
        yield Notice(f"{path.name}, which `answers` names, does not exist yet.", "no-answers")
    if spec.path is None:
        return
    spec_file = Path(spec.path).resolve()
    other_specs = {file.stem for file in spec_file.parent.glob("*.y*ml") if file != spec_file}
    for file in sorted(spec_file.parent.glob(f"*{ENDING}")):
        if file == path or changed_columns(dataset, AnswerLog(file), matcher) != []:
            continue
        problem = Problem(
            str(file),
            fault="it has experts' answers about these records, which this spec does not read",
            remedy=f"To use them, set answers: {yaml_text(file.name)}.",
            code="unread-answers",
        )
        if file.name.removesuffix(ENDING) not in other_specs:
            refuse(spec, [problem])
        elif not spec.accepts(problem.code):  # they are another spec's, and are not lost
            yield problem.notice
