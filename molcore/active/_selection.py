"""Ranks the candidates by several criteria at once, and picks a batch, one query at a time.

A decision matrix has a row per alternative and a column per criterion. Larger values are
preferred, equal values are indifferent, and NaN is incomparable. The relations and the indices of
dominance are definitions 1 to 4 of Wang and Kwong (2014).
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from molcore._data.cases import Cases, require_cases
from molcore._data.splits import sample
from molcore._statistics import Seed, seeded_generator
from molcore.active._candidates import Candidates
from molcore.active._criteria import CRITERIA, DEFAULT, WITHOUT_MODEL, WITHOUT_WEIGHTS, Criterion
from molcore.active._queries import OpenQueries, Queries
from molcore.errors import MolError, did_you_mean

STRATEGIES = ("dominance", "weighted-sum", "random")
SHORTLIST = 10_000
"""A pool with more candidates is first cut down to this many."""
MOST_LOGITS = 12_000
"""Variance reduction holds a vector for each threshold of each candidate, and at most this many."""

Criteria = Mapping[Any, float] | Sequence[str | Criterion]
"""Names or `Criterion` objects, or a dict that gives each of those a weight."""
Matrix = dict[Criterion, np.ndarray]
"""The decision matrix: each criterion's value for each candidate."""


def suggest(
    model: BaseEstimator | None,
    pool: Cases,
    n: int = 10,
    *,
    graded: Cases | None = None,
    criteria: Criteria | None = None,
    strategy: str = "dominance",
    query: str = "case",
    budget: float | None = None,
    costs: Mapping[str, float] | None = None,
    distances: Distances | None = None,
    random_state: Seed = None,
) -> pd.DataFrame:
    """The queries most worth an expert's time, best first.

    Parameters
    ----------
    model : a fitted estimator, or None to cover the kinds of case while too little is graded.
    pool : the ungraded cases. Their findings and pieces that have a grade are not picked.
    n : the most queries to pick.
    graded : the cases that have a grade. Picks differ from them, and are never among them.
    criteria : names or `Criterion` objects, or a dict that gives each a weight.
    strategy : {"dominance", "weighted-sum", "random"}
    query : {"case", "finding", "piece", "mixed"}
    budget : the most that the picks may cost together.
    costs : the cost of a "case" (default 1), a "finding" (0.5) and a "piece" (0.25). Where pieces
        of a text may be picked, the defaults follow the length, and an average case costs 1.
    distances : the distances between relations, for the strategy "dominance".

    Returns
    -------
    DataFrame with the columns `case` (the id), `position` (in the pool), `view` and `finding`
    (missing for a whole case), `cost`, `reason`, and the value of each criterion. Where pieces may
    be picked, it also has their `column` and place, as `Cases.with_piece_grades` takes them.
    """
    require_cases(pool, "pool")
    if graded is not None:
        require_cases(graded, "graded")
    if strategy not in STRATEGIES:
        raise MolError(f"strategy must be one of {', '.join(STRATEGIES)}, not {strategy!r}.")
    if n < 1 or (budget is not None and not budget > 0):
        raise MolError("n and budget must be positive.")

    rng = seeded_generator(random_state)
    offered = OpenQueries(model, pool, graded, query, costs, rng)
    queries = offered.queries
    candidates = offered.candidates(rng)
    is_random = strategy == "random" or not len(candidates)
    weights = {} if is_random else _weights(criteria, candidates)
    ranking = _Ranking(weights, strategy, distances)

    size = _shortlist_size(n, weights, model)
    if len(candidates) > size:
        rows, typical = _shortlist(candidates, queries, ranking, size, rng)
        candidates = candidates.shortlisted(rows, typical)
        queries = queries.take(rows)

    matrix = _scores(list(weights), candidates, queries)
    defined = _without_undefined(matrix)
    if criteria is not None and len(defined) < len(matrix):
        name = next(criterion.name for criterion in matrix if criterion not in defined)
        raise MolError(f"The criterion {name!r} is not defined for this model and query.")

    picks, notes = _pick(candidates, queries, defined, ranking, n=n, budget=budget, rng=rng)
    return queries.take(picks).table(pool, query).join(notes)


