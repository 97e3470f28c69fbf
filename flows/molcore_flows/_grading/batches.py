"""Holds a batch of new cases against a model's training: it is refused, or some cases are marked.

A verdict rests on a fixed sample of the batch, and a case's marks on the verdict and that case. So
data that is read by partition gets the answers that it would get in memory.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pandas as pd

from molcore.evaluation import FEWEST_CASES, Key, Measured, Suspicion
from molcore.internal import FEWEST_TO_COMPARE, UNKNOWN
from molcore_flows._models.bundle import Bundle
from molcore_flows._picked import pool_of_picks
from molcore_schemas import Dataset, Spec
from molcore_schemas.internal import (
    Problem,
    as_visits,
    known_before,
    name_key,
    partitions,
    pool_hashes,
    recorded_batches,
    refuse,
)

MOST_WITNESSES = 5_000
MOST_OF_A_FILE = 1_000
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
    GRADED = 2  # or in the pool from which the graded cases were picked for experts
    UNSURE = 3  # a model that was trained by partition knows only a sample of its cases


class Cohort(NamedTuple):
    """Cases that are judged together: all of one age, or those of them that one file lists."""

    age: Age
    file: str | None = None

    @property
    def in_words(self) -> str:
        return "the new cases" if self.file is None else f"the new cases of {self.file}"


Verdict = dict[tuple[int, Cohort], list[Suspicion]]
"""What is suspected of each cohort, with the place of its batch among `recorded_batches`."""


def witnesses(bundle: Bundle, dataset: Dataset, *, by_id: bool = False) -> Dataset:
    """The cases that `judge` looks at. Those of all data are among those of its partitions."""
    samples = [_sample(dataset, *each) for each in _cohorts(bundle, dataset, by_id).items()]
    return dataset[np.unique(np.concatenate(samples))] if samples else dataset


def judge(
    bundle: Bundle, dataset: Dataset, *, by_id: bool = False, supposed: Collection[str] = ()
) -> Verdict:
    """Look for mishaps. Raises `DataError` for one in most of a cohort, unless it is accepted.

    The parameters are those of `grade`.
    """
    verdict: Verdict = {}
    problems = []
    for place, batch in enumerate(recorded_batches(dataset) if bundle.reference.usual else []):
        if len(batch.dataset) < FEWEST_CASES:
            continue
        cohorts = _cohorts(bundle, batch.dataset, by_id)
        for cohort, found in _suspicions(
            bundle, batch.dataset, cohorts, [*supposed, *batch.left_out]
        ):
            verdict[place, cohort] = found
            # Old records often lack a grade just because they lack values, which is no mishap.
            if len(cohorts[cohort]) >= FEWEST_TO_COMPARE and cohort.age != Age.UNGRADED:
                problems += _problems(bundle.spec, cohort, [s for s in found if s.forbids_grading])
    refuse(bundle.spec, problems)
    return verdict


def marks(bundle: Bundle, dataset: Dataset, verdict: Verdict, *, by_id: bool = False) -> Doubts:
    """The cases that each suspicion of the verdict concerns."""
    doubts: Doubts = {}
    for place, batch in enumerate(recorded_batches(dataset) if verdict else []):
        for cohort, rows in _cohorts(bundle, batch.dataset, by_id).items():
            if found := verdict.get((place, cohort)):
                measured = Measured.of(bundle.estimator, batch.dataset.cases[rows])
                masks = bundle.reference.doubted(measured, found)
                for suspicion, mask in zip(found, masks, strict=True):
                    marked = np.bincount(rows[mask], minlength=len(batch.dataset)) > 0
                    for column in _columns(bundle.spec, suspicion):
                        reason = f"{suspicion.code}:{column}"
                        doubts[reason] = doubts.get(reason, False) | batch.passed_on(column, marked)
    return {reason: marked for reason, marked in doubts.items() if marked.any()}


def refuse_for_learning(champion: Bundle, dataset: Dataset, left_out: Collection[str] = ()) -> None:
    """Raise `DataError` if many of the newly graded cases were recorded unlike the champion's.

    What its own cases now show as well comes from a change to all records, or to the spec. Picked
    cases are judged with their pool: alone they look odd, and the next model takes all of it for
    usual. The features that are `left_out` are not checked.
    """
    visits = as_visits(dataset)
    graded = visits[(visits.ranks != UNKNOWN) | pool_of_picks(visits)]
    cohorts = _cohorts(champion, graded, by_id=True)
    if Cohort(Age.GRADED) not in cohorts:
        return
    old = {Cohort(Age.GRADED): cohorts[Cohort(Age.GRADED)]}
    new = {
        cohort: rows
        for cohort, rows in cohorts.items()
        if cohort.age in (Age.NEW, Age.UNGRADED) and len(rows) >= FEWEST_TO_COMPARE
    }
    in_new = dict(_suspicions(champion, graded, new, left_out))
    in_old = _suspicions(champion, graded, old if in_new else {}, left_out)
    everywhere = {each.key for _, found in in_old for each in found}
    problems = []
    for cohort, found in in_new.items():
        wrong = [each for each in found if each.forbids_learning and each.key not in everywhere]
        if cohort.age == Age.UNGRADED:
            wrong = [each for each in wrong if not each.is_of_gaps]
        problems += _problems(dataset.spec, cohort, wrong)
    refuse(dataset.spec, problems)


def _suspicions(
    bundle: Bundle,
    dataset: Dataset,
    cohorts: dict[Cohort, np.ndarray],
    left_out: Collection[str] = (),
) -> Iterator[tuple[Cohort, list[Suspicion]]]:
    """The cohorts that seem to be recorded unlike the cases of training, and the signs of that.

    Each of several files is judged first, so that a sound one neither hides a mishap in another nor
    shares the blame for it.
    """
    keys = set(map(name_key, left_out))
    unchecked = [name for name in bundle.kinds if name_key(name) in keys]
    for view, declared in bundle.spec.views.items():
        if declared.features and set(declared.features) <= set(unchecked):
            unchecked.append(Key.presence(view).subject)

    explained: dict[Age, list[str]] = defaultdict(list)
    for cohort in sorted(
        cohorts, key=lambda cohort: (cohort.file is None, cohort.file, cohort.age)
    ):
        is_whole = cohort.file is None
        is_only_file = not is_whole and len(cohorts[cohort]) == len(
            cohorts.get(Cohort(cohort.age), ())
        )
        if is_only_file or len(cohorts[cohort]) < (FEWEST_CASES if is_whole else FEWEST_TO_COMPARE):
            continue
        sample = _gradable(bundle.spec, dataset, _sample(dataset, cohort, cohorts[cohort]))
        cases = dataset.cases if len(sample) == len(dataset) else dataset.cases[sample]
        ignored = unchecked + explained[cohort.age] if is_whole else unchecked
        if found := bundle.reference.suspicions(Measured.of(bundle.estimator, cases), ignored):
            explained[cohort.age] += [each.key.subject for each in found]
            yield cohort, found


def _gradable(spec: Spec, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """Without the cases that get no grade anyway, as they have no finding; unless all are such."""
    if spec.no_findings == "lowest":
        return rows
    has_finding = dataset.cases.counts()[rows].any(axis=1)
    return rows[has_finding] if has_finding.any() else rows


def _problems(spec: Spec, cohort: Cohort, found: list[Suspicion]) -> list[Problem]:
    return [
        Problem(cohort.in_words, each.evidence, REMEDIES[each.code], column, code=each.code)
        for each in found
        for column in _columns(spec, each)
    ]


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


def _cohorts(bundle: Bundle, dataset: Dataset, by_id: bool) -> dict[Cohort, np.ndarray]:
    """The positions of the cases in each cohort."""
    ages = np.full(len(dataset), Age.NEW)
    if by_id:
        in_pool = np.isin(pool_hashes(dataset), bundle.grades_known)
        conditions = {
            Age.UNSURE: ~bundle.can_tell(dataset),
            Age.GRADED: known_before(dataset, bundle.grades_known, graded=True) | in_pool,
            Age.UNGRADED: known_before(dataset, bundle.grades_known, graded=False),
        }
        ages = np.select(list(conditions.values()), list(conditions), Age.NEW)
    cohorts = {}
    for age in map(Age, np.unique(ages)):
        cohorts[Cohort(age)] = rows = np.flatnonzero(ages == age)
        if dataset.listed_in is not None and age != Age.GRADED:
            by_file = pd.Series(rows).groupby(dataset.listed_in[rows], observed=True)
            cohorts |= {Cohort(age, str(file)): of_file.to_numpy() for file, of_file in by_file}
    return cohorts


def _sample(dataset: Dataset, cohort: Cohort, rows: np.ndarray) -> np.ndarray:
    """The witnesses among the cases at these positions. Their ids alone choose them."""
    most = MOST_WITNESSES if cohort.file is None else MOST_OF_A_FILE
    if len(rows) <= most:
        return rows
    return np.sort(rows[np.argpartition(partitions.lots(dataset[rows]), most)[:most]])
