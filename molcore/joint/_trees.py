"""The tree scorer: a LightGBM booster per view, all grown against the joint loss."""

from __future__ import annotations

import logging
from functools import partial
from typing import Any

import lightgbm as lgb
import numpy as np
from scipy import sparse

from molcore._threads import boosting_threads, in_threads
from molcore.columns._encoded import as_encoded
from molcore.joint._problem import JointProblem
from molcore.joint._scorer import (
    Attempt,
    Recipe,
    ScorerFit,
    SearchingScorer,
    ViewModels,
    fit_alone,
    held_out_dependence,
)
from molcore.joint._tree_model import TreeModel, common_indicators, compact_text, replicated

logger = logging.getLogger(__name__)

MOST_LOGITS = 3_000_000
BAGGED_LOGITS = 600_000
"""Up to this many findings times thresholds, all folds are averaged; beyond, one suffices."""
LARGE = 10_000
"""With more cases than this, trees get more leaves and learn faster."""
RANDOMISED = {
    "extra_trees": True,
    "feature_fraction_bynode": 0.25,
    "lambda_l2": 30.0,
    "min_data_in_leaf": 10,
}
RANDOMISED_CASES, RANDOMISED_BLOCKS = 3_000, 6
PATIENCE = 20
ROUNDS_WITHOUT_FOLDS = 50


