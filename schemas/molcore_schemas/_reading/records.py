"""Makes a table of the records in a file, whose fields may be left out, or hold lists of others."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import chain

import pyarrow as pa

from molcore.limits import MAX_COLUMNS, MAX_DEPTH
from molcore_schemas._problems import failure
from molcore_schemas._reading.nesting import packed
from molcore_schemas._reading.objects import ABSENT, Objects, are_objects, holds_objects
from molcore_schemas._reading.wanted import Wanted

_ROWS_TO_SHOW_FIELDS = 2_000
_MOST_UNWANTED = 50
_FEWEST_KEYS = 10
_MOST_USES_OF_A_KEY = 0.2
"""Keys name findings, and are no fields, if the usual one is in less than this share of rows."""


def record_columns(objects: Objects, wanted: Wanted, decimal: str) -> dict[str, pa.Array]:
    """The wanted columns that any record has. A field that a record leaves out is an empty cell.

    If it `takes_all`, these are all that the first records show.
    """
    wanted = _all_fields(_first(objects)) if wanted.takes_all else wanted
    columns = {}
    for name in wanted.all:
        values = objects.values(name, wanted)
        if all(value is ABSENT for value in values) and len(objects):
            continue
        if name in wanted.lists:
            inner, owners = objects.listed(name, values, wanted.lists[name])
            fields = record_columns(inner, wanted.lists[name], decimal) if len(inner) else {}
            columns[name] = packed(fields, owners, len(objects))
        else:
            columns[name] = objects.column(name, values, decimal)
    if len(columns) < len(wanted.all):  # by their names, a message can suggest the right one
        unwanted = [name for name in _first(objects).fields if not wanted.reaches(name)]
        columns |= dict.fromkeys(unwanted[:_MOST_UNWANTED], pa.nulls(len(objects), pa.string()))
    return columns


def _first(objects: Objects) -> Objects:
    return Objects(objects.rows[:_ROWS_TO_SHOW_FIELDS], objects.place)


def _all_fields(objects: Objects) -> Wanted:
    """Every field with single values or lists of them, and every list of records with theirs."""
    fields = dict(_fields_of(objects, "", MAX_DEPTH))
    lists = {}
    for name, listed in fields.items():
        if listed is not None:
            inner = [field for field, deeper in _fields_of(listed, "", MAX_DEPTH) if deeper is None]
            lists[name] = Wanted(optional=inner)
    return Wanted(optional=list(fields), lists=lists)


def _fields_of(objects: Objects, prefix: str, depth: int) -> Iterator[tuple[str, Objects | None]]:
    """Each field's name, with the records that it lists if it does."""
    if len(objects.fields) > MAX_COLUMNS or not depth:
        fault = f"its records exceed the limits of {MAX_COLUMNS:,} fields or {MAX_DEPTH} levels"
        raise failure("too-large", objects.place(0), fault, "Export fewer fields.")
    for name in objects.fields:
        values = [row[name] for row in objects.rows if row.get(name) is not None]
        mappings = [value for value in values if isinstance(value, Mapping)]
        lists = [value for value in values if isinstance(value, list)]
        if any(map(holds_objects, lists)) or _are_keyed(mappings):
            if len(mappings) + sum(map(are_objects, lists)) == len(values):
                yield prefix + name, objects.listed(name, values, Wanted()).objects
        elif mappings:
            yield from _fields_of(Objects(mappings, objects.place), f"{prefix}{name}.", depth - 1)
        elif not any(isinstance(item, list) for item in chain.from_iterable(lists)):
            yield prefix + name, None


def _are_keyed(mappings: list[Mapping]) -> bool:
    """Whether the mappings stand for lists: they hold objects, under keys that seldom recur."""
    n_keys = len(set().union(*mappings))
    return (
        n_keys >= _FEWEST_KEYS
        and sum(map(len, mappings)) / n_keys < _MOST_USES_OF_A_KEY * len(mappings)
        and all(are_objects(mapping.values()) for mapping in mappings)
    )
