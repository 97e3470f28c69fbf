"""Builds the decision matrix and picks a batch from it, one query at a time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from molcore._data.cases import Cases, require_cases
from molcore._data.splits import sample
from molcore._encoding.view import ViewEncoder
from molcore._errors import MolError, did_you_mean
from molcore.active._candidates import Candidates
from molcore.active._criteria import CRITERIA, DEFAULT, WITHOUT_MODEL, WITHOUT_WEIGHTS, Criterion
from molcore.active._dominance import Distances, dominance_indices
from molcore.active._queries import Queries, open_queries

STRATEGIES = ("dominance", "weighted-sum", "random")
SHORTLIST = 10_000
MOST_LOGITS = 12_000
"""Variance reduction holds a vector for each threshold of each candidate, and at most this many."""
MOST_GRADED = 20_000
"""Diversity is measured against a sample of this many graded cases."""

Weights = dict[Criterion, float]


def suggest(
    model: Any,
    pool: Cases,
    n: int = 10,
    *,
    graded: Cases | None = None,
    criteria: Mapping[Any, float] | Sequence[Any] | None = None,
    strategy: str = "dominance",
    query: str = "case",
    budget: float | None = None,
    costs: Mapping[str, float] | None = None,
    distances: Distances | None = None,
    random_state: Any = None,
) -> pd.DataFrame:
    """The queries most worth an expert's time, best first.

    Parameters
    ----------
    model : a fitted estimator, or None for a diverse start when nothing is graded yet.
    pool : the ungraded cases.
    n : the most queries to pick.
    graded : the cases that have a grade. Picks differ from them, and are never among them.
    criteria : names or `Criterion` objects, or a dict that gives each a weight.
    strategy : {"dominance", "weighted-sum", "random"}
    query : {"case", "finding", "mixed"}
    budget : the most that the picks may cost together.
    costs : the cost of a "case" (default 1) and of a "finding" (default 0.5).
    distances : the distances between relations, for the strategy "dominance".

    Returns
    -------
    DataFrame with the columns `case` (the id), `position` (in the pool), `view` and `finding`
    (missing for a whole case), `cost`, `reason`, and the value of each criterion.
    """
    require_cases(pool, "pool")
    if graded is not None:
        require_cases(graded, "graded")
    if strategy not in STRATEGIES:
        raise MolError(f"strategy must be one of {', '.join(STRATEGIES)}, not {strategy!r}.")
    if n < 1 or (budget is not None and not budget > 0):
        raise MolError("n and budget must be positive.")
    rng = np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))
    if model is None:
        encoders = {view: ViewEncoder.fit(pool, view) for view in pool.views}
    else:
        model.assess(pool[:0])  # refuses other views than the model's
        encoders = model.encoders_
    queries, cases, share = open_queries(model, pool, graded, query, costs)
    if graded is not None:
        graded = graded[sample(len(graded), MOST_GRADED, rng)]
    candidates = Candidates(cases, model, encoders, graded, share)
    weights = {} if strategy == "random" or not len(cases) else _weights(criteria, candidates)

    def merit(columns: dict[Criterion, np.ndarray]) -> np.ndarray:
        return _merit(columns, weights, strategy, distances)

    if len(candidates) > (size := _shortlist_size(n, weights, model)):
        columns = {c: _score(c, candidates, queries) for c in weights if c.screens}
        columns = {c: values for c, values in columns.items() if not np.isnan(values).all()}
        rows, typical = _shortlist(merit(columns) if columns else None, len(candidates), size, rng)
        candidates, queries = candidates._take(rows, typical), queries.take(rows)
    columns = {criterion: _score(criterion, candidates, queries) for criterion in weights}
    if undefined := [c.name for c, values in columns.items() if np.isnan(values).all()]:
        if criteria is not None:
            raise MolError(f"The criterion {undefined[0]!r} is not defined for this model.")
        columns = {c: values for c, values in columns.items() if c.name not in undefined}

    picks: list[int] = []
    notes, order = [], rng.permutation(len(candidates))  # the order breaks ties
    available, left = np.ones(len(candidates), dtype=bool), np.inf if budget is None else budget
    while len(picks) < n and len(rows := order[(available & (queries.cost <= left + 1e-9))[order]]):
        remaining = {criterion: values[rows] for criterion, values in columns.items()}
        best = int(merit(remaining).argmax()) if columns else 0
        picks.append(pick := rows[best])
        notes.append(
            {"reason": _reason(remaining, best), **{c.name: v[pick] for c, v in columns.items()}}
        )
        left -= queries.cost[pick]
        available &= ~queries.overlapping(pick)
        if changing := [criterion for criterion in columns if criterion.per_pick]:
            candidates._note_pick(pick)
            columns |= {criterion: _score(criterion, candidates, queries) for criterion in changing}
    table = queries.take(np.array(picks, dtype=int)).table(pool)
    return table.join(pd.DataFrame(notes, columns=["reason", *(c.name for c in columns)]))


def _weights(
    criteria: Mapping[Any, float] | Sequence[Any] | None, candidates: Candidates
) -> Weights:
    if criteria is None and candidates.model is None:
        criteria = WITHOUT_MODEL
    elif criteria is None:
        criteria = DEFAULT if candidates._has_weights else WITHOUT_WEIGHTS
    if not isinstance(criteria, Mapping):
        criteria = dict.fromkeys([criteria] if isinstance(criteria, str) else criteria, 1.0)
    if not criteria or not all(np.isfinite(weight) and weight > 0 for weight in criteria.values()):
        raise MolError("There must be at least one criterion, and each needs a positive weight.")
    for name in criteria:
        if not isinstance(name, Criterion) and name not in CRITERIA:
            raise MolError(f"There is no criterion {name!r}.{did_you_mean(name, CRITERIA)}")
    return {CRITERIA.get(name, name): weight for name, weight in criteria.items()}


def _score(criterion: Criterion, candidates: Candidates, queries: Queries) -> np.ndarray:
    values = np.asarray(criterion.score(candidates), dtype=float)
    if values.shape != (len(candidates),):
        raise MolError(f"The criterion {criterion.name!r} must give one value per candidate.")
    return values / queries.cost if criterion.per_cost else values


def _merit(
    columns: dict[Criterion, np.ndarray],
    weights: Weights,
    strategy: str,
    distances: Distances | None,
) -> np.ndarray:
    matrix = np.column_stack(list(columns.values()))
    weight = np.array([weights[criterion] for criterion in columns])
    if strategy == "dominance":
        dominated, dominating = dominance_indices(matrix, weight / weight.sum(), distances)
        return dominating - dominated
    finite = np.isfinite(matrix)
    low = matrix.min(axis=0, where=finite, initial=np.inf)
    span = matrix.max(axis=0, where=finite, initial=-np.inf) - low
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.nan_to_num((matrix - low) / span, nan=0.0, posinf=1.0, neginf=0.0) @ weight


def _shortlist_size(n: int, weights: Weights, model: Any) -> int:
    size = SHORTLIST
    if CRITERIA["variance-reduction"] in weights and model is not None:
        size = min(size, MOST_LOGITS // (len(model.classes_) - 1))
    return max(size, 5 * n)


def _shortlist(
    merit: np.ndarray | None, n: int, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Half the best by the cheap criteria; half at random, so that the others keep a choice.

    Returns the rows, and a mask of those among them that were drawn at random.
    """
    best = np.empty(0, int) if merit is None else np.argpartition(-merit, size // 2)[: size // 2]
    rows = np.union1d(best, drawn := sample(n, size - len(best), rng))
    return rows, np.isin(rows, drawn)


def _reason(columns: dict[Criterion, np.ndarray], row: int) -> str:
    """The two criteria on which the pick stands highest."""
    if not columns:
        return "picked at random"
    ahead = {c: float(np.mean(values > values[row])) for c, values in columns.items()}
    ranked = sorted((c for c in columns if not np.isnan(columns[c][row])), key=ahead.__getitem__)
    strong = [c for c in ranked[:2] if ahead[c] < 0.5] or ranked[:1]
    return "; ".join(f"{c.reason or c.name} (top {max(1, round(100 * ahead[c]))}%)" for c in strong)
