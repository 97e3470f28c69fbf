"""Requests to a model, in every shape that docs/serving.md describes, as tables for the reader."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from molcore import MolError
from molcore.columns import type_named
from molcore.errors import did_you_mean
from molcore_schemas._checking.columns import Columns
from molcore_schemas._checking.parsed import Layout, ParsedTable, Source, layouts
from molcore_schemas._checking.reader import read_tables
from molcore_schemas._dataset import Dataset, Trained, case_headings
from molcore_schemas._history import with_history
from molcore_schemas._reading.table import Wanted
from molcore_schemas._reading.typed import holds_objects, read_frame, read_records
from molcore_schemas._spec.sections import TRACK_RECORD

CASES, HISTORY = "cases", "history"


@dataclass
class _Given:
    """One table of a request.

    Attributes
    ----------
    rows : a data frame, or a list of objects.
    fields : the keys of its columns.
    added : the columns that the request only implies.
    case, places : for findings that were listed in their cases, the row of each one's case, and
        its place in that case's list.
    """

    rows: Any
    fields: set[str]
    added: dict[str, pa.Array] = field(default_factory=dict)
    case: np.ndarray | None = None
    places: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def cells(self, column: str) -> list[Any]:
        if isinstance(self.rows, pd.DataFrame):
            return list(self.rows.get(column, []))
        return [row.get(column) for row in self.rows]


_Tables = dict[str | None, _Given]
"""The tables of a request: that of the cases under None, and those of findings by view."""


class RequestReader:
    """Reads the requests to one model."""

    def __init__(self, trained: Trained) -> None:
        assert trained.spec is not None
        spec = trained.spec
        self._trained = trained
        self._spec = spec
        self._columns = Columns(spec, trained.kinds, trained.conventions)
        self._key = Wanted(aliases=spec.aliases).key
        self._list_columns = {
            column for column, kind in trained.kinds.items() if type_named(kind).takes_lists
        }
        self._settings = {view: spec.for_file(view) for view in (None, *spec.views)}
        self._layouts = cache(self._layouts_of)

    def __reduce__(self) -> tuple[type, tuple[Trained]]:
        return RequestReader, (self._trained,)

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

    def nested_fields(self, earlier: bool = False) -> dict[str | None, list[str]]:
        """What a case (None) and each view's findings must have, when cases list their findings.

        With `earlier`, it is what each of the cases under its `history` must have.
        """
        spec = self._spec
        fields = {}
        for layout, wanted in self._layouts(frozenset([None, *spec.views]), ()):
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

    def _given(self, name: str, rows: Any) -> _Given:
        """Check that the field `name` holds a table."""
        if isinstance(rows, np.ndarray):
            rows = rows.tolist()
        if isinstance(rows, list):
            if all(issubclass(kind, Mapping) for kind in set(map(type, rows))):
                return _Given(rows, self._keys(map(str, set().union(*rows))))
        elif isinstance(rows, pd.DataFrame):
            return _Given(rows, self._keys(map(str, [*rows.columns, *rows.index.names])))
        elif hasattr(rows, "__arrow_c_stream__") and hasattr(rows, "columns"):  # Polars or Arrow
            return self._given(name, pa.table(rows).to_pandas(types_mapper=pd.ArrowDtype))
        raise MolError(f"The field {name!r} must be a list of objects.")

    def _view_of_sole_table(self, table: _Given) -> str | None:
        """A frame with ids is the table of the only view, if that has one. Else it is of cases."""
        spec = self._spec
        view, *others = spec.views
        if others or not spec.views[view].data or not isinstance(table.rows, pd.DataFrame):
            return None
        has_ids = self._keys(spec.case) <= table.fields
        return view if has_ids and not self._is_nested(view, table) else None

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
        histories = self._checked_lists(HISTORY, cells)
        n_cases = len(histories)
        owners = np.repeat(np.arange(n_cases), [len(history) for history in histories])
        rows = [self._defaults_of_earlier_cases | dict(row) for row in chain(*histories)]
        dataset, _ = self._read(given)
        earlier: _Tables = {None: self._given(HISTORY, rows)}
        records, lacking = self._read(earlier, name=HISTORY, by_row=True)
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
        defaults |= {
            name: [] for name, view in spec.views.items() if view.data and not view.earlier
        }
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
        self, given: _Tables, name: str = CASES, by_row: bool = False
    ) -> tuple[Dataset, list[str]]:
        """Read the tables as recorded. Also returns the absent fields that earlier cases need.

        `name` is what messages call the table of cases. With `by_row`, any ids in it are ignored.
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

        tables: list[ParsedTable] = []
        for layout, wanted in self._layouts(frozenset(given), tuple(id_columns)):
            table = given[layout.view]
            if table.case is not None:  # listed findings get the ids of their cases
                for column in id_columns:
                    table.added[column] = tables[0].raw(column).array.take(table.case)
            absent = self._add_absent_columns(layout, table)
            if len(table):
                lacking += [column for column in absent if column not in self._unneeded_grades]
            parsed = self._opened(layout.view or name, layout, wanted, table)
            parsed.filled_in = absent
            tables.append(parsed)
        return read_tables(self._spec, tables, self._columns), lacking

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

    def _add_absent_columns(self, layout: Layout, table: _Given) -> list[str]:
        """Add the optional columns that the table lacks, with no value. Returns their names."""
        lacking = layout.lacking(lambda column: self._key(column) in table.fields)
        absent = [column for column in lacking if column not in table.added]
        table.added |= {column: pa.repeat("", len(table)) for column in absent}
        return absent

    def _layouts_of(
        self, tables: frozenset[str | None], id_columns: Sequence[str]
    ) -> list[tuple[Layout, Wanted]]:
        """The layout of each table in a request that has these, and the columns to look for."""
        spec = self._spec
        for_decisions = [
            column for column in spec.decide.needs if column not in self._trained.kinds
        ]
        found = []
        for layout in layouts(spec, graded=False, tables=tables, case=id_columns):
            required = list(layout.required)
            if layout.view is None or None not in tables:
                required += for_decisions
            filters = [*spec.where, *spec.views[layout.view].where] if layout.view else []
            optional = [*filters, spec.group] if spec.group else filters
            found.append((layout, Wanted(list(dict.fromkeys(required)), optional, spec.aliases)))
        return found

    def _opened(self, name: str, layout: Layout, wanted: Wanted, given: _Given) -> ParsedTable:
        settings = self._settings[layout.view]
        if isinstance(given.rows, pd.DataFrame) and given.rows.shape != (0, 0):
            source = Source.FRAME
            added = {column: np.asarray(cells) for column, cells in given.added.items()}
            frame = given.rows.assign(**added) if added else given.rows
            table = read_frame(name, frame, wanted, settings.read)
        else:
            source = Source.REQUEST
            columns = [
                column
                for column in wanted.all
                if column in wanted.required or self._key(column) in given.fields
            ]
            table = read_records(
                name,
                given.rows if len(given) else [],
                wanted,
                settings.read,
                columns=columns,
                added=given.added,
                list_columns=self._list_columns,
            )
        places = given.places
        if places is None:  # in a row of the table of cases, a finding is the first of its view
            places = table.lines if layout.view else np.zeros_like(table.lines)
        return ParsedTable(self._spec, layout, settings, table, source=source, places=places)

    def _unnest(self, given: _Tables) -> None:
        """Make a table of the findings that the cases list for each view."""
        cases = given[None]
        for view in self._spec.views:
            if isinstance(cases.rows, list) and not cases.rows:
                given.setdefault(view, self._given(view, []))
                continue
            if not self._is_nested(view, cases):
                continue
            if view in given:
                raise MolError(
                    f"The findings of {view!r} are given both in the cases and as a table."
                )
            lists = cases.cells(view)
            if set(map(type, lists)) != {list}:
                lists = self._checked_lists(view, lists)
            findings = self._given(view, list(chain.from_iterable(lists)))
            findings.case = np.repeat(np.arange(len(lists)), [len(listed) for listed in lists])
            first_of_case = np.searchsorted(findings.case, findings.case)
            findings.places = np.arange(len(findings)) - first_of_case
            given[view] = findings
            cases.fields.discard(self._key(view))

    def _checked_lists(self, name: str, cells: list[Any]) -> list[Any]:
        """The objects that each case lists in its field `name`."""
        return [self._given(f"{CASES}[{row}].{name}", cell).rows for row, cell in enumerate(cells)]

    def _is_nested(self, view: str, cases: _Given) -> bool:
        """Whether the cases list their findings of this view."""
        if self._key(view) not in cases.fields:
            return False
        lists = (cell for cell in cases.cells(view) if isinstance(cell, list | np.ndarray | dict))
        if view not in self._list_columns:
            return next(lists, None) is not None
        if any(map(holds_objects, lists)):
            return True
        # The view is named like a column of tags. These are its tags, if the rest is here too.
        return not self._keys(self._spec.views[view].features) <= cases.fields

    def _implied_column(self, name: str) -> str | None:
        """The view's `present` column, if listing a finding says all that it would."""
        view = self._spec.views[name]
        return None if view.data or view.present in self._trained.kinds else view.present

    def _features_beside(self, name: str, given: _Tables) -> list[str]:
        """The features of a view's own findings that stand in the table of cases."""
        view = self._spec.views[name]
        fields = given[None].fields if None in given else set()
        return [
            column
            for column in view.features
            if self._key(column) in fields and column not in view.from_cases
        ]

    def _lacks_earlier_findings(self, name: str, given: _Tables) -> bool:
        """Whether the cases say nothing of an `earlier` view, as cases that are to come do not."""
        view = self._spec.views[name]
        if not (view.earlier and view.data) or name in given or None not in given:
            return False
        return not self._features_beside(name, given)

    def _check_view(self, name: str, given: _Tables) -> None:
        """See that the view's findings are in exactly one place, or some would be ignored."""
        spec = self._spec
        beside = self._features_beside(name, given)
        if name not in given:
            if None in given and (
                not spec.views[name].data or (beside and self._is_distinct(name))
            ):
                return
            raise MolError(f"The request lacks the field {name!r}. List its findings, or give [].")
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
