"""The contract of a scorer, and the choice of dependence that works for any scorer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from sklearn.base import BaseEstimator

from molcore._data.scale import in_order
from molcore._storage import kind_of
from molcore._threads import one_blas_thread
from molcore.joint._mixture import mixed
from molcore.joint._problem import JointProblem, Logits

DEPENDENCES = (1.0, 1.5, 2.5, 5.0, 10.0)
HELD_OUT_CASES = 20_000

ViewModels = dict[str, Any]
Found = TypeVar("Found")


class Attempt(NamedTuple):
    """The models of one fold, and their logits on its held-out cases."""

    models: ViewModels
    held_out: Logits


class FoldModels(NamedTuple):
    """Models that were fitted on only the groups in `seen`, and so can be tested on the others."""

    seen: np.ndarray
    models: Any


class Candidate(Protocol):
    """A scorer whose settings are chosen, and that can be fitted again and again."""

    def attempt(self, train: JointProblem, test: JointProblem, bar: float) -> Attempt:
        """Fit to one fold. It may give up early if its loss on `test` will not come near `bar`."""

    def finish(self, problem: JointProblem, attempts: list[Attempt]) -> ViewModels:
        """The models for all cases. `attempts` are its own on the first folds of `problem`."""

    def recipe(self) -> Recipe:
        """Makes a candidate with the same settings for other cases."""


Recipe = Callable[[JointProblem, np.random.Generator], Candidate]
"""It holds settings and no fitted weights, so a fit by it knows nothing of the earlier cases."""


@dataclass(frozen=True)
class ScorerFit:
    """`fold_models` may be fitted only when they are read. `again` repeats what was chosen."""

    models: ViewModels
    dependence: float
    again: Scorer
    losses: list[float] = field(default_factory=list)
    converged: bool = True
    fold_models: Iterable[FoldModels] | None = None


class Scorer(BaseEstimator, ABC):
    """Fits the per-view models of `JointMOL`. Subclass it and write `fit_views`."""

    @abstractmethod
    def fit_views(self, problem: JointProblem, rng: np.random.Generator) -> ViewModels:
        """A model for each view in `problem.features`, fitted to lower `problem.evaluate`.

        A model has `logits(X)`, of shape (n_findings, n_thresholds). For the information gain of
        active learning it may also have `variance(X)`, of the same shape: its doubt about
        those logits. A view may have no findings in `problem`.
        """

    def _fit(self, problem: JointProblem, rng: np.random.Generator, choose: bool) -> ScorerFit:
        """`fit_views`, after choosing the dependence if `choose`."""
        problem = problem._map(lambda _, X: np.asarray(X, np.float32))
        if choose:
            problem = problem._at(held_out_dependence(self.fit_views, problem, rng))
        return ScorerFit(self.fit_views(problem, rng), problem.dependence, self)


class SearchingScorer(Scorer):
    """A scorer that chooses its dependence together with its other settings."""

    def fit_views(self, problem: JointProblem, rng: np.random.Generator) -> ViewModels:
        return self._fit(problem, rng, choose=False).models

    def _fit(self, problem: JointProblem, rng: np.random.Generator, choose: bool) -> ScorerFit:
        with one_blas_thread():
            return self._search(problem, rng, choose)

    @abstractmethod
    def _search(self, problem: JointProblem, rng: np.random.Generator, choose: bool) -> ScorerFit:
        """Choose the settings, the dependence too if `choose`, and fit all cases."""


class Chosen(SearchingScorer):
    """Fits the scorers that a search has chosen, and mixes them in the same shares."""

    def __init__(self, recipes: list[Recipe], shares: list[float]) -> None:
        self.recipes = recipes
        self.shares = shares

    def _search(self, problem: JointProblem, rng: np.random.Generator, choose: bool) -> ScorerFit:
        parts = [recipe(problem, rng).finish(problem, []) for recipe in self.recipes]
        return ScorerFit(mixed(parts, self.shares), problem.dependence, self)


def fit_alone(candidate: Any, problem: JointProblem) -> ScorerFit:
    """The fit of one candidate, which may keep its `losses` and whether it `converged`."""
    models = candidate.finish(problem, [])
    curve = getattr(candidate, "losses", []), getattr(candidate, "converged", True)
    return ScorerFit(models, problem.dependence, Chosen([candidate.recipe()], [1.0]), *curve)


def input_for(model: Any, X: Any) -> Any:
    """Our own models read encoded findings as they are. A plugin's get one dense matrix."""
    return X if kind_of(model) else np.asarray(X, np.float32)


def logits_of(models: ViewModels, features: dict[str, Any], n_thresholds: int) -> Logits:
    return {
        view: models[view].logits(input_for(models[view], X))
        if len(X)
        else np.empty((0, n_thresholds))
        for view, X in features.items()
    }


def held_out_logits(fold_models: Iterable[FoldModels], problem: JointProblem) -> Logits:
    """Each finding's logits by a model that has not seen its group; NaN if all have."""
    logits = {
        v: np.full((len(X), problem.n_thresholds), np.nan) for v, X in problem.features.items()
    }
    for fold in fold_models:
        unseen = ~np.isin(problem._units.group, fold.seen)
        for view in logits.keys() & fold.models.keys():
            rows = np.flatnonzero(unseen[problem._units.owner[view]] & np.isnan(logits[view][:, 0]))
            own = {view: problem.features[view][rows]}
            logits[view][rows] = in_order(logits_of(fold.models, own, problem.n_thresholds)[view])
    return logits


def loss_of(models: ViewModels, problem: JointProblem) -> float:
    return problem.evaluate(logits_of(models, problem.features, problem.n_thresholds)).loss


def walk_dependences(
    attempt: Callable[[float], tuple[float, Found]], margin: float = 0.0
) -> tuple[float, Found]:
    """Raise the dependence from 1 for as long as the cost falls by more than `margin`."""
    best_a, (best_cost, best) = DEPENDENCES[0], attempt(DEPENDENCES[0])
    for a in DEPENDENCES[1:]:
        cost, found = attempt(a)
        if cost > best_cost:
            break
        if cost < best_cost - margin:
            best_a, best_cost, best = a, cost, found
    return best_a, best


def held_out_dependence(
    fit: Callable[[JointProblem, np.random.Generator], ViewModels],
    problem: JointProblem,
    rng: np.random.Generator,
) -> float:
    split = next(problem._sample(HELD_OUT_CASES, rng).folds(3, rng), None)
    if split is None:
        return DEPENDENCES[0]
    (train, test), seed = split, rng.integers(2**31 - 1)

    def attempt(a: float) -> tuple[float, None]:
        return loss_of(fit(train._at(a), np.random.default_rng(seed)), test._at(a)), None

    return walk_dependences(attempt)[0]
