"""The path from a spec to a dataset: read, parse, check, link, and build the cases."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from molcore_schemas._checking.building import build_records, check_cases, crowded
from molcore_schemas._checking.changes import check_changes, check_coverage
from molcore_schemas._checking.doubts import check_columns, check_groups
from molcore_schemas._checking.linking import Linked, link
from molcore_schemas._checking.opening import Opening
from molcore_schemas._checking.overlaps import check_overlaps
from molcore_schemas._checking.parsing import column_kinds, feature_cells, parse_table
from molcore_schemas._checking.part import Part, by_source
from molcore_schemas._checking.periods import case_extras, case_periods
from molcore_schemas._checking.schemas import check_tables
from molcore_schemas._checking.selection import select_rows
from molcore_schemas._dataset import Dataset
from molcore_schemas._problems import DataError, Problem
from molcore_schemas._spec.model import Spec
from molcore_schemas._worksheets.answers import with_answers


def load_dataset(spec: Spec) -> Dataset:
    """Read and validate everything that `spec` names. Raises `DataError` with all problems."""
    return load_records(spec)


def load_records(
    spec: Spec,
    *,
    kinds: dict[str, str] | None = None,
    also: Sequence[str] = (),
    trained: Spec | None = None,
) -> Dataset:
    """Graded cases, with the answers of the spec's worksheets and of its grading page.

    The other arguments are those of `load_for_prediction`.
    """
    opening = Opening(_as_trained(spec, trained), graded=True, also=also)
    opening.read_files(may_borrow=trained is None)
    return with_answers(_assemble(opening, kinds or {}, also, graded=True))


def load_for_prediction(
    spec: Spec,
    kinds: dict[str, str],
    frames: Mapping[str | None, pd.DataFrame] | None = None,
    *,
    also: Sequence[str] = (),
    trained: Spec | None = None,
) -> Dataset:
    """Ungraded cases, from the spec's files or from `frames`.

    Parameters
    ----------
    kinds : the type that each feature had in training.
    frames : keyed by view, and by None for the table of cases.
    also : further columns, for `Dataset.extras`.
    trained : the model's spec. Each feature must then be in the table that had it in training.
    """
    opening = Opening(_as_trained(spec, trained), graded=False, also=also)
    if frames is None:
        opening.read_files(may_borrow=trained is None)
    else:
        opening.read_frames(frames)
    return _assemble(opening, kinds, also, graded=False, request=frames is not None)


def _as_trained(spec: Spec, trained: Spec | None) -> Spec:
    views = {
        name: view.model_copy(update={"from_cases": trained.views[name].from_cases})
        for name, view in spec.views.items()
        if trained and name in trained.views and not view.from_cases
    }
    return spec.model_copy(update={"views": spec.views | views}) if views else spec


def _assemble(
    opening: Opening,
    known: dict[str, str],
    also: Sequence[str],
    graded: bool,
    request: bool = False,
) -> Dataset:
    spec, parts = opening.spec, opening.parts
    row_numbers, notes = select_rows(spec, parts, all_cases=request)
    kinds, warnings = _parse(spec, parts, known, doubting=graded)
    for part, numbers in zip(parts, row_numbers, strict=True):
        if not spec.case:
            part.frame["case:row"] = pd.Series(numbers).astype(str)
        if not graded:
            part.frame = part.frame.drop(columns="group", errors="ignore")
    overlaps = []
    for own in [] if request else by_source(parts):
        overlaps += check_overlaps(spec, own)
        warnings += check_changes(own, kinds)
    problems = opening.problems + _problems(parts)
    if opening.problems:  # with a table missing, the checks across tables would only mislead
        raise DataError([*problems, *overlaps, *warnings])

    linked = link(spec, parts)
    records = build_records(spec, linked, kinds)
    warnings += check_coverage(records)
    if graded:
        records = replace(records, periods=case_periods(spec, linked, kinds))
        check_cases(spec, linked, records)
        warnings += check_groups(spec, linked)
    if overlaps and spec.invalid_rows == "fail" and len(_problems(parts)) > len(problems):
        raise DataError([*overlaps, *problems, *warnings])  # the cause, without its consequences
    problems = _problems(parts) + crowded(records)
    if problems and (spec.invalid_rows == "fail" or not all(p.skippable for p in problems)):
        raise DataError([*problems, *overlaps, *warnings])
    notes += [note for part in parts for note in part.notes]
    notes = list(dict.fromkeys([*map(str, overlaps), *opening.notes, *notes, *map(str, warnings)]))
    records = replace(records, warnings=notes, problems=problems, extras=case_extras(linked, also))
    return _without_faulty_cases(records, linked, may_be_empty=request)


def _parse(
    spec: Spec, parts: list[Part], known: dict[str, str], doubting: bool
) -> tuple[dict[str, str], list[Problem]]:
    """Parse and check each part. Returns the features' types, and warnings about their cells."""
    cells = [feature_cells(part) for part in parts]
    kinds = column_kinds(spec, cells, known)
    warnings = list(check_columns(spec, parts, cells, kinds)) if doubting else []
    for part in parts:
        parse_table(part, cells.pop(0), kinds)
    check_tables(parts, kinds)
    return kinds, warnings


def _problems(parts: list[Part]) -> list[Problem]:
    """Views that share a table would each report its damaged lines."""
    found = (problem for part in parts for problem in part.problems)
    return list({(p.file, p.column, p.fault, tuple(p.lines)): p for p in found}.values())


def _without_faulty_cases(records: Dataset, linked: Linked, may_be_empty: bool) -> Dataset:
    faulty, notes = linked.faulty_cases(records.spec), list(records.warnings)
    if records.problems and (strays := linked.n_strays(records.spec)):
        notes.append(
            f"{strays:,} skipped findings could not be traced to a case. If they belong to one, "
            "its grade may be too low."
        )
    if faulty.all() and not may_be_empty:
        file = linked.parts[0].table.file
        nothing = Problem(file, "no usable row is left", "Check the file and `where`.")
        raise DataError([*records.problems, nothing])
    records = records[np.flatnonzero(~faulty)] if faulty.any() else records
    return replace(records, warnings=notes, n_skipped_cases=int(faulty.sum()))
