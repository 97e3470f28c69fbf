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
from molcore_schemas import Dataset
from molcore_schemas.internal import grade_hashes, identity_hashes, known_before

MOST_CASES = 50_000


def known_to(dataset: Dataset, *models: Bundle) -> Dataset:
    """The cases of which every model can tell whether it has met them."""
    return dataset[np.all([model.can_tell(dataset) for model in models], axis=0)]


class NewData:
    """The cases of a data set, as they stand to the champion.

    Attributes
    ----------
    graded : marks the cases that have a finding and a grade.
    new_grades : marks those of them that the champion did not know with this grade.
    """

    def __init__(self, dataset: Dataset, champion: Bundle) -> None:
        self.dataset = dataset
        self.champion = champion
        self._ranks = dataset.ranks
        self._has_findings = dataset.cases.counts().any(axis=1)
        self._identities = identity_hashes(dataset)
        self._old_cases = known_before(dataset, champion.grades_known)
        self.graded = self._has_findings & (self._ranks >= 0)
        self.new_grades = self.graded & ~np.isin(grade_hashes(dataset), champion.grades_known)

    def unseen_by(self, *models: Bundle) -> np.ndarray:
        """The graded cases that none of them trained on, nor on a case of the same group."""
        seen = np.concatenate([model.trained_on for model in models])
        return self.graded & ~np.isin(self._identities, seen).any(axis=1)

    def refuse_other_recording(self) -> None:
        """Refuse newly graded cases that were recorded unlike the old ones, as in another unit."""
        if not self.champion.mismatch(self.dataset.spec, self.dataset.trained.all_kinds):
            refuse_for_learning(self.champion, self.dataset)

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

    def faulty_batch(self, challenger: Bundle) -> str | None:
        """A message on new grades that are constant, scrambled or reversed, if there are any."""
        check = GradeCheck(
            self.dataset,
            self.champion.scored,
            known=self.graded & self._old_cases,
            tested=self.unseen_by(self.champion) & ~self.new_grades,
        )
        regraded = self.new_grades & self._old_cases
        relearned = (challenger.scored, self.unseen_by(challenger))
        return check.first_fault(self.new_grades, regraded, relearned)

    def _assessed(self, model: Bundle, cases: np.ndarray) -> tuple[np.ndarray, Assessment]:
        """The positions of the marked cases, or of a sample of them, and their assessment."""
        rows = np.flatnonzero(cases)
        rows = rows[sample(len(rows), MOST_CASES, np.random.default_rng(0))]
        return rows, model.scored.assess(self.dataset.cases[rows])
