"""How the answers in worksheets and from the review page join the data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from molcore.internal import UNKNOWN, listed
from molcore_schemas._checking.linking import JOINT
from molcore_schemas._dataset import Dataset
from molcore_schemas._problems import SHOWN, DataError
from molcore_schemas._text import value_key
from molcore_schemas._worksheets.grades import Claim, Correction, Grades
from molcore_schemas._worksheets.log import Answer, AnswerLog, Queue, Verdict, standing
from molcore_schemas._worksheets.matching import Matcher, Row
from molcore_schemas._worksheets.sheets import Sheets


@dataclass(frozen=True)
class Answered:
    """The data with all answers in it, and what became of them. Cases are named by position.

    Attributes
    ----------
    checked : the cases whose grade an expert has confirmed or corrected.
    disputed : the cases whose answers from the page contradict each other or the record, and
        are therefore not used.
    unused : why, for each answer from the page that is not used, by its id.
    """

    dataset: Dataset
    checked: set[int]
    disputed: set[int]
    unused: dict[int | None, str]


def with_answers(dataset: Dataset, log: Path | None = None) -> Dataset:
    """The dataset with the grades of the spec's worksheets, and of the review page's `log`."""
    answers = AnswerLog(log).every() if log else []
    if not dataset.spec.worksheets and not answers:
        return dataset
    return join_answers(dataset, answers).dataset


def join_answers(
    dataset: Dataset, answers: Sequence[Answer], matcher: Matcher | None = None
) -> Answered:
    """Add the worksheets and `answers` to a dataset that has neither yet.

    A conflict in a worksheet is a problem, as its author can mend the line. One among `answers`
    is a warning, and is settled in the page.
    """
    spec, grades, matcher = dataset.spec, Grades(dataset), matcher or Matcher(dataset)
    sheets, page = Sheets(dataset, grades, matcher), _Page(dataset, grades, matcher)
    for entry in spec.worksheets:
        sheets.add(entry)
    page.add(standing(answers))
    corrections = [*sheets.corrections, *page.corrections]
    applied, left = _correct(grades, corrections)
    stale = [c for c in left if grades.rank(c.case) != c.rank]  # the rest are mended already
    page.conclude(stale)
    problems = sheets.problems + [sheets.corrections[c] for c in stale if c in sheets.corrections]
    if problems and (spec.invalid_rows == "fail" or not all(p.skippable for p in problems)):
        raise DataError(problems)
    notes = [*sheets.notes, *_changes(dataset, applied), *page.notes()]
    joined = replace(
        grades.records(), warnings=dataset.warnings + notes, problems=dataset.problems + problems
    )
    checked = {c.case for c in corrections if c not in stale}
    return Answered(joined, checked, page.disputed, page.unused)


def _correct(grades: Grades, left: list[Correction]) -> tuple[list[Correction], list[Correction]]:
    """Apply each correction unless a grade stands that its expert did not see: (applied, left).

    One correction may build on another, whichever of the two is listed first.
    """
    applied: list[Correction] = []
    while True:
        pending, left = left, []
        for correction in pending:
            if grades.rank(correction.case) in (correction.recorded, UNKNOWN):
                grades.correct(correction.case, correction.rank)
                applied.append(correction)
            else:
                left.append(correction)
        if len(left) == len(pending):
            return applied, left


def _changes(dataset: Dataset, applied: list[Correction]) -> list[str]:
    """A note that says which grades on record were replaced, and on whose word."""
    scale = dataset.spec.scale
    lines = [
        f"    {_name(dataset.keys[c.case])}: {scale[c.recorded]} to {scale[c.rank]} ({c.source})"
        for c in applied
        if c.recorded not in (UNKNOWN, c.rank)
    ]
    head = f"Experts have corrected {len(lines):,} of the grades on record:"
    more = [f"    and {len(lines) - SHOWN:,} more"] * (len(lines) > SHOWN)
    return ["\n".join([head, *lines[:SHOWN], *more])] if lines else []


def _name(case_id: str) -> str:
    return case_id.replace(JOINT, " ")


class _Page:
    """Adds the page's answers to `grades`, a case at a time, and collects its corrections."""

    def __init__(self, dataset: Dataset, grades: Grades, matcher: Matcher) -> None:
        self._keys, self._grades, self._matcher = dataset.keys, grades, matcher
        self._rank_of = {value_key(grade): rank for rank, grade in enumerate(dataset.spec.scale)}
        self._claims: dict[int, dict[Answer, Claim]] = {}
        self._strays: list[Answer] = []
        self.corrections: dict[Correction, Answer] = {}
        self.disputed: set[int] = set()
        self.unused: dict[int | None, str] = {}

    def add(self, answers: list[Answer]) -> None:
        for answer in answers:
            if answer.verdict in (Verdict.GRADE, Verdict.AT_LEAST) and not self._read(answer):
                self._strays.append(answer)
                self.unused[answer.id] = "not in the data"
        for case, claims in self._claims.items():
            if not self._grades.add(case, claims.values()):
                self.disputed.add(case)
                self.unused |= {answer.id: "disputed" for answer in claims}

    def _read(self, answer: Answer) -> bool:
        """Whether the data still has the answer's case and finding, and the scale its grade."""
        rank, finding = self._rank_of.get(value_key(answer.grade)), None
        asked = Row([], answer.view, answer.key, answer.findings)
        if rank is None or (case := self._matcher.position(answer.key)) is None:
            return False
        if answer.view and (finding := self._matcher.finding(asked, case)) is None:
            return False
        if answer.queue != Queue.NEW:
            recorded = self._rank_of.get(value_key(answer.recorded), UNKNOWN)
            source = f"{answer.grader}, {answer.time}, answer {answer.id}"
            self.corrections[Correction(case, recorded, rank, source)] = answer
        else:
            floor = Claim(rank, len(self._rank_of) - 1)
            claim = Claim(rank, rank, finding) if answer.verdict == Verdict.GRADE else floor
            self._claims.setdefault(case, {})[answer] = claim
        return True

    def conclude(self, stale: list[Correction]) -> None:
        """The latest word on a case decides whether it is settled or disputed."""
        for correction, answer in self.corrections.items():
            case, claims = correction.case, self._claims.get(correction.case, {})
            if correction in stale:
                self.disputed.add(case)
                self.unused[answer.id] = "disputed"
            elif all((earlier.id or 0) < (answer.id or 0) for earlier in claims):
                if case in self.disputed or correction.recorded != correction.rank:
                    self.unused |= {earlier.id: "superseded" for earlier in claims}
                self.disputed.discard(case)

    def notes(self) -> list[str]:
        notes = []
        if self.disputed:
            names = listed(_name(self._keys[case]) for case in sorted(self.disputed))
            notes.append(
                f"The answers about the cases {names} disagree with each other or with the "
                "record, so they are not used. Settle them in `mol review`."
            )
        if self._strays:
            names = listed(dict.fromkeys(_name(answer.case_id) for answer in self._strays))
            notes.append(
                f"The answers from `mol review` about the cases {names} are not used: their "
                "case, finding or grade is no longer in the data or on the scale."
            )
        return notes
