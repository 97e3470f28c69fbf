"""The types of column: how each is checked, turned into numbers, summed up and shown."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from molcore._columns.base import ColumnType, objects
from molcore._columns.category import Category
from molcore._columns.date import Date
from molcore._columns.image import Image
from molcore._columns.number import Number
from molcore._columns.tags import Tags
from molcore._columns.text import Text
from molcore._columns.time import Time

# A column of no declared type has the first of these that recognises it.
TYPES: dict[str, type[ColumnType]] = {
    kind.name: kind for kind in (Number, Date, Time, Tags, Image, Text, Category)
}


def type_of(column: pd.Series, declared: Mapping[Any, str]) -> type[ColumnType]:
    """The type that is declared for the column, or else the one that its cells suggest."""
    if column.name in declared:
        return TYPES[declared[column.name]]
    return next(kind for kind in TYPES.values() if kind.recognises(column))


def shown(table: pd.DataFrame, declared: Mapping[Any, str]) -> list[dict[Any, str]]:
    """Each row's filled cells, as text for people."""
    rows: list[dict[Any, str]] = [{} for _ in range(len(table))]
    for name, column in table.items():
        show = type_of(column, declared).show
        for row, cell in zip(rows, objects(column), strict=True):
            if cell is not None:
                row[name] = show(cell)
    return rows
