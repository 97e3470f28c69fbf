"""Losses on an ordinal scale, and their scorers. Distances are in ranks; lower is better."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from molcore._data.cases import Cases
from molcore._data.inputs import relative_weights, require_order
from molcore._data.scale import (
    UNKNOWN,
    Scale,
    as_series,
    ranked_probability_scores,
    resolve_scale,
    to_ranks,
)
from molcore._sorted_classes import read_by_name
from molcore._spelling import value_key
from molcore._storage import StoredByName
from molcore.errors import MolError, did_you_mean

__all__ = ["LOSSES", "Loss", "amae", "mae", "mse", "oci", "rps", "scorer"]

ROUNDING = 0.01
"""How far from 1 a case's chances may add up, for each grade, as rounded ones do."""


@dataclass(frozen=True)
class Loss(StoredByName):
    """A loss that can drive training, selection and prediction.

    Parameters
    ----------
    name : str
    cost : callable (truth, predicted) -> cost
        Takes two integer arrays of ranks of one shape. Costs are finite, never negative, and
        zero for a correct grade.
    balanced : bool
        Whether every true grade counts equally, however many cases have it.
    score : callable (confusion) -> float, optional
        For a loss that is not a mean of costs. Rows of the matrix are the truth. It then selects
        iterations and hyperparameters, while `cost` stands in for it case by case.

    Examples
    --------
    >>> cautious = Loss("cautious", lambda y, k: np.where(k < y, 3 * (y - k), k - y))
    >>> cautious([2, 0], [1, 1], scale=[0, 1, 2])
    2.0
    """

    name: str
    cost: Callable[[np.ndarray, np.ndarray], np.ndarray]
    balanced: bool = False
    score: Callable[[np.ndarray], float] | None = None

    def __call__(
        self,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        scale: Scale | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        return self.of_confusion(confusion_of_grades(y_true, y_pred, scale, sample_weight))

    def matrix(self, counts: np.ndarray) -> np.ndarray:
        """Costs of shape (K, K), rows the truth, given the number of cases of each grade."""
        truth, predicted = np.indices((len(counts), len(counts)))
        costs = np.asarray(self.cost(truth, predicted), dtype=float)
        is_valid = costs.shape == truth.shape and np.isfinite(costs).all() and (costs >= 0).all()
        if not is_valid or costs.diagonal().any():
            raise MolError(
                f"The loss {self.name!r} must give one finite cost for each pair of ranks, never "
                "negative, and zero for a correct grade."
            )
        seen = counts > 0
        if self.balanced and seen.any():
            # An unseen grade is weighted as the commonest is, so that it attracts no prediction.
            weights = counts[seen].mean() / np.where(seen, counts, counts.max())
            costs = costs * weights[:, None]
        return costs

    def of_confusion(self, confusion: np.ndarray) -> float:
        """The loss of a confusion matrix whose rows are the truth."""
        if self.score is not None:
            return float(self.score(confusion))
        return float((self.matrix(confusion.sum(axis=1)) * confusion).sum() / confusion.sum())


def confusion_of_ranks(
    truth: np.ndarray, predicted: np.ndarray, n_grades: int, weight: np.ndarray | None = None
) -> np.ndarray:
    """The confusion matrix, with a row for each true rank."""
    cells = truth * n_grades + predicted
    return np.bincount(cells, weight, minlength=n_grades**2).reshape(n_grades, n_grades)


def confusion_of_grades(
    y_true: ArrayLike, y_pred: ArrayLike, scale: Scale | None, sample_weight: ArrayLike | None
) -> np.ndarray:
    """The same from values of the scale, which it checks."""
    n_true, n_predicted = len(y_true), len(y_pred)  # type: ignore[arg-type]
    if n_true != n_predicted or not n_true:
        raise MolError(f"Cannot score {n_predicted:,} predictions against {n_true:,} grades.")
    scale = resolve_scale(scale, y_true, y_pred)
    truth = to_ranks(y_true, scale)
    predicted = to_ranks(y_pred, scale, "predictions")
    if (truth == UNKNOWN).any() or (predicted == UNKNOWN).any():
        raise MolError("Some grades or predictions are missing. Leave those cases out.")
    weight = relative_weights(sample_weight, len(truth))
    if isinstance(y_true, pd.Series):
        require_order(y_pred, y_true.index, "y_pred")
        require_order(sample_weight, y_true.index, "sample_weight")
    return confusion_of_ranks(truth, predicted, len(scale), weight)


def _absolute(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return np.abs(truth - predicted)


def _squared(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return (truth - predicted) ** 2


def _oci(confusion: np.ndarray, beta: float = 0.75, gamma: float = 1.0) -> float:
    """The cost of the cheapest monotone path through the matrix. The names are the paper's."""
    K = len(confusion)
    N = confusion.sum()
    if K == 1:
        return 0.0
    spread = confusion * _absolute(*np.indices((K, K))).astype(float) ** gamma
    M = spread.sum() ** (1 / gamma)
    b = beta / (N * (K - 1) ** gamma)
    step = b * spread - confusion / (N + M)
    cheapest = np.full((K + 1, K + 1), np.inf)
    cheapest[0, 0] = 1.0
    for r, c in np.ndindex(K, K):
        before = min(cheapest[r, c], cheapest[r, c + 1], cheapest[r + 1, c])
        cheapest[r + 1, c + 1] = before + step[r, c]
    return max(float(cheapest[K, K]), 0.0)


LOSSES = {
    loss.name: loss
    for loss in (
        Loss("mae", _absolute),
        Loss("mse", _squared),
        Loss("amae", _absolute, balanced=True),
        Loss("oci", _absolute, score=_oci),
    )
}


def resolve_loss(loss: str | Loss) -> Loss:
    """The built-in loss of this name, or the `Loss` itself."""
    if isinstance(loss, Loss):
        return loss
    if not isinstance(loss, str) or loss not in LOSSES:
        raise MolError(
            f"There is no loss {loss!r}.{did_you_mean(loss, LOSSES)} "
            f"Use one of {', '.join(LOSSES)}, or a molcore.metrics.Loss."
        )
    return LOSSES[loss]


def mae(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    scale: Scale | None = None,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Mean absolute error, in ranks. Without `scale`, the grades that occur are the scale.

    >>> mae([3, 7], [5, 3], scale=[3, 5, 7])
    1.5
    """
    return LOSSES["mae"](y_true, y_pred, scale, sample_weight)


def mse(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    scale: Scale | None = None,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Mean squared error, in ranks."""
    return LOSSES["mse"](y_true, y_pred, scale, sample_weight)


def amae(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    scale: Scale | None = None,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The MAE of each grade that occurs in `y_true`, averaged over those grades."""
    return LOSSES["amae"](y_true, y_pred, scale, sample_weight)


def oci(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    scale: Scale | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    beta: float = 0.75,
    gamma: float = 1.0,
) -> float:
    """The ordinal classification index of Cardoso and Sousa (2011), from 0 to 1.

    It is the cost of the best monotone path through the confusion matrix. `beta` weighs distance
    from the diagonal, and `gamma` is the power of that distance.
    """
    return _oci(confusion_of_grades(y_true, y_pred, scale, sample_weight), beta, gamma)


def rps(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    scale: Scale | None = None,
    *,
    classes: Scale | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The ranked probability score: the squared error of the chance of each grade or worse.

    The errors of a case are added up, as in the report, so it lies between 0 and `len(scale) - 1`.
    For two grades it is the Brier score.

    Parameters
    ----------
    y_proba : array-like of shape (n_cases, n_grades)
        Its columns are in the order of the scale, as those of `assess(cases).proba` are.
    classes : list, optional
        The grade of each column, if they are in another order or some grade has none. For the
        `predict_proba` of scikit-learn's classifiers, which sort the grades, pass `classes_`.
        Default: a data frame's columns, if named as `high` or `p_high`; otherwise the scale.

    Examples
    --------
    >>> scale = ["low", "medium", "high"]
    >>> rps(["high"], [[0.0, 0.5, 0.5]], scale)
    0.25
    >>> rps(["high"], [[0.5, 0.5]], scale, classes=["high", "medium"])
    0.25
    """
    scale = resolve_scale(scale, y_true, [] if classes is None else list(classes))
    truth = to_ranks(y_true, scale)
    proba = _in_order_of(scale, y_proba, classes)
    if len(truth) != len(proba) or not len(truth):
        raise MolError(f"Cannot score {len(proba):,} predictions against {len(truth):,} grades.")
    if (truth == UNKNOWN).any() or np.isnan(proba).any():
        raise MolError("Some grades or predictions are missing. Leave those cases out.")
    if (proba < 0).any() or (np.abs(proba.sum(axis=1) - 1) > ROUNDING * len(scale) / 2).any():
        raise MolError("The chances of each case must not be negative, and must add up to 1.")
    if isinstance(y_true, pd.Series):
        require_order(sample_weight, y_true.index, "sample_weight")
        if isinstance(y_proba, pd.DataFrame):
            require_order(y_proba.iloc[:, 0], y_true.index, "y_proba")
    weight = relative_weights(sample_weight, len(truth))
    return float(np.average(ranked_probability_scores(proba, truth), weights=weight))


def _in_order_of(scale: np.ndarray, y_proba: ArrayLike, classes: Scale | None) -> np.ndarray:
    """The chances with a column for each grade of the scale, which is 0 where they had none."""
    if classes is None:
        classes = _grades_of_columns(y_proba, scale) or scale
    ranks = to_ranks(resolve_scale(classes), scale, "classes")
    given = np.asarray(y_proba, dtype=float)
    if given.ndim != 2 or given.shape[1] != len(ranks):
        raise MolError(
            f"y_proba must have a column for each of {scale[ranks].tolist()}, and its shape is "
            f"{given.shape}. Pass the whole `scale`, and name its columns in `classes`."
        )
    proba = np.zeros((len(given), len(scale)))
    proba[:, ranks] = given
    return proba


def _grades_of_columns(y_proba: ArrayLike, scale: np.ndarray) -> list[Any]:
    """The grades that a data frame's columns are named after, as `high` or `p_high`, if all are."""
    names = getattr(y_proba, "columns", pd.RangeIndex(0))
    if isinstance(names, pd.RangeIndex):
        return []
    grades = {value_key(f"p_{grade}"): grade for grade in scale.tolist()}
    grades |= {value_key(grade): grade for grade in scale.tolist()}
    keys = list(map(value_key, names))
    return [grades[key] for key in keys] if set(keys) <= set(grades) else []


def scorer(loss: str | Loss | Callable[..., float], scale: Scale) -> Callable[..., float]:
    """A loss as `scoring` for scikit-learn's `cross_val_score`, `GridSearchCV` and their kin.

    It gives minus the loss, as those take more to be better. It scores our estimators and any other
    classifier, also on folds that lack a grade. Cases with no grade or no finding are left out.

    Parameters
    ----------
    loss : `mae`, `mse`, `amae`, `oci`, `rps`, the name of one, or a `Loss` such as a plugin's
    scale : list
        The grades, least severe first.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> X, y = [[0], [1], [2]], ["low", "low", "high"]
    >>> scorer("mse", ["low", "medium", "high"])(DummyClassifier().fit(X, y), X, y)
    -1.3333333333333333
    """
    names = [*LOSSES, "rps"]
    if loss in (mae, mse, amae, oci, rps):
        loss = loss.__name__  # type: ignore[union-attr]
    if not isinstance(loss, Loss) and not (isinstance(loss, str) and loss in names):
        raise MolError(
            f"There is no loss {loss!r}.{did_you_mean(loss, names)} "
            f"Use one of {', '.join(names)}, or a molcore.metrics.Loss."
        )
    return _Scorer(loss, resolve_scale(scale).tolist())


@dataclass(frozen=True)
class _Scorer:
    """`make_scorer` would not do: it hides `classes_`, without which no column can be named."""

    loss: str | Loss
    scale: list[Any]

    def __call__(
        self, estimator: Any, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        if self.loss == "rps":
            with read_by_name():
                said = np.asarray(estimator.predict_proba(X))
            measure = partial(rps, classes=estimator.classes_)
        else:
            said = np.asarray(estimator.predict(X))
            measure = partial(resolve_loss(self.loss))

        grades = as_series(y)
        if isinstance(X, Cases):
            X.require_order(y, "y")
        is_scored = grades.notna().to_numpy() & pd.DataFrame(said).notna().all(axis=1).to_numpy()
        weight = relative_weights(sample_weight, len(grades))[is_scored]
        return -measure(grades[is_scored], said[is_scored], self.scale, sample_weight=weight)

    def _accept_sample_weight(self) -> bool:
        """A search with several scorers asks this of each, until it routes metadata by default."""
        return True
