"""The joint model, blended with a model of whole cases as far as held-out cases gain."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from molcore._assessment import Capabilities, most_responsible
from molcore._data.cases import Cases
from molcore._data.knowledge import Knowledge, Units
from molcore._data.scale import grade_probabilities, in_order
from molcore._data.segments import Segments
from molcore._data.splits import sample
from molcore._methods.base import Verdicts
from molcore._methods.case_level import CaseLevelModel
from molcore._methods.per_finding import Graded
from molcore._stored import stored
from molcore._threads import one_blas_thread
from molcore.joint._estimator import JointMOL
from molcore.joint._problem import JointProblem
from molcore.joint._scorer import HELD_OUT_CASES, Spare, logits_of

FEWEST_CASES = 50
STANDARD_ERRORS = 0.5
"""The case-level model gets a share only if its gain is this many standard errors."""


@stored("blend", without=("base",))
class BlendedMOL(JointMOL):
    """A weighted mean of the probabilities of `JointMOL` and of a model of whole cases.

    On real records the max rule is only roughly true, and the blend usually grades cases better
    than either part. The weight comes from held-out loss, so where the rule does hold, the joint
    model gets all of it. The price is that adding a finding can lower a case's grade.

    Findings are graded by the joint part, and then moved together until they add up to the case's
    probabilities. The deciding finding has the case's grade, and no finding has a higher one.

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
        spares = self._fit_jointly(cases, knowledge, rng)
        self.joint_share_: float = 1.0
        self.case_level_: CaseLevelModel | None = None
        units = knowledge.whole
        if len(units) < FEWEST_CASES:
            return
        features = self._encode(cases, units, knowledge)
        model, flat_spares = CaseLevelModel.fit(features, units, rng)
        problem = JointProblem(features, units, self.dependence_)
        problem = problem._take(sample(len(problem), HELD_OUT_CASES, rng))
        joint = _held_out(problem, spares, _joint_above)
        flat = _held_out(problem, flat_spares, _flat_above)
        self.joint_share_ = _best_share(joint, flat, problem._units)
        self.case_level_ = model if self.joint_share_ < 1 else None

    def _assess_chunk(self, cases: Cases, with_findings: bool) -> Verdicts:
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
            return ranks, proba, {}
        if self.case_level_ is not None:
            graded = self._adding_up(graded, pooled.log_u, pooled.log_T, above)
        by_view = self._by_view(graded, ranks)
        views, rows = most_responsible(cases, {v: own.responsibility for v, own in by_view.items()})
        for view, own in by_view.items():
            np.minimum(own.ranks, ranks[cases.case_index(view)], out=own.ranks)
            own.ranks[rows[views == view]] = ranks[views == view]
        return ranks, proba, by_view

    def _adding_up(
        self, graded: Graded, log_u: dict[str, np.ndarray], log_T: np.ndarray, above: np.ndarray
    ) -> Graded:
        """The findings with each u_ik scaled so that, pooled, they give `above`."""
        scaling = np.log(-np.log1p(-above.clip(1e-200, 1 - 1e-15))) - log_T
        ranks, logits = {}, {}
        for view, segments in graded.segments.items():
            u = np.exp((log_u[view] + segments.spread(scaling)).clip(-500, None))
            logits[view] = in_order(np.log(np.expm1(u)))
            ranks[view] = self._ranks_of(logits[view])
        return replace(graded, ranks=ranks, logits=logits)


def _joint_above(models: Any, problem: JointProblem) -> np.ndarray:
    features = {view: X for view, X in problem.features.items() if view in models}
    logits = logits_of(models, features, problem.n_thresholds)
    return problem._pool({view: in_order(z) for view, z in logits.items()}).above


def _flat_above(model: CaseLevelModel, problem: JointProblem) -> np.ndarray:
    segments = problem._units.segments
    return model.above({v: (X, segments[v]) for v, X in problem.features.items()}, len(problem))


def _held_out(problem: JointProblem, spares: Iterable[Spare], predict: Any) -> np.ndarray:
    """P(grade > k), each from a model that has not seen the case's group; NaN if all have."""
    above = np.full((len(problem), problem.n_thresholds), np.nan)
    with one_blas_thread():
        spares = list(spares)
    for spare in spares:
        rows = np.flatnonzero(np.isnan(above[:, 0]) & ~np.isin(problem._units.group, spare.seen))
        if len(rows):
            above[rows] = predict(spare.models, problem._take(rows))
    return above


def _best_share(joint: np.ndarray, flat: np.ndarray, units: Units) -> float:
    """The joint model's share at the least ranked probability score."""
    used, k = ~np.isnan(joint + flat).any(axis=1), np.arange(joint.shape[1])
    if used.sum() < FEWEST_CASES:
        return 1.0
    truth = k < units.low[used, None]
    weight = units.weight[used, None] * (truth | (k >= units.high[used, None]))
    miss, step = joint[used] - truth, flat[used] - joint[used]
    flat_share = np.clip(-(weight * miss * step).sum() / ((weight * step**2).sum() + 1e-12), 0, 1)
    gain = (weight * (miss**2 - (miss + flat_share * step) ** 2)).sum(axis=1)
    return (
        float(1 - flat_share)
        if gain.sum() > STANDARD_ERRORS * gain.std() * np.sqrt(len(gain))
        else 1.0
    )
