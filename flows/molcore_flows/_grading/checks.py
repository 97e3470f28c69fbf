"""Grading new cases so that none that the model cannot be trusted on looks safe.

Every command, the flows, the server and `load_model` grade through `assess`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from molcore import Assessment, Cases
from molcore.errors import collected_warnings, issue, warn
from molcore.evaluation import FEWEST_CASES, Surprise, surprises
from molcore.inspection import could_be_worse
from molcore.internal import UNKNOWN, decided
from molcore_schemas import Spec
from molcore_schemas.internal import Problem, refuse

FEWEST_TO_REFUSE = 20
"""In a smaller batch, the cases that show a change of recording are marked instead."""
NEW, UNGRADED, GRADED, UNSURE, SUPPOSED = range(5)
"""What a case was when the model was trained: not in the data, there with no grade, or graded.
A model that was trained by partition can tell that only of a sample, and is unsure of the others.
A supposed case has values that are unlike training on purpose, so it is in no batch."""
REMEDIES = {
    "column-empty": "Check the export, and whether a file of findings is missing.",
    "times-gone": "Export the dates with their times of day.",
    "unit-change": "Convert them, or give this file a `factor` under `files` in the spec.",
    "category-replaced": "Give the column a `map` from the new names to the old ones.",
}


def assess(
    model: Any, expected: Mapping[str, Any], cases: Cases, spec: Spec, ages: np.ndarray | None
) -> Assessment:
    """The model's assessment, after the checks against what it `expected` from its training.

    `ages` says of each case whether it is `NEW`, `UNGRADED` or `GRADED`. Each of those is a batch
    by itself, as many old cases would hide a change in the new ones.
    """
    marks = _checked(
        model, expected, cases, spec, np.full(len(cases), NEW) if ages is None else ages
    )
    with collected_warnings() as warnings:
        result = model.assess(cases)
    for notice in warnings:
        if notice.code != "no-finding" or spec.no_findings != "lowest":
            issue(notice)
    for reason, marked in result.doubts.items():
        marks[reason] = marked | marks.get(reason, False)
    doubts = {reason: marked for reason, marked in marks.items() if not _accepted(spec, reason)}
    result, empty = replace(result, doubts=doubts), result.ranks == UNKNOWN
    if lowest := spec.no_findings == "lowest" and empty.any():
        result.ranks[empty], result.proba[empty] = 0, np.arange(len(spec.scale)) == 0
    if not doubts:
        return decided(model, result) if lowest else result
    reasons = np.full(len(cases), None)
    for reason, marked in doubts.items():
        reasons[marked] = [f"{other}; {reason}" if other else reason for other in reasons[marked]]
    result = decided(model, replace(result, decisions=result.decisions | {"doubt": reasons}))
    # Models of formats 1 and 2 expect nothing, and give the grades that they always gave.
    return _withholding(model, expected, result) if expected else result


def refuse_surprises(spec: Spec, found: list[Surprise], n_cases: int) -> None:
    """Raise a `DataError` for those that the spec does not accept."""
    where = f"the {n_cases:,} new cases"
    refuse(
        spec, [Problem(where, s.evidence, REMEDIES[s.code], s.column, code=s.code) for s in found]
    )


def _checked(
    model: Any, expected: Mapping[str, Any], cases: Cases, spec: Spec, ages: np.ndarray
) -> dict[str, np.ndarray]:
    marks: dict[str, np.ndarray] = {}
    for age in np.unique(ages[ages != SUPPOSED]) if len(cases) >= FEWEST_CASES else ():
        rows = np.flatnonzero(ages == age)
        found = list(surprises(expected, model, cases if len(rows) == len(cases) else cases[rows]))
        # Old records often lack a grade just because they lack values. That is no faulty export.
        if len(rows) >= FEWEST_TO_REFUSE and age != UNGRADED:
            refuse_surprises(spec, found, len(rows))
        for each in found:
            marked = marks.setdefault(f"{each.code}:{each.column}", np.zeros(len(cases), bool))
            marked[rows[each.cases]] = True
    return marks


def _accepted(spec: Spec, reason: str) -> bool:
    """A reason may name a view, which any of its features then stands for."""
    code, _, name = reason.partition(":")
    if code == "column-empty" and name in spec.earlier_views and name not in spec.feature_names:
        return True  # a thing with no history
    names = [name, *(spec.views[name].features if name in spec.views else ())]
    return any(spec.accepts(code, each) for each in names)


def _withholding(model: Any, expected: Mapping[str, Any], result: Assessment) -> Assessment:
    """A doubtful case keeps its grade only if no usual value in that column would raise it."""
    open_above = (result.ranks != UNKNOWN) & (result.ranks < len(result.scale) - 1)
    withheld = np.zeros(len(result.ranks), bool)
    for reason, marked in result.doubts.items():
        code, _, column = reason.partition(":")
        usual, rows = expected.get(column, {}), np.flatnonzero(marked & open_above & ~withheld)
        values = [*usual.get("common", ())] if code == "new-category" else []
        if values and len(rows):
            rows = rows[could_be_worse(model, result.subject[rows], column, values)]
        withheld[rows] = True
    if withheld.any():
        warn(
            "grade-withheld",
            f"{withheld.sum():,} cases get no grade, as it could be too low. The column `doubt` "
            f"says why ({', '.join(result.doubts)}). `accept` with that code gives them a grade.",
        )
    return replace(result, ranks=np.where(withheld, UNKNOWN, result.ranks))
