"""Reads a file with no spec to name its columns."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from molcore import MolError
from molcore.columns import ColumnReader, Proposal, Sample, TableFormat, type_named
from molcore.internal import (
    GROUPED,
    MARKED,
    USUAL_MISSING,
    DecimalEvidence,
    column_types,
    guess_type,
    is_numeric,
)
from molcore_schemas._reading.cells import Cells
from molcore_schemas._reading.delimited import has_names
from molcore_schemas._reading.options import ReadOptions
from molcore_schemas._reading.sources import is_text, read_table
from molcore_schemas._reading.table import Table, named
from molcore_schemas._text import name_key, words_of

MOST_ROWS = 50_000
# Numbers that can only be read with this thousands separator. 1,234 alone proves nothing.
_THOUSANDS = {
    ",": r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+|,\d{3})",
    ".": r"-?[1-9]\d{0,2}(\.\d{3})+,\d+",
    " ": "-?[1-9]\\d{0,2}([ \xa0\u202f]\\d{3})+[.,]\\d+",
    "'": r"-?[1-9]\d{0,2}('\d{3})+([.,]\d+)?",
}


@dataclass(eq=False)
class SampledFile:
    """The first rows of one file, as text. `read` has the options that it needs."""

    path: Path
    cells: pd.DataFrame
    read: dict[str, str] = field(default_factory=dict)
    n_damaged: int = 0
    epoch: Any = None


def sniff(path: Path, encoding: str) -> SampledFile:
    """Raises `DataError` if the file cannot be read, and `MolError` if it is no table."""
    table, quote = _read(path, encoding)
    keys = Counter(map(name_key, named(table.header)))
    columns = {
        name.strip(): Cells(array[:MOST_ROWS]).text.to_pandas()
        for name, array in zip(named(table.header), table.arrays, strict=True)
        if keys[name_key(name)] == 1
    }
    headed = set(map(str.strip, table.header))
    names = [name for name, own in columns.items() if name in headed or (own != "").any()]
    if not len(table) or not names:
        raise MolError(f"{path} has no rows under a header.")
    cells = pd.DataFrame({name: columns[name] for name in names})
    read = {"encoding": encoding} if encoding != "utf-8" and is_text(path) else {}
    read |= {"quote": quote} if quote != '"' else {}
    if _starts_with_units(cells):
        read["skip_lines"], cells = str(table.lines[0]), cells[1:].reset_index(drop=True)
    for mark, proof in _THOUSANDS.items():
        if any(
            own.head(2_000).str.fullmatch(rf"[^\d.,]{{0,4}}{proof}[^\d.,]{{0,4}}").any()
            for _, own in cells.items()
        ):
            read["thousands"] = mark
            cells = cells.apply(_without_thousands, mark=mark)
            break
    return SampledFile(path, cells, read, len(table.damaged), table.epoch)


def _starts_with_units(cells: pd.DataFrame) -> bool:
    """Whether the first row has no digit, and words in columns that otherwise hold numbers."""
    head = cells.head(50)
    if len(head) < 5 or head.iloc[0].str.contains(r"\d(?:\W|$)").sum() > len(head.columns) / 10:
        return False
    numeric = (
        c for _, c in head.items() if c[1:][c[1:] != ""].str.fullmatch(r"[-+\d.,]+").mean() > 0.9
    )
    first = [column.iloc[0] for column in numeric if column.iloc[0] not in ("", *USUAL_MISSING)]
    return bool(first) and not any(re.fullmatch(r"[-+\d.,]+", text) for text in first)


def _without_thousands(cells: pd.Series, mark: str) -> pd.Series:
    pattern = "[ \xa0\u202f]" if mark == " " else re.escape(mark)
    grouped = cells.str.fullmatch(
        r"\D{0,4}" + GROUPED.format(mark=pattern) + r"(?:[.,]\d+)?\D{0,4}"
    )
    return cells.mask(grouped, cells.str.replace(pattern, "", regex=True))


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
    if sum(len(text) > 1 and text[0] == "'" == text[-1] for text in cells) <= 10:
        return table, options.quote
    return read_table(path, [], options.replace(quote="'")), "'"


_MARKERS = {marker.lower() for marker in USUAL_MISSING}
_ALSO_WORDS = {"none", "nil"}  # among words, these may well be the lowest grade


class SurveyedColumn:
    """`text` is missing where the cell is empty, and `numbers` NaN where it is no number."""

    def __init__(self, name: str, cells: pd.Series, epoch: Any = None) -> None:
        self.name, self.words = name, words_of(name)
        lowered = cells.str.lower()
        self.text = cells.mask(lowered.isin({"", *_MARKERS}))
        sample = Cells(self.arrow).sample()
        self.numeric = is_numeric(sample)
        if not self.numeric:
            self.text = cells.mask(lowered.isin({"", *_MARKERS - _ALSO_WORDS}))
        self.markers = sorted(set(cells[self.text.isna()].unique()) - {""})
        self.format = TableFormat(DecimalEvidence.of([sample]).mark, epoch=epoch)
        self.counts = self.text.value_counts()
        self.n_values, self.n_filled = len(self.counts), int(self.counts.sum())

    @property
    def arrow(self) -> Any:
        return pa.array(self.text, pa.string(), from_pandas=True)

    @cached_property
    def numbers(self) -> pd.Series:
        if not self.numeric:
            return pd.Series(np.nan, self.text.index)
        reader = ColumnReader(type_named("number"), self.name, format=self.format)
        return pd.Series(reader.read(Cells(self.arrow))[0], self.text.index)

    @property
    def whole(self) -> bool:
        """Whether it holds no fractions."""
        return not (self.numbers[np.isfinite(self.numbers)] % 1).any()

    @property
    def strays(self) -> list[str]:
        """The words in a numeric column."""
        others = self.text[self.numbers.isna()].dropna().unique() if self.numeric else []
        return [text for text in others if not re.fullmatch(MARKED, text)]

    @cached_property
    def drafted(self) -> tuple[str, Proposal]:
        """The first type that recognises the column, and what that proposes."""
        texts = Cells(self.arrow).sample(size=500).to_pylist()
        if self.numeric:  # a sentinel or a stray word may be rare
            distinct = self.numbers.dropna().drop_duplicates().sort_values().index
            texts += [*self.text[[*distinct[:4], *distinct[-4:]]], *self.strays[:20]]
        sample = Sample(self.name, texts, self.format)
        return guess_type(sample, among=column_types.all()) or ("category", Proposal())

    @property
    def kind(self) -> str:
        return self.drafted[0]


@dataclass(eq=False)
class Survey:
    """One table.

    Attributes
    ----------
    columns : those that all its files have, under one name and with one coding.
    file_of_row : each row's place in `files`.
    aliases : the other headers of a column.
    maps : by file and column, the file's values with what they seem to mean, and whether that
        is clear.
    lacking : the columns that some files lack, with the first such file.
    """

    files: list[SampledFile]
    columns: dict[str, SurveyedColumn]
    file_of_row: np.ndarray
    aliases: dict[str, list[str]] = field(default_factory=dict)
    maps: dict[SampledFile, dict[str, tuple[dict[str, str], bool]]] = field(default_factory=dict)
    lacking: dict[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.file_of_row)

    def find(self, name: str) -> SurveyedColumn | None:
        """The column with this name or alias, however it is spelt."""
        for own, column in self.columns.items():
            if name_key(name) in map(name_key, [own, *self.aliases.get(own, [])]):
                return column
        return None

    def ids(self, case: list[str]) -> pd.Series:
        """Each row's id, as one text. With no id columns, each row has its own."""
        columns = [column.text.fillna("") for name in case if (column := self.find(name))]
        if not columns:
            return pd.Series(np.arange(len(self))).astype(str)
        return columns[0].str.cat(columns[1:], sep="\x1f") if columns[1:] else columns[0]

    def cases(self, case: list[str]) -> np.ndarray:
        """A number for each row's case. Files are kept apart, as their ids may start again."""
        codes = pd.factorize(self.ids(case))[0] * len(self.files) + self.file_of_row
        return np.asarray(pd.factorize(codes)[0])


def describes_cases(column: SurveyedColumn, cases: np.ndarray) -> bool:
    """Whether some cases have several rows, and those of each case agree on the column."""
    several = np.bincount(cases) > 1
    differing = column.text.groupby(cases).nunique(dropna=False).to_numpy() > 1
    return bool(several.any() and not differing.any())