class TreeScorer(SearchingScorer):
    """Gradient-boosted trees on findings replicated per threshold, with the threshold as a feature.

    Each fold stops early on its held-out cases, and the folds' boosters are averaged.

    Parameters
    ----------
    learning_rate, num_leaves : as in LightGBM. Both grow beyond 10,000 cases.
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

    def _search(self, problem: JointProblem, rng: np.random.Generator, choose: bool) -> ScorerFit:
        booster = Booster(self, problem, rng)
        if choose:
            problem = problem._at(held_out_dependence(booster.one_fold, problem, rng))
        return fit_alone(booster, problem)


class Booster:
    """Grows the trees of all views together. `losses` is the held-out curve of its last fold."""

    bags = True
    """Its final model is the mean of its folds', so it must be fitted to all of them."""

    def __init__(
        self,
        settings: TreeScorer,
        problem: JointProblem,
        rng: np.random.Generator,
        randomised: bool = False,
    ) -> None:
        logger.info("  growing randomised trees" if randomised else "  growing trees")
        self._indicators = {view: common_indicators(X) for view, X in problem.features.items()}
        self._randomised = randomised
        self._settings, self._rng, self._seed = settings, rng, int(rng.integers(2**30))
        self.losses: list[float] = []
        self._rounds: list[int] = []

    @property
    def converged(self) -> bool:
        return len(self.losses) <= self._settings.max_rounds - PATIENCE

    def recipe(self) -> Recipe:
        return partial(Booster, self._settings, randomised=self._randomised)

    def attempt(
        self,
        train: JointProblem,
        test: JointProblem | None,
        bar: float = np.inf,
        rounds: int = ROUNDS_WITHOUT_FOLDS,
    ) -> Attempt:
        """Grow trees until the loss on `test` stops falling, or will clearly not near `bar`."""
        start, watched = train.initial_logits(), train if test is None else test
        params = self._params(train)
        views = {
            v: _ViewTrees(params, self._indicators[v], X, watched.features[v], start)
            for v, X in train.features.items()
        }
        losses, best = [], (0, {view: trees.watched for view, trees in views.items()})
        for done in range((rounds if test is None else self._settings.max_rounds) + 1):
            logits = {view: trees.watched for view, trees in views.items()}
            losses.append(watched.evaluate(logits).loss)
            if losses[-1] < losses[best[0]] * (1 - 3e-4):
                best = done, logits
            if done >= PATIENCE:
                recent_gain = losses[done - PATIENCE] - losses[best[0]]
                if done - best[0] >= PATIENCE or losses[best[0]] - 3 * recent_gain > bar:
                    break
            at = train.evaluate({view: trees.own for view, trees in views.items()})
            for view, trees in views.items():
                trees.grow(at.gradient[view], at.curvature[view])
        self.losses = [loss / len(watched) for loss in losses[: best[0] + 1]]
        self._rounds.append(best[0])
        return Attempt({view: trees.model(best[0]) for view, trees in views.items()}, best[1])

    def finish(self, problem: JointProblem, attempts: list[Attempt]) -> ViewModels:
        if problem._units.in_time:
            return self._of_all(problem._within(MOST_LOGITS, self._rng), len(attempts))
        if not attempts and problem._n_logits > BAGGED_LOGITS:
            return self.one_fold(problem._within(MOST_LOGITS, self._rng), self._rng, n_folds=10)
        if not attempts:
            folds = list(problem.folds(self._settings.n_folds, self._rng))
            attempts = in_threads(lambda fold: self.attempt(*fold), folds)
        attempts = attempts or [self.attempt(problem, None)]
        return {v: TreeModel.mean([a.models[v] for a in attempts]) for v in problem.features}

    def _of_all(self, problem: JointProblem, n_attempts: int) -> ViewModels:
        """No fold in time learns from the latest cases, so folds only say how long to grow."""
        if not n_attempts:
            self.one_fold(problem, self._rng, n_folds=3)
        rounds = round(np.mean(self._rounds[-max(1, n_attempts) :]))
        return self.attempt(problem, None, rounds=rounds).models

    def one_fold(
        self, problem: JointProblem, rng: np.random.Generator, n_folds: int = 5
    ) -> ViewModels:
        train, test = next(problem.folds(n_folds, rng), (problem, None))
        return self.attempt(train, test).models

    def _params(self, train: JointProblem) -> dict[str, Any]:
        growth = max(1.0, len(train) / LARGE) ** 0.5
        params = {
            "objective": "none",
            "metric": "None",
            "learning_rate": self._settings.learning_rate * min(growth, 2.5),
            "num_leaves": round(self._settings.num_leaves * growth),
            "min_data_in_leaf": int(np.clip(len(train) // 10, 2, 20)),
            "lambda_l2": 5.0 * float(train._units.weight.mean()),
            "max_delta_step": 4.0,
            "feature_fraction_bynode": 0.6,
            "feature_pre_filter": False,
            "deterministic": True,
            "num_threads": boosting_threads(train._n_logits // 3),
            "seed": self._seed + train._n_logits,
            "verbose": -1,
        }
        if self._randomised:
            params |= RANDOMISED | {"num_leaves": round(2 * self._settings.num_leaves * growth)}
        return params


def boosters(
    settings: TreeScorer, problem: JointProblem, rng: np.random.Generator
) -> list[Booster]:
    """The kinds of trees that are worth trying.

    Where many cases have many categories, deeper trees with random splits find more interactions.
    """
    n_blocks = max(len(as_encoded(X).blocks) for X in problem.features.values())
    both = (
        len(problem) >= RANDOMISED_CASES
        and n_blocks >= RANDOMISED_BLOCKS
        and problem._n_logits <= BAGGED_LOGITS
    )
    return [Booster(settings, problem, rng, randomised) for randomised in [False, True][: 1 + both]]


class _ViewTrees:
    """One view's booster, with its logits on its `own` and on the `watched` findings."""

    def __init__(
        self,
        params: dict[str, Any],
        indicators: np.ndarray,
        X: Any,
        X_watched: Any,
        start: np.ndarray,
    ) -> None:
        self.start, self.booster, self.indicators = start.astype(np.float32), None, indicators
        self.own, self.watched = (np.tile(self.start, (len(rows), 1)) for rows in (X, X_watched))
        self.n_trees, self._watches_own = [0], X_watched is X
        if len(X) < 2:
            return
        rows = replicated(X, self.indicators, len(start))
        params = params | _for_shape(rows)
        data = lgb.Dataset(rows, params=params).construct()
        if any(data.feature_num_bin(column) > 1 for column in range(rows.shape[1])):
            self.booster = lgb.Booster(params, data)
            if len(X_watched) and not self._watches_own:
                watched = replicated(X_watched, self.indicators, len(start))
                self.booster.add_valid(data.create_valid(watched, params=params), "watched")

    def grow(self, gradient: np.ndarray, curvature: np.ndarray) -> None:
        if self.booster is not None:
            self.booster.update(fobj=lambda *_: (gradient.ravel(), curvature.ravel()))
            # An evaluation function is the public way to read a booster's running scores.
            self.booster.eval_train(partial(self._keep, "own"))
            self.booster.eval_valid(partial(self._keep, "watched"))
            self.watched = self.own if self._watches_own else self.watched
            self.n_trees.append(self.booster.num_trees())

    def _keep(self, name: str, scores: np.ndarray, _: lgb.Dataset) -> tuple[str, float, bool]:
        setattr(self, name, scores.astype(np.float32).reshape(-1, len(self.start)) + self.start)
        return name, 0.0, False

    def model(self, rounds: int) -> TreeModel:
        grown = self.booster is not None and self.n_trees[rounds]
        text = compact_text(self.booster, self.n_trees[rounds]) if self.booster and grown else ""
        return TreeModel(self.start[None].astype(float), [text], self.indicators)


def _for_shape(rows: Any) -> dict[str, Any]:
    """Histograms take most of the time on wide tables, so those get fewer and smaller ones."""
    if rows.shape[1] <= 30:
        return {"force_col_wise": True}
    if sparse.issparse(rows) or rows.shape[1] <= 150:
        return {"force_row_wise": True, "max_bin": 63}
    share = max(0.1, min(0.5, 80 / rows.shape[1]))
    return {
        "force_col_wise": True,
        "max_bin": 63,
        "feature_fraction": share,
        "feature_fraction_bynode": 1.0,
    }
