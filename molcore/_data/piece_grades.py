"""The grades that experts have given to single pieces, as a table and as `Findings` holds them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from molcore._data import inputs
from molcore._data.scale import UNKNOWN, to_ranks
from molcore.errors import MolError, listed
from molcore.pieces import Place, cutter_for

if TYPE_CHECKING:
    from molcore._data.cases import Cases

NAMING = ["view", "finding", "column"]
"""The columns that, with its place, say which piece a row of a table is about."""


class GradedPiece(NamedTuple):
    """A place in a cell, and the grade of the worst thing in it."""

    column: Hashable
    place: Place
    grade: Hashable


def place_names(cases: Cases, column: Hashable) -> tuple[str, ...]:
    """The names of the numbers that say where a piece of this column lies."""
    return cutter_for(cases.pieces[column], cases.types[column]).place


def all_place_names(cases: Cases) -> list[str]:
    """Those of all columns that are cut."""
    names = (name for column in cases.pieces for name in place_names(cases, column))
    return list(dict.fromkeys(names))


def by_finding(cases: Cases, table: pd.DataFrame) -> dict[str, np.ndarray]:
    """For each view of the table, an entry per finding: None, or a tuple of `GradedPiece`."""
    _require_columns(table, [*NAMING, "grade"])
    graded = table[table["grade"].notna()]
    inputs.check_views(cases.by_view, graded["view"].unique())
    found: dict[str, np.ndarray] = {}
    for (view, column), rows in graded.groupby(["view", "column"], dropna=False, observed=True):
        if column not in cases.pieces or column not in cases.features(view).names:
            raise MolError(f"The view {view!r} has no column {column!r} that is cut into pieces.")
        of_view = found.setdefault(view, np.full(len(cases.case_index(view)), None))
        places = _checked_places(rows, place_names(cases, column))
        findings = _finding_rows(cases, view, rows["finding"])
        for row, place, grade in zip(findings, places, rows["grade"].tolist(), strict=True):
            pieces = {*(of_view[row] or ()), GradedPiece(column, place, grade)}
            of_view[row] = tuple(sorted(pieces, key=_in_reading_order))
    return found


def _in_reading_order(piece: GradedPiece) -> tuple[str, Place, str]:
    return str(piece.column), piece.place, str(piece.grade)


def _require_columns(table: pd.DataFrame, names: Iterable[str]) -> None:
    missing = [name for name in names if name not in table]
    if missing:
        raise MolError(f"The table of graded pieces lacks the columns {listed(missing)}.")


def _checked_places(rows: pd.DataFrame, names: tuple[str, ...]) -> list[Place]:
    _require_columns(rows, names)
    bounds = rows[list(names)].apply(pd.to_numeric, errors="coerce")
    places = bounds.to_numpy(float, na_value=np.nan)
    low, high = np.split(places, 2, axis=1)
    if not ((low >= 0) & (low < high) & (high < np.inf)).all():
        raise MolError(f"A graded piece needs {listed(names)}, with something between.")
    return [tuple(place) for place in places.astype(np.int64).tolist()]


def _finding_rows(cases: Cases, view: str, labels: pd.Series) -> np.ndarray:
    known = cases.features(view).labels.to_flat_index()
    if not known.is_unique:
        raise MolError(f"Several findings of view {view!r} have one label, so none can be named.")
    rows = known.get_indexer(pd.Index(labels.tolist(), tupleize_cols=False))
    if (rows < 0).any():
        raise MolError(
            f"The view {view!r} has no findings {listed(labels[rows < 0].unique().tolist())}."
        )
    return np.asarray(rows)


def as_table(cases: Cases) -> pd.DataFrame:
    """`Cases.piece_grades`."""
    names = {column: place_names(cases, column) for column in cases.pieces}
    records = []
    for view, findings in cases.by_view.items():
        rows, pieces = graded_pieces_of(cases, view)
        labels = findings.features.labels[rows].to_flat_index()
        for position, label, piece in zip(findings.case[rows], labels, pieces, strict=True):
            naming = {"position": position, "view": view, "finding": label, "column": piece.column}
            place = dict(zip(names[piece.column], piece.place, strict=True))
            records.append(naming | place | {"grade": piece.grade})
    places = all_place_names(cases)
    table = pd.DataFrame(records, columns=["position", *NAMING, *places, "grade"])
    table = table.astype({"position": np.int64, **dict.fromkeys(places, "Int64")})
    return table.sort_values("position", kind="stable", ignore_index=True)


def graded_pieces_of(cases: Cases, view: str) -> tuple[np.ndarray, list[GradedPiece]]:
    """A view's graded pieces, and before them the row of each one's finding."""
    of_findings = cases.by_view[view].graded_pieces
    if of_findings is None:
        return np.empty(0, dtype=int), []
    rows = np.flatnonzero(pd.notna(of_findings))
    counts = np.fromiter(map(len, of_findings[rows]), int)
    return np.repeat(rows, counts), [piece for pieces in of_findings[rows] for piece in pieces]


def given_grades(cases: Cases) -> pd.Series:
    """The grade of every graded piece."""
    pieces = (piece for view in cases.views for piece in graded_pieces_of(cases, view)[1])
    return pd.Series([piece.grade for piece in pieces], dtype=object)


def ranks_of(pieces: list[GradedPiece], scale: np.ndarray) -> np.ndarray:
    grades = pd.Series([piece.grade for piece in pieces], dtype=object)
    return to_ranks(grades, scale, "grades of pieces")


def piece_floors(cases: Cases, scale: np.ndarray) -> np.ndarray:
    """For each case, the highest rank of a graded piece, or UNKNOWN."""
    floors = np.full(len(cases), UNKNOWN)
    for view, findings in cases.by_view.items():
        if findings.graded_pieces is not None:
            rows, pieces = graded_pieces_of(cases, view)
            np.maximum.at(floors, findings.case[rows], ranks_of(pieces, scale))
    return floors
