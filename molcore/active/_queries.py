"""What the expert may be asked about: whole cases, single findings, or a mix."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from molcore._data.cases import Cases
from molcore._data.derived import single_findings
from molcore._errors import MolError

QUERIES = ("case", "finding", "mixed")
COSTS = {"case": 1.0, "finding": 0.5}
WHOLE = -1


@dataclass(frozen=True)
class Queries:
    """Questions to the expert.

    Attributes
    ----------
    position : of each query's case in the pool.
    finding : each query's row of `findings`, or WHOLE if it is about the whole case.
    findings : the `view` and the label (`finding`) of all the pool's findings, view after view.
    """

    position: np.ndarray
    finding: np.ndarray
    cost: np.ndarray
    findings: pd.DataFrame

    def take(self, rows: np.ndarray) -> Queries:
        return Queries(self.position[rows], self.finding[rows], self.cost[rows], self.findings)

    def overlapping(self, pick: int) -> np.ndarray:
        """A mask of the pick itself, and of its case's findings or of its finding's case."""
        same_case = self.position == self.position[pick]
        if self.finding[pick] == WHOLE:
            return same_case
        return same_case & ((self.finding == WHOLE) | (self.finding == self.finding[pick]))

    def table(self, pool: Cases) -> pd.DataFrame:
        named = self.findings[["view", "finding"]].astype(object).reindex(self.finding)
        ids = pool.ids[self.position].to_flat_index()
        table = pd.DataFrame({"case": ids, "position": self.position})
        return table.join(named.reset_index(drop=True)).assign(cost=self.cost)


def open_queries(
    model: BaseEstimator | None,
    pool: Cases,
    graded: Cases | None,
    query: str,
    costs: Mapping[str, float] | None,
) -> tuple[Queries, Cases, np.ndarray]:
    """What may be asked, each as a case, and each single finding's responsibility (else NaN)."""
    if query not in QUERIES:
        raise MolError(f"query must be one of {', '.join(QUERIES)}, not {query!r}.")
    costs = COSTS | dict(costs or {})
    if costs.keys() != COSTS.keys() or not all(0 < cost < np.inf for cost in costs.values()):
        raise MolError("costs takes a positive number for 'case' and for 'finding'.")

    owner = np.concatenate([pool.case_index(view) for view in pool.views])
    is_ungraded = _ungraded_findings(pool)
    has_ungraded = np.bincount(owner[is_ungraded], minlength=len(pool)) > 0
    is_open = has_ungraded & ~_among(pool, graded)

    whole = np.empty(0, dtype=int) if query == "finding" else np.flatnonzero(is_open)
    cases = pool if len(whole) == len(pool) else pool[whole]
    singles = np.empty(0, dtype=int)
    findings = pd.DataFrame(columns=["view", "finding"])
    responsibility = np.full(len(whole), np.nan)
    if query != "case":
        if query == "mixed":  # a case's only finding is the case itself, and is not offered twice
            is_open &= np.bincount(owner, minlength=len(pool)) > 1
        singles = np.flatnonzero(is_ungraded & is_open[owner])
        as_cases, findings = single_findings(pool)
        cases = _numbered(Cases.concat([cases, as_cases[singles]]))
        responsibility = np.append(responsibility, _responsibilities(model, pool)[singles])

    queries = Queries(
        position=np.concatenate([whole, owner[singles]]),
        finding=np.concatenate([np.full(len(whole), WHOLE), singles]),
        cost=np.repeat([costs["case"], costs["finding"]], [len(whole), len(singles)]),
        findings=findings,
    )
    return queries, cases, responsibility


def _numbered(cases: Cases) -> Cases:
    """With row numbers for ids, as those of cases and of single findings may collide."""
    return cases.like(cases.by_view, ids=pd.RangeIndex(len(cases)), groups=None)


def _ungraded_findings(cases: Cases) -> np.ndarray:
    """A mask over the findings, view after view."""
    masks = []
    for view in cases.views:
        grades = cases.finding_grades(view)
        if grades is None:
            masks.append(np.ones(len(cases.case_index(view)), dtype=bool))
        else:
            masks.append(grades.isna().to_numpy())
    return np.concatenate(masks)


def _responsibilities(model: BaseEstimator | None, cases: Cases) -> np.ndarray:
    """Each finding's share in its case's grade, view after view; equal shares without a model."""
    if model is not None and model.capabilities.findings:
        by_view = model.assess(cases).by_view
        return np.concatenate([by_view[view].responsibility for view in cases.views])
    sizes = cases.counts().sum(axis=1)
    return np.concatenate([1 / sizes[cases.case_index(view)] for view in cases.views])


def _among(pool: Cases, graded: Cases | None) -> np.ndarray:
    """Which cases are in `graded`. Row numbers can collide, so findings must match too."""
    found = np.zeros(len(pool), dtype=bool)
    if graded is None or pool.ids.nlevels != graded.ids.nlevels:
        return found
    rows = np.flatnonzero(pool.ids.isin(graded.ids))
    if len(rows):
        with_same_ids = graded[np.flatnonzero(graded.ids.isin(pool.ids[rows]))]
        found[rows] = np.isin(_fingerprints(pool[rows]), _fingerprints(with_same_ids))
    return found


def _fingerprints(cases: Cases) -> np.ndarray:
    """A hash of each case's id and findings, whatever the order of rows and of columns."""
    total = pd.util.hash_pandas_object(cases.ids).to_numpy().copy()
    for view in cases.views:
        table = cases.findings(view)
        if table.shape[1]:
            as_floats = table.astype(dict.fromkeys(table.select_dtypes("number"), float))
            hashes = pd.util.hash_pandas_object(as_floats[sorted(table, key=str)], index=False)
            np.add.at(total, cases.case_index(view), hashes.to_numpy())
    return total
