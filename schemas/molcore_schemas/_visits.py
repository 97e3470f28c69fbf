"""What is held against training under `history`: the recorded cases, each with its own findings.

The model's own cases would be the wrong thing to compare. A forecast has one for each thing, where
training had one for each visit; the findings of old visits hide a change in the new ones; and no
recorded case reads a thing's last visit, on which its forecast depends most.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from molcore_schemas._dataset import Dataset
from molcore_schemas._history import FEWEST_GROUPS, EarlierCases


class Runs(NamedTuple):
    """For each case, where the visits that it reads begin and end in `EarlierCases.order`."""

    first: np.ndarray
    until: np.ndarray


@dataclass(frozen=True, eq=False)
class Batch:
    """Cases that were recorded together, and that the cases to be graded depend on.

    Attributes
    ----------
    left_out : the columns that are not to be checked in it.
    places : for visits, the place of each in `EarlierCases.order`. None for the cases themselves.
    read : for each column, the visits that each case takes it from. A view that has no
        features stands for itself.
    """

    dataset: Dataset
    left_out: frozenset[str] = frozenset()
    places: np.ndarray | None = None
    read: Mapping[str, list[Runs]] = field(default_factory=dict)

    def passed_on(self, column: str, marked: np.ndarray) -> np.ndarray:
        """Turn a mask over the batch into one over the cases that take the column from those.

        A name that is no column, such as a view's, stands for all columns.
        """
        if self.places is None:
            return marked
        places = np.sort(self.places[marked])
        all_runs = self.read.get(column) or [runs for each in self.read.values() for runs in each]
        reads_one = [
            places.searchsorted(runs.until) > places.searchsorted(runs.first) for runs in all_runs
        ]
        return np.asarray(np.any(reads_one, axis=0))


def as_visits(dataset: Dataset) -> Dataset:
    """The recorded cases in order of time, whose `earlier` views hold their own findings.

    They have the views and columns of the model's cases. A dataset with no history stays as it is.
    """
    if dataset.recorded is None:
        return dataset
    history = EarlierCases(dataset, dataset.recorded)
    return _visits(history, np.argsort(history.time_index.moment, kind="stable"))


def recorded_batches(dataset: Dataset) -> list[Batch]:
    """What to check before these cases are graded. With no history, it is only they themselves."""
    if dataset.recorded is None:
        return [Batch(dataset)]
    features = frozenset(dataset.spec.feature_names)
    batches = []
    if not dataset.is_upcoming:
        of_earlier_cases = features - set(dataset.spec.features_known_before)
        batches.append(Batch(_without_earlier_findings(dataset), of_earlier_cases))
    is_request = not dataset.origins
    if is_request and len(dataset) < FEWEST_GROUPS:  # a few things say nothing of an export
        return batches

    history = EarlierCases(dataset, dataset.recorded)
    read = _visits_read(history)
    places = _period_read(history, read)
    if len(places):
        batches.append(Batch(_visits(history, places), features - set(read), places, read))
    return batches


def _without_earlier_findings(dataset: Dataset) -> Dataset:
    """The cases with only what is read of themselves, as if none had an earlier case."""
    nothing = np.empty(0, dtype=int)
    earlier = dataset.spec.earlier_views
    cases = dataset.cases.with_views(
        {
            view: findings.take(nothing, nothing) if view in earlier else findings
            for view, findings in dataset.cases.by_view.items()
        }
    )
    cases.in_reach = {view: np.zeros(len(cases), dtype=bool) for view in earlier}
    return replace(dataset, cases=cases)


def _visits_read(history: EarlierCases) -> dict[str, list[Runs]]:
    """For each column that the cases take from earlier visits, which visits those are."""
    dataset = history.dataset
    spec = dataset.spec
    thing = history.timeline.thing
    until = history.time_index.until(thing, history.moment)
    last_visit = np.maximum(history.time_index.first(thing), until - 1)

    read: dict[str, list[Runs]] = {}
    for view in spec.earlier_views:
        first = history.earlier_view(view).first
        if not spec.label:  # its findings set the last grade, however long ago that was
            first = np.minimum(first, last_visit)
        for column in spec.views[view].features or [view]:
            read.setdefault(column, []).append(Runs(first, until))
    if dataset.is_upcoming:
        for column in spec.features_known_before:
            if column != spec.timing.at:
                read.setdefault(column, []).append(Runs(last_visit, until))
    return read


def _period_read(history: EarlierCases, read: Mapping[str, list[Runs]]) -> np.ndarray:
    """The places of all visits from the first that is read to the last, in order of time.

    The ones that are read would be no fair sample: each thing's last visit is, more often than
    other visits, that of a thing which is seldom visited.
    """
    moment = history.time_index.moment
    start, end = np.inf, -np.inf
    for first, until in (runs for each in read.values() for runs in each):
        reads_any = until > first
        start = moment[first[reads_any]].min(initial=start)
        end = moment[until[reads_any] - 1].max(initial=end)
    places = np.flatnonzero((moment >= start) & (moment <= end))
    return places[np.argsort(moment[places], kind="stable")]


def _visits(history: EarlierCases, places: np.ndarray) -> Dataset:
    """The records at these places of `history.order`, each as a case that reads itself."""
    visits = history.records[history.order[places]]
    of_visits = EarlierCases(visits, history.records)
    itself = {
        view: replace(of_visits.earlier_view(view), first=places, until=places + 1)
        for view in visits.spec.earlier_views
    }
    low, high = visits.bounds
    return replace(
        visits.with_facts(own_low=low, own_high=high, periods=visits.when.moments),
        cases=of_visits.cases(itself, depth=1),
        answered={},
    )
