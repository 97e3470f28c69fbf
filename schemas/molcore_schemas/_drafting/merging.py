"""Sees which files are one table, and what their headers and codes are called in each other."""

from __future__ import annotations

import re
from collections import Counter
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
import pandas as pd

from molcore_schemas._drafting.survey import SampledFile, Survey, SurveyedColumn
from molcore_schemas._text import category_name, name_key, spelling_key, value_key

MOST_CODES = 30


def series_of(path: Path) -> str:
    """What the names of yearly or monthly exports have in common: all but digits and ending."""
    return re.sub(r"\d+", "", path.name.lower().partition(".")[0])


def tables_of(files: list[SampledFile]) -> list[Survey]:
    """The commonest header gives each table's columns their names."""
    headers = {file: frozenset(map(name_key, file.cells)) for file in files}
    usual = Counter(headers.values())
    tables: dict[SampledFile, dict[SampledFile, dict[str, str]]] = {}
    for file in sorted(files, key=lambda file: -usual[headers[file]]):
        for model, members in tables.items():
            if (names := _same_table(model, file, _one_series(model, file, files))) is not None:
                members[file] = names
                break
        else:
            tables[file] = {file: {name: name for name in file.cells}}
    surveys = [
        _merged(model, {f: own[f] for f in files if f in own}) for model, own in tables.items()
    ]
    return sorted(surveys, key=lambda survey: files.index(survey.files[0]))


def _one_series(a: SampledFile, b: SampledFile, files: list[SampledFile]) -> bool:
    """Whether the names differ only in digits; or, as when exports are renamed, have years that
    the files named like the other lack."""
    years: dict[str, set[str]] = {}
    for file in files:
        found = re.findall(r"(?<!\d)(?:19|20)\d\d", file.path.name)
        years.setdefault(series_of(file.path), set()).update(found)
    ours, theirs = years[series_of(a.path)], years[series_of(b.path)]
    shared = set(map(name_key, a.cells)) & set(map(name_key, b.cells))
    renamed = ours and theirs and not ours & theirs and len(shared) > 0.6 * a.cells.shape[1]
    return ours is theirs or bool(renamed)


def _same_table(model: SampledFile, file: SampledFile, one_series: bool) -> dict[str, str] | None:
    """The file's header for each of the model's columns, if the two are parts of one table."""
    by_key = {name_key(name): name for name in file.cells}
    names = {name: by_key[name_key(name)] for name in model.cells if name_key(name) in by_key}
    width = max(model.cells.shape[1], file.cells.shape[1])
    if not one_series and len(names) < 0.5 * width:
        return None
    ours = [SurveyedColumn(n, cells) for n, cells in model.cells.items() if n not in names]
    theirs = [
        SurveyedColumn(n, cells) for n, cells in file.cells.items() if n not in names.values()
    ]
    pairs = [(_likeness(a, b, one_series), a.name, b.name) for a in ours for b in theirs]
    for likeness, name, other in sorted(pairs, reverse=True):
        last_pair = one_series and len(names) + 1 == width
        if (likeness >= 0.6 or last_pair) and name not in names and other not in names.values():
            names[name] = other
    if one_series:
        return names if len(names) > 0.6 * width else None
    covers_one = len(names) == min(model.cells.shape[1], file.cells.shape[1])
    return names if covers_one and len(names) >= 0.8 * width else None


def _likeness(a: SurveyedColumn, b: SurveyedColumn, one_series: bool) -> float:
    """From about 0.6, two columns seem to be one: by their names, their values or both."""
    names = SequenceMatcher(None, name_key(a.name), name_key(b.name)).ratio()
    if not a.n_filled or not b.n_filled:
        return names
    shares = [c.counts.rename(spelling_key).groupby(level=0).sum() / c.n_filled for c in (a, b)]
    values = float(pd.concat(shares, axis=1).fillna(0).min(axis=1).sum())
    if one_series and a.kind == b.kind == "number":  # one less the Kolmogorov-Smirnov distance
        x, y = (np.sort(c.numbers.dropna()) for c in (a, b))
        gaps = np.searchsorted(x, x, "right") / max(1, len(x))
        gaps -= np.searchsorted(y, x, "right") / max(1, len(y))
        values = 1 - np.abs(gaps).max(initial=0)
    if one_series and a.kind == b.kind and a.kind not in ("number", "category"):
        values = max(values, 0.7)
    if one_series and min(c.n_values / c.n_filled for c in (a, b)) > 0.1 and a.whole and b.whole:
        values = max(values, 0.4)  # two columns of ids
    recoded = one_series and abs(a.n_values - b.n_values) <= 1 and a.n_values <= MOST_CODES
    return 0.8 * max(values, 0.4 * recoded) + (0.7 if one_series else 0.4) * names


