"""The one way from tables to a dataset, for files, queries, data frames and requests alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum

import numpy as np
import pandas as pd
import pyarrow as pa

from molcore.evaluation import FEWEST_CASES
from molcore_schemas._checking import building, timing
from molcore_schemas._checking.changes import check_changes
from molcore_schemas._checking.columns import Columns, hints
from molcore_schemas._checking.coverage import check_coverage, coverage_of
from molcore_schemas._checking.detectors import settle_blanks
from molcore_schemas._checking.gaps import check_gaps, with_usual_gaps
from molcore_schemas._checking.ids import in_one_spelling, number_groups, number_ids
from molcore_schemas._checking.linking import Links, check_features, check_grades
from molcore_schemas._checking.lookups import report_keys
from molcore_schemas._checking.marks import settle_decimal_mark
from molcore_schemas._checking.opening import SpecFiles
from molcore_schemas._checking.parsed import ParsedTable, by_layout
from molcore_schemas._checking.parsing import parse_table
from molcore_schemas._checking.rows import check_overlaps, select_rows
from molcore_schemas._dataset import Dataset, Trained
from molcore_schemas._history import with_history
from molcore_schemas._problems import DataError, Problem, refuse, unaccepted
from molcore_schemas._spec.model import Spec
from molcore_schemas._threads import each
from molcore_schemas._upcoming import upcoming
from molcore_schemas._worksheets.answers import with_answers

UNTRAINED = Trained()


class Extent(Enum):
    """How much of the data some tables hold. Only whole files are compared with each other."""

    WHOLE = "all of it"
    PARTITION = "one partition"
    FIRST_PARTITION = "the partition of training data by which the features are judged"


def load_dataset(spec: Spec) -> Dataset:
    """Read and validate everything that `spec` names. Raises `DataError` with all problems."""
    return load_records(spec)


def load_records(spec: Spec, trained: Trained = UNTRAINED, *, also: Sequence[str] = ()) -> Dataset:
    """Read graded cases, with the experts' answers. `also` names columns for `Dataset.extras`."""
    dataset = _read_files(spec, trained, graded=True, also=also)
    return with_usual_gaps(_with_history(dataset, trained))


def load_for_prediction(
    spec: Spec, trained: Trained, *, also: Sequence[str] = (), carry: Sequence[str] = ()
) -> Dataset:
    """Read the cases in the spec's files. Their grades are read only under `history`.

    `also` and `carry` name further columns, for `Dataset.extras` and for `Dataset.carried`.
    """
    is_own_history = bool(spec.history) and not spec.recorded_by
    dataset = _read_files(spec, trained, graded=is_own_history, also=also, carry=carry)
    dataset = _with_history(dataset, trained)
    refuse(spec, check_gaps(dataset))
    return dataset


def load_upcoming(
    spec: Spec, trained: Trained, *, on: str, since: str | None = None, carry: Sequence[str] = ()
) -> tuple[Dataset, dict[str, str]]:
    """Make a case for each thing on that day, and say what is assumed of it, as `upcoming` does."""
    records = _read_files(spec, trained, graded=True, carry=carry)
    dataset, assumed = upcoming(records, on=on, since=since)
    dataset = with_history(dataset, records)
    refuse(spec, check_gaps(dataset))
    return dataset, assumed


def _read_files(
    spec: Spec,
    trained: Trained,
    *,
    graded: bool,
    also: Sequence[str] = (),
    carry: Sequence[str] = (),
) -> Dataset:
    """Read each case with its own findings, whatever `history` says."""
    files = SpecFiles(spec, graded=graded, extras=[*also, *carry], trained=trained.spec)
    dataset = read_tables(
        files.spec,
        files.tables,
        Columns(files.spec, trained.kinds, trained.conventions),
        graded=graded,
        also=also,
        carry=carry,
        unopened=files.problems,
    )
    return with_answers(dataset) if graded else dataset


def read_tables(
    spec: Spec,
    tables: list[ParsedTable],
    columns: Columns,
    *,
    graded: bool = False,
    also: Sequence[str] = (),
    carry: Sequence[str] = (),
    unopened: Sequence[Problem] = (),
    extent: Extent = Extent.WHOLE,
) -> Dataset:
    """Parse, check and link the tables. `unopened` says why further ones could not be read."""
    if not tables:
        raise DataError(unopened)
    in_files = tables[0].in_file
    is_training = extent is Extent.FIRST_PARTITION or (graded and not columns.trained)

    for table in tables:
        report_keys(table, is_training=is_training)
    ids, group_names = parse_tables(spec, tables, columns)

    overlaps: list[Problem] = []
    evidence: list[Problem] = []
    if in_files:
        for files in by_layout(tables):
            overlaps += unaccepted(spec, check_overlaps(spec, files))
        if extent is Extent.WHOLE:
            evidence += compare_files(spec, tables, columns)
    if unopened or overlaps:  # the checks across tables would only add the consequences
        raise DataError([*unopened, *overlaps, *_problems(tables), *evidence])

    links = Links(spec, tables, ids)
    dataset = building.build_dataset(spec, links, columns, group_names)
    if in_files and extent is Extent.WHOLE:
        evidence += check_coverage(spec, coverage_of(dataset))
    if carry:
        dataset = dataset.with_facts(carried=building.carried_cells(links, carry))
    if graded:
        dataset = dataset.with_facts(periods=timing.case_periods(spec, links))
        check_grades(links, dataset)
    if is_training:
        evidence += check_features(links, dataset, columns)
        tables[0].notes += hints(spec, tables, dataset.kinds)
    dataset.extras.update(building.case_extras(spec, links, also))
    notices = [note.notice for table in tables for note in table.notes]
    dataset.warnings.extend(dict.fromkeys(notices))

    problems = _problems(tables) + unaccepted(spec, evidence)
    may_skip = in_files and spec.invalid_rows == "skip"
    if problems and not (may_skip and all(problem.skippable for problem in problems)):
        raise DataError(problems)
    return _without_faulty_cases(dataset, links, problems) if in_files else dataset


