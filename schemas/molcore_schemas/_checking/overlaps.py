"""Rows that come twice, and ids that start again: either would put wrong findings in a case."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from molcore.internal import listed
from molcore_schemas._checking.linking import JOINT, case_keys
from molcore_schemas._checking.part import Part
from molcore_schemas._problems import Problem
from molcore_schemas._spec.model import Spec

# So many rows in a row are the same as earlier ones only if they are a copy. A power of two.
RUN = 16
_MIX = np.uint64(0x9E3779B97F4A7C15)
_REMEDY = (
    "Set `repeats: drop` to read such rows once, or `repeats: keep` if they are all different "
    "findings."
)


def check_overlaps(spec: Spec, parts: list[Part]) -> list[Problem]:
    """Warnings about the parts of one table. Under `repeats: drop`, the repeats are left out."""
    if len(parts) == 1 and parts[0].source.view is None and spec.repeats != "drop":
        return []
    rows, warnings = _Rows(spec, parts), []
    copied = np.zeros(len(rows.part), dtype=bool) if spec.repeats == "keep" else rows.copied()
    restarts = list(rows.restarts(copied)) if spec.ids is None else []
    if spec.repeats != "keep" and len(parts) > 1 and (restarts or not rows.ids_last):
        copied |= rows.runs(rows.values, across=True)
    for number, part in enumerate(parts):
        own = copied[rows.part == number] if copied.any() else copied[:0]
        if spec.repeats == "drop" and own.any():
            part.notes.append(f"{part.table.file}: `repeats` leaves out {own.sum():,} rows.")
            part.keep(~own)
        elif own.sum() >= min(3, len(own) or 3):
            first = np.flatnonzero(copied & (rows.part == number))[0]
            lines = part.table.lines[own]
            fault = (
                f"{len(lines):,} of its {len(own):,} rows repeat earlier ones, from "
                f"{part.table.unit} {lines[0]} on, which is the same as {rows.original(first)}"
            )
            warnings.append(Problem(part.table.file, fault, _REMEDY))
    return [*warnings, *restarts]


class _Rows:
    """All the parts' rows: the `part` of each, its `case`, and a hash of its `values`."""

    def __init__(self, spec: Spec, parts: list[Part]) -> None:
        self._spec, self._parts = spec, parts
        self.part = np.repeat(np.arange(len(parts)), [len(part.table) for part in parts])
        self._starts = np.searchsorted(self.part, np.arange(len(parts) + 1))
        self.ids_last = bool(spec.case) and spec.ids != "per-file"
        roles = [f"case:{column}" for column in spec.case]
        if roles:
            keys = [case_keys([part.frame[role] for role in roles]) for part in parts]
            self.case, self._keys = pd.factorize(pd.concat(keys, ignore_index=True))
        else:
            self.case = np.arange(len(self.part))
        first = np.full(len(self.case) and self.case.max() + 1, len(parts))
        np.minimum.at(first, self.case, self.part)
        self._first_part = first[self.case]  # in which each row's case first occurs

    @cached_property
    def values(self) -> np.ndarray:
        hashes = []
        for part in self._parts:
            total = np.zeros(len(part.frame), dtype=np.uint64)
            for role, column in part.frame.items():
                if not str(role).startswith(("case:", "present:", "group")):
                    plain = column.map(repr) if column.dtype == object else column
                    total = total * _MIX + pd.util.hash_pandas_object(plain, index=False).to_numpy()
            hashes.append(total)
        return np.concatenate(hashes)

    @cached_property
    def _whole(self) -> np.ndarray:
        return self.values * _MIX + pd.util.hash_array(self.case)

    def copied(self) -> np.ndarray:
        """The rows that have the id and the values of an earlier row, and not by chance."""
        copied = np.zeros(len(self.part), dtype=bool)
        comes_back = np.count_nonzero(np.diff(self.case)) > self.case.max(initial=0)
        if comes_back:  # some case's rows are not all together
            copied |= self._pasted_again()
        if (
            self._spec.repeats == "drop" and self._parts[0].source.view is None
        ):  # a case has one row
            copied |= pd.DataFrame({"hash": self._whole, "part": self.part}).duplicated().to_numpy()
        if (self._first_part == self.part).all():
            return copied
        # Two alike findings of a case in one file repeat another file only if that has two.
        rows = pd.DataFrame({"hash": self._whole, "part": self.part})
        rows["nth"] = rows.groupby(["part", "hash"]).cumcount()
        earlier = rows.groupby(["hash", "nth"])["part"].transform("first").to_numpy()
        for number in np.unique(self.part[earlier < self.part]):
            own = self._span(number)
            others, counts = np.unique(earlier[own][earlier[own] < number], return_counts=True)
            for other in others[np.argsort(-counts)[:3]]:
                same = earlier[own] == other
                shared = np.isin(self.case[own], self.case[self._span(other)])
                distinctive = len(np.unique(self.values[own])) > 0.95 * len(same) > 20
                chosen = self._spec.repeats == "drop" and self.ids_last
                if chosen or same.sum() >= 0.8 * shared.sum() or (distinctive and same.sum() >= 10):
                    copied[own] |= same
        return copied

    def _pasted_again(self) -> np.ndarray:
        """Runs of rows that one file holds twice, in all its columns."""
        pasted = self.runs(self._whole, across=False)
        for number in np.unique(self.part[pasted]):
            table = self._parts[number].table
            cells = pd.DataFrame({i: column.to_pandas() for i, column in enumerate(table.cells)})
            pasted[self._span(number)] &= cells.duplicated().to_numpy()
        return pasted

    def runs(self, hashes: np.ndarray, *, across: bool) -> np.ndarray:
        """Rows in varied runs that occur before: in another part if `across`, else in theirs."""
        windows, width = hashes, 1
        while width < RUN:
            windows = pd.util.hash_array(windows[:-width]) + windows[width:] * _MIX
            width *= 2
        codes = pd.factorize(windows)[0]
        first = np.full(len(codes), len(codes))
        np.minimum.at(first, codes, np.arange(len(codes)))
        starts = np.flatnonzero(first[codes] + RUN <= np.arange(len(codes)))
        starts = starts[(self.part[first[codes[starts]]] != self.part[starts]) == across]
        inside = starts[:, None] + np.arange(RUN)
        varied = np.count_nonzero(np.diff(np.sort(hashes[inside]), axis=1), axis=1) >= RUN // 4
        found = np.zeros(len(hashes), dtype=bool)
        found[inside[varied]] = True
        return found

    def restarts(self, copied: np.ndarray) -> Iterator[Problem]:
        """A warning for the files in which many ids of earlier files have other rows."""
        if self._parts[0].source.view and self._spec.data:  # the table of cases settles it
            return
        again, found = (self._first_part < self.part) & ~copied, []
        for number in np.unique(self.part[again]):
            own = self._span(number)
            shared, n_cases = pd.unique(self.case[own][again[own]]), len(pd.unique(self.case[own]))
            other = self._parts[self._first_part[own][again[own]][0]]
            many = len(shared) >= 0.1 * min(n_cases, len(other.table))
            if len(shared) >= 3 and (many or self._strangers(shared)):
                found.append((self._parts[number].table.file, other.table.file, shared, n_cases))
        if found:
            file, other_file, shared, n_cases = found[0]
            examples = [key.replace(JOINT, ", ") for key in self._keys[shared[:3]]]
            fault = (
                f"its ids seem to start again: {len(shared):,} of its {n_cases:,} cases, such as "
                f"{listed(examples)}, have other rows in {other_file}"
            )
            fault += (
                f"; so do those of {listed([f[0] for f in found[1:]], 50)}" if found[1:] else ""
            )
            remedy = "Set `ids: per-file` if they are different cases"
            spans = ", or `ids: across-files` if a case's findings lie in several files."
            remedy += spans if self._parts[0].source.view else ", or remove the outdated rows."
            yield Problem(file, fault, remedy, self._spec.case[0])

    def _strangers(self, cases: np.ndarray) -> bool:
        """Whether the rows of most of these cases disagree on what describes a whole case."""
        roles = ["group", "label", *(f"feature:{column}" for column in self._spec.shared)]
        chosen = np.isin(self.case, cases)
        rows = pd.concat(
            part.frame.filter(roles)[chosen[self._span(number)]].astype(str)
            for number, part in enumerate(self._parts)
        )
        return bool((rows.groupby(self.case[chosen]).nunique() > 1).any(axis=1).mean() > 0.5)

    def original(self, row: int) -> str:
        """Where the values of a row first occur, with its id if possible."""
        hashes = self._whole if (self._whole[:row] == self._whole[row]).any() else self.values
        first = int(np.argmax(hashes == hashes[row]))
        table = self._parts[self.part[first]].table
        return f"{table.unit} {table.lines[first - self._starts[self.part[first]]]} of {table.file}"

    def _span(self, number: int) -> slice:
        return slice(self._starts[number], self._starts[number + 1])
