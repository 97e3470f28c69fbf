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
from molcore._data.knowledge import finding_ranks
from molcore._data.scale import UNKNOWN, resolve_scale
from molcore._data.segments import Segments
from molcore_schemas._problems import Problem, problem_table
from molcore_schemas._spec.model import Spec
from molcore_schemas._text import name_key


@dataclass(frozen=True, eq=False)
class Dataset:
    """What `load_dataset` returns.

    Attributes
    ----------
    cases : Cases
        With the grades of findings that the tables hold, whatever `use_finding_grades` says.
    y : pandas.Categorical
        Ordered by the scale; missing where a case's grade is not known exactly.
    at_least, at_most : pandas.Categorical
        Bounds for the cases whose grade is partly known.
    digest : str
        Of the parsed values, so the form of the files and the order of rows do not matter.
    warnings : list of str
    skipped : pandas.DataFrame
        The problems whose rows `invalid_rows: skip` left out.
    """

    spec: Spec
    cases: Cases
    _low: np.ndarray
    _high: np.ndarray
    _keys: pd.Index
    _kinds: dict[str, str]
    _origins: dict[str, pd.DataFrame]
    warnings: list[str] = field(default_factory=list)
    _skipped: list[Problem] = field(default_factory=list)
    _n_skipped_cases: int = 0
    _answered: dict[str, pd.Index] = field(default_factory=dict)

    @cached_property
    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The cases' own bounds, narrowed by the grades of their findings where that is needed."""
        worst, closed = finding_bounds(self.cases, self.spec)
        low = np.maximum(self._low, worst)
        return low, np.where(closed & (self._low < self._high), low, self._high)

    @property
    def _ranks(self) -> np.ndarray:
        low, high = self._bounds
        return np.where(low == high, low, UNKNOWN)

    @property
    def y(self) -> pd.Categorical:
        return as_grades(self._ranks, self.spec)

    @property
    def at_least(self) -> pd.Categorical:
        low, high = self._bounds
        return as_grades(np.where((low > 0) & (low < high), low, UNKNOWN), self.spec)

    @property
    def at_most(self) -> pd.Categorical:
        low, high = self._bounds
        partly = (high < len(self.spec.scale) - 1) & (low < high)
        return as_grades(np.where(partly, high, UNKNOWN), self.spec)

    @property
    def skipped(self) -> pd.DataFrame:
        return problem_table(self._skipped)

    @cached_property
    def digest(self) -> str:
        low, high = self._bounds
        groups = "" if self.cases.groups is None else self.cases.groups
        case = _hashed(pd.DataFrame({"key": self._keys, "group": groups, "low": low, "high": high}))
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
        return _hashed(table[sorted(table)])

    @property
    def _training_cases(self) -> Cases:
        """Under `use_finding_grades: false`, only the answers of worksheets are left in."""
        if self.spec.use_finding_grades:
            return self.cases
        answers = {
            view: grades.where(grades.index.isin(labels))
            for view, labels in self._answered.items()
            if (grades := self.cases.finding_grades(view)) is not None
        }
        return self.cases.with_finding_grades(answers)

    @property
    def _split_keys(self) -> Any:
        """What decides each case's side of the holdout: its group, or else its id."""
        return self._keys if self.cases.groups is None else self.cases.groups

    def _take(self, rows: np.ndarray) -> Dataset:
        return replace(
            self,
            cases=self.cases[rows],
            _low=self._low[rows],
            _high=self._high[rows],
            _keys=self._keys[rows],
        )

    def _id_table(self, reserved: Any = ()) -> pd.DataFrame:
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
