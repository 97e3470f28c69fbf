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
from molcore_schemas._checking.parsed import Parsed
from molcore_schemas._checking.schemas import Rule, enforce
from molcore_schemas._reading.delimited import SEPARATORS
from molcore_schemas._spec.model import Spec

JOINT = "\x1f"
NO_CASE = -1
_ANY_SEPARATOR = re.compile("|".join(map(re.escape, SEPARATORS)))


@dataclass
class Linked:
    """`owners` gives, for each part, the case of each row. `facts` has a row per case: its id
    columns, "key", and "group", "label", "at_least" and "at_most" where the spec has them."""

    parts: list[Parsed]
    owners: list[np.ndarray]
    facts: pd.DataFrame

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


def case_keys(ids: list[pd.Series]) -> pd.Series:
    return reduce(lambda first, second: first + JOINT + second, ids)


def link(spec: Spec, parts: list[Parsed], row_numbers: np.ndarray) -> Linked:
    defining = [part for part in parts if part.source.view is None] or parts
    id_roles = [f"case:{column}" for column in spec.case] or ["case:row"]
    if not spec.case:
        ends = np.cumsum([len(part.frame) for part in parts])
        for part, numbers in zip(parts, np.split(row_numbers, ends[:-1]), strict=True):
            part.frame["case:row"] = pd.Series(numbers).astype(str)
    for part in parts:
        part.frame["key"] = case_keys([part.frame[role] for role in id_roles])

    rows = pd.concat([part.frame[[*id_roles, "key"]] for part in parts], ignore_index=True)
    codes, _ = pd.factorize(rows["key"])
    n_defining = sum(len(part.frame) for part in defining)
    _, first, count = np.unique(codes[:n_defining], return_index=True, return_counts=True)
    codes = np.where(codes < len(first), codes, NO_CASE)
    owners = np.split(codes, np.cumsum([len(part.frame) for part in parts])[:-1])
    linked = Linked(parts, owners, rows.iloc[first].reset_index(drop=True))
    for role, blank in (("group", ""), *((r, UNKNOWN) for r in ("label", "at_least", "at_most"))):
        _gather(linked, role, blank)
    respelt = _respelt(linked) if defining is parts else np.zeros(len(first), dtype=bool)
    for part, owner in zip(parts, owners, strict=True):
        misspelt, orphans = np.append(respelt, False)[owner], owner == NO_CASE
        if orphans.any():
            misspelt[orphans] = _loose(part.frame["key"][orphans]).isin(_loose(linked.facts["key"]))
        part.report(
            misspelt,
            spec.case[0] if spec.case else None,
            "another table has this id in another spelling",
            "Spell it alike everywhere. If they are two cases, list both in a table of cases "
            "(`data` at the top of the spec).",
            skippable=False,
        )
        rules = _identity_rules(spec, linked, part, owner, count)
        rules += _grade_rules(spec, linked, part, owner)
        enforce("across views", rules, part.frame, part)
    return linked


def _loose(keys: pd.Series) -> pd.Series:
    """Without letter case, and the zeros that spreadsheets add or drop."""
    zeros = rf"(^|{JOINT})0+(\d)|(?:[.,]0+|[ t]00:00(?::00)?)({JOINT}|$)"
    return keys.str.lower().str.replace(zeros, r"\1\2\3", regex=True)


def _respelt(linked: Linked) -> np.ndarray:
    """Cases such as 7, 07 and 7.0, or q1 and Q1, that no one table tells apart.

    With no table of cases to match against, each would be graded on half of its findings.
    """
    family = pd.factorize(_loose(linked.facts["key"]))[0]
    size = np.bincount(family)
    told_apart = size == 1
    for owner in linked.owners:
        told_apart |= np.bincount(family[np.unique(owner)], minlength=len(size)) > 1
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


def _identity_rules(
    spec: Spec, linked: Linked, part: Parsed, owner: np.ndarray, count: np.ndarray
) -> list[Rule]:
    rules, known = [], owner != NO_CASE
    column = spec.case[0] if spec.case else None
    if part.source.view is None:
        remedy = "Give each case one row, or add the columns that tell them apart to `case`."
        unique = (count[owner] == 1) | (part.frame["key"] == "")
        rules.append(Rule("key", column, lambda _: unique, "the case id is repeated", remedy))
    else:
        remedy = "Correct the id, or add the case to the table of cases."
        named = known | (part.frame["key"] == "")
        rules.append(Rule("key", column, lambda _: named, "the finding has no case", remedy))
    if "group" in part.frame:
        group = _of_case(linked, "group", owner, "")
        rules += [
            Rule(
                "group",
                spec.group,
                lambda own: ~known | (own == "") | (own == group),
                "the case is in more than one group",
                "Give all rows of a case one group, or add the group's column to `case`.",
            )
        ]
    if (
        "group" in linked.facts
        and part.source.labels | part.source.grades
        and spec.group not in spec.case
    ):
        grouped = ~known | (_of_case(linked, "group", owner, "") != "")
        rules.append(
            Rule("key", spec.group, lambda _: grouped, "the case has no group", "Fill it in.")
        )
    return rules


def _grade_rules(spec: Spec, linked: Linked, part: Parsed, owner: np.ndarray) -> list[Rule]:
    low, high = case_bounds(linked.facts, len(spec.scale))
    low, high = np.append(low, 0)[owner], np.append(high, len(spec.scale))[owner]
    rules = []
    for role, column in part.source.labels.items():
        agreed = np.asarray(_of_case(linked, role, owner, UNKNOWN))
        rules += [
            Rule(
                role,
                column,
                lambda own, agreed=agreed: (own <= UNKNOWN) | (own == agreed),  # type: ignore[misc]
                "the rows of one case give it different grades",
                "Give the case one grade. For grades of single findings, use the view's `grade`.",
            ),
            Rule(
                role,
                column,
                lambda own: (own <= UNKNOWN) | (low <= high),
                "the case's grade and its bounds contradict each other",
                "Correct one of them.",
            ),
        ]
    for view, column in part.source.grades.items():
        remedy = "A case has the grade of its worst finding. Correct one of the two."
        fault = "the finding is graded above its case"
        rules.append(Rule(f"grade:{view}", column, lambda own: own <= high, fault, remedy))
    return rules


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
