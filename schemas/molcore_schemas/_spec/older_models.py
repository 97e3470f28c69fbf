"""Specs that read today's files for a model that was trained by another spec.

A change to a spec may follow a change to the files, and then an older model needs it too. Or it may
be an idea to try, from which an older model must be spared. The spec does not say which, so this
gives the ways of reading that each would call for.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any

from molcore import MolError
from molcore.internal import name_key
from molcore_schemas._spec.columns import ColumnSpec, FileSpec
from molcore_schemas._spec.contradictions import column_names, used_columns
from molcore_schemas._spec.model import LookupSpec, ModelSpec, Spec, ViewSpec
from molcore_schemas._spec.older_files import (
    has_file,
    located,
    own_tables,
    with_skipped_lines_by_file,
)

Keys = dict[str, Any]
UNDESCRIBED = ColumnSpec()
NOT_FOR_READING = ("direction", "encoder", "pieces", "codebook")
"""The first three shape a model, and a code book has already been read into `map`."""


def as_today(spec: Spec, trained: Spec, other_features: Collection[str]) -> Spec:
    """Today's `spec` with the views and features of a `trained` one.

    Today's keys hold, except for the `other_features`, which it lacks or takes for another type.
    Raises `MolError` if a table cannot be found.
    """
    spec = with_skipped_lines_by_file(spec)
    return _joined(spec, trained, _todays_rows(spec, trained), other_features, own_cells=False)


def as_trained(spec: Spec, trained: Spec, other_features: Collection[str]) -> list[Spec]:
    """The further ways, if any, in which the `trained` keys pick the rows or read the cells."""
    if spec.for_storage() == trained.for_storage():
        return []
    spec = with_skipped_lines_by_file(spec)
    known = []
    with suppress(MolError):
        known.append(as_today(spec, trained, other_features).model_dump())
    ways = []
    for rows, own_cells in ((_todays_rows, True), (_own_rows, False), (_own_rows, True)):
        with suppress(MolError):
            way = _joined(spec, trained, rows(spec, trained), other_features, own_cells)
            if way.model_dump() not in known:
                known.append(way.model_dump())
                ways.append(way)
    return ways


def todays_names(spec: Spec, columns: Iterable[str]) -> list[str]:
    """What `spec` calls these columns. One that is now among another's `aliases` was renamed."""
    names = {name_key(name): name for name in column_names(spec)}
    for name, aliases in spec.aliases.items():
        names |= dict.fromkeys(map(name_key, aliases), names[name_key(name)])
    return [names.get(name_key(column), column) for column in columns]


def _todays_rows(spec: Spec, trained: Spec) -> Keys:
    """The keys that pick rows: today's, and the model's own for what has no successor."""
    views = {}
    for name, then in trained.views.items():
        now = next(iter(_successors(spec, trained, name)), None)
        views[name] = _like(now or then.replace(data=located(then.data, spec)), then)
    lookups = list(spec.lookups)
    for lookup in trained.lookups:
        if todays_names(spec, lookup.key) not in [each.key for each in spec.lookups]:
            with suppress(MolError):  # its columns may have moved to another table
                lookups.append(lookup.replace(data=located(lookup.data, spec)))
    data = spec.data or located(trained.data, spec)
    return {"data": data, "views": views, "lookups": lookups, "where": spec.where}


def _own_rows(spec: Spec, trained: Spec) -> Keys:
    """The keys that pick rows: the model's own, with today's tables where its own are gone."""
    views = {}
    for name, then in trained.views.items():
        now = spec.views.get(name, ViewSpec())
        data = own_tables(then.data, now.data, spec)
        if data is None:
            successors = _successors(spec, trained, name)
            data = list(dict.fromkeys(entry for view in successors for entry in view.data))
        read = (now.read or then.read) if data else None
        views[name] = _like(then.replace(data=data, read=read), then)
    lookups: list[LookupSpec] = []
    for lookup in trained.lookups:
        lookups += [each for each in _own_lookups(spec, lookup) if each not in lookups]
    # Without ids, nothing tells which cases the rows of another file are.
    data = own_tables(trained.data, spec.data, spec) if spec.case else None
    return {"data": data or spec.data, "views": views, "lookups": lookups, "where": trained.where}


def _own_lookups(spec: Spec, lookup: LookupSpec) -> list[LookupSpec]:
    """The model's lookup or, if its table is gone, today's with the same key."""
    alike = [each for each in spec.lookups if each.key == todays_names(spec, lookup.key)]
    data = own_tables(lookup.data, [], spec)
    if data is None:
        return alike
    return [each for each in alike if each.data == data] or [lookup.replace(data=data)]


def _successors(spec: Spec, trained: Spec, name: str) -> list[ViewSpec]:
    """Today's view of that name, and the new ones that it may have been renamed or split into."""
    features = set(todays_names(spec, trained.views[name].features))
    new = [view for other, view in spec.views.items() if other not in trained.views]
    namesake = [spec.views[name]] if name in spec.views else []
    return namesake + [view for view in new if features & set(view.features)]


def _like(view: ViewSpec, trained: ViewSpec) -> ViewSpec:
    """The view with the features of the trained one."""
    from_cases = trained.from_cases if view.has_table else []
    return view.replace(
        features=trained.features, from_cases=from_cases, earlier=trained.earlier, base=None
    )


def _joined(
    spec: Spec, trained: Spec, rows: Keys, other_features: Collection[str], own_cells: bool
) -> Spec:
    """The spec with these keys for its `rows`, and with keys for each column that it then has."""
    files = spec.files | trained.files if own_cells else spec.files
    changes = rows | {
        **{key: getattr(trained, key) for key in ("shared", "history", "split", "decide")},
        "group": trained.group and todays_names(spec, [trained.group])[0],
        "model": ModelSpec(),
        "missing": trained.missing if own_cells else spec.missing,
        "files": files,
    }
    used = column_names(spec.model_copy(update=changes))
    names = dict(zip(used, todays_names(spec, used), strict=True))
    known_today = used_columns(spec)
    unknown = [column for column in used if name_key(names[column]) not in known_today]
    foreign = {*unknown, *other_features}
    own = foreign | set(trained.feature_names if own_cells else ())

    def of_file(name: str) -> dict[str, ColumnSpec]:
        now, then = spec.files.get(name, FileSpec()), trained.files.get(name, FileSpec())
        is_old = name in trained.files or has_file(trained, name)
        return _columns(names, now, then, own if is_old else foreign)

    changes["files"] = {name: file.replace(columns=of_file(name)) for name, file in files.items()}
    return spec.replace(**changes, columns=_columns(names, spec, trained, own))


def _columns(
    names: Mapping[str, str], now: Spec | FileSpec, then: Spec | FileSpec, own: Collection[str]
) -> dict[str, ColumnSpec]:
    """The keys of these columns, which `names` maps to today's. The `own` ones are as `then`.

    Each answers to today's headers too.
    """
    taken = set(map(name_key, names))
    todays = {name_key(name): keys for name, keys in now.columns.items()}
    trained = {name_key(name): keys for name, keys in then.columns.items()}
    columns = {}
    for column, name in names.items():
        of_today = todays.get(name_key(name), UNDESCRIBED)
        keys = trained.get(name_key(column), UNDESCRIBED) if column in own else of_today
        headers = dict.fromkeys([name, *of_today.aliases, *keys.aliases])
        aliases = [header for header in headers if name_key(header) not in taken]
        keys = keys.replace(aliases=aliases, **dict.fromkeys(NOT_FOR_READING))
        if keys.model_dump(exclude_defaults=True):
            columns[column] = keys
    return columns
