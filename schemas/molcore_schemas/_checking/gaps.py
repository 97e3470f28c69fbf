"""Finds stretches of a history in which the visits go on, and the findings of a view do not.

A batch of cases with no finding is ordinary, as it may have been picked so. All visits of a period
were not picked, so their findings are missing if such a stretch is far longer than any in training.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from molcore.internal import FEWEST_TO_COMPARE
from molcore_schemas._dataset import Dataset
from molcore_schemas._history import EarlierCases
from molcore_schemas._moments import Moments
from molcore_schemas._problems import Problem
from molcore_schemas._spec.sections import TRACK_RECORD

LONGER = 2
"""A gap must be so many times as long as the longest of training."""
BY_CHANCE = 1e-7
"""It must also be this unlikely, if each visit has a finding with the usual chance."""


class _Usual(NamedTuple):
    """The `share` of visits that have a finding, and the `longest` run of those between."""

    share: float
    longest: int

    @classmethod
    def of(cls, has_finding: np.ndarray) -> _Usual:
        """Learn it from the first finding to the last, as a view may have been added or lost."""
        places = np.flatnonzero(has_finding)
        if not len(places):
            return cls(share=0.0, longest=0)
        longest = int(np.diff(places).max(initial=1)) - 1
        return cls(share=len(places) / float(places[-1] - places[0] + 1), longest=longest)

    def is_exceeded(self, length: int) -> bool:
        is_long = length >= max(FEWEST_TO_COMPARE, LONGER * self.longest)
        return is_long and (1 - self.share) ** length < BY_CHANCE


def with_usual_gaps(dataset: Dataset) -> Dataset:
    """Add to the conventions of training data how often its visits have findings."""
    if dataset.recorded is None:
        return dataset
    _, by_view = _visits(dataset)
    gaps = {view: list(_Usual.of(has_finding)) for view, has_finding in by_view.items()}
    learned = {"gaps": gaps} | dataset.conventions[TRACK_RECORD]
    return replace(dataset, conventions=dataset.conventions | {TRACK_RECORD: learned})


def check_gaps(dataset: Dataset) -> Iterator[Problem]:
    """A problem for each view whose findings are missing from the history of these cases."""
    if dataset.recorded is None:
        return
    moments, by_view = _visits(dataset)
    learned = dataset.conventions[TRACK_RECORD].get("gaps", {})
    for view, has_finding in by_view.items():
        usual = _Usual(*learned[view]) if view in learned else _Usual.of(has_finding)
        start, end = _longest_gap(has_finding)
        if usual.is_exceeded(end - start):
            fault = (
                f"none of the {end - start:,} cases from {moments.text(start)} to "
                f"{moments.text(end - 1)} has a finding in view {view!r}, against "
                f"{usual.share:.0%} of those in training"
            )
            remedy = f"If a file of findings is missing or out of date, mend views.{view}.data."
            yield Problem("the history", fault, remedy, code="missing-findings")


def _visits(dataset: Dataset) -> tuple[Moments, dict[str, np.ndarray]]:
    """The moments of the visits that have taken place, in order, and which have findings.

    Only the `earlier` views that have their own files can lose them.
    """
    records = dataset.recorded or dataset
    history = EarlierCases(dataset, records)
    end = records.when.end
    calendar = records.when.calendar
    until = history.time_index.until(history.timeline.thing, history.moment)
    last_read = history.order[until[until > history.time_index.first(history.timeline.thing)] - 1]
    have_happened = end <= end[last_read].max() if len(last_read) else np.zeros(len(end), bool)
    if dataset.spec.label:
        have_happened &= np.isin(np.arange(len(records)), history.order)
    elif dataset.is_upcoming and calendar.is_dated:  # with no finding, they have no grade
        is_past = records.when.moments.local_end < calendar.present()
        have_happened |= is_past & (end < dataset.when.start[0])
    rows = np.flatnonzero(have_happened)
    rows = rows[np.argsort(end[rows], kind="stable")]

    spec = dataset.spec.recorded_by or dataset.spec
    views = [view for view in spec.earlier_views if spec.views[view].has_table]
    by_view = {view: np.isin(rows, records.cases.case_index(view)) for view in views}
    return records.when.moments[rows], by_view


def _longest_gap(has_finding: np.ndarray) -> tuple[int, int]:
    """Where the longest run with no finding starts and ends. That before the first is no gap."""
    starts = np.flatnonzero(has_finding) + 1
    if not len(starts):
        return 0, len(has_finding)
    ends = np.append(starts[1:] - 1, len(has_finding))
    longest = np.argmax(ends - starts)
    return int(starts[longest]), int(ends[longest])
