"""The tables that `mol predict` writes and that a served model replies with."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from molcore import Assessment, MolError
from molcore.internal import (
    case_columns,
    did_you_mean,
    finding_columns,
)
from molcore_schemas import Dataset, Spec

DECIMALS = 10


def case_table(result: Assessment, dataset: Dataset) -> pd.DataFrame:
    """A row per case: the columns of its id, and all that the model says of it."""
    columns = _rounded(case_columns(result))
    return dataset.id_table(columns).join(pd.DataFrame(columns))


def finding_table(result: Assessment, dataset: Dataset) -> pd.DataFrame:
    """A row per finding, with the file and line that it came from."""
    columns, position = finding_columns(result)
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


def with_data(spec: Spec, data: Sequence[str]) -> Spec:
    """The spec reading other files: FILE for the table of cases, VIEW=FILE for a view's own."""
    if not data:
        return spec
    own = [name for name, view in spec.views.items() if view.data]
    one_table = not spec.data and all(spec.views[v].data == spec.views[own[0]].data for v in own)
    files: dict[str | None, list[str]] = {}
    for item in data:
        view, equals, path = item.partition("=")
        if equals and not Path(item).exists():
            if view not in own:
                raise MolError(
                    f"--data: no view {view!r} has its own table.{did_you_mean(view, own)}"
                )
            files.setdefault(view, []).append(path)
        else:
            files.setdefault(own[0] if one_table else None, []).append(item)
    for view, other in itertools.product(own, list(files)):  # views that share a table
        if other and spec.views[view].where and spec.views[view].data == spec.views[other].data:
            files.setdefault(view, files[other])
    of_cases = spec.shared or any(view.from_cases for view in spec.views.values())
    needs_cases = bool(spec.data) and (bool(of_cases) or len(own) < len(spec.views))
    missing = [f"--data {view}=FILE" for view in own if view not in files]
    missing += ["--data FILE"] * (needs_cases and None not in files)
    if missing:
        raise MolError(
            "New cases need all their tables, or findings would be missed. "
            f"Add {', '.join(missing)}."
        )
    if None in files and not spec.data:
        raise MolError("This spec has no table of cases. Name each file's view: --data VIEW=FILE.")
    views = {
        name: v.model_copy(update={"data": files.get(name, [])}) for name, v in spec.views.items()
    }
    return spec.model_copy(update={"data": files.get(None, []), "views": views}).for_other_files()
