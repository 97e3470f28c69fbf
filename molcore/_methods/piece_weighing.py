"""Chooses, by held-out loss, how the scores of pieces become those of findings.

Graded pieces say how likely each piece is to be severe, and only graded cases say how those chances
add up. docs/mathematics.md has the formulas.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy

from molcore._data.findings import gather
from molcore._data.scale import in_order
from molcore._data.splits import group_folds
from molcore._methods.piece_problem import KeptPieces
from molcore._methods.pieces import PieceModel, ScoredPieces
from molcore._out_of_fold import OutOfFold
from molcore.joint._pooling import Logits
from molcore.joint._problem import Problem
from molcore.joint._scorer import with_logits
from molcore.joint._sparse import TunedRidge

N_FOLDS = 4
LOOSENINGS = (1.0, 3.0)
"""Beside the model of whole findings, a weaker penalty is often better than it would be alone."""
PIECES_A_CASE = 3
"""A graded case teaches about as much as this many graded pieces."""
DEPENDENCE_STEPS = np.log(2) * np.array([0, -1, -0.5, 0.5, 1])
"""The dependences that are tried differ from the usual one by so much, in logs."""


class Prior(NamedTuple):
    """What is expected before any case is held out. Each `spread` is a standard deviation.

    Attributes
    ----------
    weights, dependence : as in `PieceModel`. The spread of the dependence is that of its log.
    slope_spread, offset_spread : how far a `Calibration` may be from none.
    """

    weights: np.ndarray
    weight_spread: np.ndarray
    dependence: float
    dependence_spread: float
    slope_spread: float
    offset_spread: float

    @classmethod
    def of(cls, n_cases: int, n_pieces: int) -> Prior:
        """Between the two priors below, by how much is learned from cases and from pieces."""
        share = n_pieces / (n_pieces + PIECES_A_CASE * n_cases)
        pairs: Iterable[tuple[Any, Any]] = zip(BY_CASES, BY_PIECES, strict=True)
        return cls(*((1 - share) * of_cases + share * of_pieces for of_cases, of_pieces in pairs))


BY_CASES = Prior(np.array([0.4, 0.6, 0.0]), np.array([0.3, 0.3, 1.0]), 1.0, 0.0, 0.0, 0.0)
"""Scores that were learned from cases already add up to the cases' grades."""
BY_PIECES = Prior(np.array([0.0, 1.0, 0.0]), np.array([0.1, 0.1, 0.15]), 2.0, 0.3, 0.3, 1.0)
"""Severe pieces come together, so their true chances would add up to too many severe cases."""


class Calibration(NamedTuple):
    """The logits of pieces are multiplied by `slope`, and each threshold's get an offset."""

    slope: float
    offsets: np.ndarray

    def __call__(self, logits: Logits) -> Logits:
        return {key: in_order(self.slope * z + self.offsets) for key, z in logits.items()}


class Weighing(NamedTuple):
    """What is chosen here. `weights` and `dependence` are as in `PieceModel`."""

    loosening: float
    calibration: Calibration
    weights: list[float]
    dependence: float


def weigh(
    model: PieceModel,
    tuned: TunedRidge,
    kept: KeptPieces,
    findings: Problem,
    whole: Logits,
    prior: Prior,
    rng: np.random.Generator,
) -> Weighing:
    """The weighing of least held-out loss, under the prior.

    `whole` has the held-out logits of whole findings, and NaN for those that have none.
    """
    pieces = kept.problem
    unchanged = Calibration(1.0, np.zeros(pieces.n_thresholds))
    usual = Weighing(1.0, unchanged, prior.weights.tolist(), prior.dependence)
    folds = group_folds(pieces.units.group, N_FOLDS, rng, pieces.units.in_time)
    if not folds:
        return usual

    losses, weighings = [], []
    for loosening, logits in zip(LOOSENINGS, _held_out(tuned, pieces, folds), strict=True):
        loss, calibration = 0.0, unchanged
        if prior.slope_spread:
            loss, calibration = _best_calibration(*with_logits(pieces, logits), prior)
        calibrated = calibration(logits)
        scored = {
            key: ScoredPieces(parent, np.empty(0), calibrated[key][: len(parent)])
            for key, parent in kept.parent.items()
        }
        for step in DEPENDENCE_STEPS if prior.dependence_spread else [0.0]:
            dependence = max(float(prior.dependence * np.exp(step)), 1.0)
            with np.errstate(invalid="ignore"):  # some pieces were never held out
                pooled = replace(model, dependence=dependence).pooled(scored, whole)
            of_cases, weights = _best_weights(model, findings, whole, pooled, prior)
            surprise = (step / prior.dependence_spread) ** 2 / 2 if step else 0.0
            losses.append(loss + of_cases + surprise)
            weighings.append(Weighing(loosening, calibration, weights, dependence))
    return weighings[int(np.argmin(losses))]


