"""Time and error of JointMOL on awkward simulated data, beside 300 rounds of LightGBM."""

import resource

import lightgbm as lgb
import numpy as np
import pandas as pd
from harness import apart, arguments, kept, print_table, timed
from speed import ratio, side_by_side

from molcore import Cases, JointMOL
from molcore.errors import collected_warnings


def rough(X):
    """Steps and a chequerboard, which no polynomial of low degree fits."""
    chequer = (np.floor(3 * X[:, 0]) + np.floor(3 * X[:, 1])) % 2
    return chequer + np.floor(4 * X[:, 2]) / 2 + (X[:, 3] > 0.7)


def smooth(X):
    return 2 * X[:, 0] + X[:, 1 % X.shape[1]] * (1 + X[:, 2 % X.shape[1]])


def simulate(n, n_views, width, score, n_grades=5):
    """Twice n cases. Each view is absent in a tenth of them, and the grades are about even."""
    rng, tables, worst = np.random.default_rng(0), {}, np.zeros(2 * n)
    for view in range(n_views):
        owner = np.flatnonzero((rng.random(2 * n) < 0.9) | (view == 0))
        X = rng.random((len(owner), width))
        worst[owner] = np.maximum(worst[owner], score(X) + rng.normal(0, 0.15, len(X)))
        tables[f"v{view}"] = pd.DataFrame(X, index=owner).assign(case=owner)
    y = np.searchsorted(np.quantile(worst, np.arange(1, n_grades) / n_grades), worst)
    return Cases.from_findings(tables, "case", pd.RangeIndex(2 * n)), y


RACES = {
    "rough": ("100,000 cases, rough boundaries", (100_000, 2, 4, rough)),
    "wide": ("2 views of 200 features, 4,000 cases", (4_000, 2, 200, smooth)),
    "views": ("30 views of 3 features, 6,000 cases", (6_000, 30, 3, smooth)),
}
LIMITS = {
    "most-grades": ("100 grades, 3,000 cases", (3_000, 2, 3, smooth, 100)),
    "most-views": ("200 views, 3,000 cases", (3_000, 200, 2, smooth)),
    "most-features": ("10,000 features, 1,000 cases", (1_000, 1, 9_999, smooth)),
}


def race(shape, with_rival):
    (cases, y), n = simulate(*shape), shape[0]
    train, test = cases[:n], cases[n:]

    def joint():
        return JointMOL(random_state=0).fit(train, y[:n]).predict(test)

    def rival():
        params = {"objective": "multiclass", "num_class": y.max() + 1, "verbose": -1}
        booster = lgb.train(params, lgb.Dataset(side_by_side(train), y[:n]), 300)
        return (booster.predict(side_by_side(test)).cumsum(axis=1) < 0.5).sum(axis=1)

    with collected_warnings():
        results = [timed(method) for method in (joint, rival)[: 1 + with_rival]]
    return [[seconds, np.abs(grades - y[n:]).mean()] for seconds, grades in results]


def text(n_findings):
    """Seconds and peak GB. Notes have 40 words of a Zipf vocabulary, and two make a case."""
    rng = np.random.default_rng(0)
    words = rng.zipf(1.2, (n_findings, 40)) % 20_000
    score = (rng.normal(size=20_000)[words].sum(axis=1) / 6).reshape(-1, 2).max(axis=1)
    notes = [" ".join(f"w{word}" for word in row) for row in words.tolist()]
    table = pd.DataFrame({"case": np.arange(n_findings) // 2, "note": notes})
    cases = Cases.from_findings({"v": table}, "case", types={"note": "text"})
    y = np.searchsorted(np.quantile(score, [0.4, 0.7, 0.9]), score)
    seconds, _ = timed(JointMOL(random_state=0).fit, cases, y)
    return [seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6]


def rows(names, _):
    for name in names:
        if name in RACES:
            (ours, error), (rival, rival_error) = kept(
                ("awkward", name), race, RACES[name][1], True
            )
            yield RACES[name][0], ratio(ours, rival), f"{error:.3f} / {rival_error:.3f}"
        elif name in LIMITS:
            ((seconds, error),) = kept(("awkward", name), race, LIMITS[name][1], False)
            yield LIMITS[name][0], f"{seconds:.0f} s", error
        else:
            small, large = (kept(("awkward", name, n), apart, text, n) for n in (20_000, 200_000))
            yield f"200,000 texts / 20,000 (peak {large[1]:.1f} GB)", ratio(large[0], small[0]), ""


if __name__ == "__main__":
    print_table(
        ["Data", "Time, ours / LightGBM's", "MAE, ours / LightGBM's"],
        rows(*arguments(__doc__, ["text", *RACES, *LIMITS], 1)),
    )
