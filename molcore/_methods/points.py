"""The method `points`: a table that people can add up by hand."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import cache
from numbers import Integral

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from molcore._assessment import Assessment, Capabilities, ViewGrades
from molcore._data.cases import Cases
from molcore._data.knowledge import Knowledge, Units
from molcore._data.scale import Scale, grade_probabilities
from molcore._data.splits import group_codes, sample
from molcore._encoding.directions import Directions, checked_directions
from molcore._methods.base import CaseEstimator, Predictions
from molcore._methods.points_lines import Offer, ViewColumn, merged
from molcore._methods.points_rounding import chances_by_total, in_whole_points
from molcore._methods.points_search import PointsProblem, selected
from molcore._statistics import Seed
from molcore._storage import stored
from molcore._threads import one_blas_thread
from molcore.columns import type_named
from molcore.errors import MolError
from molcore.metrics import Loss

MOST_LINES = 100
SEARCHED_CASES = 30_000
NO_TOTAL = np.iinfo(np.int32).min
"""The highest total of a case that has no finding."""


@stored("points")
class PointsMOL(CaseEstimator):
    """A finding's points add up, and a case's highest total gives its grade and chances.

    The two tables are the whole model. Assessments gain the column `points`.

    Parameters
    ----------
    lines : int
        The most lines that the first table may have.
    directions : dict, optional
        "up", "down" or "none" for some numbers. Under "up", more never has fewer points. The
        lines of any other number also go one way, unless the data clearly shows a turn.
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
        scale: Scale | None = None,
        loss: str | Loss = "mae",
        directions: Directions | None = None,
        random_state: Seed = None,
    ) -> None:
        self.lines = lines
        self.scale = scale
        self.loss = loss
        self.directions = directions
        self.random_state = random_state

    def assess(self, cases: Cases) -> Assessment:
        """As `JointMOL.assess`, with each case's highest total in the column `points`."""
        result = super().assess(cases)
        highest = _highest(cases, self._finding_totals(cases))
        points = pd.arrays.IntegerArray(highest, mask=highest == NO_TOTAL)
        return replace(result, decisions={"points": points})

    def table(self) -> pd.DataFrame:
        """The first table: `view`, `column`, `test`, `value`, `points`, and the line in `words`."""
        rows = [
            line.shown(self.encoders_[line.view].types.get(line.column))
            for line in merged(self.lines_)
        ]
        columns = ["view", "column", "test", "value", "points", "words"]
        return pd.DataFrame(rows, columns=columns, dtype=object)

    def totals(self) -> pd.DataFrame:
        """The second table: `points`, `grade` and `p_<grade>` for every total that could occur."""
        lowest = highest = 0
        for view in self.encoders_:
            of_view = [line.points for line in self.lines_ if line.view == view]
            lowest = min(lowest, sum(number for number in of_view if number < 0))
            highest = max(highest, sum(number for number in of_view if number > 0))
        points = np.arange(lowest, highest + 1)
        ranks, proba = self._look_up(points)
        chances = pd.DataFrame(proba, columns=[f"p_{grade}" for grade in self.classes_.tolist()])
        return pd.DataFrame({"points": points, "grade": self.classes_[ranks]}).join(chances)

    def summary(self) -> dict[str, object]:
        return {"lines": len(self.lines_)}

    def _check_before_fit(self, cases: Cases) -> None:
        if not isinstance(self.lines, Integral) or not 1 <= self.lines <= MOST_LINES:
            raise MolError(f"lines must be a whole number from 1 to {MOST_LINES}.")
        for column, kind in cases.types.items():
            if type_named(kind).display == "picture":
                raise MolError(f"A points table cannot read the pictures of {column!r}.")

    def _fit(self, cases: Cases, knowledge: Knowledge, rng: np.random.Generator) -> None:
        units = knowledge.split.take(sample(len(knowledge.split), SEARCHED_CASES, rng))
        offers = self._offers(cases, units)
        problem = PointsProblem.of(units, offers, self._directions_of(offers))
        with one_blas_thread():
            fit = selected(problem, self.lines)
            chosen = in_whole_points(problem, fit)

        chosen.sort(key=lambda line: (problem.offers.index(line.choice.offer), line.place))
        self.lines_ = [choice.offer.line(choice.items, points) for choice, points in chosen]
        totals = np.zeros(len(problem.segments.owner), np.int64)
        for choice, points in chosen:
            totals += points * choice.passing.astype(np.int64)
        highest = problem.highest(totals)
        self.lowest_ = int(highest.min())
        self.above_ = chances_by_total(problem, highest)

    def _offers(self, cases: Cases, units: Units) -> list[Offer]:
        """What each view as a whole, and each of its columns, offers for lines to test."""
        offers = []
        groups = group_codes(cases.groups, len(cases))
        for view, rows in units.rows.items():
            table = cases.features(view).take(rows)
            owners = cases.case_index(view)[rows]
            offers.append(Offer(view, column=None, has=csr_array(np.ones((len(rows), 1)))))
            for column, kind in self.encoders_[view].types.items():
                cells = ViewColumn.of(kind, table, column)
                offers.append(Offer.of(view, column, cells, owners, groups))
        return offers

    def _directions_of(self, offers: list[Offer]) -> dict[Offer, int]:
        """The declared directions. A time of day goes round, so it may take any shape."""
        declared = checked_directions(self.directions, self.encoders_)
        directions = {}
        for offer in offers:
            if offer.column in declared:
                directions[offer] = declared[offer.column]
            elif offer.edges and self.encoders_[offer.view].types[offer.column].name == "time":
                directions[offer] = 0
        return directions

    def _finding_totals(self, cases: Cases) -> dict[str, np.ndarray]:
        """For each view, the total of each finding."""

        @cache
        def cells(view: str, column: Hashable) -> ViewColumn:
            return ViewColumn.of(self.encoders_[view].types[column], cases.features(view), column)

        totals = {view: np.zeros(len(cases.case_index(view)), np.int64) for view in self.encoders_}
        for line in self.lines_:
            if line.test == "always":
                totals[line.view] += line.points
            else:
                totals[line.view][line.passes(cells(line.view, line.column))] += line.points
        return totals

    def _look_up(self, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ranks and the chances that the second table gives to these totals."""
        proba = grade_probabilities(self.above_).round(3)
        rows = (totals - self.lowest_).clip(0, len(proba) - 1)
        return self._least_expected_loss(proba)[rows], proba[rows]

    def _assess_chunk(self, cases: Cases, with_findings: bool) -> Predictions:
        by_view = self._finding_totals(cases)
        highest = _highest(cases, by_view)
        ranks, proba = self._look_up(highest)
        if not with_findings:
            return Predictions(ranks, proba)

        # The findings that have their case's highest total share it equally.
        is_highest = {}
        n_tied = np.zeros(len(cases))
        for view, totals in by_view.items():
            owner = cases.case_index(view)
            is_highest[view] = totals == highest[owner]
            n_tied += np.bincount(owner, is_highest[view], minlength=len(cases))
        grades = {}
        for view, totals in by_view.items():
            responsibility = is_highest[view] / n_tied[cases.case_index(view)]
            grades[view] = ViewGrades(*self._look_up(totals), responsibility)
        return Predictions(ranks, proba, grades)


def _highest(cases: Cases, finding_totals: dict[str, np.ndarray]) -> np.ndarray:
    """Each case's highest total."""
    highest = np.full(len(cases), NO_TOTAL, np.int64)
    for view, totals in finding_totals.items():
        np.maximum.at(highest, cases.case_index(view), totals)
    return highest
