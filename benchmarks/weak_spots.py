"""How often a planted weak spot is named, and one that is not there. The cases are simulated.

A test has 600 severe cases, of which a fifth are missed three times as often as the others, or no
more often. Eight further features have no bearing on the misses.
"""

import numpy as np
import pandas as pd
from harness import kept, print_table
from scipy import stats

from molcore import Assessment, Cases
from molcore._evaluation.scores import ScoredCases
from molcore._evaluation.weak_spots import weak_spots

RUNS = 200


def simulated(rng, n_severe, factor, miss_rate):
    n = 2 * n_severe
    table = pd.DataFrame(rng.normal(size=(n, 4)), columns=list("abcd"))
    table[list("efghi")] = rng.integers([5, 3, 8, 15, 30], size=(n, 5)).astype(str)
    truth, weak = np.arange(n) % 2, table["e"] == "0"
    missed = np.where(weak, factor, 1) * miss_rate / (0.8 + 0.2 * factor)
    risk = stats.norm.cdf(rng.normal(size=n) + np.where(truth, -stats.norm.ppf(missed), -1))
    cases, proba = Cases.from_wide(table, {"v": list(table)}), np.column_stack([1 - risk, risk])
    return ScoredCases(None, Assessment(cases, np.arange(2), 1 * (risk > 0.5), proba, {}), truth, 1)


def share_named(factor, miss_rate):
    rng, named = np.random.default_rng(1), 0
    for _ in range(RUNS):
        train, test = (simulated(rng, n, factor, miss_rate) for n in (2400, 600))
        spots = weak_spots(train, test, list("abcdefghi")).spots
        named += any(factor == 1 or 'e is "0"' in spot["where"] for spot in spots)
    return named / RUNS


if __name__ == "__main__":
    rows = (
        [f"{rate:.0%}", *(kept(("weak", f, rate), share_named, f, rate) for f in (3, 1))]
        for rate in (0.1, 0.14, 0.2)
    )
    print_table(["Missed in all", "Planted spot named", "A spot named where there is none"], rows)
