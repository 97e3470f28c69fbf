"""How the cells of each type of column are read. `molcore.columns` says how they are learned."""

from functools import cache
from typing import Any

from molcore.columns import type_named
from molcore_schemas._columns.base import CellReader, Unreadable
from molcore_schemas._columns.category import Category
from molcore_schemas._columns.date import Date
from molcore_schemas._columns.image import Image
from molcore_schemas._columns.number import Number
from molcore_schemas._columns.tags import Tags
from molcore_schemas._columns.text import Text
from molcore_schemas._columns.time import Time

# `mol init` gives a column the first of these that recognises it.
READERS: dict[str, type[CellReader]] = {
    kind.name: kind for kind in (Image, Date, Time, Number, Tags, Text, Category)
}


def reader_of(kind: str) -> type[CellReader]:
    """Raises `MolError` if there is no such type."""
    return READERS.get(kind) or _reader_of_registered(type_named(kind))


@cache
def _reader_of_registered(kind: Any) -> type[CellReader]:
    """A type that was added to `molcore.columns` reads a cell with its own `parse`."""

    class Registered(CellReader):
        name, dtype = kind.name, None

        def value(self, text: str) -> Any:
            try:
                return kind.parse(text)
            except ValueError as error:
                raise Unreadable(f"the value is not of the type {kind.name}", f"{error}") from None

    return Registered
