"""The tree scorer: a LightGBM booster per view, all grown against the joint loss."""

from __future__ import annotations

import logging
from functools import partial

import lightgbm as lgb
import numpy as np
from scipy import sparse

from molcore._encoding.terms import is_one_number
from molcore._threads import boosting_threads, in_threads
from molcore.columns._encoded import as_encoded
from molcore.joint._candidates import Attempt, Candidate, Recipe
from molcore.joint._folds import N_FOLDS
from molcore.joint._problem import Problem
from molcore.joint._scorer import (
    Features,
    ScorerFit,
    SearchingScorer,
    ViewModels,
    held_out_dependence,
)
from molcore.joint._tree_model import (
    Rows,
    TreeModel,
    common_indicators,
    compact_text,
    replicated,
)

logger = logging.getLogger(__name__)

Params = dict[str, object]
"""LightGBM's parameters."""

MOST_LOGITS = 3_000_000
BAGGED_LOGITS = 600_000
"""Up to this many findings times thresholds, all folds are averaged; beyond, one suffices."""
LARGE = 10_000
"""With more cases than this, trees get more leaves and learn faster."""
PATIENCE, FEWEST_TO_WAIT = 2.0, 5
"""Growing stops once the loss has not fallen in rounds whose learning rates sum to so much, and
that are at least so many."""
LEAST_FALL = 4e-3
"""A fall counts if it is this share of the loss, times the learning rate."""
ROUNDS_WITHOUT_FOLDS = 50
WATCHED_LOGITS, FEWEST_WATCHED = 50_000, 2_000
"""So many held-out logits, of at least so many cases, say when to stop."""
BIN_SAMPLE = 10_000


class TreeScorer(SearchingScorer):
    """Gradient-boosted trees on findings replicated per threshold, with the threshold as a feature.

    Each fold stops early on its held-out cases, and the folds' boosters are averaged.

    Parameters
    ----------
    learning_rate, num_leaves : as in LightGBM. Both grow beyond 10,000 cases.
    max_rounds : int
    n_folds : int
    """

    keeps_directions = True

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

    def search(
        self, problem: Problem, rng: np.random.Generator, *, choose_dependence: bool
    ) -> ScorerFit:
        booster = Booster(self, problem, rng)
        if choose_dependence:
            problem = problem.with_dependence(held_out_dependence(booster.one_fold, problem, rng))
        return booster.fit_alone(problem)


QUICK_TREES = TreeScorer(learning_rate=0.25, n_folds=N_FOLDS)
"""Trees that are mixed with a smooth score lose next to nothing by longer steps and fewer folds."""


def boosters(settings: TreeScorer, problem: Problem, rng: np.random.Generator) -> list[Booster]:
    """Trees, and where directions were learned also trees that ignore them.

    Those show whether an interaction turns a direction, which takes more than one column.
    """
    kinds = [Booster(settings, problem, rng)]
    views = map(as_encoded, problem.features.values())
    if problem.assumptions.learned and not all(map(is_one_number, views)):
        kinds.append(Booster(settings, problem, rng, turns=True))
    return kinds


