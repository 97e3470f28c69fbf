"""What is known of the grades, while answers are added to it one by one."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from molcore.internal import UNKNOWN, finding_ranks, resolve_scale
from molcore_schemas._dataset import Dataset, as_grades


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
        return replace(
            dataset, cases=cases, own_low=self._low, own_high=self._high, answered=answered
        )

    def _span(self, view: str, case: int) -> slice:
        return slice(*np.searchsorted(self._dataset.cases.case_index(view), [case, case + 1]))

    def _findings(self, case: int) -> dict[str, np.ndarray]:
        """Per view, the ranks of the case's findings. Writing to them changes the grades."""
        return {view: ranks[self._span(view, case)] for view, ranks in self._known.items()}
