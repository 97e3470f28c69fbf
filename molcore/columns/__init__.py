"""The types of column: how each is checked, turned into numbers, summed up and shown."""

from molcore.columns._base import ColumnError, ColumnType, Doubt
from molcore.columns._encoded import Encoded, EncodedColumn
from molcore.columns._registry import TYPES, register

__all__ = ["TYPES", "ColumnError", "ColumnType", "Doubt", "Encoded", "EncodedColumn", "register"]
