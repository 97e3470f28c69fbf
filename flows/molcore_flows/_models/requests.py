"""Requests to a model, in every shape that docs/serving.md describes.

They go through the same parsing and checks as files do.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from molcore import Cases, MolError
from molcore.internal import did_you_mean, with_features
from molcore_flows._models.bundle import Bundle
from molcore_flows._models.replies import reply_frame
from molcore_schemas import Spec
from molcore_schemas.internal import Source, load_for_prediction, name_key, sources

CASES = "cases"
Tables = dict[str | None, Any]


def answer(bundle: Bundle, request: Any) -> pd.DataFrame:
    """A row per case. `finding` is the deciding one's place in the list or table it came in."""
    return reply_frame(bundle.assess(read_request(bundle, request)))


def nested_fields(spec: Spec) -> dict[str | None, list[str]]:
    """The fields that a case (None) and each view's findings need, when cases list findings."""
    nested = _reading(spec, {view: [] for view in (None, *spec.views)})
    implied = {name: [view.present] * _implied(spec, name) for name, view in spec.views.items()}
    return {
        source.view: [
            column
            for column in source.required
            if column not in (*nested.case, *implied.get(source.view or "", ()))
            or column in source.features
        ]
        for source in sources(nested, graded=False)
    }


def read_request(bundle: Bundle, request: Any) -> Cases:
    """Each finding is indexed by its place in the list or table that it came in."""
    spec, tables = bundle.spec, _tables(bundle.spec, request)
    places: dict[str, list[int]] = {}
    if None in tables:
        if len(tables) == 1 and not any(_has(tables[None], column) for column in spec.case):
            name = "case_row" if "row" in map(name_key, spec.feature_names) else "row"
            spec = spec.model_copy(update={"case": [name]})
            tables[None] = _with_field(tables[None], name, range(len(tables[None])))
        places = _unnest(spec, tables)
    spec = _reading(spec, tables)
    frames = {
        s.view: _frame(s.view or CASES, tables[s.view], _fields(spec, s, tables[s.view]))
        for s in sources(spec, graded=False)
    }
    dataset = load_for_prediction(spec, bundle.kinds, frames)
    cases = dataset.cases
    for view in cases.views:
        table = cases.findings(view)
        place = dataset.origins[view]["line"].to_numpy()[table.index] * (view in tables)
        place = np.array(places[view], dtype=int)[place] if view in places else place
        cases = with_features(cases, view, table.set_axis(place))
    return cases


def _with_field(table: Any, name: Any, values: Sequence[Any]) -> Any:
    if isinstance(table, pd.DataFrame):
        return table.assign(**{name: values}) if len(table.columns) or len(table) else table
    return [{**row, name: value} for row, value in zip(table, values, strict=True)]


def _tables(spec: Spec, request: Any) -> Tables:
    """Keyed by view, and by None for the table of cases. Each is a frame or a list of objects."""
    if not isinstance(request, Mapping):
        request = {CASES: request}
    tables: Tables = {}
    for key, table in request.items():
        if key != CASES and key not in spec.views:
            hint = did_you_mean(key, [CASES, *spec.views])
            raise MolError(
                f"The request has the field {key!r}, which is not {CASES!r} or a view.{hint}"
            )
        tables[None if key == CASES else key] = _checked(key, table)
    if not tables:
        raise MolError(f"The request needs the field {CASES!r}, or a table for each view.")
    return tables


def _checked(name: str, table: Any) -> Any:
    if isinstance(table, pd.DataFrame):
        return table
    if isinstance(table, np.ndarray):
        table = table.tolist()
    if not isinstance(table, list) or not all(isinstance(row, Mapping) for row in table):
        raise MolError(f"The field {name!r} must be a list of objects.")
    return table


def _has(table: Any, column: str) -> bool:
    names = (
        [*table.columns, *table.index.names]
        if isinstance(table, pd.DataFrame)
        else {k for row in table for k in row}
    )
    return name_key(column) in {name_key(str(name)) for name in names}


