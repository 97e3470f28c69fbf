"""The one way from tables to a dataset, for files, queries, data frames and requests alike."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from molcore import Cases
from molcore.internal import UNKNOWN
from molcore_schemas._checking import building
from molcore_schemas._checking.building import (
    beside_records,
    carried,
    case_extras,
    case_periods,
    have_happened,
    period_kind,
    read_timeline,
)
from molcore_schemas._checking.changes import check_changes, check_coverage
from molcore_schemas._checking.columns import Columns, each, hints
from molcore_schemas._checking.formats import settle_blanks, settle_decimal_mark
from molcore_schemas._checking.ids import number_groups, number_ids
from molcore_schemas._checking.linking import Links, check_features, check_grades
from molcore_schemas._checking.opening import SpecFiles
from molcore_schemas._checking.parsed import ParsedTable, by_layout
from molcore_schemas._checking.parsing import parse_table
from molcore_schemas._checking.rows import check_overlaps, select_rows
from molcore_schemas._checking.supposed import upcoming
from molcore_schemas._columns.base import Convention
from molcore_schemas._dataset import Dataset
from molcore_schemas._history.describing import with_history
from molcore_schemas._holdout import as_moment
from molcore_schemas._problems import DataError, Problem, unaccepted
from molcore_schemas._spec.history import TRACK_RECORD
from molcore_schemas._spec.model import Spec
from molcore_schemas._worksheets.answers import with_answers


def load_dataset(spec: Spec) -> Dataset:
    """Read and validate everything that `spec` names. Raises `DataError` with all problems."""
    return load_records(spec)


def load_records(
    spec: Spec,
    *,
    kinds: Mapping[str, str] | None = None,
    conventions: Mapping[str, Convention] | None = None,
    also: Sequence[str] = (),
    trained: Spec | None = None,
) -> Dataset:
    """Graded cases, with the experts' answers. The arguments are those of `load_for_prediction`."""
    reading = kinds or {}, conventions or {}, trained
    return _with_history(load_as_recorded(spec, True, *reading, also), *reading)


def load_for_prediction(
    spec: Spec,
    kinds: Mapping[str, str],
    *,
    conventions: Mapping[str, Convention] | None = None,
    also: Sequence[str] = (),
    carry: Sequence[str] = (),
    trained: Spec | None = None,
) -> Dataset:
    """The cases in the spec's files. Their grades are read only under `history`.

    Parameters
    ----------
    kinds, conventions : those of the dataset that the model was trained on.
    also, carry : further columns, for `Dataset.extras` and for `Dataset.carried`.
    trained : the model's spec. Each feature must then be in the table that had it in training.
    """
    reading, graded = (kinds, conventions or {}, trained), spec.history and not spec.recorded_by
    return _with_history(load_as_recorded(spec, bool(graded), *reading, also, carry), *reading)


def load_upcoming(
    spec: Spec,
    on: str,
    since: str | None,
    kinds: Mapping[str, str],
    *,
    conventions: Mapping[str, Convention],
    carry: Sequence[str],
    trained: Spec,
) -> tuple[Dataset, dict[str, str]]:
    """A case for each thing on that day, and what is assumed of it, as `upcoming` gives them."""
    records = load_as_recorded(spec, True, kinds, conventions, trained, carry=carry)
    days = (as_moment(text, records.when.end) if text else None for text in (on or "?", since))
    dataset, assumed = upcoming(records, *days)
    return with_history(dataset, records), assumed


def load_as_recorded(
    spec: Spec,
    graded: bool,
    kinds: Mapping[str, str],
    conventions: Mapping[str, Convention],
    trained: Spec | None,
    also: Sequence[str] = (),
    carry: Sequence[str] = (),
) -> Dataset:
    """Each case with its own findings, whatever `history` says."""
    split = [spec.split.column] if spec.split and graded else []
    files = SpecFiles(spec, graded, [*also, *carry, *split, *spec.decide.needs], trained)
    columns = Columns(files.spec, kinds, conventions)
    dataset = read_tables(files.spec, files.tables, columns, graded, also, files.problems, carry)
    return with_answers(dataset) if graded else dataset


def _with_history(dataset: Dataset, *reading: Any) -> Dataset:
    """The history of cases in other files is also in the spec's own records."""
    if own := dataset.spec.recorded_by:
        return with_history(*beside_records(dataset, load_as_recorded(own, True, *reading)))
    return with_history(dataset)


