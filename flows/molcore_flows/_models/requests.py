"""Requests to a model, in every shape that docs/serving.md describes.

Each shape is turned into tables, which go through the same parsing and checks as files do.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from molcore import Cases, MolError
from molcore.internal import did_you_mean, with_features
from molcore_flows._models.bundle import Bundle
from molcore_flows._models.replies import reply_frame
from molcore_schemas import Spec
from molcore_schemas.internal import QuickReader, Source, load_for_prediction, name_key, sources

CASES = "cases"
Tables = dict[str | None, Any]
"""Keyed by view, and by None for the table of cases. Each is a frame or a list of objects."""

_PLAIN = {str, int, float, bool, type(None)}


def answer(bundle: Bundle, request: Any) -> pd.DataFrame:
    """A row per case. `finding` is the deciding one's place in the list or table it came in."""
    return reply_frame(bundle.assess(RequestReader(bundle.spec, bundle.kinds).read(request)))


class RequestReader:
    """Reads the requests to one model. Unless `quick`, all take the way that files take."""

    def __init__(self, spec: Spec, kinds: dict[str, str], *, quick: bool = True) -> None:
        self._spec, self._kinds = spec, kinds
        self._quick = QuickReader(spec, kinds) if quick else None
        self._aliases = {
            name_key(alias): name_key(column)
            for column, aliases in spec.aliases.items()
            for alias in aliases
        }

    def read(self, request: Any) -> Cases:
        """Each finding is indexed by its place in the list or table that it came in."""
        spec, tables = self._spec, _tables(self._spec, request)
        places: dict[str, np.ndarray] = {}
        if None in tables:
            given = self._names(tables[None])
            if len(tables) == 1 and not any(self._key(column) in given for column in spec.case):
                name = "case_row" if "row" in map(name_key, spec.feature_names) else "row"
                spec = spec.model_copy(update={"case": [name]})
                tables[None] = _with_field(tables[None], name, range(len(tables[None])))
            places = self._unnest(spec, tables)
        for view in spec.views.keys() - places.keys():
            own = view in tables
            places[view] = np.arange(len(tables.get(view if own else None, ()))) * own
        spec = self._of_shape(spec, tables)
        columns = {s.view: self._columns(spec, s, tables[s.view]) for s in _sources(spec)}
        cases = self._quick.read(spec, columns, places) if self._quick else None
        return self._checked_as_files(spec, columns, places) if cases is None else cases

    def nested_fields(self) -> dict[str | None, list[str]]:
        """What a case (None) and each view's findings must have, when cases list their findings."""
        spec = self._of_shape(self._spec, {view: [] for view in (None, *self._spec.views)})
        implied = {name: view.present for name, view in spec.views.items() if self._implied(name)}
        return {
            source.view: [
                column
                for column in source.required
                if column in source.features
                or column not in (*spec.case, implied.get(source.view or ""))
            ]
            for source in _sources(spec)
        }

    def _checked_as_files(self, spec: Spec, tables: Tables, places: dict[str, np.ndarray]) -> Cases:
        frames = {
            view: pd.DataFrame(table, dtype=object) if isinstance(table, dict) else table
            for view, table in tables.items()
        }
        dataset = load_for_prediction(spec, self._kinds, frames)
        cases = dataset.cases
        for view in cases.views:
            table = cases.findings(view)
            rows = dataset.origins[view]["line"].to_numpy()[table.index]
            cases = with_features(cases, view, table.set_axis(places[view][rows]))
        return cases

    def _key(self, field: Any) -> str:
        """The same for all spellings and aliases of a column."""
        key = name_key(str(field))
        return self._aliases.get(key, key)

    def _names(self, table: Any) -> set[str]:
        """The keys of all the fields that a table has."""
        is_frame = isinstance(table, pd.DataFrame)
        fields = [*table.columns, *table.index.names] if is_frame else set().union(*table)
        return set(map(self._key, fields))

    def _unnest(self, spec: Spec, tables: Tables) -> dict[str, np.ndarray]:
        """Move the cases' lists of findings into tables. Returns each one's place in its list."""
        rows = tables[None]
        if not (nested := [view for view in spec.views if self._is_nested(view, rows)]):
            return {}
        if isinstance(rows, pd.DataFrame):
            rows = rows.reset_index(drop=rows.index.names == [None]).to_dict("records")
        id_keys, places = set(map(self._key, spec.case)), {}
        id_fields = [field for field in set().union(*rows) if self._key(field) in id_keys]
        ids = [{field: row[field] for field in id_fields if field in row} for row in rows]
        for view in nested:
            if view in tables:
                raise MolError(
                    f"The findings of {view!r} are given both in the cases and as a table."
                )
            lists = [_checked(f"{CASES}[{i}].{view}", row.get(view)) for i, row in enumerate(rows)]
            tables[view] = [
                {**finding, **case}
                for case, findings in zip(ids, lists, strict=True)
                for finding in findings
            ]
            places[view] = np.array([i for findings in lists for i in range(len(findings))], int)
        tables[None] = [{k: value for k, value in row.items() if k not in nested} for row in rows]
        return places

    def _is_nested(self, view: str, cases: Any) -> bool:
        is_frame = isinstance(cases, pd.DataFrame)
        cells = cases.get(view, []) if is_frame else [case.get(view) for case in cases]
        lists = [c for c in cells if c is not None and isinstance(c, list | np.ndarray | Mapping)]
        if self._kinds.get(view) == "tags" and not any(map(_holds_objects, lists)):
            # The view is named like a column of tags. These are its tags, if the rest is here too.
            return not set(map(self._key, self._spec.views[view].features)) <= self._names(cases)
        return bool(lists)

    def _implied(self, name: str) -> bool:
        """Whether listing a finding says all that the view's `present` column would."""
        view = self._spec.views[name]
        return bool(view.present and not view.data and view.present not in self._kinds)

    def _of_shape(self, spec: Spec, tables: Tables) -> Spec:
        """The spec that describes the request's shape, whichever shape training had."""
        views, beside = {}, self._names(tables.get(None, []))
        for name, view in spec.views.items():
            if name in tables:
                self._refuse_columns_beside(spec, name, tables, beside)
                if self._implied(name) and self._key(view.present) not in self._names(tables[name]):
                    tables[name] = _with_field(
                        tables[name], view.present, ["yes"] * len(tables[name])
                    )
                views[name] = view.model_copy(update={"data": [name]})
                continue
            if None not in tables or (view.data and not self._is_in_columns(name, beside)):
                raise MolError(
                    f"The request lacks the field {name!r}. List its findings, or give []."
                )
            views[name] = view.model_copy(update={"data": [], "read": None})
        update = {
            "views": views,
            "data": [CASES] if None in tables else [],
            "case": spec.case or ["row"],
            "invalid_rows": "fail",
        }
        return spec.model_copy(update=update)

    def _is_in_columns(self, name: str, given: set[str]) -> bool:
        """Whether a case's own fields hold a finding that is surely of this view."""
        views = self._spec.views
        view, own = views[name], set(views[name].features) - set(views[name].from_cases)
        others = {column for other in views if other != name for column in views[other].features}
        told_apart = view.present or view.where or not others & own
        return bool(told_apart) and any(self._key(column) in given for column in own)

    def _refuse_columns_beside(
        self, spec: Spec, view: str, tables: Tables, given: set[str]
    ) -> None:
        """A finding in the case's own fields would be ignored in favour of the view's list."""
        if not (found := [c for c in spec.views[view].features if self._key(c) in given]):
            return
        taken = {*spec.shared, *spec.case}
        for name, other in spec.views.items():
            taken.update(other.from_cases if name in tables else other.features)
        for column in found:
            if column not in taken:
                raise MolError(
                    f"The field {column!r} belongs in the findings of {view!r}, not beside."
                )

    def _columns(self, spec: Spec, source: Source, table: Any) -> Any:
        """A frame as it is; of a list of objects, the values of each field that is read."""
        if isinstance(table, pd.DataFrame) and (len(table.columns) or len(table)):
            return table
        filters = [*spec.where, *spec.views[source.view].where] if source.view else []
        given = self._names(table) if filters else set()
        wanted = [*source.required, *(column for column in filters if self._key(column) in given)]
        rows = table if isinstance(table, list) else []
        return {
            column: self._values(source.view or CASES, rows, column, wanted) for column in wanted
        }

    def _values(self, name: str, rows: list[Any], column: str, wanted: list[str]) -> list[Any]:
        """Every object must have every field: one that was left out would pass for no finding."""
        values = [
            row[column] if column in row else self._respelt(f"{name}[{i}]", row, column, wanted)
            for i, row in enumerate(rows)
        ]
        if not set(map(type, values)) <= _PLAIN:
            for number, value in enumerate(values):
                listed = isinstance(value, list | Mapping)
                if listed and (self._kinds.get(column) != "tags" or _holds_objects(value, list)):
                    what = (
                        "a list of texts" if self._kinds.get(column) == "tags" else "a single value"
                    )
                    raise MolError(f"{name}[{number}]: the field {column!r} must be {what}.")
        return values

    def _respelt(self, place: str, row: Mapping[Any, Any], column: str, wanted: list[str]) -> Any:
        found = [field for field in row if self._key(field) == self._key(column)]
        if not found:
            known = set(map(self._key, wanted))
            hint = did_you_mean(column, [field for field in row if self._key(field) not in known])
            raise MolError(f"{place} lacks the field {column!r}. Give null if it is empty.{hint}")
        if len(found) > 1:
            raise MolError(f"{place}: the field {column!r} must be a single value.")
        return row[found[0]]


