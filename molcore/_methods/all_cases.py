"""Carries a fit to a sample on to all cases, in a few passes over their partitions.

The loss and its gradient are sums over cases, so each pass gives them exactly. The Fisher
information only steers the steps and does not move the optimum, so a pass gives just its diagonal.
The rest of it is the sample's, which spares a pass for every step of conjugate gradients.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple, cast

import numpy as np

from molcore._data.cases import Cases
from molcore._data.knowledge import gather_knowledge
from molcore._data.scale import to_grades
from molcore._encoding.design import Design
from molcore._errors import collected_warnings
from molcore._methods.joint import JointMOL, _in_words
from molcore._threads import one_blas_thread
from molcore.joint._auto import COSTLY_GAIN, AutoScorer
from molcore.joint._kernel import KernelModel
from molcore.joint._problem import JointProblem
from molcore.joint._ridge import OWN, Ridge, fisher_scoring, per_threshold, solve
from molcore.joint._scorer import Chosen, ViewModels, best_shares, logits_of, mixed
from molcore.joint._sparse import SparseLinearModel, SparseLinearScorer

TOLERANCE, MOST_STEPS = 2e-3, 8
PINNED = 1e12
"""The penalty of a parameter that a scorer does not have."""


class Totals(NamedTuple):
    """Of some cases, as `Sums` has them."""

    loss: float
    gradient: np.ndarray
    curvature: np.ndarray

    @classmethod
    def of(cls, parts: Iterable[Any]) -> Totals:
        loss, gradient, curvature = 0.0, np.float64(0), np.float64(0)
        for part in parts:
            loss, gradient = loss + part.loss, gradient + part.gradient
            curvature = curvature + part.curvature
        return cls(loss, np.asarray(gradient), np.asarray(curvature))


class _Sparse:
    """A view's model as the `Ridge` sees it: a design, weights for each threshold, and a prior."""

    def __init__(self, model: SparseLinearModel) -> None:
        self.model, self.weights = model, model.weights
        self.penalties = (model.prior / [1, OWN]) ** -2.0

    def design(self, X: Any) -> Design:
        return self.model.terms(X)

    def with_weights(self, weights: np.ndarray, curvature: np.ndarray, growth: float) -> Any:
        variances = 1 / (curvature + 1 / (self.model.prior**2).sum(axis=1, keepdims=True))
        return replace(self.model, weights=weights, variances=variances.astype(np.float32))


class _Kernel:
    """Its thresholds share all weights, and each has only its own offset."""

    def __init__(self, model: KernelModel) -> None:
        self.model, state = model, model.state
        self.weights = np.vstack([np.outer(state.w, np.ones_like(state.theta)), -state.theta])
        shared = np.column_stack([state.alpha, np.full(len(state.w), PINNED)])
        self.penalties = np.vstack([shared, [PINNED, state.theta_alpha * OWN**2]])

    def design(self, X: Any) -> Design:
        return Design(self.model.state.phi(self.model.inputs(X)).astype(np.float32))

    def with_weights(self, weights: np.ndarray, curvature: np.ndarray, growth: float) -> Any:
        w, theta = weights[:-1].mean(axis=1, dtype=float), -weights[-1].astype(float)
        state = replace(self.model.state, w=w, theta=theta)
        return replace(self.model, state=state, covariance=self.model.covariance / growth)


_LINEAR: dict[type, Any] = {SparseLinearModel: _Sparse, KernelModel: _Kernel}


