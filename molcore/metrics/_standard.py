"""The four losses of the max-ordinal paper."""

from typing import Any

import numpy as np

from molcore._errors import MolError, did_you_mean
from molcore.metrics._loss import Loss, confusion_of_grades


def _absolute(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return np.abs(truth - predicted)


def _squared(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return (truth - predicted) ** 2


def _oci(confusion: np.ndarray, beta: float = 0.75, gamma: float = 1.0) -> float:
    K, N = len(confusion), confusion.sum()
    if K == 1:
        return 0.0
    spread = confusion * _absolute(*np.indices((K, K))).astype(float) ** gamma
    M, b = spread.sum() ** (1 / gamma), beta / (N * (K - 1) ** gamma)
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
    if isinstance(loss, Loss):
        return loss
    if not isinstance(loss, str) or loss not in LOSSES:
        raise MolError(
            f"There is no loss {loss!r}.{did_you_mean(loss, LOSSES)} "
            f"Use one of {', '.join(LOSSES)}, or a molcore.metrics.Loss."
        )
    return LOSSES[loss]


def mae(y_true: Any, y_pred: Any, scale: Any = None, *, sample_weight: Any = None) -> float:
    """Mean absolute error, in ranks. Without `scale`, the grades that occur are the scale.

    >>> mae([3, 7], [5, 3], scale=[3, 5, 7])
    1.5
    """
    return LOSSES["mae"](y_true, y_pred, scale, sample_weight)


def mse(y_true: Any, y_pred: Any, scale: Any = None, *, sample_weight: Any = None) -> float:
    """Mean squared error, in ranks."""
    return LOSSES["mse"](y_true, y_pred, scale, sample_weight)


def amae(y_true: Any, y_pred: Any, scale: Any = None, *, sample_weight: Any = None) -> float:
    """The MAE of each grade that occurs in `y_true`, averaged over those grades."""
    return LOSSES["amae"](y_true, y_pred, scale, sample_weight)


def oci(
    y_true: Any,
    y_pred: Any,
    scale: Any = None,
    *,
    sample_weight: Any = None,
    beta: float = 0.75,
    gamma: float = 1.0,
) -> float:
    """The ordinal classification index of Cardoso and Sousa (2011), from 0 to 1.

    It is the cost of the best monotone path through the confusion matrix. `beta` weighs distance
    from the diagonal, and `gamma` is the power of that distance.
    """
    return _oci(confusion_of_grades(y_true, y_pred, scale, sample_weight), beta, gamma)
