"""Joins the rows of all tables to their cases, and checks what must hold across tables."""

from __future__ import annotations

import re
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from molcore.internal import UNKNOWN
from molcore_schemas._checking.ids import GROUP
from molcore_schemas._checking.parsed import ParsedTable, stacked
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
