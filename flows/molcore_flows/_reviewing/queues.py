"""The three queues of the page: which case each offers next, and what the model makes of it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from molcore import MolError
from molcore.errors import collected_warnings
from molcore.inspection import top_pieces
from molcore_flows._fitting.recipe import Recipe
from molcore_flows._reviewing.audit import suspects
from molcore_flows._reviewing.background import BackgroundJob
from molcore_flows._reviewing.choosing import fit_for_choosing, pick, training_side
from molcore_flows._reviewing.data import ReviewData
from molcore_flows._reviewing.snapshot import Snapshot
from molcore_schemas.internal import AnswerKind, Queue, sides

AHEAD = 100
"""Cases that are picked beyond a batch, for the graders to go on with during the next refit."""
AUDITED = 200


class CaseQueue(ABC):
    """Cases in the order in which they should be shown."""

    @abstractmethod
    def offers(self, grader: str, snapshot: Snapshot) -> Iterable[int]:
        """What the grader might be given next, best first. It never waits for a model."""

    @abstractmethod
    def is_open(self, case: int, grader: str, snapshot: Snapshot) -> bool:
        """Whether a case that the grader was given still needs their answer."""

    def is_shared(self, case: int) -> bool:
        """Whether two graders may have the case at once."""
        return False

    @abstractmethod
    def progress(self, snapshot: Snapshot) -> dict[str, Any]:
        """`left` (None if not known), whether work is `busy`, and a `status` in words."""


@dataclass(frozen=True)
class Picks:
    """`reasons` has the picked cases, best first. `model` is None if too little is graded."""

    model: Any
    n_graded: int
    reasons: dict[int, str]


class NewCases(CaseQueue):
    """The ungraded cases: the model's picks, second opinions, and the holdout's share at random.

    Parameters
    ----------
    batch : the model is fitted again after this many more cases are done.
    overlap : the share of cases that a second grader gets too.
    """

    def __init__(self, data: ReviewData, recipe: Recipe, batch: int, overlap: float) -> None:
        self._data, self._batch, self._overlap = data, batch, overlap
        self._recipe, dataset = recipe, data.answered().dataset
        low, high = dataset.bounds
        self._open = (low < high) & (dataset.cases.counts().sum(axis=1) > 0)
        snapshot = Snapshot(data)
        for case, answers in snapshot.by_case.items():  # an answer may yet be undone
            self._open[case] |= any(a.queue == Queue.NEW and a.grade for a in answers)
        self.sides, split = sides(dataset), data.spec.split
        self._holdout_share = (split and split.latest) or data.spec.holdout
        self._shuffled = np.random.default_rng(data.spec.seed).permutation(len(low))
        self._planned_at: int | None = None
        self.planning = BackgroundJob("Choosing the next batch", self._plan)
        self._plan_if_due(len(snapshot.finished(Queue.NEW)))

    def offers(self, grader: str, snapshot: Snapshot) -> Iterable[int]:
        finished = snapshot.finished(Queue.NEW)
        self._plan_if_due(len(finished))
        once = (c for c, who in finished.items() if len(who) == 1 and grader not in who)
        settled = snapshot.finished(Queue.DISPUTES)
        second_opinions = (case for case in once if self.is_shared(case) and case not in settled)
        left, side = self._left(snapshot), self.sides
        to_train, to_test = left & side.train, left & side.test
        picked = self.planning.result.reasons if self.planning.result else {}
        at_random = self._shuffled[to_train[self._shuffled]]
        streams = [
            chain(filter(to_train.__getitem__, picked), at_random),
            self._shuffled[to_test[self._shuffled]],
        ]
        if side.test[list(finished)].sum() + 1 <= self._holdout_share * (len(finished) + 1):
            streams.reverse()
        return map(int, chain(second_opinions, *streams))

    def is_open(self, case: int, grader: str, snapshot: Snapshot) -> bool:
        done = snapshot.finished(Queue.NEW).get(case, set())
        wanted = grader not in done and len(done) <= self.is_shared(case)
        return wanted and bool(self._open[case]) and case not in snapshot.finished(Queue.DISPUTES)

    def progress(self, snapshot: Snapshot) -> dict[str, Any]:
        plan, done = self.planning.result, len(snapshot.finished(Queue.NEW))
        self._plan_if_due(done)
        status = "Cases come at random until the first batch is chosen."
        if plan:
            status = "Too little is graded for a model, so cases are chosen to differ."
        if plan and plan.model is not None:
            status = f"Cases are chosen by a model of {plan.n_graded:,} graded cases."
        return {
            "left": int(self._left(snapshot).sum()),
            "busy": self.planning.running,
            "status": self.planning.error or status + " Refitting." * self.planning.running,
            "batch": [min(max(done - (self._planned_at or 0), 0), self._batch), self._batch],
        }

    def guess(self, case: int) -> dict[str, Any]:
        """The latest model's rank of the case, its probability, and its deciding finding."""
        plan = self.planning.result
        if self.sides.test[case]:
            raise MolError("This case will score the model, so the model's guess is not shown.")
        if plan is None or plan.model is None:
            raise MolError("There is no model yet, so there is no guess.")
        with collected_warnings():
            found = plan.model.assess(self._data.unanswered.cases[[case]])
        rank, (views, rows) = int(found.ranks[0]), found.drivers
        return {
            "rank": rank,
            "probability": float(found.proba[0, rank]),
            "driver": (views[0], int(rows[0])),
            "piece": top_pieces(found).get((views[0], rows[0])),
            "reason": plan.reasons.get(case, ""),
        }

    def _left(self, snapshot: Snapshot) -> np.ndarray:
        left = self._open & (self.sides.train | self.sides.test)
        left[[*snapshot.finished(Queue.NEW), *snapshot.finished(Queue.DISPUTES)]] = False
        return left

    def is_shared(self, case: int) -> bool:
        """By the case's key, a hash, so that a restart or a second server shares the same ones."""
        return int(self._data.matcher.key(case)[2:10], 16) / 16**8 < self._overlap

    def _plan_if_due(self, done: int) -> None:
        due = self._planned_at is None or done - self._planned_at >= self._batch
        if due and self.planning.start():
            self._planned_at = done

    def _plan(self) -> Picks:
        snapshot = Snapshot(self._data)
        dataset = self._data.answered(snapshot.every).dataset
        self.sides = sides(dataset)  # under `split: {latest}` they follow what is graded
        train = training_side(dataset)
        rows = np.flatnonzero(self._left(snapshot) & self.sides.train)
        model = fit_for_choosing(dataset.spec, self._recipe, train)
        if not len(rows):
            return Picks(model, len(train), {})
        picks = pick(model, dataset[rows], train, self._batch + AHEAD)
        cases = rows[picks["position"].to_numpy()].tolist()
        return Picks(model, len(train), dict(zip(cases, picks["reason"], strict=True)))


