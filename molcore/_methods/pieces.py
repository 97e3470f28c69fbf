"""The joint learner's model of pieces. docs/mathematics.md has the formulas."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from molcore._data.cases import Cases
from molcore._data.derived import NOWHERE, Cut, Cutting
from molcore._data.findings import Findings, Segments, shares_within_cases
from molcore._data.scale import in_order
from molcore._encoding.context import Context, with_precision
from molcore._encoding.view import ViewEncoder
from molcore._methods.base import chunks
from molcore._storage import stored
from molcore.columns._encoded import Encoded
from molcore.joint._pooling import Logits, Pooled, log_softplus, logit_of
from molcore.joint._scorer import ViewModels

CUT_AT_ONCE = 250
"""Findings."""
ENCODED_AT_ONCE = 10_000
"""Pieces."""


class ScoredPieces(NamedTuple):
    """The pieces of one cut column: their findings' rows, their places and their logits."""

    parent: np.ndarray
    places: np.ndarray
    logits: np.ndarray

    @classmethod
    def concat(cls, parts: Sequence[ScoredPieces]) -> ScoredPieces:
        return cls(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    def with_a_place(self) -> ScoredPieces:
        """Without the placeholders that stand for empty cells."""
        is_real = self.places[:, 0] != NOWHERE
        return ScoredPieces(self.parent[is_real], self.places[is_real], self.logits[is_real])


class EncodedPieces(NamedTuple):
    """Some pieces of the cut column that has this `key`, as in `ScoredPieces`."""

    key: str
    parent: np.ndarray
    places: np.ndarray
    features: Encoded

    def take(self, rows: np.ndarray) -> EncodedPieces:
        return EncodedPieces(self.key, self.parent[rows], self.places[rows], self.features[rows])


@stored("piece-model")
@dataclass(frozen=True, eq=False)
class PieceModel:
    """A linear score of each piece. A finding is as severe as the worst of its pieces.

    Attributes
    ----------
    encoders, models : by the keys of `cutting`.
    weights : a finding's logit is the first times that of the whole finding, plus the second times
        that of its pooled pieces, plus the third.
    most_pieces : how many pieces a cell had in training at most, a few odd ones aside. Only the
        pieces of these columns are ever doubted.
    contexts : what each piece is told of the other pieces of its cell, if the model has context.
    dependence : how the pieces of a finding pool, as that of `JointMOL` says for findings.
    """

    cutting: Cutting
    encoders: dict[str, ViewEncoder]
    models: ViewModels
    weights: list[float]
    most_pieces: dict[str, int]
    contexts: dict[str, Context]
    dependence: float

    def encoded(self, cases: Cases) -> Iterator[EncodedPieces]:
        """The pieces of all cases, a few at a time, as they take much memory."""
        for span, some in chunks(cases, CUT_AT_ONCE):
            for _, cut_cases in chunks(self.cutting(some), ENCODED_AT_ONCE):
                for key, pieces in cut_cases.by_view.items():
                    owner = cases.case_index(self.cutting.cuts[key].view)
                    parent = pieces.parent + np.searchsorted(owner, span.start)
                    X = self.encode(key, pieces)
                    yield EncodedPieces(key, parent, np.asarray(pieces.places), X)

    def encoded_at_once(
        self, cases: Cases, *, only_graded: bool = False
    ) -> dict[str, EncodedPieces]:
        """All pieces of each cut column, or all that experts have graded."""
        parts: dict[str, list[EncodedPieces]] = {key: [] for key in self.cutting.cuts}
        for pieces in self.encoded(cases):
            if only_graded:
                cut = self.cutting.cuts[pieces.key]
                pieces = pieces.take(cut.is_graded(cases, pieces.parent, pieces.places))
            parts[pieces.key].append(pieces)
        return {
            key: EncodedPieces(
                key,
                np.concatenate([part.parent for part in of_column]),
                np.concatenate([part.places for part in of_column]),
                Encoded.stacked([part.features for part in of_column]),
            )
            for key, of_column in parts.items()
        }

    def logits(self, pieces: EncodedPieces) -> np.ndarray:
        return in_order(self.models[pieces.key].logits(pieces.features))

    def encode(self, key: str, pieces: Findings) -> Encoded:
        """All pieces of some cells of one cut column."""
        if key not in self.contexts:
            return self.encoders[key].encode(pieces.features, np.float32)
        alone = {key: self.encoders[key].encode(pieces.features)}
        features = self.contexts[key].extended(alone, owners={key: np.asarray(pieces.parent)})
        return with_precision(features[key], np.float32)

    def score(self, cases: Cases) -> dict[str, ScoredPieces]:
        """The pieces of each cut column, with their logits."""
        parts: dict[str, list[ScoredPieces]] = {key: [] for key in self.models}
        for pieces in self.encoded(cases):
            scored = ScoredPieces(pieces.parent, pieces.places, self.logits(pieces))
            parts[pieces.key].append(scored)
        return {key: ScoredPieces.concat(of_column) for key, of_column in parts.items()}

    def pooled(self, scored: dict[str, ScoredPieces], whole: Logits) -> Logits:
        """For each view that has pieces, the logits of its findings by their pieces alone."""
        views = [view for view in self.cutting.views if view in whole]
        return {view: logit_of(self.pool(scored, view, whole[view].shape).log_T) for view in views}

    def pool(self, scored: dict[str, ScoredPieces], view: str, shape: tuple[int, ...]) -> Pooled:
        """One view's findings as cases of their pieces. `shape` is that of the findings' logits."""
        of_view = {key: scored[key] for key, cut in self.cutting.cuts.items() if cut.view == view}
        return _pool(of_view, shape, self.dependence)

    def combined(self, whole: Logits, pooled: Logits) -> Logits:
        """The findings' final logits, from those of the whole findings and of their pieces."""
        of_whole, of_pieces, offset = self.weights
        return whole | {
            view: of_whole * whole[view] + of_pieces * z + offset for view, z in pooled.items()
        }

    def __str__(self) -> str:
        names = dict.fromkeys(cut.cutter.name for cut in self.cutting.cuts.values())
        of_whole, of_pieces, _ = self.weights
        share = of_pieces / ((of_whole + of_pieces) or 1)
        return f"{', '.join(names)}, with {share:.0%} of the weight"


def graded_pieces(
    *,
    cuts: dict[str, Cut],
    scored: dict[str, ScoredPieces],
    dependence: float,
    finding_logits: np.ndarray,
    threshold: np.ndarray,
    ranks_of: Callable[[np.ndarray], np.ndarray],
) -> pd.DataFrame:
    """One view's entry in `Assessment.by_piece`.

    Parameters
    ----------
    cuts : the view's cut columns, by their keys in `scored`.
    finding_logits : the final logits of the view's findings, which the pieces follow.
    threshold : for each finding, the threshold at which its pieces' shares are taken.
    ranks_of : turns logits into ranks.
    """
    scored = {key: scored[key].with_a_place() for key in cuts}
    pooled = _pool(scored, finding_logits.shape, dependence)
    log_u_of_findings, _ = log_softplus(finding_logits)
    logits = pooled.following(log_u_of_findings)
    log_weight = {
        key: dependence * log_u[np.arange(len(log_u)), threshold[scored[key].parent]]
        for key, log_u in pooled.log_u.items()
    }
    shares = shares_within_cases(log_weight, pooled.segments, len(finding_logits))

    tables = []
    for key, pieces in scored.items():
        columns = {
            "row": pieces.parent,
            "column": pd.Series([cuts[key].column] * len(pieces.parent), dtype=object),
            "rank": ranks_of(logits[key]),
            "share": shares[key],
            "chance": expit(logits[key][:, 0]),
        }
        for name, values in zip(cuts[key].cutter.place, pieces.places.T, strict=True):
            columns[name] = pd.array(values)
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables).sort_values("row", kind="stable", ignore_index=True)


def _pool(scored: dict[str, ScoredPieces], shape: tuple[int, ...], dependence: float) -> Pooled:
    """Pieces make a finding as findings make a case."""
    logits = {key: pieces.logits for key, pieces in scored.items()}
    segments = {key: Segments(pieces.parent) for key, pieces in scored.items()}
    return Pooled(logits, segments, shape, dependence)
