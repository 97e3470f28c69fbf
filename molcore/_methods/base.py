"""What every estimator on Cases shares: input checks, the scale, preprocessing and scoring."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from molcore._assessment import Assessment, Capabilities, ViewGrades
from molcore._data.cases import Cases, require_cases
from molcore._data.knowledge import Knowledge, Units, case_ranks, case_weights, gather_knowledge
from molcore._data.scale import (
    UNKNOWN,
    grade_by,
    is_monotone,
    monotone_cuts,
    resolve_scale,
    to_grades,
)
from molcore._data.splits import group_codes, sample
from molcore._encoding.view import ViewEncoder
from molcore._errors import MolError, collected_warnings, did_you_mean, listed, warn
from molcore._sorted_classes import in_callers_order, refuse_renumbered_grades
from molcore.columns._base import ENOUGH_TO_JUDGE
from molcore.columns._encoded import Encoded
from molcore.metrics import Loss, confusion_of_ranks, resolve_loss

CHUNK = 50_000
"""Findings predicted at a time, unless one case has more."""
CUT_CASES = 10_000


class Predictions(NamedTuple):
    """As in `Assessment`. The grades of findings and pieces are there only if asked for."""

    ranks: np.ndarray
    proba: np.ndarray
    by_view: Mapping[str, ViewGrades] = MappingProxyType({})
    by_piece: Mapping[str, pd.DataFrame] = MappingProxyType({})


class CaseEstimator(ClassifierMixin, BaseEstimator, ABC):
    scale: Any
    loss: str | Loss
    random_state: Any
    classes_: np.ndarray
    costs_: np.ndarray
    prior_: np.ndarray
    encoders_: dict[str, ViewEncoder]
    cuts_: np.ndarray | None = None
    always_present_: Sequence[str] = ()
    _choices: dict[str, Any]
    """What fitting chose by searching. It is not stored."""
    _given: Mapping[str, Any] = MappingProxyType({})
    """The `_choices` of another fit, which this one repeats."""

    @property
    @abstractmethod
    def capabilities(self) -> Capabilities:
        """What this method can do beyond grading cases."""

    def fit(
        self,
        cases: Cases,
        y: Any = None,
        sample_weight: Any = None,
        *,
        at_least: Any = None,
        at_most: Any = None,
    ) -> Self:
        """Learn from the grades of cases, and from the grades of findings that `cases` holds.

        Parameters
        ----------
        cases : Cases
        y : array-like of shape (n_cases,)
            Values of the scale. A missing value means ungraded.
        sample_weight : array-like of shape (n_cases,), optional
            Only their ratios count.
        at_least, at_most : array-like of shape (n_cases,), optional
            Bounds on grades that are only partly known; missing where there is no bound.
        """
        require_cases(cases)
        refuse_renumbered_grades(self.scale)
        loss = resolve_loss(self.loss)
        given = [y, at_least, at_most, *(cases.finding_grades(view) for view in cases.views)]
        scale = resolve_scale(self.scale, *(grades for grades in given if grades is not None))
        if len(scale) < 2:
            raise MolError(
                f"Learning needs two grades or more, and there is only {scale.tolist()}."
            )
        knowledge = gather_knowledge(cases, scale, y, sample_weight, at_least, at_most)
        if not len(knowledge.split):
            raise MolError("There is nothing to learn from: no graded case has a finding.")
        counts = knowledge.whole.grade_weights()
        fitted = copy.copy(self)  # a fit that fails must not leave half of a model behind
        fitted.classes_, fitted.cuts_, fitted._choices = scale, None, {}
        fitted.costs_ = loss.matrix(counts)
        fitted.prior_ = (counts + 1e-3) / (counts + 1e-3).sum()
        fitted.encoders_, features = {}, {}
        for view, rows in knowledge.split.rows.items():
            table = cases.findings(view).iloc[rows]
            groups = group_codes(cases.groups, len(cases))[cases.case_index(view)[rows]]
            fitted.encoders_[view], features[view] = ViewEncoder.fit_encode(
                view, table, cases.types, cases.encoders, groups
            )
        fitted.always_present_ = [
            view
            for view, segments in knowledge.whole.segments.items()
            if len(segments.owners) == len(knowledge.whole) >= ENOUGH_TO_JUDGE
        ]
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        fitted._fit(cases, replace(knowledge, features=features), rng)
        if fitted.capabilities.monotone and not is_monotone(fitted.costs_):
            known = knowledge.whole.positions(cases)
            with collected_warnings():
                proba = fitted._assess(cases[known[sample(len(known), CUT_CASES, rng)]]).proba
            fitted.cuts_ = monotone_cuts(fitted.costs_, proba)
        self.__dict__ = fitted.__dict__
        return self

    def assess(self, cases: Cases) -> Assessment:
        """Grades, probabilities, deciding findings and the grades of all findings, in one pass."""
        return self._assess(cases, with_findings=True)

    def predict(self, cases: Cases) -> np.ndarray:
        """A value of the scale for each case; NaN or None for a case that has no finding."""
        return to_grades(self._assess(cases).ranks, self.classes_)

    def predict_proba(self, cases: Cases) -> np.ndarray:
        """Shape (n_cases, n_grades), in the scale's order; NaN for a case that has no finding."""
        return in_callers_order(self._assess(cases).proba, self.classes_)

    def with_same_choices(self) -> Self:
        """An unfitted estimator that repeats what this one chose in fitting, without searching.

        It takes over the scorers, their shares and penalties, and the dependence. It takes over
        no weights, so it can be tested on cases that only this one has seen. The copy of a model
        that was loaded from a file searches again.
        """
        again = clone(self)
        again._given = dict(getattr(self, "_choices", {}))
        return again

    def __sklearn_clone__(self) -> Self:
        twin: Self = super().__sklearn_clone__()
        twin._given = dict(self._given)
        return twin

    def set_params(self, **params: Any) -> Self:
        if params.keys() - {"scale", "loss", "random_state"}:
            self._given = {}  # they were chosen under the old parameters
        super().set_params(**params)
        return self

    def summary(self) -> dict[str, Any]:
        """What fitting chose, as names and plain values that a person can read."""
        return {"stop_reason": self.stop_reason_} if hasattr(self, "stop_reason_") else {}

    def score(self, cases: Cases, y: Any, sample_weight: Any = None) -> float:
        """Minus the estimator's loss, over the cases that have a grade and a finding."""
        predicted, truth = self._assess(cases).ranks, case_ranks(cases, y, self.classes_, "y")
        both = (predicted != UNKNOWN) & (truth != UNKNOWN)
        if not both.any():
            raise MolError("There is nothing to score: no graded case has a finding.")
        weight = case_weights(cases, sample_weight)[both]
        confusion = confusion_of_ranks(truth[both], predicted[both], len(self.classes_), weight)
        return -resolve_loss(self.loss).of_confusion(confusion)

    @abstractmethod
    def _fit(self, cases: Cases, knowledge: Knowledge, rng: np.random.Generator) -> None: ...

    @abstractmethod
    def _assess_chunk(self, cases: Cases, with_findings: bool) -> Predictions:
        """The rows of cases that have no finding may hold anything."""

    def _assess(self, cases: Cases, with_findings: bool = False) -> Assessment:
        doubts = self._check(cases)
        parts = {at.start: self._assess_chunk(chunk, with_findings) for at, chunk in chunks(cases)}
        ranks, proba, by_view, by_piece = _joined(parts, cases)
        empty = ~cases.counts().any(axis=1)
        if empty.any():
            names = listed(cases.ids[empty].tolist())
            message = f"{empty.sum():,} cases have no finding, so they get no grade."
            warn("no-finding", message, f"They are {names}.")
            ranks[empty], proba[empty] = UNKNOWN, np.nan
        return Assessment(
            cases, self.classes_, ranks, proba, dict(by_view), {}, doubts, dict(by_piece)
        )

    def _check(self, cases: Cases) -> dict[str, np.ndarray]:
        """Refuse cases of another layout. Returns `Assessment.doubts`."""
        check_is_fitted(self)
        require_cases(cases)
        unknown = [view for view in cases.views if view not in self.encoders_]
        for view in self.encoders_:
            if view not in cases.views:
                raise MolError(
                    f"The cases lack the view {view!r}.{did_you_mean(view, unknown)} "
                    "If they have no such findings, give the view an empty table."
                )
        if unknown:
            raise MolError(f"The model was trained without the views {listed(unknown)}.")
        doubts: dict[str, np.ndarray] = {}
        counts = cases.counts()
        for view, encoder in self.encoders_.items():
            if len(owner := cases.case_index(view)):
                for reason, rows in encoder.check(cases.findings(view)).items():
                    doubts.setdefault(reason, np.zeros(len(cases), bool))[owner[rows]] = True
            if (
                view in self.always_present_
                and not (own := counts[:, cases.views.index(view)]).all()
            ):
                doubts[f"column-empty:{view}"] = counts.any(axis=1) & (own == 0)
        return {reason: marked for reason, marked in doubts.items() if marked.any()}

    def _features(self, cases: Cases) -> dict[str, Encoded]:
        return {
            view: encoder.encode(cases.findings(view)) for view, encoder in self.encoders_.items()
        }

    def _encode(
        self, cases: Cases, units: Units, knowledge: Knowledge | None = None
    ) -> dict[str, Encoded]:
        """The features of the findings in `units`, which `knowledge` may have already."""
        if knowledge and units is knowledge.split:
            return knowledge.features
        return {
            v: self.encoders_[v].encode(cases.findings(v).iloc[rows])
            for v, rows in units.rows.items()
        }

    def _least_expected_loss(self, proba: np.ndarray) -> np.ndarray:
        return grade_by(proba, self.costs_, self.cuts_)


