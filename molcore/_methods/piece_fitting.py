"""Fits the model of pieces from the grades of cases, in bounded memory.

docs/mathematics.md has the formulas.
"""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from molcore._data.cases import Cases
from molcore._data.derived import LENGTH, Cutting
from molcore._data.findings import Segments, gather
from molcore._data.knowledge import Units
from molcore._data.scale import in_order
from molcore._data.splits import group_folds, sample
from molcore._encoding.context import Context, PlainScores
from molcore._encoding.embedding import Phrases, WordPairs
from molcore._encoding.pretrained import PatchEmbedding
from molcore._encoding.view import ViewEncoder
from molcore._methods.pieces import ENCODED_AT_ONCE, EncodedPieces, PieceModel, ScoredPieces
from molcore._methods.plain_scores import fit_plain_scores
from molcore._out_of_fold import OutOfFold
from molcore.columns._base import bulk_range
from molcore.columns._encoded import Encoded
from molcore.joint._assumptions import Assumptions
from molcore.joint._pooling import Logits
from molcore.joint._problem import Problem
from molcore.joint._scorer import Candidate, Recipe, ViewModels, logits_of
from molcore.joint._sparse import Effort, TunedRidge
from molcore.pieces import Patches

logger = logging.getLogger(__name__)

TRIAL_CASES = 2_000
"""The cases that choose the penalties and the weights."""
TRIAL_PIECES = 40_000
"""The pieces that encoders learn from."""
N_FOLDS = 4
MOST_BYTES = 200_000_000
"""Of encoded pieces in training. Beyond that each finding keeps only its likeliest pieces."""
FEWEST_KEPT = 8
"""Of each finding's pieces."""
LOOSENINGS = (1.0, 3.0)
"""Beside the model of whole findings, a weaker penalty is often better than it would be alone."""
THOROUGHLY = Effort(tolerance=2e-4, most_steps=15)
"""The first steps gain little, as no piece leads yet."""
BELOW_ZERO = 4.0
"""The weight of a word, or of any indicator, has so many times the penalty below 0.

Most pieces are harmless for lack of anything severe. Where words may as freely lower a score, the
model learns what mild texts are about, and then passes over a severe sentence on such a topic.
"""
USUAL_WEIGHTS = np.array([0.4, 0.6, 0.0])
WEIGHT_SPREAD = np.array([0.3, 0.3, 1.0])
"""The mean and the deviation of the prior on `PieceModel.weights`."""

Priority = Callable[[EncodedPieces], np.ndarray]
"""Says how much each piece deserves to be kept for training."""


class PieceChoices(NamedTuple):
    """What fitting the pieces chose: the scorer's settings, and `PieceModel.weights`."""

    recipe: Recipe
    weights: list[float]


class KeptPieces(NamedTuple):
    """The pieces that are kept for training, the row of each one's finding, and whether all are."""

    problem: Problem
    parent: dict[str, np.ndarray]
    is_all: bool


class _Part(NamedTuple):
    """Some kept pieces, their findings' rows, and which of them an expert has marked."""

    features: Encoded
    parent: np.ndarray
    marked: np.ndarray


