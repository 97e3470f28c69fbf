"""Cases that are made from others: with other values, or of single findings, or of pieces."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from molcore._data.cases import Cases
from molcore._data.findings import FeatureTable, Findings, Home, gather
from molcore._data.inputs import ByColumn
from molcore._data.piece_grades import NAMING, all_place_names, graded_pieces_of
from molcore._storage import stored
from molcore.columns._base import objects, type_of
from molcore.errors import MolError
from molcore.limits import MAX_PIECES
from molcore.pieces import Cutter, Piece, cut_cell, cutter_for

NOWHERE = -1
"""The place of the one empty piece that stands for a cell with no others."""
LENGTH = "(length of the piece)"
"""A feature that pieces of text gain. Words are weighted relatively, which hides the length."""


def with_findings(cases: Cases, views: dict[str, Findings]) -> Cases:
    """The same cases, with other findings."""
    return cases.like(views, cases.ids, cases.groups)


def with_features(cases: Cases, view: str, table: pd.DataFrame) -> Cases:
    """The same cases, with other values in the rows of one view's findings."""
    changed = replace(cases.by_view[view], features=FeatureTable.of(table), home=None)
    return with_findings(cases, cases.by_view | {view: changed})


def with_encoders(cases: Cases, encoders: ByColumn) -> Cases:
    """The same cases, with other encoders for some columns."""
    same = with_findings(cases, cases.by_view)
    same.encoders |= encoders
    return same


def keeping_context(cases: Cases) -> Cases:
    """The same cases, whose findings keep their context however they are selected and joined."""
    views = {
        view: replace(findings, home=findings.home or Home(cases, np.arange(len(findings.case))))
        for view, findings in cases.by_view.items()
    }
    return cases.with_views(views)


def single_findings(cases: Cases) -> tuple[Cases, pd.DataFrame]:
    """Make each finding a case of its own. It keeps its context, until its values are changed.

    The table says where each came from: the `position` of its case, its `view`, and its label
    (`finding`).
    """
    views = {}
    origins = []
    n_singles = 0
    for view, findings in keeping_context(cases).by_view.items():
        views[view] = replace(findings, case=n_singles + np.arange(len(findings.case)))
        labels = findings.features.labels.to_flat_index()
        origins.append(pd.DataFrame({"position": findings.case, "view": view, "finding": labels}))
        n_singles += len(findings.case)
    filled = [origin for origin in origins if len(origin)]  # an empty one would change the dtypes
    singles = cases.like(views, ids=pd.RangeIndex(n_singles), groups=None)
    return singles, pd.concat(filled or origins, ignore_index=True)


def describe(cases: Cases, view: str) -> list[dict[Hashable, str]]:
    """The filled cells of each of a view's findings, as text for people."""
    table = cases.findings(view)
    rows: list[dict[Hashable, str]] = [{} for _ in range(len(table))]
    for name, column in table.items():
        show = type_of(column, cases.types).show
        for row, cell in zip(rows, objects(column), strict=True):
            if cell is not None:
                row[name] = show(cell)
    return rows


class Overlaps(NamedTuple):
    """Pairs of a piece and a graded place that overlap, in the order of the places.

    Attributes
    ----------
    piece, graded : positions among the pieces, and among `graded_pieces_of` their view.
    is_inside : whether at least half of the piece lies in the place.
    """

    piece: np.ndarray
    graded: np.ndarray
    is_inside: np.ndarray


