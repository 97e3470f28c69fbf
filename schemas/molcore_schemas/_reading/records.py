"""A list of objects, as JSON gives them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from molcore import MolError
from molcore.errors import did_you_mean
from molcore_schemas._reading.headers import Wanted
from molcore_schemas._reading.options import ReadOptions
from molcore_schemas._reading.table import Table
from molcore_schemas._reading.values import column_of

_PLAIN = {str, int, float, bool, type(None)}


def read_records(
    name: str,
    rows: list[Mapping[Any, Any]],
    columns: list[str],
    added: Mapping[str, Any],
    lists: Collection[str],
    wanted: Wanted,
    options: ReadOptions,
) -> Table:
    """The `columns` that are not `added` as arrays must be in every object: one that was left
    out would pass for no finding. Only the columns of `lists` may hold several values."""
    arrays, decimal = dict(added), options._decimal or "."
    for column in (column for column in columns if column not in added):
        try:
            values = [row[column] for row in rows]
        except KeyError:
            values = [_field(f"{name}[{i}]", row, column, wanted) for i, row in enumerate(rows)]
        for i, value in enumerate([] if set(map(type, values)) <= _PLAIN else values):
            if isinstance(value, list | Mapping) and (
                column not in lists or holds_objects(value, list)
            ):
                what = "a list of texts" if column in lists else "a single value"
                raise MolError(f"{name}[{i}]: the field {column!r} must be {what}.")
        arrays[column] = column_of(values, decimal)
    return Table(name, [*arrays], [*arrays.values()], np.arange(len(rows)), wanted, unit="row")


def holds_objects(value: Iterable[Any], *others: type) -> bool:
    return isinstance(value, Mapping) or any(isinstance(item, (Mapping, *others)) for item in value)


def _field(place: str, row: Mapping[Any, Any], column: str, wanted: Wanted) -> Any:
    """The column's exact spelling wins over a variant or an alias."""
    found = [column] * (column in row) or [
        f for f in row if wanted.key(str(f)) == wanted.key(column)
    ]
    if not found:
        hint = did_you_mean(column, [f for f in row if wanted.key(str(f)) not in wanted.keys])
        message = f"{place} lacks the field {column!r}. Give null if it is empty.{hint}"
        raise MolError(message, code="missing-column")
    if len(found) > 1:
        raise MolError(f"{place}: the field {column!r} must be a single value.")
    return row[found[0]]