def parse_tables(
    spec: Spec, tables: list[ParsedTable], columns: Columns
) -> tuple[dict[str, pa.Array], np.ndarray | None]:
    """Keep the rows that count, and parse them. Returns the texts of the ids, and of the groups."""
    ids = number_ids(tables)
    group_names = None
    if spec.group and _needs_groups(spec, tables):
        group_names = number_groups(tables, spec.group)
    select_rows(spec, tables)
    settle_columns(spec, tables, columns)
    for table in tables:
        parse_table(table, columns)
    return ids, group_names


def _needs_groups(spec: Spec, tables: list[ParsedTable]) -> bool:
    """In a request, groups serve only to judge a batch. Under `history` its things do that."""
    return tables[0].in_file or (not spec.history and max(map(len, tables)) >= FEWEST_CASES)


def compare_files(spec: Spec, tables: list[ParsedTable], columns: Columns) -> list[Problem]:
    """The problems of parsed files that are written unlike the others of their table."""
    changes = (problem for files in by_layout(tables) for problem in check_changes(files, columns))
    return unaccepted(spec, changes)


def settle_columns(spec: Spec, tables: list[ParsedTable], columns: Columns) -> None:
    """Settle the features' types, each table's format, and the conventions that the tables show."""
    tables_with = {
        column: [table for table in tables if column in table.layout.features]
        for column in spec.feature_names
        if column not in columns.trained
    }
    for column, holders in tables_with.items():
        is_moment = spec.history and spec.history.at == column
        kind = timing.period_kind(spec, column, holders) if is_moment else None
        columns.infer(column, holders, kind)
    for table in tables:
        numeric = columns.numeric(table)
        settle_decimal_mark(table, numeric)
        if tables_with:
            settle_blanks(table, numeric)
    n_rows = sum(map(len, tables))
    each(lambda column: columns.learn(column, tables_with[column]), tables_with, n_rows)


def _problems(tables: list[ParsedTable]) -> list[Problem]:
    """The tables' problems, each once. Views that share a table all report its damaged lines."""
    distinct = {
        (problem.file, problem.column, problem.fault, tuple(problem.lines)): problem
        for table in tables
        for problem in table.problems
    }
    return list(distinct.values())


def _without_faulty_cases(dataset: Dataset, links: Links, problems: list[Problem]) -> Dataset:
    """What is left under `invalid_rows: skip`."""
    if problems and not dataset.spec.accepts("lost-findings"):
        _refuse_lost_findings(links)
    faulty = links.faulty_cases()
    if faulty.all():
        file = links.tables[0].table.file
        remedy = "Check the file and `where`."
        raise DataError([*problems, Problem(file, "no usable row is left", remedy, code="no-rows")])
    return replace(dataset[~faulty], problems=problems, n_skipped_cases=int(faulty.sum()))


def _refuse_lost_findings(links: Links) -> None:
    for table in links.tables:
        n_strays = links.n_strays(table)
        if n_strays:
            fault = f"{n_strays:,} faulty findings cannot be traced to a case"
            fault += ", whose grade they may set"
            lost = Problem(table.table.file, fault, "Mend them.", code="lost-findings")
            raise DataError([lost, *table.problems])


def _with_history(dataset: Dataset, trained: Trained) -> Dataset:
    """Describe the cases by their history. That of new files is also in the spec's own records."""
    if dataset.spec.recorded_by is None:
        return with_history(dataset)
    records = _read_files(dataset.spec.recorded_by, trained, graded=True)
    dataset, records = _with_things_spelt_alike(dataset, records)
    records = _merged(dataset, records)
    return with_history(replace(dataset, origins=records.origins), records)


def _with_things_spelt_alike(new: Dataset, records: Dataset) -> tuple[Dataset, Dataset]:
    known = records.when.things.copy()
    given = new.when.things.copy()
    for column in known:
        exact = new.spec.accepts("id-spelling", column)
        known[column], given[column] = in_one_spelling(
            known[column].array, given[column].array, exact
        )
    return (
        new.with_facts(timeline=replace(new.when, things=given)),
        records.with_facts(timeline=replace(records.when, things=known)),
    )


def _merged(new: Dataset, records: Dataset) -> Dataset:
    """All cases that may be the new ones' history, themselves among them.

    Of a case that is in both, the new version counts unless it says less.
    """
    old_ids = _identities(records)
    new_ids = _identities(new)
    is_graded_anew = old_ids.isin(new_ids[new.ranks >= 0])
    has_new_findings = old_ids.isin(new_ids[new.cases.counts().any(axis=1)])
    is_kept = ~is_graded_anew & ((records.ranks >= 0) | ~has_new_findings)
    return Dataset.concat([new[~new_ids.isin(old_ids[is_kept])], records[is_kept]])


def _identities(dataset: Dataset) -> pd.Index:
    """What tells a case in any file: its thing, its moment, and any id that says more.

    Numbers of rows say nothing in another file, and ids may start again in it.
    """
    parts = [dataset.when.thing, dataset.when.end]
    if set(dataset.spec.case) - set(dataset.spec.timing.columns):
        parts.append(dataset.keys.str.lower().str.lstrip("0"))
    return pd.MultiIndex.from_arrays(parts)
