"""A spec that reads today's files for a model whose views, features or types were others.

A stored model knows its files only by their names, so today's spec must say where they are.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from pathlib import Path

from molcore import MolError
from molcore.internal import name_key
from molcore_schemas._paths import expand, location, short_names, within
from molcore_schemas._reading.options import Query
from molcore_schemas._spec.columns import ColumnSpec, FileSpec
from molcore_schemas._spec.contradictions import used_columns
from molcore_schemas._spec.model import ModelSpec, Spec, ViewSpec

Entries = list[str | Query]


def as_trained(spec: Spec, trained: Spec, other_features: Collection[str]) -> Spec:
    """Today's `spec` with the views and features of a `trained` one.

    Today's keys say how the files are written now, so they hold, except for the `other_features`,
    which it lacks or takes for another type. Raises `MolError` if a table cannot be found.
    """
    views = {name: _view(spec, name, view) for name, view in trained.views.items()}
    keys_of_lookups = [lookup.key for lookup in spec.lookups]
    lookups = [
        lookup.replace(data=_located(lookup.data, spec))
        for lookup in trained.lookups
        if lookup.key not in keys_of_lookups
    ]
    changes = {
        "data": spec.data or _located(trained.data, spec),
        "views": views,
        "lookups": [*spec.lookups, *lookups],
        "model": ModelSpec(),
        **{key: getattr(trained, key) for key in ("shared", "history", "split", "group", "decide")},
    }
    used = used_columns(spec.model_copy(update=changes))
    described_today = used & used_columns(spec) - set(map(name_key, other_features))

    def columns(now: Spec | FileSpec, then: Spec | FileSpec) -> dict[str, ColumnSpec]:
        return _only(now.columns, described_today) | _only(then.columns, used - described_today)

    files = {
        name: file.replace(columns=columns(file, trained.files.get(name, FileSpec())))
        for name, file in spec.files.items()
    }
    return spec.replace(**changes, columns=columns(spec, trained), files=files)


def _view(spec: Spec, name: str, then: ViewSpec) -> ViewSpec:
    if name not in spec.views:
        return then.replace(data=_located(then.data, spec), base=None)
    now = spec.views[name]
    return now.replace(features=then.features, from_cases=then.from_cases, earlier=then.earlier)


def _only(columns: Mapping[str, ColumnSpec], keys: Collection[str]) -> dict[str, ColumnSpec]:
    return {name: column for name, column in columns.items() if name_key(name) in keys}


def _located(entries: Entries, spec: Spec) -> Entries:
    return [
        _query(entry, spec) if isinstance(entry, Query) else _file(entry, spec) for entry in entries
    ]


def _file(name: str, spec: Spec) -> str:
    """The spec's file or glob of that name, or else one that lies beside its files, or itself."""
    for entry, short in short_names(spec.listed_files).items():
        if short == name:
            return entry
    folders = [str(location(entry).parent) for entry in spec.listed_files]
    if spec.path:
        folders.append(str(Path(spec.path).parent))
    for folder in dict.fromkeys(folders):
        entry = within(folder, name)
        if any(location(path).exists() for path in expand(entry)):
            return entry
    raise MolError(f"{name} is not beside the spec or its files", code="unreadable-file")


def _query(stored: Query, spec: Spec) -> Query:
    """A stored query has no password, so it is put to a database that the spec still names."""
    database = {"url", "url_env"}
    for entry in spec.entries:
        if isinstance(entry, Query) and (
            entry.model_dump(include=database) == stored.model_dump(include=database)
        ):
            return entry.replace(query=stored.query)
    raise MolError("the spec no longer names the database of its query", code="unreadable-file")


def paths_by_name(spec: Spec) -> dict[str, str]:
    """The files of cases and findings, by the names that problems and `origins` give them."""
    paths = spec.replace(lookups=[]).paths()
    return {name: path for path, name in short_names(paths).items()}


def without_files(spec: Spec, paths: Collection[str]) -> Spec | None:
    """The spec without these files, or None if one of its tables would have none left."""

    def kept(entries: Entries) -> Entries:
        found: Entries = []
        for entry in entries:
            if isinstance(entry, Query) or set(expand(entry)).isdisjoint(paths):
                found.append(entry)
            else:
                found += [path for path in expand(entry) if path not in paths]
        return found

    tables = [spec.data, *(view.data for view in spec.views.values())]
    if any(entries and not kept(entries) for entries in tables):
        return None
    views = {name: view.replace(data=kept(view.data)) for name, view in spec.views.items()}
    return spec.replace(data=kept(spec.data), views=views)
