"""Reads files that have no spec yet, sees which are one table, and surveys each of its columns."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from difflib import SequenceMatcher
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
    category_name,
    column_types,
    guess_type,
    is_numeric,
    name_key,
    spelling_key,
    value_key,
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


# Which files are one table, and what their headers and codes are called in each other.

MOST_CODES = 30
ALIKE = 0.6
"""From this `_likeness` on, two columns seem to be one."""

_Headers = dict[str, str]
"""One file's header for each of its table's columns."""


def series_of(path: Path) -> str:
    """What the names of yearly or monthly exports have in common: all but digits and ending."""
    return re.sub(r"\d+", "", path.name.lower().partition(".")[0])


def tables_of(files: list[SampledFile]) -> list[Survey]:
    """Sort the files into tables. A file with the commonest header names each table's columns."""
    headers = {file: frozenset(map(name_key, file.cells)) for file in files}
    uses = Counter(headers.values())
    tables: dict[SampledFile, dict[SampledFile, _Headers]] = {}
    for file in sorted(files, key=lambda file: -uses[headers[file]]):
        for model, members in tables.items():
            names = _same_table(model, file, one_series=_one_series(model, file, files))
            if names is not None:
                members[file] = names
                break
        else:
            tables[file] = {file: {name: name for name in file.cells}}
    surveys = []
    for model, members in tables.items():
        in_order = {file: members[file] for file in files if file in members}
        surveys.append(_merged(model, in_order))
    return sorted(surveys, key=lambda survey: files.index(survey.files[0]))


def _one_series(a: SampledFile, b: SampledFile, files: list[SampledFile]) -> bool:
    """Whether two files are exports of one series.

    Their names then differ only in digits. Or the exports were renamed: the files that are named
    like one have other years than those named like the other, and most columns are the same.
    """
    if series_of(a.path) == series_of(b.path):
        return True

    def years_of_series(member: SampledFile) -> set[str]:
        names = [file.path.name for file in files if series_of(file.path) == series_of(member.path)]
        return {year for name in names for year in re.findall(r"(?<!\d)(?:19|20)\d\d", name)}

    ours, theirs = years_of_series(a), years_of_series(b)
    if not ours or not theirs or ours & theirs:
        return False
    shared = set(map(name_key, a.cells)) & set(map(name_key, b.cells))
    return bool(len(shared) > 0.6 * len(a.cells.columns))


def _same_table(model: SampledFile, file: SampledFile, one_series: bool) -> _Headers | None:
    """The file's header for each of the model's columns, if the two are parts of one table."""
    by_key = {name_key(name): name for name in file.cells}
    names = {name: by_key[name_key(name)] for name in model.cells if name_key(name) in by_key}
    narrower, wider = sorted([len(model.cells.columns), len(file.cells.columns)])
    if not one_series and len(names) < 0.5 * wider:
        return None
    ours = _columns_besides(model, set(names))
    theirs = _columns_besides(file, set(names.values()))
    pairs = [(_likeness(a, b, one_series), a.name, b.name) for a in ours for b in theirs]
    for likeness, name, other in sorted(pairs, reverse=True):
        both_free = name not in names and other not in names.values()
        last_pair = one_series and len(names) + 1 == wider
        if both_free and (likeness >= ALIKE or last_pair):
            names[name] = other
    if one_series:
        return names if len(names) > 0.6 * wider else None
    return names if len(names) == narrower and len(names) >= 0.8 * wider else None


def _columns_besides(file: SampledFile, taken: set[str]) -> list[SurveyedColumn]:
    return [SurveyedColumn(name, cells) for name, cells in file.cells.items() if name not in taken]


def _likeness(a: SurveyedColumn, b: SurveyedColumn, one_series: bool) -> float:
    """How much two columns seem to be one: by their names, their values or both."""
    of_names = SequenceMatcher(None, name_key(a.name), name_key(b.name)).ratio()
    if not a.n_filled or not b.n_filled:
        return of_names
    if not one_series:
        return 0.8 * _shared_values(a, b) + 0.4 * of_names
    both_numbers = a.kind == b.kind == "number"
    of_values = _shared_distribution(a, b) if both_numbers else _shared_values(a, b)
    if a.kind == b.kind and a.kind not in ("number", "category"):
        of_values = max(of_values, 0.7)
    both_ids = all(column.n_values / column.n_filled > 0.1 and column.whole for column in (a, b))
    recoded = abs(a.n_values - b.n_values) <= 1 and a.n_values <= MOST_CODES
    if both_ids or recoded:
        of_values = max(of_values, 0.4)
    return 0.8 * of_values + 0.7 * of_names


def _shared_values(a: SurveyedColumn, b: SurveyedColumn) -> float:
    """The share of cells whose values the two columns have in common."""
    shares = [
        column.counts.rename(spelling_key).groupby(level=0).sum() / column.n_filled
        for column in (a, b)
    ]
    return float(pd.concat(shares, axis=1).fillna(0).min(axis=1).sum())


