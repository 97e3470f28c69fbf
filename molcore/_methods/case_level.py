"""Models of whole cases, which ignore the max rule: alone (`flat`) or mixed in (`blend`)."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from scipy.special import expit

from molcore._assessment import Capabilities, agreeing_with_cases
from molcore._data.cases import Cases
from molcore._data.findings import Segments
from molcore._data.knowledge import Knowledge, Units
from molcore._data.scale import Scale, grade_probabilities, in_order
from molcore._data.splits import sample
from molcore._methods.base import CaseEstimator, Choices, Predictions
from molcore._methods.joint import JointMOL
from molcore._statistics import Seed
from molcore._storage import stored
from molcore._threads import one_blas_thread
from molcore.columns._encoded import Compaction, Encoded
from molcore.joint._assumptions import Assumptions, Signs
from molcore.joint._candidates import Candidate
from molcore.joint._folds import Folds
from molcore.joint._problem import Problem, with_relative_weights
from molcore.joint._scorer import (
    HELD_OUT_CASES,
    FoldModels,
    Scorer,
    ScorerFit,
    SearchingScorer,
    ViewModels,
    fit_scorer,
    logits_of,
    with_unseen_cases,
)
from molcore.joint._selection import ScorerSelection
from molcore.joint._sparse import TunedRidge
from molcore.joint._trees import TreeScorer, boosters
from molcore.metrics import Loss

CASE = "case"
"""The name of the one view that the scorer sees, in which a finding is a whole case."""
FEWEST_FOR_TREES = 50

EncodedFindings = dict[str, tuple[Encoded, Segments]]
"""Per view, the encoded findings and the case that each belongs to."""

FEWEST_TO_BLEND = 50
USUAL_SHARE = 0.4
USUAL_SPREAD = 0.2
"""The mean and the deviation of the prior on the case-level model's share."""
USUAL_SHARE_IN_TIME = 0.75
"""No rule says that the worst of the earlier findings sets the next grade."""
LEAST_SHARE = 0.1
"""A case-level model with a smaller share is left out."""
TRIAL_CASES = 10_000
"""With over three times this many cases, the case-level model is first tried on a sample."""
OUTCLASSED = 1.3
"""It is given up if its held-out score is this many times the joint model's."""


@stored("flat")
class FlatModel(CaseEstimator):
    """One row per case, with all views side by side. It cannot grade findings.

    Several findings of a view become their count, the least, mean and largest of each number,
    which categories and words any of them has, and their mean embedding. Boosted trees and a
    sparse linear model learn from that row, and are mixed as held-out groups prefer. The
    prediction is the grade of least expected loss.

    `scale`, `loss` and `random_state` are as in `JointMOL`.
    """

    def __init__(
        self, *, scale: Scale | None = None, loss: str | Loss = "mae", random_state: Seed = None
    ) -> None:
        self.scale = scale
        self.loss = loss
        self.random_state = random_state

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(weights=True)

    def summary(self) -> dict[str, object]:
        return {"case-level model": str(self.model_)}

    def _fit(self, cases: Cases, knowledge: Knowledge, rng: np.random.Generator) -> None:
        units = knowledge.exact_cases("FlatModel")
        features = self._encode_units(cases, units, knowledge)
        scorer = self.repeated.case_level if self.repeated else None
        self.model_, fit = CaseLevelModel.fit(features, units, rng, scorer)
        self.choices = Choices(case_level=fit.again)

    def _assess_chunk(self, cases: Cases, with_findings: bool) -> Predictions:
        features = self._encode_all(cases)
        findings = {view: (X, Segments(cases.case_index(view))) for view, X in features.items()}
        proba = grade_probabilities(self.model_.above(findings, len(cases)))
        return Predictions(self._least_expected_loss(proba), proba)


class LinearAndTrees(SearchingScorer):
    """Cross-validates the sparse linear scorer and trees, and mixes them."""

    def search(
        self, problem: Problem, rng: np.random.Generator, *, choose_dependence: bool
    ) -> ScorerFit:
        trees = TreeScorer()
        candidates: list[Candidate] = [TunedRidge(problem, rng)]
        if len(problem) >= FEWEST_FOR_TREES:
            candidates += boosters(trees, problem, rng)
        return ScorerSelection(problem, Folds(problem, rng, trees.n_folds), rng).run(candidates)


