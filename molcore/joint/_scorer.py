"""The contract of a scorer, and the choice of dependence that works for any scorer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from scipy.optimize import minimize
from sklearn.base import BaseEstimator

from molcore._data.scale import in_order
from molcore._storage import kind_of, stored
from molcore._threads import one_blas_thread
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


WORTH = 2.0
"""A part must lower the held-out loss by this many nats to be kept."""
LARGE_SHARE = 0.15


@stored("mixture")
@dataclass(frozen=True)
class Mixture:
    """Logits are averaged finding by finding, so the max rule still holds exactly."""

    parts: list[Any]
    shares: list[float]

    def logits(self, X: Any) -> np.ndarray:
        return np.sum([share * part.logits(X) for part, share in self._pairs], axis=0)

    def variance(self, X: Any) -> np.ndarray:
        return np.asarray(self.parts[0].variance(X))

    @property
    def _pairs(self) -> list[tuple[Any, float]]:
        return list(zip(self.parts, self.shares, strict=True))

    def __str__(self) -> str:
        return ", ".join(f"{share:.0%} {part}" for part, share in self._pairs)


def mixed(parts: list[dict[str, Any]], shares: list[float]) -> dict[str, Any]:
    """For each view, the mixture of the parts' models."""
    if len(parts) == 1:
        return parts[0]
    return {view: Mixture([part[view] for part in parts], shares) for view in parts[0]}


def best_shares(
    tests: list[JointProblem], held_out: list[list[Logits]], least_gain: float, cheap: bool = False
) -> np.ndarray:
    """Each part's share, where `held_out[part][fold]` are its logits on `tests[fold]`.

    A part gets none unless it lowers the loss by the share `least_gain`. If parts are `cheap`, one
    with a LARGE_SHARE stays regardless: few cases cannot show the gain of a mean, but it is there.
    """
    used = list(range(len(held_out)))
    loss, shares = _optimum(tests, held_out)
    while (
        len(used) > 1 and (optional := np.compress(~(cheap & (shares >= LARGE_SHARE)), used)).size
    ):
        fewer = [[part for part in used if part != gone] for gone in optional]
        found = [_optimum(tests, [held_out[part] for part in parts]) for parts in fewer]
        best = int(np.argmin([each for each, _ in found]))
        if found[best][0] > loss + max(WORTH, least_gain * loss):
            break
        used, (loss, shares) = fewer[best], found[best]
    return np.bincount(used, shares, len(held_out))


def _optimum(tests: list[JointProblem], held_out: list[list[Logits]]) -> tuple[float, np.ndarray]:
    unit = sum(map(len, tests)) / 50  # the optimiser's first step suits slopes of about 1

    def objective(shares: np.ndarray) -> tuple[float, np.ndarray]:
        loss, slope = 0.0, np.zeros(len(shares))
        for test, parts in zip(tests, zip(*held_out, strict=False), strict=False):
            pairs = list(zip(shares.tolist(), parts, strict=True))
            mixed = {v: np.asarray(sum(s * z[v] for s, z in pairs)) for v in test.features}
            at = test.evaluate(mixed)
            loss += at.loss
            slope += [sum(np.vdot(at.gradient[v], z[v]) for v in z) for z in parts]
        return loss / unit, slope / unit

    even = np.full(len(held_out), 1 / len(held_out))
    if len(held_out) == 1:
        return objective(even)[0] * unit, even
    whole = {"type": "eq", "fun": lambda s: s.sum() - 1, "jac": np.ones_like}
    found = minimize(
        objective, even, jac=True, bounds=[(0, 1)] * len(even), constraints=whole, tol=1e-3
    )
    return float(found.fun) * unit, found.x.clip(0) / found.x.clip(0).sum()
