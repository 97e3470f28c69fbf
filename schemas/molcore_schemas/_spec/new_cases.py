"""A spec for new cases: with other files, and held against the spec that a model was trained by."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from molcore import MolError
from molcore.columns import Convention
from molcore.errors import did_you_mean
from molcore_schemas._paths import is_address
from molcore_schemas._problems import Problem
from molcore_schemas._spec.model import Spec

_Files = dict[str | None, list[str]]
"""Paths by view, and under None those of the table of cases."""


def with_data(spec: Spec, data: Sequence[str]) -> Spec:
    """The spec reading other files: FILE for the table of cases, VIEW=FILE for a view's own."""
    if not data:
        return spec
    files = _files_by_view(spec, data)
    # Cases that are yet to come have no findings for later ones to read.
    unneeded = spec.earlier_views if None in files else []
    _require_all_tables(spec, files, unneeded)
    if not spec.history:
        return spec.for_other_files(files)
    views = dict(spec.views)
    for name in unneeded:
        if name not in files:
            views[name] = views[name].replace(from_cases=[], read=None)
    return spec.replace(views=views).for_other_files(files).replace(recorded_by=spec)


def _views_with_tables(spec: Spec) -> list[str]:
    return [name for name, view in spec.views.items() if view.data]


def _files_by_view(spec: Spec, data: Sequence[str]) -> _Files:
    views = _views_with_tables(spec)
    tables = [spec.views[view].data for view in views]
    one_table = not spec.data and all(table == tables[0] for table in tables)
    files: _Files = {}
    for item in data:
        view, equals, path = item.partition("=")
        if not equals or is_address(item) or Path(item).exists():
            files.setdefault(views[0] if one_table else None, []).append(item)
        elif view in views:
            files.setdefault(view, []).append(path)
        else:
            hint = did_you_mean(view, views)
            raise MolError(f"--data: no view {view!r} has its own table.{hint}")
    for view, given in itertools.product(views, list(files)):  # views that share a table
        if given and spec.views[view].where and spec.views[view].data == spec.views[given].data:
            files.setdefault(view, files[given])
    return files


def _require_all_tables(spec: Spec, files: _Files, unneeded: list[str]) -> None:
    views = _views_with_tables(spec)
    missing = [f"--data {view}=FILE" for view in views if view not in [*files, *unneeded]]
    reads_cases = (
        spec.shared
        or spec.history
        or len(views) < len(spec.views)
        or any(view.from_cases for view in spec.views.values())
    )
    if spec.data and reads_cases and None not in files:
        missing.append("--data FILE")
    if missing:
        raise MolError(
            "New cases need all their tables, or findings would be missed. "
            f"Add {', '.join(missing)}."
        )
    if None in files and not spec.data:
        raise MolError("This spec has no table of cases. Name each file's view: --data VIEW=FILE.")


def spec_changes(
    spec: Spec, trained: Spec, kinds: Mapping[str, str], conventions: Mapping[str, Convention]
) -> list[Problem]:
    """The columns whose cells `spec` reads as other values than training did.

    A key that only brings a new spelling to a known value is no change, and neither is anything
    under `files` or `read`, as those describe the new files.
    """
    changes = []
    for column, kind in kinds.items():
        keys = _changed_keys(spec, trained, column, kind, conventions.get(column))
        changes += [(column, f"its `{key}`") for key in keys]
    for name, then in trained.views.items():
        now = spec.views.get(name, then)
        if now.present != then.present or not set(then.absent or ()) <= set(now.absent or ()):
            column = then.present or now.present or name
            changes.append((column, f"`present` or `absent` of {name!r}"))
    remedy = "Train again, or put the key under `files` if only the new files need it."
    return [
        Problem("the spec", f"{what} is not as in training", remedy, column, code="spec-changed")
        for column, what in changes
    ]


def _changed_keys(
    spec: Spec, trained: Spec, column: str, kind: str, convention: Convention | None
) -> Iterator[str]:
    then, now = trained.column_spec(column), spec.column_spec(column)
    reader = trained.for_file(None).reader(column, kind, convention=convention)

    def was_value(text: str) -> bool:
        return reader.kind.was_value(text, reader)

    yield from reader.kind.changed_options(reader, now.options_for(reader.kind))

    known = [*then.map, *reader.convention.get("names", ()), *filter(was_value, now.map)]
    if any(now.translate(text) != then.translate(text) for text in known):
        yield "map"

    markers = spec.for_file(None).markers(column)
    added = {text for text in markers if not reader.is_blank(text)} - set(reader.markers)
    dropped = {text.lower() for text in reader.markers} - {text.lower() for text in markers}
    # A dropped word would be refused among numbers, or marked as a new category.
    dropped_number = any(character.isdecimal() for text in dropped for character in text)
    if any(map(was_value, added)) or dropped_number:
        yield "missing"