def _joined(parts: dict[int, Predictions], cases: Cases) -> Predictions:
    """The predictions of chunks, which are given by the positions of their first cases."""
    if len(parts) == 1:
        return parts[0]
    ranks, proba, by_view, _ = zip(*parts.values(), strict=True)
    findings = {
        view: ViewGrades(*map(np.concatenate, zip(*(own[view] for own in by_view), strict=True)))
        for view in by_view[0]
    }
    tables: dict[str, list[pd.DataFrame]] = {}
    for start, part in parts.items():
        for view, table in part.by_piece.items():
            rows = table["row"] + np.searchsorted(cases.case_index(view), start)
            tables.setdefault(view, []).append(table.assign(row=rows))
    pieces = {view: pd.concat(own, ignore_index=True) for view, own in tables.items()}
    return Predictions(np.concatenate(ranks), np.concatenate(proba), findings, pieces)


def chunks(cases: Cases, size: int | None = None) -> Iterator[tuple[slice, Cases]]:
    """Runs of whole cases with about `size` findings each; by default CHUNK."""
    if sum(len(cases.case_index(view)) for view in cases.views) <= (size := size or CHUNK):
        yield slice(0, len(cases)), cases
        return
    load = np.cumsum(cases.counts().sum(axis=1))
    cuts = [0, *(np.flatnonzero(np.diff(load // size)) + 1), len(cases)]
    for part in map(slice, cuts[:-1], cuts[1:]):
        yield part, cases[part]
