"""The decision `costs`: the grade whose mistakes cost least."""

from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from molcore._assessment import Assessment, agreeing_with_cases
from molcore._data.scale import UNKNOWN, grade_by, is_monotone, monotone_cuts
from molcore.decisions._base import Decision, Evidence, Score
from molcore.errors import MolError, collected_warnings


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

    key = "costs"
    sets_grades = True
    shorthand = "matrix"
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
        n = len(scale)
        if len(self.matrix) != n or any(np.size(row) != n for row in self.matrix):
            raise MolError(f"the matrix needs {n} rows of {n} costs, one for each grade")
        costs = np.array(self.matrix, dtype=float)
        if not np.isfinite(costs).all() or costs.min() < 0 or not costs.any():
            raise MolError("costs must be finite, never negative, and not all 0")
        if (costs.diagonal() > costs.min(axis=1)).any():
            raise MolError("in each row of the matrix, the correct grade must cost least")

    def calibrate(self, evidence: Evidence) -> None:
        self.costs_ = self._as_matrix(n_grades=len(evidence.model.classes_))
        if not is_monotone(self.costs_):
            with collected_warnings():  # fitting has given them already
                proba = evidence.model.assess(evidence.cases).proba
            self.cuts_ = monotone_cuts(self.costs_, proba)
        evidence.costs = self.costs_
        evidence.grade = self._cheapest

    def apply(self, result: Assessment) -> Assessment:
        """Findings get the same costs. None is above its case, and the deciding one equals it."""
        ranks = np.where(result.ranks == UNKNOWN, UNKNOWN, self._cheapest(result.proba))
        by_view = {
            view: grades.with_ranks(self._cheapest(grades.proba))
            for view, grades in result.by_view.items()
        }
        by_view = agreeing_with_cases(by_view, result.subject, ranks)
        return replace(result, ranks=ranks, by_view=by_view)

    def scores(self, result: Assessment, truth: np.ndarray) -> dict[str, float]:
        return {"cost": float(self.costs_[truth, result.ranks].mean())}

    def _as_matrix(self, n_grades: int) -> np.ndarray:
        if self.matrix is not None:
            return np.array(self.matrix, dtype=float)
        ranks = np.arange(n_grades, dtype=float)
        too_low_by = ranks[:, None] - ranks
        under, over = self.under or 1, self.over or 1
        return np.where(too_low_by > 0, under * too_low_by, over * -too_low_by)

    def _cheapest(self, proba: np.ndarray) -> np.ndarray:
        return grade_by(proba, self.costs_, self.cuts_)
