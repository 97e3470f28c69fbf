"""Finds the files that code a column otherwise than most, and what their codes seem to mean."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import TypeVar

import numpy as np
import pandas as pd

from molcore.internal import category_name, spelling_key, value_key
from molcore.limits import MAX_CATEGORIES
from molcore_schemas._drafting.survey import Recoding, SurveyedColumn

MOST_CODES = 30
"""More codes than this cannot be told apart by how common they are."""
_LONG_MAP = 5
"""From this many codes on, a pattern is easier to check than a list."""
_NEARLY_ALL = 0.9
_FEWEST_CELLS = 10
_CUTS = {
    r"\w+\s*[-:.)]\s*(.+)": r"\1",  # 3: Slight is Slight
    r"(\w+)\s*[-:.)]\s*.+": r"\1",  # or 3
    r"(.+?)\s*\(.*\)": r"\1",  # Slight (3) is Slight
    r".*\((.+)\)": r"\1",  # or 3
}

File = TypeVar("File")


def recodings(name: str, pieces: dict[File, pd.Series]) -> dict[File, Recoding]:
    """For each file that codes the column otherwise than most, what its values seem to mean."""
    most = max(cells.nunique() for cells in pieces.values())
    n_rows = max(map(len, pieces.values()))
    recur = most < (n_rows / 2 if most <= MOST_CODES else min(MAX_CATEGORIES, n_rows / 4))
    if len(pieces) < 2 or most < 2 or not recur:
        return {}
    columns = {file: SurveyedColumn(name, cells) for file, cells in pieces.items()}
    if all(column.numeric or column.kind == "date" for column in columns.values()):
        return {}
    keys = {file: set(map(value_key, column.counts.index)) for file, column in columns.items()}

    def support(file: File) -> tuple[bool, float]:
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
        if min(new.sum(), gone.sum()) < _FEWEST_CELLS or len(counts) < 2:
            continue
        if by_pattern := _by_pattern(counts, new, gone):
            found[file] = by_pattern
        elif most <= MOST_CODES:
            fewest = min(counts.sum(), usual.sum())
            meanings, clear = _matched(new / counts.sum(), gone / usual.sum(), fewest)
            if clear or new.sum() / counts.sum() >= 0.1:
                in_order = {code: meanings[code] for code in sorted(meanings, key=_natural)}
                found[file] = Recoding(in_order, _shortened(in_order, counts.index), clear)
    return found


def _natural(code: str) -> str:
    return code.zfill(9)


def _by_pattern(counts: pd.Series, new: pd.Series, gone: pd.Series) -> Recoding | None:
    """One pattern that turns nearly all of many `new` values into those that are `gone`."""
    if len(new) < _LONG_MAP:
        return None
    known = set(map(value_key, gone.index))
    for pattern, template in _patterns(list(new.index), list(gone.index)):
        matches = (re.fullmatch(pattern, code, re.IGNORECASE | re.DOTALL) for code in counts.index)
        meanings = {match[0]: match.expand(template) for match in matches if match}
        mended = [code for code, meaning in meanings.items() if value_key(meaning) in known]
        spares_the_rest = set(meanings) <= set(new.index)
        if spares_the_rest and new[mended].sum() >= _NEARLY_ALL * new.sum():
            return Recoding(meanings, {f"/{pattern}/": template}, clear=True)
    return None


def _patterns(new: list[str], gone: list[str]) -> Iterator[tuple[str, str]]:
    """The change of what all values begin and end with, and then the usual cuts."""
    start, end = map(re.escape, _shared_ends(new))
    old_start, old_end = (text.replace("\\", r"\\") for text in _shared_ends(gone))
    yield f"{start}(.+){end}".replace("\\ ", " "), rf"{old_start}\g<1>{old_end}"
    yield from _CUTS.items()


def _shared_ends(texts: list[str]) -> tuple[str, str]:
    """What all the texts begin with, and what they end with, but for digits."""
    start = _shared_start(texts)
    return start, _shared_start([text.removeprefix(start)[::-1] for text in texts])[::-1]


def _shared_start(texts: list[str]) -> str:
    alike = takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False))
    return "".join(letters[0] for letters in alike).rstrip("0123456789")


def _shortened(meanings: dict[str, str], codes: pd.Index) -> dict[str, str]:
    """A `map` in which one pattern stands for all the codes that begin with their meaning."""
    entries = dict(meanings)
    for meaning in dict.fromkeys(meanings.values()):
        starting = [code for code in codes if code.lower().startswith(meaning.lower())]
        if len(starting) > 2 and all(meanings.get(code) == meaning for code in starting):
            entries = {code: text for code, text in entries.items() if code not in starting}
            entries[f"/{re.escape(meaning)}.*/".replace("\\ ", " ")] = meaning.replace("\\", r"\\")
    return entries


def _matched(new: pd.Series, gone: pd.Series, n_rows: int) -> tuple[dict[str, str], bool]:
    """Pair the values that are `new` with those that are `gone`: by spelling, and then by share.

    Also returns whether that is clear.
    """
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
        return meanings, not len(new)
    # On the scale of square roots, chance moves every share by about the same amount.
    x = np.sqrt(new.to_numpy())
    y = np.sqrt(gone.to_numpy())
    noise = 1 / np.sqrt(n_rows)
    least_gap = min(-np.diff(x).max(initial=-0.3), -np.diff(y).max(initial=-0.3))
    mismatch = np.abs(x - y).max(initial=0)
    return meanings, bool(least_gap > 2 * max(noise, mismatch))


def _spelt_alike(a: str, b: str) -> bool:
    """Whether one starts the other: Driver and Driver/Rider, F and Female, 2 and "2: Serious"."""
    short, long = sorted((spelling_key(category_name(text)) for text in (a, b)), key=len)
    return long.startswith(short) and not long[len(short) : len(short) + 1].isdecimal()