def _sources(spec: Spec) -> list[Source]:
    return sources(spec, graded=False)


def _holds_objects(value: Iterable[Any], *others: type) -> bool:
    return isinstance(value, Mapping) or any(isinstance(item, (Mapping, *others)) for item in value)


def _with_field(table: Any, name: Any, values: Sequence[Any]) -> Any:
    if isinstance(table, pd.DataFrame):
        return table.assign(**{name: values}) if len(table.columns) or len(table) else table
    return [{**row, name: value} for row, value in zip(table, values, strict=True)]


def _tables(spec: Spec, request: Any) -> Tables:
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
    if None in tables and not len(tables[None]) and isinstance(tables[None], list):
        return {view: [] for view in spec.views} | tables  # no cases, so no findings to list
    return tables


def _checked(name: str, table: Any) -> Any:
    if isinstance(table, pd.DataFrame):
        return table
    if hasattr(table, "__arrow_c_stream__") and hasattr(
        table, "columns"
    ):  # a table of Polars or Arrow
        return pa.table(table).to_pandas(types_mapper=pd.ArrowDtype)
    if isinstance(table, np.ndarray):
        table = table.tolist()
    if not isinstance(table, list) or not all(isinstance(row, Mapping) for row in table):
        raise MolError(f"The field {name!r} must be a list of objects.")
    return table
