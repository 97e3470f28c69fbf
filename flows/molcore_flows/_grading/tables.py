"""The grades as tables for files, and as replies to requests. All have the same columns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from molcore.inspection import top_pieces
from molcore.internal import case_columns, columns_after_grade, finding_columns, piece_columns
from molcore_flows._grading.checks import Graded
from molcore_schemas.internal import case_headings

DECIMALS = 10

Columns = dict[str, list[Any]]
"""Plain values, with None for what is missing. A data frame costs more than grading a case."""


def case_table(graded: Graded) -> pd.DataFrame:
    """A row per case: the columns of its id, and all that the model says of it."""
    columns = _rounded(case_columns(graded.assessment))
    return graded.dataset.id_table(columns).join(pd.DataFrame(columns))


def finding_table(graded: Graded) -> pd.DataFrame:
    """A row per finding, with the file and line that it came from."""
    return _with_origins(graded, *finding_columns(graded.assessment))


def piece_table(graded: Graded) -> pd.DataFrame:
    """A row per piece, with the file and line of its finding in place of the finding's label."""
    table = _with_origins(graded, *piece_columns(graded.assessment))
    place = list(table).index("finding")
    if not any(view.nested for view in graded.dataset.spec.views.values()):  # a line has several
        del table["finding"]
    table.insert(place, "line", table.pop("line"))
    table.insert(place, "file", table.pop("file"))
    return table


def _with_origins(graded: Graded, columns: dict[str, Any], owners: np.ndarray) -> pd.DataFrame:
    """A table of findings or pieces. `owners` has the position of each row's case."""
    table = pd.DataFrame(_rounded(columns))
    places = []
    for view, origins in graded.dataset.origins.items():
        labels = table.loc[table["view"] == view, "finding"]
        places.append(origins.loc[labels].set_axis(labels.index))
    found = pd.concat(places).reindex(table.index)
    if "place" in found:  # a listed finding goes by its place in its list
        table["finding"] = found["place"].fillna(table["finding"]).astype(int)
    table = table.join(found[["file", "line"]])
    ids = graded.dataset.id_table(table.columns).iloc[owners]
    return ids.reset_index(drop=True).join(table)


def _rounded(columns: dict[str, Any]) -> dict[str, Any]:
    return {
        name: column.round(DECIMALS) if column.dtype == float else column
        for name, column in columns.items()
    }


def reply_body(
    ids: pd.Index, columns: Columns, warnings: Sequence[str], version: int | None
) -> dict[str, Any]:
    """What the server sends for the cases with these ids, whose `reply_columns` are given."""
    columns = _with_ids(ids, columns)
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return {"predictions": rows, "warnings": warnings, "model_version": version}


def reply_frame(graded: Graded) -> pd.DataFrame:
    """The predictions that `load_model(...).predict` gives."""
    probabilities = {f"p_{grade}" for grade in graded.bundle.spec.scale}

    def series(name: str, values: list[Any]) -> pd.Series:
        # Beside a None, pandas would turn whole numbers into floats.
        if None in values and any(isinstance(value, int) for value in values):
            return pd.Series(values, dtype=object)
        return pd.Series(values, dtype=float if name in probabilities else None)

    columns = _with_ids(graded.dataset.cases.ids, reply_columns(graded))
    return pd.DataFrame({name: series(name, values) for name, values in columns.items()})


def reply_columns(graded: Graded) -> Columns:
    """The columns of `case_table` after the id, with the deciding `finding` and `piece`."""
    result = graded.assessment
    cases = result.subject
    said = {name: _plain(column) for name, column in _rounded(columns_after_grade(result)).items()}
    columns = {"grade": _chosen(result.scale, result.ranks), "driver": said["driver"]}

    drivers = list(zip(*result.drivers, strict=True))
    labels = {view: cases.features(view).listed_labels() for view in result.by_view}
    columns["finding"] = [labels[view][row] if view else None for view, row in drivers]
    if result.by_piece:
        pieces = top_pieces(result)
        columns["piece"] = [pieces.get(driver) for driver in drivers]
    return columns | said


def _with_ids(ids: pd.Index, columns: Columns) -> Columns:
    names = list(ids.names)
    levels = [ids] if len(names) == 1 else map(ids.get_level_values, names)
    headings = case_headings(names, columns)
    return {name: level.tolist() for name, level in zip(headings, levels, strict=True)} | columns


def _plain(column: Any) -> list[Any]:
    if isinstance(column, pd.Categorical):
        return _chosen(column.categories, column.codes)
    if column.dtype.kind in "fb" and isinstance(column, np.ndarray):
        return [value if value == value else None for value in column.tolist()]
    missing = np.asarray(pd.isna(column)).tolist()
    return [None if gone else value for value, gone in zip(column.tolist(), missing, strict=True)]


def _chosen(values: np.ndarray | pd.Index, places: np.ndarray) -> list[Any]:
    """The values at these places, and None for -1."""
    listed = [*values.tolist(), None]
    return [listed[place] for place in places.tolist()]
