"""The part of the joint learner that scores pieces. docs/mathematics.md has the formulas."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from molcore._data.cases import Cases
from molcore._data.derived import NOWHERE, Cut, Cutting
from molcore._data.scale import in_order
from molcore._data.segments import Segments, shares_within_cases
from molcore._encoding.view import ViewEncoder
from molcore._methods.base import chunks
from molcore._storage import stored
from molcore.columns._encoded import Encoded
from molcore.joint._problem import Logits, Pooled, log_softplus, logit_of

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


def graded_pieces(
    scored: list[tuple[Cut, ScoredPieces]],
    findings: np.ndarray,
    threshold: np.ndarray,
    ranks_of: Callable[[np.ndarray], np.ndarray],
) -> pd.DataFrame:
    """One view's entry in `Assessment.by_piece`.

    `findings` has the final logits of the view's findings, which the pieces follow. A piece's share
    is taken at its finding's `threshold`.
    """
    cuts = {str(i): cut for i, (cut, _) in enumerate(scored)}
    pieces = {
        key: ScoredPieces(*(part[own.places[:, 0] != NOWHERE] for part in own))
        for key, (_, own) in zip(cuts, scored, strict=True)
    }
    segments = {key: Segments(own.parent) for key, own in pieces.items()}
    pooled = Pooled({key: own.logits for key, own in pieces.items()}, segments, findings.shape, 1.0)
    moved = pooled.following(log_softplus(findings)[0])
    log_weight = {
        key: log_u[np.arange(len(log_u)), threshold[pieces[key].parent]]
        for key, log_u in pooled.log_u.items()
    }
    shares = shares_within_cases(log_weight, segments, len(findings))
    tables = [
        pd.DataFrame(
            {
                "row": own.parent,
                "column": pd.Series([cuts[key].column] * len(own.parent), dtype=object),
            }
            | {"rank": ranks_of(moved[key]), "share": shares[key]}
            | dict(zip(cuts[key].cutter.place, map(pd.array, own.places.T), strict=True))
        )
        for key, own in pieces.items()
    ]
    return pd.concat(tables).sort_values("row", kind="stable", ignore_index=True)
