"""What every estimator on Cases shares: input checks, the scale, preprocessing and scoring."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from types import MappingProxyType
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.validation import check_is_fitted

from molcore._assessment import Assessment, Capabilities, ViewGrades
from molcore._data.cases import Cases, require_cases
from molcore._data.knowledge import Knowledge, Units, case_ranks, case_weights, gather_knowledge
from molcore._data.piece_grades import given_grades
from molcore._data.scale import (
    UNKNOWN,
    Scale,
    grade_by,
    is_monotone,
    monotone_cuts,
    resolve_scale,
    to_grades,
)
from molcore._data.splits import group_codes, sample
from molcore._encoding.context import Context, encode_findings
from molcore._encoding.view import ViewEncoder, reading_once
from molcore._out_of_fold import FittedFolds
from molcore._sorted_classes import refuse_renumbered_grades, require_sorted
from molcore._statistics import Seed, seeded_generator
from molcore._storage import NeverStored
from molcore.columns._base import ENOUGH_TO_JUDGE, is_rare
from molcore.columns._encoded import Encoded
from molcore.errors import MolError, collected_warnings, did_you_mean, listed, warn
from molcore.metrics import Loss, confusion_of_ranks, resolve_loss

if TYPE_CHECKING:
    from molcore._methods.joint import JointBase
    from molcore._methods.piece_fitting import PieceChoices
    from molcore.joint import Scorer
    from molcore.joint._assumptions import Assumptions
    from molcore.joint._rare_grades import Tie

CHUNK = 50_000
"""Findings predicted at a time, unless one case has more."""
CUT_CASES = 10_000
"""The cases on which `cuts_` are set."""
PRIOR_WEIGHT = 1e-3
"""Added to each grade's count, so that none has a probability of 0."""


class Predictions(NamedTuple):
    """As in `Assessment`. The grades of findings and pieces are there only if asked for."""

    ranks: np.ndarray
    proba: np.ndarray
    by_view: Mapping[str, ViewGrades] = MappingProxyType({})
    by_piece: Mapping[str, pd.DataFrame] = MappingProxyType({})


@dataclass(frozen=True)
class Choices(NeverStored):
    """What a fit chose by searching, in a form that another fit can repeat. It holds no weights.

    Attributes
    ----------
    base, assumptions : the scorer of the joint model, and the settings of its objective.
    ties : the rare thresholds that follow a neighbour.
    pieces : the settings of the model of pieces, if there is one.
    case_level, joint_share : the scorer of the model of whole cases, if there is one, and the
        weight of the joint model beside it.
    """

    base: JointBase = "auto"
    assumptions: Assumptions | None = None
    ties: Sequence[Tie] = ()
    pieces: PieceChoices | None = None
    case_level: Scorer | None = None
    joint_share: float = 1.0


