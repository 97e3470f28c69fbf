"""A batch in the slots of what is usual, with what the rest of each row leads one to expect."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from molcore._monitoring.measures import Key, Measured
from molcore._monitoring.mishaps import Rows
from molcore._monitoring.usual import UNKNOWN_SLOT, Usual


@dataclass(eq=False)
class Reading:
    """The measures of a `batch`. Those about the `ignored` subjects predict no others."""

    usual: Mapping[Key, Usual]
    batch: Measured
    ignored: set[str] = field(default_factory=set)
    _slots: dict[Key, np.ndarray] = field(default_factory=dict)

    @property
    def keys(self) -> list[Key]:
        """The measures that both sides have rows of."""
        measures = self.batch.measures
        return [key for key in measures if key in self.usual and len(measures[key].case)]

    def slots(self, key: Key) -> np.ndarray:
        if key not in self._slots:
            self._slots[key] = self.usual[key].binned.slots(self.batch.measures[key])
        return self._slots[key]

    def beside(self, key: Key, partner: Key) -> np.ndarray:
        """The partner's slot for each row of a measure. What it lacks says nothing.

        For a partner in another view, it is the highest slot among the case's findings.
        """
        slots = self.slots(partner)
        slots = np.where(slots == self.usual[partner].gap, UNKNOWN_SLOT, slots)
        if partner.view == key.view:
            return slots
        by_case = np.full(len(self.batch), UNKNOWN_SLOT)
        np.maximum.at(by_case, self.batch.measures[partner].case, slots)
        return by_case[self.batch.measures[key].case]

    def rows(self, key: Key) -> Rows:
        usual = self.usual[key]
        partners = (Key(*partner["key"]) for partner in usual.partners)
        given = {
            partner: self.beside(key, partner)
            for partner in partners
            if partner in self.batch.measures and partner.subject not in self.ignored
        }
        slots = self.slots(key)
        return Rows(usual, self.batch.measures[key], slots, usual.chances(len(slots), given))
