"""Which rows count: those that `where` asks for, and none that only repeat earlier ones.

Rows that come twice, and ids that start again, would both put wrong findings in a case.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from molcore.columns import Cells, type_named
from molcore.errors import listed
from molcore.internal import Array
from molcore_schemas._checking.parsed import ParsedTable
from molcore_schemas._hashing import row_hashes
from molcore_schemas._problems import Problem
from molcore_schemas._spec.model import Spec

_FEWEST_TO_MISS = 20
"""A view that takes none of this many rows seems to have a wrong `where`."""
RUN = 16
"""So many rows in a row are the same as earlier ones only if they are a copy. A power of two."""
_FEWEST_REPEATS = 3
"""Fewer repeated rows or ids than this are taken for chance."""
_MOST_ROWS = 0.8
"""If this share of the rows that could be repeats are so, they are a copy."""
_FEWEST_DISTINCTIVE_REPEATS = 10
"""Among rows that are nearly all different, this many repeats are a copy."""


def select_rows(spec: Spec, tables: list[ParsedTable]) -> None:
    """Keep the rows that `where` asks for, in the spec and in its views."""
    if not any(table.settings.where or table.view_filter for table in tables):
        return
    wanted = _wanted_by_spec(tables)
    for column in spec.where:
        if not any(table.table.has(column) for table in tables):
            fault = f"no file has the column {column!r}, so `where` leaves nothing out by it"
            tables[0].note("unused-key", fault)
    taken = [table.matches(table.view_filter) for table in tables]
    _report_unclaimed(tables, wanted, taken)
    # Backwards, as listed findings leave with their cases too.
    for table, by_spec, by_view in list(zip(tables, wanted, taken, strict=True))[::-1]:
        if not by_spec.all() and not table.is_listed:
            table.note("rows-left-out", f"`where` leaves out {(~by_spec).sum():,} rows")
        table.keep(by_spec & by_view)


def _wanted_by_spec(tables: list[ParsedTable]) -> list[np.ndarray]:
    """For each table, a mask of the rows that the spec's `where` keeps."""
    masks = {}
    for table in tables:
        if table.in_file or table.layout.view:
            masks[table] = table.matches(table.settings.where)
        else:  # every case of a request is kept, so that replies line up
            masks[table] = np.ones(len(table), dtype=bool)
    of_cases = [table for table in tables if table.layout.view is None]
    if 0 < len(of_cases) < len(tables):  # findings leave with their cases
        keys = np.concatenate([table.key for table in of_cases])
        kept = np.concatenate([masks[table] for table in of_cases])
        gone = keys[~np.isin(keys, keys[kept])]
        return [masks[table] & ~np.isin(table.key, gone) for table in tables]
    return list(masks.values())


def _report_unclaimed(
    tables: list[ParsedTable], wanted: list[np.ndarray], taken: list[np.ndarray]
) -> None:
    """Report rows that no view takes. Where views share a table, a new kind would vanish."""
    readers_of_table = defaultdict(list)
    for number, table in enumerate(tables):
        if table.layout.view:  # two sheets of one workbook have the same name
            part = table.table.listed_in or table.settings.read.sheet
            readers_of_table[table.table.file, part, len(table)].append(number)
    for numbers in readers_of_table.values():
        table = tables[numbers[0]]
        claimed = np.any([taken[number] for number in numbers], axis=0)
        rows = wanted[numbers[0]] & ~claimed
        here = Counter(rows=len(table), claimed=int(claimed.sum()))
        counts = table.in_whole_file("the rows that views take", here)
        if not rows.any():
            continue
        column = next(column for column in table.view_filter if table.table.has(column))
        values = table.cells(column).text.filter(rows).unique().to_pylist()
        fault = f"no view takes the rows that have {listed(values)}, so they are no findings"
        remedy = "Add the values to a view's `where`, or leave them out with the spec's `where`."
        is_filter = len(numbers) == 1 and (counts["claimed"] or counts["rows"] < _FEWEST_TO_MISS)
        code = "rows-left-out" if is_filter else "unclaimed-rows"
        table.report(rows, column, fault, remedy, code)


