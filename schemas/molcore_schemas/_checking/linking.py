"""Joins the rows of all tables to their cases, and checks what must hold across tables."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from molcore.internal import UNKNOWN
from molcore.limits import MAX_CATEGORIES
from molcore_schemas._checking.columns import Columns
from molcore_schemas._checking.ids import GROUP
from molcore_schemas._checking.parsed import ParsedTable, by_layout, stacked
from molcore_schemas._dataset import Dataset, finding_bounds
from molcore_schemas._problems import Problem
from molcore_schemas._reading.delimited import SEPARATORS
from molcore_schemas._spec.model import Spec

NO_CASE = -1
_ANY_SEPARATOR = re.compile("|".join(map(re.escape, SEPARATORS)))


class Links:
    """Fills in each table's `case`. `texts` are those that `number_ids` gave.

    Attributes
    ----------
    listing : the tables that say which cases there are: those of the cases, or else all.
    first_rows : each case's first row, counted through those tables.
    ids : each case's text in each id column, as Arrow strings.
    groups : each case's group, by its number; None if no table has groups.
    low, high : the lowest and highest rank that each case's own columns allow.
    """

    def __init__(self, spec: Spec, tables: list[ParsedTable], texts: dict[str, Any]) -> None:
        self._spec, self.tables = spec, tables
        self.listing = [own for own in tables if own.layout.view is None] or tables
        keys = stacked([own.key for own in self.listing])
        rows, n_keys = np.arange(len(keys)), max(own.key.max(initial=0) for own in tables) + 1
        first = np.full(n_keys, len(keys))
        np.minimum.at(first, keys, rows)
        self.first_rows = np.flatnonzero(first[keys] == rows)
        case_of_key = np.full(n_keys, NO_CASE)
        case_of_key[keys[self.first_rows]] = np.arange(len(self))
        for own in tables:
            own.case = case_of_key[own.key]
        self.ids = {}
        for name, own in texts.items():
            codes = stacked([table.ids[name] for table in self.listing])[self.first_rows]
            self.ids[name] = own if np.array_equal(codes, np.arange(len(own))) else own.take(codes)
        self.groups = self._first_known([own.ids.get(GROUP) for own in tables])
        self.low = np.zeros(len(self), dtype=np.int64)
        self.high = np.full(len(self), len(spec.scale) - 1)
        for role in tables[0].layout.labels:
            self._narrow(role)
        for own in tables:
            self._check_ids(own, repeated=len(keys) > len(self))
            self._check_grades(own)

    def __len__(self) -> int:
        return len(self.first_rows)

    def _first_known(self, columns: list[np.ndarray | None]) -> Any:
        """Each case's first value that is known, and UNKNOWN at the end for NO_CASE."""
        if all(values is None for values in columns):
            return None
        found = np.full(len(self) + 1, UNKNOWN)
        for own, values in reversed(list(zip(self.tables, columns, strict=True))):
            if values is not None:
                rows = np.flatnonzero((values != UNKNOWN) & (own.case != NO_CASE))[::-1]
                found[own.case[rows]] = values[rows]  # of several, the last is assigned
        return found

    def _narrow(self, role: str) -> None:
        ranks = self._first_known([own.ranks.get(role) for own in self.tables])
        if role != "at_most":
            self.low = np.maximum(self.low, ranks[:-1])
        if role != "at_least":
            self.high = np.where(
                ranks[:-1] == UNKNOWN, self.high, np.minimum(self.high, ranks[:-1])
            )
        fault = "the rows of one case give it different grades"
        remedy = "Give the case one grade. For grades of single findings, use the view's `grade`."
        for own in self.listing:
            rows = (own.ranks[role] != UNKNOWN) & (own.ranks[role] != ranks[own.case])
            own.report(rows, own.layout.labels[role], fault, remedy, "grade-conflict")

    def _check_ids(self, own: ParsedTable, repeated: bool) -> None:
        known, column = own.case != NO_CASE, next(iter(own.layout.case), None)
        if own.layout.view is None and repeated:
            counts = np.bincount(stacked([table.case for table in self.listing]))
            remedy = "Give each case one row, or add the columns that tell them apart to `case`."
            own.report(
                counts[own.case] > 1, column, "the case id is repeated", remedy, "repeated-id"
            )
        remedy = "Correct the id, or add the case to the table of cases."
        if len(known) > 5 and not known.any():
            remedy = (
                "None of these findings has. Is a file of cases missing, or are its ids others?"
            )
        own.report(~known, column, "the finding has no case", remedy, "unknown-case")
        if self.groups is None or not any(table.ranks for table in self.tables):
            return  # new cases need no group
        group, column = self.groups[own.case], self._spec.group
        if GROUP in own.ids:
            rows = known & (own.ids[GROUP] != UNKNOWN) & (own.ids[GROUP] != group)
            remedy = "Give all rows of a case one group, or add the group's column to `case`."
            own.report(rows, column, "the case is in more than one group", remedy, "group-conflict")
        if own.ranks and column not in own.layout.case:
            rows = known & (group == UNKNOWN)
            own.report(rows, column, "the case has no group", "Fill it in.", "group-conflict")

    def _check_grades(self, own: ParsedTable) -> None:
        for role, column in own.layout.labels.items():
            rows = (own.ranks[role] != UNKNOWN) & (self.low > self.high)[own.case]
            fault = "the case's grade and its bounds contradict each other"
            own.report(rows, column, fault, "Correct one of them.", "grade-conflict")
        for view, column in own.layout.grades.items():
            rows = (
                own.ranks[f"grade:{view}"] > np.append(self.high, len(self._spec.scale))[own.case]
            )
            remedy = (
                "A case has the grade of its worst finding. Correct one of the two, or remove the "
                "view's `grade` if the findings' grades are not to be trusted."
            )
            fault = "the finding is graded above its case"
            own.report(rows, column, fault, remedy, "finding-above-case")

    def faulty_cases(self) -> np.ndarray:
        """A case with a faulty row is faulty: without that finding, its grade could be wrong."""
        faulty = np.zeros(len(self) + 1, dtype=bool)
        for own in self.tables:
            faulty[own.case[own.faulty]] = True
            faulty[[case for cases in self._named_in_damage(own) for case in cases]] = True
        return faulty[:-1]

    def n_strays(self, own: ParsedTable) -> int:
        """The table's faulty findings that no case can be blamed for."""
        if own.layout.view is None:
            return 0
        nameless = np.any([own.cells(column).among([""]) for column in own.layout.case], axis=0)
        return int(((own.case == NO_CASE) | nameless).sum()) + self._named_in_damage(own).count([])

    def _named_in_damage(self, own: ParsedTable) -> list[list[int]]:
        """For each damaged finding, the cases whose ids occur anywhere in its row."""
        if own.layout.view is None or not own.table.damaged:
            return []
        ids = pd.DataFrame({c: self.ids[c].to_pandas().str.lower() for c in own.layout.case})
        by_first, ids, found = ids.groupby(own.layout.case[0]).indices, ids.to_numpy(), []
        for row in own.table.damaged.values():
            pieces = [*row, *(piece for field in row for piece in _ANY_SEPARATOR.split(field))]
            fields = {normalize("NFC", piece.strip(" \t\"'")).lower() for piece in pieces} - {""}
            found += [[i for f in fields for i in by_first.get(f, ()) if fields >= set(ids[i])]]
        return found


