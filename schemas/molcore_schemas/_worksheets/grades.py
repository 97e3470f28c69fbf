"""What is known of the grades, while answers are added to it one by one."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from molcore.errors import Notice, listed
from molcore.internal import UNKNOWN, finding_ranks, resolve_scale, value_key
from molcore_schemas._dataset import Dataset, as_grades
from molcore_schemas._worksheets.log import Answer, AnswerKind, Queue, standing
from molcore_schemas._worksheets.matching import Matcher, Row


class Claim(NamedTuple):
    """An answer: the rank of a case, or of one of its findings, lies in [low, high].

    `finding` is its view and its place among the case's findings in that view. A claim about a
    finding is always exact.
    """

    low: int
    high: int
    finding: tuple[str, int] | None = None


class Correction(NamedTuple):
    """An expert says that the case has `rank`, in place of the ranks that they have `seen`."""

    case: int
    seen: frozenset[int]
    rank: int
    source: str


class Grades:
    """A copy of the dataset's grades that answers may narrow, and corrections replace."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._low, self._high = dataset.own_low.copy(), dataset.own_high.copy()
        self._known = finding_ranks(dataset.cases, resolve_scale(dataset.spec.scale))
        self._answered = {v: np.zeros(len(ranks), dtype=bool) for v, ranks in self._known.items()}

    def rank(self, case: int) -> int:
        """The case's rank, or UNKNOWN if it is not known exactly."""
        findings = np.concatenate(list(self._findings(case).values()))
        low = max(self._low[case], findings.max(initial=UNKNOWN))
        all_graded = len(findings) and findings.min() != UNKNOWN
        return int(low) if all_graded or low >= self._high[case] else UNKNOWN

    def implied(self, case: int, claims: list[Claim]) -> tuple[int, int]:
        """The case's lowest and highest rank by one grader's claims. Nothing is changed."""
        low, top = max(claim.low for claim in claims), len(self._dataset.spec.scale) - 1
        high = min((claim.high for claim in claims if claim.finding is None), default=top)
        if low >= high:
            return low, high
        answered = {claim.finding for claim in claims}
        others = [
            int(rank)
            for view, ranks in self._findings(case).items()
            for at, rank in enumerate(ranks)
            if (view, at) not in answered
        ]
        return (low, high) if UNKNOWN in others else (max([low, *others]),) * 2

    def add(self, case: int, claims: Iterable[Claim]) -> bool:
        """Take all of the claims, or none if they contradict each other or what is known."""
        findings = {view: ranks.copy() for view, ranks in self._findings(case).items()}
        low, high, answered = self._low[case], self._high[case], []
        for claim in claims:
            if claim.finding is None:
                low, high = max(low, claim.low), min(high, claim.high)
                continue
            view, at = claim.finding
            if findings[view][at] not in (UNKNOWN, claim.low):
                return False
            findings[view][at] = claim.low
            answered.append(claim.finding)
        together = np.concatenate(list(findings.values()))
        worst = together.max(initial=UNKNOWN)
        if max(low, worst) > high or (len(together) and together.min() != UNKNOWN and worst < low):
            return False
        self._low[case], self._high[case] = low, high
        for view, at in answered:
            row = self._span(view, case).start + at
            self._known[view][row], self._answered[view][row] = findings[view][at], True
        return True

    def correct(self, case: int, rank: int) -> None:
        """Replace the case's grade. Grades of findings that contradict the new one are dropped."""
        self._low[case] = self._high[case] = rank
        findings = self._findings(case)
        together = np.concatenate(list(findings.values()))
        all_too_low = ((together != UNKNOWN) & (together < rank)).all()
        for ranks in findings.values():
            ranks[(ranks > rank) | all_too_low] = UNKNOWN

    def dataset(self) -> Dataset:
        """The dataset with these grades."""
        dataset = self._dataset
        grades = {view: as_grades(ranks, dataset.spec) for view, ranks in self._known.items()}
        cases = dataset.cases.with_finding_grades(grades)
        answered = {view: cases.findings(view).index[mask] for view, mask in self._answered.items()}
        narrowed = dataset.with_facts(own_low=self._low, own_high=self._high)
        return replace(narrowed, cases=cases, answered=answered)

    def _span(self, view: str, case: int) -> slice:
        return slice(*np.searchsorted(self._dataset.cases.case_index(view), [case, case + 1]))

    def _findings(self, case: int) -> dict[str, np.ndarray]:
        """Per view, the ranks of the case's findings. Writing to them changes the grades."""
        return {view: ranks[self._span(view, case)] for view, ranks in self._known.items()}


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
