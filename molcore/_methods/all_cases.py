"""Carries a joint model of a sample on to all cases, in a few passes over their partitions.

This module knows which of a model's scorers can be carried on, and how their shares are chosen
again. The optimiser is in `molcore.joint._passes`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from molcore._data.cases import Cases
from molcore._data.knowledge import gather_knowledge
from molcore._data.scale import to_grades
from molcore._encoding.context import encode_findings
from molcore._encoding.terms import Design, Terms
from molcore._methods.base import Choices
from molcore._methods.joint import JointMOL, scorers_in_words
from molcore._methods.per_finding import per_view
from molcore._threads import one_blas_thread
from molcore.columns._encoded import Encoded
from molcore.errors import collected_warnings
from molcore.joint._assumptions import Assumptions
from molcore.joint._auto import AutoScorer
from molcore.joint._candidates import Chosen, Recipe
from molcore.joint._curves import keeping_directions, signs_of
from molcore.joint._kernel import KernelModel
from molcore.joint._passes import Point, Totals, descend
from molcore.joint._problem import Problem
from molcore.joint._ridge import OWN, PINNED, Families, Ridge, Sums, per_threshold
from molcore.joint._scorer import ViewModels, best_shares, logits_of, mixed
from molcore.joint._selection import least_gain
from molcore.joint._sparse import (
    SparseLinearModel,
    TunedRidge,
    prior_of,
    weight_variances,
)

CHUNK_FINDINGS = 16_000
"""So few stay in the processor's cache."""
STEERING_FINDINGS = 200_000
"""The most findings of the sample whose Fisher information steers the steps."""

Graded = tuple[Cases, tuple[np.ndarray, np.ndarray]]
"""Cases, with the lowest and highest rank that each may have."""
Pass = Callable[["LinearModels", np.ndarray], Totals]
"""Adds up `LinearModels.totals` at these parameters over all partitions."""


class Carried(NamedTuple):
    """The model of all cases.

    Attributes
    ----------
    unseen : the same, had it not seen the cases that it was checked on.
    on_sample : in words, the scorers in it that have learned from the sample alone.
    """

    model: JointMOL
    unseen: JointMOL
    on_sample: list[str]


class _Part(NamedTuple):
    """One scorer of a mixture.

    Attributes
    ----------
    unseen : its models, had they not seen the cases that they are checked on.
    recipe : what fits it again, if it is one of ours.
    """

    models: ViewModels
    unseen: ViewModels
    share: float
    recipe: Recipe | None


def carried_to_all(
    model: JointMOL, sample: Graded, one_pass: Pass, check: Graded | None
) -> Carried:
    """The model of all cases, from `model`, which was fitted to `sample`.

    The cases of `check` are among all, and not in the sample. On those the scorers' shares are
    chosen again, as some scorers now know far more than others.
    """
    rng = np.random.default_rng(0)
    problem = _problem_of(model, sample)
    test = _problem_of(model, check) if check else None
    parts = _parts(model)
    if test is not None and _may_add_sparse_linear(model, parts):
        # It gains most from more cases, so the sample's verdict on it does not hold.
        with one_blas_thread():
            ridge = TunedRidge(problem, rng)
            models = ridge.finish(problem, attempts=[])
        parts.insert(0, _Part(models, models, share=0.0, recipe=ridge.recipe()))

    steering = problem.sample_logits(STEERING_FINDINGS * problem.n_thresholds, rng)
    with one_blas_thread():
        parts = [_fitted_to_all(part, steering, one_pass, test, rng) for part in parts]

    shares = [part.share for part in parts]
    if test is not None and len(parts) > 1:
        held_out = [[logits_of(part.unseen, test.features, test.n_thresholds)] for part in parts]
        shares = best_shares([test], held_out, least_gain(problem)).tolist()
    parts = [part for part, share in zip(parts, shares, strict=True) if share]
    shares = [share for share in shares if share]

    final = _with_models(model, mixed([part.models for part in parts], shares))
    final.started_from = model
    unseen = _with_models(model, mixed([part.unseen for part in parts], shares))
    recipes = [part.recipe for part in parts if part.recipe is not None]
    if len(recipes) == len(parts):  # so that a refit leaves out those that have lost their share
        final.choices = replace(_choices_of(model), base=Chosen(recipes, shares))
    on_sample = {
        words
        for part in parts
        if not LinearModels.suits(part.models)
        for words in scorers_in_words(part.models).values()
    }
    return Carried(final, unseen, sorted(on_sample))


