"""The keys of a worksheet's rows. Users have stored them, so they must never change."""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from molcore import Cases
from molcore.internal import describe
from molcore_schemas._dataset import JOINT, Dataset
from molcore_schemas._worksheets.log import AnswerLog

RESERVED = ("view", "file", "line", "findings", "reason", "guess", "grade", "key")
_EMPTY = "nan"


def _token(prefix: str, text: str) -> str:
    """A key that starts with a letter, so that no spreadsheet takes it for a number or date."""
    return prefix + hashlib.blake2b(text.encode(), digest_size=7).hexdigest()


def case_key(case: str) -> str:
    """The key of the case with this id, which also begins the keys of its findings."""
    return _token("k-", case)


def finding_keys(one: Dataset, view: str) -> list[str]:
    """Keys of one case's findings. They follow the features, so rows may move in their file."""
    keys, seen = [], Counter[str]()
    for row in one.cases.findings(view).to_dict("records"):
        own = one.spec.views[view].features if one.spec.views[view].data else []
        text = repr([view, *((name, cell_text(one, name, row[name])) for name in sorted(own))])
        seen[text] += 1
        keys.append(case_key(one.keys[0]) + _token("-", f"{text}{seen[text]}")[:9] + seal(one))
    return keys


def seal(one: Dataset) -> str:
    """The end of one case's keys. A row number is no id, so there the features must match too."""
    if one.spec.case:
        return ""
    tables = (one.cases.findings(view) for view in one.cases.views)
    filled = ((name, v) for t in tables for name, column in t.items() for v in column.dropna())
    cells = {(name, cell_text(one, name, value)) for name, value in filled}
    cells = {cell for cell in cells if cell[1] != _EMPTY}
    return _token("-", repr(sorted(cells)))[:9]


def cell_text(one: Dataset, column: str, value: object) -> str:
    """A picture counts by its content, as its path changes when the project's folder moves."""
    if one.kinds[column] == "image" and isinstance(value, str | bytes):
        content = value if isinstance(value, bytes) else Path(value).read_bytes()
        return hashlib.sha256(content).hexdigest()
    # Keys were stored while a category such as None was still read as an empty cell.
    kept = one.conventions.get(column, {}).get("kept", ())
    return _EMPTY if str(value).lower() in kept else str(value)


def finding_texts(cases: Cases, view: str) -> list[str]:
    """Each of a view's findings in one line, such as "crack: length 12, direction along"."""
    return [f"{view}: {describe_finding(row)}" for row in describe(cases, view)]


def describe_finding(row: dict[str, Any]) -> str:
    """The filled values, each after its column's name."""
    filled = ((name, value) for name, value in row.items() if pd.notna(value))
    return ", ".join(f"{k} {v:.6g}" if isinstance(v, float) else f"{k} {v}" for k, v in filled)


_REWRITTEN_BY_SPREADSHEETS = re.compile(
    r"(?i)[\d\s.,:/e+%-]+|true|false"
    r"|[\d -]*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[\d -]*"
)
_EXACT_DIGITS = 14


class Row(NamedTuple):
    """What a row says of its question. A cell is empty where the sheet has lost its column."""

    ids: list[str]
    view: str
    key: str
    description: str


