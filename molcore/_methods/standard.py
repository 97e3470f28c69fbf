"""The paper's first baseline."""

import numpy as np

from molcore._data.knowledge import Units
from molcore._errors import MolError
from molcore._methods.max_of_views import MaxOfViews
from molcore._methods.refitting import Refitter, ViewFit
from molcore._storage import stored


@stored("standard", without=("base",))
class StandardModel(MaxOfViews):
    """Trains each view only on findings whose grade is known: those alone in their case.

    `base`, `scale` and `random_state` are as in `LocalApproximationMOL`; `loss` is used by `score`.
    """

    def _usable(self, units: Units) -> np.ndarray:
        return labelled_units(units, self)

    def _fit_views(
        self, refitters: dict[str, Refitter], units: Units, rng: np.random.Generator
    ) -> dict[str, ViewFit]:
        return {
            view: refitter.fit(units.low[units.owner[view]], units.weight[units.owner[view]])
            for view, refitter in refitters.items()
        }


def labelled_units(units: Units, method: MaxOfViews) -> np.ndarray:
    labelled = units.exact & (units.sizes == 1)
    if not labelled.any():
        raise MolError(
            f"{type(method).__name__} learns from cases with a single finding, and there are "
            "none. Use the method 'joint', 'la' or 'cd'."
        )
    return labelled
