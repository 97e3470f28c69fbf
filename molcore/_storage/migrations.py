"""Turns what formats 1 to 3 stored into what format 4 stores. The files are never rewritten.

Nothing here runs for a model of today's format. Where an old model must behave as no new one
does, its migration stores a setting that says so, or names a class that only old models have.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from molcore._storage import old_kinds
from molcore._storage.kinds import Fields, kind_named
from molcore._storage.old_profiles import upgraded_profile
from molcore._storage.values import swapped

Migration = Callable[[Fields], tuple[str, Fields]]
"""Takes the stored fields of an old object, and returns today's kind and fields."""

_METHODS = (
    "adapted",
    "blend",
    "cd",
    "flat",
    "joint",
    "la",
    "points",
    "single-binary",
    "standard",
    "tri-training",
)
_FACTS_ADDED_SINCE_FORMAT_1 = ("conventions", "expectations", "calibration", "sampling")


def restore_old(kind: str, fields: Fields) -> object:
    """The object that a model of format 1, 2 or 3 stored with this kind and these fields."""
    if kind in _MIGRATIONS:
        kind, fields = _MIGRATIONS[kind](fields)
    return kind_named(kind).restore(fields)


def upgraded_foreign(value: object) -> Any:
    """An old object that skops stored. It may be, or hold, a plugin's subclass of our methods."""
    return swapped(value, chosen=_is_method, replacement=_upgraded_method)


def _is_method(value: object) -> bool:
    return {"classes_", "costs_", "prior_", "encoders_"} <= set(getattr(value, "__dict__", ()))


def _upgraded_method(method: object) -> object:
    vars(method).update(_method_fields(upgraded_foreign(vars(method))))
    return method


def upgraded_header(header: Fields) -> Fields:
    """The content of an old `model.json` with all that today's has. Its `format` stays."""
    empty: Fields = {name: {} for name in _FACTS_ADDED_SINCE_FORMAT_1}
    old = empty | header
    # Before conventions were learned, {a,b} was no list of tags.
    tags = {column: {"braces": False} for column, kind in old["kinds"].items() if kind == "tags"}
    return old | {"conventions": tags | old["conventions"], "profile": upgraded_profile(old)}


def _method(kind: str, fields: Fields) -> tuple[str, Fields]:
    return kind, _method_fields(fields)


def _method_fields(old: Fields) -> Fields:
    """Cuts, pieces and all doubts came with format 3, which `cuts_` therefore tells."""
    added: Fields = {"cuts_": None, "always_present_": []}
    if "dependence_" in old:
        added |= {"pieces_": None, "context": False, "context_": None}
        added |= {"directions": None, "directions_": {}, "wrong_share_": 0.0, "ties_": []}
        added["refits_"] = None
    if "lines_" in old:
        added["directions"] = None
    if "models_" in old:
        untrained = [view for view in old["encoders_"] if view not in old["models_"]]
        added["doubted_views_"] = untrained if "cuts_" in old else []
    return added | old


def _flag(fields: Fields) -> tuple[str, Fields]:
    """Format 2 flags by its one threshold alone. Format 3 knows no values that may be shown."""
    return "flag", {
        "by_grade_": False,
        "thresholds_": None,
        "guard_": None,
        "names_": None,
    } | fields


def _tree_model(fields: Fields) -> tuple[str, Fields]:
    """The trees of format 1 read no indicators, but the view's one dense matrix."""
    fields = _renamed(fields, old="marks", new="indicators")
    if fields.get("indicators") is None:
        return "dense-tree-model", fields | {"indicators": None}
    return "tree-model", fields


def _piece_model(fields: Fields) -> tuple[str, Fields]:
    """Format 3 has no doubts about pieces, no context, and only independent pieces."""
    return "piece-model", {"most_pieces": {}, "contexts": {}, "dependence": 1.0} | fields


def _picture_embedding(fields: Fields) -> tuple[str, Fields]:
    """Format 3 scales pixels by `preprocessor_config.json` alone."""
    return "picture-embedding", {"scaling_": None} | fields


def _compaction(fields: Fields) -> tuple[str, Fields]:
    return "compaction", _renamed(fields, old="marks", new="indicators")


def _sparse_linear_model(fields: Fields) -> tuple[str, Fields]:
    return "sparse-linear-model", _renamed(fields, old="doubt", new="variances")


def _renamed(fields: Fields, *, old: str, new: str) -> Fields:
    return {new if name == old else name: value for name, value in fields.items()}


_MIGRATIONS: dict[str, Migration] = {
    "compaction": _compaction,
    "flag": _flag,
    "picture-embedding": _picture_embedding,
    "piece-model": _piece_model,
    "sparse-linear-model": _sparse_linear_model,
    "tree-model": _tree_model,
    **{kind: partial(_method, kind) for kind in _METHODS},
    **old_kinds.MIGRATIONS,
}
