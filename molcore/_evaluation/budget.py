"""How many severe cases a budget of visits finds: by the forecast, and by an office's habits."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from molcore._evaluation.predictions import ScoredCases
from molcore._statistics import Estimate
from molcore.inspection._values import FEWEST_CASES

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
            if len(counts) >= FEWEST_CASES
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
    for unit, name in ROUNDS.items():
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
