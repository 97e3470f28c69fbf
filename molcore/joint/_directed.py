"""Makes declared directions hold under a scorer that knows nothing of them.

The scorer is not shown those numbers. Each adds a curve to its logits instead, which keeps the
direction. The price is that such a number's effect cannot depend on the other columns.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if

from molcore._storage import stored
from molcore.columns._encoded import Encoded, as_encoded
from molcore.joint._candidates import Recipe
from molcore.joint._problem import Problem
from molcore.joint._scorer import (
    Features,
    Scorer,
    ScorerFit,
    SearchingScorer,
    ViewModels,
    fit_scorer,
    in_words,
    input_for,
    logits_of,
)
from molcore.joint._sparse import SparseLinearModel, TunedRidge


class DirectedScorer(SearchingScorer):
    """Takes the curves from the sparse linear scorer, and fits `scorer` to what they leave.

    `recipe` makes that linear scorer, with its penalties if an earlier fit has chosen them.
    """

    keeps_directions = True

    def __init__(self, scorer: Scorer, recipe: Recipe = TunedRidge) -> None:
        self.scorer = scorer
        self.recipe = recipe

    def search(
        self, problem: Problem, rng: np.random.Generator, *, choose_dependence: bool
    ) -> ScorerFit:
        assumptions = problem.assumptions
        positions = {view: list(assumptions.signs(view, X)) for view, X in problem.features.items()}
        ridge = self.recipe(problem, rng)
        linear = ridge.finish(problem, attempts=[])
        curves = {view: linear[view].of_numbers(positions[view]) for view in linear}
        rest = replace(
            problem.map_features(lambda view, X: _without(X, positions[view])),
            offsets=logits_of(curves, problem.features, problem.n_thresholds),
        )
        fit = fit_scorer(self.scorer, rest, rng, choose_dependence=choose_dependence)

        def with_curves(models: ViewModels) -> ViewModels:
            return {
                view: DirectedModel(model, curves[view], positions[view])
                for view, model in models.items()
            }

        folds = fit.fold_models
        if folds is not None:
            folds = (fold._replace(models=with_curves(fold.models)) for fold in folds)
        again = DirectedScorer(fit.again, ridge.recipe())
        return replace(fit, models=with_curves(fit.models), again=again, fold_models=folds)


@stored("directed-model")
@dataclass(frozen=True, eq=False)
class DirectedModel:
    """The logits of `model`, which is not shown the numbers at `positions`, plus their curves."""

    model: Any
    curves: SparseLinearModel
    positions: list[int]

    def logits(self, X: Features) -> np.ndarray:
        return np.asarray(self.model.logits(self._shown(X)) + self.curves.logits(X))

    @available_if(lambda self: hasattr(self.model, "variance"))
    def variance(self, X: Features) -> np.ndarray:
        return np.asarray(self.model.variance(self._shown(X)) + self.curves.variance(X))

    def _shown(self, X: Features) -> Features:
        return input_for(self.model, _without(as_encoded(X), self.positions))

    def __str__(self) -> str:
        return in_words(self.model) + (", beside curves" if self.positions else "")


def _without(X: Encoded, positions: Collection[int]) -> Encoded:
    """The same findings, with these numbers at their mean."""
    numbers = X.numbers.copy()
    numbers[:, list(positions)] = 0
    return replace(X, numbers=numbers, measured={})
