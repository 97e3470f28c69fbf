"""How a classifier of someone else's is seeded, fitted with weights, and read."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import logit
from sklearn import config_context
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC
from sklearn.utils.validation import has_fit_parameter

from molcore.errors import MolError
from molcore.limits import check_gram_fits

Matrix: TypeAlias = np.ndarray | sparse.csr_matrix

MOST_MEAN_REPEATS = 100
"""Of rows that are repeated in place of weights."""


def can_classify(base: object) -> bool:
    """Whether it follows scikit-learn's conventions, and is not known to be a regressor."""
    # By its class, as a stack of classifiers has no `predict` until it is fitted.
    if not all(hasattr(type(base), method) for method in ("fit", "predict", "get_params")):
        return False
    if isinstance(base, Pipeline):
        return can_classify(last_step(base))
    return not (hasattr(base, "__sklearn_tags__") and is_regressor(base))


def seeded(base: BaseEstimator, rng: np.random.Generator) -> BaseEstimator:
    """A clone in which every `random_state` that was left at None has one seed from `rng`."""
    seed = int(rng.integers(2**31 - 1))
    base = clone(base)
    unseeded = [
        name
        for name, value in base.get_params().items()
        if name.split("__")[-1] == "random_state" and value is None
    ]
    return base.set_params(**dict.fromkeys(unseeded, seed))


def takes_weights(estimator: BaseEstimator) -> bool:
    return bool(has_fit_parameter(last_step(estimator), "sample_weight"))


def fit_weighted(
    estimator: BaseEstimator, X: Matrix, y: np.ndarray, weight: np.ndarray
) -> BaseEstimator:
    """A clone fitted on the rows that have weight."""
    used = weight > 0
    if not used.all():
        X, y, weight = X[used], y[used], weight[used]
    classifier = last_step(estimator)
    if isinstance(classifier, SVC):
        check_gram_fits(len(y))
    if (weight == 1).all():
        return clone(estimator).fit(X, y)
    if takes_weights(estimator):
        with config_context(enable_metadata_routing=False):  # routing refuses step__parameter
            return clone(estimator).fit(X, y, **{_weight_parameter(estimator): weight})

    repeats = _as_repeats(weight)
    if repeats is None:
        raise MolError(
            f"{type(classifier).__name__} takes no sample_weight, which these weights or "
            "this loss need. Use a classifier that does, or the loss 'mae' without weights."
        )
    rows = np.repeat(np.arange(len(y)), repeats)
    return clone(estimator).fit(X[rows], y[rows])


def _as_repeats(weight: np.ndarray) -> np.ndarray | None:
    """Small whole numbers in the ratios of the weights, if there are any."""
    for least in range(1, 11):
        repeats = least * weight / weight.min()
        if np.allclose(repeats, repeats.round()) and repeats.mean() <= MOST_MEAN_REPEATS:
            return np.asarray(repeats.round().astype(int))
    return None


def last_step(estimator: BaseEstimator) -> BaseEstimator:
    """The classifier at the end of a Pipeline, or else the estimator itself."""
    return last_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def leading_steps(estimator: BaseEstimator) -> list[BaseEstimator]:
    """The transformers that come before `last_step`."""
    if not isinstance(estimator, Pipeline):
        return []
    return [*(step for _, step in estimator.steps[:-1]), *leading_steps(estimator[-1])]


def _weight_parameter(estimator: BaseEstimator) -> str:
    if not isinstance(estimator, Pipeline):
        return "sample_weight"
    return f"{estimator.steps[-1][0]}__{_weight_parameter(estimator[-1])}"


def binary_margin(estimator: BaseEstimator, X: Matrix) -> np.ndarray:
    """Positive where a classifier of 0 and 1 says 1: log odds, if it has probabilities."""
    if hasattr(estimator, "predict_proba"):
        column = list(getattr(estimator, "classes_", [0, 1])).index(1)
        chance = np.asarray(estimator.predict_proba(X), dtype=float)[:, column]
        return logit(np.clip(chance, 1e-9, 1 - 1e-9))
    if hasattr(estimator, "decision_function"):
        margins = np.asarray(estimator.decision_function(X), dtype=float).reshape(X.shape[0], -1)
        has_one_for_each_class = margins.shape[1] == 2
        return margins[:, 1] - margins[:, 0] if has_one_for_each_class else margins[:, 0]
    return 2.0 * np.ravel(estimator.predict(X)) - 1.0
