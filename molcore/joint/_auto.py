"""The default scorer: the others are cross-validated, and those that help are mixed."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from molcore._encoding.terms import FINE_FINDINGS, is_one_number
from molcore.columns._encoded import as_encoded
from molcore.joint._kernel import KernelScorer, TunedKernel
from molcore.joint._problem import JointProblem
from molcore.joint._scorer import ScorerFit, SearchingScorer
from molcore.joint._selection import OUTCLASSED, ScorerSelection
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
