"""What has come in since the champion was trained: whether it has drifted, or makes no sense.

This chooses the cases to look at, and names their files. The detectors are molcore's.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from molcore import Assessment
from molcore.evaluation import Agreement, drift, fault_of_batch
from molcore.internal import FEWEST_TO_COMPARE, expected_ranks, group_codes, sample
from molcore_flows._grading.batches import refuse_for_learning
from molcore_flows._models.bundle import Bundle
from molcore_schemas import Dataset
from molcore_schemas.internal import grade_hashes, identity_hashes, known_before

MOST_CASES = 50_000
_FAULTS = {
    "scrambled": (
        "have little to do with their findings, as if they were scrambled: neither model predicts "
        "them. Check how they were recorded or joined."
    ),
    "reversed": (
        "look reversed: the worse the champion finds a case, the milder its recorded grade. Check "
        "how they are coded; `files` in the spec can give one file a `map` of its own."
    ),
}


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
        if not self.champion.mismatch(self.dataset.spec, self.dataset.kinds):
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
        """A message on new grades that are scrambled or reversed, if there are any.

        Such grades reach the holdout too, where they favour a model that has learned less.
        """
        old_holdout = self.unseen_by(self.champion) & ~self.new_grades
        new_holdout = self.unseen_by(challenger)
        for place, batch in self._batches():
            fault = fault_of_batch(
                old=self._agreement(self.champion, old_holdout & ~batch),
                new=self._agreement(self.champion, batch),
                relearned=self._agreement(challenger, new_holdout & batch),
            )
            if fault:
                return f"The {batch.sum():,} grades {place} {_FAULTS[fault]}"
        return None

    def _batches(self) -> Iterator[tuple[str, np.ndarray]]:
        """Each file in which many grades are new or changed; and then all such grades together."""
        files = self._file_of_each_case()
        names = list(dict.fromkeys(files[self.new_grades]))
        for name in names:
            in_file = self.graded & (files == name)
            new = in_file & self.new_grades
            changed = new & self._old_cases
            if changed.sum() > in_file.sum() / 4:  # the changed ones alone would look reversed
                yield f"in {name}", in_file
            if new.sum() >= FEWEST_TO_COMPARE:
                yield f"that are new in {name}", new
        if len(names) > 1:
            yield f"that are new in {len(names)} files", self.new_grades

    def _file_of_each_case(self) -> np.ndarray:
        """The file of a finding of each case, in the first view that has one."""
        cases = self.dataset.cases
        files = np.full(len(cases), None)
        for view in reversed(cases.views):
            of_rows = self.dataset.origins[view]["file"]
            files[cases.case_index(view)] = of_rows[cases.features(view).labels].to_numpy(object)
        return files

    def _agreement(self, model: Bundle, cases: np.ndarray) -> Agreement:
        if cases.sum() < FEWEST_TO_COMPARE:
            return Agreement()
        rows, result = self._assessed(model, cases)
        groups = group_codes(result.subject.groups, len(rows))
        return Agreement.of(expected_ranks(result.proba), self._ranks[rows], groups)

    def _assessed(self, model: Bundle, cases: np.ndarray) -> tuple[np.ndarray, Assessment]:
        """The positions of the marked cases, or of a sample of them, and their assessment."""
        rows = np.flatnonzero(cases)
        rows = rows[sample(len(rows), MOST_CASES, np.random.default_rng(0))]
        return rows, model.scored.assess(self.dataset.cases[rows])
