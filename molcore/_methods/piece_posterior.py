"""What a grade would tell the model of pieces, under its Laplace posterior."""

from __future__ import annotations

from itertools import accumulate

import numpy as np
from scipy.special import expit

from molcore._data.cases import Cases
from molcore._data.findings import Segments
from molcore._methods.pieces import EncodedPieces, PieceModel, ScoredPieces
from molcore._methods.posterior import hashed_width, information_gain
from molcore.joint._pooling import Pooled


def sensitivities_through_pieces(
    model: PieceModel, cases: Cases, scored: dict[str, ScoredPieces], pooled: Pooled
) -> np.ndarray:
    """The columns that the weights of the model of pieces add to `prior_sensitivities`."""
    root_information = np.sqrt(pooled.T * pooled.T_over_expm1)
    _, weight_of_pieces, _ = model.weights
    roots = {}
    for view in model.cutting.views:
        of_findings = pooled.share[view] * pooled.segments[view].spread(root_information)
        by_pieces = model.pool(scored, view, of_findings.shape)
        in_log_T = weight_of_pieces * np.exp(by_pieces.log_T - by_pieces.log_above) * of_findings
        for key, share in by_pieces.share.items():
            roots[key] = share * by_pieces.segments[key].spread(in_log_T)

    G = np.zeros((*pooled.T.shape, _piece_columns(model, pooled.T.shape[1])[-1]), np.float32)
    n_done = dict.fromkeys(roots, 0)
    for pieces in model.encoded(cases):
        start = n_done[pieces.key]
        n_done[pieces.key] += len(pieces.parent)
        root = roots[pieces.key][start : n_done[pieces.key]]
        owner = Segments(cases.case_index(model.cutting.cuts[pieces.key].view)[pieces.parent])
        if len(root):
            by_piece = _piece_gradients(model, pieces, root).reshape(len(root), -1)
            G[owner.owners] += owner.reduce(np.add, by_piece).reshape(-1, *G.shape[1:])
    return G


def sensitivities_of_pieces(model: PieceModel, pieces: EncodedPieces) -> np.ndarray:
    """Those further columns, for pieces that are graded on their own."""
    above = expit(model.logits(pieces))
    return _piece_gradients(model, pieces, np.sqrt(above * (1 - above)))


def information_gain_of_pieces(model: PieceModel, pieces: EncodedPieces) -> np.ndarray:
    """As `information_gain`, for pieces that are graded on their own."""
    logits = model.logits(pieces)
    alone = {pieces.key: Segments(np.arange(len(logits)))}
    pooled = Pooled({pieces.key: logits}, alone, logits.shape, a=1.0)
    return information_gain(model.models, {pieces.key: pieces.features}, pooled)


def _piece_gradients(model: PieceModel, pieces: EncodedPieces, root: np.ndarray) -> np.ndarray:
    """Each piece's gradients in the weights of all cut columns, times its `root`."""
    n_thresholds = root.shape[1]
    width = hashed_width(model.models, n_thresholds)
    columns = _piece_columns(model, n_thresholds)
    at = list(model.models).index(pieces.key)
    G = np.zeros((*root.shape, columns[-1]), np.float32)
    for k in range(n_thresholds):
        gradients = model.models[pieces.key].gradients(pieces.features, k, width)
        G[:, k, columns[at] : columns[at + 1]] = root[:, [k]] * gradients
    return G


def _piece_columns(model: PieceModel, n_thresholds: int) -> list[int]:
    """Where the columns of each cut column's weights begin, and where the last end."""
    width = hashed_width(model.models, n_thresholds)
    return [0, *accumulate(each.n_gradients(width) for each in model.models.values())]
