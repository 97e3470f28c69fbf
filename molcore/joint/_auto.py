"""The default scorer: the others are cross-validated, and those that help are mixed."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from molcore._encoding.terms import FINE_FINDINGS, is_one_number
from molcore._statistics import spread_over
from molcore.columns._encoded import Encoded, as_encoded
from molcore.joint._candidates import FEWEST_SAMPLED_CASES, Candidate
from molcore.joint._folds import Fold, Folds
from molcore.joint._kernel import KernelScorer, TunedKernel
from molcore.joint._problem import Problem
from molcore.joint._scorer import (
    ScorerFit,
    SearchingScorer,
)
from molcore.joint._selection import (
    BEHIND,
    OUTCLASSED,
    TELLING_GROUPS,
    ScorerSelection,
)
from molcore.joint._sparse import SparseLinearScorer, SurveyedRidge
from molcore.joint._trees import QUICK_TREES, Booster, TreeScorer, boosters

FEWEST_CASES = 150
"""With fewer cases than this, held-out losses are too noisy to choose by."""
FEW_NUMBERS = 20
"""So few cases can show a clear trend only among this many numbers."""
KERNEL_INDICATORS, KERNEL_VECTORS, KERNEL_VIEWS = 40, 300, 12
"""The kernel is not tried where a view has more indicators or a wider embedding, or where there
are more views."""
FEW_VALUES = 10
"""A number with no more values than this is as good as a category."""

PROBE_FINDINGS, FEWEST_PROBED_CASES = 2_500, 200
"""The search for kernels is costly, so it is first made on a sample of this size."""
PROBE_KERNELS = KernelScorer(n_landmarks=60)
LITTLE_LEARNED = 1.1
"""Guessing has at most this times the loss of a scorer that has learned little."""
SHORTLIST_LOGITS = 60_000


Smooth = TunedKernel | SurveyedRidge


class AutoScorer(SearchingScorer):
    """Cross-validates the kernel, sparse linear and tree scorers, and mixes their logits.

    A scorer that is behind after a fold is dropped, and large data is judged on a sample. The
    kernel is for numbers that act together. It is not tried where there are many categories or
    words, or only categories, or more than a dozen views. Nor is it where each view is one number,
    which fine ramps fit as well, nor where a direction is declared, which it could not keep.

    Parameters
    ----------
    kernel : KernelScorer, optional
    trees : TreeScorer, optional
    """

    keeps_directions = True

    def __init__(self, kernel: KernelScorer | None = None, trees: TreeScorer | None = None) -> None:
        self.kernel = kernel
        self.trees = trees

    def search(
        self, problem: Problem, rng: np.random.Generator, *, choose_dependence: bool
    ) -> ScorerFit:
        trees = self.trees or QUICK_TREES
        folds = Folds(problem, rng, trees.n_folds)
        settings = self.kernel or KernelScorer()
        tune_kernel = partial(TunedKernel, settings, rng=rng, choose_dependence=choose_dependence)
        tries_kernel = self._tries_kernel(problem)
        if len(problem) < FEWEST_CASES:
            kernel = tune_kernel(problem) if tries_kernel else None
            return _fit_few_cases(kernel, problem, folds, rng, choose_dependence=choose_dependence)

        ridge = SurveyedRidge(problem, folds, rng, choose_dependence=choose_dependence)
        surveyed = problem.assuming(ridge.assumptions)
        if tries_kernel and self.kernel is None:
            tries_kernel = _kernel_is_promising(ridge, surveyed, folds, rng)
        smooth: list[Smooth] = [ridge]
        if tries_kernel:
            kernel = tune_kernel(problem).heeding(surveyed, ridge.with_trend)
            smooth = _shortlist([kernel, ridge], surveyed, folds, rng)
        favourite = smooth[0]
        if ridge in smooth:  # or else it is too poor a model for its survey to count
            problem = surveyed

        problem = problem.with_dependence(favourite.dependence)
        fit = ScorerSelection(problem, folds, rng).run([*smooth, *boosters(trees, problem, rng)])
        return replace(fit, losses=favourite.losses, converged=favourite.converged)

    def _tries_kernel(self, problem: Problem) -> bool:
        if any(problem.assumptions.declared.values()):
            return False
        return self.kernel is not None or _suits_kernel(problem)


def _fit_few_cases(
    kernel: TunedKernel | None,
    problem: Problem,
    folds: Folds,
    rng: np.random.Generator,
    *,
    choose_dependence: bool,
) -> ScorerFit:
    """The kernel alone, unless there is none or it goes against a clear trend."""
    if kernel is None:
        return SparseLinearScorer().search(problem, rng, choose_dependence=choose_dependence)
    problem = problem.with_dependence(kernel.dependence)
    n_numbers = sum(len(as_encoded(X).measured) for X in problem.features.values())
    if kernel.is_linear or not 0 < n_numbers <= FEW_NUMBERS:
        return kernel.fit_alone(problem)
    ridge = SurveyedRidge(problem, folds, rng, choose_dependence=False)
    problem = problem.assuming(ridge.assumptions)
    kernel = kernel.heeding(problem, ridge.with_trend)
    if kernel.turns:
        return ScorerSelection(problem, folds, rng).run([ridge, kernel])
    return kernel.fit_alone(problem.assuming(kernel.keeping(problem)))


SCORERS = {
    "auto": AutoScorer,
    "kernel": KernelScorer,
    "sparse-linear": SparseLinearScorer,
    "trees": TreeScorer,
}


def _suits_kernel(problem: Problem) -> bool:
    views: list[Encoded] = [as_encoded(X) for X in problem.features.values()]
    if len(views) > KERNEL_VIEWS:
        return False
    if len(problem) < FEWEST_CASES:
        return all(sum(X.blocks) + X.vectors.shape[1] <= KERNEL_INDICATORS for X in views)
    if any(sum(X.blocks) > KERNEL_INDICATORS or X.vectors.shape[1] > KERNEL_VECTORS for X in views):
        return False
    ramps_suffice = all(map(is_one_number, views)) and len(problem) >= FINE_FINDINGS
    return any(map(_has_many_values, views)) and not ramps_suffice


def _has_many_values(X: Encoded) -> bool:
    some = spread_over(X.numbers, PROBE_FINDINGS)
    return bool(X.vectors.shape[1]) or any(len(np.unique(x)) > FEW_VALUES for x in some.T)


def _kernel_is_promising(
    ridge: SurveyedRidge,
    problem: Problem,
    folds: Folds,
    rng: np.random.Generator,
) -> bool:
    """Whether kernels that a small sample has chosen lead on it, or the others learn little.

    Trees gain more from further cases than kernels do, so a draw on a sample is a loss on all.
    """
    n_logits = PROBE_FINDINGS * problem.n_thresholds
    probe = problem.sample_logits(n_logits, rng, fewest_cases=FEWEST_PROBED_CASES)
    probed = folds.of(probe, TELLING_GROUPS)
    if not probed or len(probe) > len(problem) / 2:
        return True
    others = [ridge, Booster(QUICK_TREES, probe, rng)]
    best = min(_held_out_loss(other, probed, problem.dependence) for other in others)
    if LITTLE_LEARNED * best > sum(_loss_of_guessing(*fold) for fold in probed):
        return True
    kernel = TunedKernel(PROBE_KERNELS, probe, rng)
    return BEHIND * _held_out_loss(kernel, probed, probe.dependence) <= best


def _loss_of_guessing(train: Problem, test: Problem) -> float:
    usual = train.initial_logits()
    logits = {view: np.tile(usual, (len(X), 1)) for view, X in test.features.items()}
    return test.for_judging().evaluate(logits).loss


def _shortlist(
    candidates: list[Smooth], problem: Problem, folds: Folds, rng: np.random.Generator
) -> list[Smooth]:
    """Those that are not outclassed on a small fold, each at its own dependence; best first."""
    small = problem.sample_logits(SHORTLIST_LOGITS, rng, fewest_cases=FEWEST_SAMPLED_CASES)
    first = folds.of(small, most_groups=1)
    losses = {each: _held_out_loss(each, first, each.dependence) for each in candidates}
    bar = OUTCLASSED * min(losses.values())
    kept = [candidate for candidate in candidates if losses[candidate] <= bar]
    return sorted(kept, key=lambda candidate: losses[candidate])


def _held_out_loss(candidate: Candidate, folds: list[Fold], dependence: float) -> float:
    loss = 0.0
    for fold in folds:
        train, test = (part.with_dependence(dependence) for part in fold)
        loss += test.for_judging().evaluate(candidate.attempt(train, test).held_out).loss
    return loss
