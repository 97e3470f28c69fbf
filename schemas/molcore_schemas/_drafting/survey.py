"""Reads a table with no spec to name its columns, and describes each column."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from molcore import MolError
from molcore_schemas._columns.category import Category
from molcore_schemas._columns.number import decimal_marks, is_numeric
from molcore_schemas._columns.number import numbers as parse_numbers
from molcore_schemas._problems import DataError
from molcore_schemas._reading.arrays import spread_sample
from molcore_schemas._reading.decoding import decode
from molcore_schemas._reading.delimited import SEPARATORS, leading_rows, read_below
from molcore_schemas._reading.files import is_text, read_table, unreadable
from molcore_schemas._reading.table import TextTable
from molcore_schemas._spec.columns import ColumnSpec
from molcore_schemas._spec.model import USUAL_MISSING, ReadOptions
from molcore_schemas._text import name_key

MOST_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class Column:
    """`text` is missing where the cell is empty; `numbers` is NaN where it is not a number."""

    name: str
    text: pd.Series
    numbers: pd.Series
    numeric: bool

    @property
    def words(self) -> list[str]:
        return [
            word.lower()
            for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+", self.name)
        ]

    @property
    def strays(self) -> list[str]:
        """The words in a numeric column."""
        return self.text[self.numbers.isna()].dropna().unique().tolist() if self.numeric else []

    @property
    def n_values(self) -> int:
        return int(self.text.nunique())


@dataclass(frozen=True, eq=False)
class Survey:
    """One table, or several files with the same columns."""

    paths: list[Path]
    columns: dict[str, Column]
    quote: str
    n_damaged: int

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())).text)


def survey_files(paths: list[Path], encoding: str) -> list[Survey]:
    alike: dict[frozenset[str], list[tuple[Path, TextTable, str]]] = {}
    for path in paths:
        table, quote = _read(path, encoding)
        if not len(table) or not any(map(name_key, table.header)):
            raise MolError(f"{path} has no rows under a header.")
        alike.setdefault(frozenset(map(name_key, table.header)), []).append((path, table, quote))
    return [_survey(*map(list, zip(*group, strict=True))) for group in alike.values()]


def _read(path: Path, encoding: str) -> tuple[TextTable, str]:
    if not is_text(path):
        return read_table(path, [], ReadOptions()), '"'
    try:
        text = decode(path, encoding)
    except OSError as error:
        raise unreadable(path, error) from None
    except LookupError:
        raise MolError(f"{encoding!r} is not an encoding. Try cp1252, latin-1 or utf-16.") from None
    except DataError as error:
        raise MolError(f"{error}\n  For `mol init`, give it as in --encoding cp1252.") from None
    # The separator is the one that cuts most of the first lines into equally many fields.
    shapes = []
    for separator in SEPARATORS:
        head = text[:200_000]
        quote = "'" if head.count(f"{separator}'") > max(10, head.count(f'{separator}"')) else '"'
        rows = [row for row in leading_rows(text, separator, quote) if "".join(row[2]).strip()]
        for width, count in Counter(len(fields) for _, _, fields in rows).most_common(1):
            full = [row for row in rows if len(row[2]) == width]
            header = next((r for r in full if sum(map(bool, r[2])) > max(1, width / 2)), full[0])
            numeric = sum(bool(re.fullmatch(r"[-+\d.,; ]+", name)) for name in header[2])
            shapes.append(
                ((width > 1, numeric < width / 2, count, width), separator, quote, header)
            )
    if not shapes:
        raise MolError(f"{path} is empty.")
    (_, named, _, _), separator, quote, (first, last, header_fields) = max(
        shapes, key=lambda s: s[0]
    )
    if not named:
        raise MolError(f"{path} seems to have no header. Add a first line that names the columns.")
    table = read_below(path.name, text, header_fields, (first, last), separator, quote)
    return table.without_blank_rows(), quote


def _survey(paths: list[Path], tables: list[TextTable], quotes: list[str]) -> Survey:
    columns = {}
    for name in (name.strip() for name in tables[0].header if name_key(name)):
        pieces = [
            pa.array(table.column(name)[:MOST_ROWS].to_pylist(), pa.string()) for table in tables
        ]
        cells = Category(name, ColumnSpec(), USUAL_MISSING).blanked(pa.chunked_array(pieces))
        sample = spread_sample(cells)
        numeric = is_numeric(sample)
        if not numeric:  # among words, these may well be the lowest grade
            markers = [marker for marker in USUAL_MISSING if marker not in ("None", "nil")]
            cells = Category(name, ColumnSpec(), markers).blanked(pa.chunked_array(pieces))
        decimal = "," if decimal_marks(sample, ",")[0] > decimal_marks(sample, ".")[0] else "."
        numbers = parse_numbers(cells, decimal, None)[0] if numeric else np.full(len(cells), np.nan)
        columns[name] = Column(name, cells.to_pandas(), pd.Series(numbers), numeric)
    return Survey(paths, columns, quotes[0], sum(len(table.damaged) for table in tables))