_FEWEST_TO_JUDGE, _MOST_TO_JUDGE = 50, 5_000
_GIVES_AWAY = 0.97


def check_grades(links: Links, dataset: Dataset) -> None:
    """Cases whose grade none of their findings accounts for."""
    spec, (worst, closed) = dataset.spec, finding_bounds(dataset.cases, dataset.spec)
    sound, empty = ~links.faulty_cases(), dataset.cases.counts().sum(axis=1) == 0
    unused = "Such cases are left out of training and scoring. Add their findings"
    if spec.history:
        empty[:] = False  # such a case has its track record
    elif spec.no_findings == "lowest":
        empty &= dataset.own_low > 0
    elif empty.any() and (dataset.own_low[empty] == 0).all():
        unused += ", or set `no_findings: lowest` if having none means the lowest grade"
    too_high = closed & (worst < dataset.own_low) & spec.use_finding_grades
    for own in links.listing:
        for role, column in own.layout.labels.items():
            graded = (own.ranks[role] != UNKNOWN) & sound[own.case]
            fault = "the case is graded above all of its findings"
            remedy = "Add the finding that set the grade, or set use_finding_grades: false."
            rows = graded & too_high[own.case] & (role != "at_most")
            own.report(rows, column, fault, remedy, "case-above-findings")
            fault = "the case is graded but has no finding"
            own.report(graded & empty[own.case], column, fault, f"{unused}.", "no-finding")


