"""The sparse linear scorer: a weight for every category, word, embedding and ramp of a number.

This module chooses its penalties. The fit itself is in `molcore.joint._ridge`.
"""

from __future__ import annotations

import logging
from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from molcore._encoding.terms import Terms
from molcore._storage import stored
from molcore.columns._encoded import as_encoded
from molcore.joint._candidates import Attempt, Candidate, CrossValidation, Recipe
from molcore.joint._curves import Number, curves_of, keeping_directions, signs_of
from molcore.joint._folds import Folds
from molcore.joint._pooling import Logits
from molcore.joint._problem import Problem
from molcore.joint._ridge import FINAL_EFFORT, OWN, ROUGHLY, Effort, Families, Ridge, per_threshold
from molcore.joint._scorer import Features, ScorerFit, SearchingScorer, ViewModels
from molcore.joint._survey import USUAL_DEPENDENCE, Survey

logger = logging.getLogger(__name__)

SURVEY_LOGITS = 25_000
TUNING_LOGITS = 120_000
FEWEST_TO_TUNE = 1_000
"""The assumptions are chosen on a sample of so many logits, and the penalties and directions on
one of so many. Each has at least so many cases."""
SURVEY_GROUPS = 2_000
"""The survey takes no further fold once it tests so many groups."""
MOST_FINDINGS = 1_000_000
UPDATES = 2
"""Of the penalties on the larger sample, after one on the smaller."""


class SparseLinearScorer(SearchingScorer):
    """A linear score over indicators, words, embeddings and ramps of numbers.

    It suits text and columns with many categories, which stay sparse throughout. Each column gets
    a ridge penalty of its own from MacKay's update, so those that say nothing do little harm.
    """

    keeps_directions = True

    def search(
        self, problem: Problem, rng: np.random.Generator, *, choose_dependence: bool
    ) -> ScorerFit:
        folds = Folds(problem, rng)
        tuned = SurveyedRidge(problem, folds, rng, choose_dependence=choose_dependence)
        problem = problem.assuming(tuned.assumptions)
        return CrossValidation(problem, folds, rng).fit({tuned: 1.0}, tuned.assumptions)


