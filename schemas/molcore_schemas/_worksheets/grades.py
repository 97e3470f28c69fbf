"""What is known of the grades, while answers are added to it, a case at a time."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from molcore.errors import Notice, listed
from molcore.internal import UNKNOWN, value_key
from molcore_schemas._dataset import Dataset, as_grades
from molcore_schemas._worksheets.log import Answer, AnswerKind, Queue, standing
from molcore_schemas._worksheets.matching import FindingPlace, Matcher, Row

Bounds = tuple[int, int]
"""The lowest and the highest rank that a case may have."""

_WHY_UNUSED = {
    "disputed": (
        "disputed-answers",
        "They disagree with each other or with the record. Settle them in `mol review`.",
    ),
    "not in the data": (
        "stray-answers",
        "Their case, finding or grade is no longer in the data or on the scale.",
    ),
}
"""For the statuses that are worth a warning, its code and its reason."""


class Claim(NamedTuple):
    """An answer: the rank of a case, or of one of its findings, lies in [low, high].

    A claim about a finding is always exact.
    """

    low: int
    high: int
    finding: FindingPlace | None = None


Claims = dict[Answer, Claim]
"""Answers about one case, oldest first, and what each says."""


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
        self._low = dataset.own_low.copy()
        self._high = dataset.own_high.copy()
        self._known = dataset.finding_ranks
        self._answered = {view: np.zeros(len(ranks), bool) for view, ranks in self._known.items()}

    def rank(self, case: int) -> int:
        """The case's rank, or UNKNOWN if it is not known exactly."""
        ranks = _together(self._findings(case))
        low = max(self._low[case], ranks.max(initial=UNKNOWN))
        return int(low) if _all_graded(ranks) or low >= self._high[case] else UNKNOWN

    def implied(self, case: int, claims: list[Claim]) -> Bounds:
        """The case's lowest and highest rank by one grader's claims. Nothing is changed."""
        top = len(self._dataset.scale) - 1
        low = max(claim.low for claim in claims)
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
        if UNKNOWN in others:
            return low, high
        worst = max([low, *others])
        return worst, worst

    def add(self, case: int, claims: Iterable[Claim]) -> bool:
        """Take all of the claims, or none if they contradict each other or what is known."""
        findings = {view: ranks.copy() for view, ranks in self._findings(case).items()}
        low = self._low[case]
        high = self._high[case]
        answered = []
        for claim in claims:
            if claim.finding is None:
                low = max(low, claim.low)
                high = min(high, claim.high)
                continue
            view, at = claim.finding
            if findings[view][at] not in (UNKNOWN, claim.low):
                return False
            findings[view][at] = claim.low
            answered.append(claim.finding)
        ranks = _together(findings)
        worst = ranks.max(initial=UNKNOWN)
        if max(low, worst) > high or (_all_graded(ranks) and worst < low):
            return False
        self._low[case] = low
        self._high[case] = high
        for view, at in answered:
            row = self._span(view, case).start + at
            self._known[view][row] = findings[view][at]
            self._answered[view][row] = True
        return True

    def correct(self, case: int, rank: int) -> None:
        """Replace the case's grade. Grades of findings that contradict the new one are dropped."""
        self._low[case] = self._high[case] = rank
        findings = self._findings(case)
        together = _together(findings)
        all_too_low = ((together != UNKNOWN) & (together < rank)).all()
        for ranks in findings.values():
            ranks[(ranks > rank) | all_too_low] = UNKNOWN

    def dataset(self) -> Dataset:
        """The dataset with these grades."""
        dataset = self._dataset
        grades = {view: as_grades(ranks, dataset.spec) for view, ranks in self._known.items()}
        cases = dataset.cases.with_finding_grades(grades)
        answered = {
            view: cases.features(view).labels[mask] for view, mask in self._answered.items()
        }
        narrowed = dataset.with_facts(own_low=self._low, own_high=self._high)
        return replace(narrowed, cases=cases, answered=answered)

    def _span(self, view: str, case: int) -> slice:
        """The rows of a case's findings."""
        start, end = np.searchsorted(self._dataset.cases.case_index(view), [case, case + 1])
        return slice(start, end)

    def _findings(self, case: int) -> dict[str, np.ndarray]:
        """Per view, the ranks of the case's findings. Writing to them changes the grades."""
        return {view: ranks[self._span(view, case)] for view, ranks in self._known.items()}


def _together(by_view: dict[str, np.ndarray]) -> np.ndarray:
    return np.concatenate(list(by_view.values()))


def _all_graded(ranks: np.ndarray) -> bool:
    """Whether there are findings, and each has a known rank."""
    return len(ranks) > 0 and UNKNOWN not in ranks


