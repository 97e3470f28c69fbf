"""What the grade of a case would tell the joint learner, under its Laplace posterior."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from molcore._data.cases import Cases
from molcore.joint._likelihood import Pooled

if TYPE_CHECKING:
    from molcore.joint._estimator import JointMOL

UNTRAINED_VARIANCE = 25.0
"""Of the logits of a view that training had no finding in."""


def information_gain(model: JointMOL, cases: Cases) -> np.ndarray:
    """Half the log of 1 + sum_ik F_ik s_ik^2.

    s_ik^2 is the variance of the logit z_ik and F_ik its Fisher information, taken at logits
    that are moderated by that variance, so that a confident guess far from data still counts.
    """
    graded, variance, logits = model._grade_findings(cases), {}, {}
    for view, z in graded.logits.items():
        variance[view] = np.full(z.shape, UNTRAINED_VARIANCE)
        if view in model.models_ and len(z):
            X = model.encoders_[view].transform(cases.findings(view), np.float32)
            variance[view] = np.maximum(model.models_[view].variance(X), 0.0)
        logits[view] = z / np.sqrt(1 + np.pi / 8 * variance[view])
    shape = len(cases), len(model.classes_) - 1
    pooled = Pooled(logits, graded.segments, shape, model.dependence_)
    per_case, total = pooled.T * pooled.T_over_expm1, np.zeros(len(cases))
    for view, share in pooled.share.items():
        owner = graded.segments[view].owner
        total += np.bincount(
            owner, (share**2 * per_case[owner] * variance[view]).sum(axis=1), len(cases)
        )
    return np.log1p(total) / 2
