"""The built-in criteria. Larger values are preferred."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from molcore.active._candidates import Candidates
from molcore.active._geometry import squared_distances

REFERENCE_POINTS = 500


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


def _expected_loss(candidates: Candidates) -> np.ndarray:
    if candidates.model is None:
        return np.full(len(candidates), np.nan)
    return (candidates.proba @ candidates.model.costs_).min(axis=1)


def _representativeness(candidates: Candidates) -> np.ndarray:
    """A kernel estimate of the pool's density, from evenly spaced candidates."""
    points = candidates.points
    reference = points[:: -(-len(points) // REFERENCE_POINTS)]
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
            lambda candidates: candidates._information,
            "its grade would teach the model much",
            per_cost=True,
            screens=True,
        ),
        Criterion(
            "diversity",
            lambda candidates: candidates.distance_to_known,
            "it is unlike what is graded or picked",
            per_pick=True,
        ),
        Criterion("representativeness", _representativeness, "it is typical of the ungraded cases"),
        Criterion(
            "driver-doubt",
            lambda candidates: candidates._assessed[1],
            "it is unclear which finding decides",
            screens=True,
        ),
    )
}

DEFAULT = {
    "information-gain": 1.0,
    "expected-loss": 0.5,
    "diversity": 0.5,
    "representativeness": 0.25,
}
WITHOUT_MODEL = {"diversity": 1.0, "representativeness": 0.1}