def check_overlaps(spec: Spec, tables: list[ParsedTable]) -> list[Problem]:
    """Find repeated rows and restarted ids in one layout's files.

    Under `repeats: drop`, the repeated rows are left out instead.
    """
    if tables[0].is_listed:
        return []  # listed findings repeat only with their cases
    if tables[0].layout.view is None and len(tables) == 1 and spec.case and spec.repeats != "drop":
        return []  # a repeated row has a repeated id, which is reported as such
    rows = _Rows(spec, tables)
    # A new case with no id that comes twice is only graded twice.
    is_harmless = spec.repeats == "keep" or not (spec.case or spec.repeats or tables[0].has_grades)
    copied = np.zeros(len(rows.file), dtype=bool) if is_harmless else rows.copied()
    restarts = rows.restarts(copied) if spec.ids is None else []
    if not is_harmless and len(tables) > 1 and (restarts or not rows.ids_span_files):
        copied |= rows.copied_under_other_ids()
    if not copied.any():
        return restarts

    problems = []
    for number, table in enumerate(tables):
        repeats = copied[rows.span(number)]
        if not repeats.any():
            continue
        if spec.repeats == "drop":
            table.note("rows-left-out", f"`repeats` leaves out {repeats.sum():,} rows")
            table.keep(~repeats)
        elif repeats.sum() >= min(_FEWEST_REPEATS, len(table)):
            problems.append(rows.repeated(number, repeats))
    return [*problems, *restarts]


class _Restart(NamedTuple):
    """A file of `n_cases` cases, of which the `shared` ones have other rows in an earlier file."""

    table: ParsedTable
    earlier_file: str
    shared: np.ndarray
    n_cases: int


