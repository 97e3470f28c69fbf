"""How good a model is on cases that it has not seen, as plain values for MLflow and the report."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from molcore import Assessment, Cases
from molcore.internal import LOSSES, UNKNOWN, confusion_of_ranks, finding_ranks
from molcore.metrics import Loss
from molcore_flows._training.fitting import Examples
from molcore_flows._training.importance import feature_importance
from molcore_flows._training.statistics import Estimate
from molcore_schemas.internal import describe_finding

RARELY = 0.02
FEWEST_TO_JUDGE = 20
WORST_SHOWN = 8
CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, float]
    details: dict[str, Any]
    warnings: list[str]


def evaluate(
    model: Any, test: Examples, rivals: dict[str, np.ndarray], loss: Loss, seed: int
) -> Evaluation:
    """`test` holds scorable cases with all their findings' grades; `rivals` are other ranks."""
    truth, result = test.ranks, model.assess(test.cases)
    ranks, proba = result.ranks, result.proba
    confusion = confusion_of_ranks(truth, ranks, len(test.scale))
    errors = np.abs(ranks - truth)
    calibration = _calibration(proba, truth)
    metrics = {name: each.of_confusion(confusion) for name, each in LOSSES.items()}
    metrics |= {
        f"{name}_mae": float(np.abs(other - truth).mean()) for name, other in rivals.items()
    }
    metrics["under_grading"] = float((ranks < truth).mean())
    metrics["calibration_error"] = sum(
        b["count"] * abs(b["said"] - b["happened"]) for b in calibration
    ) / sum(b["count"] for b in calibration)
    taken = loss.name in metrics and loss.name not in LOSSES
    metrics[f"{loss.name}_loss" if taken else loss.name] = loss.of_confusion(confusion)
    details = {
        "cases": len(test),
        "confusion": confusion.tolist(),
        "calibration": calibration,
        "errors": {
            name: _error_summary(np.abs(other - truth), errors, test.groups)
            for name, other in {"model": ranks, **rivals}.items()
        },
        "by_views": _by_views(test.cases, ranks - truth),
        "importance": feature_importance(model, test, np.random.default_rng(seed)),
        "worst": _worst(model, test, ranks, proba),
        "views": [],
    }
    warnings = []
    if model.capabilities.findings:
        views = details["views"] = _views(result)
        if graded := [view for view in views if view["graded"]]:
            mean = np.average([v["mae"] for v in graded], weights=[v["graded"] for v in graded])
            metrics["finding_mae"] = float(mean)
        warnings = [
            f"View {v['name']!r} decides only {v['decides']} of the {v['present']:,} test cases "
            "that have it. Little can be learned about such a view, so distrust its grades."
            for v in views
            if v["present"] >= FEWEST_TO_JUDGE and v["decides"] < RARELY * v["present"]
        ]
    return Evaluation(metrics, details, warnings)


def _error_summary(errors: np.ndarray, own: np.ndarray, groups: np.ndarray) -> dict[str, Any]:
    """`lead` bounds how much lower the model's error is; None where one group gives no bounds."""

    error, lead = (Estimate.of_cases(values, groups) for values in (errors, errors - own))
    bounded = np.isfinite(error.error)
    return {
        "mae": error.mean,
        "interval": error.loss_interval if bounded else None,
        "lead": lead.interval if bounded else None,
    }


def _calibration(proba: np.ndarray, truth: np.ndarray) -> list[dict[str, Any]]:
    """The stated chance of "above k" against how often it was so, over all thresholds."""
    said = np.clip(1 - np.cumsum(proba, axis=1)[:, :-1], 0, 1)
    happened = truth[:, None] > np.arange(said.shape[1])
    bins = np.minimum(said * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return [
        {
            "said": float(said[at].mean()),
            "happened": float(happened[at].mean()),
            "count": int(at.sum()),
        }
        for at in (bins == b for b in range(CALIBRATION_BINS))
        if at.any()
    ]


def _by_views(cases: Cases, signed_errors: np.ndarray) -> list[dict[str, Any]]:
    patterns, which, counts = np.unique(
        cases.counts() > 0, axis=0, return_inverse=True, return_counts=True
    )
    return [
        {
            "views": [
                view for view, present in zip(cases.views, patterns[p], strict=True) if present
            ],
            "cases": int(counts[p]),
            "mae": float(np.abs(signed_errors[which == p]).mean()),
            "under": float((signed_errors[which == p] < 0).mean()),
        }
        for p in np.argsort(-counts, kind="stable")[:12]
    ]


def _views(result: Assessment) -> list[dict[str, Any]]:
    cases, drivers, views = result.subject, result.drivers[0], []
    for view, known in finding_ranks(cases, result.scale).items():
        errors = np.abs(result.by_view[view].ranks - known)[known != UNKNOWN]
        views.append(
            {
                "name": view,
                "present": len(np.unique(cases.case_index(view))),
                "decides": int((drivers == view).sum()),
                "graded": len(errors),
                "mae": float(errors.mean()) if len(errors) else None,
            }
        )
    return views


def _worst(
    model: Any, test: Examples, ranks: np.ndarray, proba: np.ndarray
) -> list[dict[str, Any]]:
    """The largest errors: under-grading first among equals, then the most confident."""
    signed = ranks - test.ranks
    order = np.lexsort((proba[np.arange(len(test)), test.ranks], signed, -np.abs(signed)))
    misses = []
    for row in order[: min(WORST_SHOWN, np.count_nonzero(signed))]:
        case = test.cases[[row]]
        findings = pd.DataFrame(
            [
                (v, describe_finding(r))
                for v in case.views
                for r in case.findings(v).to_dict("records")
            ],
            columns=["view", "features"],
        )
        if model.capabilities.findings:
            findings = findings.join(model.assess(case).findings[["grade", "responsibility"]])
            findings = findings.sort_values("responsibility", ascending=False, kind="stable")
        misses.append(
            {
                "case": ", ".join(map(str, case.ids.to_frame().iloc[0])),
                "truth": test.scale[test.ranks[row]],
                "predicted": test.scale[ranks[row]],
                "under": bool(signed[row] < 0),
                "findings": findings.head(6).to_dict("records"),
                "more": max(0, len(findings) - 6),
            }
        )
    return misses
