"""Which case or finding an answer is about: by its key.

Users have stored these keys, so they must never change.
"""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from collections.abc import Container, Hashable, Mapping
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from molcore import Cases
from molcore.columns import type_named
from molcore.internal import Rewritten, describe
from molcore_schemas._dataset import JOINT, Dataset, finding_rows
from molcore_schemas._worksheets.log import Answer
from molcore_schemas._worksheets.pieces import PieceMatcher

RESERVED = ("view", "file", "line", "findings", "reason", "guess", "grade", "key")
"""The columns of a worksheet, beside the ids."""
_EMPTY = "nan"
_CASE_KEY_LENGTH = 16
_SUFFIX_LENGTH = 9
_REWRITTEN_BY_SPREADSHEETS = re.compile(
    r"(?i)[\d\s.,:/e+%-]+|true|false"
    r"|[\d -]*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[\d -]*"
)
_EXACT_DIGITS = 14

FindingPlace = tuple[str, int]
"""A finding's view, and its place among its case's findings in that view."""


def case_key(case: str) -> str:
    """The key of the case with this id, which also begins the keys of its findings.

    It starts with a letter, so that no spreadsheet takes it for a number or date.
    """
    return f"k-{hex_digest(case)}"


def finding_keys(one: Dataset, view: str) -> list[str]:
    """The keys of one case's findings. They follow the features, so rows may move in their file."""
    keys = []
    n_seen = Counter[str]()
    for row in one.cases.findings(view).to_dict("records"):
        features = one.spec.views[view].features if one.spec.views[view].has_table else []
        cells = [(name, keyed_text(one, name, row[name])) for name in sorted(features)]
        text = repr([view, *cells])
        n_seen[text] += 1
        keys.append(case_key(one.keys[0]) + _suffix(f"{text}{n_seen[text]}") + seal(one))
    return keys


def seal(one: Dataset) -> str:
    """The end of one case's keys. A row number is no id, so there the features must match too."""
    if one.spec.case:
        return ""
    cells = set()
    for view in one.cases.views:
        for name, column in one.cases.findings(view).items():
            texts = {keyed_text(one, name, value) for value in column.dropna()}
            cells |= {(name, text) for text in texts - {_EMPTY}}
    return _suffix(repr(sorted(cells)))


def hex_digest(text: str, n_bytes: int = 7) -> str:
    return hashlib.blake2b(text.encode(), digest_size=n_bytes).hexdigest()


def _suffix(text: str) -> str:
    return f"-{hex_digest(text)}"[:_SUFFIX_LENGTH]


def keyed_text(dataset: Dataset, column: str, value: object) -> str:
    """What stands for a cell in keys and fingerprints."""
    if dataset.kinds[column] == "image" and not pd.isna(value):
        # By its content, as its path changes when the project's folder moves.
        return str(type_named("image").for_digest(pd.Series([value], dtype=object))[0])
    if dataset.kinds[column] == "text" and isinstance(value, str):
        value = Rewritten(value).composed().text
    # A category such as None counts as an empty cell here, even where the reader keeps it.
    kept = dataset.conventions.get(column, {}).get("kept", ())
    return _EMPTY if str(value).lower() in kept else str(value)


def finding_texts(cases: Cases, view: str, only: Container[Hashable] | None = None) -> list[str]:
    """Each of a view's findings in one line, such as "crack: length 12, direction along"."""
    return [
        f"{view}: "
        + ", ".join(
            f"{name} {text}" for name, text in cells.items() if only is None or name in only
        )
        for cells in describe(cases, view)
    ]


class Row(NamedTuple):
    """What a row says of its question. A cell is empty where the sheet has lost its column."""

    ids: list[str]
    view: str
    key: str
    description: str


