"""Finds the lines of a points table, their points, and the chances of each total.

Lines are first chosen one at a time, with real weights and a smooth maximum: a case's score is
log(sum(exp(a t))) / a over its findings' totals t, and its chance of being above threshold k is
expit(score + bias_k). docs/mathematics.md gives the score test. The weights then become small
whole numbers, judged by each case's exact highest total.
"""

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

from molcore._data.findings import Segments
from molcore._data.knowledge import Units
from molcore._methods.points_lines import Offer, cut_of

FIRST_SHARPNESS = 1.0
LAST_SHARPNESS = 4.0
"""`a` for the first line and for the last. A soft start lets views show that are not yet ahead."""
RIDGE = 0.5
BIAS_RIDGE = 1e-3
LEAST_GAIN = 8.0
COST_OF_A_NAME = 2.5
"""In units of chi-squared: what a line must gain, and each further name in its list."""
MOST_NAMES = 10
SCORING_STEPS = 5
SWAPPING_SWEEPS = 2

MOST_POINTS = 10
ROUNDING_SWEEPS = 4
PRIOR_CASES = 20
"""Each total's chances are drawn toward a logistic curve, as if this many cases lay on it."""
LEAST_CHANCE = 0.001


class Choice(NamedTuple):
    """A line without its points: a mask of the offer's items, and 1 for findings that pass."""

    offer: Offer
    items: np.ndarray
    passing: np.ndarray

    @classmethod
    def of(cls, offer: Offer, items: np.ndarray) -> Choice:
        return cls(offer, items, offer.passing(items))


class ChoiceWithPoints(NamedTuple):
    choice: Choice
    points: int

    @property
    def place(self) -> tuple[int, int]:
        """Sorts a column's lines by their edges, or else from the most points down."""
        return cut_of(self.choice.items) if self.choice.offer.edges else 0, -self.points


@dataclass(frozen=True)
class PointsProblem:
    """What a points table is fitted to: the findings of all views in one list, sorted by case.

    Attributes
    ----------
    above, weight : ndarray of shape (n_cases, K-1)
        1 where the case is above the threshold, and its weight, which is 0 where that is not known.
    """

    offers: list[Offer]
    segments: Segments
    above: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(cls, units: Units, offers: list[Offer]) -> PointsProblem:
        """Each of `offers` has a row for each of its view's findings in `units`."""
        owner = np.concatenate(list(units.owner.values()))
        order = np.argsort(owner, kind="stable")
        view_ends = np.cumsum([len(of_view) for of_view in units.owner.values()])[:-1]
        rows_in_list = dict(zip(units.owner, np.split(np.argsort(order), view_ends), strict=True))

        def over_all_findings(offer: Offer) -> Offer:
            has = offer.has.tocoo()
            cells = (rows_in_list[offer.view][has.row], has.col)
            return replace(offer, has=csr_array((has.data, cells), (len(owner), has.shape[1])))

        k = np.arange(units.n_grades - 1)
        above = k < units.low[:, None]
        is_known = above | (k >= units.high[:, None])
        return cls(
            offers=[over_all_findings(offer) for offer in offers],
            segments=Segments(owner[order]),
            above=above.astype(float),
            weight=np.where(is_known, (units.weight / units.weight.mean())[:, None], 0.0),
        )

    @property
    def n_thresholds(self) -> int:
        return int(self.above.shape[1])

    def highest(self, totals: np.ndarray) -> np.ndarray:
        """Each case's highest total."""
        return self.segments.reduce(np.maximum, totals)


class _Derivatives(NamedTuple):
    """Of a `Fit`, for Fisher scoring and for the tests of lines.

    Attributes
    ----------
    residual : each case's, summed over the thresholds.
    coupling : the Fisher information between each case's score and each coefficient.
    covariance, step : of the coefficients.
    """

    residual: np.ndarray
    coupling: np.ndarray
    covariance: np.ndarray
    step: np.ndarray