class PageAnswers:
    """Adds the page's answers to `grades`, and collects the corrections among them.

    The latest word on a case decides whether it is settled or disputed. Nothing that was said of
    a disputed case is used.

    Attributes
    ----------
    opinions : for each case, the rank that each grader gave it, as a whole or by its findings.
    """

    def __init__(
        self, dataset: Dataset, grades: Grades, matcher: Matcher, answers: Sequence[Answer]
    ) -> None:
        self.corrections: list[Correction] = []
        self.disputed: set[int] = set()
        self.opinions: dict[int, dict[str, int]] = {}
        self._scale = dataset.scale
        self._grades = grades
        self._matcher = matcher
        self._rank_of = {value_key(grade): rank for rank, grade in enumerate(self._scale)}
        self._status = {answer: "undone" if answer.undone else "replaced" for answer in answers}
        self._amended: dict[Answer, Answer] = {}
        self._by_case: dict[int, Claims] = defaultdict(dict)
        for answer in standing(answers):
            self._status[answer] = self._read(answer)
        for case, claims in self._by_case.items():
            if not self._add(case, claims):
                self._dispute(case)

    def conclude(self, stale: list[Correction]) -> None:
        """Dispute the `stale` corrections, whose grade has changed on record since."""
        for correction in set(stale) & set(self.corrections):
            self._dispute(correction.case)

    def outcomes(self) -> list[tuple[Answer, str]]:
        """Each answer with its status, oldest first."""
        return [
            (self._amended.get(answer, answer), status) for answer, status in self._status.items()
        ]

    def notices(self) -> Iterator[Notice]:
        """Warnings about the answers that are not used."""
        for unused, (code, why) in _WHY_UNUSED.items():
            names = dict.fromkeys(
                answer.case_name for answer, status in self._status.items() if status == unused
            )
            if names:
                noun = "cases" if len(names) > 1 else "case"
                text = f"The answers about {len(names):,} {noun} are not used. {why}"
                yield Notice(f"{text} The cases are {listed(names)}.", code, text)

    def _read(self, answer: Answer) -> str:
        """File the answer's claim under its case. Returns its status so far."""
        if answer.verdict not in (AnswerKind.GRADE, AnswerKind.AT_LEAST):
            return "no grade"
        rank = self._rank(answer.grade)
        case = self._matcher.position(answer.key)
        if rank == UNKNOWN or case is None:
            return "not in the data"
        finding = None
        if answer.view:
            asked = Row(ids=[], view=answer.view, key=answer.key, description=answer.findings)
            finding = self._matcher.finding(asked, case)
            if finding is None:
                return "not in the data"
        high = rank if answer.verdict == AnswerKind.GRADE else len(self._scale) - 1
        self._by_case[case][answer] = Claim(rank, high, finding)
        return "used"

    def _add(self, case: int, claims: Claims) -> bool:
        """Add all answers about one case. Returns False if the case is disputed."""
        new = {answer: claim for answer, claim in claims.items() if answer.queue == Queue.NEW}
        by_grader = defaultdict(list)
        for answer, claim in new.items():
            by_grader[answer.grader].append(claim)
        bounds = {grader: self._grades.implied(case, said) for grader, said in by_grader.items()}
        self.opinions[case] = {grader: low for grader, (low, high) in bounds.items() if low == high}
        checks = [answer for answer in claims if answer not in new]
        if checks:
            return self._add_checked(case, checks, new, bounds)
        return self._grades.add(case, new.values()) or self._add_agreed(case, new, bounds)

    def _add_agreed(self, case: int, claims: Claims, bounds: dict[str, Bounds]) -> bool:
        """Graders who agree on the case and differ on some findings lose only those findings."""
        rank = max(low for low, _ in bounds.values())
        if rank != min(high for _, high in bounds.values()):
            return False
        n_ranks_given = Counter(claim.finding for claim in set(claims.values()) if claim.finding)
        contested = [
            answer
            for answer, claim in claims.items()
            if claim.finding and n_ranks_given[claim.finding] > 1
        ]
        agreed = [claim for answer, claim in claims.items() if answer not in contested]
        if not self._grades.add(case, [*agreed, Claim(rank, rank)]):
            return False
        self._status |= dict.fromkeys(contested, "differs")
        last = list(claims)[-1]
        of_whole_case = Answer(  # so that the export has the grade too
            grader=", ".join(bounds),
            queue=Queue.NEW,
            case_id=last.case_id,
            case_key=last.case_key,
            key=last.case_key,
            verdict="grade",
            grade=str(self._scale[rank]),
            note="agreed",
            time=last.time,
        )
        self._status[of_whole_case] = "used"
        return True

    def _add_checked(
        self, case: int, checks: list[Answer], new: Claims, bounds: dict[str, Bounds]
    ) -> bool:
        """The last answer from the audit or a settlement stands, unless one since differs."""
        *earlier, last = checks
        rank = self._rank(last.grade)
        unseen = [bounds[answer.grader] for answer in new if (answer.id or 0) > (last.id or 0)]
        if last.queue == Queue.AUDIT and earlier and earlier[-1].grade != last.recorded:
            other_rank = self._rank(earlier[-1].grade)  # the last auditor had not seen this
            unseen.append((other_rank, other_rank))
        if not all(low <= rank <= high for low, high in unseen):
            return False
        recorded = self._grades.rank(case)
        seen = {self._rank(answer.recorded) for answer in checks}
        new_ones_agree = self._grades.add(case, new.values())
        if recorded == UNKNOWN:
            seen.add(self._grades.rank(case))
        elif recorded in seen:  # the export leaves out the steps in between
            self._amended[last] = replace(last, recorded=str(self._scale[recorded]))
        self._status |= dict.fromkeys(earlier, "superseded")
        if not new_ones_agree or self._grades.rank(case) != rank:
            self._status |= dict.fromkeys(new, "superseded")
        source = f"{last.grader}, {last.time}, answer {last.id}"
        self.corrections.append(Correction(case, frozenset(seen), rank, source))
        return True

    def _dispute(self, case: int) -> None:
        self.disputed.add(case)
        self._status |= dict.fromkeys(self._by_case[case], "disputed")

    def _rank(self, grade: str) -> int:
        return self._rank_of.get(value_key(grade), UNKNOWN)
