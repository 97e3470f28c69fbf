"""Reads the columns that `history` names, and joins new cases to those on record."""

from __future__ import annotations

from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from molcore import Cases
from molcore.internal import Findings
from molcore_schemas._checking import building
from molcore_schemas._checking.columns import Columns
from molcore_schemas._checking.extras import period_kind
from molcore_schemas._checking.ids import in_one_spelling, number_things
from molcore_schemas._checking.linking import Links
from molcore_schemas._checking.parsed import stacked
from molcore_schemas._dataset import Dataset, as_grades
from molcore_schemas._spec.history import TRACK_RECORD
from molcore_schemas._spec.model import Spec
from molcore_schemas._timeline import Timeline


def read_timeline(spec: Spec, links: Links, columns: Columns) -> Timeline:
    """A case with no thing or no moment is faulty: it would be missing from a history."""
    things = pd.DataFrame({column: _things(links, column) for column in spec.timing.of})
    return Timeline(
        things, *_moments(spec, spec.timing.at, links, columns), building.shared(spec, links)
    )


def _things(links: Links, column: str) -> pd.Categorical:
    codes, names = number_things(links.listing, column)
    of_case = np.full(len(links), -1)
    np.maximum.at(of_case, stacked([own.case for own in links.listing]), stacked(codes))
    for own, found in zip(links.listing, codes, strict=True):
        fault = "it is empty, so the case belongs to no history"
        remedy = "Fill it in, or set invalid_rows: skip."
        own.report(of_case[own.case] < 0, column, fault, remedy, "no-thing")
        fault, remedy = "the rows of one case name different things", "Correct one of them."
        own.report((found >= 0) & (found != of_case[own.case]), column, fault, remedy, "no-thing")
    return pd.Categorical.from_codes(of_case, pd.Index(names, dtype=object))


def _moments(spec: Spec, at: str, links: Links, columns: Columns) -> tuple[Any, Any]:
    """Each case's first and last moment. New cases' are read as those of training were."""
    tables, learned = links.listing, columns.conventions.setdefault(TRACK_RECORD, {})
    if at not in columns.kinds:
        columns.kinds[at] = learned.get("at") or period_kind(spec, at, tables)
        if "at" not in learned:
            columns.learn(at, tables)
    learned["at"], arrays = columns.kinds[at], []
    for own in tables:
        values, faults = (
            (own.values[at], []) if at in own.values else own.read(columns.reader(own, at))
        )
        arrays.append(values)
        for rows, *why in faults:
            own.report(rows, at, *why)
    start, end = (stacked(arrays)[links.first_rows] for _ in range(2))
    for extreme, moments in ((np.fmin, start), (np.fmax, end)):
        extreme.at(moments, stacked([own.case for own in tables]), stacked(arrays))
    for own in tables:
        fault = "it is empty, so it is not known which cases came before this one"
        remedy = "Fill it in, or set invalid_rows: skip."
        own.report(pd.isna(start)[own.case] & ~own.faulty, at, fault, remedy, "undated")
    return start, end


def have_happened(timeline: Timeline, links: Links) -> np.ndarray:
    """Which cases have been looked at, so that having no finding says something of them."""
    listed = not any(set(own.filled_in) & set(own.layout.features) for own in links.tables)
    past = timeline.end < np.datetime64(date.today()) if timeline.is_dated else True
    return np.full(len(links), listed) & past


def beside_records(new: Dataset, records: Dataset) -> tuple[Dataset, Dataset]:
    """The new cases, and all cases that may be their history, with their things spelt alike.

    Of a case that is in both, the new version counts unless it says less.
    """
    known, given = records.when.things.copy(), new.when.things.copy()
    for column in known:
        exact = new.spec.accepts("id-spelling", column)
        known[column], given[column] = in_one_spelling(
            known[column].array, given[column].array, exact
        )
    records = replace(records, timeline=replace(records.when, things=known))
    new = replace(new, timeline=replace(new.when, things=given))
    old_ids, new_ids = _identities(records), _identities(new)
    replaced = old_ids.isin(new_ids[new.ranks >= 0])
    kept = ~replaced & (
        (records.ranks >= 0) | ~old_ids.isin(new_ids[new.cases.counts().any(axis=1)])
    )
    joined = _joined(new[~new_ids.isin(old_ids[kept])], records[kept])
    return replace(new, origins=joined.origins), joined


def _identities(dataset: Dataset) -> pd.Index:
    """Numbers of rows say nothing in another file, and ids may start again in it."""
    spec = dataset.spec
    ids = (
        [dataset.keys.str.lower().str.lstrip("0")]
        if set(spec.case) - set(spec.timing.columns)
        else []
    )
    return pd.MultiIndex.from_arrays([dataset.when.thing, dataset.when.end, *ids])


def _joined(first: Dataset, second: Dataset) -> Dataset:
    """The rows that `first` was read from keep their numbers."""

    def rows(one: pd.DataFrame, other: pd.DataFrame, offset: int = 0) -> pd.DataFrame:
        columns = {c: stacked([_array(one[c]), _array(other[c])]) for c in one}
        return pd.DataFrame(columns, np.append(one.index, other.index + offset))

    views, origins = {}, {}
    for view, own in first.origins.items():
        origins[view] = rows(own, second.origins[view], len(own))
    for view in first.cases.views:
        one, other = first.cases, second.cases
        table = rows(one.findings(view), other.findings(view), len(first.origins[view]))
        owners = np.append(one.case_index(view), other.case_index(view) + len(first))
        ranks = np.append(first.finding_ranks[view], second.finding_ranks[view])
        views[view] = Findings(table, owners, pd.Series(as_grades(ranks, first.spec), table.index))
    early, late, keys = first.when, second.when, first.keys.append(second.keys)
    timeline = Timeline(
        pd.concat([early.things, late.things]),
        np.append(early.start, late.start),
        np.append(early.end, late.end),
        rows(early.shared, late.shared, len(first.origins[TRACK_RECORD])),
    )
    low, high = map(np.append, first.bounds, second.bounds)
    cases = Cases(views, keys, None, first.cases.types)
    return Dataset(first.spec, cases, low, high, keys, first.kinds, origins, timeline=timeline)


def _array(column: pd.Series) -> Any:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
