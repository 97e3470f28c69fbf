"""Fits the model of pieces from the grades of cases and of pieces, in bounded memory.

docs/mathematics.md has the formulas.
"""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from molcore._data.cases import Cases
from molcore._data.derived import LENGTH, Cutting
from molcore._data.findings import gather
from molcore._data.knowledge import Units
from molcore._data.splits import sample
from molcore._encoding.context import Context, PlainScores
from molcore._encoding.embedding import Phrases, WordPairs
from molcore._encoding.pretrained_pictures import PatchEmbedding
from molcore._encoding.view import ViewEncoder
from molcore._methods.piece_problem import KeptPieces, Priority, graded_problem, kept_pieces
from molcore._methods.piece_weighing import BY_CASES, Prior, Weighing, weigh
from molcore._methods.pieces import ENCODED_AT_ONCE, EncodedPieces, PieceModel
from molcore._methods.plain_scores import fit_plain_scores
from molcore.columns._base import bulk_range
from molcore.joint._candidates import Candidate, Recipe
from molcore.joint._pooling import Logits
from molcore.joint._problem import Problem
from molcore.joint._scorer import ViewModels
from molcore.joint._sparse import Effort, TunedRidge
from molcore.pieces import Patches

logger = logging.getLogger(__name__)

TRIAL_CASES = 2_000
"""The cases that choose the penalties and the weights."""
TRIAL_PIECES = 40_000
"""The pieces that encoders learn from."""
MOST_BYTES = 200_000_000
"""Of encoded pieces in training. Beyond that each finding keeps only its likeliest pieces."""
THOROUGHLY = Effort(tolerance=2e-4, most_steps=15)
"""The first steps gain little, as no piece leads yet."""
BELOW_ZERO = 4.0
"""The weight of a word, or of any indicator, has so many times the penalty below 0.

Most pieces are harmless for lack of anything severe. Where words may as freely lower a score, the
model learns what mild texts are about, and then passes over a severe sentence on such a topic.
"""


class PieceChoices(NamedTuple):
    """What fitting the pieces chose: the scorer's settings, and how its scores are weighed."""

    recipe: Recipe
    weighing: Weighing


def fit_pieces(
    cases: Cases,
    findings: Problem,
    *,
    partly_graded: Cases,
    graded_pieces: Units,
    encoders: dict[str, ViewEncoder],
    models: ViewModels,
    held_out: Callable[[Problem], Logits],
    with_context: bool,
    rng: np.random.Generator,
    repeated: PieceChoices | None,
) -> tuple[PieceModel, PieceChoices] | None:
    """A model of the pieces, and what it chose; None if no training finding has any.

    Parameters
    ----------
    cases : a case for each in `findings`.
    partly_graded, graded_pieces : the cases that have graded pieces, and a unit for each of those.
    encoders, models : those of whole findings.
    held_out : gives the logits of whole findings by models that have not seen them.
    with_context : whether each piece is scored in the light of the other pieces of its cell.
    repeated : the choices of another fit, if they are to be repeated.
    """
    cutting = Cutting.fit(Cases.concat([cases, partly_graded]))
    if not cutting.cuts:
        return None
    logger.info("  learning from pieces")
    positions = findings.sample_positions(TRIAL_CASES, rng)
    trial = findings.take(positions)
    trial_cases = cases[positions]
    some_more = partly_graded[sample(len(partly_graded), TRIAL_CASES, rng)]
    examples = Cases.concat([trial_cases, some_more])
    model, bytes_per_piece = unfitted_model(cutting, examples, encoders)
    prior = Prior.of(len(findings), len(graded_pieces))
    model = replace(model, dependence=prior.dependence)
    most_pieces = MOST_BYTES // bytes_per_piece

    def how_unusual(pieces: EncodedPieces) -> np.ndarray:
        tie_break = rng.random(len(pieces.features)) / 1e6
        return np.linalg.norm(pieces.features.vectors, axis=1) + tie_break

    def how_severe(pieces: EncodedPieces) -> np.ndarray:
        return np.asarray(model.models[pieces.key].logits(pieces.features).max(axis=1))

    def keep(cases: Cases, findings: Problem, priority: Priority) -> KeptPieces:
        graded = graded_problem(model, partly_graded, graded_pieces)
        return kept_pieces(
            model, cases, findings, models, graded=graded, priority=priority, most=most_pieces
        )

    def fit_scores() -> PlainScores:
        return fit_plain_scores(keep(trial_cases, trial, how_unusual).problem, rng)

    if with_context:
        model, bytes_per_piece = _with_contexts(model, examples, cache(fit_scores))
        most_pieces = MOST_BYTES // bytes_per_piece
    kept = keep(trial_cases, trial, how_unusual)
    ridge: Candidate
    if repeated:
        ridge = repeated.recipe(kept.problem, rng)
        weighing = repeated.weighing
    else:
        tuned = TunedRidge(kept.problem, rng, effort=THOROUGHLY, below_zero=BELOW_ZERO)
        weighing = weigh(model, tuned, kept, trial, held_out(trial), prior, rng)
        ridge = tuned.loosened(weighing.loosening)
    model = _finished(model, ridge, kept, weighing)

    if len(trial) < len(findings) or not kept.is_all:
        del kept  # or both sets of pieces would be in memory at once
        model = _finished(model, ridge, keep(cases, findings, how_severe), weighing)
    return model, PieceChoices(ridge.recipe(), weighing)


