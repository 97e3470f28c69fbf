"""The contract of a scorer, and what works for any: mixing them, and choosing the dependence."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import scipy
from sklearn.base import BaseEstimator

from molcore._data.scale import in_order
from molcore._statistics import Estimate
from molcore._storage import kind_of, stored
from molcore._threads import one_blas_thread
from molcore.columns._encoded import Encoded
from molcore.joint._assumptions import Assumptions, mean_dependence, plausibilities
from molcore.joint._pooling import Logits
from molcore.joint._problem import JointProblem, Problem
from molcore.joint._rare_grades import Tie

HELD_OUT_CASES = 20_000
"""The most cases on which a choice is made by held-out loss."""
LEAST_GAIN_IN_NATS = 2.0
"""A part of a mixture must lower the held-out loss by this much to be kept."""
LARGE_SHARE = 0.15
CONFIDENCE = 0.975
MOST_GAIN_OF_A_CASE = 2.0
"""A case counts for at most so many nats towards a least gain, so that a few cannot make it."""
PLAIN_GAIN = 0.05
"""A gain of this share of the loss counts if the cases show it, however few their groups are."""

Features = Encoded | np.ndarray
"""One view's findings, a row each."""

ViewModels = dict[str, Any]
"""A model for each view. All have `logits(X)`; `Scorer.fit_views` says what else they may have."""


class Scorer(BaseEstimator, ABC):
    """Fits the per-view models of `JointMOL`. Subclass it and write `fit_views`."""

    @abstractmethod
    def fit_views(self, problem: JointProblem, rng: np.random.Generator) -> ViewModels:
        """A model for each view in `problem.features`, fitted to lower `problem.evaluate`.

        A model has `logits(X)`, of shape (n_findings, n_thresholds). For the information gain of
        active learning it may also have `variance(X)`, of the same shape: its doubt about
        those logits. A view may have no findings in `problem`.
        """


class SearchingScorer(Scorer):
    """One of our scorers. They read encoded findings, and choose the dependence themselves.

    Attributes
    ----------
    keeps_directions : whether its models keep the directions that the problem declares.
    """

    keeps_directions = False

    def fit_views(self, problem: JointProblem, rng: np.random.Generator) -> ViewModels:
        return fit_scorer(self, cast(Problem, problem), rng).models

    @abstractmethod
    def search(
        self, problem: Problem, rng: np.random.Generator, *, choose_dependence: bool
    ) -> ScorerFit:
        """Choose the settings, and fit all cases with them."""


class FoldModels(NamedTuple):
    """Models that were fitted on only the groups in `seen`, and so can be tested on the others."""

    seen: np.ndarray
    models: ViewModels

    @classmethod
    def fitted_to(cls, train: Problem, models: ViewModels) -> FoldModels:
        return cls(np.unique(train.units.group), models)


@dataclass(frozen=True)
class ScorerFit:
    """What fitting a scorer gives.

    Attributes
    ----------
    assumptions : those of the problem, with what the scorer has chosen of them.
    again : a scorer that repeats what was chosen, without searching.
    losses : the loss per case at each step of the last optimisation, if it had steps.
    fold_models : the same fit on each fold, if the search made folds. They may be fitted only
        when they are read, and can be read once.
    ties : the rare thresholds at which the models' logits are to be replaced.
    """

    models: ViewModels
    assumptions: Assumptions
    again: Scorer
    losses: list[float] = field(default_factory=list)
    converged: bool = True
    fold_models: Iterable[FoldModels] | None = None
    ties: list[Tie] = field(default_factory=list)


def fit_scorer(
    scorer: Scorer, problem: Problem, rng: np.random.Generator, *, choose_dependence: bool = False
) -> ScorerFit:
    """Fit any scorer, ours or a plugin's."""
    if isinstance(scorer, SearchingScorer):
        with one_blas_thread():
            return scorer.search(problem, rng, choose_dependence=choose_dependence)

    problem = problem.map_features(lambda _, X: np.asarray(X, np.float32))
    if choose_dependence:
        problem = problem.with_dependence(held_out_dependence(scorer.fit_views, problem, rng))
    return ScorerFit(scorer.fit_views(problem, rng), problem.assumptions, again=scorer)


