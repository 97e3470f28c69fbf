"""Writes a table as a workbook, with numbers and dates as such. Users' text stays text.

Grades and carried cells arrive as the texts that the data has, in a categorical column. Such a
column is judged by all its categories, so that the postcode 94110 stays text in a short list
because some other case has 02134.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import IO, NamedTuple

import pandas as pd
from xlsxwriter import Workbook

from molcore import MolError
from molcore.internal import date_parts, parse_date, proven_order

MOST_ROWS = 1_048_575
FIRST_YEAR = 1901
"""Spreadsheets know no day before 1900, and disagree on some in that year."""
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,10})(\.[0-9]+)?")
"""Leading zeros, or more digits than a spreadsheet shows whole, are those of a code."""
_OUR_DATE = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d([-+]\d\d:\d\d)?)?")


class Cell(NamedTuple):
    """A value, and the number format that shows it."""

    value: object
    shown_as: str = "General"


def write_workbook(file: IO[bytes], table: pd.DataFrame) -> None:
    if len(table) > MOST_ROWS:
        raise MolError(f"A workbook cannot hold {len(table):,} rows. Write CSV or Parquet.")
    with Workbook(file) as workbook:
        sheet = workbook.add_worksheet()
        style = cache(lambda shown_as: workbook.add_format({"num_format": shown_as}))
        for place, (name, column) in enumerate(table.items()):
            sheet.write_string(0, place, str(name))
            typed = _typed(column)
            for row, given in enumerate(column.astype(object).fillna("").tolist(), 1):
                if given in typed:
                    sheet.write(row, place, typed[given].value, style(typed[given].shown_as))
                elif isinstance(given, int | float) and math.isfinite(given):
                    sheet.write(row, place, given)
                elif given != "":  # `write` would make a formula of =A1, and a link of an address
                    sheet.write_string(row, place, str(given))
        sheet.freeze_panes(1, 0)
        sheet.autofit()


def _typed(column: pd.Series) -> dict[str, Cell]:
    """The number or date that each of the column's texts stands for; empty unless all do."""
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    values = column.cat.categories if is_categorical else column.dropna().unique()
    texts = [value for value in values if value != ""]
    if not all(isinstance(text, str) for text in texts):
        return {}
    if is_categorical:
        return _numbers(texts) or _dates(texts)
    return _dates(texts) if all(map(_OUR_DATE.fullmatch, texts)) else {}


def _numbers(texts: Sequence[str]) -> dict[str, Cell]:
    """Each is shown with the decimals that it was written with."""
    cells = {}
    for text in texts:
        if not (number := _NUMBER.fullmatch(text)):
            return {}
        cells[text] = Cell(float(text), "0" + re.sub(r"\d", "0", number[1] or "")[:16])
    return cells


def _dates(texts: Sequence[str]) -> dict[str, Cell]:
    """A cell has no zone, so it holds the time on the text's clock and shows the offset."""
    if not all(map(_names_a_day, texts)):
        return {}
    order = proven_order(texts)
    with suppress(MolError):
        moments = {text: parse_date(text, order) for text in texts}
        if all(moment.year >= FIRST_YEAR for moment in moments.values()):
            is_timed = any(date_parts(text)["hour"] for text in texts)
            shown_as = "yyyy-mm-dd hh:mm:ss" if is_timed else "yyyy-mm-dd"
            return {
                text: Cell(
                    moment.replace(tzinfo=None),
                    f'{shown_as} "{moment:%Z}"' if moment.tzinfo else shown_as,
                )
                for text, moment in moments.items()
            }
    return {}


def _names_a_day(text: str) -> bool:
    """Whether it has the form of a date with its day and its century."""
    parts = date_parts(text)
    return len(parts.get("y", "")) == 4 and bool({"d", "a"} & set(parts))
