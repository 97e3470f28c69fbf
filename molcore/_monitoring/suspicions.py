"""When a mishap that fits some rows is far enough ahead of their sound explanations to count."""

from __future__ import annotations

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
from molcore._monitoring.usual import Usual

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


def suspect(rows: Rows, groups: np.ndarray, by_chance: float) -> list[Suspicion]:
    """The suspicions about one measure, the strongest first.

    Parameters
    ----------
    groups : each case's group.
    by_chance : how far a mishap may get ahead by chance alone.
    """
    beyond = _beyond_sound(rows, groups, by_chance)
    found = [_suspicion(rows, fit, groups, by_chance) for fit in beyond if _is_of_gaps(fit)]
    for _ in range(MOST_MISHAPS):
        of_values = [fit for fit in beyond if not _is_of_gaps(fit)]
        if not of_values:
            break
        widest = max(fit.share for fit in of_values)
        best = max(of_values, key=lambda fit: (fit.share > PART_OF * widest, *fit.merit))
        found.append(_suspicion(rows, best, groups, by_chance))
        # Another mishap must be one of rows that this one does not explain.
        rows = rows.take(np.flatnonzero(~changed_rows(rows, best.mishap, best.share)))
        beyond = _beyond_sound(rows, groups, by_chance) if len(rows) else []
    return sorted(found, key=lambda suspicion: -suspicion.gain)


def _is_of_gaps(fit: Fit) -> bool:
    return fit.mishap.code in GAP_CODES


def _beyond_sound(rows: Rows, groups: np.ndarray, by_chance: float) -> list[Fit]:
    ahead = (fit for fit in fits(rows) if fit.ahead * rows.weight > by_chance)
    return [fit for fit in ahead if _lead(rows, fit, groups, SUSPECT) > by_chance]


def _suspicion(rows: Rows, fit: Fit, groups: np.ndarray, by_chance: float) -> Suspicion:
    return Suspicion(
        key=rows.usual.name,
        mishap=fit.mishap,
        share=fit.share,
        gain=fit.gain * rows.weight,
        evidence=fit.mishap.evidence(rows, fit.share),
        is_certain=fit.mishap.can_be_proven and _lead(rows, fit, groups, CERTAIN) > by_chance,
        extent=_extent(rows, fit, groups),
    )


def _lead(rows: Rows, fit: Fit, groups: np.ndarray, times: float) -> float:
    """How far a mishap is ahead, beyond so many times what sound records have shown."""
    if fit.mishap.kind not in rows.usual.allowances:
        return 0.0
    in_one_group, in_many, of_any_kind = times * _allowed(rows.usual, fit.mishap)
    if fit.mishap.rests_on_partners and rows.usual.partners:
        in_many = max(in_many, times * ROUGHNESS * fit.share)

    group = groups[rows.measure.case]
    sizes = np.bincount(group)
    if np.count_nonzero(sizes) <= ODD_GROUPS:
        share_of_others = 1.0 if times == CERTAIN else OTHER_KINDS * fit.share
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
    """The leads for each row: this mishap's in one sound group and in many, and any's in one."""
    as_large = [row for row in usual.allowances[mishap.kind] if row[0] * SUSPECT >= mishap.size]
    _, in_one_group, in_many = np.vstack([np.zeros(3), *as_large]).max(axis=0)
    if mishap.size > BEYOND_NATURE:
        return np.array([in_one_group, in_many, 0.0])
    of_kinds = (seen for kind, seen in usual.allowances.items() if kind != ONLY_VALUE)
    of_any_kind = max((row[1] for seen in of_kinds for row in seen), default=0.0)
    return np.array([in_one_group, in_many, of_any_kind])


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
    return float(min(fit.share, np.mean(n_changed[sizes > 0] / sizes[sizes > 0])))
