"""From linked tables to `Dataset`, and the checks that need whole cases."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from molcore import Cases
from molcore.internal import MAX_CATEGORIES, UNKNOWN, sorted_findings
from molcore_schemas._checking.linking import NO_CASE, Linked, case_bounds
from molcore_schemas._checking.part import stacked
from molcore_schemas._dataset import Dataset, as_grades, finding_bounds
from molcore_schemas._problems import Problem
from molcore_schemas._spec.model import Spec


def build_records(spec: Spec, linked: Linked, kinds: dict[str, str]) -> Dataset:
    facts, views, origins = linked.facts, {}, {}
    for name in spec.views:
        own = [i for i, part in enumerate(linked.parts) if name in part.source.views]
        views[name], origins[name] = _findings(spec, name, linked, own), _origins(linked, own)
    id_table = facts.filter(regex="^case:").rename(columns=lambda role: role[5:])
    ids = (
        pd.MultiIndex.from_frame(id_table)
        if id_table.shape[1] > 1
        else pd.Index(id_table.iloc[:, 0])
    )
    groups = facts["group"].to_numpy(object) if "group" in facts else None
    encoders = {c: encoder for c in kinds if (encoder := spec.column_spec(c).encoder)}
    cases = Cases(views, ids, groups, kinds, encoders)
    low, high = case_bounds(facts, len(spec.scale))
    if spec.no_findings == "lowest":
        high = np.where((cases.counts().sum(axis=1) == 0) & (low == 0), 0, high)
    top = [i for i, part in enumerate(linked.parts) if part.source.view is None]
    listed_in = _origins(linked, top)["file"].array[linked.first_rows] if top else None
    return Dataset(spec, cases, low, high, pd.Index(facts["key"]), kinds, origins, listed_in)


def _findings(spec: Spec, name: str, linked: Linked, own: list[int]) -> Any:
    source, owner = linked.parts[own[0]].source, np.concatenate([linked.owners[i] for i in own])
    present = _stacked(linked, own, f"present:{name}").to_numpy(bool)
    rows = np.flatnonzero(present & (owner != NO_CASE))
    owner, columns = owner[rows], {}
    top = [i for i, part in enumerate(linked.parts) if part.source.view is None]
    for column in dict.fromkeys([*spec.views[name].features, *spec.shared]):
        holders, at = (own, rows) if column in source.features else (top, linked.first_rows[owner])
        columns[column] = _stacked(linked, holders, f"feature:{column}").iloc[at].set_axis(rows)
    grades = None
    if name in source.grades:
        ranks = _stacked(linked, own, f"grade:{name}").to_numpy()[rows]
        grades = pd.Series(as_grades(np.maximum(ranks, UNKNOWN), spec), index=rows)
    return sorted_findings(pd.DataFrame(columns, index=rows, copy=False), owner, grades)


def _origins(linked: Linked, parts: list[int]) -> pd.DataFrame:
    tables = [linked.parts[i].table for i in parts]
    files = pd.Categorical([table.file for table in tables]).repeat([len(t) for t in tables])
    return pd.DataFrame({"file": files, "line": np.concatenate([t.lines for t in tables])})


def _stacked(linked: Linked, parts: list[int], role: str) -> pd.Series:
    return stacked([linked.parts[i] for i in parts], role)


def check_cases(spec: Spec, linked: Linked, records: Dataset) -> None:
    """The checks that need all of a case's findings."""
    worst, closed = finding_bounds(records.cases, spec)
    sound, empty = ~linked.faulty_cases(spec), records.cases.counts().sum(axis=1) == 0
    remedy = "Such cases are left out of training and scoring. Add their findings"
    if spec.no_findings == "lowest":
        empty &= records.own_low > 0
    elif empty.any() and (records.own_low[empty] == 0).all():
        remedy += ", or set `no_findings: lowest` if having none means the lowest grade"
    too_high = closed & (worst < records.own_low)
    for part, owner in zip(linked.parts, linked.owners, strict=True):
        for role, column in part.source.labels.items():
            graded = (part.frame[role].to_numpy() > UNKNOWN) & sound[owner]
            if spec.use_finding_grades and role != "at_most":
                part.report(
                    graded & too_high[owner],
                    column,
                    "the case is graded above all of its findings",
                    "Add the finding that set the grade, or set use_finding_grades: false.",
                )
            fault = "the case is graded but has no finding"
            part.warn(graded & empty[owner], column, fault, f"{remedy}.")


def crowded(records: Dataset) -> list[Problem]:
    """Columns with more categories than a model can take."""
    problems = []
    for view in records.cases.views:
        for column, values in records.cases.findings(view).items():
            if values.dtype == "category" and (n := len(values.cat.categories)) > MAX_CATEGORIES:
                fault = f"it has {n:,} categories; the limit is {MAX_CATEGORIES:,}"
                remedy = (
                    "If it holds dates or free text, declare its type under `columns`. "
                    "If it is an id, remove it from the features."
                )
                file = records.origins[view]["file"].iloc[0]
                problems.append(Problem(file, fault, remedy, str(column)))
    return problems
