"""What a request is answered with: the columns that `mol predict` writes, and `finding`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from molcore import Assessment, Cases
from molcore.inspection import top_pieces
from molcore_flows._models.predicting import DECIMALS
from molcore_schemas.internal import name_key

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
