"""The first picks, which no model guides, beside random choice."""

from functools import cache

import numpy as np
from harness import WITH_PIECES, arguments, example_data, kept, print_table, real_data

from molcore import Cases, JointMOL
from molcore.active import suggest
from molcore.errors import collected_warnings
from molcore.evaluation import Estimate, ranked_probability_scores
from molcore.internal import group_split, sample

NAMES = ["terms", "advisories", "browser", "knees", "magnets", "food", "cbis-ddsm", "crashes"]
SIZES = (20, 50, 100)
MOST_CASES = 1_000


@cache
def graded_cases(name):
    """The cases, with no column cut into pieces, their ranks and their groups."""
    data = example_data(name) if name in WITH_PIECES else real_data(name)
    cases = data.cases.with_finding_grades(None)
    whole = Cases(cases.by_view, cases.ids, cases.groups, cases.types, cases.encoders)
    return whole, data.own_low, data.group_codes


def curve(name, strategy, seed):
    cases, ranks, groups = graded_cases(name)
    rng = np.random.default_rng(seed)
    sides = group_split(groups, 0.3, rng)
    pool, test = (rows[sample(len(rows), MOST_CASES, rng)] for rows in sides)
    scores = []
    with collected_warnings():
        picks = suggest(None, cases[pool], max(SIZES), strategy=strategy, random_state=seed)
        for size in SIZES:
            graded = pool[picks["position"][:size]]
            model = JointMOL("sparse-linear", scale=range(ranks.max() + 1), random_state=seed)
            proba = model.fit(cases[graded], ranks[graded]).predict_proba(cases[test])
            scores.append(float(ranked_probability_scores(proba, ranks[test]).mean()))
    return scores


def row(name, seeds):
    picked, random = (
        np.array([kept(("first", name, strategy, s), curve, name, strategy, s) for s in seeds])
        for strategy in ("dominance", "random")
    )
    pairs = zip(picked.mean(axis=0), random.mean(axis=0), strict=True)
    gap = Estimate.of_repeats((picked - random).mean(axis=1))
    change = f"{gap.mean / random.mean():+.1%}" + ("*" if gap.p_value < 0.05 else "")
    return name, *(f"{ours:.3f} / {theirs:.3f}" for ours, theirs in pairs), change


if __name__ == "__main__":
    names, seeds = arguments(__doc__, NAMES, seeds=10)
    header = ["RPS, picked / random", *(f"{size} grades" for size in SIZES), "Change"]
    print_table(header, (row(name, seeds) for name in names))
