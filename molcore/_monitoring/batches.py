"""Whether one batch of records, such as a year's file, is written or graded unlike the others.

Before there is a model, grades are held against the number that they follow best.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from molcore._data.scale import UNKNOWN
from molcore._monitoring import FEWEST_TO_COMPARE
from molcore.columns import Change, ColumnType
from molcore.columns._reading import Array

_SEASON = 13
"""A file is held against so many earlier ones, for monthly files to reach back a year."""
_FEW_GROUPS = 3

Profile = TypeVar("Profile")


@dataclass(eq=False)
class FileRows:
    """The rows of one file: each feature's `values`, a mask of the `faulty`, and their `groups`."""

    values: Mapping[str, Array]
    faulty: np.ndarray
    groups: np.ndarray | None = None

    def is_of_other_places(self, other: FileRows) -> bool:
        """Whether each file is about its own few groups, such as cities. Those differ by nature."""
        if self.groups is None or other.groups is None:
            return False
        ours, theirs = self.distinct_groups, other.distinct_groups
        return min(len(ours), len(theirs)) <= _FEW_GROUPS and not np.isin(ours, theirs).any()

    @cached_property
    def distinct_groups(self) -> np.ndarray:
        return pd.unique(self.groups)


class Jump(NamedTuple):
    """The file at the place `odd` shows a `change` from the one at the place `usual`."""

    odd: int
    usual: int
    change: Change


def feature_jumps(files: Sequence[FileRows], column: str, kind: type[ColumnType]) -> list[Jump]:
    """The files in which a column's coding, unit or share of empty cells jumps."""
    if len(files) < 2:
        return []
    profiles = [_FeatureProfile.of(file, column) for file in files]
    return _jumps(profiles, partial(_change_of_feature, kind=kind))


def grade_jumps(
    files: Sequence[FileRows], ranks: Sequence[np.ndarray], scale: Sequence[object]
) -> list[Jump]:
    """The files, each with its rows' `ranks`, whose grades jump or run the other way."""
    profiles = [_GradeProfile.of(*pair, len(scale)) for pair in zip(files, ranks, strict=True)]
    return _jumps(profiles, partial(_change_of_grades, scale=list(scale)))


def files_without_findings(n_cases: np.ndarray, n_with: np.ndarray) -> tuple[np.ndarray, float]:
    """The files in which no case has a finding of some view, though many should.

    Given each file's number of cases, and of those with such a finding, it returns the places of
    those files, and the share of cases with one in the other files.
    """
    share = n_with.sum() / max(1, n_cases[n_with > 0].sum())
    return np.flatnonzero((n_with == 0) & (share * n_cases >= FEWEST_TO_COMPARE / 2)), share


def _jumps(
    profiles: Sequence[Profile], compare: Callable[[Profile, Profile], Change | None]
) -> list[Jump]:
    """The files that are unlike all the latest usual ones. A trend or a season makes none so."""

    def walk(order: range) -> list[Jump]:
        jumps = []
        usual = list(order[:1])
        for place in order[1:]:
            change = compare(profiles[usual[-1]], profiles[place])
            earlier = (profiles[other] for other in usual[-_SEASON:-1])
            if change and all(compare(other, profiles[place]) for other in earlier):
                jumps.append(Jump(place, usual[-1], change))
            else:
                usual.append(place)
        return jumps

    in_order = range(len(profiles))
    forwards = walk(in_order)
    if len(forwards) <= len(profiles) / 2:
        return forwards
    backwards = walk(in_order[::-1])  # it may rather be the first files that are unusual
    return backwards if 0 < len(backwards) < len(forwards) else forwards


class _FeatureProfile(NamedTuple):
    """One column of one file: the `filled` values among its `n_rows` sound rows."""

    file: FileRows
    filled: Array
    n_rows: int

    @classmethod
    def of(cls, file: FileRows, column: str) -> _FeatureProfile:
        values = file.values[column][~file.faulty]
        return cls(file, values[pd.notna(values)], len(values))

    @property
    def empty_share(self) -> float:
        return 1 - len(self.filled) / self.n_rows


def _change_of_feature(
    before: _FeatureProfile, after: _FeatureProfile, kind: type[ColumnType]
) -> Change | None:
    change = None
    if min(len(before.filled), len(after.filled)) >= FEWEST_TO_COMPARE:
        change = kind.compare_files(before.filled, after.filled)
    change = change or _change_of_emptiness(before, after)
    if change is None or change.code == "missing-marker":
        return change
    return None if after.file.is_of_other_places(before.file) else change


def _change_of_emptiness(before: _FeatureProfile, after: _FeatureProfile) -> Change | None:
    then, now = before.empty_share, after.empty_share
    low, high = sorted([then, now])
    chance = 1 / np.sqrt(min(before.n_rows, after.n_rows))
    if not (high - low > 0.7 or (low < 0.05 and high > 0.35 + chance)):
        return None
    evidence = f"{now:.0%} of its cells are empty, against {then:.0%}"
    key = "missing" if now < then else "aliases"
    return Change("column-empty", evidence, {key: ["..."]})


