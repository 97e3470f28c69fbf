"""Learning curves of each way to choose cases. Writes docs/images/active-learning.png."""

import numpy as np
from harness import ROOT, arguments, kept, of_simulated, print_table, real_data
from matplotlib.figure import Figure
from skactiveml.classifier import SklearnClassifier
from skactiveml.pool import UncertaintySampling
from sklearn.ensemble import RandomForestClassifier

from molcore import JointMOL
from molcore.datasets import SYNTHETIC_SETS, make_synthetic
from molcore.internal import CRITERIA, embed, group_split, sample
from molcore.joint import KernelScorer
from molcore_flows._suggesting.curves import draw, learning_curve, picker, summarise
from molcore_plugins import load_registry

POOL = 3_000
LONG, SHORT = (30, 50, 70, 90, 110, 130, 150, 175, 200, 250, 300), (30, 60, 100, 150, 200, 300)
SIZES = {
    "C2,5H3,5": LONG,
    "H3,5C2,5H3,5": LONG,
    "H2,5H2,5": SHORT,
    "cbis-ddsm": (30, 100, 200, 300),
    "air-quality": (30, 100, 200, 300),
    "musk1": (10, 20, 35, 50),
    "elephant": (10, 30, 60, 100),
}
STRATEGIES = ("default", "random", "weighted-sum", *CRITERIA, "scikit-activeml")


def flat_uncertainty(model, pool, graded, n, seed):
    """scikit-activeml's margin sampling with a random forest, on the views side by side."""
    X = np.vstack([embed(part.cases, model.encoders_) for part in (graded, pool)])
    y = np.append(graded.ranks, np.full(len(pool), np.nan))
    forest = RandomForestClassifier(50, random_state=seed)
    classifier = SklearnClassifier(forest, classes=list(range(len(pool.scale))), random_state=seed)
    sampling = UncertaintySampling("margin_sampling", random_state=seed)
    return sampling.query(X, y, classifier, batch_size=n) - len(graded)


def pool_and_test(name, seed):
    if name in SYNTHETIC_SETS:
        draws = ((POOL, seed), (10_000, 10_000 + seed))
        return [
            of_simulated(make_synthetic(name, n, single_view=0.4, random_state=s)) for n, s in draws
        ]
    data, rng = real_data(name), np.random.default_rng(seed)
    return [data[rows[sample(len(rows), POOL, rng)]] for rows in group_split(data.groups, 0.3, rng)]


def curve(name, strategy, seed):
    pool, test = pool_and_test(name, seed)
    pick = flat_uncertainty if strategy == "scikit-activeml" else picker(strategy, load_registry())
    # Thousands of refits make the default scorer too slow, above all on the real data.
    model = JointMOL(
        KernelScorer(150 if name in SYNTHETIC_SETS else 40), scale=pool.scale, random_state=seed
    )
    return learning_curve(model, pool, test, pick, SIZES[name], seed)


def main():
    names, seeds = arguments(__doc__, list(SIZES), seeds=10)
    summaries = {}
    for name in names:
        curves = {
            strategy: np.array(
                [kept(("active", name, strategy, s), curve, name, strategy, s) for s in seeds]
            )
            for strategy in STRATEGIES
        }
        summaries[name] = summarise(curves, SIZES[name])

    def against_random(found):
        return f"{found['against_random']:+.3f}" + "*" * (found["p"] < 0.05)

    def reach(found):
        return "never" if (n := found["labels_to_match_random"]) is None else f"{n:.0f}"

    rows = (
        [n, SIZES[n][-1], s["random"]["mean"][-1], s["default"]["mean"][-1], reach(s["default"])]
        for n, s in summaries.items()
    )
    print_table(
        ["Data", "Labels", "Random", "Default", "Labels that the default needs to match random"],
        rows,
    )
    rows = (
        [s, *(against_random(summaries[n][s]) for n in names)] for s in STRATEGIES if s != "random"
    )
    print_table(["Strategy", *names], rows)

    if len(names) == len(SIZES):
        figure = Figure(figsize=(15, 7.5), layout="constrained")
        panels = figure.subplots(2, 4).ravel()
        for axes, name in zip(panels, names, strict=False):
            draw(axes, summaries[name], SIZES[name], "MAE").set_title(
                name + " (simulated)" * (name in SYNTHETIC_SETS)
            )
            means = np.array([found["mean"] for found in summaries[name].values()])
            axes.set_ylim(0.9 * means.min(), min(1.05 * means.max(), 2.5 * means.min()))
        panels[-1].axis("off")
        panels[-1].legend(*panels[0].get_legend_handles_labels(), loc="center")
        figure.savefig(ROOT / "docs" / "images" / "active-learning.png", dpi=75)


if __name__ == "__main__":
    main()
