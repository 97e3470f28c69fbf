"""A spec for new cases: with other files, and held against the spec that a model was trained by."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from molcore import MolError
from molcore.errors import did_you_mean
from molcore_schemas._columns import reader_of
from molcore_schemas._columns.base import Convention
from molcore_schemas._problems import Problem
from molcore_schemas._spec.model import Spec


def with_data(spec: Spec, data: Sequence[str]) -> Spec:
    """The spec reading other files: FILE for the table of cases, VIEW=FILE for a view's own."""
    if not data:
        return spec
    own = [name for name, view in spec.views.items() if view.data]
    one_table = not spec.data and all(spec.views[v].data == spec.views[own[0]].data for v in own)
    files: dict[str | None, list[str]] = {}
    for item in data:
        view, equals, path = item.partition("=")
        if equals and not Path(item).exists():
            if view not in own:
                raise MolError(
                    f"--data: no view {view!r} has its own table.{did_you_mean(view, own)}"
                )
            files.setdefault(view, []).append(path)
        else:
            files.setdefault(own[0] if one_table else None, []).append(item)
    for view, other in itertools.product(own, list(files)):  # views that share a table
        if other and spec.views[view].where and spec.views[view].data == spec.views[other].data:
            files.setdefault(view, files[other])
    of_cases = spec.shared or any(view.from_cases for view in spec.views.values())
    needs_cases = bool(spec.data) and bool(of_cases or spec.history or len(own) < len(spec.views))
    # Cases that are yet to come have no findings for later ones to read.
    spare = [view for view in spec.earlier_views if None in files]
    missing = [f"--data {view}=FILE" for view in own if view not in [*files, *spare]]
    missing += ["--data FILE"] * (needs_cases and None not in files)
    if missing:
        raise MolError(
            "New cases need all their tables, or findings would be missed. "
            f"Add {', '.join(missing)}."
        )
    if None in files and not spec.data:
        raise MolError("This spec has no table of cases. Name each file's view: --data VIEW=FILE.")
    if not spec.history:
        return spec.for_other_files(files)
    bare = {v: spec.views[v].replace(from_cases=[], read=None) for v in spare if v not in files}
    return spec.replace(views=spec.views | bare).for_other_files(files).replace(recorded_by=spec)


def spec_changes(
    spec: Spec, trained: Spec, kinds: Mapping[str, str], conventions: Mapping[str, Convention]
) -> list[Problem]:
    """The columns whose cells `spec` reads as other values than training did.

    A key that only brings a new spelling to a known value is no change, and neither is anything
    under `files` or `read`, as those describe the new files.
    """
    found = [
        (column, what)
        for column, kind in kinds.items()
        for what in _of_column(spec, trained, column, kind, conventions.get(column))
    ]
    for name, then in trained.views.items():
        now = spec.views.get(name, then)
        if now.present != then.present or not set(then.absent or ()) <= set(now.absent or ()):
            found += [(then.present or now.present or name, f"`present` or `absent` of {name!r}")]
    remedy = "Train again, or put the key under `files` if only the new files need it."
    return [
        Problem("the spec", f"{what} is not as in training", remedy, column, code="spec-changed")
        for column, what in found
    ]


def _of_column(
    spec: Spec, trained: Spec, column: str, kind: str, convention: Convention | None
) -> Iterator[str]:
    then, now = trained.column_spec(column), spec.column_spec(column)
    markers, new_markers = (own.for_file(None).markers(column) for own in (trained, spec))
    reader = reader_of(kind)(column, then, markers, convention=convention)
    if (then.factor or 1) != (now.factor or 1):
        yield "its `factor`"
    if len({own.separator or reader.learned("separator", ";") for own in (then, now)}) > 1:
        yield "its `separator`"
    known = [*then.map, *reader.learned("names", ()), *filter(reader.was_value, now.map)]
    if any(now.translate(text) != then.translate(text) for text in known):
        yield "its `map`"
    added = [text for text in new_markers if text.lower() not in reader.blanks]
    dropped = {text.lower() for text in markers} - {text.lower() for text in new_markers}
    # A dropped word would be refused among numbers, or marked as a new category.
    if any(map(reader.was_value, set(added) - set(markers))) or any(
        any(map(str.isdecimal, text)) for text in dropped
    ):
        yield "its `missing`"
