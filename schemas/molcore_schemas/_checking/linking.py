"""Joins the rows of all tables to their cases, and runs the checks that need whole cases."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cache, partial
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from molcore.columns import Cells
from molcore.internal import UNKNOWN, concat_arrays, finding_bounds, mask_of, resolve_scale
from molcore.limits import MAX_CATEGORIES
from molcore_schemas._checking.columns import Columns
from molcore_schemas._checking.leaks import Association, GradedSample
from molcore_schemas._checking.parsed import ParsedTable, by_layout
from molcore_schemas._dataset import Dataset
from molcore_schemas._problems import Problem
from molcore_schemas._reading.delimited import SEPARATORS
from molcore_schemas._spec.model import Spec

NO_CASE = -1
"""The case of a finding whose id no case has.

Arrays that are looked up by the rows' cases have one more entry at their end, which it selects.
"""
_ANY_SEPARATOR = re.compile("|".join(map(re.escape, SEPARATORS)))


class Links:
    """Fills in each table's `case`, and reports the rows that contradict their case.

    `texts` are those that `number_ids` gave. Its length is the number of cases.

    Attributes
    ----------
    listing : the tables that say which cases there are: those of the cases, or else all.
    first_rows : each case's first row, counted through those tables.
    ids : each case's text in each id column.
    groups : the number of each case's group, or UNKNOWN. None if no table has groups.
    low, high : the lowest and highest rank that each case's own columns allow.
    """

    def __init__(self, spec: Spec, tables: list[ParsedTable], texts: dict[str, pa.Array]) -> None:
        self._spec = spec
        self.tables = tables
        self.listing = [table for table in tables if table.layout.view is None] or tables
        self.first_rows = self._number_cases()
        self.ids = {column: self._ids_of_cases(column, names) for column, names in texts.items()}
        self.groups = None
        if any(table.groups is not None for table in tables):
            self.groups = self._first_known([table.groups for table in tables])
        self.low = np.zeros(len(self), dtype=np.int64)
        self.high = np.full(len(self), len(spec.scale) - 1)
        for role in tables[0].layout.labels:
            self._narrow(role)
        for table in tables:
            self._check_ids(table)
            self._check_groups(table)
            self._check_bounds(table)

    def __len__(self) -> int:
        return len(self.first_rows)

    @property
    def has_grades(self) -> bool:
        """Whether any table's grades are read."""
        return any(table.has_grades for table in self.tables)

    def faulty_cases(self) -> np.ndarray:
        """Mark the cases that have a faulty row. Without that finding, a grade could be wrong."""
        faulty = np.zeros(len(self) + 1, dtype=bool)
        for table in self.tables:
            faulty[table.case[table.faulty]] = True
            for cases in self._named_in_damage(table):
                faulty[cases] = True
        return faulty[:-1]

    def n_strays(self, table: ParsedTable) -> int:
        """Count the table's faulty findings that no case can be blamed for."""
        if table.layout.view is None:
            return 0
        is_stray = table.case == NO_CASE
        for column in table.layout.case:
            texts = table.cells(column).text
            may_be_blank = ~mask_of(pc.match_substring_regex(texts, "[0-9A-Za-z]"))
            is_stray[may_be_blank] |= Cells(texts.filter(may_be_blank)).among([""])
        return int(is_stray.sum()) + self._named_in_damage(table).count([])

    def _number_cases(self) -> np.ndarray:
        """Number the cases as they first appear in the listing. Returns the first row of each."""
        keys = concat_arrays([table.key for table in self.listing])
        rows = np.arange(len(keys))
        n_keys = max(table.key.max(initial=0) for table in self.tables) + 1
        first_row_of_key = np.full(n_keys, len(keys))
        np.minimum.at(first_row_of_key, keys, rows)
        first_rows = np.flatnonzero(first_row_of_key[keys] == rows)
        case_of_key = np.full(n_keys, NO_CASE)
        case_of_key[keys[first_rows]] = np.arange(len(first_rows))
        for table in self.tables:
            table.case = case_of_key[table.key]
        return first_rows

    def _ids_of_cases(self, column: str, names: pa.Array) -> pa.Array:
        codes = concat_arrays([table.ids[column] for table in self.listing])[self.first_rows]
        return names if np.array_equal(codes, np.arange(len(names))) else names.take(codes)

    def _first_known(self, by_table: list[np.ndarray | None]) -> np.ndarray:
        """Each case's first value that is not UNKNOWN, among the rows of all tables."""
        found = np.full(len(self), UNKNOWN)
        # Backwards, as of several values for one case the last is assigned.
        for table, values in zip(self.tables[::-1], by_table[::-1], strict=True):
            if values is not None:
                rows = np.flatnonzero((values != UNKNOWN) & (table.case != NO_CASE))[::-1]
                found[table.case[rows]] = values[rows]
        return found

    def _narrow(self, role: str) -> None:
        """Narrow the cases' bounds by the column of this role."""
        ranks = self._first_known([table.label_ranks.get(role) for table in self.tables])
        if role != "at_most":
            self.low = np.maximum(self.low, ranks)
        if role != "at_least":
            self.high = np.where(ranks == UNKNOWN, self.high, np.minimum(self.high, ranks))
        fault = "the rows of one case give it different grades"
        remedy = "Give the case one grade. For grades of single findings, use the view's `grade`."
        for table in self.listing:
            of_rows = table.label_ranks[role]
            differs = (of_rows != UNKNOWN) & (of_rows != ranks[table.case])
            table.report(differs, table.layout.labels[role], fault, remedy, code="grade-conflict")

    def _check_ids(self, table: ParsedTable) -> None:
        ids = table.layout.case
        column = next(iter(ids), None)
        if table.layout.view is None and sum(map(len, self.listing)) > len(self):
            n_rows = np.bincount(concat_arrays([listed.case for listed in self.listing]))
            fault = "the case id is repeated"
            remedy = "Give each case one row, or add the columns that tell them apart to `case`."
            table.report(n_rows[table.case] > 1, column, fault, remedy, "repeated-id", ids)
        has_no_case = table.case == NO_CASE
        if len(table) > 5 and has_no_case.all():
            remedy = (
                "None of these findings has. Is a file of cases missing, or are its ids others?"
            )
        else:
            remedy = "Correct the id, or add the case to the table of cases."
        fault = "the finding has no case"
        if len(ids) > 1:
            fault += f" with this {' and '.join(ids)}"
        table.report(has_no_case, column, fault, remedy, "unknown-case", ids)

    def _check_groups(self, table: ParsedTable) -> None:
        if self.groups is None or not self.has_grades:
            return  # new cases need no group
        column = self._spec.group
        has_case = table.case != NO_CASE
        group_of_case = np.append(self.groups, UNKNOWN)[table.case]
        if table.groups is not None:
            differs = has_case & (table.groups != UNKNOWN) & (table.groups != group_of_case)
            fault = "the case is in more than one group"
            remedy = "Give all rows of a case one group, or add the group's column to `case`."
            table.report(differs, column, fault, remedy, code="group-conflict")
        if table.has_grades and column not in table.layout.case:
            has_none = has_case & (group_of_case == UNKNOWN)
            fault = "the case has no group"
            table.report(has_none, column, fault, "Fill it in.", code="group-conflict")

    def _check_bounds(self, table: ParsedTable) -> None:
        for role, column in table.layout.labels.items():
            rows = (table.label_ranks[role] != UNKNOWN) & (self.low > self.high)[table.case]
            fault = "the case's grade and its bounds contradict each other"
            table.report(rows, column, fault, "Correct one of them.", code="grade-conflict")
        for view, column in table.layout.grades.items():
            ceiling = np.append(self.high, len(self._spec.scale))[table.case]
            fault = "the finding is graded above its case"
            remedy = (
                "A case has the grade of its worst finding. Correct one of the two, or remove the "
                "view's `grade` if the findings' grades are not to be trusted."
            )
            rows = table.finding_ranks[view] > ceiling
            table.report(rows, column, fault, remedy, code="finding-above-case")

    def _named_in_damage(self, table: ParsedTable) -> list[list[int]]:
        """For each damaged finding, the cases whose ids occur anywhere in its row."""
        if table.layout.view is None or not table.table.damaged:
            return []
        columns = table.layout.case
        ids = pd.DataFrame({column: self.ids[column].to_pandas().str.lower() for column in columns})
        cases_by_first_id = ids.groupby(columns[0]).indices
        ids_of_case = ids.to_numpy()
        found = []
        for row in table.table.damaged.values():
            texts = _possible_ids(row)
            candidates = [case for text in texts for case in cases_by_first_id.get(text, ())]
            found.append([case for case in candidates if texts.issuperset(ids_of_case[case])])
        return found


