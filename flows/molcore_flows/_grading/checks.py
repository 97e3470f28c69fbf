"""Grades new cases so that none that the model cannot be trusted on looks safe.

Every command, the flows, the server and `load_model` grade through `grade`.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np

from molcore import Assessment, Cases
from molcore.errors import collected_warnings, issue, warn
from molcore.evaluation import FEWEST_CASES, Surprise, surprises
from molcore.inspection import could_be_worse
from molcore.internal import UNKNOWN, decided
from molcore_flows._fitting import Estimator
from molcore_flows._models.bundle import Bundle
from molcore_schemas import Dataset, Spec
from molcore_schemas.internal import Problem, known_before, name_key, refuse

FEWEST_TO_REFUSE = 20
"""In a smaller batch, the cases that show a change of recording are marked instead."""
REMEDIES = {
    "column-empty": "Check the export, and whether a file of findings is missing.",
    "times-gone": "Export the dates with their times of day.",
    "unit-change": "Convert them, or give this file a `factor` under `files` in the spec.",
    "category-replaced": "Give the column a `map` from the new names to the old ones.",
}

Doubts = dict[str, np.ndarray]
"""For each reason, such as "unit-change:depth", a mask of the cases that it concerns."""


class Age(IntEnum):
    """What a case was when the model was trained.

    The cases of each age are checked apart, as many old cases would hide a change in the new ones.
    """

    NEW = 0
    UNGRADED = 1
    GRADED = 2
    UNSURE = 3  # a model that was trained by partition knows only a sample of its cases


@dataclass(frozen=True, eq=False)
class Graded:
    """Cases, and what a stored model says of them. Every form of output is made from this."""

    bundle: Bundle
    dataset: Dataset
    assessment: Assessment


def grade(
    bundle: Bundle,
    dataset: Dataset,
    *,
    by_id: bool = False,
    as_batch: bool = True,
    supposed: Collection[str] = (),
) -> Graded:
    """Check the cases against the model's training, grade them, and withhold doubtful grades.

    Raises `DataError` if they were recorded unlike the cases of training.

    Parameters
    ----------
    by_id : whether the cases have the ids that training knew them by. Otherwise all count as new.
    as_batch : whether the cases were recorded together. If not, each is only checked by itself.
    supposed : columns that have one value in every case on purpose, and so are not checked.
    """
    expected = bundle.expectations
    if supposed:
        left_out = set(map(name_key, supposed))
        expected = {
            name: usual for name, usual in expected.items() if name_key(name) not in left_out
        }
    doubts: Doubts = {}
    if as_batch and len(dataset) >= FEWEST_CASES:
        ages = _ages(bundle, dataset) if by_id else np.full(len(dataset), Age.NEW)
        doubts = _check_batches(bundle, expected, dataset.cases, ages)
    assessment = _assess(bundle.estimator, bundle.spec, dataset.cases, doubts)
    # A model that expects nothing has no usual values to try in a doubtful one's place.
    if assessment.doubts and expected:
        assessment = _withholding(bundle.estimator, expected, assessment)
    return Graded(bundle, dataset, assessment)


def _ages(bundle: Bundle, dataset: Dataset) -> np.ndarray:
    conditions = {
        Age.UNSURE: ~bundle.can_tell(dataset),
        Age.GRADED: known_before(dataset, bundle.grades_known, graded=True),
        Age.UNGRADED: known_before(dataset, bundle.grades_known, graded=False),
    }
    return np.select(list(conditions.values()), list(conditions), Age.NEW)


def _check_batches(
    bundle: Bundle, expected: Mapping[str, Any], cases: Cases, ages: np.ndarray
) -> Doubts:
    """Refuse a large batch that is unlike training, and mark the cases of a small one."""
    doubts: Doubts = {}
    for age in np.unique(ages):
        rows = np.flatnonzero(ages == age)
        batch = cases if len(rows) == len(cases) else cases[rows]
        found = list(surprises(expected, bundle.estimator, batch))
        # Old records often lack a grade just because they lack values. That is no faulty export.
        if len(rows) >= FEWEST_TO_REFUSE and age != Age.UNGRADED:
            refuse_surprises(bundle.spec, found, len(rows))
        for surprise in found:
            reason = f"{surprise.code}:{surprise.column}"
            marked = doubts.setdefault(reason, np.zeros(len(cases), bool))
            marked[rows[surprise.cases]] = True
    return doubts


def refuse_surprises(spec: Spec, found: list[Surprise], n_cases: int) -> None:
    """Raise a `DataError` for those that the spec does not accept."""
    where = f"the {n_cases:,} new cases"
    problems = [
        Problem(where, each.evidence, REMEDIES[each.code], each.column, code=each.code)
        for each in found
    ]
    refuse(spec, problems)


def _assess(model: Estimator, spec: Spec, cases: Cases, batch_doubts: Doubts) -> Assessment:
    """The assessment under the spec's `no_findings` and `accept`, with the column `doubt`."""
    empty_is_lowest = spec.no_findings == "lowest"
    with collected_warnings() as warnings:
        result = model.assess(cases)
    for notice in warnings:
        if not (empty_is_lowest and notice.code == "no-finding"):
            issue(notice)

    doubts = dict(batch_doubts)
    for reason, marked in result.doubts.items():
        doubts[reason] = marked | doubts.get(reason, False)
    doubts = {reason: marked for reason, marked in doubts.items() if not _accepted(spec, reason)}
    result = replace(result, doubts=doubts)

    empty = result.ranks == UNKNOWN
    fills_in = empty_is_lowest and empty.any()
    if fills_in:
        result.ranks[empty] = 0
        result.proba[empty] = np.arange(len(spec.scale)) == 0
    if doubts:
        reasons = _reasons_by_case(doubts, len(cases))
        result = replace(result, decisions=result.decisions | {"doubt": reasons})
    return decided(model, result) if fills_in or doubts else result


def _accepted(spec: Spec, reason: str) -> bool:
    """Whether `accept` covers a doubt. One about a view is covered by any of its features."""
    code, _, name = reason.partition(":")
    if code == "column-empty" and name in spec.earlier_views and name not in spec.feature_names:
        return True  # a thing with no history
    features = spec.views[name].features if name in spec.views else []
    return any(spec.accepts(code, column) for column in [name, *features])


def _reasons_by_case(doubts: Doubts, n_cases: int) -> np.ndarray:
    reasons = np.full(n_cases, None)
    for reason, marked in doubts.items():
        reasons[marked] = [f"{other}; {reason}" if other else reason for other in reasons[marked]]
    return reasons


def _withholding(model: Estimator, expected: Mapping[str, Any], result: Assessment) -> Assessment:
    """A doubtful case keeps its grade only if no usual value in that column would raise it."""
    could_rise = (result.ranks != UNKNOWN) & (result.ranks < len(result.scale) - 1)
    withheld = np.zeros(len(result.ranks), bool)
    for reason, marked in result.doubts.items():
        code, _, column = reason.partition(":")
        rows = np.flatnonzero(marked & could_rise & ~withheld)
        common = list(expected.get(column, {}).get("common", ()))
        if code == "new-category" and common and len(rows):
            rows = rows[could_be_worse(model, result.subject[rows], column, common)]
        withheld[rows] = True
    if withheld.any():
        reasons = ", ".join(result.doubts)
        warn(
            "grade-withheld",
            f"{withheld.sum():,} cases get no grade, as it could be too low. The column `doubt` "
            f"says why ({reasons}). `accept` with that code gives them a grade.",
            about=reasons,
        )
    return replace(result, ranks=np.where(withheld, UNKNOWN, result.ranks))
