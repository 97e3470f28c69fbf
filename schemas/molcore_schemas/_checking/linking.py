"""Joins the rows of all tables to their cases, and checks what must hold across views."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import reduce
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from molcore.internal import UNKNOWN
from molcore_schemas._checking.part import Part
from molcore_schemas._reading.delimited import SEPARATORS
from molcore_schemas._spec.model import Spec

JOINT = "\x1f"
NO_CASE = -1
_ANY_SEPARATOR = re.compile("|".join(map(re.escape, SEPARATORS)))


@dataclass
class Linked:
    """`owners` gives, for each part, the case of each row. `facts` has a row per case: its id
    columns, "key", and "group", "label", "at_least" and "at_most" where the spec has them.
    `first_rows` gives each case's first row, counted through all parts."""

    parts: list[Part]
    owners: list[np.ndarray]
    facts: pd.DataFrame
    first_rows: np.ndarray

    def faulty_cases(self, spec: Spec) -> np.ndarray:
        """A case with a faulty row is faulty: without that finding, its grade could be wrong."""
        faulty = np.zeros(len(self.facts), dtype=bool)
        for part, owner in zip(self.parts, self.owners, strict=True):
            faulty[owner[part.faulty & (owner != NO_CASE)]] = True
            if part.source.view is not None and part.table.damaged:
                named = self._named_in(spec, part.table.damaged.values())
                faulty[[case for cases in named for case in cases]] = True
        return faulty

    def n_strays(self, spec: Spec) -> int:
        """The faulty findings that no case can be blamed for."""
        count = 0
        for part, owner in zip(self.parts, self.owners, strict=True):
            if part.source.view is not None:
                nameless = (part.frame[[f"case:{c}" for c in spec.case]] == "").any(axis=1)
                count += int(((owner == NO_CASE) | nameless).sum())
                count += self._named_in(spec, part.table.damaged.values()).count([])
        return count

    def _named_in(self, spec: Spec, rows: Collection[list[str]]) -> list[list[int]]:
        """For each damaged row, the cases whose ids occur anywhere in it: fields may have moved."""
        if not rows:
            return []
        ids = self.facts[[f"case:{column}" for column in spec.case]].to_numpy()
        by_first = self.facts.groupby(f"case:{spec.case[0]}").indices
        found = []
        for row in rows:
            pieces = [*row, *(piece for field in row for piece in _ANY_SEPARATOR.split(field))]
            fields = {normalize("NFC", piece.strip(" \t\"'")) for piece in pieces} - {""}
            found += [[i for f in fields for i in by_first.get(f, ()) if fields >= set(ids[i])]]
        return found


def case_keys(ids: list[pd.Series], batch: str | None = None) -> pd.Series:
    """One text for each row's case, from its id columns and what those are counted within."""
    keys = reduce(lambda first, second: first + JOINT + second, ids)
    return keys if batch is None else batch + JOINT + keys


def link(spec: Spec, parts: list[Part]) -> Linked:
    defining = [part for part in parts if part.source.view is None] or parts
    id_roles = [f"case:{column}" for column in spec.case] or ["case:row"]
    batch = "case:source file" if "case:file" in id_roles else "case:file"
    for part in parts:
        part.frame["key"] = case_keys([part.frame[role] for role in id_roles], part.batch)
        if part.batch is not None:
            part.frame[batch] = pd.Series(part.batch, part.frame.index, dtype="str")
    roles = [*([] if parts[0].batch is None else [batch]), *id_roles, "key"]

    rows = pd.concat([part.frame[roles] for part in parts], ignore_index=True)
    codes, _ = pd.factorize(rows["key"])
    n_defining = sum(len(part.frame) for part in defining)
    _, first, count = np.unique(codes[:n_defining], return_index=True, return_counts=True)
    codes = np.where(codes < len(first), codes, NO_CASE)
    owners = np.split(codes, np.cumsum([len(part.frame) for part in parts])[:-1])
    linked = Linked(parts, owners, rows.iloc[first].reset_index(drop=True), first)
    for role, blank in (("group", ""), *((r, UNKNOWN) for r in ("label", "at_least", "at_most"))):
        _gather(linked, role, blank)
    respelt = np.zeros(len(first) + 1, dtype=bool)
    if defining is parts and len(parts) > 1:
        respelt[:-1] = _respelt(linked)
    low, high = case_bounds(linked.facts, len(spec.scale))
    low, high = np.append(low, 0), np.append(high, len(spec.scale))  # the last is for NO_CASE
    for part, owner in zip(parts, owners, strict=True):
        misspelt, orphans = respelt[owner], owner == NO_CASE
        if orphans.any():
            misspelt[orphans] = _loose(part.frame["key"][orphans]).isin(_loose(linked.facts["key"]))
        column = spec.case[0] if spec.case else None
        part.report_broken(
            misspelt,
            column,
            "another table has this id in another spelling",
            "Spell it alike everywhere. If they are two cases, list both in a table of cases "
            "(`data` at the top of the spec).",
            False,
        )
        _check_identity(spec, linked, part, owner, count)
        _check_grades(linked, part, owner, low[owner], high[owner])
    return linked


