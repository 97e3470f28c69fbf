"""Reads files with no spec to name their columns, and notes what can be seen of each column."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from molcore import MolError
from molcore.columns import Cells, ColumnReader, Proposal, Sample, TableFormat, type_named
from molcore.internal import (
    GROUPED,
    MARKED,
    USUAL_MISSING,
    DecimalEvidence,
    column_types,
    guess_type,
    is_numeric,
    name_key,
    words_of,
)
from molcore_schemas._checking.detectors import starts_with_units, thousands_mark
from molcore_schemas._reading.delimited import has_names
from molcore_schemas._reading.options import ReadOptions
from molcore_schemas._reading.sources import is_text, read_table
from molcore_schemas._reading.table import Table, named

MOST_ROWS = 50_000
_BLANKS = {"", *(marker.lower() for marker in USUAL_MISSING)}
_BLANKS_AMONG_WORDS = _BLANKS - {"none", "nil"}  # those may well be the lowest grade


@dataclass(eq=False)
class SampledFile:
    """The first rows of one file, as text. `read` has the options that it needs."""

    path: Path
    cells: pd.DataFrame
    read: dict[str, str] = field(default_factory=dict)
    n_damaged: int = 0
    epoch: datetime | None = None


def sniff(path: Path, encoding: str) -> SampledFile:
    """Sample a file. Raises `DataError` if it cannot be read, and `MolError` if it is no table."""
    table, quote = _read(path, encoding)
    cells = _first_rows(table)
    if not len(table) or not len(cells.columns):
        raise MolError(f"{path} has no rows under a header.")
    read = {}
    if encoding != "utf-8" and is_text(path):
        read["encoding"] = encoding
    if quote != '"':
        read["quote"] = quote
    if starts_with_units(cells):
        read["skip_lines"] = str(table.lines[0])
        cells = cells[1:].reset_index(drop=True)
    if mark := thousands_mark(cells):
        read["thousands"] = mark
        cells = cells.apply(_without_thousands, mark=mark)
    return SampledFile(path, cells, read, n_damaged=len(table.damaged), epoch=table.epoch)


def _read(path: Path, encoding: str) -> tuple[Table, str]:
    """The table, and the character that its cells are quoted with."""
    options = ReadOptions().replace(encoding=encoding)
    table = read_table(path, [], options)
    if not is_text(path):
        return table, options.quote
    if not has_names(table.header):
        raise MolError(f"{path} seems to have no header. Add a first line that names the columns.")
    cells = [text for array in table.arrays for text in array[:200].to_pylist()]
    cells += [text for row in list(table.damaged.values())[:200] for text in row]
    n_in_apostrophes = sum(len(text) > 1 and text[0] == "'" == text[-1] for text in cells)
    if n_in_apostrophes <= 10:
        return table, options.quote
    return read_table(path, [], options.replace(quote="'")), "'"


def _first_rows(table: Table) -> pd.DataFrame:
    """The cells as text, less the columns that share a name, or have neither name nor value."""
    names = named(table.header)
    uses = Counter(map(name_key, names))
    in_header = set(map(str.strip, table.header))
    columns = {}
    for name, array in zip(names, table.arrays, strict=True):
        if uses[name_key(name)] == 1:
            texts = Cells(array[:MOST_ROWS]).text.to_pandas()
            if name.strip() in in_header or (texts != "").any():
                columns[name.strip()] = texts
    return pd.DataFrame(columns)


def _without_thousands(cells: pd.Series, mark: str) -> pd.Series:
    pattern = "[ \xa0\u202f]" if mark == " " else re.escape(mark)
    number = GROUPED.format(mark=pattern) + r"(?:[.,]\d+)?"
    grouped = cells.str.fullmatch(r"\D{0,4}" + number + r"\D{0,4}")
    return cells.mask(grouped, cells.str.replace(pattern, "", regex=True))


class SurveyedColumn:
    """What can be seen of one column.

    Attributes
    ----------
    words : those of its name.
    text : its cells, missing where they mean no value.
    numeric : whether they look like numbers.
    markers : the texts that it has for no value.
    counts : how often each text occurs, the commonest first.
    """

    def __init__(self, name: str, cells: pd.Series, epoch: datetime | None = None) -> None:
        self.name = name
        self.words = words_of(name)
        lowered = cells.str.lower()
        self.text = cells.mask(lowered.isin(_BLANKS))
        sample = self._cells().sample()
        self.numeric = is_numeric(sample)
        if not self.numeric:
            self.text = cells.mask(lowered.isin(_BLANKS_AMONG_WORDS))
        self.markers = sorted(set(cells[self.text.isna()].unique()) - {""})
        self.format = TableFormat(decimal=DecimalEvidence.of([sample]).mark, epoch=epoch)
        self.counts = self.text.value_counts()
        self.n_values = len(self.counts)
        self.n_filled = int(self.counts.sum())

    def _cells(self) -> Cells:
        return Cells(pa.array(self.text, pa.string(), from_pandas=True))

    def is_named_with(self, words: set[str]) -> bool:
        """Whether its name has any of these words."""
        return not words.isdisjoint(self.words)

    @cached_property
    def numbers(self) -> pd.Series:
        """The cells as the reader would read numbers, with NaN for all else."""
        if not self.numeric:
            return pd.Series(np.nan, self.text.index)
        reader = ColumnReader(type_named("number"), self.name, format=self.format)
        values, _ = reader.read(self._cells())
        return pd.Series(values, self.text.index)

    @property
    def whole(self) -> bool:
        """Whether it holds no fractions."""
        return not (self.numbers[np.isfinite(self.numbers)] % 1).any()

    @property
    def strays(self) -> list[str]:
        """The words in a numeric column."""
        if not self.numeric:
            return []
        unread = self.text[self.numbers.isna()].dropna().unique()
        return [text for text in unread if not re.fullmatch(MARKED, text)]

    @cached_property
    def drafted(self) -> tuple[str, Proposal]:
        """The type that recognises the column, and what that proposes."""
        texts = self._cells().sample(size=500).to_pylist()
        if self.numeric:  # a sentinel or a stray word may be too rare to be in the sample
            rising = self.numbers.dropna().drop_duplicates().sort_values().index
            texts += [*self.text[[*rising[:4], *rising[-4:]]], *self.strays[:20]]
        guess = guess_type(Sample(self.name, texts, self.format), among=column_types.known)
        assert guess is not None  # any column can be a category
        return guess

    @property
    def kind(self) -> str:
        return self.drafted[0]

    def describes(self, cases: np.ndarray) -> bool:
        """Whether some of the rows' `cases` have several rows, and those of each agree on it."""
        several = np.bincount(cases) > 1
        differing = self.text.groupby(cases).nunique(dropna=False).to_numpy() > 1
        return bool(several.any() and not differing.any())


