"""What the answers from the grading page add up to, a case at a time."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from molcore.errors import Notice, listed
from molcore.internal import UNKNOWN
from molcore_schemas._dataset import Dataset
from molcore_schemas._text import value_key
from molcore_schemas._worksheets.grades import Claim, Correction, Grades
from molcore_schemas._worksheets.log import Answer, AnswerKind, Queue, standing
from molcore_schemas._worksheets.matching import Matcher, Row

Claims = dict[Answer, Claim]
"""Answers about one case, oldest first, and what each says."""

_UNUSED = {
    "disputed": (
        "disputed-answers",
        "They disagree with each other or with the record. Settle them in `mol review`.",
    ),
    "not in the data": (
        "stray-answers",
        "Their case, finding or grade is no longer in the data or on the scale.",
    ),
}


class PageAnswers:
    """Adds the page's answers to `grades`, and collects the corrections among them.

    The latest word on a case decides whether it is settled or disputed. Nothing that was said of
    a disputed case is used.
    """

    def __init__(
        self, dataset: Dataset, grades: Grades, matcher: Matcher, answers: Sequence[Answer]
    ) -> None:
        self._scale, self._grades, self._matcher = dataset.spec.scale, grades, matcher
        self._rank_of = {value_key(grade): rank for rank, grade in enumerate(self._scale)}
        self._status = {a: "undone" if a.undone else "replaced" for a in answers}
        self._amended: dict[Answer, Answer] = {}
        self._by_case: dict[int, Claims] = defaultdict(dict)
        self.corrections: list[Correction] = []
        self.disputed: set[int] = set()
        self.opinions: dict[int, dict[str, int]] = {}
        for answer in standing(answers):
            self._status[answer] = self._read(answer)
        for case, claims in self._by_case.items():
            if not self._add(case, claims):
                self._dispute(case)

    def _read(self, answer: Answer) -> str:
        """The answer's status so far."""
        if answer.verdict not in (AnswerKind.GRADE, AnswerKind.AT_LEAST):
            return "no grade"
        rank, finding = self._rank(answer.grade), None
        asked = Row([], answer.view, answer.key, answer.findings)
        if rank == UNKNOWN or (case := self._matcher.position(answer.key)) is None:
            return "not in the data"
        if answer.view and (finding := self._matcher.finding(asked, case)) is None:
            return "not in the data"
        high = rank if answer.verdict == AnswerKind.GRADE else len(self._scale) - 1
        self._by_case[case][answer] = Claim(rank, high, finding)
        return "used"

    def _add(self, case: int, claims: Claims) -> bool:
        """Says False if the case is disputed."""
        new = {a: claim for a, claim in claims.items() if a.queue == Queue.NEW}
        bounds = {
            grader: self._grades.implied(case, [c for a, c in new.items() if a.grader == grader])
            for grader in dict.fromkeys(a.grader for a in new)
        }
        self.opinions[case] = {who: low for who, (low, high) in bounds.items() if low == high}
        if checks := [answer for answer in claims if answer not in new]:
            return self._check(case, checks, new, bounds)
        return self._grades.add(case, new.values()) or self._add_agreed(case, new, bounds.values())

    def _add_agreed(self, case: int, claims: Claims, bounds: Iterable[tuple[int, int]]) -> bool:
        """Graders who agree on the case and differ on some findings lose only those findings."""
        lows, highs = zip(*bounds, strict=True)
        ranks_given = Counter(claim.finding for claim in set(claims.values()) if claim.finding)
        contested = [a for a, c in claims.items() if c.finding and ranks_given[c.finding] > 1]
        agreed = [claim for answer, claim in claims.items() if answer not in contested]
        rank = max(lows)
        if rank != min(highs) or not self._grades.add(case, [*agreed, Claim(rank, rank)]):
            return False
        self._status |= dict.fromkeys(contested, "differs")
        last, graders = list(claims)[-1], ", ".join(dict.fromkeys(a.grader for a in claims))
        whole = Answer(graders, Queue.NEW, last.case_id, last.case_key, last.case_key, "grade")
        whole = replace(whole, grade=str(self._scale[rank]), time=last.time, note="agreed")
        self._status[whole] = "used"  # so that the export has the grade too
        return True

    def _check(
        self, case: int, checks: list[Answer], new: Claims, bounds: dict[str, tuple[int, int]]
    ) -> bool:
        """The last answer from the audit or a settlement stands, unless one since differs."""
        *earlier, last = checks
        rank, recorded = self._rank(last.grade), self._grades.rank(case)
        since = [bounds[a.grader] for a in new if (a.id or 0) > (last.id or 0)]
        if last.queue == Queue.AUDIT and earlier and earlier[-1].grade != last.recorded:
            since.append((self._rank(earlier[-1].grade),) * 2)  # its auditor had not seen this
        if not all(low <= rank <= high for low, high in since):
            return False
        seen = {self._rank(answer.recorded) for answer in checks}
        agree = self._grades.add(case, new.values())
        if recorded == UNKNOWN:
            seen.add(self._grades.rank(case))
        elif recorded in seen:  # the export leaves out the steps in between
            self._amended[last] = replace(last, recorded=str(self._scale[recorded]))
        self._status |= dict.fromkeys(earlier, "superseded")
        if not agree or self._grades.rank(case) != rank:
            self._status |= dict.fromkeys(new, "superseded")
        source = f"{last.grader}, {last.time}, answer {last.id}"
        self.corrections.append(Correction(case, frozenset(seen), rank, source))
        return True

    def conclude(self, stale: list[Correction]) -> None:
        """`stale` are the corrections of a grade that has changed on record since."""
        for correction in set(stale) & set(self.corrections):
            self._dispute(correction.case)

    def outcomes(self) -> list[tuple[Answer, str]]:
        return [(self._amended.get(a, a), status) for a, status in self._status.items()]

    def notices(self) -> Iterator[Notice]:
        for status, (code, why) in _UNUSED.items():
            if names := {a.case_name: 1 for a, own in self._status.items() if own == status}:
                cases = f"{len(names):,} case{'s' * (len(names) > 1)}"
                text = f"The answers about {cases} are not used. {why}"
                yield Notice(f"{text} The cases are {listed(names)}.", code, text)

    def _dispute(self, case: int) -> None:
        self.disputed.add(case)
        self._status |= dict.fromkeys(self._by_case[case], "disputed")

    def _rank(self, grade: str) -> int:
        return self._rank_of.get(value_key(grade), UNKNOWN)
