"""Chooses the lines one at a time, with real weights and a smooth maximum.

A case's score is log(sum(exp(a t))) / a over its findings' totals t, and its chance of being above
threshold k is expit(score + bias_k). docs/mathematics.md gives the score test.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, logit

from molcore._points.lines import Offer
from molcore._points.problem import Choice, PointsProblem

SHARPNESS = (1.0, 4.0)
"""`a` for the first line and for the last. A soft start lets views show that are not yet ahead."""
RIDGE = 0.5
LEAST_GAIN, COST_OF_A_NAME = 8.0, 2.5
"""In units of chi-squared: what a line must gain, and each further name in its list."""
MOST_NAMES = 10
STEPS = 5


@dataclass(frozen=True)
class Fit:
    """The `coefficients` are a bias for each threshold, and then a weight for each choice."""

    problem: PointsProblem
    choices: tuple[Choice, ...]
    coefficients: np.ndarray
    a: float

    @property
    def weights(self) -> np.ndarray:
        return self.coefficients[self.problem.above.shape[1] :]

    @cached_property
    def _pooled(self) -> tuple[np.ndarray, np.ndarray]:
        """The logits of the cases, and each finding's share in its case's score."""
        segments = self.problem.segments
        totals = np.zeros(len(segments.owner))
        for choice, weight in zip(self.choices, self.weights, strict=True):
            totals += weight * choice.passing
        top = self.problem.highest(totals)
        shares = np.exp(self.a * (totals - segments.spread(top)))
        sums = segments.reduce(np.add, shares)
        biases = self.coefficients[: self.problem.above.shape[1]]
        return (top + np.log(sums) / self.a)[:, None] + biases, shares / segments.spread(sums)

    @cached_property
    def deviance(self) -> float:
        logits, problem = self._pooled[0], self.problem
        losses = problem.weight * (np.logaddexp(0, logits) - problem.above * logits)
        return float(2 * losses.sum() + RIDGE * (self.weights**2).sum())

    @cached_property
    def _averaging(self) -> csr_array:
        """Takes a value of each finding to its mean over the case, weighted by the shares."""
        n = len(shares := self._pooled[1])
        return csr_array((shares, np.arange(n), np.append(self.problem.segments.starts, n)))

    @cached_property
    def _derivatives(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The cases' residuals and coupling to the coefficients, the covariance, and the step."""
        chance, problem = expit(self._pooled[0]), self.problem
        residual = problem.weight * (problem.above - chance)
        curvature = problem.weight * chance * (1 - chance)
        X = np.array([self._averaging @ c.passing for c in self.choices]).reshape(-1, len(chance)).T
        coupling, K = np.hstack([curvature, curvature.sum(axis=1)[:, None] * X]), chance.shape[1]
        by_weights = X.T @ coupling
        by_biases = np.hstack([np.diag(curvature.sum(axis=0)), by_weights[:, :K].T])
        penalty = np.diag([1e-3] * K + [RIDGE] * len(self.choices))
        covariance = np.linalg.inv(np.vstack([by_biases, by_weights]) + penalty)
        slope = np.r_[residual.sum(axis=0), X.T @ residual.sum(axis=1) - RIDGE * self.weights]
        return residual.sum(axis=1), coupling, covariance, covariance @ slope

    def improved(self) -> Fit:
        """After a few steps of Fisher scoring."""
        fit = self
        for _ in range(STEPS):
            steps = (fit.coefficients + fit._derivatives[3] / 2**halved for halved in range(5))
            tried = (Fit(fit.problem, fit.choices, each, fit.a) for each in steps)
            before, fit = fit, next((new for new in tried if new.deviance < fit.deviance), fit)
            if before.deviance - fit.deviance < 0.1:
                break
        return fit

    def best_choice(self) -> tuple[float, Choice]:
        """The further line that would lower the deviance most by the score test, and its gain."""
        gain, offer, items = max(map(self._best_of, self.problem.offers), key=lambda best: best[0])
        return gain, Choice.of(offer, items)

    def _best_of(self, offer: Offer) -> tuple[float, Offer, np.ndarray]:
        residual, coupling, covariance, step = self._derivatives
        Z = self._averaging @ offer.has
        curvature = coupling[:, : self.problem.above.shape[1]].sum(axis=1)
        gram, cross = Z.T @ Z.multiply(curvature[:, None]).tocsr(), Z.T @ coupling
        score = Z.T @ residual - cross @ step
        sets = _candidates(offer, score, gram.diagonal() + RIDGE)
        shared = sets @ cross
        variance = ((gram @ sets.T).T * sets).sum(axis=1)
        variance -= (shared @ covariance * shared).sum(axis=1)
        gains = (sets @ score) ** 2 / (np.maximum(variance, 0) + RIDGE)
        if offer.edges:  # points are given on one side of an edge, and not taken on the other
            gains[1:] *= (sets @ score)[1:] > 0
        gains -= COST_OF_A_NAME * (sets.sum(axis=1) - 1) * bool(offer.names)
        return float(gains.max()), offer, sets[gains.argmax()] > 0

    def weakest(self) -> list[int]:
        """The places of the choices, from the one that would be missed least, by Wald's test."""
        variances = self._derivatives[2].diagonal()[self.problem.above.shape[1] :]
        return list(np.argsort(self.weights**2 / variances))

    def adding(self, choice: Choice, a: float) -> Fit:
        coefficients = np.append(self.coefficients, 0)
        return Fit(self.problem, (*self.choices, choice), coefficients, a).improved()

    def without(self, place: int) -> Fit:
        choices = self.choices[:place] + self.choices[place + 1 :]
        coefficients = np.delete(self.coefficients, self.problem.above.shape[1] + place)
        return Fit(self.problem, choices, coefficients, self.a).improved()

    @property
    def cost(self) -> float:
        """The deviance, with what the lists of names cost."""
        names = sum(choice.items.sum() - 1 for choice in self.choices if choice.offer.names)
        return self.deviance + COST_OF_A_NAME * float(names)