class TunedRidge(Candidate):
    """The terms and penalties that suit a problem, ready for fits to its folds.

    Parameters
    ----------
    penalties : ndarray of shape (n_families, 2), if they are already chosen
        Those of each of the `Families`, for its shared and its thresholds' weights. They are chosen
        afresh if these cases have other families, as when a column first has empty cells.
    below_zero : as in `Ridge`. The penalties are chosen without it.
    """

    def __init__(
        self,
        problem: Problem,
        rng: np.random.Generator,
        *,
        penalties: np.ndarray | None = None,
        effort: Effort = ROUGHLY,
        below_zero: float = 1.0,
    ) -> None:
        super().__init__()
        self._effort = effort
        self._below_zero = below_zero
        self._rng = rng
        encoded = {view: as_encoded(X) for view, X in problem.features.items()}
        self._terms = {view: Terms.learn(X) for view, X in encoded.items()}
        self._families = Families(self._terms, encoded, problem.n_thresholds)
        self.penalties = np.ones((len(self._families), 2))
        self._measured = {view: X[:0] for view, X in encoded.items()}

        large = problem.sample_logits(TUNING_LOGITS, rng, fewest_cases=FEWEST_TO_TUNE)
        large = self._designed(large)
        small = large.sample_logits(SURVEY_LOGITS, rng, fewest_cases=FEWEST_TO_TUNE)
        self._fold_fits: list[tuple[np.ndarray, np.ndarray]] = []
        self._latest = self._ridge(small).starting_point()

        if penalties is not None and len(penalties) == len(self._families):
            logger.info("  fitting the sparse linear scorer")
            self.penalties = penalties
            self._latest = self._ridge(small).fit(self._latest, effort)
            return

        logger.info("  choosing penalties for the sparse linear scorer")
        self._update_penalties(small)
        self._finish_tuning(small, large)

    def _finish_tuning(self, small: Problem, large: Problem) -> None:
        for _ in range(UPDATES):
            self._update_penalties(large)

    def recipe(self) -> Recipe:
        return partial(
            TunedRidge, penalties=self.penalties, effort=self._effort, below_zero=self._below_zero
        )

    def attempt(self, train: Problem, test: Problem, bar: float = np.inf) -> Attempt:
        ridge = self._ridge(self._designed(train))
        free = ridge.fit(self._start(ridge, test), ROUGHLY)
        parameters = self._directed(ridge, free, ROUGHLY, self._own_signs(ridge, free))
        held_out = self._ridge(self._designed(test)).logits(parameters)
        return Attempt(self._models(ridge, parameters), held_out)

    def finish(self, problem: Problem, attempts: list[Attempt]) -> ViewModels:
        problem = problem.sample_logits(MOST_FINDINGS * problem.n_thresholds, self._rng)
        ridge = self._ridge(self._designed(problem))
        return self._models(ridge, self._directed(ridge, ridge.fit(self._latest), FINAL_EFFORT))

    def loosened(self, factor: float) -> TunedRidge:
        """The same, with penalties that are so many times weaker."""
        other = copy(self)
        other.penalties = self.penalties / factor
        return other

    def fit_path(self, train: Problem, factors: Sequence[float]) -> list[np.ndarray]:
        """The parameters when `loosened` by each factor. A fit starts from the one before."""
        train = self._designed(train)
        parameters = self._ridge(train).starting_point()
        path = []
        for factor in factors:
            ridge = self.loosened(factor)._ridge(train)
            parameters = ridge.fit(parameters, self._effort)
            path.append(self._directed(ridge, parameters, self._effort))
        return path

    def path_logits(self, path: list[np.ndarray], test: Problem) -> list[Logits]:
        """The logits on `test` under each of the parameters that `fit_path` gave."""
        ridge = self._ridge(self._designed(test))
        return [ridge.logits(parameters) for parameters in path]

    def _start(self, ridge: Ridge, test: Problem) -> np.ndarray:
        """The nearest parameters that know nothing of these held-out cases, or next to it."""
        for seen, fit in reversed(self._fold_fits):
            if not np.isin(test.units.group, seen).any():
                return fit
        has_few_weights = len(self._latest) < len(ridge.problem) / 10
        return self._latest if has_few_weights else ridge.starting_point()

    def _designed(self, problem: Problem) -> Problem:
        """The problem with a `Design` for each view."""
        return problem.map_features(lambda view, X: self._terms[view](as_encoded(X)))

    def _ridge(self, designed: Problem) -> Ridge:
        return Ridge(designed, self._families.for_each_parameter(self.penalties), self._below_zero)

    def _update_penalties(self, designed: Problem) -> None:
        ridge = Ridge(designed, self._families.for_each_parameter(self.penalties))
        self._latest = ridge.fit(self._latest, self._effort)
        at = ridge.at(self._latest).steering()
        self.penalties = self._families.tuned(at, ridge.penalties, self._latest, self._rng)

    def _own_signs(self, ridge: Ridge, parameters: np.ndarray) -> dict[Number, int]:
        """The directions, with the learned ones chosen again by this fold alone.

        The held-out cases helped to choose them. Among many idle numbers, that would make this
        scorer seem far better than it is.
        """
        assumptions = ridge.problem.assumptions
        directed = signs_of(assumptions, self._measured)
        curves = curves_of(ridge, self._terms, parameters) if directed else {}
        own = {number: curves[number].nearer_sign for number in directed if number in curves}
        return own | signs_of(assumptions.with_only_declared(), self._measured)

    def _directed(
        self,
        ridge: Ridge,
        parameters: np.ndarray,
        effort: Effort,
        signs: dict[Number, int] | None = None,
    ) -> np.ndarray:
        if signs is None:
            signs = signs_of(ridge.problem.assumptions, self._measured)
        return keeping_directions(
            ridge, self._terms, signs, parameters, lambda x, held: ridge.fit(x, effort, held)
        )

    def _models(self, ridge: Ridge, parameters: np.ndarray) -> ViewModels:
        prior = prior_of(self._families.for_each_parameter(self.penalties))
        variances = weight_variances(ridge.at(parameters).curvature, prior)
        weights = per_threshold(parameters)
        return {
            view: SparseLinearModel(self._terms[view], weights[rows], variances[rows], prior[rows])
            for view, rows in ridge.rows.items()
        }


