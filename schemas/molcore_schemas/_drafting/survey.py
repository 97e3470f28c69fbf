"""What can be seen of tables that have no spec yet, and of each of their columns."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from molcore.columns import Cells, ColumnReader, Proposal, Sample, TableFormat, type_named
from molcore.internal import (
    MARKED,
    USUAL_MISSING,
    DecimalEvidence,
    column_types,
    guess_type,
    is_numeric,
    name_key,
    words_of,
)
from molcore_schemas._checking.ids import without_zeros

_BLANKS = {"", *(marker.lower() for marker in USUAL_MISSING)}
_BLANKS_AMONG_WORDS = _BLANKS - {"none", "nil"}  # those may well be the lowest grade


class ListedCells(NamedTuple):
    """The records that a file's rows list in one field, as text, with the row of each's owner."""

    cells: pd.DataFrame
    owners: np.ndarray


@dataclass(eq=False)
class SampledFile:
    """The first rows of one file, as text. `read` has the options that it needs.

    For files with a record each, `path` is a glob that matches those `members`.
    """

    path: Path
    cells: pd.DataFrame
    read: dict[str, str] = field(default_factory=dict)
    n_damaged: int = 0
    epoch: datetime | None = None
    lists: dict[str, ListedCells] = field(default_factory=dict)
    members: Sequence[Path] = ()

    @property
    def name(self) -> str:
        """Its name without endings. That of a glob is the name of its folder."""
        steps = [self.path, *self.path.absolute().parents]
        named = (step.name for step in steps if not (self.members and "*" in step.name))
        return next(named).partition(".")[0]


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

    @cached_property
    def loose(self) -> pd.Series:
        """The cells as ids are compared: in lower case, and without the zeros of programs."""
        return pc.utf8_lower(without_zeros(self._cells().text)).to_pandas()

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
    """What one file's values of a column seem to mean, and whether that is `clear`.

    `entries` say the same as a `map`, with patterns if those are shorter.
    """

    meanings: dict[str, str]
    entries: dict[str, str]
    clear: bool


class Nested(NamedTuple):
    """Where findings are listed: in this field of the `owner`, in its rows `owners`."""

    field: str
    owner: Survey
    owners: np.ndarray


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
    renamed : the columns that other tables know by another name, with their own header.
    lists, nested : the tables of findings that its rows list; and in those, where they are listed.
    """

    files: list[SampledFile]
    columns: dict[str, SurveyedColumn]
    file_of_row: np.ndarray
    aliases: dict[str, list[str]] = field(default_factory=dict)
    recodings: dict[SampledFile, dict[str, Recoding]] = field(default_factory=dict)
    lacking: dict[str, str] = field(default_factory=dict)
    renamed: dict[str, str] = field(default_factory=dict)
    lists: dict[str, Survey] = field(default_factory=dict)
    nested: Nested | None = None

    def __len__(self) -> int:
        return len(self.file_of_row)

    def find(self, name: str) -> SurveyedColumn | None:
        """The column with this name or alias, however it is spelt."""
        for column in self.columns.values():
            headers = [column.name, *self.aliases.get(column.name, [])]
            if name_key(name) in map(name_key, headers):
                return column
        return None

    def has_all(self, names: Sequence[str]) -> bool:
        return all(map(self.find, names))

    def rename(self, header: str, name: str) -> None:
        column = self.columns.pop(header)
        self.columns = {name: SurveyedColumn(name, column.text.fillna("")), **self.columns}
        self.renamed[name] = header

    @property
    def words_of_files(self) -> list[list[str]]:
        return [re.findall(r"[^\W\d_]+", file.name.lower()) for file in self.files]

    def case_ids(self, case: list[str]) -> pd.Series:
        """The id of each row's case. A listed finding has that of its owner, whatever its own."""
        if self.nested is None:
            return self.ids(case)
        return self.nested.owner.ids(case).iloc[self.nested.owners].reset_index(drop=True)

    def ids(self, case: list[str]) -> pd.Series:
        """Each row's values in these columns, as one text. With none, each row has its own."""
        columns = [column.loose for column in map(self.find, case) if column]
        if not columns:
            return pd.Series(np.arange(len(self))).astype(str)
        first, *others = columns
        return first.str.cat(others, sep="\x1f") if others else first

    def cases(self, case: list[str]) -> np.ndarray:
        """A number for each row's case. Files are kept apart, as their ids may start again."""
        codes = pd.factorize(self.case_ids(case))[0] * len(self.files) + self.file_of_row
        return np.asarray(pd.factorize(codes)[0])

    def n_cases(self, case: list[str]) -> int:
        return int(self.cases(case).max()) + 1
