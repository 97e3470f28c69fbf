"""The tables that `mol predict` writes and that a served model replies with."""

from __future__ import annotations

from typing import Any

import pandas as pd

from molcore import Assessment
from molcore.internal import case_columns, finding_columns, piece_columns
from molcore_schemas import Dataset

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
