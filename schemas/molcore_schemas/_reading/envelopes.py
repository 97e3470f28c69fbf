"""Finds the records in a JSON or YAML object, which programs wrap around them in many ways."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from molcore.errors import listed
from molcore_schemas._problems import failure
from molcore_schemas._reading.objects import ABSENT, Objects, Record, are_objects, unkeyed
from molcore_schemas._reading.wanted import Wanted

_DEEPEST = 3
_MOST_FIELDS = 50
"""An object with more fields than this is no envelope."""
_ROWS_TO_SHOW_FIELDS = 200


class _Offer(NamedTuple):
    """What may be the file's records, and the field that holds them. "" is the whole object."""

    field: str
    records: list[Record]


def records_in(file: str, whole: Record, wanted: Wanted, named: str | None) -> list[Record]:
    """The records that have the most wanted fields or, if none are wanted, the most records.

    They are chosen as the sheet of a workbook is, and `read.sheet` may have `named` their field.
    """
    offers = [*_as_a_table(whole, ""), _Offer("", [whole]), *_in_fields(whole, "", _DEEPEST)]
    if named is not None:
        fields = dict.fromkeys(offer.field for offer in offers if offer.field)
        offers = [offer for offer in offers if offer.field == named]
        if not offers:
            remedy = f"Set read.sheet to one of {listed(fields, 20)}."
            raise failure("ambiguous-sheet", file, f"it has no records in {named!r}", remedy)
    if not wanted.all:
        return max((offer.records for offer in reversed(offers)), key=len)
    fits = [_fit(offer.records, wanted) for offer in offers]
    best = offers[fits.index(max(fits))]
    if not max(fits) and [] in whole.values():  # a last page
        return []
    # The cases that have no grade yet may well stand in a list of their own.
    least = max(int(max(fits)) - 1, 2) if max(fits) >= 2 else max(fits)
    rivals = [offer.field for offer, fit in zip(offers, fits, strict=True) if fit >= least]
    rivals = [name for name in dict.fromkeys(rivals) if not name.startswith(f"{best.field}.")]
    if best.field and max(fits) and len(list(filter(None, rivals))) > 1:
        fault = f"the lists in {listed(filter(None, rivals))} all hold such fields"
        raise failure("ambiguous-sheet", file, fault, "Set read.sheet to the right one.")
    return best.records


def _fit(records: list[Record], wanted: Wanted) -> float:
    objects = Objects(records[:_ROWS_TO_SHOW_FIELDS])

    def has(column: str) -> bool:
        values = (value for value in objects.values(column, wanted) if value is not ABSENT)
        return any(column in wanted.lists or not isinstance(value, Mapping) for value in values)

    return wanted.fit(list(filter(has, wanted.all)))


def _in_fields(envelope: Record, prefix: str, depth: int) -> Iterator[_Offer]:
    if not depth or len(envelope) > _MOST_FIELDS:
        return
    for name, value in envelope.items():
        if isinstance(value, list) and value and are_objects(value):
            yield _Offer(prefix + name, value)
        elif isinstance(value, Mapping):
            yield from _as_a_table(value, prefix + name)
            yield from _in_fields(value, f"{prefix}{name}.", depth - 1)


def _as_a_table(whole: Record, field: str) -> Iterator[_Offer]:
    """The object as a table: by rows under their keys, by columns, or as a header and rows."""
    values = list(whole.values())
    if values and are_objects(values):
        yield _Offer(field, unkeyed(whole))
        if all(value.keys() == values[0].keys() for value in values):
            rows = {key: {name: cells[key] for name, cells in whole.items()} for key in values[0]}
            yield _Offer(field, unkeyed(rows))
    elif _are_rows(values) and not all(map(are_objects, values)):
        yield _Offer(field, list(Objects.of_columns(whole).rows))
    header, body = whole.get("columns"), whole.get("data")
    if isinstance(body, list) and _are_rows([header, *body]):
        names = list(map(str, header or []))
        yield _Offer(field, [dict(zip(names, row, strict=True)) for row in body])


def _are_rows(values: list) -> bool:
    """Whether they are lists of one length."""
    return all(isinstance(value, list) for value in values) and len(set(map(len, values))) == 1