def read_tables(
    spec: Spec,
    tables: list[ParsedTable],
    columns: Columns,
    graded: bool = False,
    also: Sequence[str] = (),
    unopened: Sequence[Problem] = (),
    carry: Sequence[str] = (),
) -> Dataset:
    """Parse, check and link the tables. `unopened` says why further ones could not be read."""
    if not tables:
        raise DataError(unopened)
    in_files, training = tables[0].places is None, graded and not columns.trained
    ids = number_ids(tables)
    groups = number_groups(tables, spec.group) if spec.group and in_files else None
    select_rows(spec, tables)
    settle_columns(spec, tables, columns)
    for own in tables:
        parse_table(own, columns)
    overlaps, evidence = [], []
    for files in by_layout(tables) if in_files else []:
        overlaps += unaccepted(spec, check_overlaps(spec, files))
        evidence += unaccepted(spec, check_changes(files, columns))
    if unopened or overlaps:  # the checks across tables would only add the consequences
        raise DataError([*unopened, *overlaps, *_problems(tables), *evidence])

    links = Links(spec, tables, ids)
    dataset = _dataset(spec, links, columns, groups)
    evidence += check_coverage(links)
    if carry:
        dataset = replace(dataset, carried=carried(links, carry))
    if graded:
        dataset = replace(dataset, periods=case_periods(spec, links))
        check_grades(links, dataset)
    if training:
        evidence += check_features(links, dataset, columns)
        tables[0].notes += hints(spec, tables, dataset.kinds)
    dataset.extras.update(case_extras(spec, links, also))
    notes = (note.notice for own in tables for note in own.notes)
    dataset.warnings.extend(dict.fromkeys(notes))
    problems = _problems(tables) + unaccepted(spec, evidence)
    skipping = in_files and spec.invalid_rows == "skip"
    if problems and not (skipping and all(problem.skippable for problem in problems)):
        raise DataError(problems)
    return _without_faulty_cases(dataset, links, problems) if in_files else dataset


def settle_columns(spec: Spec, tables: list[ParsedTable], columns: Columns) -> None:
    """The features' types, each table's format, and the conventions that the tables show."""
    new = [column for column in spec.feature_names if column not in columns.trained]
    holders = {c: [own for own in tables if c in own.layout.features] for c in new}
    for column in new:
        is_moment = spec.history and spec.history.at == column
        kind = period_kind(spec, column, holders[column]) if is_moment else None
        columns.infer(column, holders[column], kind)
    for own in tables:
        numeric = [column for column in own.layout.features if columns.kinds[column] == "number"]
        settle_decimal_mark(own, numeric)
        if new:
            settle_blanks(own, numeric)
    each(lambda column: columns.learn(column, holders[column]), new, sum(map(len, tables)))


def _dataset(spec: Spec, links: Links, columns: Columns, names: np.ndarray | None) -> Dataset:
    kinds = {column: columns.kinds[column] for column in spec.feature_names}
    described = {column: spec.column_spec(column) for column in kinds if spec.columns}
    encoders = {column: own.encoder for column, own in described.items() if own.encoder}
    pieces = {column: own.pieces for column, own in described.items() if own.pieces}
    views = {view: building.findings(spec, links, view) for view in spec.views}
    (ids, keys), groups = building.case_ids(links), None
    graded = any(own.ranks for own in links.tables)
    if names is not None and len(names) and (graded or (links.groups[:-1] != UNKNOWN).all()):
        groups = np.append(names, "")[links.groups[:-1]]
    cases, high = Cases(views, ids, groups, kinds, encoders, pieces), links.high
    timeline = read_timeline(spec, links, columns) if spec.history else None
    if spec.no_findings == "lowest":
        clean = (cases.counts().sum(axis=1) == 0) & (links.low == 0)
        high = np.where(clean & (timeline is None or have_happened(timeline, links)), 0, high)
    origins, listed_in = {}, None
    if links.tables[0].places is None:
        for view in views:
            origins[view] = building.origins([t for t in links.tables if view in t.layout.views])
        if timeline:
            origins[TRACK_RECORD] = building.origins(links.listing)
        if links.listing[0].layout.view is None:
            listed_in = building.origins(links.listing)["file"].array[links.first_rows]
    return Dataset(
        spec,
        cases,
        links.low,
        high,
        keys,
        kinds,
        origins,
        listed_in,
        conventions=columns.conventions,
        timeline=timeline,
    )


def _problems(tables: list[ParsedTable]) -> list[Problem]:
    """Views that share a table would each report its damaged lines."""
    found = (problem for own in tables for problem in own.problems)
    return list({(p.file, p.column, p.fault, tuple(p.lines)): p for p in found}.values())


def _without_faulty_cases(dataset: Dataset, links: Links, problems: list[Problem]) -> Dataset:
    """What is left under `invalid_rows: skip`."""
    faulty = links.faulty_cases()
    for own in links.tables if problems and not dataset.spec.accepts("lost-findings") else []:
        if strays := links.n_strays(own):
            fault = (
                f"{strays:,} faulty findings cannot be traced to a case, whose grade they may set"
            )
            lost = Problem(own.table.file, fault, "Mend them.", code="lost-findings")
            raise DataError([lost, *own.problems])
    if faulty.all():
        file, remedy = links.tables[0].table.file, "Check the file and `where`."
        raise DataError([*problems, Problem(file, "no usable row is left", remedy, code="no-rows")])
    return replace(dataset[~faulty], problems=problems, n_skipped_cases=int(faulty.sum()))
