"""The built-in criteria. Larger values are preferred."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from molcore.active._candidates import Candidates
from molcore.active._kinds import Kind, Wholes
from molcore.active._points import squared_distances

REFERENCE_POINTS = 500
"""The candidates from which the pool's density is estimated."""


@dataclass(frozen=True)
class Criterion:
    """A column of the decision matrix.

    Parameters
    ----------
    name : str
    score : callable (Candidates) -> ndarray of shape (n_candidates,)
        Larger is preferred; NaN is incomparable.
    reason : str
        Completes "picked because ...", for the worksheet.
    per_pick : bool
        Whether it depends on the batch so far, and so is scored again after each pick.
    per_cost : bool
        Whether it is an amount gained, to be divided by the cost of the query.
    screens : bool
        Whether it is cheap enough to cut a very large pool down to a shortlist.
    """

    name: str
    score: Callable[[Candidates], np.ndarray]
    reason: str = ""
    per_pick: bool = False
    per_cost: bool = False
    screens: bool = False


def _undefined(candidates: Candidates | Kind) -> np.ndarray:
    return np.full(len(candidates), np.nan)


def _expected_loss(candidates: Candidates | Wholes) -> np.ndarray:
    """What the best grade is expected to cost, under the model's loss or its decision `costs`."""
    if candidates.model is None:
        return _undefined(candidates)
    return (candidates.proba @ candidates.model.costs_).min(axis=1)


def _information_gain(candidates: Candidates) -> np.ndarray:
    if candidates.model is None or not candidates.model.capabilities.posterior:
        return _undefined(candidates)
    return candidates.by_kind(lambda kind: kind.information_gain())


def _variance_reduction(candidates: Candidates) -> np.ndarray:
    return candidates.variance_gains() if candidates.has_weights else _undefined(candidates)


def _driver_doubt(wholes: Wholes) -> np.ndarray:
    """The chance that two draws by responsibility name two findings of the case."""
    if wholes.responsibility is not None:
        return 2 * wholes.responsibility * (1 - wholes.responsibility)
    if wholes.model is None or not wholes.model.capabilities.findings:
        return _undefined(wholes)
    doubt = np.ones(len(wholes))
    for view, grades in wholes.assessment.by_view.items():
        owner = wholes.cases.case_index(view)
        doubt -= np.bincount(owner, grades.responsibility**2, minlength=len(wholes))
    return doubt


def _decision_doubt(wholes: Wholes) -> np.ndarray:
    """From 0 to 1, how open the model's decisions are: the mean over its flag, range and costs."""
    decisions = getattr(wholes.model, "decisions_", {})
    doubts = []
    if "flag" in decisions:
        # What a wrong flag is expected to cost, at the prices that make the threshold t the best.
        # If all or none are flagged, severe cases are too few, and the likeliest are wanted.
        risk = wholes.assessment.decisions["risk"]
        t = decisions["flag"].threshold_
        if not 0 < t < 1:
            t = 0.5
        doubts.append(np.minimum(risk / t, (1 - risk) / (1 - t)))
    if "range" in decisions:
        low = wholes.assessment.decisions["low"].codes
        high = wholes.assessment.decisions["high"].codes
        doubts.append((high - low) / (wholes.proba.shape[1] - 1))
    if "costs" in decisions:
        loss = _expected_loss(wholes)
        doubts.append(loss / (loss.max() or 1.0))
    return np.mean(doubts, axis=0) if doubts else _undefined(wholes)


def _representativeness(kind: Kind) -> np.ndarray:
    """A kernel estimate of the pool's density, from evenly spaced candidates."""
    points = kind.points
    reference = points[:: math.ceil(len(points) / REFERENCE_POINTS)]
    width = max(float(points.var(axis=0).sum()), 1e-9)
    blocks = squared_distances(points, reference)
    return np.concatenate([np.exp(-block / width).mean(axis=1) for block in blocks])


CRITERIA = {
    criterion.name: criterion
    for criterion in (
        Criterion(
            "expected-loss",
            _expected_loss,
            "the model is unsure of its grade",
            per_cost=True,
            screens=True,
        ),
        Criterion(
            "information-gain",
            _information_gain,
            "its grade would teach the model much",
            per_cost=True,
            screens=True,
        ),
        Criterion(
            "variance-reduction",
            _variance_reduction,
            "its grade would settle many other cases",
            per_pick=True,
            per_cost=True,
        ),
        Criterion(
            "decision-doubt",
            lambda candidates: candidates.of_wholes(_decision_doubt),
            "what to do with it is a close call",
            screens=True,
        ),
        Criterion(
            "diversity",
            lambda candidates: candidates.distance_to_known,
            "it is unlike what is graded or picked",
            per_pick=True,
        ),
        Criterion(
            "coverage",
            Candidates.coverage_gains,
            "too few like it are graded or picked",
            per_pick=True,
        ),
        Criterion(
            "representativeness",
            lambda candidates: candidates.by_kind(_representativeness),
            "it is typical of the ungraded cases",
        ),
        Criterion(
            "driver-doubt",
            lambda candidates: candidates.of_wholes(_driver_doubt),
            "it is unclear which finding decides",
            screens=True,
        ),
    )
}

# The criteria that are used unless others are asked for, with their weights.
DEFAULT = {
    "variance-reduction": 1.0,
    "expected-loss": 0.25,
    "diversity": 0.15,
    "decision-doubt": 0.5,
}
WITHOUT_WEIGHTS = {
    "information-gain": 1.0,
    "expected-loss": 0.5,
    "diversity": 0.5,
    "representativeness": 0.25,
    "decision-doubt": 0.5,
}
"""For a model that has no posterior over weights, such as trees alone or the paper's methods."""
WITHOUT_MODEL = {"coverage": 1.0}
