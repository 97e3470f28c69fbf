"""Keys of a spec that are each well formed, but do not fit together."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import PurePath
from typing import TYPE_CHECKING

from molcore.columns import type_named
from molcore.internal import name_key, value_key
from molcore_schemas._paths import names
from molcore_schemas._reading.options import Query, ReadOptions
from molcore_schemas._spec.sections import TRACK_RECORD

if TYPE_CHECKING:
    from molcore_schemas._spec.model import Spec


def faults(spec: Spec) -> Iterator[str]:
    """A phrase for each contradiction."""
    yield from _of_views(spec)
    yield from _of_roles(spec)
    yield from _of_descriptions(spec)
    yield from _of_files(spec)
    yield from _of_history(spec)
    yield from _of_skipped_lines(spec)
    yield from spec.decide.faults(spec.scale)
    for value in spec.ungraded:
        if value_key(value) in map(value_key, spec.scale):
            yield f"{value!r} is both on the scale and `ungraded`"
    if isinstance(spec.model.base, dict):
        for name in spec.model.base:
            if name not in spec.model_views:
                yield f"model.base names {name!r}, which is not a view"
    if spec.ids and not spec.case:
        yield "`ids` is about the id columns, so `case` must name them"


def used_columns(spec: Spec) -> set[str]:
    """The `name_key` of every column that has a role."""
    return set(map(name_key, column_names(spec)))


def column_names(spec: Spec) -> list[str]:
    """Every column that has a role."""
    used = [*spec.feature_names, *spec.grade_columns, *spec.case, *spec.where, spec.group]
    for view in spec.views.values():
        used += [view.nested, view.present, *view.where]
    used += spec.lookup_keys
    for file in spec.files.values():
        used += file.where
    if spec.split:
        used.append(spec.split.column)
    if spec.history:
        used += spec.history.columns
    used += spec.decide.needs
    return list(dict.fromkeys(filter(None, used)))


def _of_views(spec: Spec) -> Iterator[str]:
    for name, view in spec.views.items():
        if view.nested and (view.data or not spec.data):
            yield f"view {name!r} is `nested` in the cases, so the spec must have the `data`"
        elif not view.data and not spec.data:
            yield f"view {name!r} has no table: give it `data`, or give the spec `data`"
        if view.data and not spec.case:
            yield f"view {name!r} has its own table, so `case` must name the id columns"
        if not view.features and not _needs_no_features(spec, name):
            yield f"view {name!r} needs `features`, or else `present` and `shared` columns"
        if view.absent is not None and not view.present:
            yield f"view {name!r} has `absent` values but no `present` column"
        if view.read and not view.data:
            yield f"view {name!r} has `read` options but no `data` of its own"
        if view.from_cases and not (view.has_table and spec.data):
            yield f"view {name!r} has `from_cases`, so it and the spec must each have `data`"
        if not set(view.from_cases) <= set(view.features):
            yield f"`from_cases` of view {name!r} must list some of its `features`"


def _needs_no_features(spec: Spec, name: str) -> bool:
    """Whether something else says which cases have a finding, and gives it something to go by."""
    if spec.history and name == TRACK_RECORD:
        return True
    view = spec.views[name]
    return bool((view.present or view.has_table or view.where) and (spec.shared or view.earlier))


def _of_roles(spec: Spec) -> Iterator[str]:
    features = {name_key(column) for column in spec.feature_names}
    if len(features) < len(spec.feature_names):
        yield "one feature is spelt in two ways"
    for column in spec.grade_columns:
        if name_key(column) in map(name_key, spec.features_known_before):
            yield f"{column!r} holds grades, so it cannot also be a feature"
    for column in spec.decide.needs:
        if name_key(column) in map(name_key, spec.grade_columns):
            yield f"{column!r} holds grades, which new cases lack, so a decision cannot read it"
        elif name_key(column) in features and column not in spec.feature_names:
            yield f"`decide` must spell {column!r} as the features do"


def _of_descriptions(spec: Spec) -> Iterator[str]:
    used = used_columns(spec)
    of_files = [column for file in spec.files.values() for column in file.columns]
    for column in [*spec.columns, *of_files]:
        if name_key(column) not in used:
            yield f"`columns` describes {column!r}, which is neither a feature nor otherwise used"
    features = set(map(name_key, spec.feature_names))
    for column, keys in spec.columns.items():
        if keys.direction and name_key(column) in used - features:
            yield f"{column!r} is no feature, so it cannot have a `direction`"
    claims = Counter(key for found in spec.aliases.values() for key in set(map(name_key, found)))
    for column, aliases in spec.aliases.items():
        for key in map(name_key, aliases):
            if key != name_key(column) and (key in used or claims[key] > 1):
                yield f"an alias of {column!r} is also the name or an alias of another column"


def _of_files(spec: Spec) -> Iterator[str]:
    for name, file in spec.files.items():
        for column, keys in file.columns.items():
            kind = spec.column_spec(column).declared_type
            if keys.encoder or keys.type not in (None, kind):
                yield f"{name!r} gives {column!r} a type or encoder; those go under `columns`"
            elif keys.direction:
                yield f"{name!r} gives {column!r} a direction; that goes under `columns`"
            elif kind and not keys.suits(type_named(kind)):
                yield f"{name!r} gives {column!r} a key that its type, {kind}, does not take"


def _of_history(spec: Spec) -> Iterator[str]:
    if spec.history is None:
        for name in spec.earlier_views:
            yield f"view {name!r} has `earlier`, so the spec needs history: {{of: THING, at: DATE}}"
        return
    at = spec.history.at
    features = {name_key(column): column for column in spec.feature_names}
    if name_key(at) in map(name_key, spec.history.of):
        yield "`history` needs one column for the thing, and another for the date"
    if spec.case and {*map(name_key, spec.case)} <= {*map(name_key, spec.history.of)}:
        yield f"a thing has several cases, so `case` must tell them apart: add {at!r} to it"
    if features.get(name_key(at), at) != at:
        yield f"`history` must spell {at!r} as the features do"
    if spec.column_spec(at).declared_type not in (None, "date", "number"):
        yield f"{at!r} says when a case was, so its type must be date or number"
    if spec.split and name_key(spec.split.column) != name_key(at):
        yield f"with `history`, the holdout goes by {at!r}, so split.column must be that column"
    if TRACK_RECORD in spec.views and any(spec.views[TRACK_RECORD].model_dump().values()):
        yield f"`history` adds the view {TRACK_RECORD!r}, so yours needs another name"


def _of_skipped_lines(spec: Spec) -> Iterator[str]:
    """`skip_lines` must name its files, as lines that were counted in one are wrong in another."""
    views = spec.views.values()
    read_as_usual = [*spec.data, *(entry for view in views if not view.read for entry in view.data)]
    yield from _of_lines_in(spec, spec.read, read_as_usual)
    for view in views:
        if view.read:
            yield from _of_lines_in(spec, view.read, view.data)


def _of_lines_in(spec: Spec, read: ReadOptions, data: list[str | Query]) -> Iterator[str]:
    paths = list(dict.fromkeys(entry for entry in data if isinstance(entry, str)))
    globs = [PurePath(path).name for path in paths if "*" in path]
    if isinstance(read.skip_lines, dict):
        for name in read.skip_lines:
            in_a_glob = any(names(glob, name) for glob in globs)
            if not in_a_glob and sum(names(name, path) for path in paths) != 1:
                yield f"skip_lines has {name!r}, which must name one of the files it is for"
    elif read.skip_lines and (len(paths) > 1 or globs):
        file = "FILE" if globs else spec.short_name(paths[0])
        example = f"{{{file}: {read.skip_lines}}}"
        yield f"there are several files, so skip_lines must name them, as in {example}"
