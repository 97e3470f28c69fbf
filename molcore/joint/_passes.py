"""Carries a fit to a sample on to all cases, in a few passes over their partitions.

The loss and its gradient are sums over cases, so each pass gives them exactly. The Fisher
information only steers the steps and does not move the optimum, so a pass gives just its diagonal.
The rest of it is the sample's, which spares a pass for every step of conjugate gradients.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from molcore._encoding.design import Design
from molcore.joint._kernel import KernelModel
from molcore.joint._problem import JointProblem
from molcore.joint._ridge import OWN, Ridge, fisher_scoring, per_threshold, solve
from molcore.joint._scorer import ViewModels
from molcore.joint._sparse import SparseLinearModel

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
