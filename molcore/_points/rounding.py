"""From real weights to small whole numbers, judged by each case's exact highest total."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from molcore._points.problem import Choice, PointsProblem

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
