"""scikit-learn's tools take grades to be in sorted order, and ours are in that of the scale.

Nothing in the arguments of `fit` or `predict_proba` shows which tool is asking, so that is read
from the callers' frames.
"""

import inspect
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from molcore.errors import MolError


class GradeOrderWarning(UserWarning):
    """The order of the scale is not the one that a tool may assume.

    It is no `MolWarning`: nothing is wrong unless such a tool gets the result.
    """


def in_callers_order(proba: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """The probabilities; with sorted columns if they go to one of scikit-learn's own scorers."""
    grades = scale.tolist()
    order = sorted(range(len(grades)), key=lambda k: (isinstance(grades[k], str), grades[k]))
    if order == list(range(len(grades))):
        return proba
    scorer = _locals_of("sklearn.metrics._scorer", "_score").get("self")
    metric = getattr(scorer, "_score_func", None)
    if getattr(metric, "__module__", "").startswith("sklearn."):
        # With `pos_label`, the scorer looks the column up in `classes_`.
        return proba if "pos_label" in getattr(scorer, "_kwargs", ()) else proba[:, order]
    warnings.warn(
        f"The columns of predict_proba follow the order of the scale, {grades}, and "
        "scikit-learn's log_loss and roc_auc_score take them to be sorted. To call those, fit on "
        "ranks: y.map(scale.index). assess(cases).proba gives the same columns without this "
        "warning.",
        GradeOrderWarning,
        stacklevel=3,
    )
    return proba


def refuse_renumbered_grades(scale: Iterable[object] | None) -> None:
    """For probabilities, `cross_val_predict` swaps each grade for its sorted place before `fit`."""
    module = "sklearn.model_selection._validation"
    if _locals_of(module, "_fit_and_predict").get("method", "predict") == "predict":
        return
    # Its label encoder, which a worker process cannot see.
    renumbering = _locals_of(module, "cross_val_predict").get("le")
    given = scale if renumbering is None else renumbering.classes_.tolist()
    if given is None or any(isinstance(grade, str) for grade in given):
        raise MolError(
            "cross_val_predict numbers the grades in sorted order, which need not be their order "
            "of severity. Give it ranks, y.map(scale.index), and an estimator whose scale is "
            "those ranks.",
            code="grades-renumbered",
        )


def _locals_of(module: str, function: str) -> dict[str, Any]:
    """The variables of the nearest caller of this name; empty if there is none."""
    frame = inspect.currentframe()
    while frame and (frame.f_globals.get("__name__"), frame.f_code.co_name) != (module, function):
        frame = frame.f_back
    return frame.f_locals if frame else {}
