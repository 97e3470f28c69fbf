"""Losses on an ordinal scale. Distances are in ranks; lower is better."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from molcore._data.inputs import relative_weights, require_order
from molcore._data.scale import UNKNOWN, Scale, resolve_scale, to_ranks
from molcore._storage import StoredByName
from molcore.errors import MolError, did_you_mean

__all__ = ["LOSSES", "Loss", "amae", "mae", "mse", "oci"]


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
