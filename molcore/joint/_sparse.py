"""The sparse linear scorer: a weight for every category, word, embedding and ramp of a number."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from molcore._encoding.encoded import as_encoded
from molcore._encoding.terms import Terms
from molcore._stored import stored
from molcore._threads import one_blas_thread
from molcore.joint import _ridge
from molcore.joint._problem import JointProblem
from molcore.joint._ridge import OWN, Parameters, fit_ridge, logits_at, starting_point
from molcore.joint._scorer import DEPENDENCES, Attempt, Scorer, ScorerFit, ViewModels

logger = logging.getLogger(__name__)

TUNING_LOGITS, MOST_FINDINGS = 120_000, 1_000_000
UPDATES = 3
KINSHIP = 3.0
"""A family's penalty is drawn towards the common one, as if by this many well-known weights."""
OFFSET_PENALTY = 0.01
ROUGHLY = 1e-3


class SparseLinearScorer(Scorer):
    """A linear score over indicators, words, embeddings and ramps of numbers.

    It suits text and columns with many categories, which stay sparse throughout. Each column gets
    a ridge penalty of its own from MacKay's update, so those that say nothing do little harm.
    """

    def fit_views(self, problem: JointProblem, rng: np.random.Generator) -> ViewModels:
        return self._fit(problem, rng, choose=False).models

    def _fit(self, problem: JointProblem, rng: np.random.Generator, choose: bool) -> ScorerFit:
        with one_blas_thread():
            tuned = TunedRidge(problem, rng, choose)
            return ScorerFit(tuned.finish(problem._at(tuned.dependence), []), tuned.dependence)


class TunedRidge:
    """The terms, penalties and dependence that suit a problem, ready for fits to its folds."""

    def __init__(self, problem: JointProblem, rng: np.random.Generator, choose: bool) -> None:
        logger.info("  choosing penalties for the sparse linear scorer")
        self._rng, encoded = rng, {view: as_encoded(X) for view, X in problem.features.items()}
        self._terms = {view: Terms.learn(X) for view, X in encoded.items()}
        self._families = {view: self._terms[view].families(X) for view, X in encoded.items()}
        self._of_family = {v: np.ones((f.max(initial=0) + 1, 2)) for v, f in self._families.items()}
        small = self._designed(problem._within(TUNING_LOGITS, rng, fewest=1_000))
        small = small._at(DEPENDENCES[1]) if choose else small
        self._latest, self._n_thresholds = starting_point(small), problem.n_thresholds
        for _ in range(UPDATES):
            self._update_penalties(small)
        self.dependence = self._best_dependence(small) if choose else problem.dependence
        self._update_penalties(small._at(self.dependence))

    def attempt(self, train: JointProblem, test: JointProblem, bar: float) -> Attempt:
        train = self._designed(train)
        parameters = fit_ridge(train, self._penalties, self._start_for(train))
        return Attempt(self._models(parameters), logits_at(self._designed(test), parameters))

    def finish(self, problem: JointProblem, attempts: list[Attempt]) -> ViewModels:
        problem = self._designed(problem._within(MOST_FINDINGS * problem.n_thresholds, self._rng))
        parameters = fit_ridge(problem, self._penalties, self._latest)
        at = problem.evaluate(logits_at(problem, parameters))
        return self._models(parameters, _ridge.fisher_diagonal(problem, at))

    @property
    def _penalties(self) -> Parameters:
        columns = [0] + [1] * self._n_thresholds
        return {
            view: np.vstack(
                [self._of_family[view][family][:, columns], np.full(len(columns), OFFSET_PENALTY)]
            )
            for view, family in self._families.items()
        }

    def _update_penalties(self, problem: JointProblem) -> None:
        """MacKay's rule: the number of weights that the data fix, over the sum of their squares."""
        self._latest = fit_ridge(problem, self._penalties, self._latest, ROUGHLY)
        fixed = _ridge.determined(problem, self._penalties, self._latest, self._rng)
        known = {view: self._by_family(view, m).clip(0) for view, m in fixed.items()}
        squares = {view: self._by_family(view, m**2) for view, m in self._latest.items()}
        common = (1 + sum(k.sum() for k in known.values())) / (
            1 + sum(s.sum() for s in squares.values())
        )
        self._of_family = {v: (known[v] + KINSHIP) / (squares[v] + KINSHIP / common) for v in known}

    def _by_family(self, view: str, matrix: np.ndarray) -> np.ndarray:
        """Sums of shape (n_families, 2): over the shared weights, and over the thresholds' own."""
        parts, n = (matrix[:-1, 0], matrix[:-1, 1:].sum(axis=1)), len(self._of_family[view])
        return np.column_stack([np.bincount(self._families[view], part, n) for part in parts])

    def _best_dependence(self, problem: JointProblem) -> float:
        """By held-out loss. Each value starts from the fit of the one before."""
        losses = np.zeros(len(DEPENDENCES))
        for train, test in list(problem.folds(3, self._rng))[: 1 if len(problem) > 6_000 else 3]:
            parameters = starting_point(train)
            for place, a in enumerate(DEPENDENCES):
                parameters = fit_ridge(train._at(a), self._penalties, parameters, ROUGHLY)
                losses[place] += test._at(a).evaluate(logits_at(test, parameters)).loss
        return DEPENDENCES[int(losses.argmin())]

    def _start_for(self, train: JointProblem) -> Parameters:
        """A fit to all cases is the quicker start, but many weights would remember the held-out."""
        few = sum(X.width for X in train.features.values()) < len(train) / 10
        return self._latest if few else starting_point(train)

    def _designed(self, problem: JointProblem) -> JointProblem:
        return problem._map(lambda view, X: self._terms[view](as_encoded(X)))

    def _models(self, parameters: Parameters, fisher: Parameters | None = None) -> ViewModels:
        models = {}
        for view, penalty in self._penalties.items():
            doubt = _ridge.per_threshold(1 / (penalty + (fisher[view] if fisher else 0)), OWN**2)
            prior = (penalty[:, :2] ** -0.5 * [1, OWN]).astype(np.float32)
            weights = _ridge.per_threshold(parameters[view])
            models[view] = SparseLinearModel(
                self._terms[view], weights, doubt.astype(np.float32), prior
            )
        return models


