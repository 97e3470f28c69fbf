"""Which thing each case is of, and when it was."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from molcore import Cases
from molcore.internal import UNKNOWN, Segments, finding_ranks, group_codes, resolve_scale
from molcore_schemas._columns import reader_of
from molcore_schemas._columns.base import Convention
from molcore_schemas._hashing import row_hashes
from molcore_schemas._problems import Problem, problem_table
from molcore_schemas._spec.model import Spec
from molcore_schemas._text import name_key

SECONDS_A_DAY = 86_400


@dataclass(frozen=True, eq=False)
class Timeline:
    """Each attribute has an entry per case.

    Attributes
    ----------
    things : a column of categories for each of `history.of`.
    start, end : dates or numbers. They differ if the rows of one case do. A case reads the cases
        of its thing that ended before it started.
    shared : the shared features, which a case has even if it has no finding.
    """

    things: pd.DataFrame
    start: np.ndarray
    end: np.ndarray
    shared: pd.DataFrame

    def __getitem__(self, rows: np.ndarray) -> Timeline:
        things, shared = self.things.iloc[rows], self.shared.iloc[rows]
        return Timeline(things, self.start[rows], self.end[rows], shared)

    @property
    def is_dated(self) -> bool:
        return self.start.dtype.kind == "M"

    @cached_property
    def thing(self) -> np.ndarray:
        """A number for each case's thing. Timelines with the same categories number them alike."""
        columns = [column.array for _, column in self.things.items()]
        sizes = [len(column.categories) + 1 for column in columns]
        return np.asarray(np.ravel_multi_index([column.codes + 1 for column in columns], sizes))

    @property
    def names(self) -> np.ndarray:
        """Each case's thing, as one text."""
        _, first, each = np.unique(self.thing, return_index=True, return_inverse=True)
        texts = [" ".join(map(str, row)) for row in self.things.iloc[first].to_numpy(object)]
        return np.array(texts, dtype=object)[each]


def as_numbers(moments: np.ndarray) -> np.ndarray:
    """Dates become seconds, which floats hold exactly."""
    return moments.astype(np.int64).astype(float) if moments.dtype.kind == "M" else moments


def moment_text(moment: Any) -> str:
    """A date without a needless time of day, or a number without needless decimals."""
    if isinstance(moment, np.datetime64):
        return str(moment.astype("M8[s]")).removesuffix("T00:00:00").replace("T", " ")
    return f"{moment:.12g}"


