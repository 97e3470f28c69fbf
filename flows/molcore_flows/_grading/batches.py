"""Holds a batch of new cases against a model's training: it is refused, or some cases are marked.

A verdict rests on a fixed sample of the batch, and a case's marks on the verdict and that case. So
data that is read by partition gets the answers that it would get in memory.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from enum import IntEnum

import numpy as np

from molcore.evaluation import FEWEST_CASES, Key, Measured, Suspicion
from molcore.internal import FEWEST_TO_COMPARE, UNKNOWN
from molcore_flows._models.bundle import Bundle
from molcore_schemas import Dataset, Spec
from molcore_schemas.internal import (
    Problem,
    as_visits,
    known_before,
    name_key,
    partitions,
    recorded_batches,
    refuse,
)

MOST_WITNESSES = 5_000
REMEDIES = {
    "column-empty": "Check the export, and whether a file of findings is missing.",
    "times-gone": "Export the dates with their times of day.",
    "unit-change": "Convert them, or give this file a `factor` under `files` in the spec.",
    "category-replaced": "Give the column a `map` from the new names to the old ones.",
    "out-of-range": "Check the export. If a number stands for no value, list it under `missing`.",
    "stuck-value": "Check the export. If it stands for no value, list it under `missing`.",
    "misfit-values": "Check whether the column was sorted alone, recoded or swapped with another.",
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


Verdict = dict[tuple[int, Age], list[Suspicion]]
"""What is suspected, by the place of a batch among `recorded_batches` and the age of its cases."""


def witnesses(bundle: Bundle, dataset: Dataset, *, by_id: bool = False) -> Dataset:
    """The cases that `judge` looks at. Those of all data are among those of its partitions."""
    samples = [_sample(dataset, rows) for _, rows in _by_age(bundle, dataset, by_id)]
    return dataset[np.sort(np.concatenate(samples))] if samples else dataset


def judge(
    bundle: Bundle, dataset: Dataset, *, by_id: bool = False, supposed: Collection[str] = ()
) -> Verdict:
    """Look for mishaps. Raises `DataError` for one in most of a batch, unless it is accepted.

    The parameters are those of `grade`.
    """
    verdict: Verdict = {}
    if not bundle.reference.usual:
        return verdict
    for place, batch in enumerate(recorded_batches(dataset)):
        if len(batch.dataset) < FEWEST_CASES:
            continue
        for age, rows in _by_age(bundle, batch.dataset, by_id):
            found = _suspicions(bundle, batch.dataset, rows, [*supposed, *batch.left_out])
            # Old records often lack a grade just because they lack values, which is no mishap.
            if len(rows) >= FEWEST_TO_COMPARE and age != Age.UNGRADED:
                _refuse(bundle.spec, [each for each in found if each.forbids_grading])
            if found:
                verdict[place, age] = found
    return verdict


def refuse_for_learning(champion: Bundle, dataset: Dataset) -> None:
    """Raise `DataError` if many of the newly graded cases were recorded unlike the champion's.

    What its own cases now show as well comes from a change to all records, or to the spec.
    """
    visits = as_visits(dataset)
    graded = {
        age: rows[visits.ranks[rows] != UNKNOWN] for age, rows in _by_age(champion, visits, True)
    }
    if Age.GRADED not in graded:
        return
    found = [
        suspicion
        for age in (Age.NEW, Age.UNGRADED)
        if len(graded.get(age, ())) >= FEWEST_TO_COMPARE
        for suspicion in _suspicions(champion, visits, graded[age])
        if suspicion.forbids_learning and not (age == Age.UNGRADED and suspicion.is_of_gaps)
    ]
    if found:
        everywhere = {each.key for each in _suspicions(champion, visits, graded[Age.GRADED])}
        _refuse(dataset.spec, [each for each in found if each.key not in everywhere])


def _suspicions(
    bundle: Bundle, dataset: Dataset, rows: np.ndarray, left_out: Collection[str] = ()
) -> list[Suspicion]:
    """The signs that the cases at these positions were recorded unlike those of training."""
    if len(rows) < FEWEST_CASES:
        return []
    sample = _sample(dataset, rows)
    cases = dataset.cases if len(sample) == len(dataset) else dataset.cases[sample]
    keys = set(map(name_key, left_out))
    unchecked = [name for name in bundle.kinds if name_key(name) in keys]
    for view, declared in bundle.spec.views.items():
        if declared.features and set(declared.features) <= set(unchecked):
            unchecked.append(Key.presence(view).subject)
    return bundle.reference.suspicions(Measured.of(bundle.estimator, cases), unchecked)


def _refuse(spec: Spec, found: list[Suspicion]) -> None:
    """Raise a `DataError` for those that the spec does not accept."""
    problems = []
    for each in found:
        problems += [
            Problem("the new cases", each.evidence, REMEDIES[each.code], column, code=each.code)
            for column in _columns(spec, each)
        ]
    refuse(spec, problems)


def marks(bundle: Bundle, dataset: Dataset, verdict: Verdict, *, by_id: bool = False) -> Doubts:
    """The cases that each suspicion of the verdict concerns."""
    doubts: Doubts = {}
    for place, batch in enumerate(recorded_batches(dataset) if verdict else []):
        for age, rows in _by_age(bundle, batch.dataset, by_id):
            found = verdict.get((place, age))
            if not found:
                continue
            measured = Measured.of(bundle.estimator, batch.dataset.cases[rows])
            for suspicion, mask in zip(
                found, bundle.reference.doubted(measured, found), strict=True
            ):
                marked = np.zeros(len(batch.dataset), bool)
                marked[rows[mask]] = True
                for column in _columns(bundle.spec, suspicion):
                    reason = f"{suspicion.code}:{column}"
                    doubts[reason] = doubts.get(reason, False) | batch.passed_on(column, marked)
    return {reason: marked for reason, marked in doubts.items() if marked.any()}


def _columns(spec: Spec, suspicion: Suspicion) -> list[str]:
    """What a suspicion is told of. A view that is gone is known by the columns that only it has."""
    view, column, _ = suspicion.key
    if column:
        return [column]
    elsewhere = {
        name for other in spec.views.keys() - {view} for name in spec.views[other].features
    }
    features = spec.views[view].features if view in spec.views else []
    return [name for name in features if name not in elsewhere] or [view]


def _by_age(bundle: Bundle, dataset: Dataset, by_id: bool) -> Iterator[tuple[Age, np.ndarray]]:
    """Each age that some cases have, with their positions."""
    ages = np.full(len(dataset), Age.NEW)
    if by_id:
        conditions = {
            Age.UNSURE: ~bundle.can_tell(dataset),
            Age.GRADED: known_before(dataset, bundle.grades_known, graded=True),
            Age.UNGRADED: known_before(dataset, bundle.grades_known, graded=False),
        }
        ages = np.select(list(conditions.values()), list(conditions), Age.NEW)
    for age in np.unique(ages):
        yield Age(age), np.flatnonzero(ages == age)


def _sample(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """Of the cases at these positions, those with the lowest lots."""
    if len(rows) <= MOST_WITNESSES:
        return rows
    lots = partitions.lots(dataset)[rows]
    return np.sort(rows[np.argpartition(lots, MOST_WITNESSES)[:MOST_WITNESSES]])
