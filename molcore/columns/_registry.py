"""The column types by name, and which of them a column of no declared type gets."""

from collections.abc import Hashable, Iterable, Mapping
from pkgutil import resolve_name
from typing import TypeVar

import pandas as pd

from molcore._registry import Offers
from molcore._storage import stored
from molcore.columns._base import ColumnType
from molcore.columns._reading import Proposal, Sample
from molcore.errors import did_you_mean

# A column of no declared type gets the last that recognises it, so the surest signs come last.
_BUILT_IN = (
    "_category:Category",
    "_text:Text",
    "_tags:Tags",
    "_number:Number",
    "_time:Time",
    "_date:Date",
    "_image:Image",
    "_history:History",
)

Class = TypeVar("Class", bound=type[ColumnType])

column_types = Offers[type[ColumnType]]("column type")


def register(kind: Class) -> Class:
    """Make a `ColumnType` usable under its `name`: in `Cases`, in specs and in stored models."""
    column_types.add(kind.name, stored(kind.name)(kind))
    return kind


BUILT_IN_TYPES: tuple[type[ColumnType], ...] = tuple(
    register(resolve_name(f"molcore.columns.{place}")) for place in _BUILT_IN
)


def type_named(name: object) -> type[ColumnType]:
    """The type of this name, be it built in or a plugin's."""
    kind = column_types.find(name) if isinstance(name, str) else None
    if kind is None:
        names = list(column_types.known)
        raise column_types.missing(
            f"There is no column type {name!r}.{did_you_mean(name, names)} "
            f"Use one of {', '.join(sorted(names))}."
        )
    return kind


def type_of(column: pd.Series, declared: Mapping[Hashable, str]) -> type[ColumnType]:
    """The type that is declared for the column, or else the one that its cells suggest."""
    if column.name in declared:
        return type_named(declared[column.name])
    kinds = list(column_types.known.values())
    return next(kind for kind in reversed(kinds) if kind.recognises(column))


def guess_type(sample: Sample, among: Iterable[str]) -> tuple[str, Proposal] | None:
    """The type that a file's column seems to have, if it is `among` these, and its proposal."""
    allowed = set(among)
    for name, kind in reversed(list(column_types.known.items())):
        if name in allowed and (proposal := kind.guess_from(sample)):
            return name, proposal
    return None
