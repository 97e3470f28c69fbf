"""Fits copies of any classifier to weighted examples, one for each threshold."""

from __future__ import annotations

import logging
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from sklearn.utils import get_tags

from molcore._storage import stored
from molcore.errors import MolError
from molcore.joint._examples import Examples
from molcore.ordinal import FrankHall
from molcore.ordinal._base import OrdinalClassifier
from molcore.ordinal._classifiers import (
    Matrix,
    binary_margin,
    can_classify,
    fit_weighted,
    last_step,
    seeded,
    takes_weights,
)

logger = logging.getLogger(__name__)

LEAST_WEIGHT = 1e-3
"""An example with less weight is left out."""
FEW_FINDINGS = 15
"""With fewer on one side, a logistic regression stands in for a classifier that refuses them."""


@stored("threshold-classifiers")
@dataclass(frozen=True, eq=False)
class ThresholdClassifiers:
    """A fitted binary classifier for each threshold, or None and a constant margin.

    Attributes
    ----------
    has_stand_ins : whether a logistic regression has taken the classifier's place at a threshold.
    """

    classifiers: list[BaseEstimator | None]
    constants: np.ndarray
    has_stand_ins: bool

    def __call__(self, rows: Matrix) -> np.ndarray:
        """The margins, of shape (n_findings, n_thresholds)."""
        margins = np.tile(self.constants, (rows.shape[0], 1))
        for k, classifier in enumerate(self.classifiers):
            if classifier is not None and len(margins):
                margins[:, k] = binary_margin(classifier, rows)
        return margins


class Copier:
    """Fits seeded copies of one classifier, in whichever way it can learn from weights.

    Attributes
    ----------
    learns_chances : whether it learns a probability from a finding that is on both sides.
    reads_sparse : whether its tags say that it takes a sparse matrix.
    """

    def __init__(self, classifier: BaseEstimator, rng: np.random.Generator) -> None:
        if not can_classify(classifier):
            raise MolError(f"A base must be a scikit-learn classifier, not {classifier!r}.")
        base = seeded(classifier, rng)
        if type(base) is FrankHall:
            base = SVC() if base.estimator is None else base.estimator
        if isinstance(last_step(base), OrdinalClassifier):  # it learns 0 and 1, whatever its scale
            last_step(base).set_params(scale=None)

        self.name = type(last_step(base)).__name__
        self.learns_chances = takes_weights(base) and hasattr(base, "predict_proba")
        # FrankHall merges the equal rows of an SVM, and a finding can be in two.
        self._binary = FrankHall(base) if type(base) is SVC else base
        has_tags = hasattr(self._binary, "__sklearn_tags__")
        self.reads_sparse = has_tags and bool(get_tags(self._binary).input_tags.sparse)
        self._rng = rng
        logger.info("  fitting %s", self.name)

    def fit(self, rows: Matrix, examples: Examples) -> ThresholdClassifiers:
        sides = zip(examples.above.T, examples.below.T, strict=True)
        classifiers = [self._fit_threshold(rows, above, below) for above, below in sides]
        odds = (examples.above.sum(axis=0) + 0.5) / (examples.below.sum(axis=0) + 0.5)
        kinds = {type(fitted) for fitted in classifiers if fitted is not None}
        has_stand_ins = bool(kinds - {type(self._binary)})
        return ThresholdClassifiers(classifiers, np.log(odds), has_stand_ins)

    def _fit_threshold(
        self, rows: Matrix, above: np.ndarray, below: np.ndarray
    ) -> BaseEstimator | None:
        """None if all examples are on one side."""
        findings = np.repeat(np.arange(len(above)), 2)
        labels = np.tile([0, 1], len(above))
        weights = np.column_stack([below, above]).ravel()
        if takes_weights(self._binary):
            chosen = np.flatnonzero(weights >= LEAST_WEIGHT)
        else:
            chosen = _drawn(weights, self._rng)
            weights = np.ones(len(weights))
        if len(np.unique(labels[chosen])) < 2:
            return None

        X, y, weights = rows[findings[chosen]], labels[chosen], weights[chosen]
        try:
            fitted = fit_weighted(self._binary, X, y, weights)
            binary_margin(fitted, X[:1])  # too few neighbours are refused only here
        except MolError:
            raise
        except ValueError as error:
            is_of_a_parameter = isinstance(error, TypeError)
            if min(above.sum(), below.sum()) < FEW_FINDINGS and not is_of_a_parameter:
                return fit_weighted(LogisticRegression(max_iter=1000), X, y, weights)
            cause = f"{self.name} cannot be fitted to these findings"
            raise MolError(f"{cause}: {error}", shareable=f"{cause}.") from error
        return fitted


def _drawn(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Positions that each occur as often as their weight says, on average.

    The draw is systematic, so a finding of weight 1 is an example or a counterexample, never both.
    """
    passed = np.floor(np.cumsum(weights) + rng.random()).astype(np.int64)
    return np.repeat(np.arange(len(weights)), np.diff(passed, prepend=0))
