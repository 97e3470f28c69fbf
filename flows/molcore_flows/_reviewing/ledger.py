"""Who has answered what, and how well the graders agree."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np

from molcore_flows._reviewing.store import Store
from molcore_schemas.internal import Answer, Queue, Verdict, standing


class Ledger:
    """The log as it is at one moment, sorted by case. Cases are named by their position.

    Attributes
    ----------
    every : all answers, the undone ones too.
    last_id : the id of the latest of them.
    by_case : the answers that stand, oldest first.
    """

    def __init__(self, store: Store) -> None:
        self.every = store.log.every()
        self.last_id = max((answer.id or 0 for answer in self.every), default=0)
        self._rank_of = {str(grade): rank for rank, grade in enumerate(store.spec.scale)}
        self.by_case: dict[int, list[Answer]] = defaultdict(list)
        for answer in standing(self.every):
            if (case := store.matcher.position(answer.key)) is not None:
                self.by_case[case].append(answer)

    def rank(self, answer: Answer) -> int | None:
        return self._rank_of.get(answer.grade)

    def spelling(self, grader: str) -> str:
        """The name as it was first typed, so that "ann" and "Ann" are one grader."""
        typed = " ".join(grader.split())
        return next(
            (a.grader for a in self.every if a.grader.casefold() == typed.casefold()), typed
        )

    def finished(self, queue: str) -> dict[int, set[str]]:
        """For each case that is done with in this queue, by whom."""
        found = defaultdict(set)
        for case, answers in self.by_case.items():
            for answer in answers:
                if answer.queue == queue and answer.finishes and answer.verdict != Verdict.SKIP:
                    found[case].add(answer.grader)
        return dict(found)

    def skipped(self, grader: str, queue: str) -> list[int]:
        """The cases that the grader has put off, the longest ago first."""
        skips = {
            case: answer.id or 0
            for case, answers in self.by_case.items()
            for answer in answers
            if (answer.grader, answer.queue, answer.verdict) == (grader, queue, Verdict.SKIP)
        }
        return sorted(skips, key=skips.__getitem__)

    def agreement(self) -> dict[str, Any] | None:
        """Between the first two grades of each case that two graders have graded as a whole.

        `kappa` is Cohen's, with linear weights; it is None if all these grades are the same.
        """
        pairs = []
        for answers in self.by_case.values():
            own = (a for a in answers if a.queue == Queue.NEW and a.verdict == Verdict.GRADE)
            ranks = [rank for a in own if not a.view and (rank := self.rank(a)) is not None]
            pairs += [ranks[:2]] * (len(ranks) > 1)
        if not pairs:
            return None
        from sklearn.metrics import cohen_kappa_score

        first, second = np.transpose(pairs)
        labels, kappa = list(self._rank_of.values()), None
        if np.ptp(pairs):
            kappa = float(cohen_kappa_score(first, second, labels=labels, weights="linear"))
        return {"cases": len(pairs), "same": int((first == second).sum()), "kappa": kappa}
