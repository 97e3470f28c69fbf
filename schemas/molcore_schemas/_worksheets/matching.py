"""Which case or finding a row of a worksheet is about, after a spreadsheet has had it."""

from __future__ import annotations

import re
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from molcore_schemas._checking.linking import JOINT
from molcore_schemas._records import Records
from molcore_schemas._worksheets.keys import case_key, finding_keys, seal
from molcore_schemas._worksheets.writing import describe_finding

_REWRITTEN_BY_SPREADSHEETS = re.compile(
    r"(?i)[\d\s.,:/e+%-]+|true|false"
    r"|[\d -]*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[\d -]*"
)
_EXACT_DIGITS = 14


class Row(NamedTuple):
    """A cell is empty where the sheet has lost its column."""

    ids: list[str]
    view: str
    key: str
    description: str


class Matcher:
    def __init__(self, dataset: Records) -> None:
        self._dataset = dataset
        # Each row asks for its case several times, and cutting one out walks the whole dataset.
        self._one = lru_cache(maxsize=1)(lambda case: dataset.take(np.array([case])))

    def case(self, row: Row) -> int | None:
        """The key decides, as a spreadsheet may have rewritten an id such as 007."""
        keys = self._dataset.keys
        if not row.key:
            position = keys.get_indexer([JOINT.join(row.ids)])[0]
            return None if position < 0 else int(position)
        position = self._position_of_key.get(row.key[:16])
        if position is None or not row.key.endswith(seal(self._one(position))):
            return None
        columns = zip(row.ids, keys[position].split(JOINT), self._ids_by_column, strict=False)
        return position if all(_could_be(*column) for column in columns) else None

    def is_about_a_finding(self, row: Row, case: int) -> bool:
        of_case = case_key(self._dataset.keys[case]) + seal(self._one(case))
        return bool(row.view) or row.key not in ("", of_case)

    def finding(self, row: Row, case: int) -> tuple[str, int] | None:
        """Its view, and its place among the case's findings in that view."""
        one = self._one(case)
        views = [view for view in one.cases.views if row.view in ("", view)]
        keys = {key: (v, at) for v in views for at, key in enumerate(finding_keys(one, v))}
        if row.key in keys:
            return keys[row.key]
        if not row.key and len(keys) == 1:
            return next(iter(keys.values()))
        # A key follows the features, so it changes when the spec gains or loses one.
        alike = [
            (view, at)
            for view in views
            if row.view
            for at, finding in enumerate(one.cases.findings(view).to_dict("records"))
            if _same_but_for_some_features(row.description, view, describe_finding(finding))
        ]
        return alike[0] if len(alike) == 1 else None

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
    then, now = (set(text.split(", ")) for text in (asked.removeprefix(f"{view}: "), present))
    return asked.startswith(f"{view}: ") and (then <= now or now <= then)