@stored("cut")
@dataclass(frozen=True)
class Cut:
    """One column of one view, and how it is cut."""

    view: str
    column: Hashable
    cutter: Cutter

    def pieces(self, cases: Cases, others: list[Hashable]) -> Findings:
        """Make a finding of each piece, with the columns `others` of its parent."""
        findings = cases.by_view[self.view]
        n_bounds = len(self.cutter.place)
        empty_piece = Piece((NOWHERE,) * n_bounds, value=None, length=0)
        cells = objects(findings.table[self.column])
        by_cell = [self._pieces_of(cell) or [empty_piece] for cell in cells]
        pieces = [piece for of_cell in by_cell for piece in of_cell]
        parent = np.repeat(np.arange(len(cells)), np.fromiter(map(len, by_cell), int))
        places = np.array([piece.place for piece in pieces], dtype=np.int64)
        places = places.reshape(len(pieces), n_bounds)
        values = np.fromiter((piece.value for piece in pieces), object, len(pieces))

        table = findings.table[others].iloc[parent].reset_index(drop=True)
        table[self.column] = pd.Series(values, dtype=object)
        if n_bounds == 2:
            table[LENGTH] = np.log1p([piece.length for piece in pieces])
        return Findings(FeatureTable.of(table), findings.case[parent], parent=parent, places=places)

    def table(self, cases: Cases, parent: np.ndarray, places: np.ndarray) -> pd.DataFrame:
        """These pieces as in `list_pieces`, without those that stand for empty cells."""
        findings = cases.by_view[self.view]
        naming = {
            "position": findings.case[parent],
            "view": self.view,
            "finding": findings.features.labels[parent].to_flat_index(),
            "column": pd.Series([self.column] * len(parent), dtype=object),
        }
        bounds = pd.DataFrame(places, columns=self.cutter.place, dtype="Int64")
        return pd.DataFrame(naming).join(bounds)[places[:, 0] != NOWHERE]

    def marked(self, cases: Cases, parent: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Which of these pieces overlap what an expert has marked in their finding."""
        names = self.cutter.place
        rows, row_of_piece = np.unique(parent, return_inverse=True)
        bounds = np.zeros((len(rows), len(names)))
        marks = cases.deciding_pieces(self.view)
        if marks is not None:
            for at, mark in enumerate(marks[rows]):
                if mark is not None and mark["column"] == self.column:
                    bounds[at] = [mark[name] for name in names]
        return _shared_size(places, bounds[row_of_piece]) > 0

    def graded_overlaps(self, cases: Cases, parent: np.ndarray, places: np.ndarray) -> Overlaps:
        """How these pieces overlap the places that experts have graded in their findings."""
        rows, graded = graded_pieces_of(cases, self.view)
        own = np.flatnonzero([piece.column == self.column for piece in graded])
        bounds = np.array([graded[at].place for at in own]).reshape(len(own), places.shape[1])
        piece, pair = gather(parent, rows[own])
        shared = _shared_size(places[piece], bounds[pair])
        is_inside = 2 * shared >= _shared_size(places[piece], places[piece])
        overlap = shared > 0
        return Overlaps(piece[overlap], own[pair[overlap]], is_inside[overlap])

    def is_graded(self, cases: Cases, parent: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Which of these pieces lie mostly in a place that an expert has graded."""
        overlaps = self.graded_overlaps(cases, parent, places)
        return np.isin(np.arange(len(parent)), overlaps.piece[overlaps.is_inside])

    def _pieces_of(self, cell: object) -> list[Piece]:
        if cell is None:
            return []
        try:
            self.cutter.check(cell)
            pieces = list(islice(cut_cell(self.cutter, cell), MAX_PIECES + 1))
            if len(pieces) > MAX_PIECES:
                raise MolError(
                    f"A cell has over {MAX_PIECES:,} pieces. Split it into several findings.",
                    code="too-large",
                )
        except MolError as error:
            where = f"Column {self.column!r} of view {self.view!r}:"
            shareable = f"{where} {error.shareable}"
            raise MolError(f"{where} {error}", code=error.code, shareable=shareable) from None
        return pieces


def _shared_size(places: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The length or the area that each place has in common with the other in its row."""
    half = places.shape[1] // 2
    starts = np.maximum(places, others)[:, :half]
    ends = np.minimum(places, others)[:, half:]
    return np.asarray((ends - starts).clip(0).prod(axis=1))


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
        return cls({f"{cut.view}/{cut.column}": cut for cut in _declared_cuts(cases)})

    @property
    def views(self) -> list[str]:
        """The views of the given cases that are cut."""
        return list(dict.fromkeys(cut.view for cut in self.cuts.values()))

    def __call__(self, cases: Cases) -> Cases:
        views = {}
        for key, cut in self.cuts.items():
            cut_columns = [other.column for other in self.cuts.values() if other.view == cut.view]
            uncut = [name for name in cases.features(cut.view).names if name not in cut_columns]
            views[key] = cut.pieces(cases, uncut)
        return with_findings(cases, views)


def list_pieces(cases: Cases, cutting: Cutting | None = None) -> pd.DataFrame:
    """A row for each piece, with its case's `position`, `view`, `finding`, `column` and place."""
    tables = []
    for cut in (cutting or Cutting.fit(cases)).cuts.values():
        pieces = cut.pieces(cases, others=[])
        tables.append(cut.table(cases, np.asarray(pieces.parent), np.asarray(pieces.places)))
    table = pd.concat(tables) if tables else pd.DataFrame()
    table = table.reindex(columns=["position", *NAMING, *all_place_names(cases)])
    return table.sort_values("position", kind="stable", ignore_index=True)


def repeats_a_cell(cases: Cases, view: str, column: Hashable) -> np.ndarray:
    """Which of a view's findings have the same in this column as an earlier finding of their case.

    All but the first do in a column that a case's findings share, and it needs reading only once.
    """
    so_far = [
        pd.DataFrame({"case": findings.case, "cell": objects(findings.table[column])})
        for findings in islice(cases.by_view.values(), cases.views.index(view) + 1)
        if column in findings.features.names
    ]
    is_repeat = pd.concat(so_far).duplicated().to_numpy()
    return is_repeat[len(is_repeat) - len(so_far[-1]) :]


def _declared_cuts(cases: Cases) -> Iterator[Cut]:
    """A fitted cut for each column that has `pieces` and some filled cell."""
    for view in cases.views:
        for column in cases.features(view).names:
            if column not in cases.pieces:
                continue
            cutter = cutter_for(cases.pieces[column], cases.types[column])
            cells = objects(cases.findings(view)[column])
            filled = cells[pd.notna(cells)]
            if len(filled):
                yield Cut(view, column, cutter.fit(filled))
