"""The dominance ranking against its criteria alone, their weighted sum and random choice, on bags.

This is the kind of experiment of Wang and Kwong (2014). Every strategy has the same splits and the
same first bags, so the tests are paired.
"""

from functools import cache

import numpy as np
from harness import BAGS, arguments, fitted, kept, print_table, real_data

from molcore import JointMOL
from molcore.evaluation import Estimate
from molcore.metrics import LOSSES
from molcore_flows._experiments.curves import learning_curve, picker

SIZES = (6, 10, 14, 18, 22, 26, 30)
RIVALS = ("variance-reduction", "expected-loss", "diversity", "weighted-sum", "random")
SCORES = {"loss": "Share of bags wrong", "rps": "RPS"}


@cache
def pool_and_test(name, seed):
    """Two halves, each with the same share of positive bags."""
    data = real_data(name)
    shuffled = np.random.default_rng(seed).permutation(len(data))
    by_class = shuffled[np.argsort(data.ranks[shuffled], kind="stable")]
    return data[np.sort(by_class[::2])], data[np.sort(by_class[1::2])]


def curve(name, strategy, seed):
    pool, test = pool_and_test(name, seed)

    def fit(graded):
        return fitted(graded, JointMOL("kernel", scale=pool.scale, random_state=seed))

    return learning_curve(fit, pool, test, picker(strategy), SIZES, seed, LOSSES["mae"])


def mean_scores(name, strategy, seeds, score):
    """For each seed, the mean score over all sizes but the first, at which nothing was picked."""
    if name == "musk1":  # it has the fewest findings, so it is the quickest
        seeds = range(2 * len(seeds))
    runs = (kept(("dominance", name, strategy, s), curve, name, strategy, s) for s in seeds)
    return np.array([np.mean(run[score][1:]) for run in runs])


def row(label, names, seeds, score):
    def scores(strategy):
        return np.concatenate([mean_scores(name, strategy, seeds, score) for name in names])

    ours = scores("default")
    gaps = [Estimate.of_repeats(scores(rival) - ours) for rival in RIVALS]
    return label, ours.mean(), *(f"{gap.mean:+.3f} (p {gap.p_value:.3f})" for gap in gaps)


def main():
    names, seeds = arguments(__doc__, BAGS, seeds=5)
    rows = {name: [name] for name in names}
    if len(names) > 1:
        rows["Together"] = names
    for score, title in SCORES.items():
        print_table(
            [title, "Dominance", *(f"`{rival}`" for rival in RIVALS)],
            (row(label, among, seeds, score) for label, among in rows.items()),
        )


if __name__ == "__main__":
    main()
