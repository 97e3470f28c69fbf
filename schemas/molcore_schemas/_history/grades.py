"""The features that a case gets from the earlier grades of its thing."""

from __future__ import annotations

from typing import Any

import numpy as np

from molcore_schemas._history.lookup import Lookup

LAST_GRADES = ("last grade", "grade before last", "third last grade")
WORST, MEAN, COUNT = "worst grade", "mean grade", "earlier grades"
RECENT = {"mean of last 7 grades": 7, "mean of last 30 grades": 30}
SINCE = "since last grade"


def grade_features(
    cases: Lookup, ranks: np.ndarray, thing: np.ndarray, moment: np.ndarray
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Ranks, with -1 for none, and numbers, with NaN, for each `thing` at its `moment`.

    `ranks` are those of `cases`. Cases of one moment have no order, so they count as one, with
    the worst of their grades.
    """
    opens = np.flatnonzero(cases.opens_moment)
    visits, ranks = (
        Lookup(cases.thing[opens], cases.moment[opens]),
        np.maximum.reduceat(ranks, opens),
    )
    first, until = visits.first(thing), visits.until(thing, moment)
    count, totals = until - first, np.append(0, ranks.cumsum())

    def back(values: np.ndarray, n: int, none: float) -> np.ndarray:
        return np.append(values, none)[np.where(count >= n, until - n, -1)]

    def mean(n: np.ndarray) -> np.ndarray:
        return np.asarray((totals[until] - totals[until - n]) / np.where(n, n, np.nan))

    # Each thing's ranks are lifted above those before it, so that one running maximum serves all.
    lift = visits.first(visits.thing) * (ranks.max(initial=0) + 1)
    grades = {name: back(ranks, n, -1) for n, name in enumerate(LAST_GRADES, 1)}
    grades[WORST] = back(np.maximum.accumulate(ranks + lift) - lift, 1, -1)
    numbers = {name: mean(np.minimum(count, n)) for name, n in RECENT.items()}
    numbers |= {MEAN: mean(count), COUNT: count.astype(float)}
    return grades, numbers | {SINCE: moment - back(visits.moment, 1, np.nan)}
