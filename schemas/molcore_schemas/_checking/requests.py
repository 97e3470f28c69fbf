"""Requests to a model, in every shape that docs/serving.md describes, as tables for the reader."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from molcore import MolError
from molcore.columns import type_named
from molcore.errors import did_you_mean, listed
from molcore_schemas._checking.columns import Columns
from molcore_schemas._checking.given import Given
from molcore_schemas._checking.layouts import Layout, layouts
from molcore_schemas._checking.lookups import CurrentLookups
from molcore_schemas._checking.parsed import ParsedTable, Source
from molcore_schemas._checking.proofs import Entangled, OfStrangers, Proofs
from molcore_schemas._checking.reader import read_tables
from molcore_schemas._dataset import Dataset, Trained, case_headings
from molcore_schemas._history import with_history
from molcore_schemas._problems import DataError
from molcore_schemas._reading.objects import LISTS, Objects, holds_objects, places_among
from molcore_schemas._reading.wanted import Wanted
from molcore_schemas._spec.contradictions import column_names
from molcore_schemas._spec.model import LookupSpec
from molcore_schemas._spec.sections import TRACK_RECORD

CASES, HISTORY = "cases", "history"
_STRANGERS = OfStrangers()

_Tables = dict[str | None, Given]
"""The tables of a request: that of the cases under None, and those of findings by view."""


class RequestReader:
    """Reads the requests to one model.

    `lookups` say where the spec's lookups are today. Without them, requests bring those columns.
    """

    def __init__(self, trained: Trained, lookups: Sequence[LookupSpec] = ()) -> None:
        assert trained.spec is not None
        spec = trained.spec
        self._trained = trained
        self._spec = spec
        self._columns = Columns(spec, trained.kinds, trained.conventions)
        self._known = Wanted(optional=column_names(spec), aliases=spec.aliases)
        self._key = self._known.key
        self._declared_lookups = lookups
        self._lookups = CurrentLookups(spec, lookups)
        self._list_columns = {
            column for column, kind in trained.kinds.items() if type_named(kind).takes_lists
        }
        self._settings = {view: spec.for_file(view) for view in (None, *spec.views)}
        self._layouts = cache(self._layouts_of)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return RequestReader, (self._trained, self._declared_lookups)

    def read(self, request: object) -> Dataset:
        """Check a request, and build its cases.

        Each finding is labelled by its place in the list or table that it came in. Under
        `history`, each case lists its earlier cases, or else they are among the others. A request
        that has them in neither place is refused.
        """
        given = self._tables(request)
        if self._spec.history and self._lists_histories(given):
            return self._read_with_histories(given)
        dataset, lacking = self._read(given)
        if not self._spec.history or not len(dataset):
            return with_history(dataset)
        if _has_earlier_cases(dataset):
            if lacking:
                raise _lacks(lacking[0])
        elif self._can_list_histories:
            raise self._lacks_history(given)
        return with_history(dataset)

    def listed_cases(self, request: object) -> list[Any] | None:
        """The cases of a request that is only a list of them, and so may be `read_together`."""
        if isinstance(request, dict) and list(request) == [CASES]:
            request = request[CASES]
        return request if isinstance(request, list) and request and not self._spec.history else None

    def read_together(self, requests: Sequence[list[Any]]) -> tuple[Dataset, list[pd.Index]] | None:
        """Read several lists of cases as one. Also returns the ids that each would have alone.

        It is None if one is faulty or unlike the others, or if their cells bear on each other.
        """
        try:
            given = self._tables(list(chain.from_iterable(requests)))
            dataset, _ = self._read(given, proofs=_STRANGERS)
        except (MolError, Entangled):
            return None
        edges = list(accumulate(map(len, requests), initial=0))
        if edges[-1] != len(dataset):
            return None
        ids = dataset.cases.ids
        if ids.name in given[None].added:  # each numbers its rows from 0
            return dataset, [ids[: len(request)] for request in requests]
        return dataset, [ids[start:end] for start, end in pairwise(edges)]

    def nested_fields(self, earlier: bool = False) -> dict[str | None, list[str]]:
        """What a case (None) and each view's findings must have, when cases list their findings.

        With `earlier`, it is what each of the cases under its `history` must have.
        """
        spec = self._spec
        fields = {}
        for layout, wanted in self._layouts(frozenset([None, *spec.views]), (), ()):
            view = layout.view
            if view == TRACK_RECORD or (view and earlier != (view in spec.earlier_views)):
                continue
            spare = set(self._unneeded_grades if earlier else layout.optional_columns)
            if view:
                spare.add(self._implied_column(view))
            elif earlier:
                spare |= {*spec.features_known_before, *spec.timing.of} - {spec.timing.at}
            fields[view] = [column for column in wanted.required if column not in spare]
        return fields

    def _keys(self, columns: Iterable[str]) -> set[str]:
        return {self._key(column) for column in columns}

    def _tables(self, request: object) -> _Tables:
        views = self._spec.views
        if not isinstance(request, Mapping):
            table = self._given(CASES, request)
            return {self._view_of_sole_table(table): table}
        if not request:
            raise MolError(f"The request needs the field {CASES!r}, or a table for each view.")
        for name in request:
            if name != CASES and name not in views:
                hint = did_you_mean(name, [CASES, *views])
                raise MolError(
                    f"The request has the field {name!r}, which is not {CASES!r} or a view.{hint}"
                )
        return {
            None if name == CASES else name: self._given(name, rows)
            for name, rows in request.items()
        }

    def _given(self, name: str, rows: Any) -> Given:
        return Given(name, rows, self._known)

    def _view_of_sole_table(self, table: Given) -> str | None:
        """A frame with ids is the table of the only view, if that has one. Else it is of cases."""
        spec = self._spec
        view, *others = spec.views
        if others or not spec.views[view].data or table.source is not Source.FRAME:
            return None
        has_ids = self._keys(spec.case) <= table.fields
        return view if has_ids and not self._listing_field(view, table) else None

    def _lists_histories(self, given: _Tables) -> bool:
        return None in given and HISTORY in given[None].fields and self._can_list_histories

    @cached_property
    def _can_list_histories(self) -> bool:
        """Whether the name of the field `history` is free."""
        return HISTORY not in self._keys([*self._trained.kinds, *self._spec.views])

    def _lacks_history(self, given: _Tables) -> MolError:
        """Without this refusal, every thing in the request would pass for a new one."""
        fields = sorted(given[None].fields) if None in given else []
        close = [field for field in fields if did_you_mean(field, [HISTORY])]
        return MolError(
            f"The request lacks the field {HISTORY!r}, and none of its rows is an earlier case of "
            "another. List each case's earlier cases there, or give [] for a thing that has none."
            + (f" Is {close[0]!r} a misspelling of it?" if close else ""),
            code="missing-column",
        )

    def _read_with_histories(self, given: _Tables) -> Dataset:
        """Make each case a thing of its own, so that two of them may list the same history."""
        # A CSV body can say that a thing is new only as text.
        cells = given[None].cells(HISTORY)
        cells = [[] if isinstance(cell, str) and cell.strip() == "[]" else cell for cell in cells]
        n_cases = len(cells)
        histories, owners = Objects(cells, lambda row: f"{CASES}[{row}]").listed(HISTORY, cells)
        rows = [self._defaults_of_earlier_cases | dict(row) for row in histories.rows]
        dataset, _ = self._read(given)
        earlier: _Tables = {None: self._given(HISTORY, Objects(rows, histories.place))}
        records, lacking = self._read(earlier, by_row=True)
        if lacking and rows:
            raise _lacks(lacking[0])
        groups = dataset.when.names if dataset.cases.groups is None else dataset.cases.groups
        return with_history(
            _as_things(dataset, np.arange(n_cases), groups), _as_things(records, owners, groups)
        )

    @cached_property
    def _defaults_of_earlier_cases(self) -> dict[str, object]:
        """The fields that an earlier case may leave out, as no forecast reads them of it."""
        spec = self._spec
        read = {column for view in spec.earlier_views for column in spec.views[view].features}
        unread = {*spec.features_known_before, *spec.decide.needs} - {*read, spec.timing.at}
        defaults: dict[str, object] = dict.fromkeys(unread)
        for name, view in spec.views.items():
            if view.has_table and not view.earlier:
                defaults[view.nested or name] = []
        return defaults | dict.fromkeys(spec.timing.of, "thing")

    @cached_property
    def _unneeded_grades(self) -> set[str | None]:
        """The columns of grades that a history can do without."""
        spec = self._spec
        columns = {spec.at_least, spec.at_most}
        if spec.label:
            columns |= {view.grade for view in spec.views.values() if not view.earlier}
        return columns

    def _read(
        self, given: _Tables, by_row: bool = False, proofs: Proofs | None = None
    ) -> tuple[Dataset, list[str]]:
        """Read the tables as recorded. Also returns the absent fields that earlier cases need.

        With `by_row`, they are earlier cases, whose ids and things are ignored.
        """
        id_columns = self._id_columns(given, by_row)
        if None in given:
            self._unnest(given)
        lacking = []
        for view in self._spec.views:
            if self._lacks_earlier_findings(view, given):
                given[view] = self._given(view, [])
                lacking.append(view)
            self._check_view(view, given)

        nested = tuple(view for view, table in given.items() if table.owners is not None)
        tables: list[ParsedTable] = []
        for layout, wanted in self._layouts(frozenset(given), tuple(id_columns), nested):
            table = given[layout.view]
            tables.append(self._opened(layout, wanted, table))
            tables[-1].proofs = proofs
            if table.owners is not None:
                tables[-1].list_in(tables[0], table.owners)
        if self._declared_lookups:
            made_up = self._spec.timing.of if by_row else []
            self._lookups.current().join(tables, _lacking, but=made_up)
        for parsed in tables:
            absent = parsed.layout.lacking(parsed.table.has)
            parsed.fill_in(absent)
            self._require_columns(parsed, given[parsed.layout.view])
            if len(parsed):
                lacking += [column for column in absent if column not in self._unneeded_grades]
        return read_tables(self._spec, tables, self._columns), lacking

    def _require_columns(self, parsed: ParsedTable, given: Given) -> None:
        table = parsed.table
        required = list(table.wanted.required)
        if len(given) and given.listed_in != given.name:  # the list may hold other findings too
            required += parsed.view_filter
        missing = [column for column in required if not table.has(column)]
        if not missing:
            return
        remedy = ""
        keys = self._spec.lookup_keys
        if keys and not self._declared_lookups:
            remedy = " Unless the model is opened by its spec, a lookup's columns are needed too."
        elif keys and not all(map(parsed.has_key, keys)):
            remedy = f" For the columns of a lookup, its key is enough: {listed(keys)}."
        if given.source is Source.REQUEST:
            raise given.lacks(missing[0], remedy=remedy)
        problems = map(parsed.lacks, missing)
        raise DataError([replace(each, remedy=each.remedy + remedy) for each in problems])

    def _id_columns(self, given: _Tables, by_row: bool) -> list[str]:
        """The columns that name the cases. A sole table of cases without ids gets row numbers."""
        spec = self._spec
        if list(given) != [None]:
            return spec.case or ["row"]
        # Under `history`, an id column may be there as the thing or the date.
        of_history = spec.history.columns if spec.history else []
        only_ids = [column for column in spec.case if column not in of_history] or spec.case
        cases = given[None]
        if not by_row and self._keys(only_ids) & cases.fields:
            return spec.case
        (column,) = case_headings(["row"], reserved=self._keys(spec.feature_names))
        cases.added[column] = pa.array(np.arange(len(cases)))
        return [column]

    def _layouts_of(
        self, tables: frozenset[str | None], id_columns: Sequence[str], nested: Sequence[str]
    ) -> list[tuple[Layout, Wanted]]:
        """The layout of each table in a request that has these, and the columns to look for."""
        spec = self._spec
        for_decisions = [
            column for column in spec.decide.needs if column not in self._trained.kinds
        ]
        found = []
        for layout in layouts(spec, graded=False, tables=tables, case=id_columns, listed=nested):
            required = list(layout.required)
            if layout.view is None or None not in tables:
                required += for_decisions
            filters = [*spec.where, *spec.views[layout.view].where] if layout.view else []
            optional = [*filters, spec.group] if spec.group else filters
            keys = [column for lookup in self._declared_lookups for column in lookup.key]
            wanted = Wanted(list(dict.fromkeys(required)), optional, spec.aliases, spare=keys)
            found.append((layout, wanted))
        return found

    def _opened(self, layout: Layout, wanted: Wanted, given: Given) -> ParsedTable:
        settings = self._settings[layout.view]
        table = given.table(wanted, settings.read, self._list_columns)
        if given.owners is not None:
            places = places_among(given.owners)
        else:  # in a row of the table of cases, a finding is the first of its view
            places = table.lines if layout.view else np.zeros_like(table.lines)
        return ParsedTable(self._spec, layout, settings, table, source=given.source, places=places)

    def _unnest(self, given: _Tables) -> None:
        """Make a table of the findings that the cases list for each view."""
        cases = given[None]
        fields = {view: self._listing_field(view, cases) for view in self._spec.views}
        for view, field in fields.items():
            if cases.source is Source.REQUEST and not len(cases):
                given.setdefault(view, self._given(view, []))
            elif field and view in given:
                raise MolError(
                    f"The findings of {view!r} are given both in the cases and as a table."
                )
            elif field:
                is_as_in_files = field == self._spec.views[view].nested
                given[view] = cases.listed(field, view, self._known if is_as_in_files else None)
        cases.fields -= self._keys(filter(None, fields.values()))

    def _listing_field(self, view: str, cases: Given) -> str | None:
        """The field in which the cases list their findings of this view, if they do."""
        nested = self._spec.views[view].nested
        if nested and cases.has(nested):
            if nested != view and cases.has(view) and self._lists_findings(view, cases):
                raise MolError(f"The findings of {view!r} are given in {nested!r} too. Keep one.")
            return nested
        return view if cases.has(view) and self._lists_findings(view, cases) else None

    def _lists_findings(self, view: str, cases: Given) -> bool:
        """Whether the cases' field that is named like the view lists findings."""
        lists = (cell for cell in cases.cells(view) if isinstance(cell, (*LISTS, dict)))
        if view not in self._list_columns:
            return next(lists, None) is not None
        if any(map(holds_objects, lists)):
            return True
        # The view is named like a column of tags. These are its tags, if the rest is here too.
        return not self._keys(self._spec.views[view].features) <= cases.fields

    def _implied_column(self, name: str) -> str | None:
        """The view's `present` column, if listing a finding says all that it would."""
        view = self._spec.views[name]
        return None if view.has_table or view.present in self._trained.kinds else view.present

    def _features_beside(self, name: str, given: _Tables) -> list[str]:
        """The features of a view's own findings that stand in the table of cases."""
        view = self._spec.views[name]
        # A record may have a field of the same name as its findings do, and theirs wins.
        fields = given[None].fields if None in given and not view.nested else set()
        return [
            column
            for column in view.features
            if self._key(column) in fields and column not in view.from_cases
        ]

    def _lacks_earlier_findings(self, name: str, given: _Tables) -> bool:
        """Whether the cases say nothing of an `earlier` view, as cases that are to come do not."""
        view = self._spec.views[name]
        if not (view.earlier and view.has_table) or name in given or None not in given:
            return False
        return not self._features_beside(name, given)

    def _check_view(self, name: str, given: _Tables) -> None:
        """See that the view's findings are in exactly one place, or some would be ignored."""
        spec = self._spec
        beside = self._features_beside(name, given)
        if name not in given:
            if None in given and (
                not spec.views[name].has_table or (beside and self._is_distinct(name))
            ):
                return
            field = spec.views[name].nested or name
            raise MolError(f"The request lacks the field {field!r}. List its findings, or give [].")
        for column in beside:
            if column not in self._read_from_cases(given):
                raise MolError(
                    f"The field {column!r} belongs in the findings of {name!r}, not beside."
                )
        present = self._implied_column(name)
        if present and self._key(present) not in given[name].fields:
            given[name].added[present] = pa.repeat("yes", len(given[name]))

    def _is_distinct(self, name: str) -> bool:
        """Whether a row of a wide table shows if it has a finding of this view, or of another."""
        views = self._spec.views
        view = views[name]
        of_others = {column for other in views if other != name for column in views[other].features}
        of_its_findings = set(view.features) - set(view.from_cases)
        return bool(view.present or view.where or of_others.isdisjoint(of_its_findings))

    def _read_from_cases(self, given: _Tables) -> set[str]:
        """The ids and features that belong in the table of cases, beside these tables."""
        columns = {*self._spec.shared, *self._spec.case}
        for name, view in self._spec.views.items():
            columns.update(view.from_cases if name in given else view.features)
        return columns