@dataclass(frozen=True)
class _Ranking:
    """How the criteria are combined."""

    weights: dict[Criterion, float]
    strategy: str
    distances: Distances | None

    def merit(self, matrix: Matrix) -> np.ndarray:
        """A value for each candidate. Larger is better."""
        values = np.column_stack(list(matrix.values()))
        weight = np.array([self.weights[criterion] for criterion in matrix])
        if self.strategy == "dominance":
            dominated, dominating = dominance_indices(values, weight / weight.sum(), self.distances)
            return dominating - dominated

        finite = np.isfinite(values)
        lowest = values.min(axis=0, where=finite, initial=np.inf)
        highest = values.max(axis=0, where=finite, initial=-np.inf)
        with np.errstate(invalid="ignore", divide="ignore"):
            scaled = (values - lowest) / (highest - lowest)
        return np.nan_to_num(scaled, nan=0.0, posinf=1.0, neginf=0.0) @ weight


def _pick(
    candidates: Candidates,
    queries: Queries,
    matrix: Matrix,
    ranking: _Ranking,
    *,
    n: int,
    budget: float | None,
    rng: np.random.Generator,
) -> tuple[np.ndarray, pd.DataFrame]:
    """The rows of the picks, best first, and a table with the reason and the values of each."""
    changing = [criterion for criterion in matrix if criterion.per_pick]
    order = rng.permutation(len(candidates))  # it breaks ties
    is_open = np.ones(len(candidates), dtype=bool)
    budget_left = np.inf if budget is None else budget
    picks: list[int] = []
    notes = []
    while len(picks) < n:
        is_affordable = queries.cost <= budget_left + 1e-9
        rows = order[(is_open & is_affordable)[order]]
        if not len(rows):
            break
        remaining = {criterion: values[rows] for criterion, values in matrix.items()}
        best = int(ranking.merit(remaining).argmax()) if matrix else 0
        pick = rows[best]
        picks.append(pick)
        notes.append([_reason(remaining, best), *(values[pick] for values in matrix.values())])

        budget_left -= queries.cost[pick]
        is_open &= ~queries.overlapping(pick)
        if changing:
            candidates.note_pick(pick)
            matrix = matrix | _scores(changing, candidates, queries)
    columns = ["reason", *(criterion.name for criterion in matrix)]
    return np.array(picks, dtype=int), pd.DataFrame(notes, columns=columns)


def _weights(criteria: Criteria | None, candidates: Candidates) -> dict[Criterion, float]:
    """The criteria that were asked for, or else those that suit the model, with their weights."""
    if criteria is None and candidates.model is None:
        criteria = WITHOUT_MODEL
    elif criteria is None:
        criteria = DEFAULT if candidates.has_weights else WITHOUT_WEIGHTS
    if not isinstance(criteria, Mapping):
        criteria = dict.fromkeys([criteria] if isinstance(criteria, str) else criteria, 1.0)
    if not criteria or not all(np.isfinite(weight) and weight > 0 for weight in criteria.values()):
        raise MolError("There must be at least one criterion, and each needs a positive weight.")
    return {_resolve(criterion): weight for criterion, weight in criteria.items()}


def _resolve(criterion: str | Criterion) -> Criterion:
    if isinstance(criterion, Criterion):
        return criterion
    if criterion not in CRITERIA:
        raise MolError(f"There is no criterion {criterion!r}.{did_you_mean(criterion, CRITERIA)}")
    return CRITERIA[criterion]


def _scores(criteria: list[Criterion], candidates: Candidates, queries: Queries) -> Matrix:
    matrix = {}
    for criterion in criteria:
        values = np.asarray(criterion.score(candidates), dtype=float)
        if values.shape != (len(candidates),):
            raise MolError(f"The criterion {criterion.name!r} must give one value per candidate.")
        matrix[criterion] = values / queries.cost if criterion.per_cost else values
    return matrix


def _without_undefined(matrix: Matrix) -> Matrix:
    return {criterion: values for criterion, values in matrix.items() if not np.isnan(values).all()}