class _GradeProfile(NamedTuple):
    """The grades of one file: its `graded` rows, and the share of each grade in `mix`."""

    file: FileRows
    graded: GradedRows
    mix: np.ndarray

    @classmethod
    def of(cls, file: FileRows, ranks: np.ndarray, n_grades: int) -> _GradeProfile:
        rows = np.flatnonzero(ranks != UNKNOWN)
        mix = np.bincount(ranks[rows], minlength=n_grades) / len(rows)
        return cls(file, GradedRows(file.values, rows, ranks[rows]), mix)

    def in_words(self, scale: list[object]) -> str:
        shares = zip(scale, self.mix, strict=True)
        return ", ".join(f"{grade} {share:.0%}" for grade, share in shares if share)


def _change_of_grades(
    before: _GradeProfile, after: _GradeProfile, scale: list[object]
) -> Change | None:
    then, now = before.graded.ranks, after.graded.ranks
    # Distances are the share of cases that would need another grade; chance alone gives some.
    moved = np.abs(after.mix - before.mix).sum() / 2
    moved_if_reversed = np.abs(after.mix[::-1] - before.mix).sum() / 2
    chance = np.sqrt(len(scale) * (1 / len(then) + 1 / len(now))) / 2
    directions, means = trends([before.graded, after.graded])
    agreement = directions.prod()

    meant: list[object] = scale[::-1]
    if agreement < 0:
        what = "the grades run the other way with the features"
    elif not agreement and moved > 0.12 + chance and moved_if_reversed < moved / 3:
        what = "the mix of grades reverses"
    else:
        feature_worsens = (means[1] - means[0]) * directions[0]
        explained = agreement > 0 and feature_worsens * np.sign(now.mean() - then.mean()) > 0.2
        if moved < 0.3 + chance or explained or after.file.is_of_other_places(before.file):
            return None
        what = "the mix of grades jumps"
        meant = ["..."] * len(scale)
    evidence = f"{what}: {after.in_words(scale)}, against {before.in_words(scale)}"
    return Change("grade-change", evidence, {"map": dict(zip(scale, meant, strict=True))})


class GradedRows(NamedTuple):
    """Some `rows` of a table whose features have these `values`, and the `ranks` of those rows."""

    values: Mapping[str, Array]
    rows: np.ndarray
    ranks: np.ndarray

    def thinned(self, size: int) -> GradedRows:
        step = 1 + len(self.rows) // size
        return GradedRows(self.values, self.rows[::step], self.ranks[::step])


class Trends(NamedTuple):
    """How the grades go with one number, in each of several blocks of rows.

    Attributes
    ----------
    directions : 1 where the grades rise with it, -1 where they fall, and 0 where neither is clear.
    means : the mean of its ranks, in standard deviations.
    """

    directions: np.ndarray
    means: np.ndarray


def trends(blocks: Sequence[GradedRows]) -> Trends:
    """The trends with the number that the grades follow best."""
    best = Trends(np.zeros(len(blocks)), np.zeros(len(blocks)))
    if len(blocks) < 2:
        return best
    blocks = [block.thinned(500) for block in blocks]
    strongest = 0.0
    for column, values in blocks[0].values.items():
        if values.dtype == float:
            strength, found = _trends_with(column, blocks)
            if strength > strongest:
                strongest, best = strength, found
    rising = best.means[best.directions > 0]
    falling = best.means[best.directions < 0]
    if len(rising) and len(falling) and abs(rising.mean() - falling.mean()) >= 0.7:
        # Over another range of the number, the grades may well turn around.
        return Trends(np.zeros(len(blocks)), best.means)
    return best


def _trends_with(column: str, blocks: Sequence[GradedRows]) -> tuple[float, Trends]:
    """How strongly the grades follow one numeric column in either direction, and the trends."""
    numbers = np.concatenate([block.values[column][block.rows] for block in blocks])
    # By their ranks, so that outliers do not count.
    numbers = np.where(np.isnan(numbers), np.nan, np.searchsorted(np.sort(numbers), numbers))
    deviation = 0 if np.isnan(numbers).all() else np.nanstd(numbers)
    ends = np.cumsum([len(block.rows) for block in blocks])
    correlations, sizes, means = np.zeros((3, len(blocks)))
    for i, x in enumerate(np.split(numbers, ends[:-1])):
        y = blocks[i].ranks[~np.isnan(x)]
        x = x[~np.isnan(x)]
        spread = x.std() * y.std() if len(y) >= FEWEST_TO_COMPARE else 0.0
        if spread:
            correlations[i] = (x * (y - y.mean())).mean() / spread
            sizes[i] = len(y)
            means[i] = x.mean() / deviation
    clear = np.abs(correlations) > np.maximum(0.15, 4 / np.sqrt(sizes + 1))
    directions = np.where(clear, np.sign(correlations), 0.0)
    return float(np.abs(correlations) @ np.sqrt(sizes)), Trends(directions, means)


def reversed_stretch(values: Mapping[str, Array], ranks: np.ndarray) -> tuple[int, int] | None:
    """About the first and the last row of a stretch in which the grades run the other way.

    A year of reversed grades may lie within a file or a query that has all years.
    """
    graded = np.flatnonzero(ranks != UNKNOWN)
    blocks = np.array_split(graded, np.clip(len(graded) // 100, 1, 8))
    directions = trends([GradedRows(values, rows, ranks[rows]) for rows in blocks]).directions
    if not directions.min() < 0 < directions.max():
        return None
    rarer = -1 if directions.sum() >= 0 else 1
    odd = np.flatnonzero(directions == rarer)
    return blocks[odd[0]][0], blocks[odd[-1]][-1]