class CaseEstimator(ClassifierMixin, BaseEstimator, ABC):
    """The base of the methods. A subclass writes `capabilities`, `_fit` and `_assess_chunk`.

    Attributes
    ----------
    classes_ : the scale.
    costs_ : the cost of each mistake, with a row for each true grade.
    cuts_ : if the grade of least expected cost could fall as a case gets worse, the cuts on
        P(grade > k) that give the grade instead; else None.
    prior_ : the distribution of grades in training.
    encoders_ : each view's encoder.
    always_present_ : the views that every training case had, a few odd ones aside.
    choices : what fitting chose, if it searched. It is not stored.
    repeated : the `choices` of another fit, if this one is to repeat them.
    started_from : the model of a sample, if this one was carried on from it. It is not stored.
    kept_folds : within `keeping_folds`, the list that it gives.
    """

    scale: Scale | None
    loss: str | Loss
    random_state: Seed
    classes_: np.ndarray
    costs_: np.ndarray
    cuts_: np.ndarray | None
    prior_: np.ndarray
    encoders_: dict[str, ViewEncoder]
    always_present_: list[str]
    choices: Choices | None = None
    repeated: Choices | None = None
    started_from: CaseEstimator | None = None
    kept_folds: list[FittedFolds] | None = None
    _learns_from_pieces: ClassVar[bool] = False

    @property
    @abstractmethod
    def capabilities(self) -> Capabilities:
        """What this method can do beyond grading cases."""

    @abstractmethod
    def _fit(self, cases: Cases, knowledge: Knowledge, rng: np.random.Generator) -> None:
        """Learn the method's own part. The attributes above are set already."""

    @abstractmethod
    def _assess_chunk(self, cases: Cases, with_findings: bool) -> Predictions:
        """Grade some cases. The rows of cases that have no finding may hold anything."""

    def fit(
        self,
        cases: Cases,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        at_least: ArrayLike | None = None,
        at_most: ArrayLike | None = None,
    ) -> Self:
        """Learn from the grades of cases, and from those of findings and pieces in `cases`.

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
        self._check_before_fit(cases)
        loss = resolve_loss(self.loss)
        given = [y, at_least, at_most, *(cases.finding_grades(view) for view in cases.views)]
        given.append(given_grades(cases))
        scale = resolve_scale(self.scale, *(grades for grades in given if grades is not None))
        if len(scale) < 2:
            raise MolError(
                f"Learning needs two grades or more, and there is only {scale.tolist()}."
            )
        refuse_renumbered_grades(scale, y)
        knowledge = gather_knowledge(cases, scale, y, sample_weight, at_least, at_most)
        if not len(knowledge.split) and not (len(knowledge.pieces) and self._learns_from_pieces):
            raise MolError("There is nothing to learn from: no graded case has a finding.")

        before = dict(self.__dict__)
        try:
            self._learn(cases, knowledge, scale, loss)
        except BaseException:  # a fit that fails must not leave half of a model behind
            self.__dict__ = before
            raise
        return self

    def assess(self, cases: Cases) -> Assessment:
        """Grades, probabilities, deciding findings and the grades of all findings, in one pass."""
        return self._assess(cases, with_findings=True)

    def predict(self, cases: Cases) -> np.ndarray:
        """A value of the scale for each case; NaN or None for a case that has no finding."""
        return to_grades(self._assess(cases).ranks, self.classes_)

    def predict_proba(self, cases: Cases) -> np.ndarray:
        """Shape (n_cases, n_grades), in the scale's order; NaN for a case that has no finding.

        A scale that is not in sorted order is refused. `assess(cases).proba` takes any scale.
        """
        check_is_fitted(self)
        require_sorted(self.classes_, " assess(cases).proba has them in the order of the scale.")
        return self._assess(cases).proba

    def score(self, cases: Cases, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Minus the estimator's loss, over the cases that have a grade and a finding."""
        truth, predicted, weight = scorable(self._assess(cases), y, sample_weight)
        confusion = confusion_of_ranks(truth, predicted, len(self.classes_), weight)
        return -resolve_loss(self.loss).of_confusion(confusion)

    def summary(self) -> dict[str, object]:
        """What fitting chose, as names and plain values that a person can read."""
        return {"stop_reason": self.stop_reason_} if hasattr(self, "stop_reason_") else {}

    def with_same_choices(self) -> Self:
        """An unfitted estimator that repeats what this one chose in fitting, without searching.

        It takes over the scorers, their shares and penalties, the dependence and the directions.
        It takes over no weights, so it can be tested on cases that only this one has seen. The copy
        of a model that was loaded from a file searches again.
        """
        again = clone(self)
        again.repeated = self.choices
        return again

    def __sklearn_clone__(self) -> Self:
        twin: Self = super().__sklearn_clone__()
        twin.repeated = self.repeated
        return twin

    def set_params(self, **params: object) -> Self:
        if params.keys() - {"scale", "loss", "random_state"}:
            self.repeated = None  # they were chosen under the old parameters
        super().set_params(**params)
        return self

    def _check_before_fit(self, cases: Cases) -> None:
        """Refuse settings or columns that the method cannot use, before anything is encoded."""

    def _learn(self, cases: Cases, knowledge: Knowledge, scale: np.ndarray, loss: Loss) -> None:
        """Set what all methods have, let `_fit` do the rest, and set the cuts if any are needed."""
        units = knowledge.whole
        counts = units.grade_weights()
        self.classes_ = scale
        self.costs_ = loss.matrix(counts)
        self.cuts_ = None
        self.choices = None
        self.prior_ = (counts + PRIOR_WEIGHT) / (counts + PRIOR_WEIGHT).sum()
        self.encoders_, features = _fit_encoders(cases, knowledge)
        self.always_present_ = [
            view
            for view, segments in units.segments.items()
            if len(units) >= ENOUGH_TO_JUDGE
            and is_rare(len(units) - len(segments.owners), len(units))
        ]

        rng = seeded_generator(self.random_state)
        self._fit(cases, replace(knowledge, features=features), rng)

        if self.capabilities.monotone and not is_monotone(self.costs_):
            graded = units.positions(cases)
            some = cases[graded[sample(len(graded), CUT_CASES, rng)]]
            with collected_warnings():
                proba = self._assess(some).proba
            self.cuts_ = monotone_cuts(self.costs_, proba)

    def _assess(self, cases: Cases, with_findings: bool = False) -> Assessment:
        check_is_fitted(self)
        require_cases(cases)
        self._require_same_views(cases)
        read = reading_once(cases)
        doubts = self._doubts(read)
        parts = {
            span.start: self._assess_chunk(chunk, with_findings) for span, chunk in chunks(read)
        }
        ranks, proba, by_view, by_piece = _joined(parts, cases)

        empty = ~cases.counts().any(axis=1)
        if empty.any():
            warn(
                "no-finding",
                f"{empty.sum():,} cases have no finding, so they get no grade.",
                private=f"They are {listed(cases.ids[empty].tolist())}.",
            )
            ranks[empty] = UNKNOWN
            proba[empty] = np.nan
        if by_piece:
            for reason, doubted in self._doubts_of_pieces(cases, by_piece).items():
                doubts[reason] = doubted | doubts.get(reason, False)
        return Assessment(
            subject=cases,
            scale=self.classes_,
            ranks=ranks,
            proba=proba,
            by_view=dict(by_view),
            doubts=doubts,
            by_piece=dict(by_piece),
        )

    def _require_same_views(self, cases: Cases) -> None:
        unknown = [view for view in cases.views if view not in self.encoders_]
        for view in self.encoders_:
            if view not in cases.views:
                raise MolError(
                    f"The cases lack the view {view!r}.{did_you_mean(view, unknown)} "
                    "If they have no such findings, give the view an empty table."
                )
        if unknown:
            raise MolError(f"The model was trained without the views {listed(unknown)}.")

    def _doubts(self, cases: Cases) -> dict[str, np.ndarray]:
        """`Assessment.doubts`. The encoders also refuse other columns than those of training."""
        doubts: dict[str, np.ndarray] = {}
        counts = cases.counts()
        # What a history offers is not the user's to get wrong, and a model may use only part of it.
        worked_out = {name for name, kind in cases.types.items() if kind == "history"}
        for view, encoder in self.encoders_.items():
            owner = cases.case_index(view)
            if len(owner):
                for reason, rows in encoder.check(cases.features(view), worked_out).items():
                    doubted = doubts.setdefault(reason, np.zeros(len(cases), bool))
                    doubted[owner[rows]] = True
            if view in self.always_present_:
                lacks_view = counts[:, cases.views.index(view)] == 0
                if lacks_view.any():
                    doubts[f"column-empty:{view}"] = lacks_view & counts.any(axis=1)
        return {reason: doubted for reason, doubted in doubts.items() if doubted.any()}

    def _doubts_of_pieces(
        self, cases: Cases, by_piece: Mapping[str, pd.DataFrame]
    ) -> dict[str, np.ndarray]:
        """As `_doubts`, for what only shows once the pieces are graded."""
        return {}

    def _encode_all(self, cases: Cases) -> dict[str, Encoded]:
        """The features of all findings."""
        return encode_findings(cases, self.encoders_, self._context)

    def _encode_units(self, cases: Cases, units: Units, knowledge: Knowledge) -> dict[str, Encoded]:
        """The features of the findings in `units`, which `knowledge` may have already."""
        if units is knowledge.split:
            return knowledge.features
        return encode_findings(cases, self.encoders_, self._context, units.rows)

    @property
    def _context(self) -> Context | None:
        """What each finding is told of its case's others, if anything."""
        return None

    def _least_expected_loss(self, proba: np.ndarray) -> np.ndarray:
        """The rank that the model gives to each row of probabilities."""
        return grade_by(proba, self.costs_, self.cuts_)


