"""When a mishap that fits some rows is far enough ahead of their sound explanations to count."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from molcore._monitoring.magnitudes import STEPS_A_DECADE
from molcore._monitoring.measures import Key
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
from molcore._monitoring.usual import Allowances

SUSPECT = 1.5
"""A mishap must be so many times as far ahead as it ever was in a sound part of training."""
CERTAIN = 4.0
"""To be certain, it must be so many times as far ahead."""
ODD_GROUPS = 4
"""So many groups of a batch may show a mishap by nature, as far as a group of training did."""
OTHER_KINDS = 0.5
"""Groups that differ in one way are allowed this share of as much in every other way."""
BEYOND_NATURE = 2 * STEPS_A_DECADE
"""That does not go beyond a factor of 100."""
OTHER_COLUMNS = 0.2
"""Groups that differ in one column are allowed this share of as much in every other."""
ROUGHNESS = 0.07
"""Partners predict a value so roughly that a mishap may lead by this much for each of its rows."""

MOST_MISHAPS = 2
"""Among the values of one column."""
PART_OF = 0.6
"""A mishap in less than this share of the rows of another is taken to be a part of that one."""
LEAST_CHANCE = 0.1
"""A row is doubted if it was changed with this chance."""
NEARLY_ALL = 0.7
"""Where so many rows were changed, the rest more likely look sound by chance than are sound."""
MOST = 0.5
MANY = 0.1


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
class Judge:
    """Judges the measures of one batch.

    Attributes
    ----------
    groups : each case's group.
    knows_groups : whether the cases came with those. Otherwise they are a cautious guess.
    by_chance : how far a mishap may get ahead by chance alone.
    of_any_column : the allowances of all measures together, by their aspect.
    """

    groups: np.ndarray
    knows_groups: bool
    by_chance: float
    of_any_column: Mapping[str, Allowances]

    def suspicions(self, rows: Rows) -> list[Suspicion]:
        """Those about one measure, the strongest first."""
        beyond = self._beyond_sound(rows)
        found = [self._suspicion(rows, fit) for fit in beyond if fit.mishap.code in GAP_CODES]
        for _ in range(MOST_MISHAPS):
            of_values = [fit for fit in beyond if fit.mishap.code not in GAP_CODES]
            if not of_values:
                break
            widest = max(fit.share for fit in of_values)
            best = max(of_values, key=lambda fit: (fit.share > PART_OF * widest, *fit.merit))
            found.append(self._suspicion(rows, best))
            # Another mishap must be one of rows that this one does not explain.
            rows = rows.take(np.flatnonzero(~changed_rows(rows, best.mishap, best.share)))
            beyond = self._beyond_sound(rows) if len(rows) else []
        return sorted(found, key=lambda suspicion: -suspicion.gain)

    def _beyond_sound(self, rows: Rows) -> list[Fit]:
        return [
            fit
            for fit in fits(rows)
            if fit.ahead * rows.weight > self.by_chance and self._is_beyond(rows, fit, SUSPECT)
        ]

    def _suspicion(self, rows: Rows, fit: Fit) -> Suspicion:
        return Suspicion(
            key=rows.usual.name,
            mishap=fit.mishap,
            share=fit.share,
            gain=fit.gain * rows.weight,
            evidence=fit.mishap.evidence(rows, fit.share),
            is_certain=fit.mishap.can_be_proven and self._is_beyond(rows, fit, CERTAIN),
            extent=_extent(rows, fit, self.groups),
        )

    def _is_beyond(self, rows: Rows, fit: Fit, times: float) -> bool:
        """Whether a mishap is ahead by more than so many times what sound records have shown."""
        _, in_many = _leads(rows.usual.allowances, fit.mishap)
        if fit.mishap.rests_on_partners and rows.usual.partners:
            in_many = max(in_many, ROUGHNESS * fit.share)
        natural = times * in_many * len(rows) + self._lead_of_odd_groups(rows, fit, times)
        return bool((fit.ahead - natural) * rows.weight > self.by_chance)

    def _lead_of_odd_groups(self, rows: Rows, fit: Fit, times: float) -> float:
        """How much of a mishap's lead may be only that some groups differ by nature."""
        usual, mishap = rows.usual, fit.mishap
        itself, _ = _leads(usual.allowances, mishap)
        other_kinds = _lead_of_any_kind(usual.allowances) if mishap.size <= BEYOND_NATURE else 0.0
        other_columns, _ = _leads(self.of_any_column[usual.name.aspect], mishap)
        if not usual.name.is_flag:  # a column that is alike in all groups stays so
            other_columns = min(other_columns, CERTAIN * other_kinds)
        group = self.groups[rows.measure.case]
        sizes = np.bincount(group)

        if np.count_nonzero(sizes) <= ODD_GROUPS:
            other_kinds *= 1.0 if times == CERTAIN else OTHER_KINDS * fit.share
            # A new site may well lack another sensor than those of training did.
            other_columns *= 1.0 if self.knows_groups else OTHER_COLUMNS
            return times * max(itself, other_kinds, other_columns) * len(rows)

        allowed = times * max(itself, OTHER_KINDS * other_kinds, OTHER_COLUMNS * other_columns)
        by_row = np.log1p(fit.share * (mishap.ratios(rows) - 1))
        by_group = np.bincount(group, np.nan_to_num(by_row)).clip(0, allowed * sizes)
        lead = np.sort(by_group)[-ODD_GROUPS:].sum() * fit.ahead / fit.gain
        if times == CERTAIN:  # the other groups may lean the same way by chance
            lead += allowed * (sizes**2).sum() / len(rows)
        return float(lead)


def _leads(allowances: Allowances, mishap: Mishap) -> list[float]:
    """The largest lead for each row of about so large a mishap, in one sound group and in many."""
    as_large = [row for row in allowances[mishap.kind] if row[0] * SUSPECT >= mishap.size]
    return [max((row[place] for row in as_large), default=0.0) for place in (1, 2)]


def _lead_of_any_kind(allowances: Allowances) -> float:
    """The largest lead for each row in one sound group."""
    of_kinds = (rows for kind, rows in allowances.items() if kind != ONLY_VALUE)
    return max((row[1] for rows in of_kinds for row in rows), default=0.0)


def changed_rows(rows: Rows, mishap: Mishap, share: float) -> np.ndarray:
    """The rows that may well have been changed, if this share of all rows was."""
    if_changed = share * mishap.ratios(rows)
    if share >= NEARLY_ALL and not mishap.shows_in_each_row:
        return np.asarray(~np.isnan(if_changed))
    return np.asarray(if_changed / (if_changed + 1 - share) >= LEAST_CHANCE)


def _extent(rows: Rows, fit: Fit, groups: np.ndarray) -> float:
    if isinstance(fit.mishap, NewCategories):
        return float(isinstance(fit.mishap, Replaced))
    could_show = ~np.isnan(fit.mishap.ratios(rows))
    group = groups[rows.measure.case[could_show]]
    sizes = np.bincount(group)
    n_changed = np.bincount(group, changed_rows(rows, fit.mishap, fit.share)[could_show])
    return min(fit.share, float(np.mean(n_changed[sizes > 0] / sizes[sizes > 0])))
