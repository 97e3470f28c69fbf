"""The tree scorer: a LightGBM booster per view, all grown against the joint loss."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from functools import partial
from typing import Any

import lightgbm as lgb
import numpy as np

from molcore._stored import stored
from molcore._threads import boosting_threads
from molcore.joint._problem import JointProblem, Logits
from molcore.joint._scorer import Scorer, ScorerFit, ViewModels, held_out_dependence

logger = logging.getLogger(__name__)

MOST_CASES = 200_000
BAGGED_CASES = 30_000
"""Up to this many cases, the boosters of all folds are averaged; beyond, one fold suffices."""
PATIENCE = 20
ROUNDS_WITHOUT_FOLDS = 50


class TreeScorer(Scorer):
    """Gradient-boosted trees on findings replicated per threshold, with the threshold as a feature.

    Each fold stops early on its held-out cases, and the folds' boosters are averaged.

    Parameters
    ----------
    learning_rate, num_leaves : as in LightGBM.
    max_rounds : int
    n_folds : int
    """

    def __init__(
        self,
        learning_rate: float = 0.1,
        num_leaves: int = 12,
        max_rounds: int = 600,
        n_folds: int = 5,
    ) -> None:
        self.learning_rate = learning_rate
        self.num_leaves = num_leaves
        self.max_rounds = max_rounds
        self.n_folds = n_folds

    def fit_views(self, problem: JointProblem, rng: np.random.Generator) -> ViewModels:
        return self._fit(problem, rng, choose=False).models

    def _fit(self, problem: JointProblem, rng: np.random.Generator, choose: bool) -> ScorerFit:
        if choose:
            problem = problem._at(held_out_dependence(self._one_fold, problem, rng))
        runs = [self._boost(train, test, rng) for train, test in self._splits(problem, rng)]
        converged = all(len(run.losses) <= self.max_rounds - PATIENCE for run in runs)
        return ScorerFit(averaged(runs), problem.dependence, runs[0].losses, converged)

    def _one_fold(self, problem: JointProblem, rng: np.random.Generator) -> ViewModels:
        return averaged([self._boost(*self._splits(problem, rng)[0], rng)])

    def _splits(
        self, problem: JointProblem, rng: np.random.Generator
    ) -> list[tuple[JointProblem, JointProblem | None]]:
        problem = problem._sample(MOST_CASES, rng)
        folds = problem.folds(self.n_folds, rng)
        if len(problem) > BAGGED_CASES:
            return [next(folds, (problem, None))]
        return [*folds] or [(problem, None)]

    def _boost(
        self,
        train: JointProblem,
        test: JointProblem | None,
        rng: np.random.Generator,
        rival: float = np.inf,
    ) -> Run:
        """Grow trees until the loss on `test` stops falling, or will clearly not near `rival`."""
        logger.info("  growing trees on one fold")
        start, watched = train.initial_logits(), train if test is None else test
        params = self._params(train, rng)
        views = {
            view: _Booster(params, X, watched.features[view], start)
            for view, X in train.features.items()
        }
        losses, best = [], (0, {view: booster.watched for view, booster in views.items()})
        for done in range((ROUNDS_WITHOUT_FOLDS if test is None else self.max_rounds) + 1):
            logits = {view: booster.watched for view, booster in views.items()}
            losses.append(watched.evaluate(logits).loss)
            if losses[-1] < losses[best[0]] * (1 - 1e-4):
                best = done, logits
            if done >= PATIENCE:
                recent_gain = losses[done - PATIENCE] - losses[best[0]]
                if done - best[0] >= PATIENCE or losses[best[0]] - 3 * recent_gain > rival:
                    break
            at = train.evaluate({view: booster.own for view, booster in views.items()})
            for view, booster in views.items():
                booster.grow(at.gradient[view], at.curvature[view])
        texts = {view: booster.text(best[0]) for view, booster in views.items()}
        return Run(start, texts, best[1], [loss / len(watched) for loss in losses[: best[0] + 1]])

    def _params(self, train: JointProblem, rng: np.random.Generator) -> dict[str, Any]:
        return {
            "objective": "none",
            "metric": "None",
            "learning_rate": self.learning_rate,
            "num_leaves": self.num_leaves,
            "min_data_in_leaf": int(np.clip(len(train) // 10, 2, 20)),
            "lambda_l2": 5.0 * float(train._units.weight.mean()),
            "max_delta_step": 4.0,
            "feature_fraction_bynode": 0.6,
            "feature_pre_filter": False,
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": boosting_threads(len(train) * train.n_thresholds),
            "seed": int(rng.integers(2**31 - 1)),
            "verbose": -1,
        }


class _Booster:
    """One view's booster, with its logits on its `own` and on the `watched` findings."""

    def __init__(
        self, params: dict[str, Any], X: np.ndarray, X_watched: np.ndarray, start: np.ndarray
    ) -> None:
        self.start, self.booster = start, None
        self.own, self.watched = np.tile(start, (len(X), 1)), np.tile(start, (len(X_watched), 1))
        self.n_trees = [0]
        if len(X) < 2:
            return
        data = lgb.Dataset(_replicated(X, len(start)), params=params).construct()
        if any(data.feature_num_bin(column) > 1 for column in range(X.shape[1] + 1)):
            self.booster = lgb.Booster(params, data)
            if len(X_watched):
                watched = data.create_valid(_replicated(X_watched, len(start)), params=params)
                self.booster.add_valid(watched, "watched")

    def grow(self, gradient: np.ndarray, curvature: np.ndarray) -> None:
        if self.booster is not None:
            self.booster.update(fobj=lambda *_: (gradient.ravel(), curvature.ravel()))
            # An evaluation function is the public way to read a booster's running scores.
            self.booster.eval_train(partial(self._keep, "own"))
            self.booster.eval_valid(partial(self._keep, "watched"))
            self.n_trees.append(self.booster.num_trees())

    def _keep(self, name: str, scores: np.ndarray, _: lgb.Dataset) -> tuple[str, float, bool]:
        setattr(self, name, scores.reshape(-1, len(self.start)) + self.start)
        return name, 0.0, False

    def text(self, rounds: int) -> str:
        if self.booster is None or not self.n_trees[rounds]:
            return ""
        return self.booster.model_to_string(num_iteration=self.n_trees[rounds])