class Matcher:
    """Finds the case and finding of a row in one dataset."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        # Each row asks for its case several times, and cutting one out walks the whole dataset.
        self._one = lru_cache(maxsize=1)(lambda case: dataset[np.array([case])])
        self._findings: dict[int, dict[str, tuple[str, int]]] = {}
        self._seals: dict[int, str] = {}

    def case(self, row: Row) -> int | None:
        """The key decides, as a spreadsheet may have rewritten an id such as 007."""
        keys = self._dataset.keys
        if not row.key:
            position = keys.get_indexer([JOINT.join(row.ids)])[0]
            return None if position < 0 else int(position)
        if (position := self.position(row.key)) is None:
            return None
        columns = zip(row.ids, keys[position].split(JOINT), self._ids_by_column, strict=False)
        return position if all(_could_be(*column) for column in columns) else None

    def position(self, key: str) -> int | None:
        """The case that a key names, be it the case's own key or that of one of its findings."""
        position = self._position_of_key.get(key[:16])
        return position if position is not None and key.endswith(self._seal(position)) else None

    def key(self, case: int) -> str:
        """The key of a question about the whole case."""
        return case_key(self._dataset.keys[case]) + self._seal(case)

    def is_about_a_finding(self, row: Row, case: int) -> bool:
        return bool(row.view) or row.key not in ("", self.key(case))

    def finding(self, row: Row, case: int) -> tuple[str, int] | None:
        """Its view, and its place among the case's findings in that view."""
        views = [view for view in self._dataset.cases.views if row.view in ("", view)]
        keys = {key: place for key, place in self.findings(case).items() if place[0] in views}
        if row.key in keys:
            return keys[row.key]
        if not row.key and len(keys) == 1:
            return next(iter(keys.values()))
        # A key follows the features, so it changes when the spec gains or loses one.
        alike = [
            (view, at)
            for view in views
            if row.view
            for at, text in enumerate(finding_texts(self._one(case).cases, view))
            if _same_but_for_some_features(row.description, view, text)
        ]
        return alike[0] if len(alike) == 1 else None

    def findings(self, case: int) -> dict[str, tuple[str, int]]:
        """By its key, each finding's view and its place among the case's findings in that view."""
        if case not in self._findings:
            one = self._one(case)
            self._findings[case] = {
                key: (view, at)
                for view in one.cases.views
                for at, key in enumerate(finding_keys(one, view))
            }
        return self._findings[case]

    def _seal(self, case: int) -> str:
        if not self._dataset.spec.case and case not in self._seals:
            self._seals[case] = seal(self._one(case))
        return self._seals.get(case, "")

    @cached_property
    def _position_of_key(self) -> dict[str, int]:
        return {case_key(case): i for i, case in enumerate(self._dataset.keys.tolist())}

    @cached_property
    def _ids_by_column(self) -> list[set[str]]:
        return [set(ids.unique()) for _, ids in self._dataset.id_table().items()]


def _could_be(cell: str, true: str, known: set[str]) -> bool:
    """Whether a spreadsheet could have made `cell` of the id `true`."""
    if cell in ("", true):
        return True
    if cell.isdecimal() and true.isdecimal():
        shown, meant = cell.lstrip("0"), true.lstrip("0")
        return len(shown) == len(meant) and shown[:_EXACT_DIGITS] == meant[:_EXACT_DIGITS]
    return cell not in known and bool(_REWRITTEN_BY_SPREADSHEETS.fullmatch(true))


def _same_but_for_some_features(asked: str, view: str, present: str) -> bool:
    then, now = (set(text.removeprefix(f"{view}: ").split(", ")) for text in (asked, present))
    return asked.startswith(f"{view}: ") and (then <= now or now <= then)


MOST_COMPARED = 200
FEW_CASES = 5
NEARLY_ALL = 0.8


def fingerprints(dataset: Dataset, positions: Sequence[int]) -> list[dict[str, str]]:
    """For each of these cases, a short hash of the values in each feature."""
    cases = dataset.cases[np.array(positions, dtype=int)]
    cells: list[dict[str, set[str]]] = [{c: set() for c in dataset.kinds} for _ in positions]
    for view in cases.views:
        for column, values in cases.findings(view).items():
            for case, value in zip(cases.case_index(view), values, strict=True):
                if isinstance(value, tuple) or pd.notna(value):
                    rounded = f"{value:.6g}" if isinstance(value, float) else value
                    cells[case][column].add(cell_text(dataset, column, rounded).casefold())
    return [{column: _hash(texts) for column, texts in case.items()} for case in cells]


def changed_columns(dataset: Dataset, log: AnswerLog, matcher: Matcher) -> list[str] | None:
    """The columns which show that the answered cases are other cases now.

    The list is empty if they are the same cases, and None if the data has none of their ids.
    Mended cells, added features and a recoded column do not make other cases, as long as as many
    columns that tell cases apart have kept their values.
    """
    stored = {matcher.position(key): columns for key, columns in log.fingerprints().items()}
    positions = [case for case in stored if case is not None][-MOST_COMPARED:]
    if not positions:
        return None
    then = pd.DataFrame([stored[case] for case in positions])
    now = pd.DataFrame(fingerprints(dataset, positions))
    if then.columns.intersection(now.columns).empty:
        return list(then)
    common = [c for c in then if c in now and not dataset.spec.accepts("other-records", c)]
    same = then[common].eq(now[common]) | then[common].isna()
    if same.all(axis=1).mean() >= 0.5:
        return []
    changed = [c for c in common if same[c].mean() < NEARLY_ALL]
    varied = (c for c in common if then[c].value_counts(normalize=True).max() < NEARLY_ALL)
    kept = set(common if len(then) < FEW_CASES else varied) - set(changed)
    return [] if len(kept) >= max(len(changed), 1) else [c for c in common if not same[c].all()]


def _hash(texts: set[str]) -> str:
    return hashlib.blake2b(repr(sorted(texts)).encode(), digest_size=4).hexdigest()
