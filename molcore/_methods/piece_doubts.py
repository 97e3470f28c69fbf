"""The cases whose grade cannot be trusted because of the pieces of a text or a picture."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from molcore._data.cases import Cases
from molcore._data.findings import Segments
from molcore._methods.pieces import PieceModel
from molcore.columns import Doubt, words
from molcore.columns._reading import Array
from molcore.columns._text import Text
from molcore.errors import warn

FAR_MORE = 4
"""Each piece adds a little to a finding's risk, so this many times as many add up to a grade."""
A_STATEMENT = 3
"""Words. A shorter piece, such as a heading or a name, says little unless it decides."""


def piece_doubts(
    model: PieceModel, cases: Cases, by_piece: Mapping[str, pd.DataFrame]
) -> dict[str, np.ndarray]:
    """A mask of the cases for each reason, as in `Assessment.doubts`. Each also gives a warning."""
    doubts: dict[str, np.ndarray] = {}
    for key, most in model.most_pieces.items():
        view, column = model.cutting.cuts[key].view, model.cutting.cuts[key].column
        pieces = by_piece[view][by_piece[view]["column"] == column]
        cells = cases.features(view).array(column)
        found = list(_too_many(pieces, len(cells), most))
        kind = model.encoders[key].types[column]
        if isinstance(kind, Text):
            found += _unfamiliar(pieces, cells, kind)
        for doubt in found:
            message = f"Column {column!r} of view {view!r} {doubt.message}"
            warn(doubt.code, message, about=f"{view}: pieces of {column}")
            doubted = doubts.setdefault(f"{doubt.code}:{column}", np.zeros(len(cases), bool))
            doubted[cases.case_index(view)[doubt.rows]] = True
    return doubts


def _too_many(pieces: pd.DataFrame, n_findings: int, most: int) -> Iterator[Doubt]:
    rows = np.bincount(pieces["row"], minlength=n_findings) > FAR_MORE * most
    if rows.any():
        message = (
            f"has far more pieces than the {most:,} of training in {rows.sum():,} findings, "
            "whose grades may be too high."
        )
        yield Doubt("many-pieces", message, rows)


def _unfamiliar(pieces: pd.DataFrame, cells: Array, kind: Text) -> Iterator[Doubt]:
    """The findings with a piece that has no familiar word, if it decides or could well have."""
    if kind.usually_strange:
        return
    fewest_words = np.full(len(pieces), A_STATEMENT)
    fewest_words[Segments(pieces["row"].to_numpy()).leaders(pieces["share"].to_numpy())] = 1
    places = (pieces[name].tolist() for name in ("row", "start", "end"))
    rows = np.zeros(len(cells), bool)
    texts = np.asarray(cells, dtype=object)
    for row, start, end, fewest in zip(*places, fewest_words, strict=True):
        piece = kind.value_of(str(texts[row])[start:end])
        if kind.is_strange(piece):
            rows[row] |= (
                sum(len(word) > 1 and not word.isdigit() for word in words(piece)) >= fewest
            )
    if rows.any():
        message = f"has a piece with no familiar word in {rows.sum():,} findings."
        yield Doubt("unfamiliar-text", message, rows)
