"""From linked tables to the parts of a `Dataset`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from pandas.api.internals import create_dataframe_from_blocks

from molcore import Cases
from molcore.internal import Findings
from molcore_schemas._checking.columns import Columns
from molcore_schemas._checking.ids import ROW, in_one_spelling, number_things
from molcore_schemas._checking.linking import NO_CASE, Links
from molcore_schemas._checking.parsed import ParsedTable, holders, stacked
from molcore_schemas._dataset import JOINT, Dataset, Timeline, as_grades
from molcore_schemas._reading.cells import matching
from molcore_schemas._spec.history import TRACK_RECORD
from molcore_schemas._spec.model import Spec


def case_ids(links: Links) -> tuple[pd.Index, pd.Index]:
    """The cases' ids, and the same as one text each."""

    def index(texts: Any, name: str) -> pd.Index:
        if links.tables[0].places is not None:  # a request's are few, and go back as they came
            return pd.Index(texts.to_numpy(zero_copy_only=False), object, False, name)
        return pd.Index(pd.array(texts, "str"), name=name)

    ids = [index(texts, name) for name, texts in links.ids.items()]
    if len(ids) == 1:
        return ids[0], ids[0]
    keys = pc.binary_join_element_wise(*links.ids.values(), JOINT)
    return pd.MultiIndex.from_arrays(ids), index(keys, "key")


def findings(spec: Spec, links: Links, view: str) -> Findings:
    """They are indexed by their row among all that were read, or by their place in a request."""
    tables = [own for own in links.tables if view in own.layout.views]
    case = stacked([own.case for own in tables])
    rows = np.flatnonzero(stacked([own.present[view] for own in tables]) & (case != NO_CASE))
    if (case[1:] < case[:-1]).any():
        rows = rows[np.argsort(case[rows], kind="stable")]
    case, columns, grades = case[rows], {}, None
    own_rows, of_cases = _as_slice(rows), _as_slice(links.first_rows[case])
    for column in dict.fromkeys([*spec.views[view].features, *spec.shared]):
        is_own = column in tables[0].values
        holders, at = (tables, own_rows) if is_own else (links.listing, of_cases)
        columns[column] = stacked([own.values[column] for own in holders]), at
    places = rows if tables[0].places is None else tables[0].places[rows]
    is_range = isinstance(_as_slice(places), slice)
    labels = pd.RangeIndex.from_range(range(len(rows))) if is_range else pd.Index(places)
    if view in tables[0].layout.grades:
        ranks = stacked([own.ranks[f"grade:{view}"] for own in tables])[rows]
        grades = pd.Series(as_grades(ranks, spec), index=labels)
    return Findings.sorted_by_case(_frame(columns, labels), case, grades)


def shared(spec: Spec, links: Links) -> pd.DataFrame:
    """Each case's shared features, indexed by its first row."""
    rows = links.first_rows
    columns = {c: (stacked([own.values[c] for own in links.listing]), rows) for c in spec.shared}
    return _frame(columns, pd.Index(rows))


def _as_slice(rows: np.ndarray) -> slice | np.ndarray:
    """Mostly the rows are the first ones in their order, and then nothing need be copied."""
    return slice(len(rows)) if (rows == np.arange(len(rows))).all() else rows


def _frame(columns: dict[str, tuple[Any, Any]], labels: pd.Index) -> pd.DataFrame:
    """A frame of each array's given rows, without the inference that takes pandas most time."""
    arrays, blocks = list(columns.values()), []
    if floats := [place for place, (values, _) in enumerate(arrays) if values.dtype == np.float64]:
        blocks += [(block := np.empty((len(floats), len(labels))), np.array(floats))]
        for row, (values, rows) in zip(block, (arrays[place] for place in floats), strict=True):
            row[:] = values[rows]
    for place, (values, rows) in enumerate(arrays):
        if place not in floats:
            own = values[rows]
            blocks += [(own[None] if isinstance(own, np.ndarray) else own, np.array([place]))]
    return create_dataframe_from_blocks(blocks, labels, _header(*columns).view())


@lru_cache(maxsize=1024)
def _header(*names: str) -> pd.Index:
    return pd.Index(names, dtype=object)


def origins(tables: list[ParsedTable]) -> pd.DataFrame:
    """The file and line of each row."""
    files = pd.Categorical([own.table.file for own in tables]).repeat(list(map(len, tables)))
    return pd.DataFrame({"file": files, "line": stacked([own.table.lines for own in tables])})


