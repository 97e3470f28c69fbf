"""Finds the assumptions that suit some cases, by quick fits of a linear score to three folds."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from molcore._encoding.terms import Terms
from molcore.joint._assumptions import (
    Assumptions,
    mean_dependence,
    mean_even_credit,
    plausibilities,
)
from molcore.joint._curves import NOTICEABLE, Curve, Number, curves_of
from molcore.joint._problem import Problem
from molcore.joint._ridge import ROUGHLY, Ridge
from molcore.joint._scorer import is_clearly_lower

N_FOLDS = 3
CLEAR_EFFECT = 10.0
"""A trend or a turn must be worth so many nats to count, which a few odd cases are not."""


class Survey:
    """Keeps a fit to each fold. Every trial starts from the fits of the one before.

    Parameters
    ----------
    designed : a problem whose features are a `Design` for each view.
    ridge_of : gives such a problem its penalties.

    Attributes
    ----------
    assumptions : those of the problem, with all that has been found so far.
    folds, fits : the (train, test) pairs, of which one group has none, and the parameters of each.
    """

    def __init__(
        self, designed: Problem, ridge_of: Callable[[Problem], Ridge], rng: np.random.Generator
    ) -> None:
        self._ridge_of = ridge_of
        self.assumptions = designed.assumptions
        self.folds = list(designed.folds(N_FOLDS, rng))
        ridges = [ridge_of(train) for train, _ in self.folds]
        # The first trial starts from a rough fit too, or it would lose for having had fewer steps.
        self.fits = [ridge.fit(ridge.starting_point(), ROUGHLY) for ridge in ridges]
        self._tried: dict[tuple[float, float], list[np.ndarray]] = {}
        self._groups = np.concatenate([[], *(test.units.group for _, test in self.folds)])

    def choose_even_credit(self, n_cases: int) -> None:
        """For a fit to `n_cases`, of which the survey may have only a sample."""

        def attempt(credit: float) -> np.ndarray:
            return self._try(replace(self.assumptions, even_credit=credit))

        attempt(mean_even_credit(attempt, partial(plausibilities, groups=self._groups), n_cases))

    def choose_dependence(self) -> None:
        def attempt(dependence: float) -> np.ndarray:
            return self._try(replace(self.assumptions, dependence=dependence))

        attempt(mean_dependence(attempt, partial(plausibilities, groups=self._groups)))

    def learn_directions(
        self,
        curves: Mapping[Number, Curve],
        terms: Mapping[str, Terms],
        columns: Mapping[Number, Hashable],
    ) -> list[Number]:
        """Give each number the direction that is nearer to its curve, unless it clearly turns.

        Returns those of them that have a clear trend.

        Parameters
        ----------
        curves : those of a fit to all cases.
        columns : the user's column, for each number whose direction is open.
        """
        of_folds = [
            curves_of(ridge, terms, fit) for ridge, fit in zip(self.ridges, self.fits, strict=True)
        ]
        free = self._held_out_losses(self.fits)
        learned: dict[str, dict[Hashable, int]] = {}
        with_trend = []
        for number, column in columns.items():
            curve = curves[number]
            sign = curve.nearer_sign
            cost = curve.distance(curve.directed(sign))
            if cost > NOTICEABLE:
                fits = [fit.copy() for fit in self.fits]
                for fit, of_fold in zip(fits, of_folds, strict=True):
                    of_fold[number].move(fit, of_fold[number].directed(sign))
                directed = self._held_out_losses(fits)
                if is_clearly_lower(free, directed, self._groups, least_gain=CLEAR_EFFECT):
                    continue
            view, _ = number
            learned.setdefault(view, {})[column] = sign
            if curve.distance(curve.level()) - cost > CLEAR_EFFECT:
                with_trend.append(number)
        self.assumptions = replace(self.assumptions, learned=learned)
        return with_trend

    @property
    def ridges(self) -> list[Ridge]:
        """Each fold's training cases, under the present assumptions."""
        return [self._ridge_of(train.assuming(self.assumptions)) for train, _ in self.folds]

    def _try(self, assumptions: Assumptions) -> np.ndarray:
        """Fit the folds under other assumptions, and return each held-out case's squared error.

        A few very large cases would set the log loss.
        """
        self.assumptions = assumptions
        key = assumptions.dependence, assumptions.even_credit
        if key not in self._tried:
            pairs = zip(self.ridges, self.fits, strict=True)
            self._tried[key] = [ridge.fit(fit, ROUGHLY) for ridge, fit in pairs]
        self.fits = self._tried[key]
        pairs = zip(self._tests, self.fits, strict=True)
        errors = [test.problem.squared_errors(test.logits(fit)) for test, fit in pairs]
        return np.concatenate(errors)

    def _held_out_losses(self, fits: list[np.ndarray]) -> np.ndarray:
        pairs = zip(self._tests, fits, strict=True)
        return np.concatenate(
            [test.problem.for_judging().evaluate(test.logits(fit)).by_case for test, fit in pairs]
        )

    @property
    def _tests(self) -> list[Ridge]:
        return [self._ridge_of(test.assuming(self.assumptions)) for _, test in self.folds]
