"""Builds a `Dataset` from linked tables: its findings, and the facts of each case."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from molcore import Cases
from molcore.internal import UNKNOWN, Array, FeatureTable, Findings, concat_arrays
from molcore_schemas._checking.columns import Columns
from molcore_schemas._checking.ids import number_things
from molcore_schemas._checking.linking import NO_CASE, Links
from molcore_schemas._checking.parsed import ParsedTable, holders
from molcore_schemas._checking.timing import FILL_IN, case_moments
from molcore_schemas._dataset import JOINT, CaseFacts, Dataset, Timeline, as_grades
from molcore_schemas._moments import Moments
from molcore_schemas._spec.model import Spec
from molcore_schemas._spec.sections import TRACK_RECORD
from molcore_schemas._threads import each


def build_dataset(
    spec: Spec, links: Links, columns: Columns, group_names: np.ndarray | None
) -> Dataset:
    """Build the cases and the facts that every reading needs, faulty cases included."""
    kinds = {column: columns.kinds[column] for column in spec.feature_names}
    options = {column: spec.column_spec(column) for column in kinds if spec.columns}
    ids, keys = _ids_and_keys(links)
    cases = Cases(
        {view: _findings(spec, links, view) for view in spec.views},
        ids,
        groups=_groups(links, group_names),
        types=kinds,
        encoders={column: given.encoder for column, given in options.items() if given.encoder},
        pieces={column: given.pieces for column, given in options.items() if given.pieces},
    )
    timeline = _timeline(spec, links, columns) if spec.history else None
    high = links.high
    if spec.no_findings == "lowest":
        has_findings = np.asarray(cases.counts().any(axis=1))
        is_clean = ~has_findings & (links.low == 0)
        if timeline:
            is_clean &= _have_happened(timeline.moments, links, has_findings)
        high = np.where(is_clean, 0, high)
    facts = CaseFacts(
        keys,
        own_low=links.low,
        own_high=high,
        listed_in=_listed_in(links),
        row_numbers=_row_numbers(links),
        timeline=timeline,
    )
    origins = _origins(spec, links) if links.tables[0].in_file else {}
    return Dataset(spec, cases, facts, kinds, columns.conventions, origins)


def _ids_and_keys(links: Links) -> tuple[pd.Index, pd.Index]:
    """The cases' ids, and the same as one text each."""

    def index(texts: pa.Array, name: str) -> pd.Index:
        if links.tables[0].in_file:
            return pd.Index(pd.array(texts, "str"), name=name)
        # A request's ids are few, and go back as the Python texts that they came as.
        return pd.Index(texts.to_numpy(zero_copy_only=False), dtype=object, copy=False, name=name)

    ids = [index(texts, name) for name, texts in links.ids.items()]
    if len(ids) == 1:
        return ids[0], ids[0]
    keys = pc.binary_join_element_wise(*links.ids.values(), JOINT)
    return pd.MultiIndex.from_arrays(ids), index(keys, "key")


def _groups(links: Links, names: np.ndarray | None) -> np.ndarray | None:
    """Each case's group. New cases need none, so theirs count only if all have one."""
    if names is None or links.groups is None or not len(names):
        return None
    if not links.has_grades and (links.groups == UNKNOWN).any():
        return None
    return np.append(names, "")[links.groups]


def _findings(spec: Spec, links: Links, view: str) -> Findings:
    """Build one view's findings, sorted by case.

    Each is labelled by its row among all that were read, or by its place in a request.
    """
    tables = [table for table in links.tables if view in table.layout.views]
    first = tables[0]
    case_of_row = concat_arrays([table.case for table in tables])
    is_present = concat_arrays([table.present[view] for table in tables])
    positions = np.flatnonzero(is_present & (case_of_row != NO_CASE))
    is_sorted = (case_of_row[1:] >= case_of_row[:-1]).all()
    if not is_sorted:
        positions = positions[np.argsort(case_of_row[positions], kind="stable")]
    takes_all = is_sorted and len(positions) == len(case_of_row)
    rows = slice(None) if takes_all else positions  # a slice copies nothing
    case = case_of_row[rows]

    def values(column: str) -> Array:
        if column in first.values:
            return _values(tables, column)[rows]
        return _values(links.listing, column)[links.first_rows[case]]

    columns = dict.fromkeys([*spec.views[view].features, *spec.shared])
    arrays: dict[Hashable, Array] = dict(each(values, columns, len(case)).items())
    if first.places is not None:
        labels = first.places[rows]
    else:
        labels = pd.RangeIndex(len(case)) if takes_all else pd.Index(positions)
    grades = None
    if view in first.layout.grades:
        ranks = concat_arrays([table.finding_ranks[view] for table in tables])[rows]
        grades = pd.Series(as_grades(ranks, spec), index=labels)
    return Findings.sorted_by_case(FeatureTable(arrays, labels), case, grades)


def _values(tables: list[ParsedTable], column: str) -> Array:
    return concat_arrays([table.values[column] for table in tables])


def _files(tables: list[ParsedTable]) -> pd.Categorical:
    """The name of each row's table: its file, or the glob of files with a record each."""
    names = pd.Categorical([table.table.file for table in tables])
    return names.repeat([len(table) for table in tables])