@stored("case-level-model")
@dataclass(frozen=True, eq=False)
class CaseLevelModel:
    """A scorer's model of one row per case.

    Attributes
    ----------
    several : the views in which some training case had more than one finding.
    """

    several: list[str]
    model: Any

    @classmethod
    def fit(
        cls,
        features: dict[str, Encoded],
        units: Units,
        rng: np.random.Generator,
        scorer: Scorer | None = None,
        directions: Signs | None = None,
    ) -> tuple[CaseLevelModel, ScorerFit]:
        """The model, and the scorer's fit. `with_models` takes the fold models of that fit."""
        several = [view for view, segments in units.segments.items() if not segments.single]
        findings = {view: (X, units.segments[view]) for view, X in features.items()}
        one_each = {CASE: np.arange(len(units))}
        problem = Problem(
            {CASE: case_rows(findings, several, len(units))},
            with_relative_weights(replace(units, rows=one_each, owner=one_each)),
            Assumptions(declared=directions or {}),
        )
        fit = fit_scorer(scorer or LinearAndTrees(), problem, rng)
        return cls(several, fit.models[CASE]), fit

    def with_models(self, models: ViewModels) -> CaseLevelModel:
        return replace(self, model=models[CASE])

    def above(self, findings: EncodedFindings, n_cases: int) -> np.ndarray:
        """P(grade > k), shape (n_cases, K-1)."""
        logits = self.model.logits(case_rows(findings, self.several, n_cases))
        return np.asarray(expit(in_order(logits)))

    def __str__(self) -> str:
        return str(self.model)


def case_rows(findings: EncodedFindings, several: list[str], n_cases: int) -> Encoded:
    """A row per case, with a summary of its findings in each view, side by side."""
    parts = []
    directions = []
    for view, (X, segments) in findings.items():
        parts.append(_view_summary(X, segments, n_cases, has_several=view in several))
        if X.compaction and X.vectors.shape[1]:
            directions.append(X.compaction.vectors)
    rows = Encoded.side_by_side(parts, n_cases, np.float32)
    if not directions:
        return rows
    return replace(rows, compaction=Compaction(None, block_diag(*directions)))


def _view_summary(X: Encoded, segments: Segments, n_cases: int, *, has_several: bool) -> Encoded:
    """One view's part of each case's row.

    It has the count of findings; the mean, least and largest of each number; a value midway
    between the mean and the largest of each indicator; and the mean embedding. Unless the view
    `has_several` findings in some case, the count is only 0 or 1, and there are no extremes.
    """
    counts = np.bincount(segments.owner, minlength=n_cases).astype(np.float32)
    extremes = [np.fmin, np.fmax] if has_several else []
    numbers = np.full((n_cases, X.numbers.shape[1] * (1 + len(extremes))), np.nan, np.float32)
    vectors = np.zeros((n_cases, X.vectors.shape[1]), np.float32)
    if len(X):
        summaries = [segments.reduce(extreme, X.numbers) for extreme in extremes]
        numbers[segments.owners] = np.hstack([_mean(X.numbers, segments), *summaries])
        vectors[segments.owners] = _mean(X.vectors, segments)

    indicators = None
    if X.indicators is not None:
        indicators = _midway_indicators(X.indicators, segments.owner, counts)
    count_column = counts if has_several else counts > 0
    measured = {  # the mean, the least and the largest all rise with the number
        1 + summary * X.numbers.shape[1] + position: column
        for summary in range(1 + len(extremes))
        for position, column in X.measured.items()
    }
    numbers = np.hstack([count_column[:, None], numbers])
    return Encoded(numbers, indicators, vectors, X.blocks, measured=measured)


def _mean(values: np.ndarray, segments: Segments) -> np.ndarray:
    """Over each case's filled cells; NaN if it has none.

    A sum in single precision would depend on the order of its terms, and trees would notice.
    """
    if segments.single or not values.shape[1]:
        return values[segments.starts]
    n_filled = segments.reduce(np.add, (~np.isnan(values)).astype(np.float32))
    sums = segments.reduce(np.add, np.nan_to_num(values.astype(np.float64), copy=False))
    return sums / np.where(n_filled > 0, n_filled, np.nan)


