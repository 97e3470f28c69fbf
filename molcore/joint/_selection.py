"""Chooses which scorers to mix, and in what shares, by their loss on held-out groups."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from molcore.joint._candidates import (
    ALL_LOGITS,
    Candidate,
    CrossValidation,
    Shares,
)
from molcore.joint._folds import Folds
from molcore.joint._problem import Problem
from molcore.joint._scorer import (
    ScorerFit,
    best_shares,
    is_clearly_lower,
    mixed_logits,
)
from molcore.joint._survey import CLEAR_EFFECT

LEAST_GAIN = 0.0005
"""The share of the loss that a scorer must save."""
COSTLY_GAIN = 0.005
"""The same, for a scorer that has yet to be fitted to all cases."""
BEHIND = 1.05
"""A scorer is dropped once it adds nothing to the mixture and its loss is this times the best."""
OUTCLASSED, HOPELESS = 1.2, 1.1
"""Trees stop growing once they are on course for this times the best loss, with few groups and with
many."""
FEWEST_GROUPS = 30
"""One fold of fewer groups drops no scorer, as a single odd group could decide it."""
TELLING_GROUPS = 100
"""Fewer held-out groups show only that a scorer is outclassed, and not that it is behind."""
DECISIVE_GROUPS = 2_000
"""With this many held-out groups, a scorer that adds nothing is dropped however close it is."""

TURNING_GAIN = 0.01
"""The share of the loss that a scorer must save by going against the learned directions."""
PROMISING = 0.8
"""If the first folds show that gain with this confidence, it is tried on more."""


def least_gain(problem: Problem) -> float:
    """The share of the loss that a scorer must save, to be worth fitting to these cases."""
    return LEAST_GAIN if problem.n_logits <= ALL_LOGITS else COSTLY_GAIN


class ScorerSelection:
    """Cross-validates candidates on held-out groups, drops the poor ones early, and mixes the rest.

    Each candidate is fitted to a fold at most once, and only if that can change the result.
    """

    def __init__(self, problem: Problem, folds: Folds, rng: np.random.Generator) -> None:
        self._problem = problem
        self._tried = CrossValidation(problem, folds, rng)
        self._tests = [test for _, test in self._tried.folds]
        self._has_turns = not problem.assumptions.learned

    def run(self, candidates: Sequence[Candidate]) -> ScorerFit:
        """The fit of the best mixture. The first candidate wins if there is nothing to test on."""
        shares = self._choose_shares(candidates) if self._tests else {candidates[0]: 1.0}
        problem = self._problem
        for candidate in shares:
            problem = problem.assuming(candidate.keeping(problem))
        return self._tried.fit(shares, problem.assumptions)

    def _choose_shares(self, candidates: Sequence[Candidate]) -> Shares:
        """Judge the candidates after one fold, after three and after all, until one is left."""
        stages = {min(3, len(self._tests)), len(self._tests)}
        if self._n_groups(1) >= FEWEST_GROUPS:
            stages.add(1)
        margin = HOPELESS if self._n_groups(1) >= TELLING_GROUPS else OUTCLASSED
        bar = np.inf
        for candidate in candidates:
            self._tried.attempts[candidate].append(candidate.attempt(*self._tried.folds[0], bar))
            if 1 in stages:
                bar = min(bar, margin * self._held_out_loss(candidate))
        candidates = self._without_idle_turns(candidates)

        for n_folds in sorted(stages):
            self._tried.attempt(candidates, n_folds)
            shares = self._shares_after(candidates, n_folds)
            in_reserve: Shares = {}
            if not self._has_turns and any(candidate.turns for candidate in shares):
                directed = [candidate for candidate in candidates if not candidate.turns]
                shares, in_reserve = self._against_directed(shares, directed, n_folds)
            candidates = list(shares | in_reserve)
            if len(candidates) == 1:
                break
        return shares

    def _without_idle_turns(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Going against the directions must gain on the first fold already, or it is given up."""
        directed = [candidate for candidate in candidates if not candidate.turns]
        if self._has_turns or not directed or len(self._tests[0]) < TELLING_GROUPS:
            return list(candidates)
        bar = (1 - TURNING_GAIN) * min(map(self._held_out_loss, directed))
        return [each for each in candidates if not each.turns or self._held_out_loss(each) < bar]

    def _against_directed(
        self, free: Shares, directed: Sequence[Candidate], n_folds: int
    ) -> tuple[Shares, Shares]:
        """The mixture that leads, and one that stays in reserve for as long as that is unsure.

        A mixture that goes against the learned directions leads only if it is clearly better.
        """
        keeping = self._shares_after(directed, n_folds)
        losses, others = (self._losses_by_case(shares, n_folds) for shares in (free, keeping))
        groups = self._groups(n_folds)
        if losses.sum() > (1 - TURNING_GAIN) * others.sum():
            return keeping, {}
        if is_clearly_lower(losses, others, groups, least_gain=CLEAR_EFFECT):
            self._has_turns = True
            return free, {}
        if n_folds < len(self._tests) and is_clearly_lower(losses, others, groups, PROMISING):
            return keeping, free
        return keeping, {}

    def _losses_by_case(self, shares: Shares, n_folds: int) -> np.ndarray:
        """The held-out loss of this mixture in each case of the first folds."""
        losses = []
        for number, test in enumerate(self._tests[:n_folds]):
            parts = [self._tried.attempts[candidate][number].held_out for candidate in shares]
            losses.append(test.evaluate(mixed_logits(parts, list(shares.values()))).by_case)
        return np.concatenate(losses)

    def _shares_after(self, candidates: Sequence[Candidate], n_folds: int) -> Shares:
        """The candidates that have a share by the first folds, with that share.

        The best shares are drawn halfway to equal ones. They are partly noise, and they undervalue
        trees, of which each fold has one set and the model has the mean.
        """
        tests = self._tests[:n_folds]
        held_out = [
            [attempt.held_out for attempt in self._tried.attempts[candidate]]
            for candidate in candidates
        ]
        is_noisy = self._n_groups(n_folds) < DECISIVE_GROUPS
        shares = best_shares(tests, held_out, least_gain(self._problem), keep_large=is_noisy)
        is_close = self._are_close(candidates, n_folds) & (is_noisy | (shares > 0))
        if self._tried.uses_all_cases and is_close.any():
            shares = (shares + is_close / is_close.sum()) / 2
        pairs = zip(candidates, shares, strict=True)
        return {candidate: float(share) for candidate, share in pairs if share}

    def _are_close(self, candidates: Sequence[Candidate], n_folds: int) -> np.ndarray:
        """Which candidates are so little worse than the best that it may be luck."""
        losses = np.array([self._held_out_loss(candidate) for candidate in candidates])
        margin = BEHIND if self._n_groups(n_folds) >= TELLING_GROUPS else OUTCLASSED
        return np.asarray(losses <= margin * losses.min())

    def _n_groups(self, n_folds: int) -> int:
        return len(np.unique(self._groups(n_folds)))

    def _groups(self, n_folds: int) -> np.ndarray:
        return np.concatenate([test.units.group for test in self._tests[:n_folds]])

    def _held_out_loss(self, candidate: Candidate) -> float:
        """Summed over the folds that it has had."""
        pairs = zip(self._tests, self._tried.attempts[candidate], strict=False)
        return sum(test.evaluate(attempt.held_out).loss for test, attempt in pairs)
