"""A race of scorers on held-out groups, which ends in a mixture of those that help."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Protocol

import numpy as np

from molcore._threads import in_threads
from molcore.joint._mixture import Mixture, best_shares
from molcore.joint._problem import JointProblem
from molcore.joint._scorer import Attempt, FoldModels, ScorerFit, ViewModels

ALL_LOGITS, SAMPLED_LOGITS = 600_000, 100_000
"""With more logits (findings times thresholds) than the first, two folds of a sample are raced."""
LEAST_GAIN, COSTLY_GAIN = 0.0005, 0.005
"""The share of the loss that a scorer must save. More, if it has yet to be fitted to all."""
BEHIND, OUTCLASSED = 1.03, 1.2
"""A scorer leaves the race once it adds nothing to the mixture and its loss is BEHIND times the
best. Trees stop growing once they are on course for OUTCLASSED times the best."""
DECISIVE_CASES = 2_000
"""With this many held-out cases, a scorer that adds nothing leaves however close it is."""


class Contender(Protocol):
    """A scorer whose settings are chosen, and that can be fitted again and again."""

    def attempt(self, train: JointProblem, test: JointProblem, bar: float) -> Attempt:
        """Fit to one fold. It may give up early if its loss on `test` will not come near `bar`."""

    def finish(self, problem: JointProblem, attempts: list[Attempt]) -> ViewModels:
        """The models for all cases. `attempts` are its own on the first folds of `problem`."""


class Race:
    """Each contender is fitted to a fold at most once, and only if that can change the result."""

    def __init__(self, problem: JointProblem, n_folds: int, rng: np.random.Generator) -> None:
        self._problem, self._whole = problem, problem._n_logits <= ALL_LOGITS
        trial = problem if self._whole else problem._within(SAMPLED_LOGITS, rng, fewest=1_000)
        self._folds = list(
            trial.folds(n_folds, rng) if self._whole else islice(trial.folds(3, rng), 2)
        )
        self._attempts: dict[Contender, list[Attempt]] = {}

    def run(self, contenders: list[Contender]) -> ScorerFit:
        """The first contender is the favourite, and wins if there is nothing to test on."""
        shares = self._shares(contenders) if self._folds else {contenders[0]: 1.0}
        bagging = [contender for contender in shares if getattr(contender, "bags", False)]
        self._advance(bagging if self._whole else [], len(self._folds))
        finals = [
            c.finish(self._problem, self._attempts.get(c, []) if self._whole else [])
            for c in shares
        ]
        models = _mixed(finals, shares.values())
        return ScorerFit(models, self._problem.dependence, fold_models=self._fold_models(shares))

    def _shares(self, contenders: list[Contender]) -> dict[Contender, float]:
        bar = np.inf
        for contender in contenders:
            self._attempts[contender] = [contender.attempt(*self._folds[0], bar)]
            bar = min(bar, OUTCLASSED * self._loss(contender))
        for n_folds in sorted({1, min(3, len(self._folds)), len(self._folds)}):
            self._advance(contenders, n_folds)
            held_out = [[attempt.held_out for attempt in self._attempts[c]] for c in contenders]
            tested = sum(len(test) for _, test in self._folds[:n_folds])
            found = best_shares(
                [test for _, test in self._folds[:n_folds]],
                held_out,
                LEAST_GAIN if self._whole else COSTLY_GAIN,
                cheap=tested < DECISIVE_CASES,
            )
            shares = {c: float(share) for c, share in zip(contenders, found, strict=True) if share}
            bar = BEHIND * min(map(self._loss, contenders)) if tested < DECISIVE_CASES else 0.0
            contenders = [c for c in contenders if c in shares or self._loss(c) < bar]
            if len(contenders) == 1:
                break
        return shares

    def _advance(self, contenders: Iterable[Contender], n_folds: int) -> None:
        """Fit each contender to the first folds that it has not had yet."""
        jobs = [
            (c, fold)
            for c in contenders
            for fold in self._folds[len(self._attempts.get(c, [])) : n_folds]
        ]
        done = in_threads(lambda job: job[0].attempt(*job[1], np.inf), jobs)
        for (contender, _), attempt in zip(jobs, done, strict=True):
            self._attempts[contender].append(attempt)

    def _loss(self, contender: Contender) -> float:
        pairs = zip(self._folds, self._attempts[contender], strict=False)
        return sum(test.evaluate(attempt.held_out).loss for (_, test), attempt in pairs)

    def _fold_models(self, shares: dict[Contender, float]) -> Iterator[FoldModels]:
        self._advance(shares, len(self._folds))
        for fold, (train, _) in enumerate(self._folds):
            parts = [self._attempts[contender][fold].models for contender in shares]
            yield FoldModels(np.unique(train._units.group), _mixed(parts, shares.values()))


def _mixed(parts: list[ViewModels], shares: Iterable[float]) -> ViewModels:
    if len(parts) == 1:
        return parts[0]
    return {view: Mixture([part[view] for part in parts], list(shares)) for view in parts[0]}
