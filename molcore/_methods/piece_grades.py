"""From the scores of pieces to their grades and their shares in a finding."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd

from molcore._data.cutting import NOWHERE, Cut
from molcore._data.segments import Segments, shares_within_cases
from molcore._methods.piece_model import ScoredPieces
from molcore.joint._likelihood import Pooled, log_softplus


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
