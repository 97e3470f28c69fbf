"""How many severe cases are caught, at what cost, and whether the promises held."""

from typing import Any

import numpy as np
import pandas as pd

from molcore.internal import catch_curve, chances_above, promises, share_interval
from molcore_flows._evaluating.sitting import Sitting

ENOUGH_SEVERE = 20
AIMS = (0.5, 0.8, 0.9, 0.95)
CURVE_POINTS = 101
SURE = 0.99
"""A promise is called broken only if its failures are too many with this confidence."""


def severe_rank(sitting: Sitting) -> int:
    """The flag's grade; or else the most severe that enough cases reach, or that any does."""
    if flag := getattr(sitting.model, "decisions_", {}).get("flag"):
        return int(flag.rank_)
    truth = np.sort(sitting.truth)
    enough = truth[-min(ENOUGH_SEVERE, len(truth))]
    return int(max(enough if enough > truth[0] else truth[truth > truth[0]].min(initial=99), 1))


def catching(sitting: Sitting) -> dict[str, Any] | None:
    """What the model picks out, and for each model the curve of catches against inspections.

    It is None unless some cases are severe and some are not.
    """
    result, rank = sitting.result, severe_rank(sitting)
    if not 0 < (severe := sitting.truth >= rank).sum() < len(severe):
        return None
    picked = result.decisions.get("flag", result.ranks >= rank)
    caught, curves = int((picked & severe).sum()), {}
    # Unusual cases are flagged whatever their risk, and the rival gets the same help.
    first = pd.notna(result.decisions.get("unusual")) & ("flag" in result.decisions)
    for name, each in {"model": result, "flat": sitting.rivals.get("flat")}.items():
        if each is not None:
            inspected, found = catch_curve(chances_above(each.proba)[:, rank - 1] + first, severe)
            grid = np.linspace(0, 1, CURVE_POINTS) ** 2
            curves[name] = {
                "points": np.column_stack([grid, np.interp(grid, inspected, found)]).tolist(),
                "to_catch": [_inspections(inspected, found, aim) for aim in AIMS],
                "to_match": _inspections(inspected, found, caught / severe.sum()),
                "caught_alike": float(np.interp(picked.mean(), inspected, found)),
            }
    return {
        "grade": result.scale.tolist()[rank],
        "highest": rank == len(result.scale) - 1,
        "cases": int(severe.sum()),
        "flagged": "flag" in result.decisions,
        "picked": int(picked.sum()),
        "caught": caught,
        "aims": AIMS,
        "curves": curves,
    }


def _inspections(inspected: np.ndarray, found: np.ndarray, aim: float) -> float:
    """The least share of cases to inspect, to catch the share `aim` of the severe ones."""
    end = max(int(np.searchsorted(found, aim - 1e-12)), 1)
    return float(np.interp(aim, found[end - 1 : end + 1], inspected[end - 1 : end + 1])) * (aim > 0)


def kept_promises(sitting: Sitting) -> list[dict[str, Any]]:
    """Each promise beside its outcome. The verdict is held, near, broken or untested.

    The verdict is about these very cases. The interval is about others, and allows for groups.
    """
    rows = []
    for key, promise in promises(sitting.model, sitting.result, sitting.truth).items():
        failures, groups = promise.failures[promise.among], sitting.groups[promise.among]
        row = {"decision": key, "words": promise.words, "allowed": promise.allowed}
        row |= {"failures": int(failures.sum()), "among": len(failures), "verdict": "untested"}
        if len(failures):
            broken = share_interval(failures, np.arange(len(failures)), SURE)[0] > promise.allowed
            held = failures.mean() <= promise.allowed
            row["verdict"] = "held" if held else "broken" if broken else "near"
            row["interval"] = share_interval(failures, groups, 0.975)
        price = None if promise.price is None else float(promise.price.mean())
        rows.append(row | {"price": price, "price_words": promise.price_words})
    return rows
