"""How many severe cases are caught, at what cost, and whether the promises held."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from molcore._assessment import Assessment
from molcore._evaluation.predictions import ScoredCases
from molcore._evaluation.scores import catch_curve
from molcore._statistics import share_interval
from molcore.decisions._base import promises

AIMS = (0.5, 0.8, 0.9, 0.95)
CURVE_POINTS = 101
SURE = 0.99
"""A promise is called broken only if its failures are too many with this confidence."""


def catching(test: ScoredCases, rivals: Mapping[str, Assessment]) -> dict[str, Any] | None:
    """What the model picks out, and for each model the curve of catches against inspections.

    It is None unless some cases are severe and some are not.
    """
    severe = test.severe
    picked = test.picked
    grades = test.result.scale.tolist()
    if severe.all() or not severe.any():
        return None
    caught = int((picked & severe).sum())
    curves = {}
    for name, result in {"model": test.result, **rivals}.items():
        inspected, found = catch_curve(test.priority(result), severe)
        grid = np.linspace(0, 1, CURVE_POINTS) ** 2
        curves[name] = {
            "points": np.column_stack([grid, np.interp(grid, inspected, found)]).tolist(),
            "to_catch": [_inspections(inspected, found, aim) for aim in AIMS],
            "to_match": _inspections(inspected, found, caught / severe.sum()),
            "caught_alike": float(np.interp(picked.mean(), inspected, found)),
        }
    return {
        "grade": grades[test.severe_rank],
        "rank": test.severe_rank,
        "flagged": test.flagging,
        "cases": int(severe.sum()),
        "picked": int(picked.sum()),
        "caught": caught,
        "interval": share_interval(picked[severe], test.groups[severe], 0.975),
        "picked_by_grade": np.bincount(test.truth[picked], minlength=len(grades)).tolist(),
        "aims": AIMS,
        "curves": curves,
    }


def _inspections(inspected: np.ndarray, found: np.ndarray, aim: float) -> float:
    """The least share of cases to inspect, to catch the share `aim` of the severe ones."""
    if aim <= 0:
        return 0.0
    end = max(int(np.searchsorted(found, aim - 1e-12)), 1)
    return float(np.interp(aim, found[end - 1 : end + 1], inspected[end - 1 : end + 1]))


def kept_promises(test: ScoredCases, has_weak_spot: bool) -> list[dict[str, Any]]:
    """Each promise beside its outcome. The verdict is held, uneven, near, broken or untested.

    The verdict is about these very cases. The interval is about others, and allows for groups.
    A promise about missed cases that holds on the whole is uneven beside a weak spot.
    """
    rows = []
    for key, promise in promises(test.model, test.result, test.truth).items():
        of_misses = np.array_equal(promise.failures & promise.among, test.missed)
        for part in (None, *promise.parts):
            among = promise.among if part is None else promise.among & promise.parts[part]
            failures = promise.failures[among]
            row: dict[str, Any] = {
                "decision": key,
                "part": part,
                "words": promise.words,
                "allowed": promise.allowed,
                "failures": int(failures.sum()),
                "among": len(failures),
                "verdict": _verdict(failures, promise.allowed, has_weak_spot and of_misses),
            }
            if len(failures):
                row["interval"] = share_interval(failures, test.groups[among], 0.975)
            row["price"] = None if part or promise.price is None else float(promise.price.mean())
            row["price_words"] = promise.price_words
            row["if_broken"] = promise.if_broken
            row["binding"] = promise.binding
            rows.append(row)
    return rows


def _verdict(failures: np.ndarray, allowed: float, is_uneven: bool) -> str:
    if not len(failures):
        return "untested"
    if failures.mean() <= allowed:
        return "uneven" if is_uneven else "held"
    least, _ = share_interval(failures, np.arange(len(failures)), SURE)
    return "broken" if least > allowed else "near"