@dataclass(frozen=True)
class Fit:
    """Some lines with real weights.

    The `coefficients` are a bias for each threshold, and then a weight for each choice.
    """

    problem: PointsProblem
    choices: tuple[Choice, ...]
    coefficients: np.ndarray
    a: float

    @property
    def weights(self) -> np.ndarray:
        return self.coefficients[self.problem.n_thresholds :]

    @cached_property
    def deviance(self) -> float:
        logits, _ = self._pooled
        losses = self.problem.weight * (np.logaddexp(0, logits) - self.problem.above * logits)
        return float(2 * losses.sum() + RIDGE * (self.weights**2).sum())

    @property
    def cost(self) -> float:
        """The deviance, with what the lists of names cost."""
        further_names = sum(choice.items.sum() - 1 for choice in self.choices if choice.offer.names)
        return self.deviance + COST_OF_A_NAME * float(further_names)

    def improved(self) -> Fit:
        """The fit after a few steps of Fisher scoring."""
        fit = self
        for _ in range(SCORING_STEPS):
            before = fit
            fit = fit.stepped()
            if before.deviance - fit.deviance < 0.1:
                break
        return fit

    def stepped(self) -> Fit:
        """The fit after one step, which is halved until it helps; this one if it never does."""
        for halvings in range(5):
            coefficients = self.coefficients + self._derivatives.step / 2**halvings
            trial = replace(self, coefficients=coefficients)
            if trial.deviance < self.deviance:
                return trial
        return self

    def adding(self, choice: Choice, a: float) -> Fit:
        coefficients = np.append(self.coefficients, 0)
        return Fit(self.problem, (*self.choices, choice), coefficients, a).improved()

    def without(self, choice: Choice) -> Fit:
        place = next(place for place, other in enumerate(self.choices) if other is choice)
        choices = self.choices[:place] + self.choices[place + 1 :]
        coefficients = np.delete(self.coefficients, self.problem.n_thresholds + place)
        return Fit(self.problem, choices, coefficients, self.a).improved()

    def weakest_first(self) -> list[Choice]:
        """The choices, from the one that would be missed least, by Wald's test."""
        variances = self._derivatives.covariance.diagonal()[self.problem.n_thresholds :]
        return [self.choices[place] for place in np.argsort(self.weights**2 / variances)]

    def best_choice(self) -> tuple[float, Choice]:
        """The further line that would lower the deviance most by the score test, and its gain."""
        by_offer = [(*self._best_items(offer), offer) for offer in self.problem.offers]
        gain, items, offer = max(by_offer, key=lambda found: found[0])
        return gain, Choice.of(offer, items)

    def _best_items(self, offer: Offer) -> tuple[float, np.ndarray]:
        """The gain and the mask of the offer's best set of items."""
        at = self._derivatives
        Z = self._averaging @ offer.has
        curvature = at.coupling[:, : self.problem.n_thresholds].sum(axis=1)
        gram = Z.T @ Z.multiply(curvature[:, None]).tocsr()
        with_coefficients = Z.T @ at.coupling
        item_scores = Z.T @ at.residual - with_coefficients @ at.step

        sets = _item_sets(offer, item_scores, curvature=gram.diagonal() + RIDGE)
        scores = sets @ item_scores
        shared = sets @ with_coefficients
        variance = ((gram @ sets.T).T * sets).sum(axis=1)
        variance -= (shared @ at.covariance * shared).sum(axis=1)
        gains = scores**2 / (np.maximum(variance, 0) + RIDGE)
        if offer.edges:  # points are given on one side of an edge, and not taken on the other
            gains[1:] = np.where(scores[1:] > 0, gains[1:], 0.0)
        if offer.names:
            gains -= COST_OF_A_NAME * (sets.sum(axis=1) - 1)
        return float(gains.max()), sets[gains.argmax()] > 0

    @cached_property
    def _pooled(self) -> tuple[np.ndarray, np.ndarray]:
        """The logits of the cases, and each finding's share in its case's score."""
        segments = self.problem.segments
        totals = np.zeros(len(segments.owner))
        for choice, weight in zip(self.choices, self.weights, strict=True):
            totals += weight * choice.passing
        highest = self.problem.highest(totals)
        terms = np.exp(self.a * (totals - segments.spread(highest)))
        sums = segments.reduce(np.add, terms)
        scores = highest + np.log(sums) / self.a
        biases = self.coefficients[: self.problem.n_thresholds]
        return scores[:, None] + biases, terms / segments.spread(sums)

    @cached_property
    def _averaging(self) -> csr_array:
        """Takes a value of each finding to its mean over the case, weighted by the shares."""
        _, shares = self._pooled
        row_starts = np.append(self.problem.segments.starts, len(shares))
        return csr_array((shares, np.arange(len(shares)), row_starts))

    @cached_property
    def _derivatives(self) -> _Derivatives:
        problem = self.problem
        logits, _ = self._pooled
        chance = expit(logits)
        residual = problem.weight * (problem.above - chance)
        curvature = problem.weight * chance * (1 - chance)
        # The derivative of each case's score in each weight.
        X = np.array([self._averaging @ choice.passing for choice in self.choices])
        X = X.reshape(-1, len(chance)).T

        coupling = np.hstack([curvature, curvature.sum(axis=1)[:, None] * X])
        weight_rows = X.T @ coupling
        bias_rows = np.hstack(
            [np.diag(curvature.sum(axis=0)), weight_rows[:, : problem.n_thresholds].T]
        )
        penalty = np.repeat([BIAS_RIDGE, RIDGE], [problem.n_thresholds, len(self.choices)])
        covariance = np.linalg.inv(np.vstack([bias_rows, weight_rows]) + np.diag(penalty))

        by_case = residual.sum(axis=1)
        slope = np.concatenate([residual.sum(axis=0), X.T @ by_case - RIDGE * self.weights])
        return _Derivatives(by_case, coupling, covariance, step=covariance @ slope)


