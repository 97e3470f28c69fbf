"""Simulated data with known truth: the four synthetic sets of the max-ordinal paper."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr

from molcore._data.cases import Cases
from molcore._data.scale import grade_probabilities
from molcore.errors import MolError, did_you_mean

__all__ = ["SYNTHETIC_SETS", "Simulated", "make_synthetic"]


VIEW_NAMES = "xzw"
NOISE = 0.125
# The limits between five grades, between ten, and between the five rings of the circle.
FIVE = (-1.0, -0.1, 0.25, 1.0)
TEN = (-5.0, -2.5, -1.0, -0.4, 0.1, 0.5, 1.1, 3.0, 6.0)
RINGS = tuple(k / 5 * np.sqrt(2) / 2 for k in range(1, 5))


@dataclass(frozen=True)
class _View:
    """Points in the unit cube, graded by cutting a noisy score at fixed limits."""

    n_features: int
    score: Callable[[np.ndarray], np.ndarray]
    limits: tuple[float, ...]
    noise: float


def _hyperbola(dim: int, limits: tuple[float, ...]) -> _View:
    return _View(dim, lambda x: 10 ** (dim - 1) * np.prod(x - 0.5, axis=1), limits, NOISE)


_CIRCLES = {
    "centred": _View(2, lambda x: np.linalg.norm(x - 0.5, axis=1), RINGS, NOISE**2),
    "literal": _View(2, lambda x: np.linalg.norm(x, axis=1), RINGS, NOISE),
}
_H25 = _hyperbola(2, FIVE)
_H35 = _hyperbola(3, FIVE)
_H410 = _hyperbola(4, TEN)
# Each set's size in the paper, and its views. None stands for the circle.
_SETS: dict[str, tuple[int, tuple[_View | None, ...]]] = {
    "H2,5H2,5": (1000, (_H25, _H25)),
    "C2,5H3,5": (1000, (None, _H35)),
    "H4,10H4,10": (2000, (_H410, _H410)),
    "H3,5C2,5H3,5": (1000, (_H35, None, _H35)),
}
SYNTHETIC_SETS = tuple(_SETS)


@dataclass(frozen=True)
class Simulated:
    """Simulated cases, with the truth that real records hide.

    Attributes
    ----------
    cases : Cases
        They hold no grades of findings.
    y : ndarray of shape (n_cases,)
    scale : list of int
    finding_grades : dict of ndarray
        Per view, the hidden grade of each row of `cases.findings(view)`.
    proba : ndarray of shape (n_cases, n_grades)
        The true distribution of each case's grade.
    """

    cases: Cases
    y: np.ndarray
    scale: list[int]
    finding_grades: dict[str, np.ndarray]
    proba: np.ndarray

    @property
    def bayes_grades(self) -> np.ndarray:
        """The median of each case's true distribution: the best prediction under MAE."""
        return 1 + (np.cumsum(self.proba, axis=1) < 0.5).sum(axis=1)

    @property
    def bayes_floor(self) -> float:
        """The expected MAE of `bayes_grades`, which no model can beat."""
        distance = np.abs(self.bayes_grades[:, None] - np.array(self.scale))
        return float((distance * self.proba).sum(axis=1).mean())


def make_synthetic(
    name: str,
    n_cases: int | None = None,
    *,
    single_view: float = 0.1,
    circle: str = "centred",
    random_state: int | None = None,
) -> Simulated:
    """Simulate one of `SYNTHETIC_SETS`, in random order.

    Parameters
    ----------
    n_cases : int, optional
        By default the paper's size: 1,000, or 2,000 for "H4,10H4,10".
    single_view : float
        The share of cases that have one view, divided equally among the views. The rest have all
        views, so 0 is the paper's extreme case.
    circle : {"centred", "literal"}
        The radius is taken from the square's centre with noise sd 0.125^2, or, as the paper's
        text reads, from the origin with sd 0.125.
    """
    if name not in _SETS:
        raise MolError(f"There is no set {name!r}.{did_you_mean(name, _SETS)}")
    if circle not in _CIRCLES or not 0 <= single_view <= 1:
        raise MolError("circle must be 'centred' or 'literal', and single_view from 0 to 1.")
    usual_size, views = _SETS[name]
    n_cases = usual_size if n_cases is None else n_cases
    rng = np.random.default_rng(random_state)
    place = rng.permutation(n_cases)
    has_all_views = place >= round(single_view * n_cases)

    chosen = [view or _CIRCLES[circle] for view in views]
    y = np.ones(n_cases, dtype=np.int64)
    not_above = np.ones((n_cases, len(chosen[0].limits)))
    tables, finding_grades = {}, {}
    for number, view in enumerate(chosen):
        label = VIEW_NAMES[number]
        owner = np.flatnonzero(has_all_views | (place % len(chosen) == number))
        x = rng.random((len(owner), view.n_features))
        score = view.score(x)
        finding_grades[label] = 1 + np.searchsorted(view.limits, rng.normal(score, view.noise))
        y[owner] = np.maximum(y[owner], finding_grades[label])
        not_above[owner] *= ndtr((np.array(view.limits) - score[:, None]) / view.noise)
        columns = [f"{label}{i + 1}" for i in range(view.n_features)]
        tables[label] = pd.DataFrame(x, index=owner, columns=columns).assign(case=owner)

    return Simulated(
        cases=Cases.from_findings(tables, case="case", ids=pd.RangeIndex(n_cases)),
        y=y,
        scale=list(range(1, not_above.shape[1] + 2)),
        finding_grades=finding_grades,
        proba=grade_probabilities(1 - not_above),
    )
