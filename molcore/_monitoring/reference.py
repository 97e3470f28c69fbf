"""The one comparison of a batch with what came before: whether it was recorded in the same way."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from molcore._monitoring.measures import PRESENT, Key, Measured
from molcore._monitoring.mishaps import (
    GAP_CODES,
    ONLY_VALUE,
    Fit,
    Mishap,
    NewCategories,
    Replaced,
    Rows,
    fits,
)
from molcore._monitoring.reading import Reading
from molcore._monitoring.usual import Usual
from molcore.columns._base import FEWEST_TO_LEARN

FEWEST_CASES = 5
"""Fewer say nothing of how they were recorded."""
FALSE_ALARMS = 1e-4
"""About the chance of a suspicion in a batch that is drawn from the very cases of training."""
SUSPECT = 1.5
"""A mishap must be so many times as far ahead as it ever was in a sound part of training."""
CERTAIN = 4.0
"""To be certain, it must be so many times as far ahead."""
ODD_GROUPS = 4
"""So many groups of a batch may show a mishap by nature, as far as a group of training did."""
OTHER_KINDS = 0.5
"""Groups that differ in one way are allowed this share of as much in every other way."""
ROUGHNESS = 0.07
"""Partners predict a value so roughly that a mishap may lead by this much for each of its rows."""
LEAST_CHANCE = 0.1
"""A row is doubted if it was changed with this chance."""
LEAST_PLAUSIBLE = 0.01
"""The values of a slot are plausible for a row that gives the slot this chance."""
NEARLY_ALL = 0.7
"""Where so many rows were changed, the rest more likely look sound by chance than are sound."""
PART_OF = 0.6
MOST = 0.5
MANY = 0.1
MOST_MISHAPS = 3
"""In one column."""


@dataclass(frozen=True)
class Suspicion:
    """A sign that a column was recorded otherwise than before.

    Attributes
    ----------
    share : about this share of the rows was changed.
    gain : how much likelier that makes the cases, as a logarithm.
    evidence : what was seen. It may quote cells.
    is_certain : whether it is far beyond all that sound records have shown.
    extent : the share of the rows, or of a usual group's if that is less, which it spoils. That is
        all of them where categories were replaced, and none where some were only added.
    """

    key: Key
    mishap: Mishap
    share: float
    gain: float
    evidence: str
    is_certain: bool
    extent: float

    @property
    def code(self) -> str:
        return self.mishap.code

    @property
    def is_of_gaps(self) -> bool:
        """Whether something is lacking, rather than wrong."""
        return self.code in GAP_CODES

    @property
    def forbids_grading(self) -> bool:
        """Whether the batch as a whole is wrong. Otherwise it is enough to mark cases."""
        return self.is_certain and self.extent > MOST

    @property
    def forbids_learning(self) -> bool:
        """Whether a model would learn something wrong from the batch, as marks cannot help it."""
        return self.is_certain and self.extent > MANY


@dataclass(frozen=True, eq=False)
class Reference:
    """What came before, measure by measure.

    Sound records differ from place to place and from season to season, and so seem to show mishaps
    too. Each measure has allowances for that, from parts of training that were held out.

    Attributes
    ----------
    has_groups : whether the cases of training had groups.
    """

    usual: dict[Key, Usual]
    has_groups: bool

    @classmethod
    def of(cls, profile: Mapping[str, Any]) -> Reference:
        """The one that a stored profile holds."""
        entries = [Usual(**entry) for entry in profile.get("recorded", profile["watched"])]
        checked = {usual.name: usual for usual in entries if usual.allowances}
        return cls(checked, profile["grouped"])

    def suspicions(self, batch: Measured, left_out: Collection[str] = ()) -> list[Suspicion]:
        """The signs of mishaps, column by column, the strongest first.

        A broken column makes its partners look wrong too. So once it is suspected, the others are
        judged without it, as they are without the columns that are `left_out`.
        """
        reading = Reading(self.usual, batch, set(left_out))
        keys = reading.keys
        by_chance = float(np.log(max(len(keys), 1) / FALSE_ALARMS))
        groups = batch.groups
        if self.has_groups and not batch.has_groups:
            groups = np.zeros_like(groups)
        found: list[Suspicion] = []
        while True:
            keys = [key for key in keys if key.subject not in reading.ignored]
            by_key = {key: list(_judged(reading.rows(key), groups, by_chance)) for key in keys}
            keys = [key for key in keys if by_key[key]]
            if not keys:
                return found
            strongest = max(keys, key=lambda key: by_key[key][0].gain)
            found += by_key[strongest]
            reading.ignored.add(strongest.subject)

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
                    changed = _changed(rows, suspicion.mishap, suspicion.share)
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


def _judged(rows: Rows, groups: np.ndarray, by_chance: float) -> Iterator[Suspicion]:
    """The suspicions about one measure. Each is about rows that those before it do not explain."""
    for _ in range(MOST_MISHAPS):
        candidates = [fit for fit in fits(rows) if fit.ahead * rows.weight > by_chance]
        group = groups[rows.measure.case]
        beyond = [fit for fit in candidates if _lead(rows, fit, group, SUSPECT) > by_chance]
        if not beyond:
            return
        # One that covers far fewer rows than another is only a part of that one.
        widest = max(fit.share for fit in beyond)
        best = max(beyond, key=lambda fit: (fit.share > PART_OF * widest, *fit.merit))
        changed = _changed(rows, best.mishap, best.share)
        yield Suspicion(
            key=rows.usual.name,
            mishap=best.mishap,
            share=best.share,
            gain=best.gain * rows.weight,
            evidence=best.mishap.evidence(rows, best.share),
            is_certain=best.mishap.can_be_proven and _lead(rows, best, group, CERTAIN) > by_chance,
            extent=_extent(best, changed, group),
        )
        if changed.all():
            return
        rows = rows.take(np.flatnonzero(~changed))


def _lead(rows: Rows, fit: Fit, group: np.ndarray, times: float) -> float:
    """How far a mishap is ahead, beyond so many times what sound records have shown."""
    if fit.mishap.kind not in rows.usual.allowances:
        return 0.0
    in_one_group, in_many, of_any_kind = times * _allowed(rows.usual, fit.mishap)
    if fit.mishap.rests_on_partners and rows.usual.partners:
        in_many = max(in_many, times * ROUGHNESS * fit.share)

    sizes = np.bincount(group)
    if np.count_nonzero(sizes) <= ODD_GROUPS:
        share_of_others = 1.0 if times == CERTAIN else OTHER_KINDS
        natural = max(in_one_group, share_of_others * of_any_kind) * len(rows)
    else:
        in_one_group = max(in_one_group, OTHER_KINDS * of_any_kind)
        by_row = np.log1p(fit.share * (fit.mishap.ratios(rows) - 1))
        by_group = np.bincount(group, np.nan_to_num(by_row)).clip(0, in_one_group * sizes)
        natural = np.sort(by_group)[-ODD_GROUPS:].sum() * fit.ahead / fit.gain
        if times == CERTAIN:  # the other groups may lean the same way by chance
            natural += in_one_group * (sizes**2).sum() / len(rows)
    return float((fit.ahead - natural - in_many * len(rows)) * rows.weight)


def _allowed(usual: Usual, mishap: Mishap) -> np.ndarray:
    """The leads for each row: this mishap's in one sound group and in many, and any one's in one."""
    as_large = [row for row in usual.allowances[mishap.kind] if row[0] * SUSPECT >= mishap.size]
    _, in_one_group, in_many = np.vstack([np.zeros(3), *as_large]).max(axis=0)
    of_kinds = (seen for kind, seen in usual.allowances.items() if kind != ONLY_VALUE)
    of_any_kind = max((row[1] for seen in of_kinds for row in seen), default=0.0)
    return np.array([in_one_group, in_many, of_any_kind])


def _changed(rows: Rows, mishap: Mishap, share: float) -> np.ndarray:
    """The rows that may well have been changed, if this share of all rows was."""
    if_changed = share * mishap.ratios(rows)
    if share >= NEARLY_ALL and not mishap.shows_in_each_row:
        return np.asarray(~np.isnan(if_changed))
    return np.asarray(if_changed / (if_changed + 1 - share) >= LEAST_CHANCE)


def _extent(fit: Fit, changed: np.ndarray, group: np.ndarray) -> float:
    if isinstance(fit.mishap, NewCategories):
        return float(isinstance(fit.mishap, Replaced))
    sizes = np.bincount(group)
    by_group = np.bincount(group, changed)[sizes > 0] / sizes[sizes > 0]
    return float(min(fit.share, by_group.mean()))
