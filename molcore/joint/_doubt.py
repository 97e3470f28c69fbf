"""What the grade of a case would tell the joint learner, under its Laplace posterior."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from molcore._data.cases import Cases
from molcore._methods.base import chunks
from molcore.joint._likelihood import Pooled
from molcore.joint._scorer import input_for

if TYPE_CHECKING:
    from molcore.joint._estimator import JointMOL

UNTRAINED_VARIANCE = 25.0
"""Of the logits of a view that training had no finding in."""
WIDTH = 1_200
"""The weights of sparse linear models are hashed into about this many columns in all."""


def information_gain(model: JointMOL, cases: Cases) -> np.ndarray:
    """Half the log of 1 + sum_ik F_ik s_ik^2.

    s_ik^2 is the variance of the logit z_ik and F_ik its Fisher information, taken at logits
    that are moderated by that variance, so that a confident guess far from data still counts.
    """
    features = model._features(cases)
    graded, variance, logits = model._grade_findings(cases, features), {}, {}
    for view, z in graded.logits.items():
        variance[view] = np.full(z.shape, UNTRAINED_VARIANCE)
        if view in model.models_ and len(z):
            X = input_for(model.models_[view], features[view])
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


def sensitivities(model: JointMOL, cases: Cases, graded: Cases | None) -> np.ndarray | None:
    """With A for `graded` and B for `cases`, both under the prior, this is B (I + A'A)^-1/2."""
    if (G := _under_the_prior(model, cases)) is None or graded is None or not len(graded):
        return G
    width = G.shape[2]
    precision = np.eye(width)
    for _, chunk in chunks(graded, 3_000):
        known = np.reshape(_under_the_prior(model, chunk), (-1, width))  # type: ignore[arg-type]
        precision += known.T @ known
    root = cholesky(precision + 1e-6 * np.diag(precision.diagonal()), lower=True).astype(np.float32)
    return np.asarray(solve_triangular(root, G.reshape(-1, width).T, lower=True).T.reshape(G.shape))


def _under_the_prior(model: JointMOL, cases: Cases) -> np.ndarray | None:
    features = model._features(cases)
    pooled = model._pooled(model._grade_findings(cases, features))
    per_case, n_thresholds = np.sqrt(pooled.T * pooled.T_over_expm1), pooled.T.shape[1]
    blocks, width = [], max(WIDTH // len(model.models_), 8 * n_thresholds)
    for view, own in model.models_.items():
        # In a mixture, the first part that has weights answers for all.
        parts = [part for part in getattr(own, "parts", [own]) if hasattr(part, "gradients")]
        if not parts:
            continue
        segments, layers = pooled.segments[view], []
        root = pooled.share[view] * segments.spread(per_case)
        for k in range(n_thresholds):
            of_findings = parts[0].gradients(features[view], k, width) * root[:, [k]]
            layers.append(np.zeros((len(cases), of_findings.shape[1]), np.float32))
            segments.merge_into(layers[-1], np.add, of_findings.astype(np.float32))
        blocks.append(np.stack(layers, axis=1))
    return np.concatenate(blocks, axis=2) if blocks else None