@dataclass(frozen=True)
class Run:
    """One fold's boosters as text, and their logits and losses on its held-out cases."""

    start: np.ndarray
    texts: dict[str, str]
    held_out: Logits
    losses: list[float]


@stored("tree-model")
@dataclass(frozen=True)
class TreeModel:
    """The mean of the folds' boosters. An empty text is a booster with no trees."""

    starts: np.ndarray
    texts: list[str]

    def _each(self, X: np.ndarray) -> np.ndarray:
        rows = _replicated(X, self.starts.shape[1])
        logits = np.repeat(self.starts[:, None, :], len(X), axis=1)
        for fold, text in zip(logits, self.texts, strict=True):
            if text:
                booster, threads = lgb.Booster(model_str=text), boosting_threads(10 * len(rows))
                fold += np.reshape(booster.predict(rows, num_threads=threads), fold.shape)
        return logits

    def logits(self, X: np.ndarray) -> np.ndarray:
        return self._each(X).mean(axis=0)

    def variance(self, X: np.ndarray) -> np.ndarray:
        """The jackknife's estimate, from how much the folds disagree."""
        return (len(self.texts) - 1) * self._each(X).var(axis=0)

    def __str__(self) -> str:
        return "trees"


def averaged(runs: list[Run]) -> ViewModels:
    starts = np.stack([run.start for run in runs])
    return {view: TreeModel(starts, [run.texts[view] for run in runs]) for view in runs[0].texts}


def _replicated(X: np.ndarray, n_thresholds: int) -> np.ndarray:
    rows = np.empty((len(X), n_thresholds, X.shape[1] + 1), dtype=np.float32)
    rows[:, :, :-1], rows[:, :, -1] = X[:, None, :], np.arange(n_thresholds)
    return rows.reshape(-1, X.shape[1] + 1)