def _possible_ids(row: list[str]) -> set[str]:
    """The fields of a damaged row, and their parts under any other separator, in lower case."""
    parts = [part for field in row for part in _ANY_SEPARATOR.split(field)]
    return {normalize("NFC", text.strip(" \t\"'")).lower() for text in [*row, *parts]} - {""}


def check_grades(links: Links, dataset: Dataset) -> None:
    """Report the cases whose grade none of their findings accounts for."""
    spec = dataset.spec
    worst, all_graded = finding_bounds(dataset.cases, resolve_scale(spec.scale))
    above_findings = all_graded & (worst < dataset.own_low) & spec.use_finding_grades
    has_no_finding = np.ones(len(dataset), dtype=bool)
    for view in dataset.cases.views:
        has_no_finding[dataset.cases.case_index(view)] = False
    advice = "Such cases are left out of training and scoring. Add their findings"
    if spec.history:
        has_no_finding[:] = False  # such a case has its track record
    elif spec.no_findings == "lowest":
        has_no_finding &= dataset.own_low > 0
    elif has_no_finding.any() and (dataset.own_low[has_no_finding] == 0).all():
        advice += ", or set `no_findings: lowest` if having none means the lowest grade"

    is_sound = ~links.faulty_cases()
    for table in links.listing:
        for role, column in table.layout.labels.items():
            is_graded = (table.label_ranks[role] != UNKNOWN) & is_sound[table.case]
            if role != "at_most":
                fault = "the case is graded above all of its findings"
                remedy = "Add the finding that set the grade, or set use_finding_grades: false."
                rows = is_graded & above_findings[table.case]
                table.report(rows, column, fault, remedy, code="case-above-findings")
            fault = "the case is graded but has no finding"
            rows = is_graded & has_no_finding[table.case]
            table.report(rows, column, fault, f"{advice}.", code="no-finding")