def _shortlist_size(n: int, weights: dict[Criterion, float], model: BaseEstimator | None) -> int:
    size = SHORTLIST
    if CRITERIA["variance-reduction"] in weights and model is not None:
        size = min(size, MOST_LOGITS // (len(model.classes_) - 1))
    return max(size, 5 * n)


def _shortlist(
    candidates: Candidates, queries: Queries, ranking: _Ranking, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Half the best by the cheap criteria; half at random, so that the others keep a choice.

    Returns the rows, and a mask of those among them that were drawn at random.
    """
    cheap = [criterion for criterion in ranking.weights if criterion.screens]
    matrix = _without_undefined(_scores(cheap, candidates, queries))
    best = np.empty(0, int)
    if matrix:
        best = np.argpartition(-ranking.merit(matrix), size // 2)[: size // 2]
    drawn = sample(len(candidates), size - len(best), rng)
    rows = np.union1d(best, drawn)
    return rows, np.isin(rows, drawn)


def _reason(matrix: Matrix, row: int) -> str:
    """In words, the two criteria on which the pick stands highest."""
    if not matrix:
        return "picked at random"
    share_ahead = {
        criterion: float(np.mean(values > values[row]))
        for criterion, values in matrix.items()
        if not np.isnan(values[row])
    }
    ranked = sorted(share_ahead, key=lambda criterion: share_ahead[criterion])
    strong = [criterion for criterion in ranked[:2] if share_ahead[criterion] < 0.5] or ranked[:1]
    reasons = []
    for criterion in strong:
        top = max(1, round(100 * share_ahead[criterion]))
        reasons.append(f"{criterion.reason or criterion.name} (top {top}%)")
    return "; ".join(reasons)


@dataclass(frozen=True)
class Distances:
    """The distance d from a preference to each other relation. To itself it is 0."""

    indifferent: float = 1.0
    incomparable: float = 4 / 3
    opposite: float = 5 / 3

    def __post_init__(self) -> None:
        if not all(np.isfinite(d) and d >= 0 for d in astuple(self)):
            raise MolError("Distances between relations must be finite and not negative.")


def relation(first: float, second: float) -> str:
    """How two values of one criterion relate: ">", "<", "~" (indifferent) or "?"."""
    if np.isnan(first) or np.isnan(second):
        return "?"
    if first == second:
        return "~"
    return ">" if first > second else "<"


def preference_preorder(values: ArrayLike) -> list[list[int]]:
    """The alternatives in classes of indifference, best first, without the incomparable ones.

    >>> preference_preorder([2, 3, float("nan"), 2])
    [[1], [0, 3]]
    """
    values = np.asarray(values, dtype=float)
    n_comparable = np.count_nonzero(~np.isnan(values))
    order = np.argsort(-values, kind="stable")[:n_comparable]  # NaN sorts last
    cuts = np.flatnonzero(values[order][1:] != values[order][:-1]) + 1
    return [tied.tolist() for tied in np.split(order, cuts) if len(tied)]


def dominance_indices(
    matrix: ArrayLike, weights: ArrayLike | None = None, distances: Distances | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each alternative's dominated and dominating index. Lower and higher are better.

    Parameters
    ----------
    matrix : array-like of shape (n_alternatives, n_criteria)
    weights : array-like of shape (n_criteria,), default 1 / n_criteria each
    distances : Distances, optional

    Examples
    --------
    >>> dominated, dominating = dominance_indices([[3, 1], [2, 2], [2, 3], [1, float("nan")]])
    >>> int((dominated - dominating).argmin())
    2
    """
    matrix = np.asarray(matrix, dtype=float)
    d = distances or Distances()
    if matrix.ndim != 2 or not matrix.shape[1]:
        raise MolError(
            "The decision matrix needs a row per alternative and a column per criterion."
        )
    n, m = matrix.shape
    weights = np.full(m, 1 / m) if weights is None else np.asarray(weights, dtype=float)
    if weights.shape != (m,) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise MolError(f"weights must be {m} finite numbers, none of them negative.")
    dominated = np.zeros(n)
    dominating = np.zeros(n)
    for weight, column in zip(weights, matrix.T, strict=True):
        worse, tied, better = _standing(column)
        incomparable = n - 1 - worse - tied - better
        neither = d.indifferent * tied + d.incomparable * incomparable
        dominated += weight * (neither + d.opposite * better)
        dominating += weight * (neither + d.opposite * worse)
    return dominated, dominating


def _standing(column: np.ndarray) -> np.ndarray:
    """For each value, how many others are worse, tied and better; all 0 for NaN."""
    comparable = ~np.isnan(column)
    _, level, size = np.unique(column[comparable], return_inverse=True, return_counts=True)
    up_to = np.cumsum(size)
    counts = np.zeros((3, len(column)), dtype=np.int64)
    counts[:, comparable] = np.stack([up_to - size, size - 1, len(level) - up_to])[:, level]
    return counts