def _midway_indicators(
    indicators: sparse.csr_array, owner: np.ndarray, counts: np.ndarray
) -> sparse.csr_array:
    """For each case and indicator, midway between its mean and its largest over the findings."""
    n_cases = len(counts)
    width = indicators.shape[1]
    # Each entry's cell in the result, numbered row by row.
    cells = np.repeat(owner, np.diff(indicators.indptr)) * width + indicators.indices
    order = np.argsort(cells, kind="stable")
    by_cell = Segments(cells[order])
    rows, columns = np.divmod(by_cell.owners, width)

    largest = by_cell.reduce(np.maximum, indicators.data[order])
    mean = by_cell.reduce(np.add, indicators.data[order]) / counts[rows]
    row_starts = np.searchsorted(rows, np.arange(n_cases + 1))
    return sparse.csr_array(
        ((largest + mean) / 2, columns.astype(np.int32), row_starts.astype(np.int32)),
        shape=(n_cases, width),
    )


@stored("blend", without=("base",))
class BlendedMOL(JointMOL):
    """A weighted mean of the probabilities of `JointMOL` and of a model of whole cases.

    On real records the max rule is only roughly true, and the blend usually grades cases better
    than either part. The weight comes from held-out loss, so where the rule does hold, the joint
    model gets all of it. The price is that adding a finding can lower a case's grade.

    Findings are graded by the joint part, and then follow the case as far as they are responsible
    for it. The deciding finding has the case's grade, and no finding has a higher one.

    With pieces it is the joint model alone, as the model of whole cases cannot read them.

    The parameters are those of `JointMOL`.

    Attributes
    ----------
    joint_share_ : float
        The joint model's weight, from 0 to 1.
    """

    joint_share_: float
    case_level_: CaseLevelModel | None

    @property
    def capabilities(self) -> Capabilities:
        is_joint_alone = getattr(self, "joint_share_", None) == 1
        of_joint = super().capabilities
        return replace(of_joint, monotone=of_joint.monotone and is_joint_alone)

    def summary(self) -> dict[str, object]:
        summary = super().summary()
        if self.case_level_ is not None:
            summary["case-level model"] = str(self.case_level_)
        summary["joint share"] = round(self.joint_share_, 2)
        return summary

    def _fit_models(self, cases: Cases, knowledge: Knowledge, rng: np.random.Generator) -> None:
        joint_folds = self._fit_jointly(cases, knowledge, rng)
        self.joint_share_ = 1.0
        self.case_level_ = None
        units = knowledge.whole
        if self.pieces_ is not None or len(units) < FEWEST_TO_BLEND:
            return
        if self.repeated and self.repeated.case_level is None:
            return

        features = self._encode_units(cases, units, knowledge)
        if self.repeated:
            scorer = self.repeated.case_level
            model, _ = CaseLevelModel.fit(features, units, rng, scorer, self._declared)
            self._mix_in(model, scorer, self.repeated.joint_share)
        else:
            whole = Problem(features, units, Assumptions(self.dependence_))
            self._choose_case_level(whole, joint_folds, rng)

    def _choose_case_level(
        self, whole: Problem, joint_folds: Iterable[FoldModels], rng: np.random.Generator
    ) -> None:
        """Fit a model of whole cases, and mix it in as far as held-out cases gain by it."""
        test = whole.take(sample(len(whole), HELD_OUT_CASES, rng))
        joint_errors = _held_out_errors(test, joint_folds, _joint_above)
        stages = [whole]
        if len(whole) > 3 * TRIAL_CASES:
            stages.insert(0, whole.sample(TRIAL_CASES, rng))

        for train in stages:
            model, fit = CaseLevelModel.fit(
                train.features, train.units, rng, directions=self._declared
            )
            flat_errors = _held_out_errors(test, fit.fold_models or (), partial(_flat_above, model))
            by_both = ~np.isnan(joint_errors + flat_errors).any(axis=1)
            joint, flat = joint_errors[by_both], flat_errors[by_both]
            if (flat**2).sum() > OUTCLASSED * (joint**2).sum():
                return

        usual = USUAL_SHARE_IN_TIME if whole.units.in_time else USUAL_SHARE
        joint_share = best_joint_share(joint, flat, test.units.group[by_both], usual)
        if joint_share < 1:
            self._mix_in(model, fit.again, joint_share)

    @property
    def _declared(self) -> Signs:
        return self._assumptions().declared

    def _mix_in(self, model: CaseLevelModel, scorer: Scorer | None, joint_share: float) -> None:
        self.case_level_ = model
        self.joint_share_ = joint_share
        self.directions_ = {  # the model of whole cases keeps only the declared ones
            view: {column: word for column, word in kept.items() if column in self._declared}
            for view, kept in self.directions_.items()
        }
        self.choices = replace(
            self.choices or Choices(), case_level=scorer, joint_share=joint_share
        )

    def _assess_chunk(self, cases: Cases, with_findings: bool) -> Predictions:
        features = self._encode_all(cases)
        graded = self._grade_findings(cases, features)
        pooled = self._pooled(graded)
        above = pooled.above
        if self.case_level_ is not None:
            findings = {view: (X, graded.segments[view]) for view, X in features.items()}
            flat = self.case_level_.above(findings, len(cases))
            above = self.joint_share_ * above + (1 - self.joint_share_) * flat
        proba = grade_probabilities(above)
        ranks = self._least_expected_loss(proba)
        if not with_findings:
            return Predictions(ranks, proba)

        if self.case_level_ is not None:
            log_T = np.log(-np.log1p(-above.clip(1e-200, 1 - 1e-15)))
            graded = self._with_logits(graded, pooled.following(log_T))
        by_view = self._by_view(graded, ranks)
        by_view = agreeing_with_cases(by_view, cases, ranks)
        return Predictions(ranks, proba, by_view, self._by_piece(graded, ranks))


