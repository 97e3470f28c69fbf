"""Turns what formats 1 to 3 stored into what format 4 stores. The files are never rewritten.

Nothing here runs for a model of today's format. Where an old model must behave as no new one
does, its migration stores a setting that says so, or names a class that only old models have.
"""

from collections.abc import Callable
from typing import Any

from molcore._storage import old_columns
from molcore._storage.kinds import Fields, kind_named

Migration = Callable[[Fields], tuple[str, Fields]]
"""Takes the stored fields of an old object, and returns today's kind and fields."""

_FACTS_ADDED_SINCE_FORMAT_1 = ("conventions", "expectations", "calibration", "sampling")


def restore_old(kind: str, fields: Fields) -> Any:
    """The object that a model of format 1, 2 or 3 stored with this kind and these fields."""
    if kind in _MIGRATIONS:
        kind, fields = _MIGRATIONS[kind](fields)
    return kind_named(kind).restore(fields)


def upgraded_header(header: Fields) -> Fields:
    """The content of an old `model.json` with all that today's has. Its `format` stays."""
    empty: Fields = {name: {} for name in _FACTS_ADDED_SINCE_FORMAT_1}
    return old_columns.upgraded_header(empty | header)


def _renaming(kind: str, *, old: str, new: str) -> Migration:
    def migrate(fields: Fields) -> tuple[str, Fields]:
        return kind, {new if name == old else name: value for name, value in fields.items()}

    return migrate


_MIGRATIONS: dict[str, Migration] = {
    "compaction": _renaming("compaction", old="marks", new="indicators"),
    "sparse-linear-model": _renaming("sparse-linear-model", old="doubt", new="variances"),
    "tree-model": _renaming("tree-model", old="marks", new="indicators"),
    **old_columns.MIGRATIONS,
}
