"""The sparse linear scorer: a weight for every category, word, embedding and ramp of a number."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from molcore._encoding.terms import Terms
from molcore._storage import stored
from molcore.columns._encoded import Encoded, as_encoded
from molcore.joint._problem import JointProblem, Logits
from molcore.joint._ridge import OWN, Ridge, per_threshold
from molcore.joint._scorer import (
    DEPENDENCES,
    Attempt,
    Recipe,
    ScorerFit,
    SearchingScorer,
    ViewModels,
    fit_alone,
    walk_dependences,
)

logger = logging.getLogger(__name__)

TUNING_LOGITS, MOST_FINDINGS = 120_000, 1_000_000
FEWEST_TO_TUNE, UPDATES = 1_000, 2
KINSHIP = 3.0
"""A family's penalty is drawn towards the common one, as if by this many well-known weights."""
OFFSET_PENALTY = 0.01
ROUGHLY = 1e-3, 6
"""The tolerance and the most steps of a fit that only serves to choose."""


class SparseLinearScorer(SearchingScorer):
    """A linear score over indicators, words, embeddings and ramps of numbers.

    It suits text and columns with many categories, which stay sparse throughout. Each column gets
    a ridge penalty of its own from MacKay's update, so those that say nothing do little harm.
    """

    def _search(self, problem: JointProblem, rng: np.random.Generator, choose: bool) -> ScorerFit:
        tuned = TunedRidge(problem, rng, choose)
        return fit_alone(tuned, problem._at(tuned.dependence))


class TunedRidge:
    """The terms, penalties and dependence that suit a problem, ready for fits to its folds.

    `penalties` has those of each family of terms, if they are already chosen. They are chosen
    afresh if these cases have other families, as when a column first has empty cells.
    """

    def __init__(
        self,
        problem: JointProblem,
        rng: np.random.Generator,
        choose: bool = False,
        penalties: np.ndarray | None = None,
        effort: tuple[float, int] = ROUGHLY,
    ) -> None:
        self._effort = effort
        self._rng, encoded = rng, {view: as_encoded(X) for view, X in problem.features.items()}
        self._terms = {view: Terms.learn(X) for view, X in encoded.items()}
        self._family, n_families = _families(self._terms, encoded)
        self._of_family, self._n_thresholds = np.ones((n_families, 2)), problem.n_thresholds
        small = self._designed(problem._within(TUNING_LOGITS, rng, fewest=FEWEST_TO_TUNE))
        small = small._at(DEPENDENCES[1]) if choose else small
        self._latest, self.dependence = self._ridge(small).starting_point(), problem.dependence
        if penalties is not None and len(penalties) == n_families:
            logger.info("  fitting the sparse linear scorer")
            self._of_family = penalties
            self._latest = self._ridge(small).fit(self._latest, *effort)
            return
        logger.info("  choosing penalties for the sparse linear scorer")
        for _ in range(UPDATES):
            self._update_penalties(small)
        self.dependence = self._best_dependence(small) if choose else problem.dependence
        self._update_penalties(small._at(self.dependence))

    def recipe(self) -> Recipe:
        return partial(TunedRidge, penalties=self._of_family, effort=self._effort)

    def loosened(self, factor: float) -> TunedRidge:
        """The same, with penalties that are so many times weaker."""
        other = copy(self)
        other._of_family = self._of_family / factor
        return other

    def path(
        self, train: JointProblem, test: JointProblem, factors: Sequence[float]
    ) -> Iterator[Logits]:
        """The logits on `test` when `loosened` by each factor. A fit starts from the one before."""
        train, test = self._designed(train), self._designed(test)
        parameters = self._ridge(train).starting_point()
        for factor in factors:
            parameters = self.loosened(factor)._ridge(train).fit(parameters, *self._effort)
            yield self._ridge(test).logits(parameters)

    def attempt(self, train: JointProblem, test: JointProblem, bar: float) -> Attempt:
        ridge = self._ridge(self._designed(train))
        # The latest fit is the quicker start, but many weights would remember the held-out cases.
        parameters = ridge.fit(
            self._latest if len(self._latest) < len(train) / 10 else ridge.starting_point(),
            *ROUGHLY,
        )
        return Attempt(
            self._models(ridge, parameters), self._ridge(self._designed(test)).logits(parameters)
        )

    def finish(self, problem: JointProblem, attempts: list[Attempt]) -> ViewModels:
        problem = problem._within(MOST_FINDINGS * problem.n_thresholds, self._rng)
        ridge = self._ridge(self._designed(problem))
        return self._models(ridge, ridge.fit(self._latest))

    @property
    def _penalties(self) -> np.ndarray:
        with_offsets = np.vstack([self._of_family, [OFFSET_PENALTY] * 2])
        return with_offsets[:, [0] + [1] * self._n_thresholds][self._family]

    def _ridge(self, designed: JointProblem) -> Ridge:
        return Ridge(designed, self._penalties)

    def _designed(self, problem: JointProblem) -> JointProblem:
        return problem._map(lambda view, X: self._terms[view](as_encoded(X)))

    def _update_penalties(self, problem: JointProblem) -> None:
        """MacKay's rule: the number of weights that the data fix, over the sum of their squares."""
        ridge = self._ridge(problem)
        self._latest = ridge.fit(self._latest, *self._effort)
        known = self._by_family(ridge.determined(self._latest, self._rng)).clip(0)
        squares = self._by_family(self._latest**2)
        common = (1 + known.sum()) / (1 + squares.sum())
        self._of_family = (known + KINSHIP) / (squares + KINSHIP / common)

    def _by_family(self, matrix: np.ndarray) -> np.ndarray:
        """Sums of shape (n_families, 2): over the shared weights, and over the thresholds' own."""
        parts = matrix[:, 0], matrix[:, 1:].sum(axis=1)
        return np.column_stack([np.bincount(self._family, part)[:-1] for part in parts])

    def _best_dependence(self, problem: JointProblem) -> float:
        """By the held-out ranked probability score: a few very large cases would set the log loss.

        Each value starts from the fits of the one before. The first starts from a rough fit too, or
        it would lose for having had fewer steps.
        """
        folds = list(problem.folds(3, self._rng))
        ridges = (self._ridge(train) for train, _ in folds)
        fits = [ridge.fit(ridge.starting_point(), *ROUGHLY) for ridge in ridges]

        def attempt(a: float) -> tuple[float, None]:
            loss = 0.0
            for fold, (train, test) in enumerate(folds):
                fits[fold] = self._ridge(train._at(a)).fit(fits[fold], *ROUGHLY)
                loss += test._at(a)._squared_error(self._ridge(test).logits(fits[fold]))
            return loss, None

        return walk_dependences(attempt)[0]

    def _models(self, ridge: Ridge, parameters: np.ndarray) -> ViewModels:
        prior = (self._penalties[:, :2] ** -0.5 * [1, OWN]).astype(np.float32)
        curvature = ridge.at(parameters).curvature
        variances = 1 / (curvature + 1 / (prior**2).sum(axis=1, keepdims=True))
        weights = per_threshold(parameters)
        return {
            view: SparseLinearModel(self._terms[view], weights[rows], variances[rows], prior[rows])
            for view, rows in ridge.rows.items()
        }


