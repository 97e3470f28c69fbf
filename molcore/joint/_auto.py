"""The default scorer: the others are cross-validated, and those that help are mixed."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from molcore._encoding.terms import FINE_FINDINGS, is_one_number
from molcore.columns._encoded import Encoded, as_encoded
from molcore.joint._kernel import KernelScorer, TunedKernel
from molcore.joint._problem import Problem
from molcore.joint._scorer import (
    ScorerFit,
    SearchingScorer,
)
from molcore.joint._selection import (
    FEWEST_SAMPLED_CASES,
    OUTCLASSED,
    ScorerSelection,
)
from molcore.joint._sparse import SparseLinearScorer, SurveyedRidge
from molcore.joint._trees import TreeScorer, boosters

FEWEST_CASES = 150
"""With fewer cases than this, held-out losses are too noisy to choose by."""
FEW_NUMBERS = 20
"""So few cases can show a clear trend only among this many numbers."""
FEW_INDICATORS = 40
"""With so few cases, the kernel is used up to this many indicators in a view."""
KERNEL_INDICATORS = 300
KERNEL_VIEWS = 12
"""The kernel is not tried where a view has more indicators, or where there are more views."""

SHORTLIST_LOGITS = 60_000


Smooth = TunedKernel | SurveyedRidge


class AutoScorer(SearchingScorer):
    """Cross-validates the kernel, sparse linear and tree scorers, and mixes their logits.

    A scorer that is behind after a fold is dropped, and large data is judged on a sample. The
    kernel is not tried where there are hundreds of categories or words, or more than a dozen
    views. Nor is it where each view is one number, which fine ramps fit as well, nor where a
    direction is declared, which it could not keep.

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
        kernel = None
        if self._tries_kernel(problem):
            settings = self.kernel or KernelScorer()
            kernel = TunedKernel(settings, problem, rng, choose_dependence=choose_dependence)
        if len(problem) < FEWEST_CASES:
            return _fit_few_cases(kernel, problem, rng, choose_dependence=choose_dependence)

        ridge = SurveyedRidge(problem, rng, choose_dependence=choose_dependence)
        surveyed = problem.assuming(ridge.assumptions)
        smooth: list[Smooth] = [ridge]
        if kernel is not None:
            smooth = _shortlist([kernel.heeding(surveyed, ridge.with_trend), ridge], surveyed, rng)
        favourite = smooth[0]
        if ridge in smooth:  # or else it is too poor a model for its survey to count
            problem = surveyed

        problem = problem.with_dependence(favourite.dependence)
        trees = self.trees or TreeScorer()
        selection = ScorerSelection(problem, trees.n_folds, rng)
        fit = selection.run([*smooth, *boosters(trees, problem, rng)])
        return replace(fit, losses=favourite.losses, converged=favourite.converged)

    def _tries_kernel(self, problem: Problem) -> bool:
        if any(problem.assumptions.declared.values()):
            return False
        return self.kernel is not None or _suits_kernel(problem)


def _fit_few_cases(
    kernel: TunedKernel | None,
    problem: Problem,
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
    ridge = SurveyedRidge(problem, rng, choose_dependence=False)
    problem = problem.assuming(ridge.assumptions)
    kernel = kernel.heeding(problem, ridge.with_trend)
    if kernel.turns:
        return ScorerSelection(problem, TreeScorer().n_folds, rng).run([ridge, kernel])
    return kernel.fit_alone(problem.assuming(kernel.keeping(problem)))


SCORERS = {
    "auto": AutoScorer,
    "kernel": KernelScorer,
    "sparse-linear": SparseLinearScorer,
    "trees": TreeScorer,
}


def _suits_kernel(problem: Problem) -> bool:
    views: list[Encoded] = [as_encoded(X) for X in problem.features.values()]
    widest = max(sum(X.blocks) + X.vectors.shape[1] for X in views)
    if len(views) > KERNEL_VIEWS:
        return False
    if len(problem) < FEWEST_CASES:
        return widest <= FEW_INDICATORS
    ramps_suffice = all(map(is_one_number, views)) and len(problem) >= FINE_FINDINGS
    return widest <= KERNEL_INDICATORS and not ramps_suffice


def _shortlist(
    candidates: list[Smooth], problem: Problem, rng: np.random.Generator
) -> list[Smooth]:
    """Those that are not outclassed on a small fold, each at its own dependence; best first."""
    small = problem.sample_logits(SHORTLIST_LOGITS, rng, fewest_cases=FEWEST_SAMPLED_CASES)
    fold = next(small.folds(3, rng), None)
    if fold is None or len(candidates) == 1:
        return candidates
    losses = {}
    for candidate in candidates:
        train, test = (part.with_dependence(candidate.dependence) for part in fold)
        losses[candidate] = test.evaluate(candidate.attempt(train, test).held_out).loss
    bar = OUTCLASSED * min(losses.values())
    kept = [candidate for candidate in candidates if losses[candidate] <= bar]
    return sorted(kept, key=lambda candidate: losses[candidate])
