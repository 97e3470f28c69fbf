"""Validated data: the cases, what is known of their grades, and where they came from."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from molcore import Cases
from molcore.internal import UNKNOWN, Segments, finding_ranks, resolve_scale
from molcore_schemas._columns import TYPES
from molcore_schemas._dataset import Dataset
from molcore_schemas._problems import Problem, problem_table
from molcore_schemas._spec.model import Spec
from molcore_schemas._text import name_key


@dataclass(frozen=True, eq=False)
class Records(Dataset):
    """A `Dataset`, with what the flows need beyond it.

    Attributes
    ----------
    own_low, own_high : the lowest and highest rank that each case's own columns allow.
    keys : each case's id columns, joined into one text.
    kinds : the type of each feature.
    origins : per view, the file and line of each row that was read.
    listed_in : the file of each case's row in the table of cases, if there is one.
    periods : each case's date or number in `split.column`, if the spec has a `split`.
    extras : a row for each case, with the further columns that were asked for, as text.
    problems : those whose rows `invalid_rows: skip` left out.
    answered : per view, the findings whose grade came from a worksheet.
    """

    spec: Spec
    cases: Cases
    own_low: np.ndarray
    own_high: np.ndarray
    keys: pd.Index
    kinds: dict[str, str]
    origins: dict[str, pd.DataFrame]
    listed_in: pd.Categorical | None = None
    periods: np.ndarray | None = None
    extras: pd.DataFrame = field(default_factory=pd.DataFrame)
    warnings: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    n_skipped_cases: int = 0
    answered: dict[str, pd.Index] = field(default_factory=dict)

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
    def y(self) -> pd.Categorical:
        return as_grades(self.ranks, self.spec)

    @property
    def at_least(self) -> pd.Categorical:
        low, high = self.bounds
        return as_grades(np.where((low > 0) & (low < high), low, UNKNOWN), self.spec)

    @property
    def at_most(self) -> pd.Categorical:
        low, high = self.bounds
        partly = (high < len(self.spec.scale) - 1) & (low < high)
        return as_grades(np.where(partly, high, UNKNOWN), self.spec)

    @property
    def skipped(self) -> pd.DataFrame:
        return problem_table(self.problems)

    @cached_property
    def digest(self) -> str:
        low, high = self.bounds
        groups: Any = self.cases.groups
        if groups is None:  # as one category, the empty text is hashed only once
            groups = pd.Categorical.from_codes(np.zeros(len(low), dtype=np.int8), [""])
        facts = {"key": self.keys, "group": groups, "low": low, "high": high}
        case = _hashed(pd.DataFrame(facts | ({} if self.periods is None else {"at": self.periods})))
        layout = {view: sorted(self.cases.findings(view)) for view in sorted(self.cases.views)}
        digest = hashlib.sha256(json.dumps([self.spec.scale, layout]).encode())
        digest.update(np.sort(case).astype("<u8").tobytes())
        ranks = finding_ranks(self.cases, resolve_scale(self.spec.scale))
        for view in layout:
            parts = {"case": case[self.cases.case_index(view)], "grade": ranks[view]}
            rows = _hashed(pd.DataFrame({**parts, "features": self._feature_hashes(view)}))
            digest.update(np.sort(rows).astype("<u8").tobytes())
        return digest.hexdigest()[:32]

    def _feature_hashes(self, view: str) -> np.ndarray:
        table = self.cases.findings(view)
        types = {c: TYPES[self.kinds[c]](c, self.spec.column_spec(c)) for c in sorted(table)}
        contents = {column: kind.content(table[column]) for column, kind in types.items()}
        return _hashed(pd.DataFrame(contents, copy=False))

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
        return self.keys if self.cases.groups is None else self.cases.groups

    def take(self, rows: np.ndarray) -> Records:
        return replace(
            self,
            cases=self.cases[rows],
            own_low=self.own_low[rows],
            own_high=self.own_high[rows],
            keys=self.keys[rows],
            listed_in=None if self.listed_in is None else self.listed_in[rows],
            periods=None if self.periods is None else self.periods[rows],
            extras=self.extras.iloc[rows].reset_index(drop=True)
            if self.extras.size
            else self.extras,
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
    for view, ranks in finding_ranks(cases, resolve_scale(spec.scale)).items():
        segments = Segments(cases.case_index(view))
        segments.merge_into(worst, np.maximum, ranks)
        segments.merge_into(least, np.minimum, ranks)
    return worst, (least != UNKNOWN) & (worst != UNKNOWN)


def _hashed(table: pd.DataFrame) -> np.ndarray:
    return pd.util.hash_pandas_object(table, index=False, categorize=False).to_numpy()
