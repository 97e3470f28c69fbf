"""The decision `costs`."""

from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from molcore._assessment import Assessment
from molcore._data.scale import UNKNOWN, grade_by, is_monotone, monotone_cuts
from molcore._errors import MolError, collected_warnings
from molcore.decisions._base import Decision, Evidence, Score


@dataclass(kw_only=True)
class Costs(Decision):
    """Gives each case the grade whose expected cost is least. The probabilities stay as they are.

    Parameters
    ----------
    under, over : float
        The cost of each step by which a grade is too low, or too high. Each is 1 unless given.
    matrix : list of lists, optional
        In their place, the cost of every mistake: a row for each true grade and a column for each
        grade given, in the order of the scale.
    """

    key, sets_grades, shorthand = "costs", True, "matrix"
    score_labels: ClassVar = {"cost": Score("Mean cost")}

    under: float | None = None
    over: float | None = None
    matrix: list[list[float]] | None = None
    costs_: np.ndarray = field(init=False, repr=False, compare=False)
    # For a matrix under which the cheapest grade could fall as a case gets worse.
    cuts_: np.ndarray | None = field(default=None, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        steps = [cost for cost in (self.under, self.over) if cost is not None]
        if bool(steps) == (self.matrix is not None):
            raise MolError("give `under` and `over`, or else a matrix")
        if not all(0 < cost < np.inf for cost in steps):
            raise MolError("`under` and `over` must be above 0")

    def check(self, scale: np.ndarray) -> None:
        if self.matrix is None:
            return
        if [np.size(row) for row in self.matrix] != [n := len(scale)] * n:
            raise MolError(f"the matrix needs {n} rows of {n} costs, one for each grade")
        costs = np.array(self.matrix, dtype=float)
        if not np.isfinite(costs).all() or costs.min() < 0 or not costs.any():
            raise MolError("costs must be finite, never negative, and not all 0")
        if (costs.diagonal() > costs.min(axis=1)).any():
            raise MolError("in each row of the matrix, the correct grade must cost least")

    def calibrate(self, evidence: Evidence) -> None:
        ranks = np.arange(len(evidence.model.classes_), dtype=float)
        short = ranks[:, None] - ranks
        by_steps = np.where(short > 0, (self.under or 1) * short, (self.over or 1) * -short)
        self.costs_ = by_steps if self.matrix is None else np.array(self.matrix, dtype=float)
        if not is_monotone(self.costs_):
            with collected_warnings():  # fitting has given them already
                self.cuts_ = monotone_cuts(self.costs_, evidence.model.assess(evidence.cases).proba)
        evidence.costs, evidence.grade = self.costs_, self._cheapest

    def apply(self, result: Assessment) -> Assessment:
        """Findings get the same costs. None is above its case, and the deciding one equals it."""
        ranks = np.where(result.ranks == UNKNOWN, UNKNOWN, self._cheapest(result.proba))
        by_view = {}
        for view, grades in result.by_view.items():
            own = np.minimum(self._cheapest(grades.proba), ranks[result.subject.case_index(view)])
            decides = result.drivers[0] == view
            own[result.drivers[1][decides]] = ranks[decides]
            by_view[view] = grades._replace(ranks=own)
        return replace(result, ranks=ranks, by_view=by_view)

    def _cheapest(self, proba: np.ndarray) -> np.ndarray:
        return grade_by(proba, self.costs_, self.cuts_)

    def scores(self, result: Assessment, truth: np.ndarray) -> dict[str, float]:
        return {"cost": float(self.costs_[truth, result.ranks].mean())}
