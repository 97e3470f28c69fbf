"""Warnings for where scikit-learn's tools would take the grades to be in sorted order."""

import inspect
import warnings

import numpy as np


class GradeOrderWarning(UserWarning):
    """The order of the scale is not the one that a tool may assume.

    It is no `MolWarning`: nothing is wrong unless such a tool gets the result.
    """


def warn_of_unsorted_columns(scale: np.ndarray) -> None:
    """`log_loss` and `roc_auc_score` never see the estimator, so only a warning can reach them."""
    grades = scale.tolist()
    if len({isinstance(grade, str) for grade in grades}) > 1 or grades != sorted(grades):
        warnings.warn(
            f"The columns of predict_proba follow the order of the scale, {grades}, and "
            "scikit-learn's log_loss, roc_auc and cross_val_predict take them to be sorted. For "
            "those, fit on ranks: y.map(scale.index). assess(cases).proba gives the same columns "
            "without this warning.",
            GradeOrderWarning,
            stacklevel=3,
        )


def warn_if_renumbered() -> None:
    """For probabilities, `cross_val_predict` swaps the grades for their sorted places before `fit`.

    Nothing in the arguments shows that, so it is read from the callers.
    """
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "_fit_and_predict":
        frame = frame.f_back
    if frame and frame.f_locals.get("method", "predict") != "predict":
        warnings.warn(
            "cross_val_predict numbers the grades in sorted order before fitting. Unless that is "
            "their order from least to most severe, give it ranks, y.map(scale.index), and an "
            "estimator whose scale is those ranks.",
            GradeOrderWarning,
            stacklevel=3,
        )
