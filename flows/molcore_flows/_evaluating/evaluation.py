"""How good a model is on cases that it has not seen, as plain values for MLflow and the report."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from molcore import Assessment
from molcore.internal import (
    UNKNOWN,
    Estimate,
    all_scores,
    calibration,
    collected_warnings,
    confusion_of_ranks,
    decision_scores,
    feature_importance,
    finding_ranks,
    ranked_probability_scores,
)
from molcore.metrics import Loss
from molcore_flows._evaluating import breakdowns, cautions, severe
from molcore_flows._evaluating.misses import worst_misses
from molcore_flows._evaluating.sitting import Sitting


@dataclass(frozen=True)
class Evaluation:
    """`details` holds the report's tables, as JSON values."""

    metrics: dict[str, float]
    details: dict[str, Any]
    warnings: list[str]


def evaluate(sitting: Sitting, loss: Loss, seed: int) -> Evaluation:
    """Every figure of the report. The cases may hold the grades of their findings."""
    model, result, truth = sitting.model, sitting.result, sitting.truth
    with collected_warnings():
        importance = feature_importance(model, result.subject, truth, np.random.default_rng(seed))
    details = {
        "cases": len(truth),
        "confusion": confusion_of_ranks(truth, result.ranks, len(result.scale)).tolist(),
        "calibration": calibration(result.proba, truth),
        "errors": _beside_rivals(sitting),
        "severe": severe.catching(sitting),
        "promises": severe.kept_promises(sitting),
        "by_views": breakdowns.by_views(sitting),
        "by": {name: breakdowns.by_label(sitting, each) for name, each in sitting.slices.items()},
        "unusual": breakdowns.unusual_apart(sitting),
        "worst_group": breakdowns.worst_group(sitting),
        "views": _views(result),
        "importance": importance,
        "worst": worst_misses(result, truth),
    }
    metrics = all_scores(result, truth, loss) | decision_scores(model, result, truth)
    for name in sitting.rivals:
        metrics |= {f"{name}_{s}": details["errors"][name][s]["mean"] for s in ("mae", "rps")}
    if graded := [view for view in details["views"] if view["graded"]]:
        mean = np.average([v["mae"] for v in graded], weights=[v["graded"] for v in graded])
        metrics["finding_mae"] = float(mean)
    if details["unusual"]:
        metrics["unusual_share"] = details["unusual"]["cases"] / len(truth)
    return Evaluation(metrics, details, cautions.of_evaluation(sitting, details))


def _beside_rivals(sitting: Sitting) -> dict[str, Any]:
    """Each model's MAE and RPS. `lead` bounds how much lower ours is; None with only one group."""
    truth, groups = sitting.truth, sitting.groups
    losses = {
        name: {"mae": np.abs(r.ranks - truth), "rps": ranked_probability_scores(r.proba, truth)}
        for name, r in {"model": sitting.result, **sitting.rivals}.items()
    }

    def summary(values: np.ndarray, ours: np.ndarray) -> dict[str, Any]:
        error, lead = (Estimate.of_cases(each, groups) for each in (values, values - ours))
        bounded = np.isfinite(error.error)
        return {
            "mean": error.mean,
            "interval": error.loss_interval if bounded else None,
            "lead": lead.interval if bounded else None,
        }

    return {
        name: {score: summary(values, losses["model"][score]) for score, values in own.items()}
        for name, own in losses.items()
    }


def _views(result: Assessment) -> list[dict[str, Any]]:
    """How often each view decides, and the error on those of its findings that have a grade."""
    cases, views = result.subject, []
    for view, known in finding_ranks(cases, result.scale).items() if result.by_view else ():
        errors = np.abs(result.by_view[view].ranks - known)[known != UNKNOWN]
        views.append(
            {
                "name": view,
                "present": len(np.unique(cases.case_index(view))),
                "decides": int((result.drivers[0] == view).sum()),
                "graded": len(errors),
                "mae": float(errors.mean()) if len(errors) else None,
            }
        )
    return views
