"""From probabilities to a grade, so that a more severe distribution never gets a lower grade."""

import numpy as np


def grade_by(proba: np.ndarray, costs: np.ndarray, cuts: np.ndarray | None = None) -> np.ndarray:
    """The ranks of least expected cost or, with `cuts`, the number of them that each case passes.

    `costs` has a row for each true grade. A case passes cut k if P(grade > k) is above it.
    """
    if cuts is None:
        return (proba @ costs).argmin(axis=1)
    return (chances_above(proba) > cuts).sum(axis=1)


def is_monotone(costs: np.ndarray) -> bool:
    """Whether a step up the scale always pays better, the more severe the truth is.

    Then the grade of least expected cost can only rise with the distribution. It is so for MAE,
    MSE and any cost that is convex in the distance, and not for AMAE.
    """
    return bool((np.diff(np.diff(costs, axis=1), axis=0) <= 1e-9 * np.abs(costs).max()).all())


def monotone_cuts(costs: np.ndarray, proba: np.ndarray) -> np.ndarray | None:
    """The cuts of least expected cost over cases like these; None if the costs need no cuts.

    The cost of a grade is that of the lowest plus that of each step up. Each step is settled alone,
    by the cut that saves most when the cases above it take that step.
    """
    if is_monotone(costs):
        return None
    proba = proba[~np.isnan(proba).any(axis=1)]
    cuts = []
    for above, step in zip(chances_above(proba).T, (proba @ np.diff(costs, axis=1)).T, strict=True):
        levels, level = np.unique(-above, return_inverse=True)  # the riskiest first
        edges = np.concatenate([[1.0], -levels, [0.0]])
        n_passing = int(np.cumsum([0.0, *np.bincount(level, step, len(levels))]).argmin())
        cuts.append((edges[n_passing] + edges[n_passing + 1]) / 2)
    return np.array(cuts)


def chances_above(proba: np.ndarray) -> np.ndarray:
    """P(grade > k), shape (n, K-1)."""
    return np.cumsum(proba[:, :0:-1], axis=1)[:, ::-1]


def expected_ranks(proba: np.ndarray) -> np.ndarray:
    return proba @ np.arange(proba.shape[1])
