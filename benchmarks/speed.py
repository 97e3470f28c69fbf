"""Speed of the learners, as ratios within one run with equal threads."""

import resource

import lightgbm as lgb
import numpy as np
from harness import arguments, kept, of_simulated, print_table, timed
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from molcore import BlendedMOL, CoordinateDescentMOL, JointMOL
from molcore.active import suggest
from molcore.datasets import make_synthetic
from molcore.ordinal import FrankHall
from molcore_flows._fitting.fitting import fit, tune
from molcore_flows._fitting.recipe import Recipe
from molcore_schemas.internal import ModelSpec

HARD, THREE_VIEWS = "H4,10H4,10", "H3,5C2,5H3,5"
SVM = {"C": 100, "gamma": 0.2}


def hard_set(seed):
    train = make_synthetic(HARD, 1_000, random_state=seed)
    return train, make_synthetic(HARD, 5_000, random_state=10_000 + seed)


def plain_descent(train, n_iter):
    """MOL.CD as the paper states it: every threshold refitted from scratch in every iteration."""
    cases, y, K = train.cases, train.y - 1, len(train.scale)
    scalers = {v: StandardScaler().fit(cases.findings(v)) for v in cases.views}

    def ranks(view, svms, of):
        X, found = scalers[view].transform(of.findings(view)), np.zeros(len(of), dtype=int)
        found[of.case_index(view)] = sum(svm.predict(X) for svm in svms)
        return found

    def fit(view, o):
        X, at = scalers[view].transform(cases.findings(view)), cases.case_index(view)
        return [SVC(**SVM).fit(X[o[at] <= k], (y[at] > k)[o[at] <= k]) for k in range(K - 1)]

    models = {view: fit(view, np.zeros_like(y)) for view in cases.views}
    current = {view: ranks(view, models[view], cases) for view in cases.views}
    history = [(np.abs(np.maximum(*current.values()) - y).mean(), dict(models))]
    for _ in range(n_iter):
        for view, other in (cases.views, cases.views[::-1]):
            models[view] = fit(view, current[other])
            current[view] = ranks(view, models[view], cases)
        history.append((np.abs(np.maximum(*current.values()) - y).mean(), dict(models)))
    best = min(reversed(history), key=lambda entry: entry[0])[1]
    return lambda of: 1 + np.maximum(*(ranks(view, best[view], of) for view in of.views))


def descent(seed, stops_early):
    """A plain loop runs to its limit; if `stops_early`, it is told when ours stopped."""
    train, test = hard_set(seed)
    model = CoordinateDescentMOL(FrankHall(SVC(**SVM)), random_state=seed)
    ours, _ = timed(model.fit, train.cases, train.y)
    plain, predict = timed(plain_descent, train, model.n_iter_ if stops_early else model.max_iter)
    plain_mae = np.abs(predict(test.cases) - test.y).mean()
    return [ours, plain, -model.score(test.cases, test.y), plain_mae]


def joint(seed):
    train, _ = hard_set(seed)
    examples, views = of_simulated(train), dict.fromkeys(train.cases.views)
    recipe = Recipe.resolve(ModelSpec(method="cd"), views, train.scale, seed)
    ours, _ = timed(JointMOL(random_state=seed).fit, train.cases, train.y)
    return [ours, timed(lambda: fit(recipe, tune(recipe, examples, n_folds=2), examples))[0]]


def side_by_side(cases):
    blocks = [cases.findings(view).reindex(cases.ids).to_numpy() for view in cases.views]
    return np.hstack(blocks)


def million():
    train, test = (make_synthetic(THREE_VIEWS, 1_000_000, random_state=seed) for seed in (0, 1))
    found = {
        "tenth": timed(JointMOL(random_state=0).fit, train.cases[:100_000], train.y[:100_000])[0]
    }
    found["fit"], model = timed(JointMOL(random_state=0).fit, train.cases, train.y)
    found["gigabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    found["predict"], grades = timed(model.predict, test.cases)
    found["excess"] = np.abs(grades - test.y).mean() / np.abs(test.bayes_grades - test.y).mean()
    found["blend"], blend = timed(BlendedMOL(random_state=0).fit, train.cases, train.y)
    found["blend_excess"] = blend.score(test.cases, test.y) / -np.abs(grades - test.y).mean()
    found["proba"], _ = timed(model.predict_proba, test.cases)
    found["suggest"], _ = timed(lambda: suggest(model, test.cases, 100, graded=train.cases[:1000]))
    params = {"objective": "multiclass", "num_class": len(train.scale), "verbose": -1}
    data = lgb.Dataset(side_by_side(train.cases), train.y - 1)
    found["rival_fit"], booster = timed(lgb.train, params, data, 300)
    found["rival_predict"], _ = timed(booster.predict, side_by_side(test.cases))
    return found


def rows(names, seeds):
    if "million" in names:  # first, so that the peak of memory is its own
        r = kept(("speed", "million"), million)
        yield "Fit on 1M cases / 300 rounds of LightGBM", ratio(r["fit"], r["rival_fit"]), "0.5"
        yield "Predict 1M cases / that LightGBM model", ratio(r["predict"], r["rival_predict"]), "1"
        yield "Fit on 1M cases / on 100,000", ratio(r["fit"], r["tenth"]), "12"
        yield "MAE after 1M cases / the floor", f"{r['excess']:.3f}", "1.03"
        yield "Fit of blend on 1M cases / LightGBM's", ratio(r["blend"], r["rival_fit"]), "0.5"
        yield "MAE of blend after 1M cases / joint's", f"{r['blend_excess']:.3f}", "1.03"
        yield "Peak memory of joint's fit, with 2M cases held", f"{r['gigabytes']:.1f} GB", "3 GB"
        yield "Suggest 100 of 1M / predict_proba", ratio(r["suggest"], r["proba"]), "20"
    with threadpool_limits(1):
        for early in (False, True) if "descent" in names else ():
            results = [kept(("speed", "cd", early, s), descent, s, early) for s in seeds]
            ours, plain, mae, plain_mae = np.mean(results, axis=0)
            length = "as many iterations" if early else "all 20 iterations"
            what = f"CD with F&H / plain SVC refits, {length} (MAE {mae:.3f} / {plain_mae:.3f})"
            yield what, ratio(ours, plain), "0.5"
        if "joint" in names:
            times = np.mean([kept(("speed", "joint", s), joint, s) for s in seeds], axis=0)
            yield "Joint / tuned CD with F&H", ratio(*times), "0.25"


def ratio(first, second):
    return f"{first / second:.2f} ({first:.1f} s / {second:.1f} s)"


if __name__ == "__main__":
    print_table(
        ["What", "Measured", "Target, at most"],
        rows(*arguments(__doc__, ["million", "descent", "joint"], 3)),
    )
