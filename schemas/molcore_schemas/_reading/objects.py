"""Turns lists of objects into columns, for JSON and YAML files and for requests alike."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, islice
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from molcore.internal import column_of, name_key
from molcore_schemas._problems import DataError, failure
from molcore_schemas._reading.wanted import Wanted

Record = Mapping[Any, Any]
"""An object, as JSON gives it."""
ABSENT: Any = object()
"""The value of a field that an object does not have."""
KEY = "key"
"""Where a mapping stands for a list, this field of each of its objects has that object's key."""

LISTS = (list, np.ndarray)
_PLAIN_TYPES = {str, int, float, bool, type(None)}


class RepeatedKey(ValueError):
    def __init__(self, key: str) -> None:
        super().__init__(f"The key {key!r} is given twice. Keep one.")
        self.key = key


def unique_fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An object with these fields. If the last of two equal keys won, it could drop findings."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        ((repeated, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise RepeatedKey(repeated)
    return fields


def are_objects(values: Iterable[object]) -> bool:
    return all(issubclass(kind, Mapping) for kind in set(map(type, values)))


def holds_objects(value: Iterable[object]) -> bool:
    """Whether it is an object, or a list with one in it."""
    return isinstance(value, Mapping) or any(isinstance(item, Mapping) for item in value)


def unkeyed(mapping: Record) -> list[Record]:
    """The objects of a mapping that stands for a list, each with its key as a field."""
    return [{KEY: key, **record} for key, record in mapping.items()]


def places_among(owners: np.ndarray) -> np.ndarray:
    """For each entry of a sorted array, the number of equal ones before it."""
    return np.arange(len(owners)) - np.searchsorted(owners, owners)


class Objects:
    """A list of objects. `place` gives the words by which a message names the one in a row.

    A field is found in any spelling that a header may have, and `a.b` names a field inside another.
    """

    def __init__(self, rows: Sequence[Record], place: Callable[[int], str] = str) -> None:
        self.rows = rows
        self.place = place

    @classmethod
    def of_columns(
        cls, columns: Mapping[str, Iterable[object]], place: Callable[[int], str] = str
    ) -> Objects:
        rows = zip(*columns.values(), strict=True)
        return cls([dict(zip(columns, row, strict=True)) for row in rows], place)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def fields(self) -> list[Any]:
        """The names of the fields, as they first appear."""
        return list(dict.fromkeys(chain.from_iterable(self.rows)))

    def values(self, column: str, wanted: Wanted) -> list[Any]:
        """Each object's value, or ABSENT. The exact spelling wins over a variant or an alias."""
        try:
            return list(map(itemgetter(column), self.rows))
        except KeyError:
            exact = [row.get(column, ABSENT) for row in self.rows]
        others = chain.from_iterable(self._named(key, column) for key in wanted.names_of(column))
        return self._first_given(column, exact, list(others))

    def column(self, name: str, values: list[Any], decimal: str, takes_lists: bool) -> pa.Array:
        """Make an array of the `values` of a column, with null for ABSENT."""
        if not set(map(type, values)) <= _PLAIN_TYPES:
            values = [None if value is ABSENT else value for value in values]
            for row, value in enumerate(values):
                if isinstance(value, list | Mapping):
                    self._check_flat(row, name, value, takes_lists)
        return column_of(values, decimal)

    def listed(
        self, field: str, values: list[Any], wanted: Wanted | None = None
    ) -> tuple[Objects, np.ndarray]:
        """The objects in the lists that are the `values` of a field, and the row of each's owner.

        With the fields that are `wanted` of them, it also takes what programs write for a list:
        nothing for an empty one, a sole object, or a mapping that holds the objects.
        """
        if set(map(type, values)) != {list}:
            values = [_as_list(value, wanted) for value in values]
        rows = list(chain.from_iterable(values))
        if not are_objects(rows):
            row = [are_objects(value) for value in values].index(False)
            remedy = "Give a list with an object for each finding, or [] if there is none."
            raise self.fault(row, f"the field {field!r} must be a list of objects", remedy)
        owners = np.repeat(np.arange(len(values)), list(map(len, values)))

        def place(row: int) -> str:
            return f"{self.place(owners[row])}, {field}[{places_among(owners)[row]}]"

        return Objects(rows, place), owners

    @cached_property
    def _spellings(self) -> dict[str, list[Any]]:
        spellings: dict[str, list[Any]] = {}
        for field in self.fields:
            spellings.setdefault(name_key(str(field)), []).append(field)
        return spellings

    def _named(self, key: str, but: str = "") -> Iterator[list[Any]]:
        """The values of each field, or field inside another, whose name has this key."""
        for field in self._spellings.get(key, []):
            if field != but:
                yield [row.get(field, ABSENT) for row in self.rows]
        for dot in (at for at, character in enumerate(key) if character == "."):
            for field in self._spellings.get(key[:dot], []):
                yield from _inside([row.get(field, ABSENT) for row in self.rows], key[dot + 1 :])

    def _first_given(self, column: str, exact: list[Any], others: list[list[Any]]) -> list[Any]:
        if not others:
            return exact
        values = []
        for row, (value, *spelt_otherwise) in enumerate(zip(exact, *others, strict=True)):
            given = [other for other in spelt_otherwise if other is not ABSENT]
            if value is ABSENT and len(given) > 1:
                fault = f"the field {column!r} must be a single value, and is spelt in two ways"
                raise self.fault(row, fault, "Keep one.")
            values.append(given[0] if value is ABSENT and given else value)
        return values

    def _check_flat(self, row: int, name: str, value: list | Mapping, takes_lists: bool) -> None:
        if isinstance(value, Mapping) or not takes_lists:
            remedy = "A list needs the type `tags`."
            if isinstance(value, Mapping):
                remedy = f"A field inside it is named as in {name}.{next(iter(value), 'b')}."
            raise self.fault(row, f"the field {name!r} must be a single value", remedy)
        if any(isinstance(item, list | Mapping) for item in value):
            remedy = "A list of objects holds the findings of a view."
            raise self.fault(row, f"the field {name!r} must be a list of texts", remedy)

    def fault(self, row: int, fault: str, remedy: str) -> DataError:
        return failure("bad-value", self.place(row), fault, remedy)


