"""Finds the lines of a points table, with real weights.

Lines are chosen one at a time, under a smooth maximum: a case's score is
log(sum(exp(a t))) / a over its findings' totals t, and its chance of being above threshold k is
expit(score + bias_k). docs/mathematics.md gives the score test.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, logit

from molcore._data.findings import Segments
from molcore._data.knowledge import Units
from molcore._methods.points_lines import Offer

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

TURN_GAIN = 16.0
N_PARTS = 5
"""A number's lines go both ways only if that gains so much without any one part of the groups."""


class Choice(NamedTuple):
    """A line without its points: a mask of the offer's items, and 1 for findings that pass."""

    offer: Offer
    items: np.ndarray
    passing: np.ndarray

    @classmethod
    def of(cls, offer: Offer, items: np.ndarray) -> Choice:
        return cls(offer, items, offer.passing(items))

    def is_same_test(self, other: Choice) -> bool:
        return self.offer is other.offer and np.array_equal(self.items, other.items)

    @property
    def side(self) -> int:
        """1 if the values from an edge on pass, -1 if those under it do, and else 0."""
        if not self.offer.edges or self.items[-1]:
            return 0
        return -1 if self.items[0] else 1


@dataclass(frozen=True)
class PointsProblem:
    """What a points table is fitted to: the findings of all views in one list, sorted by case.

    Attributes
    ----------
    above, weight : ndarray of shape (n_cases, K-1)
        1 where the case is above the threshold, and its weight, which is 0 where that is not known.
    directions : for the offers that have one, 1 for up, -1 for down, and 0 for any shape.
    """

    offers: list[Offer]
    segments: Segments
    above: np.ndarray
    weight: np.ndarray
    group: np.ndarray
    directions: Mapping[Offer, int]

    @classmethod
    def of(
        cls, units: Units, offers: list[Offer], directions: Mapping[Offer, int]
    ) -> PointsProblem:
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
        widened = {offer: over_all_findings(offer) for offer in offers}
        return cls(
            offers=list(widened.values()),
            segments=Segments(owner[order]),
            above=above.astype(float),
            weight=np.where(is_known, (units.weight / units.weight.mean())[:, None], 0.0),
            group=units.group,
            directions={widened[offer]: sign for offer, sign in directions.items()},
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

    @property
    def slopes(self) -> np.ndarray:
        """For each line, 1 if it makes more of a number worse, -1 if milder, and else 0."""
        return np.sign(self.weights) * [choice.side for choice in self.choices]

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
        """The fit after a few steps of Fisher scoring, less any line that breaks a direction."""
        fit = self
        for _ in range(SCORING_STEPS):
            before = fit
            fit = fit.stepped()
            if before.deviance - fit.deviance < 0.1:
                break
        for choice, slope in zip(fit.choices, fit.slopes, strict=True):
            if slope * fit.problem.directions.get(choice.offer, 0) < 0:
                return fit.without(choice)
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
        """The fit without that line, which an earlier change may have dropped already."""
        places = np.flatnonzero([other is choice for other in self.choices])
        choices = tuple(other for other in self.choices if other is not choice)
        coefficients = np.delete(self.coefficients, self.problem.n_thresholds + places)
        return Fit(self.problem, choices, coefficients, self.a).improved()

    def directed(self, offer: Offer, sign: int) -> Fit:
        """The fit with the lines of this offer held to one direction from now on."""
        directions = {**self.problem.directions, offer: sign}
        return replace(self, problem=replace(self.problem, directions=directions)).improved()

    def of_cases(self, is_kept: np.ndarray) -> Fit:
        """The same lines, fitted to only the cases in this mask."""
        weight = self.problem.weight * is_kept[:, None]
        return replace(self, problem=replace(self.problem, weight=weight)).improved()

    def turning_offers(self) -> list[Offer]:
        """Those that have both a rising and a falling line."""
        slopes = set(zip((choice.offer for choice in self.choices), self.slopes, strict=True))
        return [offer for offer in self.problem.offers if {(offer, 1), (offer, -1)} <= slopes]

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

        direction = self.problem.directions.get(offer, 0)
        taken = [choice.items for choice in self.choices if choice.offer is offer]
        sets = _item_sets(offer, direction, item_scores, gram.diagonal() + RIDGE, taken)
        if not len(sets):
            return -np.inf, np.zeros(len(item_scores), bool)
        scores = sets @ item_scores
        shared = sets @ with_coefficients
        variance = ((gram @ sets.T).T * sets).sum(axis=1)
        variance -= (shared @ at.covariance * shared).sum(axis=1)
        gains = scores**2 / (np.maximum(variance, 0) + RIDGE)
        if offer.edges:  # points are given on one side of an edge, and not taken on the other
            is_of_empty_cells = sets[:, -1] > 0
            gains = np.where(is_of_empty_cells | (scores > 0), gains, 0.0)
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


def _item_sets(
    offer: Offer, direction: int, score: np.ndarray, curvature: np.ndarray, taken: list[np.ndarray]
) -> np.ndarray:
    """A row of 0 and 1 for each set of items that a further line might have.

    `taken` has the sets of the offer's lines so far. No test may stand twice.
    """
    items = np.arange(len(score))
    n_filled = len(score) - 1
    sets = [items == n_filled]
    if offer.edges:
        for cut in range(1, n_filled):
            if direction <= 0:
                sets.append(items < cut)
            if direction >= 0:
                sets.append((items >= cut) & (items < n_filled))
    if offer.names and not direction:
        sizes = range(1, min(MOST_NAMES, n_filled) + 1)
        for sign in (1, -1):
            for power in (1, 0.5):  # names go by their effect, or by how sure it is
                order = np.argsort(sign * score[:n_filled] / curvature[:n_filled] ** power)
                sets += [np.isin(items, order[:size]) for size in sizes]
    masks = np.array(sets)
    for of_a_line in taken:
        masks = masks[(masks != of_a_line).any(axis=1)]
    return masks.astype(float)


def selected(problem: PointsProblem, n_lines: int) -> Fit:
    """Lines are added while they help. Each is then swapped for a better one, if there is one.

    A number whose lines go both ways, with no clear gain by that, is then held to the better way.
    """
    weight_above = (problem.weight * problem.above).sum(axis=0)
    base_rates = (weight_above + 0.5) / (problem.weight.sum(axis=0) + 1)
    fit = Fit(problem, choices=(), coefficients=logit(base_rates), a=FIRST_SHARPNESS).improved()
    fit = _grown(fit, np.geomspace(FIRST_SHARPNESS, LAST_SHARPNESS, n_lines))

    fit = replace(fit, a=LAST_SHARPNESS).improved()
    for _ in range(SWAPPING_SWEEPS):
        for old in fit.weakest_first():
            fewer = fit.without(old)
            gain, new = fewer.best_choice()
            if gain == -np.inf:
                continue
            swapped = fewer.adding(new, fit.a)
            if swapped.cost < fit.cost - 1 and len(swapped.choices) <= n_lines:
                fit = swapped

    while (straight := _without_a_doubtful_turn(fit)) is not None:
        fit = _grown(straight, np.full(n_lines - len(straight.choices), LAST_SHARPNESS))
    return fit


def _grown(fit: Fit, sharpnesses: np.ndarray) -> Fit:
    """The fit with a further line at each sharpness, for as long as one helps."""
    for a in sharpnesses:
        gain, choice = fit.best_choice()
        if gain < LEAST_GAIN:
            break
        fit = fit.adding(choice, a)
    return fit


def _without_a_doubtful_turn(fit: Fit) -> Fit | None:
    """The fit with one more number held to a direction; None if all turns are clear."""
    for offer in fit.turning_offers():
        if offer not in fit.problem.directions and (sign := _sufficient_direction(fit, offer)):
            return fit.directed(offer, sign)
    return None


def _sufficient_direction(fit: Fit, offer: Offer) -> int:
    """A direction that fits nearly as well once some part of the groups is left out, or else 0.

    So a turn that only one city shows does not count.
    """
    _, group = np.unique(fit.problem.group, return_inverse=True)
    if group.max() + 1 < N_PARTS:
        group = np.arange(len(group))
    costs = []
    for part in range(N_PARTS):
        turning = fit.of_cases(group % N_PARTS != part)
        for sign in (1, -1):
            costs.append((turning.directed(offer, sign).deviance - turning.deviance, sign))
    cost, sign = min(costs)
    return sign if cost < TURN_GAIN else 0