class AuditCases(CaseQueue):
    """The grades on record that are most likely wrong. The audit runs when it is first asked for.

    Holdout cases are left out: mending just the grades that a model doubts would flatter it.
    """

    def __init__(self, data: ReviewData, recipe: Recipe) -> None:
        self._data, self._recipe = data, recipe
        self.auditing = BackgroundJob("The audit", self._audit)
        self._tried_at: int | None = None

    def offers(self, grader: str, snapshot: Snapshot) -> Iterable[int]:
        # An audit that failed, as for lack of grades, is tried again once there are more answers.
        due = self.auditing.result is None and self._tried_at != snapshot.last_id
        if due and self.auditing.start():
            self._tried_at = snapshot.last_id
        return self._left(snapshot)

    def is_open(self, case: int, grader: str, snapshot: Snapshot) -> bool:
        return case not in snapshot.finished(Queue.AUDIT) | snapshot.finished(Queue.DISPUTES)

    def progress(self, snapshot: Snapshot) -> dict[str, Any]:
        status = "The grades on record that are most likely wrong come first."
        if self.auditing.result is None:
            failed = self.auditing.error and not self.auditing.running
            status = self.auditing.error if failed else "Predicting each graded case from the rest."
        return {
            "left": None if self.auditing.result is None else len(self._left(snapshot)),
            "busy": self.auditing.running,
            "status": status,
        }

    def guess(self, case: int) -> dict[str, Any]:
        """As `NewCases.guess`, from a model that did not train on the case."""
        if self.auditing.result is None or case not in self.auditing.result.index:
            raise MolError("The audit has no guess for this case yet.")
        row = self.auditing.result.loc[case]
        return {
            "rank": int(row["predicted"]),
            "probability": float(row["confidence"]),
            "driver": (row["driver"], int(row["driver_place"])),
            "piece": row["piece"],
            "reason": f"the grade on record gets only {row['probability']:.1%}",
        }

    def _left(self, snapshot: Snapshot) -> list[int]:
        finished = snapshot.finished(Queue.AUDIT) | snapshot.finished(Queue.DISPUTES)
        ranked = [] if self.auditing.result is None else self.auditing.result.index.tolist()
        return [case for case in ranked if case not in finished]

    def _audit(self) -> pd.DataFrame:
        answered = self._data.answered()
        found = suspects(answered, self._recipe, AUDITED, with_holdout=False)
        doubted = found["predicted"] != answered.dataset.ranks[found["position"]]
        return found[doubted].set_index("position")


class Disputes(CaseQueue):
    """The cases whose answers contradict each other or the record. Everybody sees them all."""

    def __init__(self, data: ReviewData) -> None:
        self._data = data

    def offers(self, grader: str, snapshot: Snapshot) -> Iterable[int]:
        disputed = sorted(self._data.answered(snapshot.every).disputed)
        return (case for case in disputed if self.is_open(case, grader, snapshot))

    def is_open(self, case: int, grader: str, snapshot: Snapshot) -> bool:
        said = [answer.verdict for answer in snapshot.own(case, grader, Queue.DISPUTES)]
        disputed = self._data.answered(snapshot.every).disputed
        return case in disputed and AnswerKind.CANNOT_TELL not in said

    def is_shared(self, case: int) -> bool:
        return True

    def progress(self, snapshot: Snapshot) -> dict[str, Any]:
        return {
            "left": len(self._data.answered(snapshot.every).disputed),
            "busy": False,
            "status": "Answers that disagree are not trained on until somebody settles them.",
        }
