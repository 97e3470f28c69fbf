"""The part of the joint learner that scores pieces. docs/mathematics.md has the formulas."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from molcore._data.cases import Cases
from molcore._data.cutting import Cutting
from molcore._data.scale import in_order
from molcore._data.segments import Segments
from molcore._encoding.view import ViewEncoder
from molcore._methods.base import chunks
from molcore._storage import stored
from molcore.columns._encoded import Encoded
from molcore.joint._likelihood import Pooled, logit_of
from molcore.joint._problem import Logits

CUT_AT_ONCE, ENCODED_AT_ONCE = 250, 10_000
"""Findings, and pieces."""


class ScoredPieces(NamedTuple):
    """The pieces of one cut column: their findings' rows, their places and their logits."""

    parent: np.ndarray
    places: np.ndarray
    logits: np.ndarray


@stored("piece-model")
@dataclass(frozen=True, eq=False)
class PieceModel:
    """A linear score of each piece. A finding is as severe as the worst of its pieces.

    Attributes
    ----------
    encoders, models : by the keys of `cutting`.
    weights : a finding's logit is the first times that of the whole finding, plus the second times
        that of its pooled pieces, plus the third.
    """

    cutting: Cutting
    encoders: dict[str, ViewEncoder]
    models: dict[str, Any]
    weights: list[float]

    def score(self, cases: Cases) -> dict[str, ScoredPieces]:
        parts: dict[str, list[ScoredPieces]] = {key: [] for key in self.models}
        for key, parent, places, X in self.encoded(cases):
            logits = in_order(self.models[key].logits(X))
            parts[key].append(ScoredPieces(parent, places, logits))
        return {
            key: ScoredPieces(*map(np.concatenate, zip(*own, strict=True)))
            for key, own in parts.items()
        }

    def pooled(self, scored: dict[str, ScoredPieces], whole: Logits) -> Logits:
        """For each view that has pieces, the logits of its findings by their pieces alone."""
        found = {}
        for view in self.cutting.views:
            keys = [key for key, cut in self.cutting.cuts.items() if cut.view == view]
            logits = {key: scored[key].logits for key in keys}
            segments = {key: Segments(scored[key].parent) for key in keys}
            found[view] = logit_of(Pooled(logits, segments, whole[view].shape, 1.0).log_T)
        return found

    def combined(self, whole: Logits, pooled: Logits) -> Logits:
        of_whole, of_pieces, offset = self.weights
        return whole | {v: of_whole * whole[v] + of_pieces * z + offset for v, z in pooled.items()}

    def encoded(self, cases: Cases) -> Iterator[tuple[str, np.ndarray, np.ndarray, Encoded]]:
        """For a few cases at a time: a key, and its pieces' parents, places and features."""
        for part, some in chunks(cases, CUT_AT_ONCE):
            for _, fewer in chunks(self.cutting(some), ENCODED_AT_ONCE):
                for key, pieces in fewer._views.items():
                    owner = cases.case_index(self.cutting.cuts[key].view)
                    parent = pieces.parent + np.searchsorted(owner, part.start)
                    X = self.encoders[key].encode(pieces.table, np.float32)
                    yield key, parent, np.asarray(pieces.places), X

    def __str__(self) -> str:
        names = ", ".join(dict.fromkeys(cut.cutter.name for cut in self.cutting.cuts.values()))
        return f"{names}, with {self.weights[1] / (sum(self.weights[:2]) or 1):.0%} of the weight"
