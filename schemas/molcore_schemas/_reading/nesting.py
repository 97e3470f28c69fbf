"""Tables whose cells hold records: fields inside others, and lists of findings.

A table keeps its lists in Arrow columns, so that they go wherever their rows go.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from molcore.internal import chained, plain
from molcore_schemas._problems import DataError
from molcore_schemas._reading.objects import ABSENT, KEY, Objects, places_among
from molcore_schemas._reading.table import Table
from molcore_schemas._reading.wanted import Wanted


def is_list(array: pa.Array) -> bool:
    return bool(pa.types.is_nested(array.type) and hasattr(array.type, "value_type"))


def lists_records(array: pa.Array) -> bool:
    if pa.types.is_map(array.type):
        return bool(pa.types.is_struct(array.type.item_type))
    return is_list(array) and pa.types.is_struct(array.type.value_type)


def end_to_end(arrays: Sequence[pa.Array], decimal: str = ".") -> pa.ChunkedArray:
    """Join arrays as `chained` does. Lists of records get the fields that any of them has."""
    if not any(map(lists_records, arrays)):
        return chained(list(map(plain, arrays)), decimal)
    tables = [pa.table({"lists": array}) for array in arrays]
    return pa.concat_tables(tables, promote_options="permissive")["lists"]


def flattened(table: pa.Table) -> pa.Table:
    """Give each field of a record its own column, named as in a.b."""
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table


def with_listed_fields(table: Table) -> Table:
    """Add the wanted columns that name a field of the records in a list, as bugs.url does."""
    lists = {
        name: array
        for name, array in zip(table.header, table.arrays, strict=True)
        if pa.types.is_nested(array.type) and table.wanted.reaches_into(name)
    }
    if not lists:
        return table
    objects = Objects.of_columns(
        {name: array.to_pylist(maps_as_pydicts="strict") for name, array in lists.items()}
    )
    added = {}
    for column in table.wanted.all:
        values = [] if table.has(column) else objects.values(column, table.wanted)
        if any(value is not ABSENT for value in values):
            added[column] = pa.array([None if value is ABSENT else value for value in values])
    return table.with_columns(added)


def packed(columns: dict[str, pa.Array], owners: np.ndarray, n_owners: int) -> pa.Array:
    """A list of records for each owner, from the columns of all records and their owners' rows."""
    records = pa.array([{}] * len(owners))
    if columns:
        records = pa.StructArray.from_arrays(list(columns.values()), list(columns))
    offsets = np.searchsorted(owners, np.arange(n_owners + 1))
    return pa.ListArray.from_arrays(offsets, records)


def unnested(table: Table, field: str, wanted: Wanted) -> tuple[Table, np.ndarray]:
    """The records that the rows list in a field, as a table; and the row of each one's owner.

    If nothing shows which fields the records have, the table has no columns.
    """
    position = table.position(field)
    lists = pa.array([]) if position is None else chained([table.arrays[position]]).combine_chunks()
    owners = np.empty(0, dtype=int)
    records = pa.table({})
    if lists_records(lists):
        if pa.types.is_map(lists.type):
            lists = _unkeyed(lists)
        lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
        owners = np.repeat(np.arange(len(lists)), lengths)
        structs = pc.list_flatten(lists)
        records = flattened(pa.table(structs.flatten(), [each.name for each in structs.type]))
    elif (filled := _filled(lists)).any():
        remedy = "`nested` names a list of records in JSON, YAML or Parquet."
        fault = "it holds no list of records"
        raise DataError([table.problem(np.flatnonzero(filled), field, fault, remedy)])
    listed = replace(
        table,
        header=records.column_names,
        arrays=[plain(column) for column in records.columns],
        lines=table.lines[owners],
        wanted=wanted,
        damaged={},
        listed_in=field,
        places=places_among(owners),
    )
    return with_listed_fields(listed), owners


def _unkeyed(maps: pa.MapArray) -> pa.Array:
    """Maps of records as lists of them, each with its key as a field."""
    fields = {
        KEY: maps.keys,
        **dict(zip(maps.type.item_type.names, maps.items.flatten(), strict=True)),
    }
    records = pa.StructArray.from_arrays(list(fields.values()), list(fields))
    return pa.ListArray.from_arrays(maps.offsets, records)


def _filled(array: pa.Array) -> np.ndarray:
    if pa.types.is_map(array.type):
        return np.asarray(array.is_valid())
    if is_list(array):
        return np.asarray(pc.list_value_length(array).fill_null(0)) > 0
    return np.asarray(pc.binary_length(array.cast(pa.string())).fill_null(0)) > 0
