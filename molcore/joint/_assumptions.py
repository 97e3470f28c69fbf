"""What a fit takes as given about the cases, whichever scorer it uses."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
from scipy.special import softmax

from molcore._statistics import Estimate
from molcore.columns._encoded import Encoded

DEPENDENCES = (1.0, 1.5, 2.5, 5.0, 10.0)
EVEN_CREDITS = (0.0, 0.25, 1.0)
"""The values that are tried."""
USUAL_EVEN_CASES = 1_000
"""Before any data, the weight that is spread evenly is expected to be that of so many cases."""
LEAST_EVEN_CREDIT = 0.05
RULED_OUT = 0.005
"""A value that is less plausible than this is given up, and so are those beyond it."""

Found = TypeVar("Found")

Signs = Mapping[Hashable, int]
"""For some of the user's columns: 1 if more is never milder, -1 if it is never worse."""


@dataclass(frozen=True)
class Assumptions:
    """The settings of the objective. They name columns, so another fit can take them over.

    Attributes
    ----------
    dependence : `a` in the formulas.
    wrong_share : the chance that a recorded grade was drawn at random from the scale.
    even_credit : a further weight of each case, which training spreads evenly over its findings.
    declared : the directions that the user has set, with 0 for a number that is to have none.
    learned : for each view, the directions of other numbers, in which the cases show no turn.
    """

    dependence: float = 1.0
    wrong_share: float = 0.0
    even_credit: float = 0.0
    declared: Signs = field(default_factory=dict)
    learned: Mapping[str, Signs] = field(default_factory=dict)

    def signs(self, view: str, X: Encoded) -> dict[int, int]:
        """The direction of each number of `X` that has one, by its position."""
        of_columns = {**self.learned.get(view, {}), **self.declared}
        return {
            position: of_columns[column]
            for position, column in X.measured.items()
            if of_columns.get(column)
        }

    def with_only_declared(self) -> Assumptions:
        return replace(self, learned={})


def plausibilities(losses: Sequence[np.ndarray], groups: np.ndarray) -> np.ndarray:
    """For each setting, how plausible it is that it is as good as the best, from 0 to 1.

    `losses` has each setting's loss in the same held-out cases. The p-value is squared, or many
    settings that are all a little worse would outweigh the best.
    """
    best = min(losses, key=np.sum)
    return np.array([Estimate.of_cases(loss - best, groups).p_value for loss in losses]) ** 2


def weigh_values(
    values: Sequence[float],
    attempt: Callable[[float], Found],
    plausible: Callable[[list[Found]], np.ndarray],
) -> np.ndarray:
    """Try the values in order until one is ruled out, and return each one's weight."""
    found: list[Found] = []
    for value in values:
        found.append(attempt(value))
        weights = plausible(found)
        if weights[-1] < RULED_OUT:
            break
    weights = np.where(weights < RULED_OUT, 0.0, weights)
    return np.pad(weights, (0, len(values) - len(weights)))


def mean_dependence(
    attempt: Callable[[float], Found], plausible: Callable[[list[Found]], np.ndarray]
) -> float:
    """The geometric mean of the dependences that the cases cannot tell apart.

    The best one alone would change with the folds, and the findings' grades with it. Before
    any data, a value weighs its inverse, so independence is the likeliest.
    """
    weights = weigh_values(DEPENDENCES, attempt, plausible) / DEPENDENCES
    return round(float(np.exp(np.average(np.log(DEPENDENCES), weights=weights))), 1)


def mean_even_credit(
    attempt: Callable[[float], Found],
    plausible: Callable[[list[Found]], np.ndarray],
    n_cases: int,
) -> float:
    """The mean of the credits that the cases cannot tell apart.

    Many cases tell their findings apart unaided, so they get one only if they clearly gain.
    """
    weights = weigh_values(EVEN_CREDITS, attempt, plausible)
    credits = np.array(EVEN_CREDITS)[weights > 0]
    weights = softmax(np.log(weights[weights > 0]) - credits * n_cases / USUAL_EVEN_CASES)
    credit = round(float(weights @ credits), 2)
    return credit if credit >= LEAST_EVEN_CREDIT else 0.0
