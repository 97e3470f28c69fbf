"""Today's cases as each version of a model reads them, so that unlike versions can be compared."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from molcore import Assessment, MolError
from molcore.errors import collected_warnings
from molcore.internal import decided
from molcore_flows._grading.checks import give_lowest_to_empty
from molcore_flows._models.bundle import Bundle
from molcore_schemas import DataError, Dataset, Spec
from molcore_schemas.internal import (
    Trained,
    grade_hashes,
    identity_hashes,
    known_before,
    load_for_prediction,
    older_models,
)

Read = Callable[[Spec, Trained], Dataset]
"""Reads a spec's cases for a model to grade, as `Data.read_for` does."""

MOST_REGRADED = 0.05
"""Two specs that give other grades to a larger share of their cases ask different questions."""


class Incomparable(Exception):
    """A model can grade none of today's cases, or cannot tell which it has seen. It says why."""


@dataclass(frozen=True, eq=False)
class Reading:
    """A model, and those of today's cases that it can read, with today's grades.

    Its masks and positions are among all of today's cases, so those of two readings go together.

    Attributes
    ----------
    is_read : marks the cases that `dataset` has. It has them in today's order.
    other_features : the model's features that today's spec lacks, or takes for another type.
    change : how today's spec differs from the model's, if the cases had to be read again.
    n_more : how many further cases it has read, which today's spec does not have at all.
    """

    bundle: Bundle
    dataset: Dataset
    is_read: np.ndarray
    other_features: Collection[str] = ()
    change: str | None = None
    n_more: int = 0

    @classmethod
    def of(cls, bundle: Bundle, today: Dataset, read: Read = load_for_prediction) -> Reading:
        """Raises `Incomparable`."""
        then, now = bundle.spec, today.spec
        change = bundle.mismatch(now, today.trained.all_kinds)
        if then.scale != now.scale:
            raise Incomparable(change)
        if then.case != now.case and (then.history or not then.group):
            raise Incomparable(
                f"cases are now known by {now.case or 'their rows'} and were by "
                f"{then.case or 'their rows'}, so nothing tells which it has seen"
            )
        if then.group != now.group:
            change = change or f"`group` has changed from {then.group!r} to {now.group!r}"
        if not change:
            return cls(bundle, today, np.ones(len(today), bool))
        _require_same_grades(bundle, today)
        others = [name for name, kind in bundle.kinds.items() if today.kinds.get(name) != kind]
        try:
            with collected_warnings():
                dataset, is_whole = _readable(bundle, today, others, read)
        except MolError as error:
            fault = error.problems[0] if isinstance(error, DataError) else error
            why = f"{change}, and it cannot read the data ({fault.shareable})"
            raise Incomparable(why) from None
        rows = dataset.keys.get_indexer(today.keys)
        is_read = is_whole & (rows >= 0)
        known = today[is_read]
        low, high = known.bounds
        graded = dataset[rows[is_read]].with_facts(
            own_low=low, own_high=high, periods=known.facts.periods
        )
        return cls(bundle, graded, is_read, others, change, len(dataset) - (rows >= 0).sum())

    @property
    def has_findings(self) -> np.ndarray:
        return self._among_all(self.dataset.cases.counts().sum(axis=1) > 0)

    @property
    def gradable(self) -> np.ndarray:
        """Marks the cases that it gives a grade."""
        return self.is_read if self.bundle.spec.no_findings == "lowest" else self.has_findings

    @cached_property
    def seen(self) -> np.ndarray:
        """Marks the cases that it has trained on, or on a case of whose group it has."""
        is_known = np.isin(identity_hashes(self.dataset), self.bundle.trained_on)
        return self._among_all(np.asarray(is_known.any(axis=1)))

    def with_their_groups(self, cases: np.ndarray) -> np.ndarray:
        """Marks all cases that its spec would keep on one side with the marked ones."""
        groups, _ = pd.factorize(self.dataset.split_keys)
        return self._among_all(np.isin(groups, groups[cases[self.is_read]]))

    def assess(self, rows: np.ndarray) -> Assessment:
        """What the scored model says of the `gradable` cases at these positions."""
        model = self.bundle.scored
        own_rows = np.cumsum(self.is_read)[rows] - 1
        result = model.assess(self.dataset.cases[own_rows])
        return decided(model, result) if give_lowest_to_empty(result) else result

    def _among_all(self, own_cases: np.ndarray) -> np.ndarray:
        marked = np.zeros_like(self.is_read)
        marked[self.is_read] = own_cases
        return marked


def _require_same_grades(bundle: Bundle, today: Dataset) -> None:
    """Where findings' grades make the case's, a view that is added or dropped changes these."""
    if today.spec.label or bundle.spec.views.keys() == today.spec.views.keys():
        return
    old = today[known_before(today, bundle.grades_known, graded=True)]
    n_regraded = int((~np.isin(grade_hashes(old), bundle.grades_known)).sum())
    if n_regraded > MOST_REGRADED * len(old):
        raise Incomparable(
            f"with the views that the spec now has, {n_regraded:,} of its {len(old):,} cases have "
            "another grade, so the two models answer different questions"
        )


def _readable(
    bundle: Bundle, today: Dataset, others: Collection[str], read: Read
) -> tuple[Dataset, np.ndarray]:
    """What the model can read, and a mask of today's cases of which it has missed no file.

    Faulty rows and files are left out, as when only the older files have all its columns.
    """
    whole = older_models.as_trained(today.spec, bundle.spec, others).replace(invalid_rows="skip")
    todays_files = older_models.paths_by_name(today.spec)
    spec: Spec | None = whole
    left_out: set[str | None] = set()
    while spec:
        try:
            dataset = read(spec, bundle.trained)
        except DataError as error:
            failure = error
            paths = older_models.paths_by_name(spec)
            left_out |= {paths.get(each.file) for each in error.problems if not each.skippable}
            # Only ids, and today's reading of a file, tell which cases would lack their rows.
            if not spec.case or not left_out <= set(todays_files.values()):
                raise
            fewer = older_models.without_files(whole, set(filter(None, left_out)))
            spec = None if fewer == spec else fewer
        else:
            names = [name for name, path in todays_files.items() if path in left_out]
            return dataset, ~_has_findings_in(today, names)
    raise failure


def _has_findings_in(dataset: Dataset, files: Collection[str]) -> np.ndarray:
    found = np.zeros(len(dataset), bool)
    for view, origins in dataset.origins.items():
        in_files = origins["table"].isin(files).to_numpy()[dataset.cases.features(view).labels]
        found[dataset.cases.case_index(view)[in_files]] = True
    return found