JOINT = "\x1f"
"""Between the id columns in a case's key."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """The validated cases of a spec, and what is known of their grades. `load_dataset` makes it.

    It has a length, and is indexed by positions or by a mask.

    Attributes
    ----------
    spec : Spec
    cases : Cases
        With the grades of findings that the tables hold, whatever `use_finding_grades` says.
    warnings : list of str
    """

    spec: Spec
    cases: Cases
    # The lowest and highest rank that each case's own columns allow.
    own_low: np.ndarray
    own_high: np.ndarray
    keys: pd.Index  # each case's id columns, joined into one text
    kinds: dict[str, str]  # the type of each feature
    origins: dict[str, pd.DataFrame]  # per view, the file and line of each row that was read
    listed_in: pd.Categorical | None = None  # the file of each row of the table of cases
    periods: np.ndarray | None = None  # each case's value of `split.column`
    conventions: dict[str, Convention] = field(default_factory=dict)  # how each column is written
    warnings: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)  # what `invalid_rows: skip` left out
    n_skipped_cases: int = 0
    answered: dict[str, pd.Index] = field(default_factory=dict)  # findings graded in worksheets
    placed: np.ndarray | None = None  # in a part of larger data, the masks of `sides` as columns
    carried: pd.DataFrame | None = None  # columns to copy into a worklist, as they are written
    timeline: Timeline | None = None  # under `history`
    recorded: Dataset | None = None  # under `history`, all cases with their own findings

    @classmethod
    def from_cases(cls, cases: Cases, low: Any, high: Any, scale: list[Any]) -> Dataset:
        """Cases that were made in memory, such as simulated ones, with bounds on their ranks."""
        views = {view: {"features": list(map(str, cases.findings(view)))} for view in cases.views}
        spec = Spec.model_validate({"name": "memory", "data": "-", "scale": scale, "views": views})
        return cls(spec, cases, low, high, pd.RangeIndex(len(cases)).astype(str), {}, {})

    @cached_property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The cases' own bounds, narrowed by the grades of their findings where that is needed."""
        worst, closed = finding_bounds(self.cases, self.spec)
        low = np.maximum(self.own_low, worst)
        return low, np.where(closed & (self.own_low < self.own_high), low, self.own_high)

    @property
    def ranks(self) -> np.ndarray:
        low, high = self.bounds
        return np.where(low == high, low, UNKNOWN)

    @property
    def finding_ranks(self) -> dict[str, np.ndarray]:
        return finding_ranks(self.cases, resolve_scale(self.spec.scale))

    @property
    def when(self) -> Timeline:
        """The timeline of a dataset that is known to have one."""
        assert self.timeline is not None
        return self.timeline

    @property
    def y(self) -> pd.Categorical:
        """Each case's grade, ordered by the scale; missing where it is not known exactly."""
        return as_grades(self.ranks, self.spec)

    @property
    def at_least(self) -> pd.Categorical:
        """The least severe grade that a partly graded case may have; missing for the others."""
        low, high = self.bounds
        return as_grades(np.where((low > 0) & (low < high), low, UNKNOWN), self.spec)

    @property
    def at_most(self) -> pd.Categorical:
        """The most severe grade that a partly graded case may have; missing for the others."""
        low, high = self.bounds
        partly = (high < len(self.spec.scale) - 1) & (low < high)
        return as_grades(np.where(partly, high, UNKNOWN), self.spec)

    @property
    def skipped(self) -> pd.DataFrame:
        """A row for each problem whose line `invalid_rows: skip` left out."""
        return problem_table(self.problems)

    @cached_property
    def digest(self) -> str:
        """A hash of the values. The form of the files and the order of rows do not change it."""
        return self.digest_of(self.hash_sums())

    def digest_of(self, sums: np.ndarray) -> str:
        """The digest of cases with these columns, from their partitions' added `hash_sums`."""
        described = json.dumps([self.spec.scale, self._layout, sums.tolist()])
        return hashlib.sha256(described.encode()).hexdigest()[:32]

    @property
    def _layout(self) -> dict[str, list[str]]:
        return {view: sorted(self.cases.findings(view)) for view in sorted(self.cases.views)}

    def hash_sums(self) -> np.ndarray:
        cases, groups = self.cases, self.cases.groups
        facts = [pd.array(self.keys, "str"), *self.bounds]
        facts += [] if self.periods is None else [self.periods]
        case = row_hashes(facts + ([] if groups is None else [pd.array(groups, "str")]), len(self))
        sums, ranks = [int(case.sum())], self.finding_ranks
        for view, columns in self._layout.items():
            table, owner = self.contents(view), case[cases.case_index(view)]
            contents = (table[column].array for column in columns)
            marks = cases.deciding_pieces(view)
            known = [
                ranks[view],
                *([] if marks is None else [pd.array(list(map(str, marks)), "str")]),
            ]
            sums.append(int(row_hashes([owner, *known, *contents], len(table)).sum()))
        return np.array(sums, dtype=np.uint64)

    def contents(self, view: str) -> pd.DataFrame:
        """A view's findings as they are hashed: a picture by its content, and not by its path."""
        table = self.cases.findings(view)
        kinds = self.cases.types | self.kinds
        contents = {c: reader_of(kinds[c])(c).content(table[c]) for c in sorted(table)}
        return pd.DataFrame(contents, copy=False)

    @property
    def extras(self) -> dict[str, pd.Series]:
        """Further columns, typed. Each is indexed by case, with an entry per different value."""
        return self.cases.extras

    @property
    def training_cases(self) -> Cases:
        """Under `use_finding_grades: false`, only the answers of worksheets are left in."""
        if self.spec.use_finding_grades:
            return self.cases
        answers = {
            view: grades.where(grades.index.isin(labels))
            for view, labels in self.answered.items()
            if (grades := self.cases.finding_grades(view)) is not None
        }
        return self.cases.with_finding_grades(answers)

    @property
    def split_keys(self) -> Any:
        """What decides each case's side of the holdout: its group, or else its id."""
        return self.keys if self.cases.groups is None or self.spec.history else self.cases.groups

    @property
    def scale(self) -> list[Any]:
        return self.spec.scale

    @property
    def group_codes(self) -> np.ndarray:
        return group_codes(self.cases.groups, len(self))

    @property
    def scorable(self) -> np.ndarray:
        """Which cases have a finding and an exact grade."""
        return (self.ranks != UNKNOWN) & self.cases.counts().any(axis=1)

    @property
    def informative(self) -> np.ndarray:
        """Which cases have a finding, and something known of their grade or a finding's."""
        (low, high), cases = self.bounds, self.training_cases
        known = (low > 0) | (high < len(self.spec.scale) - 1)
        for view in cases.views:
            if (grades := cases.finding_grades(view)) is not None:
                known[cases.case_index(view)[grades.notna().to_numpy()]] = True
        return known & cases.counts().any(axis=1)

    def __len__(self) -> int:
        return len(self.cases)

    def __getitem__(self, rows: np.ndarray) -> Dataset:
        if rows.dtype == bool and rows.all():
            return self
        return replace(
            self,
            cases=self.cases[rows],
            own_low=self.own_low[rows],
            own_high=self.own_high[rows],
            keys=self.keys[rows],
            listed_in=None if self.listed_in is None else self.listed_in[rows],
            periods=None if self.periods is None else self.periods[rows],
            placed=None if self.placed is None else self.placed[rows],
            carried=None if self.carried is None else self.carried.iloc[rows],
            timeline=None if self.timeline is None else self.timeline[rows],
        )

    def id_table(self, reserved: Any = ()) -> pd.DataFrame:
        """The case columns. One that is named like a `reserved` column gets "case_" in front."""
        taken = {name_key(name) for name in reserved}
        table = self.cases.ids.to_frame(index=False)
        return table.rename(
            columns=lambda name: f"case_{name}" if name_key(name) in taken else name
        )


def as_grades(ranks: np.ndarray, spec: Spec) -> pd.Categorical:
    return pd.Categorical.from_codes(ranks, spec.scale, ordered=True)


def finding_bounds(cases: Cases, spec: Spec) -> tuple[np.ndarray, np.ndarray]:
    """Each case's highest known rank of a finding, and whether all its findings are graded."""
    worst, least = np.full(len(cases), UNKNOWN), np.zeros(len(cases), dtype=np.int64)
    graded = any(cases.finding_grades(view) is not None for view in cases.views)
    for view, ranks in finding_ranks(cases, resolve_scale(spec.scale)).items() if graded else ():
        segments = Segments(cases.case_index(view))
        segments.merge_into(worst, np.maximum, ranks)
        segments.merge_into(least, np.minimum, ranks)
    return worst, (least != UNKNOWN) & (worst != UNKNOWN)
