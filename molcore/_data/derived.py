"""Other cases made from given ones."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from molcore._data.cases import Cases, Findings
from molcore._errors import MolError
from molcore._storage import stored
from molcore.columns._base import objects
from molcore.columns._registry import type_of
from molcore.limits import MAX_PIECES
from molcore.pieces import Cutter, cutter_for


def single_findings(cases: Cases) -> tuple[Cases, pd.DataFrame]:
    """Each finding as a case of its own, and its `position` (of its case), `view` and `finding`."""
    views, parts, start = {}, [], 0
    for name, view in cases._views.items():
        views[name] = replace(view, case=start + np.arange(len(view.case)))
        labels = view.table.index.to_flat_index()
        parts.append(pd.DataFrame({"position": view.case, "view": name, "finding": labels}))
        start += len(view.case)
    origin = pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)
    return cases._like(views, pd.RangeIndex(start), None), origin


def with_features(cases: Cases, view: str, table: pd.DataFrame) -> Cases:
    """The same cases, with other values in the rows of one view's findings."""
    views = cases._views | {view: replace(cases._views[view], table=table)}
    return cases._like(views, cases.ids, cases.groups)


def with_findings(cases: Cases, views: dict[str, Findings]) -> Cases:
    """The same cases, with other findings."""
    return cases._like(views, cases.ids, cases.groups)


def with_encoders(cases: Cases, encoders: Mapping[Any, Any]) -> Cases:
    """The same cases, with other encoders for some columns."""
    same = cases._like(cases._views, cases.ids, cases.groups)
    same.encoders |= encoders
    return same


def describe(cases: Cases, view: str) -> list[dict[Any, str]]:
    """The filled cells of each of a view's findings, as text for people."""
    table = cases.findings(view)
    rows: list[dict[Any, str]] = [{} for _ in range(len(table))]
    for name, column in table.items():
        show = type_of(column, cases.types).show
        for row, cell in zip(rows, objects(column), strict=True):
            if cell is not None:
                row[name] = show(cell)
    return rows


NOWHERE = -1
"""The place of the one empty piece that stands for a cell with no others."""
LENGTH = "(length of the piece)"


@stored("cut")
@dataclass(frozen=True)
class Cut:
    """One column of one view, and how it is cut."""

    view: str
    column: Hashable
    cutter: Cutter

    def pieces(self, cases: Cases, others: list[Hashable]) -> Findings:
        """A finding for each piece, with the columns `others` of its parent."""
        findings, empty = cases._views[self.view], [((NOWHERE,) * len(self.cutter.place), None)]
        each = [self._of(cell) or empty for cell in objects(findings.table[self.column])]
        parent = np.repeat(np.arange(len(each)), np.fromiter(map(len, each), int))
        places = np.array([place for own in each for place, _ in own], dtype=np.int64)
        places = places.reshape(len(parent), len(self.cutter.place))
        table = findings.table[others].iloc[parent].reset_index(drop=True)
        values = np.fromiter((value for own in each for _, value in own), object, len(parent))
        table[self.column] = pd.Series(values, dtype=object)
        if places.shape[1] == 2:  # words are weighted relatively, which hides a piece's length
            table[LENGTH] = np.log1p(places[:, 1] - places[:, 0])
        return Findings(table, findings.case[parent], parent=parent, places=places)

    def marked(self, cases: Cases, parent: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Which of these pieces overlap what an expert has marked in their finding."""
        marks, names = cases.deciding_pieces(self.view), self.cutter.place
        rows, inverse = np.unique(parent, return_inverse=True)
        bounds, half = np.zeros((len(rows), len(names))), len(names) // 2
        for i, mark in enumerate(() if marks is None else marks[rows]):
            if mark is not None and mark["column"] == self.column:
                bounds[i] = [mark[name] for name in names]
        bounds = bounds[inverse]
        shared = np.minimum(places, bounds)[:, half:] - np.maximum(places, bounds)[:, :half]
        return np.asarray((shared > 0).all(axis=1))

    def _of(self, cell: Any) -> list[tuple[tuple[int, ...], Any]]:
        if cell is None:
            return []
        try:
            self.cutter.check(cell)
            if len(pieces := list(islice(self.cutter.cut(cell), MAX_PIECES + 1))) > MAX_PIECES:
                raise MolError(
                    f"A cell has over {MAX_PIECES:,} pieces. Split it into several findings.",
                    code="too-large",
                )
        except MolError as error:
            where = f"Column {self.column!r} of view {self.view!r}:"
            shareable = f"{where} {error.shareable}"
            raise MolError(f"{where} {error}", code=error.code, shareable=shareable) from None
        return pieces


@stored("cutting")
@dataclass(frozen=True)
class Cutting:
    """Turns cases into cases that have a view of pieces for each of `cuts`, under its key.

    Each piece knows the row of its `parent` and its place in it, and has its parent's uncut
    columns. Every finding has at least one piece, so pooling the pieces covers all findings.
    """

    cuts: dict[str, Cut]

    @classmethod
    def fit(cls, cases: Cases) -> Cutting:
        return cls({f"{cut.view}/{cut.column}": cut for cut in _declared(cases)})

    @property
    def views(self) -> list[str]:
        """Those of the given cases that are cut."""
        return list(dict.fromkeys(cut.view for cut in self.cuts.values()))

    def __call__(self, cases: Cases) -> Cases:
        views = {}
        for key, cut in self.cuts.items():
            taken = [other.column for other in self.cuts.values() if other.view == cut.view]
            views[key] = cut.pieces(cases, [c for c in cases.findings(cut.view) if c not in taken])
        return cases._like(views, cases.ids, cases.groups)


def _declared(cases: Cases) -> Iterator[Cut]:
    for view in cases.views:
        table = cases.findings(view)
        for column in (column for column in table if column in cases.pieces):
            cutter, cells = cutter_for(cases.pieces[column], cases.types[column]), table[column]
            if (filled := pd.notna(cells := objects(cells))).any():
                yield Cut(view, column, cutter.fit(cells[filled]))
