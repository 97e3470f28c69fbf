"""Whether one file of a table, such as a year's, is written or graded unlike the others.

Its features are held against a `Reference` of the files before it, as new cases are against
training. `file_grades` compares the grades.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from molcore._data.findings import concat_arrays
from molcore._data.scale import UNKNOWN
from molcore._monitoring import FEWEST_TO_COMPARE
from molcore._monitoring.learning import learn, sketch
from molcore._monitoring.measures import FILLED, Key, Measure, Measured
from molcore._monitoring.mishaps import Emptied, Misfit, Replaced, Stuck
from molcore._monitoring.reference import Reference
from molcore._monitoring.suspicions import Suspicion
from molcore._statistics import spread_over
from molcore.columns import Change, ColumnType
from molcore.columns._reading import Array

SEASON = 13
"""A file is held against so many earlier ones, for monthly files to reach back a year."""
FEW_GROUPS = 3
MOST_ROWS = 1_000
"""So many rows stand for a file."""
LEAST_EXTENT = 0.3
LEAST_REPLACED = 0.05
"""A mishap must spoil that share of a file, or replace the categories of this share."""
VIEW = "file"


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
        return min(len(ours), len(theirs)) <= FEW_GROUPS and not np.isin(ours, theirs).any()

    @cached_property
    def distinct_groups(self) -> np.ndarray:
        return pd.unique(self.groups)

    @cached_property
    def sample(self) -> np.ndarray:
        """The positions of the rows that stand for the file."""
        return np.asarray(spread_over(np.flatnonzero(~self.faulty), MOST_ROWS))


class Jump(NamedTuple):
    """The file at the place `odd` shows a `change` in a `column` from the one at `usual`."""

    odd: int
    usual: int
    column: str
    change: Change


Compare = Callable[[Sequence[int], int], Mapping[str, Change]]
"""Takes the places of the latest usual files and of another, and gives its changes by column."""


def odd_files(n_files: int, compare: Compare, both_ways: bool = False) -> list[Jump]:
    """Go through the files in order, and find those that are unlike the usual ones before them.

    Where most are, it may rather be the first ones that are unusual. Some changes show only in one
    direction, and are looked for `both_ways`.
    """

    def walk(order: range) -> dict[str, list[Jump]]:
        jumps: dict[str, list[Jump]] = {}
        usual = list(order[:1])
        for place in order[1:]:
            changes = compare(usual[-SEASON:], place)
            for column, change in changes.items():
                jumps.setdefault(column, []).append(Jump(place, usual[-1], column, change))
            if not changes:
                usual.append(place)
        return jumps

    jumps = walk(range(n_files))
    if both_ways or any(len(odd) > n_files / 2 for odd in jumps.values()):
        for column, backwards in walk(range(n_files)[::-1]).items():
            if len(backwards) < len(jumps.get(column, range(n_files))):
                jumps[column] = backwards
    return [jump for of_column in jumps.values() for jump in of_column]


def feature_jumps(files: Sequence[FileRows], kinds: Mapping[str, type[ColumnType]]) -> list[Jump]:
    """The files in which one of these columns was recorded in another way."""
    if len(files) < 2:
        return []
    empty = [[pd.isna(file.values[name][file.sample]).mean() for name in kinds] for file in files]
    gets_filled = bool((np.diff(empty, axis=0) < -LEAST_EXTENT).any())
    return odd_files(len(files), _Features(files, kinds).changes, both_ways=gets_filled)


class _Features:
    """Compares the features of files. Most pass against a reference that is already there.

    Attributes
    ----------
    _latest : the best reference so far, and the place of the last file that it was made from.
    """

    def __init__(self, files: Sequence[FileRows], kinds: Mapping[str, type[ColumnType]]) -> None:
        self._files = files
        self._kinds = kinds
        self._latest: tuple[Reference, int] | None = None

    def changes(self, usual: Sequence[int], place: int) -> dict[str, Change]:
        is_elsewhere = self._files[place].is_of_other_places(self._files[usual[-1]])
        found = {} if is_elsewhere else self._by_reference(usual, self._measured([place]))
        for column, kind in self._kinds.items():
            by_type = (self._by_type(column, kind, other, place) for other in reversed(usual))
            if (change := next(by_type)) and all(by_type):
                found[column] = change
        return found

    def _by_reference(self, usual: Sequence[int], batch: Measured) -> dict[str, Change]:
        """A change counts if it is one from the last usual file, and from all of them together."""
        if self._latest and self._latest[1] not in usual:
            self._latest = None
        if self._latest and not _changes(self._latest[0], batch):
            return {}
        of_last = Reference(sketch(self._measured(usual[-1:])))
        found = _changes(of_last, batch)
        if not found:
            self._latest = self._latest or (of_last, usual[-1])
            return {}
        pooled = self._measured(usual)
        of_all = Reference(learn(pooled, np.full(len(pooled), UNKNOWN)), pooled.largest_group)
        self._latest = of_all, usual[-1]
        confirmed = _changes(of_all, batch)
        return {column: change for column, change in found.items() if column in confirmed}

    def _by_type(self, column: str, kind: type[ColumnType], *places: int) -> Change | None:
        """What only the column's type can see between two files."""
        files = (self._files[place] for place in places)
        sound = (file.values[column][~file.faulty] for file in files)
        before, after = (values[pd.notna(values)] for values in sound)
        if min(len(before), len(after)) < FEWEST_TO_COMPARE:
            return None
        return kind.compare_files(before, after)

    def _measured(self, places: Sequence[int]) -> Measured:
        return measured([(self._files[i], self._files[i].sample) for i in places], self._kinds)


