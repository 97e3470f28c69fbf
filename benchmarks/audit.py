"""With 3% of the grades made wrong, the share of them in an audit's list of that length."""

from dataclasses import replace

import numpy as np
from harness import RECORDS, arguments, kept, print_table, real_data

from molcore.errors import collected_warnings
from molcore.internal import sample
from molcore_flows._fitting.recipe import Recipe
from molcore_flows._reviewing.audit import doubts
from molcore_schemas.internal import ModelSpec

WRONG, MOST_CASES = 0.03, 2_000
SETTINGS = ModelSpec(base="sparse-linear")  # the default scorer takes many times as long


def spoilt(name, seed):
    """The cases, with some given another grade at random, and the positions of those."""
    data, rng = real_data(name), np.random.default_rng(seed)
    data = data[sample(len(data), MOST_CASES, rng)]
    wrong, ranks = rng.choice(len(data), round(WRONG * len(data)), replace=False), data.ranks
    ranks[wrong] = (ranks[wrong] + rng.integers(1, len(data.scale), len(wrong))) % len(data.scale)
    return replace(data, cases=data.cases.with_finding_grades(None), low=ranks, high=ranks), wrong


def found(name, seed):
    data, wrong = spoilt(name, seed)
    views = dict.fromkeys(data.cases.views)
    recipe = Recipe.resolve(SETTINGS, views, data.scale, seed)
    with collected_warnings():
        listed = doubts(data, recipe, np.ones(len(data), dtype=bool))["position"][: len(wrong)]
    return float(np.isin(wrong, listed).mean())


if __name__ == "__main__":
    names, seeds = arguments(__doc__, RECORDS, seeds=1)
    rows = ((n, np.mean([kept(("audit", n, s), found, n, s) for s in seeds])) for n in names)
    print_table(["Data", "Share of the wrong grades that is listed"], rows)
