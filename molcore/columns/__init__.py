"""The types of column: how each is recognised, read, turned into numbers, summed up and shown.

It also has the readers of dates, words and pictures that the built-in types use.
"""

from molcore._dates import parse_date, parse_time
from molcore._pictures import common_levels, open_picture
from molcore._spelling import category_key, words
from molcore.columns._base import ColumnError, ColumnType, Doubt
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
from molcore.columns._registry import register, type_named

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
