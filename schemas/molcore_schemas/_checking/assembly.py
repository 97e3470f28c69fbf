"""The path from a spec to a dataset: read, parse, check, link, and build the cases."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from molcore import Cases
from molcore.internal import MAX_CATEGORIES, UNKNOWN, sorted_findings
from molcore_schemas._checking.linking import NO_CASE, Linked, case_bounds, link
from molcore_schemas._checking.parsing import column_kinds, feature_cells, parse_table
from molcore_schemas._checking.schemas import check_table
from molcore_schemas._checking.selection import read_tables, select_rows
from molcore_schemas._dataset import Dataset
from molcore_schemas._problems import DataError, Problem
from molcore_schemas._records import Records, as_grades, finding_bounds
from molcore_schemas._spec.model import Spec
from molcore_schemas._worksheets.answers import with_answers


def load_dataset(spec: Spec) -> Dataset:
    """Read and validate everything that `spec` names. Raises `DataError` with all problems."""
    return load_records(spec)


def load_records(spec: Spec) -> Records:
    return with_answers(_assemble(spec, graded=True, kinds=None, frames=None))


def load_for_prediction(
    spec: Spec, kinds: dict[str, str], frames: Mapping[str | None, pd.DataFrame] | None = None
) -> Records:
    """Ungraded cases, with the column types of training, from the spec's files or from `frames`.

    `frames` is keyed by view, and by None for the table of cases.
    """
    return _assemble(spec, graded=False, kinds=kinds, frames=frames)


def _assemble(
    spec: Spec,
    graded: bool,
    kinds: dict[str, str] | None,
    frames: Mapping[str | None, pd.DataFrame] | None,
) -> Records:
    tables, problems = read_tables(spec, graded, frames)
    tables, row_numbers, notes = select_rows(spec, tables, all_cases=frames is not None)
    cells = [feature_cells(spec, source, table) for source, table in tables]
    kinds = column_kinds(spec, cells) | {
        c: k for c, k in (kinds or {}).items() if c in spec.feature_names
    }
    parts = [parse_table(spec, source, table, cells.pop(0), kinds) for source, table in tables]
    for part in parts:
        check_table(spec, part)
    if problems:  # with a table missing, the checks across tables would only mislead
        raise DataError(problems + [problem for part in parts for problem in part.problems])
    if not graded:
        for part in parts:
            part.frame = part.frame.drop(columns="group", errors="ignore")
    linked = link(spec, parts, row_numbers)
    dataset = _build(spec, linked, kinds)
    notes += [note for part in parts for note in part.notes]
    if graded:
        notes += _check_cases(spec, linked, dataset)
    problems = [problem for part in parts for problem in part.problems] + _crowded(dataset)
    if problems and (spec.invalid_rows == "fail" or not all(p.skippable for p in problems)):
        raise DataError(problems)
    faulty = linked.faulty_cases(spec)
    if problems and (strays := linked.n_strays(spec)):
        notes.append(
            f"{strays:,} skipped findings could not be traced to a case. If they belong to one, "
            "its grade may be too low."
        )
    if faulty.all() and frames is None:
        nothing = Problem(tables[0][1].file, "no usable row is left", "Check the file and `where`.")
        raise DataError([*problems, nothing])
    dataset = dataset.take(np.flatnonzero(~faulty)) if faulty.any() else dataset
    return replace(dataset, warnings=notes, problems=problems, n_skipped_cases=int(faulty.sum()))


def _build(spec: Spec, linked: Linked, kinds: dict[str, str]) -> Records:
    facts, views, origins = linked.facts, {}, {}
    for name, view in spec.views.items():
        own = [i for i, part in enumerate(linked.parts) if name in part.source.views]
        owner = np.concatenate([linked.owners[i] for i in own])
        present = _stacked(linked, own, f"present:{name}").to_numpy(bool)
        rows = np.flatnonzero(present & (owner != NO_CASE))
        owner, columns = owner[rows], {}
        for column in dict.fromkeys([*view.features, *spec.shared]):
            if column in linked.parts[own[0]].source.features:
                columns[column] = _stacked(linked, own, f"feature:{column}").array[rows]
            else:
                columns[column] = _case_level(linked, f"feature:{column}").array[owner]
        grades = None
        if name in linked.parts[own[0]].source.grades:
            ranks = _stacked(linked, own, f"grade:{name}").to_numpy()[rows]
            grades = pd.Series(as_grades(np.maximum(ranks, UNKNOWN), spec), index=rows)
        views[name] = sorted_findings(pd.DataFrame(columns, index=rows, copy=False), owner, grades)
        tables = [linked.parts[i].table for i in own]
        files = pd.Categorical([table.file for table in tables]).repeat([len(t) for t in tables])
        origins[name] = pd.DataFrame(
            {"file": files, "line": np.concatenate([t.lines for t in tables])}
        )

    id_table = facts.filter(regex="^case:").rename(columns=lambda role: role[5:])
    ids = (
        pd.MultiIndex.from_frame(id_table) if len(spec.case) > 1 else pd.Index(id_table.iloc[:, 0])
    )
    groups = facts["group"].to_numpy(object) if "group" in facts else None
    low, high = case_bounds(facts, len(spec.scale))
    return Records(
        spec, Cases(views, ids, groups), low, high, pd.Index(facts["key"]), kinds, origins
    )


def _stacked(linked: Linked, parts: list[int], role: str) -> pd.Series:
    pieces = [linked.parts[i].frame[role] for i in parts]
    if len(pieces) > 1 and pieces[0].dtype == "category":
        return pd.Series(pd.api.types.union_categoricals(pieces, sort_categories=True))
    return pd.concat(pieces, ignore_index=True)


def _case_level(linked: Linked, role: str) -> pd.Series:
    top = [i for i, part in enumerate(linked.parts) if part.source.view is None]
    first = np.unique(np.concatenate([linked.owners[i] for i in top]), return_index=True)[1]
    return _stacked(linked, top, role).iloc[first]


def _check_cases(spec: Spec, linked: Linked, dataset: Records) -> list[str]:
    """The checks that need all of a case's findings. Returns the warnings."""
    worst, closed = finding_bounds(dataset.cases, spec)
    empty = dataset.cases.counts().sum(axis=1) == 0
    sound, notes = ~linked.faulty_cases(spec), []
    for part, owner in zip(linked.parts, linked.owners, strict=True):
        for role, column in part.source.labels.items():
            graded = (part.frame[role].to_numpy() > UNKNOWN) & sound[owner]
            if spec.use_finding_grades and role != "at_most":
                part.report(
                    graded & (closed & (worst < dataset.own_low))[owner],
                    column,
                    "the case is graded above all of its findings",
                    "Add the finding that set the grade, or set use_finding_grades: false.",
                )
            if len(rows := np.flatnonzero(graded & empty[owner])):
                fault = "the case is graded but has no finding"
                remedy = "Such cases are left out of training and scoring. Add their findings."
                notes.append(str(part.table.problem(rows, column, fault, remedy)))
    return notes


def _crowded(dataset: Records) -> list[Problem]:
    problems = []
    for view in dataset.cases.views:
        for column, values in dataset.cases.findings(view).items():
            if values.dtype == "category" and (n := len(values.cat.categories)) > MAX_CATEGORIES:
                fault = f"it has {n:,} categories; the limit is {MAX_CATEGORIES:,}"
                remedy = "Is it an id, a date or free text? Remove it from the features."
                file = dataset.origins[view]["file"].iloc[0]
                problems.append(Problem(file, fault, remedy, str(column)))
    return problems
