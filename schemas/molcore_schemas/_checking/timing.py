"""Reads the column of `history.at` or of `split` into the cases' `Moments`."""

from __future__ import annotations

import re
from dataclasses import replace
from datetime import timezone

import numpy as np
import pandas as pd

from molcore.columns import Convention
from molcore.internal import (
    LOCAL,
    NEARLY_ALL,
    Date,
    Numbering,
    matching,
    period_sample,
)
from molcore_schemas._checking.columns import Columns
from molcore_schemas._checking.linking import Links
from molcore_schemas._checking.parsed import ParsedTable, holders
from molcore_schemas._moments import DAYS, Calendar, Moments, Reach
from molcore_schemas._spec.model import Spec
from molcore_schemas._spec.sections import TRACK_RECORD

FILL_IN = "Fill it in, or set invalid_rows: skip."
_NUMBER = r"[-+]?[0-9]*[.,]?[0-9]+"
_YEAR = r"(?:19|20)[0-9]{2}"
_DAY_AS_DIGITS = rf"{_YEAR}(?:0[1-9]|1[0-2])[0-3][0-9]|[0-3]?[0-9][0-3][0-9]{_YEAR}"
_SHORT_MONTH = r"(?:0[1-9]|1[0-2])\.[0-9]{2}"
_FIRST_YEAR, _LAST_YEAR = 1800, 2200


def period_kind(spec: Spec, column: str, tables: list[ParsedTable]) -> str:
    """Whether a column of moments holds a "date", or a "number" such as a year.

    Numbers whose meaning is in doubt stay numbers only if they are in the right order as such.
    """
    declared = spec.column_spec(column).declared_type
    if declared in ("date", "number"):
        return str(declared)
    texts = _sample(column, tables)

    def share(pattern: str) -> float:
        return sum(bool(re.fullmatch(pattern, text)) for text in texts) / max(1, len(texts))

    if share(_NUMBER) <= 0.5 or share(_DAY_AS_DIGITS) > 0.5:
        return "date"
    if share(_SHORT_MONTH) >= NEARLY_ALL and share("0.*"):  # no decimal is written 01.24
        return "date"
    numbering = Numbering.of(texts, column)
    if numbering is None:
        return "number"
    is_clear = numbering.period(is_meant=_reaches_by_date(spec))
    return "date" if is_clear or numbering.is_out_of_order else "number"


def case_moments(spec: Spec, links: Links, columns: Columns) -> Moments:
    """Each case's moments under `history`. New cases' are read as those of training were."""
    at = spec.timing.at
    tables = links.listing
    learned = columns.conventions.setdefault(TRACK_RECORD, {})
    if at not in columns.kinds:
        columns.kinds[at] = learned.get("at") or period_kind(spec, at, tables)
        if "at" not in learned:
            columns.learn(at, tables)
    learned["at"] = columns.kinds[at]
    is_training = "depth" not in learned
    if learned["at"] == "number" and tables[0].in_file:
        _check_numbers(spec, at, tables, is_training)

    local = [_values(table, at, columns) for table in tables]
    trained = None if is_training else learned
    moments = _moments(at, tables, local, columns, trained).of_cases(_cases(tables), len(links))
    if is_training:
        learned.update(calendar=moments.calendar.counts, zones=list(moments.calendar.zones))
    fault = "it is empty, so it is not known which cases came before this one"
    for table in tables:
        is_undated = pd.isna(moments.start)[table.case] & ~table.faulty
        table.report(is_undated, at, fault, FILL_IN, code="undated")
    return moments


def case_periods(spec: Spec, links: Links) -> Moments | None:
    """Each case's moments in `split.column`. The latest counts, if it is in its findings."""
    if spec.split is None or spec.history:
        return None
    column = spec.split.column
    tables = holders(links.tables, column)
    columns = Columns(spec, {}, {})
    columns.infer(column, tables, period_kind(spec, column, tables))
    columns.learn(column, tables)
    if columns.kinds[column] == "number":
        _check_numbers(spec, column, tables, is_training=False)
    local = [_parsed(table, column, columns) for table in tables]
    moments = _moments(column, tables, local, columns, None).of_cases(_cases(tables), len(links))

    to_report = np.append(pd.isna(moments.end) & ~links.faulty_cases(), False)
    fault = f"the case has no value in {column!r}, so `split` cannot place it"
    for table in [*tables, *links.tables]:  # once each, if possible in a table with the column
        table.report(to_report[table.case], column, fault, FILL_IN, code="undated")
        to_report[table.case] = False
    return moments


def _cases(tables: list[ParsedTable]) -> np.ndarray:
    return np.concatenate([table.case for table in tables])


def _values(table: ParsedTable, column: str, columns: Columns) -> np.ndarray:
    """The column's numbers or local times, which a feature already has."""
    if column in table.values:
        return np.asarray(table.values[column])
    return _parsed(table, column, columns)


