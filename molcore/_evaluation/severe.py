"""How many severe cases are caught, for how many inspections, and whether promises held."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from molcore._assessment import Assessment
from molcore._evaluation.scores import ScoredCases, catch_curve
from molcore._privacy import is_common
from molcore._statistics import Estimate, share_interval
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
            is_uneven = has_weak_spot and of_misses and part is None
            row: dict[str, Any] = {
                "decision": key,
                "part": part,
                "words": promise.words,
                "allowed": promise.allowed,
                "failures": int(failures.sum()),
                "among": len(failures),
                "verdict": _verdict(failures, promise.allowed, is_uneven),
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


SHARES = (0.05, 0.1, 0.25, 0.5)
SHARE_BY_PERIOD = 0.25
MOST_PERIODS = 12
PERIODS = {"D": "%Y-%m-%d", "W": "Week to %Y-%m-%d", "M": "%Y-%m", "Q": "%Y, quarter %q", "Y": "%Y"}
ROUNDS = {"D": "day", "W": "week", "M": "month", "Q": "quarter", "Y": "year"}
FEWEST_IN_ROUND = 10


def budget(test: ScoredCases, habits: pd.DataFrame) -> dict[str, Any] | None:
    """How many severe cases a budget of visits finds, by the forecast and by an office's habits.

    It is None unless some cases are severe and some are not.
    `habits` has each case's `last` rank or -1, the time `since` that grade, and its `moment`.
    An office cannot save this week's visits for a worse week, so each round of the test, such as
    a week, gets the same share of its cases visited.
    """
    severe = test.severe
    last = habits["last"].to_numpy()
    if severe.all() or not severe.any():
        return None
    known = last >= 0
    orders = {
        "model": test.priority(),
        "last": np.where(known, last, np.mean(last[known]) if known.any() else 0),
        "overdue": habits["since"].fillna(np.inf).to_numpy(),
        "random": np.zeros(len(last)),
    }
    unit, rounds = _rounds(habits["moment"])

    def found(share: float) -> pd.DataFrame:
        """For each case and each order of visits, the chance that a severe case is found there."""
        visits = {name: visited(priority, rounds, share) for name, priority in orders.items()}
        return pd.DataFrame(visits).mul(severe, axis=0)

    def row(counts: pd.DataFrame, share: float) -> dict[str, Any]:
        totals = {"cases": len(counts), "severe": int(severe[counts.index].sum())}
        return totals | {"visits": share * len(counts), "found": counts.sum().to_dict()}

    usual = found(SHARE_BY_PERIOD)
    best = max(("last", "overdue"), key=lambda name: usual[name].sum())
    lead = Estimate.of_cases((usual["model"] - usual[best]).to_numpy(), test.groups)
    periods = list(usual.groupby(_periods(habits["moment"]), sort=False))
    periods.sort(key=lambda period: habits["moment"][period[1].index[0]])
    return {
        "round": unit,
        "rows": [row(found(share), share) | {"share": share} for share in SHARES],
        "share": SHARE_BY_PERIOD,
        "best_habit": best,
        "clear": bool(np.isfinite(lead.error) and lead.interval[0] > 0),
        "periods": [
            row(counts, SHARE_BY_PERIOD) | {"period": name}
            for name, counts in periods
            if is_common(counts.index, test.groups)
        ],
        "with_history": int(known.sum()),
        "same_as_last": int((last == test.truth).sum()),
        "right_with_history": int((test.result.ranks == test.truth)[known].sum()),
    }


def visited(priority: np.ndarray, rounds: np.ndarray, share: float) -> np.ndarray:
    """Each case's chance of a visit, if that share of each round is visited and ties are drawn."""
    within = pd.Series(priority).groupby(rounds)
    first, last = (within.rank(method=end, ascending=False) for end in ("min", "max"))
    left = share * within.transform("size") - (first - 1)
    return np.asarray((left / (last - first + 1)).clip(0, 1))


def _rounds(moments: pd.Series) -> tuple[str | None, np.ndarray]:
    """The shortest periods in which there are enough cases to choose among."""
    if moments.dtype.kind != "M":
        codes = pd.factorize(moments)[0]
        enough = len(codes) >= FEWEST_IN_ROUND * (codes.max() + 1)
        return ("period", codes) if enough else (None, np.zeros_like(codes))
    # Cases that are dated by the month have no days or weeks.
    are_months = (moments == moments.dt.to_period("M").dt.start_time).all()
    for unit, name in ROUNDS.items():
        if are_months and unit in "DW":
            continue
        codes = pd.factorize(moments.dt.to_period(unit))[0]
        if len(codes) >= FEWEST_IN_ROUND * (codes.max() + 1):
            return name, codes
    return None, np.zeros_like(codes)


def _periods(moments: pd.Series) -> pd.Series:
    """The name of each case's period, of which there are at most MOST_PERIODS."""
    if moments.dtype.kind == "M":
        for unit, form in PERIODS.items():
            periods = moments.dt.to_period(unit)
            if periods.nunique() <= MOST_PERIODS or unit == "Y":
                return periods.map({period: period.strftime(form) for period in periods.unique()})
    places = moments.rank(method="dense") - 1
    parts = moments.groupby(places * min(1, MOST_PERIODS / (places.max() + 1)) // 1)
    low, high = (parts.transform(end).map("{:.12g}".format) for end in ("min", "max"))
    return low.where(low == high, low + " to " + high)