class Booster(Candidate):
    """Grows the trees of all views together. `losses` is the held-out curve of its last fold."""

    averages_folds = True

    def __init__(
        self,
        settings: TreeScorer,
        problem: Problem,
        rng: np.random.Generator,
        *,
        turns: bool = False,
    ) -> None:
        super().__init__()
        logger.info("  growing trees")
        self.turns = turns
        self.n_folds = settings.n_folds
        self._settings = settings
        self._patience = max(FEWEST_TO_WAIT, round(PATIENCE / settings.learning_rate))
        self._indicators = {view: common_indicators(X) for view, X in problem.features.items()}
        self._rng = rng
        self._seed = int(rng.integers(2**30))
        self._best_rounds: list[int] = []

    def recipe(self) -> Recipe:
        return partial(Booster, self._settings)

    def attempt(self, train: Problem, test: Problem, bar: float = np.inf) -> Attempt:
        rng = np.random.default_rng(self._seed)
        watched = test.sample_logits(WATCHED_LOGITS, rng, fewest_cases=FEWEST_WATCHED)
        share_watched = len(watched) / len(test)
        models = self._grow(train, watched, self._settings.max_rounds, share_watched * bar)
        return Attempt.of(models, test)

    def finish(self, problem: Problem, attempts: list[Attempt]) -> ViewModels:
        if problem.units.in_time:
            return self._finish_in_time(problem.sample_logits(MOST_LOGITS, self._rng), attempts)
        if not attempts and problem.n_logits > BAGGED_LOGITS:
            some = problem.sample_logits(MOST_LOGITS, self._rng)
            return self.one_fold(some, self._rng, n_folds=10)
        if not attempts:
            folds = list(problem.folds(self._settings.n_folds, self._rng))
            attempts = in_threads(lambda fold: self.attempt(*fold), folds, problem.n_logits)
        if not attempts:  # there is only one group
            return self._grow(problem, problem, ROUNDS_WITHOUT_FOLDS)
        return {
            view: TreeModel.mean([attempt.models[view] for attempt in attempts])
            for view in problem.features
        }

    def one_fold(self, problem: Problem, rng: np.random.Generator, n_folds: int = 5) -> ViewModels:
        """The models of the first of `n_folds` folds; of all cases if there are no folds."""
        fold = next(problem.folds(n_folds, rng), None)
        if fold is None:
            return self._grow(problem, problem, ROUNDS_WITHOUT_FOLDS)
        return self.attempt(*fold).models

    def _finish_in_time(self, problem: Problem, attempts: list[Attempt]) -> ViewModels:
        """No fold in time learns from the latest cases, so folds only say how long to grow."""
        if not attempts:
            self.one_fold(problem, self._rng, n_folds=3)
        latest = self._best_rounds[-max(1, len(attempts)) :]
        return self._grow(problem, problem, most_rounds=round(np.mean(latest)))

    def _grow(
        self, train: Problem, watched: Problem, most_rounds: int, bar: float = np.inf
    ) -> ViewModels:
        """Grow trees until the loss on `watched` stops falling, or will clearly not near `bar`."""
        start = train.initial_logits()
        watched = watched.for_judging()
        params = self._params(train)
        assumptions = train.assumptions.with_only_declared() if self.turns else train.assumptions
        views = {}
        for view, X in train.features.items():
            signs = assumptions.signs(view, as_encoded(X))
            indicators = self._indicators[view]
            views[view] = _ViewTrees(params, signs, indicators, X, watched.features[view], start)
        losses = []
        best_round = 0
        for this_round in range(most_rounds + 1):
            logits = {view: trees.watched_logits for view, trees in views.items()}
            losses.append(watched.evaluate(logits).loss)
            if losses[-1] < losses[best_round] * (1 - LEAST_FALL * self._settings.learning_rate):
                best_round = this_round
            if _should_stop(losses, best_round, self._patience, bar):
                break
            at = train.objective({view: trees.train_logits for view, trees in views.items()})
            for view, trees in views.items():
                trees.grow(at.gradient[view], at.curvature[view])

        self.losses = [loss / len(watched) for loss in losses[: best_round + 1]]
        self.converged = best_round + 1 <= self._settings.max_rounds - self._patience
        self._best_rounds.append(best_round)
        return {view: trees.model(best_round) for view, trees in views.items()}

    def _params(self, train: Problem) -> Params:
        growth = max(1.0, len(train) / LARGE) ** 0.5
        return {
            "objective": "none",
            "metric": "None",
            "learning_rate": self._settings.learning_rate * min(growth, 2.5),
            "num_leaves": round(self._settings.num_leaves * growth),
            "min_data_in_leaf": int(np.clip(len(train) // 10, 2, 20)),
            "lambda_l2": 5.0 * float(train.units.weight.mean()),
            "max_delta_step": 4.0,
            "feature_fraction_bynode": 0.6,
            "feature_pre_filter": False,
            "bin_construct_sample_cnt": BIN_SAMPLE,
            "deterministic": True,
            "num_threads": boosting_threads(train.n_logits // 3),
            "seed": self._seed + train.n_logits,
            "verbose": -1,
        }


def _should_stop(losses: list[float], best_round: int, patience: int, bar: float) -> bool:
    """Whether the loss has stalled, or would miss `bar` after three more of its recent gains."""
    this_round = len(losses) - 1
    if this_round < patience:
        return False
    recent_gain = losses[this_round - patience] - losses[best_round]
    return this_round - best_round >= patience or losses[best_round] - 3 * recent_gain > bar


class _ViewTrees:
    """One view's booster, with its logits on the training findings and on the watched ones."""

    def __init__(
        self,
        params: Params,
        signs: dict[int, int],
        indicators: np.ndarray,
        X: Features,
        X_watched: Features,
        start: np.ndarray,
    ) -> None:
        self._start = start.astype(np.float32)
        self._signs = signs
        self._indicators = indicators
        self._watches_training = X_watched is X
        self._trees_after_round = [0]
        self._booster = self._new_booster(params, X, X_watched)
        self.train_logits = self._train_start = np.tile(self._start, (len(X), 1))
        self.watched_logits = self._watched_start = np.tile(self._start, (len(X_watched), 1))

    def _new_booster(self, params: Params, X: Features, X_watched: Features) -> lgb.Booster | None:
        """None if there is nothing that a tree could split."""
        if len(X) < 2:
            return None
        rows = replicated(X, self._indicators, len(self._start))
        params = params | _params_for_shape(rows)
        if self._signs:
            params["monotone_constraints"] = [self._signs.get(at, 0) for at in range(rows.shape[1])]
        data = lgb.Dataset(rows, params=params).construct()
        if not any(data.feature_num_bin(column) > 1 for column in range(rows.shape[1])):
            return None
        booster = lgb.Booster(params, data)
        if len(X_watched) and not self._watches_training:
            watched = replicated(X_watched, self._indicators, len(self._start))
            booster.add_valid(data.create_valid(watched, params=params), "watched")
        return booster

    def grow(self, gradient: np.ndarray, curvature: np.ndarray) -> None:
        """Add a tree, and bring the logits up to date."""
        if self._booster is None:
            return
        self._booster.update(fobj=lambda *_: (gradient.ravel(), curvature.ravel()))
        # An evaluation function is the public way to read a booster's running scores.
        self._booster.eval_train(self._keep_train_logits)
        self._booster.eval_valid(self._keep_watched_logits)
        if self._watches_training:
            self.watched_logits = self.train_logits
        self._trees_after_round.append(self._booster.num_trees())

    def model(self, n_rounds: int) -> TreeModel:
        """The model as it was after so many rounds."""
        text = ""
        if self._booster is not None and self._trees_after_round[n_rounds]:
            text = compact_text(self._booster, self._trees_after_round[n_rounds])
        return TreeModel(self._start[None].astype(float), [text], self._indicators)

    def _keep_train_logits(self, scores: np.ndarray, _: lgb.Dataset) -> tuple[str, float, bool]:
        self.train_logits = _added(self._train_start, scores)
        return "unused", 0.0, False

    def _keep_watched_logits(self, scores: np.ndarray, _: lgb.Dataset) -> tuple[str, float, bool]:
        self.watched_logits = _added(self._watched_start, scores)
        return "unused", 0.0, False


def _added(start: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return start + scores.astype(np.float32).reshape(start.shape)


def _params_for_shape(rows: Rows) -> Params:
    """Histograms take most of the time on wide tables, so those get fewer and smaller ones."""
    n_columns = rows.shape[1]
    if n_columns <= 30:
        return {"force_col_wise": True}
    if sparse.issparse(rows) or n_columns <= 150:
        return {"force_row_wise": True, "max_bin": 63}
    return {
        "force_col_wise": True,
        "max_bin": 63,
        "feature_fraction": max(0.1, min(0.5, 80 / n_columns)),
        "feature_fraction_bynode": 1.0,
    }