def _joint_above(models: ViewModels, problem: Problem) -> np.ndarray:
    features = {view: X for view, X in problem.features.items() if view in models}
    logits = logits_of(models, features, problem.n_thresholds)
    return problem.pool({view: in_order(z) for view, z in logits.items()}).above


def _flat_above(model: CaseLevelModel, models: ViewModels, problem: Problem) -> np.ndarray:
    findings = {view: (X, problem.units.segments[view]) for view, X in problem.features.items()}
    return model.with_models(models).above(findings, len(problem))


def _held_out_errors(
    problem: Problem,
    fold_models: Iterable[FoldModels],
    predict_above: Callable[[ViewModels, Problem], np.ndarray],
) -> np.ndarray:
    """Weighted errors of P(grade > k), whose squares sum to the ranked probability score.

    Each is that of a model that has not seen the case's group; NaN if all have.
    """
    with one_blas_thread():
        fold_models = list(fold_models)  # this fits those that the search did not need
    above = np.full((len(problem), problem.n_thresholds), np.nan)
    for models, unseen in with_unseen_cases(fold_models, problem):
        above[unseen] = predict_above(models, problem.take(np.flatnonzero(unseen)))
    weight = problem.sides.above + problem.sides.below
    truth = problem.sides.above > 0
    return np.asarray(np.sqrt(weight) * (above - truth))


def best_joint_share(
    joint_errors: np.ndarray, flat_errors: np.ndarray, group: np.ndarray, usual_flat_share: float
) -> float:
    """The joint model's share at the least score, drawn to the usual one as far as it is unsure."""
    step = flat_errors - joint_errors
    curvature = (step**2).sum()
    if len(step) < FEWEST_TO_BLEND or not curvature:
        return 1.0
    best = -(joint_errors * step).sum() / curvature
    slope_by_group = np.bincount(group, ((joint_errors + best * step) * step).sum(axis=1))
    variance_of_best = (slope_by_group**2).sum() / curvature**2
    trust = USUAL_SPREAD**2 / (USUAL_SPREAD**2 + variance_of_best)
    flat_share = trust * best + (1 - trust) * usual_flat_share
    return 1.0 if flat_share < LEAST_SHARE else float(max(1 - flat_share, 0))