@stored("sparse-linear-model")
@dataclass(frozen=True, eq=False)
class SparseLinearModel:
    """One view's score. Each matrix has a row per term, and a last one for the offsets.

    Attributes
    ----------
    weights, doubt : for each threshold, the weights and their variances.
    prior : the standard deviation, before any data, of the shared and of each threshold's weight.
    """

    terms: Terms
    weights: np.ndarray
    doubt: np.ndarray
    prior: np.ndarray

    def logits(self, X: Any) -> np.ndarray:
        return self.terms(as_encoded(X)).times(self._precise[:-1]) + self._precise[-1]

    def variance(self, X: Any) -> np.ndarray:
        return self.terms(as_encoded(X)).squared.times(self.doubt[:-1]) + self.doubt[-1]

    def gradients(self, X: Any, k: int, width: int) -> np.ndarray:
        """Of logit k, in weights of unit prior variance. Those are hashed into `width` columns."""
        design, n = self.terms(as_encoded(X)), len(self.prior)
        sketch = sparse.csr_array((n, width))
        for seed, scale in ((0, self.prior[:, 0]), (k + 1, self.prior[:, 1])):
            rng = np.random.default_rng(seed)
            # Offsets would drown the weights that share their column, so they have their own.
            columns = np.append(rng.integers(len(self.doubt[0]) + 1, width, size=n - 1), seed)
            sketch += sparse.csr_array(
                (scale * rng.choice([-1, 1], n), (np.arange(n), columns)), (n, width)
            )
        terms = sparse.hstack([sparse.csr_array(design.dense), design.marks, np.ones((len(X), 1))])
        return np.asarray((terms @ sketch).toarray())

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
