"""Scorers whose settings are chosen, and their fits to folds and to all cases."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from molcore._threads import in_threads
from molcore.joint._assumptions import Assumptions
from molcore.joint._folds import N_FOLDS, Fold, Folds
from molcore.joint._pooling import Logits
from molcore.joint._problem import Problem
from molcore.joint._scorer import (
    FoldModels,
    ScorerFit,
    SearchingScorer,
    ViewModels,
    logits_of,
    mixed,
)

ALL_LOGITS = 600_000
"""With more logits than this, scorers are tried on two folds of a sample."""
SAMPLED_LOGITS = 100_000
FEWEST_SAMPLED_CASES = 1_000


class Attempt(NamedTuple):
    """The models of one fold, and their logits on its held-out cases."""

    models: ViewModels
    held_out: Logits

    @classmethod
    def of(cls, models: ViewModels, test: Problem) -> Attempt:
        logits = logits_of(models, test.features, test.n_thresholds)
        return cls(models, {view: z.astype(np.float32) for view, z in logits.items()})


class Candidate(ABC):
    """A scorer whose settings are chosen, and that can be fitted again and again.

    Attributes
    ----------
    losses, converged : how its latest optimisation went, as in `ScorerFit`.
    averages_folds : whether its final model is the mean of its folds', so that it needs them all.
    n_folds : how many folds it would have.
    turns : whether its models go against directions that were learned.
    """

    averages_folds = False
    n_folds = N_FOLDS
    turns = False

    def __init__(self) -> None:
        self.losses: list[float] = []
        self.converged = True

    @abstractmethod
    def attempt(self, train: Problem, test: Problem, bar: float = np.inf) -> Attempt:
        """Fit to one fold. It may give up early if its loss on `test` will not come near `bar`."""

    @abstractmethod
    def finish(self, problem: Problem, attempts: list[Attempt]) -> ViewModels:
        """The models for all cases. `attempts` are those that it made on folds of `problem`."""

    @abstractmethod
    def recipe(self) -> Recipe:
        """What makes a candidate with the same settings for other cases."""

    def keeping(self, problem: Problem) -> Assumptions:
        """The problem's assumptions, less the learned directions that its models go against."""
        return problem.assumptions.with_only_declared() if self.turns else problem.assumptions

    def fit_alone(self, problem: Problem) -> ScorerFit:
        """The fit of this candidate, with no other mixed in."""
        models = self.finish(problem, attempts=[])
        again = Chosen([self.recipe()], shares=[1.0])
        return ScorerFit(models, problem.assumptions, again, self.losses, self.converged)


Recipe = Callable[[Problem, np.random.Generator], Candidate]
"""It holds settings and no fitted weights, so a fit by it knows nothing of the earlier cases."""


class Chosen(SearchingScorer):
    """Fits the scorers that a search has chosen, and mixes them in the same shares."""

    keeps_directions = True

    def __init__(self, recipes: list[Recipe], shares: list[float]) -> None:
        self.recipes = recipes
        self.shares = shares

    def search(
        self, problem: Problem, rng: np.random.Generator, *, choose_dependence: bool
    ) -> ScorerFit:
        candidates = [recipe(problem, rng) for recipe in self.recipes]
        n_folds = max(candidate.n_folds for candidate in candidates)
        tried = CrossValidation(problem, Folds(problem, rng, n_folds), rng)
        return tried.fit(dict(zip(candidates, self.shares, strict=True)), problem.assumptions)


Shares = dict[Candidate, float]


class CrossValidation:
    """Fits a candidate to a fold when that is first needed, and keeps the fit for all who need it.

    Attributes
    ----------
    uses_all_cases : whether the folds are of all cases, and not of a sample.
    attempts : each candidate's, on the first folds.
    """

    def __init__(self, problem: Problem, folds: Folds, rng: np.random.Generator) -> None:
        self.problem = problem
        self.uses_all_cases = problem.n_logits <= ALL_LOGITS
        self.attempts: dict[Candidate, list[Attempt]] = defaultdict(list)
        self._folds = folds
        self._rng = rng

    @cached_property
    def folds(self) -> list[Fold]:
        if self.uses_all_cases:
            folds = self._folds.of(self.problem)
        else:
            fewest = FEWEST_SAMPLED_CASES
            some = self.problem.sample_logits(SAMPLED_LOGITS, self._rng, fewest_cases=fewest)
            folds = self._folds.of(some)[:2]
        return [(train, test.for_judging()) for train, test in folds]

    def attempt(self, candidates: Iterable[Candidate], n_folds: int | None = None) -> None:
        """Fit each candidate to those of the first folds, or of all, that it has not had yet."""
        jobs = [
            (candidate, fold)
            for candidate in candidates
            for fold in self.folds[len(self.attempts[candidate]) : n_folds]
        ]

        def run(job: tuple[Candidate, Fold]) -> Attempt:
            candidate, fold = job
            return candidate.attempt(*fold)

        attempts = in_threads(run, jobs, self.problem.n_logits)
        for (candidate, _), attempt in zip(jobs, attempts, strict=True):
            self.attempts[candidate].append(attempt)

    def fit(self, shares: Shares, assumptions: Assumptions) -> ScorerFit:
        """The fit of this mixture to all cases."""
        problem = self.problem.assuming(assumptions)
        if self.uses_all_cases:
            self.attempt(candidate for candidate in shares if candidate.averages_folds)
        finals = [
            candidate.finish(problem, self.attempts[candidate] if self.uses_all_cases else [])
            for candidate in shares
        ]
        again = Chosen([candidate.recipe() for candidate in shares], list(shares.values()))
        return ScorerFit(
            mixed(finals, again.shares), assumptions, again, fold_models=self._fold_models(shares)
        )

    def _fold_models(self, shares: Shares) -> Iterator[FoldModels]:
        self.attempt(shares)
        for number, (train, _) in enumerate(self.folds):
            parts = [self.attempts[candidate][number].models for candidate in shares]
            yield FoldModels.fitted_to(train, mixed(parts, list(shares.values())))
