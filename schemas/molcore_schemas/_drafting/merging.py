"""Sees which files are one table, and what their headers are called in each other."""

from __future__ import annotations

import re
from collections import Counter
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
import pandas as pd

from molcore.internal import name_key, spelling_key
from molcore_schemas._drafting.recodings import MOST_CODES, recodings
from molcore_schemas._drafting.survey import Nested, SampledFile, Survey, SurveyedColumn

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
        for file, recoding in recodings(name, pieces).items():
            survey.recodings.setdefault(file, {})[name] = recoding
            pieces[file] = pieces[file].map(recoding.meanings).fillna(pieces[file]).astype("str")
        cells = pd.concat(pieces.values(), ignore_index=True)
        survey.columns[name] = SurveyedColumn(name, cells, epoch)
    for file, names in members.items():
        only_there = [name for name in file.cells if name not in names.values()]
        survey.lacking |= dict.fromkeys(only_there, model.path.name)
    for field in dict.fromkeys(field for file in files for field in file.lists):
        survey.lists[field] = _listed(survey, field)
    return survey


def _listed(owner: Survey, field: str) -> Survey:
    """The findings that the rows of a table list in a field."""
    lists = {at: file.lists[field] for at, file in enumerate(owner.files) if field in file.lists}
    owners = np.concatenate(
        [listed.owners + owner.file_of_row.searchsorted(at) for at, listed in lists.items()]
    )
    cells = pd.concat([listed.cells for listed in lists.values()], ignore_index=True).fillna("")
    columns = {name: SurveyedColumn(name, texts) for name, texts in cells.items()}
    return Survey(
        owner.files, columns, owner.file_of_row[owners], nested=Nested(field, owner, owners)
    )