_DAY_AS_DIGITS = r"(?:19|20)[0-9]{2}(?:0[1-9]|1[0-2])[0-3][0-9]"


def case_extras(spec: Spec, links: Links, also: Sequence[str]) -> dict[str, pd.Series]:
    """The columns that decisions read, as categories; and `also`, in the type that each shows."""
    kinds: dict[str, str | None] = dict.fromkeys(also)
    kinds |= {c: "category" for c in spec.decide.needs if c not in spec.feature_names}
    extras = {column: _case_values(spec, links, column, kind) for column, kind in kinds.items()}
    if ROW in links.tables[0].ids:
        extras[ROW] = pd.Series(stacked([own.ids[ROW] for own in links.listing])[links.first_rows])
    return extras


def _case_values(spec: Spec, links: Links, column: str, kind: str | None) -> pd.Series:
    """Each different value that a case or one of its findings has, indexed by the case."""
    tables, columns = holders(links.tables, column), Columns(spec, {}, {})
    columns.infer(column, tables, kind)
    columns.learn(column, tables)
    arrays, faults = zip(*(own.read(columns.reader(own, column)) for own in tables), strict=True)
    if kind is None and any(faults):
        return _case_values(spec, links, column, "category")
    for own, found in zip(tables, faults, strict=True):
        for rows, *why in found:
            own.report(rows & ~own.faulty, column, *why)
    rows = pd.DataFrame({"case": stacked([own.case for own in tables]), "value": stacked(arrays)})
    rows = rows[rows["case"] != NO_CASE].dropna()
    if tables[0].layout.view:
        rows = rows.drop_duplicates().sort_values("case", kind="stable")
    return rows.set_index("case")["value"].rename(column)


def carried(links: Links, columns: Sequence[str]) -> pd.DataFrame | None:
    """Cells as they are written, a row per case. If its findings differ, a case has them all."""
    found = {}
    for column in columns:
        tables = holders(links.tables, column)
        texts = stacked([pd.array(own.raw(column).text, "str") for own in tables])
        rows = pd.DataFrame({"case": stacked([own.case for own in tables]), "text": texts})
        rows = rows[rows["text"] != ""].drop_duplicates().set_index("case")["text"]
        several = rows.index.duplicated(keep=False)
        rows = pd.concat([rows[~several], rows[several].groupby(level=0).agg("; ".join)])
        found[column] = rows.reindex(range(len(links)))
    return pd.DataFrame(found) if found else None


def period_kind(spec: Spec, column: str, tables: list[ParsedTable]) -> str:
    """Whether a column of moments holds dates, or numbers such as years."""
    if (kind := spec.column_spec(column).declared_type) in ("date", "number"):
        return str(kind)
    samples = [own.cells(column).sample(size=500) for own in tables]
    numbers = stacked([matching(sample, r"[-+]?[0-9]*[.,]?[0-9]+") for sample in samples])
    days = stacked([matching(sample, _DAY_AS_DIGITS) for sample in samples])
    are_days = spec.history and days.sum() > len(days) / 2
    return "number" if numbers.sum() > len(numbers) / 2 and not are_days else "date"


def case_periods(spec: Spec, links: Links) -> np.ndarray | None:
    """Each case's date or number in `split.column`: the latest, if it is in its findings."""
    if spec.split is None or spec.history:
        return None
    column, tables = spec.split.column, holders(links.tables, spec.split.column)
    values = _case_values(spec, links, column, period_kind(spec, column, tables))
    periods = values.groupby(level=0).max().reindex(range(len(links))).to_numpy()
    undated = np.append(pd.isna(periods) & ~links.faulty_cases(), False)
    fault = f"the case has no value in {column!r}, so `split` cannot place it"
    for own in [*tables, *links.tables]:
        remedy = "Fill it in, or set invalid_rows: skip."
        own.report(undated[own.case], column, fault, remedy, "undated")
        undated[own.case] = False
    return np.asarray(periods)


def read_timeline(spec: Spec, links: Links, columns: Columns) -> Timeline:
    """A case with no thing or no moment is faulty: it would be missing from a history."""
    things = pd.DataFrame({column: _things(links, column) for column in spec.timing.of})
    return Timeline(things, *_moments(spec, spec.timing.at, links, columns), shared(spec, links))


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