def input_for(model: object, X: Features) -> Features:
    """Our own models read encoded findings as they are. A plugin's get one dense matrix."""
    return X if kind_of(model) else np.asarray(X, np.float32)


def in_words(model: object) -> str:
    """A view's model as it describes itself, or else by the name of its class."""
    return type(model).__name__ if type(model).__str__ is object.__str__ else str(model)


def logits_of(models: ViewModels, features: Mapping[str, Features], n_thresholds: int) -> Logits:
    """The logits of the findings in `features`, each view's by its model."""
    logits = {}
    for view, X in features.items():
        if len(X):
            logits[view] = models[view].logits(input_for(models[view], X))
        else:
            logits[view] = np.empty((0, n_thresholds))
    return logits


def with_unseen_cases(
    fold_models: Iterable[FoldModels], problem: Problem
) -> Iterator[tuple[ViewModels, np.ndarray]]:
    """Gives each case to the first fold that has not seen its group.

    Yields the models of each fold, with a mask of its cases. A case that all have seen is in none.
    """
    waiting = np.ones(len(problem), dtype=bool)
    for fold in fold_models:
        unseen = waiting & ~np.isin(problem.units.group, fold.seen)
        waiting &= ~unseen
        if unseen.any():
            yield fold.models, unseen


def held_out_logits(fold_models: Iterable[FoldModels], problem: Problem) -> Logits:
    """Each finding's logits by a model that has not seen its group; NaN if all have."""
    n_thresholds = problem.n_thresholds
    logits = {view: np.full((len(X), n_thresholds), np.nan) for view, X in problem.features.items()}
    for models, unseen in with_unseen_cases(fold_models, problem):
        rows = {view: np.flatnonzero(unseen[problem.units.owner[view]]) for view in logits}
        features = {view: X[rows[view]] for view, X in problem.features.items() if view in models}
        for view, z in logits_of(models, features, n_thresholds).items():
            logits[view][rows[view]] = in_order(z)
    return logits


def held_out_part(fold_models: Iterable[FoldModels], problem: Problem) -> tuple[Problem, Logits]:
    """The cases that some fold has not seen, and their `held_out_logits`."""
    return with_logits(problem, held_out_logits(fold_models, problem))


def with_logits(problem: Problem, logits: Logits) -> tuple[Problem, Logits]:
    """The cases none of whose findings has NaN for logits, and their findings' logits."""
    lacks_logits = problem.units.worst({view: np.isnan(z[:, 0]) for view, z in logits.items()})
    is_tested = lacks_logits == 0
    of_tested = {view: z[is_tested[problem.units.owner[view]]] for view, z in logits.items()}
    return problem.take(np.flatnonzero(is_tested)), of_tested


def is_clearly_lower(
    losses: np.ndarray,
    others: np.ndarray,
    groups: np.ndarray,
    confidence: float = CONFIDENCE,
    least_gain: float = LEAST_GAIN_IN_NATS,
) -> bool:
    """Whether held-out cases show that `losses` are lower than `others`, and not by luck."""
    gains = others - losses
    if gains.clip(-MOST_GAIN_OF_A_CASE, MOST_GAIN_OF_A_CASE).sum() < least_gain:
        return False
    if gains.sum() > PLAIN_GAIN * others.sum():
        groups = np.arange(len(losses))
    return Estimate.of_cases(-gains, groups).upper(confidence) < 0


def held_out_dependence(
    fit: Callable[[Problem, np.random.Generator], ViewModels],
    problem: Problem,
    rng: np.random.Generator,
) -> float:
    """The mean of the dependences at which `fit` does about best on a third of the cases."""
    fold = next(problem.sample(HELD_OUT_CASES, rng).folds(3, rng), None)
    if fold is None:
        return problem.dependence
    train, test = fold
    seed = rng.integers(2**31 - 1)

    def attempt(dependence: float) -> np.ndarray:
        models = fit(train.with_dependence(dependence), np.random.default_rng(seed))
        logits = logits_of(models, test.features, test.n_thresholds)
        return test.with_dependence(dependence).evaluate(logits).by_case

    return mean_dependence(attempt, partial(plausibilities, groups=test.units.group))