def _held_out(
    tuned: TunedRidge, pieces: Problem, folds: list[tuple[np.ndarray, np.ndarray]]
) -> list[Logits]:
    """For each of LOOSENINGS, the pieces' logits by models that have not seen them, or NaN."""
    shapes = {key: (len(X), pieces.n_thresholds) for key, X in pieces.features.items()}
    held_out = [{key: np.full(shape, np.nan) for key, shape in shapes.items()} for _ in LOOSENINGS]
    paths = OutOfFold(folds, fit=lambda train: tuned.fit_path(pieces.take(train), LOOSENINGS))
    predictions = paths.predictions(lambda path, test: tuned.path_logits(path, pieces.take(test)))
    for test, by_loosening in predictions:
        for of_all, of_fold in zip(held_out, by_loosening, strict=True):
            for key, z in of_fold.items():
                rows, _ = gather(pieces.units.owner[key], test)
                of_all[key][rows] = in_order(z)
    return held_out


def _best_calibration(test: Problem, logits: Logits, prior: Prior) -> tuple[float, Calibration]:
    """The calibration of least loss on `test`, and that loss.

    The penalty draws all scores together, so the many harmless pieces would seem too risky, and
    the severe ones too mild.
    """
    centre = np.vstack(list(logits.values())).mean(axis=0)
    centred = {key: z - centre for key, z in logits.items()}
    spread = np.append(prior.slope_spread, np.full(len(centre), prior.offset_spread))

    def objective(z_scores: np.ndarray) -> tuple[float, np.ndarray]:
        stretch, *shifts = z_scores * spread
        at = test.evaluate({key: z + stretch * centred[key] + shifts for key, z in logits.items()})
        slope = np.zeros(len(z_scores))
        for key, gradient in at.gradient.items():
            slope += np.append(np.vdot(gradient, centred[key]), gradient.sum(axis=0))
        return at.loss + z_scores @ z_scores / 2, slope * spread + z_scores

    bounds = [(-3, None)] + [(None, None)] * len(centre)  # the slope stays above 0
    best = scipy.optimize.minimize(objective, np.zeros(len(spread)), jac=True, bounds=bounds)
    stretch, *shifts = best.x * spread
    return best.fun, Calibration(1 + stretch, shifts - stretch * centre)


def _best_weights(
    model: PieceModel, findings: Problem, whole: Logits, pooled: Logits, prior: Prior
) -> tuple[float, list[float]]:
    """`PieceModel.weights` by the loss on the cases that have both logits, and that loss."""
    both = {view: z + pooled.get(view, 0) for view, z in whole.items()}
    test, _ = with_logits(findings, both)
    if not len(test):
        return 0.0, prior.weights.tolist()
    rows = test.units.rows
    whole = {view: z[rows[view]] for view, z in whole.items()}
    pooled = {view: z[rows[view]] for view, z in pooled.items()}

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        at = test.evaluate(replace(model, weights=weights.tolist()).combined(whole, pooled))
        z_scores = (weights - prior.weights) / prior.weight_spread
        slope = z_scores / prior.weight_spread
        for view, of_pieces in pooled.items():
            slope += [(at.gradient[view] * term).sum() for term in (whole[view], of_pieces, 1)]
        return at.loss + z_scores @ z_scores / 2, slope

    bounds = [(0, None), (0, None), (None, None)]
    best = scipy.optimize.minimize(objective, prior.weights, jac=True, bounds=bounds)
    return best.fun, best.x.tolist()
