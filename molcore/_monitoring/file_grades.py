"""Whether the grades of one file, or of a stretch of it, go with the features as the others do.

If they go the other way with every feature, the grades are reversed. If they do so with one
feature only, its codes have turned round.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from molcore._data.scale import UNKNOWN
from molcore._monitoring.agreement import CHANCE, Agreement
from molcore._monitoring.bins import Bins
from molcore._monitoring.files import FEW_GROUPS, MOST_ROWS, FileRows, Jump, measured, odd_files
from molcore._monitoring.measures import Key, Measured
from molcore._statistics import spread_over
from molcore.columns import Change
from molcore.errors import listed

MOST_COLUMNS = 100
PRIOR_ROWS = 10
"""A bin with far fewer rows than this says nothing of the grades."""
CLEARLY = 4.0
"""Standard errors."""
LEAST_EFFECT = 0.2
"""A feature must have moved the grades by so many of their standard deviations."""
LEAST_SLOPE = 0.15
MIRROR_SLOPE = 0.5
"""Reversed grades go with a feature at a slope of -1, and reversed codes at one of up to that."""
MOST_STRETCHES = 8
STRETCH = 100


@dataclass(frozen=True, eq=False)
class GradedRows:
    """Some graded `rows` of a file, and their `ranks`."""

    file: FileRows
    rows: np.ndarray
    ranks: np.ndarray

    @classmethod
    def of(cls, file: FileRows, ranks: np.ndarray, rows: np.ndarray) -> GradedRows:
        """A sample of these rows. `ranks` has those of all the file's."""
        some = spread_over(rows, MOST_ROWS)
        return cls(file, some, ranks[some])

    @cached_property
    def features(self) -> Measured:
        return measured([(self.file, self.rows)], list(self.file.values)[:MOST_COLUMNS])

    @cached_property
    def effects(self) -> dict[Key, tuple[Bins, np.ndarray]]:
        """Each feature's bins, and by how much the grades in each lie above the mean."""
        effects = {}
        for key, measure in self.features.measures.items():
            bins = Bins.of(measure)
            slots = bins.slots(measure)
            sums = np.bincount(slots, self.ranks - self.ranks.mean(), minlength=len(bins))
            effects[key] = bins, sums / (np.bincount(slots, minlength=len(bins)) + PRIOR_ROWS)
        return effects

    def mix(self, n_grades: int) -> np.ndarray:
        return np.bincount(self.ranks, minlength=n_grades) / len(self.ranks)


@dataclass
class Directions:
    """How the features go with the grades in some rows, beside how they did in others.

    Attributes
    ----------
    kept, turned : the columns that clearly go the same way, and the other way.
    mirrored : whether the column that said most has turned, and says nearly as much as it did.
    shifts : by how much each column would move the mean grade.
    """

    kept: list[str] = field(default_factory=list)
    turned: list[str] = field(default_factory=list)
    mirrored: bool = False
    shifts: list[float] = field(default_factory=list)

    @classmethod
    def of(cls, before: GradedRows, after: GradedRows) -> Directions:
        found = cls()
        largest = 0.0
        for key, (bins, effects) in before.effects.items():
            expected = effects[bins.slots(after.features.measures[key])]
            found.shifts.append(float(expected.mean()))
            effect = float(expected.std())
            if effect <= LEAST_EFFECT * after.ranks.std():
                continue
            agreement = Agreement.of(expected, after.ranks, after.features.groups)
            has_turned = agreement.slope < -LEAST_SLOPE and CHANCE.exceeds(agreement, CLEARLY)
            if has_turned:
                found.turned.append(key.column)
            elif agreement.exceeds(CHANCE, CLEARLY):
                found.kept.append(key.column)
            if effect > largest:
                largest = effect
                found.mirrored = bool(has_turned and agreement.slope < -MIRROR_SLOPE)
        return found

    @property
    def sign(self) -> int:
        """1 if the grades run the same way, -1 if they run the other way, and 0 if not clear."""
        return 1 if self.kept else -self.mirrored