def problem_chunks(model: JointMOL, graded: Graded) -> list[Problem]:
    """A partition as the model's scorers see it, encoded once for all passes."""
    cases, _ = graded
    if not len(cases):
        return []
    problem = _problem_of(model, graded)
    starts = np.flatnonzero(np.diff(problem.units.sizes.cumsum() // CHUNK_FINDINGS)) + 1
    return [problem.take(run) for run in np.split(np.arange(len(problem)), starts)]


def _problem_of(model: JointMOL, graded: Graded) -> Problem:
    cases, (low, high) = graded
    scale = model.classes_
    with collected_warnings():
        at_least, at_most = to_grades(low, scale), to_grades(high, scale)
        units = gather_knowledge(cases, scale, None, None, at_least, at_most).split
    encoded = encode_findings(cases, model.encoders_, model.context_, units.rows, np.float32)
    features = {view: encoded[view] for view in model.models_}
    return Problem(features, units, _choices_of(model).assumptions or Assumptions())


def _choices_of(model: JointMOL) -> Choices:
    assert model.choices is not None, "the model must be freshly fitted, and not loaded"
    return model.choices


def _parts(model: JointMOL) -> list[_Part]:
    """The model's scorers. A plugin's scorer, or a scorer for each view, makes one part."""
    chosen = _choices_of(model).base
    if not isinstance(chosen, Chosen):
        return [_Part(model.models_, model.models_, share=1.0, recipe=None)]
    if len(chosen.shares) == 1:
        return [_Part(model.models_, model.models_, share=1.0, recipe=chosen.recipes[0])]
    parts = []
    for place, (share, recipe) in enumerate(zip(chosen.shares, chosen.recipes, strict=True)):
        models = {view: mixture.parts[place] for view, mixture in model.models_.items()}
        parts.append(_Part(models, models, share, recipe))
    return parts


def _may_add_sparse_linear(model: JointMOL, parts: list[_Part]) -> bool:
    """Whether the scorers were left to the search, and that dropped the sparse linear one."""
    bases = per_view(model.base, model.encoders_).values()
    is_auto = all(base == "auto" or isinstance(base, AutoScorer) for base in bases)
    kinds = {type(view_model) for part in parts for view_model in part.models.values()}
    return is_auto and not model.repeated and SparseLinearModel not in kinds


def _with_models(model: JointMOL, models: ViewModels) -> JointMOL:
    other = copy(model)
    other.models_ = models
    other.ties_ = []  # a grade that is rare in the sample need not be in all cases
    other.scorers_ = scorers_in_words(models)
    return other


def _fitted_to_all(
    part: _Part, sample: Problem, one_pass: Pass, check: Problem | None, rng: np.random.Generator
) -> _Part:
    """The part after passes over all cases; unchanged if its models are not linear.

    It is fitted without the cases of `check` first. That fit also says which penalties suit so many
    cases, and the last passes go on from it with those, and with all cases.
    """
    if not LinearModels.suits(part.models):
        return part
    linear = LinearModels(part.models)
    on_sample = linear.ridge(sample)
    left_out = [] if check is None else [check]

    def of_others(x: np.ndarray) -> Totals:
        return one_pass(linear, x).without(linear.totals(left_out, x))

    unseen = descend(of_others, on_sample, Point(linear.start, of_others(linear.start)))
    retuned = linear.retuned(sample, unseen.sums(on_sample), unseen.x, rng)
    start = Point(unseen.x, Totals.of([unseen.totals, linear.totals(left_out, unseen.x)]))
    of_all = partial(one_pass, linear)
    steering = Ridge(on_sample.problem, retuned.penalties)
    final = descend(of_all, steering, start)

    def refit(x: np.ndarray, held: np.ndarray) -> np.ndarray:
        return descend(of_all, steering, Point(x, of_all(x)), held).x

    signs = signs_of(sample.assumptions, sample.features)
    directed = partial(keeping_directions, steering, linear.terms, signs)
    curvature = final.totals.curvature
    growth = max(1.0, float(curvature.sum() / on_sample.at(final.x).curvature.sum()))
    return part._replace(
        models=retuned.models(directed(final.x, refit), curvature, growth),
        unseen=linear.models(directed(unseen.x, lambda x, _: x), curvature, growth),
    )


class _SparseView:
    """A view's sparse linear model as a `Ridge` sees it.

    Attributes
    ----------
    weights : for each term and threshold.
    penalties : for each term, that of its shared weight and that of its thresholds' weights.
    """

    def __init__(self, model: SparseLinearModel) -> None:
        self.model = model
        self.weights = model.weights
        self.penalties = (model.prior / [1, OWN]) ** -2.0

    def design(self, X: Encoded) -> Design:
        return self.model.terms(X)

    def with_weights(
        self, weights: np.ndarray, curvature: np.ndarray, growth: float
    ) -> SparseLinearModel:
        variances = weight_variances(curvature, self.model.prior)
        return replace(self.model, weights=weights, variances=variances.astype(np.float32))


class _KernelView:
    """The same for a kernel model, whose thresholds share all weights but their offsets."""

    def __init__(self, model: KernelModel) -> None:
        self.model = model
        state = model.state
        self.weights = np.vstack([np.outer(state.w, np.ones_like(state.theta)), -state.theta])
        of_terms = np.column_stack([state.alpha, np.full(len(state.w), PINNED)])
        self.penalties = np.vstack([of_terms, [PINNED, state.theta_alpha * OWN**2]])

    def design(self, X: Encoded) -> Design:
        return Design(self.model.state.phi(self.model.inputs(X)).astype(np.float32))

    def with_weights(
        self, weights: np.ndarray, curvature: np.ndarray, growth: float
    ) -> KernelModel:
        state = replace(
            self.model.state,
            w=weights[:-1].mean(axis=1, dtype=float),
            theta=-weights[-1].astype(float),
        )
        return replace(self.model, state=state, covariance=self.model.covariance / growth)


_LINEAR_VIEWS: dict[type, type[_SparseView | _KernelView]] = {
    SparseLinearModel: _SparseView,
    KernelModel: _KernelView,
}


class LinearModels:
    """The models of all views, whose logits are linear in their parameters. Trees' are not.

    Attributes
    ----------
    start, penalties : the models' parameters and their penalties, as `Ridge` lays them out.
    """

    def __init__(self, models: ViewModels) -> None:
        self._views = {view: _LINEAR_VIEWS[type(model)](model) for view, model in models.items()}
        weights = np.vstack([view.weights for view in self._views.values()])
        penalties = np.vstack([view.penalties for view in self._views.values()])
        of_w, of_v = penalties[:, :1], penalties[:, 1:]
        n_thresholds = weights.shape[1]
        # Of the parameters that give these weights, those of the least penalty.
        w = weights.sum(axis=1, keepdims=True) / (n_thresholds + OWN**2 * of_w / of_v)
        self.start = np.hstack([w, (weights - w) / OWN]).astype(np.float32)
        self.penalties = np.hstack([of_w, of_v.repeat(n_thresholds, axis=1)]).astype(np.float32)

    @staticmethod
    def suits(models: ViewModels) -> bool:
        return all(type(model) in _LINEAR_VIEWS for model in models.values())

    @property
    def terms(self) -> dict[str, Terms]:
        """Those of the views that have a sparse linear model."""
        views = self._views.items()
        return {name: view.model.terms for name, view in views if isinstance(view, _SparseView)}

    def ridge(self, problem: Problem) -> Ridge:
        designs = {name: view.design(problem.features[name]) for name, view in self._views.items()}
        return Ridge(replace(problem, features=designs), self.penalties)

    def totals(self, chunks: Iterable[Problem], parameters: np.ndarray) -> Totals:
        """The sums over the chunks. Designs are large, so each lives only for its chunk."""
        return Totals.of(self.ridge(chunk).at(parameters) for chunk in chunks)

    def retuned(
        self, sample: Problem, at: Sums, parameters: np.ndarray, rng: np.random.Generator
    ) -> LinearModels:
        """Sparse linear models under the penalties that this fit suggests; others as they are."""
        models = {name: view.model for name, view in self._views.items()}
        sparse = {name: m for name, m in models.items() if isinstance(m, SparseLinearModel)}
        if len(sparse) < len(models):
            return self
        encoded = {name: sample.features[name] for name in sparse}
        families = Families(self.terms, encoded, sample.n_thresholds)
        tuned = families.tuned(at, self.penalties, parameters, rng)
        priors = self._by_view(prior_of(families.for_each_parameter(tuned)))
        return LinearModels({name: replace(sparse[name], prior=priors[name]) for name in sparse})

    def models(self, parameters: np.ndarray, curvature: np.ndarray, growth: float) -> ViewModels:
        """The models of these parameters. The cases say `growth` times more than the sample did."""
        weights = self._by_view(per_threshold(parameters))
        curvatures = self._by_view(curvature)
        return {
            name: view.with_weights(weights[name], curvatures[name], growth)
            for name, view in self._views.items()
        }

    def _by_view(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        ends = np.cumsum([len(view.weights) for view in self._views.values()])
        return dict(zip(self._views, np.split(rows, ends[:-1]), strict=True))
