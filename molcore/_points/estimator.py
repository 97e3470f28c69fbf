"""The method `points`."""

from __future__ import annotations

from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from molcore._assessment import Assessment, Capabilities, ViewGrades
from molcore._data.cases import Cases
from molcore._data.knowledge import Knowledge
from molcore._data.scale import grade_probabilities
from molcore._data.splits import sample
from molcore._errors import MolError
from molcore._methods.base import CaseEstimator, Predictions
from molcore._points.lines import Line, Offer, ViewColumn
from molcore._points.search import PointsProblem, chances_by_total, in_whole_points, selected
from molcore._storage import stored
from molcore._threads import one_blas_thread
from molcore.columns import TYPES
from molcore.metrics import Loss

MOST_LINES = 100
SEARCHED_CASES = 30_000
NONE = np.iinfo(np.int32).min
"""The highest total of a case that has no finding."""


@stored("points")
class PointsMOL(CaseEstimator):
    """A finding's points add up, and a case's highest total gives its grade and chances.

    The two tables are the whole model. Assessments gain the column `points`.

    Parameters
    ----------
    lines : int
        The most lines that the first table may have.
    scale, loss, random_state : as in `JointMOL`.

    Attributes
    ----------
    lines_ : list of Line
    lowest_ : int
        The total of the first row of `above_`. A total beyond the rows counts as the nearest.
    above_ : ndarray of shape (n_totals, n_grades - 1)
        For each total, the chance of a grade above each threshold.

    Examples
    --------
    >>> table = pd.DataFrame({"depth": np.arange(400.0) % 100})
    >>> cases = Cases.from_wide(table, {"crack": ["depth"]})
    >>> PointsMOL(lines=1).fit(cases, table["depth"] >= 70).table()["words"].tolist()
    ['depth is 70 or more']
    """

    capabilities = Capabilities(
        findings=True, bounds=True, weights=True, monotone=True, points=True
    )

    def __init__(
        self,
        lines: int = 20,
        *,
        scale: Any = None,
        loss: str | Loss = "mae",
        random_state: Any = None,
    ) -> None:
        self.lines = lines
        self.scale = scale
        self.loss = loss
        self.random_state = random_state

    def fit(self, cases: Cases, *arguments: Any, **bounds: Any) -> Self:
        """As `JointMOL.fit`."""
        if not isinstance(self.lines, Integral) or not 1 <= self.lines <= MOST_LINES:
            raise MolError(f"lines must be a whole number from 1 to {MOST_LINES}.")
        for column, kind in getattr(cases, "types", {}).items():
            if TYPES[kind].display == "picture":
                raise MolError(f"A points table cannot read the pictures of {column!r}.")
        return super().fit(cases, *arguments, **bounds)

    def table(self) -> pd.DataFrame:
        """The first table: `view`, `column`, `test`, `value`, `points`, and the line in `words`."""
        kinds = (self.encoders_[line.view].types.get(line.column) for line in self.lines_)
        columns = ["view", "column", "test", "value", "points", "words"]
        return pd.DataFrame(list(map(Line.shown, self.lines_, kinds)), None, columns, object)

    def totals(self) -> pd.DataFrame:
        """The second table: `points`, `grade` and `p_<grade>` for every total that could occur."""
        lines = pd.DataFrame([(line.view, line.points) for line in self.lines_], columns=[0, 1])
        ends = [lines[1].clip(*sign).groupby(lines[0]).sum() for sign in ((None, 0), (0, None))]
        points = np.arange(min([0, *ends[0]]), max([0, *ends[1]]) + 1)
        ranks, proba = self._looked_up(points)
        table = pd.DataFrame(proba, columns=[f"p_{grade}" for grade in self.classes_.tolist()])
        return pd.DataFrame({"points": points, "grade": self.classes_[ranks]}).join(table)

    def summary(self) -> dict[str, Any]:
        return {"lines": len(self.lines_)}

    def _fit(self, cases: Cases, knowledge: Knowledge, rng: np.random.Generator) -> None:
        units = knowledge.split.take(np.sort(sample(len(knowledge.split), SEARCHED_CASES, rng)))
        offers = []
        for view, rows in units.rows.items():
            table = cases.findings(view).iloc[rows]
            offers.append(Offer(view, None, csr_array(np.ones((len(rows), 1)))))
            for column, kind in self.encoders_[view].types.items():
                offers.append(Offer.of(view, column, ViewColumn.of(kind, table[column])))
        problem = PointsProblem.of(units, offers)
        with one_blas_thread():
            fit = selected(problem, self.lines)
            choices, points = in_whole_points(problem, list(fit.choices), fit.weights)
        chosen = sorted(
            zip(choices, points.tolist(), strict=True),
            key=lambda pair: (problem.offers.index(pair[0].offer), _place(*pair)),
        )
        self.lines_ = [choice.offer.line(choice.items, number) for choice, number in chosen]
        totals = sum((c.passing * n for c, n in chosen), np.zeros(len(problem.segments.owner)))
        highest = problem.highest(totals.astype(np.int64))
        self.lowest_, self.above_ = int(highest.min()), chances_by_total(problem, highest)

    def _totals(self, cases: Cases) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Each view's findings' totals, and each case's highest."""
        totals = {view: np.zeros(len(cases.case_index(view)), np.int64) for view in self.encoders_}
        read: dict[Any, ViewColumn] = {}
        for line in self.lines_:
            if line.test != "always" and (key := (line.view, line.column)) not in read:
                kind = self.encoders_[line.view].types[line.column]
                read[key] = ViewColumn.of(kind, cases.findings(line.view)[line.column])
            totals[line.view] += line.points * (line.test == "always" or line.passes(read[key]))
        highest = np.full(len(cases), NONE, np.int64)
        for view, own in totals.items():
            np.maximum.at(highest, cases.case_index(view), own)
        return totals, highest

    def _looked_up(self, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        proba = grade_probabilities(self.above_).round(3)
        rows = (totals - self.lowest_).clip(0, len(proba) - 1)
        return self._least_expected_loss(proba)[rows], proba[rows]

    def _assess_chunk(self, cases: Cases, with_findings: bool) -> Predictions:
        totals, highest = self._totals(cases)
        leading = {view: own == highest[cases.case_index(view)] for view, own in totals.items()}
        counts = [np.bincount(cases.case_index(v), own, len(cases)) for v, own in leading.items()]
        ties = np.sum(counts, axis=0)
        by_view = {
            view: ViewGrades(*self._looked_up(own), leading[view] / ties[cases.case_index(view)])
            for view, own in totals.items()
        }
        return Predictions(*self._looked_up(highest), by_view if with_findings else {})

    def assess(self, cases: Cases) -> Assessment:
        """As `JointMOL.assess`, with each case's highest total in the column `points`."""
        result, highest = super().assess(cases), self._totals(cases)[1]
        return replace(
            result, decisions={"points": pd.arrays.IntegerArray(highest, highest == NONE)}
        )


def _place(choice: Any, points: int) -> tuple[int, int]:
    """A column's lines go by their edges, or from the most points down."""
    edge = choice.items.sum() if choice.items[0] else choice.items.argmax()
    return int(edge) * bool(choice.offer.edges), -points
