"""The default scorer: the others are cross-validated, and those that help are mixed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from molcore._encoding.terms import FINE_FINDINGS, is_one_number
from molcore._threads import in_threads
from molcore.columns._encoded import as_encoded
from molcore.joint._kernel import KernelScorer, TunedKernel
from molcore.joint._problem import JointProblem
from molcore.joint._scorer import (
    Attempt,
    Candidate,
    Chosen,
    FoldModels,
    ScorerFit,
    SearchingScorer,
    best_shares,
    mixed,
)
from molcore.joint._sparse import SparseLinearScorer, TunedRidge
from molcore.joint._trees import TreeScorer, boosters

FEWEST_CASES = 150
"""With fewer cases than this, held-out losses are too noisy to choose by."""
FEW_INDICATORS, KERNEL_INDICATORS, KERNEL_VIEWS = 40, 300, 12
SHORTLIST_LOGITS = 60_000


class AutoScorer(SearchingScorer):
    """Cross-validates the kernel, sparse linear and tree scorers, and mixes their logits.

    A scorer that is behind after a fold is dropped, and large data is judged on a sample. The
    kernel is not tried where there are hundreds of categories or words, or more than a dozen
    views. Nor is it where each view is one number, which fine ramps fit as well.

    Parameters
    ----------
    kernel : KernelScorer, optional
    trees : TreeScorer, optional
    """

    def __init__(self, kernel: KernelScorer | None = None, trees: TreeScorer | None = None) -> None:
        self.kernel = kernel
        self.trees = trees

    def _search(self, problem: JointProblem, rng: np.random.Generator, choose: bool) -> ScorerFit:
        encoded = [as_encoded(X) for X in problem.features.values()]
        widest = max(sum(X.blocks) + X.vectors.shape[1] for X in encoded)
        kernel, trees = self.kernel or KernelScorer(), self.trees or TreeScorer()
        if len(problem) < FEWEST_CASES:
            few = widest <= FEW_INDICATORS and len(encoded) <= KERNEL_VIEWS
            return (kernel if few or self.kernel else SparseLinearScorer())._fit(
                problem, rng, choose
            )

        left_out = widest > KERNEL_INDICATORS or len(encoded) > KERNEL_VIEWS
        left_out |= all(map(is_one_number, encoded)) and len(problem) >= FINE_FINDINGS
        smooth: list[TunedKernel | TunedRidge] = []
        if self.kernel or not left_out:
            smooth.append(TunedKernel(kernel, problem, rng, choose))
        smooth = _shortlist([*smooth, TunedRidge(problem, rng, choose)], problem, rng)
        selection = ScorerSelection(problem._at(smooth[0].dependence), trees.n_folds, rng)
        fit = selection.run([*smooth, *boosters(trees, problem, rng)])
        if isinstance(smooth[0], TunedKernel):
            return replace(fit, losses=smooth[0].losses, converged=smooth[0].converged)
        return fit


SCORERS = {
    "auto": AutoScorer,
    "kernel": KernelScorer,
    "sparse-linear": SparseLinearScorer,
    "trees": TreeScorer,
}


def _shortlist(candidates: list[Any], problem: JointProblem, rng: np.random.Generator) -> list[Any]:
    """Those that are not outclassed on a small fold, each at its own dependence; best first."""
    fold = next(problem._within(SHORTLIST_LOGITS, rng, fewest=1_000).folds(3, rng), None)
    if fold is None or len(candidates) == 1:
        return candidates
    losses = {}
    for candidate in candidates:
        train, test = (part._at(candidate.dependence) for part in fold)
        losses[candidate] = test.evaluate(candidate.attempt(train, test, np.inf).held_out).loss
    bar = OUTCLASSED * min(losses.values())
    return sorted((c for c in candidates if losses[c] <= bar), key=losses.__getitem__)


ALL_LOGITS, SAMPLED_LOGITS = 600_000, 100_000
"""With more logits (findings times thresholds) than the first, two folds of a sample are used."""
LEAST_GAIN, COSTLY_GAIN = 0.0005, 0.005
"""The share of the loss that a scorer must save. More, if it has yet to be fitted to all."""
BEHIND, OUTCLASSED = 1.05, 1.2
"""A scorer is dropped once it adds nothing to the mixture and its loss is BEHIND times the
best. Trees stop growing once they are on course for OUTCLASSED times the best."""
DECISIVE_GROUPS = 2_000
"""With this many held-out groups, a scorer that adds nothing is dropped however close it is. With
fewer the best shares are mostly noise, so they are drawn halfway to equal ones."""


class ScorerSelection:
    """Each candidate is fitted to a fold at most once, and only if that can change the result."""

    def __init__(self, problem: JointProblem, n_folds: int, rng: np.random.Generator) -> None:
        self._problem, self._whole = problem, problem._n_logits <= ALL_LOGITS
        trial = problem if self._whole else problem._within(SAMPLED_LOGITS, rng, fewest=1_000)
        self._folds = list(
            trial.folds(n_folds, rng) if self._whole else islice(trial.folds(3, rng), 2)
        )
        self._attempts: dict[Candidate, list[Attempt]] = {}

    def run(self, candidates: list[Candidate]) -> ScorerFit:
        """The first candidate is the favourite, and wins if there is nothing to test on."""
        shares = self._shares(candidates) if self._folds else {candidates[0]: 1.0}
        bagging = [candidate for candidate in shares if getattr(candidate, "bags", False)]
        self._advance(bagging if self._whole else [], len(self._folds))
        finals = [
            c.finish(self._problem, self._attempts.get(c, []) if self._whole else [])
            for c in shares
        ]
        again = Chosen([candidate.recipe() for candidate in shares], list(shares.values()))
        models, fold_models = mixed(finals, again.shares), self._fold_models(shares)
        return ScorerFit(models, self._problem.dependence, again, fold_models=fold_models)

    def _shares(self, candidates: list[Candidate]) -> dict[Candidate, float]:
        bar = np.inf
        for candidate in candidates:
            self._attempts[candidate] = [candidate.attempt(*self._folds[0], bar)]
            bar = min(bar, OUTCLASSED * self._loss(candidate))
        for n_folds in sorted({1, min(3, len(self._folds)), len(self._folds)}):
            self._advance(candidates, n_folds)
            tests = [test for _, test in self._folds[:n_folds]]
            held_out = [[attempt.held_out for attempt in self._attempts[c]] for c in candidates]
            unsure = sum(len(np.unique(test._units.group)) for test in tests) < DECISIVE_GROUPS
            found = best_shares(tests, held_out, LEAST_GAIN if self._whole else COSTLY_GAIN, unsure)
            if unsure and self._whole:
                losses = np.array(list(map(self._loss, candidates)))
                close = losses <= BEHIND * losses.min()
                found = (found + close / close.sum()) / 2
            shares = {c: float(share) for c, share in zip(candidates, found, strict=True) if share}
            if len(candidates := list(shares)) == 1:
                break
        return shares

    def _advance(self, candidates: Iterable[Candidate], n_folds: int) -> None:
        """Fit each candidate to the first folds that it has not had yet."""
        jobs = [
            (c, fold)
            for c in candidates
            for fold in self._folds[len(self._attempts.get(c, [])) : n_folds]
        ]
        done = in_threads(lambda job: job[0].attempt(*job[1], np.inf), jobs)
        for (candidate, _), attempt in zip(jobs, done, strict=True):
            self._attempts[candidate].append(attempt)

    def _loss(self, candidate: Candidate) -> float:
        pairs = zip(self._folds, self._attempts[candidate], strict=False)
        return sum(test.evaluate(attempt.held_out).loss for (_, test), attempt in pairs)

    def _fold_models(self, shares: dict[Candidate, float]) -> Iterator[FoldModels]:
        self._advance(shares, len(self._folds))
        for fold, (train, _) in enumerate(self._folds):
            parts = [self._attempts[candidate][fold].models for candidate in shares]
            yield FoldModels(np.unique(train._units.group), mixed(parts, list(shares.values())))
