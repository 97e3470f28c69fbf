"""The one comparison of a batch with what came before: whether it was recorded in the same way."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from molcore._monitoring import FEWEST_CASES
from molcore._monitoring.measures import PRESENT, Key, Measured
from molcore._monitoring.mishaps import GAP_CODES
from molcore._monitoring.reading import Reading
from molcore._monitoring.suspicions import Judge, Suspicion, changed_rows
from molcore._monitoring.usual import Allowances, Usual
from molcore.columns._base import FEWEST_TO_LEARN

FALSE_ALARMS = 1e-4
"""About the chance of a suspicion in a batch that is drawn from the very cases of training."""
RARELY = 0.1
LEAST_PLAUSIBLE = 0.01
"""The values of a slot are plausible for a row that gives the slot this chance."""


@dataclass(frozen=True, eq=False)
class Reference:
    """What came before, measure by measure.

    Sound records differ from place to place and from season to season, and so seem to show mishaps
    too. Each measure has allowances for that, from parts of training that were held out.

    Attributes
    ----------
    largest_group : the most cases that a group had. A batch that comes without its groups is taken
        to have such large ones.
    """

    usual: dict[Key, Usual]
    largest_group: int = 1

    @classmethod
    def of(cls, profile: Mapping[str, Any]) -> Reference:
        """The one that a stored profile holds."""
        entries = [Usual(**entry) for entry in profile.get("recorded", profile["watched"])]
        checked = {usual.name: usual for usual in entries if usual.allowances}
        return cls(checked, profile["largest_group"])

    def suspicions(self, batch: Measured, left_out: Collection[str] = ()) -> list[Suspicion]:
        """The signs of mishaps, column by column, the strongest first.

        A broken column makes its partners look wrong too. So once it is suspected, the others are
        judged without it, as they are without the columns that are `left_out`.
        """
        reading = Reading(self.usual, self._without_copies(batch), set(left_out))
        keys = reading.keys
        by_chance = float(np.log(max(len(keys), 1) / FALSE_ALARMS))
        groups = batch.groups if batch.has_groups else np.arange(len(batch)) // self.largest_group
        judge = Judge(groups, batch.has_groups, by_chance, self._of_any_column)
        found: list[Suspicion] = []
        while True:
            keys = [key for key in keys if key.subject not in reading.ignored]
            by_key = {key: judge.suspicions(reading.rows(key)) for key in keys}
            keys = [key for key in keys if by_key[key]]
            if not keys:
                return found
            weakest_first = sorted(keys, key=lambda key: by_key[key][0].gain)
            subject = weakest_first[-1].subject
            # Where several views have the column, the strongest speaks for all of them.
            by_aspect = {key.aspect: key for key in weakest_first if key.subject == subject}
            found += [suspicion for key in by_aspect.values() for suspicion in by_key[key]]
            reading.ignored.add(subject)

    @cached_property
    def _of_any_column(self) -> dict[str, Allowances]:
        """By aspect, the allowances of all measures together."""
        pooled: dict[str, Allowances] = {}
        for key, usual in self.usual.items():
            for kind, rows in usual.allowances.items():
                pooled.setdefault(key.aspect, {}).setdefault(kind, []).extend(rows)
        return pooled

    def _without_copies(self, batch: Measured) -> Measured:
        """Each case once, if the batch is copies of several cases. Copies add no evidence.

        Cases that are alike by chance are no copies, and many copies of just a few are a mishap.
        """
        chance_of_twins = np.prod([usual.chance_of_twins for usual in self.usual.values()])
        if chance_of_twins * len(batch) > RARELY:
            return batch
        _, first, n_copies = np.unique(batch.hashes(), return_index=True, return_counts=True)
        if len(first) < FEWEST_CASES or np.median(n_copies) < 2:
            return batch
        return batch.among(np.bincount(first, minlength=len(batch)) > 0)

    def doubted(self, batch: Measured, suspicions: Sequence[Suspicion]) -> list[np.ndarray]:
        """For each suspicion, a mask of the cases that it concerns. Each case is judged alone."""
        reading = Reading(self.usual, batch)
        masks = []
        for suspicion in suspicions:
            mask = np.zeros(len(batch), dtype=bool)
            for key in reading.keys:
                is_same = (key.subject, key.aspect) == (suspicion.key.subject, suspicion.key.aspect)
                if is_same and (suspicion.is_of_gaps or self.usual[key].varies):
                    rows = reading.rows(key)
                    changed = changed_rows(rows, suspicion.mishap, suspicion.share)
                    mask[rows.measure.case[changed]] = True
            masks.append(mask)
            reading.ignored.add(suspicion.key.subject)
        return masks

    def plausible(self, batch: Measured, key: Key) -> list[list[Any]]:
        """Other values that a measure could have had, as lists that each have one for every row.

        They are plausible by the rest of the row. A type that is measured otherwise has none.
        """
        typical = self.usual[key].typical if key in self.usual else []
        slots = np.flatnonzero([value is not None for value in typical])
        if not len(slots):
            return []
        chances = Reading(self.usual, batch).rows(key).chances[:, slots]
        is_plausible = chances >= LEAST_PLAUSIBLE * chances.sum(axis=1, keepdims=True)
        trials = np.where(is_plausible, slots, slots[chances.argmax(axis=1), None])
        return [[typical[slot] for slot in trial] for trial in trials.T]

    def knows_more_than(self, older: Reference, batch: Measured, column: str, code: str) -> bool:
        """Whether clearly more of its cases were like these, in the way that `code` doubted."""
        views = {key.view for key in batch.measures if column in (key.column, key.view)}
        for key in Reading(self.usual, batch).keys:
            is_of_column = key.column == column or (key.aspect == PRESENT and key.view in views)
            if not is_of_column or key not in older.usual:
                continue
            now, then, measure = self.usual[key], older.usual[key], batch.measures[key]
            if key.is_flag and code not in GAP_CODES:
                continue
            found, before = (
                usual.counts[usual.gap] if code in GAP_CODES else usual.count_like(measure)
                for usual in (now, then)
            )
            expected = before * max(now.n_rows / then.n_rows, 1)
            if found - expected >= max(FEWEST_TO_LEARN, 4 * np.sqrt(expected)):
                return True
        return False
