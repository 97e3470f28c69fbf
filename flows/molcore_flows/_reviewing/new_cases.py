"""The queue of ungraded cases: which question it asks next, and what the model makes of it."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from molcore import Assessment, MolError
from molcore.errors import collected_warnings
from molcore.inspection import top_pieces
from molcore_flows._fitting import Estimator
from molcore_flows._fitting.recipe import Recipe
from molcore_flows._reviewing.background import BackgroundJob
from molcore_flows._reviewing.choosing import (
    ASKED,
    check_query,
    fit_for_choosing,
    pick,
    training_side,
)
from molcore_flows._reviewing.data import Question, ReviewData, Snapshot
from molcore_flows._reviewing.pacing import holdout_is_behind, refit_interval
from molcore_flows._reviewing.parts import Parts
from molcore_flows._reviewing.queues import QuestionQueue
from molcore_flows._reviewing.reading import Reading
from molcore_schemas.internal import Piece, Queue, sides

AHEAD = 100
"""Questions that are picked beyond a batch, for graders to go on with during the next refit."""


@dataclass(frozen=True)
class Picks:
    """`reasons` has the picked questions, best first. `model` is None if too little is graded."""

    model: Estimator | None
    n_graded: int
    reasons: dict[Question, str]


class NewCases(QuestionQueue):
    """The ungraded cases: the model's picks, second opinions, and the holdout's share at random.

    Parameters
    ----------
    batch : the model is fitted again after this many more questions, or sooner while few are done.
    overlap : the share of questions that a second grader gets too.
    query : a key of `ASKED`. Holdout cases are asked about whole, whatever it is.
    """

    def __init__(
        self, data: ReviewData, recipe: Recipe, batch: int, overlap: float, query: str
    ) -> None:
        check_query(query, data.spec)
        self.reading = Reading(data, query)
        self._data = data
        self._recipe = recipe
        self._batch = batch
        self._overlap = overlap
        self.query = query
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
        self._parts = None
        if "case" not in ASKED[query]:
            self._parts = Parts(data, query, self._at_random(self._open), snapshot.by_case)
        self._planned_at: int | None = None
        self.planning = BackgroundJob("Choosing the next batch", self._plan)
        self._plan_if_due(len(self._done(snapshot)))

    def offers(self, grader: str, snapshot: Snapshot) -> Iterable[Question]:
        self._plan_if_due(len(self._done(snapshot)))
        left = self._left(snapshot)
        to_train = left & self.sides.train
        plan = self.planning.result
        picked = (
            question for question in (plan.reasons if plan else ()) if to_train[question.case]
        )
        cases = self._at_random(to_train)
        others = self._parts.in_turn(cases) if self._parts else _whole(cases)
        held_out = self._at_random(left & self.sides.test)
        if len(held_out) and self._holdout_is_due(int(held_out[0]), snapshot):
            fresh = chain(_whole(held_out), picked, others)
        else:
            fresh = chain(picked, others, _whole(held_out))
        closed = snapshot.closed(Queue.NEW)
        unanswered = (question for question in fresh if question not in closed)
        return chain(self._second_opinions(grader, snapshot), unanswered)

    def _at_random(self, among: np.ndarray) -> np.ndarray:
        return np.asarray(self._shuffled[among[self._shuffled]])

    def _holdout_is_due(self, case: int, snapshot: Snapshot) -> bool:
        """Whether the holdout stays within its share of all reading if this case is read next.

        It gets more until a first model can be scored.
        """
        if holdout_is_behind(self._data, snapshot, self.sides.train, self.sides.test, self.reading):
            return True
        read = [*self._done(snapshot), Question(case)]
        costs = np.array([self.reading.of(question) for question in read])
        is_held_out = self.sides.test[[question.case for question in read]]
        return bool(costs[is_held_out].sum() <= self._holdout_share * costs.sum())

    def _second_opinions(self, grader: str, snapshot: Snapshot) -> Iterator[Question]:
        answered = snapshot.closed(Queue.NEW) if self._overlap else ()
        return (question for question in answered if self.is_open(question, grader, snapshot))

    def is_open(self, question: Question, grader: str, snapshot: Snapshot) -> bool:
        case = question.case
        if not self._open[case] or case in snapshot.finished(Queue.DISPUTES):
            return False
        closed = snapshot.closed(Queue.NEW)
        is_finished = case in snapshot.finished(Queue.NEW)
        is_whole_only = is_finished or self.sides.test[case]
        if question.kind not in ASKED["case" if is_whole_only else self.query]:
            return False
        graders = closed.get(question, set())
        n_wanted = 2 if self.is_shared(question) else 1
        is_settled = question in snapshot.closed(Queue.DISPUTES)
        return grader not in graders and len(graders) < n_wanted and not is_settled

    def is_shared(self, question: Question) -> bool:
        """It follows from the case's key, so a restart or a second server shares the same ones.

        A case's findings are shared together, as two graders are compared on the whole case.
        """
        draw = int(self._data.matcher.key(question.case)[2:10], 16)
        if question.piece:
            draw = zlib.crc32(repr(question.piece[1:]).encode(), draw)
        return draw / 16**8 < self._overlap

    def progress(self, grader: str, snapshot: Snapshot) -> dict[str, Any]:
        plan = self.planning.result
        n_done = len(self._done(snapshot))
        self._plan_if_due(n_done)
        if plan is None:
            status = "Cases come at random until the first batch is chosen."
        elif plan.model is None:
            status = "Cases are chosen to differ from each other."
        else:
            status = f"Questions are chosen by a model of {plan.n_graded:,} cases with grades."
        if self.planning.running:
            status += " Refitting."
        since_plan = max(n_done - (self._planned_at or 0), 0)
        return {
            "left": self._n_unanswered(snapshot) + len([*self._second_opinions(grader, snapshot)]),
            "busy": self.planning.running,
            "status": self.planning.error or status,
            "batch": [min(since_plan, self._interval), self._interval],
        }

    def guess(self, question: Question) -> dict[str, Any]:
        """The latest model's rank, its probability, and the finding and piece that decide it."""
        plan = self.planning.result
        if self.sides.test[question.case]:
            raise MolError("This case will score the model, so the model's guess is not shown.")
        if plan is None or plan.model is None:
            raise MolError("There is no model yet, so there is no guess.")
        with collected_warnings():
            found = plan.model.assess(self._data.unanswered.cases[[question.case]])
        reason = {"reason": plan.reasons.get(question, "")}
        if question.piece:
            return reason | self._guess_of_piece(found, question.piece)
        views, rows = found.drivers
        view, row = question.finding or (views[0], int(rows[0]))
        graded, at = (found.by_view[view], row) if question.finding else (found, 0)
        rank = int(graded.ranks[at])
        return reason | {
            "rank": rank,
            "probability": float(graded.proba[at, rank]),
            "driver": (view, row),
            "piece": top_pieces(found, with_chance=True).get((view, row)),
        }

    def _guess_of_piece(self, found: Assessment, piece: Piece) -> dict[str, Any]:
        """The model may cut a picture otherwise, so this is its worst piece in that place."""
        bounds = self._data.matcher.pieces.bounds(piece)
        table = found.by_piece.get(piece.view)
        if table is not None and set(bounds) <= set(table):
            table = table[(table["row"] == piece.at) & (table["column"] == piece.column)]
            starts, ends = np.split(table[list(bounds)].to_numpy(float), 2, axis=1)
            low, high = np.split(np.array(piece.place), 2)
            table = table[((starts < high) & (low < ends)).all(axis=1)]
        if table is None or table.empty or not set(bounds) <= set(table):
            raise MolError("The model has no guess for this piece.")
        worst = table.iloc[table["chance"].argmax()]
        return {
            "rank": int(worst["rank"]),
            "probability": None,
            "driver": piece.finding,
            "piece": {"column": piece.column, "chance": float(worst["chance"]), **bounds},
        }

    def _done(self, snapshot: Snapshot) -> list[Question]:
        """The questions that have been answered, with no reading counted twice."""
        closed = snapshot.closed(Queue.NEW)
        if self.query == "case":
            return [question for question in closed if question.kind == "case"]
        return [question for question in closed if question in snapshot.by_question]

    def _left(self, snapshot: Snapshot) -> np.ndarray:
        """A mask of the cases that nobody has finished."""
        left = self._open & (self.sides.train | self.sides.test)
        left[[*snapshot.finished(Queue.NEW), *snapshot.finished(Queue.DISPUTES)]] = False
        return left

    def _n_unanswered(self, snapshot: Snapshot) -> int:
        """Under the query "mixed" it counts cases, as each could still be asked about whole."""
        left = self._left(snapshot)
        if self._parts is None:
            return int(left.sum())
        to_train = left & self.sides.train
        n_answered = sum(
            question in self._parts.of(question.case)
            for question in snapshot.closed(Queue.NEW)
            if to_train[question.case]
        )
        n_parts = math.ceil(self._parts.counts[to_train].sum())
        return int((left & self.sides.test).sum()) + n_parts - n_answered

    @property
    def _interval(self) -> int:
        """The answers between two plans. With no model yet, any answer may allow one."""
        plan = self.planning.result
        if plan and plan.model is None:
            return 1
        n_learned = max(self._planned_at or 0, plan.n_graded if plan else 0)
        return refit_interval(n_learned, self._batch)

    def _plan_if_due(self, done: int) -> None:
        due = self._planned_at is None or done - self._planned_at >= self._interval
        if due and self.planning.start():
            self._planned_at = done

    def _plan(self) -> Picks:
        data = self._data
        snapshot = Snapshot(data)
        dataset = data.answered(snapshot.every).dataset
        self.sides = sides(dataset)  # under `split: {latest}` they follow what is graded
        train = training_side(dataset)
        rows = np.flatnonzero(self._left(snapshot) & self.sides.train)
        model = fit_for_choosing(dataset.spec, self._recipe, train)
        if not len(rows):
            return Picks(model, len(train), {})
        last = self.planning.result
        if last and model is last.model is None and len(train) < last.n_graded + self._batch:
            return last  # the first picks were made to go together
        # A part that nobody could grade looks as useful as ever, and may be picked again.
        n_in_vain = sum(
            not any(answer.grade for answer in answers)
            for question, answers in snapshot.by_question.items()
            if question.finding
        )
        picks = pick(model, dataset[rows], train, self._batch + AHEAD + n_in_vain, query=self.query)
        reasons = {
            data.picked(int(rows[row["position"]]), row): row["reason"]
            for row in picks.to_dict("records")
        }
        return Picks(model, len(train), reasons)


def _whole(cases: np.ndarray) -> Iterator[Question]:
    return (Question(int(case)) for case in cases)