def fit_pieces(
    cases: Cases,
    findings: Problem,
    *,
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
    encoders, models : those of whole findings.
    held_out : gives the logits of whole findings by models that have not seen them.
    with_context : whether each piece is scored in the light of the other pieces of its cell.
    repeated : the choices of another fit, if they are to be repeated.
    """
    cutting = Cutting.fit(cases)
    if not cutting.cuts:
        return None
    logger.info("  learning from pieces")
    positions = findings.sample_positions(TRIAL_CASES, rng)
    trial = findings.take(positions)
    trial_cases = cases[positions]
    model, bytes_per_piece = _unfitted_model(cutting, trial_cases, encoders)
    most_pieces = MOST_BYTES // bytes_per_piece

    def how_unusual(pieces: EncodedPieces) -> np.ndarray:
        tie_break = rng.random(len(pieces.features)) / 1e6
        return np.linalg.norm(pieces.features.vectors, axis=1) + tie_break

    def how_severe(pieces: EncodedPieces) -> np.ndarray:
        return np.asarray(model.models[pieces.key].logits(pieces.features).max(axis=1))

    def fit_scores() -> PlainScores:
        alone = _keep(model, trial_cases, trial, models, priority=how_unusual, most=most_pieces)
        return fit_plain_scores(alone.problem, rng)

    if with_context:
        model, bytes_per_piece = _with_contexts(model, trial_cases, cache(fit_scores))
        most_pieces = MOST_BYTES // bytes_per_piece
    kept = _keep(model, trial_cases, trial, models, priority=how_unusual, most=most_pieces)
    ridge: Candidate
    if repeated:
        ridge = repeated.recipe(kept.problem, rng)
        weights = repeated.weights
    else:
        ridge, weights = _choose(model, kept, trial, held_out(trial), rng)
    model = replace(model, models=ridge.finish(kept.problem, attempts=[]), weights=weights)

    if len(trial) < len(findings) or not kept.is_all:
        del kept  # or both sets of pieces would be in memory at once
        kept = _keep(model, cases, findings, models, priority=how_severe, most=most_pieces)
        model = replace(model, models=ridge.finish(kept.problem, attempts=[]))
    return model, PieceChoices(ridge.recipe(), weights)


def _unfitted_model(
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
    return PieceModel(
        cutting, fitted, {}, USUAL_WEIGHTS.tolist(), most, contexts={}
    ), bytes_per_piece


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


def _keep(
    model: PieceModel,
    cases: Cases,
    findings: Problem,
    finding_models: ViewModels,
    *,
    priority: Priority,
    most: int,
) -> KeptPieces:
    """About `most` pieces: in each finding the marked ones, and those of highest `priority`."""
    cuts = model.cutting.cuts
    n_cut_cells = sum(len(cases.case_index(cut.view)) for cut in cuts.values())
    per_finding = max(FEWEST_KEPT, most // n_cut_cells)
    parts: dict[str, list[_Part]] = {key: [] for key in cuts}
    is_all = True
    for pieces in model.encoded(cases):
        marked = cuts[pieces.key].marked(cases, pieces.parent, pieces.places)
        merit = np.where(marked, np.inf, priority(pieces))
        rows = Segments(pieces.parent).highest(merit, per_finding)
        parts[pieces.key].append(_Part(pieces.features[rows], pieces.parent[rows], marked[rows]))
        is_all &= len(rows) == len(pieces.features)

    # The marked pieces come again at the end, as cases of their own that follow the real ones.
    features, parents, owners = {}, {}, {}
    for key, cut in cuts.items():
        of_column = parts.pop(key)
        features[key] = Encoded.stacked(
            [part.features for part in of_column]
            + [part.features[part.marked] for part in of_column]
        )
        parents[key] = np.concatenate([part.parent for part in of_column])
        marked = np.concatenate([part.marked for part in of_column])
        owner = cases.case_index(cut.view)[parents[key]]
        owners[key] = np.append(owner, len(cases) + owner[marked])

    uncut = {view: X for view, X in findings.features.items() if view not in model.cutting.views}
    held = findings.pool(logits_of(finding_models, uncut, findings.n_thresholds)).log_T
    assumptions = Assumptions(
        wrong_share=findings.assumptions.wrong_share,
        declared=findings.assumptions.declared,
        learned={key: findings.assumptions.learned.get(cut.view, {}) for key, cut in cuts.items()},
    )
    problem = _problem(features, owners, findings.units, held).assuming(assumptions)
    return KeptPieces(problem, parents, is_all)


def _problem(
    features: dict[str, Encoded], owners: dict[str, np.ndarray], units: Units, held: np.ndarray
) -> Problem:
    """The problem of the units that have pieces, beside the log T that is `held` for uncut views.

    An owner beyond the units stands for one unit's marked pieces, which have its bounds too.
    """
    used = np.unique(np.concatenate(list(owners.values())))
    source = used % len(units)
    is_real = used == source
    of_pieces = replace(
        units,
        rows={key: np.arange(len(owner)) for key, owner in owners.items()},
        owner={key: np.searchsorted(used, owner) for key, owner in owners.items()},
        low=units.low[source],
        high=units.high[source],
        weight=units.weight[source],
        group=units.group[source],
    )
    held = np.where(is_real[:, None], held[source], -np.inf)
    return Problem(features, of_pieces, held=held)


def _choose(
    model: PieceModel, kept: KeptPieces, findings: Problem, whole: Logits, rng: np.random.Generator
) -> tuple[TunedRidge, list[float]]:
    """The penalties and the weights of least held-out loss.

    `whole` has the held-out logits of whole findings, and NaN for those that have none.
    """
    pieces = kept.problem
    tuned = TunedRidge(pieces, rng, effort=THOROUGHLY, below_zero=BELOW_ZERO)
    folds = group_folds(pieces.units.group, N_FOLDS, rng, pieces.units.in_time)
    lacks_logits = findings.units.worst({view: np.isnan(z[:, 0]) for view, z in whole.items()})
    tested = np.flatnonzero(lacks_logits == 0)
    if not folds or not len(tested):
        return tuned, model.weights

    def of_tested(logits: Logits) -> Logits:
        owner = findings.units.owner
        return {view: z[gather(owner[view], tested)[0]] for view, z in logits.items()}

    test = findings.take(tested)
    optima = []
    for logits in _held_out_pieces(tuned, pieces, folds):
        scored = {
            key: ScoredPieces(parent, places=np.empty(0), logits=logits[key][: len(parent)])
            for key, parent in kept.parent.items()
        }
        pooled = model.pooled(scored, whole)
        optima.append(_best_weights(model, test, of_tested(whole), of_tested(pooled)))
    best = int(np.argmin([optimum.fun for optimum in optima]))
    return tuned.loosened(LOOSENINGS[best]), optima[best].x.tolist()


def _held_out_pieces(
    tuned: TunedRidge, pieces: Problem, folds: list[tuple[np.ndarray, np.ndarray]]
) -> list[Logits]:
    """For each of LOOSENINGS, the pieces' logits by models that have not seen their cases."""
    held_out = [
        {key: np.zeros((len(X), pieces.n_thresholds)) for key, X in pieces.features.items()}
        for _ in LOOSENINGS
    ]
    paths = OutOfFold(folds, fit=lambda train: tuned.fit_path(pieces.take(train), LOOSENINGS))
    predictions = paths.predictions(lambda path, test: tuned.path_logits(path, pieces.take(test)))
    for test, by_loosening in predictions:
        for of_all, of_fold in zip(held_out, by_loosening, strict=True):
            for key, z in of_fold.items():
                rows, _ = gather(pieces.units.owner[key], test)
                of_all[key][rows] = in_order(z)
    return held_out


def _best_weights(
    model: PieceModel, test: Problem, whole: Logits, pooled: Logits
) -> OptimizeResult:
    """`PieceModel.weights` by the loss on `test`, under a normal prior around the usual ones."""

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        at = test.evaluate(replace(model, weights=weights.tolist()).combined(whole, pooled))
        z_scores = (weights - USUAL_WEIGHTS) / WEIGHT_SPREAD
        slope = z_scores / WEIGHT_SPREAD
        for view, of_pieces in pooled.items():
            slope += [(at.gradient[view] * term).sum() for term in (whole[view], of_pieces, 1)]
        return at.loss + z_scores @ z_scores / 2, slope

    return minimize(objective, USUAL_WEIGHTS, jac=True, bounds=[(0, None), (0, None), (None, None)])
