"""Learning curves of each way to choose cases. Writes docs/images/active-learning.png."""

from dataclasses import replace
from functools import cache

import numpy as np
from harness import ROOT, arguments, fitted, kept, of_simulated, print_table, real_data
from matplotlib.figure import Figure
from skactiveml.classifier import SklearnClassifier
from skactiveml.pool import Badge, Falcun
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

from molcore import JointMOL
from molcore.datasets import make_synthetic
from molcore.internal import Segments, ViewEncoder, group_split, sample
from molcore.joint import KernelScorer
from molcore.metrics import LOSSES
from molcore_flows._experiments.curves import draw, learning_curve, picker, summarise

REAL = ("food", "cbis-ddsm", "air-quality", "knees", "advisories", "crashes")
SIMULATED = ("C2,5H3,5", "H3,5C2,5H3,5", "H2,5H2,5")
MOST_CASES, FLAT_WIDTH = 2_000, 64
REAL_SIZES, FURTHER = (50, 100, 150, 200, 250, 300), (400, 500, 600)
SIMULATED_SIZES = (30, 60, 100, 150, 200, 300)
SCORERS = {"air-quality": KernelScorer(40)}
RIVALS = {"Badge": Badge, "Falcun": Falcun}


@cache
def pool_and_test(name, seed):
    if name in SIMULATED:
        draws = ((3_000, seed), (10_000, 10_000 + seed))
        return [
            of_simulated(make_synthetic(name, n, single_view=0.4, random_state=s)) for n, s in draws
        ]
    data, rng = real_data(name), np.random.default_rng(seed)
    data = replace(data, cases=data.cases.with_finding_grades(None))
    sides = group_split(data.group_codes, 0.3, rng)
    return [data[rows[sample(len(rows), MOST_CASES, rng)]] for rows in sides]


@cache
def flat_features(name, seed):
    """A row for each case of the pool: counts, and the mean and largest of each encoded feature."""
    cases = pool_and_test(name, seed)[0].cases
    blocks = [np.log1p(cases.counts())]
    for view in cases.views:
        X = ViewEncoder.fit(cases, view).transform(cases.findings(view)).clip(-3, 3)
        findings = Segments(cases.case_index(view))
        for pooled in (
            findings.reduce(np.add, X) / findings.reduce(np.add, np.ones((len(X), 1))),
            findings.reduce(np.maximum, X),
        ):
            blocks.append(np.zeros((len(cases), X.shape[1])))
            blocks[-1][findings.owners] = pooled
    X = np.hstack(blocks)
    return PCA(min(FLAT_WIDTH, X.shape[1]), random_state=seed).fit_transform(X)


def flat_picker(name, seed, rival):
    """One of scikit-activeml's strategies, with a logistic regression on flat features."""
    X, ids = flat_features(name, seed), pool_and_test(name, seed)[0].cases.ids

    def pick(model, pool, graded, n, seed):
        y = np.full(len(X), np.nan)
        y[ids.get_indexer(graded.cases.ids)] = graded.ranks
        classifier = SklearnClassifier(LogisticRegression(max_iter=300), classes=pool.scale)
        picks = RIVALS[rival](random_state=seed).query(X, y, classifier, batch_size=n)
        return pool.cases.ids.get_indexer(ids[picks])

    return pick


def sizes_of(name, strategy):
    if name in SIMULATED:
        return SIMULATED_SIZES
    return REAL_SIZES + FURTHER if strategy == "random" else REAL_SIZES


def curve(name, strategy, seed):
    pool, test = pool_and_test(name, seed)
    rival = strategy in RIVALS
    pick = flat_picker(name, seed, strategy) if rival else picker(strategy)
    # Hundreds of refits make the default scorer's race too slow, so this is the one it starts with.
    scorer = "kernel" if name in SIMULATED else SCORERS.get(name, "sparse-linear")

    def fit(graded):
        return fitted(graded, JointMOL(scorer, scale=pool.scale, random_state=seed))

    return learning_curve(fit, pool, test, pick, sizes_of(name, strategy), seed, LOSSES["mae"])


def curves(name, strategy, seeds, score):
    runs = (kept(("active", name, strategy, s), curve, name, strategy, s) for s in seeds)
    return np.array([run[score] for run in runs])


def against_random(found):
    return f"{found['against_random']:+.4f}" + ("*" if found["p"] < 0.05 else "")


def saved(found):
    return "{:.0f} ({:.0f} to {:.0f})".format(
        found["labels_saved"], *found["labels_saved_interval"]
    )


def real_row(name, seeds, axes):
    """The best rival is chosen on the very seeds that are shown, which favours it."""
    found = {s: curves(name, s, seeds, "rps") for s in ("default", "random", *RIVALS)}
    further = found["random"].mean(axis=0)
    summary = summarise({s: rps[:, : len(REAL_SIZES)] for s, rps in found.items()}, REAL_SIZES)
    best = min(RIVALS, key=lambda rival: summary[rival]["against_random"])
    draw(axes, {s: summary[s] for s in ("default", "random", best)}, REAL_SIZES, "RPS").legend()
    axes.plot(sizes_of(name, "random"), further, "k")
    axes.set_title(name)
    ours, theirs = summary["default"], summary[best]
    at_300 = [summary[s]["mean"][-1] for s in ("default", best, "random")]
    rps = [f"{value:.4f}" for value in (*at_300, further[-1])]
    return name, *rps, against_random(ours), f"{against_random(theirs)} ({best})", saved(ours)


def simulated_row(name, seeds):
    found = {s: curves(name, s, seeds, "loss") for s in ("default", "random")}
    ours, random = summarise(found, SIMULATED_SIZES).values()
    reach = "never" if (n := ours["labels_to_match_random"]) is None else f"{n:.0f}"
    return name, ours["mean"][-1], random["mean"][-1], against_random(ours), reach


def main():
    names, seeds = arguments(__doc__, [*REAL, *SIMULATED], seeds=5)
    figure = Figure(figsize=(13, 7.5), layout="constrained")
    real = [name for name in names if name in REAL]
    print_table(
        [
            *("Data", "Default, 300", "Rival, 300", "Random, 300", "Random, 600"),
            *("Default - random", "Rival - random", "Labels saved"),
        ],
        (real_row(n, seeds, a) for n, a in zip(real, figure.subplots(2, 3).flat, strict=False)),
    )
    if len(real) == len(REAL):
        figure.savefig(ROOT / "docs" / "images" / "active-learning.png", dpi=80)
    print_table(
        ["Data", "Default, 300", "Random, 300", "Default - random", "Labels to match random's 300"],
        (simulated_row(name, seeds) for name in names if name in SIMULATED),
    )


if __name__ == "__main__":
    main()
