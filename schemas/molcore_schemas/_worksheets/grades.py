"""What is known of the grades, while answers are added to it, a case at a time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from molcore.internal import UNKNOWN
from molcore_schemas._dataset import Dataset, as_grades, finding_rows
from molcore_schemas._worksheets.matching import FindingPlace, Matcher
from molcore_schemas._worksheets.pieces import Piece

Bounds = tuple[int, int]
"""The lowest and the highest rank that a case may have."""


class Claim(NamedTuple):
    """An answer: the rank of a case, or of a part of it, lies in [low, high].

    A claim about a finding or a `piece` is always exact.
    """

    low: int
    high: int
    finding: FindingPlace | None = None
    piece: Piece | None = None


class Correction(NamedTuple):
    """An expert says that the case has `rank`, in place of the ranks that they have `seen`."""

    case: int
    seen: frozenset[int]
    rank: int
    source: str


class Grades:
    """A copy of the dataset's grades that answers may narrow, and corrections replace.

    The grade of a piece must fit those of its finding and its case, but does not narrow them.
    """

    def __init__(self, dataset: Dataset, matcher: Matcher) -> None:
        self._dataset = dataset
        self._matcher = matcher
        self._low = dataset.own_low.copy()
        self._high = dataset.own_high.copy()
        self._known = dataset.finding_ranks
        self._answered = {view: np.zeros(len(ranks), bool) for view, ranks in self._known.items()}
        self._pieces: dict[int, dict[Piece, int]] = defaultdict(dict)
        if dataset.n_graded_pieces:
            for row in dataset.cases.piece_grades().to_dict("records"):
                piece = matcher.pieces.picked(row["position"], row)
                self._pieces[piece.case][piece] = dataset.scale.index(row["grade"])

    def rank(self, case: int) -> int:
        """The case's rank, or UNKNOWN if it is not known exactly."""
        ranks = _together(self._findings(case))
        low = max(self._low[case], ranks.max(initial=UNKNOWN))
        return int(low) if _all_graded(ranks) or low >= self._high[case] else UNKNOWN

    def finding_rank(self, case: int, finding: FindingPlace) -> int:
        view, at = finding
        return int(self._findings(case)[view][at])

    def pieces(self, case: int) -> dict[Piece, int]:
        """The ranks of the case's graded pieces."""
        return self._pieces.get(case, {})

    def implied(self, case: int, claims: list[Claim]) -> Bounds:
        """The case's lowest and highest rank by one grader's claims, of which none is a piece's."""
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
        pieces = dict(self.pieces(case))
        answered = []
        for claim in claims:
            if claim.piece:
                if any(contradict(claim.piece, claim.low, *other) for other in pieces.items()):
                    return False
                pieces[claim.piece] = claim.low
                continue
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
        for piece, rank in pieces.items():
            of_finding = findings[piece.view][piece.at]
            if rank > (high if of_finding == UNKNOWN else of_finding):
                return False
        self._low[case] = low
        self._high[case] = high
        self._pieces[case] = pieces
        for view, at in answered:
            row = finding_rows(self._dataset, case, view).start + at
            self._known[view][row] = findings[view][at]
            self._answered[view][row] = True
        return True

    def correct(self, case: int, rank: int) -> None:
        """Replace the case's grade. Those of findings and pieces that contradict it are dropped."""
        self._low[case] = self._high[case] = rank
        findings = self._findings(case)
        together = _together(findings)
        all_too_low = ((together != UNKNOWN) & (together < rank)).all()
        for ranks in findings.values():
            ranks[(ranks > rank) | all_too_low] = UNKNOWN
        self._pieces[case] = {piece: r for piece, r in self.pieces(case).items() if r <= rank}

    def dataset(self) -> Dataset:
        """The dataset with these grades."""
        dataset = self._dataset
        grades = {view: as_grades(ranks, dataset.spec) for view, ranks in self._known.items()}
        cases = dataset.cases.with_finding_grades(grades)
        if any(self._pieces.values()) or dataset.n_graded_pieces:
            cases = cases.with_piece_grades(self._piece_table())
        answered = {
            view: cases.features(view).labels[mask] for view, mask in self._answered.items()
        }
        narrowed = dataset.with_facts(own_low=self._low, own_high=self._high)
        return replace(narrowed, cases=cases, answered=answered)

    def _piece_table(self) -> pd.DataFrame | None:
        pieces = self._matcher.pieces
        rows = [
            {"view": piece.view, "finding": pieces.label(piece), "column": piece.column}
            | pieces.bounds(piece)
            | {"grade": self._dataset.scale[rank]}
            for of_case in self._pieces.values()
            for piece, rank in of_case.items()
        ]
        return pd.DataFrame(rows, dtype=object) if rows else None

    def _findings(self, case: int) -> dict[str, np.ndarray]:
        """Per view, the ranks of the case's findings. Writing to them changes the grades."""
        return {
            view: ranks[finding_rows(self._dataset, case, view)]
            for view, ranks in self._known.items()
        }


def contradict(piece: Piece, rank: int, other: Piece, other_rank: int) -> bool:
    """Whether one of two graded pieces lies in the other, and is graded above that."""
    if rank == other_rank:
        return False
    return piece.lies_in(other) if rank > other_rank else other.lies_in(piece)


def _together(by_view: dict[str, np.ndarray]) -> np.ndarray:
    return np.concatenate(list(by_view.values()))


def _all_graded(ranks: np.ndarray) -> bool:
    """Whether there are findings, and each has a known rank."""
    return len(ranks) > 0 and UNKNOWN not in ranks
