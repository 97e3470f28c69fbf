"""Keeps the rows that `where` asks for, in the spec and in its views."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from molcore.errors import listed
from molcore_schemas._checking.ids import GROUP
from molcore_schemas._checking.parsed import ParsedTable
from molcore_schemas._hashing import row_hashes
from molcore_schemas._problems import Problem
from molcore_schemas._reading.cells import Cells
from molcore_schemas._spec.model import Spec

_FEWEST_TO_MISS = 20


def select_rows(spec: Spec, tables: list[ParsedTable]) -> None:
    """Cuts the tables down. Every case of a request is kept, so that replies line up."""
    if not any(own.settings.where or _of_view(own) for own in tables):
        return
    masks = [
        t.matches(t.settings.where) | (t.places is not None and not t.layout.view) for t in tables
    ]
    top = [(t.key, mask) for t, mask in zip(tables, masks, strict=True) if not t.layout.view]
    if 0 < len(top) < len(tables):  # findings leave with their cases
        keys, wanted = (np.concatenate(own) for own in zip(*top, strict=True))
        gone = np.setdiff1d(keys[~wanted], keys[wanted])
        masks = [mask & ~np.isin(t.key, gone) for t, mask in zip(tables, masks, strict=True)]
    for column in spec.where:
        if not any(own.table.has(column) for own in tables):
            fault = f"no file has the column {column!r}, so `where` leaves nothing out by it"
            tables[0].note("unused-key", fault)
    taken = [own.matches(_of_view(own)) for own in tables]
    _report_unclaimed(tables, masks, taken)
    for own, mask, of_view in zip(tables, masks, taken, strict=True):
        if not mask.all():
            own.note("rows-left-out", f"`where` leaves out {(~mask).sum():,} rows")
        own.keep(mask & of_view)


def _of_view(table: ParsedTable) -> dict[str, list[str]]:
    return table.spec.views[table.layout.view].where if table.layout.view else {}


def _report_unclaimed(
    tables: list[ParsedTable], masks: list[np.ndarray], taken: list[np.ndarray]
) -> None:
    """Rows that no view takes. Where views share a table, a new kind of finding would vanish."""
    sharing = defaultdict(list)
    for i, own in enumerate(tables):
        if own.layout.view:  # two sheets of one workbook have the same name
            sharing[own.table.file, own.settings.read.sheet, len(own)].append(i)
    for views in sharing.values():
        first, rows = tables[views[0]], masks[views[0]] & ~np.any([taken[i] for i in views], axis=0)
        if not rows.any():
            continue
        column = next(column for column in _of_view(first) if first.table.has(column))
        values = first.cells(column).text.filter(rows).unique().to_pylist()
        fault = f"no view takes the rows that have {listed(values)}, so they are no findings"
        remedy = "Add the values to a view's `where`, or leave them out with the spec's `where`."
        is_filter = len(views) == 1 and (taken[views[0]].any() or len(rows) < _FEWEST_TO_MISS)
        first.report(
            rows, column, fault, remedy, "rows-left-out" if is_filter else "unclaimed-rows"
        )


# So many rows in a row are the same as earlier ones only if they are a copy. A power of two.
RUN = 16
_REMEDY = "Set `repeats: drop` to read such rows once, or `repeats: keep` if they all count."


def check_overlaps(spec: Spec, tables: list[ParsedTable]) -> list[Problem]:
    """The problems of one layout's files. Under `repeats: drop`, the repeats are left out."""
    of_cases = tables[0].layout.view is None
    if of_cases and len(tables) == 1 and spec.case and spec.repeats != "drop":
        return []  # a repeated row has a repeated id
    rows, problems = _Rows(spec, tables), []
    # A new case with no id that comes twice is only graded twice.
    harmless = spec.repeats == "keep" or not (spec.case or spec.repeats or tables[0].ranks)
    copied = np.zeros(len(rows.file), dtype=bool) if harmless else rows.copied()
    restarts = list(rows.restarts(copied)) if spec.ids is None else []
    if not harmless and len(tables) > 1 and (restarts or not rows.ids_last):
        copied |= rows.runs(rows.values, across=True) | rows.saved_again()
    for number, table in enumerate(tables if copied.any() else []):
        own = copied[rows.file == number]
        if spec.repeats == "drop" and own.any():
            table.note("rows-left-out", f"`repeats` leaves out {own.sum():,} rows")
        elif own.sum() >= min(3, len(own) or 3):
            first, lines = np.flatnonzero(copied & (rows.file == number))[0], table.table.lines[own]
            fault = (
                f"{len(lines):,} of its {len(own):,} rows repeat earlier ones, from "
                f"{table.table.unit} {lines[0]} on, which is the same as {rows.original(first)}"
            )
            problems.append(Problem(table.table.file, fault, _REMEDY, code="repeated-rows"))
        if spec.repeats == "drop":
            table.keep(~own)
    return [*problems, *restarts]