def _loose(keys: pd.Series) -> pd.Series:
    """Without letter case, and the zeros that spreadsheets add or drop."""
    zeros = rf"(^|{JOINT})0+(\d)|(?:[.,]0+|[ t]00:00(?::00)?)({JOINT}|$)"
    keys = keys.str.lower()
    # Finding the few keys that need it is far quicker than rewriting all.
    padded = keys.str.contains(rf"(?:^|{JOINT})0|[.,:]0")
    return keys.mask(padded, keys[padded].str.replace(zeros, r"\1\2\3", regex=True))


def families(keys: pd.Series) -> np.ndarray:
    """A number for each key. Those such as 7, 07 and 7.0, or q1 and Q1, share one."""
    return np.asarray(pd.factorize(_loose(keys))[0])


def _respelt(linked: Linked) -> np.ndarray:
    """Cases of one family that no one table tells apart.

    With no table of cases to match against, each would be graded on half of its findings.
    """
    family = families(linked.facts["key"])
    told_apart = np.bincount(family) == 1
    for owner in [] if told_apart.all() else linked.owners:
        told_apart |= np.bincount(family[np.unique(owner)], minlength=len(told_apart)) > 1
    return ~told_apart[family]


def _gather(linked: Linked, role: str, blank: Any) -> None:
    """Each case's first value for `role`, from whichever rows have one."""
    found = []
    for part, owner in zip(linked.parts, linked.owners, strict=True):
        if role in part.frame:
            values = part.frame[role]
            filled = ((values != "") if blank == "" else (values > UNKNOWN)) & (owner != NO_CASE)
            found.append(values.set_axis(owner)[filled.to_numpy()])
    if found:
        values = pd.concat(found)
        values = values[~values.index.duplicated()]
        linked.facts[role] = values.reindex(linked.facts.index, fill_value=blank)


def _of_case(linked: Linked, role: str, owner: np.ndarray, blank: Any) -> Any:
    return linked.facts[role].array.take(owner, allow_fill=True, fill_value=blank)


def _check_identity(
    spec: Spec, linked: Linked, part: Part, owner: np.ndarray, count: np.ndarray
) -> None:
    known, column = owner != NO_CASE, spec.case[0] if spec.case else None
    named = ~part.frame["key"].isin(["", f"{part.batch}{JOINT}"]).to_numpy()
    if part.source.view is None:
        remedy = "Give each case one row, or add the columns that tell them apart to `case`."
        part.report(named & (count[owner] > 1), column, "the case id is repeated", remedy)
    else:
        remedy = "Correct the id, or add the case to the table of cases."
        if len(known) > 5 and not known.any():
            remedy = (
                "None of these findings has. Is a file of cases missing, or are its ids others?"
            )
        part.report(named & ~known, column, "the finding has no case", remedy)
    if "group" not in linked.facts:
        return
    group = _of_case(linked, "group", owner, "")
    if "group" in part.frame:
        own = part.frame["group"]
        part.report(
            known & ((own != "") & (own != group)).to_numpy(),
            spec.group,
            "the case is in more than one group",
            "Give all rows of a case one group, or add the group's column to `case`.",
        )
    if part.source.labels | part.source.grades and spec.group not in spec.case:
        part.report(known & (group == ""), spec.group, "the case has no group", "Fill it in.")


def _check_grades(
    linked: Linked, part: Part, owner: np.ndarray, low: np.ndarray, high: np.ndarray
) -> None:
    """`low` and `high` are the bounds of each row's case."""
    for role, column in part.source.labels.items():
        own = part.frame[role].to_numpy()
        part.report(
            (own > UNKNOWN) & (own != np.asarray(_of_case(linked, role, owner, UNKNOWN))),
            column,
            "the rows of one case give it different grades",
            "Give the case one grade. For grades of single findings, use the view's `grade`.",
        )
        fault = "the case's grade and its bounds contradict each other"
        part.report((own > UNKNOWN) & (low > high), column, fault, "Correct one of them.")
    for view, column in part.source.grades.items():
        part.report(
            part.frame[f"grade:{view}"].to_numpy() > high,
            column,
            "the finding is graded above its case",
            "A case has the grade of its worst finding. Correct one of the two, or remove the "
            "view's `grade` if the findings' grades are not to be trusted.",
        )


def case_bounds(facts: pd.DataFrame, n_grades: int) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest rank that each case's own columns allow."""
    low, high = np.zeros(len(facts), dtype=np.int64), np.full(len(facts), n_grades - 1)
    for role in ("label", "at_least", "at_most"):
        if role in facts:
            ranks = facts[role].to_numpy()
            if role != "at_most":
                low = np.maximum(low, ranks)
            if role != "at_least":
                high = np.minimum(high, np.where(ranks == UNKNOWN, high, ranks))
    return low, high