class LinearModels:
    """The models of all views, whose logits are linear in their parameters. Trees' are not."""

    def __init__(self, models: ViewModels) -> None:
        self._views = {view: _LINEAR[type(model)](model) for view, model in models.items()}
        weights = np.vstack([own.weights for own in self._views.values()])
        shared, own = np.vstack([own.penalties for own in self._views.values()]).T[:, :, None]
        # Of the parameters that give these weights, those of the least penalty.
        n_thresholds = weights.shape[1]
        w = weights.sum(axis=1, keepdims=True) / (n_thresholds + OWN**2 * shared / own)
        self.start = np.hstack([w, (weights - w) / OWN]).astype(np.float32)
        self.penalties = np.hstack([shared, own.repeat(n_thresholds, 1)]).astype(np.float32)

    @staticmethod
    def suits(models: ViewModels) -> bool:
        return all(type(model) in _LINEAR for model in models.values())

    def ridge(self, problem: JointProblem) -> Ridge:
        designs = {view: own.design(problem.features[view]) for view, own in self._views.items()}
        return Ridge(replace(problem, features=designs), self.penalties)

    def totals(self, chunks: Iterable[JointProblem], parameters: np.ndarray) -> Totals:
        """Designs are many times larger than their findings, so each lives only for its chunk."""
        return Totals.of(self.ridge(chunk).at(parameters) for chunk in chunks)

    def models(self, parameters: np.ndarray, curvature: np.ndarray, growth: float) -> ViewModels:
        """`growth` is how many times more the cases say than the sample did."""
        ends = np.cumsum([len(own.weights) for own in self._views.values()])[:-1]
        parts = np.split(per_threshold(parameters), ends), np.split(curvature, ends)
        return {
            view: own.with_weights(weights, own_curvature, growth)
            for (view, own), weights, own_curvature in zip(self._views.items(), *parts, strict=True)
        }


Pass = Callable[[LinearModels, np.ndarray], Totals]
"""Adds up `LinearModels.totals` at these parameters over all partitions."""


@dataclass(frozen=True)
class _AllCases:
    """The `Sums` of all cases. `on_sample` are the sample's, at the same parameters."""

    loss: float
    gradient: np.ndarray
    curvature: np.ndarray
    on_sample: Any

    def fisher_times(self, change: np.ndarray) -> np.ndarray:
        """R (F + I) R, where F is the sample's, and the diagonal R makes its diagonal the true one.

        By the identity, a category that the sample has hardly met is not tied to its neighbours.
        """
        root = np.sqrt(self.curvature / (self.on_sample.curvature + 1))
        weights = root * per_threshold(change)
        as_own = np.column_stack([np.zeros(len(weights)), weights / OWN]).astype(np.float32)
        product = root * (self.on_sample.fisher_times(as_own)[:, 1:] / OWN + weights)
        return np.column_stack([product.sum(axis=1), OWN * product]).astype(np.float32)


def fit_to_all(
    models: ViewModels, sample: JointProblem, one_pass: Pass, check: list[JointProblem]
) -> tuple[ViewModels, ViewModels]:
    """The models of all cases, and nearly those that would have been fitted without `check`."""
    linear, visited = LinearModels(models), {}
    on_sample = linear.ridge(sample)

    def sums_at(x: np.ndarray) -> _AllCases:
        visited[x.tobytes()] = totals = one_pass(linear, x)
        return _AllCases(*totals, on_sample.at(x))

    x = fisher_scoring(sums_at, linear.penalties, linear.start, TOLERANCE, MOST_STEPS)
    at = _AllCases(*visited[x.tobytes()], on_sample.at(x))
    growth = max(1.0, float(at.curvature.sum() / at.on_sample.curvature.sum()))
    # The last pass has paid for one more step.
    slope = at.gradient + linear.penalties * x
    final = without = x - solve(at, linear.penalties, slope, 0.05)
    if check:
        own = linear.totals(check, x)
        others = replace(at, curvature=(at.curvature - own.curvature).clip(0))
        without = x - solve(others, linear.penalties, slope - own.gradient, 0.05)
    first, second = (
        linear.models(p.astype(np.float32), at.curvature, growth) for p in (final, without)
    )
    return first, second


CHUNK_FINDINGS, STEERING_FINDINGS = 16_000, 200_000
Graded = tuple[Cases, tuple[np.ndarray, np.ndarray]]
"""Cases, with the lowest and highest rank that each may have."""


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


