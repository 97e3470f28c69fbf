"""Reductions over the findings of each case. `owner` is always sorted."""

from functools import cached_property
from typing import Any

import numpy as np

FEW = 500


def gather(owner: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that belong to `chosen`, and their owners' positions in `chosen`."""
    start = np.searchsorted(owner, chosen, side="left")
    count = np.searchsorted(owner, chosen, side="right") - start
    new_owner = np.repeat(np.arange(len(chosen)), count)
    rows = np.arange(len(new_owner)) + np.repeat(start - (np.cumsum(count) - count), count)
    return rows, new_owner


class Segments:
    """The runs of equal values in `owner`."""

    def __init__(self, owner: np.ndarray) -> None:
        self.owner = owner
        self.starts = (owner != np.concatenate([[-1], owner[:-1]])).nonzero()[0]
        self.owners = owner[self.starts]
        self.single = len(self.starts) == len(owner)

    def reduce(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        """One row per run."""
        if self.single:
            return values
        if (
            operation is np.add
            and values.ndim == 2
            and len(values) > FEW
            and values.dtype.kind == "f"
        ):
            return self._summing @ values  # many times quicker than reduceat
        return operation.reduceat(values, self.starts, axis=0)

    def merge_into(self, total: np.ndarray, operation: np.ufunc, values: np.ndarray) -> None:
        """Combine each run with its owner's row of `total`, in place."""
        if len(self.owners) == len(total):
            operation(total, self.reduce(operation, values), out=total)
        elif len(self.owners):
            rows = operation(total.take(self.owners, axis=0), self.reduce(operation, values))
            total[self.owners] = rows

    def spread(self, per_owner: np.ndarray) -> np.ndarray:
        """Each row's copy of its owner's row."""
        whole = self.single and len(self.owner) == len(per_owner)
        return per_owner if whole else per_owner.take(self.owner, axis=0)

    @cached_property
    def _summing(self) -> Any:
        from scipy.sparse import csr_array

        n = len(self.owner)
        return csr_array((np.ones(n, np.float32), np.arange(n), np.append(self.starts, n)))

    def leaders(self, *keys: np.ndarray) -> np.ndarray:
        """For each run, the row with the highest keys; the first key counts most."""
        if self.single:
            return self.starts
        return np.lexsort((*(-key for key in reversed(keys)), self.owner))[self.starts]

    def highest(self, key: np.ndarray, most: int) -> np.ndarray:
        """The sorted rows that are among the `most` of highest key in their run."""
        place = np.arange(len(key)) - np.searchsorted(self.owner, self.owner)
        return np.sort(np.lexsort((-key, self.owner))[place < most])


def shares_within_cases(
    log_weight: dict[str, np.ndarray], segments: dict[str, Segments], n_cases: int
) -> dict[str, np.ndarray]:
    """The softmax of `log_weight` over the findings of each case."""
    total = np.full(n_cases, -np.inf)
    for view, values in log_weight.items():
        segments[view].merge_into(total, np.logaddexp, values)
    return {v: np.exp(values - total[segments[v].owner]) for v, values in log_weight.items()}
