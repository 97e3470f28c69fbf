"""What training was like, and how a batch, a file or a single case differs from it.

`expectations` finds new cases that were recorded otherwise, `drift` those that merely differ, and
`unusual` a single strange case. `batches` holds graded files against each other. This module gives
them what they look at: findings of any column type, as plain numbers and categories.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np
import pandas as pd

from molcore._data.cases import Cases
from molcore.columns import ColumnType

if TYPE_CHECKING:
    from molcore._data.findings import FeatureTable
    from molcore._encoding.view import ViewEncoder

FEWEST_TO_COMPARE = 20
"""Fewer rows or graded cases than this say too little of how a batch was recorded."""

# The aspects, among a type's `measures`, that the detectors know by name.
ITSELF = ""
"""The value itself."""
UNFAMILIAR = "unfamiliar"
"""How unlike training a text or a picture is."""
TREND = "trend"
"""That of a date which always moves on, so that new cases always differ in it."""


class Fitted(Protocol):
    """A fitted model, of which the detectors need only each view's encoder."""

    @property
    def encoders_(self) -> Mapping[str, ViewEncoder]: ...


def measures(encoder: ViewEncoder, table: FeatureTable | pd.DataFrame) -> pd.DataFrame:
    """A row per finding, and a column per (feature, aspect), less the trend of dates."""
    found = encoder.measures(table)
    lasting = [place for place, (_, aspect) in enumerate(found.columns) if aspect != TREND]
    return found.iloc[:, lasting]


def held_out_measures(
    encoder: ViewEncoder, table: pd.DataFrame, parts: Sequence[np.ndarray]
) -> pd.DataFrame:
    """The measures of training findings, as they would be if each part had not been trained on.

    Text always looks familiar to the vocabulary that was made from it. `parts` are masks.
    """
    found = measures(encoder, table).copy()
    learned = [place for place, (_, aspect) in enumerate(found.columns) if aspect == UNFAMILIAR]
    if not learned:
        return found
    for part in parts:
        if part.any() and not part.all():
            unseen = measures(encoder.refitted(table[~part]), table[part])
            found.iloc[part, learned] = unseen[found.columns[learned]].to_numpy()
    return found


@dataclass(frozen=True)
class FilledCells:
    """One column's filled cells in all views, to be summed up case by case.

    Attributes
    ----------
    case : the position of each cell's case.
    measures : each cell's ITSELF or TREND, where the type has those.
    unseen : marks the cells with a category that training did not have.
    possible : marks the cases that could have a cell, as a thing's first under `history` cannot.
    """

    case: np.ndarray
    measures: dict[str, np.ndarray]
    unseen: np.ndarray
    possible: np.ndarray

    def has(self, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
        """1 for each case that has one of the chosen cells, 0 for others that could, else NaN."""
        return np.where(self.possible, self._per_case(chosen) > 0, np.nan)

    def mean(self, values: np.ndarray, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Each case's mean of `values`, which belong to the chosen cells; NaN if it has none."""
        counts = self._per_case(chosen)
        return self._per_case(chosen, values) / np.where(counts, counts, np.nan)

    def _per_case(self, chosen: np.ndarray | slice, values: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(self.case[chosen], weights=values, minlength=len(self.possible))

    @property
    def numbers(self) -> np.ndarray | None:
        values = self.measures.get(ITSELF)
        return values if values is not None and values.dtype.kind == "f" else None

    @property
    def categories(self) -> np.ndarray | None:
        return self.measures.get(ITSELF) if self.numbers is None else None

    @property
    def days(self) -> np.ndarray | None:
        return self.measures.get(TREND)

    def timed(self) -> np.ndarray:
        """Each case's share of dates that have a time of day."""
        return self.mean(self.measures[TREND] % 1 > 0)

    def sizes(self, usual_logs: Sequence[float]) -> dict[str, np.ndarray]:
        """Each case's order of magnitude, and its place among those of training."""
        nonzero = self.measures[ITSELF] != 0
        logs = np.log(np.abs(self.measures[ITSELF][nonzero]))
        places = np.searchsorted(usual_logs, logs) + np.searchsorted(usual_logs, logs, "right")
        return {"log": self.mean(logs, nonzero), "place": self.mean(places, nonzero)}


def filled_cells(model: Fitted, cases: Cases) -> dict[str, FilledCells]:
    """The filled cells of each of the model's columns that any of the cases could have."""
    by_column = defaultdict(list)
    for view, encoder in model.encoders_.items():
        features = cases.features(view)
        possible = cases.in_reach.get(view, np.ones(len(cases), dtype=bool))
        for column, kind in encoder.types.items():
            values = kind.values_of(features.array(column), column)
            part = _cells_of_view(kind, values, cases.case_index(view), possible)
            by_column[str(column)].append(part)
    columns = {column: _joined(parts) for column, parts in by_column.items()}
    return {column: cells for column, cells in columns.items() if cells.possible.any()}


def _cells_of_view(
    kind: ColumnType, values: object, case: np.ndarray, possible: np.ndarray
) -> FilledCells:
    filled = ~kind.is_empty(values)
    unseen = np.zeros(len(case), dtype=bool)
    kept = {}
    if kind.display == "value":  # of lists, texts and pictures, only emptiness is watched
        for doubt in kind.doubts(values):
            if doubt.code == "new-category" and doubt.rows is not None:
                unseen |= doubt.rows
        for aspect, measure in kind.measures(values).items():
            if aspect in (ITSELF, TREND):
                kept[aspect] = np.asarray(measure)[filled]
    return FilledCells(case[filled], kept, unseen[filled], possible)


def _joined(parts: list[FilledCells]) -> FilledCells:
    measures = {}
    for aspect in parts[0].measures:
        if all(aspect in part.measures for part in parts):
            measures[aspect] = np.concatenate([part.measures[aspect] for part in parts])
    return FilledCells(
        case=np.concatenate([part.case for part in parts]),
        measures=measures,
        unseen=np.concatenate([part.unseen for part in parts]),
        possible=np.any([part.possible for part in parts], axis=0),
    )