def check_features(links: Links, dataset: Dataset, columns: Columns) -> Iterator[Problem]:
    """Find the features that no model should be trained on as they are read."""
    case_ranks = np.append(dataset.ranks, UNKNOWN)
    for files in by_layout(links.tables):
        yield from _too_varied(files)
    yield from _leaks(dataset.spec, links.tables, case_ranks)
    for table in links.tables:  # file by file, as the grades may differ between files anyway
        ranks = case_ranks[table.case]
        for column in table.values:
            reader = columns.reader(table, column)
            fault = reader.conflict(reader.translated(table.raw(column)), ranks)
            if fault:
                remedy = "If they are the same, join them with `map`."
                yield Problem(table.table.file, fault, remedy, column, code="spelling-conflict")


def _too_varied(files: list[ParsedTable]) -> Iterator[Problem]:
    """Find the features of one layout that have too many categories."""
    for column in files[0].values:
        values = concat_arrays([file.values[column] for file in files])
        if isinstance(values, pd.Categorical) and len(values.categories) > MAX_CATEGORIES:
            yield too_many_categories(files[0].table.file, column, len(values.categories))


def _leaks(spec: Spec, tables: list[ParsedTable], case_ranks: np.ndarray) -> Iterator[Problem]:
    """Find the features that give away the grade of each case, or that of each finding."""
    if len(spec.feature_names) == 1 and not spec.history:
        return  # a sole feature that gives the grade is a rule that is to be learned
    samples = cache(partial(_graded_samples, case_ranks))  # most columns are in the same tables
    for column in spec.features_known_before:
        holders = tuple(table for table in tables if column in table.values)
        associations = (
            Association(concat_arrays([table.values[column] for table in files]), sample)
            for files, sample in samples(holders)
        )
        if any(association.is_copy() for association in associations):
            fault = "its values are the grades in other words, of the cases or of their findings"
            remedy = (
                "Remove it from the features, unless it is known before a case is graded. If it "
                "grades single findings, it can be the view's `grade`."
            )
            yield Problem(holders[0].table.file, fault, remedy, column, code="label-leak")


def _graded_samples(
    case_ranks: np.ndarray, tables: Sequence[ParsedTable]
) -> list[tuple[Sequence[ParsedTable], GradedSample]]:
    """The cases' grades in all these tables, and each view's grades in its own files."""
    if not tables:
        return []
    cases = concat_arrays([table.case for table in tables])
    samples = [(tables, GradedSample(case_ranks[cases], cases))]
    for files in by_layout(tables):
        for view in files[0].layout.grades:
            ranks = concat_arrays([file.finding_ranks[view] for file in files])
            samples.append((files, GradedSample(ranks)))
    return samples


def too_many_categories(file: str, column: str, n_categories: int) -> Problem:
    fault = f"it has {n_categories:,} categories; the limit is {MAX_CATEGORIES:,}"
    remedy = "If it is free text, declare its type. If it is an id, remove it."
    return Problem(file, fault, remedy, column, code="too-large")
