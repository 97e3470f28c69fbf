"""The three kinds of query: whole cases, single findings, or a mix."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from molcore._data.cases import Cases, Findings
from molcore._data.derived import single_findings
from molcore._errors import MolError

QUERIES = ("case", "finding", "mixed")
COSTS = {"case": 1.0, "finding": 0.5}
WHOLE = -1


@dataclass(frozen=True)
class Queries:
    """`position` is each query's case in the pool; `finding` its row of `findings`, or WHOLE."""

    position: np.ndarray
    finding: np.ndarray
    cost: np.ndarray
    findings: pd.DataFrame

    def take(self, rows: np.ndarray) -> Queries:
        return Queries(self.position[rows], self.finding[rows], self.cost[rows], self.findings)

    def overlapping(self, pick: int) -> np.ndarray:
        """The pick itself and, between a case and its own findings, whichever it is not."""
        related = (self.finding == WHOLE) | (self.finding == self.finding[pick])
        return (self.position == self.position[pick]) & (related | (self.finding[pick] == WHOLE))

    def table(self, pool: Cases) -> pd.DataFrame:
        named = self.findings[["view", "finding"]].astype(object).reindex(self.finding)
        ids = pool.ids[self.position].to_flat_index()
        table = pd.DataFrame({"case": ids, "position": self.position})
        return table.join(named.reset_index(drop=True)).assign(cost=self.cost)


def open_queries(
    model: Any, pool: Cases, graded: Cases | None, query: str, costs: Mapping[str, float] | None
) -> tuple[Queries, Cases, np.ndarray]:
    """What may be asked, each as a case, and each single finding's responsibility (else NaN)."""
    if query not in QUERIES:
        raise MolError(f"query must be one of {', '.join(QUERIES)}, not {query!r}.")
    costs = COSTS | dict(costs or {})
    if costs.keys() != COSTS.keys() or not all(0 < cost < np.inf for cost in costs.values()):
        raise MolError("costs takes a positive number for 'case' and for 'finding'.")
    owner, ungraded = (
        np.concatenate([pool.case_index(v) for v in pool.views]),
        ungraded_findings(pool),
    )
    is_open = (np.bincount(owner[ungraded], minlength=len(pool)) > 0) & ~_among(pool, graded)
    whole = np.flatnonzero(is_open & (query != "finding"))
    cases = pool if len(whole) == len(pool) else pool[whole]
    rows, share = np.empty(0, dtype=int), np.empty(0)
    findings = pd.DataFrame(columns=["view", "finding"])
    if query != "case":
        # In a mix, a case's only finding is the case itself, and is not offered twice.
        offered = is_open & ((query == "finding") | (np.bincount(owner, minlength=len(pool)) > 1))
        rows = np.flatnonzero(ungraded & offered[owner])
        singles, findings = single_findings(pool)
        cases, share = joined(cases, singles[rows]), responsibilities(model, pool)[rows]
    queries = Queries(
        np.concatenate([whole, owner[rows]]),
        np.concatenate([np.full(len(whole), WHOLE), rows]),
        np.repeat([costs["case"], costs["finding"]], [len(whole), len(rows)]),
        findings,
    )
    return queries, cases, np.concatenate([np.full(len(whole), np.nan), share])


def _among(pool: Cases, graded: Cases | None) -> np.ndarray:
    """Which cases are in `graded`. Row numbers can collide, so findings must match too."""
    found = np.zeros(len(pool), dtype=bool)
    if graded is None or pool.ids.nlevels != graded.ids.nlevels:
        return found
    rows = np.flatnonzero(pool.ids.isin(graded.ids))
    if len(rows):
        namesakes = graded[np.flatnonzero(graded.ids.isin(pool.ids[rows]))]
        found[rows] = np.isin(_fingerprints(pool[rows]), _fingerprints(namesakes))
    return found


def _fingerprints(cases: Cases) -> np.ndarray:
    total = pd.util.hash_pandas_object(cases.ids).to_numpy().copy()
    for view in cases.views:
        table = cases.findings(view)
        if table.shape[1]:
            alike = table.astype(dict.fromkeys(table.select_dtypes("number"), float))
            rows = pd.util.hash_pandas_object(alike[sorted(table, key=str)], index=False)
            np.add.at(total, cases.case_index(view), rows.to_numpy())
    return total


def joined(first: Cases, second: Cases) -> Cases:
    views = {
        view: Findings(
            pd.concat([first.findings(view), second.findings(view)]),
            np.concatenate([first.case_index(view), len(first) + second.case_index(view)]),
        )
        for view in first.views
    }
    return first._like(views, pd.RangeIndex(len(first) + len(second)), None)


def ungraded_findings(cases: Cases) -> np.ndarray:
    """A mask over the findings, view after view."""
    masks = [
        np.ones(len(cases.case_index(view)), dtype=bool)
        if (grades := cases.finding_grades(view)) is None
        else grades.isna().to_numpy()
        for view in cases.views
    ]
    return np.concatenate(masks)


def responsibilities(model: Any, cases: Cases) -> np.ndarray:
    """Each finding's share in its case's grade, view after view; equal shares without a model."""
    if model is not None and model.capabilities.findings:
        by_view = model.assess(cases).by_view
        return np.concatenate([by_view[view].responsibility for view in cases.views])
    sizes = cases.counts().sum(axis=1)
    return np.concatenate([1 / sizes[cases.case_index(view)] for view in cases.views])
