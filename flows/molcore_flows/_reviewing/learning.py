"""Fits a model to the first so many answers, for several numbers, and tries each on the holdout."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from molcore import MolError
from molcore.evaluation import ranked_probability_scores
from molcore.internal import fitting_a_fold
from molcore_flows._first_grades import can_learn
from molcore_flows._fitting.fitting import fit, training_sample, tune
from molcore_flows._fitting.recipe import Recipe
from molcore_flows._reviewing.data import ReviewData, Snapshot
from molcore_flows._reviewing.pacing import training_answers
from molcore_flows._reviewing.payoff import Curve
from molcore_flows._runtime.files import atomically
from molcore_flows._runtime.settings import state_path
from molcore_schemas import Dataset
from molcore_schemas.internal import Answer, Queue, join_answers, sides

MOST_POINTS = 8
FEWEST_SCORED = 5
MOST_SCORED = 5_000
AHEAD = 500
"""Each model also predicts the next so many holdout cases, so their grades need no new fit."""


class Predictions(NamedTuple):
    """A model's probabilities, of shape (n_cases, n_grades), for the cases with these keys."""

    keys: np.ndarray
    proba: np.ndarray


def sizes_up_to(n_answers: int) -> list[int]:
    """The last of 0, 5, 10, 15, 20, 30, 40, 60 and so on that lie below it, and then itself.

    They do not depend on the number, so a longer curve fits only its new points.
    """
    steps = [0, 5, *(first * 2**power for power in range(20) for first in (10, 15))]
    return [*(size for size in steps if 1.1 * size < n_answers), n_answers][-MOST_POINTS:]


class CurveFitter:
    """Makes the learning curve of the answers as they are. Predictions are kept in the home folder.

    The answers' file alone is enough to make them again.
    """

    def __init__(self, data: ReviewData, recipe: Recipe) -> None:
        self._data = data
        self._recipe = recipe

    def curve(self) -> Curve | None:
        """None while too little is graded, on either side."""
        data = self._data
        snapshot = Snapshot(data)
        dataset = data.answered(snapshot.every).dataset
        side = sides(dataset)
        order = np.random.default_rng(data.spec.seed).permutation(len(dataset))
        holdout = order[(side.test & dataset.cases.counts().any(axis=1))[order]]
        is_graded = dataset.scorable[holdout]
        scored = holdout[is_graded][:MOST_SCORED]
        test = dataset[scored]
        if len(test) < FEWEST_SCORED or len(np.unique(test.group_codes)) < 2:
            return None

        upcoming = dataset[np.concatenate([scored, holdout[~is_graded][:AHEAD]])]
        path = state_path("curves", f"{data.spec.name}.npz")
        stored = _read(path)
        kept: dict[str, Predictions] = {}
        scores = {}
        stages = dict(self._stages(snapshot, side.train))
        for size, train in stages.items():
            name = self._name_of(train)
            found = stored.get(name)
            if found is None or not test.keys.isin(found.keys).all():
                try:
                    found = self._predictions(train, upcoming)
                except MolError:
                    if size == max(stages):
                        raise
                    continue  # some methods cannot learn from a handful of cases
            kept[name] = found
            rows = pd.Index(found.keys).get_indexer(test.keys)
            scores[size] = ranked_probability_scores(found.proba[rows], test.ranks)
        if not scores:
            return None
        _write(path, kept)
        n_recorded = int((data.recorded.informative & side.train).sum())
        taught = dataset.ranks[side.train & dataset.scorable]
        return Curve(scores, test.ranks, test.group_codes, taught, len(data.scale), n_recorded)

    def _stages(self, snapshot: Snapshot, is_training: np.ndarray) -> Iterator[tuple[int, Dataset]]:
        """Numbers of training answers, each with what a model could then have learned from."""
        data = self._data
        answers = training_answers(snapshot, is_training)
        for size in sizes_up_to(len(answers)):
            known = _without(snapshot.every, later=answers[size:], earlier=answers[:size])
            then = join_answers(data.unanswered, known, data.matcher).dataset
            train = then[is_training & then.informative]
            if can_learn(train):
                yield size, train

    def _name_of(self, train: Dataset) -> str:
        """A hash of all on which the predictions depend."""
        data = self._data
        facts = [data.unanswered.digest, train.digest, self._recipe.versions]
        text = json.dumps(facts) + data.spec.model_dump_json()
        return hashlib.sha256(text.encode()).hexdigest()[:32]

    def _predictions(self, train: Dataset, test: Dataset) -> Predictions:
        train = training_sample(self._recipe, train)
        with fitting_a_fold():
            model = fit(self._recipe, tune(self._recipe, train), train)
        return Predictions(test.keys.to_numpy(str), model.assess(test.cases).proba)


def _without(every: list[Answer], later: list[Answer], earlier: list[Answer]) -> list[Answer]:
    """The log as if the `later` answers had not been given yet.

    An audit or a settlement counts from its case's first answer, as it is the better grade. What a
    later answer replaced goes with it.
    """
    begun = {answer.case_key for answer in earlier}
    not_begun = {answer.case_key for answer in later} - begun
    not_given = {(answer.grader, answer.key) for answer in later}
    return [
        answer
        for answer in every
        if answer.case_key not in not_begun
        if answer.queue != Queue.NEW or (answer.grader, answer.key) not in not_given
    ]


def _read(path: Path) -> dict[str, Predictions]:
    if not path.exists():
        return {}
    with np.load(path) as arrays:
        names = {entry.partition(".")[0] for entry in arrays}
        return {
            name: Predictions(arrays[f"{name}.keys"], arrays[f"{name}.proba"]) for name in names
        }


def _write(path: Path, points: dict[str, Predictions]) -> None:
    arrays: dict[str, Any] = {}
    for name, (keys, proba) in points.items():
        arrays |= {f"{name}.keys": keys, f"{name}.proba": proba}
    with atomically(path) as draft:
        np.savez_compressed(draft, **arrays)
