"""Which case or finding a row of a worksheet is about, after a spreadsheet has had it."""

from __future__ import annotations

import re
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from molcore_schemas._dataset import JOINT, Dataset
from molcore_schemas._worksheets.keys import case_key, finding_keys, seal
from molcore_schemas._worksheets.writing import finding_texts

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