class Recoding(NamedTuple):
    """What one file's values of a column seem to mean, and whether that is `clear`."""

    meanings: dict[str, str]
    clear: bool


@dataclass(eq=False)
class Survey:
    """One table, which may lie in several files.

    Attributes
    ----------
    columns : those that all its files have, under one name and with one coding.
    file_of_row : each row's place in `files`.
    aliases : the other headers of a column.
    recodings : by file and column, where a file has other codes than most.
    lacking : the columns that some files lack, with the first such file.
    """

    files: list[SampledFile]
    columns: dict[str, SurveyedColumn]
    file_of_row: np.ndarray
    aliases: dict[str, list[str]] = field(default_factory=dict)
    recodings: dict[SampledFile, dict[str, Recoding]] = field(default_factory=dict)
    lacking: dict[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.file_of_row)

    def find(self, name: str) -> SurveyedColumn | None:
        """The column with this name or alias, however it is spelt."""
        for column in self.columns.values():
            headers = [column.name, *self.aliases.get(column.name, [])]
            if name_key(name) in map(name_key, headers):
                return column
        return None

    def ids(self, case: list[str]) -> pd.Series:
        """Each row's id, as one text. With no id columns, each row has its own."""
        columns = [column.text.fillna("") for column in map(self.find, case) if column]
        if not columns:
            return pd.Series(np.arange(len(self))).astype(str)
        first, *others = columns
        return first.str.cat(others, sep="\x1f") if others else first

    def cases(self, case: list[str]) -> np.ndarray:
        """A number for each row's case. Files are kept apart, as their ids may start again."""
        codes = pd.factorize(self.ids(case))[0] * len(self.files) + self.file_of_row
        return np.asarray(pd.factorize(codes)[0])

    def n_cases(self, case: list[str]) -> int:
        return int(self.cases(case).max()) + 1
