"""What the grade of a case would tell the joint learner, under its Laplace posterior."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import cholesky, solve_triangular

from molcore._data.cases import Cases
from molcore._encoding.view import ViewEncoder
from molcore._methods.base import chunks
from molcore.columns._category import Category
from molcore.columns._encoded import Encoded
from molcore.joint._pooling import Pooled
from molcore.joint._scorer import ViewModels, input_for

if TYPE_CHECKING:
    from molcore._methods.joint import JointMOL

UNTRAINED_VARIANCE = 25.0
"""Of the logits of a view that training had no finding in."""
WIDTH = 600
"""The weights of sparse linear models are hashed into about this many columns in all."""
NEW_WIDTH = 200
"""The same for the weights that they would give to categories which they have not seen."""
LOGITS_AT_ONCE = 12_000


@runtime_checkable
class HasWeights(Protocol):
    """A view's model whose logits are a smooth function of its weights."""

    def gradients(self, X: Encoded, k: int, width: int) -> np.ndarray:
        """Of logit k, in weights of unit prior variance; hashed into `width` if there are many."""


def information_gain(
    models: ViewModels, features: dict[str, Encoded], pooled: Pooled
) -> np.ndarray:
    """For each case, half the log of 1 + sum_ik F_ik s_ik^2.

    s_ik^2 is the variance of the logit z_ik and F_ik its Fisher information, taken at logits
    that are moderated by that variance, so that a confident guess far from data still counts.
    """
    variance, logits = {}, {}
    for view, z in pooled.logits.items():
        if view in models and len(z):
            X = input_for(models[view], features[view])
            variance[view] = np.maximum(models[view].variance(X), 0.0)
        else:
            variance[view] = np.full(z.shape, UNTRAINED_VARIANCE)
        logits[view] = z / np.sqrt(1 + np.pi / 8 * variance[view])

    moderated = Pooled(logits, pooled.segments, pooled.T.shape, pooled.a)
    information = moderated.T * moderated.T_over_expm1
    total = np.zeros(len(information))
    for view, share in moderated.share.items():
        owner = pooled.segments[view].owner
        per_finding = (share**2 * information[owner] * variance[view]).sum(axis=1)
        total += np.bincount(owner, per_finding, minlength=len(total))
    return np.log1p(total) / 2


def has_weights(models: ViewModels) -> bool:
    """Whether any view's model has weights, as trees do not."""
    return any(_part_with_weights(model) is not None for model in models.values())


def prior_sensitivities(
    models: ViewModels,
    encoders: dict[str, ViewEncoder],
    cases: Cases,
    features: dict[str, Encoded],
    pooled: Pooled,
    weights: dict[str, float],
) -> np.ndarray:
    """`JointMOL.sensitivities` before any grade is known, in the models of whole findings.

    `weights` says how much those count in the views that are cut into pieces.
    """
    root_information = np.sqrt(pooled.T * pooled.T_over_expm1)
    n_thresholds = pooled.T.shape[1]
    width = hashed_width(models, n_thresholds)
    new_width = max(NEW_WIDTH // max(len(models), 1), 8)
    blocks = [np.empty((*pooled.T.shape, 0), np.float32)]
    for view, model in models.items():
        part = _part_with_weights(model)
        if part is None:
            continue
        segments = pooled.segments[view]
        root = (pooled.share[view] * segments.spread(root_information)).astype(np.float32)
        root *= weights.get(view, 1)
        prior = getattr(part, "usual_prior", 0.0)
        of_new = _new_categories(encoders[view], cases.findings(view), prior, new_width)

        cells = (segments.owner, np.arange(len(root)))
        by_threshold = []
        for k in range(n_thresholds):
            # It sums over each case's findings, weighted by their shares of the information.
            summing = sparse.csr_array((root[:, k], cells), shape=(len(cases), len(root)))
            of_known = part.gradients(features[view], k, width).astype(np.float32)
            by_threshold.append(np.hstack([summing @ of_known, (summing @ of_new).toarray()]))
        blocks.append(np.stack(by_threshold, axis=1))
    return np.concatenate(blocks, axis=2)


def hashed_width(models: ViewModels, n_thresholds: int) -> int:
    """The columns into which the weights of each of these models are hashed, if they are many."""
    return max(WIDTH // max(len(models), 1), 8 * n_thresholds)


def widened(G: np.ndarray, width: int) -> np.ndarray:
    """Sensitivities that have only the last columns, with zeros in the others."""
    n_missing = width - G.shape[2]
    return np.pad(G, [(0, 0), (0, 0), (n_missing, 0)]) if n_missing else G


def in_parts(model: JointMOL, cases: Cases | None) -> Iterator[np.ndarray]:
    """The prior sensitivities of a few of the cases at a time."""
    if cases is not None and len(cases):
        for _, chunk in chunks(cases, LOGITS_AT_ONCE // (len(model.classes_) - 1)):
            yield np.asarray(model.sensitivities(chunk))


def given_grades(B: np.ndarray, of_graded: Iterable[np.ndarray]) -> np.ndarray:
    """B (I + A'A)^-1/2, where B and the parts of A are prior sensitivities, A of what is graded."""
    width = B.shape[2]
    precision = np.eye(width)
    for part in of_graded:
        A = widened(part, width).reshape(-1, width)
        precision += A.T @ A
    root = cholesky(precision + 1e-6 * np.diag(precision.diagonal()), lower=True).astype(np.float32)
    solved = solve_triangular(root, B.reshape(-1, width).T, lower=True)
    return np.asarray(solved.T.reshape(B.shape))


def _part_with_weights(model: object) -> HasWeights | None:
    """In a mixture, the first part that has weights answers for all."""
    parts = getattr(model, "parts", [model])
    return next((part for part in parts if isinstance(part, HasWeights)), None)


def _new_categories(
    encoder: ViewEncoder, table: pd.DataFrame, prior: float, width: int
) -> sparse.csr_array:
    """Each finding's gradient in the weights that its unseen categories would get, hashed.

    Without these the model would seem sure of just the categories that it knows nothing about.
    """
    categories = {
        column: kind
        for column, kind in encoder.types.items()
        if isinstance(kind, Category) and column not in encoder.embeddings
    }
    if not prior or not categories:
        return sparse.csr_array((len(table), 0), dtype=np.float32)

    from sklearn.feature_extraction import FeatureHasher  # grading does not wait for it

    hasher = FeatureHasher(width, input_type="string", dtype=np.float32)
    total = sparse.csr_array((len(table), width), dtype=np.float32)
    for column, kind in categories.items():
        codes, names = kind.values(table[column])
        seen = set(kind.names)
        unseen = [[] if name in seen else [f"{column}={name}"] for name in names]
        unseen.append([])  # for the code -1 of an empty cell
        total += sparse.csr_array(hasher.transform(unseen))[codes]
    return total * np.float32(prior)
