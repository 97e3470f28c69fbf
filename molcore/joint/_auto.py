"""The default scorer: kernel, trees or a blend of both, as held-out cases prefer."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from molcore._stored import stored
from molcore.joint._kernel import KernelModel, KernelScorer, held_out_logits
from molcore.joint._problem import JointProblem, Logits
from molcore.joint._scorer import Scorer, ScorerFit, ViewModels
from molcore.joint._trees import BAGGED_CASES, Run, TreeModel, TreeScorer, averaged

TREE_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
FEWEST_CASES = 150
"""With fewer cases than this, held-out losses are too noisy to choose by."""
OUTCLASSED = 1.2
"""Trees are dropped at once if their loss on the first fold is this many times the kernel's."""


class AutoScorer(Scorer):
    """Fits the kernel scorer, then blends in as much of the tree scorer as helps held-out cases.

    Parameters
    ----------
    kernel : KernelScorer, optional
    trees : TreeScorer, optional
    """

    def __init__(self, kernel: KernelScorer | None = None, trees: TreeScorer | None = None) -> None:
        self.kernel = kernel
        self.trees = trees

    def fit_views(self, problem: JointProblem, rng: np.random.Generator) -> ViewModels:
        return self._fit(problem, rng, choose=False).models

    def _fit(self, problem: JointProblem, rng: np.random.Generator, choose: bool) -> ScorerFit:
        fit = (self.kernel or KernelScorer())._fit(problem, rng, choose)
        if len(problem) < FEWEST_CASES:
            return fit
        problem, trees = problem._at(fit.dependence), self.trees or TreeScorer()
        trial = problem._sample(
            BAGGED_CASES // 2 if len(problem) > BAGGED_CASES else BAGGED_CASES, rng
        )
        runs: list[Run] = []
        losses = np.zeros(len(TREE_SHARES))
        for train, test in trial.folds(trees.n_folds, rng):
            smooth = held_out_logits(fit.models, train, test)
            bar = np.inf if runs else OUTCLASSED * test.evaluate(smooth).loss
            runs.append(trees._boost(train, test, rng, rival=bar))
            losses += [test.evaluate(_mix(smooth, runs[-1].held_out, s)).loss for s in TREE_SHARES]
            if losses[-1] > bar:
                return fit
        share = TREE_SHARES[losses.argmin()]
        if share == 0:
            return fit
        rough = averaged(runs) if trial is problem else trees.fit_views(problem, rng)
        return replace(fit, models={v: Blend(fit.models[v], rough[v], share) for v in rough})


def _mix(smooth: Logits, rough: Logits, share: float) -> Logits:
    return {view: (1 - share) * smooth[view] + share * rough[view] for view in smooth}


@stored("mixture")
@dataclass(frozen=True)
class Blend:
    """Logits are averaged finding by finding, so the max rule still holds exactly."""

    kernel: KernelModel
    trees: TreeModel
    tree_share: float

    def logits(self, X: np.ndarray) -> np.ndarray:
        share = self.tree_share
        return (1 - share) * self.kernel.logits(X) + share * self.trees.logits(X)

    def variance(self, X: np.ndarray) -> np.ndarray:
        return self.kernel.variance(X)

    def __str__(self) -> str:
        return f"{self.tree_share:.0%} trees, {1 - self.tree_share:.0%} {self.kernel}"
