"""The findings or the pieces that can be asked about, where no model has picked any."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

import numpy as np
import pandas as pd

from molcore import Cases
from molcore.internal import UNKNOWN, list_pieces, repeats_a_cell, single_findings
from molcore_flows._reviewing.data import Question, ReviewData


class Parts:
    """Those findings, or pieces, of some cases that have no grade on record.

    Parameters
    ----------
    kind : "finding" or "piece".
    rows : the positions of the cases.

    Attributes
    ----------
    counts : for every case of the data, how many of them it has.
    """

    def __init__(self, data: ReviewData, kind: str, rows: np.ndarray) -> None:
        self._data = data
        dataset = data.recorded[rows]
        ranks = np.concatenate(list(dataset.finding_ranks.values()))
        table = single_findings(dataset.cases)[1][ranks == UNKNOWN]
        if kind == "piece":
            pieces = _pieces_to_read(dataset.cases).merge(table)
            graded = dataset.cases.piece_grades()
            table = pieces[~_rows_of(pieces).isin(_rows_of(graded[pieces.columns]))]
        table = table.sample(frac=1, random_state=data.spec.seed)
        self._table = table.sort_values("position", kind="stable")
        self.counts = np.bincount(rows[table["position"]], minlength=len(data.recorded))
        self._ends = np.cumsum(self.counts)
        self.of = cache(self._of)

    def _of(self, case: int) -> list[Question]:
        """Those of one case, in a seeded random order."""
        rows = self._table.iloc[self._ends[case] - self.counts[case] : self._ends[case]]
        return [self._data.picked(case, row) for row in rows.to_dict("records")]

    def in_turn(self, cases: np.ndarray) -> Iterator[Question]:
        """One of each of these cases, then a second of each, and so on."""
        for turn in range(self.counts[cases].max(initial=0)):
            for case in cases[self.counts[cases] > turn]:
                yield self.of(int(case))[turn]


def _pieces_to_read(cases: Cases) -> pd.DataFrame:
    """All pieces, with those of a cell that several findings share only once."""
    pieces = list_pieces(cases)
    for (view, column), of_column in pieces.groupby(["view", "column"]):
        repeating = cases.features(view).labels[repeats_a_cell(cases, view, column)]
        pieces = pieces.drop(of_column.index[of_column["finding"].isin(repeating)])
    return pieces


def _rows_of(table: pd.DataFrame) -> pd.MultiIndex:
    return pd.MultiIndex.from_frame(table)