def _item_sets(offer: Offer, score: np.ndarray, curvature: np.ndarray) -> np.ndarray:
    """A row of 0 and 1 for each set of items that a line might have, the empty cell first."""
    items = np.arange(len(score))
    n_filled = len(score) - 1
    sets = [items == n_filled]
    if offer.edges:
        for cut in range(1, n_filled):
            sets += [items < cut, (items >= cut) & (items < n_filled)]
    if offer.names:
        sizes = range(1, min(MOST_NAMES, n_filled) + 1)
        for sign in (1, -1):
            for power in (1, 0.5):  # names go by their effect, or by how sure it is
                order = np.argsort(sign * score[:n_filled] / curvature[:n_filled] ** power)
                sets += [np.isin(items, order[:size]) for size in sizes]
    return np.array(sets, dtype=float)


def selected(problem: PointsProblem, n_lines: int) -> Fit:
    """Lines are added while they help. Each is then swapped for a better one, if there is one."""
    weight_above = (problem.weight * problem.above).sum(axis=0)
    base_rates = (weight_above + 0.5) / (problem.weight.sum(axis=0) + 1)
    fit = Fit(problem, choices=(), coefficients=logit(base_rates), a=FIRST_SHARPNESS).improved()
    for a in np.geomspace(FIRST_SHARPNESS, LAST_SHARPNESS, n_lines):
        gain, choice = fit.best_choice()
        if gain < LEAST_GAIN:
            break
        fit = fit.adding(choice, a)

    fit = replace(fit, a=LAST_SHARPNESS).improved()
    for _ in range(SWAPPING_SWEEPS):
        for old in fit.weakest_first():
            fewer = fit.without(old)
            _, new = fewer.best_choice()
            swapped = fewer.adding(new, fit.a)
            if swapped.cost < fit.cost - 1:
                fit = swapped
    return fit


def in_whole_points(problem: PointsProblem, fit: Fit) -> list[ChoiceWithPoints]:
    """The fit's lines at the best of several scales, and then after small changes that help."""
    if not fit.choices:
        return []
    points = _best_scaled(problem, fit)
    lines = [ChoiceWithPoints(*line) for line in zip(fit.choices, points.tolist(), strict=True)]
    totals = np.sum([_points_given(line) for line in lines], axis=0)
    error = _error(problem, totals)
    # A change must gain what one case costs on average, or it only fits noise.
    enough = 1 - 1 / len(problem.above)
    for _ in range(ROUNDING_SWEEPS):
        error_before = error
        for place, line in enumerate(lines):
            by_others = totals - _points_given(line)
            for changed in _small_changes(line):
                new_totals = by_others + _points_given(changed)
                new_error = _error(problem, new_totals)
                if new_error < error * enough:
                    lines[place] = changed
                    totals, error = new_totals, new_error
        if error == error_before:
            break
    return [line for line in lines if line.points]


