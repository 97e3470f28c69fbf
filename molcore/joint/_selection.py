"""Chooses which scorers to mix, and in what shares, by their loss on held-out groups."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from molcore._threads import in_threads
from molcore.joint._problem import Problem
from molcore.joint._scorer import (
    Attempt,
    Candidate,
    Chosen,
    FoldModels,
    ScorerFit,
    best_shares,
    is_clearly_lower,
    mixed,
    mixed_logits,
)
from molcore.joint._survey import CLEAR_EFFECT

ALL_LOGITS = 600_000
"""With more logits than this, scorers are judged on two folds of a sample."""
SAMPLED_LOGITS = 100_000
FEWEST_SAMPLED_CASES = 1_000

LEAST_GAIN = 0.0005
"""The share of the loss that a scorer must save."""
COSTLY_GAIN = 0.005
"""The same, for a scorer that has yet to be fitted to all cases."""
BEHIND = 1.05
"""A scorer is dropped once it adds nothing to the mixture and its loss is this times the best."""
OUTCLASSED = 1.2
"""Trees stop growing once they are on course for this times the best loss."""
FEWEST_GROUPS = 30
"""One fold of fewer groups drops no scorer, as a single odd group could decide it."""
TELLING_GROUPS = 100
"""Fewer held-out groups show only that a scorer is outclassed, and not that it is behind."""
DECISIVE_GROUPS = 2_000
"""With this many held-out groups, a scorer that adds nothing is dropped however close it is. With
fewer the best shares are mostly noise, so they are drawn halfway to equal ones."""

TURNING_GAIN = 0.01
"""The share of the loss that a scorer must save by going against the learned directions."""
PROMISING = 0.8
"""If the first folds show that gain with this confidence, it is tried on more."""

Shares = dict[Candidate, float]


def least_gain(problem: Problem) -> float:
    """The share of the loss that a scorer must save, to be worth fitting to these cases."""
    return LEAST_GAIN if problem.n_logits <= ALL_LOGITS else COSTLY_GAIN


class ScorerSelection:
    """Cross-validates candidates on held-out groups, drops the poor ones early, and mixes the rest.

    Each candidate is fitted to a fold at most once, and only if that can change the result.
    """

    def __init__(self, problem: Problem, n_folds: int, rng: np.random.Generator) -> None:
        self._problem = problem
        self._uses_all_cases = problem.n_logits <= ALL_LOGITS
        if self._uses_all_cases:
            folds = problem.folds(n_folds, rng)
        else:
            some = problem.sample_logits(SAMPLED_LOGITS, rng, fewest_cases=FEWEST_SAMPLED_CASES)
            folds = islice(some.folds(3, rng), 2)
        self._folds = [(train, test.for_judging()) for train, test in folds]
        self._has_turns = not problem.assumptions.learned
        self._attempts: dict[Candidate, list[Attempt]] = {}

    def run(self, candidates: Sequence[Candidate]) -> ScorerFit:
        """The fit of the best mixture. The first candidate wins if there is nothing to test on."""
        shares = self._choose_shares(candidates) if self._folds else {candidates[0]: 1.0}
        if self._uses_all_cases:
            averaging = [candidate for candidate in shares if candidate.averages_folds]
            self._attempt_folds(averaging, len(self._folds))

        for candidate in shares:
            kept = candidate.keeping(self._problem)
            self._problem = self._problem.assuming(kept)

        finals = []
        for candidate in shares:
            attempts = self._attempts.get(candidate, []) if self._uses_all_cases else []
            finals.append(candidate.finish(self._problem, attempts))
        again = Chosen([candidate.recipe() for candidate in shares], list(shares.values()))
        return ScorerFit(
            mixed(finals, again.shares),
            self._problem.assumptions,
            again,
            fold_models=self._fold_models(shares),
        )

    def _choose_shares(self, candidates: Sequence[Candidate]) -> Shares:
        """Judge the candidates after one fold, after three and after all, until one is left."""
        stages = {min(3, len(self._folds)), len(self._folds)}
        if self._n_groups(1) >= FEWEST_GROUPS:
            stages.add(1)
        bar = np.inf
        for candidate in candidates:
            self._attempts[candidate] = [candidate.attempt(*self._folds[0], bar)]
            if 1 in stages:
                bar = min(bar, OUTCLASSED * self._held_out_loss(candidate))

        for n_folds in sorted(stages):
            self._attempt_folds(candidates, n_folds)
            shares = self._shares_after(candidates, n_folds)
            in_reserve: Shares = {}
            if not self._has_turns and any(candidate.turns for candidate in shares):
                directed = [candidate for candidate in candidates if not candidate.turns]
                shares, in_reserve = self._against_directed(shares, directed, n_folds)
            candidates = list(shares | in_reserve)
            if len(candidates) == 1:
                break
        return shares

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
        if n_folds < len(self._folds) and is_clearly_lower(losses, others, groups, PROMISING):
            return keeping, free
        return keeping, {}

    def _losses_by_case(self, shares: Shares, n_folds: int) -> np.ndarray:
        """The held-out loss of this mixture in each case of the first folds."""
        losses = []
        for number, (_, test) in enumerate(self._folds[:n_folds]):
            parts = [self._attempts[candidate][number].held_out for candidate in shares]
            losses.append(test.evaluate(mixed_logits(parts, list(shares.values()))).by_case)
        return np.concatenate(losses)

    def _shares_after(self, candidates: Sequence[Candidate], n_folds: int) -> Shares:
        """The candidates that have a share by the first folds, with that share."""
        tests = [test for _, test in self._folds[:n_folds]]
        held_out = [
            [attempt.held_out for attempt in self._attempts[candidate]] for candidate in candidates
        ]
        is_noisy = self._n_groups(n_folds) < DECISIVE_GROUPS
        shares = best_shares(tests, held_out, least_gain(self._problem), keep_large=is_noisy)
        if is_noisy and self._uses_all_cases:
            is_close = self._are_close(candidates, n_folds)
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
        return np.concatenate([test.units.group for _, test in self._folds[:n_folds]])

    def _attempt_folds(self, candidates: Iterable[Candidate], n_folds: int) -> None:
        """Fit each candidate to those of the first folds that it has not had yet."""
        jobs = []
        for candidate in candidates:
            n_done = len(self._attempts.get(candidate, []))
            jobs += [(candidate, train, test) for train, test in self._folds[n_done:n_folds]]

        def run(job: tuple[Candidate, Problem, Problem]) -> Attempt:
            candidate, train, test = job
            return candidate.attempt(train, test)

        for (candidate, _, _), attempt in zip(jobs, in_threads(run, jobs), strict=True):
            self._attempts[candidate].append(attempt)

    def _held_out_loss(self, candidate: Candidate) -> float:
        """Summed over the folds that it has had."""
        pairs = zip(self._folds, self._attempts[candidate], strict=False)
        return sum(test.evaluate(attempt.held_out).loss for (_, test), attempt in pairs)

    def _fold_models(self, shares: Shares) -> Iterator[FoldModels]:
        """The chosen mixture on each fold, from the attempts that chose it as far as they go."""
        self._attempt_folds(shares, len(self._folds))
        for number, (train, _) in enumerate(self._folds):
            parts = [self._attempts[candidate][number].models for candidate in shares]
            yield FoldModels.fitted_to(train, mixed(parts, list(shares.values())))
