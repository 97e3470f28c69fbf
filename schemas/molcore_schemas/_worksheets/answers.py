"""How the answers in worksheets and from the grading page join the data."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from molcore import Cases, MolError
from molcore.errors import Notice, listed
from molcore.internal import UNKNOWN
from molcore.pieces import cutter_for
from molcore_schemas._dataset import JOINT, Dataset
from molcore_schemas._problems import SHOWN, DataError, Problem, refuse
from molcore_schemas._spec.model import Spec
from molcore_schemas._text import yaml_text
from molcore_schemas._worksheets.grades import Correction, Grades, PageAnswers
from molcore_schemas._worksheets.log import Answer, AnswerLog
from molcore_schemas._worksheets.matching import Matcher, changed_columns, fingerprints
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


ENDING = ".answers.sqlite"


def answers_file(spec: Spec) -> Path:
    """The file that `answers` names, or else the one that is named after the spec's own file."""
    own = Path(spec.path or spec.name).absolute()
    return own.parent / spec.answers if spec.answers else own.resolve().with_suffix(ENDING)


def open_answers(dataset: Dataset, matcher: Matcher) -> tuple[AnswerLog, list[Notice]]:
    """The spec's answers, and warnings. Answers about other records are refused."""
    spec = dataset.spec
    log = AnswerLog(path := answers_file(spec))
    for old in _in_homes(spec):
        log = _moved(AnswerLog(old), log, dataset, matcher)
    if changed := changed_columns(dataset, log, matcher):
        fault = (
            "these answers were given about other records: the cases with their ids had other "
            f"values in {listed(changed)}"
        )
        remedy = "If the spec now reads other cases, name a new file under `answers`."
        refuse(spec, [Problem(str(path), fault, remedy, code="other-records")])
    return log, [] if log.every() else list(_left_behind(dataset, path, matcher))


def _left_behind(dataset: Dataset, path: Path, matcher: Matcher) -> Iterator[Notice]:
    """Looks for the answers of a spec that has none, as after its file was renamed or copied."""
    spec = dataset.spec
    if spec.answers and not path.exists():
        yield Notice(f"{path.name}, which `answers` names, does not exist yet.", "no-answers")
    if spec.path is None:
        return
    own = Path(spec.path).resolve()
    others = {file.stem for file in own.parent.glob("*.y*ml") if file != own}
    for file in sorted(own.parent.glob(f"*{ENDING}")):
        if file != path and changed_columns(dataset, AnswerLog(file), matcher) == []:
            problem = Problem(
                str(file),
                "it has experts' answers about these records, which this spec does not read",
                f"To use them, set answers: {yaml_text(file.name)}.",
                code="unread-answers",
            )
            if file.name.removesuffix(ENDING) not in others:
                refuse(spec, [problem])
            elif not spec.accepts(problem.code):  # they are another spec's, and are not lost
                yield problem.notice


def _in_homes(spec: Spec) -> list[Path]:
    """Version 0.1 kept answers in the home folder, under the spec's name."""
    if spec.path is None:
        return []
    homes = [Path(os.environ.get("MOL_HOME") or ".mol"), Path(spec.path).parent / ".mol"]
    files = (Path(home, "answers", f"{spec.name}.sqlite").expanduser().resolve() for home in homes)
    return [file for file in dict.fromkeys(files) if file.is_file()]


def _moved(old: AnswerLog, new: AnswerLog, dataset: Dataset, matcher: Matcher) -> AnswerLog:
    """Moves answers out of a home folder if they are this spec's. Returns the log to read."""
    answers = old.every()
    found = {a.case_key: matcher.position(a.case_key) for a in answers}
    cases = {key: case for key, case in found.items() if case is not None}
    if not cases or (new.path.exists() and new.path.samefile(old.path)):
        return new
    if not dataset.spec.answers and (namesakes := _namesakes(dataset.spec)):
        raise MolError(
            f"The answers in {old.path} may belong to this spec or to {listed(namesakes)}, which "
            f"has the same name. In the spec that they belong to, set answers: NAME{ENDING}, and "
            "run `mol validate` on it. They then move to that file.",
            code="unread-answers",
            shareable="Two specs have this name, and it is not clear whose the answers are.",
        )
    if not new.path.exists() and not os.access(new.path.parent, os.W_OK):
        return old
    new.create()
    new.merge(answers)
    seen = dict(zip(cases, fingerprints(dataset, list(cases.values())), strict=True))
    new.remember(seen | new.fingerprints())
    with suppress(FileNotFoundError):  # another process has moved them meanwhile
        old.path.replace(old.path.with_suffix(".moved"))
    return new


def _namesakes(spec: Spec) -> list[str]:
    """The other specs in this one's folder that have its name."""
    own, found = Path(spec.path or ""), []
    for file in sorted(own.parent.glob("*.y*ml")):
        with suppress(OSError, ValueError, KeyError, TypeError, yaml.YAMLError):
            name = yaml.load(file.read_text(encoding="utf-8-sig"), yaml.BaseLoader)["name"]
            found += [file.name] * (name == spec.name and not file.samefile(own))
    return found