class _Rows:
    """The rows of one layout's files, end to end.

    Attributes
    ----------
    file, case : the number of each row's file, and of its id.
    ids_span_files : whether an id means the same case in every file.
    """

    def __init__(self, spec: Spec, tables: list[ParsedTable]) -> None:
        self._spec = spec
        self._tables = tables
        sizes = [len(table) for table in tables]
        self._starts = np.cumsum([0, *sizes])
        self.file = np.repeat(np.arange(len(tables)), sizes)
        self.case = np.concatenate([table.id for table in tables])
        self.ids_span_files = bool(spec.case) and spec.ids != "per-file"
        first_file = np.full(self.case.max(initial=0) + 1, len(tables))
        for number in reversed(range(len(tables))):
            first_file[tables[number].id] = number
        self._n_cases = np.count_nonzero(first_file < len(tables))
        self._first_file = first_file[self.case]  # in which each row's case first occurs

    def span(self, number: int) -> slice:
        """The rows of one file."""
        return slice(self._starts[number], self._starts[number + 1])

    @cached_property
    def _values(self) -> np.ndarray:
        """A hash of each row's features and grades."""
        return np.concatenate([_hashes_of_values(table) for table in self._tables])

    @cached_property
    def _whole(self) -> np.ndarray:
        """A hash of each row's features, grades and id."""
        return row_hashes([self._values, self.case], len(self.case))

    def copied(self) -> np.ndarray:
        """Mark the rows that have the id and the values of an earlier row, and not by chance."""
        copied = np.zeros(len(self.file), dtype=bool)
        some_case_comes_back = np.count_nonzero(np.diff(self.case)) >= self._n_cases
        if some_case_comes_back or not self._spec.case:
            copied |= self._pasted_again()
        if self._spec.repeats == "drop" and self._tables[0].layout.view is None:  # one row each
            copied |= pd.DataFrame({"hash": self._whole, "file": self.file}).duplicated().to_numpy()
        if (self._first_file != self.file).any():
            copied |= self._in_earlier_files()
        return copied

    def copied_under_other_ids(self) -> np.ndarray:
        """Mark the rows whose values alone show that they are a copy from an earlier file."""
        return self._in_repeated_runs(self._values, across_files=True) | self._saved_again()

    def _in_earlier_files(self) -> np.ndarray:
        copied = np.zeros(len(self.file), dtype=bool)
        # Two alike findings of a case in one file repeat another file only if that has two.
        rows = pd.DataFrame({"hash": self._whole, "file": self.file})
        rows["nth"] = rows.groupby(["file", "hash"]).cumcount()
        first_in = rows.groupby(["hash", "nth"])["file"].transform("first").to_numpy()
        drops_all = self._spec.repeats == "drop" and self.ids_span_files
        for number in np.unique(self.file[first_in < self.file]):
            span = self.span(number)
            sources = first_in[span]
            earlier_files, n_repeats = np.unique(sources[sources < number], return_counts=True)
            for earlier in earlier_files[np.argsort(-n_repeats)[:3]]:
                same = sources == earlier
                of_shared_cases = np.isin(self.case[span], self.case[self.span(earlier)])
                if (
                    drops_all
                    or same.sum() >= _MOST_ROWS * of_shared_cases.sum()
                    or (same.sum() >= _FEWEST_DISTINCTIVE_REPEATS and self._are_distinctive(span))
                ):
                    copied[span] |= same
        return copied

    def _are_distinctive(self, rows: slice) -> bool:
        """Whether the rows are many, and nearly all differ in their values."""
        values = self._values[rows]
        nearly_all = 0.95 * len(values)
        return nearly_all > 20 and len(np.unique(values)) > nearly_all

    def _saved_again(self) -> np.ndarray:
        """Mark the rows of a file that are nearly all an earlier file's, in whatever order."""
        copied = np.zeros(len(self.file), dtype=bool)
        codes, _ = pd.factorize(self._values)
        first_file = np.full(len(codes), len(self._tables))
        np.minimum.at(first_file, codes, self.file)
        for number in range(1, len(self._tables)):
            span = self.span(number)
            came_before = first_file[codes[span]] < number
            if came_before.sum() > _MOST_ROWS * len(came_before) and self._are_distinctive(span):
                copied[span] = came_before
        return copied

    def _pasted_again(self) -> np.ndarray:
        """Mark the runs of rows that one file holds twice, in all its columns."""
        hashes = self._whole if self._spec.case else self._values
        if np.count_nonzero(np.diff(np.sort(hashes)) == 0) < RUN:
            return np.zeros(len(hashes), dtype=bool)
        pasted = self._in_repeated_runs(hashes, across_files=False)
        for number in np.unique(self.file[pasted]):
            codes = [Cells(array).encoded()[0] for array in self._tables[number].table.arrays]
            all_cells = pd.DataFrame(dict(enumerate(codes)))
            pasted[self.span(number)] &= all_cells.duplicated().to_numpy()
        return pasted

    def _in_repeated_runs(self, hashes: np.ndarray, *, across_files: bool) -> np.ndarray:
        """Mark the rows in varied runs that occur before: in another file, or else in their own."""
        # Each doubling of the width hashes two neighbouring windows together.
        windows = hashes
        width = 1
        while width < RUN:
            windows = row_hashes([windows[:-width], windows[width:]], len(windows[width:]))
            width *= 2
        codes, _ = pd.factorize(windows)
        positions = np.arange(len(codes))
        first_start = np.full(len(codes), len(codes))
        np.minimum.at(first_start, codes, positions)
        original = first_start[codes]

        starts = np.flatnonzero(original + RUN <= positions)
        in_other_file = self.file[original[starts]] != self.file[starts]
        runs = starts[in_other_file == across_files, None] + np.arange(RUN)
        n_changes = np.count_nonzero(np.diff(np.sort(hashes[runs]), axis=1), axis=1)
        found = np.zeros(len(hashes), dtype=bool)
        found[runs[n_changes >= RUN // 4]] = True
        return found

    def repeated(self, number: int, repeats: np.ndarray) -> Problem:
        """The problem of a file whose rows in the mask `repeats` are copies."""
        table = self._tables[number].table
        first = int(np.argmax(repeats))
        fault = (
            f"{repeats.sum():,} of its {len(table):,} rows repeat earlier ones, from {table.unit} "
            f"{table.lines[first]} on, which is the same as "
            f"{self._original(self._starts[number] + first)}"
        )
        remedy = "Set `repeats: drop` to read such rows once, or `repeats: keep` if they all count."
        return Problem(table.file, fault, remedy, code="repeated-rows")

    def _original(self, row: int) -> str:
        """Say where the values of a row first occur, with its id if possible."""
        hashes = self._whole if (self._whole[:row] == self._whole[row]).any() else self._values
        first = int(np.argmax(hashes == hashes[row]))
        number = self.file[first]
        table = self._tables[number].table
        return f"{table.unit} {table.lines[first - self._starts[number]]} of {table.file}"

    def restarts(self, copied: np.ndarray) -> list[Problem]:
        """One problem, if there are files in which many ids of earlier files have other rows."""
        if self._tables[0].layout.view and self._spec.data:  # the table of cases settles it
            return []
        came_before = (self._first_file < self.file) & ~copied
        found = []
        for number in np.unique(self.file[came_before]):
            span = self.span(number)
            shared = pd.unique(self.case[span][came_before[span]])
            n_cases = len(pd.unique(self.case[span]))
            earlier = self._tables[self._first_file[span][came_before[span]][0]]
            are_many = len(shared) >= 0.1 * min(n_cases, len(earlier))
            if len(shared) >= _FEWEST_REPEATS and (are_many or self._mostly_disagree(shared)):
                found.append(_Restart(self._tables[number], earlier.table.file, shared, n_cases))
        return [_restarted_ids(self._spec, found)] if found else []

    def _mostly_disagree(self, cases: np.ndarray) -> bool:
        """Whether the rows of most of these cases disagree on what describes a whole case."""
        chosen = np.isin(self.case, cases)
        parts = []
        for number, table in enumerate(self._tables):
            facts = {
                f"feature {column}": _compared(values)
                for column, values in table.values.items()
                if column in self._spec.shared
            }
            if table.groups is not None:
                facts["group"] = table.groups
            if "label" in table.label_ranks:
                facts["label"] = table.label_ranks["label"]
            rows = pd.DataFrame(facts, index=range(len(table)))
            parts.append(rows[chosen[self.span(number)]].astype(str))
        n_values = pd.concat(parts).groupby(self.case[chosen]).nunique()
        return bool((n_values > 1).any(axis=1).mean() > 0.5)


def _hashes_of_values(table: ParsedTable) -> np.ndarray:
    """A hash of each row's features and grades, and of the findings that it lists."""
    columns = [_compared(values) for values in table.values.values()]
    columns += [*table.label_ranks.values(), *table.finding_ranks.values()]
    for findings in table.listed:
        sums = np.zeros(len(table), dtype=np.uint64)
        np.add.at(sums, findings.owners, _hashes_of_values(findings))
        columns.append(sums)
    return row_hashes(columns, len(table))


def _compared(values: Array) -> Array:
    """Texts are the same whatever their line breaks and invisible characters."""
    if values.dtype != "str":
        return values
    return type_named("text").for_digest(pd.Series(values)).array


def _restarted_ids(spec: Spec, restarts: list[_Restart]) -> Problem:
    """Tell of the first file in full, and name the others."""
    (table, earlier_file, shared, n_cases), *others = restarts
    rows = [np.argmax(table.id == case) for case in shared[:3]]
    texts = [table.cells(column).text.take(rows).to_pylist() for column in spec.case]
    examples = [", ".join(id_cells) for id_cells in zip(*texts, strict=True)]
    fault = (
        f"its ids seem to start again: {len(shared):,} of its {n_cases:,} cases, such as "
        f"{listed(examples)}, have other rows in {earlier_file}"
    )
    if others:
        fault += f"; so do those of {listed([other.table.table.file for other in others], 50)}"
    remedy = "Set `ids: per-file` if they are different cases"
    if table.layout.view:
        remedy += ", or `ids: across-files` if a case's findings lie in several files."
    else:
        remedy += ", or remove the outdated rows."
    return Problem(table.table.file, fault, remedy, spec.case[0], code="restarted-ids")
