"""Fits the model of pieces from the grades of cases, within a bounded amount of memory."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from molcore._data.cases import Cases
from molcore._data.derived import LENGTH, Cutting
from molcore._data.knowledge import Units
from molcore._data.scale import in_order
from molcore._data.segments import Segments, gather
from molcore._data.splits import group_folds, sample
from molcore._encoding.patches import PatchEmbedding
from molcore._encoding.view import ViewEncoder
from molcore._encoding.words import Phrases, WordPairs
from molcore._methods.piece_model import PieceModel, ScoredPieces
from molcore.columns._encoded import Encoded
from molcore.joint._problem import JointProblem, Logits
from molcore.joint._scorer import Recipe, logits_of
from molcore.joint._sparse import TunedRidge
from molcore.pieces import Patches

logger = logging.getLogger(__name__)

TRIAL_CASES, TRIAL_PIECES, N_FOLDS = 2_000, 40_000, 4
"""The cases that choose the penalties and the weights, and the pieces that encoders learn from."""
MOST_BYTES, FEWEST_KEPT = 200_000_000, 8
"""Of encoded pieces in training. Beyond that each finding keeps only its likeliest pieces."""
LOOSENINGS = 1.0, 3.0
"""Beside the model of whole findings, a weaker penalty is often better than it would be alone."""
THOROUGHLY = 2e-4, 15
"""The tolerance and the most steps of a fit. The first steps gain little, as no piece leads yet."""
USUAL_WEIGHTS, WEIGHT_SPREAD = np.array([0.4, 0.6, 0.0]), np.array([0.3, 0.3, 1.0])


class PieceChoices(NamedTuple):
    recipe: Recipe
    weights: list[float]


class Kept(NamedTuple):
    """The pieces that are kept for training, and for each the row of its finding."""

    problem: JointProblem
    parent: dict[str, np.ndarray]
    is_all: bool


def fit_pieces(
    cases: Cases,
    findings: JointProblem,
    encoders: dict[str, ViewEncoder],
    models: dict[str, Any],
    held_out: Callable[[JointProblem], Logits],
    rng: np.random.Generator,
    given: PieceChoices | None,
) -> tuple[PieceModel, PieceChoices] | None:
    """A model of the pieces, and what it chose; None if no training finding has any.

    `cases` has a case for each in `findings`. `encoders` and `models` are those of whole findings,
    and `held_out` gives their logits on cases that they have not seen.
    """
    if not (cutting := Cutting.fit(cases)).cuts:
        return None
    logger.info("  learning from pieces")
    chosen = findings._sampled(TRIAL_CASES, rng)
    trial, trial_cases = findings._take(chosen), cases[chosen]
    own, size = _fit_encoders(cutting, trial_cases, encoders)
    model = PieceModel(cutting, own, {}, USUAL_WEIGHTS.tolist())

    def unusual(key: str, X: Encoded) -> np.ndarray:
        return np.linalg.norm(X.vectors, axis=1) + rng.random(len(X)) / 1e6

    def severe(key: str, X: Encoded) -> np.ndarray:
        return np.asarray(model.models[key].logits(X).max(axis=1))

    kept = _keep(model, trial_cases, trial, models, unusual, MOST_BYTES // size)
    if given:
        ridge, weights = given.recipe(kept.problem, rng), given.weights
    else:
        ridge, weights = _choose(model, kept, trial, held_out(trial), rng)
    model = replace(model, models=ridge.finish(kept.problem, []), weights=weights)
    if len(trial) < len(findings) or not kept.is_all:
        del kept
        kept = _keep(model, cases, findings, models, severe, MOST_BYTES // size)
        model = replace(model, models=ridge.finish(kept.problem, []))
    return model, PieceChoices(ridge.recipe(), weights)


def _fit_encoders(
    cutting: Cutting, cases: Cases, of_findings: dict[str, ViewEncoder]
) -> tuple[dict[str, ViewEncoder], int]:
    """The encoder of each view of pieces, and how many bytes an encoded piece takes."""
    pieces, fitted, size = cutting(cases), {}, 1
    for key, cut in cutting.cuts.items():
        whole, table = of_findings[cut.view], pieces.findings(key)
        types = {name: kind.name for name, kind in whole.types.items()} | {LENGTH: "number"}
        encoders = {name: embedding.transformer for name, embedding in whole.embeddings.items()}
        if isinstance(cut.cutter, Patches):
            encoders[cut.column] = PatchEmbedding(encoders[cut.column])
        elif isinstance(encoders.get(cut.column), WordPairs):
            encoders[cut.column] = Phrases()
        # A regular stride would pick the same few patches of every picture.
        some = sample(len(table), TRIAL_PIECES, np.random.default_rng(0))
        fitted[key], X = ViewEncoder.fit_encode(key, table.iloc[some], types, encoders)
        size = max(size, X.nbytes // len(X))
    return fitted, size


def _keep(
    model: PieceModel,
    cases: Cases,
    findings: JointProblem,
    models: dict[str, Any],
    priority: Callable[[str, Encoded], np.ndarray],
    most: int,
) -> Kept:
    """About `most` pieces: in each finding the marked ones, and those of highest `priority`."""
    cuts, is_all = model.cutting.cuts, True
    each = max(FEWEST_KEPT, most // sum(len(cases.case_index(cut.view)) for cut in cuts.values()))
    parts: dict[str, list[tuple[Encoded, np.ndarray, np.ndarray]]] = {key: [] for key in cuts}
    for key, parent, places, X in model.encoded(cases):
        marked = cuts[key].marked(cases, parent, places)
        rows = Segments(parent).highest(np.where(marked, np.inf, priority(key, X)), each)
        parts[key].append((X[rows], parent[rows], marked[rows]))
        is_all &= len(rows) == len(X)
    features, parents, owners = {}, {}, {}
    for key, cut in cuts.items():
        Xs, rows_of_findings, marks = zip(*parts.pop(key), strict=True)
        features[key] = Encoded.stacked([*Xs, *(X[m] for X, m in zip(Xs, marks, strict=True))])
        parents[key] = np.concatenate(rows_of_findings)
        owner = cases.case_index(cut.view)[parents[key]]
        owners[key] = np.append(owner, len(cases) + owner[np.concatenate(marks)])
    uncut = {v: X for v, X in findings.features.items() if v not in model.cutting.views}
    held = findings._pool(logits_of(models, uncut, findings.n_thresholds)).log_T
    return Kept(_problem(features, owners, findings._units, held), parents, is_all)


def _problem(
    features: dict[str, Encoded], owners: dict[str, np.ndarray], units: Units, held: np.ndarray
) -> JointProblem:
    """The problem of the units that have pieces, beside the log T that is `held` for uncut views.

    An owner beyond the units stands for one unit's marked pieces, which have its bounds too.
    """
    used = np.unique(np.concatenate(list(owners.values())))
    source, owner = used % len(units), {k: np.searchsorted(used, own) for k, own in owners.items()}
    rows = {key: np.arange(len(own)) for key, own in owner.items()}
    known = (part[source] for part in (units.low, units.high, units.weight, units.group))
    held = np.where((used == source)[:, None], held[source], -np.inf)
    low, high, weight, group = known
    own = Units(units.n_grades, rows, owner, low, high, weight, group, units.in_time)
    return JointProblem(features, own, 1.0, held)


def _choose(
    model: PieceModel, kept: Kept, findings: JointProblem, whole: Logits, rng: np.random.Generator
) -> tuple[TunedRidge, list[float]]:
    """The penalties and the weights of least held-out loss. `whole` is held out already."""
    pieces, tuned = kept.problem, TunedRidge(kept.problem, rng, effort=THOROUGHLY)
    untested = findings._units.worst({view: np.isnan(z[:, 0]) for view, z in whole.items()})
    folds = group_folds(pieces._units.group, N_FOLDS, rng, pieces._units.in_time)
    tested = np.flatnonzero(untested == 0)
    if not folds or not len(tested):
        return tuned, model.weights
    shapes = {key: (len(X), pieces.n_thresholds) for key, X in pieces.features.items()}
    logits = [{key: np.zeros(shape) for key, shape in shapes.items()} for _ in LOOSENINGS]
    for train, test in folds:
        path = tuned.path(pieces._take(train), pieces._take(test), LOOSENINGS)
        for own, held_out in zip(logits, path, strict=True):
            for key, z in held_out.items():
                own[key][gather(pieces._units.owner[key], test)[0]] = in_order(z)

    def on_tested(each: Logits) -> Logits:
        return {v: z[gather(findings._units.owner[v], tested)[0]] for v, z in each.items()}

    best = partial(_best_weights, model, findings._take(tested), on_tested(whole))
    found = []
    for own in logits:
        scored = {k: ScoredPieces(p, p, own[k][: len(p)]) for k, p in kept.parent.items()}
        found.append(best(on_tested(model.pooled(scored, whole))))
    place = int(np.argmin([optimum.fun for optimum in found]))
    return tuned.loosened(LOOSENINGS[place]), found[place].x.tolist()


def _best_weights(
    model: PieceModel, test: JointProblem, whole: Logits, pooled: Logits
) -> OptimizeResult:
    """By the loss on `test`, under a normal prior around the usual weights."""

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        at = test.evaluate(replace(model, weights=weights.tolist()).combined(whole, pooled))
        away = (weights - USUAL_WEIGHTS) / WEIGHT_SPREAD
        slope = away / WEIGHT_SPREAD
        for view, z in pooled.items():
            slope += [(at.gradient[view] * term).sum() for term in (whole[view], z, 1)]
        return at.loss + away @ away / 2, slope

    return minimize(objective, USUAL_WEIGHTS, jac=True, bounds=[(0, None)] * 2 + [(None, None)])
