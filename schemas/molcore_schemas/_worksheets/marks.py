"""The pieces that experts have marked as deciding, and which of those training may use."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from molcore.errors import Notice, listed
from molcore.internal import UNKNOWN
from molcore_schemas._dataset import Dataset
from molcore_schemas._worksheets.grades import Grades
from molcore_schemas._worksheets.pieces import Piece, PieceMatcher

SET_ASIDE = "set aside"
"""The status of a mark, or of an answer about a piece, whose piece is not found in today's data."""


class Mark(NamedTuple):
    """An expert says that this piece gives its case the `rank`, or if `of_finding`, its finding."""

    piece: Piece
    rank: int
    of_finding: bool


def mark_statuses(marks: Sequence[Mark], grades: Grades) -> list[str]:
    """What becomes of each mark. A finding has one, which is the last that fits its grade."""
    statuses = [_status(mark, grades) for mark in marks]
    last = {
        (mark.piece.case, mark.piece.finding): mark.piece
        for mark, status in zip(marks, statuses, strict=True)
        if status == "used"
    }
    return [
        "superseded" if status == "used" and last[piece.case, piece.finding] != piece else status
        for (piece, _, _), status in zip(marks, statuses, strict=True)
    ]


def _status(mark: Mark, grades: Grades) -> str:
    """Training gives a marked piece its finding's grade, or if that is unknown, its case's."""
    case = mark.piece.case
    rank = grades.finding_rank(case, mark.piece.finding)
    if rank == UNKNOWN and not mark.of_finding:
        rank = grades.rank(case)
    if rank == UNKNOWN and not mark.of_finding:
        return "no grade"
    if rank != mark.rank:
        return "superseded"
    milder = [piece for piece, of_piece in grades.pieces(case).items() if of_piece < rank]
    return "differs" if any(map(mark.piece.lies_in, milder)) else "used"


def with_marks(dataset: Dataset, marked: Iterable[Piece], pieces: PieceMatcher) -> Dataset:
    """The dataset, with these pieces as the ones that decide their findings."""
    cases = dataset.cases
    marks: dict[str, np.ndarray] = {}
    for piece in marked:
        if piece.view not in marks:
            marks[piece.view] = np.full(len(cases.case_index(piece.view)), None)
        marks[piece.view][pieces.row(piece)] = {"column": piece.column, **pieces.bounds(piece)}
    return replace(dataset, cases=cases.with_deciding_pieces(marks)) if marks else dataset


def set_aside_notices(dataset: Dataset, graded: list[str], marked: list[str]) -> list[Notice]:
    """The warning of what is set aside. The lists say where each answer and each mark is from."""
    counts = [
        f"{len(sources):,} {plural if len(sources) > 1 else singular}"
        for sources, singular, plural in (
            (graded, "answer about a piece", "answers about pieces"),
            (marked, "mark", "marks"),
        )
        if sources
    ]
    if not counts:
        return []
    text = (
        f"Set aside and not used: {' and '.join(counts)}. The words or the picture that the "
        "expert saw have changed, are gone, now stand in several places, or are no longer cut "
        "into pieces."
    )
    if not dataset.spec.case:
        text += " With no `case` in the spec, rows must not move and features must not change."
    sources = listed(dict.fromkeys([*graded, *marked]))
    return [Notice(f"{text} See {sources}.", "lost-pieces", text)]
