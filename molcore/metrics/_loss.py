"""What an estimator needs to know of a loss."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from molcore._data.alignment import relative_weights, require_order
from molcore._data.scale import UNKNOWN, resolve_scale, to_ranks
from molcore._errors import MolError
from molcore._storage import StoredByName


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
        self, y_true: Any, y_pred: Any, scale: Any = None, sample_weight: Any = None
    ) -> float:
        return self.of_confusion(confusion_of_grades(y_true, y_pred, scale, sample_weight))

    def matrix(self, counts: np.ndarray) -> np.ndarray:
        """Costs of shape (K, K), rows the truth, given the number of cases of each grade."""
        truth, predicted = np.indices((len(counts), len(counts)))
        costs = np.asarray(self.cost(truth, predicted), dtype=float)
        valid = costs.shape == truth.shape and np.isfinite(costs).all() and (costs >= 0).all()
        if not valid or costs.diagonal().any():
            raise MolError(
                f"The loss {self.name!r} must give one finite cost for each pair of ranks, never "
                "negative, and zero for a correct grade."
            )
        if self.balanced and (seen := counts > 0).any():
            # An unseen grade is weighted as the commonest is, so that it attracts no prediction.
            costs = costs * (counts[seen].mean() / np.where(seen, counts, counts.max()))[:, None]
        return costs

    def of_confusion(self, confusion: np.ndarray) -> float:
        """The loss of a confusion matrix whose rows are the truth."""
        if self.score is not None:
            return float(self.score(confusion))
        return float((self.matrix(confusion.sum(axis=1)) * confusion).sum() / confusion.sum())


def confusion_of_ranks(
    truth: np.ndarray, predicted: np.ndarray, n_grades: int, weight: np.ndarray | None = None
) -> np.ndarray:
    return np.bincount(truth * n_grades + predicted, weight, n_grades**2).reshape(n_grades, -1)


def confusion_of_grades(y_true: Any, y_pred: Any, scale: Any, sample_weight: Any) -> np.ndarray:
    if len(y_true) != len(y_pred) or not len(y_true):
        raise MolError(f"Cannot score {len(y_pred):,} predictions against {len(y_true):,} grades.")
    scale = resolve_scale(scale, y_true, y_pred)
    truth, predicted = to_ranks(y_true, scale), to_ranks(y_pred, scale, "predictions")
    if (truth == UNKNOWN).any() or (predicted == UNKNOWN).any():
        raise MolError("Some grades or predictions are missing. Leave those cases out.")
    weight = relative_weights(sample_weight, len(truth))
    if isinstance(y_true, pd.Series):
        require_order(y_pred, y_true.index, "y_pred")
        require_order(sample_weight, y_true.index, "sample_weight")
    return confusion_of_ranks(truth, predicted, len(scale), weight)
