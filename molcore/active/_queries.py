"""Lists what could be asked next: whole cases, single findings, pieces, or a mix of them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from molcore._data.cases import Cases
from molcore._data.derived import NOWHERE, Cutting, keeping_context, repeats_a_cell, single_findings
from molcore._data.piece_grades import all_place_names
from molcore._data.splits import sample
from molcore._encoding.view import ViewEncoder
from molcore._methods.piece_fitting import unfitted_model
from molcore._methods.pieces import EncodedPieces, PieceModel
from molcore.active._candidates import Candidates, Known
from molcore.active._costs import QueryCosts
from molcore.active._kinds import Kind, Pieces, Wholes
from molcore.errors import MolError

WHOLE = -1
MOST_GRADED = 20_000
"""Picks are compared with a sample of this many graded cases."""
TARGET_CASES = 500
"""The cases that stand for the pool, in measuring what the grade of a piece would settle."""
MOST_PIECES = 50_000
"""The pieces of a larger pool are those of a random part of its cases."""
CASES_TO_COUNT = 100
"""The cases whose pieces tell how many the pool has."""


@dataclass(frozen=True)
class Queries:
    """Questions to the expert.

    Attributes
    ----------
    position : of each query's case in the pool.
    finding : of its finding among all the pool's, view after view; WHOLE if it is about a case.
    names : the `view` and the label (`finding`) of its finding, and a piece's `column` and place.
    """

    position: np.ndarray
    finding: np.ndarray
    is_piece: np.ndarray
    cost: np.ndarray
    names: pd.DataFrame

    @classmethod
    def concat(cls, parts: list[Queries]) -> Queries:
        return cls(
            position=np.concatenate([part.position for part in parts]),
            finding=np.concatenate([part.finding for part in parts]),
            is_piece=np.concatenate([part.is_piece for part in parts]),
            cost=np.concatenate([part.cost for part in parts]),
            names=pd.concat([part.names for part in parts], ignore_index=True),
        )

    def take(self, rows: np.ndarray) -> Queries:
        arrays = (self.position, self.finding, self.is_piece, self.cost)
        position, finding, is_piece, cost = (array[rows] for array in arrays)
        return Queries(position, finding, is_piece, cost, self.names.iloc[rows])

    def overlapping(self, pick: int) -> np.ndarray:
        """A mask of the pick itself, of what it is part of, and of its parts."""
        same_case = self.position == self.position[pick]
        if self.finding[pick] == WHOLE:
            return same_case
        overlaps = same_case & np.isin(self.finding, [WHOLE, self.finding[pick]])
        if self.is_piece[pick]:
            overlaps &= ~self.is_piece
            overlaps[pick] = True
        return np.asarray(overlaps)

    def table(self, pool: Cases, query: str) -> pd.DataFrame:
        dtypes: dict[str, object] = {"view": object, "finding": object}
        if pool.pieces and query in ("piece", "mixed"):
            dtypes |= {"column": object, **dict.fromkeys(all_place_names(pool), "Int64")}
        names = self.names.reindex(columns=list(dtypes)).astype(dtypes).reset_index(drop=True)
        ids = pool.ids[self.position].to_flat_index()
        table = pd.DataFrame({"case": ids, "position": self.position})
        return table.join(names).assign(cost=self.cost)


class OpenQueries:
    """What may be asked about a pool.

    Attributes
    ----------
    queries : the questions, kind after kind.
    """

    def __init__(
        self,
        model: BaseEstimator | None,
        pool: Cases,
        graded: Cases | None,
        query: str,
        costs: Mapping[str, float] | None,
        rng: np.random.Generator,
    ) -> None:
        self._costs = QueryCosts.of(pool, query, costs)
        self._model = model
        self._pool = pool if query == "case" else keeping_context(pool)
        self._encoders = _encoders(model, pool)
        self._owner = np.concatenate([pool.case_index(view) for view in pool.views])
        is_ungraded = _ungraded_findings(pool)
        has_ungraded = np.bincount(self._owner[is_ungraded], minlength=len(pool)) > 0
        self._is_open = has_ungraded & ~_among(pool, graded)
        self._is_open_finding = is_ungraded & self._is_open[self._owner]
        self._open_cases = self._pool if self._is_open.all() else self._pool[self._is_open]
        self._graded = None if graded is None else graded[sample(len(graded), MOST_GRADED, rng)]

        piece_model = getattr(model, "pieces_", None)
        if query in ("piece", "mixed") and model is None:
            piece_model = self._unfitted_piece_model(rng)
        if query == "piece" and piece_model is None:
            raise MolError(
                "There are no pieces to ask about. Give a column of text or pictures `pieces`, "
                "and use the method 'joint'.",
                code="no-pieces",
            )
        self._graded_pieces = {} if piece_model is None else self._encode_graded(piece_model)

        parts: list[tuple[Queries, Kind]] = []
        if query in ("case", "mixed"):
            parts.append(self._cases())
        if query in ("finding", "mixed"):
            parts.append(self._findings(only_of_several=query == "mixed"))
        if query in ("piece", "mixed") and piece_model is not None:
            parts += self._pieces(piece_model, rng)
        self.queries = Queries.concat([queries for queries, _ in parts])
        self._kinds = [kind for _, kind in parts if len(kind)]

    def candidates(self, rng: np.random.Generator) -> Candidates:
        """The same as candidates. Pieces are asked about for the sake of whole cases."""
        targets = None
        if self.queries.is_piece.any():
            targets = self._open_cases[sample(len(self._open_cases), TARGET_CASES, rng)]
        known = Known(self._graded, self._graded_pieces)
        return Candidates(self._kinds, model=self._model, known=known, targets=targets)

    def _cases(self) -> tuple[Queries, Kind]:
        position = np.flatnonzero(self._is_open)
        queries = Queries(
            position,
            finding=np.full(len(position), WHOLE),
            is_piece=np.zeros(len(position), dtype=bool),
            cost=self._costs.of_cases(self._open_cases),
            names=pd.DataFrame(index=position),
        )
        return queries, Wholes(self._open_cases, self._model, self._encoders, self._graded)

    def _findings(self, *, only_of_several: bool) -> tuple[Queries, Kind]:
        """A case's only finding is the case itself, and need not be offered twice."""
        pool = self._pool
        has_several = pool.counts().sum(axis=1)[self._owner] > 1
        rows = np.flatnonzero(self._is_open_finding & (has_several | (not only_of_several)))
        singles, origin = single_findings(pool)
        queries = Queries(
            self._owner[rows],
            finding=rows,
            is_piece=np.zeros(len(rows), dtype=bool),
            cost=self._costs.of_findings(pool)[rows],
            names=origin[["view", "finding"]].iloc[rows].astype(object),
        )
        responsibility = _responsibilities(self._model, pool)[rows] if len(rows) else np.empty(0)
        kind = Wholes(singles[rows], self._model, self._encoders, self._graded, responsibility)
        return queries, kind

    def _pieces(
        self, model: PieceModel, rng: np.random.Generator
    ) -> Iterator[tuple[Queries, Kind]]:
        """For each cut column, its pieces that have no grade, nor a finding with one."""
        pool = self._pool
        positions = self._cases_to_cut(model.cutting, rng)
        some = pool[positions]
        for key, pieces in model.encoded_at_once(some).items():
            cut = model.cutting.cuts[key]
            rows_in_pool = np.flatnonzero(np.isin(pool.case_index(cut.view), positions))
            views_before = pool.views[: pool.views.index(cut.view)]
            first_finding = sum(len(pool.case_index(view)) for view in views_before)
            finding = first_finding + rows_in_pool[pieces.parent]
            is_open = self._is_open_finding[finding] & (pieces.places[:, 0] != NOWHERE)
            is_open &= ~cut.is_graded(some, pieces.parent, pieces.places)
            is_open &= ~repeats_a_cell(some, cut.view, cut.column)[pieces.parent]
            asked = pieces.take(np.flatnonzero(is_open))
            names = cut.table(some, asked.parent, asked.places).astype({"finding": object})
            queries = Queries(
                self._owner[finding[is_open]],
                finding=finding[is_open],
                is_piece=np.ones(len(names), dtype=bool),
                cost=self._costs.of_pieces(names),
                names=names.drop(columns="position"),
            )
            yield queries, Pieces(asked, model, some, self._graded_pieces[key])

    def _cases_to_cut(self, cutting: Cutting, rng: np.random.Generator) -> np.ndarray:
        """The positions of the open cases, or of as many as have about MOST_PIECES pieces."""
        shuffled = rng.permutation(np.flatnonzero(self._is_open))
        counted = cutting(self._pool[shuffled[:CASES_TO_COUNT]])
        pieces_a_case = max(counted.counts().sum() / max(len(counted), 1), 1)
        return np.sort(shuffled[: max(int(MOST_PIECES / pieces_a_case), 1)])

    def _unfitted_piece_model(self, rng: np.random.Generator) -> PieceModel | None:
        cutting = Cutting.fit(self._pool)
        if not cutting.cuts:
            return None
        some = self._pool[self._cases_to_cut(cutting, rng)] if self._is_open.any() else self._pool
        return unfitted_model(cutting, some, self._encoders)[0]

    def _encode_graded(self, model: PieceModel) -> dict[str, EncodedPieces]:
        """The graded pieces of the open cases and of the graded ones."""
        every = [self._open_cases] if self._graded is None else [self._open_cases, self._graded]
        cases = Cases.concat([part[np.unique(part.piece_grades()["position"])] for part in every])
        return model.encoded_at_once(cases, only_graded=True)


def _encoders(model: BaseEstimator | None, pool: Cases) -> dict[str, ViewEncoder]:
    if model is None:
        return {view: ViewEncoder.fit(pool, view) for view in pool.views}
    model.assess(pool[:0])  # refuses other views than the model's
    return model.encoders_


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