def problem_of(model: JointMOL, graded: Graded) -> JointProblem:
    """The cases as the model's scorers see them."""
    cases, scale = graded[0], model.classes_
    with collected_warnings():
        bounds = (to_grades(ranks, scale) for ranks in graded[1])
        units = gather_knowledge(cases, scale, None, None, *bounds).split
    features = {
        view: model.encoders_[view].encode(cases.findings(view).iloc[units.rows[view]], np.float32)
        for view in model.models_
    }
    return JointProblem(features, units, model._choices["dependence"])


def problem_chunks(model: JointMOL, graded: Graded) -> list[JointProblem]:
    """A partition, encoded once for all passes. Small chunks stay in the processor's cache."""
    if not len(graded[0]):
        return []
    problem = problem_of(model, graded)
    ends = np.flatnonzero(np.diff(problem._units.sizes.cumsum() // CHUNK_FINDINGS)) + 1
    return [problem._take(run) for run in np.split(np.arange(len(problem)), ends)]


def carried_to_all(
    model: JointMOL, sample: Graded, one_pass: Pass, check: Graded | None
) -> Carried:
    """`model` was fitted to `sample`. The cases of `check` are among all, and not in the sample.

    On those the scorers' shares are chosen again, as some scorers now know far more than others.
    """
    rng, parts = np.random.default_rng(0), _parts(model)
    problem, tests = problem_of(model, sample), [problem_of(model, check)] if check else []
    bases = model._per_view(model.base).values()
    free = not model._given and all(b == "auto" or isinstance(b, AutoScorer) for b in bases)
    kinds = {type(own) for part in parts for own in part.models.values()}
    if tests and free and SparseLinearModel not in kinds:
        # It gains most from more cases, so the sample's verdict on it does not hold.
        fit = SparseLinearScorer()._fit(problem, rng, choose=False)
        parts.insert(0, _Part(fit.models, 0.0, cast(Chosen, fit.again).recipes[0]))
    steering = problem._within(STEERING_FINDINGS * problem.n_thresholds, rng)
    with one_blas_thread():
        fits = [
            fit_to_all(own, steering, one_pass, tests) if LinearModels.suits(own) else (own, own)
            for own, _, _ in parts
        ]
    shares = [part.share for part in parts]
    if tests and len(parts) > 1:
        logits = [[logits_of(own, tests[0].features, problem.n_thresholds)] for _, own in fits]
        shares = best_shares(tests, logits, COSTLY_GAIN).tolist()
    kept, recipes = list(compress(fits, shares)), [p.recipe for p in compress(parts, shares)]
    shares = list(filter(None, shares))
    final, unseen = (
        _with_models(model, mixed(list(own), shares)) for own in zip(*kept, strict=True)
    )
    if all(recipes):  # so that a refit leaves out the scorers that have lost their share
        final._choices = model._choices | {"base": Chosen(recipes, shares)}
    behind = {_in_words(m) for own, _ in kept if not LinearModels.suits(own) for m in own.values()}
    return Carried(final, unseen, sorted(behind))


class _Part(NamedTuple):
    """One scorer's models and share, and the `Recipe` that fits it again, if it has one."""

    models: ViewModels
    share: float
    recipe: Any


def _parts(model: JointMOL) -> list[_Part]:
    """A plugin's scorer, or a scorer for each view, makes one part."""
    models, chosen = model.models_, model._choices["base"]
    if not isinstance(chosen, Chosen):
        return [_Part(models, 1.0, None)]
    if len(chosen.shares) == 1:
        return [_Part(models, 1.0, chosen.recipes[0])]
    return [
        _Part({view: own.parts[place] for view, own in models.items()}, share, recipe)
        for place, (share, recipe) in enumerate(zip(chosen.shares, chosen.recipes, strict=True))
    ]


def _with_models(model: JointMOL, models: ViewModels) -> JointMOL:
    other = copy(model)
    other.models_, other.scorers_ = models, {view: _in_words(m) for view, m in models.items()}
    return other