def _points_given(line: ChoiceWithPoints) -> np.ndarray:
    """To each finding."""
    return line.points * line.choice.passing.astype(np.int64)


def _best_scaled(problem: PointsProblem, fit: Fit) -> np.ndarray:
    """The weights, scaled and rounded to the whole numbers of least error."""
    passing = np.array([choice.passing for choice in fit.choices]).astype(np.int64)
    largest_weight = np.abs(fit.weights).max() or 1
    factors = np.arange(MOST_POINTS / 2, 1.5 * MOST_POINTS, 0.5) / largest_weight
    rounded = [
        np.rint(fit.weights * factor).astype(int).clip(-MOST_POINTS, MOST_POINTS)
        for factor in factors
    ]
    return min(rounded, key=lambda points: _error(problem, points @ passing))


def _small_changes(line: ChoiceWithPoints) -> Iterator[ChoiceWithPoints]:
    """The line with up to two points more or fewer, and with its edge up to three places away."""
    choice, points = line
    for other in (points - 2, points - 1, points + 1, points + 2):
        if abs(other) <= MOST_POINTS:
            yield ChoiceWithPoints(choice, other)

    if not choice.offer.edges or choice.items[-1]:
        return
    items = np.arange(len(choice.items))
    n_stretches = len(items) - 1
    cut = cut_of(choice.items)
    # The order of a set decides among equally good edges, so a list would give other tables.
    for moved in set(range(max(cut - 3, 1), min(cut + 4, n_stretches))) - {cut}:
        side = items < moved if choice.items[0] else items >= moved
        yield ChoiceWithPoints(Choice.of(choice.offer, side & (items < n_stretches)), points)


def _tallies(
    problem: PointsProblem, highest: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each threshold: the weight of all cases with each total, and of those above it."""
    from_zero = highest - highest.min()
    for weight, above in zip(problem.weight.T, problem.above.T, strict=True):
        yield np.bincount(from_zero, weight), np.bincount(from_zero, weight * above)


def _error(problem: PointsProblem, totals: np.ndarray) -> float:
    """The squared error of the best chances that never fall as the highest total rises."""
    error = 0.0
    for weight, above in _tallies(problem, problem.highest(totals)):
        occurs = weight > 0
        weight, above = weight[occurs], above[occurs]
        chance = isotonic_regression(above / weight, weights=weight).x
        error += (above * (1 - 2 * chance) + weight * chance**2).sum()
    return float(error)


def chances_by_total(problem: PointsProblem, highest: np.ndarray) -> np.ndarray:
    """P(grade > k), to three decimals, for each total in the range of `highest`."""
    columns = []
    for weight, above in _tallies(problem, highest):
        prior_above = _logistic_curve(weight, above) * PRIOR_CASES
        with_prior = weight + PRIOR_CASES
        chance = (above + prior_above) / with_prior
        columns.append(isotonic_regression(chance, weights=with_prior).x)
    in_order = np.minimum.accumulate(np.column_stack(columns), axis=1)
    return in_order.clip(LEAST_CHANCE, 1 - LEAST_CHANCE).round(3)


def _logistic_curve(weight: np.ndarray, above: np.ndarray) -> np.ndarray:
    """For each total, the chance of being above by a logistic regression on the total."""
    x = np.linspace(-10, 10, len(weight))[:, None]
    is_above = np.repeat([0, 1], len(x))
    sample_weight = np.concatenate([weight - above, above]) + 0.05 / len(weight)
    curve = LogisticRegression().fit(np.vstack([x, x]), is_above, sample_weight)
    return np.asarray(expit(curve.decision_function(x)))
