"""What has come in since the champion was trained: whether it has drifted, or makes no sense."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from molcore import Assessment
from molcore.evaluation import Agreement, drift, fault_of_batch, surprises
from molcore.internal import expected_ranks, group_codes, sample
from molcore_flows._models.bundle import Bundle
from molcore_flows._models.grading import refuse_surprises
from molcore_schemas import Dataset
from molcore_schemas.internal import grade_hashes, identity_hashes, known_before

FEWEST_CASES = 20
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
    """The cases of a data set, as they stand to the champion."""

    def __init__(self, dataset: Dataset, champion: Bundle) -> None:
        self.dataset, self.champion = dataset, champion
        self._truth, self._filled = dataset.ranks, dataset.cases.counts().any(axis=1)
        self._identities = identity_hashes(dataset)
        self._known = known_before(dataset, champion.grades_known)
        self.graded = self._filled & (self._truth >= 0)
        self.new_grades = self.graded & ~np.isin(grade_hashes(dataset), champion.grades_known)

    def unseen_by(self, *models: Bundle) -> np.ndarray:
        """The graded cases that none of them trained on, nor on a case of the same group."""
        seen = np.concatenate([model.trained_on for model in models])
        return self.graded & ~np.isin(self._identities, seen).any(axis=1)

    def refuse_other_recording(self) -> None:
        """Refuse newly graded cases that were recorded unlike the old ones, as in another unit.

        What the old cases show as well comes from a change to all records, or to the spec.
        """
        dataset, champion, new = self.dataset, self.champion, self.graded & ~self._known
        if new.sum() < FEWEST_CASES or champion.mismatch(dataset.spec, dataset.kinds):
            return
        old, found = (
            list(surprises(champion.expectations, champion.estimator, dataset.cases[mask]))
            for mask in (self.graded & self._known, new)
        )
        found = [each for each in found if each.column not in {other.column for other in old}]
        refuse_surprises(dataset.spec, found if self._known.any() else [], new.sum())

    def shifts(self) -> list[dict[str, Any]]:
        """Drift among the newly graded cases, and among the new cases that have no grade yet.

        With few new grades all graded cases are looked at, as their values may have been changed.
        Old cases that were graded since are left out, as they may have been chosen for it.
        """
        chosen = self.new_grades & self._known
        recent = self.new_grades & ~self._known
        parts = {
            "graded": recent if recent.sum() >= FEWEST_CASES else self.graded & ~chosen,
            "ungraded": self._filled & ~self.graded & ~self._known,
        }
        found = []
        for name, mask in parts.items():
            if mask.sum() >= FEWEST_CASES:
                rows, result = self._assessed(self.champion, mask)
                shifts = drift(
                    self.champion.profile,
                    self.champion.scored,
                    result,
                    self._truth[rows] if name == "graded" else None,
                    new=not self._known[rows].any(),
                )
                found += [shift | {"cases": name} for shift in shifts]
        return sorted(found, key=lambda shift: -shift["psi"])

    def faulty_batch(self, challenger: Bundle) -> str | None:
        """Names new grades that are scrambled or reversed, if there are any.

        Such grades reach the holdout too, where they favour a model that has learned less.
        """
        unseen, fair = self.unseen_by(self.champion), self.unseen_by(challenger)
        for place, batch in self._batches():
            fault = fault_of_batch(
                self._agreement(self.champion, unseen & ~self.new_grades & ~batch),
                self._agreement(self.champion, batch),
                self._agreement(challenger, batch & fair),
            )
            if fault:
                return f"The {batch.sum():,} grades {place} {_FAULTS[fault]}"
        return None

    def _batches(self) -> Iterator[tuple[str, np.ndarray]]:
        """Each file in which many grades are new or changed; and then all such grades together."""
        cases, files = self.dataset.cases, np.full(len(self._truth), None)
        for view in reversed(cases.views):
            origins = self.dataset.origins[view]["file"]
            files[cases.case_index(view)] = origins[cases.findings(view).index].to_numpy(object)
        names = list(dict.fromkeys(files[self.new_grades]))
        for name in names:
            inside = self.graded & (files == name)
            changed = inside & self.new_grades & self._known
            if changed.sum() > inside.sum() / 4:  # the changed ones alone would look reversed
                yield f"in {name}", inside
            if (new := inside & self.new_grades).sum() >= FEWEST_CASES:
                yield f"that are new in {name}", new
        if len(names) > 1:
            yield f"that are new in {len(names)} files", self.new_grades

    def _agreement(self, model: Bundle, mask: np.ndarray) -> Agreement:
        if mask.sum() < FEWEST_CASES:
            return Agreement()
        rows, result = self._assessed(model, mask)
        groups = group_codes(result.subject.groups, len(rows))
        return Agreement.of(expected_ranks(result.proba), self._truth[rows], groups)

    def _assessed(self, model: Bundle, mask: np.ndarray) -> tuple[np.ndarray, Assessment]:
        rows = np.flatnonzero(mask)
        rows = rows[sample(len(rows), MOST_CASES, np.random.default_rng(0))]
        return rows, model.scored.assess(self.dataset.cases[rows])