@stored("mixture")
@dataclass(frozen=True)
class Mixture:
    """A weighted mean of models' logits, finding by finding, so the max rule still holds."""

    parts: list[Any]
    shares: list[float]

    def logits(self, X: Features) -> np.ndarray:
        pairs = zip(self.parts, self.shares, strict=True)
        return np.sum([share * part.logits(X) for part, share in pairs], axis=0)

    def variance(self, X: Features) -> np.ndarray:
        return np.asarray(self.parts[0].variance(X))

    def __str__(self) -> str:
        pairs = zip(self.parts, self.shares, strict=True)
        return ", ".join(f"{share:.0%} {part}" for part, share in pairs)


def mixed(parts: list[ViewModels], shares: list[float]) -> ViewModels:
    """For each view, the mixture of the parts' models."""
    if len(parts) == 1:
        return parts[0]
    return {view: Mixture([part[view] for part in parts], shares) for view in parts[0]}


def mixed_logits(parts: list[Logits], shares: list[float]) -> Logits:
    """The logits of that mixture, from those of its parts."""
    pairs = list(zip(shares, parts, strict=True))
    return {view: np.asarray(sum(share * part[view] for share, part in pairs)) for view in parts[0]}


def best_shares(
    tests: list[Problem],
    held_out: list[list[Logits]],
    least_gain: float,
    *,
    keep_large: bool = False,
) -> np.ndarray:
    """Each part's share in the mixture of least held-out loss.

    Parameters
    ----------
    held_out : `held_out[part][fold]` are that part's logits on `tests[fold]`.
    least_gain : a part gets no share unless it lowers the loss by this fraction.
    keep_large : whether a part with a LARGE_SHARE stays regardless. Few cases cannot show the gain
        of a mean, but it is there.
    """
    used = list(range(len(held_out)))
    best = _optimum(tests, held_out)
    while len(used) > 1:
        stays = keep_large & (best.shares >= LARGE_SHARE)
        droppable = np.compress(~stays, used)
        if not len(droppable):
            break
        subsets = [[part for part in used if part != dropped] for dropped in droppable]
        optima = [_optimum(tests, [held_out[part] for part in subset]) for subset in subsets]
        least = int(np.argmin([optimum.loss for optimum in optima]))
        if optima[least].loss > best.loss + max(LEAST_GAIN_IN_NATS, least_gain * best.loss):
            break
        used = subsets[least]
        best = optima[least]
    return np.bincount(used, best.shares, minlength=len(held_out))


class _Optimum(NamedTuple):
    loss: float
    shares: np.ndarray


def _optimum(tests: list[Problem], held_out: list[list[Logits]]) -> _Optimum:
    """The shares of all these parts at which the held-out loss is least."""
    unit = sum(map(len, tests)) / 50  # the optimiser's first step suits slopes of about 1

    def objective(shares: np.ndarray) -> tuple[float, np.ndarray]:
        loss = 0.0
        slope = np.zeros(len(shares))
        for fold, test in enumerate(tests):
            parts = [of_part[fold] for of_part in held_out]
            at = test.evaluate(mixed_logits(parts, shares.tolist()))
            loss += at.loss
            for number, part in enumerate(parts):
                slope[number] += sum(np.vdot(at.gradient[view], part[view]) for view in part)
        return loss / unit, slope / unit

    equal = np.full(len(held_out), 1 / len(held_out))
    if len(held_out) == 1:
        return _Optimum(objective(equal)[0] * unit, equal)
    sum_to_one = {"type": "eq", "fun": lambda shares: shares.sum() - 1, "jac": np.ones_like}
    found = scipy.optimize.minimize(
        objective, equal, jac=True, bounds=[(0, 1)] * len(equal), constraints=sum_to_one, tol=1e-3
    )
    shares = found.x.clip(0)
    return _Optimum(float(found.fun) * unit, shares / shares.sum())
