"""MOL.LA (Domingues and Cardoso, 2014)."""

from collections.abc import Iterator

import numpy as np

from molcore._data.knowledge import Units
from molcore._methods.iterative import IterativeMOL
from molcore._methods.refitting import Refitter, ViewFit
from molcore._storage import stored


@stored("la", without=("base",))
class LocalApproximationMOL(IterativeMOL):
    """Gives each case to the finding that is predicted highest, refits, and repeats.

    Ties between views are broken at random; within a view, by the classifier's score.

    Parameters
    ----------
    base : classifier, or dict of one per view, default=FrankHall(SVC(C=10))
        Any scikit-learn classifier.
    scale : sequence, optional
        The grades from least to most severe. Text grades need it.
    loss : {"mae", "mse", "amae", "oci"} or Loss
        Picks the iteration that is kept.
    max_iter : int
    n_iter_no_change : int or None
        Stop after this many iterations without a lower loss.
    random_state : int, optional

    Attributes
    ----------
    classes_ : ndarray of shape (n_grades,)
    n_iter_, best_iter_ : int
    loss_curve_ : list of n_iter_ + 1 floats
        The training loss at the start and after each iteration.
    stop_reason_ : {"fixed_point", "cycle", "no_improvement", "max_iter"}
    """

    def _iterates(
        self,
        fits: dict[str, ViewFit],
        refitters: dict[str, Refitter],
        units: Units,
        rng: np.random.Generator,
    ) -> Iterator[dict[str, ViewFit]]:
        # Drawn once, as fresh draws would keep the iteration from ever settling.
        tie_break = {view: rng.random(len(units)) for view in fits}
        weights = {view: units.weight[units.owner[view]] for view in fits}
        while True:
            claims = {v: fit.ranks + tie_break[v][units.owner[v]] for v, fit in fits.items()}
            highest = np.zeros(len(units))
            for view, claim in claims.items():
                units.segments[view].merge_into(highest, np.maximum, claim)
            fits = dict(fits)
            for view, fit in fits.items():
                owner = units.owner[view]
                leaders = units.segments[view].leaders(fit.ranks, fit.severity)
                witnesses = leaders[claims[view][leaders] == highest[owner[leaders]]]
                weight = np.zeros(len(owner))
                weight[witnesses] = units.weight[owner[witnesses]]
                if len(witnesses) and not np.array_equal(weight, weights[view]):
                    fits[view], weights[view] = (
                        refitters[view].fit(units.low[owner], weight),
                        weight,
                    )
            yield fits
