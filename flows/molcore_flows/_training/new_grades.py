"""Whether the grades that a model is about to learn from make sense.

This chooses the batches to look at, and names their files. The tests are molcore's.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from molcore.evaluation import GradeFault, NewGrades, Predicted, UsualCases
from molcore.internal import FEWEST_TO_COMPARE, sample
from molcore_flows._fitting import Estimator
from molcore_schemas import Dataset
from molcore_schemas.internal import blind_to

MOST_CASES = 50_000
USUAL_CASES = 10_000
_FAULTS = {
    "constant": (
        "are all but the same, although their findings are not those of such cases. Check whether "
        "the export filled in a default."
    ),
    "scrambled": (
        "have little to do with their findings, as if some or all were scrambled or overwritten. "
        "Check how they were recorded or joined."
    ),
    "reversed": (
        "look reversed: the worse the model finds a case, the milder its recorded grade. Check "
        "how they are coded; `files` in the spec can give one file a `map` of its own."
    ),
}


class GradeCheck:
    """Holds grades against a `model` that has not learned from them.

    Faulty grades reach the holdout too, where they favour a model that has learned less. So no
    comparison of scores would show them.

    Parameters
    ----------
    known : marks the cases that the data had, with a finding, when the model was trained.
    tested : marks the cases whose grades it was tested on then.
    """

    def __init__(
        self, dataset: Dataset, model: Estimator, known: np.ndarray, tested: np.ndarray
    ) -> None:
        self._dataset = dataset
        self._model = model
        self._known = known
        self._tested = tested

    def first_fault(
        self,
        new: np.ndarray,
        regraded: np.ndarray,
        challenger: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> str | None:
        """A message on the first batch of the `new` grades that makes no sense, if there is one.

        `regraded` marks those of them whose cases are old. `challenger` gives the chances, at some
        positions, by a model that has learned from new grades. They are NaN for cases it has seen.
        """
        if new.sum() < FEWEST_TO_COMPARE:
            return None
        known = _some(self._known if self._known.any() else new)
        usual = UsualCases(self._predicted(self._model, known).proba)
        tested = _some(self._tested)
        old = self._predicted(self._model, tested)
        for place, batch in self._batches(new, regraded):
            rows = _some(batch, MOST_CASES)
            predicted = self._predicted(self._model, rows)
            relearned = challenger(rows) if challenger else np.full_like(predicted.proba, np.nan)
            blind = predicted
            if self._dataset.recorded is not None:
                cases = blind_to(self._dataset, new, rows)
                blind = replace(predicted, proba=self._model.assess(cases).proba)
            grades = NewGrades(predicted, blind, old[~batch[tested]], usual, relearned)
            if fault := grades.fault(self._orders(rows)):
                which = _which(fault, n_tried=len(rows), n_all=int(batch.sum()))
                return f"{which} grades {place} {_FAULTS[fault.kind]}"
        return None

    def _batches(self, new: np.ndarray, regraded: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        """Each file in which many grades are new or changed; and then all such grades together."""
        files = self._file_of_each_case()
        names = list(dict.fromkeys(files[new]))
        for name in names:
            in_file = self._dataset.scorable & (files == name)
            # The changed ones alone would look reversed.
            if (in_file & regraded).sum() > in_file.sum() / 4:
                yield f"in {name}", in_file
            if (in_file & new).sum() >= FEWEST_TO_COMPARE:
                yield f"that are new in {name}", in_file & new
        if len(names) > 1:
            yield f"that are new in {len(names)} files", new

    def _file_of_each_case(self) -> np.ndarray:
        """The file of a finding of each case, in the first view that has one."""
        cases = self._dataset.cases
        files = np.full(len(cases), None)
        for view in reversed(cases.views):
            of_rows = self._dataset.origins[view]["table"]
            files[cases.case_index(view)] = of_rows[cases.features(view).labels].to_numpy(object)
        return files

    def _orders(self, rows: np.ndarray) -> list[np.ndarray]:
        """The orders in which a fault may fill a stretch: that of the files, and that of time."""
        orders = [np.arange(len(rows))]
        if self._dataset.periods is not None:
            orders.append(np.argsort(self._dataset.periods[rows], kind="stable"))
        return orders

    def _predicted(self, model: Estimator, rows: np.ndarray) -> Predicted:
        dataset = self._dataset
        proba = np.empty((0, len(dataset.scale)))
        if len(rows):
            proba = model.assess(dataset.cases[rows]).proba
        return Predicted(proba, dataset.ranks[rows], dataset.group_codes[rows])


def _some(cases: np.ndarray, most: int = USUAL_CASES) -> np.ndarray:
    """The positions of the marked cases, or of a sample of them, in order."""
    rows = np.flatnonzero(cases)
    return np.sort(rows[sample(len(rows), most, np.random.default_rng(0))])


def _which(fault: GradeFault, n_tried: int, n_all: int) -> str:
    if len(fault.rows) == n_tried:
        return f"The {n_all:,}"
    return f"A stretch of about {len(fault.rows) * n_all // n_tried:,} of the {n_all:,}"
