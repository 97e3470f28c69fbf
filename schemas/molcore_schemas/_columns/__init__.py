"""The column types. Each is one class in one file here, and one entry in `TYPES`."""

from molcore_schemas._columns.base import ColumnType
from molcore_schemas._columns.category import Category
from molcore_schemas._columns.date import Date
from molcore_schemas._columns.image import Image
from molcore_schemas._columns.number import Number
from molcore_schemas._columns.tags import Tags
from molcore_schemas._columns.text import Text
from molcore_schemas._columns.time import Time

# `mol init` gives a column the first of these that recognises it.
TYPES: dict[str, type[ColumnType]] = {
    kind.name: kind for kind in (Image, Date, Time, Number, Tags, Text, Category)
}
