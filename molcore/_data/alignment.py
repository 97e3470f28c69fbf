"""Values are matched by position. These checks refuse those that were meant for other rows."""

from typing import Any

import numpy as np
import pandas as pd

from molcore._errors import MolError


def require_order(
    values: Any, labels: pd.Index, name: str, origin: tuple[pd.Index, np.ndarray] | None = None
) -> None:
    """Refuse a Series whose index names other rows than `labels`, or the same in another order.

    `origin` is the index that `labels` were cut from, and their positions in it.
    """
    if isinstance(values, pd.Series) and _misplaced(values.index, labels, origin):
        raise MolError(
            f"{name} is indexed like the rows that it belongs to, but in another order: it starts "
            f"with {values.index[:3].tolist()}, and they with {labels[:3].tolist()}. Put it in "
            "their order with .loc, or match by position with .to_numpy()."
        )


def _misplaced(
    index: pd.Index, labels: pd.Index, origin: tuple[pd.Index, np.ndarray] | None
) -> bool:
    if index.nlevels != labels.nlevels or index.equals(labels):
        return False
    if index.isin(labels).all():
        return True
    if origin is None or not index.isin(origin[0]).all():
        return False
    # Row numbers are no labels, unless the labels are themselves row numbers out of order.
    whole, positions = origin
    numbered = index.equals(pd.RangeIndex(len(index))) or index.equals(pd.Index(positions))
    shuffled = not whole.is_monotonic_increasing and whole.isin(range(len(whole))).all()
    return bool(shuffled or not numbered)


def relative_weights(sample_weight: Any, n: int) -> np.ndarray:
    """The positive ones have a mean of 1: an SVM would read small weights as a strong penalty."""
    if sample_weight is None:
        return np.ones(n)
    weight = np.asarray(sample_weight, dtype=float)
    if weight.shape != (n,) or not np.isfinite(weight).all() or (weight < 0).any():
        raise MolError(f"sample_weight must hold {n:,} finite numbers, none of them negative.")
    if not weight.any():
        raise MolError("sample_weight is zero throughout.")
    return weight / weight[weight > 0].mean()
