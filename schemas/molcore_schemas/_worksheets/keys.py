"""The keys of a worksheet's rows. Users have stored them, so they must never change."""

from __future__ import annotations

import hashlib
from collections import Counter
from pathlib import Path

from molcore_schemas._dataset import Dataset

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
