"""Makes a table of the records in a file, whose fields may be left out, or hold lists of others."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

import pyarrow as pa

from molcore.limits import MAX_COLUMNS, MAX_DEPTH
from molcore_schemas._fields import yaml_text
from molcore_schemas._problems import failure
from molcore_schemas._reading.nesting import packed
from molcore_schemas._reading.objects import ABSENT, Objects, are_objects, holds_objects, objects_in
from molcore_schemas._reading.wanted import Wanted

_ROWS_TO_SHOW_FIELDS = 2_000
_ROWS_FOR_A_HINT = 20
_MOST_UNWANTED = 50
_FEWEST_KEYS = 10
_MOST_USES_OF_A_KEY = 0.2
"""Keys name findings, and are no fields, if the usual one is in less than this share of rows."""


def record_columns(objects: Objects, wanted: Wanted, decimal: str) -> dict[str, pa.Array]:
    """The wanted columns that any record has. A field that a record leaves out is an empty cell.

    If it `takes_all`, these are all that the first records show.
    """
    if wanted.takes_all:
        wanted = _all_fields(Objects(objects.rows[:_ROWS_TO_SHOW_FIELDS], objects.place), objects)
    columns = {}
    for name in wanted.all:
        values = objects.values(name, wanted)
        if all(value is ABSENT for value in values) and len(objects):
            continue
        if name in wanted.lists:
            columns[name] = _lists(objects, name, values, wanted, decimal)
        elif name in wanted.tags:
            columns[name] = objects.column(name, values, decimal, takes_lists=True)
        else:
            columns[name] = objects.column(name, _unboxed(values), decimal, takes_lists=False)
    if len(columns) < len(wanted.all):  # by their names, a message can suggest the right one
        fields = _fields_of(Objects(objects.rows[:_ROWS_FOR_A_HINT], objects.place), "", MAX_DEPTH)
        unwanted = [name for name, _ in fields if wanted.key(name) not in wanted.keys]
        columns |= dict.fromkeys(unwanted[:_MOST_UNWANTED], pa.nulls(len(objects), pa.string()))
    return columns


def _unboxed(values: list[Any]) -> list[Any]:
    """R writes a single value as a list of one, and no value as an empty list or object."""
    if set(map(type, values)).isdisjoint({list, dict}):
        return values
    return [_unboxed_value(value) for value in values]


def _unboxed_value(value: Any) -> Any:
    if isinstance(value, list | dict) and not value:
        return None
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _lists(
    objects: Objects, name: str, values: list[Any], wanted: Wanted, decimal: str
) -> pa.Array:
    """The column of the findings that the records list. None may be lost for its shape."""
    of_findings = wanted.lists[name]
    findings, owners = objects.listed(name, values, of_findings)
    known = set(filter(of_findings.reaches, findings.fields))
    if known and not of_findings.takes_all:
        for row, finding in enumerate(findings.rows):
            if known.isdisjoint(finding) and any(map(_holds_records, finding.values())):
                fault = "it has none of the fields of the other findings, but holds further objects"
                raise findings.fault(row, fault, "Write all findings alike.")
    _refuse_other_name(objects, name, values, wanted)
    fields = record_columns(findings, of_findings, decimal) if len(findings) else {}
    return packed(fields, owners, len(objects))


def _refuse_other_name(objects: Objects, name: str, values: list[Any], wanted: Wanted) -> None:
    """Refuse a record that lacks the list, and has such findings in another field."""
    lacking = [row for row, value in enumerate(values) if value is ABSENT]
    if not lacking:
        return
    rows_with = (
        row for row, value in zip(objects.rows, values, strict=True) if value is not ABSENT
    )
    usual = set().union(*rows_with)
    for row in lacking:
        for field in objects.rows[row].keys() - usual:
            value = objects.rows[row][field]
            inner = {key for item in objects_in(value) for key in item}
            if not wanted.reaches(field) and any(map(wanted.lists[name].reaches, inner)):
                fault = f"it lacks {name!r}, and seems to list its findings in {field!r}"
                setting = yaml_text({name: {"aliases": [field]}})
                raise objects.fault(row, fault, f"If so, set columns: {setting}.")


def _holds_records(value: object) -> bool:
    return isinstance(value, list | Mapping) and holds_objects(value)


def _all_fields(first: Objects, objects: Objects) -> Wanted:
    """Every field of the `first` of these objects, and every list of records with its fields."""
    fields = dict(_fields_of(first, "", MAX_DEPTH))
    plain = Wanted(optional=list(fields))
    lists = {name: Wanted() for name, lists_records in fields.items() if lists_records}
    tags = [
        name
        for name in fields
        if any(isinstance(each, list) and len(each) > 1 for each in objects.values(name, plain))
    ]
    return Wanted(optional=list(fields), lists=lists, tags=tags)


def _fields_of(objects: Objects, prefix: str, depth: int) -> Iterator[tuple[str, bool]]:
    """Each field's name, and whether it lists records."""
    if len(objects.fields) > MAX_COLUMNS or not depth:
        fault = f"its records exceed the limits of {MAX_COLUMNS:,} fields or {MAX_DEPTH} levels"
        raise failure("too-large", objects.place(0), fault, "Export fewer fields.")
    for name in objects.fields:
        values = [row[name] for row in objects.rows if row.get(name) not in (None, "", {})]
        mappings = [value for value in values if isinstance(value, Mapping)]
        lists = [value for value in values if isinstance(value, list)]
        if any(map(holds_objects, lists)) or _are_keyed(mappings):
            if len(mappings) + sum(map(are_objects, lists)) == len(values):
                yield prefix + name, True
        elif mappings:
            yield from _fields_of(Objects(mappings, objects.place), f"{prefix}{name}.", depth - 1)
        elif not any(isinstance(item, list) for item in chain.from_iterable(lists)):
            yield prefix + name, False


def _are_keyed(mappings: list[Mapping]) -> bool:
    """Whether the mappings stand for lists: they hold objects, under keys that seldom recur."""
    n_keys = len(set().union(*mappings))
    return (
        n_keys >= _FEWEST_KEYS
        and sum(map(len, mappings)) / n_keys < _MOST_USES_OF_A_KEY * len(mappings)
        and all(are_objects(mapping.values()) for mapping in mappings)
    )