def _parsed(table: ParsedTable, column: str, columns: Columns) -> np.ndarray:
    """Parse a column whose hours are no feature, so that a time may have any offset.

    Only beside local times of no known zone can it not be placed.
    """
    reader = columns.reader(table, column)
    zone = reader.convention.get("zone")
    if zone and (zone != LOCAL or columns.conventions.get(TRACK_RECORD, {}).get("zones")):
        reader = replace(reader, accepts=lambda code: code == "time-zone")
    values, faults = table.read(reader)
    for rows, fault, remedy, code in faults:
        table.report(rows & ~table.faulty, column, fault, remedy, code)
    return np.asarray(values)


def _moments(
    column: str,
    tables: list[ParsedTable],
    local: list[np.ndarray],
    columns: Columns,
    trained: Convention | None,
) -> Moments:
    """The moments of the tables' rows, by the calendar of training or else by their own."""
    if columns.kinds[column] == "number":
        numbers = np.concatenate(local)
        # A model that was stored without its calendar leaves it to these moments.
        counts = trained["calendar"] if trained and "calendar" in trained else _counted(numbers)
        return Calendar(is_dated=False, counts=counts).moments(numbers)

    def instants() -> list[np.ndarray]:
        return [
            Date.instants(table.cells(column), columns.reader(table, column)) for table in tables
        ]

    convention = columns.conventions.get(column, {})
    if trained is None:
        in_utc = instants()
        zones = _zones(tables, convention, np.concatenate(local) - np.concatenate(in_utc))
        calendar = Calendar(True, convention, zones)
    else:
        is_exact = "zones" in trained
        zones = trained["zones"] if is_exact else _zones(tables, convention, np.empty(0, "m8[s]"))
        calendar = Calendar(True, convention, zones, is_exact=is_exact)
        in_utc = instants() if zones else []
    if not zones:
        return calendar.moments(np.concatenate(local))
    parts = []
    for table, on_its_clock, known in zip(tables, local, in_utc, strict=True):
        of_table = replace(calendar, zones=[table.format.zone]) if table.format.zone else calendar
        parts.append(of_table.moments(on_its_clock, known))
    return replace(Moments.concat(parts), calendar=calendar)


def _zones(tables: list[ParsedTable], convention: Convention, offsets: np.ndarray) -> list[str]:
    """The zones of the column's clocks: as declared, as its `offsets` fit, or else those."""
    shown = convention.get("zone")
    known = pd.TimedeltaIndex(pd.unique(offsets)).dropna().round("min").tolist()
    if not shown and not known:  # days with no time are the same in every zone
        return []
    if shown not in (None, LOCAL):
        undeclared = {shown}
    else:
        undeclared = {str(timezone(offset)).removeprefix("UTC") or "UTC" for offset in known}
    declared = {table.format.zone for table in tables}
    zones = {zone for zone in declared if zone}
    return sorted(zones | undeclared if None in declared else zones)


def _counted(numbers: np.ndarray) -> str | None:
    """What nearly all of these numbers count, of the things that can tell the date."""
    if not len(numbers):
        return None
    years, parts = np.divmod(numbers, 100)
    has_year = (years > _FIRST_YEAR) & (years < _LAST_YEAR)
    fitting = {
        "year": (numbers > _FIRST_YEAR) & (numbers < _LAST_YEAR),
        "month": has_year & (parts <= 12),
        "week": has_year,
    }
    return next((name for name, fits in fitting.items() if fits.mean() >= NEARLY_ALL), None)


def _check_numbers(spec: Spec, column: str, tables: list[ParsedTable], is_training: bool) -> None:
    """Refuse periods that are read as numbers, where their order or a reach would be wrong."""
    numbering = Numbering.of(_sample(column, tables), column)
    if numbering is None:
        return
    remedy = f"Say what they are, as in columns: {{{column}: {{periods: months}}}}"
    if numbering.is_out_of_order:
        fault = "the values end in a year, so as numbers they are not in the order of time"
        remedy += ". A model that has read them as numbers must be trained again."
    elif is_training and _reaches_by_date(spec):
        fault = "the values may be weeks, months or quarters, and `earlier` depends on which"
        remedy += ", or count cases, as in `earlier: 3 cases`."
    else:
        return
    for table in tables:
        rows = matching(table.cells(column).text, _NUMBER)
        table.report(rows, column, fault, remedy, "unclear-period")


def _reaches_by_date(spec: Spec) -> bool:
    """Whether a view reaches back by a length of time, other than the days that `at` counts."""
    if not spec.history:
        return False
    units = {Reach.of(view.earlier).unit for view in spec.views.values() if view.earlier}
    counted = {unit for unit in ("minute", "hour", "day") if unit in spec.history.at.lower()}
    return any(unit in DAYS for unit in units - counted)


def _sample(column: str, tables: list[ParsedTable]) -> list[str]:
    """Some filled cells from all over the tables."""
    texts = []
    for table in tables:
        blanks = {"", *(marker.lower() for marker in table.settings.markers(column))}
        texts += period_sample(table.cells(column), blanks)
    return texts
