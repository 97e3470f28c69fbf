"""The three queues of the page: which case each offers next, and what the model makes of it."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from molcore import MolError
from molcore.errors import collected_warnings
from molcore.inspection import top_pieces
from molcore_flows._fitting import Estimator
from molcore_flows._fitting.recipe import Recipe
from molcore_flows._reviewing.audit import suspects
from molcore_flows._reviewing.choosing import fit_for_choosing, pick, training_side
from molcore_flows._reviewing.data import ReviewData, Snapshot
from molcore_flows._runtime.console import logger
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

    model: Estimator | None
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
        self._data = data
        self._recipe = recipe
        self._batch = batch
        self._overlap = overlap
        dataset = data.answered().dataset
        snapshot = Snapshot(data)
        low, high = dataset.bounds
        self._open = (low < high) & (dataset.cases.counts().sum(axis=1) > 0)
        for case, answers in snapshot.by_case.items():  # an answer may yet be undone
            self._open[case] |= any(each.queue == Queue.NEW and each.grade for each in answers)
        self.sides = sides(dataset)
        split = data.spec.split
        self._holdout_share = (split and split.latest) or data.spec.holdout
        self._shuffled = np.random.default_rng(data.spec.seed).permutation(len(dataset))
        self._planned_at: int | None = None
        self.planning = BackgroundJob("Choosing the next batch", self._plan)
        self._plan_if_due(len(snapshot.finished(Queue.NEW)))

    def offers(self, grader: str, snapshot: Snapshot) -> Iterable[int]:
        finished = snapshot.finished(Queue.NEW)
        settled = snapshot.finished(Queue.DISPUTES)
        self._plan_if_due(len(finished))
        second_opinions = (
            case
            for case, graders in finished.items()
            if len(graders) == 1 and grader not in graders
            if self.is_shared(case) and case not in settled
        )
        left = self._left(snapshot)
        side = self.sides
        to_train = left & side.train
        plan = self.planning.result
        picked = (case for case in (plan.reasons if plan else ()) if to_train[case])
        for_training = chain(picked, self._at_random(to_train))
        for_holdout = self._at_random(left & side.test)
        n_held_out = side.test[list(finished)].sum()
        if n_held_out + 1 <= self._holdout_share * (len(finished) + 1):
            return map(int, chain(second_opinions, for_holdout, for_training))
        return map(int, chain(second_opinions, for_training, for_holdout))

    def _at_random(self, among: np.ndarray) -> np.ndarray:
        return np.asarray(self._shuffled[among[self._shuffled]])

    def is_open(self, case: int, grader: str, snapshot: Snapshot) -> bool:
        if not self._open[case] or case in snapshot.finished(Queue.DISPUTES):
            return False
        graders = snapshot.finished(Queue.NEW).get(case, set())
        n_wanted = 2 if self.is_shared(case) else 1
        return grader not in graders and len(graders) < n_wanted

    def progress(self, snapshot: Snapshot) -> dict[str, Any]:
        plan = self.planning.result
        n_done = len(snapshot.finished(Queue.NEW))
        self._plan_if_due(n_done)
        if plan is None:
            status = "Cases come at random until the first batch is chosen."
        elif plan.model is None:
            status = "Too little is graded for a model, so cases are chosen to differ."
        else:
            status = f"Cases are chosen by a model of {plan.n_graded:,} graded cases."
        if self.planning.running:
            status += " Refitting."
        since_plan = max(n_done - (self._planned_at or 0), 0)
        return {
            "left": int(self._left(snapshot).sum()),
            "busy": self.planning.running,
            "status": self.planning.error or status,
            "batch": [min(since_plan, self._batch), self._batch],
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
        rank = int(found.ranks[0])
        views, rows = found.drivers
        return {
            "rank": rank,
            "probability": float(found.proba[0, rank]),
            "driver": (views[0], int(rows[0])),
            "piece": top_pieces(found, with_chance=True).get((views[0], rows[0])),
            "reason": plan.reasons.get(case, ""),
        }

    def _left(self, snapshot: Snapshot) -> np.ndarray:
        left = self._open & (self.sides.train | self.sides.test)
        left[[*snapshot.finished(Queue.NEW), *snapshot.finished(Queue.DISPUTES)]] = False
        return left

    def is_shared(self, case: int) -> bool:
        """It follows from the case's key, so a restart or a second server shares the same ones."""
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
        self._data = data
        self._recipe = recipe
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
        reason = (
            f"the grade on record gets only {row['probability']:.1%}, and is wrong with a chance "
            f"of {row['chance_wrong']:.0%}"
        )
        return {
            "rank": int(row["predicted"]),
            "probability": float(row["confidence"]),
            "driver": (row["driver"], int(row["driver_place"])),
            "piece": row["piece"],
            "reason": reason,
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
        said = [answer.verdict for answer in snapshot.answers_by(grader, case, Queue.DISPUTES)]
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


Result = TypeVar("Result")


class BackgroundJob(Generic[Result]):
    """Runs `work` in a thread, one run at a time, and keeps the result of the last good run.

    The thread is a daemon, unlike an executor's, so that Ctrl-C does not wait for a fit to end.

    Attributes
    ----------
    result : None until a run has succeeded.
    error : why the last run failed; empty if it did not.
    """

    def __init__(self, what: str, work: Callable[[], Result]) -> None:
        self._what = what
        self._work = work
        self._busy = threading.Lock()
        self.result: Result | None = None
        self.error = ""

    @property
    def running(self) -> bool:
        return self._busy.locked()

    def start(self) -> bool:
        """Begin a run and return at once. Says False if one is still under way."""
        started = self._busy.acquire(blocking=False)
        if started:
            threading.Thread(target=self._run, name=self._what, daemon=True).start()
        return started

    def _run(self) -> None:
        try:
            with collected_warnings():  # they are about a model that is never used for grading
                self.result = self._work()
            self.error = ""
        except Exception as error:  # grading goes on whatever a model does
            self.error = f"{self._what} failed: {error}"
            logger.warning("Warning: %s", self.error, exc_info=not isinstance(error, MolError))
        finally:
            self._busy.release()
