"""scikit-learn's tools take grades to be in sorted order, and ours are in that of the scale.

Where the two differ, no order of columns is right for every caller, and `predict_proba` cannot know
who will read them. So it refuses, and `assess` gives the probabilities under the grades' names.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
from numpy.typing import ArrayLike

from molcore.errors import MolError

_RANKS = "fit on ranks, y.map(scale.index), with scale=range(len(scale))"
_is_read_by_name: ContextVar[bool] = ContextVar("is_read_by_name", default=False)


def require_sorted(scale: np.ndarray, instead: str = "") -> None:
    """Refuse a scale whose probabilities would be mixed up. `instead` offers another remedy."""
    grades = scale.tolist()
    in_sorted_order = sorted(grades, key=lambda grade: (isinstance(grade, str), grade))
    if grades != in_sorted_order and not _is_read_by_name.get():
        raise MolError(
            f"The scale {grades} is not in sorted order, so scikit-learn's metrics would mix up "
            f"the columns of predict_proba. To use it, {_RANKS}.{instead}",
            code="grades-renumbered",
        )


@contextmanager
def read_by_name() -> Iterator[None]:
    """Allow any scale, for code that finds each column in `classes_`. The columns stay the same.

    A plugin's estimator may be built on one of ours, and is given the grades of the spec.
    """
    token = _is_read_by_name.set(True)
    try:
        yield
    finally:
        _is_read_by_name.reset(token)


def refuse_renumbered_grades(scale: np.ndarray, y: ArrayLike | None) -> None:
    """Explain grades that are places on the scale, and not values of it.

    For probabilities, `cross_val_predict` swaps each grade for its sorted place before `fit`.
    """
    if not isinstance(y, np.ndarray) or y.dtype.kind != "i":
        return
    given = set(np.unique(y).tolist())
    if given <= set(range(len(scale))) and not given <= set(scale.tolist()):
        raise MolError(
            f"The grades {sorted(given)} are not on the scale {scale.tolist()}. If they come from "
            f"cross_val_predict, which numbers grades in sorted order, {_RANKS}.",
            code="grades-renumbered",
        )
