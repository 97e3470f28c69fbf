"""Reads the first rows of files that have no spec yet, and finds the options that they need."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from molcore import MolError
from molcore.columns import Cells
from molcore.internal import GROUPED, name_key
from molcore_schemas._checking.detectors import starts_with_units, thousands_mark
from molcore_schemas._drafting.roles import FEWEST_CASES, MOST_FINDINGS
from molcore_schemas._drafting.survey import ListedCells, SampledFile
from molcore_schemas._paths import entry_of
from molcore_schemas._reading.delimited import has_names
from molcore_schemas._reading.nesting import lists_records, unnested
from molcore_schemas._reading.options import ReadOptions
from molcore_schemas._reading.sources import (
    is_document,
    is_one_record,
    is_text,
    read_records,
    read_table,
)
from molcore_schemas._reading.table import Table
from molcore_schemas._reading.wanted import Wanted, named

MOST_ROWS = 50_000
_FILES_TO_SHOW_FORM = 5


def hold_a_record_each(paths: Sequence[Path], encoding: str) -> bool:
    """Whether many files are each one object, which lists too few others to be a page of them."""
    options = ReadOptions().replace(encoding=encoding)
    first = paths[:_FILES_TO_SHOW_FORM]
    if len(paths) < FEWEST_CASES or not all(is_one_record(path, None, options) for path in first):
        return False
    return median(len(read_table(path, [], options)) for path in first) <= MOST_FINDINGS


def sniff(path: Path, encoding: str, members: Sequence[Path] = ()) -> SampledFile:
    """Sample a file, or the `members` of a glob, which have a record each.

    Raises `DataError` if it cannot be read, and `MolError` if it is no table.
    """
    table, quote = _read(path, encoding, members)
    table = table.keep(np.arange(len(table)) < MOST_ROWS)
    cells = _cells(table)
    if not len(table) or not len(cells.columns):
        raise MolError(f"{path} has no rows under a header.")
    read = {}
    if encoding != "utf-8" and is_text(path):
        read["encoding"] = encoding
    if quote != '"':
        read["quote"] = quote
    lists = _lists(table)
    if not lists and not is_document(path) and starts_with_units(cells):
        read["skip_lines"] = str(table.lines[0])
        cells = cells[1:].reset_index(drop=True)
    if mark := thousands_mark(cells):
        read["thousands"] = mark
        cells = cells.apply(_without_thousands, mark=mark)
    return SampledFile(path, cells, read, len(table.damaged), table.epoch, lists, members)


def _read(path: Path, encoding: str, members: Sequence[Path]) -> tuple[Table, str]:
    """The table, and the character that its cells are quoted with."""
    options = ReadOptions().replace(encoding=encoding)
    if members:
        entries = list(map(entry_of, members[:MOST_ROWS]))
        return read_records(path.name, entries, Wanted(), options), options.quote
    table = read_table(path, [], options)
    if not is_text(path) or is_document(path):
        return table, options.quote
    if table.header[0].lstrip("[ ").startswith('{"'):
        raise MolError(f"{path} seems to be JSON. Give it the ending .json or .jsonl.")
    if not has_names(table.header):
        raise MolError(f"{path} seems to have no header. Add a first line that names the columns.")
    cells = [text for array in table.arrays for text in array[:200].to_pylist()]
    cells += [text for row in list(table.damaged.values())[:200] for text in row]
    n_in_apostrophes = sum(len(text) > 1 and text[0] == "'" == text[-1] for text in cells)
    if n_in_apostrophes <= 10:
        return table, options.quote
    return read_table(path, [], options.replace(quote="'")), "'"


def _lists(table: Table) -> dict[str, ListedCells]:
    """The cells of the records that the rows list, by field."""
    found = {}
    for name, array in zip(table.header, table.arrays, strict=True):
        if lists_records(array):
            listed, owners = unnested(table, name, Wanted())
            if listed.header:
                found[name] = ListedCells(_cells(listed), owners)
    return found


def _cells(table: Table) -> pd.DataFrame:
    """The cells as text, less the columns that share a name, or have neither name nor value."""
    names = named(table.header)
    uses = Counter(map(name_key, names))
    in_header = set(map(str.strip, table.header))
    columns = {}
    for name, array in zip(names, table.arrays, strict=True):
        is_index = name.startswith("__index_level_")  # pandas' own numbers for the rows
        if uses[name_key(name)] == 1 and not is_index and not lists_records(array):
            texts = Cells(array).text.to_pandas()
            if name.strip() in in_header or (texts != "").any():
                columns[name.strip()] = texts
    return pd.DataFrame(columns)


def _without_thousands(cells: pd.Series, mark: str) -> pd.Series:
    pattern = "[ \xa0\u202f]" if mark == " " else re.escape(mark)
    number = GROUPED.format(mark=pattern) + r"(?:[.,]\d+)?"
    grouped = cells.str.fullmatch(r"\D{0,4}" + number + r"\D{0,4}")
    return cells.mask(grouped, cells.str.replace(pattern, "", regex=True))
