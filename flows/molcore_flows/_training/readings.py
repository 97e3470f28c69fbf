"""Today's cases as each version of a model reads them, so that unlike versions can be compared."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from molcore import Assessment, MolError
from molcore.errors import collected_warnings, listed
from molcore.evaluation import Estimate, ranked_probability_scores
from molcore.internal import FEWEST_TO_COMPARE, decided, sample
from molcore_flows._grading.checks import give_lowest_to_empty
from molcore_flows._models.bundle import Bundle
from molcore_schemas import DataError, Dataset, Spec
from molcore_schemas.internal import (
    Trained,
    grade_hashes,
    identity_hashes,
    known_before,
    load_for_prediction,
    older_files,
    older_models,
)

Read = Callable[[Spec, Trained], Dataset]
"""Reads a spec's cases for a model to grade, as `Data.read_for` does."""

COMPARED_CASES = 5_000
SURE = 0.95
"""The confidence with which a model's own keys must be shown to suit it better than today's."""
OTHER_KEYS = "the keys that pick its rows or read its cells have changed"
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
    other_features : the model's features that today's spec lacks, or reads otherwise.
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
        """The model's reading by today's keys, unless its own keys suit it clearly better.

        A key that spoils its input would otherwise let any challenger win. Raises `Incomparable`.
        """
        change = _change(bundle, today)
        then, now = bundle.spec, today.spec
        others = [name for name, kind in bundle.kinds.items() if today.kinds.get(name) != kind]
        best = None if change else cls(bundle, today, np.ones(len(today), bool))
        if change:
            try:
                spec = older_models.as_today(now, then, others)
                best = cls._by(spec, bundle, today, read, others, change)
            except MolError as error:
                fault = error.problems[0] if isinstance(error, DataError) else error
                why = f"{change}, and it cannot read the data ({fault.shareable})"
        for spec in older_models.as_trained(now, then, others):
            unlike = [
                name for name in bundle.kinds if now.column_spec(name) != then.column_spec(name)
            ]
            with suppress(MolError):
                own = cls._by(spec, bundle, today, read, {*others, *unlike}, change or OTHER_KEYS)
                if best is None or own._suits_better(best, today):
                    best = own
        if best is None:
            raise Incomparable(why)
        return best

    @classmethod
    def _by(
        cls,
        spec: Spec,
        bundle: Bundle,
        today: Dataset,
        read: Read,
        other_features: Collection[str],
        change: str,
    ) -> Reading:
        """The model's reading by one spec. Raises `MolError` if that cannot read the files."""
        with collected_warnings():
            dataset, is_whole = _readable(spec, bundle, today, read)
        rows = dataset.keys.get_indexer(today.keys)
        is_read = is_whole & (rows >= 0)
        known = today[is_read]
        low, high = known.bounds
        graded = dataset[rows[is_read]].with_facts(
            own_low=low, own_high=high, periods=known.facts.periods, asked=known.facts.asked
        )
        n_more = len(dataset) - (rows >= 0).sum()
        return cls(bundle, graded, is_read, other_features, change, n_more)

    def _suits_better(self, other: Reading, today: Dataset) -> bool:
        """Whether the model is then clearly nearer to the grades that it knew at training.

        Newer grades have no say, as they are yet to be checked.
        """
        is_old = today.scorable & np.isin(grade_hashes(today), self.bundle.grades_known)
        rows = np.flatnonzero(is_old)
        if len(rows) < FEWEST_TO_COMPARE:
            return False
        rows = rows[sample(len(rows), COMPARED_CASES, np.random.default_rng(0))]
        truth = today.ranks[rows]
        rise = self._errors(rows, truth) - other._errors(rows, truth)
        return Estimate.of_cases(rise, today.group_codes[rows]).upper(SURE) < 0

    def _errors(self, rows: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """The RPS of each of these cases. One that it cannot grade gets that of the base rates."""
        base_rates = np.bincount(truth, minlength=len(self.dataset.scale)) / len(truth)
        proba = np.tile(base_rates, (len(rows), 1))
        if (gradable := self.gradable[rows]).any():
            with collected_warnings():
                proba[gradable] = self.assess(rows[gradable]).proba
        return ranked_probability_scores(proba, truth)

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


def _change(bundle: Bundle, today: Dataset) -> str | None:
    """Why the model cannot take today's cases as they are, if so. Raises `Incomparable`."""
    then, now = bundle.spec, today.spec
    change = bundle.mismatch(now, today.trained.all_kinds)
    if then.scale != now.scale:
        raise Incomparable(change)
    if older_models.todays_names(now, then.case) != now.case and (then.history or not then.group):
        raise Incomparable(
            f"cases are now known by {now.case or 'their rows'} and were by "
            f"{then.case or 'their rows'}, so nothing tells which it has seen"
        )
    _require_same_grades(bundle, today)
    if then.group != now.group:
        change = change or f"`group` has changed from {then.group!r} to {now.group!r}"
    if unread := [name for name in then.decide.needs if name not in now.decide.needs]:
        change = change or f"`decide` no longer reads {listed(unread)}"
    return change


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
    whole: Spec, bundle: Bundle, today: Dataset, read: Read
) -> tuple[Dataset, np.ndarray]:
    """What the model can read, and a mask of today's cases of which it has missed no file.

    Faulty rows and files are left out, as when only the older files have all its columns.
    """
    whole = whole.replace(invalid_rows="skip")
    todays_files = older_files.paths_by_name(today.spec)
    spec: Spec | None = whole
    left_out: set[str | None] = set()
    while spec:
        try:
            dataset = read(spec, bundle.trained)
        except DataError as error:
            failure = error
            paths = older_files.paths_by_name(spec)
            left_out |= {paths.get(each.file) for each in error.problems if not each.skippable}
            # Only ids, and today's reading of a file, tell which cases would lack their rows.
            if not spec.case or not left_out <= set(todays_files.values()):
                raise
            fewer = older_files.without_files(whole, set(filter(None, left_out)))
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
