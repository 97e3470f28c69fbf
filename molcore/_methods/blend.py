"""The joint model, blended with a model of whole cases as far as held-out cases gain."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from molcore._assessment import Capabilities, most_responsible
from molcore._data.cases import Cases
from molcore._data.knowledge import Knowledge
from molcore._data.scale import grade_probabilities, in_order
from molcore._data.segments import Segments
from molcore._data.splits import sample
from molcore._methods.base import Predictions
from molcore._methods.case_level import CaseLevelModel
from molcore._methods.joint import JointMOL
from molcore._storage import stored
from molcore._threads import one_blas_thread
from molcore.joint._problem import JointProblem
from molcore.joint._scorer import HELD_OUT_CASES, FoldModels, logits_of

FEWEST_CASES = 50
USUAL_SHARE, USUAL_SPREAD, LEAST_SHARE = 0.4, 0.2, 0.1
"""The prior's mean and deviation for the case-level model's share, and the least it is given."""
USUAL_SHARE_IN_TIME = 0.75
"""No rule says that the worst of the earlier findings sets the next grade."""
TRIAL_CASES, OUTCLASSED = 10_000, 1.3
"""With over three times this many cases, the case-level model is first tried on a sample. It is
not fitted to all if its score there is OUTCLASSED times the joint model's."""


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

    @property
    def capabilities(self) -> Capabilities:
        return replace(super().capabilities, monotone=getattr(self, "joint_share_", 0) == 1)

    def summary(self) -> dict[str, Any]:
        case_level = {"case-level model": str(self.case_level_)} if self.case_level_ else {}
        return super().summary() | case_level | {"joint share": round(self.joint_share_, 2)}

    def _fit(self, cases: Cases, knowledge: Knowledge, rng: np.random.Generator) -> None:
        fold_models = self._fit_jointly(cases, knowledge, rng)
        self.joint_share_: float = 1.0
        self.case_level_: CaseLevelModel | None = None
        units = knowledge.whole
        unwanted = self.pieces_ or (self._given and "case-level" not in self._given)
        if unwanted or len(units) < FEWEST_CASES:
            return
        features = self._encode(cases, units, knowledge)
        if self._given:
            scorer, self.joint_share_ = self._choices["case-level"] = self._given["case-level"]
            self.case_level_ = CaseLevelModel.fit(features, units, rng, scorer)[0]
            return
        whole = JointProblem(features, units, self.dependence_)
        test = whole._take(sample(len(whole), HELD_OUT_CASES, rng))
        joint = _misses(test, fold_models, _joint_above)
        trials = [whole._sample(TRIAL_CASES, rng)] if len(whole) > 3 * TRIAL_CASES else []
        for train in [*trials, whole]:
            model, fit = CaseLevelModel.fit(train.features, train._units, rng)
            flat = _misses(test, fit.fold_models or (), _flat_above)
            both = ~np.isnan(joint + flat).any(axis=1)
            if (flat[both] ** 2).sum() > OUTCLASSED * (joint[both] ** 2).sum():
                return
        usual = USUAL_SHARE_IN_TIME if units.in_time else USUAL_SHARE
        self.joint_share_ = _best_share(joint[both], flat[both], test._units.group[both], usual)
        if self.joint_share_ < 1:
            self.case_level_, self._choices["case-level"] = model, (fit.again, self.joint_share_)

    def _assess_chunk(self, cases: Cases, with_findings: bool) -> Predictions:
        features = self._features(cases)
        graded = self._grade_findings(cases, features)
        pooled = self._pooled(graded)
        above = pooled.above
        if self.case_level_ is not None:
            findings = {view: (X, Segments(cases.case_index(view))) for view, X in features.items()}
            flat = self.case_level_.above(findings, len(cases))
            above = self.joint_share_ * above + (1 - self.joint_share_) * flat
        proba = grade_probabilities(above)
        ranks = self._least_expected_loss(proba)
        if not with_findings:
            return Predictions(ranks, proba)
        if self.case_level_ is not None:
            logits = pooled.following(np.log(-np.log1p(-above.clip(1e-200, 1 - 1e-15))))
            graded = self._with_logits(graded, logits)
        by_view = self._by_view(graded, ranks)
        views, rows = most_responsible(cases, {v: own.responsibility for v, own in by_view.items()})
        for view, own in by_view.items():
            np.minimum(own.ranks, ranks[cases.case_index(view)], out=own.ranks)
            own.ranks[rows[views == view]] = ranks[views == view]
        return Predictions(ranks, proba, by_view, self._by_piece(graded, ranks))


def _joint_above(models: Any, problem: JointProblem) -> np.ndarray:
    features = {view: X for view, X in problem.features.items() if view in models}
    logits = logits_of(models, features, problem.n_thresholds)
    return problem._pool({view: in_order(z) for view, z in logits.items()}).above


def _flat_above(model: CaseLevelModel, problem: JointProblem) -> np.ndarray:
    segments = problem._units.segments
    return model.above({v: (X, segments[v]) for v, X in problem.features.items()}, len(problem))


def _misses(problem: JointProblem, fold_models: Iterable[FoldModels], predict: Any) -> np.ndarray:
    """Weighted errors of P(grade > k), whose squares sum to the ranked probability score.

    Each is that of a model that has not seen the case's group; NaN if all have.
    """
    above = np.full((len(problem), problem.n_thresholds), np.nan)
    with one_blas_thread():
        fold_models = list(fold_models)
    for fold in fold_models:
        rows = np.flatnonzero(np.isnan(above[:, 0]) & ~np.isin(problem._units.group, fold.seen))
        if len(rows):
            above[rows] = predict(fold.models, problem._take(rows))
    is_above, is_not = problem._sides
    return np.asarray(np.sqrt(is_above + is_not) * (above - (is_above > 0)))


def _best_share(joint: np.ndarray, flat: np.ndarray, group: np.ndarray, usual: float) -> float:
    """The joint model's share at the least score, drawn to the usual one as far as it is unsure."""
    step = flat - joint
    if len(step) < FEWEST_CASES or not (curvature := (step**2).sum()):
        return 1.0
    best = -(joint * step).sum() / curvature
    slopes = np.bincount(group, ((joint + best * step) * step).sum(axis=1))
    trust = USUAL_SPREAD**2 / (USUAL_SPREAD**2 + (slopes**2).sum() / curvature**2)
    flat_share = trust * best + (1 - trust) * usual
    return 1.0 if flat_share < LEAST_SHARE else float(max(1 - flat_share, 0))
