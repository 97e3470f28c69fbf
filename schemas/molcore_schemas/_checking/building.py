"""Builds a `Dataset` from linked tables: its findings, and the facts of each case."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from molcore import Cases
from molcore.columns import Convention
from molcore.internal import UNKNOWN, Array, FeatureTable, Findings, concat_arrays, matching
from molcore_schemas._checking.columns import Columns
from molcore_schemas._checking.ids import number_things
from molcore_schemas._checking.linking import NO_CASE, Links
from molcore_schemas._checking.parsed import ParsedTable, holders
from molcore_schemas._dataset import JOINT, CaseFacts, Dataset, Timeline, as_grades
from molcore_schemas._spec.model import Spec
from molcore_schemas._spec.sections import TRACK_RECORD

_NUMBER = r"[-+]?[0-9]*[.,]?[0-9]+"
_DAY_AS_DIGITS = r"(?:19|20)[0-9]{2}(?:0[1-9]|1[0-2])[0-3][0-9]"
_CALENDARS = {"year": "%Y", "month": "%Y%m", "week": "%G%V"}
"""How a number can tell the date, as 2024 and 202406 do."""
_NEARLY_ALL = 0.9
_FIRST_YEAR, _LAST_YEAR = 1800, 2200
_FILL_IN = "Fill it in, or set invalid_rows: skip."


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
            learned = columns.conventions[TRACK_RECORD]
            is_clean &= _have_happened(timeline, links, learned, has_findings)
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

    arrays: dict[Hashable, Array] = {}
    for column in dict.fromkeys([*spec.views[view].features, *spec.shared]):
        if column in first.values:
            arrays[column] = _values(tables, column)[rows]
        else:
            arrays[column] = _values(links.listing, column)[links.first_rows[case]]
    if first.places is not None:
        labels = pd.Index(first.places[rows])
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
    """The name of each row's file."""
    names = pd.Categorical([table.table.file for table in tables])
    return names.repeat([len(table) for table in tables])


def _origins(spec: Spec, links: Links) -> dict[str, pd.DataFrame]:
    """Per view, the file and the line of each row."""
    tables_of = {
        view: [table for table in links.tables if view in table.layout.views] for view in spec.views
    }
    if spec.history:
        tables_of[TRACK_RECORD] = links.listing
    origins = {}
    for view, tables in tables_of.items():
        lines = concat_arrays([table.table.lines for table in tables])
        origins[view] = pd.DataFrame({"file": _files(tables), "line": lines})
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
    start, end = _moments(spec, links, columns)
    learned = columns.conventions[TRACK_RECORD]
    if "depth" not in learned:  # these are the cases of training
        learned.update(calendar=_calendar_of(end), ties="by findings")
    rows = links.first_rows
    shared: dict[Hashable, Array] = {
        column: _values(links.listing, column)[rows] for column in spec.shared
    }
    return Timeline(things, start, end, FeatureTable(shared, pd.Index(rows)))


def _things(links: Links, column: str) -> pd.Categorical:
    """Each case's value in one column of `history.of`."""
    tables = links.listing
    by_table, names = number_things(tables, column)
    of_case = np.full(len(links), UNKNOWN)
    np.maximum.at(of_case, concat_arrays([table.case for table in tables]), concat_arrays(by_table))
    for table, of_row in zip(tables, by_table, strict=True):
        expected = of_case[table.case]
        fault = "it is empty, so the case belongs to no history"
        table.report(expected == UNKNOWN, column, fault, _FILL_IN, code="no-thing")
        differs = (of_row != UNKNOWN) & (of_row != expected)
        fault = "the rows of one case name different things"
        table.report(differs, column, fault, "Correct one of them.", code="no-thing")
    return pd.Categorical.from_codes(of_case, pd.Index(names, dtype=object))