class _Rows:
    """All the tables' rows: the `file` of each, its `case`, and a hash of its `values`."""

    def __init__(self, spec: Spec, tables: list[ParsedTable]) -> None:
        self._spec, self._tables = spec, tables
        self.file = np.repeat(np.arange(len(tables)), list(map(len, tables)))
        self._starts = np.cumsum([0, *map(len, tables)])
        self.ids_last = bool(spec.case) and spec.ids != "per-file"
        self.case = np.concatenate([table.id for table in tables])
        first = np.full(self.case.max(initial=0) + 1, len(tables))
        for number, table in reversed(list(enumerate(tables))):
            first[table.id] = number
        self._n_cases = np.count_nonzero(first < len(tables))
        self._first_file = first[self.case]  # in which each row's case first occurs

    @cached_property
    def values(self) -> np.ndarray:
        own = (row_hashes([*t.values.values(), *t.ranks.values()], len(t)) for t in self._tables)
        return np.concatenate(list(own))

    @cached_property
    def _whole(self) -> np.ndarray:
        return row_hashes([self.values, self.case], len(self.case))

    def copied(self) -> np.ndarray:
        """The rows that have the id and the values of an earlier row, and not by chance."""
        copied = np.zeros(len(self.file), dtype=bool)
        comes_back = np.count_nonzero(np.diff(self.case)) >= self._n_cases
        if comes_back or not self._spec.case:  # some case's rows are not all together
            copied |= self._pasted_again()
        if self._spec.repeats == "drop" and self._tables[0].layout.view is None:  # one row each
            copied |= pd.DataFrame({"hash": self._whole, "file": self.file}).duplicated().to_numpy()
        if (self._first_file == self.file).all():
            return copied
        # Two alike findings of a case in one file repeat another file only if that has two.
        rows = pd.DataFrame({"hash": self._whole, "file": self.file})
        rows["nth"] = rows.groupby(["file", "hash"]).cumcount()
        earlier = rows.groupby(["hash", "nth"])["file"].transform("first").to_numpy()
        for number in np.unique(self.file[earlier < self.file]):
            own = self._span(number)
            others, counts = np.unique(earlier[own][earlier[own] < number], return_counts=True)
            for other in others[np.argsort(-counts)[:3]]:
                same = earlier[own] == other
                shared = np.isin(self.case[own], self.case[self._span(other)])
                distinctive = self._distinctive(own)
                chosen = self._spec.repeats == "drop" and self.ids_last
                if chosen or same.sum() >= 0.8 * shared.sum() or (distinctive and same.sum() >= 10):
                    copied[own] |= same
        return copied

    def _distinctive(self, rows: slice) -> bool:
        return len(np.unique(self.values[rows])) > 0.95 * len(self.values[rows]) > 20

    def saved_again(self) -> np.ndarray:
        """The rows of a file that are nearly all an earlier file's, in whatever order."""
        found, files = np.zeros(len(self.file), dtype=bool), len(self._tables)
        codes = pd.factorize(self.values)[0]
        first = np.full(len(codes), files)
        np.minimum.at(first, codes, self.file)
        for number in range(1, files):
            earlier = first[codes[own := self._span(number)]] < number
            if earlier.sum() > 0.8 * len(earlier) and self._distinctive(own):
                found[own] = earlier
        return found

    def _pasted_again(self) -> np.ndarray:
        """Runs of rows that one file holds twice, in all its columns."""
        hashes = self._whole if self._spec.case else self.values
        if np.count_nonzero(np.diff(np.sort(hashes)) == 0) < RUN:
            return np.zeros(len(hashes), dtype=bool)
        pasted = self.runs(hashes, across=False)
        for number in np.unique(self.file[pasted]):
            arrays = self._tables[number].table.arrays
            cells = pd.DataFrame({i: Cells(array).encoded()[0] for i, array in enumerate(arrays)})
            pasted[self._span(number)] &= cells.duplicated().to_numpy()
        return pasted

    def runs(self, hashes: np.ndarray, *, across: bool) -> np.ndarray:
        """Rows in varied runs that occur before: in another file if `across`, else in theirs."""
        windows, width = hashes, 1
        while width < RUN:
            windows = row_hashes([windows[:-width], windows[width:]], len(windows[width:]))
            width *= 2
        codes = pd.factorize(windows)[0]
        first = np.full(len(codes), len(codes))
        np.minimum.at(first, codes, np.arange(len(codes)))
        starts = np.flatnonzero(first[codes] + RUN <= np.arange(len(codes)))
        starts = starts[(self.file[first[codes[starts]]] != self.file[starts]) == across]
        inside = starts[:, None] + np.arange(RUN)
        varied = np.count_nonzero(np.diff(np.sort(hashes[inside]), axis=1), axis=1) >= RUN // 4
        found = np.zeros(len(hashes), dtype=bool)
        found[inside[varied]] = True
        return found

    def restarts(self, copied: np.ndarray) -> Iterator[Problem]:
        """A problem for the files in which many ids of earlier files have other rows."""
        if self._tables[0].layout.view and self._spec.data:  # the table of cases settles it
            return
        again, found = (self._first_file < self.file) & ~copied, []
        for number in np.unique(self.file[again]):
            own = self._span(number)
            shared, n_cases = pd.unique(self.case[own][again[own]]), len(pd.unique(self.case[own]))
            other = self._tables[self._first_file[own][again[own]][0]]
            many = len(shared) >= 0.1 * min(n_cases, len(other.table))
            if len(shared) >= 3 and (many or self._strangers(shared)):
                found.append((self._tables[number], other.table.file, shared, n_cases))
        if found:
            first, other_file, shared, n_cases = found[0]
            rows = [np.argmax(first.id == case) for case in shared[:3]]
            texts = [first.cells(column).text.take(rows).to_pylist() for column in self._spec.case]
            examples = map(", ".join, zip(*texts, strict=True))
            fault = (
                f"its ids seem to start again: {len(shared):,} of its {n_cases:,} cases, such as "
                f"{listed(examples)}, have other rows in {other_file}"
            )
            others = [own.table.file for own, *_ in found[1:]]
            fault += f"; so do those of {listed(others, 50)}" if others else ""
            remedy = "Set `ids: per-file` if they are different cases"
            spans = ", or `ids: across-files` if a case's findings lie in several files."
            remedy += spans if self._tables[0].layout.view else ", or remove the outdated rows."
            yield Problem(first.table.file, fault, remedy, self._spec.case[0], code="restarted-ids")

    def _strangers(self, cases: np.ndarray) -> bool:
        """Whether the rows of most of these cases disagree on what describes a whole case."""
        chosen, pieces = np.isin(self.case, cases), []
        for number, table in enumerate(self._tables):
            facts = {c: v for c, v in table.values.items() if c in self._spec.shared}
            facts |= {k: v for k, v in (table.ids | table.ranks).items() if k in (GROUP, "label")}
            own = pd.DataFrame(facts, index=range(len(table)))
            pieces.append(own[chosen[self._span(number)]].astype(str))
        rows = pd.concat(pieces)
        return bool((rows.groupby(self.case[chosen]).nunique() > 1).any(axis=1).mean() > 0.5)

    def original(self, row: int) -> str:
        """Where the values of a row first occur, with its id if possible."""
        hashes = self._whole if (self._whole[:row] == self._whole[row]).any() else self.values
        first = int(np.argmax(hashes == hashes[row]))
        table = self._tables[self.file[first]].table
        return f"{table.unit} {table.lines[first - self._starts[self.file[first]]]} of {table.file}"

    def _span(self, number: int) -> slice:
        return slice(self._starts[number], self._starts[number + 1])
