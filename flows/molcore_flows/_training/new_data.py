"""What has come in since the champion was trained: whether it has drifted, or makes no sense.

This chooses the cases to look at. The detectors are molcore's.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from molcore import Assessment
from molcore.evaluation import drift
from molcore.internal import FEWEST_TO_COMPARE, sample
from molcore_flows._grading.batches import refuse_for_learning
from molcore_flows._models.bundle import Bundle
from molcore_flows._training.new_grades import GradeCheck
from molcore_flows._training.readings import Reading
from molcore_schemas import Dataset
from molcore_schemas.internal import grade_hashes, known_before

MOST_CASES = 50_000


def known_to(dataset: Dataset, *models: Bundle) -> Dataset:
    """The cases of which every model can tell whether it has met them."""
    return dataset[np.all([model.can_tell(dataset) for model in models], axis=0)]


class NewData:
    """Today's cases, as they stand to the champion.

    Attributes
    ----------
    graded : marks the cases that have a finding and a grade.
    new_grades : marks those of them that the champion did not know with this grade.
    """

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self.dataset = dataset = reading.dataset
        self.champion = champion = reading.bundle
        self._ranks = dataset.ranks
        self._has_findings = dataset.cases.counts().any(axis=1)
        self._old_cases = known_before(dataset, champion.grades_known)
        self.graded = self._has_findings & (self._ranks >= 0)
        self.new_grades = self.graded & ~np.isin(grade_hashes(dataset), champion.grades_known)

    def refuse_other_recording(self) -> None:
        """Refuse newly graded cases that were recorded unlike the old ones, as in another unit."""
        refuse_for_learning(self.champion, self.dataset, left_out=self._reading.other_features)

    def shifts(self) -> list[dict[str, Any]]:
        """Drift among the newly graded cases, and among the new cases that have no grade yet.

        With few new grades all graded cases are looked at, as their values may have been changed.
        Old cases that were graded since are left out, as they may have been chosen for it.
        """
        graded = self.new_grades & ~self._old_cases
        if graded.sum() < FEWEST_TO_COMPARE:
            graded = self.graded & ~(self.new_grades & self._old_cases)
        ungraded = self._has_findings & ~self.graded & ~self._old_cases
        found = []
        for name, cases in (("graded", graded), ("ungraded", ungraded)):
            if cases.sum() < FEWEST_TO_COMPARE:
                continue
            rows, result = self._assessed(self.champion, cases)
            shifts = drift(
                self.champion.profile,
                self.champion.scored,
                result,
                truth=self._ranks[rows] if name == "graded" else None,
                new=not self._old_cases[rows].any(),
            )
            found += [shift | {"cases": name} for shift in shifts]
        return sorted(found, key=lambda shift: -shift["psi"])

    def faulty_batch(self, challenger: Reading) -> str | None:
        """A message on new grades that are constant, scrambled or reversed, if there are any."""
        todays_rows = np.flatnonzero(self._reading.is_read)
        check = GradeCheck(
            self.dataset,
            self.champion.scored,
            known=self.graded & self._old_cases,
            tested=self.graded & ~self._reading.seen[todays_rows] & ~self.new_grades,
        )
        is_unseen = (challenger.has_findings & ~challenger.seen)[todays_rows]

        def relearned(rows: np.ndarray) -> np.ndarray:
            proba = np.full((len(rows), len(self.dataset.scale)), np.nan)
            unseen = is_unseen[rows]
            if unseen.any():
                proba[unseen] = challenger.assess(todays_rows[rows[unseen]]).proba
            return proba

        regraded = self.new_grades & self._old_cases
        return check.first_fault(self.new_grades, regraded, relearned)

    def _assessed(self, model: Bundle, cases: np.ndarray) -> tuple[np.ndarray, Assessment]:
        """The positions of the marked cases, or of a sample of them, and their assessment."""
        rows = np.flatnonzero(cases)
        rows = rows[sample(len(rows), MOST_CASES, np.random.default_rng(0))]
        return rows, model.scored.assess(self.dataset.cases[rows])
