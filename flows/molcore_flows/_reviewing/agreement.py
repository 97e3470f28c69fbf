"""How well the graders agree. The page's header, the lead's view and `--status` all show this."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from molcore_flows._reviewing.data import ReviewData, Snapshot
from molcore_schemas.internal import Answered, AnswerKind, Queue

Ranks = tuple[int, int]


@dataclass(frozen=True)
class Opinion:
    """The lowest and the highest rank that one grader allows a case.

    It `is_exact` only if they gave that grade, which "cannot tell" or a graded piece does not do.
    """

    low: int
    high: int
    is_exact: bool
    is_about_the_case: bool


@dataclass
class Compared:
    """What two graders said of the cases and the pieces that both have answered.

    `undecided` counts the cases on which they neither gave one grade nor contradicted each other.
    """

    cases: list[Ranks] = field(default_factory=list)
    pieces: list[Ranks] = field(default_factory=list)
    undecided: int = 0

    def add_case(self, first: Opinion, second: Opinion) -> None:
        """Answers that rule each other out count with the nearest grades that they allow."""
        if first.high < second.low:
            self.cases.append((first.high, second.low))
        elif second.high < first.low:
            self.cases.append((first.low, second.high))
        elif first.is_exact and second.is_exact:
            self.cases.append((first.low, second.low))
        elif first.is_about_the_case and second.is_about_the_case:
            self.undecided += 1

    def summary(self, n_grades: int) -> dict[str, Any]:
        return {
            "cases": len(self.cases),
            "same": sum(first == second for first, second in self.cases),
            "kappa": linear_kappa(self.cases, n_grades),
            "undecided": self.undecided,
            "pieces": len(self.pieces),
            "pieces_same": sum(first == second for first, second in self.pieces),
            "pieces_kappa": linear_kappa(self.pieces, n_grades),
        }


class Agreement(NamedTuple):
    """`pairs` has a row for each pair of graders. `team` pools them, or else is None."""

    team: dict[str, Any] | None
    pairs: list[dict[str, Any]]


def agreement(data: ReviewData, snapshot: Snapshot) -> Agreement:
    """Compare what the graders said independently, before any audit or settlement."""
    answered = data.answered(snapshot.every)
    by_pair: dict[tuple[str, str], Compared] = defaultdict(Compared)
    # Kappa depends on who is put first, so a pair is always in the order of its names.
    for opinions in opinions_of(snapshot, answered).values():
        for first, second in combinations(sorted(opinions), 2):
            by_pair[first, second].add_case(opinions[first], opinions[second])
    for ranks in answered.piece_ranks.values():
        for first, second in combinations(sorted(ranks), 2):
            by_pair[first, second].pieces.append((ranks[first], ranks[second]))

    pairs = {pair: found for pair, found in sorted(by_pair.items()) if found != Compared()}
    team = Compared()
    for found in pairs.values():
        team.cases += found.cases
        team.pieces += found.pieces
        team.undecided += found.undecided
    n_grades = len(data.scale)
    return Agreement(
        team.summary(n_grades) if pairs else None,
        [{"graders": list(pair), **found.summary(n_grades)} for pair, found in pairs.items()],
    )


def opinions_of(snapshot: Snapshot, answered: Answered) -> dict[int, dict[str, Opinion]]:
    """For each case, what each grader's own answers say of its grade."""
    top = len(answered.dataset.scale) - 1
    nothing = Opinion(0, top, is_exact=False, is_about_the_case=False)
    opinions: dict[int, dict[str, Opinion]] = defaultdict(dict)
    for case, bounds in answered.bounds.items():
        for grader, (low, high) in bounds.items():
            opinions[case][grader] = Opinion(low, high, low == high, is_about_the_case=True)
    for piece, ranks in answered.piece_ranks.items():
        for grader, rank in ranks.items():
            so_far = opinions[piece.case].get(grader, nothing)
            floor = min(max(so_far.low, rank), so_far.high)
            opinions[piece.case][grader] = replace(so_far, low=floor)
    for case, answers in snapshot.by_case.items():
        for answer in answers:
            is_unsure = answer.verdict == AnswerKind.CANNOT_TELL and answer.queue == Queue.NEW
            if is_unsure and not answer.view:
                so_far = opinions[case].get(answer.grader, nothing)
                unsure = replace(so_far, is_exact=False, is_about_the_case=True)
                opinions[case][answer.grader] = unsure
    return opinions


def linear_kappa(pairs: list[Ranks], n_grades: int) -> float | None:
    """Cohen's kappa with linear weights, or None if all ranks are alike."""
    from sklearn.metrics import cohen_kappa_score

    if not pairs or not np.ptp(pairs):
        return None
    return float(cohen_kappa_score(*np.transpose(pairs), labels=range(n_grades), weights="linear"))