def measured(parts: Sequence[tuple[FileRows, np.ndarray]], columns: Iterable[str]) -> Measured:
    """Some rows of some files, each as a case."""
    case = np.arange(sum(len(rows) for _, rows in parts))
    measures = {}
    for column in columns:
        values = concat_arrays([file.values[column][rows] for file, rows in parts])
        if isinstance(values, pd.Categorical) or values.dtype == float:
            measures[Key(VIEW, column)] = Measure.of(values, case)
        else:
            measures[Key(VIEW, column, FILLED)] = Measure.flag(np.asarray(pd.notna(values)), case)
    groups = [file.groups[rows] for file, rows in parts if file.groups is not None]
    if len(groups) < len(parts):
        return Measured(measures, case, has_groups=False)
    return Measured(measures, pd.factorize(np.concatenate(groups))[0], has_groups=True)


def _changes(reference: Reference, batch: Measured) -> dict[str, Change]:
    """By column, the first suspicion that is enough to refuse a file for."""
    found: dict[str, Change] = {}
    for suspicion in reference.suspicions(batch):
        is_wide = suspicion.extent >= LEAST_EXTENT and suspicion.share >= LEAST_REPLACED
        if suspicion.is_certain and is_wide:
            change = Change(suspicion.code, suspicion.evidence, _options(suspicion))
            found.setdefault(suspicion.key.column, change)
    return found


def _options(suspicion: Suspicion) -> dict[str, object]:
    """The keys of the spec that would undo the mishap, as far as they can be known."""
    match suspicion.mishap:
        case Emptied():
            return {"aliases": ["..."]}
        case Replaced(new=new):
            return {"map": dict.fromkeys(new[:5], "...")}
        case Stuck(value=value):
            return {"missing": [value]}
        case Misfit():
            return {"map": {"...": "..."}}
    return {"factor": "..."}


def files_without_findings(n_cases: np.ndarray, n_with: np.ndarray) -> tuple[np.ndarray, float]:
    """The files in which no case has a finding of some view, though many should.

    Given each file's number of cases, and of those with such a finding, it returns the places of
    those files, and the share of cases with one in the other files.
    """
    share = n_with.sum() / max(1, n_cases[n_with > 0].sum())
    return np.flatnonzero((n_with == 0) & (share * n_cases >= FEWEST_TO_COMPARE / 2)), share
