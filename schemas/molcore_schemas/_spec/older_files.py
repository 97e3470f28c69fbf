"""Finds the tables of a stored model, which knows its files only by their names."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from molcore import MolError
from molcore_schemas._paths import expand, is_address, location, names, short_names, within
from molcore_schemas._reading.options import Query
from molcore_schemas._spec.columns import FileSpec
from molcore_schemas._spec.model import Spec

Entries = list[str | Query]


def located(stored: Entries, spec: Spec) -> Entries:
    """Where today's `spec` shows these tables to be. Raises `MolError` if one is not found."""
    return [_query(each, spec) if isinstance(each, Query) else _file(each, spec) for each in stored]


def own_tables(stored: Entries, todays: Entries, spec: Spec) -> Entries | None:
    """The `stored` tables, or `todays` if those only add to them. None if one is not found."""
    try:
        found = located(stored, spec)
    except MolError:
        return None
    is_covered = set(found) <= set(todays) or _tables(found) <= _tables(todays)
    return todays if found and is_covered else found


def has_file(trained: Spec, name: str) -> bool:
    """Whether a key of `files` names a file that the `trained` spec lists."""
    return any(names(name, listed) for listed in trained.listed_files)


def _tables(entries: Entries) -> set[str | Query]:
    return {
        table for each in entries for table in (expand(each) if isinstance(each, str) else [each])
    }


def _file(name: str, spec: Spec) -> str:
    """The spec's file or glob of that name, or else one beside it or its files, or a level down."""
    for entry, short in short_names(spec.listed_files).items():
        if short == name:
            return entry
    folders = [str(location(entry).parent) for entry in spec.listed_files]
    if spec.path:
        folders.append(str(Path(spec.path).parent))
    folders = list(dict.fromkeys(folders))
    beside = _matches(name, folders)
    local = [Path(folder) for folder in folders if not is_address(folder)]
    subfolders = {str(path) for folder in local for path in folder.glob("[!.]*/")}
    below = _matches(name, subfolders - set(folders))
    found = beside + below if len(below) == 1 else beside
    if found:
        # A name such as *.csv says little, so what would take in other tables' files comes last.
        return min(found, key=lambda entry: not set(expand(entry)).isdisjoint(spec.paths()))
    raise MolError(f"{name} is not beside the spec or its files", code="unreadable-file")


def _matches(name: str, folders: Collection[str]) -> list[str]:
    """The file or glob of that name in each folder that has one."""
    found = []
    for folder in folders:
        entry = within(folder, name)
        with suppress(PermissionError, MolError):
            if any(location(path).exists() for path in expand(entry)):
                found.append(entry)
    return found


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


def with_skipped_lines_by_file(spec: Spec) -> Spec:
    """The spec with `skip_lines` under `files`, where they hold whichever files come or go."""
    files = dict(spec.files)
    for view, entries in [(None, spec.data), *((name, v.data) for name, v in spec.views.items())]:
        if not spec.for_file(view).read.skip_lines:
            continue
        for path in _tables(entries):
            if isinstance(path, str):
                lines = spec.for_file(view, path).read.lines_to_skip(path)
                file = files.get(path, FileSpec())
                files[path] = file.replace(read=file.read.replace(skip_lines=lines))
    return spec.for_other_files().replace(files=files, answers=spec.answers, path=spec.path)