def _as_list(value: object, wanted: Wanted | None) -> Sequence[Any]:
    """The list that a value stands for. If it can stand for none, that holds no object."""
    if isinstance(value, LISTS):
        return list(value)
    if wanted is None:
        return [None]
    if value is None or value is ABSENT or value == "":
        return []
    if not isinstance(value, Mapping):
        return [None]
    has_own_values = not any(isinstance(item, (*LISTS, Mapping)) for item in value.values())
    if any(map(wanted.reaches, map(str, value))) or (wanted.takes_all and has_own_values):
        return [value]
    held = {key: item for key, item in value.items() if isinstance(item, (*LISTS, Mapping))}
    if not held:
        return [None] if any(item is not None for item in value.values()) else []
    return [
        {KEY: key, **record} if isinstance(record, Mapping) else None
        for key, item in held.items()
        for record in (item if isinstance(item, LISTS) else [item])
    ]


def _inside(outer: list[Any], key: str) -> Iterator[list[Any]]:
    """As `Objects._named`, for the fields inside these values. A list gives a list of them."""
    holders = [objects_in(value) for value in outer]
    objects = Objects(list(chain.from_iterable(holders)))
    for inner in map(iter, objects._named(key) if objects.rows else [[]]):
        yield [
            _picked(value, held, list(islice(inner, len(held))))
            for value, held in zip(outer, holders, strict=True)
        ]


def objects_in(value: object) -> list[Record]:
    items = value if isinstance(value, LISTS) else [value]
    return [item for item in items if isinstance(item, Mapping)]


def _picked(outer: object, holders: list[Record], inner: list[Any]) -> object:
    """What a field inside `outer` holds, given the objects there and its value in each."""
    if isinstance(outer, Mapping):
        return inner[0]
    if not isinstance(outer, LISTS):
        return None if outer is None else ABSENT
    return [
        {**_own_values(holder), **item} if isinstance(item, Mapping) else item
        for holder, value in zip(holders, inner, strict=True)
        for item in (value if isinstance(value, LISTS) else [value])
        if item is not ABSENT and item is not None
    ]


def _own_values(holder: Record) -> Record:
    """What describes an object in a list, and so also the findings that it lists in turn."""
    return {name: value for name, value in holder.items() if not isinstance(value, LISTS)}