class SurveyedRidge(TunedRidge):
    """Also finds the even credit and the directions that suit the problem, and its dependence.

    Attributes
    ----------
    assumptions : those of the problem, with what was found.
    with_trend : the numbers whose learned direction is clear, and not only unrefuted.
    """

    def __init__(
        self, problem: Problem, folds: Folds, rng: np.random.Generator, *, choose_dependence: bool
    ) -> None:
        self._n_cases = len(problem)
        self._folds = folds
        self._choose_dependence = choose_dependence
        self.with_trend: list[Number] = []
        if choose_dependence:
            problem = problem.with_dependence(USUAL_DEPENDENCE)
        self.assumptions = problem.assumptions
        super().__init__(problem, rng)
        self.dependence = self.assumptions.dependence

    def _finish_tuning(self, small: Problem, large: Problem) -> None:
        if small.units.sizes.max() > 1:
            self._choose_pooling(small)
        large = large.assuming(self.assumptions)
        self._latest = self._ridge(large).carried_over(self._latest, small.dependence)
        # MacKay's rule would take the even credit for further cases.
        super()._finish_tuning(small, large.assuming(replace(self.assumptions, even_credit=0.0)))
        self._learn_directions(large)

    def _choose_pooling(self, designed: Problem) -> None:
        """Choose the even credit and the dependence."""
        folds = self._folds.of(designed, SURVEY_GROUPS)
        if not folds:
            return
        survey = Survey(folds, self._ridge, self._start)
        survey.choose_even_credit(self._n_cases)
        if self._choose_dependence:
            survey.choose_dependence()
        self._take_over(survey)

    def _learn_directions(self, designed: Problem) -> None:
        columns = {
            (view, position): column
            for view, X in self._measured.items()
            for position, column in X.measured.items()
            if column not in designed.assumptions.declared
            and position in self._terms[view].by_number
        }
        folds = self._folds.of(designed) if columns else []
        if not folds:
            return
        ridge = self._ridge(designed)
        self._latest = ridge.fit(self._latest, ROUGHLY)
        curves = curves_of(ridge, self._terms, self._latest)
        survey = Survey(folds, self._ridge, self._start)
        self.with_trend = survey.learn_directions(curves, self._terms, columns)
        self._take_over(survey)

    def _take_over(self, survey: Survey) -> None:
        """Keep what it has found, and its fits as starts for later ones."""
        self.assumptions = survey.assumptions
        seen = [np.unique(ridge.problem.units.group) for ridge in survey.ridges]
        self._fold_fits += zip(seen, survey.fits, strict=True)


def weight_variances(curvature: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The posterior variance of each weight, taken alone. `prior` is as in `SparseLinearModel`."""
    return 1 / (curvature + 1 / (prior**2).sum(axis=1, keepdims=True))


def prior_of(penalties: np.ndarray) -> np.ndarray:
    """`SparseLinearModel.prior`, from the penalty of each parameter."""
    return (penalties[:, :2] ** -0.5 * np.array([1, OWN])).astype(np.float32)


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

    def logits(self, X: Features) -> np.ndarray:
        return self.terms.times(as_encoded(X), self._float64_weights, self._by_ramp)

    def variance(self, X: Features) -> np.ndarray:
        return self.terms(as_encoded(X)).squared.times(self.variances)

    def gradients(self, X: Features, k: int, width: int) -> np.ndarray:
        """Of logit k, in weights of unit prior variance.

        The weights come in sets: the shared ones, and those of each threshold. If there are over
        twice `width` in all, they are hashed into `width` columns.
        """
        n_rows = len(self.prior)
        n_sets = self.variances.shape[1] + 1
        sketch = sparse.csr_array((n_rows, self.n_gradients(width)))
        is_hashed = sketch.shape[1] < n_rows * n_sets
        for weight_set, deviation in ((0, self.prior[:, 0]), (k + 1, self.prior[:, 1])):
            rng = np.random.default_rng(weight_set)
            if is_hashed:  # an offset would drown the weights in its column, so it stands alone
                columns = np.append(rng.integers(n_sets, width, size=n_rows - 1), weight_set)
            else:
                columns = weight_set * n_rows + np.arange(n_rows)
            entries = deviation * rng.choice([-1, 1], n_rows)
            sketch += sparse.csr_array((entries, (np.arange(n_rows), columns)), sketch.shape)
        design = self.terms(as_encoded(X))
        return np.asarray((design.written_out() @ sketch).toarray())

    def n_gradients(self, width: int) -> int:
        """The number of columns that `gradients` gives."""
        n_weights = len(self.prior) * (self.variances.shape[1] + 1)
        return width if n_weights > 2 * width else n_weights

    def recalibrated(self, slope: float, offsets: np.ndarray) -> SparseLinearModel:
        """The model whose logits are `slope` times these, plus an offset for each threshold."""
        weights = (slope * self.weights).astype(self.weights.dtype)
        weights[-1] += offsets
        return replace(self, weights=weights)

    def of_numbers(self, positions: Collection[int]) -> SparseLinearModel:
        """The effects of the numbers at these positions, and of nothing else."""
        kept = np.zeros((len(self.weights), 1), dtype=bool)
        kept[: len(self.terms.column), 0] = np.isin(self.terms.column, list(positions))
        return replace(self, weights=self.weights * kept, variances=self.variances * kept)

    @property
    def usual_prior(self) -> float:
        """The standard deviation of a typical weight before any data, as for a new category."""
        of_terms = self.prior[:-1]
        return float(np.sqrt((of_terms**2).sum() / max(len(of_terms), 1)))

    @cached_property
    def _float64_weights(self) -> np.ndarray:
        """In single precision a finding's logits would depend, slightly, on its company."""
        return self.weights.astype(float)

    @cached_property
    def _by_ramp(self) -> np.ndarray:
        return self.terms.by_ramp(self._float64_weights)

    def __str__(self) -> str:
        return "sparse linear"