def grade_jumps(
    files: Sequence[FileRows], ranks: Sequence[np.ndarray], column: str, scale: Sequence[object]
) -> list[Jump]:
    """The files whose grades, which are in `column`, jump or go the other way with a feature."""
    graded = [
        GradedRows.of(file, of_rows, np.flatnonzero(of_rows != UNKNOWN))
        for file, of_rows in zip(files, ranks, strict=True)
    ]

    def changes(usual: Sequence[int], place: int) -> dict[str, Change]:
        """Those from all the latest usual files, so that a trend or a season makes none."""
        found = _changes(graded[usual[-1]], graded[place], column, list(scale))
        for other in usual[:-1]:
            if found:
                also = _changes(graded[other], graded[place], column, list(scale))
                found = {name: change for name, change in found.items() if name in also}
        return found

    return odd_files(len(files), changes)


def _changes(
    before: GradedRows, after: GradedRows, column: str, scale: list[object]
) -> dict[str, Change]:
    then, now = before.mix(len(scale)), after.mix(len(scale))
    # Distances are the share of cases that would need another grade; chance alone gives some.
    moved = np.abs(now - then).sum() / 2
    moved_if_reversed = np.abs(now[::-1] - then).sum() / 2
    chance = np.sqrt(len(scale) * (1 / len(before.ranks) + 1 / len(after.ranks))) / 2
    directions = Directions.of(before, after)
    is_elsewhere = after.file.is_of_other_places(before.file)

    mix_holds = len(directions.turned) == 1 and moved_if_reversed > moved + chance
    if directions.turned and (directions.sign >= 0 or mix_holds) and not is_elsewhere:
        evidence = "the values that went with severe grades now go with mild ones"
        return dict.fromkeys(
            directions.turned, Change("codes-reversed", evidence, {"map": {"...": "..."}})
        )

    meant: list[object] = scale[::-1]
    if directions.sign < 0:
        what = f"the grades run the other way with {listed(directions.turned)}"
    elif not directions.sign and moved > 0.12 + chance and moved_if_reversed < moved / 3:
        what = "the mix of grades reverses"
    else:
        shift = after.ranks.mean() - before.ranks.mean()
        explained = any(each * shift > shift**2 / 5 for each in directions.shifts)
        if moved < 0.3 + chance or explained or is_elsewhere:
            return {}
        what = "the mix of grades jumps"
        meant = ["..."] * len(scale)
    evidence = f"{what}: {_in_words(now, scale)}, against {_in_words(then, scale)}"
    return {column: Change("grade-change", evidence, {"map": dict(zip(scale, meant, strict=True))})}


def _in_words(mix: np.ndarray, scale: list[object]) -> str:
    shares = zip(scale, mix, strict=True)
    return ", ".join(f"{grade} {share:.0%}" for grade, share in shares if share)


def reversed_stretch(file: FileRows, ranks: np.ndarray) -> tuple[int, int] | None:
    """About the first and the last row of a stretch in which the grades run the other way.

    A year of reversed grades may lie within a file or a query that has all years.
    """
    graded = np.flatnonzero(ranks != UNKNOWN)
    blocks = np.array_split(graded, np.clip(len(graded) // STRETCH, 1, MOST_STRETCHES))
    if file.groups is not None and len(file.distinct_groups) > FEW_GROUPS:
        # A few patients or sites may go the other way by nature.
        blocks = [rows for rows in blocks if len(pd.unique(file.groups[rows])) > FEW_GROUPS]
    if len(blocks) < 2:
        return None
    first, *others = (GradedRows.of(file, ranks, rows) for rows in blocks)
    signs = np.array([1, *(Directions.of(first, other).sign for other in others)])
    if signs.min() >= 0:
        return None
    odd = np.flatnonzero(signs == (-1 if signs.sum() >= 0 else 1))
    return blocks[odd[0]][0], blocks[odd[-1]][-1]
