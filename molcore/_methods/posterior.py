"""What the grade of a case would tell the joint learner, under its Laplace posterior."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, solve_triangular
from sklearn.feature_extraction import FeatureHasher

from molcore._data.cases import Cases
from molcore._methods.base import chunks
from molcore.columns._category import Category
from molcore.joint._problem import Pooled
from molcore.joint._scorer import input_for

if TYPE_CHECKING:
    from molcore._methods.joint import JointMOL

UNTRAINED_VARIANCE = 25.0
"""Of the logits of a view that training had no finding in."""
WIDTH, NEW_WIDTH = 600, 200
"""The weights of sparse linear models are hashed into about this many columns in all, and those
that they would give to categories which they have not seen into this many more."""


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
    for _, chunk in chunks(graded, 12_000 // G.shape[1]):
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
        # Sums over each case's findings, with each finding's share of the root of the information.
        where = segments.owner, np.arange(len(segments.owner))
        root = (pooled.share[view] * segments.spread(per_case)).astype(np.float32)
        new = _new_categories(model, cases, view, getattr(parts[0], "usual_prior", 0.0))
        for k in range(n_thresholds):
            total = sparse.csr_array((root[:, k], where), shape=(len(cases), len(root)))
            known = total @ parts[0].gradients(features[view], k, width).astype(np.float32)
            layers.append(np.hstack([known, (total @ new).toarray()]))
        blocks.append(np.stack(layers, axis=1))
    return np.concatenate(blocks, axis=2) if blocks else None


def _new_categories(model: JointMOL, cases: Cases, view: str, prior: float) -> sparse.csr_array:
    """Each finding's gradient in the weights that its unseen categories would get, hashed.

    Without these the model would seem sure of just the categories that it knows nothing about.
    """
    encoder, table = model.encoders_[view], cases.findings(view)
    columns = {
        column: kind
        for column, kind in encoder.types.items()
        if prior and isinstance(kind, Category) and column not in encoder.embeddings
    }
    width = max(NEW_WIDTH // len(model.models_), 8) if columns else 0
    total = sparse.csr_array((len(table), width), dtype=np.float32)
    for column, kind in columns.items():
        (codes, names), seen = kind.values(table[column]), set(kind.names)
        unseen = [[] if name in seen else [f"{column}={name}"] for name in names]
        hasher = FeatureHasher(width, input_type="string", dtype=np.float32)
        total += sparse.csr_array(hasher.transform([*unseen, []]))[codes]
    return total * np.float32(prior)
