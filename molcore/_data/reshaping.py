"""Other cases made from given ones."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from molcore._data.cases import Cases, Findings
from molcore.columns._base import objects
from molcore.columns._registry import type_of


def single_findings(cases: Cases) -> tuple[Cases, pd.DataFrame]:
    """Each finding as a case of its own, and its `position` (of its case), `view` and `finding`."""
    views, parts, start = {}, [], 0
    for name, view in cases._views.items():
        views[name] = replace(view, case=start + np.arange(len(view.case)))
        labels = view.table.index.to_flat_index()
        parts.append(pd.DataFrame({"position": view.case, "view": name, "finding": labels}))
        start += len(view.case)
    origin = pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)
    return cases._like(views, pd.RangeIndex(start), None), origin


def with_features(cases: Cases, view: str, table: pd.DataFrame) -> Cases:
    """The same cases, with other values in the rows of one view's findings."""
    views = cases._views | {view: replace(cases._views[view], table=table)}
    return cases._like(views, cases.ids, cases.groups)


def with_findings(cases: Cases, views: dict[str, Findings]) -> Cases:
    """The same cases, with other findings."""
    return cases._like(views, cases.ids, cases.groups)


def with_encoders(cases: Cases, encoders: Mapping[Any, Any]) -> Cases:
    """The same cases, with other encoders for some columns."""
    same = cases._like(cases._views, cases.ids, cases.groups)
    same.encoders |= encoders
    return same


def describe(cases: Cases, view: str) -> list[dict[Any, str]]:
    """The filled cells of each of a view's findings, as text for people."""
    table = cases.findings(view)
    rows: list[dict[Any, str]] = [{} for _ in range(len(table))]
    for name, column in table.items():
        show = type_of(column, cases.types).show
        for row, cell in zip(rows, objects(column), strict=True):
            if cell is not None:
                row[name] = show(cell)
    return rows
