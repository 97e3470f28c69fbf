"""What a points table is fitted to: all findings in one list, sorted by their case."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.sparse import csr_array
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from molcore._data.knowledge import Units
from molcore._data.segments import Segments
from molcore._points.lines import Offer


class Choice(NamedTuple):
    """A line without its points: a mask of the offer's items, and the findings that pass."""

    offer: Offer
    items: np.ndarray
    passing: np.ndarray

    @classmethod
    def of(cls, offer: Offer, items: np.ndarray) -> Choice:
        return cls(offer, items, offer.passing(items))


@dataclass(frozen=True)
class PointsProblem:
    """`above` and `weight` have shape (n_cases, K-1). The weight is 0 where it is not known."""

    offers: list[Offer]
    segments: Segments
    above: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(cls, units: Units, offers: list[Offer]) -> PointsProblem:
        """Each offer has a row for each of its view's findings in `units`."""
        owner = np.concatenate(list(units.owner.values()))
        order, views = np.argsort(owner, kind="stable"), list(units.owner)
        starts = np.cumsum([0, *map(len, units.owner.values())])
        places = np.argsort(order)

        def spread(offer: Offer) -> Offer:
            cells, shape = offer.has.tocoo(), (len(owner), offer.has.shape[1])
            rows = places[starts[views.index(offer.view)] + cells.row]
            return replace(offer, has=csr_array((cells.data, (rows, cells.col)), shape=shape))

        k = np.arange(units.n_grades - 1)
        above = k < units.low[:, None]
        known = above | (k >= units.high[:, None])
        weight = known * (units.weight / units.weight.mean())[:, None]
        return cls(list(map(spread, offers)), Segments(owner[order]), above * 1.0, weight)

    def highest(self, totals: np.ndarray) -> np.ndarray:
        """Each case's highest total."""
        return self.segments.reduce(np.maximum, totals)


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


MOST_POINTS = 10
SWEEPS = 4
PRIOR_CASES = 20
"""Each total's chances are drawn toward a logistic curve, as if this many cases lay on it."""
STEP = 0.001


def in_whole_points(
    problem: PointsProblem, choices: list[Choice], weights: np.ndarray
) -> tuple[list[Choice], np.ndarray]:
    """The best of several scales, and then small changes of points and edges while they help."""
    if not choices:
        return [], np.zeros(0, int)
    passing = np.array([choice.passing for choice in choices]).astype(np.int64)
    largest = np.arange(MOST_POINTS / 2, 1.5 * MOST_POINTS, 0.5) / (np.abs(weights).max() or 1)
    scaled = (np.rint(weights * s).astype(int).clip(-MOST_POINTS, MOST_POINTS) for s in largest)
    points = min(scaled, key=lambda each: _error(problem, each @ passing))
    totals = points @ passing
    error = _error(problem, totals)
    for _ in range(SWEEPS):
        before = error
        for place in range(len(choices)):
            rest = totals - points[place] * passing[place]
            for choice, number in list(_changes(choices[place], points[place])):
                new = rest + number * (own := choice.passing.astype(np.int64))
                # A change must gain what one case costs on average, or it only fits noise.
                if (new_error := _error(problem, new)) < error * (1 - 1 / len(problem.above)):
                    choices[place], points[place], passing[place] = choice, number, own
                    totals, error = new, new_error
        if error == before:
            break
    return [c for c, number in zip(choices, points, strict=True) if number], points[points != 0]


def _changes(choice: Choice, points: int) -> Iterator[tuple[Choice, int]]:
    for number in (points - 2, points - 1, points + 1, points + 2):
        if abs(number) <= MOST_POINTS:
            yield choice, number
    if choice.offer.edges and not choice.items[-1]:
        n, places = len(choice.items) - 1, np.arange(len(choice.items))
        cut = int(choice.items.sum() if choice.items[0] else choice.items.argmax())
        for moved in set(range(max(cut - 3, 1), min(cut + 4, n))) - {cut}:
            items = ((places < moved) == choice.items[0]) & (places < n)
            yield Choice.of(choice.offer, items), points


def _tallies(
    problem: PointsProblem, highest: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each threshold: the weight of all cases with each total, and of those above it."""
    places = highest - highest.min()
    for weight, above in zip(problem.weight.T, problem.above.T, strict=True):
        yield np.bincount(places, weight), np.bincount(places, weight * above)


def _error(problem: PointsProblem, totals: np.ndarray) -> float:
    """The squared error of the best chances that never fall as the highest total rises."""
    error = 0.0
    for every, above in _tallies(problem, problem.highest(totals)):
        every, above = every[every > 0], above[every > 0]
        chance = isotonic_regression(above / every, weights=every).x
        error += (above * (1 - 2 * chance) + every * chance**2).sum()
    return float(error)


def chances_by_total(problem: PointsProblem, highest: np.ndarray) -> np.ndarray:
    """P(grade > k), to three decimals, for each total in the range of `highest`."""
    columns = []
    for every, above in _tallies(problem, highest):
        x = np.linspace(-10, 10, len(every))[:, None]
        weights = np.r_[every - above, above] + 0.05 / len(every)
        curve = LogisticRegression().fit(np.r_[x, x], np.arange(2).repeat(len(x)), weights)
        prior = expit(curve.decision_function(x)) * PRIOR_CASES
        drawn = (above + prior) / (every + PRIOR_CASES)
        columns.append(isotonic_regression(drawn, weights=every + PRIOR_CASES).x)
    return np.minimum.accumulate(np.column_stack(columns), axis=1).clip(STEP, 1 - STEP).round(3)
