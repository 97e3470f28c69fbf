"""The tables that `mol predict` writes and that a served model replies with."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from molcore import Assessment, Cases
from molcore.inspection import top_pieces
from molcore.internal import case_columns, finding_columns, piece_columns
from molcore_schemas import Dataset
from molcore_schemas.internal import name_key

DECIMALS = 10


def case_table(result: Assessment, dataset: Dataset) -> pd.DataFrame:
    """A row per case: the columns of its id, and all that the model says of it."""
    columns = _rounded(case_columns(result))
    return dataset.id_table(columns).join(pd.DataFrame(columns))


def finding_table(result: Assessment, dataset: Dataset) -> pd.DataFrame:
    """A row per finding, with the file and line that it came from."""
    return _with_origins(*finding_columns(result), dataset)


def piece_table(result: Assessment, dataset: Dataset) -> pd.DataFrame:
    """A row per piece, with the file and line of its finding."""
    table = _with_origins(*piece_columns(result), dataset)
    place = list(table).index("finding")
    origins = {name: table.pop(name) for name in ("finding", "file", "line")}
    table.insert(place, "line", origins["line"])
    table.insert(place, "file", origins["file"])
    return table


def _with_origins(columns: dict[str, Any], position: Any, dataset: Dataset) -> pd.DataFrame:
    table = pd.DataFrame(_rounded(columns))
    places = [
        dataset.origins[view].loc[own["finding"]].set_axis(own.index)
        for view in dataset.origins
        for own in [table[table["view"] == view]]
    ]
    table = table.join(pd.concat(places))
    return dataset.id_table(table.columns).iloc[position].reset_index(drop=True).join(table)


def _rounded(columns: dict[str, Any]) -> dict[str, Any]:
    return {
        name: column.round(DECIMALS) if column.dtype == float else column
        for name, column in columns.items()
    }


Columns = dict[str, list[Any]]
"""Plain values, with None for what is missing. A data frame costs more than grading a case."""


def grade_columns(result: Assessment) -> Columns:
    """The columns of a reply that follow the case's id."""
    cases, scale, (views, rows) = result.subject, result.scale.tolist(), result.drivers
    places = {view: cases.findings(view).index.tolist() for view in result.by_view}
    pieces, has_pieces = top_pieces(result), bool(result.by_piece)
    return {
        "grade": [scale[rank] if rank >= 0 else None for rank in result.ranks.tolist()],
        "driver": views.tolist(),
        "finding": [view and places[view][row] for view, row in zip(views, rows, strict=True)],
        **({"piece": list(map(pieces.get, zip(views, rows, strict=True)))} if has_pieces else {}),
        **{name: _plain(column) for name, column in result.decisions.items()},
        **{f"p_{grade}": _plain(p) for grade, p in zip(scale, result.proba.T, strict=True)},
    }


def reply_body(
    cases: Cases, columns: Columns, warnings: Sequence[str], version: int | None
) -> dict[str, Any]:
    """What the server sends as JSON."""
    columns = _with_ids(cases, columns)
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return {"predictions": rows, "warnings": warnings, "model_version": version}


def _with_ids(cases: Cases, columns: Columns) -> Columns:
    ids = {name: cases.ids.get_level_values(name).tolist() for name in cases.ids.names}
    taken = set(map(name_key, columns))
    return {f"case_{n}" if name_key(n) in taken else n: ids[n] for n in ids} | columns


def reply_frame(result: Assessment) -> pd.DataFrame:
    def column(name: str, values: list[Any]) -> pd.Series:
        # Beside a None, pandas would turn whole numbers into floats.
        if None in values and any(isinstance(value, int) for value in values):
            return pd.Series(values, dtype=object)
        return pd.Series(values, dtype=float if name in probabilities else None)

    probabilities = {f"p_{grade}" for grade in result.scale.tolist()}
    columns = _with_ids(result.subject, grade_columns(result))
    return pd.DataFrame({name: column(name, values) for name, values in columns.items()})


def _plain(column: Any) -> list[Any]:
    if column.dtype == float:
        return [None if value != value else value for value in np.round(column, DECIMALS).tolist()]
    missing = np.asarray(pd.isna(column)).tolist()
    return [None if gone else value for value, gone in zip(column.tolist(), missing, strict=True)]
