"""With some grades made wrong, the share of them in an audit's list of that length.

The second figure is how many of the listed grades the audit expects to be wrong, as a share too.
"""

import numpy as np
from harness import RECORDS, arguments, kept, print_table, real_data

from molcore.errors import collected_warnings
from molcore.internal import sample
from molcore_flows._fitting.recipe import Recipe
from molcore_flows._reviewing.audit import doubts
from molcore_schemas import Dataset
from molcore_schemas.internal import ModelSpec

WRONG_SHARES = (0.03, 0.1)
MOST_CASES = 2_000
SETTINGS = ModelSpec(base="sparse-linear")  # the default scorer takes many times as long


def spoilt(name, share, seed):
    """The cases, with some given another grade at random, and the positions of those."""
    data, rng = real_data(name), np.random.default_rng(seed)
    data = data[sample(len(data), MOST_CASES, rng)]
    wrong = rng.choice(len(data), round(share * len(data)), replace=False)
    ranks = data.own_low.copy()
    ranks[wrong] = (ranks[wrong] + rng.integers(1, len(data.scale), len(wrong))) % len(data.scale)
    return Dataset.from_cases(data.cases.with_finding_grades(None), ranks, ranks, data.scale), wrong


def found(name, share, seed):
    data, wrong = spoilt(name, share, seed)
    views = dict.fromkeys(data.cases.views)
    recipe = Recipe.resolve(SETTINGS, views, data.scale, seed)
    with collected_warnings():
        listed = doubts(data, recipe, np.ones(len(data), dtype=bool))[: len(wrong)]
    return float(np.isin(wrong, listed["position"]).mean()), float(listed["chance_wrong"].mean())


def row(name, seeds):
    cells = [name]
    for share in WRONG_SHARES:
        runs = [kept(("audit", name, share, seed), found, name, share, seed) for seed in seeds]
        cells += np.mean(runs, axis=0).tolist()
    return cells


if __name__ == "__main__":
    names, seeds = arguments(__doc__, RECORDS, seeds=1)
    figures = [words for share in WRONG_SHARES for words in (f"Listed, of {share:.0%}", "Expected")]
    print_table(["Data", *figures], (row(name, seeds) for name in names))