def _families(terms: dict[str, Terms], encoded: dict[str, Encoded]) -> tuple[np.ndarray, int]:
    """The family of each row of the parameters, and how many there are. Offsets come after all."""
    rows, start = [], 0
    for view, X in encoded.items():
        own = terms[view].families(X)
        rows += [start + own, np.array([-1])]
        start += own.max(initial=-1) + 1
    return np.concatenate(rows) % (start + 1), int(start)


@stored("sparse-linear-model")
@dataclass(frozen=True, eq=False)
class SparseLinearModel:
    """One view's score. Each matrix has a row per term, and a last one for the offsets.

    Attributes
    ----------
    weights, variances : for each threshold, the weights and their variances.
    prior : the standard deviation, before any data, of the shared and of each threshold's weight.
    """

    terms: Terms
    weights: np.ndarray
    variances: np.ndarray
    prior: np.ndarray

    def logits(self, X: Any) -> np.ndarray:
        return self.terms(as_encoded(X)).times(self._precise)

    def variance(self, X: Any) -> np.ndarray:
        return self.terms(as_encoded(X)).squared.times(self.variances)

    def gradients(self, X: Any, k: int, width: int) -> np.ndarray:
        """Of logit k, in weights of unit prior variance.

        If there are over twice `width` of those, they are hashed into `width` columns.
        """
        design, n, n_sets = self.terms(as_encoded(X)), len(self.prior), len(self.variances[0]) + 1
        exact = n * n_sets <= 2 * width
        sketch = sparse.csr_array((n, n * n_sets if exact else width))
        for which, scale in ((0, self.prior[:, 0]), (k + 1, self.prior[:, 1])):
            rng, columns = np.random.default_rng(which), which * n + np.arange(n)
            if not exact:  # offsets would drown the weights in their column, so they have their own
                columns = np.append(rng.integers(n_sets, width, size=n - 1), which)
            sketch += sparse.csr_array(
                (scale * rng.choice([-1, 1], n), (np.arange(n), columns)), sketch.shape
            )
        return np.asarray((design.written_out() @ sketch).toarray())

    @property
    def usual_prior(self) -> float:
        """The standard deviation of a typical weight before any data, as for a new category."""
        terms = self.prior[:-1]
        return float(np.sqrt((terms**2).sum() / max(len(terms), 1)))

    @cached_property
    def _precise(self) -> np.ndarray:
        """In single precision a finding's logits would depend, slightly, on its company."""
        return self.weights.astype(float)

    def __str__(self) -> str:
        return "sparse linear"
