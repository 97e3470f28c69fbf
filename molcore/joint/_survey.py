"""Finds the assumptions that suit some cases, by quick fits of a linear score to folds."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace

import numpy as np
from numpy.polynomial.polynomial import polyfit, polyval

from molcore._encoding.terms import Terms
from molcore._threads import in_threads
from molcore.joint._assumptions import (
    Assumptions,
    mean_dependence,
    mean_even_credit,
    plausibilities,
)
from molcore.joint._curves import NOTICEABLE, Curve, Number, curves_of
from molcore.joint._folds import Fold
from molcore.joint._problem import Problem
from molcore.joint._ridge import ROUGHLY, Effort, Ridge
from molcore.joint._scorer import is_clearly_lower

CLEAR_EFFECT = 10.0
"""A trend or a turn must be worth so many nats to count, which a few odd cases are not."""
TRIED_DEPENDENCES = (1.0, 2.0, 10.0)
"""A case's error at any other lies on the parabola through these three, in 1 / dependence."""
USUAL_DEPENDENCE = TRIED_DEPENDENCES[1]
TRIAL = Effort(tolerance=3e-3, most_steps=3)


class Survey:
    """Keeps a fit to each fold, from which each trial of other assumptions starts.

    Parameters
    ----------
    folds : of a problem whose features are a `Design` for each view.
    ridge_of : gives such a problem its penalties.
    start_of : gives the parameters from which to fit a fold.

    Attributes
    ----------
    assumptions : those of the problem, with all that has been found so far.
    fits : the parameters of each fold.
    """

    def __init__(
        self,
        folds: list[Fold],
        ridge_of: Callable[[Problem], Ridge],
        start_of: Callable[[Ridge, Problem], np.ndarray],
    ) -> None:
        self._folds = folds
        self._ridge_of = ridge_of
        self.assumptions = folds[0][0].assumptions
        self._groups = np.concatenate([test.units.group for _, test in folds])
        self._n_logits = sum(part.n_logits for part in folds[0])

        def fit(fold: Fold) -> np.ndarray:
            train, test = fold
            ridge = ridge_of(train)
            return ridge.fit(start_of(ridge, test), ROUGHLY)

        self.fits = in_threads(fit, folds, self._n_logits)

    def choose_even_credit(self, n_cases: int) -> None:
        """For a fit to `n_cases`, of which the survey may have only a sample."""
        fits = {}

        def errors_at(credit: float) -> np.ndarray:
            fits[credit], errors = self._trial(replace(self.assumptions, even_credit=credit))
            return errors

        credit = mean_even_credit(errors_at, self._plausibilities, n_cases)
        self.fits = fits[min(fits, key=lambda tried: abs(tried - credit))]
        self.assumptions = replace(self.assumptions, even_credit=credit)

    def choose_dependence(self) -> None:
        trials = [self._trial(replace(self.assumptions, dependence=a)) for a in TRIED_DEPENDENCES]
        inverses = 1 / np.array(TRIED_DEPENDENCES)
        parabolas = polyfit(inverses, [errors for _, errors in trials], deg=2)

        def errors_at(dependence: float) -> np.ndarray:
            return np.asarray(polyval(1 / dependence, parabolas))

        dependence = mean_dependence(errors_at, self._plausibilities)
        self.fits, _ = trials[np.abs(inverses - 1 / dependence).argmin()]
        self.assumptions = replace(self.assumptions, dependence=dependence)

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
        return [self._ridge_of(train.assuming(self.assumptions)) for train, _ in self._folds]

    def _trial(self, assumptions: Assumptions) -> tuple[list[np.ndarray], np.ndarray]:
        """The folds' fits under other assumptions, and each held-out case's squared error.

        A few very large cases would set the log loss.
        """

        def refit(job: tuple[Fold, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
            fold, start = job
            train, test = (self._ridge_of(part.assuming(assumptions)) for part in fold)
            fit = train.fit(train.carried_over(start, self.assumptions.dependence), TRIAL)
            return fit, test.problem.squared_errors(test.logits(fit))

        done = in_threads(refit, list(zip(self._folds, self.fits, strict=True)), self._n_logits)
        return [fit for fit, _ in done], np.concatenate([errors for _, errors in done])

    def _plausibilities(self, errors: list[np.ndarray]) -> np.ndarray:
        return plausibilities(errors, self._groups)

    def _held_out_losses(self, fits: list[np.ndarray]) -> np.ndarray:
        pairs = zip(self._tests, fits, strict=True)
        return np.concatenate(
            [test.problem.for_judging().evaluate(test.logits(fit)).by_case for test, fit in pairs]
        )

    @property
    def _tests(self) -> list[Ridge]:
        return [self._ridge_of(test.assuming(self.assumptions)) for _, test in self._folds]
