"""The whole problem as one binary classifier. The paper suggests it; the construction is ours."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_expit
from sklearn.linear_model import LogisticRegression

from molcore._data.cases import Cases
from molcore._data.knowledge import Knowledge, Units
from molcore._data.scale import in_order
from molcore._data.splits import sample
from molcore._errors import MolError
from molcore._kernels import Kernel, Nystroem, distinct_rows
from molcore._methods.max_of_views import seeded
from molcore._methods.per_finding import PerFindingEstimator
from molcore._storage import stored
from molcore._threads import one_blas_thread
from molcore.limits import check_replicas_fit
from molcore.metrics import Loss
from molcore.ordinal._frank_hall import binary_margin, fit_weighted

LANDMARKS = 100
OFFSET = 10.0
"""The length of the features that say which view and threshold a replica is for."""


@stored("single-binary", without=("estimator",))
class SingleBinaryMOL(PerFindingEstimator):
    """Reduces all views and all thresholds to one binary classifier.

    Each finding is replicated once per threshold, with features that name its view and that
    threshold. A case at a threshold is then a bag of replicas, which is positive if any of them
    is. All replicas of a negative bag are negative examples. A positive bag is stood for by its
    highest replica, which is chosen again after each fit.

    Parameters
    ----------
    estimator : binary classifier, optional
        It gets RBF features of the finding in its view's block of columns, zeros in the other
        views' blocks, and an indicator of the view and threshold. Default: logistic regression.
    gamma : float
        The RBF kernel's, divided by the number of the view's features.
    C : float
        Of the default estimator.
    max_iter : int
        The most times that the highest replicas are chosen again.
    scale, loss, random_state : as in `JointMOL`.

    Attributes
    ----------
    n_iter_ : int
    loss_curve_ : list of n_iter_ + 1 floats
        The log loss of the bags after each fit.
    stop_reason_ : {"fixed_point", "max_iter"}
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        gamma: float = 0.4,
        C: float = 1000.0,
        max_iter: int = 8,
        scale: Any = None,
        loss: str | Loss = "mae",
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.gamma = gamma
        self.C = C
        self.max_iter = max_iter
        self.scale = scale
        self.loss = loss
        self.random_state = random_state

    def _fit(self, cases: Cases, knowledge: Knowledge, rng: np.random.Generator) -> None:
        if not (self.gamma > 0 and self.C > 0 and self.max_iter >= 0):
            raise MolError("gamma and C must be positive, and max_iter must not be negative.")
        units, features = knowledge.split, self._matrices(cases, knowledge.split, knowledge)
        self.models_ = _replicators(features, self.gamma, units.n_grades - 1, rng)
        n_replicas = sum(map(len, features.values())) * (units.n_grades - 1)
        check_replicas_fit(n_replicas, next(iter(self.models_.values())).width)
        replicas = np.vstack([self.models_[view](X) for view, X in features.items()])
        bag, positive, weight = _bags(units, list(features))
        if len(set(positive[weight > 0])) < 2:
            raise MolError("The method 'single-binary' needs cases on both sides of a threshold.")
        base = self.estimator or LogisticRegression(C=self.C, solver="newton-cholesky", tol=1e-3)
        base = seeded(base, int(rng.integers(2**31 - 1)))

        stands, self.loss_curve_, self.stop_reason_ = np.ones(len(bag), bool), [], "max_iter"
        for _ in range(self.max_iter + 1):
            with one_blas_thread():
                self.classifier_ = fit_weighted(base, replicas, positive * 1, weight * stands)
            margin = binary_margin(self.classifier_, replicas)
            order = np.lexsort((-margin, bag))
            highest = order[np.flatnonzero(np.diff(bag[order], prepend=-1))]
            signed = np.where(positive, margin, -margin)[highest]
            self.loss_curve_.append(float(-log_expit(signed) @ weight[highest] / len(units)))
            before, stands = stands, ~positive
            stands[highest] = True
            if np.array_equal(before, stands):
                self.stop_reason_ = "fixed_point"
                break
        self.n_iter_ = len(self.loss_curve_) - 1

    def _grade_view(self, view: str, X: Any) -> tuple[np.ndarray, np.ndarray]:
        margins = binary_margin(self.classifier_, self.models_[view](X)).reshape(len(X), -1)
        return (margins > 0).sum(axis=1), in_order(margins)


@stored("replicator")
@dataclass(frozen=True)
class Replicator:
    """Turns a view's findings into replicas, whose columns from `start` on are the view's own."""

    basis: Nystroem
    n_thresholds: int
    start: int
    width: int

    def __call__(self, X: Any) -> np.ndarray:
        phi = self.basis(np.asarray(X, dtype=float))
        middle = self.start + phi.shape[1]
        replicas = np.zeros((len(phi), self.n_thresholds, self.width))
        replicas[:, :, self.start : middle] = phi[:, None]
        replicas[:, :, middle : middle + self.n_thresholds] = OFFSET * np.eye(self.n_thresholds)
        return replicas.reshape(-1, self.width)


def _replicators(
    features: dict[str, Any], gamma: float, n_thresholds: int, rng: np.random.Generator
) -> dict[str, Replicator]:
    bases = {}
    for view, X in features.items():
        rows = distinct_rows(np.asarray(X, dtype=float))[0]
        kernel = Kernel("rbf", gamma / max(rows.var(axis=0).sum(), 1e-9))
        bases[view] = Nystroem.on("rbf", kernel, rows[sample(len(rows), LANDMARKS, rng)])
    starts = np.cumsum([0, *(b.whitening.shape[1] + n_thresholds for b in bases.values())]).tolist()
    return {
        view: Replicator(basis, n_thresholds, start, starts[-1])
        for (view, basis), start in zip(bases.items(), starts, strict=False)
    }


def _bags(units: Units, views: list[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each replica: its bag, whether that is positive, and its weight (0 if not known)."""
    owner, k = (
        np.concatenate([units.owner[v] for v in views])[:, None],
        np.arange(units.n_grades - 1),
    )
    positive = k < units.low[owner]
    weight = units.weight[owner] * (positive | (k >= units.high[owner]))
    return (owner * len(k) + k).ravel(), positive.ravel(), weight.ravel()
