"""The findings or the pieces that can be asked about, where no model has picked any."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import cache
from itertools import pairwise, starmap

import numpy as np
import pandas as pd

from molcore import Cases
from molcore.internal import UNKNOWN, list_pieces, repeats_a_cell, single_findings
from molcore_flows._reviewing.data import Question, ReviewData

CUT_AT_START = 1_000
"""Cutting all cases of a large pool would hold the page up, so others are cut when asked about."""


class Parts:
    """Those findings, or pieces, of some cases that have no grade on record.

    Parameters
    ----------
    kind : "finding" or "piece".
    rows : the positions of the cases, in the order in which they are asked about.
    answered : the positions of those that have an answer already.

    Attributes
    ----------
    counts : for every case of the data, how many of them it has. Until a case is cut, it is taken
        to have as many pieces as the first ones have on average.
    """

    def __init__(
        self, data: ReviewData, kind: str, rows: np.ndarray, answered: Collection[int]
    ) -> None:
        self._data = data
        self._kind = kind
        self._listed: dict[int, tuple[pd.DataFrame, slice]] = {}
        self.counts = np.zeros(len(data.recorded))
        first = rows[:CUT_AT_START] if kind == "piece" else rows
        self._list(np.union1d(first, np.intersect1d(rows, list(answered)).astype(int)))
        self._unlisted = set(rows.tolist()) - self._listed.keys()
        if self._unlisted:
            self.counts[list(self._unlisted)] = self.counts[first].mean()
        self.of = cache(self._of)

    def _list(self, rows: np.ndarray) -> None:
        """Find those of the cases at these positions, which are sorted."""
        dataset = self._data.recorded[rows]
        ranks = np.concatenate(list(dataset.finding_ranks.values()))
        table = single_findings(dataset.cases)[1][ranks == UNKNOWN]
        if self._kind == "piece":
            pieces = _pieces_to_read(dataset.cases).merge(table)
            graded = dataset.cases.piece_grades()
            table = pieces[~_rows_of(pieces).isin(_rows_of(graded[pieces.columns]))]
        table = table.sample(frac=1, random_state=self._data.spec.seed)
        table = table.sort_values("position", kind="stable")
        self.counts[rows] = counts = np.bincount(table["position"], minlength=len(rows))
        spans = starmap(slice, pairwise([0, *counts.cumsum().tolist()]))
        self._listed |= {row: (table, span) for row, span in zip(rows.tolist(), spans, strict=True)}

    def _of(self, case: int) -> list[Question]:
        """Those of one case, in a seeded random order."""
        if case in self._unlisted:
            self._list(np.array([case]))
        if case not in self._listed:
            return []
        table, span = self._listed[case]
        return [self._data.picked(case, row) for row in table.iloc[span].to_dict("records")]

    def in_turn(self, cases: np.ndarray) -> Iterator[Question]:
        """One of each of these cases, then a second of each, and so on."""
        turn = 0
        while len(cases):
            for case in cases:
                yield from self.of(int(case))[turn : turn + 1]
            turn += 1
            cases = cases[self.counts[cases] > turn]


def _pieces_to_read(cases: Cases) -> pd.DataFrame:
    """All pieces, with those of a cell that several findings share only once."""
    pieces = list_pieces(cases)
    for (view, column), of_column in pieces.groupby(["view", "column"]):
        repeating = cases.features(view).labels[repeats_a_cell(cases, view, column)]
        pieces = pieces.drop(of_column.index[of_column["finding"].isin(repeating)])
    return pieces


def _rows_of(table: pd.DataFrame) -> pd.MultiIndex:
    return pd.MultiIndex.from_frame(table)