def _shared_distribution(a: SurveyedColumn, b: SurveyedColumn) -> float:
    """One less the Kolmogorov-Smirnov distance, taken at the numbers of `a`."""
    x = np.sort(a.numbers.dropna())
    y = np.sort(b.numbers.dropna())
    gaps = np.searchsorted(x, x, "right") / max(1, len(x))
    gaps -= np.searchsorted(y, x, "right") / max(1, len(y))
    return float(1 - np.abs(gaps).max(initial=0))


def _merged(model: SampledFile, members: dict[SampledFile, _Headers]) -> Survey:
    files = list(members)
    file_of_row = np.repeat(np.arange(len(files)), [len(file.cells) for file in files])
    survey = Survey(files, columns={}, file_of_row=file_of_row)
    epoch = next((file.epoch for file in files if file.epoch), None)
    for name in model.cells:
        without = [file for file in files if name not in members[file]]
        if without:
            survey.lacking[name] = without[0].path.name
            continue
        headers = {name_key(names[name]): names[name] for names in members.values()}
        aliases = [header for key, header in headers.items() if key != name_key(name)]
        if aliases:
            survey.aliases[name] = aliases
        pieces = {file: file.cells[members[file][name]] for file in files}
        for file, recoding in _recodings(name, pieces).items():
            survey.recodings.setdefault(file, {})[name] = recoding
            pieces[file] = pieces[file].map(recoding.meanings).fillna(pieces[file]).astype("str")
        cells = pd.concat(pieces.values(), ignore_index=True)
        survey.columns[name] = SurveyedColumn(name, cells, epoch)
    for file, names in members.items():
        only_there = [name for name in file.cells if name not in names.values()]
        survey.lacking |= dict.fromkeys(only_there, model.path.name)
    return survey


def _recodings(name: str, pieces: dict[SampledFile, pd.Series]) -> dict[SampledFile, Recoding]:
    """For each file that codes the column otherwise than most, what its values seem to mean."""
    if len(pieces) < 2 or not 1 < max(cells.nunique() for cells in pieces.values()) <= MOST_CODES:
        return {}
    columns = {file: SurveyedColumn(name, cells) for file, cells in pieces.items()}
    if all(column.numeric for column in columns.values()):
        return {}
    keys = {file: set(map(value_key, column.counts.index)) for file, column in columns.items()}

    def support(file: SampledFile) -> tuple[bool, float]:
        """Words are preferred to codes, and then the values that most other files have."""
        ours = keys[file]
        overlaps = (len(ours & other) / max(1, len(ours | other)) for other in keys.values())
        return not columns[file].numeric, sum(overlaps)

    usual_file = max(columns, key=support)
    usual = columns[usual_file].counts
    found = {}
    for file, column in columns.items():
        counts = column.counts
        new = counts[[value_key(value) not in keys[usual_file] for value in counts.index]]
        gone = usual[[value_key(value) not in keys[file] for value in usual.index]]
        if min(new.sum(), gone.sum()) < 10 or len(counts) < 2:
            continue
        n_rows = min(counts.sum(), usual.sum())
        meanings, clear = _matched(new / counts.sum(), gone / usual.sum(), n_rows)
        if clear or new.sum() / counts.sum() >= 0.1:
            in_order = sorted(meanings, key=lambda code: code.zfill(9))
            found[file] = Recoding({code: meanings[code] for code in in_order}, clear)
    return found


def _matched(new: pd.Series, gone: pd.Series, n_rows: int) -> Recoding:
    """Pair the values that are `new` with those that are `gone`: by spelling, and then by share."""
    meanings = {}
    for value in new.index:
        alike = [old for old in gone.index if _spelt_alike(value, old)]
        if len(alike) == 1:
            meanings[value] = alike[0]
    new = new.drop(list(meanings))
    gone = gone.drop(list(set(meanings.values())))
    meanings |= dict.fromkeys(new.index, "...")
    meanings |= dict(zip(new.index, gone.index, strict=False))
    if len(new) != len(gone):
        return Recoding(meanings, clear=not len(new))
    # On the scale of square roots, chance moves every share by about the same amount.
    x = np.sqrt(new.to_numpy())
    y = np.sqrt(gone.to_numpy())
    noise = 1 / np.sqrt(n_rows)
    least_gap = min(-np.diff(x).max(initial=-0.3), -np.diff(y).max(initial=-0.3))
    mismatch = np.abs(x - y).max(initial=0)
    return Recoding(meanings, clear=bool(least_gap > 2 * max(noise, mismatch)))


def _spelt_alike(a: str, b: str) -> bool:
    """Whether one starts the other: Driver and Driver/Rider, F and Female, 2 and "2: Serious"."""
    short, long = sorted((spelling_key(category_name(text)) for text in (a, b)), key=len)
    return long.startswith(short) and not long[len(short) : len(short) + 1].isdecimal()
