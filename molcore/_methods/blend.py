"""The method `blend`: the joint model, mixed with one of whole cases as far as that helps."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from molcore._assessment import Capabilities, agreeing_with_cases
from molcore._data.cases import Cases
from molcore._data.knowledge import Knowledge
from molcore._data.scale import grade_probabilities, in_order
from molcore._data.splits import sample
from molcore._methods.base import Choices, Predictions
from molcore._methods.case_level import CaseLevelModel
from molcore._methods.joint import JointMOL
from molcore._storage import stored
from molcore._threads import one_blas_thread
from molcore.joint._problem import Problem
from molcore.joint._scorer import (
    HELD_OUT_CASES,
    FoldModels,
    Scorer,
    ViewModels,
    logits_of,
    with_unseen_cases,
)

FEWEST_CASES = 50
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
        return replace(super().capabilities, monotone=is_joint_alone)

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
        if self.pieces_ is not None or len(units) < FEWEST_CASES:
            return
        if self.repeated and self.repeated.case_level is None:
            return

        features = self._encode_units(cases, units, knowledge)
        if self.repeated:
            scorer = self.repeated.case_level
            model, _ = CaseLevelModel.fit(features, units, rng, scorer)
            self._mix_in(model, scorer, self.repeated.joint_share)
        else:
            self._choose_case_level(Problem(features, units, self.dependence_), joint_folds, rng)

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
            model, fit = CaseLevelModel.fit(train.features, train.units, rng)
            flat_errors = _held_out_errors(test, fit.fold_models or (), partial(_flat_above, model))
            by_both = ~np.isnan(joint_errors + flat_errors).any(axis=1)
            joint, flat = joint_errors[by_both], flat_errors[by_both]
            if (flat**2).sum() > OUTCLASSED * (joint**2).sum():
                return

        usual = USUAL_SHARE_IN_TIME if whole.units.in_time else USUAL_SHARE
        joint_share = best_joint_share(joint, flat, test.units.group[by_both], usual)
        if joint_share < 1:
            self._mix_in(model, fit.again, joint_share)

    def _mix_in(self, model: CaseLevelModel, scorer: Scorer | None, joint_share: float) -> None:
        self.case_level_ = model
        self.joint_share_ = joint_share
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
    if len(step) < FEWEST_CASES or not curvature:
        return 1.0
    best = -(joint_errors * step).sum() / curvature
    slope_by_group = np.bincount(group, ((joint_errors + best * step) * step).sum(axis=1))
    variance_of_best = (slope_by_group**2).sum() / curvature**2
    trust = USUAL_SPREAD**2 / (USUAL_SPREAD**2 + variance_of_best)
    flat_share = trust * best + (1 - trust) * usual_flat_share
    return 1.0 if flat_share < LEAST_SHARE else float(max(1 - flat_share, 0))