@contextmanager
def keeping_folds(model: CaseEstimator) -> Iterator[list[FittedFolds]]:
    """Gives a list, to which a fit of `model` adds its folds if they can stand in for refits."""
    model.kept_folds = []
    try:
        yield model.kept_folds
    finally:
        del model.kept_folds


def scorable(
    result: Assessment, y: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The true ranks, predicted ranks and weights of the cases that have a grade and a finding."""
    truth = case_ranks(result.subject, y, result.scale, "y")
    both = (result.ranks != UNKNOWN) & (truth != UNKNOWN)
    if not both.any():
        raise MolError("There is nothing to score: no graded case has a finding.")
    return truth[both], result.ranks[both], case_weights(result.subject, sample_weight)[both]


def chunks(cases: Cases, size: int | None = None) -> Iterator[tuple[slice, Cases]]:
    """Runs of whole cases with about `size` findings each, by default CHUNK, and where they lie."""
    size = size or CHUNK
    if sum(len(cases.case_index(view)) for view in cases.views) <= size:
        yield slice(0, len(cases)), cases
        return
    findings_so_far = np.cumsum(cases.counts().sum(axis=1))
    starts = np.flatnonzero(np.diff(findings_so_far // size)) + 1
    for start, stop in pairwise([0, *starts, len(cases)]):
        yield slice(start, stop), cases[start:stop]


def _fit_encoders(
    cases: Cases, knowledge: Knowledge
) -> tuple[dict[str, ViewEncoder], dict[str, Encoded]]:
    """Each view's encoder, and the findings of `knowledge.split` encoded.

    It learns from those findings, and from the ones that have a graded piece.
    """
    groups = group_codes(cases.groups, len(cases))
    encoders, features = {}, {}
    for view, graded in knowledge.split.rows.items():
        partly_graded = np.setdiff1d(knowledge.pieces.rows[view], graded)
        rows = np.append(graded, partly_graded)
        encoders[view], X = ViewEncoder.fit_encode(
            view,
            cases.findings(view).iloc[rows],
            cases.types,
            cases.encoders,
            groups=groups[cases.case_index(view)[rows]],
        )
        features[view] = X[: len(graded)] if len(partly_graded) else X
    return encoders, features


def _joined(parts: dict[int, Predictions], cases: Cases) -> Predictions:
    """The predictions of all chunks as one. `parts` is keyed by each chunk's first case."""
    if len(parts) == 1:
        return parts[0]
    by_view = {
        view: ViewGrades.concat([part.by_view[view] for part in parts.values()])
        for view in parts[0].by_view
    }
    piece_tables: dict[str, list[pd.DataFrame]] = {}
    for start, part in parts.items():
        for view, table in part.by_piece.items():
            first_row = np.searchsorted(cases.case_index(view), start)
            piece_tables.setdefault(view, []).append(table.assign(row=table["row"] + first_row))
    return Predictions(
        ranks=np.concatenate([part.ranks for part in parts.values()]),
        proba=np.concatenate([part.proba for part in parts.values()]),
        by_view=by_view,
        by_piece={
            view: pd.concat(tables, ignore_index=True) for view, tables in piece_tables.items()
        },
    )