class Matcher:
    """Finds the case and finding of a row in one dataset, after a spreadsheet has had the row.

    Attributes
    ----------
    pieces : the same for pieces.
    """

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        # Each row asks for its case several times, and cutting one out walks the whole dataset.
        self.one = lru_cache(maxsize=1)(lambda case: dataset[np.array([case])])
        self._findings: dict[int, dict[str, FindingPlace]] = {}
        self._seals: dict[int, str] = {}
        self.pieces = PieceMatcher(dataset, self)

    def case(self, row: Row) -> int | None:
        """Find a row's case. The key decides, as a spreadsheet may rewrite an id such as 007."""
        keys = self._dataset.keys
        if not row.key:
            (found,) = keys.get_indexer([JOINT.join(row.ids)])
            return None if found < 0 else int(found)
        position = self.position(row.key)
        if position is None:
            return None
        columns = zip(row.ids, keys[position].split(JOINT), self._ids_by_column, strict=False)
        ids_fit = all(_could_be(cell, true_id, known) for cell, true_id, known in columns)
        return position if ids_fit else None

    def position(self, key: str) -> int | None:
        """The case that a key names, be it the case's own key or that of a finding or a piece."""
        position = self._position_of_key.get(key[:_CASE_KEY_LENGTH])
        return position if position is not None and key.endswith(self._seal(position)) else None

    def key(self, case: int, finding: FindingPlace | None = None) -> str:
        """The key of a case, or of one of its findings."""
        if finding is None:
            return case_key(self._dataset.keys[case]) + self._seal(case)
        return next(key for key, place in self.findings(case).items() if place == finding)

    def picked(self, case: int, pick: Mapping[str, Any]) -> FindingPlace:
        """The finding that a row of `active.suggest` names by its `view` and its label."""
        view = pick["view"]
        labels = self._dataset.cases.features(view).labels[finding_rows(self._dataset, case, view)]
        return view, labels.get_loc(pick["finding"])

    def is_about_a_finding(self, row: Row, case: int) -> bool:
        return bool(row.view) or row.key not in ("", self.key(case))

    def finding(self, row: Row, case: int) -> FindingPlace | None:
        """Find a row's finding among those of its case."""
        candidates = {
            key: (view, at)
            for key, (view, at) in self.findings(case).items()
            if row.view in ("", view)
        }
        if row.key in candidates:
            return candidates[row.key]
        if not row.key and len(candidates) == 1:
            return next(iter(candidates.values()))
        if row.view not in self._dataset.cases.views:
            return None
        # A key follows the features, so it changes when the spec gains or loses one.
        alike = [
            (row.view, at)
            for at, text in enumerate(finding_texts(self.one(case).cases, row.view))
            if _same_but_for_some_features(row.description, text, row.view)
        ]
        return alike[0] if len(alike) == 1 else None

    def graded_finding(self, answer: Answer, case: int) -> FindingPlace | None:
        """The finding that an answer grades. After its text is edited, its mark leads there."""
        asked = Row(ids=[], view=answer.view, key=answer.key, description=answer.findings)
        return self.finding(asked, case) or self.pieces.only_finding(self.pieces.of(answer))

    def findings(self, case: int) -> dict[str, FindingPlace]:
        """Each of a case's findings, by its key."""
        if case not in self._findings:
            one = self.one(case)
            self._findings[case] = {
                key: (view, at)
                for view in one.cases.views
                for at, key in enumerate(finding_keys(one, view))
            }
        return self._findings[case]

    def _seal(self, case: int) -> str:
        if self._dataset.spec.case:
            return ""
        if case not in self._seals:
            self._seals[case] = seal(self.one(case))
        return self._seals[case]

    @cached_property
    def _position_of_key(self) -> dict[str, int]:
        return {case_key(case): at for at, case in enumerate(self._dataset.keys.tolist())}

    @cached_property
    def _ids_by_column(self) -> list[set[str]]:
        return [set(ids.unique()) for _, ids in self._dataset.id_table().items()]


def _could_be(cell: str, true_id: str, known_ids: set[str]) -> bool:
    """Whether a spreadsheet could have made `cell` of `true_id`."""
    if cell in ("", true_id):
        return True
    if cell.isdecimal() and true_id.isdecimal():
        shown = cell.lstrip("0")
        meant = true_id.lstrip("0")
        return len(shown) == len(meant) and shown[:_EXACT_DIGITS] == meant[:_EXACT_DIGITS]
    return cell not in known_ids and bool(_REWRITTEN_BY_SPREADSHEETS.fullmatch(true_id))


def _same_but_for_some_features(asked: str, present: str, view: str) -> bool:
    """Whether one of two `finding_texts` has all the values of the other."""
    prefix = f"{view}: "
    if not asked.startswith(prefix):
        return False
    then = set(asked.removeprefix(prefix).split(", "))
    now = set(present.removeprefix(prefix).split(", "))
    return then <= now or now <= then