def _merged(model: SampledFile, members: dict[SampledFile, dict[str, str]]) -> Survey:
    files = list(members)
    survey = Survey(files, {}, np.repeat(np.arange(len(files)), [len(f.cells) for f in files]))
    for name in model.cells:
        if without := [file for file in files if name not in members[file]]:
            survey.lacking[name] = without[0].path.name
            continue
        headers = {name_key(own[name]): own[name] for own in members.values()}
        if others := [header for key, header in headers.items() if key != name_key(name)]:
            survey.aliases[name] = others
        pieces = {file: file.cells[members[file][name]] for file in files}
        for file, (meaning, clear) in _recodings(name, pieces).items():
            survey.maps.setdefault(file, {})[name] = meaning, clear
            pieces[file] = pieces[file].map(meaning).fillna(pieces[file]).astype("str")
        epoch = next((file.epoch for file in files if file.epoch), None)
        survey.columns[name] = SurveyedColumn(
            name, pd.concat(pieces.values(), ignore_index=True), epoch
        )
    for file, own in members.items():
        survey.lacking |= {n: model.path.name for n in file.cells if n not in own.values()}
    return survey


def _recodings(
    name: str, pieces: dict[SampledFile, pd.Series]
) -> dict[SampledFile, tuple[dict[str, str], bool]]:
    """For each file that codes the column otherwise than most, what its values seem to mean."""
    if len(pieces) < 2 or not 1 < max(cells.nunique() for cells in pieces.values()) <= MOST_CODES:
        return {}
    columns = {file: SurveyedColumn(name, cells) for file, cells in pieces.items()}
    if all(column.numeric for column in columns.values()):
        return {}
    keys = {file: set(map(value_key, column.counts.index)) for file, column in columns.items()}

    def support(file: SampledFile) -> tuple[bool, float]:  # words are preferred to codes
        overlaps = (
            len(keys[file] & other) / max(1, len(keys[file] | other)) for other in keys.values()
        )
        return not columns[file].numeric, sum(overlaps)

    usual, found = columns[max(columns, key=support)].counts, {}
    for file, column in columns.items():
        own = column.counts
        new = own[[value_key(v) not in set(map(value_key, usual.index)) for v in own.index]]
        gone = usual[[value_key(v) not in keys[file] for v in usual.index]]
        if min(new.sum(), gone.sum()) >= 10 and len(own) > 1:
            meaning, clear = _matched(
                new / own.sum(), gone / usual.sum(), min(own.sum(), usual.sum())
            )
            if clear or new.sum() / own.sum() >= 0.1:
                found[file] = dict(sorted(meaning.items(), key=lambda m: m[0].zfill(9))), clear
    return found


def _matched(new: pd.Series, gone: pd.Series, n_rows: int) -> tuple[dict[str, str], bool]:
    """Pairs values by their spelling, and the rest by their shares. Says whether that is clear."""
    meaning = {}
    for value in new.index:
        like = [old for old in gone.index if _spelt_alike(value, old)]
        if len(like) == 1:
            meaning[value] = like[0]
    new, gone = new.drop(list(meaning)), gone.drop(list(set(meaning.values())))
    meaning |= dict.fromkeys(new.index, "...") | dict(zip(new.index, gone.index, strict=False))
    if len(new) != len(gone):
        return meaning, not len(new)
    # On this scale, chance moves every share by about the same amount.
    x, y, noise = np.sqrt(new.to_numpy()), np.sqrt(gone.to_numpy()), 1 / np.sqrt(n_rows)
    gap = min(-np.diff(x).max(initial=-0.3), -np.diff(y).max(initial=-0.3))
    return meaning, bool(gap > max(2 * noise, 2 * np.abs(x - y).max(initial=0)))


def _spelt_alike(a: str, b: str) -> bool:
    """Such as Driver and Driver/Rider, F and Female, or 2 and "2: Serious"."""
    short, long = sorted((spelling_key(category_name(text)) for text in (a, b)), key=len)
    return long.startswith(short) and not long[len(short) : len(short) + 1].isdecimal()