def _unnest(spec: Spec, tables: Tables) -> dict[str, list[int]]:
    """Move lists of findings out of the cases into tables. Returns each one's place in its list."""
    cases = tables[None]
    places: dict[str, list[int]] = {}
    columns = {
        view: cases.get(view, [])
        if isinstance(cases, pd.DataFrame)
        else [c.get(view) for c in cases]
        for view in spec.views
    }
    nested = [
        v
        for v, cells in columns.items()
        if any(isinstance(c, list | np.ndarray | Mapping) for c in cells)
    ]
    if not nested:
        return places
    rows = (
        cases.reset_index(drop=cases.index.names == [None]).to_dict("records")
        if isinstance(cases, pd.DataFrame)
        else cases
    )
    ids = [
        {k: v for k, v in row.items() if name_key(str(k)) in map(name_key, spec.case)}
        for row in rows
    ]
    for view in nested:
        if view in tables:
            raise MolError(f"The findings of {view!r} are given both in the cases and as a table.")
        lists = [_checked(f"{CASES}[{i}].{view}", row.get(view)) for i, row in enumerate(rows)]
        tables[view] = [
            {**finding, **case}
            for case, findings in zip(ids, lists, strict=True)
            for finding in findings
        ]
        places[view] = [place for findings in lists for place in range(len(findings))]
    tables[None] = [{key: value for key, value in row.items() if key not in nested} for row in rows]
    return places


def _reading(spec: Spec, tables: Tables) -> Spec:
    """The spec that describes the request's shape, whichever shape training had."""
    views = {}
    for name, view in spec.views.items():
        if name in tables:
            _refuse_columns_beside(spec, name, tables)
            if _implied(spec, name) and not _has(tables[name], view.present or ""):
                tables[name] = _with_field(tables[name], view.present, ["yes"] * len(tables[name]))
            views[name] = view.model_copy(update={"data": [name]})
            continue
        others = {
            column for other, v in spec.views.items() if other != name for column in v.features
        }
        told_apart = view.present or (view.features and not others & set(view.features))
        in_columns = None in tables and any(_has(tables[None], c) for c in view.features)
        if None not in tables or (view.data and not (told_apart and in_columns)):
            raise MolError(f"The request lacks the field {name!r}. List its findings, or give [].")
        views[name] = view.model_copy(update={"data": [], "read": None})
    update = {
        "views": views,
        "data": [CASES] if None in tables else [],
        "case": spec.case or ["row"],
        "invalid_rows": "fail",
    }
    return spec.model_copy(update=update)


def _implied(spec: Spec, name: str) -> bool:
    """Whether listing a finding says all that the view's `present` column would."""
    view = spec.views[name]
    return bool(view.present and not view.data and view.present not in spec.feature_names)


def _refuse_columns_beside(spec: Spec, view: str, tables: Tables) -> None:
    """A finding in the case's own fields would be ignored in favour of the view's list."""
    others = (c for name, v in spec.views.items() if name not in tables for c in v.features)
    taken = {*others, *spec.shared, *spec.case}
    for column in spec.views[view].features if None in tables else ():
        if column not in taken and _has(tables[None], column):
            raise MolError(f"The field {column!r} belongs in the findings of {view!r}, not beside.")


def _fields(spec: Spec, source: Source, table: Any) -> list[str]:
    filters = [column for column in spec.where if source.view and _has(table, column)]
    return list(dict.fromkeys([*source.required, *filters]))


def _frame(name: str, table: Any, required: list[str]) -> pd.DataFrame:
    """Every object must have every field: one that was left out would pass for an absent view."""
    if isinstance(table, pd.DataFrame):
        return table if len(table.columns) or len(table) else pd.DataFrame(columns=required)
    rows: list[list[Any]] = []
    keys = [name_key(column) for column in required]
    for number, row in enumerate(table):
        spellings: dict[str, list[Any]] = {}
        for field in row:
            spellings.setdefault(name_key(str(field)), []).append(field)
        rows.append([])
        for column, key in zip(required, keys, strict=True):
            found = [column] if column in row else spellings.get(key, [])
            if not found:
                hint = did_you_mean(column, [k for k in row if name_key(str(k)) not in keys])
                raise MolError(
                    f"{name}[{number}] lacks the field {column!r}. Give null if it is empty.{hint}"
                )
            if len(found) > 1 or isinstance(row[found[0]], list | Mapping):
                raise MolError(f"{name}[{number}]: the field {column!r} must be a single value.")
            rows[-1].append(row[found[0]])
    return pd.DataFrame(rows, columns=required, dtype=object)