def _moments(spec: Spec, links: Links, columns: Columns) -> tuple[np.ndarray, np.ndarray]:
    """Each case's first and last moment. New cases' are read as those of training were."""
    at = spec.timing.at
    tables = links.listing
    learned = columns.conventions.setdefault(TRACK_RECORD, {})
    if at not in columns.kinds:
        columns.kinds[at] = learned.get("at") or period_kind(spec, at, tables)
        if "at" not in learned:
            columns.learn(at, tables)
    learned["at"] = columns.kinds[at]

    by_table = []
    for table in tables:
        if at in table.values:
            by_table.append(table.values[at])
            continue
        values, faults = table.read(columns.reader(table, at))
        by_table.append(values)
        for rows, fault, remedy, code in faults:
            table.report(rows, at, fault, remedy, code)

    moments = concat_arrays(by_table)
    case = concat_arrays([table.case for table in tables])
    start = moments[links.first_rows]
    end = start.copy()
    np.fmin.at(start, case, moments)
    np.fmax.at(end, case, moments)
    fault = "it is empty, so it is not known which cases came before this one"
    for table in tables:
        is_undated = pd.isna(start)[table.case] & ~table.faulty
        table.report(is_undated, at, fault, _FILL_IN, code="undated")
    return start, end


def _calendar_of(moments: np.ndarray) -> str | None:
    """Which of `_CALENDARS` nearly all of these moments are numbers of, if any."""
    if moments.dtype.kind == "M" or not len(moments):
        return None
    years, parts = np.divmod(moments, 100)
    has_year = (years > _FIRST_YEAR) & (years < _LAST_YEAR)
    fitting = {
        "year": (moments > _FIRST_YEAR) & (moments < _LAST_YEAR),
        "month": has_year & (parts <= 12),
        "week": has_year,
    }
    return next((name for name, fits in fitting.items() if fits.mean() >= _NEARLY_ALL), None)


def _have_happened(
    timeline: Timeline, links: Links, learned: Convention, has_findings: np.ndarray
) -> np.ndarray:
    """Which cases have been looked at, so that having no finding says something of them."""
    if any(set(table.filled_in) & set(table.layout.features) for table in links.tables):
        return np.zeros(len(links), dtype=bool)
    if timeline.is_dated:
        return timeline.end < np.datetime64(date.today())
    # A model that was stored without its calendar leaves it to these moments.
    calendar = learned["calendar"] if "calendar" in learned else _calendar_of(timeline.end)
    if calendar is None:
        return np.ones(len(links), dtype=bool)
    now = int(date.today().strftime(_CALENDARS[calendar]))
    periods = np.floor(timeline.end)
    # The cases of the present year may be done or planned. A request lists those that are done.
    has_begun = has_findings[periods == now].any() or not links.tables[0].in_file
    return np.asarray(periods <= now if has_begun else periods < now)


def period_kind(spec: Spec, column: str, tables: list[ParsedTable]) -> str:
    """Whether a column of moments holds a "date", or a "number" such as a year."""
    declared = spec.column_spec(column).declared_type
    if declared in ("date", "number"):
        return str(declared)
    samples = [table.cells(column).sample(size=500) for table in tables]

    def mostly(pattern: str) -> bool:
        matches = np.concatenate([matching(sample, pattern) for sample in samples])
        return bool(matches.sum() > len(matches) / 2)

    if spec.history and mostly(_DAY_AS_DIGITS):
        return "date"
    return "number" if mostly(_NUMBER) else "date"


def case_periods(spec: Spec, links: Links) -> np.ndarray | None:
    """Each case's date or number in `split.column`: the latest, if it is in its findings."""
    if spec.split is None or spec.history:
        return None
    column = spec.split.column
    tables = holders(links.tables, column)
    values = _case_values(spec, links, column, period_kind(spec, column, tables))
    periods = values.groupby(level=0).max().reindex(range(len(links))).to_numpy()
    to_report = np.append(pd.isna(periods) & ~links.faulty_cases(), False)
    fault = f"the case has no value in {column!r}, so `split` cannot place it"
    for table in [*tables, *links.tables]:  # once each, if possible in a table with the column
        table.report(to_report[table.case], column, fault, _FILL_IN, code="undated")
        to_report[table.case] = False
    return np.asarray(periods)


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
