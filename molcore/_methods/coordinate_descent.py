"""MOL.CD (Domingues and Cardoso, 2014)."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from molcore._assessment import Capabilities
from molcore._data.knowledge import Units
from molcore._errors import MolError
from molcore._methods.iterative import IterativeMOL
from molcore._methods.refitting import Refitter, ViewFit
from molcore._storage import stored
from molcore.ordinal._base import ThresholdClassifier, threshold_examples
from molcore.ordinal._frank_hall import last_step


@stored("cd", without=("base",))
class CoordinateDescentMOL(IterativeMOL):
    """Refits one view at a time, against the costs that the other views leave it.

    Parameters
    ----------
    base : FrankHall or DataReplication, or dict of one per view, default=FrankHall(SVC(C=10))
    loss : {"mae", "mse", "amae", "oci"} or Loss
        Weighs the examples of every refit, and picks the iteration that is kept.

    The other parameters and the attributes are those of `LocalApproximationMOL`.
    """

    @property
    def capabilities(self) -> Capabilities:
        return replace(super().capabilities, bounds=True)

    def _usable(self, units: Units) -> np.ndarray:
        return np.ones(len(units), dtype=bool)

    def _check_base(self, view: str, base: Any) -> None:
        if not isinstance(last_step(base), ThresholdClassifier):
            raise MolError(
                f"MOL.CD needs a base that takes a weight per threshold, and {type(base).__name__} "
                f"(view {view!r}) does not. Use FrankHall over any binary classifier "
                "('frank-hall') or DataReplication ('data-replication'), or the method 'la'."
            )

    def _fit_views(
        self, refitters: dict[str, Refitter], units: Units, rng: np.random.Generator
    ) -> dict[str, ViewFit]:
        # A view starts from exact grades, so one that has only bounds cannot be learned.
        startable = {v: r for v, r in refitters.items() if units.exact[units.owner[v]].any()}
        return super()._fit_views(startable, units, rng)

    def _iterates(
        self,
        fits: dict[str, ViewFit],
        refitters: dict[str, Refitter],
        units: Units,
        rng: np.random.Generator,
    ) -> Iterator[dict[str, ViewFit]]:
        examples = {
            view: threshold_examples(units.low[o], (units.weight * units.exact)[o], units.n_grades)
            for view, o in units.owner.items()
        }
        while True:
            fits = dict(fits)
            for view in fits:
                owner = units.owner[view]
                o = fellows_rank(view, fits, units)
                above, weight = cost_examples(o, units.low[owner], units.high[owner], self.costs_)
                weight *= units.weight[owner, None]
                idle = ~weight.any(axis=0)  # nothing is at stake there, so it stays as it was
                above[:, idle], weight[:, idle] = (last[:, idle] for last in examples[view])
                examples[view] = above, weight
                fits[view] = refitters[view].fit_thresholds(above, weight)
            yield fits


def fellows_rank(view: str, fits: dict[str, ViewFit], units: Units) -> np.ndarray:
    """For each finding of `view`, the highest rank o that its fellow findings can answer for.

    Findings of the view being refitted move together, so they must not excuse each other. Only
    a case's highest excuses the rest, and only up to the case's true grade.
    """
    fit, segments = fits[view], units.segments[view]
    others = units.worst({v: other.ranks for v, other in fits.items() if v != view})
    own = np.minimum(units.worst({view: fit.ranks}), units.high)[segments.owner]
    own[segments.leaders(fit.ranks, fit.severity)] = 0
    return np.maximum(others[segments.owner], own)


def cost_examples(
    o: np.ndarray, low: np.ndarray, high: np.ndarray, costs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Binary labels and weights, shape (n, K-1), from c(k) = L(max(k, o), y)."""
    predicted = np.maximum(np.arange(len(costs)), o[:, None])
    y = np.clip(predicted, low[:, None], high[:, None])
    rise = np.diff(costs[y, predicted], axis=1)
    return rise < 0, np.abs(rise)
