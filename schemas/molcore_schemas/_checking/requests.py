"""Requests to a model, in every shape that docs/serving.md describes, as tables for the reader."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from molcore import MolError
from molcore.errors import did_you_mean
from molcore_schemas._checking.columns import Columns
from molcore_schemas._checking.parsed import Layout, ParsedTable, layouts
from molcore_schemas._checking.reader import read_tables
from molcore_schemas._columns import reader_of
from molcore_schemas._columns.base import Convention
from molcore_schemas._dataset import Dataset
from molcore_schemas._history.describing import with_history
from molcore_schemas._reading.table import Wanted
from molcore_schemas._reading.typed import holds_objects, read_frame, read_records
from molcore_schemas._spec.history import TRACK_RECORD
from molcore_schemas._spec.model import Spec

CASES, HISTORY = "cases", "history"


@dataclass
class _Given:
    """One table of a request: a frame or a list of objects.

    `fields` are the keys of its columns, and `added` has those that the request only implies.
    Findings that were listed in their cases have the row of their `case`, and their `places`.
    """

    rows: Any
    fields: set[str]
    added: dict[str, Any] = field(default_factory=dict)
    case: np.ndarray | None = None
    places: np.ndarray | None = None


class RequestReader:
    """Reads the requests to one model. The arguments are those of its training dataset."""

    def __init__(
        self,
        spec: Spec,
        kinds: Mapping[str, str],
        conventions: Mapping[str, Convention] | None = None,
    ) -> None:
        self._spec, self._kinds, self._conventions = spec, kinds, conventions or {}
        self._columns = Columns(spec, kinds, self._conventions)
        self._key = Wanted(aliases=spec.aliases).key
        self._lists = {column for column, kind in kinds.items() if reader_of(kind).takes_lists}
        self._settings = {view: spec.for_file(view) for view in (None, *spec.views)}
        self._shape, self._names = cache(self._shape_of), [*kinds, *spec.views]

    def __reduce__(self) -> tuple[Any, ...]:
        return RequestReader, (self._spec, self._kinds, self._conventions)

    def read(self, request: Any) -> Dataset:
        """Each finding is indexed by its place in the list or table that it came in.

        Under `history`, each case lists its earlier cases, or else they are among the others.
        """
        given = self._tables(request)
        if not self._spec.history:
            return self._read(given)[0]
        if None in given and HISTORY in given[None].fields - {*map(self._key, self._names)}:
            return self._read_with_histories(given)
        dataset, lacking = self._read(given)
        if lacking and pd.Series(dataset.when.end).groupby(dataset.when.thing).nunique().max() > 1:
            raise _lacks(lacking[0])
        return with_history(dataset)

    def _read_with_histories(self, given: dict[str | None, _Given]) -> Dataset:
        """Each case is a thing of its own, so that two of them may list the same history."""
        lists = [
            self._given(f"{CASES}[{i}].{HISTORY}", own).rows
            for i, own in enumerate(_cells(given[None], HISTORY))
        ]
        owners = np.repeat(np.arange(len(lists)), list(map(len, lists)))
        unread = [*self._spec.features_known_before, *self._spec.decide.needs]
        read = [c for view in self._spec.earlier_views for c in self._spec.views[view].features]
        blanks: dict[str, Any] = dict.fromkeys(set(unread) - {*read, self._spec.timing.at})
        blanks |= {name: [] for name, v in self._spec.views.items() if v.data and not v.earlier}
        blanks |= dict.fromkeys(self._spec.timing.of, "thing")
        rows = [blanks | dict(row) for row in chain.from_iterable(lists)]
        dataset = self._read(given)[0]
        records, lacking = self._read({None: self._given(HISTORY, rows)}, HISTORY, by_row=True)
        if lacking and rows:
            raise _lacks(lacking[0])
        return with_history(
            _as_things(dataset, np.arange(len(lists)), len(lists)),
            _as_things(records, owners, len(lists)),
        )

    def _read(
        self, given: dict[str | None, _Given], name: str = CASES, by_row: bool = False
    ) -> tuple[Dataset, list[str]]:
        """Also returns the fields that it lacks, and that earlier cases would need."""
        spec, lacking = self._spec, list[str]()
        case, cases = spec.case or ["row"], given.get(None)
        # Under `history`, an id column may be there as the thing or the date.
        ids = [
            c for c in spec.case if not spec.history or c not in spec.history.columns
        ] or spec.case
        if (
            cases
            and len(given) == 1
            and (by_row or not any(self._key(c) in cases.fields for c in ids))
        ):
            case = ["case_row" if "row" in map(self._key, spec.feature_names) else "row"]
            cases.added[case[0]] = pa.array(np.arange(len(cases.rows)))
        if cases:
            self._unnest(cases, given)
        for view, own_spec in spec.views.items():
            beside = cases and cases.fields & {
                *map(self._key, set(own_spec.features) - set(own_spec.from_cases))
            }
            if own_spec.earlier and own_spec.data and cases and view not in given and not beside:
                given[view], lacking = self._given(view, []), [*lacking, view]
            self._check_view(view, given)
        tables: list[ParsedTable] = []
        for layout, wanted in self._shape(frozenset(given), tuple(case)):
            own = given[layout.view]
            if own.case is not None:
                for column in case:
                    ids = tables[0].raw(column).array
                    known = ids.to_pylist()
                    own.added[column] = pa.array([known[i] for i in own.case.tolist()], ids.type)
            absent = layout.lacking(lambda column, own=own: self._key(column) in own.fields)  # type: ignore[misc]
            absent = [column for column in absent if column not in own.added]
            own.added |= {column: pa.repeat("", len(own.rows)) for column in absent}
            tables.append(self._table(layout.view or name, layout, wanted, own))
            tables[-1].filled_in = absent
            lacking += [c for c in absent if len(own.rows) and c not in self._unneeded]
        return read_tables(spec, tables, self._columns), lacking

    @cached_property
    def _unneeded(self) -> set[str | None]:
        """The columns of grades that a history can do without."""
        spec = self._spec
        of_findings = [
            view.grade for view in spec.views.values() if spec.label and not view.earlier
        ]
        return {spec.at_least, spec.at_most, *of_findings}

    def nested_fields(self, earlier: bool = False) -> dict[str | None, list[str]]:
        """What a case (None) and each view's findings must have, when cases list their findings.

        With `earlier`, it is what each of the cases under its `history` must have.
        """
        spec, fields = self._spec, {}
        for layout, wanted in self._shape(frozenset([None, *spec.views]), ()):
            view = layout.view
            if view == TRACK_RECORD or (view and earlier != (view in spec.earlier_views)):
                continue
            spare = {self._implied(view)} if view else set()
            spare |= self._unneeded if earlier else {*chain.from_iterable(layout.optional)}
            if earlier and not view:
                spare |= {*spec.features_known_before, *spec.timing.of} - {spec.timing.at}
            fields[view] = [column for column in wanted.required if column not in spare]
        return fields

    def _shape_of(
        self, tables: frozenset[str | None], case: Sequence[str]
    ) -> list[tuple[Layout, Wanted]]:
        spec, found = self._spec, []
        needs = [column for column in spec.decide.needs if column not in self._kinds]
        for layout in layouts(spec, graded=False, tables=tables, case=case):
            filters = [*spec.where, *spec.views[layout.view].where] if layout.view else []
            required = [*layout.required, *(needs if not layout.view or None not in tables else [])]
            found.append((layout, Wanted(list(dict.fromkeys(required)), filters, spec.aliases)))
        return found

    def _table(self, name: str, layout: Layout, wanted: Wanted, own: _Given) -> ParsedTable:
        settings, rows = self._settings[layout.view], own.rows
        if isinstance(rows, pd.DataFrame) and rows.shape != (0, 0):
            rows = (
                rows.assign(**{column: np.asarray(cells) for column, cells in own.added.items()})
                if own.added
                else rows
            )
            table = read_frame(name, rows, wanted, settings.read)
        else:
            columns = [c for c in wanted.all if c in wanted.required or self._key(c) in own.fields]
            rows = rows if len(rows) else []
            table = read_records(name, rows, columns, own.added, self._lists, wanted, settings.read)
        places = table.lines * bool(layout.view) if own.places is None else own.places
        return ParsedTable(self._spec, layout, settings, table, places=places)

    def _tables(self, request: Any) -> dict[str | None, _Given]:
        views = self._spec.views
        if not isinstance(request, Mapping):
            given, (view, *others) = self._given(CASES, request), views
            # A frame with ids and a sole view's own columns is that view's table.
            of_view = isinstance(given.rows, pd.DataFrame) and not others and bool(views[view].data)
            of_view = of_view and {*map(self._key, self._spec.case)} <= given.fields
            return {view if of_view and not self._is_nested(view, given) else None: given}
        for key in request:
            if key != CASES and key not in views:
                hint = did_you_mean(key, [CASES, *views])
                raise MolError(
                    f"The request has the field {key!r}, which is not {CASES!r} or a view.{hint}"
                )
        if not request:
            raise MolError(f"The request needs the field {CASES!r}, or a table for each view.")
        return {
            None if key == CASES else key: self._given(key, own) for key, own in request.items()
        }

    def _given(self, name: str, rows: Any) -> _Given:
        if isinstance(rows, np.ndarray):
            rows = rows.tolist()
        if isinstance(rows, list) and all(issubclass(t, Mapping) for t in set(map(type, rows))):
            return _Given(rows, {self._key(str(name)) for name in set().union(*rows)})
        if not isinstance(rows, pd.DataFrame):
            if not (hasattr(rows, "__arrow_c_stream__") and hasattr(rows, "columns")):
                raise MolError(f"The field {name!r} must be a list of objects.")
            rows = pa.table(rows).to_pandas(types_mapper=pd.ArrowDtype)  # of Polars or Arrow
        return _Given(rows, {self._key(str(name)) for name in (*rows.columns, *rows.index.names)})

    def _unnest(self, cases: _Given, given: dict[str | None, _Given]) -> None:
        """Make a table of the findings that the cases list for each view."""
        for view in self._spec.views:
            if isinstance(cases.rows, list) and not cases.rows:
                given.setdefault(view, self._given(view, []))
            elif self._is_nested(view, cases):
                if view in given:
                    raise MolError(
                        f"The findings of {view!r} are given both in the cases and as a table."
                    )
                lists = _cells(cases, view)
                if set(map(type, lists)) != {list}:
                    lists = [
                        self._given(f"{CASES}[{i}].{view}", x).rows for i, x in enumerate(lists)
                    ]
                given[view] = own = self._given(view, list(chain.from_iterable(lists)))
                own.case = np.repeat(np.arange(len(lists)), list(map(len, lists)))
                own.places = np.arange(len(own.case)) - np.searchsorted(own.case, own.case)
                cases.fields.discard(self._key(view))

    def _is_nested(self, view: str, cases: _Given) -> bool:
        cells = _cells(cases, view) if self._key(view) in cases.fields else []
        lists = (cell for cell in cells if isinstance(cell, list | np.ndarray | dict))
        if view in self._lists and not any(map(holds_objects, lists := list(lists))):  # type: ignore[assignment]
            # The view is named like a column of tags. These are its tags, if the rest is here too.
            return not set(map(self._key, self._spec.views[view].features)) <= cases.fields
        return next(iter(lists), None) is not None

    def _implied(self, name: str) -> str | None:
        """The view's `present` column, if listing a finding says all that it would."""
        view = self._spec.views[name]
        return view.present if not view.data and view.present not in self._kinds else None

    def _check_view(self, name: str, given: dict[str | None, _Given]) -> None:
        """Its findings must be in exactly one place, or some would be ignored."""
        spec, view = self._spec, self._spec.views[name]
        beside = given[None].fields if None in given else set()
        found = [c for c in view.features if self._key(c) in beside and c not in view.from_cases]
        if name not in given:
            others = {c for other, own in spec.views.items() if other != name for c in own.features}
            own = set(view.features) - set(view.from_cases)
            told_apart = view.present or view.where or not others & own
            if None not in given or (view.data and not (found and told_apart)):
                raise MolError(
                    f"The request lacks the field {name!r}. List its findings, or give []."
                )
            return
        for column in found:
            uses = (v.from_cases if n in given else v.features for n, v in spec.views.items())
            if column not in chain(spec.shared, spec.case, *uses):
                raise MolError(
                    f"The field {column!r} belongs in the findings of {name!r}, not beside."
                )
        if (present := self._implied(name)) and self._key(present) not in given[name].fields:
            given[name].added[present] = pa.repeat("yes", len(given[name].rows))


def _lacks(name: str) -> MolError:
    return MolError(
        f"The request has earlier cases, but lacks the field {name!r}, which a forecast reads of "
        "them. Give null, or [] for findings, where nothing is known.",
        code="missing-column",
    )


def _as_things(dataset: Dataset, codes: np.ndarray, n_things: int) -> Dataset:
    things = pd.DataFrame({CASES: pd.Categorical.from_codes(codes, range(n_things))})
    return replace(dataset, timeline=replace(dataset.when, things=things))


def _cells(table: _Given, column: str) -> list[Any]:
    if isinstance(table.rows, pd.DataFrame):
        return list(table.rows.get(column, []))
    return [row.get(column) for row in table.rows]