def _candidates(offer: Offer, score: np.ndarray, curvature: np.ndarray) -> np.ndarray:
    """A row of 0 and 1 for each set of items that a line might have."""
    n, places = len(score) - 1, np.arange(len(score))
    sets = [places == n]
    for cut in range(1, n) if offer.edges else ():
        sets += [places < cut, (places >= cut) & (places < n)]
    for sign in (1, -1) if offer.names else ():
        # Names go by their own effect, or by how sure it is.
        for order in (np.argsort(sign * score[:n] / curvature[:n] ** p) for p in (1, 0.5)):
            sets += [np.isin(places, order[:size]) for size in range(1, min(MOST_NAMES, n) + 1)]
    return np.array(sets, dtype=float)


def selected(problem: PointsProblem, n_lines: int) -> Fit:
    """Lines are added while they help. Each is then swapped for a better one, if there is one."""
    rates = ((problem.weight * problem.above).sum(axis=0) + 0.5) / (problem.weight.sum(axis=0) + 1)
    fit = Fit(problem, (), logit(rates), SHARPNESS[0]).improved()
    for a in np.geomspace(*SHARPNESS, n_lines):
        gain, choice = fit.best_choice()
        if gain < LEAST_GAIN:
            break
        fit = fit.adding(choice, a)
    fit = Fit(problem, fit.choices, fit.coefficients, SHARPNESS[1]).improved()
    for _ in range(2):
        for old in [fit.choices[place] for place in fit.weakest()]:
            fewer = fit.without([choice is old for choice in fit.choices].index(True))
            swapped = fewer.adding(fewer.best_choice()[1], fit.a)
            fit = swapped if swapped.cost < fit.cost - 1 else fit
    return fit
