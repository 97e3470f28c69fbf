"""The column types by name."""

from collections.abc import Mapping
from typing import Any, TypeVar

import pandas as pd

from molcore._errors import MolError, did_you_mean
from molcore._extensions import import_plugins
from molcore._storage import stored
from molcore.columns._base import ColumnType
from molcore.columns._category import Category
from molcore.columns._date import Date
from molcore.columns._history import History
from molcore.columns._image import Image
from molcore.columns._number import Number
from molcore.columns._tags import Tags
from molcore.columns._text import Text
from molcore.columns._time import Time

Class = TypeVar("Class", bound=type[ColumnType])

TYPES: dict[str, type[ColumnType]] = {}


def register(kind: Class) -> Class:
    """Make a `ColumnType` usable under its `name`: in `Cases`, in specs and in stored models."""
    TYPES[kind.name] = stored(kind.name)(kind)
    return kind


# A column of no declared type has the last registered type that recognises it.
for built_in in (Category, Text, Image, Tags, Time, Date, Number, History):
    register(built_in)


def type_named(name: Any) -> type[ColumnType]:
    """The type of this name, be it built in or a plugin's."""
    if isinstance(name, str) and name not in TYPES:
        import_plugins()
    if not isinstance(name, str) or name not in TYPES:
        raise MolError(
            f"There is no column type {name!r}.{did_you_mean(name, TYPES)} "
            f"Use one of {', '.join(sorted(TYPES))}."
        )
    return TYPES[name]


def type_of(column: pd.Series, declared: Mapping[Any, str]) -> type[ColumnType]:
    """The type that is declared for the column, or else the one that its cells suggest."""
    if column.name in declared:
        return type_named(declared[column.name])
    return next(kind for kind in reversed(TYPES.values()) if kind.recognises(column))