def _origins(spec: Spec, links: Links) -> dict[str, pd.DataFrame]:
    """Per view, the table, the file and the line of each row, and its place if it was listed."""
    tables_of = {
        view: [table for table in links.tables if view in table.layout.views] for view in spec.views
    }
    if spec.history:
        tables_of[TRACK_RECORD] = links.listing
    origins = {}
    for view, tables in tables_of.items():
        files, lines = zip(*(table.table.origins() for table in tables), strict=True)
        columns = {
            "table": _files(tables),
            "file": concat_arrays(files),
            "line": concat_arrays(lines),
        }
        if tables[0].is_listed:
            columns["place"] = concat_arrays([table.table.places for table in tables])
        origins[view] = pd.DataFrame(columns, copy=False)
    return origins


def _listed_in(links: Links) -> pd.Categorical | None:
    first = links.listing[0]
    if not first.in_file or first.layout.view is not None:
        return None
    return _files(links.listing)[links.first_rows]


def _row_numbers(links: Links) -> np.ndarray | None:
    numbers = [table.row_numbers for table in links.listing if table.row_numbers is not None]
    return concat_arrays(numbers)[links.first_rows] if numbers else None


def _timeline(spec: Spec, links: Links, columns: Columns) -> Timeline:
    """Read the columns that `history` names.

    A case with no thing or no moment is faulty, as it would be missing from a history.
    """
    things = pd.DataFrame({column: _things(links, column) for column in spec.timing.of})
    moments = case_moments(spec, links, columns)
    learned = columns.conventions[TRACK_RECORD]
    if "depth" not in learned:  # these are the cases of training
        learned["ties"] = "by findings"
    rows = links.first_rows
    shared: dict[Hashable, Array] = {
        column: _values(links.listing, column)[rows] for column in spec.shared
    }
    return Timeline(things, moments, FeatureTable(shared, pd.Index(rows)))


def _things(links: Links, column: str) -> pd.Categorical:
    """Each case's value in one column of `history.of`."""
    tables = links.listing
    by_table, names = number_things(tables, column)
    of_case = np.full(len(links), UNKNOWN)
    np.maximum.at(of_case, concat_arrays([table.case for table in tables]), concat_arrays(by_table))
    for table, of_row in zip(tables, by_table, strict=True):
        expected = of_case[table.case]
        fault = "it is empty, so the case belongs to no history"
        table.report(expected == UNKNOWN, column, fault, FILL_IN, code="no-thing")
        differs = (of_row != UNKNOWN) & (of_row != expected)
        fault = "the rows of one case name different things"
        table.report(differs, column, fault, "Correct one of them.", code="no-thing")
    return pd.Categorical.from_codes(of_case, pd.Index(names, dtype=object))


def _have_happened(moments: Moments, links: Links, has_findings: np.ndarray) -> np.ndarray:
    """Which cases have been looked at, so that having no finding says something of them."""
    if any(set(table.filled_in) & set(table.layout.features) for table in links.tables):
        return np.zeros(len(links), dtype=bool)
    calendar = moments.calendar
    now = calendar.present()
    if now is None:
        return np.ones(len(links), dtype=bool)
    periods = moments.local_end if calendar.is_dated else np.floor(moments.end)
    if calendar.is_dated and not calendar.period:
        return np.asarray(periods < now)
    # The cases of the present period may be done or planned. A request lists those that are done.
    has_begun = has_findings[periods == now].any() or not links.tables[0].in_file
    return np.asarray(periods <= now if has_begun else periods < now)


def case_extras(spec: Spec, links: Links, also: Sequence[str]) -> dict[str, pd.Series]:
    """Read the columns that decisions need, as categories; and `also`, in the type each shows."""
    kinds: dict[str, str | None] = dict.fromkeys(also)
    for column in spec.decide.needs:
        if column not in spec.feature_names:
            kinds[column] = "category"
    return {column: _case_values(spec, links, column, kind) for column, kind in kinds.items()}


def _case_values(spec: Spec, links: Links, column: str, kind: str | None) -> pd.Series:
    """Each different value that a case or one of its findings has, indexed by the case.

    Without a `kind`, a column whose cells do not all fit the type that it shows has categories.
    """
    tables = holders(links.tables, column)
    columns = Columns(spec, {}, {})
    columns.infer(column, tables, kind)
    columns.learn(column, tables)
    results = [table.read(columns.reader(table, column)) for table in tables]
    if kind is None and any(faults for _, faults in results):
        return _case_values(spec, links, column, "category")
    for table, (_, faults) in zip(tables, results, strict=True):
        for rows, fault, remedy, code in faults:
            table.report(rows & ~table.faulty, column, fault, remedy, code)
    found = pd.DataFrame(
        {
            "case": concat_arrays([table.case for table in tables]),
            "value": concat_arrays([values for values, _ in results]),
        }
    )
    found = found[found["case"] != NO_CASE].dropna()
    if tables[0].layout.view:
        found = found.drop_duplicates().sort_values("case", kind="stable")
    return found.set_index("case")["value"].rename(column)


def carried_cells(links: Links, columns: Sequence[str]) -> pd.DataFrame:
    """Cells as they are written, a row per case. If its findings differ, a case has them all."""
    carried = {}
    for column in columns:
        tables = holders(links.tables, column)
        case = concat_arrays([table.case for table in tables])
        text = concat_arrays([pd.array(table.raw(column).text, "str") for table in tables])
        rows = pd.DataFrame({"case": case, "text": text})
        texts = rows[rows["text"] != ""].drop_duplicates().set_index("case")["text"]
        has_several = texts.index.duplicated(keep=False)
        joined = texts[has_several].groupby(level=0).agg("; ".join)
        carried[column] = pd.concat([texts[~has_several], joined]).reindex(range(len(links)))
    return pd.DataFrame(carried)