def _lacking(table: ParsedTable) -> list[str]:
    """What a lookup may add. A request that has all it needs does not wait for one."""
    wanted = table.table.wanted
    if all(map(table.table.has, [*wanted.required, *table.view_filter])):
        return []
    of_cases = table.spec.where if table.layout.view else {}
    return [name for name in wanted.all if not table.table.has(name) and name not in of_cases]


def _has_earlier_cases(dataset: Dataset) -> bool:
    """Whether some thing has cases at several moments."""
    n_moments = pd.Series(dataset.when.end).groupby(dataset.when.thing).nunique()
    return bool(n_moments.max() > 1)


def _lacks(name: str) -> MolError:
    return MolError(
        f"The request has earlier cases, but lacks the field {name!r}, which a forecast reads of "
        "them. Give null, or [] for findings, where nothing is known.",
        code="missing-column",
    )


def _as_things(dataset: Dataset, thing: np.ndarray, groups: np.ndarray) -> Dataset:
    """The same cases, as those of the things with these numbers.

    `groups` has each thing's group, so that a history which is listed often counts as one.
    """
    things = pd.DataFrame({CASES: pd.Categorical.from_codes(thing, range(len(groups)))})
    cases = dataset.cases.like(dataset.cases.by_view, dataset.cases.ids, groups[thing])
    return replace(dataset, cases=cases).with_facts(timeline=replace(dataset.when, things=things))