def _finished(
    model: PieceModel, ridge: Candidate, kept: KeptPieces, weighing: Weighing
) -> PieceModel:
    fitted = ridge.finish(kept.problem, attempts=[])
    models = {key: each.recalibrated(*weighing.calibration) for key, each in fitted.items()}
    return replace(model, models=models, weights=weighing.weights, dependence=weighing.dependence)


def unfitted_model(
    cutting: Cutting, cases: Cases, of_findings: dict[str, ViewEncoder]
) -> tuple[PieceModel, int]:
    """A model that can encode pieces but not yet score them, and the bytes of an encoded piece."""
    pieces = cutting(cases)
    fitted = {}
    bytes_per_piece = 1
    for key, cut in cutting.cuts.items():
        whole = of_findings[cut.view]
        types = {name: kind.name for name, kind in whole.types.items()} | {LENGTH: "number"}
        encoders = {name: embedding.transformer for name, embedding in whole.embeddings.items()}
        if isinstance(cut.cutter, Patches):
            encoders[cut.column] = PatchEmbedding(encoders[cut.column])
        elif isinstance(encoders.get(cut.column), WordPairs):
            encoders[cut.column] = Phrases()

        table = pieces.findings(key)
        # A regular stride would pick the same few patches of every picture.
        some = sample(len(table), TRIAL_PIECES, np.random.default_rng(0))
        fitted[key], X = ViewEncoder.fit_encode(key, table.iloc[some], types, encoders)
        bytes_per_piece = max(bytes_per_piece, X.nbytes // len(X))
    most = {
        key: int(bulk_range(np.bincount(np.asarray(findings.parent)))[1])
        for key, findings in pieces.by_view.items()
    }
    weights = BY_CASES.weights.tolist()
    model = PieceModel(cutting, fitted, {}, weights, most, contexts={}, dependence=1.0)
    return model, bytes_per_piece


def _with_contexts(
    model: PieceModel, cases: Cases, fit_scores: Callable[[], PlainScores]
) -> tuple[PieceModel, int]:
    """The model that tells each piece of the others of its cell, and the bytes of such a piece."""
    contexts = {}
    bytes_per_piece = 1
    for key, pieces in model.cutting(cases).by_view.items():
        parent = np.asarray(pieces.parent)
        n_cells = parent[-1] + 1
        n_chosen = max(1, n_cells * ENCODED_AT_ONCE // len(parent))
        rows, cell = gather(parent, sample(n_cells, n_chosen, np.random.default_rng(0)))
        encoder = model.encoders[key]
        features = {key: encoder.encode(pieces.features.take(rows))}
        uncut = [name for name in encoder.columns if name != model.cutting.cuts[key].column]
        contexts[key] = Context.fit(
            features, {key: cell}, {key: encoder}, fit_scores=fit_scores, without=uncut
        )
        X = contexts[key].extended(features, {key: cell})[key]
        bytes_per_piece = max(bytes_per_piece, X.nbytes // len(X))
    return replace(model, contexts=contexts), bytes_per_piece
