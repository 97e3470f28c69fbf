"""What could be graded next (cases, single findings or a mix), and how a criterion sees it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from molcore._assessment import Assessment
from molcore._data.cases import Cases
from molcore._data.derived import keeping_context, single_findings
from molcore._data.findings import Segments
from molcore._data.scale import chances_above
from molcore._encoding.view import ViewEncoder
from molcore.errors import MolError

BLOCK = 2_000_000
"""Distances computed at a time."""
OUTLIER = 3.0
"""Standardised features are clipped here, or diversity would chase outliers."""
MOST_THRESHOLDS = 8
MOST_TARGETS = 1_000
"""Rows of the sensitivities that stand for the pool."""

QUERIES = ("case", "finding", "mixed")
COSTS = {"case": 1.0, "finding": 0.5}
WHOLE = -1


class Candidates:
    """What could be graded next: whole cases, single findings, or both. `suggest` builds it.

    Each attribute is computed when first read. Those that need a model are NaN without one.

    Attributes
    ----------
    cases : Cases
        One for each candidate. A single finding is a case that holds only that finding.
    model : the fitted estimator, or None
    proba : ndarray of shape (n, n_grades)
    points : ndarray of shape (n, n_dimensions)
        The candidates in a space of standardised features.
    distance_to_known : ndarray of shape (n,)
        From each point to the nearest that is graded or already picked; infinite if none is.
    """

    def __init__(
        self,
        cases: Cases,
        *,
        model: BaseEstimator | None,
        encoders: dict[str, ViewEncoder],
        graded: Cases | None,
        responsibility: np.ndarray,
        typical: np.ndarray | None = None,
    ) -> None:
        self.cases = cases
        self.model = model
        # That of a single finding in its case; NaN for a whole case.
        self.responsibility = responsibility
        self._encoders = encoders
        self._graded = graded
        # Which candidates are a fair sample of the pool: not all, once it is cut to a shortlist.
        self._typical = np.ones(len(cases), dtype=bool) if typical is None else typical
        # These two change with each pick, once they have been read.
        self._distance_to_known: np.ndarray | None = None
        self._variance: VarianceReduction | None = None

    def __len__(self) -> int:
        return len(self.cases)

    @property
    def proba(self) -> np.ndarray:
        return np.full((len(self), 1), np.nan) if self.model is None else self.assessment.proba

    @cached_property
    def points(self) -> np.ndarray:
        return embed(self.cases, self._encoders)

    @property
    def distance_to_known(self) -> np.ndarray:
        if self._distance_to_known is None:
            self._distance_to_known = self._distance_to_graded()
        return self._distance_to_known

    # The rest serves `suggest` and the built-in criteria.

    @cached_property
    def assessment(self) -> Assessment:
        assert self.model is not None
        return self.model.assess(self.cases)

    @cached_property
    def has_weights(self) -> bool:
        # Whether the model's posterior is over weights, which tie one case's logits to another's.
        if self.model is None or not self.model.capabilities.posterior:
            return False
        if not hasattr(self.model, "sensitivities"):
            return False
        return self.model.sensitivities(self.cases[:1]) is not None

    @property
    def variance(self) -> VarianceReduction:
        if self._variance is None:
            assert self.model is not None
            # A case's variance counts as it does in the ranked probability score: by p (1 - p).
            above = chances_above(self.proba)
            weight = np.where(self._typical[:, None], above * (1 - above), 0) / self._typical.sum()
            sensitivities = self.model.sensitivities(self.cases, self._graded)
            self._variance = VarianceReduction(sensitivities, weight)
        return self._variance

    def note_pick(self, index: int) -> None:
        if self._distance_to_known is not None:
            to_pick = np.linalg.norm(self.points - self.points[index], axis=1)
            self._distance_to_known = np.minimum(self._distance_to_known, to_pick)
        if self._variance is not None:
            self._variance.note_pick(index)

    def shortlisted(self, rows: np.ndarray, typical: np.ndarray) -> Candidates:
        return Candidates(
            self.cases[rows],
            model=self.model,
            encoders=self._encoders,
            graded=self._graded,
            responsibility=self.responsibility[rows],
            typical=typical,
        )

    def _distance_to_graded(self) -> np.ndarray:
        """A whole case is compared with the graded cases, and a finding with their findings."""
        distance = np.full(len(self), np.inf)
        if self._graded is None or not len(self._graded):
            return distance
        is_whole = np.isnan(self.responsibility)
        if is_whole.any():
            known = embed(self._graded, self._encoders)
            distance[is_whole] = nearest_distance(self.points[is_whole], known)
        if not is_whole.all():
            graded_findings, _ = single_findings(self._graded)
            known = embed(graded_findings, self._encoders)
            distance[~is_whole] = nearest_distance(self.points[~is_whole], known)
        return distance


def embed(cases: Cases, encoders: dict[str, ViewEncoder]) -> np.ndarray:
    """Cases as points: per view, whether it is present, and its findings' mean features.

    Each view is scaled to the same spread. Text and pictures count through the leading directions
    of what their encoders give.
    """
    blocks = []
    for view, encoder in encoders.items():
        block = np.zeros((len(cases), encoder.width + 1), dtype=np.float32)
        segments = Segments(cases.case_index(view))
        if len(segments.owner):
            X = np.clip(encoder.transform(cases.features(view), np.float32), -OUTLIER, OUTLIER)
            mean = segments.reduce(np.add, X) / segments.reduce(np.add, np.ones((len(X), 1)))
            block[segments.owners, 0] = 1.0
            block[segments.owners, 1:] = mean / np.sqrt(max(1, len(encoder.columns)))
        blocks.append(block)
    return np.hstack(blocks)


def squared_distances(points: np.ndarray, others: np.ndarray) -> Iterator[np.ndarray]:
    """The matrix of squared distances, a block of rows at a time, as all of it may be vast."""
    n_rows = max(1, BLOCK // max(1, len(others)))
    norms_of_others = np.einsum("ij,ij->i", others, others)
    for start in range(0, len(points), n_rows):
        block = points[start : start + n_rows]
        norms = np.einsum("ij,ij->i", block, block)
        squares = norms[:, None] + norms_of_others - 2 * block @ others.T
        yield np.maximum(squares, 0.0, out=squares)


def nearest_distance(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """From each point to the nearest of `others`; infinite if there are none."""
    if not len(others) or not len(points):
        return np.full(len(points), np.inf)
    least = [block.min(axis=1) for block in squared_distances(points, others)]
    return np.sqrt(np.concatenate(least))


class VarianceReduction:
    """How far each case's grade would lower the model's doubt about the pool, as cases are picked.

    G_j holds case j's sensitivities, a row per threshold, in weights whose posterior covariance C
    starts as the identity. With K_ij = G_i C G_j', grading j lowers the pool's weighted variance by

        trace((I + K_jj)^-1 S_j),   S_j = sum_i K_ji w_i K_ij = G_j C M C G_j',
        M = sum_i G_i' w_i G_i

    and takes U U' off C, where U = C G_j' (I + K_jj)^(-1/2). None of this depends on what the grade
    turns out to be. Only the small blocks K_jj and S_j are kept, and no matrix of all pairs.

    Parameters
    ----------
    G : ndarray of shape (n_cases, n_thresholds, n_weights)
    w : ndarray of shape (n_cases, n_thresholds)
        What the variance of each case counts for at each threshold; 0 for nothing.
    """

    def __init__(self, G: np.ndarray, w: np.ndarray) -> None:
        self._R = _targets(G, w)  # M = R' R
        G = _with_few_thresholds(G)
        self._G = G
        self._U = np.empty((G.shape[2], 0), G.dtype)  # C = I - U U'
        self._K = _outer(G, G)
        blocks = (_each_times(some, self._R.T) for some in np.array_split(G, len(G) // 500 + 1))
        self._S = np.concatenate([_outer(block, block) for block in blocks])

    def gains(self) -> np.ndarray:
        """For each case, given the picks so far."""
        solved = np.linalg.solve(self._K + np.eye(self._K.shape[1]), self._S)
        return np.maximum(np.trace(solved, axis1=1, axis2=2), 0.0)

    def note_pick(self, j: int) -> None:
        """Update every K_ii and S_i, as if case j had been graded."""
        values, vectors = np.linalg.eigh(self._K[j])
        inverse_root = vectors / np.sqrt(1 + np.maximum(values, 0.0))
        U = self._covariance_times(self._G[j].T) @ inverse_root.astype(self._G.dtype)
        MU = self._R.T @ (self._R @ U)
        both = _each_times(self._G, np.hstack([U, self._covariance_times(MU)])).astype(float)
        GU, GCMU = np.split(both, 2, axis=2)
        half = _outer(GCMU - GU @ (U.T @ MU) / 2, GU)
        self._K -= _outer(GU, GU)
        self._S -= half + half.transpose(0, 2, 1)
        self._U = np.hstack([self._U, U])

    def _covariance_times(self, X: np.ndarray) -> np.ndarray:
        return X - self._U @ (self._U.T @ X)


def _each_times(G: np.ndarray, X: np.ndarray) -> np.ndarray:
    """G_j X for each j, as one product of matrices."""
    n_cases, n_thresholds, n_weights = G.shape
    return (G.reshape(-1, n_weights) @ X).reshape(n_cases, n_thresholds, X.shape[1])


def _outer(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """A_j B_j' for each j."""
    return (A @ B.transpose(0, 2, 1)).astype(float)


def _targets(G: np.ndarray, w: np.ndarray) -> np.ndarray:
    """R, such that R' R is M. With many rows, each is kept with a chance that follows its size."""
    rows = G.reshape(-1, G.shape[2])
    weight = w.ravel().astype(float)
    kept = np.flatnonzero(weight)
    size = weight * np.einsum("ij,ij->i", rows, rows)
    if len(kept) > MOST_TARGETS and size.any():
        step = size.sum() / MOST_TARGETS
        points = (np.arange(MOST_TARGETS) + 0.5) * step
        kept, times = np.unique(np.searchsorted(np.cumsum(size), points), return_counts=True)
        weight[kept] *= times * step / size[kept]
    return rows[kept] * np.sqrt(weight[kept, None]).astype(G.dtype)


def _with_few_thresholds(G: np.ndarray) -> np.ndarray:
    """Neighbouring thresholds of a long scale are nearly alike, so they are merged."""
    if G.shape[1] <= MOST_THRESHOLDS:
        return G
    parts = np.array_split(G, MOST_THRESHOLDS, axis=1)
    return np.stack([part.sum(axis=1) / part.shape[1] ** 0.5 for part in parts], axis=1)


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

    if query != "case":
        pool = keeping_context(pool)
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