def check_features(links: Links, dataset: Dataset, columns: Columns) -> Iterator[Problem]:
    """Features that no model should be trained on as they are read."""
    spec, ranks = dataset.spec, np.append(dataset.ranks, UNKNOWN)
    # A sole feature that gives the grade is a rule that is to be learned.
    may_leak = spec.features_known_before if len(spec.feature_names) > 1 or spec.history else []
    for tables in by_layout(links.tables):
        file, targets = tables[0].table.file, [stacked([ranks[own.case] for own in tables])]
        for view in tables[0].layout.grades:
            targets.append(stacked([own.ranks[f"grade:{view}"] for own in tables]))
        for column in tables[0].values:
            values = stacked([own.values[column] for own in tables])
            if (n := len(getattr(values, "categories", ()))) > MAX_CATEGORIES:
                yield too_many_categories(file, column, n)
            elif column in may_leak and any(_gives_away(values, y) for y in targets):
                fault = "its values are the grades in other words"
                remedy = "Remove it from the features, unless it is known before a case is graded."
                yield Problem(file, fault, remedy, column, code="label-leak")
    for own in links.tables:  # file by file, as the grades may differ between files anyway
        own_ranks = ranks[own.case]
        for reader in (columns.reader(own, column) for column in own.values):
            if why := reader.conflict(reader.translated(own.raw(reader.column)), own_ranks):
                remedy = "If they are the same, join them with `map`."
                yield Problem(own.table.file, why, remedy, reader.column, code="spelling-conflict")


def too_many_categories(file: str, column: str, n: int) -> Problem:
    fault = f"it has {n:,} categories; the limit is {MAX_CATEGORIES:,}"
    remedy = "If it is free text, declare its type. If it is an id, remove it."
    return Problem(file, fault, remedy, column, code="too-large")


def _gives_away(values: np.ndarray, ranks: np.ndarray) -> bool:
    """Whether a few values each stand for one grade. A measurement with thresholds does not."""
    step = 1 + len(ranks) // _MOST_TO_JUDGE
    rows = np.flatnonzero(ranks[::step] != UNKNOWN) * step
    codes, distinct = pd.factorize(values[rows])
    codes, y = codes[codes >= 0], ranks[rows][codes >= 0]
    n_grades = len(np.unique(y))
    most = n_grades + 1 if distinct.dtype.kind == "f" else 3 * n_grades
    if len(y) < max(_FEWEST_TO_JUDGE, len(rows) / 2) or len(distinct) > most:
        return False
    counts = np.zeros((len(distinct), y.max() + 1))
    np.add.at(counts, (codes, y), 1)
    chance = counts.sum(axis=0).max()
    return len(y) - chance >= 15 and counts.max(axis=1).sum() - chance >= _GIVES_AWAY * (
        len(y) - chance
    )
