"""The default scorer: a race of the others on held-out cases, and a mixture of those that help."""

from __future__ import annotations

from dataclasses import replace
from typing import Protocol

import numpy as np

from molcore._encoding.encoded import as_encoded
from molcore.joint._kernel import KernelScorer, TunedKernel
from molcore.joint._mixture import Mixture, best_shares
from molcore.joint._problem import JointProblem
from molcore.joint._scorer import Attempt, Scorer, ScorerFit, Spare, ViewModels
from molcore.joint._sparse import SparseLinearScorer, TunedRidge
from molcore.joint._trees import Booster, TreeScorer

FEWEST_CASES = 150
"""With fewer cases than this, held-out losses are too noisy to choose by."""
RACE_LOGITS = 600_000
"""The race is run on a sample, if the cases have more logits (findings times thresholds)."""
SAMPLED_LOGITS = 100_000
BEHIND, OUTCLASSED = 1.03, 1.2
"""A scorer leaves the race once it adds nothing to the mixture and its loss is BEHIND times the
best. Trees stop growing once they are on course for OUTCLASSED times the best."""
FEW_MARKS, KERNEL_MARKS, KERNEL_VIEWS = 40, 300, 12


class Contender(Protocol):
    """A scorer whose settings are chosen, and that can be fitted again and again."""

    def attempt(self, train: JointProblem, test: JointProblem, bar: float) -> Attempt:
        """Fit to one fold. It may give up early if its loss on `test` will not come near `bar`."""

    def finish(self, problem: JointProblem, attempts: list[Attempt]) -> ViewModels:
        """The models for all cases. `attempts` are its own, if the race was on all of them."""


class AutoScorer(Scorer):
    """Races the kernel, sparse linear and tree scorers on held-out cases, and mixes their logits.

    A scorer that is behind after a fold is dropped, and large data is raced on a sample. The kernel
    stays out where there are hundreds of categories or words, or more than a dozen views.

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
        encoded = [as_encoded(X) for X in problem.features.values()]
        widest = max(sum(X.blocks) + X.vectors.shape[1] for X in encoded)
        kernel, trees = self.kernel or KernelScorer(), self.trees or TreeScorer()
        with_kernel = self.kernel is not None or (
            widest <= KERNEL_MARKS and len(encoded) <= KERNEL_VIEWS
        )
        kernel_leads = with_kernel and widest <= FEW_MARKS
        if len(problem) < FEWEST_CASES:
            return (kernel if kernel_leads else SparseLinearScorer())._fit(problem, rng, choose)

        leader = (
            TunedKernel(kernel, problem, rng, choose)
            if kernel_leads
            else TunedRidge(problem, rng, choose)
        )
        problem = problem._at(leader.dependence)
        contenders: list[Contender] = [leader]
        if kernel_leads:
            contenders.append(TunedRidge(problem, rng, choose=False))
        elif with_kernel:
            contenders.append(TunedKernel(kernel, problem, rng, choose=False))
        fit = race([*contenders, Booster(trees, rng)], problem, trees.n_folds, rng)
        if isinstance(leader, TunedKernel):
            return replace(fit, losses=leader.fit.losses, converged=leader.fit.converged)
        return fit


def race(
    contenders: list[Contender], problem: JointProblem, n_folds: int, rng: np.random.Generator
) -> ScorerFit:
    """The mixture of `contenders` that does best on held-out groups."""
    trial = (
        problem
        if problem._n_logits <= RACE_LOGITS
        else problem._within(SAMPLED_LOGITS, rng, fewest=1_000)
    )
    attempts: dict[Contender, list[Attempt]] = {contender: [] for contender in contenders}
    losses, tests, seen = dict.fromkeys(contenders, 0.0), [], []
    shares = {contenders[0]: 1.0}
    for train, test in trial.folds(n_folds, rng):
        best = np.inf
        for contender, own in attempts.items():
            own.append(contender.attempt(train, test, np.inf if tests else OUTCLASSED * best))
            losses[contender] += (loss := test.evaluate(own[-1].held_out).loss)
            best = min(best, loss)
        tests.append(test)
        seen.append(np.unique(train._units.group))
        if len(tests) in (1, 2, n_folds) or trial is not problem:
            shares = _shares(tests, attempts)
            bar = BEHIND * min(losses[contender] for contender in attempts)
            attempts = {c: own for c, own in attempts.items() if c in shares or losses[c] < bar}
        if trial is not problem and len(tests) == 2:
            break
    if 2 < len(tests) < n_folds:
        shares = _shares(tests, attempts)
    finals = [c.finish(problem, attempts[c] if trial is problem else []) for c in shares]
    spares = [
        Spare(groups, _mixed([attempts[c][fold].models for c in shares], list(shares.values())))
        for fold, groups in enumerate(seen)
    ]
    return ScorerFit(_mixed(finals, list(shares.values())), problem.dependence, spares=spares)


def _shares(
    tests: list[JointProblem], attempts: dict[Contender, list[Attempt]]
) -> dict[Contender, float]:
    shares = best_shares(
        tests, [[attempt.held_out for attempt in own] for own in attempts.values()]
    )
    return {c: float(share) for c, share in zip(attempts, shares, strict=True) if share > 0}


def _mixed(parts: list[ViewModels], shares: list[float]) -> ViewModels:
    if len(parts) == 1:
        return parts[0]
    return {view: Mixture([part[view] for part in parts], shares) for view in parts[0]}
