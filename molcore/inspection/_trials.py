"""Gives one feature other values in a sample of the cases, and assesses them again."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from molcore._assessment import Assessment, most_responsible
from molcore._data.cases import Cases
from molcore._data.scale import expected_ranks
from molcore._data.splits import group_codes
from molcore.errors import collected_warnings
from molcore.inspection._values import columns_of, values_by_case, views_with
from molcore.inspection._variants import Change, variants


class Feature(NamedTuple):
    """A column's cells, by the position of their case.

    `chances` has the model's chance of a severe grade beside each of those that are `filled`.
    """

    column: Hashable
    cells: pd.Series
    filled: pd.Series
    chances: np.ndarray


class Outcomes(NamedTuple):
    """Chances of a severe grade and expected ranks, of shape (n_settings, n_cases)."""

    chance: np.ndarray
    rank: np.ndarray


@dataclass(frozen=True)
class Trials:
    """A model, what it says of some cases as they are, and the least rank that is severe."""

    model: Any
    actual: Assessment
    severe: int

    @property
    def cases(self) -> Cases:
        return self.actual.subject

    @cached_property
    def groups(self) -> np.ndarray:
        return group_codes(self.cases.groups, len(self.cases))

    def features(self) -> Iterator[Feature]:
        """Those that have a value in some case."""
        chances = {}
        for view in self.cases.views:
            # A finding's own chance shows more sharply than its case's which values are severe.
            grades = self.actual.by_view.get(view)
            proba = grades.proba if grades else self.actual.proba[self.cases.case_index(view)]
            chances[view] = self._chance(proba)
        for column in columns_of(self.cases):
            cells = values_by_case(self.cases, column)
            is_filled = cells.notna().to_numpy()
            if is_filled.any():
                beside = np.concatenate([chances[view] for view in views_with(self.cases, column)])
                yield Feature(column, cells, cells[is_filled], beside[is_filled])

    def sample(self, holders: pd.Index, size: int) -> Cases:
        """Some of these cases. Even steps from the mildest to the most severe stand for all."""
        rising = self._by_severity[np.isin(self._by_severity, holders)]
        size = min(size, len(rising))
        return self.cases[rising[((np.arange(size) + 0.5) * len(rising) / size).astype(int)]]

    def outcomes(self, feature: Feature, tried: Cases, settings: list[list[Any]]) -> Outcomes:
        """What the model says under each setting, which has a value for each `tried` case."""
        changed = self._changed_findings(feature, tried)
        changes = [_set(tried, feature.column, changed, values) for values in settings]
        found = [variant.proba for variant in variants(self.model, tried, changes)]
        return Outcomes(
            chance=np.array([self._chance(proba) for proba in found]),
            rank=np.array([expected_ranks(proba) for proba in found]),
        )

    @cached_property
    def _by_severity(self) -> np.ndarray:
        return np.argsort(expected_ranks(self.actual.proba), kind="stable")

    def _chance(self, proba: np.ndarray) -> np.ndarray:
        return np.asarray(proba[:, self.severe :].sum(axis=1))

    def _changed_findings(self, feature: Feature, tried: Cases) -> dict[str, np.ndarray]:
        """For each view that has the column, a mask of the findings that get another value."""
        views = views_with(tried, feature.column)
        if not self.model.capabilities.context or _is_alike_within_cases(feature.cells):
            return {view: np.ones(len(tried.case_index(view)), bool) for view in views}
        with collected_warnings():
            by_view = self.model.assess(tried).by_view
        shares = {view: by_view[view].responsibility for view in views}
        leading_views, rows = most_responsible(tried, shares)
        return {
            view: np.isin(np.arange(len(shares[view])), rows[leading_views == view])
            for view in views
        }


def _is_alike_within_cases(cells: pd.Series) -> bool:
    return bool(cells.groupby(level=0).nunique().max() <= 1)


def _set(
    tried: Cases, column: Hashable, changed: dict[str, np.ndarray], values: list[Any]
) -> Change:
    """Each of the `changed` findings gets its case's entry in `values`."""
    change = {}
    for view, is_changed in changed.items():
        cells = tried.findings(view)[column].tolist()
        owner = tried.case_index(view)
        for row in np.flatnonzero(is_changed).tolist():
            cells[row] = values[owner[row]]
        change[view, column] = cells
    return change
