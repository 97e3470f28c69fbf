"""Turns the real weights of a points table into whole points, and finds the chances of each total.

Points are judged by each case's exact highest total.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from molcore._methods.points_lines import cut_of
from molcore._methods.points_search import Choice, Fit, PointsProblem

MOST_POINTS = 10
ROUNDING_SWEEPS = 4
ROUNDING_ERROR = 1e-9
PRIOR_CASES = 20
"""Each total's chances are drawn toward a logistic curve, as if this many cases lay on it."""
LEAST_CHANCE = 0.001


class ChoiceWithPoints(NamedTuple):
    choice: Choice
    points: int

    @property
    def place(self) -> tuple[int, int]:
        """Sorts a column's lines by their edges, or else from the most points down."""
        return cut_of(self.choice.items) if self.choice.offer.edges else 0, -self.points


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
            others = [other.choice for other in lines if other is not line]
            for changed in _small_changes(line, sign=np.sign(fit.weights[place])):
                if any(map(changed.choice.is_same_test, others)):
                    continue
                new_totals = by_others + _points_given(changed)
                new_error = _error(problem, new_totals)
                if new_error < error * enough:
                    lines[place] = changed
                    totals, error = new_totals, new_error
        if error == error_before:
            break
    return _without_idle_lines(problem, [line for line in lines if line.points], enough)


def _without_idle_lines(
    problem: PointsProblem, lines: list[ChoiceWithPoints], enough: float
) -> list[ChoiceWithPoints]:
    """Drop the lines that do not lower the error to the share `enough` of what it is without them.

    Where one edge parts two grades cleanly, the search adds its neighbours to make it steeper.
    """
    totals = np.sum([_points_given(line) for line in lines], axis=0)
    for line in sorted(lines, key=lambda line: abs(line.points)):
        by_others = totals - _points_given(line)
        if _error(problem, totals) >= enough * _error(problem, by_others) - ROUNDING_ERROR:
            lines = [other for other in lines if other is not line]
            totals = by_others
    return lines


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


def _small_changes(line: ChoiceWithPoints, sign: float) -> Iterator[ChoiceWithPoints]:
    """The line with up to two points more or fewer, and with its edge up to three places away.

    A line that has an edge keeps the `sign` of its weight, and so its direction.
    """
    choice, points = line
    for other in (points - 2, points - 1, points + 1, points + 2):
        keeps_direction = not choice.side or np.sign(other) in (0, sign)
        if abs(other) <= MOST_POINTS and keeps_direction:
            yield ChoiceWithPoints(choice, other)

    if not choice.side:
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
