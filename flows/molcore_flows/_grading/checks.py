"""Grades new cases so that none that the model cannot be trusted on looks safe.

Every command, the flows, the server and `load_model` grade through `grade`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace

import numpy as np

from molcore import Assessment, Cases
from molcore.errors import collected_warnings, issue, warn
from molcore.evaluation import Key, Measured
from molcore.inspection import could_be_worse
from molcore.internal import UNKNOWN, decided
from molcore_flows._fitting import Estimator
from molcore_flows._grading.batches import Doubts, Verdict, judge, marks
from molcore_flows._models.bundle import Bundle
from molcore_schemas import Dataset, Spec

BETWEEN_REASONS = "; "
ONLY_RAISE = ("many-pieces",)
"""Doubts that a grade is too high, which are no reason to withhold it."""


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
    verdict: Verdict | None = None,
) -> Graded:
    """Check the cases against the model's training, grade them, and withhold doubtful grades.

    Raises `DataError` if they were recorded unlike the cases of training.

    Parameters
    ----------
    by_id : whether the cases have the ids that training knew them by. Otherwise all count as new.
    as_batch : whether the cases were recorded together. If not, each is only checked by itself.
    supposed : columns that have one value in every case on purpose, and so are not checked.
    verdict : what `judge` has said of a batch that these cases are part of.
    """
    if verdict is None:
        verdict = judge(bundle, dataset, by_id=by_id, supposed=supposed) if as_batch else {}
    doubts = marks(bundle, dataset, verdict, by_id=by_id)
    assessment = _assess(bundle.estimator, bundle.spec, dataset.cases, doubts)
    # A model from before there were checks gives every grade that it always gave.
    if assessment.doubts and bundle.reference.usual:
        assessment = _withholding(bundle, assessment)
    return Graded(bundle, dataset, assessment)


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
    doubts = {reason: marked for reason, marked in doubts.items() if not is_accepted(spec, reason)}
    result = replace(result, doubts=doubts)

    fills_in = empty_is_lowest and give_lowest_to_empty(result)
    if doubts:
        reasons = _reasons_by_case(doubts, len(cases))
        result = replace(result, decisions=result.decisions | {"doubt": reasons})
    return decided(model, result) if fills_in or doubts else result


def give_lowest_to_empty(result: Assessment) -> bool:
    """Give each case with no finding the lowest grade, in place. Returns whether there was one."""
    empty = result.ranks == UNKNOWN
    if empty.any():
        result.ranks[empty] = 0
        result.proba[empty] = np.arange(len(result.scale)) == 0
    return bool(empty.any())


def is_accepted(spec: Spec, reason: str) -> bool:
    """Whether `accept` covers a doubt. One about a view is covered by any of its features."""
    code, _, name = reason.partition(":")
    if code == "column-empty" and name in spec.earlier_views and name not in spec.feature_names:
        return True  # a thing with no history
    features = spec.views[name].features if name in spec.views else []
    return any(spec.accepts(code, column) for column in [name, *features])


def _reasons_by_case(doubts: Doubts, n_cases: int) -> np.ndarray:
    reasons = np.full(n_cases, None)
    for reason, marked in sorted(doubts.items()):
        others = reasons[marked]
        reasons[marked] = [
            other + BETWEEN_REASONS + reason if other else reason for other in others
        ]
    return reasons


def _withholding(bundle: Bundle, result: Assessment) -> Assessment:
    """A doubtful case keeps its grade only if no plausible value in that column would raise it."""
    could_rise = (result.ranks != UNKNOWN) & (result.ranks < len(result.scale) - 1)
    by_column: Doubts = defaultdict(lambda: np.zeros(len(could_rise), bool))
    for reason, marked in result.doubts.items():
        code, _, column = reason.partition(":")
        if code not in ONLY_RAISE:
            by_column[column] |= marked & could_rise
    # Two columns could raise a grade together where neither does alone.
    withheld = sum(by_column.values(), np.zeros(len(could_rise))) > 1
    for column, marked in by_column.items():
        rows = np.flatnonzero(marked & ~withheld)
        if len(rows):
            withheld[rows] = _could_be_raised(bundle, result.subject[rows], column)
    if withheld.any():
        reasons = ", ".join(result.doubts)
        warn(
            "grade-withheld",
            f"{withheld.sum():,} cases get no grade, as it could be too low. The column `doubt` "
            f"says why ({reasons}). `accept` with that code gives them a grade.",
            about=reasons,
        )
    return replace(result, ranks=np.where(withheld, UNKNOWN, result.ranks))


def _could_be_raised(bundle: Bundle, cases: Cases, column: str) -> np.ndarray:
    """The cases whose grade a plausible value would raise, or for which none can be tried."""
    spec = bundle.spec
    # A thing's track record has means of such a column, which another cell would not change.
    if any(column in spec.views[view].features for view in spec.earlier_views):
        return np.ones(len(cases), bool)
    measured = Measured.of(bundle.estimator, cases)
    is_tried = np.zeros(len(cases), bool)
    trials: dict[int, dict[tuple[str, Hashable], list[object]]] = defaultdict(dict)
    for view in cases.views:
        for number, values in enumerate(bundle.reference.plausible(measured, Key(view, column))):
            trials[number][view, column] = values
            is_tried[cases.case_index(view)] = True
    if not is_tried.any():
        return ~is_tried
    return ~is_tried | could_be_worse(bundle.estimator, cases, list(trials.values()))
