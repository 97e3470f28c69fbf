"""The method `single-binary`: the whole problem as one binary classifier.

The paper suggests it, and the construction is ours.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import log_expit
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression

from molcore._data.cases import Cases
from molcore._data.knowledge import Knowledge, Units
from molcore._data.scale import Scale, in_order
from molcore._data.splits import sample
from molcore._kernels import Kernel, Nystroem, distinct_rows
from molcore._methods.per_finding import PerFindingEstimator
from molcore._statistics import Seed
from molcore._storage import stored
from molcore._threads import one_blas_thread
from molcore.columns._encoded import Encoded
from molcore.errors import MolError
from molcore.limits import check_replicas_fit
from molcore.metrics import Loss
from molcore.ordinal._classifiers import binary_margin, fit_weighted, seeded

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
        estimator: BaseEstimator | None = None,
        *,
        gamma: float = 0.4,
        C: float = 1000.0,
        max_iter: int = 8,
        scale: Scale | None = None,
        loss: str | Loss = "mae",
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.gamma = gamma
        self.C = C
        self.max_iter = max_iter
        self.scale = scale
        self.loss = loss
        self.random_state = random_state

    def _fit_models(self, cases: Cases, knowledge: Knowledge, rng: np.random.Generator) -> None:
        if not (self.gamma > 0 and self.C > 0 and self.max_iter >= 0):
            raise MolError("gamma and C must be positive, and max_iter must not be negative.")
        units = knowledge.split
        n_thresholds = units.n_grades - 1
        features = self._dense_features(cases, units, knowledge)
        self.models_ = _replicators(features, self.gamma, n_thresholds, rng)

        n_replicas = sum(len(X) for X in features.values()) * n_thresholds
        check_replicas_fit(n_replicas, width=next(iter(self.models_.values())).width)
        replicas = np.vstack([self.models_[view](X) for view, X in features.items()])
        bags = _Bags.of(units, views=list(features))
        if len(set(bags.is_positive[bags.weight > 0])) < 2:
            raise MolError("The method 'single-binary' needs cases on both sides of a threshold.")

        base = self.estimator or LogisticRegression(C=self.C, solver="newton-cholesky", tol=1e-3)
        self._fit_classifier(seeded(base, rng), replicas, bags, n_cases=len(units))

    def _fit_classifier(
        self, base: BaseEstimator, replicas: np.ndarray, bags: _Bags, n_cases: int
    ) -> None:
        """Fit, and choose the highest replica of each positive bag, until the choice settles."""
        labels = bags.is_positive.astype(int)
        is_example = np.ones(len(replicas), dtype=bool)
        self.loss_curve_ = []
        self.stop_reason_ = "max_iter"
        for _ in range(self.max_iter + 1):
            with one_blas_thread():
                weight = np.where(is_example, bags.weight, 0.0)
                self.classifier_ = fit_weighted(base, replicas, labels, weight)
            margin = binary_margin(self.classifier_, replicas)
            highest = bags.highest(margin)
            signed = np.where(bags.is_positive, margin, -margin)[highest]
            self.loss_curve_.append(float(-log_expit(signed) @ bags.weight[highest] / n_cases))

            was_example = is_example
            is_example = ~bags.is_positive
            is_example[highest] = True
            if np.array_equal(was_example, is_example):
                self.stop_reason_ = "fixed_point"
                break
        self.n_iter_ = len(self.loss_curve_) - 1

    def _grade_view(self, view: str, X: Encoded) -> tuple[np.ndarray, np.ndarray]:
        replicas = self.models_[view](X)
        margins = binary_margin(self.classifier_, replicas).reshape(len(X), -1)
        return (margins > 0).sum(axis=1), in_order(margins)


@stored("replicator")
@dataclass(frozen=True)
class Replicator:
    """Turns a view's findings into replicas, whose columns from `start` on are the view's own."""

    basis: Nystroem
    n_thresholds: int
    start: int
    width: int

    def __call__(self, X: Encoded | np.ndarray) -> np.ndarray:
        phi = self.basis(np.asarray(X, dtype=float))
        middle = self.start + phi.shape[1]
        replicas = np.zeros((len(phi), self.n_thresholds, self.width))
        replicas[:, :, self.start : middle] = phi[:, None]
        replicas[:, :, middle : middle + self.n_thresholds] = OFFSET * np.eye(self.n_thresholds)
        return replicas.reshape(-1, self.width)


def _replicators(
    features: dict[str, np.ndarray], gamma: float, n_thresholds: int, rng: np.random.Generator
) -> dict[str, Replicator]:
    bases, starts = {}, {}
    width = 0
    for view, X in features.items():
        rows, _ = distinct_rows(np.asarray(X, dtype=float))
        kernel = Kernel("rbf", gamma=gamma / max(rows.var(axis=0).sum(), 1e-9))
        bases[view] = Nystroem.on("rbf", kernel, rows[sample(len(rows), LANDMARKS, rng)])
        starts[view] = width
        width += bases[view].whitening.shape[1] + n_thresholds
    return {view: Replicator(bases[view], n_thresholds, starts[view], width) for view in features}


class _Bags(NamedTuple):
    """For each replica: its bag, whether that is positive, and its weight (0 if not known)."""

    bag: np.ndarray
    is_positive: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(cls, units: Units, views: list[str]) -> _Bags:
        owner = np.concatenate([units.owner[view] for view in views])[:, None]
        k = np.arange(units.n_grades - 1)
        is_positive = k < units.low[owner]
        is_known = is_positive | (k >= units.high[owner])
        weight = np.where(is_known, units.weight[owner], 0.0)
        return cls((owner * len(k) + k).ravel(), is_positive.ravel(), weight.ravel())

    def highest(self, margin: np.ndarray) -> np.ndarray:
        """The replica of highest margin in each bag."""
        order = np.lexsort((-margin, self.bag))
        return order[np.flatnonzero(np.diff(self.bag[order], prepend=-1))]
