"""The types of column: how each is recognised, read, turned into numbers, summed up and shown.

It also has the readers of dates, words and pictures that the built-in types use.
"""

from pkgutil import resolve_name

from molcore._dates import parse_date, parse_time
from molcore._pictures import common_levels, open_picture
from molcore._spelling import category_key, words
from molcore.columns._base import ColumnError, ColumnType, Doubt, register, type_named
from molcore.columns._cells import Cells
from molcore.columns._encoded import Encoded, EncodedColumn
from molcore.columns._reading import (
    Change,
    ColumnReader,
    Convention,
    Fault,
    Proposal,
    Rule,
    Sample,
    TableFormat,
    Unreadable,
)

__all__ = [
    "Cells",
    "Change",
    "ColumnError",
    "ColumnReader",
    "ColumnType",
    "Convention",
    "Doubt",
    "Encoded",
    "EncodedColumn",
    "Fault",
    "Proposal",
    "Rule",
    "Sample",
    "TableFormat",
    "Unreadable",
    "category_key",
    "common_levels",
    "open_picture",
    "parse_date",
    "parse_time",
    "register",
    "type_named",
    "words",
]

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
BUILT_IN_TYPES: tuple[type[ColumnType], ...] = tuple(
    register(resolve_name(f"{__name__}.{place}")) for place in _BUILT_IN
)
